// The data folder and its SQLite database: the files, the tables, and calls that give a
// scened_status. Only the files of this back end include it. docs/formats.md describes the format.
#ifndef SERVER_STORE_SQLITE_DATABASE_H
#define SERVER_STORE_SQLITE_DATABASE_H

#include "server/store/backend.h"

#include <errno.h>
#include <limits.h>
#include <sqlite3.h>
#include <string.h>

#define WAL_FILE DATABASE_FILE "-wal"

#define FAIL_SYSTEM(error) FAIL((error), SCENED_IO_ERROR, "%s", strerror(errno))

enum {
    DATABASE_PAGE = 4096,
    /// Only a program such as the sqlite3 shell can be holding a lock.
    LOCK_WAIT_MILLISECONDS = 2000,

    SCHEMA_VERSION = 2,
    UNCHECKED_VERSION = 1, ///< It has no checksums.
    STORED_TABLES = 6,
};

// ---- Statements ---------------------------------------------------------------------------------

/// Passes on one of SQLite's results: damage as SCENED_PARSE_ERROR, the rest as SCENED_IO_ERROR.
scened_status sql_check(sqlite3 *db, int result, scened_error *error);

scened_status sql_run(sqlite3 *db, const char *text, scened_error *error);
scened_status sql_prepare(sqlite3 *db, const char *text, sqlite3_stmt **made, scened_error *error);

/// Runs a statement that gives no rows, and leaves it ready for the next time.
scened_status sql_finish(sqlite3_stmt *statement, scened_error *error);

typedef scened_status row_reader(void *context, sqlite3_stmt *row, scened_error *error);

/// Runs a query, with `parameter` if it takes one, until `read` fails or the rows end.
scened_status sql_each(sqlite3 *db, const char *text, int64_t parameter, row_reader *read,
                       void *context, scened_error *error);

/// Runs a statement that takes one number and gives no rows.
scened_status sql_run_with(sqlite3 *db, const char *text, int64_t parameter, scened_error *error);

/// Runs a query that gives one number.
scened_status sql_number(sqlite3 *db, const char *text, int64_t *number, scened_error *error);

/// Commits the open transaction if `status` is SCENED_OK. After any failure it is rolled back.
scened_status sql_end(sqlite3 *db, scened_status status, scened_error *error);

// ---- The schema ---------------------------------------------------------------------------------

// The columns of each table, in their order. Each table has one more, its last: `checksum`.
#define SERVER_COLUMNS "epoch, next_client, secret, commits, running, total, next_scene"
#define TOKEN_COLUMNS "hash, client, role, scenes, expires"
#define SCENE_COLUMNS "scene, name, stamp, next_id, tick, paused, camera, guests, revision_floor"
#define NODE_COLUMNS                                                                               \
    "scene, id, stamp, revision, parent, place, pose, name, type, fields, behaviors, props"
#define PATCH_COLUMNS "entry, scene, stamp, records"
#define HEAP_COLUMNS "scene, object, part, content"

typedef struct stored_table {
    const char *name, *columns;
    bool starts_with_rowid;
    // For a message: what a row is, and whether it starts with a scene and a number within that.
    const char *noun;
    bool has_scene_keys;
} stored_table;

/// It starts with `server`, and ends with zeros.
extern const stored_table stored_tables[STORED_TABLES + 1];

typedef struct row_name {
    char text[100];
} row_name;

/// Says which row starts with these two values, as in "node 7 of scene 1".
row_name schema_name_row(const stored_table *table, int64_t first, int64_t second);

/// Refuses another program's file, and a newer version's. It writes nothing.
scened_status schema_check(sqlite3 *db, int64_t *version, scened_error *error);

/// Brings an empty or older database up to a version, within the caller's transaction.
scened_status schema_migrate(sqlite3 *db, int64_t wanted, scened_error *error);

// ---- The folder ---------------------------------------------------------------------------------

/// Starts as {0}.
typedef struct data_folder {
    char *path; ///< Absolute. NULL unless it is open.
    int lock;
} data_folder;

typedef struct file_path {
    char text[PATH_MAX];
} file_path;

/// Makes a folder, and any that are missing above it, so that they outlast a power cut.
scened_status folder_make(const char *path, scened_error *error);

/// Keeps other servers out, or gives SCENED_CONFLICT. Close the folder whatever the result.
scened_status data_folder_open(data_folder *self, const char *path, scened_error *error);
void data_folder_close(data_folder *self);

/// `name` is shorter than 256 bytes.
file_path data_folder_file(const data_folder *self, const char *name);
bool data_folder_has(const data_folder *self, const char *name);

// ---- Connections --------------------------------------------------------------------------------

typedef enum database_access {
    /// Leaves every file as it was, until something is committed.
    DATABASE_READ,
    DATABASE_WRITE,
    DATABASE_READ_LIVE, ///< Beside a connection that writes.
    /// Beside one for DATABASE_READ. Close that first, since closing this ends its locks too.
    DATABASE_READ_ASIDE,
    DATABASE_READ_WITHOUT_LOG,
} database_access;

/// The connection is for one thread at a time, and has the SQL function row_checksum(TABLE,
/// VALUE...). Close `*db` whatever the result.
scened_status database_open(const data_folder *folder, database_access access, sqlite3 **db,
                            scened_error *error);

typedef scened_status database_task(sqlite3 *db, void *context, scened_error *error);

/// Makes a database that starts empty, or as a copy of `original`, and that `fill` completes within
/// a transaction. The file gets its name only once it is whole and on disk, and only its owner may
/// read it, since it holds the server's secret. SCENED_CONFLICT if the name is taken.
scened_status database_create(const char *path, sqlite3 *original, database_task *fill,
                              void *context, scened_error *error);

#endif
