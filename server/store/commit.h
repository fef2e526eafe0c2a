// What one transaction writes: the changed nodes as they were at one moment.
//
// It is filled and emptied on the scene's thread, and read on the writer's.
#ifndef SERVER_STORE_COMMIT_H
#define SERVER_STORE_COMMIT_H

#include "server/scene/image.h"
#include "server/store/backend.h"

/// The nodes of a scene that a commit must write.
typedef struct unsaved_nodes {
    id_set edited;  ///< Added, removed, or changed in more than the local transform and the props.
    id_set patched; ///< Has new props, or a local transform from a command or a batch.
    id_set with_props; ///< Those of `patched` that have new props.
} unsaved_nodes;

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

/// Starts a scene's share. NULL if memory ran out.
scene_change *commit_add_scene(commit *self, const char *name, scene_fate fate);

/// Gives the share that was started last these nodes, or all if it is SCENE_WHOLE. False if memory
/// ran out.
bool commit_add_nodes(commit *self, scened_scene *scene, const unsaved_nodes *changed);

/// Lets go of the nodes. Only the memory for patches, which the next will want again, is kept.
void commit_clear(commit *self);
void commit_free(commit *self);

#endif
