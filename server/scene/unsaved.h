// Which nodes differ from a stored copy of the scene.
//
// The change set cannot say: it leaves out detached nodes, and it waits for a frame. These sets
// hold a bit for each node, however often it is written.
#ifndef SERVER_SCENE_UNSAVED_H
#define SERVER_SCENE_UNSAVED_H

#include "protocol/support/id_set.h"

#include <scened/scene.h>

typedef struct unsaved {
    const scened_scene *scene;
    id_set edited;           ///< Added, removed, or changed in more than the local transform.
    id_set moved;            ///< The local transform was written by a command, or in a batch.
    id_set drifted;          ///< A behavior wrote it, so no reply waits for it.
    id_set stirred;          ///< The state of one of its behaviors may have changed.
    bool has_callback_edits; ///< Some of `edited` is the work of behaviors.
    /// The stored copy knows that lower ids may be in use. The scene gives out no others.
    scened_id id_limit;
} unsaved;

void unsaved_add_edit(unsaved *self, scened_id id);
void unsaved_add_move(unsaved *self, scened_id id);
void unsaved_free(unsaved *self);

#endif
