// The functions of <scened/server.h>, and the turn that drives the hub from libuv's loop.
//
// A turn runs commands, then the ticks and the frames that are due, then the writes. It is an idle
// handle, so while there is work the loop looks at the sockets without waiting. When there is none,
// a timer is set for the next thing that falls due.
#include "server/net/server.h"

#include "server/commands/request.h"
#include "server/net/tls.h"
#include "server/service/login.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/// The most seconds of work between two looks at the sockets.
#define POLL_INTERVAL 0.002

/// While the loop has requests to run, the store gets a chance to commit only this often.
#define COMMIT_DELAY 0.004

/// Clients get at least this much time for each second that the clock takes, even if it falls
/// behind.
#define CLIENT_SHARE 0.25

static const int own_signals[] = {SIGINT, SIGTERM, SIGHUP};

// ---- Turns -------------------------------------------------------------------------------------

static double monotonic_time(void) {
    return (double)uv_hrtime() * 1e-9;
}

static double wall_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void request_turn(void *owner);

static void on_alarm(uv_timer_t *alarm) {
    request_turn(alarm->data);
}

/// libuv's repeating timers drift, so each wait is worked out afresh from the absolute deadline.
static void sleep_until(scened_server *server, double deadline) {
    uv_update_time(server->loop);
    double wait = deadline - monotonic_time();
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

    double now = monotonic_time();
    double deadline = fmin(stage_set_deadline(stages), now + POLL_INTERVAL);
    hub_run(sessions, fmax(deadline, now + server->clock_cost * CLIENT_SHARE));
    // Each commit costs two syncs, so requests that are ready to run may as well share it.
    if (!hub_has_work(sessions) || now >= server->saved_at + COMMIT_DELAY) {
        server->saved_at = now;
        hub_save(sessions);
    }

    now = monotonic_time();
    stage_set_advance(stages, now, now + POLL_INTERVAL);
    hub_flush(sessions);
    server->clock_cost = monotonic_time() - now;

    if (!hub_has_work(sessions))
        sleep_until(server, hub_deadline(sessions));
}

/// Has the loop run a turn before it next waits. `owner` is the server.
static void request_turn(void *owner) {
    scened_server *server = owner;
    if (!server->is_shut_down)
        uv_idle_start(&server->turn, on_turn);
}

// ---- Stopping ----------------------------------------------------------------------------------

static void on_handle_closed(uv_handle_t *handle) {
    scened_server *server = handle->data;
    if (--server->open_handles == 0 && server->is_destroyed)
        free(server);
}

void server_close_handle(void *handle) {
    if (((uv_handle_t *)handle)->data && !uv_is_closing(handle))
        uv_close(handle, on_handle_closed);
}

/// The connections that have a session are left to sockets_drain().
static void shut_down(scened_server *server) {
    if (server->is_shut_down)
        return;
    server->is_shut_down = true;
    atomic_store(&server->is_stopping, true);
    listener_stop(server);
    hub_stop(&server->hub);
    workers_stop(&server->handshakers);
    workers_stop(&server->pool);
    workers_stop(&server->writer);

    void *handles[] = {&server->turn,      &server->alarm,      &server->stopper,
                       &server->job_done,  &server->signals[0], &server->signals[1],
                       &server->signals[2]};
    for (size_t i = 0; i < COUNT_OF(handles); i++)
        server_close_handle(handles[i]);
}

static void on_stop(uv_async_t *stopper) {
    shut_down(stopper->data);
    sockets_drain(stopper->data);
}

static void on_signal(uv_signal_t *watcher, int number) {
    scened_server *server = watcher->data;
    if (number == SIGHUP) {
        scened_error error;
        if (!server->credentials && !server->hub.service.logins.tokens_file)
            logger_write(&server->hub.service.log, SCENED_LOG_INFO,
                         "SIGHUP: there is nothing to reload without --tokens or --tls-cert");
        else if (scened_server_reload(server, &error) != SCENED_OK)
            logger_write(&server->hub.service.log, SCENED_LOG_ERROR,
                         "%s; the old ones stay in force", error.message);
        return;
    }
    logger_write(&server->hub.service.log, SCENED_LOG_INFO, "stopping on %s",
                 number == SIGINT ? "SIGINT" : "SIGTERM");
    scened_server_stop(server);
}

