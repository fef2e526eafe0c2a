// The inside of a workspace and of its editors.
#ifndef SERVER_EDITING_WORKSPACE_H
#define SERVER_EDITING_WORKSPACE_H

#include "server/editing/edit.h"
#include "server/editing/locks.h"
#include "server/editing/memento.h"

#include <sys/queue.h>

enum {
    STEP_ALLOWANCE = 4 * MAX_CAPTION, ///< More than a step takes without its mementos.
};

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
    lock_holder holder;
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
    ledger watches;
    lock_table locks;
    edit current;
};

/// Tells the ledger about the writes so far. edit_commit() does that too.
void edit_write_stamps(editor *self);

/// The watch that stands for a node: its own, or else its nearest ancestor's. NULL if there is
/// none, or if a call with the same `mark` has been that way.
node_watch *edit_nearest_watch(workspace *space, slot node, uint32_t mark);

#endif
