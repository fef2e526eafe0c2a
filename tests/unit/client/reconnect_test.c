// What a program sees of the client's reconnecting. tests/e2e/reconnect.test.mjs has the rest.
#include "tests/unit/client/replica_checks.h"
#include "tests/unit/client/served.h"

#include <poll.h>

#define ADD "{\"cmd\":\"add\"}"

/// Passes over frames, and waits as an event loop of one's own would.
static const scened_notice *expect_notice(scened_notice_kind kind) {
    const scened_event *event;
    while (!(event = scened_client_next_event(client)) || event->is_frame) {
        if (event)
            continue;
        struct pollfd watched = {scened_client_fd(client),
                                 POLLIN | (scened_client_wants_write(client) ? POLLOUT : 0)};
        poll(&watched, 1, (int)ceil(1000 * fmin(scened_client_wait_time(client), 30)));
        assert_ok(scened_client_poll(client, 0));
    }
    const scened_notice *notice;
    assert_ok(scened_client_read_notice(client, event, &notice));
    assert_int_equal(notice->kind, kind);
    return notice;
}

static void cut_and_come_back(void) {
    cut();
    expect_notice(SCENED_NOTICE_RECONNECTING);
    assert_false(expect_notice(SCENED_NOTICE_RECONNECTED)->restarted);
}

static void it_comes_back_with_all_that_the_server_had_accepted(void **state) {
    uint64_t id = scened_client_get_session(client)->client;
    call(client, "{\"cmd\":\"createScene\",\"scene\":\"cave\"}");
    assert_ok(
        scened_client_send(client, "{\"scene\":\"cave\",\"cmd\":\"\\u0075se\",\"quiet\":true}"));
    call(client, "{\"cmd\":\"hello\",\"name\":\"miner\",\"history\":true}");
    call(client, "{\"cmd\":\"set\\u0050resence\",\"state\":{\"lamp\":1}}");
    call(client, "{\"cmd\":\"subscribe\",\"encoding\":\"binary\"}");
    assert_status(scened_client_call(client, "{\"cmd\":\"subscribe\",\"rate\":-1}", NULL),
                  SCENED_INVALID_ARGUMENT);
    assert_status(scened_client_call(client, "{\"cmd\":\"use\",\"scene\":\"moon\"}", NULL),
                  SCENED_NOT_FOUND);
    cut_and_come_back();

    const scened_client_session *info = scened_client_get_session(client);
    assert_true(info->state == SCENED_CLIENT_OPEN && info->client == id && info->token);
    assert_string_equal(info->scene, "cave");
    assert_contains(call(client, "{\"cmd\":\"clients\"}"), "\"miner\",\"state\":{\"lamp\":1}");
    assert_contains(call(client, ADD), "revision");
    assert_true(scened_client_next_event(client)->is_binary);
}

static void what_has_ended_is_not_renewed(void **state) {
    const char *const endings[] = {"{\"cmd\":\"unsubscribe\"}",
                                   "{\"cmd\":\"use\",\"scene\":\"main\"}"};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        call(client, "{\"cmd\":\"subscribe\"}");
        call(client, endings[i]);
        cut_and_come_back();
        call(client, "{\"cmd\":\"status\"}");
        assert_null(scened_client_next_event(client));
    }
}

static void listening_is_renewed_in_any_scene(void **state) {
    call(client, "{\"cmd\":\"listen\",\"signals\":[\"result\"]}");
    call(client, "{\"cmd\":\"use\",\"scene\":\"main\"}");
    cut_and_come_back();
    call(client, "{\"cmd\":\"emit\",\"name\":\"result\",\"data\":3,\"to\":[]}");
    const scened_notice *notice;
    assert_ok(scened_client_read_notice(client, scened_client_next_event(client), &notice));
    assert_int_equal(notice->kind, SCENED_NOTICE_SCENE_SIGNAL);
    assert_string_equal(notice->scene, "main");
    assert_string_equal(notice->json, "3");
}

static void a_command_in_flight_is_never_sent_again(void **state) {
    assert_ok(scened_client_send(client, ADD));
    cut();
    assert_status(scened_client_call(client, ADD, NULL), SCENED_UNKNOWN_OUTCOME);
    assert_int_equal(scened_client_get_session(client)->state, SCENED_CLIENT_RECONNECTING);
    assert_status(scened_client_send(client, ADD), SCENED_RECONNECTING);
    assert_ok(scened_client_await_open(client));
    assert_ok(scened_client_send(client, ADD));

    const char *reply;
    assert_status(scened_client_receive(client, &reply), SCENED_UNKNOWN_OUTCOME);
    assert_null(reply);
    assert_ok(scened_client_receive(client, &reply));
    assert_int_equal(scened_reply_node(reply), 2);
}

static void after_a_restart_old_ids_are_not_subscribed_to(void **state) {
    call(client, ADD);
    call(client, "{\"cmd\":\"subscribe\",\"near\":{\"node\":2,\"radius\":1}}");
    stop_server();
    start_server();
    assert_string_equal(expect_notice(SCENED_NOTICE_CLOSING)->name, "stopping");
    assert_contains(expect_notice(SCENED_NOTICE_RECONNECTING)->message, "stopping");
    assert_contains(expect_notice(SCENED_NOTICE_RECONNECTING)->message, "token");
    assert_true(expect_notice(SCENED_NOTICE_RECONNECTED)->restarted);
    assert_contains(expect_notice(SCENED_NOTICE_SUBSCRIPTION_LOST)->message, "restart");
    assert_null(scened_client_get_session(client)->closing_reason);
}

