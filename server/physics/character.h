// How characters move. The engine only says how far each thing is: see engine_probe().
#ifndef SERVER_PHYSICS_CHARACTER_H
#define SERVER_PHYSICS_CHARACTER_H

#include "server/physics/world.h"

/// Moves an active character through one tick, and notes what it touches. Gives whether it has to
/// be moved in the next tick too, even if nothing else changes.
bool character_move(physics_world *self, body *own, double delta);

#endif
