// Motion through a real server: interpolation, teleports, and error that must not grow.
#include "tests/unit/client/viewer.h"
#include "tests/unit/support/random.h"

#define TICK (1.0 / 60)
#define DELAY 0.2

static const char *const streams[] = {
    ",\"rate\":10",
    ",\"rate\":10,\"space\":\"local\"",
    ",\"rate\":10,\"encoding\":\"binary\"",
    ",\"rate\":10,\"encoding\":\"binary\",\"space\":\"local\"",
};

static viewer watch(const char *options, double delay) {
    viewer watching = viewer_open(delay);
    viewer_subscribe(&watching, options);
    viewer_read(&watching);
    return watching;
}

/// One tick of the server and one picture of the renderer. Gives the moment shown.
static double play_tick(viewer *watching, bool frames_arrive) {
    step(1);
    assert_ok(scened_replica_advance(watching->replica, TICK));
    if (frames_arrive)
        viewer_read(watching);
    return scened_replica_get_state(watching->replica)->shown_time;
}

static void follow_a_circle(const char *options, bool has_jitter) {
    open_server_at_60_hz();
    scened_id pivot = add_node(SCENED_ROOT, VEC(0, 0, 0)), rider = add_node(pivot, VEC(5, 0, 0));
    assert_ok(scened_set_scale(scene, rider, VEC(-2, 2, 3)));
    viewer watching = watch(options, DELAY);
    uint64_t seed = 1;
    scened_vec3 before = {0};
    for (int tick = 1; tick <= 800; tick++) { // Two whole turns, at 1 rad/s.
        assert_ok(scened_set_rotation_y(scene, pivot, tick * TICK));
        double shown = play_tick(&watching, !has_jitter || tick % 4 == 0 || random_below(&seed, 2));
        affine pose = pose_of(watching.replica, rider);
        // A chord of 0.1 rad passes 6 mm inside this circle, and a quantised pivot adds 16 mm.
        assert_vec3(pose.origin, VEC(5 * cos(shown), 0, -5 * sin(shown)), 0.025);
        assert_vec3(pose.axes.x, VEC(-2 * cos(shown), 0, 2 * sin(shown)), 0.01);
        assert_near(vec3_length(pose.axes.z), 3, 0.001);
        if (tick > 30) {
            assert_near(shown, tick * TICK - DELAY, has_jitter ? 3 * TICK : 1e-6);
            assert_near(vec3_length(vec3_sub(pose.origin, before)), 5 * TICK, 0.1 * 5 * TICK);
        }
        before = pose.origin;
    }
    viewer_close(&watching);
}

static void ten_frames_a_second_give_even_motion_at_sixty(void **state) {
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        follow_a_circle(streams[i], false);
}

static void frames_that_come_unevenly_still_give_even_motion(void **state) {
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        follow_a_circle(streams[i], true);
}

/// Moves a parent 100 units in one tick, and counts the pictures that show its child on the way.
static int pictures_in_between(const char *options, int jump_tick, bool is_teleport) {
    open_server_at_60_hz();
    scened_id ship = add_node(SCENED_ROOT, VEC(0, 0, 0)), crew = add_node(ship, VEC(0, 1, 0));
    viewer watching = watch(options, DELAY);
    int count = 0;
    double shown = 0;
    for (int tick = 1; tick <= 120; tick++) {
        assert_ok(
            scened_set_position(scene, ship, VEC(tick < jump_tick ? 0 : 100, 0, tick * TICK)));
        if (tick == jump_tick && is_teleport)
            assert_ok(scened_mark_teleported(scene, ship));
        shown = play_tick(&watching, true);
        double x = pose_of(watching.replica, crew).origin.x;
        count += x > 0.01 && x < 99.99;
        if (is_teleport && shown < (jump_tick - 0.5) * TICK)
            assert_near(x, 0, 0.01);
    }
    assert_vec3(pose_of(watching.replica, crew).origin, VEC(100, 1, shown), 0.01);
    viewer_close(&watching);
    return count;
}

static void a_teleport_does_not_slide(void **state) {
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        for (int tick = 60; tick < 66; tick++) // On a frame, and at each tick between two.
            assert_int_equal(pictures_in_between(streams[i], tick, true), 0);
        assert_int_equal(pictures_in_between(streams[i], 60, false), 5);
    }
}

