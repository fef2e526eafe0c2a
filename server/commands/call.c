// What handlers share.
//
// A request's fields are checked against their declared types once, so a handler reads them with
// no checks of its own.
#include "server/commands/call.h"
#include "protocol/suggest.h"
#include "protocol/support/error.h"
#include "server/scene/scene.h"
#include "server/service/versions.h"

#include <assert.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

// ---- Checking ----------------------------------------------------------------------------------

static scened_status refuse_key(const value_type *accepted, const char *name, scened_error *error) {
    suggestion guess = {.typed = name};
    buffer known = {0};
    member_list members = type_members(accepted);
    for (const type_member *each = members.items; each->name; each++) {
        suggestion_consider(&guess, each->name);
        buffer_append_text(&known, known.size ? ", " : "the fields here are ");
        buffer_append_text(&known, each->name);
    }
    scened_status status =
        buffer_text(&known)
            ? suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "field", known.data)
            : FAIL_MEMORY(error);
    buffer_free(&known);
    return status;
}

static const type_member *find_missing(const arguments *args, const value_type *accepted) {
    const type_member *missing = NULL;
    for (const type_member *each = accepted->members; each && each->type && !missing; each++) {
        if (!each->name)
            missing = find_missing(args, each->type);
        else if (each->is_required && !argument(args, each->name))
            missing = each;
    }
    return missing;
}

scened_status arguments_read(arguments *args, const cJSON *object, const value_type *accepted,
                             scened_error *error) {
    *args = (arguments){.object = object};
    for (const cJSON *value = object->child; value; value = value->next) {
        type_member expected;
        if (!type_find_member(accepted, value->string, &expected))
            return refuse_key(accepted, value->string, error);
        const cJSON *first = argument(args, value->string);
        if (first && first != value)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "field \"%s\" is repeated", value->string);
        args->initials |= initial_of(value->string);
        TRY(type_check(expected.type, expected.name, value, error));
        if (expected.row) {
            args->fields |= FIELD_BIT(expected.row - 1);
            args->values[expected.row - 1] = value;
        }
    }
    const type_member *missing = find_missing(args, accepted);
    return missing ? type_refuse(missing->type, missing->name, NULL, error) : SCENED_OK;
}

// ---- Reading -----------------------------------------------------------------------------------

scened_vec3 argument_vec3(const arguments *args, const char *key, double z) {
    const cJSON *value = argument(args, key);
    if (value->type == cJSON_Number)
        return (scened_vec3){value->valuedouble, value->valuedouble, value->valuedouble};
    if (value->type == cJSON_String) {
        int axis = value->valuestring[0] - 'x';
        return (scened_vec3){axis == 0, axis == 1, axis == 2};
    }
    double parts[3] = {0, 0, z};
    json_to_numbers(value, parts, 3);
    return (scened_vec3){parts[0], parts[1], parts[2]};
}

const char **argument_texts(const arguments *args, const char *key, size_t *count) {
    const cJSON *list = argument(args, key), *item;
    const char **texts = calloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *texts);
    *count = 0;
    if (texts)
        cJSON_ArrayForEach (item, list)
            texts[(*count)++] = item->valuestring;
    return texts;
}

// ---- Edits --------------------------------------------------------------------------------------

static scened_status read_caption_text(call *self, const arguments *args, const char *key,
                                       const char **text) {
    const char *given = argument_text(args, key, NULL);
    if (given && strlen(given) > MAX_CAPTION)
        return FAIL(&self->error, SCENED_LIMIT, "\"%s\" is longer than %d bytes", key, MAX_CAPTION);
    *text = *text ? *text : given;
    return SCENED_OK;
}

scened_status call_read_caption(call *self, const arguments *args) {
    TRY(read_caption_text(self, args, "label", &self->caption.label));
    return read_caption_text(self, args, "gesture", &self->caption.gesture);
}

static bool keep_text(const char **text, char **copy) {
    if (!*text)
        return true;
    *text = *copy = strdup(*text);
    return *copy;
}

scened_status call_keep_caption(call *self, kept_caption *kept) {
    return keep_text(&self->caption.label, &kept->label) &&
                   keep_text(&self->caption.gesture, &kept->gesture)
               ? SCENED_OK
               : FAIL_MEMORY(&self->error);
}

void kept_caption_free(kept_caption *kept) {
    free(kept->label);
    free(kept->gesture);
}

