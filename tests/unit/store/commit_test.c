// When commits happen, what they cost, and what becomes of them on a disk that fails.
#include "tests/unit/store/fixture.h"

static void add_plain_nodes(size_t count) {
    while (count--)
        add(ROOT, NULL);
    commit_edits();
}

static void edits_during_a_commit_share_the_next(void **state) {
    start();
    keeper_advance(kept, 0);
    assert_null(unfinished);
    build(ROOT, "a");
    ticket first = keeper_request(kept);
    keeper_advance(kept, 0);
    char *in_first = portrait();
    assert_ok(scened_set_name(scene, NODE(a), "renamed while it was being written"));
    ticket second = keeper_request(kept);
    build(ROOT, "b");
    assert_int_equal(keeper_request(kept), second);
    keeper_advance(kept, 0);
    assert_false(keeper_is_saved(kept, first));
    finish_job();
    assert_true(keeper_is_saved(kept, first));
    assert_false(keeper_is_saved(kept, second) || keeper_has_failed(kept, second));
    assert_false(disk.has_unsynced_log);
    crash();
    start();
    assert_portrait(in_first);
}

static void motion_waits_for_the_interval_and_a_still_scene_writes_nothing(void **state) {
    start();
    build(ROOT, "ab");
    assert_ok(scened_attach_behavior(scene, NODE(a), "move", "{\"velocity\":[4,0,0]}"));
    keeper_advance(kept, 10);
    finish_job();
    tick();
    assert_ok(scened_set_name(scene, NODE(b), "edited"));
    commit_edits();
    assert_int_equal(query("SELECT count(*) FROM patches"), 0);
    assert_near(keeper_deadline(kept), 10 + STORE_INTERVAL, 0);
    keeper_advance(kept, 10 + STORE_INTERVAL);
    finish_job();
    keeper_advance(kept, 20);
    assert_null(unfinished);
    assert_survives(crash);
    tick();
    assert_survives(stop);
    assert_vec3(position_of(NODE(a)), VEC(2, 0, 0), 0);
}

static void an_open_batch_is_never_stored(void **state) {
    start();
    assert_ok(scened_begin_batch(scene));
    build(ROOT, "a");
    assert_status(try_commit(), SCENED_CONFLICT);
    keeper_advance(kept, 0);
    assert_null(unfinished);
    stop();
    start();
    assert_tree("");
}

static void a_commit_costs_what_changed(void **state) {
    start();
    add_plain_nodes(20000);
    stop();
    start();
    disk.bytes_written = 0;
    assert_ok(scened_set_visible(scene, ROOT, false));
    assert_ok(scened_set_position(scene, ROOT, VEC(1, 2, 3)));
    assert_ok(scened_insert(scene, ROOT, 0, "first", NULL));
    for (scened_id node = 2; node < 20000; node += 100)
        assert_ok(scened_set_position(scene, node, VEC(1, 2, 3)));
    for (scened_id node = 50; node < 20000; node += 100)
        assert_ok(scened_set_prop(scene, node, "hp", "7"));
    end_frame();
    commit_edits();
    assert_in_range(disk.bytes_written, 1, 16 * 4096);
}

static void endless_moves_are_folded_and_never_undo_a_newer_row(void **state) {
    start();
    add_plain_nodes(1000);
    for (int round = 0; round < 700; round++) {
        for (scened_id node = 2; node < 1002; node++)
            assert_ok(scened_set_position(scene, node, VEC(round, node, 1)));
        commit_edits();
    }
    assert_in_range(query("SELECT sum(length(records)) FROM patches"), 1, 9 << 20);
    assert_ok(scened_set_position(scene, 2, VEC(-1, -1, -1)));
    assert_ok(scened_set_name(scene, 2, "whole row"));
    assert_ok(scened_remove(scene, 3));
    commit_edits();
    assert_survives(crash);
    assert_survives(stop);
    assert_int_equal(query("SELECT count(*) FROM patches"), 0);
}

