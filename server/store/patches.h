// The table of patches: poses and small props that are newer than their nodes' rows.
//
// Rewriting a row costs a page of the file, so a thousand scattered edits would cost a thousand.
// The two commonest kinds are appended here instead, and now and then folded into the rows, each
// node's last alone. Those of a removed node or a dropped scene stay until then, and find no row.
#ifndef SERVER_STORE_PATCHES_H
#define SERVER_STORE_PATCHES_H

#include "server/store/database.h"
#include "server/store/rows.h"

/// Appends a node's record: its id, its revision, its pose and, if asked, its props. False, with
/// nothing written, if those are so large that its row is the better place.
bool patch_write(buffer *out, const node_storage *nodes, slot node, bool with_props);

/// The size of the record that starts here.
size_t patch_size(const char *record);

/// A value that counts if its stamp is above that of the node's row.
typedef struct patched {
    uint64_t stamp; ///< 0 if there is no value.
    size_t at;      ///< In the list's `values`.
} patched;

/// What all the records of one node come to. The revision goes with the pose.
typedef struct patch {
    int64_t scene;
    scened_id id;
    uint64_t revision;
    patched pose, props;
} patch;

/// Starts as {0}.
typedef struct patch_list {
    ARRAY(patch) latest; ///< One for each node, by rising scene and id.
    buffer values;       ///< Poses, and props that each end with a NUL.
    int64_t last_entry;  ///< Of the table, when it was read.
    size_t folded;       ///< How many of `latest` are now in their rows.
} patch_list;

/// Free `list` whatever the result.
scened_status patches_read(sqlite3 *db, patch_list *list, scened_error *error);

/// NULL if the node has none.
const patch *patch_list_find(const patch_list *list, int64_t scene, scened_id id);
void patch_list_free(patch_list *list);

/// Writes the next `count` patches into their rows, within the caller's transaction. After the
/// last, it deletes the entries that the list was read from. Commits may come between two calls.
scened_status patches_fold(sqlite3 *db, patch_list *list, size_t count, scened_error *error);

#endif
