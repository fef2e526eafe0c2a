#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/snapshot.h"

static const char *found_by(scened_query query) {
    scened_id_list found = {0};
    scened_id first = STALE;
    assert_ok(scened_find_all(scene, &query, &found));
    assert_ok(scened_find_first(scene, &query, &first));
    assert_int_equal(first, found.count ? found.ids[0] : SCENED_NO_NODE);
    const char *names = names_of(found.ids, found.count);
    scened_id_list_free(&found);
    return names;
}

static void a_new_scene_holds_only_the_root(void **state) {
    assert_int_equal(scened_node_count(scene), 1);
    assert_int_equal(scened_parent(scene, ROOT), SCENED_NO_NODE);
    assert_string_equal(path_of(ROOT), "/");
    assert_int_equal(at_path("/"), ROOT);
    assert_true(info_of(ROOT).in_scene);
    assert_int_equal(scened_camera(scene), SCENED_NO_NODE);
    assert_false(scened_exists(scene, SCENED_NO_NODE));
}

static void scenes_share_nothing(void **state) {
    scened_scene *other = scened_scene_create(NULL);
    scened_id mine = add(ROOT, "a"), theirs;
    assert_false(scened_exists(other, mine));
    assert_ok(scened_add(other, ROOT, NULL, &theirs));
    assert_int_equal(theirs, mine);
    scened_scene_destroy(other);
    assert_tree("a");
}

static void an_index_is_the_place_afterwards(void **state) {
    build(ROOT, "abc");
    assert_ok(scened_insert(scene, ROOT, 0, "x", NULL));
    assert_ok(scened_insert(scene, ROOT, 2, "y", NULL));
    assert_ok(scened_insert(scene, ROOT, 99, "z", NULL));
    assert_tree("xaybcz");
    assert_ok(scened_reorder(scene, NODE(a), 3));
    assert_tree("xybacz");
    assert_ok(scened_reorder(scene, NODE(a), 3));
    assert_tree("xybacz");
    assert_ok(scened_reparent(scene, NODE(c), ROOT, 0, SCENED_KEEP_WORLD));
    assert_ok(scened_reorder(scene, NODE(b), SCENED_LAST));
    assert_tree("cxyazb");
    assert_ok(scened_reorder(scene, NODE(c), (size_t)1 << 32));
    assert_tree("xyazbc");
}

static void removing_takes_the_subtree_and_ids_stay_dead(void **state) {
    build(ROOT, "a(b(c)d)e");
    assert_ok(scened_remove(scene, NODE(b)));
    assert_tree("a(d)e");
    assert_int_equal(scened_node_count(scene), 4);
    end_frame();
    assert_true(add(ROOT, "f") > NODE(e));
    assert_false(scened_exists(scene, NODE(b)) || scened_exists(scene, NODE(c)));
    assert_int_equal(scened_parent(scene, NODE(c)), SCENED_NO_NODE);
    assert_int_equal(scened_first_child(scene, NODE(b)), SCENED_NO_NODE);
    assert_int_equal(scened_next_sibling(scene, NODE(b)), SCENED_NO_NODE);
    assert_int_equal(scened_next(scene, ROOT, NODE(b)), SCENED_NO_NODE);
    assert_int_equal(scened_skip(scene, ROOT, NODE(b)), SCENED_NO_NODE);
}

static void a_detached_subtree_lives_outside_the_scene(void **state) {
    build(ROOT, "a(b(c))d");
    assert_ok(scened_set_position(scene, NODE(a), VEC(5, 0, 0)));
    assert_ok(scened_set_position(scene, NODE(b), VEC(0, 1, 0)));
    end_frame();
    assert_ok(scened_detach(scene, NODE(b)));
    assert_ok(scened_detach(scene, NODE(d)));
    build(NODE(c), "e");
    assert_tree("a");
    assert_int_equal(scened_node_count(scene), 2);
    assert_int_equal(scened_parent(scene, NODE(b)), SCENED_NO_NODE);
    assert_int_equal(scened_next_sibling(scene, NODE(b)), SCENED_NO_NODE);
    assert_int_equal(scened_next_sibling(scene, NODE(d)), SCENED_NO_NODE);
    assert_false(info_of(NODE(e)).in_scene || info_of(NODE(e)).is_processed);
    assert_int_equal(info_of(NODE(e)).depth, 2);
    assert_null(path_of(NODE(c)));
    assert_vec3(world_position_of(NODE(e)), VEC(0, 1, 0), 0);
    assert_string_equal(found_by((scened_query){.name = "c"}), "");
    assert_string_equal(found_by((scened_query){.detached = true, .under = STALE}), "bd");
    assert_string_equal(found_by((scened_query){.detached = true, .name = "d"}), "d");

    assert_ok(move_under(NODE(b), NODE(d)));
    assert_int_equal(scened_node_count(scene), 2);
    assert_ok(move_under(NODE(d), NODE(a)));
    assert_tree("a(d(b(c(e))))");
    assert_int_equal(scened_node_count(scene), 6);
    assert_vec3(world_position_of(NODE(e)), VEC(5, 1, 0), 0);
}

