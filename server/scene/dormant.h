// Stand-ins for stored behaviors that this run lacks, or whose parameters it refuses.
//
// A dormant behavior keeps its name, its parameters and its turn, and has no callbacks.
#ifndef SERVER_SCENE_DORMANT_H
#define SERVER_SCENE_DORMANT_H

#include "server/scene/instances.h"

/// Gives a node the dormant form of a behavior that it has just been refused.
scened_status dormant_attach(scened_scene *scene, slot node, const char *name,
                             const char *parameters);

/// Puts a behavior that has just been registered in place of its stand-ins.
void dormant_wake(scened_scene *scene, const char *name);

/// Logs a warning for each stored behavior that is still not registered.
void dormant_warn(const scened_scene *scene);

#endif
