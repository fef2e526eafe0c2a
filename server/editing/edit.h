// One command or batch of a client, from its first write to its end.
//
// A command declares each write before it makes it. That one step checks the locks, raises the
// node's revision, saves the old value for undo, and notes the write for others' undo. Behaviors
// declare nothing, which is why none of these apply to them. When a script runs `add`, `set`,
// `duplicate`, `reparent` or a move, its editor is NULL, and those declarations do nothing.
//
// The nodes must exist. A call that fails leaves its cause in the scene's error.
#ifndef SERVER_EDITING_EDIT_H
#define SERVER_EDITING_EDIT_H

#include "server/editing/aspect.h"
#include "server/editing/editor.h"

enum {
    MAX_CAPTION = 1024, ///< The bytes of a label, and of a gesture.
};

/// How an edit is shown in a history.
typedef struct caption {
    const char *command; ///< It must last for ever.
    const char *label;   ///< Or NULL, as may `gesture` be.
    const char *gesture;
} caption;

/// Opens a batch of the scene. Follow a success with exactly one of the next two calls.
scened_status edit_begin(editor *self);

/// Takes the whole edit back if this fails. With `shown` NULL, the caller sees to the history.
scened_status edit_commit(editor *self, const caption *shown);
void edit_abort(editor *self);

/// Starts a command that edits. It counts as an edit even if it declares nothing.
void edit_next_command(editor *self);

/// The node that the present command has written or created, or SCENED_NO_NODE.
scened_id edit_subject(const editor *self);

/// `what` is any of the aspects from the position to the audience, or none.
scened_status edit_will_write(editor *self, scened_id node, aspect what);
scened_status edit_will_write_many(editor *self, const scened_id *nodes, size_t count, aspect what);

/// `what` is ASPECT_PROPS or ASPECT_BEHAVIORS.
scened_status edit_will_write_keys(editor *self, scened_id node, aspect what, key_list keys);

/// SCENED_NO_NODE as the parent detaches it.
scened_status edit_will_move(editor *self, scened_id node, scened_id parent);
scened_status edit_will_remove(editor *self, scened_id node);
scened_status edit_will_set_camera(editor *self);

/// The one that comes after its write. `node` is the top of a new subtree.
scened_status edit_has_created(editor *self, scened_id node);

#endif
