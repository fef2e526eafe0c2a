// A client whose server is the test itself, for what a real server never does.
#ifndef TESTS_UNIT_CLIENT_PEER_H
#define TESTS_UNIT_CLIENT_PEER_H

#include "tests/unit/support/check.h"

#include <scened/client.h>

#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

/// Binds a free port on loopback, and writes its address.
static inline int bind_free_port(char address[32]) {
    struct sockaddr_in where = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int bound = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(bound, (struct sockaddr *)&where, sizeof where), 0);
    getsockname(bound, (struct sockaddr *)&where, &(socklen_t){sizeof where});
    sprintf(address, "127.0.0.1:%d", ntohs(where.sin_port));
    return bound;
}

/// Connects `client`, and gives the other end.
static inline int connect_to_peer(scened_client_options options, scened_client **client) {
    char address[32];
    int listener = bind_free_port(address);
    assert_int_equal(listen(listener, 1), 0);
    options.server = address;
    assert_ok(scened_client_connect(&options, client, NULL));
    int peer = accept(listener, NULL, NULL);
    close(listener);
    return peer;
}

static inline void peer_say(int peer, const char *text) {
    assert_int_equal(write(peer, text, strlen(text)), strlen(text));
}

#endif
