// Prefabs: how an edit of a source reaches its instances, and one of an instance becomes an
// override. scene/links.h has the words, and prefabs.c says how it works.
//
// A call that fails leaves its cause in the scene's error.
#ifndef SERVER_EDITING_PREFABS_H
#define SERVER_EDITING_PREFABS_H

#include "server/editing/editor.h"
#include "server/scene/links.h"

// ---- For commands. `author` is NULL for a script, whose edit then reaches no instance. ---------

/// Has a node with a source follow it again in `chosen`. With no keys, props and behaviors count
/// whole, and may come with other fields. Unless it is ALL_FIELDS, what behaviors have written
/// there goes too.
scened_status prefab_revert(editor *author, scened_scene *scene, slot node, field_selection chosen);

/// Takes back what behaviors have done to those of a node's `fields`, among TRANSFORM_FIELDS, that
/// follow a source. As with the poses of an undo, that is no write of its own.
scened_status prefab_follow_pose(editor *author, scened_scene *scene, slot node, field_set fields);

/// Makes the nodes of the instance `top` ordinary. Those nested in it keep their own sources.
scened_status prefab_unlink(editor *author, scened_scene *scene, slot top);

/// Carries what has been declared so far to the instances. edit_commit() does that too.
scened_status prefabs_spread(editor *self);

/// Makes a node that the command has declared its subject again, after writes to others.
void edit_return_to(editor *author, scened_id node);

/// Says that the rest of this edit is to be taken as it is: it makes no override, reaches no
/// instance, and may change the structure of one.
void edit_verbatim(editor *self);

// ---- For the editor ----------------------------------------------------------------------------

typedef enum write_manner {
    WRITE_DIRECT,
    WRITE_ECHO, ///< Made in an instance, because its source has changed.
    WRITE_VERBATIM,
} write_manner;

typedef struct value_note {
    slot node;
    field_selection *written;
} value_note;

/// What the edit under way has done that instances have yet to hear of.
typedef struct prefab_notes {
    write_manner manner; ///< Of the present write, and so of its memento.
    bool is_spreading;
    bool has_reverted; ///< The present command has taken back an override of a behavior.
    bool is_stale;     ///< Others have edited the scene since the memento that is being played,
    bool is_contested; ///< and even its node.

    ARRAY(value_note) values;
    slot_array placed;    ///< Created or moved.
    slot_array removed;   ///< The tops of subtrees.
    slot_array returned;  ///< Those to which an undo has given back a link,
    slot_array contested; ///< and of these, the ones that others have edited meanwhile.
} prefab_notes;

/// For the end of an edit.
void prefabs_forget(prefab_notes *notes);

// One for each declaration. The first comes after the write's memento has been taken.
scened_status prefabs_note_write(editor *self, slot node, field_selection written);
scened_status prefabs_note_move(editor *self, slot node);
scened_status prefabs_note_removal(editor *self, slot top);
scened_status prefabs_note_creation(editor *self, slot top);

struct memento;

/// Whether the node of an echo has stopped following the source whose edit that was.
bool prefabs_echo_is_void(const scened_scene *scene, const struct memento *played);

/// Comes before an undo declares the write of a memento.
scened_status prefabs_will_play(editor *self, const struct memento *played);

#endif
