// Characters in a scene: what the mover is given, and what is done with its answer.
#ifndef SERVER_PHYSICS_CHARACTER_H
#define SERVER_PHYSICS_CHARACTER_H

#include "server/physics/world.h"

/// Moves every running character through one tick, and notes what they touch. Gives whether one
/// has to be moved in the next tick too, even if nothing else changes.
bool characters_move(physics_world *self, double delta);

/// For a character that an edit has taken to `position`. It keeps its ground if that is still
/// under its feet.
void character_place(physics_world *self, body *own, scened_vec3 position);

/// Settles what character_place() left open, once all bodies have followed their edits. `delta` is
/// that of the tick that has begun, or 0.
void character_check_ground(physics_world *self, body *own, double delta);

#endif
