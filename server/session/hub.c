// The hub decides whose turn it is. A session that has work waits in one of several lines, and the
// lines take turns, so that a crowd in one holds up no other. A session that waits for something
// else, such as a commit or a share, is in the queue for that. The hub has no loop of its own:
// net/ calls hub_run() when there is work, and sleeps until hub_deadline() otherwise.
#include "server/session/hub.h"

#include "protocol/parser.h"
#include "server/scripts/scripts.h"
#include "server/service/login.h"
#include "server/service/messages.h"

#include <math.h>

/// The seconds for which one session may run while others wait.
#define TURN_TIME 0.001

/// The seconds between two looks at the sessions that have been slowed.
#define SLOWED_GRAIN 0.005

#define HEARTBEAT_INTERVAL 1.0

/// A stage as the hub makes it.
typedef struct scripted_stage {
    stage stage;             ///< First, so that each converts to the other.
    script_runtime *scripts; ///< NULL without --scripts.
} scripted_stage;

// ---- Starting and stopping ---------------------------------------------------------------------

static void wake(service *shared, client *waiter) {
    hub *self = (hub *)shared;
    if (waiter)
        hub_make_ready((session *)waiter);
    else
        self->wake(self->owner);
}

static bool load_scripts(stage *host) {
    const hub *self = (hub *)host->service;
    scripted_stage *own = (scripted_stage *)host;
    if (own->scripts)
        scripts_refresh(own->scripts);
    else if (self->scripts)
        own->scripts = scripts_create(self->scripts, host);
    return own->scripts || !self->scripts;
}

static void free_scripts(stage *host) {
    scripts_destroy(((scripted_stage *)host)->scripts);
}

/// For the main scene and stored ones. The store is not open yet, so it is told of neither.
static scened_status open_scene(service *shared, const char *name, stage **made,
                                scened_error *error) {
    TRY(stage_create(shared, name, made, error));
    scened_status status = stage_open(*made, error);
    stage_release(*made);
    return status;
}

scened_status hub_init(hub *self, const scened_server_options *options, time_source *now,
                       job_runner workers, scened_error *error) {
    static const service_hooks hooks = {wake, sizeof(scripted_stage), load_scripts, free_scripts};
    *self = (hub){0};
    for (session_queue queue = 0; queue < QUEUE_COUNT; queue++)
        TAILQ_INIT(&self->queues[queue]);
    for (size_t i = 0; i < LINE_COUNT; i++)
        TAILQ_INIT(&self->lines[i]);
    if (options->set_cjson_hooks)
        parser_install_hooks();
    service *shared = &self->service;
    TRY(service_init(shared, options, &hooks, now, workers, error));
    if (options->scripts)
        TRY(script_folder_open(options->scripts, &shared->log, &self->scripts, error));
    TRY(logins_init(shared, error));
    TRY(open_scene(shared, MAIN_SCENE_NAME, &shared->stages.main, error));
    shared->stages.main->is_pinned = true;
    return SCENED_OK;
}

static void on_commit(void *owner) {
    hub *self = owner;
    for (session *waiter = TAILQ_FIRST(&self->queues[QUEUE_HELD]), *next; waiter; waiter = next) {
        next = TAILQ_NEXT(waiter, queues[QUEUE_HELD].link);
        session_on_commit(waiter);
    }
    self->wake(self->owner);
}

static scened_status restore_scene(void *owner, const char *name, scened_scene **scene,
                                   scened_error *error) {
    stage *made;
    TRY(open_scene(owner, name, &made, error));
    *scene = made->scene;
    return SCENED_OK;
}

static scened_status restore_token(void *owner, const token_row *row, scened_error *error) {
    return logins_restore_token(owner, row, error);
}

