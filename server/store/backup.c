#include "server/store/backup.h"

#include "server/store/integrity.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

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

/// The server goes on to give out ids that the copy knows nothing of, so that needs a new epoch.
static scened_status finish_copy(sqlite3 *copy, void *is_unwanted, scened_error *error) {
    sqlite3_progress_handler(copy, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
    TRY(integrity_verify(copy, error));
    return sql_run(copy, "UPDATE server SET epoch = NULL, running = 0;" SEAL_SERVER, error);
}

scened_status backup_write(backup *self, const data_folder *folder, atomic_bool *is_unwanted,
                           scened_error *error) {
    file_path path = data_folder_file(folder, self->file);
    sqlite3 *db = NULL;
    scened_status status = folder_make(data_folder_file(folder, "backups").text, error);
    if (status == SCENED_OK)
        status = database_open(folder, DATABASE_READ_LIVE, &db, error);
    if (status == SCENED_OK) {
        sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
        status = database_create(path.text, db, finish_copy, is_unwanted, error);
    }
    sqlite3_close(db);
    struct stat facts;
    self->size = stat(path.text, &facts) == 0 ? (uint64_t)facts.st_size : 0;
    if (status == SCENED_OK)
        return SCENED_OK;
    error->code = status == SCENED_CONFLICT ? status : SCENED_IO_ERROR;
    return error_add_context(error, "cannot write %s", self->file);
}
