#include "tests/bench/support/swarm.h"

#include "protocol/support/math3d.h"

#include <string.h>

void swarm_init(swarm *nodes) {
    uint32_t random = RANDOM_SEED;
    for (size_t i = 0; i < SWARM_NODES; i++) {
        double x = next_random(&random), y = next_random(&random), z = next_random(&random);
        nodes->bases[i] = (scened_vec3){1000 * x - 500, 1000 * y - 500, 1000 * z - 500};
        double height = 2 * next_random(&random) - 1, turn = 2 * M_PI * next_random(&random);
        double radius = sqrt(1 - height * height);
        nodes->axes[i] = (scened_vec3){radius * cos(turn), radius * sin(turn), height};
    }
}

static scened_vec3 position_at(const swarm *nodes, size_t i, size_t tick) {
    return vec3_add(nodes->bases[i], vec3_scale(nodes->axes[i], 0.05 * (double)tick));
}

static scened_quat rotation_at(const swarm *nodes, size_t i, size_t tick) {
    return quat_from_axis_angle(nodes->axes[i], 0.02 * (double)tick + (double)i);
}

void swarm_plan(const swarm *nodes, size_t tick, swarm_moves *moves) {
    for (size_t k = 0; k < SWARM_MOVERS; k++) {
        size_t i = 10 * k + tick % 10;
        scened_vec3 p = position_at(nodes, i, tick);
        scened_quat q = rotation_at(nodes, i, tick);
        moves->ids[k] = SWARM_FIRST_ID + i;
        memcpy(moves->positions[k], (double[]){p.x, p.y, p.z}, sizeof moves->positions[k]);
        memcpy(moves->rotations[k], (float[]){(float)q.x, (float)q.y, (float)q.z, (float)q.w},
               sizeof moves->rotations[k]);
    }
}

void swarm_populate(const swarm *nodes, scened_scene *scene) {
    for (size_t i = 0; i < SWARM_NODES; i++) {
        scened_id node;
        MUST(scene, scened_add(scene, SCENED_ROOT, NULL, &node));
        MUST(scene, scened_set_position(scene, node, position_at(nodes, i, 0)));
        MUST(scene, scened_set_rotation(scene, node, rotation_at(nodes, i, 0)));
    }
}

void swarm_apply(const swarm_moves *moves, scened_scene *scene) {
    MUST(scene,
         scened_set_poses(scene, SWARM_MOVERS, moves->ids, *moves->positions, *moves->rotations));
}