scened_status call_end_edit(call *self, scened_status status) {
    editor *author = self->member->editor;
    if (status != SCENED_OK) {
        edit_abort(author);
        return status;
    }
    return call_scene(self, NULL, edit_commit(author, &self->caption));
}

/// Only an edit that has been tried shows whether it is allowed, and how much it removes. So the
/// few that call for a version of the scene before them are rolled back, and made a second time.
scened_status call_make_edit(call *self, edit_work *work, void *data) {
    size_t reply_size = self->reply.size, command_count = self->command_count;
    TRY(call_scene(self, NULL, edit_begin(self->member->editor)));
    scened_status status = work(self, data);
    version_reason reason;
    if (status != SCENED_OK || !self->has_edited || !versions_want_one(self->client, &reason))
        return call_end_edit(self, status);
    edit_abort(self->member->editor);
    versions_take_automatic(self->client, reason);
    self->reply.size = reply_size;
    self->command_count = command_count;
    TRY(call_scene(self, NULL, edit_begin(self->member->editor)));
    return call_end_edit(self, work(self, data));
}

void reply_revision(call *self) {
    scened_id node = edit_subject(self->member->editor);
    scened_node_info info;
    if (editor_keeps_history(self->member->editor) && scened_exists(self->scene, node) &&
        scened_get_info(self->scene, node, &info) == SCENED_OK)
        reply_int(self, "revision", info.revision);
}

// ---- Jobs ---------------------------------------------------------------------------------------

static void wake_caller(job *own) {
    client_wake(((call *)own->owner)->client);
}

void *call_start_job(call *self, size_t size, call_step *first) {
    assert(!self->job && size >= sizeof(job));
    if (!(self->job = calloc(1, size)))
        return NULL;
    self->job->owner = self;
    self->job->home = &self->client->strand->inbox;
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

static job_state judge_visits(call *self, job *own) {
    tour *visited = (tour *)own;
    for (size_t i = 0; i < visited->visits.count; i++) {
        const visit *each = &visited->visits.items[i];
        self->client->has_unsaved_edits |= each->is_unsaved;
        if (each->base.status != SCENED_OK && !visited->is_optional) {
            self->error = each->base.error;
            return JOB_FAILED;
        }
    }
    return self->after_visits ? self->after_visits(self, own) : JOB_DONE;
}

job_state call_visit(call *self, visit_work *work, call_step *next) {
    self->step = judge_visits;
    self->after_visits = next;
    tour_start((tour *)self->job, work);
    if (!job_is_waiting(self->job))
        return judge_visits(self, self->job);
    self->has_edited = false; // The visits wait for the disk by themselves.
    return JOB_WAITING;
}

void visit_await_commit(visit *self) {
    if (self->host->keeper)
        self->awaited = keeper_request(self->host->keeper);
}

static job_state take_reply(call *self, job *own) {
    buffer_free(&self->reply);
    self->reply = ((writing_job *)own)->reply;
    ((writing_job *)own)->reply = (buffer){0};
    return JOB_DONE;
}

job_state call_offload_reply(call *self, job_work *work) {
    buffer_append(&((writing_job *)self->job)->reply, self->reply.data, self->reply.size);
    return call_offload(self, work, take_reply);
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

// ---- Refusals -----------------------------------------------------------------------------------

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
    return call_check_buffered(self, size);
}

scened_status call_check_buffered(call *self, size_t size) {
    if (size > SMALL_MESSAGE && !client_may_buffer(self->client, size))
        return FAIL(&self->error, SCENED_LIMIT,
                    "this client's share of --max-buffered (%zu bytes) is used up; ask for less at "
                    "a time, or again later",
                    self->service->options.max_buffered);
    return SCENED_OK;
}

scened_status call_fail_in_scene(call *self, const char *key) {
    self->error = *scened_scene_error(self->scene);
    return key ? error_add_context(&self->error, "\"%s\"", key) : self->error.code;
}

// ---- Nodes and their fields ---------------------------------------------------------------------

typedef struct named_node {
    const char *name; ///< Part of the request.
    size_t length;
    scened_id node;
} named_node;

static int compare_names(const void *left, const void *right) {
    const named_node *a = left, *b = right;
    if (a->length != b->length)
        return a->length < b->length ? -1 : 1;
    return memcmp(a->name, b->name, a->length);
}

scened_status call_name_node(call *self, const arguments *args, scened_id node) {
    const char *name = argument_text(args, "as", NULL);
    if (!name)
        return SCENED_OK;
    if (!self->is_in_batch)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"as\" works only inside a batch");
    named_node *entry = malloc(sizeof *entry);
    if (!entry)
        return FAIL_MEMORY(&self->error);
    *entry = (named_node){name, strlen(name), node};
    named_node **stored = tsearch(entry, &self->batch_names, compare_names);
    if (stored && *stored == entry)
        return SCENED_OK;
    free(entry);
    if (!stored)
        return FAIL_MEMORY(&self->error);
    return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                "\"as\": this batch has already named a node \"%.64s\"", name);
}

