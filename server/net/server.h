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

typedef enum connection_phase {
    PHASE_HANDSHAKING,
    PHASE_SERVED,
    PHASE_LINGERING, ///< It has said its last, and waits for the peer to hang up.
    PHASE_COUNT,     ///< Of those above, which have lists.
    PHASE_NEW,
    PHASE_CLOSED,
} connection_phase;

struct scened_server {
    hub hub;
    uv_loop_t *loop;
    uv_loop_t own_loop;

    // A handle's `data` is the server from when it is opened. The memory must outlast them all.
    uv_tcp_t listener;
    uv_idle_t turn;      ///< Active while there is work, so that the loop polls without waiting.
    uv_timer_t alarm;    ///< For the next tick or frame.
    uv_timer_t timeouts; ///< Active while a connection has a time limit.
    uv_async_t stopper;
    uv_async_t job_done; ///< For the workers.
    uv_signal_t signals[3];
    size_t open_handles;

    workers pool;
    workers writer; ///< The store gives it one job at a time, so it has one thread.
    workers handshakers;
    atomic_bool is_stopping;
    bool is_shut_down, is_destroyed;
    uint64_t drained_by; ///< Once it has shut down, in the loop's milliseconds.
    double clock_cost;   ///< The seconds that the last turn spent on ticks and its frame.
    double saved_at;     ///< When the last turn began that gave the store its chance to commit.

    char address[INET6_ADDRSTRLEN + sizeof "[]:65535"];
    int port;
    struct site *site;                   ///< What the port serves over HTTP, while it listens.
    struct tls_credentials *credentials; ///< NULL without TLS.
    struct {
        TAILQ_HEAD(, connection) members; ///< Oldest first.
        size_t count;
    } phases[PHASE_COUNT];
    char read_buffer[READ_SIZE]; ///< Shared, because each read is handed on at once.
    char join_buffer[READ_SIZE]; ///< The same, for what is about to be encrypted.
};

/// Counts a handle as open if `result`, from its init function, says so. Returns `result`.
static inline int server_adopt(scened_server *server, void *handle, int result) {
    if (result == 0) {
        ((uv_handle_t *)handle)->data = server;
        server->open_handles++;
    }
    return result;
}

/// Closes a handle, unless it was never opened or is closed already.
void server_close_handle(void *handle);

/// Refuses an option that is out of range, under the name of its flag.
scened_status server_options_check(const scened_server_options *options, scened_error *error);

// ---- Sockets -----------------------------------------------------------------------------------

/// Listens where the options say, and fills in the server's `address`, `port`, `site` and
/// `credentials`.
scened_status listener_start(scened_server *server, const scened_server_options *options,
                             scened_error *error);

/// Reads the certificate again, if there is one. After a failure the old one is still in force.
scened_status listener_reload(scened_server *server, scened_error *error);

/// Closes the listening socket, and the connections that carry no session.
void listener_stop(scened_server *server);

/// For a server that has shut down: closes each connection once its last bytes have arrived, or
/// else after a second, and then the timer.
void sockets_drain(scened_server *server);

/// Closes every connection, whatever it has yet to send, and the timer. Safe to call twice.
void sockets_close_all(scened_server *server);

#endif
