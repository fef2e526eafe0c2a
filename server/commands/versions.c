// Commands that save, list, restore and delete the versions of the client's scene.
//
// Each first waits for the drafts that are under way, so it knows of every version that an earlier
// command has caused. A restore reads its version on a worker. It then takes an image of the
// present and makes its edit in one turn, so no other edit can fall between the two.
#include "server/service/versions.h"
#include "server/commands/table.h"

#include <sys/param.h>

static const char *const reason_names[VERSION_REASONS + 1] = {
    [VERSION_SAVED] = "saved",
    [VERSION_EDITING] = "editing",
    [VERSION_REMOVAL] = "removal",
    [VERSION_RESTORE] = "restore",
};

typedef struct version_job {
    job base;
    stage *stage; ///< Held, since `past` may come to share parts with its scene.
    draft_wait wait;
    call_step *after_wait;
    uint64_t number;      ///< Of the version that it is about.
    version_draft *draft; ///< Of the present, until it is submitted.
    size_t count;         ///< Of the scene's nodes, when the draft was made.
    blob *bytes;          ///< Of the version to restore,
    scene_image past;     ///< and what they hold.
    char *label;          ///< For the call's caption, which outlasts the request.
} version_job;

static bool release_version_job(job *base) {
    version_job *own = (version_job *)base;
    draft_wait_cancel(&own->wait);
    draft_discard(own->draft);
    own->draft = NULL;
    if (!image_free_some(&own->past))
        return false;
    blob_release(own->bytes);
    free(own->label);
    stage_release(own->stage);
    return true;
}

static job_state go_on_waiting(call *self, job *base) {
    version_job *own = (version_job *)base;
    return own->wait.waiter ? JOB_WAITING : own->after_wait(self, base);
}

/// A step returns what this returns, as it does for the next.
static job_state wait_for(call *self, version_job *own, call_step *next) {
    own->after_wait = next;
    self->step = go_on_waiting;
    return go_on_waiting(self, &own->base);
}

static job_state after_drafts(call *self, version_job *own, call_step *next) {
    draft_wait_begin(&own->wait, self->client);
    return wait_for(self, own, next);
}

static job_state wait_first(call *self, job *base) {
    return after_drafts(self, (version_job *)base, ((version_job *)base)->after_wait);
}

/// NULL if memory ran out.
static version_job *start(call *self, const arguments *args, call_step *first) {
    version_job *own = call_start_large_job(self, sizeof *own, wait_first, release_version_job);
    if (!own)
        return NULL;
    own->stage = stage_hold(self->member->stage);
    own->after_wait = first;
    own->number = argument_count(args, "version", 0);
    return own;
}

static scened_status prepare_draft(job *base, scened_error *error) {
    version_job *own = (version_job *)base;
    return image_prepare(draft_image(own->draft), own->count) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status take_present(call *self, version_job *own) {
    TRY(call_scene(self, NULL, scene_check_at_rest(self->scene)));
    return image_take_scene(draft_image(own->draft), self->scene) ? SCENED_OK
                                                                  : FAIL_MEMORY(&self->error);
}

/// `own->wait.outcome` then tells `next` how it has ended.
static job_state submit(call *self, version_job *own, call_step *next) {
    draft_submit(own->draft, &own->wait, self->client);
    own->draft = NULL;
    return wait_for(self, own, next);
}

// ---- saveVersion -------------------------------------------------------------------------------

static job_state report_saved(call *self, job *base) {
    version_job *own = (version_job *)base;
    self->error = own->wait.outcome;
    reply_int(self, "version", own->wait.number);
    return self->error.code == SCENED_OK ? JOB_DONE : JOB_FAILED;
}

static job_state save(call *self, job *base) {
    version_job *own = (version_job *)base;
    if (own->stage->drafts.count == MAX_DRAFTS)
        return after_drafts(self, own, save);
    return take_present(self, own) == SCENED_OK ? submit(self, own, report_saved) : JOB_FAILED;
}

static job_state send_to_prepare(call *self, job *base) {
    (void)base;
    return call_offload(self, prepare_draft, save);
}

static scened_status run_save_version(call *self, const arguments *args) {
    const char *name = argument_text(args, "name", NULL);
    if (!*name)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"name\" must not be empty");
    TRY(call_scene(self, NULL, scene_check_text(self->scene, "name", name)));
    version_job *own = start(self, args, send_to_prepare);
    if (!own || !(own->draft = draft_create(self->client, VERSION_SAVED, name)))
        return FAIL_MEMORY(&self->error);
    own->count = self->scene->nodes_alive;
    return SCENED_OK;
}

// ---- versions and deleteVersion ----------------------------------------------------------------

static job_state list_versions(call *self, job *base) {
    (void)base;
    const version_list *listed = &self->scene->versions;
    reply_open(self, "versions", '[');
    for (size_t i = listed->all.count; i-- > 0;) {
        const version_facts *each = &listed->all.items[i]->facts;
        reply_open(self, NULL, '{');
        reply_int(self, "version", each->number);
        reply_text(self, "name", each->name);
        reply_number(self, "time", each->time);
        reply_int(self, "client", each->client);
        reply_text(self, "clientName", each->client_name);
        reply_text(self, "reason", reason_names[each->reason]);
        reply_int(self, "nodes", each->node_count);
        reply_close(self, '}');
    }
    reply_close(self, ']');
    // A crash must not take back a version that a client has seen, or its number would come again.
    keeper *disk = self->client->strand->keeper;
    ticket latest = self->member->stage->drafts.awaited;
    if (disk && !keeper_is_saved(disk, latest) &&
        store_check(self->service->store, NULL) == SCENED_OK)
        self->client->awaited = MAX(self->client->awaited, latest);
    return JOB_DONE;
}

