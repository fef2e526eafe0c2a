// Several scenes, as the embedding program meets them.
#include "server/net/server.h"
#include "tests/unit/server/fixture.h"

static scened_status dropped;

static void drop_own_scene(const scened_context *self) {
    dropped = scened_server_drop_scene(server, "hall", NULL);
}

static void drop_in_tick(const scened_context *self, double delta) {
    drop_own_scene(self);
}

static void teach(void *log, const char *name, scened_scene *made) {
    keep_log(log, SCENED_LOG_INFO, name);
    assert_int_equal(scened_node_count(made), 1);
    assert_ok(
        scened_register_behavior(made, &(scened_behavior){.name = "wrecker",
                                                          .on_ready = drop_own_scene,
                                                          .on_physics_process = drop_in_tick}));
}

static scened_link *enter_hall(void) {
    scened_server_options options = test_options();
    options.log_level = SCENED_LOG_OFF;
    options.on_scene = teach;
    reopen_server(options);
    scened_link *link = open_link();
    assert_accepted(link, "{\"cmd\":\"createScene\",\"scene\":\"hall\"}");
    assert_accepted(link, "{\"cmd\":\"use\",\"scene\":\"hall\"}");
    return link;
}

static void the_program_hears_of_each_scene_while_it_is_empty(void **state) {
    enter_hall();
    assert_string_equal(buffer_text(&logged), "main\nhall\n");
}

static void a_scene_in_a_callback_or_a_batch_cannot_be_dropped(void **state) {
    scened_link *link = enter_hall();
    const char *const causes[] = {"{\"cmd\":\"add\",\"behaviors\":{\"wrecker\":{}}}",
                                  "{\"cmd\":\"step\"}"};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        dropped = SCENED_OK;
        assert_accepted(link, causes[i]);
        assert_status(dropped, SCENED_CONFLICT);
    }
    scened_scene *hall = scened_server_find_scene(server, "hall");
    assert_ok(scened_begin_batch(hall));
    assert_status(scened_server_drop_scene(server, "hall", NULL), SCENED_CONFLICT);
    assert_ok(scened_commit_batch(hall));
    assert_ok(scened_server_drop_scene(server, "hall", NULL));
}

static void a_silent_client_counts_in_the_main_scene_only(void **state) {
    scened_link *inside = enter_hall(), *outside = open_link(), *silent = open_link();
    const char *status = "{\"cmd\":\"status\"}";
    assert_contains(ask(outside, status), "\"clients\":2,");
    assert_contains(ask(inside, status), "\"clients\":1,");
    assert_accepted(open_link(), "{\"cmd\":\"hello\",\"scene\":\"hall\"}");
    assert_ok(scened_server_drop_scene(server, "hall", NULL));
    assert_contains(ask(outside, status), "\"clients\":2,");
    scened_link_close(silent);
    scened_link_close(inside);
    assert_contains(ask(outside, status), "\"clients\":1,");
}

static double now;

static double read_clock(void) {
    return now;
}

static bool lasts(double seconds) {
    now += seconds;
    hub_keep_time(&server->lobby.hub);
    return scened_server_find_scene(server, "play");
}

static void a_temporary_scene_goes_after_a_minute_with_no_client(void **state) {
    server->lobby.service.now = read_clock;
    scened_link *link = open_link();
    const char *play =
        "{\"cmd\":\"createScene\",\"scene\":\"play\",\"from\":\"main\",\"temporary\":true}";
    assert_accepted(link, play);
    assert_true(hub_deadline(&server->lobby.hub) == now + 60);
    assert_false(lasts(60));

    assert_accepted(link, play);
    assert_true(lasts(59));
    assert_accepted(link, "{\"cmd\":\"use\",\"scene\":\"play\"}");
    assert_true(lasts(1000));
    scened_link_close(link);
    assert_true(lasts(59));
    assert_false(lasts(1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(the_program_hears_of_each_scene_while_it_is_empty),
        SERVER_TEST(a_scene_in_a_callback_or_a_batch_cannot_be_dropped),
        SERVER_TEST(a_silent_client_counts_in_the_main_scene_only),
        SERVER_TEST(a_temporary_scene_goes_after_a_minute_with_no_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
