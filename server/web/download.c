#include "server/web/download.h"

#include "server/assets/sharing.h"
#include "server/stage/errand.h"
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
    exchange_task task; ///< First, so that each converts to the other.
    exchange *owner;    ///< NULL once the connection has closed.
    errand away;
    bool is_away;
    bool has_begun; ///< The response's headers are written.

    // While it is away, these are the other thread's.
    const asset_folder *folder;
    bool is_trusted;
    asset_file file;
    size_t read_size; ///< Of the file, so far.
    buffer block;
    scened_status status;
    scened_error error;
    char path[];
} download;

static download *download_of(errand *away) {
    return (download *)(void *)((char *)away - offsetof(download, away));
}

// ---- Off the loop ------------------------------------------------------------------------------

static void open_file(errand *away) {
    download *self = download_of(away);
    self->status =
        sharing_open(self->folder, self->path, self->is_trusted, &self->file, &self->error);
}

static void read_block(errand *away) {
    download *self = download_of(away);
    size_t left = self->file.size - self->read_size, wanted = left < BLOCK_SIZE ? left : BLOCK_SIZE;
    if (!buffer_reserve(&self->block, wanted)) {
        self->status = FAIL_MEMORY(&self->error);
        return;
    }
    ssize_t size = read(self->file.descriptor, self->block.data, wanted);
    if (size <= 0) {
        self->status = FAIL(&self->error, SCENED_IO_ERROR, "%s",
                            size < 0 ? strerrordesc_np(errno) : "it has become shorter");
        return;
    }
    self->block.size = (size_t)size;
    self->read_size += (size_t)size;
}

// ---- On the loop -------------------------------------------------------------------------------

static void destroy(download *self) {
    if (self->file.descriptor >= 0)
        close(self->file.descriptor);
    buffer_free(&self->block);
    free(self);
}

static void end(exchange *owner) {
    download *self = (download *)owner->task;
    owner->task = NULL;
    self->owner = NULL;
    if (!self->is_away)
        destroy(self);
}

static void on_return(errand *away) {
    download *self = download_of(away);
    self->is_away = false;
    if (self->owner)
        self->owner->peer->carrier->update(self->owner->peer->owner);
    else
        destroy(self);
}

static void send_away(download *self, void (*work)(errand *)) {
    const errand_runner *errands = &self->owner->peer->site->hub->service.errands;
    self->away = (errand){.work = work, .done = on_return};
    self->is_away = true;
    errands->start(errands->owner, &self->away);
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
    if (self->status != SCENED_OK) {
        response_refuse(self->owner, code_for(self->status), "%s", self->error.message);
        return false;
    }
    const asset_stamp *stamp = &self->file.stamp;
    char version[80];
    (void)snprintf(version, sizeof version, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".%" PRIx64,
                   stamp->inode, stamp->size, (uint64_t)stamp->changed_seconds,
                   (uint64_t)stamp->changed_nanoseconds);
    return response_offer_file(self->owner, media_type_of(self->file.name, false), self->file.size,
                               version, ASSET_POLICY);
}

/// True if there is more to read.
static bool pass_on_block(download *self) {
    peer *reader = self->owner->peer;
    if (self->status != SCENED_OK) {
        logger_write(&reader->site->hub->service.log, SCENED_LOG_WARN,
                     "stopped sending \"%.200s\": %s", self->path, self->error.message);
        // The length is promised, so only a closed connection can tell the client.
        self->owner->is_last = true;
        return false;
    }
    outbox_add_reply(&reader->output, &self->block);
    return self->read_size < self->file.size;
}

static void resume(exchange *owner) {
    download *self = (download *)owner->task;
    if (self->is_away)
        return;
    if ((!self->has_begun && !begin_response(self)) || !pass_on_block(self))
        end(owner);
    else if (owner->peer->output.size == 0)
        send_away(self, read_block);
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
    started->task = (exchange_task){.resume = resume, .cancel = end};
    started->owner = self;
    started->folder = self->peer->site->hub->service.assets;
    started->is_trusted = self->is_trusted;
    started->file.descriptor = -1;
    memcpy(started->path, rest, path_size);
    self->task = &started->task;
    send_away(started, open_file);
}
