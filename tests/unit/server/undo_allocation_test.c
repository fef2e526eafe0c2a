// Fails each allocation of an edit, its undo and its redo in turn.
#include "tests/unit/server/fixture.h"
#include "tests/unit/support/allocation.h"

static const char every_edit[] =
    "{\"cmd\":\"batch\",\"commands\":["
    "{\"cmd\":\"add\",\"as\":\"n\",\"scale\":[1,2,3],\"children\":[{\"name\":\"c\"}]},"
    "{\"cmd\":\"reparent\",\"node\":3,\"parent\":\"$n\",\"keep\":\"world\"},"
    "{\"cmd\":\"set\",\"node\":3,\"name\":\"x\",\"props\":{\"k\":2},\"behaviors\":{\"spin\":null}},"
    "{\"cmd\":\"setCamera\",\"node\":3},{\"cmd\":\"remove\",\"node\":2}]}\n";

static const char plain_nodes[] = "{\"cmd\":\"add\",\"groups\":[\"g\"],\"children\":["
                                  "{\"euler\":[1,2,3],\"behaviors\":{\"spin\":{}}},"
                                  "{\"name\":\"b\",\"behaviors\":{\"spin\":{}}}]}";

/// Nodes 6 to 8 follow 2 to 4, and 9 to 12 follow 5 to 8.
static const char nested_instances[] =
    "{\"cmd\":\"batch\",\"commands\":[{\"cmd\":\"add\",\"children\":[{},{}]},"
    "{\"cmd\":\"add\",\"children\":[{\"instanceOf\":2,\"props\":{\"own\":1}}]},"
    "{\"cmd\":\"add\",\"instanceOf\":5}]}";

static const char every_prefab_edit[] =
    "{\"cmd\":\"batch\",\"commands\":["
    "{\"cmd\":\"set\",\"node\":2,\"type\":\"t\",\"props\":{\"k\":2},\"behaviors\":{\"spin\":{}}},"
    "{\"cmd\":\"set\",\"node\":12,\"name\":\"own\"},{\"cmd\":\"revert\",\"node\":6},"
    "{\"cmd\":\"add\",\"parent\":2,\"as\":\"n\",\"children\":[{}]},"
    "{\"cmd\":\"reparent\",\"node\":4,\"parent\":\"$n\"},{\"cmd\":\"remove\",\"node\":3},"
    "{\"cmd\":\"remove\",\"node\":5},{\"cmd\":\"unlink\",\"node\":10}]}\n";

/// Runs `line` with one allocation failing. True if it was refused for that.
static bool fails_cleanly(scened_link *link, scened_link *witness, const char *line, size_t allowed,
                          bool *has_failed) {
    char *before = strdup(ask(witness, "{\"cmd\":\"tree\"}"));
    assert_ok(scened_link_write(link, line, strlen(line)));
    fail_allocations_after(allowed, false);
    size_t size;
    const char *reply = scened_link_read(link, &size);
    *has_failed = allow_allocations();
    bool is_refused = reply && memmem(reply, size, "\"ok\":false", strlen("\"ok\":false"));
    if (is_refused)
        assert_string_equal(ask(witness, "{\"cmd\":\"tree\"}"), before);
    free(before);
    return is_refused;
}

/// With `is_stale`, another client makes an edit before the line that fails.
static void fail_in_turn(const char *furnishing, const char *edit, bool is_stale) {
    const char *const lines[] = {edit, "{\"cmd\":\"undo\"}\n", "{\"cmd\":\"redo\"}\n"};
    size_t refusals = 0;
    for (size_t turn = 0; turn < COUNT_OF(lines); turn++) {
        bool has_failed = true;
        for (size_t allowed = 0; has_failed; allowed++) {
            open_server(NULL);
            scened_link *link = open_editor(), *witness = open_link();
            assert_accepted(witness, furnishing);
            assert_accepted(link, "{\"cmd\":\"lock\",\"node\":4}");
            for (size_t i = 0; i < turn; i++)
                assert_accepted(link, lines[i]);
            if (is_stale)
                assert_accepted(witness, "{\"cmd\":\"set\",\"node\":10,\"layer\":1}");
            if (fails_cleanly(link, witness, lines[turn], allowed, &has_failed)) {
                assert_accepted(link, lines[turn]);
                refusals++;
            }
        }
    }
    assert_true(refusals > 30);
}

static void an_edit_or_undo_without_memory_changes_nothing_and_can_be_repeated(void **state) {
    fail_in_turn(plain_nodes, every_edit, false);
}

static void so_it_is_with_instances(void **state) {
    fail_in_turn(nested_instances, every_prefab_edit, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(an_edit_or_undo_without_memory_changes_nothing_and_can_be_repeated),
        SERVER_TEST(so_it_is_with_instances),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
