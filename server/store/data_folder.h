// The folder behind --data: its lock, its files, and the two ways to open its database.
#ifndef SERVER_STORE_DATA_FOLDER_H
#define SERVER_STORE_DATA_FOLDER_H

#include "server/store/sql.h"

#include <limits.h>

#define DATABASE_FILE "scened.db"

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

/// The path of a file in the folder. `name` is shorter than 256 bytes.
file_path data_folder_file(const data_folder *self, const char *name);

// Close `*db` whatever the result. Reading leaves every file as it was.
scened_status data_folder_read(const data_folder *self, sqlite3 **db, scened_error *error);
scened_status data_folder_write(const data_folder *self, sqlite3 **db, scened_error *error);

/// Makes a folder, and any that are missing above it, so that they outlast a power cut.
scened_status folder_make(const char *path, scened_error *error);

/// Gives a finished file its name, likewise. It holds the server's secret, so only its owner may
/// read it. SCENED_CONFLICT if the name is taken.
scened_status file_publish(const char *draft, const char *path, scened_error *error);

#endif
