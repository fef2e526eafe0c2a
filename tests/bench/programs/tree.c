// The P workloads on the scene library.
#include "tests/bench/support/tree.h"

#include <stdlib.h>
#include <string.h>

enum {
    REPARENTS_A_FRAME = 1000,
    SETTLING_FRAMES = 600,
};

typedef struct bench {
    tree plan;
    bool use_setters;
    scened_scene *scene;
    scened_id *ids;
} bench;

static void set_poses(bench *self, size_t count, const scened_id *ids, const double *positions,
                      const float *rotations) {
    scened_scene *scene = self->scene;
    if (!self->use_setters) {
        MUST(scene, scened_set_poses(scene, count, ids, positions, rotations));
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const double *p = positions + 3 * i;
        const float *q = rotations + 4 * i;
        MUST(scene, scened_set_position(scene, ids[i], (scened_vec3){p[0], p[1], p[2]}));
        MUST(scene, scened_set_rotation(scene, ids[i], (scened_quat){q[0], q[1], q[2], q[3]}));
    }
}

static void move_all(bench *self, size_t tick) {
    const tree *plan = &self->plan;
    for (size_t i = 0; i < plan->count; i += TREE_POSES) {
        size_t left = plan->count - i, pose = tree_pose(i, tick);
        set_poses(self, left < TREE_POSES ? left : TREE_POSES, self->ids + i, plan->positions[pose],
                  plan->rotations[pose]);
    }
}

static void move_some(bench *self, size_t tick) {
    const tree *plan = &self->plan;
    scened_id ids[TREE_POSES];
    double positions[TREE_POSES][3];
    float rotations[TREE_POSES][4];
    for (size_t i = tree_first_moved(tick); i < plan->count;) {
        size_t count = 0;
        for (; count < TREE_POSES && i < plan->count; count++, i += TREE_SOME_STRIDE) {
            // Ids are handed out in order. Reading `self->ids` would time a cache miss of ours.
            ids[count] = self->ids[0] + i;
            memcpy(positions[count], plan->positions[tree_pose(i, tick)], sizeof *positions);
            memcpy(rotations[count], plan->rotations[tree_pose(i, tick)], sizeof *rotations);
        }
        set_poses(self, count, ids, *positions, *rotations);
    }
}

static void run(void *data, size_t first, size_t count) {
    bench *self = data;
    size_t updated = 0;
    double start = cpu_seconds();
    for (size_t tick = first; tick < first + count; tick++) {
        (self->plan.all_move ? move_all : move_some)(self, tick);
        MUST(self->scene, scened_end_frame(self->scene));
        size_t moved;
        scened_moved_nodes(self->scene, &moved);
        updated += moved;
    }
    double cpu = cpu_seconds() - start;
    answer("{\"cpu\":%g,\"cpuPerNode\":%g}", cpu / (double)count, cpu / (double)updated);
}

static scened_mat4 world_of(void *data, size_t node) {
    bench *self = data;
    scened_mat4 world;
    MUST(self->scene, scened_get_world_matrix(self->scene, self->ids[node], &world));
    return world;
}

static void result(void *data) {
    bench *self = data;
    tree_answer_result(&self->plan, world_of, self);
}

static scened_id parent_id(const bench *self, size_t node) {
    int32_t parent = self->plan.parents[node];
    return parent == TREE_TOP ? SCENED_ROOT : self->ids[parent];
}

static void build(bench *self) {
    scened_scene *scene = self->scene = scened_scene_create(NULL);
    if (!scene)
        die("out of memory");
    for (size_t i = 0; i < self->plan.count; i++)
        MUST(scene, scened_add(scene, parent_id(self, i), NULL, &self->ids[i]));
    move_all(self, 0);
    MUST(scene, scened_end_frame(scene));
}

static void reparent_and_settle(bench *self) {
    scened_scene *scene = self->scene;
    for (size_t done = 1; done <= self->plan.reparents; done++) {
        size_t node = tree_reparent_one(&self->plan);
        MUST(scene, scened_reparent(scene, self->ids[node], parent_id(self, node), SCENED_LAST,
                                    SCENED_KEEP_LOCAL));
        if (done % REPARENTS_A_FRAME == 0)
            MUST(scene, scened_end_frame(scene));
    }
    for (int frame = 0; frame < SETTLING_FRAMES; frame++)
        MUST(scene, scened_end_frame(scene));
}

int main(int argc, char **argv) {
    if (argc != 5)
        die("give NODES all|some REPARENTS poses|setters");
    bench self = {.use_setters = strcmp(argv[4], "setters") == 0};
    tree_init(&self.plan, argv + 1);
    self.ids = allocate(self.plan.count, sizeof *self.ids);
    for (size_t i = 0; i < self.plan.count; i++)
        self.ids[i] = SCENED_ROOT; // Makes our own list resident before the scene is weighed.

    double before = resident_bytes();
    build(&self);
    double bytes = resident_bytes() - before;
    reparent_and_settle(&self);
    answer("{\"bytesPerNode\":%g}", bytes / (double)self.plan.count);

    serve(&(side){run, result}, &self);
    scened_scene_destroy(self.scene);
    free(self.ids);
    free(self.plan.parents);
    return 0;
}
