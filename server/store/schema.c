#include "server/store/schema.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    APPLICATION_ID = 0x53434E44, ///< "SCND"
};

/// Step n takes version n to n + 1. Once released, a step never changes: add another, and a fixture
/// of the new version to tests/fixtures.
static const char *const migrations[] = {
    "CREATE TABLE server (\n"
    "  epoch TEXT,\n"
    "  next_client INTEGER NOT NULL,\n"
    "  secret BLOB\n"
    ");\n"
    "CREATE TABLE tokens (\n"
    "  hash BLOB PRIMARY KEY,\n"
    "  client INTEGER NOT NULL,\n"
    "  role TEXT,\n"
    "  scenes TEXT,\n"
    "  expires REAL\n"
    ");\n"
    "CREATE TABLE scenes (\n"
    "  scene INTEGER PRIMARY KEY,\n"
    "  name TEXT NOT NULL UNIQUE,\n"
    "  stamp INTEGER NOT NULL DEFAULT 0,\n"
    "  next_id INTEGER NOT NULL DEFAULT 2,\n"
    "  tick INTEGER NOT NULL DEFAULT 0,\n"
    "  paused INTEGER NOT NULL DEFAULT 0,\n"
    "  camera INTEGER\n"
    ");\n"
    // With (scene, id) as the primary key, every search would read large props on its way.
    "CREATE TABLE nodes (\n"
    "  scene INTEGER NOT NULL,\n"
    "  id INTEGER NOT NULL,\n"
    "  stamp INTEGER NOT NULL,\n"
    "  revision INTEGER NOT NULL,\n"
    "  parent INTEGER,\n"
    "  place INTEGER NOT NULL,\n"
    "  pose BLOB NOT NULL,\n"
    "  name TEXT,\n"
    "  type TEXT,\n"
    "  fields TEXT,\n"
    "  behaviors TEXT,\n"
    "  props TEXT,\n"
    "  UNIQUE (scene, id)\n"
    ");\n"
    "CREATE TABLE patches (\n"
    "  entry INTEGER PRIMARY KEY,\n"
    "  scene INTEGER NOT NULL,\n"
    "  stamp INTEGER NOT NULL,\n"
    "  records BLOB NOT NULL\n"
    ");\n"
    "INSERT INTO server VALUES (NULL, 1, NULL);\n"
    "INSERT INTO scenes (scene, name) VALUES (1, 'main');\n"
    "INSERT INTO nodes (scene, id, stamp, revision, place, pose) VALUES (1, 1, 0, 1, 0, x'00');\n",
};

#define SCHEMA_VERSION ((int64_t)COUNT_OF(migrations))

scened_status schema_check(sqlite3 *db, bool *is_current, scened_error *error) {
    int64_t application, version;
    TRY(sql_number(db, "PRAGMA application_id", &application, error));
    TRY(sql_number(db, "PRAGMA user_version", &version, error));
    if (application != APPLICATION_ID || version < 1)
        return FAIL_DAMAGED(error, "it is empty, or is another program's database");
    if (version > SCHEMA_VERSION)
        return FAIL(error, SCENED_CONFLICT,
                    "a newer scened wrote it: its format is version %" PRId64
                    ", and this one reads up to %" PRId64,
                    version, SCHEMA_VERSION);
    *is_current = version == SCHEMA_VERSION;
    return SCENED_OK;
}

static scened_status run_steps(sqlite3 *db, scened_error *error) {
    int64_t version;
    TRY(sql_number(db, "PRAGMA user_version", &version, error));
    for (; version < SCHEMA_VERSION; version++)
        TRY(sql_run(db, migrations[version], error));
    char marks[96];
    (void)snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION_ID, (int)SCHEMA_VERSION);
    return sql_run(db, marks, error);
}

scened_status schema_migrate(sqlite3 *db, scened_error *error) {
    TRY(sql_run(db, "BEGIN IMMEDIATE", error));
    return sql_end(db, run_steps(db, error), error);
}
