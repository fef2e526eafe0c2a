// Registering behaviors, their settings and state, and the two that are built in.
#include "tests/unit/scene/fixture.h"
#include "tests/unit/scene/snapshot.h"

typedef struct tally {
    long double total; ///< Needs the strictest alignment.
    void *address;
    char *owned;
} tally;

static scened_status parse_step(const scened_json *parameters, void *settings, void *user_data,
                                scened_error *error) {
    const scened_json *step = scened_json_get(parameters, "step");
    assert_near(*(double *)settings, 0, 0);
    if (step && !scened_json_number(step, settings))
        return scened_fail(error, SCENED_SCRIPT_ERROR, "step is not a number");
    return SCENED_OK;
}

static void tally_ready(const scened_context *self) {
    tally *own = self->state;
    assert_true(own->total == 0 && !own->address);
    *own = (tally){.address = own, .owned = malloc(1)};
}

static void tally_tick(const scened_context *self, double delta) {
    tally *own = self->state;
    assert_ptr_equal(self->scene, scene);
    assert_ptr_equal(own->address, own);
    own->total += *(const double *)self->settings * delta;
}

static void tally_process(const scened_context *self, double delta, double alpha) {
    ((tally *)self->state)->total = delta * 100 + alpha;
}

static void tally_free(void *state, void *freed) {
    free(((tally *)state)->owned);
    ++*(int *)freed;
}

static int freed;

static void register_tally(void) {
    char name[] = "tally";
    freed = 0;
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = name,
                                                                 .settings_size = sizeof(double),
                                                                 .state_size = sizeof(tally),
                                                                 .user_data = &freed,
                                                                 .parse = parse_step,
                                                                 .on_ready = tally_ready,
                                                                 .on_physics_process = tally_tick,
                                                                 .on_process = tally_process,
                                                                 .on_free = tally_free}));
    name[0] = '\0';
}

static double total_of(scened_id node) {
    return (double)((tally *)scened_behavior_state(scene, node, "tally"))->total;
}

static void state_stays_put_and_outlives_new_parameters(void **state) {
    register_tally();
    build(ROOT, "a");
    assert_ok(scened_attach_behavior(scene, NODE(a), "tally", "{\"step\":4}"));
    tick();
    scened_id copy = duplicate(NODE(a), ROOT);
    for (int i = 0; i < 2000; i++)
        assert_ok(scened_attach_behavior(scene, add(ROOT, NULL), "tally", NULL));
    assert_ok(scened_attach_behavior(scene, NODE(a), "tally", "{\"step\":40}"));
    assert_ok(move_under(NODE(a), copy));
    end_frame();
    tick();
    assert_near(total_of(NODE(a)), 11, 0);
    assert_near(total_of(copy), 1, 0);
    assert_string_equal(scened_behavior_parameters(scene, NODE(a), "tally"), "{\"step\":40}");
    assert_string_equal(scened_behavior_at(scene, copy, 0), "tally");
    assert_null(scened_behavior_at(scene, copy, 1));
    assert_null(scened_behavior_state(scene, ROOT, "tally"));
    assert_ok(scened_process(scene, 2, 0.5));
    assert_near(total_of(copy), 200.5, 0);

    assert_ok(scened_detach_behavior(scene, copy, "tally"));
    assert_ok(scened_remove(scene, NODE(a)));
    assert_int_equal(freed, 2);
    close_scene(NULL);
    assert_int_equal(freed, 2002);
}

