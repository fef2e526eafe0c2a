// The state of behaviors on its way to storage and back.
//
// An instance keeps the text that it last saved. So a stored row can be written without asking the
// behavior, state that has not changed is not written again, and a dormant behavior loses nothing.
#ifndef SERVER_SCENE_SAVED_STATE_H
#define SERVER_SCENE_SAVED_STATE_H

#include "server/scene/instances.h"
#include "server/scene/unsaved.h"

/// Gives a new instance the state from an earlier run. A behavior that has on_save but no
/// on_restore takes it from instance_saved() when it likes, and then clears `awaits_restore`.
scened_status saved_state_put(scened_scene *scene, instance *running, const char *json);

/// For an instance with on_save that is about to enter the scene.
void saved_state_enter(scened_scene *scene, instance *running);

/// Calls on_save for the stirred nodes, and counts those with a new state as edited. Then it logs
/// the changes to the scene's heap: all of them, or a slice. False if memory ran out, in which case
/// nothing is forgotten.
bool saved_state_collect(scened_scene *scene, unsaved *pending, bool is_slice);

/// NULL is ignored.
void saved_state_release(part *saved);

#endif
