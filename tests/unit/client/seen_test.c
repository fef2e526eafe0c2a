// What the C client tells the server by itself: the tick that it shows, and that it is there.
#include "tests/unit/client/served.h"

#include <scened/behavior.h>
#include <scened/replica.h>

static _Atomic double judged_at;

static bool on_input(const scened_context *self, const scened_input *input) {
    judged_at = scened_seen_tick(self->scene, input->client);
    return true;
}

static void add_judge(void *unused, const char *name, scened_scene *scene) {
    assert_ok(
        scened_register_behavior(scene, &(scened_behavior){.name = "judge", .on_input = on_input}));
}

static void connect_to(scened_clock clock) {
    scened_server_options serving = test_options();
    serving.listen = "127.0.0.1:0";
    serving.clock = clock;
    serving.tick_rate = 60;
    serving.on_scene = add_judge;
    reopen_server(serving);
    assert_int_equal(pthread_create(&thread, NULL, serve, NULL), 0);
    options = scened_default_client_options();
    options.server = scened_server_address(server);
    assert_ok(scened_client_connect(&options, &client, NULL));
    call(client, "{\"cmd\":\"add\",\"behaviors\":{\"judge\":{},\"spin\":{}}}");
    call(client, "{\"cmd\":\"subscribe\"}");
}

static void an_input_says_which_tick_the_replica_shows(void **state) {
    connect_to(SCENED_CLOCK_MANUAL);
    scened_replica *replica;
    scened_replica_options delayed = scened_default_replica_options();
    delayed.delay = 0.11;
    assert_ok(scened_replica_create(&delayed, &replica, NULL));
    scened_client_set_replica(client, replica);
    for (int i = 0; i < 30; i++) {
        call(client, "{\"cmd\":\"step\"}");
        for (const scened_event *event; (event = scened_client_next_event(client));)
            assert_ok(scened_replica_apply(replica, event->data, event->size));
        assert_ok(scened_replica_advance(replica, 1.0 / 60));
    }
    call(client, "{\"cmd\":\"input\",\"event\":{\"type\":\"shot\"}} ");
    call(client, "{\"cmd\":\"step\"}");
    assert_true(judged_at < 25);
    assert_float_equal(judged_at, 60 * scened_replica_get_state(replica)->shown_time, 1e-4);
    scened_client_set_replica(client, NULL);
    scened_replica_destroy(replica);
}

static void it_answers_pings_and_keeps_them_to_itself(void **state) {
    connect_to(SCENED_CLOCK_REAL);
    while (!strstr(call(client, "{\"cmd\":\"clients\"}"), "roundTrip")) {
        assert_ok(scened_client_poll(client, 10));
        for (const scened_event *event; (event = scened_client_next_event(client));)
            assert_true(event->is_frame);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(an_input_says_which_tick_the_replica_shows, stop),
        cmocka_unit_test_teardown(it_answers_pings_and_keeps_them_to_itself, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
