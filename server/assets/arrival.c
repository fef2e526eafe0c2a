#include "server/assets/arrival.h"

#include "protocol/support/byte_order_mark.h"
#include "protocol/support/error.h"
#include "server/assets/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define DRAFT_PREFIX ".upload-"

enum {
    /// A draft that has not grown for this many seconds was left by a daemon that was killed.
    STALE_AGE = 24 * 60 * 60,
};

scened_status arrival_init(arrival *self, const asset_folder *folder, const char *name, size_t size,
                           scened_error *error) {
    *self = (arrival){.size = size, .folder = folder, .top = -1, .draft = -1};
    TRY(catalog_check_path(name, MAX_ARRIVAL_DEPTH, error));
    for (const char *at = name; *at; at++)
        if ((uint8_t)*at < ' ' || *at == '\x7f' || *at == '\\')
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "\"%.200s\" has a control character or a backslash in it", name);
    asset_kind kind = asset_kind_of(name);
    if (kind != ASSET_MODEL && kind != ASSET_BUFFER && kind != ASSET_IMAGE)
        return FAIL(error, SCENED_FORBIDDEN,
                    "\"%.200s\" is neither a model (.glb, .gltf, .bin) nor an image (.png, .jpg, "
                    ".jpeg, .webp, .avif, .gif, .bmp, .ktx2)",
                    name);
    if (size == 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.200s\" is empty", name);
    memcpy(self->name, name, strlen(name) + 1);
    return SCENED_OK;
}

static scened_status fail_to_write(const arrival *self, int cause, scened_error *error) {
    if (cause == EEXIST)
        return FAIL(error, SCENED_CONFLICT, "\"%.200s\" exists already, and is never replaced",
                    self->name);
    if (cause == ENOTDIR || cause == ELOOP)
        return FAIL(error, SCENED_FORBIDDEN, "the way to \"%.200s\" leads through a link or a file",
                    self->name);
    return FAIL(error, SCENED_IO_ERROR, "cannot write \"%.200s\": %s", self->name,
                strerrordesc_np(cause));
}

static int open_parent(const arrival *self, bool should_create, const char **leaf) {
    const char *slash = strrchr(self->name, '/');
    *leaf = slash ? slash + 1 : self->name;
    return catalog_open_folder(self->folder, self->name, (size_t)(*leaf - self->name),
                               should_create);
}

// ---- Beginning ---------------------------------------------------------------------------------

/// Only spares the sender the trouble. It is the link at the end that never replaces a file.
static scened_status check_name_is_free(const arrival *self, scened_error *error) {
    const char *leaf;
    int parent = open_parent(self, false, &leaf);
    if (parent < 0)
        return errno == ENOENT ? SCENED_OK : fail_to_write(self, errno, error);
    struct stat facts;
    int cause = fstatat(parent, leaf, &facts, AT_SYMLINK_NOFOLLOW) == 0 ? EEXIST : errno;
    close(parent);
    return cause == ENOENT ? SCENED_OK : fail_to_write(self, cause, error);
}

static scened_status check_room(const arrival *self, uint64_t max_total, uint64_t promised,
                                scened_error *error) {
    catalog present = {0};
    scened_status status = catalog_read(&present, self->folder, "", error);
    uint64_t used = present.total_size + promised;
    size_t entries = present.entry_count;
    catalog_free(&present);
    TRY(status);
    if (entries >= MAX_ENTRIES_FOR_ARRIVAL)
        return FAIL(error, SCENED_LIMIT, "uploads stop at %d files and folders in --assets",
                    MAX_ENTRIES_FOR_ARRIVAL);
    if (used + self->size > max_total)
        return FAIL(error, SCENED_LIMIT,
                    "there is no room for the %zu bytes of \"%.200s\": %" PRIu64
                    " of --max-assets (%" PRIu64 ") are taken",
                    self->size, self->name, used, max_total);
    return SCENED_OK;
}

static bool is_draft_name(const char *name) {
    size_t prefix = strlen(DRAFT_PREFIX), digits = 2 * sizeof(uint64_t);
    return strlen(name) == prefix + digits && strncmp(name, DRAFT_PREFIX, prefix) == 0 &&
           strspn(name + prefix, "0123456789abcdef") == digits;
}

