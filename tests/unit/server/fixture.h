// A server with a manual clock and no socket, and a way to talk to it through links.
#ifndef TESTS_UNIT_SERVER_FIXTURE_H
#define TESTS_UNIT_SERVER_FIXTURE_H

#include "protocol/support/buffer.h"
#include "tests/unit/support/check.h"

#include <scened/server.h>

#include <stdio.h>

#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, open_server, close_server)

static scened_server *server;
static scened_scene *scene;
static buffer logged, received;

static inline void keep_log(void *lines, scened_log_level level, const char *message) {
    buffer_append_text(lines, message);
    buffer_append_char(lines, '\n');
}

static inline scened_server_options test_options(void) {
    scened_server_options options = scened_default_server_options();
    options.listen = NULL;
    options.clock = SCENED_CLOCK_MANUAL;
    options.tick_rate = 4;
    options.log = keep_log;
    options.user_data = &logged;
    return options;
}

static inline int close_server(void **state) {
    if (server)
        scened_server_destroy(server);
    server = NULL;
    scene = NULL;
    buffer_free(&logged);
    buffer_free(&received);
    return 0;
}

static inline void reopen_server(scened_server_options options) {
    close_server(NULL);
    scened_error error;
    if (scened_server_create(&options, &server, &error) != SCENED_OK)
        fail_msg("%s", error.message);
    scene = scened_server_scene(server);
}

static inline int open_server(void **state) {
    reopen_server(test_options());
    return 0;
}

static inline scened_link *open_link(void) {
    scened_link *link;
    assert_ok(scened_link_open(server, &link, NULL));
    return link;
}

/// All that the server has for a link. It lasts until the next call.
static inline const char *drain(scened_link *link) {
    buffer_reset(&received);
    size_t size;
    for (const void *bytes; (bytes = scened_link_read(link, &size));)
        buffer_append(&received, bytes, size);
    return buffer_text(&received);
}

static inline const char *ask(scened_link *link, const char *request) {
    assert_ok(scened_link_write(link, request, strlen(request)));
    assert_ok(scened_link_write(link, "\n", 1));
    return drain(link);
}

#define assert_accepted(link, request) assert_contains(ask(link, request), "\"ok\":true")

/// A link that keeps its edits for undo.
static inline scened_link *open_editor(void) {
    scened_link *link = open_link();
    assert_accepted(link, "{\"cmd\":\"hello\",\"history\":true}");
    return link;
}

#endif
