// Scenes that sleep, on a real clock whose time the test gives.
#include "server/net/server.h"
#include "tests/unit/server/fixture.h"

#include <scened/physics.h>

#define SLEEP_TEST(test) cmocka_unit_test_setup_teardown(test, open_world, close_server)
#define FLOOR "{\"kind\":\"static\",\"shape\":{\"box\":[100,1,100]}}"
#define CRATE "{\"kind\":\"dynamic\",\"shape\":{\"box\":[1,1,1]}}"
#define PERSON "{\"kind\":\"character\",\"shape\":{\"capsule\":{\"radius\":0.4,\"height\":1.8}}}"

enum {
    RATE = 64, ///< So that the times of ticks are exact.
};

static double now;
static scened_id floor_node, crate, person;
static uint64_t heard_at;

static double read_clock(void) {
    return now;
}

static void pass_ticks(int count) {
    for (int i = 0; i < count; i++) {
        now += 1.0 / RATE;
        loop_take_turn(&server->lobby.hub, &server->pacing);
    }
}

static bool is_asleep(void) {
    return stages_deadline(&server->lobby.hub.strand) == INFINITY;
}

static scened_id add_body(const char *settings, scened_vec3 position) {
    scened_id node;
    assert_ok(scened_add(scene, SCENED_ROOT, NULL, &node));
    assert_ok(scened_set_position(scene, node, position));
    assert_ok(scened_attach_behavior(scene, node, "body", settings));
    return node;
}

static scened_vec3 position_of(scened_id node) {
    scened_vec3 position;
    assert_ok(scened_get_position(scene, node, &position));
    return position;
}

static scened_server_options clock_options(void) {
    scened_server_options options = test_options();
    options.clock = SCENED_CLOCK_REAL;
    options.tick_rate = options.frame_rate = RATE;
    return options;
}

static void start_clock(scened_server_options options) {
    reopen_server(options);
    now = ceil(server->lobby.service.now());
    server->lobby.service.now = read_clock;
    pass_ticks(1);
}

static void build_world(scened_server_options options) {
    start_clock(options);
    floor_node = add_body(FLOOR, VEC(0, -0.5, 0));
    crate = add_body(CRATE, VEC(0, 2, 0));
    person = add_body(PERSON, VEC(5, 1, 0));
    pass_ticks(20);
    assert_false(is_asleep());
    pass_ticks(280);
}

static int open_world(void **state) {
    build_world(clock_options());
    assert_true(is_asleep());
    return 0;
}

static void a_client_finds_the_tick_right_and_keeps_the_scene_awake(void **state) {
    scened_link *link = open_link();
    assert_contains(ask(link, "{\"cmd\":\"status\"}"), "\"tick\":300,");
    pass_ticks(10);
    assert_false(is_asleep());
    scened_link_close(link);
    pass_ticks(1000);
    assert_true(is_asleep());
    const char *status = ask(open_link(), "{\"cmd\":\"status\"}");
    assert_contains(status, "\"tick\":1310,");
    assert_contains(status, "\"lateTicks\":0,\"droppedTicks\":0,");
}

static void the_program_finds_the_tick_right_until_the_clock_stops(void **state) {
    assert_int_equal(scened_tick_count(scene), 300);
    pass_ticks(50);
    assert_true(is_asleep());
    scened_server_stop(server);
    scened_server_run(server);
    now += 10;
    assert_int_equal(scened_tick_count(scene), 350);
}

static void lift(void) {
    assert_ok(scened_set_position(scene, crate, VEC(0, 9, 0)));
}

static void lift_in_bulk(void) {
    assert_ok(scened_set_poses(scene, 1, &crate, (double[]){0, 9, 0}, NULL));
}

static void kick(void) {
    assert_ok(scened_apply_impulse(scene, crate, VEC(1, 8, 0), NULL));
}

static void take_floor(void) {
    assert_ok(scened_remove(scene, floor_node));
}

static void turn_gravity(void) {
    assert_ok(scened_set_gravity(scene, VEC(0, 3, 0)));
    scened_body_info info; // A query takes the edit's mark off the bodies.
    assert_ok(scened_get_body(scene, crate, &info));
}

static void walk(void) {
    assert_ok(scened_walk(scene, person, VEC(0, 0, 2)));
}

static void jump(void) {
    assert_ok(scened_jump(scene, person, 6, NULL));
}