void scened_server_stop(scened_server *server) {
    if (server && !atomic_exchange(&server->is_stopping, true))
        uv_async_send(&server->stopper);
}

void scened_server_destroy(scened_server *server) {
    if (!server)
        return;
    shut_down(server);
    sockets_close_all(server);
    tls_credentials_free(server->credentials);
    workers_stop(&server->pool);
    workers_stop(&server->writer);
    hub_free(&server->hub);
    workers_free(&server->pool);
    workers_free(&server->writer);
    workers_free(&server->handshakers);
    if (server->loop == &server->own_loop) {
        uv_run(server->loop, UV_RUN_DEFAULT);
        uv_loop_close(server->loop);
    }
    if (server->open_handles == 0)
        free(server);
    else
        server->is_destroyed = true;
}

// ---- Starting ----------------------------------------------------------------------------------

static void on_job_done(uv_async_t *job_done) {
    scened_server *server = job_done->data;
    workers_collect(&server->pool, false);
    workers_collect(&server->writer, false);
    workers_collect(&server->handshakers, false);
}

static int open_handles(scened_server *server, const scened_server_options *options) {
    uv_loop_t *loop = server->loop;
    server_adopt(server, &server->turn, uv_idle_init(loop, &server->turn));
    server_adopt(server, &server->alarm, uv_timer_init(loop, &server->alarm));
    server_adopt(server, &server->timeouts, uv_timer_init(loop, &server->timeouts));
    int result =
        server_adopt(server, &server->stopper, uv_async_init(loop, &server->stopper, on_stop));
    if (result == 0)
        result = server_adopt(server, &server->job_done,
                              uv_async_init(loop, &server->job_done, on_job_done));
    for (size_t i = 0; options->stop_on_signals && result == 0 && i < COUNT_OF(own_signals); i++) {
        uv_signal_t *watcher = &server->signals[i];
        result = server_adopt(server, watcher, uv_signal_init(loop, watcher));
        if (result == 0)
            result = uv_signal_start(watcher, on_signal, own_signals[i]);
    }
    return result;
}

static int draw_epoch(service *shared) {
    uint64_t bits = 0;
    int result = uv_random(NULL, NULL, &bits, sizeof bits, 0, NULL);
    (void)snprintf(shared->epoch, sizeof shared->epoch, "%016" PRIx64, bits);
    return result;
}

static void ignore_sigpipe(void) {
    struct sigaction action;
    if (sigaction(SIGPIPE, NULL, &action) == 0 && action.sa_handler == SIG_DFL)
        (void)signal(SIGPIPE, SIG_IGN);
}

/// Otherwise a socket or a file would get one of their numbers. libuv aborts when it closes such a
/// one, and the log would be written into it.
static void fill_closed_standard_streams(void) {
    int spare;
    while ((spare = open("/dev/null", O_RDWR)) >= 0 && spare <= STDERR_FILENO)
        continue;
    if (spare >= 0)
        close(spare);
}

static scened_status start(scened_server *server, const scened_server_options *options,
                           scened_error *error) {
    for (connection_phase phase = 0; phase < PHASE_COUNT; phase++)
        TAILQ_INIT(&server->phases[phase].members);
    job_runner runner = {workers_start, workers_collect, &server->pool};
    TRY(hub_init(&server->hub, options, monotonic_time, runner, error));
    server->hub.wake = request_turn;
    server->hub.owner = server;
    server->hub.service.unix_time = wall_time;

    int result = options->loop ? 0 : uv_loop_init(&server->own_loop);
    if (result == 0) {
        server->loop = options->loop ? options->loop : &server->own_loop;
        result = open_handles(server, options);
    }
    if (result == 0)
        result = draw_epoch(&server->hub.service);
    if (result != 0)
        return FAIL(error, SCENED_IO_ERROR, "cannot start the server: %s", uv_strerror(result));
    ignore_sigpipe();
    scened_error unread;
    if (options->data) {
        job_runner writer = {workers_start, workers_collect, &server->writer};
        TRY(hub_open_store(&server->hub, options->data, writer, error ? error : &unread));
    }
    TRY(logins_load_tokens(&server->hub.service, error ? error : &unread));
    // The ids of the file's tokens must be on disk before any client sees them.
    if (options->tokens)
        TRY(scened_server_save(server, error));
    if (options->listen)
        TRY(listener_start(server, options, error));
    request_turn(server);
    return SCENED_OK;
}

