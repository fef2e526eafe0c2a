// The JSON of a file or a document that is being loaded, and the files that it points to.
#ifndef SERVER_ASSETS_SOURCE_H
#define SERVER_ASSETS_SOURCE_H

#include "protocol/parser.h"
#include "protocol/support/error.h"
#include "server/assets/kept.h"

#include <assert.h>

enum {
    MAX_WARNINGS = 100, ///< The last of them says that there were more.
};

/// Starts as {0}. Free `lines` when done.
typedef struct text_list {
    buffer lines; ///< Each ends with a NUL.
    size_t count;
} text_list;

/// The index of a text, or else the count.
size_t text_list_find(const text_list *self, const char *text);

/// The same, but a text that is missing is appended.
size_t text_list_add(text_list *self, const char *text);

/// The text after `line`, or the first after NULL. Gives NULL at the end.
const char *text_list_next(const text_list *self, const char *line);

/// Appends the list to an open object, unless it is empty.
void text_list_write(const text_list *self, const char *key, buffer *out);

/// What a load forgave or an export left out.
typedef text_list warning_list;

/// Adds a line, unless the list has it already. `self` may be NULL, if nobody wants them.
void warnings_add(warning_list *self, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/// Set the first three, and zero the rest. Then set `json`, or call source_read(). End with
/// source_free(). It must not be moved.
typedef struct source {
    const asset_folder *folder;
    size_t max_file;
    warning_list *warnings; ///< For the faults that are forgiven. It may be NULL.
    const cJSON *json;
    blob_store *blobs;   ///< Set it to keep the glTF that source_read() reads.
    const char *kept_as; ///< Set it to keep that under another spelling of its path.
    bool skips_binary;   ///< Set it to read only the JSON of a .glb.
    char name[PATH_MAX]; ///< Its path from the folder, or "" for a document.
    byte_span binary;    ///< The second chunk of a .glb.
    blob *kept;          ///< If it has one, the files that it names come from there.

    file_stamps stamps; ///< Of all that it has tried to keep, whatever the result.

    kept_index index;
    buffer contents;
    parser parsed;
} source;

/// Reads a .gltf, .glb or .json file. The message of a failure names it.
scened_status source_read(source *self, const char *path, scened_error *error);

/// The same for a kept model. It needs no folder.
scened_status source_read_kept(source *self, blob *kept, scened_error *error);

/// Fills only `kept` and `index`, for an image that the folder shares with editors.
scened_status source_keep_image(source *self, const char *path, scened_error *error);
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
