// Fails the first, second, third... allocation of a conversation in turn.
#include "tests/unit/server/fixture.h"
#include "tests/unit/support/allocation.h"

static const char *const subscriptions[] = {
    "{\"cmd\":\"subscribe\"}",
    "{\"cmd\":\"subscribe\",\"encoding\":\"binary\",\"space\":\"local\",\"rate\":2}",
    "{\"cmd\":\"subscribe\",\"visibleOnly\":true,\"without\":[\"g\"],\"fields\":[\"behaviors\"],"
    "\"near\":{\"position\":[0,0,0],\"radius\":5}}",
};

static const char *const requests[] = {
    "{\"cmd\":\"hello\",\"name\":\"editor\"}",
    "{\"cmd\":\"add\",\"name\":\"a\",\"props\":{\"k\":[1]},\"behaviors\":{\"spin\":{}},"
    "\"children\":[{\"name\":\"b\",\"groups\":[\"g\"],\"bounds\":[0,0,0,1,1,1]},{\"name\":\"c\"}]}",
    "{\"cmd\":\"step\"}",
    "{\"cmd\":\"batch\",\"commands\":[{\"cmd\":\"add\",\"as\":\"n\",\"position\":[9,0,0]},"
    "{\"cmd\":\"reparent\",\"node\":\"/a/"
    "c\",\"parent\":\"$n\",\"keep\":\"world\"},{\"cmd\":\"get\",\"node\":\"$n\"}]}",
    "{\"cmd\":\"batch\",\"commands\":[{\"cmd\":\"remove\",\"node\":2},{\"cmd\":\"get\",\"node\":99}"
    "]}",
    "{\"cmd\":\"duplicate\",\"node\":2,\"name\":\"copy\"}",
    "{\"cmd\":\"set\",\"node\":2,\"visible\":false,\"props\":{\"j\":2}}",
    "{\"cmd\":\"setTransform\",\"node\":5,\"position\":[1,0,0],\"teleport\":true}",
    "{\"cmd\":\"setCamera\",\"node\":3}",
    "{\"cmd\":\"input\",\"event\":{\"type\":\"key\"}}",
    "{\"cmd\":\"step\",\"ticks\":3}",
    "{\"cmd\":\"tree\"}",
    "{\"cmd\":\"find\",\"group\":\"g\"}",
    "{\"cmd\":\"drawOrder\"}",
    "{\"cmd\":\"detach\",\"node\":4}",
    "{\"cmd\":\"remove\",\"node\":2}",
    "{\"cmd\":\"status\"}",
    "{\"cmd\":\"step\"}",
};

/// Sends a request, if any, and counts the lines that come. It needs no memory of its own.
static size_t exchange(scened_link *link, const char *request) {
    size_t lines = 0, size;
    if (link && request && scened_link_write(link, request, strlen(request)) == SCENED_OK)
        scened_link_write(link, "\n", 1);
    for (const char *bytes; link && (bytes = scened_link_read(link, &size));)
        for (size_t i = 0; i < size; i++)
            lines += bytes[i] == '\n';
    return lines;
}

static void converse(void) {
    scened_link *editor = NULL, *watchers[COUNT_OF(subscriptions)] = {0};
    scened_link_open(server, &editor, NULL);
    for (size_t i = 0; i < COUNT_OF(watchers); i++) {
        scened_link_open(server, &watchers[i], NULL);
        exchange(watchers[i], subscriptions[i]);
    }
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        exchange(editor, requests[i]);
        exchange(watchers[i % COUNT_OF(watchers)], i % 2 ? "{\"cmd\":\"sync\"}" : NULL);
    }
}

static void the_server_outlives_any_failure(void **state) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    for (int lasting = 0; lasting < 2; lasting++) {
        bool failed = true;
        for (size_t allowed = 0; failed; allowed++) {
            reopen_server(options);
            fail_allocations_after(allowed, lasting);
            converse();
            failed = allow_allocations();
            scened_link *link = open_link();
            assert_accepted(link, "{\"cmd\":\"add\",\"name\":\"afterwards\"}");
            assert_contains(ask(link, subscriptions[0]), "afterwards");
            assert_accepted(link, "{\"cmd\":\"step\"}");
            assert_true(failed || scened_tick_count(scene) == 6);
        }
    }
    close_server(NULL);
}

static void a_request_is_answered_or_its_link_is_ended(void **state) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    bool failed = true;
    for (size_t allowed = 0; failed; allowed++) {
        reopen_server(options);
        scened_link *link = open_link();
        fail_allocations_after(allowed, false);
        for (size_t i = 0; i < COUNT_OF(requests); i++) {
            char line[512];
            size_t size = (size_t)sprintf(line, "%s\n", requests[i]);
            if (scened_link_write(link, line, size) == SCENED_OK && exchange(link, NULL) != 1)
                assert_status(scened_link_write(link, "\n", 1), SCENED_DISCONNECTED);
        }
        failed = allow_allocations();
    }
    close_server(NULL);
}

static void creating_a_server_fails_cleanly(void **state) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    options.listen = "127.0.0.1:0";
    for (size_t allowed = 0; !server; allowed++) {
        fail_allocations_after(allowed, false);
        scened_status status = scened_server_create(&options, &server, NULL);
        assert_status(status, allow_allocations() ? SCENED_LIMIT : SCENED_OK);
    }
    close_server(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_server_outlives_any_failure),
        cmocka_unit_test(a_request_is_answered_or_its_link_is_ended),
        cmocka_unit_test(creating_a_server_fails_cleanly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
