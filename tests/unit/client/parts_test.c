// Edits that arrive between the parts of a large frame, which has passed `early` but not `late`.
#include "tests/unit/client/viewer.h"

enum {
    CROWD = 45000, ///< Their moves take several parts in binary, and over 4 MiB in JSON.
};

static scened_id early, crowd, late;
static viewer watching;
static size_t frames_read;

static void count_frame(viewer *self, const char *frame, size_t size) {
    frames_read++;
}

static bool is_whole(void) {
    return scened_replica_get_state(watching.replica)->is_whole;
}

static void nudge(scened_id node) {
    assert_ok(scened_translate(scene, node, (scened_vec3){1, 0, 0}, SCENED_PARENT));
}

static void move_crowd(void) {
    for (scened_id node = crowd + 1; node < late; node++)
        nudge(node);
}

/// `*state` is the options to subscribe with.
static int open_scene(void **state) {
    open_server_at_60_hz();
    early = add_node(SCENED_ROOT, (scened_vec3){0});
    for (int i = 0; i < 2; i++)
        add_node(early, (scened_vec3){0, i, 0});
    crowd = add_node(SCENED_ROOT, (scened_vec3){0});
    for (int i = 0; i < CROWD; i++)
        add_node(crowd, (scened_vec3){0, i, 0});
    late = add_node(SCENED_ROOT, (scened_vec3){0});
    watching = viewer_open(0);
    watching.on_frame = count_frame;
    viewer_subscribe(&watching, *state);
    viewer_sync(&watching);
    return 0;
}

static int close_scene(void **state) {
    viewer_close(&watching);
    return close_server(state);
}

static void begin_large_frame(void) {
    move_crowd();
    step(1);
    assert_true(viewer_read_some(&watching));
    assert_false(is_whole());
}

static void assert_frame_leaves_nothing(void) {
    viewer_read(&watching);
    assert_true(is_whole());
    frames_read = 0;
    viewer_sync(&watching);
    assert_int_equal(frames_read, 0);
}

static void move_both_ends(void) {
    assert_ok(scened_begin_batch(scene));
    nudge(early);
    nudge(late);
    assert_ok(scened_mark_teleported(scene, early));
    assert_ok(scened_commit_batch(scene));
}

static void a_batch_is_sent_in_full(void **state) {
    begin_large_frame();
    move_both_ends();
    assert_frame_leaves_nothing();

    begin_large_frame();
    assert_ok(scened_begin_batch(scene));
    add_node(late, (scened_vec3){0});
    assert_ok(scened_set_visible(scene, early, false));
    assert_ok(scened_commit_batch(scene));
    assert_frame_leaves_nothing();
}

static void a_batch_too_large_for_the_last_part_gets_more_parts(void **state) {
    begin_large_frame();
    for (int i = 0; i < 17; i++)
        assert_true(viewer_read_some(&watching));
    assert_false(is_whole());
    assert_ok(scened_begin_batch(scene));
    move_crowd();
    assert_ok(scened_commit_batch(scene));
    assert_frame_leaves_nothing();
}

static void a_new_place_comes_with_all_that_it_changes(void **state) {
    begin_large_frame();
    assert_ok(scened_reparent(scene, early, late, SCENED_LAST, SCENED_KEEP_LOCAL));
    // So many in one gap that the siblings are renumbered.
    for (int i = 0; i < 30; i++)
        assert_ok(scened_insert(scene, early, 1, NULL, NULL));
    assert_frame_leaves_nothing();
}

static void a_frame_that_is_outrun_ends_between_batches(void **state) {
    begin_large_frame();
    for (int parts = 0; !is_whole(); parts++) {
        assert_true(parts < 50);
        move_crowd();
        move_both_ends();
        step(1);
        assert_true(viewer_read_some(&watching));
    }
    double reached = pose_of(watching.replica, late).origin.x;
    assert_true(reached > 0);
    assert_near(pose_of(watching.replica, early).origin.x, reached, 0.001);
}

static void a_frame_that_is_outrun_by_large_batches_shows_each_in_full(void **state) {
    begin_large_frame();
    for (int parts = 0; !is_whole(); parts++) {
        assert_true(parts < 50);
        assert_ok(scened_begin_batch(scene));
        move_crowd();
        assert_ok(scened_commit_batch(scene));
        step(1);
        assert_true(viewer_read_some(&watching));
    }
    double reached = pose_of(watching.replica, crowd + 1).origin.x;
    assert_true(reached > 1);
    for (scened_id node = crowd + 1; node < late; node++)
        assert_near(pose_of(watching.replica, node).origin.x, reached, 0.001);
}

#define WITH(test, options)                                                                        \
    cmocka_unit_test_prestate_setup_teardown(test, open_scene, close_scene, (char[]){options})

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH(a_batch_is_sent_in_full, ""),
        WITH(a_batch_is_sent_in_full, ",\"encoding\":\"binary\""),
        WITH(a_batch_is_sent_in_full, ",\"encoding\":\"binary\",\"space\":\"local\""),
        WITH(a_batch_is_sent_in_full, ",\"encoding\":\"packed\""),
        WITH(a_batch_too_large_for_the_last_part_gets_more_parts, ""),
        WITH(a_new_place_comes_with_all_that_it_changes, ",\"encoding\":\"binary\""),
        WITH(a_frame_that_is_outrun_ends_between_batches, ",\"encoding\":\"binary\""),
        WITH(a_frame_that_is_outrun_ends_between_batches, ",\"encoding\":\"packed\""),
        WITH(a_frame_that_is_outrun_by_large_batches_shows_each_in_full, ""),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
