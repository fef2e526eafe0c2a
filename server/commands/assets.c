// Commands for the --assets folder. All that touches the disk is done on a worker.
//
// A file is uploaded in chunks, and a connection has one upload under way at most.
#include "protocol/base64.h"
#include "server/assets/source.h"
#include "server/commands/table.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

// ---- Listing ------------------------------------------------------------------------------------

typedef struct listing_job {
    writing_job base;
    service *service;
    char *under, *after;
    char *file; ///< Or NULL.
    size_t limit;
} listing_job;

static bool release_listing(job *base) {
    listing_job *own = (listing_job *)base;
    free(own->under);
    free(own->after);
    free(own->file);
    buffer_free(&own->base.reply);
    return true;
}

static void write_file(buffer *out, const catalog_file *file, const blob *kept) {
    json_write_separator(out);
    buffer_append_char(out, '{');
    json_write_key(out, "file");
    json_write_string(out, file->name);
    json_write_key(out, "kind");
    json_write_string(out, asset_kind_name(asset_kind_of(file->name)));
    json_write_key(out, "size");
    json_write_int(out, (int64_t)file->size);
    json_write_key(out, "modified");
    json_write_int(out, file->modified);
    if (kept) {
        json_write_key(out, "content");
        json_write_string(out, blob_hash_print(&kept->hash).text);
    }
    buffer_append_char(out, '}');
}

static void write_files(listing_job *own, const catalog *found) {
    buffer *out = &own->base.reply;
    size_t at = 0, left = own->limit, most = own->service->options.max_reply;
    while (at < found->files.count && strcmp(found->files.items[at].name, own->after) <= 0)
        at++;
    buffer_append_text(out, ",\"files\":[");
    for (; at < found->files.count && left > 0 && out->size <= most; at++, left--)
        write_file(out, &found->files.items[at], NULL);
    buffer_append_text(out, at < found->files.count ? "],\"more\":true" : "]");
}

static scened_status list_away(job *base, scened_error *error) {
    listing_job *own = (listing_job *)base;
    catalog found = {0};
    scened_status status = catalog_read(&found, own->service->assets, own->under, error);
    catalog_keep_offered(&found, own->service->assets);
    if (status == SCENED_OK)
        write_files(own, &found);
    catalog_free(&found);
    return status;
}

static scened_status describe_file(listing_job *own, asset_file *file, scened_error *error) {
    service *shared = own->service;
    struct stat facts = {0};
    (void)fstat(file->descriptor, &facts);
    close(file->descriptor);
    source from = {
        .folder = shared->assets, .max_file = shared->options.max_file, .blobs = &shared->blobs};
    asset_kind kind = asset_kind_of(file->name);
    scened_status status = kind == ASSET_MODEL   ? source_read(&from, file->name, error)
                           : kind == ASSET_IMAGE ? source_keep_image(&from, file->name, error)
                                                 : SCENED_OK;
    buffer_append_text(&own->base.reply, ",\"files\":[");
    write_file(&own->base.reply, &(catalog_file){file->name, file->size, facts.st_mtime},
               from.kept);
    buffer_append_char(&own->base.reply, ']');
    source_free(&from);
    return status;
}

static scened_status describe_away(job *base, scened_error *error) {
    listing_job *own = (listing_job *)base;
    asset_file file;
    TRY(sharing_open(own->service->assets, own->file, true, &file, error));
    return describe_file(own, &file, error);
}

static job_state send_to_list(call *self, job *base) {
    return call_offload_reply(self, ((listing_job *)base)->file ? describe_away : list_away);
}

static scened_status run_assets(call *self, const arguments *args) {
    const scened_server_options *options = &self->service->options;
    if (!self->service->assets)
        return FAIL(&self->error, SCENED_FORBIDDEN, "the server was started without --assets");
    size_t limit = argument_count(args, "limit", SIZE_MAX);
    if (limit == 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"limit\" must be at least 1");
    reply_int(self, "maxUpload", options->allow_upload ? upload_limit(options) : 0);
    TRY(call_check_reply(self, 0));
    listing_job *own = call_start_large_job(self, sizeof *own, send_to_list, release_listing);
    if (!own)
        return FAIL_MEMORY(&self->error);
    const char *under = argument_text(args, "under", "");
    size_t length = strlen(under);
    own->under = strndup(under, length > 0 && under[length - 1] == '/' ? length - 1 : length);
    own->after = strdup(argument_text(args, "after", ""));
    own->service = self->service;
    own->limit = limit;
    const char *file = argument_text(args, "file", NULL);
    own->file = file ? strdup(file) : NULL;
    return own->under && own->after && !own->file == !file ? SCENED_OK : FAIL_MEMORY(&self->error);
}

// ---- Uploads ------------------------------------------------------------------------------------

/// It belongs to its call between chunks, and to a chunk's job meanwhile.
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

// ---- One chunk --------------------------------------------------------------------------------

typedef struct chunk_job {
    job base;
    upload *whole;
    buffer text;
} chunk_job;

static bool release_chunk(job *base) {
    chunk_job *own = (chunk_job *)base;
    discard(own->whole);
    buffer_free(&own->text);
    return true;
}

static scened_status store_chunk(chunk_job *own, buffer *bytes, scened_error *error) {
    arrival *file = &own->whole->file;
    if (!base64_decode(bytes, own->text.data, own->text.size))
        return bytes->failed ? FAIL_MEMORY(error)
                             : FAIL(error, SCENED_INVALID_ARGUMENT, "\"data\" is not base64");
    if (file->received == 0)
        TRY(arrival_begin(file, own->whole->service->options.max_assets,
                          own->whole->promised_before, error));
    return arrival_append(file, bytes->data, bytes->size, error);
}

