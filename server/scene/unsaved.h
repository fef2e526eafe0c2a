// Which nodes differ from a stored copy of the scene.
//
// The change set cannot say: it leaves out detached nodes, and it waits for a frame. These sets
// hold a bit for each node, however often it is written.
#ifndef SERVER_SCENE_UNSAVED_H
#define SERVER_SCENE_UNSAVED_H

#include "protocol/support/buffer.h"
#include "protocol/support/id_set.h"

#include <scened/scene.h>

/// The nodes that the next commit must write.
typedef struct unsaved_nodes {
    id_set edited;  ///< Added, removed, or changed in more than the local transform and the props.
    id_set patched; ///< Has new props, or a local transform from a command or a batch.
    id_set with_props; ///< Those of `patched` that have new props.
} unsaved_nodes;

typedef struct unsaved {
    const scened_scene *scene;
    unsaved_nodes nodes;
    id_set drifted; ///< A behavior moved it, so no reply waits for it.
    id_set stirred; ///< The state of one of its behaviors may have changed.
    buffer heap;    ///< A heap log of what has been gathered from the scene's heap.
    /// The next commit must take behaviors' state: they have changed more than transforms, or some
    /// of it has been gathered.
    bool has_callback_edits;
    /// The stored copy knows that lower ids may be in use. The scene gives out no others.
    scened_id id_limit;
} unsaved;

void unsaved_add_edit(unsaved *self, scened_id id);
void unsaved_add_move(unsaved *self, scened_id id);
void unsaved_add_props(unsaved *self, scened_id id);
void unsaved_nodes_free(unsaved_nodes *self);
void unsaved_free(unsaved *self);

#endif
