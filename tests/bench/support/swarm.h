// The scene of the E and F workloads: 10,000 top-level nodes, of which a tenth move at each tick.
// scenes/swarm.mjs is the same for Node.
#ifndef TESTS_BENCH_SUPPORT_SWARM_H
#define TESTS_BENCH_SUPPORT_SWARM_H

#include "tests/bench/support/side.h"

enum {
    SWARM_NODES = 10000,
    SWARM_MOVERS = SWARM_NODES / 10,
    SWARM_FIRST_ID = 2,
};

typedef struct swarm {
    scened_vec3 bases[SWARM_NODES], axes[SWARM_NODES];
} swarm;

/// One tick's writes. They are worked out before the timing starts, because the sines and cosines
/// are the game's cost and not the server's.
typedef struct swarm_moves {
    scened_id ids[SWARM_MOVERS];
    double positions[SWARM_MOVERS][3];
    float rotations[SWARM_MOVERS][4];
} swarm_moves;

void swarm_init(swarm *nodes);
void swarm_plan(const swarm *nodes, size_t tick, swarm_moves *moves);

/// Adds the nodes to an empty scene, each in its pose of tick 0.
void swarm_populate(const swarm *nodes, scened_scene *scene);

void swarm_apply(const swarm_moves *moves, scened_scene *scene);

#endif
