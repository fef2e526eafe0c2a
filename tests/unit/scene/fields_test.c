#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/snapshot.h"

static const char *prop_of(scened_id node, const char *key) {
    const char *json = "unset";
    assert_ok(scened_get_prop(scene, node, key, &json));
    return json;
}

static const char *draw_order(void) {
    scened_id_list order = {0};
    assert_ok(scened_draw_order(scene, &order));
    assert_ok(scened_draw_order(scene, &order));
    const char *names = names_of(order.ids, order.count);
    scened_id_list_free(&order);
    return names;
}

static void a_new_node_has_the_defaults(void **state) {
    scened_id node = add(ROOT, NULL);
    scened_node_info info = info_of(node);
    assert_string_equal(info.name, "");
    assert_string_equal(info.type, "node");
    assert_true(info.in_scene && info.visible && info.is_visible && info.is_processed);
    assert_int_equal(info.layer, SCENED_INHERIT_LAYER);
    assert_int_equal(info.effective_layer, 0);
    assert_int_equal(info.process_mode, SCENED_PROCESS_INHERIT);
    assert_int_equal(info.depth, 1);
    assert_int_equal(info.has_bounds + info.group_count + info.behavior_count, 0);
    assert_string_equal(props_of(node), "{}");
}

static void the_scene_accepts_its_own_strings(void **state) {
    build(ROOT, "a");
    assert_ok(scened_set_name(scene, NODE(a), "a longer name"));
    assert_ok(scened_set_name(scene, NODE(a), info_of(NODE(a)).name));
    assert_ok(scened_set_name(scene, NODE(a), info_of(NODE(a)).name + 2));
    assert_ok(scened_set_type(scene, NODE(a), info_of(NODE(a)).name));
    assert_ok(scened_join_group(scene, NODE(a), info_of(NODE(a)).type + 7));
    const char *group = scened_group_at(scene, NODE(a), 0);
    assert_ok(scened_set_groups(scene, NODE(a), (const char *[]){group + 1, group}, 2));
    assert_ok(scened_leave_group(scene, NODE(a), scened_group_at(scene, NODE(a), 1)));
    assert_string_equal(scened_group_at(scene, NODE(a), 0), "ame");
    assert_ok(scened_set_prop(scene, NODE(a), "k", "[1]"));
    assert_ok(scened_set_prop(scene, NODE(a), "all", props_of(NODE(a))));
    assert_ok(scened_merge_props(scene, NODE(a), prop_of(NODE(a), "all")));
    assert_string_equal(props_of(NODE(a)), "{\"all\":{\"k\":[1]},\"k\":[1]}");
    for (int i = 0; i < 300; i++)
        assert_string_equal(info_of(add(ROOT, info_of(NODE(a)).name)).name, "longer name");
}

static void strings_last_until_the_next_edit(void **state) {
    build(ROOT, "ab");
    assert_ok(scened_merge_props(scene, NODE(a), "{\"x\":1,\"y\":2}"));
    assert_ok(scened_merge_props(scene, NODE(b), "{\"x\":3}"));
    const char *path = path_of(NODE(a)), *name = info_of(NODE(a)).name;
    const char *x = prop_of(NODE(a), "x"), *all = props_of(NODE(a));
    assert_string_equal(prop_of(NODE(a), "y"), "2");
    assert_string_equal(props_of(NODE(b)), "{\"x\":3}");
    assert_int_equal(at_path("/b"), NODE(b));
    assert_string_equal(x, "1");
    assert_string_equal(all, "{\"x\":1,\"y\":2}");
    assert_string_equal(name, "a");
    assert_string_equal(path, "/a");
}

static void visibility_and_layers_are_inherited(void **state) {
    build(ROOT, "a(b(c))d");
    assert_ok(scened_set_visible(scene, NODE(a), false));
    assert_ok(scened_set_layer(scene, NODE(a), 255));
    assert_true(info_of(NODE(c)).visible && !info_of(NODE(c)).is_visible);
    assert_false(info_of(add(NODE(c), "e")).is_visible);
    assert_int_equal(info_of(NODE(c)).effective_layer, 255);
    assert_ok(scened_set_layer(scene, NODE(b), 0));
    assert_int_equal(info_of(NODE(c)).effective_layer, 0);
    assert_ok(scened_set_layer(scene, NODE(b), SCENED_INHERIT_LAYER));
    assert_int_equal(info_of(NODE(c)).effective_layer, 255);
    assert_ok(scened_set_layer(scene, ROOT, 7));
    assert_ok(move_under(NODE(b), NODE(d)));
    assert_true(info_of(NODE(c)).is_visible);
    assert_int_equal(info_of(NODE(c)).effective_layer, 7);
    assert_invalid(scened_set_layer(scene, NODE(a), 256));
    assert_invalid(scened_set_layer(scene, NODE(a), -2));
}

