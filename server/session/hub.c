#include "server/session/hub.h"

#include "protocol/parser.h"
#include "server/commands/gate.h"
#include "server/commands/scenes.h"
#include "server/commands/signals.h"
#include "server/commands/task.h"
#include "server/scripts/scripts.h"

#include <math.h>

/// The seconds for which one session may run while others wait.
#define TURN_TIME 0.001

/// The seconds between two looks at the sessions that have been slowed.
#define SLOWED_GRAIN 0.005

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

static bool teach_scripts(service *shared, stage *taught) {
    if (taught->scripts)
        scripts_refresh(taught->scripts);
    else if (shared->scripts)
        taught->scripts = scripts_create(shared, taught);
    taught->destroy_scripts = scripts_destroy;
    return taught->scripts || !shared->scripts;
}

/// For the main scene and stored ones, neither of which the store needs to be told of.
static scened_status open_scene(service *shared, const char *name, stage **made,
                                scened_error *error) {
    TRY(scenes_prepare(shared, name, made, error));
    stage_open(*made);
    stage_release(*made);
    return SCENED_OK;
}

scened_status hub_init(hub *self, const scened_server_options *options, time_source *now,
                       errand_runner errands, scened_error *error) {
    service *shared = &self->service;
    *self = (hub){
        .service = {.options = *options,
                    .errands = errands,
                    .wake = wake_for_job,
                    .teach_scripts = teach_scripts,
                    .now = now,
                    .log = {.level = options->log_level,
                            .format = options->log_format,
                            .write = options->log,
                            .user_data = options->user_data}},
    };
    if (options->set_cjson_hooks)
        parser_install_hooks();
    shared->stages = (stage_set){
        .options = &shared->options, .now = now, .log = &shared->log, .files = &shared->files};
    stage_set_init(&shared->stages);
    TAILQ_INIT(&shared->clients);
    TAILQ_INIT(&shared->tasks_in_line);
    TAILQ_INIT(&shared->tasks_left_over);
    for (session_queue queue = 0; queue < QUEUE_COUNT; queue++)
        TAILQ_INIT(&self->queues[queue]);
    shared->options.scripts = shared->options.listen = shared->options.assets =
        shared->options.data = shared->options.tokens = shared->options.tls_cert =
            shared->options.tls_key = NULL;
    shared->options.allow_origins = copy_list(options->allow_origins);
    shared->options.allow_hosts = copy_list(options->allow_hosts);
    if (!shared->options.allow_origins || !shared->options.allow_hosts)
        return FAIL_MEMORY(error);
    if (options->assets)
        TRY(asset_folder_create(options->assets, options->max_file, &shared->assets, error));
    asset_folder_withhold(shared->assets, options->data, DATABASE_FILE);
    asset_folder_withhold(shared->assets, options->data, "backups");
    asset_folder_withhold(shared->assets, options->tokens, NULL);
    asset_folder_withhold(shared->assets, options->tls_key, NULL);
    file_cache_init(&shared->files, shared->assets, options->max_file, errands);
    if (options->scripts)
        TRY(script_folder_open(options->scripts, &shared->log, &shared->scripts, error));
    TRY(gate_init(shared, options->tokens, error));
    TRY(open_scene(shared, MAIN_SCENE_NAME, &shared->stages.main, error));
    shared->stages.main->is_pinned = true;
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

static scened_status restore_scene(void *owner, const char *name, scened_scene **scene,
                                   scened_error *error) {
    stage *made;
    TRY(open_scene(owner, name, &made, error));
    *scene = made->scene;
    return SCENED_OK;
}

static scened_status restore_token(void *owner, const token_row *row, scened_error *error) {
    return gate_restore_token(owner, row, error);
}

scened_status hub_open_store(hub *self, const char *folder, errand_runner writer,
                             scened_error *error) {
    service *shared = &self->service;
    store_options options = {
        .folder = folder,
        .scene = shared->stages.main->scene,
        .errands = writer,
        .now = shared->now,
        .commit_time = &shared->counters.commit_time,
        .epoch = &shared->epoch,
        .last_client_id = &shared->last_client_id,
        .secret = &shared->gate.keys.secret,
        .make_scene = restore_scene,
        .take_token = restore_token,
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
    const session *overdue = TAILQ_FIRST(&self->queues[QUEUE_TIMED]);
    double deadline = fmin(stage_set_deadline(&shared->stages), gate_deadline(shared));
    if (shared->scripts)
        deadline = fmin(deadline, script_folder_deadline(shared->scripts));
    if (overdue)
        deadline = fmin(deadline, overdue->deadline);
    if (!TAILQ_EMPTY(&self->queues[QUEUE_SLOWED]))
        deadline = fmin(deadline, self->next_slowed_check);
    return shared->store ? fmin(deadline, store_deadline(shared->store)) : deadline;
}

void hub_keep_time(hub *self) {
    double now = self->service.now();
    gate_expire(&self->service);
    if (self->service.scripts && script_folder_poll(self->service.scripts, now)) {
        STAGES_EACH (each, &self->service.stages)
            scripts_refresh(each->scripts);
    }
    for (session *first;
         (first = TAILQ_FIRST(&self->queues[QUEUE_TIMED])) && first->deadline <= now;) {
        hub_dequeue(first, QUEUE_TIMED);
        session_on_deadline(first);
    }
    if (now < self->next_slowed_check)
        return;
    self->next_slowed_check = now + SLOWED_GRAIN;
    for (session *each = TAILQ_FIRST(&self->queues[QUEUE_SLOWED]), *next; each; each = next) {
        next = TAILQ_NEXT(each, queues[QUEUE_SLOWED].link);
        if (session_ready_at(each) <= now) {
            hub_dequeue(each, QUEUE_SLOWED);
            hub_enqueue(each, QUEUE_READY);
        }
    }
}

void hub_stop(hub *self) {
    service *shared = &self->service;
    if (TAILQ_EMPTY(&shared->clients))
        return;
    // If it fails, those who waited are cut off unanswered, as after any other commit.
    if (shared->store)
        store_wait(shared->store, store_request_all(shared->store), NULL);
    // Nobody needs the news that each of the others has left, which would grow as a square.
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service)) {
        client_listen(shared, each, 0);
        client_dismiss(shared, each, REASON_STOPPING, NULL);
    }
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service))
        session_run((session *)each, 0);
    hub_flush(self);
}

