// The tables, and the steps from each version of them to the next. docs/storage.md describes them.
#ifndef SERVER_STORE_SCHEMA_H
#define SERVER_STORE_SCHEMA_H

#include "server/store/sql.h"

enum {
    MAIN_SCENE = 1, ///< The key of the scene "main".
};

/// What is stored besides nodes: a scene's own row, and the server's.
typedef struct summary {
    char epoch[17]; ///< Empty if it is yet to be drawn.
    uint64_t next_client;
    uint64_t stamp; ///< Counts the commits that wrote nodes.
    uint64_t tick;
    scened_id next_id, camera;
    bool paused;
} summary;

/// Refuses another program's file, and a newer version's. It writes nothing.
scened_status schema_check(sqlite3 *db, bool *is_current, scened_error *error);

/// Brings an empty or older database up to this version, in one transaction.
scened_status schema_migrate(sqlite3 *db, scened_error *error);

#endif