static void the_log_is_moved_after_a_commit_and_stays_short(void **state) {
    start();
    char *large = repeated("\"", "large", 40000, "\"");
    int tidyings = 0;
    for (int round = 0; round < 40; round++) {
        assert_ok(scened_set_prop(scene, add(ROOT, NULL), "text", large));
        commit_edits();
        tidyings += try_job();
    }
    free(large);
    assert_in_range(tidyings, 5, 10);
    buffer log = read_file("scened.db-wal");
    assert_in_range(log.size, 1, 2 << 20);
    buffer_free(&log);
    assert_survives(crash);
}

static void write_in_one_way(int way, scened_id node, int round) {
    char number[16];
    (void)snprintf(number, sizeof number, "%d", round);
    char *large = repeated("\"", number, 2000, "\"");
    if (way == 0)
        assert_ok(scened_set_position(scene, node, VEC(round, 1, 2)));
    else if (way == 1)
        assert_ok(scened_set_name(scene, node, number));
    else
        assert_ok(scened_set_prop(scene, node, "hp", way == 2 ? number : way == 3 ? large : NULL));
    free(large);
}

/// Each node is written in another order of three, from five ways. A stop folds what a crash
/// leaves.
static void patches_and_rows_in_any_order_give_the_last_of_each_value(void **state) {
    enum {
        WAYS = 5,
        NODES = WAYS * WAYS * WAYS
    };
    start();
    add_plain_nodes(NODES);
    for (int round = 0; round < 6; round++) {
        for (int i = 0; i < NODES; i++)
            write_in_one_way((int[]){i, i / WAYS, i / WAYS / WAYS}[round % 3] % WAYS, 2 + i, round);
        commit_edits();
        if (round % 3 < 2)
            continue;
        assert_int_equal(query("SELECT count(*) FROM patches"), 3);
        assert_survives(crash);
        assert_survives(stop);
        assert_int_equal(query("SELECT count(*) FROM nodes WHERE props = '{}'"), 0);
    }
}

static void edits_go_on_between_the_slices_of_a_fold(void **state) {
    for (int slices = 1; slices < 15; slices += 13) {
        start_afresh();
        add_plain_nodes(7000);
        for (int round = 0; round < 27; round++) {
            for (scened_id node = 2; node < 7002; node++)
                assert_ok(scened_set_position(scene, node, VEC(round, node, 1)));
            commit_edits();
        }
        try_job();
        assert_int_equal(query("SELECT count(*) FROM patches"), 27);
        for (scened_id node = 2; node < 7002; node++)
            assert_ok(scened_set_position(scene, node, VEC(-1, node, 1)));
        commit_edits();
        assert_non_null(unfinished);
        for (int slice = 0; slice < slices; slice++) {
            assert_ok(scened_set_position(scene, 7000 - slice, VEC(slice, 0, 0)));
            assert_ok(scened_set_position(scene, 6000 - slice, VEC(slice, 0, 0)));
            assert_ok(scened_set_prop(scene, 5000 - slice, "hp", "1"));
            assert_ok(scened_set_name(scene, 6000 - slice, "whole row"));
            commit_edits();
        }
        assert_int_equal(query("SELECT count(*) FROM patches") < 27, slices >= 13);
        assert_survives(crash);
    }
}

static void edit_widely(void) {
    assert_ok(scened_remove(scene, NODE(w)));
    assert_ok(scened_set_position(scene, NODE(e), VEC(1, 2, 3)));
    assert_ok(scened_set_prop(scene, NODE(e), "hp", "1"));
    char *large = repeated("\"", "large", 4000, "\"");
    assert_ok(scened_set_prop(scene, add(NODE(a), "new"), "text", large));
    free(large);
}