static void a_dropped_scene_is_not_swapped_for_main(void **state) {
    call(client, "{\"cmd\":\"createScene\",\"scene\":\"cave\"}");
    call(client, "{\"cmd\":\"use\",\"scene\":\"cave\"}");
    call(witness, "{\"cmd\":\"dropScene\",\"scene\":\"cave\"}");
    assert_string_equal(expect_notice(SCENED_NOTICE_SCENE_DROPPED)->name, "cave");
    assert_null(scened_client_get_session(client)->scene);
    cut();
    expect_notice(SCENED_NOTICE_RECONNECTING);
    assert_status(scened_client_await_open(client), SCENED_DISCONNECTED);
    assert_contains(scened_client_error(client)->message, "no scene called \"cave\"");
}

static void ids_are_not_followed_into_a_new_scene_of_the_same_name(void **state) {
    call(client, "{\"cmd\":\"createScene\",\"scene\":\"cave\"}");
    call(client, "{\"cmd\":\"use\",\"scene\":\"cave\"}");
    call(client, "{\"cmd\":\"add\"}");
    call(client, "{\"cmd\":\"subscribe\",\"under\":2}");
    cut();
    expect_notice(SCENED_NOTICE_RECONNECTING);
    assert_false(expect_notice(SCENED_NOTICE_RECONNECTED)->restarted);

    cut();
    expect_notice(SCENED_NOTICE_RECONNECTING);
    call(witness, "{\"cmd\":\"dropScene\",\"scene\":\"cave\"}");
    call(witness, "{\"cmd\":\"createScene\",\"scene\":\"cave\"}");
    call(witness, "{\"cmd\":\"use\",\"scene\":\"cave\"}");
    call(witness, "{\"cmd\":\"add\"}");
    assert_true(expect_notice(SCENED_NOTICE_RECONNECTED)->restarted);
    expect_notice(SCENED_NOTICE_SUBSCRIPTION_LOST);
}

static void waits_double_until_the_attempts_run_out(void **state) {
    stop_server();
    expect_notice(SCENED_NOTICE_CLOSING);
    for (int attempt = 0; attempt < 4; attempt++) {
        expect_notice(SCENED_NOTICE_RECONNECTING);
        assert_int_equal(scened_client_fd(client), -1);
        assert_true(scened_client_wait_time(client) <= 0.002 * (1 << attempt));
    }
    assert_status(scened_client_poll(client, INFINITY), SCENED_DISCONNECTED);
    assert_contains(scened_client_error(client)->message, "refused");
    assert_int_equal(scened_client_get_session(client)->state, SCENED_CLIENT_CLOSED);
}

static void an_idle_server_is_kept(void **state) {
    scened_client_close(client);
    options.timeout = 0.5;
    assert_ok(scened_client_connect(&options, &client, NULL));
    assert_ok(scened_client_poll(client, 1.3));
    assert_null(scened_client_next_event(client));
    assert_int_equal(scened_client_ready_replies(client), 0);
}

static void undo_outlasts_the_connection_and_can_be_handed_on(void **state) {
    call(client, "{\"cmd\":\"hello\",\"history\":true}");
    call(client, ADD);
    call(client, ADD);
    cut_and_come_back();
    const scened_client_session *info = scened_client_get_session(client);
    assert_true(info->resumed);
    options.token = info->token;
    options.resume = info->resume;
    scened_client *heir;
    assert_ok(scened_client_connect(&options, &heir, NULL));
    assert_string_equal(expect_notice(SCENED_NOTICE_CLOSING)->name, "resumed");
    expect_notice(SCENED_NOTICE_RECONNECTING);
    expect_notice(SCENED_NOTICE_RECONNECTED);
    assert_status(scened_client_call(client, "{\"cmd\":\"undo\"}", NULL), SCENED_NOT_FOUND);
    call(heir, "{\"cmd\":\"undo\"}");
    call(heir, "{\"cmd\":\"undo\"}");
    scened_client_close(heir);
}

static void the_holder_of_a_broken_lock_is_told_by_whom(void **state) {
    call(client, "{\"cmd\":\"lock\",\"node\":1}");
    call(witness, "{\"cmd\":\"hello\"}");
    call(witness, "{\"cmd\":\"unlock\",\"node\":1}");
    const scened_notice *notice = expect_notice(SCENED_NOTICE_LOCK);
    assert_true(notice->node == SCENED_ROOT && !notice->locked);
    assert_int_equal(notice->by, scened_client_get_session(witness)->client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(it_comes_back_with_all_that_the_server_had_accepted),
        CLIENT_TEST(what_has_ended_is_not_renewed),
        CLIENT_TEST(listening_is_renewed_in_any_scene),
        CLIENT_TEST(a_command_in_flight_is_never_sent_again),
        CLIENT_TEST(after_a_restart_old_ids_are_not_subscribed_to),
        CLIENT_TEST(a_dropped_scene_is_not_swapped_for_main),
        CLIENT_TEST(ids_are_not_followed_into_a_new_scene_of_the_same_name),
        CLIENT_TEST(waits_double_until_the_attempts_run_out),
        CLIENT_TEST(an_idle_server_is_kept),
        CLIENT_TEST(undo_outlasts_the_connection_and_can_be_handed_on),
        CLIENT_TEST(the_holder_of_a_broken_lock_is_told_by_whom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
