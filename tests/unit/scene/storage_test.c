// What the public API hides: the order of nodes in memory, what a batch holds on to, and the change
// set.
#include "server/scene/scene.h"
#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/snapshot.h"
#include "tests/unit/support/random.h"

static void grow_random_tree(uint64_t *seed, size_t count) {
    for (size_t i = 0; i < count; i++) {
        scened_id node = add(1 + random_below(seed, i + 1), NULL);
        assert_ok(scened_set_position(scene, node, random_vec3(seed, -1, 1)));
        assert_ok(scened_set_rotation(scene, node, random_rotation(seed)));
    }
}

static void settle(void) {
    for (int frame = 0; frame < 100; frame++)
        end_frame();
    assert_int_equal(scene->compactor.target, NO_SLOT);
}

static size_t count_out_of_order(void) {
    size_t count = 0;
    slot before = NO_SLOT;
    SUBTREE_EACH (node, &scene->nodes, ROOT_SLOT) {
        count += node != before + 1;
        before = node;
    }
    return count;
}

static void memory_order_returns_and_nothing_else_changes(void **state) {
    furnish();
    grow_random_tree(&(uint64_t){1}, 2000);
    char *before = snapshot();
    assert_true(count_out_of_order() > 1000);
    settle();
    assert_int_equal(count_out_of_order(), 0);
    assert_unchanged(before);
}

static void a_compaction_that_is_led_astray_starts_again(void **state) {
    grow_random_tree(&(uint64_t){2}, 20000);
    scened_id far_end = add(ROOT, NULL);
    end_frame();
    assert_int_not_equal(scene->compactor.target, NO_SLOT);
    assert_ok(move_under(scene->compactor.last, far_end));
    settle();
    assert_int_equal(count_out_of_order(), 0);
}

/// A frame takes subtrees by counting or by their links, and in the order of the writes or of
/// memory. Each way must give what a read before the frame gave.
static void every_way_through_a_frame_gives_the_same_bits(void **state) {
    enum {
        COUNT = 400
    };
    uint64_t seed = 3;
    static scened_mat4 expected[COUNT + 1];
    grow_random_tree(&seed, COUNT - 1);
    for (int round = 0; round < 200; round++) {
        scene->options.use_simd = round % 3;
        // Too few to start a compaction at once, so runs are broken here and there.
        (void)move_under(2 + random_below(&seed, COUNT - 1), 1 + random_below(&seed, COUNT));
        if (round % 8 == 0)
            assert_ok(scened_detach(scene, 2 + random_below(&seed, COUNT - 1)));
        for (size_t writes = round % 2 ? 5 : COUNT; writes > 0; writes--)
            assert_ok(scened_set_rotation(scene, 1 + round % 4 / 2 + random_below(&seed, COUNT - 1),
                                          random_rotation(&seed)));
        for (scened_id node = 1; node <= COUNT; node++)
            expected[node] = world_matrix_of(node);
        end_frame();
        for (scened_id node = 1; node <= COUNT; node++) {
            assert_false(has_flag(&scene->nodes, slot_of(&scene->nodes, node), NODE_DIRTY));
            assert_mat4(world_matrix_of(node), expected[node], 0);
        }
    }
}

static void marks_may_wrap_round(void **state) {
    build(ROOT, "a(b(c))");
    for (uint32_t left = 0; left < 4; left++) {
        end_frame();
        scene->nodes.last_mark = UINT32_MAX - left;
        for (int frame = 1; frame <= 4; frame++) {
            assert_ok(scened_set_position(scene, NODE(c), VEC(0, frame, 0)));
            assert_ok(scened_set_position(scene, NODE(a), VEC(frame, 0, 0)));
            assert_string_equal(moved_in_frame(), "abc");
            assert_vec3(world_position_of(NODE(c)), VEC(frame, frame, 0), 0);
        }
    }
}

static void a_batch_keeps_one_copy_of_what_it_edits_again_and_again(void **state) {
    furnish();
    char *before = snapshot();
    assert_ok(scened_begin_batch(scene));
    for (int i = 0; i < 300; i++) {
        part *props =
            part_hold(part_of(&scene->nodes, slot_of(&scene->nodes, NODE(a)), PART_PROPS));
        if (i % 3)
            assert_ok(scened_begin_batch(scene));
        assert_ok(scened_set_prop(scene, NODE(a), "hp", i % 2 ? "1" : "2"));
        assert_ok(scened_join_group(scene, NODE(a), (char[]){(char)('A' + i % 50), '\0'}));
        assert_ok(scened_set_prop(scene, NODE(a), "mana", "5"));
        assert_ok(move_under(NODE(a), i % 2 ? ROOT : NODE(e)));
        assert_ok(scened_reorder(scene, NODE(a), 0));
        if (i % 3)
            assert_ok(i % 3 == 1 ? scened_commit_batch(scene) : scened_rollback_batch(scene));
        // Only the first is the journal's too, and one that a rollback has put back is the node's.
        assert_int_equal(props->holders, i == 0 || i % 3 == 2 ? 2 : 1);
        part_release(props);
    }
    assert_in_range(scene->lifecycle.notes.count, 3, 6);
    assert_ok(scened_rollback_batch(scene));
    assert_unchanged(before);
}

