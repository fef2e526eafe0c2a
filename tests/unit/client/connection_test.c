// The client against a real server, which runs on a thread and a free port.
#include "tests/unit/client/replica_checks.h"
#include "tests/unit/server/fixture.h"

#include <scened/client.h>

#include <poll.h>
#include <pthread.h>

#define ADD "{\"cmd\":\"add\"}"
#define CLIENT_TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

static pthread_t thread;
static scened_client *client;

static void *serve(void *unused) {
    scened_server_run(server);
    return NULL;
}

static int start(void **state) {
    scened_server_options serving = test_options();
    serving.listen = "127.0.0.1:0";
    reopen_server(serving);
    scened_client_options options = scened_default_client_options();
    options.server = scened_server_address(server);
    assert_ok(scened_client_connect(&options, &client, NULL));
    return pthread_create(&thread, NULL, serve, NULL);
}

static int stop(void **state) {
    scened_client_close(client);
    scened_server_stop(server);
    pthread_join(thread, NULL);
    return close_server(NULL);
}

static const char *call(const char *request) {
    const char *reply;
    assert_ok(scened_client_call(client, request, &reply));
    return reply;
}

static void a_refusal_has_its_code_and_its_reply(void **state) {
    const char *reply;
    assert_status(scened_client_call(client, "{\"id\":\"a\",\"cmd\":\"get\",\"node\":9}", &reply),
                  SCENED_NOT_FOUND);
    assert_contains(reply, "\"id\":\"a\"");
    assert_contains(scened_client_error(client)->message, "9");
    assert_int_equal(scened_reply_node(reply), SCENED_NO_NODE);
    assert_int_equal(scened_reply_node(call(ADD)), 2);
}

static void subscribe_asks_for_prop_keys_unless_it_names_them(void **state) {
    const char *const requests[][2] = {
        {"{\"cmd\":\"subscribe\",\"without\":[\"}\"]} ", "\"propKeys\":{\"a\":1}"},
        {"{\"cmd\":\"subscribe\",\"propKeys\":false}", "\"props\":{\"a\":1}"},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        call("{\"cmd\":\"set\",\"node\":1,\"props\":{\"a\":0}}");
        call(requests[i][0]);
        call("{\"cmd\":\"set\",\"node\":1,\"props\":{\"a\":1}}");
        call("{\"cmd\":\"sync\"}");
        assert_contains(scened_client_next_event(client)->data, "reset");
        assert_contains(scened_client_next_event(client)->data, requests[i][1]);
        call("{\"cmd\":\"unsubscribe\"}");
    }
}

static void no_text_puts_replies_out_of_step(void **state) {
    const char *const refused[] = {"", " \n", "[]", (ADD "\n" ADD), "{\"cmd\":", "{}\r{}"};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_status(scened_client_call(client, refused[i], NULL), SCENED_PARSE_ERROR);
    assert_int_equal(scened_reply_node(call("\n{\n  \"cmd\": \"add\"\n}\n")), 2);
    assert_int_equal(scened_reply_node(call("{\"cmd\":\"add\",\"quiet\":true}")), 3);
    assert_int_equal(scened_reply_node(call("{\"cmd\":\"add\",\"qui\\u0065t\":true}")), 4);
}

static void pipelined_replies_wait_their_turn(void **state) {
    assert_ok(scened_client_send(client, ADD));
    assert_ok(scened_client_send(client, "{\"cmd\":\"add\",\"quiet\":true}"));
    assert_ok(scened_client_send(client, "{\"cmd\":\"remove\",\"node\":77,\"quiet\":true}"));
    assert_ok(scened_client_send(client, ADD));
    assert_int_equal(scened_reply_node(call(ADD)), 5);
    assert_int_equal(scened_client_ready_replies(client), 3);
    const char *reply;
    assert_ok(scened_client_receive(client, &reply));
    assert_int_equal(scened_reply_node(reply), 2);
    assert_status(scened_client_finish(client), SCENED_NOT_FOUND);
    assert_ok(scened_client_receive(client, &reply));
    assert_int_equal(scened_reply_node(reply), 4);
    assert_ok(scened_client_receive(client, &reply));
    assert_null(reply);
}

/// Each direction carries more than the client's limit and the sockets' buffers together.
static void a_long_pipeline_does_not_deadlock(void **state) {
    char *request = repeated("{\"cmd\":\"status\",\"id\":\"", "x", 20000, "\"}");
    for (int i = 0; i < 2000; i++)
        assert_ok(scened_client_send(client, request));
    free(request);
    assert_ok(scened_client_flush(client));
    assert_false(scened_client_wants_write(client));
    int count = 0;
    for (const char *reply; scened_client_receive(client, &reply) == SCENED_OK && reply;)
        count++;
    assert_int_equal(count, 2000);
}

static void apply_frames(scened_replica *replica) {
    for (const scened_event *event; (event = scened_client_next_event(client));) {
        assert_true(event->is_frame);
        assert_ok(scened_replica_apply(replica, event->data, event->size));
    }
}