static void bad_names_and_parameters_change_nothing(void **state) {
    register_tally();
    assert_ok(scened_attach_behavior(scene, ROOT, "tally", "{\"step\":4}"));
    char *before = snapshot();
    assert_refused(scened_register_behavior(scene, &(scened_behavior){.name = "spin"}),
                   SCENED_CONFLICT, "spin");
    assert_refused(scened_attach_behavior(scene, ROOT, "wobble", NULL), SCENED_NOT_FOUND, "wobble");
    assert_refused(scened_attach_behavior(scene, ROOT, "tally", "{\"step\":\"x\"}"),
                   SCENED_SCRIPT_ERROR, "step is not a number");
    assert_status(scened_attach_behavior(scene, ROOT, "tally", "{"), SCENED_PARSE_ERROR);
    assert_invalid(scened_attach_behavior(scene, ROOT, "tally", "3"));
    const char *bad[][3] = {
        {"spin", "{\"sped\":1}", "sped"},          {"spin", "{\"speed\":\"1\"}", "speed"},
        {"spin", "{\"axis\":\"w\"}", "axis"},      {"spin", "{\"axis\":[0,0,0]}", "axis"},
        {"spin", "{\"phase\":\"late\"}", "phase"}, {"move", "{\"velocity\":[1]}", "velocity"},
        {"move", "{\"speed\":1}", "speed"},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_refused(scened_attach_behavior(scene, ROOT, bad[i][0], bad[i][1]),
                       SCENED_INVALID_ARGUMENT, bad[i][2]);
    assert_unchanged(before);
}

static void a_huge_state_is_refused_not_wrapped_round(void **state) {
    const scened_behavior huge[] = {{.name = "a", .state_size = SIZE_MAX - 8},
                                    {.name = "b", .settings_size = SIZE_MAX - 8}};
    for (size_t i = 0; i < COUNT_OF(huge); i++)
        assert_status(scened_register_behavior(scene, &huge[i]), SCENED_LIMIT);
}

static bool read_event(const scened_context *self, const scened_input *input) {
    const scened_json *event = input->event, *at = scened_json_get(event, "at");
    const char *text = NULL;
    bool flag = false;
    double number = 5;
    scened_vec3 v;
    assert_string_equal(input->type, "click");
    assert_int_equal(input->client, UINT64_MAX);
    assert_true(scened_json_bool(scened_json_get(event, "down"), &flag) && flag);
    assert_true(scened_json_string(scened_json_first(event), &text));
    assert_string_equal(scened_json_key(scened_json_next(scened_json_first(event))), "down");
    assert_null(scened_json_key(scened_json_first(at)));
    assert_null(scened_json_next(scened_json_next(scened_json_first(at))));
    assert_true(scened_json_vec3(at, &v));

    const scened_json *absent = scened_json_get(event, "AT");
    assert_null(absent);
    assert_true(!scened_json_get(at, "x") && !scened_json_get(absent, "x"));
    assert_true(!scened_json_first(absent) && !scened_json_next(absent));
    assert_true(!scened_json_key(absent) && !scened_json_get(event, NULL));
    assert_false(scened_json_number(at, &number) || scened_json_number(absent, &number));
    assert_false(scened_json_string(at, &text) || scened_json_bool(at, &flag));
    assert_false(scened_json_vec3(scened_json_get(event, "bad"), &v));
    assert_true(number == 5 && flag && strcmp(text, "click") == 0);
    return scened_set_position(self->scene, self->node, v) == SCENED_OK;
}

static void events_are_read_by_kind(void **state) {
    assert_ok(
        scened_register_behavior(scene, &(scened_behavior){.name = "r", .on_input = read_event}));
    assert_ok(scened_attach_behavior(scene, ROOT, "r", "{\"any\":[\"thing\"]}"));
    const char *event = "{\"type\":\"click\",\"down\":true,\"at\":[3,4],\"bad\":[7,8,\"9\"]}";
    assert_ok(scened_send_input(scene, ROOT, event, UINT64_MAX));
    tick();
    assert_vec3(position_of(ROOT), VEC(3, 4, 0), 0);
}

static void spin_and_move_act_in_their_space_and_phase(void **state) {
    build(ROOT, "abc");
    assert_ok(scened_set_rotation_x(scene, NODE(a), 1));
    assert_ok(scened_attach_behavior(scene, NODE(a), "spin", NULL));
    assert_ok(scened_attach_behavior(scene, NODE(a), "move", "{\"velocity\":[4,8]}"));
    assert_ok(scened_attach_behavior(scene, NODE(b), "spin",
                                     "{\"axis\":[0,0,9],\"speed\":-2,\"phase\":\"process\"}"));
    assert_ok(scened_attach_behavior(scene, NODE(c), "move",
                                     "{\"velocity\":[0,0,1],\"phase\":\"process\"}"));
    end_frame();
    tick();
    assert_string_equal(moved_in_frame(), "a");
    assert_ok(scened_process(scene, 0.5, 0));
    assert_string_equal(moved_in_frame(), "bc");
    assert_vec3(euler_of(NODE(a)), VEC(1, 0.25, 0), 1e-6);
    assert_vec3(position_of(NODE(a)), VEC(1, 2, 0), 0);
    assert_vec3(euler_of(NODE(b)), VEC(0, 0, -1), 1e-6);
    assert_vec3(position_of(NODE(c)), VEC(0, 0, 0.5), 0);

    assert_ok(scened_attach_behavior(scene, NODE(b), "spin", "{\"axis\":\"z\",\"speed\":4}"));
    tick();
    assert_ok(scened_physics_tick(scene, 0.125));
    assert_ok(scened_process(scene, 0.5, 0));
    assert_vec3(euler_of(NODE(b)), VEC(0, 0, 0.5), 1e-6);
    end_frame();
    scened_set_paused(scene, true);
    tick();
    assert_string_equal(moved_in_frame(), "");
}

static void spin_keeps_time_over_a_million_ticks(void **state) {
    assert_ok(scened_attach_behavior(scene, ROOT, "spin", "{\"speed\":0.025}"));
    for (int i = 0; i < 1000000; i++)
        scened_physics_tick(scene, 1.0 / 60);
    assert_rotation(rotation_of(ROOT), quat_from_axis_angle(VEC(0, 1, 0), 0.025e6 / 60), 1e-7);
}

static void built_ins_never_overflow(void **state) {
    assert_ok(scened_attach_behavior(scene, ROOT, "spin", "{\"speed\":1e308}"));
    assert_ok(scened_attach_behavior(scene, ROOT, "move", "{\"velocity\":[1e308,0,0]}"));
    for (int i = 1; i < 5; i++)
        assert_ok(scened_physics_tick(scene, i));
    assert_true(vec3_is_finite(position_of(ROOT)));
    assert_near(quat_dot(rotation_of(ROOT), rotation_of(ROOT)), 1, 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(state_stays_put_and_outlives_new_parameters),
        SCENE_TEST(bad_names_and_parameters_change_nothing),
        SCENE_TEST(a_huge_state_is_refused_not_wrapped_round),
        SCENE_TEST(events_are_read_by_kind),
        SCENE_TEST(spin_and_move_act_in_their_space_and_phase),
        SCENE_TEST(spin_keeps_time_over_a_million_ticks),
        SCENE_TEST(built_ins_never_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