static void drawing_goes_by_layer_then_depth_then_tree_order(void **state) {
    build(ROOT, "a(b(c)d)e(f)g(h)");
    assert_string_equal(draw_order(), "/aegbdfhc");
    assert_ok(scened_set_layer(scene, NODE(b), 2));
    assert_ok(scened_set_layer(scene, NODE(e), 1));
    assert_ok(scened_set_visible(scene, NODE(g), false));
    assert_string_equal(draw_order(), "/adefbc");
    assert_ok(scened_set_visible(scene, ROOT, false));
    assert_string_equal(draw_order(), "");
}

static void groups_are_a_set_in_the_order_of_joining(void **state) {
    assert_ok(scened_set_groups(scene, ROOT, (const char *[]){"z", "é", "z", "a"}, 4));
    assert_ok(scened_join_group(scene, ROOT, "a"));
    assert_ok(scened_leave_group(scene, ROOT, "z"));
    assert_ok(scened_leave_group(scene, ROOT, "never joined"));
    assert_ok(scened_join_group(scene, ROOT, "b"));
    assert_int_equal(info_of(ROOT).group_count, 3);
    assert_string_equal(scened_group_at(scene, ROOT, 0), "é");
    assert_string_equal(scened_group_at(scene, ROOT, 1), "a");
    assert_string_equal(scened_group_at(scene, ROOT, 2), "b");
    assert_null(scened_group_at(scene, ROOT, 3));
    assert_false(scened_in_group(scene, ROOT, "z"));
    assert_ok(scened_set_groups(scene, ROOT, NULL, 0));
    assert_false(scened_in_group(scene, ROOT, "a"));
}

static void groups_have_a_limit(void **state) {
    static char names[SCENED_MAX_GROUPS + 1][8];
    const char *groups[SCENED_MAX_GROUPS + 1];
    for (int i = 0; i <= SCENED_MAX_GROUPS; i++) {
        sprintf(names[i], "%d", i);
        groups[i] = names[i];
    }
    assert_status(scened_set_groups(scene, ROOT, groups, SCENED_MAX_GROUPS + 1), SCENED_LIMIT);
    assert_ok(scened_set_groups(scene, ROOT, groups, SCENED_MAX_GROUPS));
    assert_ok(scened_join_group(scene, ROOT, "5"));
    assert_refused(scened_join_group(scene, ROOT, "one more"), SCENED_LIMIT, "groups");
    assert_int_equal(info_of(ROOT).group_count, SCENED_MAX_GROUPS);
}

static void props_merge_by_top_level_key(void **state) {
    assert_ok(scened_merge_props(scene, ROOT, "{\"b\":{\"x\":1},\"a\":0.1,\"gone\":null}"));
    assert_ok(scened_merge_props(scene, ROOT, " {\"b\": {\"y\": null},\r\n\"B\": \"é\\n\"}"));
    assert_string_equal(props_of(ROOT), "{\"B\":\"é\\n\",\"a\":0.1,\"b\":{\"y\":null}}");
    assert_ok(scened_set_prop(scene, ROOT, "\"", "999999999999999"));
    assert_ok(scened_set_prop(scene, ROOT, "", "[ ]"));
    assert_ok(scened_set_prop(scene, ROOT, "B", NULL));
    assert_ok(scened_set_prop(scene, ROOT, "b", "null"));
    assert_ok(scened_merge_props(scene, ROOT, "{\"a\":null}"));
    assert_string_equal(props_of(ROOT), "{\"\":[],\"\\\"\":999999999999999}");
    assert_string_equal(prop_of(ROOT, "\""), "999999999999999");
    assert_null(prop_of(ROOT, "a"));
    assert_ok(scened_merge_props(scene, ROOT, "{\"\":null,\"\\\"\":null}"));
    assert_string_equal(props_of(ROOT), "{}");
}

static void bad_props_change_nothing(void **state) {
    assert_ok(scened_set_prop(scene, ROOT, "a", "1"));
    char *before = snapshot(), *deep = nested_lists(500);
    assert_status(scened_merge_props(scene, ROOT, "{\"a\":2,"), SCENED_PARSE_ERROR);
    assert_status(scened_set_prop(scene, ROOT, "a", "red"), SCENED_PARSE_ERROR);
    assert_status(scened_set_prop(scene, ROOT, "a", "1,\"b\":2"), SCENED_PARSE_ERROR);
    assert_invalid(scened_merge_props(scene, ROOT, "[1]"));
    assert_invalid(scened_merge_props(scene, ROOT, "{\"a\":2,\"a\":3}"));
    assert_invalid(scened_merge_props(scene, ROOT, "{\"a\":2,\"b\":1e999}"));
    assert_invalid(scened_set_prop(scene, ROOT, "a", "\"\\u0000\""));
    assert_invalid(scened_set_prop(scene, ROOT, "\xFF", "1"));
    assert_status(scened_set_prop(scene, ROOT, "a", deep), SCENED_LIMIT);
    assert_unchanged(before);
    free(deep);
}

