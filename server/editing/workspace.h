// The inside of a workspace and of its editors.
#ifndef SERVER_EDITING_WORKSPACE_H
#define SERVER_EDITING_WORKSPACE_H

#include "server/editing/edit_log.h"
#include "server/editing/prefabs.h"
#include "server/scene/image.h"

#include <sys/queue.h>

enum {
    MAX_LOCKS_EACH = 10000,           ///< For one holder.
    STEP_ALLOWANCE = 4 * MAX_CAPTION, ///< More than a step takes without its mementos.
};

// ---- locks.c -----------------------------------------------------------------------------------

typedef struct lock {
    scened_id node;
    editor *holder;
} lock;

/// Refuses if another editor has a lock at, above or below `node`.
scened_status locks_take(editor *self, scened_id node);

/// The lock on the node itself, or NULL.
const lock *locks_find(const workspace *space, scened_id node);

/// `by` is the editor who asks for that, or NULL.
void locks_release(workspace *space, scened_id node, const editor *by);
void locks_release_all(editor *self);

/// Refuses if the node is in another editor's subtree. Calls that share a fresh `mark` climb no
/// ancestor twice.
scened_status locks_check_above(const editor *self, slot node, uint32_t mark);

/// Refuses if another editor has a lock in the subtree of `top`.
scened_status locks_check_below(const editor *self, slot top);

/// Whether anyone has locked the node or one of its ancestors.
bool locks_cover(const workspace *space, slot node);

// ---- ledger.c ----------------------------------------------------------------------------------

/// One write. Edits are numbered from 1, so zeros stand for none.
typedef struct signature {
    uint64_t edit, client;
} signature;

/// Two writes are enough to know the latest by anyone but any one author.
typedef struct stamp {
    uint64_t author; ///< Of the latest.
    signature latest, latest_by_others;
} stamp;

static inline signature stamp_latest_other(const stamp *self, uint64_t author) {
    return author == self->author ? self->latest_by_others : self->latest;
}

typedef struct field_entry {
    size_t holders;
    stamp written;
    scened_id node;
    node_field field;
    const char *key; ///< "" unless the field has keys.
    LIST_ENTRY(field_entry) of_node;
} field_entry;

enum {
    PLACED_COUNT = 3,
};

/// For one of TRANSFORM_FIELDS.
static inline size_t placed_index(node_field field) {
    return field == FIELD_POSITION ? 0 : field == FIELD_ROTATION ? 1 : 2;
}

typedef struct node_entry {
    size_t holders;
    LIST_HEAD(, field_entry) fields;
    stamp settled;                 ///< Its creation, and the writes that no step can take back.
    uint64_t removed_by;           ///< A client, or 0 if it is there or a behavior has removed it.
    uint64_t placed[PLACED_COUNT]; ///< The edit that stands on each of TRANSFORM_FIELDS.
} node_entry;

/// What the ledger said of a field before a write.
typedef struct replaced_stamp {
    field_entry *entry;
    stamp written;
    uint64_t placed;
} replaced_stamp;

/// A write to the ledger by the edit under way.
typedef struct amendment {
    void *at;
    size_t size;
    stamp old; ///< Or anything smaller.
} amendment;

/// NULL if the ledger has none. An entry does not move.
node_entry *ledger_node(const workspace *space, scened_id node);

// Each gives NULL if memory ran out. Whoever holds a field holds its node for at least as long.
node_entry *ledger_hold_node(workspace *space, scened_id node);
field_entry *ledger_hold_field(workspace *space, scened_id node, node_field field, const char *key);
void ledger_release_node(workspace *space, scened_id id);
void ledger_release_field(workspace *space, field_entry *entry);

/// The latest write of any kind that stands on a node, by anyone but `asker`.
signature ledger_latest_other(const node_entry *entry, const editor *asker);

// These note a part of the edit under way, wherever some memento would care.
scened_status ledger_sign_field(const editor *self, scened_id node, node_field field,
                                const char *key);