scened_status scened_server_create(const scened_server_options *options, scened_server **server,
                                   scened_error *error) {
    if (!server)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "there is nowhere to put the server");
    *server = NULL;
    scened_server_options chosen = options ? *options : scened_default_server_options();
    TRY(server_options_check(&chosen, error));
    fill_closed_standard_streams();
    scened_server *created = calloc(1, sizeof *created);
    if (!created || workers_init(&created->pool, &created->job_done, MAX_WORKERS) != 0 ||
        workers_init(&created->writer, &created->job_done, 1) != 0 ||
        workers_init(&created->handshakers, &created->job_done, uv_available_parallelism() / 2) !=
            0) {
        free(created);
        return FAIL_MEMORY(error);
    }
    scened_status status = start(created, &chosen, error);
    if (status == SCENED_OK)
        *server = created;
    else
        scened_server_destroy(created);
    return status;
}

// ---- Using -------------------------------------------------------------------------------------

void scened_server_run(scened_server *server) {
    while (server->open_handles > 0)
        uv_run(server->loop, UV_RUN_ONCE);
}

scened_scene *scened_server_scene(scened_server *server) {
    return server->hub.service.stages.main->scene;
}

scened_status scened_server_create_scene(scened_server *server, const char *name,
                                         scened_scene **scene, scened_error *error) {
    stage *made;
    TRY(stage_create(&server->hub.service, name, &made, error));
    made->is_pinned = true;
    scened_status status = stage_open(made, error);
    if (status == SCENED_OK && scene)
        *scene = made->scene;
    stage_release(made);
    request_turn(server);
    return status;
}

scened_scene *scened_server_find_scene(scened_server *server, const char *name) {
    stage *found = name ? stage_set_find(&server->hub.service.stages, name) : NULL;
    if (!found)
        return NULL;
    found->is_pinned = true;
    stage_wake(found);
    request_turn(server);
    return found->scene;
}

scened_status scened_server_drop_scene(scened_server *server, const char *name,
                                       scened_error *error) {
    stage *found = name ? stage_set_find(&server->hub.service.stages, name) : NULL;
    return found ? stage_drop(found, error)
                 : FAIL(error, SCENED_NOT_FOUND, "there is no such scene");
}

scened_status scened_server_reload(scened_server *server, scened_error *error) {
    scened_error unread;
    request_turn(server);
    // A fault in one file must not hold back the other.
    scened_error about_tls;
    scened_status tls_status = listener_reload(server, &about_tls);
    if (logins_load_tokens(&server->hub.service, &unread) == SCENED_OK)
        return tls_status ? FAIL(error, tls_status, "%s", about_tls.message) : SCENED_OK;
    return FAIL(error, unread.code, "%s%s%s", unread.message, tls_status ? "; " : "",
                tls_status ? about_tls.message : "");
}

scened_status scened_server_load(scened_server *server, const char *file, scened_id parent,
                                 const char *name, scened_id *node, scened_error *error) {
    if (!server || !file)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "loading needs a server and a file");
    scened_error unread;
    scened_id added;
    return load_now(&server->hub.service, file, parent, name, node ? node : &added,
                    error ? error : &unread);
}

bool scened_server_is_restored(const scened_server *server) {
    return server->hub.service.store && store_was_used(server->hub.service.store);
}

scened_status scened_server_save(scened_server *server, scened_error *error) {
    store *disk = server->hub.service.store;
    return disk ? store_wait(disk, store_request_all(disk), error) : SCENED_OK;
}

const char *scened_server_address(const scened_server *server) {
    return server->address;
}

int scened_server_port(const scened_server *server) {
    return server->port;
}

scened_status scened_server_step(scened_server *server, uint64_t ticks, scened_error *error) {
    stage *main_stage = server->hub.service.stages.main;
    TRY(stage_check_step(main_stage, error));
    for (uint64_t i = 0; i < ticks; i++) {
        TRY(stage_step(main_stage, error));
        hub_flush(&server->hub);
    }
    request_turn(server);
    return SCENED_OK;
}

scened_status scened_link_open(scened_server *server, scened_link **link, scened_error *error) {
    if (!server || !link)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "a link needs a server and a place to go");
    *link = NULL;
    if (server->is_shut_down)
        return FAIL(error, SCENED_DISCONNECTED, "the server has stopped");
    return link_open(&server->hub, link, error);
}