static void set_moving(void) {
    assert_ok(scened_attach_behavior(scene, floor_node, "move", "{\"velocity\":[0,-1,0]}"));
}

static void ignore_frame(void *user_data, scened_scene *given) {
}

/// `on_frame` keeps a scene awake, so it shows what would have happened without sleep.
static void each_edit_has_the_effect_that_it_has_on_a_scene_that_is_awake(void **state) {
    void (*const edits[])(void) = {lift,         lift_in_bulk, kick, take_floor,
                                   turn_gravity, walk,         jump, set_moving};
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        scened_vec3 ends[2][2];
        for (int is_watched = 0; is_watched < 2; is_watched++) {
            scened_server_options options = clock_options();
            options.on_frame = is_watched ? ignore_frame : NULL;
            build_world(options);
            assert_int_equal(is_asleep(), !is_watched);
            scened_vec3 before = vec3_add(position_of(crate), position_of(person));
            edits[i]();
            pass_ticks(30);
            ends[is_watched][0] = position_of(crate);
            ends[is_watched][1] = position_of(person);
            scened_vec3 after = vec3_add(ends[is_watched][0], ends[is_watched][1]);
            assert_true(vec3_length(vec3_sub(after, before)) > 0.1);
            assert_int_equal(scened_tick_count(scene), 330);
        }
        assert_memory_equal(ends[0], ends[1], sizeof ends[0]);
    }
}

static void note_tick(const scened_context *self) {
    heard_at = scened_tick_count(self->scene);
}

static bool note_input(const scened_context *self, const scened_input *input) {
    note_tick(self);
    return true;
}

static void note_signal(const scened_context *self, const scened_signal *signal) {
    note_tick(self);
}

static void a_behavior_that_only_listens_lets_it_sleep_and_still_hears(void **state) {
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "ear",
                                                                 .on_input = note_input,
                                                                 .on_signal = note_signal,
                                                                 .on_world_changed = note_tick}));
    scened_id ear;
    assert_ok(scened_add(scene, SCENED_ROOT, NULL, &ear));
    assert_ok(scened_attach_behavior(scene, ear, "ear", NULL));
    pass_ticks(100);
    assert_true(is_asleep());
    assert_ok(scened_send_input(scene, SCENED_ROOT, "{\"type\":\"knock\"}", 0));
    pass_ticks(100);
    assert_true(is_asleep());
    assert_int_equal(heard_at, 400);
    assert_ok(scened_emit(scene, "bell", NULL, 0));
    pass_ticks(100);
    assert_true(is_asleep());
    assert_int_equal(heard_at, 500);
    assert_ok(scened_set_position(scene, ear, VEC(1, 0, 0)));
    pass_ticks(100);
    assert_true(is_asleep());
    assert_int_equal(heard_at, 601);
}

static void a_paused_scene_sleeps_until_it_is_resumed(void **state) {
    set_moving();
    lift();
    scened_set_paused(scene, true);
    pass_ticks(100);
    assert_true(is_asleep());
    scened_set_paused(scene, false);
    pass_ticks(RATE);
    assert_vec3(position_of(floor_node), VEC(0, -1.5, 0), 0);
    assert_true(position_of(crate).y < 5);
}

static void a_write_asks_the_loop_for_a_turn(void **state) {
    uv_idle_stop(&server->turn);
    kick();
    assert_true(uv_is_active((uv_handle_t *)&server->turn));
}

static void a_scene_can_be_dropped_in_its_sleep(void **state) {
    assert_ok(scened_server_create_scene(server, "hall", &scene, NULL));
    add_body(FLOOR, VEC(0, 0, 0));
    pass_ticks(10);
    assert_true(is_asleep());
    assert_ok(scened_server_drop_scene(server, "hall", NULL));
    assert_true(is_asleep());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SLEEP_TEST(a_client_finds_the_tick_right_and_keeps_the_scene_awake),
        SLEEP_TEST(the_program_finds_the_tick_right_until_the_clock_stops),
        SLEEP_TEST(each_edit_has_the_effect_that_it_has_on_a_scene_that_is_awake),
        SLEEP_TEST(a_behavior_that_only_listens_lets_it_sleep_and_still_hears),
        SLEEP_TEST(a_paused_scene_sleeps_until_it_is_resumed),
        SLEEP_TEST(a_write_asks_the_loop_for_a_turn),
        SLEEP_TEST(a_scene_can_be_dropped_in_its_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
