// The tables, and the steps from each version of them to the next. docs/storage.md describes them.
#ifndef SERVER_STORE_SCHEMA_H
#define SERVER_STORE_SCHEMA_H

#include "server/store/sql.h"

enum {
    MAIN_SCENE = 1, ///< The key of the scene "main".
    SECRET_SIZE = 32,
    TOKEN_HASH_SIZE = 32,
};

typedef struct server_row {
    char epoch[17]; ///< Empty if it is yet to be drawn.
    uint64_t next_client;
    uint8_t secret[SECRET_SIZE];
    bool has_secret;
} server_row;

typedef struct scene_row {
    int64_t key;
    uint64_t stamp; ///< Counts the commits that wrote its nodes.
    uint64_t tick;
    scened_id next_id, camera;
    bool paused;
} scene_row;

/// The store gives its fields no meaning, but that `hash` names it.
typedef struct token_row {
    uint8_t hash[TOKEN_HASH_SIZE];
    uint64_t client;
    const char *role, *scenes; ///< Either may be NULL.
    double expires;            ///< 0 is stored as NULL.
} token_row;

/// Refuses another program's file, and a newer version's. It writes nothing.
scened_status schema_check(sqlite3 *db, bool *is_current, scened_error *error);

/// Brings an empty or older database up to this version, in one transaction.
scened_status schema_migrate(sqlite3 *db, scened_error *error);

#endif
