#include "server/store/inspection.h"

#include "server/store/checksums.h"
#include "server/store/receipt.h"
#include "server/store/schema.h"
#include "server/store/wal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

scened_status inspection_blame_database(scened_status status, scened_error *error) {
    if (status == SCENED_OK)
        return status;
    return error_add_context(error, status == SCENED_PARSE_ERROR ? DATABASE_FILE " is damaged"
                                                                 : DATABASE_FILE);
}

// ---- The files, before SQLite joins them -------------------------------------------------------

/// `is_unused` is for a backup or a new database: no daemon has yet switched it to keeping a log.
static scened_status check_header(const data_folder *folder, bool *is_unused, scened_error *error) {
    // The page size, whether there is a log (twice), and four values that never change.
    static const uint8_t usual[] = {DATABASE_PAGE >> 8, 0, 2, 2, 0, 64, 32, 32};
    static const uint8_t unused[] = {DATABASE_PAGE >> 8, 0, 1, 1, 0, 64, 32, 32};
    struct {
        char magic[16];
        uint8_t layout[sizeof usual];
    } header = {0};
    FILE *file = fopen(data_folder_file(folder, DATABASE_FILE).text, "rbe");
    if (!file)
        return FAIL_SYSTEM(error);
    bool is_whole = fread(&header, sizeof header, 1, file) == 1;
    (void)fclose(file);
    if (!is_whole || memcmp(header.magic, "SQLite format 3", sizeof header.magic) != 0)
        return FAIL_DAMAGED(error, "it is empty, or is not a database");
    *is_unused = memcmp(header.layout, unused, sizeof unused) == 0;
    if (!*is_unused && memcmp(header.layout, usual, sizeof usual) != 0)
        return FAIL_DAMAGED(error, "its header cannot be read");
    return SCENED_OK;
}

static scened_status check_log(const data_folder *folder, bool is_unused, scened_error *error) {
    wal_index log = {0};
    scened_status status = wal_read(folder, &log, error);
    free(log.frames.items);
    if (status != SCENED_OK)
        return error_add_context(error, WAL_FILE);
    if (is_unused && log.frames.count > 0)
        return FAIL(error, SCENED_CONFLICT,
                    DATABASE_FILE " is a backup, and " WAL_FILE " belongs to the database that it "
                                  "replaced: restore a backup into a new folder");
    if (log.first_damaged)
        return FAIL_DAMAGED(error, WAL_FILE " is damaged: frame %zu of %zu fails its checksum",
                            log.first_damaged, log.frames.count);
    return SCENED_OK;
}

/// A log can hide that the file under it has been swapped for an older one. That file may be in the
/// middle of a checkpoint, so it is no fault if it cannot be read alone.
static bool is_older_than(const data_folder *folder, uint64_t commits) {
    sqlite3 *db;
    int64_t version = 0, found = 0;
    const char *query = "SELECT commits FROM server "
                        "WHERE checksum = row_checksum('server', " SERVER_COLUMNS ")";
    bool is_read = data_folder_read_without_log(folder, &db, NULL) == SCENED_OK &&
                   sql_number(db, "PRAGMA user_version", &version, NULL) == SCENED_OK &&
                   (version < FIRST_CHECKED_FORMAT ||
                    (sql_number(db, query, &found, NULL) == SCENED_OK && found > 0));
    sqlite3_close(db);
    return is_read && (uint64_t)found < commits;
}

// ---- The database ------------------------------------------------------------------------------

static scened_status read_verdict(void *context, sqlite3_stmt *row, scened_error *error) {
    (void)context;
    const char *verdict = (const char *)sqlite3_column_text(row, 0);
    if (!verdict)
        return FAIL_MEMORY(error);
    const char *last_line = strrchr(verdict, '\n');
    if (strcmp(verdict, "ok") != 0)
        return FAIL_DAMAGED(error, "%s", last_line ? last_line + 1 : verdict);
    return SCENED_OK;
}

/// The quicker quick_check would pass an index that leads to the wrong rows.
static scened_status check_structure(sqlite3 *db, scened_error *error) {
    return sql_each(db, "PRAGMA integrity_check(1)", 0, read_verdict, NULL, error);
}

scened_status inspection_verify(sqlite3 *db, scened_error *error) {
    TRY(check_structure(db, error));
    return checksums_verify(db, error);
}

