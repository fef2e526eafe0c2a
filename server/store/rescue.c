// Makes a new data folder out of what is sound in a damaged one.
#include "server/store/checksums.h"
#include "server/store/pose.h"
#include "server/store/receipt.h"
#include "server/store/salvage.h"
#include "server/store/schema.h"

#include <scened/server.h>

#include <stdio.h>
#include <unistr.h>

enum {
    MAX_LOSSES_NAMED = 100,
};

typedef struct rescue {
    const data_folder *source;
    sqlite3 *db;
    bool has_checksums;
    sqlite3_stmt *inserts[STORED_TABLES]; ///< NULL for a table that the format does not have.
    size_t losses;
    scened_rescue_report *report;
    void *user_data;
} rescue;

__attribute__((format(printf, 2, 3))) static void tell(const rescue *self, const char *format,
                                                       ...) {
    char line[400];
    FORMAT_ARGUMENTS(line, format);
    if (self->report)
        self->report(line, self->user_data);
}

static void tell_loss(rescue *self, const char *loss) {
    if (++self->losses <= MAX_LOSSES_NAMED)
        tell(self, "%s", loss);
    else if (self->losses == MAX_LOSSES_NAMED + 1)
        tell(self, "there is more damage than this");
}

// ---- Copying the rows that are sound -----------------------------------------------------------

/// The statement takes a row's values, and inserts it if it is a sound row of that table.
static scened_status prepare_insert(rescue *self, size_t index, scened_error *error) {
    const stored_table *table = &stored_tables[index];
    char text[512];
    int64_t count;
    (void)snprintf(text, sizeof text, "SELECT count(*) FROM pragma_table_info('%s')", table->name);
    TRY(sql_number(self->db, text, &count, error));
    if (count == 0)
        return SCENED_OK;
    char values[128] = "?1", check[256] = "1";
    for (int i = 2; i < count; i++)
        (void)snprintf(values + strlen(values), sizeof ", ?99", ", ?%u", (unsigned)i % 100);
    if (self->has_checksums)
        (void)snprintf(check, sizeof check, "row_checksum('%s', %s) IS ?%d", table->name, values,
                       (int)count);
    (void)snprintf(text, sizeof text, "INSERT OR IGNORE INTO %s SELECT %s, ?%d WHERE %s",
                   table->name, values, (int)count, check);
    return sql_prepare(self->db, text, &self->inserts[index], error);
}

static scened_status take_version(void *owner, int64_t version, scened_error *error) {
    rescue *self = owner;
    self->has_checksums = version != FIRST_CHECKED_FORMAT - 1;
    TRY(schema_migrate(self->db, self->has_checksums ? SCHEMA_VERSION : version, error));
    TRY(sql_run(self->db, "DELETE FROM server; DELETE FROM scenes; DELETE FROM nodes", error));
    for (size_t i = 0; i < STORED_TABLES; i++)
        TRY(prepare_insert(self, i, error));
    return SCENED_OK;
}

/// False for text that no daemon wrote.
static bool bind_value(sqlite3_stmt *insert, int index, const found_value *value) {
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(insert, index, value->whole) == SQLITE_OK;
    case SQLITE_FLOAT:
        return sqlite3_bind_double(insert, index, value->number) == SQLITE_OK;
    case SQLITE_BLOB:
        return !sqlite3_bind_blob64(insert, index, value->bytes, value->size, SQLITE_STATIC);
    case SQLITE_TEXT:
        return !memchr(value->bytes, '\0', value->size) && !u8_check(value->bytes, value->size) &&
               !sqlite3_bind_text64(insert, index, value->bytes, value->size, SQLITE_STATIC,
                                    SQLITE_UTF8);
    default:
        return sqlite3_bind_null(insert, index) == SQLITE_OK;
    }
}

static scened_status try_insert(rescue *self, sqlite3_stmt *insert, const found_row *row,
                                bool *is_kept, scened_error *error) {
    for (int i = 0; i < row->count; i++)
        if (!bind_value(insert, i + 1, &row->values[i]))
            return SCENED_OK;
    int result = sqlite3_step(insert);
    sqlite3_reset(insert);
    *is_kept = result == SQLITE_DONE && sqlite3_changes(self->db) > 0;
    return result == SQLITE_MISMATCH ? SCENED_OK : sql_check(self->db, result, error);
}

