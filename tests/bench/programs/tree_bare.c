// The P workloads as a plain loop: floats in depth-first order, with no ids, checks, dirty flags or
// list of what moved. It is told which range of the arrays to update.
#include "tests/bench/support/tree.h"

#include <stdlib.h>
#include <string.h>

typedef float column __attribute__((vector_size(16)));

typedef struct local {
    float position[3], rotation[4], scale[3];
} local;

typedef struct world {
    column x, y, z, origin;
} world;

/// Slot 0 is the root.
typedef struct bench {
    tree plan;
    uint32_t *slots, *subtree_sizes; ///< By node. Only a reparented tree reads them in a tick.
    uint32_t *parents;
    local *locals;
    world *worlds;
    local poses[TREE_POSES];
} bench;

static void propagate(const bench *self, size_t first, size_t count) {
    const local *restrict locals = self->locals;
    const uint32_t *restrict parents = self->parents;
    world *restrict worlds = self->worlds;
    for (size_t i = first; i < first + count; i++) {
        const float *p = locals[i].position, *q = locals[i].rotation, *s = locals[i].scale;
        float x2 = 2 * q[0], y2 = 2 * q[1], z2 = 2 * q[2];
        float xx = q[0] * x2, xy = q[0] * y2, xz = q[0] * z2;
        float yy = q[1] * y2, yz = q[1] * z2, zz = q[2] * z2;
        float wx = q[3] * x2, wy = q[3] * y2, wz = q[3] * z2;
        world up = worlds[parents[i]];
        worlds[i] = (world){
            (up.x * (1 - yy - zz) + up.y * (xy + wz) + up.z * (xz - wy)) * s[0],
            (up.x * (xy - wz) + up.y * (1 - xx - zz) + up.z * (yz + wx)) * s[1],
            (up.x * (xz + wy) + up.y * (yz - wx) + up.z * (1 - xx - yy)) * s[2],
            up.x * p[0] + up.y * p[1] + up.z * p[2] + up.origin,
        };
    }
}

static inline size_t set_pose(bench *self, size_t node, size_t tick) {
    size_t slot = self->plan.reparents ? self->slots[node] : node + 1;
    memcpy(&self->locals[slot], &self->poses[tree_pose(node, tick)], offsetof(local, scale));
    return slot;
}

static size_t move_all(bench *self, size_t tick) {
    for (size_t i = 0; i < self->plan.count; i++)
        set_pose(self, i, tick);
    propagate(self, 1, self->plan.count);
    return self->plan.count;
}

static size_t move_some(bench *self, size_t tick) {
    size_t updated = 0;
    for (size_t i = tree_first_moved(tick); i < self->plan.count; i += TREE_SOME_STRIDE) {
        size_t size = self->plan.reparents ? self->subtree_sizes[i] : 10;
        propagate(self, set_pose(self, i, tick), size);
        updated += size;
    }
    return updated;
}

static void run(void *data, size_t first, size_t count) {
    bench *self = data;
    size_t updated = 0;
    double start = cpu_seconds();
    for (size_t tick = first; tick < first + count; tick++)
        updated += self->plan.all_move ? move_all(self, tick) : move_some(self, tick);
    double cpu = cpu_seconds() - start;
    answer("{\"cpu\":%g,\"cpuPerNode\":%g}", cpu / (double)count, cpu / (double)updated);
}

static scened_mat4 world_of(void *data, size_t node) {
    const bench *self = data;
    float numbers[16];
    memcpy(numbers, &self->worlds[self->slots[node]], sizeof numbers);
    scened_mat4 matrix;
    for (int i = 0; i < 16; i++)
        matrix.m[i] = numbers[i];
    return matrix;
}

static void result(void *data) {
    bench *self = data;
    tree_answer_result(&self->plan, world_of, self);
}

/// Gives each node a slot that its descendants follow.
static void lay_out(bench *self) {
    const int32_t *parents = self->plan.parents;
    size_t count = self->plan.count;
    self->slots = allocate(count, sizeof *self->slots);
    self->subtree_sizes = allocate(count, sizeof *self->subtree_sizes);
    for (size_t i = 0; i < count; i++) {
        for (int32_t node = (int32_t)i; node != TREE_TOP; node = parents[node])
            self->subtree_sizes[node]++;
    }

    // A node's offset from its parent passes over its earlier siblings' subtrees.
    uint32_t *offsets = allocate(count, sizeof *offsets);
    uint32_t *taken = allocate(count + 1, sizeof *taken);
    for (size_t i = 0; i < count; i++) {
        offsets[i] = 1 + taken[parents[i] + 1];
        taken[parents[i] + 1] += self->subtree_sizes[i];
    }
    for (size_t i = 0; i < count; i++) {
        for (int32_t node = (int32_t)i; node != TREE_TOP; node = parents[node])
            self->slots[i] += offsets[node];
    }
    free(offsets);
    free(taken);
}

static void build(bench *self) {
    const tree *plan = &self->plan;
    for (int k = 0; k < TREE_POSES; k++) {
        for (int i = 0; i < 3; i++)
            self->poses[k].position[i] = (float)plan->positions[k][i];
        memcpy(self->poses[k].rotation, plan->rotations[k], sizeof plan->rotations[k]);
    }
    self->parents = allocate(plan->count + 1, sizeof *self->parents);
    self->locals = allocate(plan->count + 1, sizeof *self->locals);
    // A matrix fills one cache line, and must not straddle two.
    self->worlds = aligned_alloc(sizeof(world), (plan->count + 1) * sizeof(world));
    if (!self->worlds)
        die("out of memory");
    self->worlds[0] = (world){{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}};
    for (size_t i = 0; i < plan->count; i++) {
        uint32_t slot = self->slots[i];
        self->parents[slot] = plan->parents[i] == TREE_TOP ? 0 : self->slots[plan->parents[i]];
        self->locals[slot] = (local){.scale = {1, 1, 1}};
    }
    move_all(self, 0);
}

int main(int argc, char **argv) {
    if (argc != 4)
        die("give NODES all|some REPARENTS");
    static bench self;
    tree_init(&self.plan, argv + 1);
    for (size_t i = 0; i < self.plan.reparents; i++)
        tree_reparent_one(&self.plan);
    lay_out(&self);

    double before = resident_bytes();
    build(&self);
    answer("{\"bytesPerNode\":%g}", (resident_bytes() - before) / (double)self.plan.count);
    serve(&(side){run, result}, &self);
    return 0;
}
