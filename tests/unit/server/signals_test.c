// Signals, clients and faults, as an embedder's behavior meets them.
#include "tests/unit/server/fixture.h"

static void greet(const scened_context *self, const scened_client_info *client) {
    assert_string_equal(client->name, "Ada");
    assert_ok(scened_emit(self->scene, "welcome", " [1,\n2] ", client->id));
}

static void complain(const scened_context *self, const scened_signal *signal) {
    double line = 0;
    scened_json_number(signal->data, &line);
    assert_ok(
        scened_report_fault(self, &(scened_fault){.message = signal->name, .line = (int)line}));
}

static void a_behavior_greets_clients_and_hears_their_signals(void **state) {
    reopen_server(test_options());
    scened_behavior host = {.name = "host", .on_client_joined = greet, .on_signal = complain};
    assert_ok(scened_register_behavior(scene, &host));
    assert_ok(scened_attach_behavior(scene, SCENED_ROOT, "host", NULL));
    scened_link *link = open_link();
    const char *requests = "{\"cmd\":\"hello\",\"name\":\"Ada\"}\n"
                           "{\"cmd\":\"emit\",\"name\":\"help\",\"data\":7}\n{\"cmd\":\"step\"}\n"
                           "{\"cmd\":\"get\",\"node\":1,\"fields\":[\"errors\"]}\n";
    assert_ok(scened_link_write(link, requests, strlen(requests)));
    const char *output = drain(link);
    assert_contains(output,
                    "{\"event\":\"signal\",\"name\":\"welcome\",\"data\":[1,2],\"from\":null}\n");
    assert_contains(output, "\"errors\":{\"host\":{\"message\":\"help\",\"line\":7}}");
}

static void a_link_gets_what_the_program_emits_with_no_loop(void **state) {
    reopen_server(test_options());
    scened_link *link = open_link();
    const char *request = "{\"cmd\":\"subscribe\"}\n";
    assert_ok(scened_link_write(link, request, strlen(request)));
    drain(link);
    assert_ok(scened_add(scene, SCENED_ROOT, "before", NULL));
    assert_ok(scened_emit(scene, "after", NULL, 0));
    const char *frame = strstr(drain(link), "\"before\"");
    assert_non_null(frame);
    assert_contains(frame, "\"name\":\"after\",\"data\":null");
    assert_int_equal(scened_emit(scene, "a", "{", 0), SCENED_PARSE_ERROR);
    assert_int_equal(scened_emit(scene, NULL, NULL, 0), SCENED_INVALID_ARGUMENT);
    assert_int_equal(scened_emit(scene, "a", NULL, 99), SCENED_NOT_FOUND);
    bool reached[] = {true, true, false};
    assert_ok(scened_emit_to(scene, "a", NULL, (uint64_t[]){99, 0, 1}, 3, reached));
    assert_true(!reached[0] && !reached[1] && reached[2]);
    assert_ok(scened_emit_to(scene, "a", NULL, NULL, 0, NULL));
    assert_int_equal(scened_emit_to(scene, "a", NULL, NULL, 1, NULL), SCENED_INVALID_ARGUMENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_behavior_greets_clients_and_hears_their_signals, close_server),
        cmocka_unit_test_teardown(a_link_gets_what_the_program_emits_with_no_loop, close_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
