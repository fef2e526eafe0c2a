// A scene that uses every feature, and one example of each kind of edit to it.
#ifndef TESTS_UNIT_SCENE_EDITS_H
#define TESTS_UNIT_SCENE_EDITS_H

#include "tests/unit/scene/fixture.h"

static const scened_mat4 sheared = {{1, 0, 0, 0, 0.5, 2, 0, 0, 0, 0.25, -1, 0, 7, 8, 9, 1}};

/// How many times the behavior "counted" was called, by kind.
static struct { int entered, readied, exited, freed; } calls;

static inline void count_enter(const scened_context *self) {
    calls.entered++;
}

static inline void count_ready(const scened_context *self) {
    calls.readied++;
}

static inline void count_exit(const scened_context *self) {
    calls.exited++;
}

static inline void count_free(void *state, void *user_data) {
    calls.freed++;
}

/// a has everything, b is sheared, e is plain, w has many children, and x is detached.
static inline void furnish(void) {
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "counted",
                                                                 .state_size = 8,
                                                                 .on_enter_scene = count_enter,
                                                                 .on_ready = count_ready,
                                                                 .on_exit_scene = count_exit,
                                                                 .on_free = count_free}));
    build(ROOT, "a(b(c)d)ef(g)w(mnopqrstuv)x(y)");
    for (int i = 0; i < 40; i++)
        add(NODE(w), (char[]){'w', (char)('A' + i), '\0'});
    assert_ok(scened_set_type(scene, NODE(a), "mesh"));
    assert_ok(scened_set_groups(scene, NODE(a), (const char *[]){"one", "two", "three"}, 3));
    assert_ok(scened_merge_props(scene, NODE(a), "{\"hp\":3,\"tags\":[\"x\"]}"));
    assert_ok(scened_set_bounds(scene, NODE(a), &(scened_box){{-1, -1, -1}, {1, 2, 3}}));
    assert_ok(scened_set_layer(scene, NODE(a), 4));
    assert_ok(scened_set_euler(scene, NODE(a), VEC(7, 2, -0.3)));
    assert_ok(scened_set_scale(scene, NODE(a), VEC(1, -2, 3)));
    assert_ok(scened_attach_behavior(scene, NODE(a), "counted", "{\"n\":1}"));
    assert_ok(scened_attach_behavior(scene, NODE(a), "spin", "{\"speed\":2}"));
    assert_ok(scened_set_matrix(scene, NODE(b), &sheared));
    assert_ok(scened_attach_behavior(scene, NODE(c), "counted", NULL));
    assert_ok(scened_set_camera(scene, NODE(c)));
    assert_ok(scened_rotate_x(scene, NODE(f), 0.1, SCENED_LOCAL));
    assert_ok(scened_set_visible(scene, NODE(f), false));
    assert_ok(scened_set_process_mode(scene, NODE(f), SCENED_PROCESS_DISABLED));
    assert_ok(scened_attach_behavior(scene, NODE(y), "counted", NULL));
    assert_ok(scened_detach(scene, NODE(x)));
    memset(&calls, 0, sizeof calls);
}

enum {
    EDIT_COUNT = 44,
};

/// Applies edit number `kind` to `node`. With any of furnish()'s a, b, e, p and x it succeeds.
static inline scened_status apply_edit(int kind, scened_id node) {
    const scened_vec3 v = {0.5, 4, -2};
    const scened_quat q = {1, 2, 3, 4};
    scened_id made;
    // clang-format off
    switch (kind) {
    case 0: return scened_add(scene, node, "new", &made);
    case 1: return scened_insert(scene, node, 0, "d", &made);
    case 2: return scened_duplicate(scene, node, SCENED_NO_NODE, &made);
    case 3: return scened_duplicate(scene, NODE(w), node, &made);
    case 4: return scened_reparent(scene, node, NODE(g), 0, SCENED_KEEP_LOCAL);
    case 5: return scened_reparent(scene, NODE(d), node, 0, SCENED_KEEP_WORLD);
    case 6: return scened_reparent(scene, node, NODE(w), 20, SCENED_KEEP_WORLD);
    case 7: return scened_reorder(scene, node == NODE(x) ? NODE(y) : node, 1);
    case 8: return scened_detach(scene, node);
    case 9: return scened_set_name(scene, node, "q");
    case 10: return scened_set_type(scene, node, "light");
    case 11: return scened_set_visible(scene, node, false);
    case 12: return scened_set_layer(scene, node, 9);
    case 13: return scened_set_process_mode(scene, node, SCENED_PROCESS_WHEN_PAUSED);
    case 14: return scened_set_groups(scene, node, (const char *[]){"two", "four"}, 2);
    case 15: return scened_join_group(scene, node, "five");
    case 16: return scened_leave_group(scene, node, "one");
    case 17: return scened_merge_props(scene, node, "{\"hp\":null,\"a\":{\"b\":1},\"z\":2}");
    case 18: return scened_set_prop(scene, node, "tags", "[1,2]");
    case 19: return scened_set_bounds(scene, node, &(scened_box){v, v});
    case 20: return scened_set_bounds(scene, node, NULL);
    case 21: return scened_set_camera(scene, node == NODE(x) ? SCENED_NO_NODE : node);
    case 22: return scened_set_position(scene, node, v);
    case 23: return scened_set_rotation(scene, node, q);
    case 24: return scened_set_euler(scene, node, v);
    case 25: return scened_set_rotation_y(scene, node, 1);
    case 26: return scened_set_rotation_from_matrix(scene, node, &sheared);
    case 27: return scened_set_scale(scene, node, v);
    case 28: return scened_set_matrix(scene, node, &sheared);
    case 29: return scened_set_world_matrix(scene, node, &sheared);
    case 30: return scened_set_world_position(scene, node, v);
    case 31: return scened_set_world_rotation(scene, node, q);
    case 32: return scened_translate(scene, node, v, SCENED_WORLD);
    case 33: return scened_rotate(scene, node, v, 1, SCENED_WORLD);
    case 34: return scened_look_at(scene, node, VEC(90, 80, 70), VEC(0, 1, 0));
    case 35: return scened_set_poses(scene, 2, (scened_id[]){NODE(g), node},
                                     (double[6]){1, 2, 3, 4}, (float[8]){1, 0, 0, 0, 1, 1});
    case 36: return scened_mark_teleported(scene, node);
    case 37: return scened_attach_behavior(scene, node, "counted", "{\"n\":2}");
    case 38: return scened_attach_behavior(scene, node, "move", "{\"velocity\":[1,0,0]}");
    case 39: return scened_detach_behavior(scene, node, "counted");
    case 40: return scened_set_owner(scene, node, 7);
    case 41: return scened_set_owner_moves(scene, node, true);
    case 42: return scened_set_audience(scene, node, (uint64_t[]){7, 3}, 2);
    default: return scened_remove(scene, node);
    }
    // clang-format on
}

/// The letters of the nodes that each edit is tried on.
#define EDIT_TARGETS "abepx"

#endif
