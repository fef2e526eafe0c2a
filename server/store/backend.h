// What the store asks of a database, in rows that know nothing of SQL or of scenes.
#ifndef SERVER_STORE_BACKEND_H
#define SERVER_STORE_BACKEND_H

#include "protocol/support/error.h"

/// Something stored that this program would never have written.
#define FAIL_DAMAGED(error, ...) FAIL((error), SCENED_PARSE_ERROR, __VA_ARGS__)

enum {
    MAIN_SCENE = 1, ///< The key of the scene "main".
    SECRET_SIZE = 32,
    TOKEN_HASH_SIZE = 32,
};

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

#endif
