// The JSON of a file or a document that is being loaded, and the files that it points to.
#ifndef SERVER_ASSETS_SOURCE_H
#define SERVER_ASSETS_SOURCE_H

#include "protocol/parser.h"
#include "protocol/support/buffer.h"
#include "server/assets/folder.h"
#include "server/assets/json_text.h"

/// Set the first three, and zero the rest. Then set `json`, or call source_read(). End with
/// source_free(). It must not be moved.
typedef struct source {
    const asset_folder *folder;
    size_t max_file;
    warning_list *warnings; ///< For the faults that are forgiven. It may be NULL.
    const cJSON *json;
    bool skips_binary;   ///< Set it to read only the JSON of a .glb.
    char name[PATH_MAX]; ///< Its path from the folder, or "" for a document.
    byte_span binary;    ///< The second chunk of a .glb.

    buffer contents;
    bool is_parsed;
    parser parsed;
} source;

/// Reads a .gltf, .glb or .json file. The message of a failure names it.
scened_status source_read(source *self, const char *path, scened_error *error);
void source_free(source *self);

/// Puts the name of the file before the message of a failure, and returns its code.
scened_status source_blame(const source *self, scened_error *error);

/// Appends the whole of an open file, and closes it.
scened_status source_read_file(asset_file *file, buffer *out, scened_error *error);

/// Appends what a `uri` holds or names. Without `out`, it only finds the size.
scened_status source_read_uri(const source *self, const char *uri, buffer *out, size_t *size,
                              scened_error *error);

/// Finds the file that a `uri` names, as source_read_uri() would. Close it after SCENED_OK.
scened_status source_open_uri(const source *self, const char *uri, asset_file *file,
                              scened_error *error);

#endif
