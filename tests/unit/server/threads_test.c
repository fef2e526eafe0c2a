// A server that an embedding program has asked for several threads.
#include "tests/unit/server/fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <uv.h>

static pthread_t program;
static atomic_int arrivals, ticks_on_own_thread;

/// Neither scene leaves its first tick until the other is in its own, which takes two threads.
static void meet(const scened_context *self, double delta) {
    ticks_on_own_thread += pthread_equal(pthread_self(), program) != 0;
    if (scened_tick_count(self->scene) > 0)
        return;
    arrivals++;
    while (arrivals < 2)
        sched_yield();
}

static void add_meeting(void *user_data, const char *name, scened_scene *made) {
    scened_register_behavior(made, &(scened_behavior){.name = "meet", .on_physics_process = meet});
    scened_attach_behavior(made, SCENED_ROOT, "meet", NULL);
}

static void stop_once_they_have_met(uv_idle_t *idle) {
    if (arrivals < 2)
        return;
    assert_status(scened_server_create_scene(server, "late", NULL, NULL), SCENED_CONFLICT);
    assert_status(scened_server_save(server, NULL), SCENED_CONFLICT);
    assert_null(scened_server_find_scene(server, "other"));
    uv_close((uv_handle_t *)idle, NULL);
    scened_server_stop(server);
}

static void scenes_run_at_once_and_the_program_has_them_before_and_after(void **state) {
    uv_loop_t loop;
    uv_idle_t idle;
    assert_int_equal(uv_loop_init(&loop), 0);
    scened_server_options options = test_options();
    options.loop = &loop;
    options.threads = 2;
    options.clock = SCENED_CLOCK_REAL;
    options.tick_rate = 100;
    options.on_scene = add_meeting;
    program = pthread_self();
    reopen_server(options);
    assert_ok(scened_server_create_scene(server, "other", NULL, NULL));
    assert_status(scened_link_open(server, &(scened_link *){0}, NULL), SCENED_CONFLICT);

    uv_idle_init(&loop, &idle);
    uv_idle_start(&idle, stop_once_they_have_met);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(ticks_on_own_thread, 0);
    assert_true(scened_tick_count(scened_server_find_scene(server, "other")) > 0);
    close_server(NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

static void a_program_has_one_thread_unless_it_asks(void **state) {
    assert_int_equal(scened_default_server_options().threads, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scenes_run_at_once_and_the_program_has_them_before_and_after),
        cmocka_unit_test(a_program_has_one_thread_unless_it_asks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
