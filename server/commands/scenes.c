// Commands about a server's scenes as wholes: making, listing, entering, dropping and backing up.
#include "server/commands/table.h"
#include "server/scene/scene.h"
#include "server/service/messages.h"

static scened_status find_scene(call *self, const arguments *args, stage **found) {
    return stage_set_find_for(&self->service->stages, self->client->rights,
                              argument_text(args, "scene", NULL), found, &self->error);
}

static scened_status run_create_scene(call *self, const arguments *args) {
    const char *name = argument_text(args, "scene", NULL);
    TRY(grant_check_scene(self->client->rights, name, &self->error));
    stage *made;
    TRY(stage_create(self->service, name, &made, &self->error));
    made->scene->admits_guests = argument_bool(args, "guests", false);
    scened_status status = argument(args, "file") || argument(args, "document")
                               ? load_start(self, args, made, SCENED_NO_NODE)
                               : stage_open(made, &self->error);
    stage_release(made);
    return status;
}

static scened_status run_set_scene(call *self, const arguments *args) {
    stage *found;
    TRY(find_scene(self, args, &found));
    bool is_open = argument_bool(args, "guests", stage_admits_guests(found));
    if (found == self->service->stages.main && !is_open)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "the scene \"" MAIN_SCENE_NAME "\" cannot be closed to guests: run without "
                    "--guests, or keep what is private in another scene");
    stage_allow_guests(found, is_open);
    return SCENED_OK;
}

static scened_status run_drop_scene(call *self, const arguments *args) {
    stage *found;
    TRY(find_scene(self, args, &found));
    return stage_drop(found, &self->error);
}

static scened_status run_use(call *self, const arguments *args) {
    client *sender = self->client;
    stage *found;
    TRY(find_scene(self, args, &found));
    if (found->serial)
        reply_int(self, "sceneSerial", found->serial);
    TRY(call_check_reply(self, strlen("}")));
    editor *author = editor_create(found->editing, sender->id, sender);
    if (!author)
        return FAIL_MEMORY(&self->error);
    messages_flush(sender);
    client_leave(sender);
    client_enter(sender, found, author);
    return SCENED_OK;
}

static scened_status run_scenes(call *self, const arguments *args) {
    const grant *rights = self->client->rights;
    reply_open(self, "scenes", '[');
    STAGES_EACH (each, &self->service->stages) {
        if (!stage_is_open_to(each, rights))
            continue;
        json_write_separator(&self->reply);
        json_write_string(&self->reply, each->name);
    }
    reply_close(self, ']');
    if (!argument_bool(args, "detail", false))
        return SCENED_OK;
    reply_open(self, "details", '[');
    STAGES_EACH (each, &self->service->stages) {
        if (!stage_is_open_to(each, rights))
            continue;
        reply_open(self, NULL, '{');
        reply_text(self, "scene", each->name);
        reply_int(self, "clients", each->member_count);
        reply_bool(self, "paused", scened_is_paused(each->scene));
        if (self->service->options.guests)
            reply_bool(self, "guests", stage_admits_guests(each));
        reply_close(self, '}');
    }
    reply_close(self, ']');
    return SCENED_OK;
}

// ---- backup ------------------------------------------------------------------------------------

typedef struct backup_job {
    job base;
    service *service;
    backup copy;
} backup_job;

static bool release_backup(job *own) {
    ((backup_job *)own)->service->is_backing_up = false;
    return true;
}

static scened_status write_copy(job *own, scened_error *error) {
    return backup_write(&((backup_job *)own)->copy, ((backup_job *)own)->service->store,
                        &own->is_ended, error);
}

static job_state report(call *self, job *own) {
    const backup *copy = &((backup_job *)own)->copy;
    reply_text(self, "file", copy->file);
    reply_int(self, "bytes", copy->size);
    return JOB_DONE;
}

static job_state await_commit(call *self, job *own) {
    (void)own;
    if (!store_is_saved(self->service->store, self->client->awaited))
        return JOB_WAITING;
    return call_offload(self, write_copy, report);
}

static scened_status run_backup(call *self, const arguments *args) {
    service *shared = self->service;
    backup copy;
    TRY(backup_plan(&copy, argument_text(args, "name", NULL), &self->error));
    if (!shared->store)
        return FAIL(&self->error, SCENED_CONFLICT,
                    "there is nothing to back up: the server was started without --data");
    if (shared->is_backing_up)
        return FAIL(&self->error, SCENED_CONFLICT, "another backup is under way");
    TRY(store_check(shared->store, &self->error));
    backup_job *own = call_start_large_job(self, sizeof *own, await_commit, release_backup);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->service = shared;
    own->copy = copy;
    shared->is_backing_up = true;
    self->client->awaited = store_request_all(shared->store);
    return SCENED_OK;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type scene_details_type = {MEMBERS(
    HAS("scene", &type_text, NULL),
    HAS("clients", &type_count, NULL),
    HAS("paused", &type_bool, NULL),
    MAY_HAVE("guests", &type_bool, "With `--guests`."))};

const command scene_commands[] = {
    {"scenes", run_scenes, VIEWER, ANYWHERE,
     "Lists the scenes that this client may use.",
     TAKES(MAY_HAVE("detail", &type_bool, "Also give `details`.")),
     REPLIES(HAS("scenes", &type_texts, "Oldest first."),
             MAY_HAVE("details", LIST_OF(&scene_details_type), "With `detail`."))},

    {"use", run_use, VIEWER, ANYWHERE | MESSAGES_OTHERS,
     "Goes to a scene. That ends the subscription, the locks, the history and the presence.",
     TAKES(HAS("scene", &type_text, "Its name.")),
     REPLIES(MAY_HAVE("sceneSerial", &type_count, "For any scene but `main`, to tell scenes of one name apart."))},

    {"createScene", run_create_scene, ADMIN, EDITS | ANYWHERE,
     "Makes a scene with a tree and a clock of its own.",
     TAKES(HAS("scene", &type_text, "Any text that no other scene has."),
           MAY_HAVE("guests", &type_bool, "Whether guests may see and enter it. Default: false."),
           MAY_HAVE("file", &type_text, "Start with this under the root, as `load` would put it."),
           MAY_HAVE("document", &type_object, "What `export` gave, in place of `file`.")),
     REPLIES(MAY_HAVE("node", &type_node_id, "The node that holds the file, or the root for a whole scene that was saved."),
             MAY_HAVE("warnings", &type_texts, "As for `load`."))},

    {"setScene", run_set_scene, ADMIN, EDITS | ANYWHERE,
     "Opens a scene to guests, or closes it to them and puts out those who are inside.",
     TAKES(HAS("scene", &type_text, "Its name."),
           MAY_HAVE("guests", &type_bool, "Whether guests may see and enter it. They always may enter `main`."))},

    {"dropScene", run_drop_scene, ADMIN, EDITS | ANYWHERE,
     "Destroys a scene, with what is stored of it.",
     TAKES(HAS("scene", &type_text, "Any but `main`."))},

    {"backup", run_backup, ADMIN, WHOLE_SERVER,
     "Copies what `--data` holds into its folder `backups`, while edits go on.",
     TAKES(MAY_HAVE("name", &type_text, "Letters, digits, `-`, `_` and `.`. Default: the time in UTC.")),
     REPLIES(HAS("file", &type_text, "Its path within the `--data` folder."),
             HAS("bytes", &type_count, NULL))},

    {0},
};
// clang-format on
