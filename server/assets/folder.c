#include "server/assets/folder.h"

#include "protocol/support/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_WITHHELD = 8,
};

struct asset_folder {
    asset_folder_options options;
    // Neither ends in a slash, so the top of the file system is "".
    char real[PATH_MAX];  ///< With its links resolved.
    char given[PATH_MAX]; ///< As the operator spelled it, if that was absolute, or else `real`.
    char withheld[MAX_WITHHELD][PATH_MAX];
    size_t withheld_count;
};

static void trim_slashes(char *path) {
    for (size_t length = strlen(path); length > 0 && path[length - 1] == '/'; length--)
        path[length - 1] = '\0';
}

scened_status asset_folder_create(const char *path, asset_folder_options options,
                                  asset_folder **folder, scened_error *error) {
    asset_folder made = {.options = options};
    struct stat facts;
    if (!realpath(path, made.real) || stat(made.real, &facts) != 0)
        return FAIL(error, SCENED_IO_ERROR, "cannot use --assets \"%.200s\": %s", path,
                    strerrordesc_np(errno));
    if (!S_ISDIR(facts.st_mode))
        return FAIL(error, SCENED_IO_ERROR, "--assets \"%.200s\" is not a folder", path);
    (void)snprintf(made.given, sizeof made.given, "%s", path[0] == '/' ? path : made.real);
    trim_slashes(made.real);
    trim_slashes(made.given);
    if (!(*folder = malloc(sizeof made)))
        return FAIL_MEMORY(error);
    **folder = made;
    return SCENED_OK;
}

asset_folder_options asset_folder_get_options(const asset_folder *folder) {
    return folder ? folder->options : (asset_folder_options){0};
}

void asset_folder_destroy(asset_folder *folder) {
    free(folder);
}

void asset_folder_withhold(asset_folder *folder, const char *path, const char *name) {
    if (folder && path && folder->withheld_count < MAX_WITHHELD)
        (void)snprintf(folder->withheld[folder->withheld_count++], PATH_MAX, "%s%s%s", path,
                       name ? "/" : "", name ? name : "");
}

int asset_folder_open_top(const asset_folder *folder) {
    return open(folder->real[0] ? folder->real : "/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/// What follows `top` in an absolute path, or NULL if the path is not inside it.
static const char *below(const char *top, const char *path) {
    size_t length = strlen(top);
    bool is_inside = strncmp(path, top, length) == 0 && (path[length] == '/' || !path[length]);
    return is_inside ? path + length : NULL;
}

/// Takes out "." and ".." by the text alone, as a browser does with the same path in a URL.
/// False if it climbs above its start. `name` must have room for `path`.
static bool flatten(const char *path, char *name) {
    char *end = name;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && path[0] == '.' && path[1] == '.') {
            if (end == name)
                return false;
            char *slash = memrchr(name, '/', (size_t)(end - name));
            end = slash ? slash : name;
        } else if (length > 1 || path[0] != '.') {
            if (end > name)
                *end++ = '/';
            end = mempcpy(end, path, length);
        }
    }
    *end = '\0';
    return true;
}

/// Whether a path that does not resolve stays inside as far as it goes. A link to nowhere does not,
/// or else the answer would tell what exists outside. It cuts `path` short.
static bool is_missing_inside(const asset_folder *folder, char *path) {
    struct stat facts;
    for (char *slash; lstat(path, &facts) != 0 && (slash = strrchr(path, '/')) > path;)
        *slash = '\0';
    char real[PATH_MAX];
    return realpath(path, real) && below(folder->real, real);
}

/// Opens a resolved path a step at a time, so that a link put there since is refused, not followed.
static int open_without_links(const asset_folder *folder, char *inside) {
    int at = open(folder->real[0] ? folder->real : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char *step; at >= 0 && (step = strsep(&inside, "/"));) {
        int kind = inside ? O_PATH | O_DIRECTORY : O_RDONLY | O_NONBLOCK | O_NOCTTY;
        int next = openat(at, *step ? step : ".", kind | O_NOFOLLOW | O_CLOEXEC);
        int cause = errno;
        close(at);
        errno = cause;
        at = next;
    }
    return at;
}