static scened_status take_row(void *owner, const found_row *found, scened_error *error) {
    rescue *self = owner;
    char name[ROW_NAME_ROOM] = "a row", loss[2 * ROW_NAME_ROOM];
    for (size_t i = 0; i < STORED_TABLES; i++) {
        const stored_table *table = &stored_tables[i];
        sqlite3_stmt *insert = self->inserts[i];
        // A column that is the rowid is stored as NULL.
        if (!insert || sqlite3_bind_parameter_count(insert) != found->count ||
            (table->starts_with_rowid && found->values[0].type != SQLITE_NULL))
            continue;
        found_row row = *found;
        if (table->starts_with_rowid)
            row.values[0] = (found_value){.type = SQLITE_INTEGER, .whole = row.rowid};
        bool is_kept = false;
        TRY(try_insert(self, insert, &row, &is_kept, error));
        if (is_kept)
            return SCENED_OK;
        if (!table->has_scene_keys || found->values[0].type == SQLITE_INTEGER)
            schema_name_row(table, row.values[0].whole, row.values[1].whole, name);
    }
    (void)snprintf(loss, sizeof loss, "%s is damaged, and is left out", name);
    tell_loss(self, loss);
    return SCENED_OK;
}

// ---- Making scenes of them ---------------------------------------------------------------------

static void is_pose(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const char *bytes = sqlite3_value_blob(values[0]);
    size_t size = (size_t)sqlite3_value_bytes(values[0]);
    sqlite3_result_int(call, pose_read(bytes, size, &(node_pose){0}));
}

/// Each gives a line for each row that it changes. A node whose parent is lost is detached, since
/// under any other node it could be seen by clients that its parent hid it from.
static const char *const repairs[] = {
    // Only rows that had no checksums can be like this.
    "DELETE FROM nodes WHERE NOT is_pose(pose) OR NOT json_valid(ifnull(props, '{}')) "
    "OR NOT json_valid(ifnull(fields, '{}')) OR NOT json_valid(ifnull(behaviors, '[]')) "
    "RETURNING format('node %d of scene %d is damaged, and is left out', id, scene)",

    // Without the secret no hash can be checked. The client id is far beyond any that was in use.
    "DELETE FROM tokens WHERE NOT EXISTS (SELECT 1 FROM server)",
    "INSERT INTO server (next_client) SELECT 1 << 48 WHERE NOT EXISTS (SELECT 1 FROM server) "
    "RETURNING 'the secret is lost, so created tokens and those of guests are no longer valid'",
    "DELETE FROM server WHERE rowid != (SELECT rowid FROM server ORDER BY commits DESC)",

    "INSERT INTO scenes (scene, name, paused) "
    "SELECT scene, iif(scene = 1, 'main', format('rescued-%d', scene)), 1 "
    "FROM (SELECT 1 AS scene UNION SELECT scene FROM nodes) "
    "WHERE scene NOT IN (SELECT scene FROM scenes) ON CONFLICT DO NOTHING "
    "RETURNING format('the settings of scene %d are lost: it is now \"%s\", and paused', "
    "scene, name)",
    "INSERT INTO nodes (scene, id, stamp, revision, place, pose) "
    "SELECT scene, 1, 0, 1, 0, x'00' FROM scenes WHERE true ON CONFLICT DO NOTHING "
    "RETURNING format('the root of scene %d is lost, and has a new one in its place', scene)",
    "UPDATE scenes SET "
    "next_id = max(next_id, (SELECT max(id) + 1 FROM nodes WHERE scene = scenes.scene)), "
    "stamp = max(stamp, (SELECT max(stamp) FROM nodes WHERE scene = scenes.scene), "
    "(SELECT ifnull(max(stamp), 0) FROM patches WHERE scene = scenes.scene))",

    "UPDATE nodes SET parent = NULL WHERE parent IS NOT NULL AND NOT EXISTS "
    "(SELECT 1 FROM nodes AS above WHERE above.scene = nodes.scene AND above.id = nodes.parent) "
    "RETURNING format('node %d of scene %d has lost its parent, and is detached', id, scene)",
    // Pages from different commits can make rings of nodes, and give two siblings one place.
    "CREATE INDEX children ON nodes (scene, parent)",
    "WITH RECURSIVE reached AS (SELECT rowid AS row, scene, id FROM nodes WHERE parent IS NULL "
    "UNION ALL SELECT nodes.rowid, nodes.scene, nodes.id FROM reached "
    "JOIN nodes ON nodes.scene = reached.scene AND nodes.parent = reached.id) "
    "UPDATE nodes SET parent = NULL WHERE rowid NOT IN (SELECT row FROM reached) "
    "RETURNING format('node %d of scene %d has lost its place, and is detached', id, scene)",
    "DROP INDEX children",
    "UPDATE nodes SET place = rank FROM (SELECT rowid AS row, "
    "row_number() OVER (PARTITION BY scene, parent ORDER BY place, id) AS rank "
    "FROM nodes WHERE id != 1) WHERE nodes.rowid = row AND (scene, ifnull(parent, 0)) IN "
    "(SELECT scene, ifnull(parent, 0) FROM nodes WHERE id != 1 "
    "GROUP BY scene, parent, place HAVING count(*) > 1)",

    // Like a backup, it knows nothing of the ids that were given out later.
    "UPDATE server SET epoch = NULL, running = 0",
};

