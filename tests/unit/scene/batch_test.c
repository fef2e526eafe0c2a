#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/snapshot.h"
#include "tests/unit/support/random.h"

static void begin(void) {
    assert_ok(scened_begin_batch(scene));
}

static void commit(void) {
    assert_ok(scened_commit_batch(scene));
}

static void rollback(void) {
    assert_ok(scened_rollback_batch(scene));
}

static void every_edit_can_be_taken_back(void **state) {
    furnish();
    for (int kind = 0; kind < EDIT_COUNT; kind++) {
        for (const char *target = EDIT_TARGETS; *target; target++) {
            char *before = snapshot();
            begin();
            if (apply_edit(kind, lettered[(int)*target]) != SCENED_OK)
                fail_msg("edit %d of %c: %s", kind, *target, scened_scene_error(scene)->message);
            free(snapshot()); // Whatever a read works out must be forgotten too.
            rollback();
            if (kind % 2)
                end_frame();
            assert_unchanged(before);
        }
    }
    assert_int_equal(calls.entered + calls.readied + calls.exited, 0);
}

static void random_edits(uint64_t *seed, int depth) {
    for (size_t count = random_below(seed, 12); count > 0; count--) {
        if (depth < 3 && random_below(seed, 6) == 0) {
            char *before = random_below(seed, 2) ? snapshot() : NULL;
            begin();
            random_edits(seed, depth + 1);
            (before ? rollback : commit)();
            if (before)
                assert_unchanged(before);
            continue;
        }
        // An earlier edit may have removed the node, so a refusal is fine.
        int kind = (int)random_below(seed, EDIT_COUNT);
        scened_id node = lettered[(int)"abcdefgpxy"[random_below(seed, 10)]];
        (void)apply_edit(random_below(seed, 10) ? kind : EDIT_COUNT - 1, node);
    }
}

static void any_mix_of_edits_and_inner_batches_can_be_taken_back(void **state) {
    furnish();
    for (uint64_t round = 0; round < 150; round++) {
        char *before = snapshot();
        begin();
        random_edits(&(uint64_t){round}, 0);
        rollback();
        if (round % 2)
            end_frame();
        assert_unchanged(before);
    }
    assert_int_equal(calls.entered + calls.readied + calls.exited, 0);
}

static void reads_inside_see_the_edits(void **state) {
    build(ROOT, "a(b)c");
    begin();
    assert_ok(scened_remove(scene, NODE(a)));
    assert_false(scened_exists(scene, NODE(b)));
    assert_status(scened_add(scene, NODE(b), NULL, NULL), SCENED_NOT_FOUND);
    assert_status(scened_find_path(scene, "/a", &(scened_id){0}), SCENED_NOT_FOUND);
    assert_int_equal(scened_node_count(scene), 2);
    build(NODE(c), "d");
    assert_ok(scened_set_position(scene, NODE(c), VEC(1, 2, 3)));
    assert_vec3(world_position_of(at_path("/c/d")), VEC(1, 2, 3), 0);
    commit();
    assert_tree("c(d)");
}

static void a_rollback_returns_its_ids_and_keeps_the_pause(void **state) {
    begin();
    scened_id kept = add(ROOT, "a");
    begin();
    scened_id dropped = add(kept, "b");
    for (int i = 0; i < 1000; i++)
        add(dropped, NULL);
    scened_set_paused(scene, true);
    rollback();
    commit();
    assert_false(scened_exists(scene, dropped));
    assert_int_equal(add(ROOT, "c"), dropped);
    assert_true(scened_is_paused(scene));
    assert_tree("ac");
}

static void batches_nest_sixteen_deep_and_hold_time_still(void **state) {
    assert_refused(scened_commit_batch(scene), SCENED_CONFLICT, "batch");
    assert_status(scened_rollback_batch(scene), SCENED_CONFLICT);
    for (int i = 0; i < 16; i++) {
        begin();
        add(ROOT, "a");
    }
    assert_refused(scened_begin_batch(scene), SCENED_LIMIT, "16");
    assert_status(scened_physics_tick(scene, 1), SCENED_CONFLICT);
    assert_status(scened_process(scene, 1, 0), SCENED_CONFLICT);
    assert_status(scened_end_frame(scene), SCENED_CONFLICT);
    for (int i = 0; i < 16; i++)
        (i == 13 ? rollback : commit)();
    assert_tree("aa");
}

static void a_scene_can_be_destroyed_with_a_batch_open(void **state) {
    furnish();
    begin();
    assert_ok(scened_detach_behavior(scene, NODE(y), "counted"));
    assert_ok(scened_set_name(scene, NODE(a), "renamed"));
    assert_ok(scened_remove(scene, NODE(a)));
    close_scene(NULL);
    assert_int_equal(calls.exited, 0);
    assert_int_equal(calls.freed, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(every_edit_can_be_taken_back),
        SCENE_TEST(any_mix_of_edits_and_inner_batches_can_be_taken_back),
        SCENE_TEST(reads_inside_see_the_edits),
        SCENE_TEST(a_rollback_returns_its_ids_and_keeps_the_pause),
        SCENE_TEST(batches_nest_sixteen_deep_and_hold_time_still),
        SCENE_TEST(a_scene_can_be_destroyed_with_a_batch_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
