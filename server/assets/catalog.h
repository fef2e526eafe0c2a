// What is in the --assets folder. It waits for the disk, so it is for a thread off the loop.
#ifndef SERVER_ASSETS_CATALOG_H
#define SERVER_ASSETS_CATALOG_H

#include "protocol/support/buffer.h"
#include "server/assets/folder.h"

enum {
    MAX_CATALOG_ENTRIES = 200000, ///< Files and folders together.
    MAX_CATALOG_DEPTH = 32,
};

typedef enum asset_kind {
    ASSET_OTHER,
    ASSET_MODEL,
    ASSET_BUFFER, ///< The geometry that lies beside a .gltf.
    ASSET_IMAGE,
    ASSET_SCENE,
} asset_kind;

/// Goes by the extension, in any letter case.
asset_kind asset_kind_of(const char *name);
const char *asset_kind_name(asset_kind kind);

/// Refuses a file that its name alone gives no reason to share. See sharing.h.
scened_status catalog_check_offered(const asset_folder *folder, const char *path,
                                    scened_error *error);

/// Refuses an open file that really has a dot at the start of a name on its way, and in an implied
/// folder a link that passes one kind of file off as another.
scened_status catalog_check_target(const asset_folder *folder, const asset_file *file,
                                   scened_error *error);

typedef struct catalog_file {
    char *name; ///< Its path from the folder.
    uint64_t size;
    int64_t modified; ///< In seconds since 1970.
} catalog_file;

/// Starts as {0}.
typedef struct catalog {
    ARRAY(catalog_file) files; ///< In the order of their names' bytes.
    size_t entry_count;        ///< Folders and what is not listed count too.
    uint64_t total_size;
} catalog;

/// Lists the files in the subfolder `under`, which may be "", and in those below it. It leaves out
/// names that begin with a dot or are not UTF-8, folders that it may not read, and links other than
/// those to a file inside. Free the catalog whatever the result.
scened_status catalog_read(catalog *self, const asset_folder *folder, const char *under,
                           scened_error *error);
void catalog_free(catalog *self);

/// Takes those files off the list, but for scene files, which `load` can read.
void catalog_keep_offered(catalog *self, const asset_folder *folder);

/// Refuses a path that the catalog could not list as it is spelled, such as one with ".." in it.
scened_status catalog_check_path(const char *path, size_t max_depth, scened_error *error);

/// Opens the subfolder at the first `length` bytes of a checked path, following no link, and makes
/// what is missing of it if asked to. Gives a descriptor, or -1 and errno.
int catalog_open_folder(const asset_folder *folder, const char *path, size_t length,
                        bool should_create);

#endif
