// The limits on HTTP connections, with neither a socket nor a real clock.
#include "tests/unit/server/callers.h"

static void a_request_that_trickles_in_runs_out_of_time(void **state) {
    const char *starts[] = {"GE", "GET /", "GET / HTTP/1.1\r\nHost: ", REQUEST "GET /"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        caller *slow = dial(starts[i], false);
        pass(REQUEST_SECONDS - 1);
        say(slow, "T");
        assert_true(slow->is_open);
        pass(1);
        assert_false(slow->is_open);
        assert_contains(slow->heard, "HTTP/1.1 408 ");
    }
}

static void an_idle_connection_is_closed_without_a_word(void **state) {
    caller *idle = dial(REQUEST, false);
    pass(IDLE_SECONDS - 1);
    say(idle, REQUEST);
    size_t size = idle->heard_size;
    pass(IDLE_SECONDS - 1);
    assert_true(idle->is_open);
    pass(1);
    assert_false(idle->is_open);
    assert_int_equal(idle->heard_size, size);
}

static void a_caller_that_does_not_read_is_not_read_from_and_is_cut_off(void **state) {
    caller *deaf = dial(REQUEST, true);
    size_t size = deaf->peer.output.size;
    for (size_t sent = 0; peer_wants_input(&deaf->peer); sent += strlen(REQUEST)) {
        assert_true(sent < 20000);
        say(deaf, REQUEST);
    }
    assert_int_equal(deaf->peer.output.size, size);
    pass(STALL_SECONDS - 1);
    assert_true(deaf->is_open);
    pass(1);
    assert_false(deaf->is_open);
}

static void clients_may_be_silent_for_as_long_as_they_like(void **state) {
    caller *clients[] = {dial("", false), dial("\r\n", false), dial("{\"cmd\"", false),
                         dial("help", false), dial(HANDSHAKE, false)};
    say(clients[3], "\n");
    pass(1e6);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        assert_true(clients[i]->is_open);
    assert_int_equal(server->lobby.service.client_count, COUNT_OF(clients));
}

static void the_idlest_connection_makes_way_for_a_new_one(void **state) {
    caller *busy = dial(REQUEST, true);
    for (size_t i = 0; i < MAX_VISITORS; i++) {
        now += 0.001;
        dial(REQUEST, false);
    }
    assert_int_equal(web.visitor_count, MAX_VISITORS);
    assert_true(busy->is_open);
    assert_false(callers[1].is_open);
    assert_true(callers[2].is_open);
    assert_contains(callers[MAX_VISITORS].heard, "HTTP/1.1 404 ");
}

static void pings_whose_answers_go_unread_stop_the_reading(void **state) {
    caller *pinger = dial(HANDSHAKE, false);
    pinger->is_deaf = true;
    const char ping[6 + 125] = {'\x89', '\xFD'};
    for (size_t sent = 0; peer_wants_input(&pinger->peer); sent += sizeof ping) {
        assert_true(sent < 2 << 20);
        say_bytes(pinger, ping, sizeof ping);
    }
}

static void a_frame_is_shared_between_transports(void **state) {
    caller *plain = dial("{\"cmd\":\"subscribe\"}\n", false), *browser = dial(HANDSHAKE, false);
    const char subscribe[] = "\x81\x93\0\0\0\0{\"cmd\":\"subscribe\"}";
    say_bytes(browser, subscribe, sizeof subscribe - 1);
    caller *editor = dial("{\"cmd\":\"add\"}\n{\"cmd\":\"step\",\"ticks\":50}\n", false);
    plain->is_deaf = browser->is_deaf = true;
    say(editor, "{\"cmd\":\"add\"}\n{\"cmd\":\"step\"}\n");

    size_t line_size, message_size;
    const char *line = outbox_peek(peer_output(&plain->peer), 0, &line_size);
    assert_ptr_equal(outbox_peek(peer_output(&browser->peer), 1, &message_size), line);
    assert_int_equal(message_size, line_size - 1);
}

static void a_server_beyond_loopback_answers_to_any_name(void **state) {
    web.is_loopback = false;
    caller *own = dial("GET /x HTTP/1.1\r\nHost: a.test\r\nOrigin: http://a.test\r\n\r\n", false);
    assert_contains(own->heard, "HTTP/1.1 404 ");
    caller *other = dial("GET /x HTTP/1.1\r\nHost: a.test\r\nOrigin: http://b.test\r\n\r\n", false);
    assert_contains(other->heard, "HTTP/1.1 403 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_TEST(a_request_that_trickles_in_runs_out_of_time),
        PEER_TEST(an_idle_connection_is_closed_without_a_word),
        PEER_TEST(a_caller_that_does_not_read_is_not_read_from_and_is_cut_off),
        PEER_TEST(clients_may_be_silent_for_as_long_as_they_like),
        PEER_TEST(the_idlest_connection_makes_way_for_a_new_one),
        PEER_TEST(pings_whose_answers_go_unread_stop_the_reading),
        PEER_TEST(a_frame_is_shared_between_transports),
        PEER_TEST(a_server_beyond_loopback_answers_to_any_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
