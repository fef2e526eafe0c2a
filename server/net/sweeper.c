#include "server/net/sweeper.h"

#include "server/net/connection.h"
#include "server/web/site.h"

enum {
    SWEEP_MILLISECONDS = 250,
    LINGER_MILLISECONDS = 5000,
    DRAIN_MILLISECONDS = 1000,
    DRAIN_SWEEP_MILLISECONDS = 10,
};

static connection *find_overdue(scened_server *server, connection_phase phase,
                                double milliseconds) {
    connection *oldest = server_oldest(server, phase);
    return oldest && (double)(uv_now(server->loop) - oldest->phase_began) >= milliseconds ? oldest
                                                                                          : NULL;
}

static void on_sweep(uv_timer_t *sweeper) {
    scened_server *server = sweeper->data;
    service *shared = &server->hub.service;
    site_sweep(server->site);
    connection *overdue;
    while ((overdue = find_overdue(server, PHASE_LINGERING, LINGER_MILLISECONDS)))
        connection_close(overdue);
    while (
        (overdue = find_overdue(server, PHASE_HANDSHAKING, shared->options.hello_timeout * 1000))) {
        SERVICE_BREACH(shared, BREACH_HANDSHAKE_TIME,
                       "TLS with %s failed: no handshake within --hello-timeout",
                       connection_address(overdue).text);
        connection_close(overdue);
    }
    if (!server_oldest(server, PHASE_LINGERING) && !server_oldest(server, PHASE_HANDSHAKING) &&
        server->site->visitor_count == 0)
        uv_timer_stop(sweeper);
}

void sweeper_start(scened_server *server) {
    if (!server->is_shut_down && !uv_is_active((uv_handle_t *)&server->sweeper))
        uv_timer_start(&server->sweeper, on_sweep, SWEEP_MILLISECONDS, SWEEP_MILLISECONDS);
}

static void on_drain(uv_timer_t *sweeper) {
    scened_server *server = sweeper->data;
    for (connection *each, *next = server_oldest(server, PHASE_LINGERING); (each = next);) {
        next = TAILQ_NEXT(each, link);
        if (connection_has_delivered(each))
            connection_close(each);
    }
    if (uv_now(server->loop) >= server->drained_by ||
        (!server_oldest(server, PHASE_SERVED) && !server_oldest(server, PHASE_LINGERING)))
        sweeper_finish(server);
}

void sweeper_drain(scened_server *server) {
    uv_update_time(server->loop);
    server->drained_by = uv_now(server->loop) + DRAIN_MILLISECONDS;
    uv_timer_start(&server->sweeper, on_drain, 0, DRAIN_SWEEP_MILLISECONDS);
}

void sweeper_finish(scened_server *server) {
    for (connection_phase phase = 0; phase < PHASE_COUNT; phase++)
        while (server_oldest(server, phase))
            connection_close(server_oldest(server, phase));
    free(server->site);
    server->site = NULL;
    server_close_handle(&server->sweeper);
}