scened_status ledger_sign_removal(const editor *self, scened_id node);
scened_status ledger_sign_return(const editor *self, scened_id node);
scened_status ledger_take_back(workspace *space, const replaced_stamp *old);

/// For work that no memento holds an entry for. A node that a behavior has spawned has none, yet it
/// goes when its ancestor's creation is undone, so the write counts as one to that ancestor. Calls
/// that share a fresh `mark` climb no ancestor twice.
scened_status ledger_sign_node(const editor *self, slot node, uint32_t mark);

/// For an edit that can no longer fail.
void ledger_sign_scene(const editor *self);

// One of these ends each edit. A rollback comes before any memento is freed.
void ledger_keep(workspace *space);
void ledger_roll_back(workspace *space);

/// Between edits: keeps any step that has been made so far from taking the node away.
void ledger_protect(workspace *space, slot node);

// ---- poses.c -----------------------------------------------------------------------------------

/// The keys of props, or the names of behaviors.
typedef struct key_list {
    const char *const *items;
    size_t count;
} key_list;

typedef struct pose_list pose_list;

/// Whether any of these behaviors may move other nodes than its own.
bool poses_reach_descendants(const scened_scene *scene, key_list behaviors);

/// Those of all the nodes that these behaviors can move from `top`. NULL if memory ran out.
pose_list *poses_take(workspace *space, slot top, key_list behaviors);

// Both accept NULL.
size_t poses_size(const pose_list *self);
void poses_free(pose_list *self, workspace *space);

/// Inside a batch. Refuses if a node that it would move is in another editor's lock.
scened_status poses_restore(const pose_list *self, const editor *author);

/// Has the node's body, if any, come to rest when the edit under way succeeds.
scened_status poses_stop(workspace *space, scened_id node);

/// For an edit that has succeeded. No rollback would bring a body's motion back.
void poses_give_motions(workspace *space);

// ---- mementos.c: what one write replaced -------------------------------------------------------

/// Its neighbours find the place again even if siblings have come and gone.
typedef struct old_place {
    scened_id parent, after, before;
    int64_t order;
} old_place;

typedef struct memento {
    struct memento *earlier;
    scened_id node;
    field_set what;
    part *name;        ///< The node's at that time, for a refusal once it is gone. Or NULL.
    size_t size;       ///< The bytes that it keeps alive, roughly.
    field_value value; ///< For props, its part is a patch of the keys that were written.
    old_place place;
    scene_image *removed;
    scened_id camera;
    pose_list *poses; ///< For behaviors, or NULL.
    part *link;       ///< The node's at that time, which says whether the value was an override.
    write_manner manner;
    uint64_t edit; ///< In which it was made.

    size_t node_count, field_count;
    size_t needed_count; ///< How many of its first nodes must exist.
    scened_id *nodes;    ///< Those, and then the rest of a created or removed subtree.
    replaced_stamp *fields;
    const char **keys; ///< Of those fields.
} memento;

/// Adds one to the edit under way. Call it before the write, or after a creation. `what` is one
/// field or change, or any of TRANSFORM_FIELDS.
scened_status memento_add(workspace *space, slot node, field_set what, key_list keys);

/// Puts the old value back, inside a batch. The node must exist, unless it is to come back, and so
/// must its old parent.
scened_status memento_restore(const memento *self, scened_scene *scene);

/// Frees one, and gives the one before it.
memento *memento_free(memento *self, workspace *space);

/// Whether `writer` had written all of its fields already, in edit `first` or later. An earlier
/// memento of that step then restores them.
bool memento_is_covered(const memento *self, const editor *writer, uint64_t first);

// ---- editor.c ----------------------------------------------------------------------------------

