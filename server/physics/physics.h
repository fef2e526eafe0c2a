// Physics as the rest of the server sees it, beyond <scened/physics.h>.
#ifndef SERVER_PHYSICS_PHYSICS_H
#define SERVER_PHYSICS_PHYSICS_H

#include "server/stage/stage.h"

#include <scened/physics.h>

/// scened_enable_physics() for a stage, whose bodies can take their shapes from its files.
scened_status physics_enable(stage *host);

/// Whether some body waits for its file to be read. Until then, no body moves.
bool physics_is_waiting(scened_scene *scene);

#endif
