// Copies of the database, made while the writer goes on.
#ifndef SERVER_STORE_BACKUP_H
#define SERVER_STORE_BACKUP_H

#include "server/store/database.h"

#include <stdatomic.h>

enum {
    MAX_BACKUP_NAME = 100,
};

typedef struct backup {
    char file[sizeof "backups/.db" + MAX_BACKUP_NAME]; ///< Within the data folder.
    uint64_t size;
} backup;

/// Checks a client's name for a backup. NULL names it after the time.
scened_status backup_plan(backup *self, const char *name, scened_error *error);

/// Copies the last commit, and blocks until the copy is on disk or `is_unwanted` is set. Any thread
/// may call it, but only one at a time. A failure leaves no file.
scened_status backup_write(backup *self, const data_folder *folder, atomic_bool *is_unwanted,
                           scened_error *error);

#endif
