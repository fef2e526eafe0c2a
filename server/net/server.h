// The server as libuv sees it.
#ifndef SERVER_NET_SERVER_H
#define SERVER_NET_SERVER_H

#include "server/net/workers.h"
#include "server/session/hub.h"

#include <stdatomic.h>
#include <uv.h>

enum {
    READ_SIZE = 64 << 10,
};

typedef struct connection connection;
typedef TAILQ_HEAD(connection_list, connection) connection_list;

struct scened_server {
    hub hub;
    uv_loop_t *loop;
    uv_loop_t own_loop;

    // A handle's `data` is the server from when it is opened. The memory must outlast them all.
    uv_tcp_t listener;
    uv_idle_t turn;     ///< Active while there is work, so that the loop polls without waiting.
    uv_timer_t alarm;   ///< For the next tick or frame.
    uv_timer_t sweeper; ///< Active while a connection lingers or has a deadline.
    uv_async_t stopper;
    uv_async_t bell; ///< For the workers.
    uv_signal_t signals[3];
    size_t open_handles;

    workers pool;
    workers writer; ///< The store gives it one errand at a time, so it has one thread.
    atomic_bool is_stopping;
    bool is_shut_down, is_destroyed;
    double clock_cost; ///< The seconds that the last turn spent on ticks and its frame.

    char address[INET6_ADDRSTRLEN + sizeof "[]:65535"];
    int port;
    struct site *site;           ///< What the port serves over HTTP, while it listens.
    connection_list connections; ///< Those that are being served.
    connection_list lingering;   ///< Those that wait for the peer to hang up, oldest first.
    size_t lingering_count;
    char read_buffer[READ_SIZE]; ///< Shared, because each read is handed on at once.
};

/// Counts a handle as open if `result`, from its init function, says so. Returns `result`.
static inline int server_adopt(scened_server *server, void *handle, int result) {
    if (result == 0) {
        ((uv_handle_t *)handle)->data = server;
        server->open_handles++;
    }
    return result;
}

#endif
