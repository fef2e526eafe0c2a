#include "tests/unit/server/fixture.h"

static void requests_may_be_cut_anywhere(void **state) {
    scened_link *link = open_link();
    const char request[] = "\xEF\xBB\xBF"
                           "{\"id\":\"é\",\"cmd\":\"add\",\"name\":\"a\"}"
                           "\r\n";
    for (size_t i = 0; request[i]; i++) {
        assert_string_equal(drain(link), "");
        assert_ok(scened_link_write(link, &request[i], 1));
    }
    assert_string_equal(drain(link), "{\"id\":\"é\",\"ok\":true,\"node\":2}\n");
    assert_int_equal(scened_node_count(scene), 2);
    scened_link_close(link);
}

static void a_link_that_is_not_read_pushes_back_and_loses_nothing(void **state) {
    scened_server_options options = test_options();
    options.max_line = 100;
    reopen_server(options);
    scened_link *link = open_link();
    const char request[] = "{\"cmd\":\"add\"}\n";
    size_t taken = 0;
    scened_status status;
    while ((status = scened_link_write(link, request, sizeof request - 1)) == SCENED_OK)
        assert_in_range(++taken, 1, 1000000);
    assert_status(status, SCENED_LIMIT);
    drain(link);
    assert_int_equal(scened_node_count(scene), 1 + taken);
    assert_accepted(link, request);
}

static void a_line_that_is_too_long_ends_the_link(void **state) {
    scened_server_options options = test_options();
    options.max_line = 100;
    reopen_server(options);
    scened_link *link = open_link();
    char *line = repeated("", "x", 101, "");
    assert_ok(scened_link_write(link, line, 101));
    free(line);
    assert_contains(drain(link), "--max-line");
    assert_status(scened_link_write(link, "\n", 1), SCENED_DISCONNECTED);
    assert_string_equal(drain(link), "");
    scened_link_close(link);
}

static void links_count_as_clients(void **state) {
    scened_server_options options = test_options();
    options.max_clients = 2;
    reopen_server(options);
    scened_link *first = open_link(), *second = open_link(), *third;
    scened_error error;
    assert_status(scened_link_open(server, &third, &error), SCENED_LIMIT);
    assert_contains(error.message, "max-clients");
    assert_contains(ask(second, "{\"cmd\":\"status\"}"), "\"clients\":2");
    scened_link_close(first);
    assert_accepted(open_link(), "{\"cmd\":\"status\"}");
}

static void bytes_last_until_the_next_read(void **state) {
    scened_link *link = open_link(), *other = open_link();
    assert_accepted(link, "{\"cmd\":\"subscribe\"}");
    assert_ok(scened_add(scene, SCENED_ROOT, "first", NULL));
    assert_ok(scened_server_step(server, 1, NULL));
    size_t size;
    const char *bytes = scened_link_read(link, &size);
    char *copy = strndup(bytes, size);
    for (int i = 0; i < 500; i++) {
        assert_accepted(other, "{\"cmd\":\"add\",\"name\":\"later\"}");
        assert_ok(scened_server_step(server, 1, NULL));
        assert_ok(scened_link_write(link, "{\"cmd\":\"status\"}\n", 17));
    }
    assert_memory_equal(bytes, copy, size);
    free(copy);
    scened_link_close(link);
}

static void a_link_may_close_with_work_outstanding(void **state) {
    scened_link *link = open_link();
    const char requests[] = "{\"cmd\":\"subscribe\"}\n"
                            "{\"cmd\":\"step\",\"ticks\":1000}\n";
    assert_ok(scened_link_write(link, requests, sizeof requests - 1));
    assert_non_null(scened_link_read(link, &(size_t){0}));
    scened_link_close(link);
    assert_ok(scened_server_step(server, 1, NULL));
    assert_contains(ask(open_link(), "{\"cmd\":\"status\"}"), "\"clients\":1");
}

static void stopping_the_server_ends_its_links(void **state) {
    scened_link *link = open_link();
    scened_server_stop(server);
    scened_server_run(server);
    assert_status(scened_link_write(link, "\n", 1), SCENED_DISCONNECTED);
    assert_string_equal(drain(link), "{\"event\":\"closing\",\"reason\":\"stopping\"}\n");
    scened_link_close(link);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(requests_may_be_cut_anywhere),
        SERVER_TEST(a_link_that_is_not_read_pushes_back_and_loses_nothing),
        SERVER_TEST(a_line_that_is_too_long_ends_the_link),
        SERVER_TEST(links_count_as_clients),
        SERVER_TEST(bytes_last_until_the_next_read),
        SERVER_TEST(a_link_may_close_with_work_outstanding),
        SERVER_TEST(stopping_the_server_ends_its_links),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
