// Builds a body's shape, from its parameters and its node's scale or from the meshes under it.
#ifndef SERVER_PHYSICS_COLLIDER_H
#define SERVER_PHYSICS_COLLIDER_H

#include "server/physics/world.h"

/// Sets the body's `shape` and `centre`, for its `settings` and `scale`. The shape stays NULL while
/// one of its `files` is being read.
scened_status collider_build(physics_world *self, body *own, scened_error *error);

/// Lets go of the shape and the files.
void collider_drop(body *own);

#endif