static void remove_stale_drafts(const asset_folder *folder) {
    int top = asset_folder_open_top(folder);
    DIR *entries = top < 0 ? NULL : fdopendir(top);
    struct stat facts;
    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        if (is_draft_name(entry->d_name) &&
            fstatat(top, entry->d_name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
            facts.st_mtime < time(NULL) - STALE_AGE)
            unlinkat(top, entry->d_name, 0);
    if (entries)
        closedir(entries);
    else if (top >= 0)
        close(top);
}

scened_status arrival_begin(arrival *self, uint64_t max_total, uint64_t promised,
                            scened_error *error) {
    TRY(check_name_is_free(self, error));
    TRY(check_room(self, max_total, promised, error));
    remove_stale_drafts(self->folder);
    uint64_t mark;
    if (getentropy(&mark, sizeof mark) != 0 ||
        (self->top = asset_folder_open_top(self->folder)) < 0)
        return fail_to_write(self, errno, error);
    char name[sizeof self->draft_name];
    (void)snprintf(name, sizeof name, DRAFT_PREFIX "%016" PRIx64, mark);
    self->draft = openat(self->top, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (self->draft < 0)
        return fail_to_write(self, errno, error);
    memcpy(self->draft_name, name, sizeof name);
    return SCENED_OK;
}

// ---- What it holds -----------------------------------------------------------------------------

static bool has_at(const arrival *self, size_t offset, const char *mark) {
    return memcmp(self->head + offset, mark, strlen(mark)) == 0;
}

/// Any format will do, whatever the extension: browsers go by the bytes too.
static bool is_image(const arrival *self) {
    return has_at(self, 0, "\x89PNG") || has_at(self, 0, "\xff\xd8\xff") ||
           has_at(self, 0, "GIF8") || has_at(self, 0, "BM") || has_at(self, 0, "\xabKTX 20") ||
           has_at(self, 8, "WEBP") || has_at(self, 4, "ftyp");
}

static bool is_json_object(const arrival *self) {
    size_t at = byte_order_mark_size(self->head, sizeof self->head);
    while (at < sizeof self->head - 1 && self->head[at] && strchr(" \t\r\n", self->head[at]))
        at++;
    return self->head[at] == '{';
}

static scened_status check_head(const arrival *self, scened_error *error) {
    asset_kind kind = asset_kind_of(self->name);
    if (kind == ASSET_IMAGE && !is_image(self))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.200s\" does not hold an image",
                    self->name);
    if (kind != ASSET_MODEL || is_json_object(self))
        return SCENED_OK;
    if (!has_at(self, 0, "glTF"))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "\"%.200s\" does not hold glTF", self->name);
    uint32_t size;
    memcpy(&size, self->head + 8, sizeof size);
    if (size > self->size)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%.200s\" is cut short at byte %zu of %" PRIu32, self->name, self->size,
                    size);
    return SCENED_OK;
}

// ---- Growing and ending ------------------------------------------------------------------------

static scened_status give_name(arrival *self, scened_error *error) {
    if (fsync(self->draft) != 0)
        return fail_to_write(self, errno, error);
    const char *leaf;
    int parent = open_parent(self, true, &leaf);
    if (parent < 0)
        return fail_to_write(self, errno, error);
    int cause = linkat(self->top, self->draft_name, parent, leaf, 0) == 0 ? 0 : errno;
    if (cause == 0 && fsync(parent) != 0) {
        cause = errno;
        unlinkat(parent, leaf, 0);
    }
    close(parent);
    arrival_close(self);
    return cause == 0 ? SCENED_OK : fail_to_write(self, cause, error);
}

scened_status arrival_append(arrival *self, const void *bytes, size_t size, scened_error *error) {
    if (size > self->size - self->received)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"data\" runs to byte %zu, past the \"size\" of %zu", self->received + size,
                    self->size);
    if (size > 0 && self->received < sizeof self->head) {
        size_t room = sizeof self->head - self->received;
        memcpy(self->head + self->received, bytes, size < room ? size : room);
        if (size >= room || self->received + size == self->size)
            TRY(check_head(self, error));
    }
    for (size_t done = 0; done < size;) {
        ssize_t written = write(self->draft, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return fail_to_write(self, errno, error);
        done += written < 0 ? 0 : (size_t)written;
    }
    self->received += size;
    return self->received == self->size ? give_name(self, error) : SCENED_OK;
}

void arrival_close(arrival *self) {
    if (self->draft >= 0)
        close(self->draft);
    if (self->draft_name[0])
        unlinkat(self->top, self->draft_name, 0);
    if (self->top >= 0)
        close(self->top);
    self->draft = self->top = -1;
    self->draft_name[0] = '\0';
}
