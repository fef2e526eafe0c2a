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

    "ALTER TABLE server ADD COLUMN commits INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE server ADD COLUMN running INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE server ADD COLUMN total INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE server ADD COLUMN next_scene INTEGER NOT NULL DEFAULT 2;\n"
    "ALTER TABLE scenes ADD COLUMN guests INTEGER NOT NULL DEFAULT 0;\n"
    "ALTER TABLE server ADD COLUMN checksum INTEGER;\n"
    "ALTER TABLE tokens ADD COLUMN checksum INTEGER;\n"
    "ALTER TABLE scenes ADD COLUMN checksum INTEGER;\n"
    "ALTER TABLE nodes ADD COLUMN checksum INTEGER;\n"
    "ALTER TABLE patches ADD COLUMN checksum INTEGER;\n"
    "CREATE TABLE heap (\n"
    "  scene INTEGER NOT NULL,\n"
    "  object INTEGER NOT NULL,\n"
    "  part BLOB NOT NULL,\n"
    "  content BLOB NOT NULL,\n"
    "  checksum INTEGER,\n"
    "  UNIQUE (scene, object, part)\n"
    ");\n",
};

_Static_assert(COUNT_OF(migrations) == SCHEMA_VERSION, "each version has its step");

const stored_table stored_tables[STORED_TABLES + 1] = {
    {"server", SERVER_COLUMNS, "epoch, next_client", false, "the server's row", false},
    {"tokens", TOKEN_COLUMNS, "hash, client", false, "a token", false},
    {"scenes", SCENE_COLUMNS, "scene, name", true, "a scene's row", false},
    {"nodes", NODE_COLUMNS, "scene, id", false, "node", true},
    {"patches", PATCH_COLUMNS, "entry, scene", true, "a list of recent moves and props", false},
    {"heap", HEAP_COLUMNS, "scene, object", false, "the scripts' saved value", true},
    {0},
};

void schema_name_row(const stored_table *table, int64_t first, int64_t second,
                     char name[ROW_NAME_ROOM]) {
    if (table->has_scene_keys)
        (void)snprintf(name, ROW_NAME_ROOM, "%s %" PRId64 " of scene %" PRId64, table->noun, second,
                       first);
    else
        (void)snprintf(name, ROW_NAME_ROOM, "%s", table->noun);
}

scened_status schema_check(sqlite3 *db, int64_t *version, scened_error *error) {
    int64_t application;
    TRY(sql_number(db, "PRAGMA application_id", &application, error));
    TRY(sql_number(db, "PRAGMA user_version", version, error));
    if (application != APPLICATION_ID || *version < 1)
        return FAIL_DAMAGED(error, "it is empty, or is another program's database");
    if (*version > SCHEMA_VERSION)
        return FAIL(error, SCENED_CONFLICT,
                    "a newer scened wrote it: its format is version %" PRId64
                    ", and this one reads up to %d; if none has, its header is damaged",
                    *version, SCHEMA_VERSION);
    return SCENED_OK;
}

scened_status schema_migrate(sqlite3 *db, int64_t wanted, scened_error *error) {
    int64_t version;
    TRY(sql_number(db, "PRAGMA user_version", &version, error));
    if (version == wanted)
        return SCENED_OK;
    for (; version < wanted; version++)
        TRY(sql_run(db, migrations[version], error));
    char marks[96];
    (void)snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   APPLICATION_ID, (int)wanted);
    return sql_run(db, marks, error);
}