static scened_status run_versions(call *self, const arguments *args) {
    if (self->member->stage->drafts.count > 0)
        return start(self, args, list_versions) ? SCENED_OK : FAIL_MEMORY(&self->error);
    list_versions(self, NULL);
    return SCENED_OK;
}

static job_state delete_version(call *self, job *base) {
    version_job *own = (version_job *)base;
    scene_version *found;
    if (versions_find(own->stage, own->number, &found, &self->error) != SCENED_OK)
        return JOB_FAILED;
    version_list_remove(&self->scene->versions, own->number);
    return JOB_DONE;
}

static scened_status run_delete_version(call *self, const arguments *args) {
    return start(self, args, delete_version) ? SCENED_OK : FAIL_MEMORY(&self->error);
}

// ---- restoreVersion ----------------------------------------------------------------------------

static job_state report_restored(call *self, job *base) {
    version_job *own = (version_job *)base;
    if (own->wait.outcome.code == SCENED_OK)
        reply_int(self, "saved", own->wait.number);
    return JOB_DONE;
}

static scened_status make_edit(call *self, version_job *own) {
    editor *author = self->member->editor;
    const scene_image *present = draft_image(own->draft);
    const blob_store *blobs = &self->service->blobs;
    TRY(take_present(self, own));
    // It is written after the edit, which would be too late to refuse.
    if (blobs->size + image_size(present) > blobs->max_size)
        return FAIL(&self->error, SCENED_LIMIT,
                    "--max-content (%zu bytes) has no room to keep the scene as it is now",
                    blobs->max_size);
    TRY(call_scene(self, NULL, edit_begin(author)));
    edit_next_command(author);
    return call_end_edit(self, call_scene(self, NULL, edit_restore(author, &own->past, present)));
}

static job_state restore(call *self, job *base) {
    version_job *own = (version_job *)base;
    if (own->stage->drafts.count == MAX_DRAFTS)
        return after_drafts(self, own, restore);
    return make_edit(self, own) == SCENED_OK ? submit(self, own, report_restored) : JOB_FAILED;
}

static scened_status read_past(job *base, scened_error *error) {
    version_job *own = (version_job *)base;
    TRY(versions_read(own->bytes, own->number, own->stage->options, &own->past, error));
    return prepare_draft(base, error);
}

static job_state send_to_read(call *self, job *base) {
    version_job *own = (version_job *)base;
    scene_version *found;
    if (versions_find(own->stage, own->number, &found, &self->error) != SCENED_OK)
        return JOB_FAILED;
    own->bytes = blob_hold(found->image);
    own->count = self->scene->nodes_alive;
    return call_offload(self, read_past, restore);
}

static scened_status run_restore_version(call *self, const arguments *args) {
    const char *label = self->caption.label;
    version_job *own = start(self, args, send_to_read);
    if (!own || !(own->draft = draft_create(self->client, VERSION_RESTORE, NULL)) ||
        (label && !(self->caption.label = own->label = strdup(label))))
        return FAIL_MEMORY(&self->error);
    return SCENED_OK;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type version_type = {.name = "Version", MEMBERS(
    HAS("version", &type_count, "Its number, which no other version of the scene has had."),
    HAS("name", OR_NULL(&type_text), "Null for an automatic one."),
    HAS("time", &type_number, "In seconds since 1970."),
    HAS("client", &type_client, "Who saved it, or made the edit that it came before."),
    HAS("clientName", OR_NULL(&type_text), "The name that this client had given in `hello`."),
    HAS("reason", TYPE(KIND_CHOICE, "VersionReason", .choices = reason_names), "Why it was taken."),
    HAS("nodes", &type_count, "How many it has."))};

const command version_commands[] = {
    {"saveVersion", run_save_version, EDITOR, EDITS,
     "Keeps the scene as it is now, until that version is deleted.",
     TAKES(HAS("name", &type_text, "Any text. It need not be unique.")),
     REPLIES(HAS("version", &type_count, "Its number."))},

    {"versions", run_versions, EDITOR, 0,
     "Lists the scene's versions.",
     REPLIES(HAS("versions", LIST_OF(&version_type), "Newest first."))},

    {"restoreVersion", run_restore_version, EDITOR, EDITS,
     "Makes the nodes and the camera as they were, ids and behaviors' state included, as one edit.",
     TAKES(HAS("version", &type_count, "Its number."),
           MAY_HAVE("label", &type_text, "What `history` calls the step.")),
     REPLIES(MAY_HAVE("saved", &type_count, "An automatic version of the scene as it was just before, unless memory ran out."))},

    {"deleteVersion", run_delete_version, EDITOR, EDITS,
     "Deletes a version for good.",
     TAKES(HAS("version", &type_count, "Its number."))},

    {0},
};
// clang-format on