static scened_status tell_repair(void *context, sqlite3_stmt *row, scened_error *error) {
    const char *line = (const char *)sqlite3_column_text(row, 0);
    if (!line)
        return FAIL_MEMORY(error);
    tell_loss(context, line);
    return SCENED_OK;
}

static scened_status tell_scene(void *context, sqlite3_stmt *row, scened_error *error) {
    (void)error;
    tell(context, "scene %lld, \"%.200s\", has %lld nodes", sqlite3_column_int64(row, 0),
         sqlite3_column_text(row, 1), sqlite3_column_int64(row, 2));
    return SCENED_OK;
}

/// Whether the rows add up to those of the last commit that is known to have been acknowledged.
static scened_status check_whole(const rescue *self, bool *is_whole, scened_error *error) {
    uint64_t sum;
    int64_t total, commits, is_running;
    TRY(checksums_add_up(self->db, &sum, error));
    TRY(sql_number(self->db, "SELECT total FROM server", &total, error));
    TRY(sql_number(self->db, "SELECT commits FROM server", &commits, error));
    TRY(sql_number(self->db, "SELECT running FROM server", &is_running, error));
    receipt last;
    bool is_latest = receipt_read(self->source, &last) == RECEIPT_VALID
                         ? (uint64_t)commits >= last.commits
                         : !is_running;
    *is_whole = self->has_checksums && sum == (uint64_t)total && is_latest;
    return SCENED_OK;
}

static scened_status fill(sqlite3 *db, void *context, scened_error *error) {
    rescue *self = context;
    self->db = db;
    scened_status status =
        salvage_rows(self->source, &(salvage_sink){take_version, take_row, self}, error);
    for (size_t i = 0; i < STORED_TABLES; i++)
        sqlite3_finalize(self->inserts[i]);
    TRY(status);
    int64_t found;
    TRY(sql_number(db, "SELECT EXISTS (SELECT 1 FROM nodes)", &found, error));
    if (!found)
        return FAIL(error, SCENED_IO_ERROR, "no node in it can be read");

    bool is_whole;
    TRY(schema_migrate(db, SCHEMA_VERSION, error));
    TRY(check_whole(self, &is_whole, error));
    TRY(sql_check(db,
                  sqlite3_create_function(db, "is_pose", 1, SQLITE_UTF8, NULL, is_pose, NULL, NULL),
                  error));
    for (size_t i = 0; i < COUNT_OF(repairs); i++)
        TRY(sql_each(db, repairs[i], 0, tell_repair, self, error));
    TRY(checksums_seal(db, error));
    TRY(sql_each(db,
                 "SELECT scene, name, (SELECT count(*) FROM nodes WHERE scene = scenes.scene) "
                 "FROM scenes",
                 0, tell_scene, self, error));
    tell(self, is_whole ? "nothing is lost"
                        : "the rescue may not be whole: edits may be missing, and removed nodes "
                          "and revoked tokens may be back");
    return SCENED_OK;
}

static scened_status rescue_into(rescue *self, data_folder *target, const char *into,
                                 scened_error *error) {
    TRY(folder_make(into, error));
    scened_status status = data_folder_lock(target, into, error);
    if (status == SCENED_CONFLICT || (!status && data_folder_has(target, DATABASE_FILE)))
        return FAIL(error, SCENED_CONFLICT, "\"%.100s\" is not a new folder", into);
    TRY(status);
    return data_folder_create_database(target, fill, self, error);
}

scened_status scened_rescue(const char *data, const char *into, scened_rescue_report *report,
                            void *user_data, scened_error *error) {
    if (!data || !into)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "--rescue needs --data, the damaged folder");
    data_folder source = {0}, target = {0};
    rescue self = {.source = &source, .report = report, .user_data = user_data};
    scened_error cause = {0};
    scened_status status = data_folder_lock(&source, data, &cause);
    if (status == SCENED_OK)
        status = rescue_into(&self, &target, into, &cause);
    data_folder_close(&source);
    data_folder_close(&target);
    if (status == SCENED_OK)
        return status;
    return FAIL(error, status, "cannot rescue \"%.100s\": %s", data, cause.message);
}
