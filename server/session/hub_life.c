// Starting and stopping a hub, with all the parts of its service.
#include "server/session/hub.h"

#include "protocol/parser.h"
#include "server/commands/gate.h"
#include "server/commands/scenes.h"
#include "server/commands/task.h"
#include "server/scripts/scripts.h"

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
        hub_make_ready((session *)waiter);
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
    shares_init(&shared->shares, options);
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
    asset_folder_options sharing = {options->max_file, options->is_assets_implied,
                                    options->allow_upload};
    if (options->assets)
        TRY(asset_folder_create(options->assets, sharing, &shared->assets, error));
    asset_folder_withhold(shared->assets, options->data, DATABASE_FILE);
    asset_folder_withhold(shared->assets, options->data, RECEIPT_FILE);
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
    shares_free(&shared->shares);
    file_cache_free(&shared->files);
    asset_folder_destroy(shared->assets);
    free((void *)shared->options.allow_origins);
    free((void *)shared->options.allow_hosts);
    logger_flush(&shared->log);
}