static void the_root_stays_and_cycles_are_refused(void **state) {
    build(ROOT, "a(b(c))");
    char *before = snapshot();
    assert_refused(scened_remove(scene, ROOT), SCENED_INVALID_ARGUMENT, "root");
    assert_invalid(scened_detach(scene, ROOT));
    assert_invalid(scened_duplicate(scene, ROOT, NODE(a), &(scened_id){0}));
    assert_invalid(move_under(ROOT, NODE(a)));
    assert_invalid(scened_reorder(scene, ROOT, 0));
    assert_refused(move_under(NODE(a), NODE(a)), SCENED_CYCLE, "");
    assert_refused(move_under(NODE(a), NODE(c)), SCENED_CYCLE, "");
    assert_unchanged(before);
    assert_ok(scened_detach(scene, NODE(a)));
    assert_refused(move_under(NODE(a), NODE(c)), SCENED_CYCLE, "");
}

static void a_duplicate_is_deep_and_independent(void **state) {
    const scened_mat4 sheared = {{1, 0, 0, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1, 2, 3, 1}};
    build(ROOT, "a(b(c)d)e");
    assert_ok(scened_set_matrix(scene, NODE(a), &sheared));
    assert_ok(scened_set_euler(scene, NODE(b), VEC(9, 8, 7)));
    assert_ok(scened_set_type(scene, NODE(b), "mesh"));
    assert_ok(scened_set_layer(scene, NODE(b), 3));
    assert_ok(scened_set_visible(scene, NODE(b), false));
    assert_ok(scened_set_process_mode(scene, NODE(b), SCENED_PROCESS_ALWAYS));
    assert_ok(scened_set_bounds(scene, NODE(b), &(scened_box){.max = {1, 2, 3}}));
    assert_ok(scened_join_group(scene, NODE(b), "g"));
    assert_ok(scened_set_prop(scene, NODE(b), "k", "1"));
    scened_id a = duplicate(NODE(a), SCENED_NO_NODE), b = scened_first_child(scene, a);
    assert_tree("a(b(c)d)ea(b(c)d)");
    assert_mat4(world_matrix_of(b), world_matrix_of(NODE(b)), 0);
    assert_ok(scened_set_prop(scene, NODE(b), "k", "2"));
    assert_ok(scened_remove(scene, NODE(a)));

    assert_mat4(matrix_of(a), sheared, 0);
    assert_vec3(euler_of(b), VEC(9, 8, 7), 0);
    assert_string_equal(info_of(b).type, "mesh");
    assert_int_equal(info_of(b).process_mode, SCENED_PROCESS_ALWAYS);
    assert_vec3(bounds_of(b).max, VEC(1, 2, 3), 0);
    assert_true(scened_in_group(scene, b, "g"));
    assert_string_equal(props_of(b), "{\"k\":1}");
    assert_false(info_of(at_path("/a/b/c")).is_visible);
    assert_int_equal(info_of(at_path("/a/b/c")).effective_layer, 3);
}

static void a_duplicate_may_go_inside_its_original(void **state) {
    build(ROOT, "a(bc)");
    duplicate(NODE(a), NODE(b));
    assert_tree("a(b(a(bc))c)");
    duplicate(NODE(a), NODE(a));
    assert_tree("a(b(a(bc))ca(b(a(bc))c))");
    assert_ok(scened_detach(scene, NODE(b)));
    assert_false(info_of(duplicate(NODE(b), SCENED_NO_NODE)).in_scene);
    assert_string_equal(found_by((scened_query){.detached = true}), "bb");
}

static void walks_stay_inside_their_top(void **state) {
    build(ROOT, "a(b(c)d(e))f");
    scened_id walked[8];
    size_t count = 0;
    for (scened_id n = NODE(a); n; n = scened_next(scene, NODE(a), n))
        walked[count++] = n;
    assert_string_equal(names_of(walked, count), "abcde");
    assert_int_equal(scened_skip(scene, NODE(a), NODE(b)), NODE(d));
    assert_int_equal(scened_skip(scene, NODE(a), NODE(d)), SCENED_NO_NODE);
    assert_int_equal(scened_skip(scene, NODE(a), NODE(a)), SCENED_NO_NODE);
    assert_int_equal(scened_skip(scene, ROOT, NODE(d)), NODE(f));
    assert_int_equal(scened_next(scene, NODE(b), NODE(f)), SCENED_NO_NODE);
}

