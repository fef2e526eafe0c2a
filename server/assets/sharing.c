#include "server/assets/sharing.h"

#include "server/assets/catalog.h"
#include "server/assets/gltf.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

enum {
    SEARCHED_AT_ONCE = 32 << 10,
    MAX_MODELS_ASKED = 64,
};

// ---- Scripts and scene files -------------------------------------------------------------------

/// Whether a file has an extension, or had it before an editor made it NAME.lua~ or NAME.lua.bak.
static bool has_extension(const char *path, const char *extension) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (asset_kind_of(name) != ASSET_OTHER && asset_kind_of(name) != ASSET_SCENE)
        return false;
    for (const char *at = name; (at = strcasestr(at, extension)); at++)
        if (!isalpha((unsigned char)at[strlen(extension)]))
            return true;
    return false;
}

static bool is_named_as_private(const char *path) {
    return has_extension(path, ".lua") || has_extension(path, ".luac") ||
           has_extension(path, ".scene.json");
}

/// Any .json can be a scene file. It then has the name of the format somewhere, as a string.
static bool may_be_scene(const asset_file *file) {
    static const char mark[] = "\"scened\"";
    char block[SEARCHED_AT_ONCE + sizeof mark];
    for (size_t at = 0; at < file->size; at += SEARCHED_AT_ONCE) {
        ssize_t size = pread(file->descriptor, block, sizeof block, (off_t)at);
        if (size < 0 || memmem(block, (size_t)size, mark, strlen(mark)))
            return true;
    }
    return false;
}

static scened_status refuse_private(const char *path, scened_error *error) {
    return FAIL(error, SCENED_FORBIDDEN,
                "\"%.200s\" is a script or a scene file, which only editors and admins get", path);
}

// ---- Buffers and images with unusual names -----------------------------------------------------

static bool lists_file(const source *model, const char *list, const asset_file *wanted) {
    const cJSON *each, *items = json_get(model->json, list);
    cJSON_ArrayForEach (each, items) {
        const char *uri = cJSON_GetStringValue(json_get(each, "uri"));
        asset_file named;
        if (!uri || source_open_uri(model, uri, &named, NULL) != SCENED_OK)
            continue;
        close(named.descriptor);
        if (strcmp(named.name, wanted->name) == 0)
            return true;
    }
    return false;
}

static bool names_file(const asset_folder *folder, const char *path, const asset_file *wanted) {
    source model = {.folder = folder, .max_file = asset_folder_get_options(folder).max_file};
    scened_error error;
    bool is_named = source_read(&model, path, &error) == SCENED_OK &&
                    (lists_file(&model, "buffers", wanted) || lists_file(&model, "images", wanted));
    source_free(&model);
    return is_named;
}

/// Asks the .gltf files in the folder at the first `length` bytes of the wanted file's name.
static bool is_named_from(const asset_folder *folder, const asset_file *wanted, size_t length,
                          size_t *asked) {
    int descriptor = catalog_open_folder(folder, wanted->name, length, false);
    DIR *entries = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!entries) {
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    bool is_named = false;
    for (const struct dirent *entry;
         !is_named && *asked < MAX_MODELS_ASKED && (entry = readdir(entries));) {
        const char *extension = strrchr(entry->d_name, '.');
        if (!extension || strcasecmp(extension, ".gltf") != 0)
            continue;
        char path[2 * PATH_MAX];
        (void)snprintf(path, sizeof path, "./%.*s/%s", (int)length, wanted->name, entry->d_name);
        is_named = names_file(folder, path, wanted);
        ++*asked;
    }
    closedir(entries);
    return is_named;
}

/// Whether a .gltf beside a file, or in a folder above it, has that as a buffer or an image.
static bool belongs_to_model(const asset_folder *folder, const asset_file *file) {
    size_t asked = 0;
    for (size_t length = strlen(file->name); length > 0;) {
        const char *slash = memrchr(file->name, '/', length);
        length = slash ? (size_t)(slash - file->name) : 0;
        if (is_named_from(folder, file, length, &asked))
            return true;
    }
    return false;
}

// ---- Opening -----------------------------------------------------------------------------------

/// Goes by the name that the path comes to, since "a.lua/." and "a.lua/b.png/.." are a.lua too.
static scened_status check_open_file(const asset_folder *folder, const asset_file *file,
                                     bool is_trusted, scened_error *error) {
    if (!is_trusted && (is_named_as_private(file->name) ||
                        (has_extension(file->name, ".json") && may_be_scene(file))))
        return refuse_private(file->name, error);
    scened_status status = catalog_check_offered(folder, file->name, error);
    return status == SCENED_OK || belongs_to_model(folder, file) ? SCENED_OK : status;
}

scened_status sharing_open(const asset_folder *folder, const char *path, bool is_trusted,
                           asset_file *file, scened_error *error) {
    scened_status status = asset_folder_open(folder, path, file, error);
    if (status != SCENED_OK) {
        // The answer must not tell whether a file that is not shared is there.
        if (!is_trusted && is_named_as_private(path))
            return refuse_private(path, error);
        TRY(catalog_check_offered(folder, path, error));
        return status;
    }
    if ((status = check_open_file(folder, file, is_trusted, error)) != SCENED_OK) {
        close(file->descriptor);
        file->descriptor = -1;
    }
    return status;
}