static void poses_are_set_all_or_none(void **state) {
    enum {
        COUNT = 1000,
    };
    static scened_id nodes[COUNT];
    static double positions[COUNT][3];
    static float rotations[COUNT][4];
    for (int i = 0; i < COUNT; i++) {
        assert_ok(scened_client_send(client, ADD));
        nodes[i] = 2 + i;
        positions[i][0] = i;
        rotations[i][2] = 1; // Half a turn about Z.
    }
    assert_ok(scened_client_finish(client));
    scened_poses poses = {COUNT, nodes, *positions, *rotations};
    assert_ok(scened_client_set_poses(client, &poses));
    scened_replica *replica = new_replica(0);
    call("{\"cmd\":\"subscribe\"}");

    positions[0][1] = 5;
    nodes[COUNT - 1] = 5000;
    assert_status(scened_client_set_poses(client, &poses), SCENED_NOT_FOUND);
    nodes[COUNT - 1] = UINT64_MAX;
    assert_status(scened_client_set_poses(client, &poses), SCENED_INVALID_ARGUMENT);
    call("{\"cmd\":\"sync\"}");
    apply_frames(replica);
    for (int i = 0; i < COUNT; i++) {
        assert_vec3(pose_of(replica, 2 + i).origin, VEC(i, 0, 0), 0);
        assert_vec3(pose_of(replica, 2 + i).axes.x, VEC(-1, 0, 0), 1e-6);
    }

    poses = (scened_poses){.count = 1, .nodes = nodes, .positions = *positions, .teleport = true};
    assert_ok(scened_client_send_poses(client, &poses));
    call("{\"cmd\":\"sync\"}");
    apply_frames(replica);
    assert_vec3(pose_of(replica, 2).origin, VEC(0, 5, 0), 0);
    assert_ids(scened_replica_get_changes(replica)->teleported, 2);
    scened_replica_destroy(replica);
}

static void an_event_loop_of_ones_own_can_drive_it(void **state) {
    assert_ok(scened_client_poll(client, 0));
    assert_null(scened_client_next_event(client));
    assert_ok(scened_client_send(client, "{\"cmd\":\"add\",\"behaviors\":{\"move\":{\"velocity\":"
                                         "[1,0,0]}}}"));
    assert_ok(scened_client_send(client, "{\"cmd\":\"subscribe\",\"encoding\":\"binary\"}"));
    assert_ok(scened_client_send(client, "{\"cmd\":\"step\",\"ticks\":20}"));
    scened_replica *replica = new_replica(0);
    while (scened_client_ready_replies(client) < 3) {
        struct pollfd watched = {scened_client_fd(client),
                                 POLLIN | (scened_client_wants_write(client) ? POLLOUT : 0)};
        assert_int_equal(poll(&watched, 1, 30000), 1);
        assert_ok(scened_client_poll(client, 0));
        apply_frames(replica);
    }
    assert_vec3(pose_of(replica, 2).origin, VEC(5, 0, 0), 0.001);
    scened_replica_destroy(replica);
}

static void notices_tell_what_another_client_does(void **state) {
    call("{\"cmd\":\"subscribe\",\"events\":[\"presence\",\"lock\"]}");
    scened_client_options options = scened_default_client_options();
    options.server = scened_server_address(server);
    scened_client *other;
    assert_ok(scened_client_connect(&options, &other, NULL));
    assert_ok(scened_client_send(other, "{\"cmd\":\"hello\",\"name\":\"painter\"}"));
    assert_ok(scened_client_send(other, "{\"cmd\":\"setPresence\",\"state\":{\"at\":[1]}}"));
    assert_ok(scened_client_send(other, "{\"cmd\":\"lock\",\"node\":1}"));
    assert_ok(scened_client_finish(other));
    call("{\"cmd\":\"status\"}");

    const scened_notice *notice;
    assert_status(scened_client_read_notice(client, scened_client_next_event(client), &notice),
                  SCENED_INVALID_ARGUMENT);
    assert_ok(scened_client_read_notice(client, scened_client_next_event(client), &notice));
    assert_int_equal(notice->kind, SCENED_NOTICE_PRESENCE);
    assert_string_equal(notice->name, "painter");
    assert_string_equal(notice->json, "{\"at\":[1]}");
    assert_ok(scened_client_read_notice(client, scened_client_next_event(client), &notice));
    assert_int_equal(notice->kind, SCENED_NOTICE_LOCK);
    assert_true(notice->locked && notice->node == 1 && notice->client == 2);
    assert_status(scened_client_upload(other, "a.bin", "a", 1), SCENED_FORBIDDEN);
    scened_client_close(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(a_refusal_has_its_code_and_its_reply),
        CLIENT_TEST(subscribe_asks_for_prop_keys_unless_it_names_them),
        CLIENT_TEST(no_text_puts_replies_out_of_step),
        CLIENT_TEST(pipelined_replies_wait_their_turn),
        CLIENT_TEST(a_long_pipeline_does_not_deadlock),
        CLIENT_TEST(poses_are_set_all_or_none),
        CLIENT_TEST(an_event_loop_of_ones_own_can_drive_it),
        CLIENT_TEST(notices_tell_what_another_client_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
