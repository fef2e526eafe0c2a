// Seeded edits of the fixture's scene, of every kind that a frame has to carry.
#ifndef TESTS_UNIT_CLIENT_RANDOM_EDITS_H
#define TESTS_UNIT_CLIENT_RANDOM_EDITS_H

#include "tests/unit/client/viewer.h"
#include "tests/unit/support/random.h"

enum {
    MAX_EDITED_NODES = 400,
};

static const char *const group_names[] = {"red", "green", "blue"};

typedef struct editor {
    uint64_t seed;
    scened_id eye; ///< It moves, but stays under the root, so that `near` always has its center.
    scened_id detached[8];
} editor;

static inline bool one_in(editor *self, size_t count) {
    return random_below(&self->seed, count) == 0;
}

static inline scened_id any_node(editor *self) {
    scened_id node = SCENED_ROOT;
    for (size_t left = random_below(&self->seed, scened_node_count(scene)); left; left--)
        node = scened_next(scene, SCENED_ROOT, node);
    return node;
}

static inline void reshape(editor *self, scened_id node) {
    uint64_t *seed = &self->seed;
    scened_vec3 scale = random_vec3(seed, 0.6, 1.5);
    affine sheared = {
        {random_vec3(seed, -1, 1), random_vec3(seed, -1, 1), random_vec3(seed, -1, 1)},
        random_vec3(seed, -20, 20)};
    scened_mat4 matrix = affine_to_mat4(&sheared);
    const scened_vec3 scales[] = {
        scale,
        {1, 1, 1},
        {scale.x, scale.x, scale.x},
        {scale.x, -scale.y, scale.z},
        {0, 0, 0},
        {scale.x, 0, 1},
        {-1, -1, -1},
        {1, 1, 1},
    };
    if (one_in(self, 5))
        assert_ok(scened_set_matrix(scene, node, &matrix));
    else
        assert_ok(scened_set_scale(scene, node, scales[random_below(seed, COUNT_OF(scales))]));
}

static inline void move_node(editor *self, scened_id node) {
    uint64_t *seed = &self->seed;
    double reach = pow(10, random_between(seed, -4, 1.5));
    size_t kind = random_below(seed, 5);
    if (kind == 0)
        assert_ok(scened_set_position(scene, node, random_vec3(seed, -30, 30)));
    else if (kind == 1)
        assert_ok(scened_translate(scene, node, random_vec3(seed, -reach, reach), SCENED_PARENT));
    else if (kind == 2)
        assert_ok(scened_rotate(scene, node, random_vec3(seed, 0.1, 1), reach, SCENED_LOCAL));
    else if (kind == 3)
        assert_ok(scened_set_rotation(scene, node, random_rotation(seed)));
    else if (node != SCENED_ROOT)
        reshape(self, node);
    if (one_in(self, 10))
        assert_ok(scened_mark_teleported(scene, node));
}

static inline void set_field(editor *self, scened_id node) {
    uint64_t *seed = &self->seed;
    bool is_default = node == SCENED_ROOT ? !one_in(self, 8) : one_in(self, 2);
    scened_box box = {random_vec3(seed, -2, 0), random_vec3(seed, 0, 2)};
    size_t pick = random_below(seed, 3);
    switch (random_below(seed, 9)) {
    case 0:
        assert_ok(scened_set_name(scene, node, is_default ? "" : "naïve \"name\"\n"));
        break;
    case 1:
        assert_ok(scened_set_type(scene, node, is_default ? "node" : "mesh"));
        break;
    case 2:
        assert_ok(scened_set_visible(scene, node, is_default || one_in(self, 2)));
        break;
    case 3:
        assert_ok(scened_set_layer(scene, node, is_default ? SCENED_INHERIT_LAYER : pick * 127));
        break;
    case 4:
        assert_ok(scened_set_process_mode(scene, node, random_below(seed, 5)));
        break;
    case 5:
        assert_ok(scened_set_groups(scene, node, group_names + pick, !is_default));
        break;
    case 6:
        assert_ok(scened_set_prop(scene, node, group_names[pick], is_default ? NULL : "[0.1,{}]"));
        break;
    case 7:
        assert_ok(scened_set_bounds(scene, node, is_default ? NULL : &box));
        break;
    default:
        assert_ok(scened_set_camera(scene, one_in(self, 5) ? SCENED_NO_NODE : node));
    }
}

static inline void reparent(editor *self, scened_id node) {
    scened_keep keep = one_in(self, 3) ? SCENED_KEEP_WORLD : SCENED_KEEP_LOCAL;
    scened_id parent = one_in(self, 4) ? SCENED_ROOT : any_node(self);
    // Keeping the world transform under a parent that is nearly flat would need a vast scale.
    affine above = scene_pose(parent, false);
    if (fabs(basis_determinant(&above.axes)) < 0.05 * pow(basis_size(&above.axes), 3) + 0.01)
        keep = SCENED_KEEP_LOCAL;
    scened_status status = scened_reparent(scene, node, parent, random_below(&self->seed, 4), keep);
    assert_true(status == SCENED_OK || status == SCENED_CYCLE);
}

static inline void restructure(editor *self, scened_id node) {
    uint64_t *seed = &self->seed;
    scened_id *shelf = &self->detached[random_below(seed, COUNT_OF(self->detached))], added;
    size_t kind = random_below(seed, 12);
    if (kind < 5 || node == SCENED_ROOT || node == self->eye) {
        scened_id parent = one_in(self, 3) ? SCENED_ROOT : node;
        assert_ok(scened_insert(scene, parent, random_below(seed, 4), "new", &added));
        assert_ok(scened_set_position(scene, added, random_vec3(seed, -30, 30)));
        assert_ok(scened_set_groups(scene, added, group_names + kind % 3, one_in(self, 3)));
    } else if (kind == 5 || scened_node_count(scene) > MAX_EDITED_NODES) {
        assert_ok(scened_remove(scene, node));
    } else if (kind == 6) {
        assert_ok(scened_duplicate(scene, node, SCENED_NO_NODE, &added));
    } else if (kind == 7 && *shelf) {
        reparent(self, *shelf);
        *shelf = SCENED_NO_NODE;
    } else if (kind == 7) {
        assert_ok(scened_detach(scene, *shelf = node));
    } else if (kind == 8) {
        assert_ok(scened_reorder(scene, node, random_below(seed, 3)));
    } else {
        reparent(self, node);
    }
}

static inline void edit_at_random(editor *self) {
    size_t kind = random_below(&self->seed, 20);
    if (kind < 7)
        move_node(self, kind == 0 ? self->eye : any_node(self));
    else if (kind < 13)
        set_field(self, any_node(self));
    else if (kind < 19)
        restructure(self, any_node(self));
    else
        scened_set_paused(scene, one_in(self, 2));
}

/// Opens a new server, and gives its scene about `node_count` nodes.
static inline editor start_editing(uint64_t seed, size_t node_count) {
    open_server_at_60_hz();
    editor self = {.seed = seed, .eye = add_node(SCENED_ROOT, VEC(0, 0, 0))};
    while (scened_node_count(scene) < node_count)
        edit_at_random(&self);
    return self;
}

#endif
