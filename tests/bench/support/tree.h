// The scene of the P workloads: groups of ten nodes, which take their poses from a table.
// scenes/tree.mjs is the same for Node.
#ifndef TESTS_BENCH_SUPPORT_TREE_H
#define TESTS_BENCH_SUPPORT_TREE_H

#include "tests/bench/support/side.h"

enum {
    TREE_POSES = 256,
    TREE_TOP = -1,          ///< As a parent: the root.
    TREE_SOME_STRIDE = 1000 ///< From one node that moves to the next, when only some do.
};

typedef struct tree {
    size_t count;
    bool all_move;
    size_t reparents;
    int32_t *parents;
    uint32_t random;
    // The table is there twice, so that TREE_POSES poses in a row can start anywhere in it.
    double positions[2 * TREE_POSES][3];
    float rotations[2 * TREE_POSES][4];
} tree;

/// Reads the arguments NODES, "all" or "some", and REPARENTS.
void tree_init(tree *plan, char **arguments);

/// Gives a random node a random parent outside its own subtree, and returns that node.
size_t tree_reparent_one(tree *plan);

static inline size_t tree_pose(size_t node, size_t tick) {
    return (node + tick) % TREE_POSES;
}

/// The first node that moves at `tick`, when only some do.
static inline size_t tree_first_moved(size_t tick) {
    return 10 * (37 * tick % 100);
}

/// Answers with the world matrices of some 10,000 nodes, from every place in a group.
void tree_answer_result(const tree *plan, scened_mat4 (*world_of)(void *self, size_t node),
                        void *self);

#endif
