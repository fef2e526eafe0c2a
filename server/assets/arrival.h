// A file on its way into the --assets folder. It grows under a hidden name, and gets its own only
// once it is whole and on disk. All but arrival_init() wait for the disk, so they run off the loop.
#ifndef SERVER_ASSETS_ARRIVAL_H
#define SERVER_ASSETS_ARRIVAL_H

#include "server/assets/folder.h"

enum {
    MAX_ARRIVAL_DEPTH = 8,
    /// Past this many files and folders none arrives, which leaves the catalog room to spare.
    MAX_ENTRIES_FOR_ARRIVAL = 100000,
};

typedef struct arrival {
    char name[(MAX_ARRIVAL_DEPTH + 1) * (NAME_MAX + 1)]; ///< Its path from the folder.
    size_t size, received;
    const asset_folder *folder;
    int top, draft;      ///< Descriptors of the folder and of the hidden file, or -1.
    char draft_name[32]; ///< Empty unless the hidden file exists.
    char head[64];       ///< Its first bytes, which tell what it is.
} arrival;

/// Refuses a name that is not one for a model or an image inside the folder.
scened_status arrival_init(arrival *self, const asset_folder *folder, const char *name, size_t size,
                           scened_error *error);

/// Checks that the name is free, and that the folder would hold at most `max_total` bytes with this
/// file and with the `promised` bytes of others that are on their way.
scened_status arrival_begin(arrival *self, uint64_t max_total, uint64_t promised,
                            scened_error *error);

/// The file gets its name with its last byte.
scened_status arrival_append(arrival *self, const void *bytes, size_t size, scened_error *error);

/// Leaves the file if it is whole, and otherwise nothing. Safe to call twice.
void arrival_close(arrival *self);

#endif
