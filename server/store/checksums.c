#define SQLITE_ENABLE_PREUPDATE_HOOK
#include "server/store/checksums.h"

#include "server/store/schema.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

// ---- One row -----------------------------------------------------------------------------------

/// Each value is hashed with the hash so far, plus SQLite's number for its type, as the seed.
static uint64_t hash_value(uint64_t hash, sqlite3_value *value) {
    int type = sqlite3_value_type(value);
    if (type == SQLITE_FLOAT) {
        double number = sqlite3_value_double(value);
        // SQLite stores a whole REAL as an integer, and a rescue finds it so.
        if (number != floor(number) || fabs(number) >= 0x1p62)
            return XXH3_64bits_withSeed(&number, sizeof number, hash + SQLITE_FLOAT);
        type = SQLITE_INTEGER;
    }
    if (type == SQLITE_INTEGER) {
        int64_t whole = sqlite3_value_int64(value);
        return XXH3_64bits_withSeed(&whole, sizeof whole, hash + SQLITE_INTEGER);
    }
    const void *bytes = sqlite3_value_blob(value);
    size_t size = bytes ? (size_t)sqlite3_value_bytes(value) : 0;
    return XXH3_64bits_withSeed(bytes, size, hash + (uint64_t)type);
}

static void row_checksum(sqlite3_context *call, int count, sqlite3_value **values) {
    uint64_t hash = 0;
    for (int i = 0; i < count; i++)
        hash = hash_value(hash, values[i]);
    sqlite3_result_int64(call, (int64_t)hash);
}

scened_status checksums_define(sqlite3 *db, scened_error *error) {
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_DIRECTONLY;
    return sql_check(
        db, sqlite3_create_function(db, "row_checksum", -1, flags, NULL, row_checksum, NULL, NULL),
        error);
}

// ---- The total ---------------------------------------------------------------------------------

static uint64_t checksum_in(sqlite3 *db, int (*read)(sqlite3 *, int, sqlite3_value **),
                            checksum_total *total) {
    sqlite3_value *value;
    if (read(db, sqlite3_preupdate_count(db) - 1, &value) == SQLITE_OK)
        return (uint64_t)sqlite3_value_int64(value);
    total->has_failed = true;
    return 0;
}

static void on_write(void *context, sqlite3 *db, int action, const char *schema, const char *table,
                     sqlite3_int64 old_key, sqlite3_int64 new_key) {
    (void)schema, (void)old_key, (void)new_key;
    checksum_total *total = context;
    if (strcmp(table, "server") == 0)
        return;
    if (action != SQLITE_INSERT)
        total->sum -= checksum_in(db, sqlite3_preupdate_old, total);
    if (action != SQLITE_DELETE)
        total->sum += checksum_in(db, sqlite3_preupdate_new, total);
}

void checksums_follow(sqlite3 *db, checksum_total *total) {
    sqlite3_preupdate_hook(db, on_write, total);
}

typedef struct table_scan {
    const stored_table *table;
    uint64_t sum;
} table_scan;

/// The row is its checksum, whether that is right, and two values that tell which row it is.
static scened_status add_row(void *context, sqlite3_stmt *row, scened_error *error) {
    table_scan *scan = context;
    scan->sum += (uint64_t)sqlite3_column_int64(row, 0);
    if (sqlite3_column_int(row, 1))
        return SCENED_OK;
    char name[ROW_NAME_ROOM];
    schema_name_row(scan->table, sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3), name);
    return FAIL_DAMAGED(error, "%s does not match its checksum", name);
}

/// A table's definition counts as one more of its rows, since it decides how they are read.
static scened_status add_up(sqlite3 *db, bool verifies, uint64_t *sum, scened_error *error) {
    *sum = 0;
    for (const stored_table *table = stored_tables; table->name; table++) {
        char check[256] = "1", query[512];
        if (verifies)
            (void)snprintf(check, sizeof check, "checksum IS row_checksum('%s', %s)", table->name,
                           table->columns);
        (void)snprintf(query, sizeof query, "SELECT checksum, %s, %s FROM %s", check, table->keys,
                       table->name);
        table_scan scan = {table, 0};
        TRY(sql_each(db, query, 0, add_row, &scan, error));
        int64_t definition;
        (void)snprintf(query, sizeof query,
                       "SELECT row_checksum(sql) FROM sqlite_schema WHERE name = '%s'",
                       table->name);
        TRY(sql_number(db, query, &definition, error));
        *sum += (uint64_t)definition + (strcmp(table->name, "server") == 0 ? 0 : scan.sum);
    }
    return SCENED_OK;
}

scened_status checksums_add_up(sqlite3 *db, uint64_t *sum, scened_error *error) {
    return add_up(db, false, sum, error);
}

// ---- The whole database ------------------------------------------------------------------------

scened_status checksums_verify(sqlite3 *db, scened_error *error) {
    uint64_t sum;
    int64_t total;
    TRY(add_up(db, true, &sum, error));
    TRY(sql_number(db, "SELECT total FROM server", &total, error));
    if (sum != (uint64_t)total)
        return FAIL_DAMAGED(error, "its checksums do not add up: rows are missing or out of date");
    return SCENED_OK;
}

scened_status checksums_seal(sqlite3 *db, scened_error *error) {
    for (const stored_table *table = stored_tables; table->name; table++) {
        char update[512];
        (void)snprintf(update, sizeof update, "UPDATE %s SET checksum = row_checksum('%s', %s)",
                       table->name, table->name, table->columns);
        TRY(sql_run(db, update, error));
    }
    uint64_t sum;
    TRY(checksums_add_up(db, &sum, error));
    TRY(sql_run_with(db, "UPDATE server SET total = ?", (int64_t)sum, error));
    return sql_run(db, SEAL_SERVER, error);
}