void hub_free(hub *self) {
    service *shared = &self->service;
    for (session *member; (member = (session *)TAILQ_FIRST(&shared->clients));)
        member->carrier->abandon(member->owner);
    while (tasks_clean(shared))
        continue;
    store_close(shared->store);
    shared->store = NULL;
    stage_set_free(&shared->stages);
    script_folder_close(shared->scripts);
    gate_free(shared);
    file_cache_free(&shared->files);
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
    signals_flush(&self->service);
    self->time = self->service.now();
    for (session *member; (member = take_first(self, QUEUE_CHANGED));)
        member->carrier->update(member->owner);
}

bool hub_has_work(const hub *self) {
    return !TAILQ_EMPTY(&self->queues[QUEUE_READY]) || !TAILQ_EMPTY(&self->queues[QUEUE_CHANGED]) ||
           !TAILQ_EMPTY(&self->service.tasks_left_over) ||
           !LIST_EMPTY(&self->service.signals.due) || stage_set_is_streaming(&self->service.stages);
}

void hub_run(hub *self, double deadline) {
    time_source *now = self->service.now;
    hub_keep_time(self);
    // Streams alternate with sessions, so that neither a crowd of one kind starves the other.
    do {
        session *member = take_first(self, QUEUE_READY);
        if (member && session_run(member, fmin(now() + TURN_TIME, deadline)))
            hub_enqueue(member, QUEUE_READY);
        stage_set_stream(&self->service.stages);
        tasks_clean(&self->service);
        hub_flush(self);
    } while (hub_has_work(self) && now() < deadline);
}
