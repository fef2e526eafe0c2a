// Holding the server's scenes and the clients' replicas against the model.
#ifndef TESTS_SIMULATION_COMPARE_H
#define TESTS_SIMULATION_COMPARE_H

#include "tests/simulation/model/model.h"

#include <scened/replica.h>

/// Then the model takes what it had left open from the server, and the rounding of its poses.
void compare_scene(scene *modelled, scened_scene *real);

void compare_replica(const connection *subscriber, scened_replica *replica);

#endif
