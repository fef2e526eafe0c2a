// Bad arguments give errors, never crash, and change nothing.
#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/snapshot.h"

static void stale_ids_are_not_found(void **state) {
    furnish();
    scened_id removed = add(ROOT, "removed");
    assert_ok(scened_remove(scene, removed));
    char *before = snapshot();
    const scened_id ids[] = {removed, removed + 1, NODE(a) + ((scened_id)1 << 32), UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        scened_id id = ids[i];
        char text[32];
        sprintf(text, "%zu", (size_t)id);
        for (int kind = 0; kind < EDIT_COUNT; kind++)
            assert_refused(apply_edit(kind, id), SCENED_NOT_FOUND, text);
        assert_status(scened_send_input(scene, id, "{\"type\":\"k\"}", 1), SCENED_NOT_FOUND);
        assert_false(scened_in_group(scene, id, "one"));
        assert_null(scened_group_at(scene, id, 0));
        assert_null(scened_behavior_at(scene, id, 0));
        assert_null(scened_behavior_parameters(scene, id, "spin"));
        assert_null(scened_behavior_state(scene, id, "counted"));
    }
    assert_status(scened_add(scene, SCENED_NO_NODE, NULL, NULL), SCENED_NOT_FOUND);
    assert_unchanged(before);
}