/// Fails the first write or sync of a commit, then the second, and so on.
static void fail_each_call(int failure, const char *cause, bool crashes) {
    for (long calls_left = 0;; calls_left++) {
        start_afresh();
        furnish();
        commit_edits();
        char *before = portrait();
        edit_widely();
        char *after = portrait();
        disk_fail_after(calls_left, failure);
        ticket wanted = keeper_request(kept);
        scened_status status = keeper_wait(kept, wanted, &refusal);
        assert_status(status, disk.has_failed ? SCENED_IO_ERROR : SCENED_OK);
        assert_int_equal(keeper_has_failed(kept, wanted), disk.has_failed);
        assert_status(store_check(opened, NULL), status);
        if (calls_left == 0)
            assert_contains(refusal.message, cause);
        if (!crashes) {
            disk_mend();
            commit_edits();
            assert_true(keeper_is_saved(kept, wanted));
        }
        crash();
        start();
        assert_true(looks_like(after) || (crashes && status != SCENED_OK && looks_like(before)));
        free(before);
        free(after);
        if (status == SCENED_OK)
            return;
    }
}

static void a_failed_commit_is_all_there_or_not_at_all(void **state) {
    fail_each_call(SQLITE_IOERR_WRITE, "I/O error", true);
}

static void a_failed_commit_is_made_good_by_the_next(void **state) {
    fail_each_call(SQLITE_FULL, "disk is full", false);
}

static void a_failing_disk_is_tried_at_intervals_and_logged_once(void **state) {
    start();
    disk_fail_after(0, SQLITE_FULL);
    build(ROOT, "a");
    for (int second = 0; second < 3; second++) {
        keeper_advance(kept, second);
        finish_job();
        keeper_request(kept);
        keeper_advance(kept, second + STORE_INTERVAL / 2);
        assert_null(unfinished);
    }
    disk_mend();
    keeper_advance(kept, 3);
    finish_job();
    assert_ok(store_check(opened, NULL));
    assert_string_equal(
        buffer_text(&logged),
        "cannot save the scene, and edits are refused until that works again: "
        "database or disk is full\nthe disk works again, and everything is saved\n");
    assert_survives(crash);
}

static void a_stop_that_fails_at_any_point_loses_no_commit(void **state) {
    for (long calls_left = 0;; calls_left++) {
        start_afresh();
        build(ROOT, "ab");
        commit_edits();
        assert_ok(scened_set_position(scene, NODE(a), VEC(1, 2, 3)));
        commit_edits();
        disk_fail_after(calls_left, SQLITE_FULL);
        stop();
        disk_mend();
        assert_survives(stop);
        if (!disk.has_failed)
            return;
    }
}

static void a_first_start_that_fails_at_any_point_can_be_repeated(void **state) {
    for (long calls_left = 0;; calls_left++) {
        remove_folder(NULL);
        make_folder(NULL);
        open_scene(NULL);
        disk_fail_after(calls_left, SQLITE_FULL);
        if (try_open() == SCENED_OK)
            return;
        assert_status(refusal.code, SCENED_IO_ERROR);
        disk_mend();
        start();
    }
}

static void a_database_that_was_deleted_acknowledges_nothing(void **state) {
    start();
    assert_int_equal(unlink(in_folder("scened.db")), 0);
    build(ROOT, "a");
    assert_status(try_commit(), SCENED_IO_ERROR);
    assert_contains(refusal.message, "moved or deleted");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(edits_during_a_commit_share_the_next),
        STORE_TEST(motion_waits_for_the_interval_and_a_still_scene_writes_nothing),
        STORE_TEST(an_open_batch_is_never_stored),
        STORE_TEST(a_commit_costs_what_changed),
        STORE_TEST(endless_moves_are_folded_and_never_undo_a_newer_row),
        STORE_TEST(the_log_is_moved_after_a_commit_and_stays_short),
        STORE_TEST(patches_and_rows_in_any_order_give_the_last_of_each_value),
        STORE_TEST(edits_go_on_between_the_slices_of_a_fold),
        STORE_TEST(a_failed_commit_is_all_there_or_not_at_all),
        STORE_TEST(a_failed_commit_is_made_good_by_the_next),
        STORE_TEST(a_failing_disk_is_tried_at_intervals_and_logged_once),
        STORE_TEST(a_stop_that_fails_at_any_point_loses_no_commit),
        STORE_TEST(a_first_start_that_fails_at_any_point_can_be_repeated),
        STORE_TEST(a_database_that_was_deleted_acknowledges_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
