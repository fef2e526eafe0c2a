#include "server/web/download.h"

#include "server/assets/folder.h"
#include "server/base/job.h"
#include "server/web/media_types.h"
#include "server/web/site.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

/// An asset shares the viewer's origin, so a script in an SVG could otherwise send commands.
#define ASSET_POLICY "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"

enum {
    BLOCK_SIZE = 128 << 10, ///< The most of a file that one connection holds.
};

typedef struct download {
    job base;       ///< Its owner is the exchange.
    bool has_begun; ///< The response's headers are written.
    const asset_folder *folder;
    bool is_trusted;
    asset_file file;
    size_t read_size; ///< Of the file, so far.
    buffer block;
    char path[];
} download;

static scened_status open_file(job *base, scened_error *error) {
    download *self = (download *)base;
    return sharing_open(self->folder, self->path, self->is_trusted, &self->file, error);
}

static scened_status read_block(job *base, scened_error *error) {
    download *self = (download *)base;
    size_t left = self->file.size - self->read_size, wanted = left < BLOCK_SIZE ? left : BLOCK_SIZE;
    if (!buffer_reserve(&self->block, wanted))
        return FAIL_MEMORY(error);
    ssize_t size = read(self->file.descriptor, self->block.data, wanted);
    if (size <= 0)
        return FAIL(error, SCENED_IO_ERROR, "%s",
                    size < 0 ? strerrordesc_np(errno) : "it has become shorter");
    self->block.size = (size_t)size;
    self->read_size += (size_t)size;
    return SCENED_OK;
}

static bool release_download(job *base) {
    download *self = (download *)base;
    if (self->file.descriptor >= 0)
        close(self->file.descriptor);
    buffer_free(&self->block);
    return true;
}

static void on_download_ready(job *base) {
    peer *reader = ((exchange *)base->owner)->peer;
    reader->carrier->update(reader->owner);
}

static http_code code_for(scened_status status) {
    switch (status) {
    case SCENED_NOT_FOUND:
        return HTTP_NOT_FOUND;
    case SCENED_FORBIDDEN:
    case SCENED_LIMIT:
        return HTTP_FORBIDDEN;
    default:
        return HTTP_SERVER_ERROR;
    }
}

/// True if the file's bytes must follow.
static bool begin_response(download *self) {
    self->has_begun = true;
    if (self->base.status != SCENED_OK) {
        response_refuse(self->base.owner, code_for(self->base.status), "%s",
                        self->base.error.message);
        return false;
    }
    const asset_stamp *stamp = &self->file.stamp;
    char version[80];
    (void)snprintf(version, sizeof version, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%" PRIx64,
                   stamp->inode, stamp->size, (uint64_t)stamp->changed_seconds,
                   (uint64_t)stamp->changed_nanoseconds);
    return response_offer_file(self->base.owner, media_type_of(self->file.name, false),
                               self->file.size, version, ASSET_POLICY);
}

static bool send_next_block(exchange *owner) {
    download *self = (download *)owner->job;
    service *shared = &owner->peer->site->hub->service;
    if (!self->has_begun && !begin_response(self))
        return false;
    if (self->base.status != SCENED_OK) {
        logger_write(&shared->log, SCENED_LOG_WARN, "stopped sending \"%.200s\": %s", self->path,
                     self->base.error.message);
        // The length is promised, so only a closed connection can tell the client.
        owner->is_last = true;
        return false;
    }
    outbox_add_reply(&owner->peer->output, &self->block);
    if (self->read_size == self->file.size)
        return false;
    if (owner->peer->output.size == 0)
        job_offload(&self->base, &shared->workers, read_block);
    return true;
}

/// Whether a name on the way begins with a dot, as .git and .env do.
static bool is_hidden(const char *path) {
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (path[0] == '.' && strncmp(path, "..", length) != 0)
            return true;
    }
    return false;
}

void download_serve(exchange *self, const char *rest) {
    // To accept even one that leads inside would tell where on the disk the folder is.
    if (rest[0] == '/') {
        response_refuse(self, HTTP_FORBIDDEN, "\"%.200s\" is an absolute path", rest);
        return;
    }
    if (is_hidden(rest)) {
        response_refuse(self, HTTP_FORBIDDEN,
                        "\"%.200s\" is not served: a name in it begins with a dot", rest);
        return;
    }
    size_t path_size = strlen(rest) + 1;
    download *started = calloc(1, sizeof *started + path_size);
    if (!started) {
        response_refuse(self, HTTP_SERVER_ERROR, "out of memory");
        return;
    }
    service *shared = &self->peer->site->hub->service;
    started->base =
        (job){.owner = self, .on_ready = on_download_ready, .release = release_download};
    started->folder = shared->assets;
    started->is_trusted = self->is_trusted;
    started->file.descriptor = -1;
    memcpy(started->path, rest, path_size);
    self->job = &started->base;
    self->step = send_next_block;
    job_offload(self->job, &shared->workers, open_file);
}
