// Brings back what is stored, and refuses a file that is damaged.
#ifndef SERVER_STORE_READER_H
#define SERVER_STORE_READER_H

#include "server/store/backend.h"
#include "server/store/database.h"

#include <scened/scene.h>

/// Who takes what is read.
typedef struct reader_sink {
    /// Gives a scene that has only its root, to be filled. "main" comes first.
    scened_status (*take_scene)(void *owner, const char *name, const scene_row *row,
                                scened_scene **scene, scened_error *error);
    scened_status (*take_token)(void *owner, const token_row *row, scened_error *error);
    void *owner;
    // Results.
    server_row server;
    int64_t last_key; ///< No scene has had a higher one.
} reader_sink;

/// No callback of a behavior runs yet. It writes to the folder only to migrate an older format,
/// once all of it has been read.
scened_status reader_load(const data_folder *folder, reader_sink *sink, scened_error *error);

#endif
