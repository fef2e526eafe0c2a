// Fails the first, second, third... allocation of each call in turn.
#include "server/scene/scene.h"
#include "tests/unit/scene/edits.h"
#include "tests/unit/scene/snapshot.h"
#include "tests/unit/support/allocation.h"

static void creating_a_scene_fails_cleanly(void **state) {
    for (size_t allowed = 0; !scene; allowed++) {
        fail_allocations_after(allowed, false);
        scene = scened_scene_create(NULL);
        assert_int_equal(scene == NULL, allow_allocations());
    }
    close_scene(NULL);
}

/// Tries one edit on a fresh scene. False once `allowed` allocations are enough for it.
static bool try_edit(int kind, char target, size_t allowed, bool in_batch) {
    open_scene(NULL);
    furnish();
    if (allowed % 2)
        end_frame();
    char *before = snapshot();
    ARRAY_CLEAR(scene->journal.steps, 0); // Or the room left over would be enough.
    if (in_batch)
        assert_ok(scened_begin_batch(scene));
    fail_allocations_after(allowed, in_batch);
    scened_status status = apply_edit(kind, lettered[(int)target]);
    bool failed = allow_allocations();
    if (status != SCENED_OK && (status != SCENED_LIMIT || !failed))
        fail_msg("edit %d of %c: %s", kind, target, scened_scene_error(scene)->message);
    if (in_batch) {
        fail_allocations_after(0, true);
        assert_ok(status == SCENED_OK ? scened_rollback_batch(scene) : scened_commit_batch(scene));
        allow_allocations();
    }
    if (status != SCENED_OK || in_batch) {
        assert_int_equal(calls.entered + calls.readied + calls.exited, 0);
        assert_unchanged(before);
        assert_ok(apply_edit(kind, lettered[(int)target]));
    } else {
        free(before);
    }
    tick();
    end_frame();
    close_scene(NULL);
    return failed;
}

static void try_every_edit(bool in_batch) {
    for (int kind = 0; kind < EDIT_COUNT; kind++)
        for (const char *target = EDIT_TARGETS; *target; target++)
            for (size_t allowed = 0; try_edit(kind, *target, allowed, in_batch);)
                allowed++;
}

static void a_failed_edit_changes_nothing(void **state) {
    try_every_edit(false);
}

static void a_batch_ends_without_memory(void **state) {
    try_every_edit(true);
}

/// Repeats a call that ran out of memory, which must then work.
#define RETRY(call)                                                                                \
    do {                                                                                           \
        scened_status first_try = (call);                                                          \
        assert_ok(first_try == SCENED_LIMIT && allocations.refused ? (call) : first_try);          \
    } while (0)

static int inputs, changes;

static bool count_input(const scened_context *self, const scened_input *input) {
    inputs++;
    return false;
}

static void count_change(const scened_context *self) {
    changes++;
}

/// Grows every array a few times over, and runs frames and searches in between.
static void live_a_little(void) {
    const scened_behavior watch = {
        .name = "watch", .on_input = count_input, .on_world_changed = count_change};
    scened_id_list list = {0};
    scened_id node = ROOT;
    const char *path;
    RETRY(scened_register_behavior(scene, &watch));
    RETRY(scened_attach_behavior(scene, NODE(b), "watch", NULL));
    for (int frame = 0; frame < 4; frame++) {
        for (int i = 0; i < 300; i++)
            RETRY(scened_insert(scene, i % 5 ? node : NODE(w), (size_t)i / 2, NULL, &node));
        RETRY(scened_duplicate(scene, NODE(a), NODE(e), &node));
        RETRY(scened_reparent(scene, NODE(a), frame % 2 ? ROOT : node, 0, SCENED_KEEP_LOCAL));
        RETRY(scened_send_input(scene, ROOT, "{\"type\":\"key\"}", 1));
        RETRY(scened_physics_tick(scene, 0.25));
        RETRY(scened_process(scene, 0.25, 0));
        RETRY(scened_end_frame(scene));
        RETRY(scened_draw_order(scene, &list));
        RETRY(scened_get_path(scene, NODE(p), &path));
        RETRY(scened_find_path(scene, path, &node));
        scened_id_list_free(&list);
        RETRY(scened_find_all(scene, &(scened_query){.group = "two"}, &list));
        assert_int_equal(list.count, frame + 2);
    }
    RETRY(scened_remove(scene, NODE(e)));
    scened_id_list_free(&list);
}

static void one_failure_loses_no_callback_and_no_motion(void **state) {
    __typeof__(calls) expected_calls;
    scened_mat4 expected_world;
    int expected_inputs, expected_changes;
    bool failed = true;
    for (size_t run = 0; failed; run++) {
        open_scene(NULL);
        furnish();
        inputs = changes = 0;
        fail_allocations_after(run ? run - 1 : SIZE_MAX, false);
        live_a_little();
        failed = allow_allocations() || run == 0;
        if (run == 0) {
            expected_calls = calls;
            expected_world = world_matrix_of(NODE(c));
            expected_inputs = inputs;
            expected_changes = changes;
        }
        assert_int_equal(calls.entered, expected_calls.entered);
        assert_int_equal(calls.readied, expected_calls.readied);
        assert_int_equal(calls.exited, expected_calls.exited);
        // A duplicate that failed half way frees the state that it had made by then.
        assert_in_range(calls.freed, expected_calls.freed, expected_calls.freed + 2);
        assert_int_equal(inputs, expected_inputs);
        assert_int_equal(changes, expected_changes);
        assert_mat4(world_matrix_of(NODE(c)), expected_world, 0);
        close_scene(NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(creating_a_scene_fails_cleanly),
        cmocka_unit_test(a_failed_edit_changes_nothing),
        cmocka_unit_test(a_batch_ends_without_memory),
        cmocka_unit_test(one_failure_loses_no_callback_and_no_motion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