static scened_status fail_outside(const char *path, scened_error *error) {
    return FAIL(error, SCENED_FORBIDDEN, "\"%.200s\" leads outside the --assets folder", path);
}

static scened_status fail_to_open(const char *path, int cause, scened_error *error) {
    if (cause == ENOENT || cause == ENOTDIR || cause == ENAMETOOLONG)
        return FAIL(error, SCENED_NOT_FOUND, "there is no file \"%.200s\" in the --assets folder",
                    path);
    return FAIL(error, SCENED_IO_ERROR, "cannot open \"%.200s\": %s", path, strerrordesc_np(cause));
}

/// Each is resolved afresh, because secrets are often replaced by moving a link.
static bool is_withheld(const asset_folder *folder, const char *real) {
    for (size_t i = 0; i < folder->withheld_count; i++) {
        char secret[PATH_MAX];
        if (realpath(folder->withheld[i], secret) && strncmp(real, secret, strlen(secret)) == 0 &&
            strchr("/-.~", real[strlen(secret)]))
            return true;
    }
    return false;
}

/// Leaves the name in `file`, and the path with its links resolved in `real`.
static scened_status resolve(const asset_folder *folder, const char *path, asset_file *file,
                             char *real, scened_error *error) {
    if (strlen(path) >= sizeof file->name)
        return fail_to_open(path, ENAMETOOLONG, error);
    const char *relative = path;
    if (path[0] == '/' && !(relative = below(folder->real, path)))
        relative = below(folder->given, path);
    if (!relative || !flatten(relative, file->name))
        return fail_outside(path, error);

    char joined[2 * PATH_MAX];
    (void)snprintf(joined, sizeof joined, "%s/%s", folder->real, file->name);
    if (realpath(joined, real))
        return below(folder->real, real) ? SCENED_OK : fail_outside(path, error);
    int cause = errno;
    return is_missing_inside(folder, joined) ? fail_to_open(path, cause, error)
                                             : fail_outside(path, error);
}

static scened_status check_kind(const asset_folder *folder, const char *path,
                                const struct stat *facts, scened_error *error) {
    if (!S_ISREG(facts->st_mode))
        return FAIL(error, SCENED_NOT_FOUND, "\"%.200s\" is %s", path,
                    S_ISDIR(facts->st_mode) ? "a folder, not a file" : "not a regular file");
    if ((uint64_t)facts->st_size > folder->options.max_file)
        return FAIL(error, SCENED_LIMIT, "\"%.200s\" has %lld bytes, more than --max-file (%zu)",
                    path, (long long)facts->st_size, folder->options.max_file);
    return SCENED_OK;
}

scened_status asset_folder_open(const asset_folder *folder, const char *path, asset_file *file,
                                scened_error *error) {
    file->descriptor = -1;
    if (!folder)
        return FAIL(error, SCENED_FORBIDDEN,
                    "cannot read \"%.200s\": the server was started without --assets", path);
    char real[PATH_MAX];
    TRY(resolve(folder, path, file, real, error));
    if (is_withheld(folder, real))
        return FAIL(error, SCENED_FORBIDDEN, "\"%.200s\" is one of the server's own files", path);

    // Checked before opening too, because merely opening a device can have effects.
    struct stat facts;
    if (stat(real, &facts) != 0)
        return fail_to_open(path, errno, error);
    TRY(check_kind(folder, path, &facts, error));
    (void)snprintf(file->target, sizeof file->target, "%s", real + strlen(folder->real) + 1);
    int descriptor = open_without_links(folder, real + strlen(folder->real));
    if (descriptor < 0)
        return fail_to_open(path, errno, error);
    scened_status status = fstat(descriptor, &facts) == 0 ? check_kind(folder, path, &facts, error)
                                                          : fail_to_open(path, errno, error);
    if (status != SCENED_OK) {
        close(descriptor);
        return status;
    }
    file->descriptor = descriptor;
    file->size = (size_t)facts.st_size;
    file->stamp = (asset_stamp){facts.st_dev, facts.st_ino, file->size, facts.st_ctim.tv_sec,
                                facts.st_ctim.tv_nsec};
    return SCENED_OK;
}
