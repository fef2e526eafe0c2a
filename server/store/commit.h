// From the changes to a scene to what one transaction writes.
//
// A *kept scene* hears of each write, and notes it as a bit for that node. A *commit* takes those
// nodes as they are at one moment. It is filled and emptied on the scene's thread, and read on the
// writer's. If it fails, the bits go back, so the next commit has all that this one had.
#ifndef SERVER_STORE_COMMIT_H
#define SERVER_STORE_COMMIT_H

#include "server/store/rows.h"

// ---- Commits ------------------------------------------------------------------------------------

typedef enum scene_fate {
    SCENE_CHANGED,
    SCENE_WHOLE, ///< Its rows replace whatever is stored of it.
    SCENE_DROPPED,
} scene_fate;

/// One scene's share of a commit. Its items come next in each of the commit's lists.
typedef struct scene_change {
    scene_row row;
    scene_fate fate;
    size_t name_at;
    size_t removed_count, row_count, patch_bytes;
    buffer heap; ///< A heap log, which is lent to it.
} scene_change;

/// It owns the texts of its row.
typedef struct token_change {
    token_row row;
    bool is_deleted;
} token_change;

typedef ARRAY(token_change) token_changes;

/// Starts as {0}.
typedef struct commit {
    server_row server;
    token_changes tokens; ///< Lent to it.
    ARRAY(scene_change) scenes;
    id_array removed;
    scene_image rows;
    buffer patches; ///< Records for the nodes that need no new row.
    buffer texts;   ///< Each ends with a NUL.
} commit;

/// Lets go of the nodes. Only the memory for patches, which the next will want again, is kept.
void commit_clear(commit *self);
void commit_free(commit *self);

// ---- Kept scenes --------------------------------------------------------------------------------

enum {
    /// Each commit sets this many ids aside beyond those in use, and a crash skips them.
    RESERVED_IDS = 1 << 24,
};

/// What a commit is for. Each takes in all that the one before it does.
typedef enum commit_scope {
    SCOPE_EDITS,
    SCOPE_ALL,  ///< Also the tick, and what behaviors have done.
    SCOPE_LAST, ///< Also gives back the ids that were set aside.
} commit_scope;

/// The nodes of a scene that a commit must write.
typedef struct unsaved_nodes {
    id_set edited;  ///< Added, removed, or changed in more than the local transform and the props.
    id_set patched; ///< Has new props, or a local transform from a command or a batch.
    id_set with_props; ///< Those of `patched` that have new props.
} unsaved_nodes;

/// What the store has heard of a scene, and not yet put in a commit. The sets hold a bit for each
/// node, however often it is written.
typedef struct unsaved {
    unsaved_nodes nodes;
    id_set moved;      ///< By a behavior, so no reply waits for it.
    id_set with_state; ///< The state of one of its behaviors may have changed.
    buffer heap;       ///< A heap log of what has been gathered from the scene's heap.
    /// The next commit must take behaviors' state: they have changed more than transforms, or some
    /// of it has been gathered.
    bool has_callback_edits;
} unsaved;

typedef struct kept_scene {
    scened_scene *scene; ///< NULL once it has been dropped.
    change_reader reader;
    unsaved pending;
    scene_row stored; ///< As of the last commit that succeeded, but `stamp` counts every try.
    bool is_new;      ///< Nothing of it is stored.

    bool is_in_commit;
    scene_row taken;     ///< By the commit under way. Zeros if that deletes the scene.
    unsaved_nodes nodes; ///< What that commit took from `pending`.
    buffer heap;         ///< Likewise. After a failure it stays, and the next commit adds to it.
    size_t compact_heap_at;
    char name[];
} kept_scene;

/// NULL if memory ran out. Set `stored`, and then call kept_scene_watch().
kept_scene *kept_scene_create(const char *name, scened_scene *scene);
void kept_scene_destroy(kept_scene *self);

/// Starts to take note of the scene's changes.
void kept_scene_watch(kept_scene *self);

/// Lets go of the scene. The next commit deletes what is stored of it.
void kept_scene_drop(kept_scene *self);

bool kept_scene_has_news(const kept_scene *self, commit_scope scope);

/// Does a slice of the work that kept_scene_capture() would do for behaviors' state. True if none
/// is left.
bool kept_scene_gather(kept_scene *self, commit_scope scope);

/// Adds its news to a commit, if it has any. False if memory ran out.
bool kept_scene_capture(kept_scene *self, commit *changes, commit_scope scope);

/// Takes note of how a commit ended. True if that deleted the scene.
bool kept_scene_settle(kept_scene *self, bool has_succeeded);

/// The first id that is not set aside, given the next one and how many to spare.
uint64_t reserve_ids(uint64_t next, uint64_t spare);

#endif
