#include "server/commands/call.h"

#include "protocol/suggest.h"
#include "server/commands/batch.h"

#include <assert.h>

static scened_status read_caption_text(call *self, const arguments *args, request_key key,
                                       const char **text) {
    const char *given = argument_text(args, key, NULL);
    if (given && strlen(given) > MAX_CAPTION)
        return FAIL(&self->error, SCENED_LIMIT, "\"%s\" is longer than %d bytes", key_names[key],
                    MAX_CAPTION);
    *text = *text ? *text : given;
    return SCENED_OK;
}

scened_status call_read_caption(call *self, const arguments *args) {
    TRY(read_caption_text(self, args, KEY_LABEL, &self->caption.label));
    return read_caption_text(self, args, KEY_GESTURE, &self->caption.gesture);
}

scened_status call_end_edit(call *self, scened_status status) {
    editor *author = self->member->editor;
    if (status != SCENED_OK) {
        edit_abort(author);
        return status;
    }
    return call_scene(self, KEY_NONE, edit_commit(author, &self->caption));
}

void reply_revision(call *self) {
    scened_id node = edit_subject(self->member->editor);
    scened_node_info info;
    if (editor_keeps_history(self->member->editor) && scened_exists(self->scene, node) &&
        scened_get_info(self->scene, node, &info) == SCENED_OK)
        reply_int(self, "revision", info.revision);
}

static void wake_caller(job *own) {
    client_wake(((call *)own->owner)->client);
}

void *call_start_job(call *self, size_t size, call_step *first) {
    assert(!self->job && size >= sizeof(job));
    if (!(self->job = calloc(1, size)))
        return NULL;
    self->job->owner = self;
    self->job->on_ready = wake_caller;
    self->step = first;
    return self->job;
}

void *call_start_large_job(call *self, size_t size, call_step *first, job_release *release) {
    if (!call_start_job(self, size, first))
        return NULL;
    self->job->release = release;
    job_request_slot(self->job, &self->service->large_jobs);
    return self->job;
}

job_state call_offload(call *self, job_work *work, call_step *next) {
    self->step = next;
    job_offload(self->job, &self->service->workers, work);
    return JOB_WAITING;
}

job_state call_step_job(call *self) {
    if (job_is_waiting(self->job))
        return JOB_WAITING;
    if (self->job->status == SCENED_OK)
        return self->step(self, self->job);
    self->error = self->job->error;
    return JOB_FAILED;
}

void call_end_job(call *self) {
    if (!self->job)
        return;
    buffer_free(&self->scratch);
    job_end(self->job);
    self->job = NULL;
}

scened_status call_check_reply(call *self, size_t extra) {
    const scened_server_options *options = &self->service->options;
    size_t size = self->reply.size + extra;
    if (self->reply.failed)
        return FAIL_MEMORY(&self->error);
    if (size > options->max_reply)
        return FAIL(
            &self->error, SCENED_LIMIT,
            "the reply would be longer than --max-reply (%zu bytes); ask for less at a time",
            options->max_reply);
    if (size > SMALL_MESSAGE && !client_may_buffer(self->client, size))
        return FAIL(&self->error, SCENED_LIMIT,
                    "this client's share of --max-buffered (%zu bytes) is used up; ask for less at "
                    "a time, or again later",
                    options->max_buffered);
    return SCENED_OK;
}

scened_status call_fail_in_scene(call *self, request_key key) {
    self->error = *scened_scene_error(self->scene);
    return key ? error_add_context(&self->error, "\"%s\"", key_names[key]) : self->error.code;
}

scened_status call_node(call *self, const arguments *args, request_key key, scened_id fallback,
                        scened_id *node) {
    const cJSON *value = args->at[key];
    if (!value || value->type == cJSON_NULL) {
        *node = value ? SCENED_ROOT : fallback;
        return SCENED_OK;
    }
    if (value->type == cJSON_Number) {
        if (json_to_uint(value, JSON_ID_LIMIT, node) &&
            scened_can_see(self->scene, *node, call_onlooker(self)))
            return SCENED_OK;
        return FAIL(&self->error, SCENED_NOT_FOUND, "\"%s\": there is no node %.16g",
                    key_names[key], value->valuedouble);
    }
    if (value->valuestring[0] != '$')
        return call_scene(
            self, key,
            scened_find_path_seen_by(self->scene, value->valuestring, call_onlooker(self), node));
    if (batch_find_name(self, value->valuestring + 1, node) != SCENED_OK)
        return error_add_context(&self->error, "\"%s\"", key_names[key]);
    return SCENED_OK;
}

static scened_status find_field(const char *name, field_set *fields, scened_error *error) {
    if (field_named(name) < FIELD_COUNT) {
        *fields |= FIELD_BIT(field_named(name));
        return SCENED_OK;
    }
    suggestion guess = {.typed = name};
    for (node_field field = 0; field < FIELD_COUNT; field++)
        suggestion_consider(&guess, field_table[field].name);
    suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "node field", "\"get\" shows them all");
    return error_add_context(error, "\"fields\"");
}

scened_status call_fields(call *self, const arguments *args, field_set fallback,
                          field_set *fields) {
    *fields = args->at[KEY_FIELDS] ? 0 : fallback;
    const cJSON *name;
    cJSON_ArrayForEach (name, args->at[KEY_FIELDS])
        TRY(find_field(name->valuestring, fields, &self->error));
    if (client_is_trusted(self->client))
        return SCENED_OK;
    // A script's error may show its code and its secrets.
    if (args->at[KEY_FIELDS] && *fields & FIELD_BIT(FIELD_ERRORS))
        return FAIL(&self->error, SCENED_FORBIDDEN, "\"errors\" are for editors and admins");
    *fields &= ~FIELD_BIT(FIELD_ERRORS);
    return SCENED_OK;
}

scened_status call_json_text(call *self, const cJSON *value, buffer *text) {
    json_write_value(text, value);
    return buffer_text(text) ? SCENED_OK : FAIL_MEMORY(&self->error);
}