#define CHECK_READER(field)                                                                        \
    assert_status(scened_get_##field(scene, STALE, (__typeof__(field##_of(ROOT))[1]){0}),          \
                  SCENED_NOT_FOUND);                                                               \
    assert_invalid(scened_get_##field(scene, NODE(a), NULL))

static void readers_need_a_node_and_a_place_for_the_answer(void **state) {
    furnish();
    CHECK_READER(info);
    CHECK_READER(path);
    CHECK_READER(props);
    CHECK_READER(bounds);
    CHECK_READER(world_bounds);
    CHECK_READER(position);
    CHECK_READER(rotation);
    CHECK_READER(euler);
    CHECK_READER(scale);
    CHECK_READER(matrix);
    CHECK_READER(world_matrix);
    CHECK_READER(world_position);
    CHECK_READER(world_rotation);
    assert_invalid(scened_get_prop(scene, NODE(a), "hp", NULL));
    assert_invalid(scened_find_all(scene, &(scened_query){0}, NULL));
    assert_invalid(scened_find_first(scene, &(scened_query){0}, NULL));
    assert_invalid(scened_find_path(scene, "/a", NULL));
    assert_invalid(scened_draw_order(scene, NULL));
}

static void null_pointers_are_invalid(void **state) {
    furnish();
    char *before = snapshot();
    scened_id a = NODE(a), found;
    assert_invalid(scened_set_name(scene, a, NULL));
    assert_invalid(scened_set_type(scene, a, NULL));
    assert_invalid(scened_set_groups(scene, a, NULL, 1));
    assert_invalid(scened_set_groups(scene, a, (const char *[]){"ok", NULL}, 2));
    assert_invalid(scened_join_group(scene, a, NULL));
    assert_invalid(scened_leave_group(scene, a, NULL));
    assert_invalid(scened_merge_props(scene, a, NULL));
    assert_invalid(scened_set_prop(scene, a, NULL, "1"));
    assert_invalid(scened_get_prop(scene, a, NULL, &(const char *){NULL}));
    assert_invalid(scened_set_matrix(scene, a, NULL));
    assert_invalid(scened_set_world_matrix(scene, a, NULL));
    assert_invalid(scened_set_rotation_from_matrix(scene, a, NULL));
    assert_invalid(scened_set_poses(scene, 1, NULL, (double[3]){0}, NULL));
    assert_invalid(scened_find_path(scene, NULL, &found));
    assert_invalid(scened_find_first(scene, NULL, &found));
    assert_invalid(scened_find_all(scene, NULL, &(scened_id_list){0}));
    assert_invalid(scened_register_behavior(scene, NULL));
    assert_invalid(scened_register_behavior(scene, &(scened_behavior){0}));
    assert_invalid(scened_attach_behavior(scene, a, NULL, NULL));
    assert_invalid(scened_detach_behavior(scene, a, NULL));
    assert_invalid(scened_send_input(scene, a, NULL, 1));
    assert_false(scened_in_group(scene, a, NULL));
    assert_null(scened_behavior_parameters(scene, a, NULL));
    assert_null(scened_behavior_state(scene, a, NULL));
    scened_scene_destroy(NULL);
    scened_id_list_free(NULL);
    assert_unchanged(before);
}

static void check_number(scened_id node, double bad) {
    const scened_vec3 v = {1, bad, 1}, fine = {1, 2, 3};
    const scened_quat q = {0, 0, bad, 1};
    assert_invalid(scened_set_position(scene, node, v));
    assert_invalid(scened_set_world_position(scene, node, v));
    assert_invalid(scened_set_scale(scene, node, v));
    assert_invalid(scened_set_euler(scene, node, v));
    assert_invalid(scened_set_rotation(scene, node, q));
    assert_invalid(scened_set_world_rotation(scene, node, q));
    assert_invalid(scened_set_rotation_x(scene, node, bad));
    assert_invalid(scened_set_rotation_y(scene, node, bad));
    assert_invalid(scened_set_rotation_z(scene, node, bad));
    assert_invalid(scened_look_at(scene, node, v, fine));
    assert_invalid(scened_look_at(scene, node, fine, v));
    assert_invalid(scened_set_bounds(scene, node, &(scened_box){v, v}));
    assert_invalid(scened_physics_tick(scene, bad));
    assert_invalid(scened_process(scene, bad, 0));
    assert_invalid(scened_process(scene, 0, bad));
    for (scened_space space = SCENED_LOCAL; space <= SCENED_WORLD; space++) {
        assert_invalid(scened_translate(scene, node, v, space));
        assert_invalid(scened_rotate(scene, node, v, 1, space));
        assert_invalid(scened_rotate(scene, node, fine, bad, space));
        assert_invalid(scened_rotate_x(scene, node, bad, space));
        assert_invalid(scened_rotate_y(scene, node, bad, space));
        assert_invalid(scened_rotate_z(scene, node, bad, space));
        assert_invalid(scened_rotate_by(scene, node, q, space));
    }
    for (int i = 0; i < 16; i++) {
        scened_mat4 matrix = sheared;
        matrix.m[i] = bad;
        assert_invalid(scened_set_matrix(scene, node, &matrix));
        assert_invalid(scened_set_world_matrix(scene, node, &matrix));
        if (i < 11 && i % 4 != 3)
            assert_invalid(scened_set_rotation_from_matrix(scene, node, &matrix));
    }
}

static void numbers_must_be_finite(void **state) {
    furnish();
    end_frame();
    char *before = snapshot();
    for (const char *target = EDIT_TARGETS; *target; target++) {
        check_number(lettered[(int)*target], NAN);
        check_number(lettered[(int)*target], INFINITY);
        check_number(lettered[(int)*target], -INFINITY);
    }
    assert_string_equal(moved_in_frame(), "");
    assert_int_equal(scened_tick_count(scene), 0);
    assert_unchanged(before);
}

static void values_must_make_sense(void **state) {
    furnish();
    char *before = snapshot();
    scened_id a = NODE(a);
    scened_mat4 projection = sheared, huge = sheared, long_axis = sheared;
    projection.m[11] = -1;
    huge.m[0] = 1e39;
    long_axis.m[0] = long_axis.m[1] = 3e38;
    assert_refused(scened_set_matrix(scene, a, &projection), SCENED_INVALID_ARGUMENT, "affine");
    assert_invalid(scened_set_matrix(scene, a, &huge));
    assert_invalid(scened_set_matrix(scene, a, &long_axis));
    assert_invalid(scened_set_scale(scene, a, VEC(1, 1e39, 1)));
    assert_invalid(scened_set_rotation(scene, a, QUAT(0, 0, 0, 0)));
    assert_invalid(scened_rotate(scene, a, VEC(0, 0, 0), 1, SCENED_LOCAL));
    assert_invalid(scened_translate(scene, a, VEC(1, 0, 0), (scened_space)3));
    assert_invalid(scened_rotate_y(scene, a, 1, (scened_space)-1));
    assert_invalid(scened_reparent(scene, a, NODE(e), 0, (scened_keep)2));
    assert_invalid(scened_set_process_mode(scene, a, (scened_process_mode)5));
    assert_invalid(scened_physics_tick(scene, -1));
    assert_invalid(scened_set_bounds(scene, a, &(scened_box){{0, 1, 0}, {0, 0, 0}}));
    assert_invalid(scened_set_bounds(scene, a, &(scened_box){{0, 0, 1}, {0, 0, 0}}));
    assert_invalid(scened_set_bounds(scene, a, &(scened_box){{0, 0, 0}, {INFINITY, 0, 0}}));
    assert_invalid(scened_register_behavior(scene, &(scened_behavior){.name = ""}));
    assert_invalid(scened_register_behavior(scene, &(scened_behavior){.name = "\xFF"}));
    assert_unchanged(before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(stale_ids_are_not_found),
        SCENE_TEST(readers_need_a_node_and_a_place_for_the_answer),
        SCENE_TEST(null_pointers_are_invalid),
        SCENE_TEST(numbers_must_be_finite),
        SCENE_TEST(values_must_make_sense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