static scened_status write_chunk(job *base, scened_error *error) {
    chunk_job *own = (chunk_job *)base;
    buffer bytes = {0};
    scened_status status = store_chunk(own, &bytes, error);
    buffer_free(&bytes);
    if (status != SCENED_OK)
        arrival_close(&own->whole->file);
    return status;
}

static job_state answer(call *self, job *base) {
    chunk_job *own = (chunk_job *)base;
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
    ((chunk_job *)base)->text = self->scratch;
    self->scratch = (buffer){0};
    return call_offload(self, write_chunk, answer);
}

// ---- The command -------------------------------------------------------------------------------

static size_t decoded_size(const char *text, size_t length) {
    size_t padding = length < 4 ? 0 : (size_t)(text[length - 1] == '=') + (text[length - 2] == '=');
    return (length + 3) / 4 * 3 - padding;
}

static scened_status begin(call *self, const char *name, size_t size, bool replaces) {
    service *shared = self->service;
    call_abandon_upload(self);
    size_t most = upload_limit(&shared->options);
    if (size > most)
        return FAIL(&self->error, SCENED_LIMIT, "\"%.200s\" has %zu bytes, more than %s (%zu)",
                    name, size, most == shared->options.max_upload ? "--max-upload" : "--max-file",
                    most);
    upload made = {.closing = {.on_ready = job_end, .release = release_upload}, .service = shared};
    TRY(arrival_init(&made.file, shared->assets, name, size, &self->error));
    made.file.replaces = replaces;
    if (!(self->upload = malloc(sizeof made)))
        return FAIL_MEMORY(&self->error);
    *self->upload = made;
    self->upload->promised_before = atomic_fetch_add(&shared->uploading, size);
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
    if (argument_count(args, "size", whole->file.size) != whole->file.size)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT,
                    "\"size\" differs from the %zu of the first part", whole->file.size);
    return SCENED_OK;
}

static scened_status take_chunk(call *self, const arguments *args) {
    if (!self->service->options.allow_upload)
        return FAIL(&self->error, SCENED_FORBIDDEN,
                    "the server was started without --allow-upload");
    const char *name = argument_text(args, "file", ""), *data = argument_text(args, "data", "");
    size_t offset = argument_count(args, "offset", 0), length = strlen(data);
    TRY(offset == 0 ? begin(self, name, argument_count(args, "size", decoded_size(data, length)),
                            argument_bool(args, "replace", false))
                    : check_sequel(self, args, name, offset));
    if (length == 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"data\" is empty");
    TRY(call_check_reply(self, strlen(",\"received\":4294967296,\"done\":false}")));
    chunk_job *own = call_start_large_job(self, sizeof *own, send_to_store, release_chunk);
    if (!own)
        return FAIL_MEMORY(&self->error);
    own->whole = self->upload;
    self->upload = NULL;
    buffer_append(&self->scratch, data, length);
    return self->scratch.failed ? FAIL_MEMORY(&self->error) : SCENED_OK;
}

static scened_status run_upload(call *self, const arguments *args) {
    scened_status status = take_chunk(self, args);
    if (status != SCENED_OK)
        call_abandon_upload(self);
    return status;
}

// ---- Declarations -------------------------------------------------------------------------------

// clang-format off
static const value_type asset_type = {.name = "AssetInfo", MEMBERS(
    HAS("file", &type_text, "Its path from the folder, as `load` takes it."),
    HAS("kind", ONE_OF("model", "buffer", "image", "scene", "other"), NULL),
    HAS("size", &type_count, NULL),
    HAS("modified", &type_number, "In seconds since 1970."),
    MAY_HAVE("content", &type_text, "With `file`, for a model or an image: the `content` that a node would now get from it."))};

const command asset_commands[] = {
    {"assets", run_assets, EDITOR, ANYWHERE,
     "Lists the files in the `--assets` folder and its subfolders.",
     TAKES(MAY_HAVE("under", &type_text, "Only this subfolder."),
           MAY_HAVE("file", &type_text, "Only this file, with its `content`."),
           MAY_HAVE("limit", &type_count, "The most files to give, at least 1."),
           MAY_HAVE("after", &type_text, "Start with the file after this one.")),
     REPLIES(HAS("files", LIST_OF(&asset_type), "By name."),
             MAY_HAVE("more", &type_bool, "True if `limit` cut the list."),
             HAS("maxUpload", &type_count, "The most bytes that an uploaded file may have, or 0 without `--allow-upload`."))},

    {"upload", run_upload, EDITOR, ANYWHERE,
     "Puts a model or an image into the `--assets` folder, in one part or several. It needs `--allow-upload`.",
     TAKES(HAS("file", &type_text, "Its path from the folder. One that exists is `conflict`, without `replace`."),
           HAS("data", &type_base64, "The bytes of this part."),
           MAY_HAVE("size", &type_count, "Of the whole file. Default: that of the first part."),
           MAY_HAVE("offset", &type_count, "Where this part goes, which is where the last one ended. Default: 0, which begins a file."),
           MAY_HAVE("replace", &type_bool, "With the first part: it may take the place of a file. Nodes keep the content that they have.")),
     REPLIES(HAS("received", &type_count, "The bytes so far."),
             HAS("done", &type_bool, "Whether the file is now there."))},

    {0},
};
// clang-format on