static void a_query_matches_every_field_that_is_set(void **state) {
    build(ROOT, "a(bc)d");
    build(NODE(b), "e");
    assert_ok(scened_set_type(scene, NODE(e), "mesh"));
    assert_ok(scened_set_type(scene, NODE(d), "mesh"));
    assert_ok(scened_join_group(scene, NODE(d), "g"));
    assert_ok(scened_join_group(scene, NODE(a), "g"));
    assert_string_equal(found_by((scened_query){0}), "abecd");
    assert_string_equal(found_by((scened_query){.under = NODE(a)}), "bec");
    assert_string_equal(found_by((scened_query){.type = "mesh"}), "ed");
    assert_string_equal(found_by((scened_query){.type = "node"}), "abc");
    assert_string_equal(found_by((scened_query){.group = "g"}), "ad");
    assert_string_equal(found_by((scened_query){.group = "g", .type = "mesh"}), "d");
    assert_string_equal(found_by((scened_query){.group = "g", .under = NODE(a)}), "");
    assert_string_equal(found_by((scened_query){.group = "unheard of"}), "");
    assert_string_equal(found_by((scened_query){.name = "A"}), "");
    scened_id found, nameless = add(NODE(c), NULL);
    assert_ok(scened_find_first(scene, &(scened_query){.name = ""}, &found));
    assert_int_equal(found, nameless);
    assert_refused(scened_find_first(scene, &(scened_query){.under = STALE}, &found),
                   SCENED_NOT_FOUND, "987654321");
}

static void paths_follow_renames_and_moves(void **state) {
    scened_id found;
    build(ROOT, "a(b(c))d");
    assert_int_equal(at_path("/a/b/c"), NODE(c));
    assert_ok(scened_set_name(scene, NODE(b), "lune é"));
    assert_ok(move_under(NODE(b), NODE(d)));
    assert_string_equal(path_of(NODE(c)), "/d/lune é/c");
    assert_int_equal(at_path(path_of(NODE(c))), NODE(c));
    assert_refused(scened_find_path(scene, "/a/b/c", &found), SCENED_NOT_FOUND, "/a/b");
    assert_ok(scened_set_name(scene, NODE(b), "x/y"));
    assert_null(path_of(NODE(c)));
    assert_status(scened_find_path(scene, "/d/x/y", &found), SCENED_NOT_FOUND);
    assert_ok(scened_set_name(scene, NODE(b), ""));
    assert_null(path_of(NODE(c)));
    assert_int_not_equal(scened_find_path(scene, "/d//c", &found), SCENED_OK);
    assert_invalid(scened_find_path(scene, "a", &found));
    assert_invalid(scened_find_path(scene, "", &found));
    assert_ok(scened_set_name(scene, ROOT, "world"));
    assert_string_equal(path_of(NODE(a)), "/a");
}

static void a_path_is_ambiguous_only_if_it_ends_at_several_nodes(void **state) {
    scened_id found;
    build(ROOT, "a(bc)a(bd)");
    assert_refused(scened_find_path(scene, "/a", &found), SCENED_AMBIGUOUS, "/a");
    assert_refused(scened_find_path(scene, "/a/b", &found), SCENED_AMBIGUOUS, "/a/b");
    assert_int_equal(at_path("/a/c"), NODE(c));
    assert_int_equal(at_path("/a/d"), NODE(d));
    assert_status(scened_find_path(scene, "/a/e", &found), SCENED_NOT_FOUND);
    assert_ok(scened_detach(scene, NODE(a)));
    assert_int_equal(at_path("/a"), scened_parent(scene, NODE(c)));
}

static void node_and_depth_limits_hold_for_every_edit(void **state) {
    scened_scene_options options = scened_default_scene_options();
    options.max_nodes = 9;
    options.max_depth = 3;
    reopen_scene(options);
    build(ROOT, "a(b(c))d(e)");
    char *before = snapshot();
    scened_id made;
    assert_refused(scened_add(scene, NODE(c), NULL, &made), SCENED_LIMIT, "depth");
    assert_refused(move_under(NODE(d), NODE(b)), SCENED_LIMIT, "depth");
    assert_refused(scened_duplicate(scene, NODE(d), NODE(b), &made), SCENED_LIMIT, "depth");
    assert_unchanged(before);
    assert_ok(move_under(NODE(d), NODE(a)));

    assert_ok(scened_detach(scene, duplicate(NODE(d), ROOT)));
    before = snapshot();
    assert_refused(scened_duplicate(scene, NODE(d), ROOT, &made), SCENED_LIMIT, "nodes");
    assert_unchanged(before);
    made = add(ROOT, "last");
    assert_refused(scened_add(scene, ROOT, NULL, NULL), SCENED_LIMIT, "nodes");
    assert_ok(scened_remove(scene, made));
    assert_ok(scened_add(scene, ROOT, NULL, NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_new_scene_holds_only_the_root),
        SCENE_TEST(scenes_share_nothing),
        SCENE_TEST(an_index_is_the_place_afterwards),
        SCENE_TEST(removing_takes_the_subtree_and_ids_stay_dead),
        SCENE_TEST(a_detached_subtree_lives_outside_the_scene),
        SCENE_TEST(the_root_stays_and_cycles_are_refused),
        SCENE_TEST(a_duplicate_is_deep_and_independent),
        SCENE_TEST(a_duplicate_may_go_inside_its_original),
        SCENE_TEST(walks_stay_inside_their_top),
        SCENE_TEST(a_query_matches_every_field_that_is_set),
        SCENE_TEST(paths_follow_renames_and_moves),
        SCENE_TEST(a_path_is_ambiguous_only_if_it_ends_at_several_nodes),
        SCENE_TEST(node_and_depth_limits_hold_for_every_edit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
