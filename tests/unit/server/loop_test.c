// Creating, running and stopping a server, on its own loop and on the program's.
#include "protocol/address.h"
#include "tests/unit/server/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>
#include <uv.h>

static scened_server_options listening_options(uv_loop_t *loop) {
    scened_server_options options = test_options();
    options.listen = "127.0.0.1:0";
    options.loop = loop;
    options.clock = SCENED_CLOCK_REAL;
    options.tick_rate = options.frame_rate = 500;
    return options;
}

static int connect_and_send(const char *request) {
    struct addrinfo *address;
    assert_ok(address_resolve(scened_server_address(server), &address, NULL));
    int fd = socket(address->ai_family, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, address->ai_addr, address->ai_addrlen), 0);
    freeaddrinfo(address);
    assert_int_equal(write(fd, request, strlen(request)), strlen(request));
    return fd;
}

/// Checks for one reply, and gives the stream from which the rest can be read.
static FILE *expect_reply(int fd, const char *part) {
    char line[256];
    FILE *stream = fdopen(fd, "r");
    assert_contains(fgets(line, sizeof line, stream), part);
    return stream;
}

static void expect_end(FILE *stream) {
    char line[256];
    assert_contains(fgets(line, sizeof line, stream), "\"reason\":\"stopping\"");
    assert_int_equal(fgetc(stream), EOF);
    fclose(stream);
}

static void *run_server(void *unused) {
    scened_server_run(server);
    return NULL;
}

static void another_thread_stops_a_running_server(void **state) {
    reopen_server(listening_options(NULL));
    char address[32];
    sprintf(address, "127.0.0.1:%d", scened_server_port(server));
    assert_string_equal(scened_server_address(server), address);
    int fd = connect_and_send("{\"cmd\":\"add\"}\n");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_server, NULL), 0);
    FILE *stream = expect_reply(fd, "\"node\":2");
    scened_server_stop(server);
    pthread_join(thread, NULL);
    expect_end(stream);
    scened_server_stop(server);
    assert_int_equal(scened_node_count(scene), 2);
}

static void stop_once_a_node_is_added(void *user_data, scened_scene *given) {
    if (scened_node_count(given) > 1 && scened_tick_count(given) > 3)
        scened_server_stop(server);
}

static void a_shared_loop_ends_when_the_server_stops(void **state) {
    uv_loop_t loop;
    assert_int_equal(uv_loop_init(&loop), 0);
    loop.data = &loop;
    scened_server_options options = listening_options(&loop);
    options.on_frame = stop_once_a_node_is_added;
    reopen_server(options);
    int fd = connect_and_send("{\"cmd\":\"add\"}\n");
    assert_int_equal(uv_run(&loop, UV_RUN_DEFAULT), 0);
    expect_end(expect_reply(fd, "\"node\":2"));
    close_server(NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_ptr_equal(loop.data, &loop);
    assert_int_equal(uv_loop_close(&loop), 0);
}

static void destroy_server(uv_check_t *check) {
    if (scened_node_count(scene) == 1)
        return;
    close_server(NULL);
    uv_close((uv_handle_t *)check, NULL);
}

static void a_busy_server_can_be_destroyed_from_the_shared_loop(void **state) {
    uv_loop_t loop;
    uv_check_t check;
    assert_int_equal(uv_loop_init(&loop), 0);
    reopen_server(listening_options(&loop));
    int fd = connect_and_send("{\"cmd\":\"subscribe\"}\n"
                              "{\"cmd\":\"add\"}\n");
    assert_accepted(open_link(), "{\"cmd\":\"subscribe\"}");
    uv_check_init(&loop, &check);
    uv_check_start(&check, destroy_server);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_null(server);
    assert_int_equal(uv_loop_close(&loop), 0);
    close(fd);
}

static void raise_sigterm(void *user_data, scened_scene *given) {
    if (scened_node_count(given) == 1 && scened_add(given, SCENED_ROOT, NULL, NULL) == SCENED_OK)
        raise(SIGTERM);
}

static void a_signal_stops_a_server_that_asked_for_it(void **state) {
    scened_server_options options = listening_options(NULL);
    options.stop_on_signals = true;
    options.on_frame = raise_sigterm;
    reopen_server(options);
    scened_server_run(server);
    assert_int_equal(scened_node_count(scene), 2);
    assert_ptr_equal(signal(SIGPIPE, SIG_IGN), SIG_IGN);
}

static void check_refused(scened_server_options options, scened_status code, const char *cause) {
    uv_loop_t loop;
    assert_int_equal(uv_loop_init(&loop), 0);
    for (int shared = 0; shared < 2; shared++) {
        scened_server *made = NULL;
        scened_error error;
        options.loop = shared ? &loop : NULL;
        assert_status(scened_server_create(&options, &made, &error), code);
        assert_contains(error.message, cause);
        assert_status(scened_server_create(&options, &made, NULL), code);
        assert_null(made);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
}

#define CHECK_OPTION(field, value, code, cause)                                                    \
    do {                                                                                           \
        scened_server_options options = test_options();                                            \
        options.field = value;                                                                     \
        check_refused(options, code, cause);                                                       \
    } while (0)

static void bad_options_are_explained(void **state) {
    assert_string_equal(scened_server_address(server), "");
    assert_int_equal(scened_server_port(server), 0);
    CHECK_OPTION(tick_rate, 0, SCENED_INVALID_ARGUMENT, "tick");
    CHECK_OPTION(tick_rate, NAN, SCENED_INVALID_ARGUMENT, "tick");
    CHECK_OPTION(frame_rate, 10001, SCENED_INVALID_ARGUMENT, "frame");
    CHECK_OPTION(clock, (scened_clock)7, SCENED_INVALID_ARGUMENT, "clock");
    CHECK_OPTION(listen, "7470", SCENED_INVALID_ARGUMENT, "HOST:PORT");
    reopen_server(listening_options(NULL));
    const char *taken = scened_server_address(server);
    CHECK_OPTION(listen, taken, SCENED_IO_ERROR, taken);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SERVER_TEST(another_thread_stops_a_running_server),
        SERVER_TEST(a_shared_loop_ends_when_the_server_stops),
        SERVER_TEST(a_busy_server_can_be_destroyed_from_the_shared_loop),
        SERVER_TEST(a_signal_stops_a_server_that_asked_for_it),
        SERVER_TEST(bad_options_are_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