static void a_move_after_a_long_rest_does_not_start_early(void **state) {
    open_server_at_60_hz();
    scened_id node = add_node(SCENED_ROOT, VEC(0, 0, 0));
    viewer watching = watch(streams[0], DELAY);
    for (int tick = 0; tick < 600; tick++)
        play_tick(&watching, true);
    assert_ok(scened_set_position(scene, node, VEC(12, 0, 0)));
    double before = 0;
    for (int tick = 0; tick < 30; tick++) {
        play_tick(&watching, true);
        double x = pose_of(watching.replica, node).origin.x;
        assert_true(x >= before && x <= before + 2.001);
        before = x;
    }
    assert_near(before, 12, 0);
    assert_int_equal(scened_replica_get_changes(watching.replica)->moved.count, 0);
    viewer_close(&watching);
}

static void rotations_take_the_short_way_round(void **state) {
    char keys[512];
    scened_replica *replica = new_replica(1);
    for (int time = 0; time < 2; time++) {
        double angle = (time ? -170 : 170) * M_PI / 180, c = cos(angle), s = sin(angle);
        snprintf(keys, sizeof keys, "%s'world':[[1, %f,%f,0, %f,%f,0, 0,0,1, 0,0,0]]",
                 time ? "" : "'reset':true,'added':[{'node':1}],", c, s, -s, c);
        apply_frame_at(replica, time, keys);
        assert_ok(scened_replica_advance(replica, time ? 0.5 : 1));
    }
    assert_vec3(pose_of(replica, SCENED_ROOT).axes.x, VEC(-1, 0, 0), 1e-5);
    scened_replica_destroy(replica);
}

static void rounding_error_does_not_grow_in_100000_ticks(void **state) {
    open_server_at_60_hz();
    // From far below one step a tick to far above what a delta holds.
    const double speeds[] = {1e-6, 0.0003, 0.1, 0.4, 20, 4000};
    scened_id nodes[COUNT_OF(speeds)];
    for (size_t i = 0; i < COUNT_OF(speeds); i++)
        nodes[i] = add_node(i == 2 ? nodes[1] : SCENED_ROOT, VEC(1, 2, 3));
    viewer watching[] = {watch(",\"encoding\":\"binary\"", 0),
                         watch(",\"encoding\":\"binary\",\"space\":\"local\"", 0),
                         watch(",\"encoding\":\"packed\"", 0),
                         watch(",\"encoding\":\"packed\",\"space\":\"local\"", 0)};
    for (int tick = 1; tick <= 100000; tick++) {
        for (size_t i = 0; i < COUNT_OF(speeds); i++) {
            scened_vec3 offset = vec3_scale(VEC(1, -0.37, sin(tick * 0.01)), speeds[i]);
            assert_ok(scened_translate(scene, nodes[i], offset, SCENED_PARENT));
            assert_ok(scened_rotate(scene, nodes[i], VEC(1, i, 3), speeds[i], SCENED_LOCAL));
        }
        assert_ok(scened_set_scale(scene, nodes[0], VEC(1 + tick * 1e-6, 1, 1)));
        step(1);
        for (size_t v = 0; v < COUNT_OF(watching); v++) {
            viewer_read(&watching[v]);
            for (size_t i = 0; tick % 500 == 0 && i < COUNT_OF(nodes); i++)
                assert_pose_is_within(watching[v].replica, nodes[i], accuracy_of(0.001, v % 2));
        }
    }
    for (size_t v = 0; v < COUNT_OF(watching); v++)
        viewer_close(&watching[v]);
}

static void values_beyond_the_quantised_range_arrive(void **state) {
    open_server_at_60_hz();
    scened_id node = add_node(SCENED_ROOT, VEC(0, 0, 0));
    viewer watching = watch(",\"encoding\":\"binary\"", 0);
    const double places[] = {6e6, 6e6 + 0.01, 1.2e12, -1e15, 1e150, 5, 5.01};
    const double scales[] = {1e-15, 1e15, 0, -1, 1, 1e18, 1};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        assert_ok(scened_set_position(scene, node, VEC(places[i], 1, -places[i])));
        assert_ok(scened_set_scale(scene, node, VEC(1, scales[i], 2)));
        step(1);
        viewer_read(&watching);
        assert_pose_is_within(watching.replica, node, accuracy_of(0.001, false));
    }
    viewer_close(&watching);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_frames_a_second_give_even_motion_at_sixty),
        cmocka_unit_test(frames_that_come_unevenly_still_give_even_motion),
        cmocka_unit_test(a_teleport_does_not_slide),
        cmocka_unit_test(a_move_after_a_long_rest_does_not_start_early),
        cmocka_unit_test(rotations_take_the_short_way_round),
        cmocka_unit_test(rounding_error_does_not_grow_in_100000_ticks),
        cmocka_unit_test(values_beyond_the_quantised_range_arrive),
    };
    return cmocka_run_group_tests(tests, NULL, close_server);
}