typedef struct structure_check {
    const data_folder *folder;
    scened_status status;
    scened_error error;
} structure_check;

static void check_structure_aside(void *context) {
    structure_check *self = context;
    sqlite3 *db;
    self->status = data_folder_read_without_log(self->folder, &db, &self->error);
    if (self->status == SCENED_OK)
        self->status = check_structure(db, &self->error);
    sqlite3_close(db);
}

/// inspection_verify() on two threads. The second cannot share the log, so there must be none.
static scened_status verify_in_parallel(const data_folder *folder, sqlite3 *db,
                                        scened_error *error) {
    structure_check aside = {.folder = folder};
    uv_thread_t thread;
    if (uv_thread_create(&thread, check_structure_aside, &aside) != 0)
        return inspection_verify(db, error);
    scened_status status = checksums_verify(db, error);
    uv_thread_join(&thread);
    return aside.status == SCENED_OK ? status
                                     : FAIL(error, aside.status, "%s", aside.error.message);
}

static scened_status open_verified(const data_folder *folder, sqlite3 **db, scened_error *error) {
    int64_t version;
    bool has_log = data_folder_has(folder, WAL_FILE);
    TRY(data_folder_read(folder, db, error));
    TRY(schema_check(*db, &version, error));
    TRY(sql_run(*db, "BEGIN", error));
    if (version == SCHEMA_VERSION)
        return has_log ? inspection_verify(*db, error) : verify_in_parallel(folder, *db, error);
    TRY(check_structure(*db, error));
    TRY(schema_migrate(*db, SCHEMA_VERSION, error));
    return checksums_seal(*db, error);
}

// ---- The receipt -------------------------------------------------------------------------------

typedef struct progress {
    char epoch[17];
    uint64_t commits;
    bool is_running;
} progress;

static scened_status read_progress(void *context, sqlite3_stmt *row, scened_error *error) {
    (void)error;
    progress *found = context;
    const char *epoch = (const char *)sqlite3_column_text(row, 0);
    (void)snprintf(found->epoch, sizeof found->epoch, "%s", epoch ? epoch : "");
    found->commits = (uint64_t)sqlite3_column_int64(row, 1);
    found->is_running = sqlite3_column_int(row, 2);
    return SCENED_OK;
}

static scened_status check_receipt(const data_folder *folder, const progress *found,
                                   scened_error *error) {
    receipt last;
    receipt_state state = receipt_read(folder, &last);
    if (state != RECEIPT_VALID && !found->is_running)
        return SCENED_OK;
    if (state != RECEIPT_VALID)
        return FAIL_DAMAGED(error,
                            RECEIPT_FILE " is %s, and the daemon did not stop cleanly, so the last "
                                         "edits may be missing too",
                            state == RECEIPT_MISSING ? "missing" : "damaged");
    if (found->commits < last.commits)
        return FAIL_DAMAGED(error,
                            "%" PRIu64 " commits were acknowledged, and only %" PRIu64
                            " are left: " WAL_FILE " is damaged or missing, or " DATABASE_FILE
                            " has been replaced by an older one",
                            last.commits, found->commits);
    if ((last.epoch[0] && memcmp(last.epoch, found->epoch, sizeof last.epoch) != 0) ||
        is_older_than(folder, last.checkpointed))
        return FAIL_DAMAGED(error, DATABASE_FILE " is damaged, or has been replaced: it is not the "
                                                 "one that this folder's last daemon used");
    return SCENED_OK;
}

scened_status inspection_open(const data_folder *folder, sqlite3 **db, scened_error *error) {
    *db = NULL;
    bool is_unused = false;
    progress found = {0};
    TRY(inspection_blame_database(check_header(folder, &is_unused, error), error));
    TRY(check_log(folder, is_unused, error));
    scened_status status = open_verified(folder, db, error);
    if (status == SCENED_OK)
        status = sql_each(*db, "SELECT epoch, commits, running FROM server", 0, read_progress,
                          &found, error);
    TRY(inspection_blame_database(status, error));
    // Whoever puts a backup in the place of a database that has no log means to go back to it.
    bool is_backup = is_unused && !found.epoch[0];
    return is_backup ? SCENED_OK : check_receipt(folder, &found, error);
}
