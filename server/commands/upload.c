#include "server/commands/upload.h"

#include "protocol/base64.h"
#include "server/assets/arrival.h"
#include "server/commands/table.h"
#include "server/commands/task.h"

#include <inttypes.h>

/// It belongs to its client between parts, and to a part's task meanwhile.
typedef struct upload {
    errand cleanup; ///< First, so that the errand is the upload.
    service *service;
    arrival file;
    uint64_t promised_before; ///< To the uploads that were under way when this one began.
} upload;

static void release(upload *self) {
    self->service->uploading -= self->file.size;
    free(self);
}

static void close_away(errand *cleanup) {
    arrival_close(&((upload *)cleanup)->file);
}

static void on_closed(errand *cleanup) {
    release((upload *)cleanup);
}

static void discard(service *shared, upload *self) {
    if (self && self->file.top < 0) {
        release(self);
    } else if (self) {
        self->cleanup = (errand){.work = close_away, .done = on_closed};
        shared->errands.start(shared->errands.owner, &self->cleanup);
    }
}

void upload_abandon(service *shared, client *sender) {
    discard(shared, sender->upload);
    sender->upload = NULL;
}

// ---- One part ----------------------------------------------------------------------------------

typedef struct part_task {
    task base;
    upload *whole;
    buffer text;
} part_task;

static bool clean_part(task *base) {
    part_task *own = (part_task *)base;
    discard(base->service, own->whole);
    buffer_free(&own->text);
    return true;
}

static scened_status store_part(part_task *own, buffer *bytes, scened_error *error) {
    arrival *file = &own->whole->file;
    if (!base64_decode(bytes, own->text.data, own->text.size))
        return bytes->failed ? FAIL_MEMORY(error)
                             : FAIL(error, SCENED_INVALID_ARGUMENT, "\"data\" is not base64");
    if (file->received == 0)
        TRY(arrival_begin(file, own->base.service->options.max_assets, own->whole->promised_before,
                          error));
    return arrival_append(file, bytes->data, bytes->size, error);
}

static scened_status store_away(task *base, scened_error *error) {
    part_task *own = (part_task *)base;
    buffer bytes = {0};
    scened_status status = store_part(own, &bytes, error);
    buffer_free(&bytes);
    if (status != SCENED_OK)
        arrival_close(&own->whole->file);
    return status;
}

static job_state answer(call *self, task *base) {
    part_task *own = (part_task *)base;
    const arrival *file = &own->whole->file;
    bool is_done = file->received == file->size;
    reply_int(self, "received", file->received);
    reply_bool(self, "done", is_done);
    if (is_done) {
        logger_write(&self->service->log, SCENED_LOG_INFO,
                     "client %" PRIu64 " uploaded \"%.200s\", %zu bytes", self->client->id,
                     file->name, file->size);
    } else {
        self->client->upload = own->whole;
        own->whole = NULL;
    }
    return JOB_DONE;
}

static job_state send_to_store(call *self, task *base) {
    (void)self;
    // From here on the text is the worker's, and no longer counts as waiting.
    ((part_task *)base)->text = base->base.scratch;
    base->base.scratch = (buffer){0};
    return task_send_away(base, store_away, answer);
}

// ---- The command -------------------------------------------------------------------------------

static size_t decoded_size(const char *text, size_t length) {
    size_t padding = length < 4 ? 0 : (size_t)(text[length - 1] == '=') + (text[length - 2] == '=');
    return (length + 3) / 4 * 3 - padding;
}

static scened_status begin(call *self, const char *name, size_t size) {
    service *shared = self->service;
    upload_abandon(shared, self->client);
    size_t most = upload_limit(&shared->options);
    if (size > most)
        return FAIL(&self->error, SCENED_LIMIT, "\"%.200s\" has %zu bytes, more than %s (%zu)",
                    name, size, most == shared->options.max_upload ? "--max-upload" : "--max-file",
                    most);
    upload made = {.service = shared, .promised_before = shared->uploading};
    TRY(arrival_init(&made.file, shared->assets, name, size, &self->error));
    if (!(self->client->upload = malloc(sizeof made)))
        return FAIL_MEMORY(&self->error);
    *self->client->upload = made;
    shared->uploading += size;
    return SCENED_OK;
}

static scened_status check_sequel(call *self, const arguments *args, const char *name,
                                  size_t offset) {
    const upload *whole = self->client->upload;
    if (!whole || strcmp(whole->file.name, name) != 0)
        return FAIL(&self->error, SCENED_NOT_FOUND,
                    "no upload of \"%.200s\" is under way: begin it at \"offset\" 0", name);
    if (offset != whole->file.received)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"offset\" is %zu, but the next byte of \"%.200s\" is %zu", offset, name,
                    whole->file.received);
    if (argument_count(args, KEY_SIZE, whole->file.size) != whole->file.size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"size\" differs from the %zu of the first part", whole->file.size);
    return SCENED_OK;
}

static scened_status take_part(call *self, const arguments *args) {
    if (!self->service->options.allow_upload)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "the server was started without --allow-upload");
    const char *name = argument_text(args, KEY_FILE, ""), *data = argument_text(args, KEY_DATA, "");
    size_t offset = argument_count(args, KEY_OFFSET, 0), length = strlen(data);
    TRY(offset == 0 ? begin(self, name, argument_count(args, KEY_SIZE, decoded_size(data, length)))
                    : check_sequel(self, args, name, offset));
    if (length == 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"data\" is empty");
    TRY(call_check_reply(self, strlen(",\"received\":4294967296,\"done\":false}")));
    part_task *own = task_start(self, sizeof *own, send_to_store, clean_part);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->whole = self->client->upload;
    self->client->upload = NULL;
    buffer_append(&own->base.base.scratch, data, length);
    return own->base.base.scratch.failed ? FAIL_MEMORY(&self->error) : SCENED_OK;
}

scened_status run_upload(call *self, const arguments *args) {
    scened_status status = take_part(self, args);
    if (status != SCENED_OK)
        upload_abandon(self->service, self->client);
    return status;
}
