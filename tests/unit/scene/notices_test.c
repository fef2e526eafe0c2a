// Signals and faults in a scene that has no server.
#include "tests/unit/scene/fixture.h"

static char heard[256];

static void hear(const scened_context *self, const scened_signal *signal) {
    double number = 0;
    assert_int_equal(scened_json_number(signal->data, &number), signal->data != NULL);
    sprintf(strchr(heard, '\0'), "%s:%s%g ", info_of(self->node).name, signal->name, number);
    if (strcmp(signal->name, "purge") == 0)
        assert_ok(scened_remove(scene, NODE(b)));
}

static void stay_deaf(const scened_context *self, const scened_client_info *client) {
    fail();
}

static void listen_on_a_and_b(void) {
    heard[0] = '\0';
    build(ROOT, "ab");
    assert_ok(
        scened_register_behavior(scene, &(scened_behavior){.name = "ear", .on_signal = hear}));
    assert_ok(scened_register_behavior(
        scene, &(scened_behavior){.name = "doorman", .on_client_left = stay_deaf}));
    assert_ok(scened_emit(scene, "early", NULL, 0));
    assert_ok(scened_attach_behavior(scene, NODE(a), "ear", NULL));
    assert_ok(scened_attach_behavior(scene, NODE(a), "doorman", NULL));
    assert_ok(scened_attach_behavior(scene, NODE(b), "ear", NULL));
}

static void signals_reach_their_listeners_at_the_next_tick(void **state) {
    listen_on_a_and_b();
    assert_ok(scened_emit(scene, "x", "7", 0));
    assert_ok(scened_emit(scene, "y", NULL, 0));
    assert_ok(scened_emit(scene, "z", "null", 0));
    assert_refused(scened_emit(scene, "private", NULL, 3), SCENED_NOT_FOUND, "no client 3");
    assert_string_equal(heard, "");
    tick();
    assert_string_equal(heard, "a:x7 b:x7 a:y0 b:y0 a:z0 b:z0 ");
}

static void a_listener_that_was_just_removed_is_not_told(void **state) {
    listen_on_a_and_b();
    assert_ok(scened_emit(scene, "purge", NULL, 0));
    tick();
    assert_string_equal(heard, "a:purge0 ");
}

static void signals_that_wait_are_bounded(void **state) {
    listen_on_a_and_b();
    char *large = repeated("1", " ", SCENED_MAX_SIGNAL_SIZE - 1, "");
    int accepted = 0;
    while (accepted < 100 && scened_emit(scene, "x", large, 0) == SCENED_OK)
        accepted++;
    assert_int_equal(accepted, SCENED_MAX_INPUT_QUEUE / SCENED_MAX_SIGNAL_SIZE - 1);
    assert_status(scened_scene_error(scene)->code, SCENED_LIMIT);
    tick();
    assert_int_equal(strlen(heard), accepted * strlen("a:x1 b:x1 "));
    assert_ok(scened_emit(scene, "x", large, 0));
    free(large);
}

#define assert_fault(expected)                                                                     \
    assert_string_equal(scened_behavior_fault(scene, self->node, "fragile"), expected)

static void report_faults(const scened_context *self) {
    assert_ok(scened_report_fault(self, NULL));
    assert_ok(scened_report_fault(self, &(scened_fault){"a \"b\"", "f.c", 3, "t\n"}));
    const scened_fault refused[] = {
        {NULL}, {"\xFF"}, {"m", .file = "\xFF"}, {"m", .traceback = "\xFF"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_invalid(scened_report_fault(self, &refused[i]));
    assert_fault(
        "{\"message\":\"a \\\"b\\\"\",\"file\":\"f.c\",\"line\":3,\"traceback\":\"t\\n\"}");
    assert_ok(scened_report_fault(self, NULL));
    assert_null(scened_behavior_fault(scene, self->node, "fragile"));
    assert_ok(scened_report_fault(self, &(scened_fault){.message = "last"}));
    assert_fault("{\"message\":\"last\"}");
    ++*(int *)self->user_data;
}

static void a_fault_stands_until_it_is_replaced_or_withdrawn(void **state) {
    int runs = 0;
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "fragile",
                                                                 .user_data = &runs,
                                                                 .on_ready = report_faults,
                                                                 .on_exit_scene = report_faults}));
    build(ROOT, "a");
    assert_ok(scened_attach_behavior(scene, NODE(a), "fragile", NULL));
    assert_ok(scened_remove(scene, NODE(a)));
    assert_int_equal(runs, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE_TEST(signals_reach_their_listeners_at_the_next_tick),
        SCENE_TEST(a_listener_that_was_just_removed_is_not_told),
        SCENE_TEST(signals_that_wait_are_bounded),
        SCENE_TEST(a_fault_stands_until_it_is_replaced_or_withdrawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
