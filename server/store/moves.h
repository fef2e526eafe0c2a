// The table of moves: poses that are newer than their nodes' rows.
//
// Rewriting a row costs a page of the file, so a thousand scattered moves would cost a thousand.
// They are appended here instead, and now and then folded into the rows, each node's last alone.
// Those of a removed node or a dropped scene stay until then, and find no row.
#ifndef SERVER_STORE_MOVES_H
#define SERVER_STORE_MOVES_H

#include "server/store/pose.h"
#include "server/store/sql.h"

/// Appends a node's record: its id, its revision and its pose.
void move_write(buffer *out, const node_storage *nodes, slot node);

/// The size of the record that starts here.
size_t move_size(const char *record);

/// It counts if its stamp is above that of the node's row.
typedef struct move {
    int64_t scene;
    scened_id id;
    uint64_t stamp, revision;
    size_t pose_at; ///< In the list's `poses`.
} move;

/// Starts as {0}.
typedef struct move_list {
    ARRAY(move) latest; ///< One for each node, by rising scene and id.
    buffer poses;
    int64_t last_entry; ///< Of the table, when it was read.
    size_t folded;      ///< How many of `latest` are now in their rows.
} move_list;

/// Free `list` whatever the result.
scened_status moves_read(sqlite3 *db, move_list *list, scened_error *error);

/// The last move of a node, or NULL.
const move *move_list_find(const move_list *list, int64_t scene, scened_id id);
void move_list_free(move_list *list);

/// Writes the next `count` moves into their rows, within the caller's transaction. After the last,
/// it deletes the entries that the list was read from. Commits may come between two calls.
scened_status moves_fold(sqlite3 *db, move_list *list, size_t count, scened_error *error);

#endif
