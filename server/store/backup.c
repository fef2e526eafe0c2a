#include "server/store/backup.h"

#include "server/store/checksums.h"
#include "server/store/inspection.h"
#include "server/store/schema.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

enum {
    STEPS_BETWEEN_CHECKS = 10000,
};

scened_status backup_plan(backup *self, const char *name, scened_error *error) {
    char moment[MAX_BACKUP_NAME];
    if (!name) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        size_t size = strftime(moment, sizeof moment, "%Y-%m-%dT%H-%M-%S",
                               gmtime_r(&now.tv_sec, &(struct tm){0}));
        (void)snprintf(moment + size, sizeof moment - size, ".%06ldZ", now.tv_nsec / 1000);
        name = moment;
    }
    size_t size = strspn(name, NAME_CHARACTERS);
    if (name[size] != '\0' || size == 0 || size > MAX_BACKUP_NAME || *name == '.' || *name == '-')
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"name\" must be 1 to %d ASCII letters, digits, \"-\", \"_\" and \".\", and "
                    "must not start with \"-\" or \".\"",
                    MAX_BACKUP_NAME);
    bool has_ending = size > 3 && strcmp(name + size - 3, ".db") == 0;
    (void)snprintf(self->file, sizeof self->file, "backups/%.*s%s", MAX_BACKUP_NAME, name,
                   has_ending ? "" : ".db");
    return SCENED_OK;
}

static int should_stop(void *is_unwanted) {
    return atomic_load((atomic_bool *)is_unwanted);
}

static scened_status copy_into(sqlite3 *db, const char *path, scened_error *error) {
    sqlite3_stmt *copy;
    TRY(sql_prepare(db, "VACUUM INTO ?", &copy, error));
    sqlite3_bind_text(copy, 1, path, -1, SQLITE_STATIC);
    scened_status status = sql_finish(copy, error);
    sqlite3_finalize(copy);
    return status;
}

static scened_status write_draft(const data_folder *folder, const char *draft,
                                 atomic_bool *is_unwanted, scened_error *error) {
    sqlite3 *db;
    scened_status status =
        sql_open(data_folder_file(folder, DATABASE_FILE).text, SQLITE_OPEN_READONLY, &db, error);
    if (status == SCENED_OK) {
        sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
        status = copy_into(db, draft, error);
    }
    sqlite3_close(db);
    TRY(status);

    // The server goes on to give out ids that the copy knows nothing of, so it needs a new epoch.
    status = database_open(draft, SQLITE_OPEN_READWRITE, &db, error);
    if (status == SCENED_OK) {
        sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
        status = inspection_blame_database(inspection_verify(db, error), error);
    }
    if (status == SCENED_OK)
        status = sql_run(db,
                         "PRAGMA journal_mode = MEMORY;"
                         "UPDATE server SET epoch = NULL, running = 0;" SEAL_SERVER,
                         error);
    sqlite3_close(db);
    return status;
}

static void remove_draft(const data_folder *folder) {
    unlink(data_folder_file(folder, "backups/.draft").text);
    unlink(data_folder_file(folder, "backups/.draft-journal").text);
}

static scened_status write_file(backup *self, const data_folder *folder, atomic_bool *is_unwanted,
                                scened_error *error) {
    file_path draft = data_folder_file(folder, "backups/.draft");
    file_path path = data_folder_file(folder, self->file);
    if (access(path.text, F_OK) == 0)
        return FAIL(error, SCENED_CONFLICT, "it is there already");
    TRY(folder_make(data_folder_file(folder, "backups").text, error));
    TRY(write_draft(folder, draft.text, is_unwanted, error));
    struct stat facts;
    self->size = stat(draft.text, &facts) == 0 ? (uint64_t)facts.st_size : 0;
    return file_publish(draft.text, path.text, error);
}

scened_status backup_write(backup *self, const data_folder *folder, atomic_bool *is_unwanted,
                           scened_error *error) {
    remove_draft(folder); // A crash may have left one.
    scened_status status = write_file(self, folder, is_unwanted, error);
    if (status == SCENED_OK)
        return SCENED_OK;
    remove_draft(folder);
    error->code = status == SCENED_CONFLICT ? status : SCENED_IO_ERROR;
    return error_add_context(error, "cannot write %s", self->file);
}
