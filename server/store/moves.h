// The table of moves: poses that are newer than their nodes' rows.
//
// Rewriting a row costs a page of the file, so a thousand scattered moves would cost a thousand.
// They are appended here instead, and now and then folded into the rows, each node's last alone.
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
    scened_id id;
    uint64_t stamp, revision;
    size_t pose_at; ///< In the list's `poses`.
} move;

/// Starts as {0}.
typedef struct move_list {
    ARRAY(move) latest; ///< One for each node, by rising id.
    buffer poses;
} move_list;

/// Free `list` whatever the result.
scened_status moves_read(sqlite3 *db, int64_t scene, move_list *list, scened_error *error);
void move_list_free(move_list *list);

/// Writes a scene's moves into its rows and deletes them, within the caller's transaction.
scened_status moves_fold(sqlite3 *db, int64_t scene, scened_error *error);

#endif
