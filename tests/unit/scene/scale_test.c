// Very wide and very deep trees. Work that grew with the square of their size would time out.
#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/fixture.h"
#include "tests/unit/support/random.h"

#include <pthread.h>

static size_t moved_count(void) {
    size_t count;
    end_frame();
    scened_moved_nodes(scene, &count);
    return count;
}

static void a_million_siblings(void **state) {
    const size_t count = 1000000;
    scened_id *nodes = malloc(count * sizeof *nodes);
    build(ROOT, "ab");
    end_frame();
    for (size_t i = 0; i < count; i++)
        assert_ok(scened_insert(scene, NODE(a), i % 2 ? SCENED_LAST : 0, NULL, &nodes[i]));
    assert_int_equal(moved_count(), count);
    assert_int_equal(scened_first_child(scene, NODE(a)), nodes[count - 2]);
    for (size_t i = 0; i < count; i += 2)
        assert_ok(i % 4 ? scened_remove(scene, nodes[i]) : move_under(nodes[i], NODE(b)));
    assert_int_equal(moved_count(), count / 4);
    assert_ok(scened_set_position(scene, NODE(a), VEC(1, 2, 3)));
    assert_int_equal(moved_count(), count / 2 + 1);
    assert_vec3(world_position_of(nodes[count - 1]), VEC(1, 2, 3), 0);
    assert_ok(scened_remove(scene, NODE(a)));
    assert_int_equal(scened_node_count(scene), count / 4 + 2);
    free(nodes);
}

static void paths_among_many_siblings(void **state) {
    const int count = 100000;
    char path[32];
    scened_id found, first = add(ROOT, "0");
    for (int i = 1; i < count; i++) {
        sprintf(path, "/%d", i);
        scened_id node = add(ROOT, path + 1);
        assert_int_equal(at_path(path), node);
        add(ROOT, "twin");
    }
    for (int i = 0; i < count; i++)
        assert_status(scened_find_path(scene, "/twin", &found), SCENED_AMBIGUOUS);
    assert_ok(scened_set_name(scene, first, "77"));
    assert_status(scened_find_path(scene, "/77", &found), SCENED_AMBIGUOUS);
    assert_status(scened_find_path(scene, "/0", &found), SCENED_NOT_FOUND);

    scened_id_list twins = {0};
    assert_ok(scened_find_all(scene, &(scened_query){.name = "twin"}, &twins));
    assert_int_equal(twins.count, count - 1);
    for (size_t i = 0; i < twins.count; i++)
        if (i != 500)
            assert_ok(scened_remove(scene, twins.ids[i]));
    assert_int_equal(at_path("/twin"), twins.ids[500]);
    scened_id_list_free(&twins);
}

static void indexes_among_many_siblings(void **state) {
    static scened_id order[40000];
    uint64_t seed = 1;
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        scened_id node = SCENED_NO_NODE;
        if (i % 4 == 3) {
            size_t from = random_below(&seed, count--);
            node = order[from];
            memmove(order + from, order + from + 1, (count - from) * sizeof *order);
        }
        // Half of them crowd into one gap.
        size_t index = i > 9 && i % 2 ? 3 : random_below(&seed, count + 1);
        assert_ok(node ? scened_reorder(scene, node, index)
                       : scened_insert(scene, ROOT, index, NULL, &node));
        memmove(order + index + 1, order + index, (count++ - index) * sizeof *order);
        order[index] = node;
        if (i % 500 == 0)
            end_frame();
    }
    scened_id node = scened_first_child(scene, ROOT);
    for (size_t i = 0; i < count; i++, node = scened_next_sibling(scene, node))
        assert_int_equal(node, order[i]);
}

static void *exercise_a_deep_chain(void *unused) {
    const size_t depth = 100000;
    furnish();
    scened_id top = add(ROOT, "n"), leaf = top;
    for (size_t i = 1; i < depth; i++) {
        leaf = add(leaf, "n");
        assert_ok(scened_set_position(scene, leaf, VEC(1, 0, 0)));
        assert_ok(scened_attach_behavior(scene, leaf, "counted", NULL));
    }
    assert_vec3(world_position_of(leaf), VEC(depth - 1, 0, 0), 0);
    assert_rotation(world_rotation_of(leaf), QUAT_IDENTITY, 0);
    assert_int_equal(strlen(path_of(leaf)), 2 * depth);
    assert_int_equal(at_path(path_of(leaf)), leaf);
    assert_status(move_under(top, leaf), SCENED_CYCLE);
    assert_ok(move_under(top, NODE(g)));
    assert_false(info_of(leaf).is_visible);
    assert_int_equal(info_of(leaf).depth, depth + 2);
    duplicate(top, ROOT);
    assert_ok(scened_send_input(scene, ROOT, "{\"type\":\"key\"}", 1));
    tick();
    assert_in_range(moved_count(), 2 * depth, 2 * depth + 100);

    scened_id_list list = {0};
    assert_ok(scened_draw_order(scene, &list));
    assert_in_range(list.count, depth, depth + 100);
    scened_id_list_free(&list);
    assert_ok(scened_begin_batch(scene));
    assert_ok(scened_remove(scene, top));
    assert_ok(scened_rollback_batch(scene));
    assert_ok(scened_remove(scene, top));
    assert_int_equal(calls.entered, 3 * (depth - 1));
    assert_int_equal(calls.exited, 2 * (depth - 1));
    assert_int_equal(calls.freed, depth - 1);
    close_scene(NULL);
    return NULL;
}

static void a_deep_chain_needs_no_deep_stack(void **state) {
    scened_scene_options options = scened_default_scene_options();
    options.max_depth = 200000;
    reopen_scene(options);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, exercise_a_deep_chain, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(a_million_siblings),
        SCENE_TEST(paths_among_many_siblings),
        SCENE_TEST(indexes_among_many_siblings),
        SCENE_TEST(a_deep_chain_needs_no_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
