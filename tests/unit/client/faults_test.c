// A client whose server is absent, slow, gone, or not a scened at all.
#include "tests/unit/client/peer.h"

#define STATUS "{\"cmd\":\"status\"}"
#define PEER_TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

static scened_client *client;
static scened_client_options options;
static int peer;

static int start(void **state) {
    options = scened_default_client_options();
    client = NULL;
    peer = -1;
    return 0;
}

static int stop(void **state) {
    scened_client_close(client);
    close(peer);
    return 0;
}

static void connecting_fails_with_the_cause(void **state) {
    char address[32];
    peer = bind_free_port(address); // Nothing listens on it.
    scened_error error;
    options.server = address;
    assert_status(scened_client_connect(&options, &client, &error), SCENED_DISCONNECTED);
    assert_contains(error.message, address);
    assert_null(client);
    options.timeout = NAN;
    assert_status(scened_client_connect(&options, &client, NULL), SCENED_INVALID_ARGUMENT);
    options.timeout = 1;
    options.server = "no port";
    assert_status(scened_client_connect(&options, &client, NULL), SCENED_INVALID_ARGUMENT);
}

static void a_late_reply_is_not_taken_for_the_next(void **state) {
    options.timeout = 0.2;
    peer = connect_to_peer(options, &client);
    const char *reply;
    assert_status(scened_client_call(client, STATUS, &reply), SCENED_TIMEOUT);
    assert_null(reply);
    peer_say(peer, "{\"ok\":true,\"node\":5}\n{\"node\":6,\"ok\":true}\n");
    assert_ok(scened_client_call(client, STATUS, &reply));
    assert_int_equal(scened_reply_node(reply), 6);
}

static void events_and_codes_from_a_later_version_pass(void **state) {
    peer = connect_to_peer(options, &client);
    peer_say(peer, "{\"x\":1,\"event\":\"novel\"}\r\n"
                   "{\"ok\":false,\"error\":{\"code\":\"novel\",\"message\":\"a\\u001bb\"}}\n");
    assert_status(scened_client_call(client, STATUS, NULL), SCENED_OTHER_ERROR);
    assert_string_equal(scened_client_error(client)->message, "a?b");
    const scened_event *event = scened_client_next_event(client);
    assert_string_equal(event->data, "{\"x\":1,\"event\":\"novel\"}");
    assert_false(event->is_frame);
}

static void a_frame_may_come_a_byte_at_a_time(void **state) {
    peer = connect_to_peer(options, &client);
    const char frame[] = {'\xFF', 3, 0, 0, 0, '\n', 0, '\n'};
    for (size_t i = 0; i < sizeof frame; i++) {
        assert_null(scened_client_next_event(client));
        assert_int_equal(write(peer, frame + i, 1), 1);
        assert_ok(scened_client_poll(client, i + 1 < sizeof frame ? 0.001 : 30));
    }
    const scened_event *event = scened_client_next_event(client);
    assert_true(event->is_frame && event->is_binary && event->size == sizeof frame);
    assert_memory_equal(event->data, frame, sizeof frame);
}

static void what_came_before_a_close_can_be_taken(void **state) {
    peer = connect_to_peer(options, &client);
    peer_say(peer, "{\"event\":\"last\"}\n{\"event\":\"cu");
    shutdown(peer, SHUT_WR);
    assert_status(scened_client_call(client, STATUS, NULL), SCENED_UNKNOWN_OUTCOME);
    assert_contains(scened_client_error(client)->message, "in the middle of a message");
    assert_ok(scened_client_poll(client, 0));
    assert_contains(scened_client_next_event(client)->data, "last");
    assert_status(scened_client_poll(client, 0), SCENED_DISCONNECTED);
    assert_status(scened_client_send(client, STATUS), SCENED_DISCONNECTED);
}

static void writing_to_a_closed_peer_raises_no_signal(void **state) {
    close(connect_to_peer(options, &client));
    char *request = repeated("{\"x\":\"", "x", 8 << 20, "\"}");
    assert_status(scened_client_call(client, request, NULL), SCENED_UNKNOWN_OUTCOME);
    free(request);
}

