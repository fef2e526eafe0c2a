#include "server/assets/catalog.h"

#include "protocol/support/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unistr.h>

// SVG is not among the images, because it can hold scripts.
static const struct {
    const char *extension;
    asset_kind kind;
} kinds[] = {
    {".glb", ASSET_MODEL},  {".gltf", ASSET_MODEL}, {".bin", ASSET_BUFFER},
    {".png", ASSET_IMAGE},  {".jpg", ASSET_IMAGE},  {".jpeg", ASSET_IMAGE},
    {".webp", ASSET_IMAGE}, {".avif", ASSET_IMAGE}, {".gif", ASSET_IMAGE},
    {".bmp", ASSET_IMAGE},  {".ktx2", ASSET_IMAGE}, {".scene.json", ASSET_SCENE},
};

asset_kind asset_kind_of(const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t tail = strlen(kinds[i].extension);
        if (length > tail && strcasecmp(name + length - tail, kinds[i].extension) == 0)
            return kinds[i].kind;
    }
    return ASSET_OTHER;
}

const char *asset_kind_name(asset_kind kind) {
    static const char *const names[] = {
        [ASSET_OTHER] = "other", [ASSET_MODEL] = "model", [ASSET_BUFFER] = "buffer",
        [ASSET_IMAGE] = "image", [ASSET_SCENE] = "scene",
    };
    return names[kind];
}

/// Whoever allows uploads has made the folder a place for loose buffers and images.
static bool is_offered(const asset_folder *folder, const char *path) {
    asset_folder_options options = asset_folder_get_options(folder);
    asset_kind kind = asset_kind_of(path);
    const char *extension = strrchr(path, '.');
    bool is_loose = kind == ASSET_BUFFER || kind == ASSET_IMAGE ||
                    (extension && strcasecmp(extension, ".svg") == 0);
    return !options.is_implied || kind == ASSET_MODEL || (options.takes_uploads && is_loose);
}

scened_status catalog_check_offered(const asset_folder *folder, const char *path,
                                    scened_error *error) {
    if (is_offered(folder, path))
        return SCENED_OK;
    return FAIL(error, SCENED_FORBIDDEN,
                "\"%.200s\" is not a model or a part of one, and only a folder that is given "
                "with --assets shares other files",
                path);
}

static bool is_same_kind(const char *name, const char *other) {
    if (asset_kind_of(name) != ASSET_OTHER)
        return asset_kind_of(name) == asset_kind_of(other);
    const char *own = strrchr(basename(name), '.'), *others = strrchr(basename(other), '.');
    return own && others ? strcasecmp(own, others) == 0 : own == others;
}

scened_status catalog_check_target(const asset_folder *folder, const asset_file *file,
                                   scened_error *error) {
    if (file->target[0] == '.' || strstr(file->target, "/."))
        return FAIL(error, SCENED_FORBIDDEN,
                    "\"%.200s\" is not served: it leads through a name that begins with a dot",
                    file->name);
    if (asset_folder_get_options(folder).is_implied && !is_same_kind(file->name, file->target))
        return FAIL(error, SCENED_FORBIDDEN,
                    "\"%.200s\" is a link to another kind of file, and only a folder that is given "
                    "with --assets shares those",
                    file->name);
    return SCENED_OK;
}

// ---- Paths -------------------------------------------------------------------------------------

scened_status catalog_check_path(const char *path, size_t max_depth, scened_error *error) {
    if (path[0] == '/')
        return FAIL(error, SCENED_FORBIDDEN,
                    "\"%.200s\" must be a path from the --assets folder, with no / in front", path);
    size_t depth = 0;
    for (const char *name = path, *end;; name = end + 1) {
        end = strchrnul(name, '/');
        if (name[0] == '.')
            return FAIL(error, SCENED_FORBIDDEN, "a name in \"%.200s\" begins with a dot", path);
        if (end == name)
            return FAIL(error, SCENED_INVALID_ARGUMENT, "a name in \"%.200s\" is empty", path);
        if (end - name > NAME_MAX)
            return FAIL(error, SCENED_LIMIT, "a name in \"%.100s\" is longer than %d bytes", path,
                        NAME_MAX);
        if (!*end)
            return SCENED_OK;
        if (++depth > max_depth)
            return FAIL(error, SCENED_LIMIT, "\"%.200s\" is more than %zu folders deep", path,
                        max_depth);
    }
}

