#include "server/store/data_folder.h"

#include "server/store/checksums.h"
#include "server/store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LONGEST_FOLDER = PATH_MAX - 257,
};

static file_path parent_of(const char *path) {
    file_path copy, parent;
    (void)snprintf(copy.text, sizeof copy.text, "%s", path);
    (void)snprintf(parent.text, sizeof parent.text, "%s", dirname(copy.text));
    return parent;
}

static scened_status sync_path(const char *path, scened_error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_SYSTEM(error);
    scened_status status = fsync(descriptor) == 0 ? SCENED_OK : FAIL_SYSTEM(error);
    close(descriptor);
    return status;
}

scened_status folder_make(const char *path, scened_error *error) {
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        file_path level;
        (void)snprintf(level.text, sizeof level.text, "%.*s", (int)end, path);
        if (mkdir(level.text, 0777) == 0)
            TRY(sync_path(parent_of(level.text).text, error));
        else if (errno != EEXIST)
            return FAIL_SYSTEM(error);
    }
    return SCENED_OK;
}

static bool exists(const char *path) {
    return access(path, F_OK) == 0;
}

scened_status file_publish(const char *draft, const char *path, scened_error *error) {
    if (chmod(draft, 0600) != 0)
        return FAIL_SYSTEM(error);
    TRY(sync_path(draft, error));
    if (exists(path))
        return FAIL(error, SCENED_CONFLICT, "there is already a file of that name");
    if (rename(draft, path) != 0)
        return FAIL_SYSTEM(error);
    return sync_path(parent_of(path).text, error);
}

file_path data_folder_file(const data_folder *self, const char *name) {
    file_path file;
    (void)snprintf(file.text, sizeof file.text, "%s/%s", self->path, name);
    return file;
}

bool data_folder_has(const data_folder *self, const char *name) {
    return exists(data_folder_file(self, name).text);
}

scened_status database_open(const char *path, int flags, sqlite3 **db, scened_error *error) {
    TRY(sql_open(path, flags, db, error));
    return checksums_define(*db, error);
}

/// The database gets its name only once it is whole, so an empty one is known to be damaged.
scened_status data_folder_create_database(const data_folder *self, database_filler *fill,
                                          void *context, scened_error *error) {
    bool has_log = data_folder_has(self, WAL_FILE);
    if (has_log || data_folder_has(self, RECEIPT_FILE))
        return FAIL(error, SCENED_IO_ERROR,
                    "it holds %s, but the " DATABASE_FILE " that goes with it is missing",
                    has_log ? WAL_FILE : RECEIPT_FILE);
    file_path draft = data_folder_file(self, DATABASE_FILE ".new");
    unlink(draft.text);
    sqlite3 *db;
    scened_status status =
        database_open(draft.text, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &db, error);
    if (status == SCENED_OK)
        status = sql_run(db,
                         "PRAGMA page_size = 4096; PRAGMA journal_mode = MEMORY;"
                         "PRAGMA synchronous = OFF; BEGIN",
                         error);
    if (status == SCENED_OK)
        status = sql_end(db, fill(db, context, error), error);
    sqlite3_close(db);
    if (status == SCENED_OK)
        status = file_publish(draft.text, data_folder_file(self, DATABASE_FILE).text, error);
    unlink(draft.text);
    return status;
}

scened_status data_folder_lock(data_folder *self, const char *path, scened_error *error) {
    if (!(self->path = realpath(path, NULL)) ||
        (self->lock = open(self->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return FAIL_SYSTEM(error);
    if (strlen(self->path) > LONGEST_FOLDER)
        return FAIL(error, SCENED_IO_ERROR, "%s", strerror(ENAMETOOLONG));
    if (flock(self->lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? FAIL(error, SCENED_CONFLICT, "another scened is using it")
                                    : FAIL_SYSTEM(error);
    return SCENED_OK;
}

static scened_status fill_afresh(sqlite3 *db, void *context, scened_error *error) {
    (void)context;
    TRY(schema_migrate(db, SCHEMA_VERSION, error));
    return checksums_seal(db, error);
}

scened_status data_folder_open(data_folder *self, const char *path, scened_error *error) {
    TRY(folder_make(path, error));
    TRY(data_folder_lock(self, path, error));
    if (data_folder_has(self, DATABASE_FILE))
        return SCENED_OK;
    return errno == ENOENT ? data_folder_create_database(self, fill_afresh, NULL, error)
                           : FAIL_SYSTEM(error);
}

void data_folder_close(data_folder *self) {
    if (self->path && self->lock >= 0)
        close(self->lock);
    free(self->path);
    self->path = NULL;
}

scened_status data_folder_read_without_log(const data_folder *self, sqlite3 **db,
                                           scened_error *error) {
    char address[3 * PATH_MAX + 32], *at = stpcpy(address, "file:");
    for (const char *each = self->path; *each; each++)
        at += sprintf(at, "%%%02X", (uint8_t)*each);
    (void)sprintf(at, "/" DATABASE_FILE "?immutable=1");
    return database_open(address, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, db, error);
}

static scened_status open_to_read(const data_folder *self, bool is_alone, sqlite3 **db,
                                  scened_error *error) {
    TRY(database_open(data_folder_file(self, DATABASE_FILE).text, SQLITE_OPEN_READWRITE, db,
                      error));
    sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, data_folder_has(self, WAL_FILE), NULL);
    if (is_alone)
        TRY(sql_run(*db, "PRAGMA busy_timeout = 0; PRAGMA locking_mode = EXCLUSIVE", error));
    TRY(sql_run(*db, "PRAGMA cache_spill = OFF; PRAGMA user_version", error));
    sqlite3_busy_timeout(*db, LOCK_WAIT_MILLISECONDS);
    return SCENED_OK;
}

/// A read-only connection would still write the log's index to a file. One with an exclusive lock
/// keeps that in memory, and removes the empty log that it may have made. It cannot have that lock
/// while a program such as the sqlite3 shell is connected, but then the index is in use anyway.
scened_status data_folder_read(const data_folder *self, sqlite3 **db, scened_error *error) {
    scened_status status = open_to_read(self, true, db, error);
    if (status == SCENED_OK || sqlite3_errcode(*db) != SQLITE_BUSY)
        return status;
    sqlite3_close(*db);
    return open_to_read(self, false, db, error);
}

scened_status data_folder_write(const data_folder *self, sqlite3 **db, scened_error *error) {
    TRY(database_open(data_folder_file(self, DATABASE_FILE).text, SQLITE_OPEN_READWRITE, db,
                      error));
    return sql_run(*db,
                   "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
                   "PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -16384;"
                   "PRAGMA secure_delete = OFF",
                   error);
}