static named_node **find_name(const call *self, const char *name, size_t length) {
    return tfind(&(named_node){.name = name, .length = length}, &self->batch_names, compare_names);
}

/// For a path that begins with "$". A name may hold slashes, so the whole is tried as one first.
scened_status call_find_named(call *self, const char *path, scened_id *node) {
    const char *name = path + 1;
    if (!self->is_in_batch)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "a name such as \"$%.64s\" works only inside a batch", name);
    size_t length = find_name(self, name, strlen(name)) ? strlen(name) : strcspn(name, "/");
    int shown = length < 64 ? (int)length : 64;
    named_node **found = find_name(self, name, length);
    if (!found)
        return FAIL(&self->error, SCENED_NOT_FOUND,
                    "\"$%.*s\" was not named with \"as\" earlier in this batch", shown, name);
    if (!scened_exists(self->scene, (*found)->node))
        return FAIL(&self->error, SCENED_NOT_FOUND, "\"$%.*s\" was removed earlier in this batch",
                    shown, name);
    return call_scene(
        self, NULL,
        path_follow(self->scene, (*found)->node, path, name + length, call_seen_by(self), node));
}

scened_status call_find_node(call *self, const char *key, const cJSON *value, scened_id *node) {
    if (value->type == cJSON_NULL) {
        *node = SCENED_ROOT;
        return SCENED_OK;
    }
    if (value->type == cJSON_Number) {
        if (json_to_uint(value, JSON_ID_LIMIT, node) &&
            scened_can_see(self->scene, *node, call_seen_by(self)))
            return SCENED_OK;
        return FAIL(&self->error, SCENED_NOT_FOUND, "\"%s\": there is no node %.16g", key,
                    value->valuedouble);
    }
    if (value->valuestring[0] != '$')
        return call_scene(
            self, key,
            scened_find_path_seen_by(self->scene, value->valuestring, call_seen_by(self), node));
    if (call_find_named(self, value->valuestring, node) != SCENED_OK)
        return error_add_context(&self->error, "\"%s\"", key);
    return SCENED_OK;
}

scened_status call_node(call *self, const arguments *args, const char *key, scened_id fallback,
                        scened_id *node) {
    const cJSON *value = argument(args, key);
    *node = fallback;
    return value ? call_find_node(self, key, value, node) : SCENED_OK;
}

scened_status call_check_owner(call *self, scened_id node, bool needs_moves) {
    scened_node_info info;
    if (!scened_can_see(self->scene, node, call_seen_by(self)) ||
        scened_get_info(self->scene, node, &info) != SCENED_OK)
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is no node %" PRIu64, node);
    if (info.owner != self->client->id)
        return FAIL(&self->error, SCENED_FORBIDDEN, "this client does not own node %" PRIu64, node);
    if (needs_moves && !info.owner_moves)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "node %" PRIu64 " does not have \"ownerMoves\": send it \"input\"", node);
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
    const cJSON *names = argument(args, "fields"), *name;
    *fields = names ? 0 : fallback;
    cJSON_ArrayForEach (name, names)
        TRY(find_field(name->valuestring, fields, &self->error));
    if (client_is_trusted(self->client))
        return SCENED_OK;
    // A script's error may show its code and its secrets, and a link may lead to a hidden node.
    field_set withheld = *fields & (FIELD_BIT(FIELD_ERRORS) | LINK_FIELDS);
    if (names && withheld)
        return FAIL(&self->error, SCENED_FORBIDDEN, "the field \"%s\" is for editors and admins",
                    field_table[first_field(withheld)].name);
    *fields &= ~withheld;
    return SCENED_OK;
}

scened_status call_json_text(call *self, const cJSON *value, buffer *text) {
    json_write_value(text, value);
    return buffer_text(text) ? SCENED_OK : FAIL_MEMORY(&self->error);
}