/// What one undo takes back: an edit, or several with the same gesture.
typedef struct step {
    TAILQ_ENTRY(step) link;
    memento *latest;
    size_t size;
    uint64_t first_edit; ///< Undo and redo do not change it.
    const char *command; ///< Of its first edit, as is `node`.
    scened_id node;
    const char *gesture; ///< NULL if no further edit can join it.
    char label[];
} step;

/// The step that is next to be taken comes first.
typedef TAILQ_HEAD(step_list, step) step_list;

struct editor {
    workspace *space;
    uint64_t client;
    uint64_t author; ///< Who it is in the ledger. That goes with its history.
    void *owner;
    const char *name; ///< Its owner's. NULL if its edits are not logged.
    log_writer logging;
    size_t lock_count;
    bool keeps_history;
    LIST_ENTRY(editor) among_keepers;
    step_list undo, redo;
    step_list shelved; ///< What could be redone before the open gesture began.
    size_t step_count, history_size;
};

/// The edit that is under way.
typedef struct edit {
    memento *latest;
    size_t size;
    bool has_writes;
    scened_id subject; ///< The node that its present command last wrote.
    scened_id first_subject;
    bool is_playback; ///< Of a step.
    bool skips_poses; ///< The memento that is being played has none, so its opposite needs none.
    bool is_trial;
    bool sets_camera;
    ARRAY(amendment) amendments;
    id_array doomed_locks;            ///< To be released if it succeeds.
    ARRAY(struct due_motion) motions; ///< To be given to bodies if it succeeds.

    // For the log.
    id_array named;
    id_set touched; ///< The subtrees that have come or gone, and the parents of those.
} edit;

struct workspace {
    scened_scene *scene;
    size_t max_steps; ///< For each editor.
    size_t max_size;  ///< For all together.
    size_t history_size;
    uint64_t edit_count, author_count;
    LIST_HEAD(, editor) keepers;
    edit current;
    prefab_notes prefabs; ///< Of that edit.
    stamp edited;         ///< By any edit of the scene.
    edit_log log;
    time_source *unix_time;

    pages node_entries;  ///< The ledger, which holds no memory once every entry is released.
    void *field_entries; ///< A tsearch() tree.

    ARRAY(lock) locks;
    id_map lock_places; ///< By node, one more than an index in `locks`.
    lock_observer *on_lock;
};

/// For a climb that must not meet the marks of an earlier one.
static inline uint32_t fresh_mark(const workspace *space) {
    return storage_fresh_marks(&space->scene->nodes, 1);
}

/// A client or a node as a message gives it: its number, and its name if it has one.
typedef struct mention {
    char text[112];
} mention;

/// `name` may be NULL.
mention mention_of(const char *kind, uint64_t number, const char *name);
mention mention_node(const scened_scene *scene, scened_id node);

static inline mention mention_editor(const editor *who) {
    return mention_of("client", who->client, who->name);
}

// edit_commit() in two steps, for a playback, which sees to the history between them. The first
// aborts the edit if it fails.
scened_status edit_accept(editor *self, const caption *shown);
scened_status edit_finish(editor *self);

/// Declares a write to some keys of one of KEYED_FIELDS.
scened_status edit_will_write_keys(editor *self, scened_id node, node_field field, key_list keys);

// ---- history.c ---------------------------------------------------------------------------------

/// Makes the edit under way the editor's latest step, or part of it. False if memory ran out.
bool history_add(editor *self, const caption *shown);
void history_drop_all(editor *self, step_list *list);

/// Drops the oldest steps until the bounds hold.
void history_trim(editor *self);

/// Lets no further edit join the latest step.
void history_end_gesture(editor *self);

/// Plays back the first step of `from`, which must have one, and makes it the first of `to`. With
/// no `to`, it cancels an open gesture. `command` is for the log.
///
/// A failure changes nothing in the scene and leaves its cause there. If another client's work
/// stands in the way the step is dropped, but after a lock or a limit it can be tried again.
scened_status undo_play(editor *self, step_list *from, step_list *to, const char *command);

#endif
