// Which files of the assets folder a client may download.
//
// A folder that was only implied, as that of `scened FILE` is, may hold anything. It shares models,
// and the buffers and images that a model or a scene file in it names. And whatever the folder,
// scripts and scene files are for editors: they hold a game's secrets, and nodes that audiences
// hide.
#include "server/assets/source.h"

#include <ctype.h>
#include <unistd.h>

enum {
    SEARCHED_AT_ONCE = 32 << 10,
    MAX_FILES_ASKED = 4096,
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

/// A link is no disguise: the name that it leads to counts too.
static bool is_private(const asset_file *file) {
    bool is_json = has_extension(file->name, ".json") || has_extension(file->target, ".json");
    return is_named_as_private(file->name) || is_named_as_private(file->target) ||
           (is_json && may_be_scene(file));
}

static scened_status refuse_private(const char *path, scened_error *error) {
    return FAIL(error, SCENED_FORBIDDEN,
                "\"%.200s\" is a script or a scene file, which only editors and admins get", path);
}

// ---- Files that another one names --------------------------------------------------------------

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

static bool shows_image(const source *scene, const char *list, const asset_file *wanted) {
    const cJSON *each, *nodes = json_get(scene->json, list);
    cJSON_ArrayForEach (each, nodes) {
        const cJSON *props = json_get(each, "props");
        const char *image = props ? cJSON_GetStringValue(json_get(props, "image")) : NULL;
        if (image && strcmp(image + (strncmp(image, "./", 2) == 0 ? 2 : 0), wanted->name) == 0)
            return true;
    }
    return false;
}

static bool names_file(const asset_folder *folder, const char *path, const asset_file *wanted) {
    source from = {.folder = folder,
                   .max_file = asset_folder_get_options(folder).max_file,
                   .skips_binary = true};
    scened_error error;
    bool is_named = source_read(&from, path, &error) == SCENED_OK;
    if (is_named && asset_kind_of(path) == ASSET_MODEL)
        is_named = lists_file(&from, "buffers", wanted) || lists_file(&from, "images", wanted);
    else if (is_named)
        is_named = shows_image(&from, "nodes", wanted) || shows_image(&from, "detached", wanted);
    source_free(&from);
    return is_named;
}

/// Asks the files under the first `length` bytes of the wanted file's name, but for those under its
/// first `searched` bytes.
static bool is_named_under(const asset_folder *folder, const asset_file *wanted, size_t length,
                           size_t searched, size_t *asked) {
    char under[PATH_MAX];
    memcpy(under, wanted->name, length);
    under[length] = '\0';
    catalog found = {0};
    scened_error error;
    (void)catalog_read(&found, folder, under, &error); // Past a limit, a part is better than none.
    // A prop can hold any name, so scene files speak only for images.
    bool is_named = false, is_image = asset_kind_of(wanted->name) == ASSET_IMAGE ||
                                      has_extension(wanted->name, ".svg");
    for (size_t i = 0; !is_named && i < found.files.count && *asked < MAX_FILES_ASKED; i++) {
        const char *name = found.files.items[i].name;
        asset_kind kind = asset_kind_of(name);
        if (strncmp(name, wanted->name, searched + 1) == 0 ||
            (kind != ASSET_MODEL && (kind != ASSET_SCENE || !is_image)))
            continue;
        is_named = names_file(folder, name, wanted);
        ++*asked;
    }
    catalog_free(&found);
    return is_named;
}

/// Whether a model has a file as a buffer or an image, or a scene file shows it. The nearest are
/// asked first.
static bool belongs_to_model(const asset_folder *folder, const asset_file *file) {
    size_t asked = 0;
    for (size_t searched = strlen(file->name), length; searched > 0; searched = length) {
        const char *slash = memrchr(file->name, '/', searched);
        length = slash ? (size_t)(slash - file->name) : 0;
        if (is_named_under(folder, file, length, searched, &asked))
            return true;
    }
    return false;
}

// ---- Opening -----------------------------------------------------------------------------------

/// Goes by the name that the path comes to, since "a.lua/." and "a.lua/b.png/.." are a.lua too.
static scened_status check_open_file(const asset_folder *folder, const asset_file *file,
                                     bool is_trusted, scened_error *error) {
    if (!is_trusted && is_private(file))
        return refuse_private(file->name, error);
    scened_status status = catalog_check_offered(folder, file->name, error);
    if (status != SCENED_OK && !belongs_to_model(folder, file))
        return status;
    return catalog_check_target(folder, file, error);
}

asset_readers sharing_readers(const asset_folder *folder, const asset_file *file, bool is_named) {
    if (file->name[0] == '.' || strstr(file->name, "/.") ||
        catalog_check_target(folder, file, NULL) != SCENED_OK ||
        (!is_named && catalog_check_offered(folder, file->name, NULL) != SCENED_OK))
        return READ_BY_NOBODY;
    return is_private(file) ? READ_BY_EDITORS : READ_BY_ALL;
}

scened_status sharing_check_readers(const char *path, asset_readers readers, bool is_trusted,
                                    scened_error *error) {
    if (readers == READ_BY_NOBODY)
        return FAIL(error, SCENED_FORBIDDEN, "\"%.200s\" was not shared when it was loaded", path);
    return readers == READ_BY_ALL || is_trusted ? SCENED_OK : refuse_private(path, error);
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
