// Adds, moves, reparents and removes nodes in a wide tree or a deep one, a call for each node and a
// frame after each stage. One tick is the whole life of one scene.
#include "tests/bench/support/side.h"

#include <stdlib.h>
#include <string.h>

typedef struct bench {
    size_t count;
    bool is_deep; ///< One chain, where a wide tree is one row of siblings.
    scened_scene *scene;
    scened_id old_home, new_home;
    scened_id *ids;
} bench;

/// An order that defeats both an array of children and a list with links one way.
static scened_id sibling_in_turn(const bench *self, size_t turn) {
    return self->ids[2 * turn < self->count ? 2 * turn : 2 * (self->count - turn) - 1];
}

static void add_nodes(bench *self) {
    for (size_t i = 0; i < self->count; i++) {
        scened_id parent = self->is_deep && i > 0 ? self->ids[i - 1] : self->old_home;
        MUST(self->scene, scened_add(self->scene, parent, NULL, &self->ids[i]));
    }
}

static void move_nodes(bench *self) {
    for (size_t i = 0; i < self->count; i++)
        MUST(self->scene, scened_set_position(self->scene, self->ids[i], (scened_vec3){1, 0, 0}));
}

/// Each node gets a new place once: the siblings one by one, and the chain by its top.
static void reparent_nodes(bench *self) {
    for (size_t turn = 0; turn < (self->is_deep ? 1 : self->count); turn++) {
        MUST(self->scene, scened_reparent(self->scene, sibling_in_turn(self, turn), self->new_home,
                                          SCENED_LAST, SCENED_KEEP_LOCAL));
    }
}

static void remove_nodes(bench *self) {
    for (size_t turn = 0; turn < self->count; turn++) {
        scened_id node =
            self->is_deep ? self->ids[self->count - 1 - turn] : sibling_in_turn(self, turn);
        MUST(self->scene, scened_remove(self->scene, node));
    }
}

static double time_stage(bench *self, void (*stage)(bench *)) {
    double start = cpu_seconds();
    stage(self);
    MUST(self->scene, scened_end_frame(self->scene));
    return cpu_seconds() - start;
}

static void create_scene(bench *self) {
    scened_scene_options options = scened_default_scene_options();
    if (self->is_deep)
        options.max_depth = (uint32_t)self->count + 1;
    scened_scene *scene = self->scene = scened_scene_create(&options);
    if (!scene)
        die("cannot create a scene");
    MUST(scene, scened_add(scene, SCENED_ROOT, NULL, &self->old_home));
    MUST(scene, scened_add(scene, SCENED_ROOT, NULL, &self->new_home));
    MUST(scene, scened_set_position(scene, self->new_home, (scened_vec3){0, 5, 0}));
}

static void check_last_node(bench *self) {
    scened_vec3 at;
    MUST(self->scene, scened_get_world_position(self->scene, self->ids[self->count - 1], &at));
    if (at.x != (self->is_deep ? (double)self->count : 1) || at.y != 5)
        die("the last node ended up at %g, %g", at.x, at.y);
}

static void run(void *data, size_t first, size_t count) {
    (void)first;
    bench *self = data;
    double add = 0, move = 0, reparent = 0, remove = 0, lives = (double)count;
    for (size_t life = 0; life < count; life++) {
        create_scene(self);
        add += time_stage(self, add_nodes);
        move += time_stage(self, move_nodes);
        reparent += time_stage(self, reparent_nodes);
        check_last_node(self);
        remove += time_stage(self, remove_nodes);
        if (scened_node_count(self->scene) != 3)
            die("%zu nodes are left", scened_node_count(self->scene));
        scened_scene_destroy(self->scene);
    }
    answer("{\"add\":%g,\"move\":%g,\"reparent\":%g,\"remove\":%g}", add / lives, move / lives,
           reparent / lives, remove / lives);
}

int main(int argc, char **argv) {
    if (argc != 3)
        die("give NODES wide|deep");
    bench self = {.count = strtoul(argv[1], NULL, 10), .is_deep = strcmp(argv[2], "deep") == 0};
    self.ids = allocate(self.count, sizeof *self.ids);
    answer("{}");
    serve(&(side){.run = run}, &self);
    free(self.ids);
    return 0;
}