static void text_has_limits_and_must_be_utf8(void **state) {
    scened_scene_options options = scened_default_scene_options();
    options.max_name = 4;
    options.max_props = 16;
    reopen_scene(options);
    scened_id node = add(ROOT, "éé");
    assert_ok(scened_merge_props(scene, node, "{\"a\":\"12345678\"}"));
    char *before = snapshot();
    const char *bad[] = {"éée", "\xC3"};
    const scened_status codes[] = {SCENED_LIMIT, SCENED_INVALID_ARGUMENT};
    for (int i = 0; i < 2; i++) {
        assert_status(scened_add(scene, ROOT, bad[i], NULL), codes[i]);
        assert_status(scened_set_name(scene, node, bad[i]), codes[i]);
        assert_status(scened_set_type(scene, node, bad[i]), codes[i]);
        assert_status(scened_join_group(scene, node, bad[i]), codes[i]);
        assert_status(scened_set_groups(scene, node, (const char *[]){"ok", bad[i]}, 2), codes[i]);
    }
    assert_refused(scened_set_prop(scene, node, "b", "1"), SCENED_LIMIT, "props");
    assert_status(scened_set_prop(scene, node, "a", "\"123456789\""), SCENED_LIMIT);
    assert_status(scened_attach_behavior(scene, node, "spin", "{\"speed\":1.234567}"),
                  SCENED_LIMIT);
    assert_unchanged(before);
    assert_ok(scened_merge_props(scene, node, "{\"a\":null,\"b\":\"12345678\"}"));
}

static void world_bounds_hold_the_eight_corners(void **state) {
    scened_box box = {{0, -1, 0}, {2, 1, 0.1}};
    build(ROOT, "a(b)");
    assert_refused(scened_get_bounds(scene, NODE(b), &box), SCENED_NOT_FOUND, "bounds");
    assert_ok(scened_set_bounds(scene, NODE(b), &box));
    assert_vec3(bounds_of(NODE(b)).max, box.max, 0);
    assert_ok(scened_set_position(scene, NODE(a), VEC(10, 0, 0)));
    assert_ok(scened_set_scale(scene, NODE(a), VEC(1, 1, -10)));
    assert_ok(scened_set_rotation_z(scene, NODE(b), M_PI_4));
    assert_vec3(world_bounds_of(NODE(b)).min, VEC(10 - M_SQRT1_2, -M_SQRT1_2, -1), 1e-6);
    assert_vec3(world_bounds_of(NODE(b)).max, VEC(10 + 3 * M_SQRT1_2, 3 * M_SQRT1_2, 0), 1e-6);
    assert_invalid(scened_set_bounds(scene, NODE(b), &(scened_box){box.max, box.min}));
    assert_ok(scened_set_bounds(scene, NODE(b), NULL));
    assert_status(scened_get_world_bounds(scene, NODE(b), &box), SCENED_NOT_FOUND);
}

static void the_camera_counts_only_while_it_is_in_the_scene(void **state) {
    build(ROOT, "a(b)");
    assert_ok(scened_set_camera(scene, NODE(b)));
    assert_int_equal(scened_camera(scene), NODE(b));
    assert_ok(scened_detach(scene, NODE(a)));
    assert_int_equal(scened_camera(scene), SCENED_NO_NODE);
    assert_ok(move_under(NODE(a), ROOT));
    assert_int_equal(scened_camera(scene), NODE(b));
    assert_ok(scened_remove(scene, NODE(a)));
    end_frame();
    build(ROOT, "c(d)");
    assert_int_equal(scened_camera(scene), SCENED_NO_NODE);
    assert_ok(scened_set_camera(scene, NODE(d)));
    assert_ok(scened_set_camera(scene, SCENED_NO_NODE));
    assert_int_equal(scened_camera(scene), SCENED_NO_NODE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_new_node_has_the_defaults),
        SCENE_TEST(the_scene_accepts_its_own_strings),
        SCENE_TEST(strings_last_until_the_next_edit),
        SCENE_TEST(visibility_and_layers_are_inherited),
        SCENE_TEST(drawing_goes_by_layer_then_depth_then_tree_order),
        SCENE_TEST(groups_are_a_set_in_the_order_of_joining),
        SCENE_TEST(groups_have_a_limit),
        SCENE_TEST(props_merge_by_top_level_key),
        SCENE_TEST(bad_props_change_nothing),
        SCENE_TEST(text_has_limits_and_must_be_utf8),
        SCENE_TEST(world_bounds_hold_the_eight_corners),
        SCENE_TEST(the_camera_counts_only_while_it_is_in_the_scene),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