scened_status hub_open_store(hub *self, const char *folder, job_runner writer,
                             scened_error *error) {
    service *shared = &self->service;
    store_options options = {
        .folder = folder,
        .scene = shared->stages.main->scene,
        .workers = writer,
        .now = shared->now,
        .commit_time = &shared->counters.commit_time,
        .epoch = &shared->epoch,
        .last_client_id = &shared->last_client_id,
        .secret = &shared->logins.keys.secret,
        .make_scene = restore_scene,
        .take_token = restore_token,
        .on_change = on_commit,
        .owner = self,
    };
    TRY(store_open(&options, &shared->store, error));
    STAGES_EACH (each, &shared->stages)
        each->serial = store_scene_serial(shared->store, each->scene);
    return SCENED_OK;
}

void hub_stop(hub *self) {
    service *shared = &self->service;
    if (TAILQ_EMPTY(&shared->clients))
        return;
    // If it fails, those who waited are cut off unanswered, as after any other commit.
    if (shared->store)
        store_wait(shared->store, store_request_all(shared->store), NULL);
    // Nobody needs the news that each of the others has left, which would grow as a square.
    CLIENTS_EACH (each, shared) {
        client_listen(each, 0);
        client_dismiss(each, REASON_STOPPING, NULL);
    }
    CLIENTS_EACH (each, shared)
        session_run((session *)each, 0);
    hub_flush(self);
}

void hub_free(hub *self) {
    service *shared = &self->service;
    for (session *first; (first = (session *)TAILQ_FIRST(&shared->clients));)
        first->carrier->abandon(first->owner);
    service_free(shared);
    script_folder_close(self->scripts);
}

// ---- Time --------------------------------------------------------------------------------------

void hub_save(hub *self) {
    if (self->service.store)
        store_advance(self->service.store, self->service.now());
}

double hub_deadline(const hub *self) {
    const service *shared = &self->service;
    const session *overdue = TAILQ_FIRST(&self->queues[QUEUE_TIMED]);
    double deadline = fmin(stage_set_deadline(&shared->stages), logins_deadline(shared));
    if (self->scripts)
        deadline = fmin(deadline, script_folder_deadline(self->scripts));
    if (overdue)
        deadline = fmin(deadline, overdue->deadline);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_SLOWED]))
        deadline = fmin(deadline, self->next_slowed_check);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_HEARTBEAT]))
        deadline = fmin(deadline, self->next_heartbeat);
    return shared->store ? fmin(deadline, store_deadline(shared->store)) : deadline;
}

static void send_heartbeats(hub *self, double now) {
    if (now < self->next_heartbeat)
        return;
    self->next_heartbeat = now + HEARTBEAT_INTERVAL;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_HEARTBEAT]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_HEARTBEAT].link);
        session_send_heartbeat(each);
    }
}

void hub_keep_time(hub *self) {
    double now = self->service.now();
    self->time = now;
    shares_advance(&self->service.shares, now);
    logins_expire(&self->service);
    if (self->scripts && script_folder_poll(self->scripts, now)) {
        STAGES_EACH (each, &self->service.stages)
            scripts_refresh(((scripted_stage *)each)->scripts);
    }
    for (session *first;
         (first = TAILQ_FIRST(&self->queues[QUEUE_TIMED])) && first->deadline <= now;) {
        hub_dequeue(first, QUEUE_TIMED);
        session_on_deadline(first);
    }
    send_heartbeats(self, now);
    if (now < self->next_slowed_check)
        return;
    self->next_slowed_check = now + SLOWED_GRAIN;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_SLOWED]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_SLOWED].link);
        session_retry(each, now);
    }
    messages_skip_stale(&self->service);
}

// ---- Queues ------------------------------------------------------------------------------------

void hub_enqueue(session *waiter, session_queue queue) {
    hub *self = waiter->hub;
    if (waiter->queues[queue].is_in)
        return;
    if (TAILQ_EMPTY(&self->queues[queue]))
        self->wake(self->owner);
    waiter->queues[queue].is_in = true;
    TAILQ_INSERT_TAIL(&self->queues[queue], waiter, queues[queue].link);
}

