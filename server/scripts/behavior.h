// A script as an entry in the scene's registry of behaviors.
#ifndef SERVER_SCRIPTS_BEHAVIOR_H
#define SERVER_SCRIPTS_BEHAVIOR_H

#include "server/scripts/runtime.h"

/// The script is not loaded until a node is given it. A failure leaves its cause in the scene.
scened_status behavior_register(script *self);

/// Tells the registry which callbacks the version that has just been loaded has.
void behavior_adopt_callbacks(script *self);

/// After a reload: enables the script's nodes again, and calls their onReload. Not for a callback.
void behavior_restart(script *self);

#endif