static void each_lost_reply_has_its_turn(void **state) {
    peer = connect_to_peer(options, &client);
    assert_ok(scened_client_send(client, STATUS));
    assert_ok(scened_client_send(client, STATUS));
    assert_ok(scened_client_send(client, "{\"cmd\":\"subscribe\",\"quiet\":true}"));
    peer_say(peer, "{\"ok\":true}\n");
    shutdown(peer, SHUT_WR);
    assert_status(scened_client_call(client, STATUS, NULL), SCENED_UNKNOWN_OUTCOME);
    assert_int_equal(scened_client_ready_replies(client), 3);
    assert_ok(scened_client_receive(client, NULL));
    assert_status(scened_client_receive(client, NULL), SCENED_UNKNOWN_OUTCOME);
    assert_status(scened_client_finish(client), SCENED_UNKNOWN_OUTCOME);
    assert_ok(scened_client_finish(client));
    assert_int_equal(scened_client_ready_replies(client), 0);
}

static void a_silent_server_is_asked_once_and_then_given_up(void **state) {
    options.timeout = 0.05;
    peer = connect_to_peer(options, &client);
    assert_true(scened_client_wait_time(client) <= options.timeout);
    assert_status(scened_client_poll(client, INFINITY), SCENED_DISCONNECTED);
    assert_contains(scened_client_error(client)->message, "silent for 0.1 s");
    char asked[100] = "";
    assert_true(read(peer, asked, sizeof asked - 1) > 0);
    assert_string_equal(asked, STATUS "\n");
}

static void a_caller_that_was_away_does_not_blame_the_server(void **state) {
    options.timeout = 0.05;
    peer = connect_to_peer(options, &client);
    assert_ok(scened_client_send(client, STATUS));
    usleep(150000);
    assert_ok(scened_client_poll(client, 0));
    peer_say(peer, "{\"ok\":true}\n");
    usleep(150000);
    assert_ok(scened_client_finish(client));
    assert_int_equal(scened_client_get_session(client)->state, SCENED_CLIENT_OPEN);
}

static void nonsense_ends_the_connection(void **state) {
    static const char *const cases[][2] = {
        {"HTTP/1.1 400 Bad Request\r\n", "neither a reply nor an event: HTTP/1.1"},
        {"{\"ok\":true}\n", "a reply to no request"},
        {"{\"ok\":false,\"error\":{\"message\":\"too many\"}}\n", "too many"},
        {"\xFF\xFF\xFF\xFF\x7F", "max_message"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stop(NULL);
        peer = connect_to_peer(options, &client);
        peer_say(peer, cases[i][0]);
        assert_status(scened_client_poll(client, 30), SCENED_DISCONNECTED);
        assert_contains(scened_client_error(client)->message, cases[i][1]);
    }
}

static void a_full_queue_stops_reading_and_drops_nothing(void **state) {
    options.max_queue = 1;
    peer = connect_to_peer(options, &client);
    peer_say(peer, "{\"event\":\"one\"}\n");
    assert_ok(scened_client_send(client, STATUS));
    assert_status(scened_client_receive(client, NULL), SCENED_LIMIT);
    peer_say(peer, "{\"ok\":true}\n");
    assert_contains(scened_client_next_event(client)->data, "one");
    assert_ok(scened_client_finish(client));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PEER_TEST(connecting_fails_with_the_cause),
        PEER_TEST(a_late_reply_is_not_taken_for_the_next),
        PEER_TEST(events_and_codes_from_a_later_version_pass),
        PEER_TEST(a_frame_may_come_a_byte_at_a_time),
        PEER_TEST(what_came_before_a_close_can_be_taken),
        PEER_TEST(writing_to_a_closed_peer_raises_no_signal),
        PEER_TEST(each_lost_reply_has_its_turn),
        PEER_TEST(a_silent_server_is_asked_once_and_then_given_up),
        PEER_TEST(a_caller_that_was_away_does_not_blame_the_server),
        PEER_TEST(nonsense_ends_the_connection),
        PEER_TEST(a_full_queue_stops_reading_and_drops_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
