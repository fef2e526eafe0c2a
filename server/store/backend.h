// All that the store asks of a database. No SQL lies on this side of it, and no scene on the other.
//
// Every call blocks. They are for one thread at a time, but for backend_backup() and
// backend_read_blob().
#ifndef SERVER_STORE_BACKEND_H
#define SERVER_STORE_BACKEND_H

#include "protocol/support/error.h"
#include "server/base/blobs.h"

#include <stdatomic.h>

// The files in a data folder that no client may read, with those whose names begin so.
#define DATABASE_FILE "scened.db"
#define RECEIPT_FILE "scened.receipt"

/// Something stored that this program would never have written.
#define FAIL_DAMAGED(error, ...) FAIL((error), SCENED_PARSE_ERROR, __VA_ARGS__)

enum {
    MAIN_SCENE = 1, ///< The key of the scene "main".
    SECRET_SIZE = 32,
    TOKEN_HASH_SIZE = 32,
};

typedef struct server_row {
    char epoch[17];              ///< Empty if it is yet to be drawn.
    uint8_t secret[SECRET_SIZE]; ///< Zeros likewise.
    uint64_t next_client, next_scene;
    bool is_running;         ///< False only in the last commit of a run.
    uint64_t commits, total; ///< The back end keeps these.
} server_row;

typedef struct scene_row {
    uint64_t key;
    const char *name;
    uint64_t stamp; ///< Counts the commits that wrote its nodes or its heap.
    uint64_t tick, revision_floor;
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

typedef struct backend backend;

// See commit.h, rows.h, scene/behaviors.h and editing/edit_log.h.
struct commit;
struct scene_change;
struct node_row;
struct blob_row;
struct version_row;
struct version_count_row;
struct heap_record;
struct log_record;

/// Who takes what is stored. Texts last only for the call, and FAIL_DAMAGED blames the database.
typedef struct row_sink {
    /// Blobs come first, by hash and then by piece, and are followed by `end_blobs`.
    scened_status (*take_blob)(void *owner, const struct blob_row *row, scened_error *error);
    scened_status (*end_blobs)(void *owner, scened_error *error);
    /// Scenes come oldest first. Each is followed by its nodes by rising id, by the records of its
    /// heap and of its log in order, by its count of versions, by those by rising number, and then
    /// by `end_scene`.
    scened_status (*begin_scene)(void *owner, const scene_row *row, scened_error *error);
    scened_status (*take_node)(void *owner, const struct node_row *row, scened_error *error);
    scened_status (*take_heap)(void *owner, const struct heap_record *record, scened_error *error);
    scened_status (*take_change)(void *owner, const struct log_record *record, scened_error *error);
    void (*take_version_count)(void *owner, const struct version_count_row *row);
    scened_status (*take_version)(void *owner, const struct version_row *row, scened_error *error);
    scened_status (*end_scene)(void *owner, scened_error *error);
    scened_status (*take_token)(void *owner, const token_row *row, scened_error *error);
    void *owner;
} row_sink;

/// Keeps other servers out, makes the database if there is none, and reads all of it, `stored`
/// first. Success means that this was exactly what had been acknowledged, and a refusal changes
/// nothing. Close `*opened` whatever the result.
scened_status backend_open(const char *place, const row_sink *sink, server_row *stored,
                           backend **opened, scened_error *error);
void backend_close(backend *self);

/// Success means that all of it is on disk. After a failure, all of it or none may be.
scened_status backend_commit(backend *self, const struct commit *changes, scened_error *error);

/// Whether so much of a change is left to write that other commits should not wait for all of it.
/// It does not block, and is for whichever thread has the change.
bool backend_needs_slices(const struct scene_change *change);

/// Writes a slice of a change ahead of its commit, and notes the progress in it. Nothing of that
/// counts until the scene is next in a backend_commit(), which must include all that was written.
scened_status backend_write_slice(backend *self, struct scene_change *change, scened_error *error);

/// Adds or replaces pieces of blobs, in one transaction.
scened_status backend_put_blobs(backend *self, const struct blob_row *rows, size_t count,
                                scened_error *error);

/// Deletes them likewise. Only the hash and the piece of each row count.
scened_status backend_delete_blobs(backend *self, const struct blob_row *rows, size_t count,
                                   scened_error *error);

/// Appends the bytes of a piece, if it is there. Any thread may call it while commits go on.
scened_status backend_read_blob(backend *self, const blob_hash *hash, size_t piece, buffer *out,
                                scened_error *error);

/// Whether backend_tidy_some() would pay, or has left something half done.
bool backend_should_tidy(const backend *self);

// A failure of the next three loses nothing.

/// Does a slice of the upkeep that no reply needs to wait for, such as folding patches into rows.
scened_status backend_tidy_some(backend *self, scened_error *error);

/// Does all of that upkeep, after the last commit of a run.
scened_status backend_tidy_all(backend *self, scened_error *error);

/// Comes after the first commit of a run, and at its end.
void backend_checkpoint(backend *self);

/// Copies the last whole commit to `file`, a path in the folder "backups", while commits go on. It
/// gives up once `is_unwanted` is set. One may run at a time, and a failure leaves no file.
scened_status backend_backup(const backend *self, const char *file, atomic_bool *is_unwanted,
                             uint64_t *size, scened_error *error);

#endif