static void a_batch_holds_a_bounded_number_of_removed_nodes(void **state) {
    scened_scene_options options = scened_default_scene_options();
    options.max_nodes = 7;
    reopen_scene(options);
    build(ROOT, "a(bc)");
    assert_ok(scened_begin_batch(scene));
    for (int i = 0; i < 3; i++)
        assert_ok(scened_remove(scene, duplicate(NODE(a), ROOT)));
    assert_refused(scened_duplicate(scene, NODE(a), ROOT, NULL), SCENED_LIMIT, "9 removed nodes");
    assert_ok(scened_commit_batch(scene));
    duplicate(NODE(a), ROOT);
    assert_tree("a(bc)a(bc)");
}

static struct {
    size_t edited, moved, destroyed;
    field_set changes;
} seen;

static void observe(void *unused, const change_set *changes) {
    seen =
        (__typeof__(seen)){changes->edited.count, changes->moved_count, changes->destroyed_count};
    for (uint32_t i = 0; i < changes->edited.count; i++)
        seen.changes |= node_changes(&scene->nodes, changes->edited.items[i]);
}

static void an_edit_that_is_taken_back_is_not_published(void **state) {
    furnish();
    scene_add_reader(scene, &(change_reader){.on_publish = observe});
    end_frame();
    for (int kind = 0; kind < EDIT_COUNT; kind++) {
        for (const char *target = EDIT_TARGETS; *target; target++) {
            assert_ok(scened_begin_batch(scene));
            assert_ok(apply_edit(kind, lettered[(int)*target]));
            assert_ok(scened_rollback_batch(scene));
            end_frame();
            assert_int_equal(seen.edited + seen.moved + seen.destroyed, 0);
        }
    }
}

static void a_change_set_says_what_changed(void **state) {
    build(ROOT, "a(b)c");
    scene_add_reader(scene, &(change_reader){.on_publish = observe});
    end_frame();
    assert_ok(scened_set_visible(scene, NODE(a), false));
    assert_ok(scened_set_position(scene, NODE(a), VEC(1, 0, 0)));
    assert_ok(scened_remove(scene, NODE(c)));
    assert_ok(scened_remove(scene, add(ROOT, "never seen")));
    assert_ok(scene_publish(scene));
    assert_int_equal(seen.changes, FIELD_BIT(FIELD_VISIBLE) | FIELD_BIT(FIELD_IS_VISIBLE));
    assert_true(seen.edited == 2 && seen.moved == 2 && seen.destroyed == 1);

    // The frame's own list still holds what was published early, once.
    assert_ok(scened_set_position(scene, NODE(b), VEC(1, 0, 0)));
    assert_string_equal(moved_in_frame(), "ab");
    assert_true(seen.edited == 0 && seen.moved == 1 && seen.destroyed == 0);
}

static void any_of_many_poses_may_be_the_odd_one(void **state) {
    enum {
        COUNT = 11
    };
    scened_id nodes[COUNT];
    for (int i = 0; i < COUNT; i++)
        nodes[i] = add(ROOT, NULL);
    for (int odd = 0; odd < COUNT * 4; odd++) {
        double positions[COUNT * 3] = {0};
        float rotations[COUNT][4] = {0};
        for (int i = 0; i < COUNT; i++)
            rotations[i][3] = 1;
        float *number = &rotations[odd / 4][odd % 4];
        char *before = snapshot();
        *number = NAN;
        assert_invalid(scened_set_poses(scene, COUNT, nodes, positions, *rotations));
        *number = 3;
        positions[odd % (COUNT * 3)] = odd % 2 ? NAN : -INFINITY;
        assert_invalid(scened_set_poses(scene, COUNT, nodes, positions, *rotations));
        scened_id kept = nodes[odd / 4];
        nodes[odd / 4] = odd % 2 ? STALE : 200;
        assert_status(scened_set_poses(scene, COUNT, nodes, NULL, *rotations), SCENED_NOT_FOUND);
        nodes[odd / 4] = kept;
        assert_unchanged(before);
        assert_ok(scened_set_poses(scene, COUNT, nodes, NULL, *rotations));
        assert_near(quat_dot(rotation_of(kept), rotation_of(kept)), 1, 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(memory_order_returns_and_nothing_else_changes),
        SCENE_TEST(a_compaction_that_is_led_astray_starts_again),
        SCENE_TEST(every_way_through_a_frame_gives_the_same_bits),
        SCENE_TEST(marks_may_wrap_round),
        SCENE_TEST(a_batch_keeps_one_copy_of_what_it_edits_again_and_again),
        SCENE_TEST(a_batch_holds_a_bounded_number_of_removed_nodes),
        SCENE_TEST(an_edit_that_is_taken_back_is_not_published),
        SCENE_TEST(a_change_set_says_what_changed),
        SCENE_TEST(any_of_many_poses_may_be_the_odd_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
