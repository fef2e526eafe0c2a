// A real server on a thread of its own, with a client that reconnects and one that does not.
#ifndef TESTS_UNIT_CLIENT_SERVED_H
#define TESTS_UNIT_CLIENT_SERVED_H

#include "tests/unit/server/fixture.h"

#include <scened/client.h>

#include <pthread.h>
#include <sys/socket.h>

#define CLIENT_TEST(test) cmocka_unit_test_setup_teardown(test, start, stop)

static pthread_t thread;
static char address[64];
static scened_client_options options;
static scened_client *client, *witness;

static inline void *serve(void *unused) {
    scened_server_run(server);
    return NULL;
}

static inline void start_server(void) {
    scened_server_options serving = test_options();
    serving.listen = address;
    serving.tick_rate = 60;
    serving.guests = SCENED_ROLE_ADMIN;
    reopen_server(serving);
    snprintf(address, sizeof address, "%s", scened_server_address(server));
    assert_int_equal(pthread_create(&thread, NULL, serve, NULL), 0);
}

static inline void stop_server(void) {
    if (!server)
        return;
    scened_server_stop(server);
    pthread_join(thread, NULL);
    close_server(NULL);
}

static inline int start(void **state) {
    strcpy(address, "127.0.0.1:0");
    start_server();
    options = scened_default_client_options();
    options.server = address;
    assert_ok(scened_client_connect(&options, &witness, NULL));
    options.reconnect = true;
    options.min_retry_delay = 0.002;
    options.max_attempts = 4;
    assert_ok(scened_client_connect(&options, &client, NULL));
    return 0;
}

static inline int stop(void **state) {
    scened_client_close(client);
    scened_client_close(witness);
    stop_server();
    return 0;
}

static inline const char *call(scened_client *caller, const char *request) {
    const char *reply;
    assert_ok(scened_client_call(caller, request, &reply));
    return reply;
}

static inline void cut(void) {
    shutdown(scened_client_fd(client), SHUT_RDWR);
}

#endif