static int open_child(int parent, const char *name) {
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int catalog_open_folder(const asset_folder *folder, const char *path, size_t length,
                        bool should_create) {
    int at = asset_folder_open_top(folder);
    for (size_t done = 0, size; at >= 0 && done < length; done += size + 1) {
        char name[NAME_MAX + 1];
        size = strcspn(path + done, "/");
        (void)snprintf(name, sizeof name, "%.*s", (int)size, path + done);
        int next = open_child(at, name);
        if (next < 0 && errno == ENOENT && should_create &&
            (mkdirat(at, name, 0777) == 0 || errno == EEXIST) && fsync(at) == 0)
            next = open_child(at, name);
        int cause = errno;
        close(at);
        errno = cause;
        at = next;
    }
    return at;
}

// ---- Listing -----------------------------------------------------------------------------------

typedef struct walk {
    catalog *found;
    const asset_folder *folder;
    scened_error *error;
    buffer path; ///< Of the entry in hand.
    size_t depth;
    struct level {
        DIR *entries;
        size_t path_size;
    } levels[MAX_CATALOG_DEPTH + 1];
} walk;

static scened_status fail_to_list(walk *self, int cause) {
    const char *path = buffer_text(&self->path);
    return FAIL(self->error, SCENED_IO_ERROR, "cannot list \"%.200s\" in the --assets folder: %s",
                path && *path ? path : ".", strerrordesc_np(cause));
}

/// Takes `descriptor` over.
static scened_status enter(walk *self, int descriptor) {
    if (descriptor < 0)
        return fail_to_list(self, errno);
    DIR *entries = fdopendir(descriptor);
    if (!entries) {
        close(descriptor);
        return FAIL_MEMORY(self->error);
    }
    if (self->path.size > 0)
        buffer_append_char(&self->path, '/');
    self->levels[self->depth++] = (struct level){entries, self->path.size};
    return SCENED_OK;
}

/// Gives the facts of what a link leads to, if that is a file that clients can read.
static bool follow(const asset_folder *folder, const char *path, struct stat *facts) {
    asset_file file;
    if (asset_folder_open(folder, path, &file, NULL) != SCENED_OK)
        return false;
    bool is_known = catalog_check_target(folder, &file, NULL) == SCENED_OK &&
                    fstat(file.descriptor, facts) == 0;
    close(file.descriptor);
    return is_known;
}

static scened_status add_file(walk *self, const char *path, const struct stat *facts) {
    if (u8_check((const uint8_t *)path, self->path.size))
        return SCENED_OK;
    catalog_file file = {strdup(path), (uint64_t)facts->st_size, facts->st_mtime};
    if (file.name && ARRAY_PUSH(self->found->files, file))
        return SCENED_OK;
    free(file.name);
    return FAIL_MEMORY(self->error);
}

static scened_status visit(walk *self, int parent, const char *name) {
    if (++self->found->entry_count > MAX_CATALOG_ENTRIES)
        return FAIL(self->error, SCENED_LIMIT,
                    "there are more than %d files and folders to list in --assets",
                    MAX_CATALOG_ENTRIES);
    buffer_append_text(&self->path, name);
    const char *path = buffer_text(&self->path);
    if (!path)
        return FAIL_MEMORY(self->error);
    struct stat facts;
    if (fstatat(parent, name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT || errno == EACCES ? SCENED_OK : fail_to_list(self, errno);
    if (S_ISREG(facts.st_mode)) {
        self->found->total_size += (uint64_t)facts.st_size;
        return add_file(self, path, &facts);
    }
    if (S_ISLNK(facts.st_mode) && follow(self->folder, path, &facts))
        return add_file(self, path, &facts);
    if (!S_ISDIR(facts.st_mode))
        return SCENED_OK;
    if (self->depth > MAX_CATALOG_DEPTH)
        return FAIL(self->error, SCENED_LIMIT, "\"%.200s\" is more than %d folders deep", path,
                    MAX_CATALOG_DEPTH);
    int child = open_child(parent, name);
    return child < 0 && (errno == ENOENT || errno == EACCES) ? SCENED_OK : enter(self, child);
}

static scened_status visit_all(walk *self) {
    while (self->depth > 0) {
        const struct level *here = &self->levels[self->depth - 1];
        self->path.size = here->path_size;
        errno = 0;
        const struct dirent *entry = readdir(here->entries);
        if (!entry && errno != 0)
            return fail_to_list(self, errno);
        if (!entry)
            closedir(self->levels[--self->depth].entries);
        else if (entry->d_name[0] != '.')
            TRY(visit(self, dirfd(here->entries), entry->d_name));
    }
    return SCENED_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const catalog_file *)a)->name, ((const catalog_file *)b)->name);
}

scened_status catalog_read(catalog *self, const asset_folder *folder, const char *under,
                           scened_error *error) {
    if (*under)
        TRY(catalog_check_path(under, MAX_CATALOG_DEPTH, error));
    walk tour = {.found = self, .folder = folder, .error = error};
    buffer_append_text(&tour.path, under);
    int top = catalog_open_folder(folder, under, strlen(under), false);
    scened_status status =
        top < 0 && *under && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
            ? FAIL(error, SCENED_NOT_FOUND, "there is no folder \"%.200s\" in --assets", under)
            : enter(&tour, top);
    if (status == SCENED_OK)
        status = visit_all(&tour);
    while (tour.depth > 0)
        closedir(tour.levels[--tour.depth].entries);
    buffer_free(&tour.path);
    if (self->files.count > 1)
        qsort(self->files.items, self->files.count, sizeof(catalog_file), compare_names);
    return status;
}

void catalog_keep_offered(catalog *self, const asset_folder *folder) {
    size_t kept = 0;
    for (size_t i = 0; i < self->files.count; i++) {
        const char *name = self->files.items[i].name;
        if (!is_offered(folder, name) && asset_kind_of(name) != ASSET_SCENE)
            free(self->files.items[i].name);
        else
            self->files.items[kept++] = self->files.items[i];
    }
    self->files.count = kept;
}

void catalog_free(catalog *self) {
    for (size_t i = 0; i < self->files.count; i++)
        free(self->files.items[i].name);
    free(self->files.items);
    *self = (catalog){0};
}
