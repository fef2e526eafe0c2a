// The folder given with --assets: the only place that clients can make the server read from.
#ifndef SERVER_ASSETS_FOLDER_H
#define SERVER_ASSETS_FOLDER_H

#include <scened/types.h>

#include <limits.h>

/// It never changes once made, so any thread may use it.
typedef struct asset_folder asset_folder;

/// Changes whenever a file is written or replaced. It has no padding: compare it with memcmp().
typedef struct asset_stamp {
    uint64_t device, inode, size;
    int64_t changed_seconds, changed_nanoseconds;
} asset_stamp;

typedef struct asset_file {
    int descriptor; ///< Open for reading. The caller closes it.
    size_t size;
    asset_stamp stamp;
    char name[PATH_MAX];   ///< Its path from the folder, with no "." or ".." in it.
    char target[PATH_MAX]; ///< The same, once links are followed.
} asset_file;

typedef struct asset_folder_options {
    size_t max_file; ///< The size of the largest file that it will open.
    bool is_implied; ///< Nobody chose to share it. See sharing.h.
    bool takes_uploads;
} asset_folder_options;

scened_status asset_folder_create(const char *path, asset_folder_options options,
                                  asset_folder **folder, scened_error *error);

/// Gives zeros if `folder` is NULL.
asset_folder_options asset_folder_get_options(const asset_folder *folder);
void asset_folder_destroy(asset_folder *folder);

/// Keeps clients from one of the server's own files or folders, should it lie inside, and from its
/// companions such as NAME-wal and NAME.bak. `name` is a file within `path`, or NULL. Call it
/// before the folder is used. Without a folder or a path it does nothing.
void asset_folder_withhold(asset_folder *folder, const char *path, const char *name);

/// Opens the folder itself for reading, or gives -1 and sets errno.
int asset_folder_open_top(const asset_folder *folder);

/// Opens a regular file. `path` is plain text, not percent-encoded, and `folder` may be NULL.
/// The message of a failure names `path`, and nothing about the rest of the disk:
///   SCENED_FORBIDDEN  it leads outside the folder or is withheld, or there is no folder;
///   SCENED_NOT_FOUND  nothing is there, or something that is not a regular file;
///   SCENED_LIMIT      it is larger than --max-file;
///   SCENED_IO_ERROR   the operating system refused.
scened_status asset_folder_open(const asset_folder *folder, const char *path, asset_file *file,
                                scened_error *error);

#endif
