// The folder behind --data: its lock, its files, and the ways to open its database.
#ifndef SERVER_STORE_DATA_FOLDER_H
#define SERVER_STORE_DATA_FOLDER_H

#include "server/store/sql.h"

#include <limits.h>

#define DATABASE_FILE "scened.db"
#define WAL_FILE DATABASE_FILE "-wal"
#define RECEIPT_FILE "scened.receipt"

enum {
    DATABASE_PAGE = 4096,
};

typedef struct data_folder {
    char *path; ///< Absolute. NULL unless it is open.
    int lock;
} data_folder;

typedef struct file_path {
    char text[PATH_MAX];
} file_path;

/// Makes the folder and its database if they are not there, and keeps other servers out.
scened_status data_folder_open(data_folder *self, const char *path, scened_error *error);
void data_folder_close(data_folder *self);

/// Like data_folder_open(), but it makes nothing.
scened_status data_folder_lock(data_folder *self, const char *path, scened_error *error);

typedef scened_status database_filler(sqlite3 *db, void *context, scened_error *error);

/// Makes the database of a locked folder. `fill` is given an empty one, in a transaction.
scened_status data_folder_create_database(const data_folder *self, database_filler *fill,
                                          void *context, scened_error *error);

/// The path of a file in the folder. `name` is shorter than 256 bytes.
file_path data_folder_file(const data_folder *self, const char *name);
bool data_folder_has(const data_folder *self, const char *name);

/// sql_open(), for a database that has checksums.
scened_status database_open(const char *path, int flags, sqlite3 **db, scened_error *error);

// Close `*db` whatever the result. Reading leaves every file as it was, until something is
// committed.
scened_status data_folder_read_without_log(const data_folder *self, sqlite3 **db,
                                           scened_error *error);
scened_status data_folder_read(const data_folder *self, sqlite3 **db, scened_error *error);
scened_status data_folder_write(const data_folder *self, sqlite3 **db, scened_error *error);

/// Makes a folder, and any that are missing above it, so that they outlast a power cut.
scened_status folder_make(const char *path, scened_error *error);

/// Gives a finished file its name, likewise. It holds the server's secret, so only its owner may
/// read it. SCENED_CONFLICT if the name is taken.
scened_status file_publish(const char *draft, const char *path, scened_error *error);

#endif
