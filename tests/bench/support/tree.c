#include "tests/bench/support/tree.h"

#include "protocol/support/math3d.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void fill_poses(tree *plan) {
    scened_vec3 axis = {1, 2, 3};
    vec3_normalize(&axis);
    for (int i = 0; i < 2 * TREE_POSES; i++) {
        int k = i % TREE_POSES;
        scened_quat q = quat_from_axis_angle(axis, 2 * M_PI * k / TREE_POSES);
        memcpy(plan->positions[i], (double[]){0.01 * k, 1, -0.02 * k}, sizeof plan->positions[i]);
        memcpy(plan->rotations[i], (float[]){(float)q.x, (float)q.y, (float)q.z, (float)q.w},
               sizeof plan->rotations[i]);
    }
}

void tree_init(tree *plan, char **arguments) {
    static const int32_t in_group[10] = {TREE_TOP, 0, 1, 1, 0, 4, 4, 0, 7, 7};
    plan->count = strtoul(arguments[0], NULL, 10);
    plan->all_move = strcmp(arguments[1], "all") == 0;
    plan->reparents = strtoul(arguments[2], NULL, 10);
    plan->random = RANDOM_SEED;
    if (plan->count == 0 || plan->count % TREE_SOME_STRIDE != 0)
        die("the number of nodes must be a multiple of %d", TREE_SOME_STRIDE);

    plan->parents = allocate(plan->count, sizeof *plan->parents);
    for (int32_t i = 0; (size_t)i < plan->count; i++)
        plan->parents[i] = i % 10 == 0 ? TREE_TOP : i - i % 10 + in_group[i % 10];
    fill_poses(plan);
}

size_t tree_reparent_one(tree *plan) {
    for (;;) {
        int32_t node = (int32_t)(next_random(&plan->random) * (double)plan->count);
        int32_t parent = (int32_t)(next_random(&plan->random) * (double)plan->count);
        int32_t above = parent;
        while (above != TREE_TOP && above != node)
            above = plan->parents[above];
        if (above == TREE_TOP) {
            plan->parents[node] = parent;
            return (size_t)node;
        }
    }
}

void tree_answer_result(const tree *plan, scened_mat4 (*world_of)(void *self, size_t node),
                        void *self) {
    putchar('[');
    for (size_t i = 0; i < plan->count; i += plan->count / 10000 + 1) {
        scened_mat4 world = world_of(self, i);
        print_row(i == 0, i, &world);
    }
    answer("]");
}
