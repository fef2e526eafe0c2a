#include "server/net/turn.h"

#include <math.h>

/// The most seconds of work between two looks at the sockets.
#define POLL_INTERVAL 0.002

/// Clients get at least this much time for each second that the clock takes, even if it falls
/// behind.
#define CLIENT_SHARE 0.25

double turn_now(void) {
    return (double)uv_hrtime() * 1e-9;
}

double turn_unix_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void on_alarm(uv_timer_t *alarm) {
    turn_request(alarm->data);
}

/// libuv's repeating timers drift, so each wait is worked out afresh from the absolute deadline.
static void sleep_until(scened_server *server, double deadline) {
    uv_update_time(server->loop);
    double wait = deadline - turn_now();
    if (wait <= 0)
        return;
    uv_idle_stop(&server->turn);
    if (isfinite(wait))
        uv_timer_start(&server->alarm, on_alarm, (uint64_t)ceil(wait * 1000), 0);
}

static void on_turn(uv_idle_t *turn) {
    scened_server *server = turn->data;
    hub *sessions = &server->hub;
    stage_set *stages = &sessions->service.stages;

    double now = turn_now();
    double deadline = fmin(stage_set_deadline(stages), now + POLL_INTERVAL);
    hub_run(sessions, fmax(deadline, now + server->clock_cost * CLIENT_SHARE));
    hub_save(sessions);

    now = turn_now();
    stage_set_advance(stages, now, now + POLL_INTERVAL);
    hub_flush(sessions);
    server->clock_cost = turn_now() - now;

    if (!hub_has_work(sessions))
        sleep_until(server, hub_deadline(sessions));
}

void turn_request(void *owner) {
    scened_server *server = owner;
    if (!server->is_shut_down)
        uv_idle_start(&server->turn, on_turn);
}
