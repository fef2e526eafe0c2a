// Undo as behaviors see it.
#include "tests/unit/server/fixture.h"

#define UNDO "{\"cmd\":\"undo\"}"
#define REDO "{\"cmd\":\"redo\"}"
#define FORGET "{\"cmd\":\"hello\",\"history\":false}"

static buffer calls;

static void note(const char *name, const int *ticks) {
    char text[32];
    sprintf(text, "%s%d ", name, *ticks);
    buffer_append_text(&calls, text);
}

static void on_enter(const scened_context *self) {
    note("enter", self->state);
}

static void on_ready(const scened_context *self) {
    note("ready", self->state);
    assert_ok(scened_add(self->scene, self->node, "spawned", NULL));
}

static void on_tick(const scened_context *self, double delta) {
    ++*(int *)self->state;
}

static void on_leave(const scened_context *self) {
    note("exit", self->state);
}

static void on_free(void *state, void *user_data) {
    note("free", state);
}

static void assert_calls(const char *expected) {
    assert_string_equal(buffer_text(&calls), expected);
    buffer_free(&calls);
}

/// An editor that has just added node 2, which has spawned node 3 and counted two ticks.
static scened_link *add_counter(void) {
    assert_ok(scened_register_behavior(scene, &(scened_behavior){.name = "counter",
                                                                 .state_size = sizeof(int),
                                                                 .on_enter_scene = on_enter,
                                                                 .on_ready = on_ready,
                                                                 .on_physics_process = on_tick,
                                                                 .on_exit_scene = on_leave,
                                                                 .on_free = on_free}));
    // The first edit with a history is tried once and rolled back, for an automatic version.
    assert_accepted(open_editor(), "{\"cmd\":\"set\",\"node\":1,\"layer\":0}");
    scened_link *link = open_editor();
    assert_accepted(link, "{\"cmd\":\"add\",\"behaviors\":{\"counter\":{}}}");
    assert_ok(scened_server_step(server, 2, NULL));
    assert_calls("enter0 ready0 ");
    return link;
}

static void a_node_comes_back_with_its_state_and_no_second_ready(void **state) {
    scened_link *link = add_counter();
    assert_accepted(link, UNDO);
    assert_int_equal(scened_node_count(scene), 1);
    assert_ok(scened_server_step(server, 5, NULL));
    assert_accepted(link, REDO);
    assert_int_equal(scened_first_child(scene, 2), 3);
    assert_int_equal(scened_node_count(scene), 3);
    assert_ok(scened_server_step(server, 1, NULL));
    assert_accepted(link, UNDO);
    assert_calls("exit2 enter2 exit3 ");
    assert_accepted(link, FORGET);
    assert_calls("free3 ");
}

static void so_does_a_behavior_that_was_taken_away(void **state) {
    scened_link *link = add_counter();
    assert_accepted(link, "{\"cmd\":\"set\",\"node\":2,\"behaviors\":{\"counter\":null}}");
    assert_accepted(link, UNDO);
    assert_ok(scened_server_step(server, 1, NULL));
    assert_accepted(link, REDO);
    assert_accepted(link, FORGET);
    assert_calls("exit2 enter2 exit3 free3 ");
}

static void work_on_a_spawned_node_is_not_undone_by_another(void **state) {
    scened_link *link = add_counter();
    assert_accepted(open_link(), "{\"cmd\":\"add\",\"parent\":3}");
    assert_contains(ask(link, UNDO), "would go");
    close_server(NULL);
    assert_calls("free2 ");
}

static void the_program_ignores_locks_and_causes_no_conflict(void **state) {
    scened_link *link = open_editor();
    assert_ok(scened_add(scene, SCENED_ROOT, "doomed", NULL));
    assert_accepted(link,
                    "{\"cmd\":\"batch\",\"commands\":[{\"cmd\":\"set\",\"node\":1,\"layer\":1},"
                    "{\"cmd\":\"set\",\"node\":2,\"layer\":1}]}");
    assert_accepted(link, "{\"cmd\":\"lock\",\"node\":2}");
    assert_ok(scened_set_layer(scene, SCENED_ROOT, 9));
    assert_ok(scened_remove(scene, 2));
    assert_contains(ask(link, "{\"cmd\":\"locks\"}"), "\"locks\":[]");
    assert_accepted(link, UNDO);
    assert_contains(ask(link, "{\"cmd\":\"get\",\"node\":1}"), "\"layer\":null");
}

static void anothers_work_outlives_the_step_that_it_caused_to_be_dropped(void **state) {
    scened_link *link = open_editor(), *other = open_link();
    assert_accepted(link, "{\"cmd\":\"add\"}");
    assert_accepted(link, "{\"cmd\":\"add\",\"parent\":2}");
    assert_accepted(other, "{\"cmd\":\"set\",\"node\":3,\"name\":\"mine\"}");
    assert_contains(ask(link, UNDO), "dropped");
    assert_contains(ask(link, UNDO), "dropped");
    assert_true(scened_exists(scene, 3));
}

static void anothers_work_outlives_its_authors_history(void **state) {
    scened_link *link = open_editor(), *other = open_editor();
    assert_accepted(link, "{\"cmd\":\"add\"}");
    assert_ok(scened_add(scene, 2, "spawned", NULL));
    assert_accepted(other, "{\"cmd\":\"set\",\"node\":3,\"name\":\"mine\"}");
    assert_accepted(other, FORGET);
    assert_contains(ask(link, UNDO), "dropped");
    assert_true(scened_exists(scene, 3));
}

static void a_lock_does_not_shield_its_holder_from_one_above(void **state) {
    scened_link *outer = open_link(), *inner = open_link();
    assert_accepted(outer, "{\"cmd\":\"add\"}");
    assert_accepted(outer, "{\"cmd\":\"add\",\"children\":[{}]}");
    assert_accepted(outer, "{\"cmd\":\"lock\",\"node\":2}");
    assert_accepted(inner, "{\"cmd\":\"lock\",\"node\":4}");
    assert_contains(ask(outer, "{\"cmd\":\"reparent\",\"node\":3,\"parent\":2}"),
                    "node 3 contains node 4");
    assert_ok(scened_reparent(scene, 3, 2, SCENED_LAST, SCENED_KEEP_LOCAL));
    assert_contains(ask(inner, "{\"cmd\":\"set\",\"node\":4}"), "node 4 is inside node 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(a_node_comes_back_with_its_state_and_no_second_ready),
        SERVER_TEST(so_does_a_behavior_that_was_taken_away),
        SERVER_TEST(work_on_a_spawned_node_is_not_undone_by_another),
        SERVER_TEST(the_program_ignores_locks_and_causes_no_conflict),
        SERVER_TEST(anothers_work_outlives_the_step_that_it_caused_to_be_dropped),
        SERVER_TEST(anothers_work_outlives_its_authors_history),
        SERVER_TEST(a_lock_does_not_shield_its_holder_from_one_above),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