void hub_dequeue(session *waiter, session_queue queue) {
    if (!waiter->queues[queue].is_in)
        return;
    waiter->queues[queue].is_in = false;
    TAILQ_REMOVE(&waiter->hub->queues[queue], waiter, queues[queue].link);
}

static session *take_first(hub *self, session_queue queue) {
    session *first = TAILQ_FIRST(&self->queues[queue]);
    if (first)
        hub_dequeue(first, queue);
    return first;
}

static size_t line_for(const client *waiter) {
    if (waiter->share->standing == STANDING_TRUSTED)
        return LINE_OF_TRUSTED;
    bool is_in_debt = share_debt(waiter->share) != DEBT_NONE;
    if (!waiter->rights && !is_in_debt)
        return LINE_OF_STRANGERS;
    return LINES_OF_LANES + 2 * share_lane(waiter->share) + is_in_debt;
}

void hub_make_ready(session *waiter) {
    hub *self = waiter->hub;
    if (waiter->line)
        return;
    session_judge_conduct(waiter);
    waiter->line = &self->lines[line_for(&waiter->client)];
    TAILQ_INSERT_TAIL(waiter->line, waiter, in_line);
    if (self->ready_count++ == 0)
        self->wake(self->owner);
}

void hub_unready(session *waiter) {
    if (!waiter->line)
        return;
    TAILQ_REMOVE(waiter->line, waiter, in_line);
    waiter->line = NULL;
    waiter->hub->ready_count--;
}

static session *take_ready(hub *self) {
    if (self->ready_count == 0)
        return NULL;
    do
        self->last_line = (self->last_line + 1) % LINE_COUNT;
    while (TAILQ_EMPTY(&self->lines[self->last_line]));
    session *first = TAILQ_FIRST(&self->lines[self->last_line]);
    hub_unready(first);
    return first;
}

bool hub_evict_stranger(hub *self, network_id newcomer) {
    session *chosen = NULL;
    // On a guarded server, every stranger has a deadline. They are in the order in which they came.
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_TIMED]); each;
         each = TAILQ_NEXT(each, queues[QUEUE_TIMED].link)) {
        // One that is about to have its turn may be about to log in.
        if (each->client.rights || !each->is_remote || hub_is_ready(each))
            continue;
        if (!chosen || each->client.network == newcomer)
            chosen = each;
        if (chosen->client.network == newcomer)
            break;
    }
    if (!chosen)
        return false;
    SERVICE_BREACH(&self->service, BREACH_CLIENTS,
                   "closed a connection that had not logged in: the server is full");
    chosen->carrier->abandon(chosen->owner);
    return true;
}

// ---- Turns -------------------------------------------------------------------------------------

void hub_flush(hub *self) {
    signals_flush_all(&self->service);
    self->time = self->service.now();
    for (session *waiter; (waiter = take_first(self, QUEUE_CHANGED));)
        waiter->carrier->update(waiter->owner);
}

bool hub_has_work(const hub *self) {
    const stage_queue *stages = self->service.stages.queues;
    return self->ready_count > 0 || !TAILQ_EMPTY(&self->queues[QUEUE_CHANGED]) ||
           !TAILQ_EMPTY(&self->service.large_jobs.ended) ||
           !TAILQ_EMPTY(&stages[STAGES_SIGNALLING]) || !TAILQ_EMPTY(&stages[STAGES_STREAMING]);
}

void hub_run(hub *self, double deadline) {
    time_source *now = self->service.now;
    hub_keep_time(self);
    // Streams alternate with sessions, so that a crowd of either kind cannot starve the other.
    do {
        session *waiter = take_ready(self);
        if (waiter && session_run(waiter, fmin(now() + TURN_TIME, deadline)))
            hub_make_ready(waiter);
        stage_set_stream(&self->service.stages);
        job_slots_release_some(&self->service.large_jobs);
        hub_flush(self);
    } while (hub_has_work(self) && now() < deadline);
}
