// Fails the first, second, ... allocation of a commit and of a start.
#include "tests/unit/store/fixture.h"
#include "tests/unit/support/allocation.h"

static void a_commit_without_memory_is_made_good_by_the_next(void **state) {
    bool has_failed = true;
    for (size_t count = 0; has_failed; count++) {
        start_afresh();
        furnish();
        commit_edits();
        assert_ok(scened_remove(scene, NODE(w)));
        fail_allocations_after(count, false);
        for (int kind = 20; kind < EDIT_COUNT - 1; kind++)
            apply_edit(kind, kind < 36 ? NODE(e) : NODE(a));
        scened_status status = try_commit();
        has_failed = allow_allocations();
        if (status != SCENED_OK)
            commit_edits();
        assert_survives(crash);
    }
}

static void a_start_without_memory_loses_nothing(void **state) {
    start();
    furnish();
    assert_ok(scened_remove(scene, NODE(w)));
    char *before = portrait();
    stop();
    for (size_t count = 0;; count++) {
        open_scene(NULL);
        fail_allocations_after(count, false);
        scened_status status = try_open();
        bool has_failed = allow_allocations();
        assert_true(status == SCENED_OK ? looks_like(before) : has_failed);
        stop();
        if (!has_failed)
            break;
    }
    free(before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_commit_without_memory_is_made_good_by_the_next),
        STORE_TEST(a_start_without_memory_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
