// Starting and stopping a hub, with all the parts of its service.
#include "server/session/hub.h"

#include "protocol/parser.h"
#include "server/scripts/scripts.h"
#include "server/service/login.h"

static void wake_for_job(service *shared, client *waiter) {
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
    static const service_hooks hooks = {wake_for_job, sizeof(scripted_stage), load_scripts,
                                        free_scripts};
    *self = (hub){0};
    for (session_queue queue = 0; queue < QUEUE_COUNT; queue++)
        TAILQ_INIT(&self->queues[queue]);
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
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service)) {
        client_listen(each, 0);
        client_dismiss(each, REASON_STOPPING, NULL);
    }
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service))
        session_run((session *)each, 0);
    hub_flush(self);
}

void hub_free(hub *self) {
    service *shared = &self->service;
    for (session *member; (member = (session *)TAILQ_FIRST(&shared->clients));)
        member->carrier->abandon(member->owner);
    service_free(shared);
    script_folder_close(self->scripts);
}
