#include "server/session/hub.h"

#include "protocol/parser.h"
#include "server/commands/events.h"
#include "server/commands/task.h"

#include <math.h>

/// The seconds for which one session may run while others wait.
#define TURN_TIME 0.001

/// Copies a list of strings that ends with NULL into one block.
static const char *const *copy_list(const char *const *list) {
    size_t count = 0, text_size = 0;
    for (; list && list[count]; count++)
        text_size += strlen(list[count]) + 1;
    char **copy = calloc(1, (count + 1) * sizeof *copy + text_size);
    char *text = copy ? (char *)(copy + count + 1) : NULL;
    for (size_t i = 0; copy && i < count; i++) {
        copy[i] = text;
        text = mempcpy(text, list[i], strlen(list[i]) + 1);
    }
    return (const char *const *)copy;
}

static void wake_for_job(service *shared, client *waiter) {
    hub *self = (hub *)shared;
    if (waiter)
        hub_enqueue((session *)waiter, QUEUE_READY);
    else
        self->wake(self->owner);
}

scened_status hub_init(hub *self, const scened_server_options *options, time_source *now,
                       errand_runner errands, scened_error *error) {
    service *shared = &self->service;
    *self = (hub){
        .service = {.options = *options,
                    .errands = errands,
                    .wake = wake_for_job,
                    .now = now,
                    .log = {.level = options->log_level,
                            .write = options->log,
                            .user_data = options->user_data}},
    };
    if (options->set_cjson_hooks)
        parser_install_hooks();
    TAILQ_INIT(&shared->clients);
    TAILQ_INIT(&shared->tasks_in_line);
    TAILQ_INIT(&shared->tasks_left_over);
    for (session_queue queue = 0; queue < QUEUE_COUNT; queue++)
        TAILQ_INIT(&self->queues[queue]);
    shared->options.listen = shared->options.assets = shared->options.data = NULL;
    shared->options.allow_origins = copy_list(options->allow_origins);
    shared->options.allow_hosts = copy_list(options->allow_hosts);
    if (!shared->options.allow_origins || !shared->options.allow_hosts)
        return FAIL_MEMORY(error);
    if (options->assets)
        TRY(asset_folder_create(options->assets, options->max_file, &shared->assets, error));
    clip_cache_init(&shared->clips, shared->assets, options->max_file, errands);
    shared->main_stage = stage_create(&shared->options, now, &shared->log, &shared->clips);
    if (!shared->main_stage)
        return FAIL_MEMORY(error);
    events_watch_locks(shared, shared->main_stage);
    return SCENED_OK;
}

static void on_commit(void *owner) {
    hub *self = owner;
    for (session *member = TAILQ_FIRST(&self->queues[QUEUE_HELD]), *next; member; member = next) {
        next = TAILQ_NEXT(member, queues[QUEUE_HELD].link);
        session_on_commit(member);
    }
    self->wake(self->owner);
}

scened_status hub_open_store(hub *self, const char *folder, errand_runner writer,
                             scened_error *error) {
    service *shared = &self->service;
    store_options options = {
        .folder = folder,
        .scene = shared->main_stage->scene,
        .errands = writer,
        .epoch = &shared->epoch,
        .last_client_id = &shared->last_client_id,
        .on_change = on_commit,
        .owner = self,
    };
    return store_open(&options, &shared->store, error);
}

void hub_save(hub *self) {
    if (self->service.store)
        store_advance(self->service.store, self->service.now());
}

double hub_deadline(const hub *self) {
    const service *shared = &self->service;
    return fmin(stage_deadline(shared->main_stage),
                shared->store ? store_deadline(shared->store) : INFINITY);
}

void hub_free(hub *self) {
    service *shared = &self->service;
    for (session *member; (member = (session *)TAILQ_FIRST(&shared->clients));)
        member->carrier->abandon(member->owner);
    while (tasks_clean(shared))
        continue;
    store_close(shared->store);
    shared->store = NULL;
    if (shared->main_stage)
        stage_destroy(shared->main_stage);
    shared->main_stage = NULL;
    clip_cache_free(&shared->clips);
    asset_folder_destroy(shared->assets);
    free((void *)shared->options.allow_origins);
    free((void *)shared->options.allow_hosts);
    logger_flush(&shared->log);
}

void hub_enqueue(session *member, session_queue queue) {
    hub *self = member->hub;
    if (member->queues[queue].is_in)
        return;
    if (TAILQ_EMPTY(&self->queues[queue]))
        self->wake(self->owner);
    member->queues[queue].is_in = true;
    TAILQ_INSERT_TAIL(&self->queues[queue], member, queues[queue].link);
}

void hub_dequeue(session *member, session_queue queue) {
    if (!member->queues[queue].is_in)
        return;
    member->queues[queue].is_in = false;
    TAILQ_REMOVE(&member->hub->queues[queue], member, queues[queue].link);
}

static session *take_first(hub *self, session_queue queue) {
    session *first = TAILQ_FIRST(&self->queues[queue]);
    if (first)
        hub_dequeue(first, queue);
    return first;
}

void hub_flush(hub *self) {
    self->time = self->service.now();
    for (session *member; (member = take_first(self, QUEUE_CHANGED));)
        member->carrier->update(member->owner);
}

bool hub_has_work(const hub *self) {
    return !TAILQ_EMPTY(&self->queues[QUEUE_READY]) || !TAILQ_EMPTY(&self->queues[QUEUE_CHANGED]) ||
           !TAILQ_EMPTY(&self->service.tasks_left_over) ||
           stream_has_work(self->service.main_stage->frames);
}

void hub_run(hub *self, double deadline) {
    time_source *now = self->service.now;
    stream *frames = self->service.main_stage->frames;
    // Streams alternate with sessions, so that neither a crowd of one kind starves the other.
    do {
        session *member = take_first(self, QUEUE_READY);
        if (member && session_run(member, fmin(now() + TURN_TIME, deadline)))
            hub_enqueue(member, QUEUE_READY);
        if (stream_has_work(frames))
            stream_work(frames);
        tasks_clean(&self->service);
        hub_flush(self);
    } while (hub_has_work(self) && now() < deadline);
}
