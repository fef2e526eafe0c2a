// Lists the --assets folder, off the loop.
#include "server/assets/folder.h"
#include "server/commands/table.h"

typedef struct listing_job {
    job base;
    const service *service;
    char *under, *after;
    size_t limit;
    buffer reply; ///< The whole of it, so that the loop need not copy the list.
} listing_job;

static bool release_listing(job *base) {
    listing_job *own = (listing_job *)base;
    free(own->under);
    free(own->after);
    buffer_free(&own->reply);
    return true;
}

static void write_file(buffer *out, const catalog_file *file) {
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
    buffer_append_char(out, '}');
}

static void write_files(listing_job *own, const catalog *found) {
    buffer *out = &own->reply;
    size_t at = 0, left = own->limit, most = own->service->options.max_reply;
    while (at < found->files.count && strcmp(found->files.items[at].name, own->after) <= 0)
        at++;
    buffer_append_text(out, ",\"files\":[");
    for (; at < found->files.count && left > 0 && out->size <= most; at++, left--)
        write_file(out, &found->files.items[at]);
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

static job_state hand_over(call *self, job *base) {
    listing_job *own = (listing_job *)base;
    buffer_free(&self->reply);
    self->reply = own->reply;
    own->reply = (buffer){0};
    return JOB_DONE;
}

static job_state send_to_list(call *self, job *base) {
    buffer_append(&((listing_job *)base)->reply, self->reply.data, self->reply.size);
    return call_offload(self, list_away, hand_over);
}

scened_status run_assets(call *self, const arguments *args) {
    const scened_server_options *options = &self->service->options;
    if (!self->service->assets)
        return FAIL(&self->error, SCENED_FORBIDDEN, "the server was started without --assets");
    size_t limit = argument_count(args, KEY_LIMIT, SIZE_MAX);
    if (limit == 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"limit\" must be at least 1");
    reply_int(self, "maxUpload", options->allow_upload ? upload_limit(options) : 0);
    TRY(call_check_reply(self, 0));
    listing_job *own = call_start_large_job(self, sizeof *own, send_to_list, release_listing);
    if (!own)
        return FAIL_MEMORY(&self->error);
    const char *under = argument_text(args, KEY_UNDER, "");
    size_t length = strlen(under);
    own->under = strndup(under, length > 0 && under[length - 1] == '/' ? length - 1 : length);
    own->after = strdup(argument_text(args, KEY_AFTER, ""));
    own->service = self->service;
    own->limit = limit;
    return own->under && own->after ? SCENED_OK : FAIL_MEMORY(&self->error);
}
