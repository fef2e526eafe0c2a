// Takes in a file, in parts. A connection has one upload under way at most.
#include "protocol/base64.h"
#include "server/assets/folder.h"
#include "server/commands/table.h"

#include <inttypes.h>

/// It belongs to its call between parts, and to a part's job meanwhile.
typedef struct upload {
    job closing; ///< Removes the file of one that was given up.
    service *service;
    arrival file;
    uint64_t promised_before; ///< To the uploads that were under way when this one began.
} upload;

static bool release_upload(job *base) {
    upload *self = (upload *)base;
    self->service->uploading -= self->file.size;
    return true;
}

static scened_status close_file(job *base, scened_error *error) {
    (void)error;
    arrival_close(&((upload *)base)->file);
    return SCENED_OK;
}

static void discard(upload *self) {
    if (self && self->file.top < 0)
        job_end(&self->closing);
    else if (self)
        job_offload(&self->closing, &self->service->workers, close_file);
}

void call_abandon_upload(call *self) {
    discard(self->upload);
    self->upload = NULL;
}

// ---- One part ----------------------------------------------------------------------------------

typedef struct part_job {
    job base;
    upload *whole;
    buffer text;
} part_job;

static bool release_part(job *base) {
    part_job *own = (part_job *)base;
    discard(own->whole);
    buffer_free(&own->text);
    return true;
}

static scened_status store_part(part_job *own, buffer *bytes, scened_error *error) {
    arrival *file = &own->whole->file;
    if (!base64_decode(bytes, own->text.data, own->text.size))
        return bytes->failed ? FAIL_MEMORY(error)
                             : FAIL(error, SCENED_INVALID_ARGUMENT, "\"data\" is not base64");
    if (file->received == 0)
        TRY(arrival_begin(file, own->whole->service->options.max_assets,
                          own->whole->promised_before, error));
    return arrival_append(file, bytes->data, bytes->size, error);
}

static scened_status write_part(job *base, scened_error *error) {
    part_job *own = (part_job *)base;
    buffer bytes = {0};
    scened_status status = store_part(own, &bytes, error);
    buffer_free(&bytes);
    if (status != SCENED_OK)
        arrival_close(&own->whole->file);
    return status;
}

static job_state answer(call *self, job *base) {
    part_job *own = (part_job *)base;
    const arrival *file = &own->whole->file;
    bool is_done = file->received == file->size;
    reply_int(self, "received", file->received);
    reply_bool(self, "done", is_done);
    if (is_done) {
        logger_write(&self->service->log, SCENED_LOG_INFO,
                     "client %" PRIu64 " uploaded \"%.200s\", %zu bytes", self->client->id,
                     file->name, file->size);
    } else {
        self->upload = own->whole;
        own->whole = NULL;
    }
    return JOB_DONE;
}

static job_state send_to_store(call *self, job *base) {
    // From here on the text is the worker's, and no longer counts as waiting.
    ((part_job *)base)->text = self->scratch;
    self->scratch = (buffer){0};
    return call_offload(self, write_part, answer);
}

// ---- The command -------------------------------------------------------------------------------

static size_t decoded_size(const char *text, size_t length) {
    size_t padding = length < 4 ? 0 : (size_t)(text[length - 1] == '=') + (text[length - 2] == '=');
    return (length + 3) / 4 * 3 - padding;
}

static scened_status begin(call *self, const char *name, size_t size) {
    service *shared = self->service;
    call_abandon_upload(self);
    size_t most = upload_limit(&shared->options);
    if (size > most)
        return FAIL(&self->error, SCENED_LIMIT, "\"%.200s\" has %zu bytes, more than %s (%zu)",
                    name, size, most == shared->options.max_upload ? "--max-upload" : "--max-file",
                    most);
    upload made = {.closing = {.on_ready = job_end, .release = release_upload},
                   .service = shared,
                   .promised_before = shared->uploading};
    TRY(arrival_init(&made.file, shared->assets, name, size, &self->error));
    if (!(self->upload = malloc(sizeof made)))
        return FAIL_MEMORY(&self->error);
    *self->upload = made;
    shared->uploading += size;
    return SCENED_OK;
}

static scened_status check_sequel(call *self, const arguments *args, const char *name,
                                  size_t offset) {
    const upload *whole = self->upload;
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
    part_job *own = call_start_large_job(self, sizeof *own, send_to_store, release_part);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->whole = self->upload;
    self->upload = NULL;
    buffer_append(&self->scratch, data, length);
    return self->scratch.failed ? FAIL_MEMORY(&self->error) : SCENED_OK;
}

scened_status run_upload(call *self, const arguments *args) {
    scened_status status = take_part(self, args);
    if (status != SCENED_OK)
        call_abandon_upload(self);
    return status;
}
