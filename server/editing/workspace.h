// The inside of a workspace and of its editors.
#ifndef SERVER_EDITING_WORKSPACE_H
#define SERVER_EDITING_WORKSPACE_H

#include "server/editing/editor.h"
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

void locks_release(workspace *space, scened_id node);
void locks_release_all(editor *self);

/// Refuses if the node is in another editor's subtree. Calls that share a fresh `mark` climb no
/// ancestor twice.
scened_status locks_check_above(const editor *self, slot node, uint32_t mark);

/// Refuses if another editor has a lock in the subtree of `top`.
scened_status locks_check_below(const editor *self, slot top);

/// Whether anyone has locked the node or one of its ancestors.
bool locks_cover(const workspace *space, slot node);

// ---- mementos.c: the ledger --------------------------------------------------------------------

/// Edits are numbered from 1. Two of them are enough to know the latest by anyone but any one
/// writer.
typedef struct stamp {
    const editor *writer;
    uint64_t latest;
    uint64_t latest_by_others;
} stamp;

static inline void stamp_write(stamp *self, const editor *writer, uint64_t edit_number) {
    if (writer != self->writer)
        self->latest_by_others = self->latest;
    self->writer = writer;
    self->latest = edit_number;
}

/// The latest edit by anyone but `writer`, or 0.
static inline uint64_t stamp_latest_other(const stamp *self, const editor *writer) {
    return writer == self->writer ? self->latest_by_others : self->latest;
}

typedef struct node_entry {
    size_t holders;
    stamp written; ///< In any way, or given a child.
    stamp removed;
} node_entry;

typedef struct field_entry {
    size_t holders;
    stamp written;
    scened_id node;
    node_field field;
    const char *key; ///< "" unless the field has keys.
} field_entry;

// Each gives NULL if the ledger has none. An entry does not move.
node_entry *ledger_node(const workspace *space, scened_id node);
field_entry *ledger_field(const workspace *space, scened_id node, node_field field,
                          const char *key);

/// The entry that stands for a node: its own, or else its nearest ancestor's. NULL if there is
/// none, or if a call with the same `mark` has been that way.
node_entry *ledger_nearest(const workspace *space, slot node, uint32_t mark);

// ---- mementos.c: what one write replaced -------------------------------------------------------

/// The keys of props, or the names of behaviors.
typedef struct key_list {
    const char *const *items;
    size_t count;
} key_list;

/// Its neighbours find the place again even if siblings have come and gone.
typedef struct old_place {
    scened_id parent, after, before;
    int64_t order;
} old_place;

typedef struct memento {
    struct memento *earlier;
    scened_id node;
    field_set what;
    uint64_t edit_number;
    size_t size;       ///< The bytes that it keeps alive, roughly.
    field_value value; ///< For props, its part is a patch of the keys that were written.
    old_place place;
    scene_image *removed;
    scened_id camera;

    size_t node_count, field_count;
    scened_id *nodes; ///< Those that it needs, or for a creation all that were created.
    field_entry **fields;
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

/// How many of its first nodes must exist. The rest of a created subtree would go anyway.
static inline size_t memento_needed_nodes(const memento *self) {
    return self->what == FIELD_BIT(CHANGE_CREATION) ? 1 : self->node_count;
}

/// Whether `writer` has written all of its fields in edit `first` or later. An earlier memento of
/// that step then restores them.
bool memento_is_covered(const memento *self, const editor *writer, uint64_t first);

/// Gives SCENED_CONFLICT if anyone but `writer` has since written its fields or removed its nodes.
scened_status memento_check(const memento *self, const editor *writer);

// ---- editor.c ----------------------------------------------------------------------------------

/// What one undo takes back: an edit, or several with the same gesture.
typedef struct step {
    TAILQ_ENTRY(step) link;
    memento *latest;
    size_t size;
    uint64_t first_edit;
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
    void *owner;
    size_t lock_count;
    bool keeps_history;
    LIST_ENTRY(editor) among_keepers;
    step_list undo, redo;
    size_t step_count, history_size;
};

/// The edit that is under way.
typedef struct edit {
    memento *latest;
    size_t size;
    bool has_writes;
    scened_id subject; ///< The node that its present command last wrote.
    scened_id first_subject;
    ARRAY(stamp *) stamps; ///< To be written if it succeeds,
    id_array doomed_locks; ///< as these are to be released.
} edit;

struct workspace {
    scened_scene *scene;
    size_t max_steps; ///< For each editor.
    size_t max_size;  ///< For all together.
    size_t history_size;
    uint64_t edit_count;
    LIST_HEAD(, editor) keepers;
    edit current;

    pages node_entries;  ///< The ledger, which holds no memory once every entry is released.
    void *field_entries; ///< A tsearch() tree.

    ARRAY(lock) locks;
    id_map lock_places; ///< By node, one more than an index in `locks`.
    lock_observer *on_lock;
    void *user_data;
};

/// For a climb that must not meet the marks of an earlier one.
static inline uint32_t fresh_mark(const workspace *space) {
    return storage_fresh_marks(&space->scene->nodes, 1);
}

/// Tells the ledger about the writes so far. edit_commit() does that too.
void edit_write_stamps(editor *self);

/// Declares a write to some keys of one of KEYED_FIELDS.
scened_status edit_will_write_keys(editor *self, scened_id node, node_field field, key_list keys);

// ---- history.c ---------------------------------------------------------------------------------

/// Makes the edit under way the editor's latest step, or part of it. False if memory ran out.
bool history_add(editor *self, const caption *shown);
void history_drop_all(editor *self, step_list *list);

/// Drops the oldest steps until the bounds hold.
void history_trim(editor *self);

/// Plays back the first step of `from`, which must have one, and makes it the first of `to`. A
/// failure changes nothing in the scene and leaves its cause there. If another client's work stands
/// in the way the step is dropped, but after a lock or a limit it can be tried again.
scened_status undo_play(editor *self, step_list *from, step_list *to);

#endif
