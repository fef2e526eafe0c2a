// The tables, and the steps from each version of them to the next. docs/formats.md describes them.
#ifndef SERVER_STORE_SCHEMA_H
#define SERVER_STORE_SCHEMA_H

#include "server/store/sql.h"

enum {
    MAIN_SCENE = 1, ///< The key of the scene "main".
    SECRET_SIZE = 32,
    TOKEN_HASH_SIZE = 32,

    SCHEMA_VERSION = 2,
    FIRST_CHECKED_FORMAT = 2, ///< Those before it have no checksums.
    STORED_TABLES = 6,
    ROW_NAME_ROOM = 100,
};

// The columns of each table, in their order. Each table has one more, its last: `checksum`.
#define SERVER_COLUMNS "epoch, next_client, secret, commits, running, total, next_scene"
#define TOKEN_COLUMNS "hash, client, role, scenes, expires"
#define SCENE_COLUMNS "scene, name, stamp, next_id, tick, paused, camera, guests"
#define NODE_COLUMNS                                                                               \
    "scene, id, stamp, revision, parent, place, pose, name, type, fields, behaviors, props"
#define PATCH_COLUMNS "entry, scene, stamp, records"
#define HEAP_COLUMNS "scene, object, part, content"

typedef struct stored_table {
    const char *name, *columns;
    const char *keys; ///< Its first two columns.
    bool starts_with_rowid;
    // For a message: what a row is, and whether its keys are a scene and a number within that.
    const char *noun;
    bool has_scene_keys;
} stored_table;

/// It starts with `server`, and ends with zeros.
extern const stored_table stored_tables[STORED_TABLES + 1];

/// Says which row has these two keys, as in "node 7 of scene 1".
void schema_name_row(const stored_table *table, int64_t first, int64_t second,
                     char name[ROW_NAME_ROOM]);

typedef struct server_row {
    char epoch[17]; ///< Empty if it is yet to be drawn.
    uint64_t next_client, next_scene;
    uint8_t secret[SECRET_SIZE];
    bool has_secret;
    bool is_running;         ///< False only in the last commit of a run.
    uint64_t commits, total; ///< The writer keeps these.
} server_row;

typedef struct scene_row {
    int64_t key;
    uint64_t stamp; ///< Counts the commits that wrote its nodes.
    uint64_t tick;
    scened_id next_id, camera;
    bool paused, admits_guests;
} scene_row;

/// The store gives its fields no meaning, but that `hash` names it.
typedef struct token_row {
    uint8_t hash[TOKEN_HASH_SIZE];
    uint64_t client;
    const char *role, *scenes; ///< Either may be NULL.
    double expires;            ///< 0 is stored as NULL.
} token_row;

/// Refuses another program's file, and a newer version's. It writes nothing.
scened_status schema_check(sqlite3 *db, int64_t *version, scened_error *error);

/// Brings an empty or older database up to a version, within the caller's transaction.
scened_status schema_migrate(sqlite3 *db, int64_t wanted, scened_error *error);

#endif
