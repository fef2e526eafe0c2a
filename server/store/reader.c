#include "server/store/reader.h"

#include "protocol/json_read.h"
#include "server/store/moves.h"
#include "server/store/row_json.h"

#include <inttypes.h>
#include <stdio.h>

// ---- The file as a whole -----------------------------------------------------------------------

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

static scened_status open_checked(const data_folder *folder, sqlite3 **db, bool *is_current,
                                  scened_error *error) {
    TRY(data_folder_read(folder, db, error));
    TRY(schema_check(*db, is_current, error));
    return sql_each(*db, "PRAGMA quick_check(1)", 0, read_verdict, NULL, error);
}

static scened_status open_current(const data_folder *folder, sqlite3 **db, scened_error *error) {
    bool is_current;
    TRY(open_checked(folder, db, &is_current, error));
    if (is_current)
        return SCENED_OK;
    sqlite3_close(*db);
    TRY(data_folder_write(folder, db, error));
    return schema_migrate(*db, error);
}

/// Reads a number that a JSON reader could hold exactly. NULL gives 0.
static bool read_count(sqlite3_stmt *row, int column, uint64_t *count) {
    int kind = sqlite3_column_type(row, column);
    *count = (uint64_t)sqlite3_column_int64(row, column);
    return (kind == SQLITE_INTEGER || kind == SQLITE_NULL) && *count <= JSON_ID_LIMIT;
}

static scened_status read_summary(void *context, sqlite3_stmt *row, scened_error *error) {
    summary *state = context;
    const char *epoch = (const char *)sqlite3_column_text(row, 0);
    (void)snprintf(state->epoch, sizeof state->epoch, "%s", epoch ? epoch : "");
    state->paused = sqlite3_column_int(row, 6);
    if (state->epoch[strspn(state->epoch, "0123456789abcdef")] != '\0' ||
        !read_count(row, 1, &state->next_client) || !read_count(row, 2, &state->stamp) ||
        !read_count(row, 3, &state->next_id) || !read_count(row, 4, &state->tick) ||
        !read_count(row, 5, &state->camera))
        return FAIL_DAMAGED(error, "the epoch or a counter cannot be read");
    return SCENED_OK;
}

// ---- Nodes -------------------------------------------------------------------------------------

#define NODE_QUERY                                                                                 \
    "SELECT id, stamp, revision, parent, place, pose, name, type, fields, props, behaviors "       \
    "FROM nodes WHERE scene = ? ORDER BY id"

enum node_column {
    COLUMN_ID,
    COLUMN_STAMP,
    COLUMN_REVISION,
    COLUMN_PARENT,
    COLUMN_PLACE,
    COLUMN_POSE,
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_FIELDS,
    COLUMN_PROPS,
    COLUMN_BEHAVIORS, ///< Last, because a behavior may look at the rest.
};

typedef struct node_reader {
    restoration work;
    move_list moves;
    size_t moves_passed;
} node_reader;

/// The move that is newer than a row, or NULL. Rows and moves both come by rising id.
static const move *newer_move(node_reader *self, scened_id id, uint64_t stamp) {
    for (; self->moves_passed < self->moves.latest.count; self->moves_passed++) {
        const move *next = &self->moves.latest.items[self->moves_passed];
        if (next->id >= id)
            return next->id == id && next->stamp > stamp ? next : NULL;
    }
    return NULL;
}

static scened_status read_text(restoration *work, scened_id id, sqlite3_stmt *row, int column) {
    scened_scene *scene = work->scene;
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return SCENED_OK;
    const char *text = (const char *)sqlite3_column_text(row, column);
    if (!text)
        return FAIL_MEMORY(&scene->error);
    if (strlen(text) != (size_t)sqlite3_column_bytes(row, column))
        return FAIL_DAMAGED(&scene->error, "its %s cannot be read",
                            sqlite3_column_name(row, column));
    switch (column) {
    case COLUMN_NAME:
        return scened_set_name(scene, id, text);
    case COLUMN_TYPE:
        return scened_set_type(scene, id, text);
    case COLUMN_FIELDS:
        return row_read_fields(work, id, text);
    case COLUMN_PROPS:
        return scened_merge_props(scene, id, text);
    default:
        return row_read_behaviors(work, id, text);
    }
}

static scened_status restore_row(node_reader *self, scened_id id, sqlite3_stmt *row) {
    scened_error *error = &self->work.scene->error;
    uint64_t stamp, revision, parent;
    if (!read_count(row, COLUMN_STAMP, &stamp) || !read_count(row, COLUMN_REVISION, &revision) ||
        !read_count(row, COLUMN_PARENT, &parent))
        return FAIL_DAMAGED(error, "its parent or a counter cannot be read");
    const char *bytes = sqlite3_column_blob(row, COLUMN_POSE);
    size_t size = (size_t)sqlite3_column_bytes(row, COLUMN_POSE);
    const move *newer = newer_move(self, id, stamp);
    if (newer) {
        bytes = self->moves.poses.data + newer->pose_at;
        size = pose_size(bytes);
        revision = newer->revision;
    }
    node_pose pose;
    if (revision > JSON_ID_LIMIT || !pose_read(bytes, size, &pose))
        return FAIL_DAMAGED(error, "its pose cannot be read");
    TRY(restore_node(&self->work, id, parent, sqlite3_column_int64(row, COLUMN_PLACE), &pose));
    restore_revision(&self->work, id, revision);
    for (int column = COLUMN_NAME; column <= COLUMN_BEHAVIORS; column++)
        TRY(read_text(&self->work, id, row, column));
    return SCENED_OK;
}

/// The scene once took all that is stored. Unless a limit is now lower, a refusal means damage.
static scened_status fail_as(const scened_scene *scene, scened_error *error) {
    return FAIL(error, scene->error.code == SCENED_LIMIT ? SCENED_LIMIT : SCENED_PARSE_ERROR, "%s",
                scene->error.message);
}

static scened_status read_node(void *context, sqlite3_stmt *row, scened_error *error) {
    node_reader *self = context;
    scened_id id = (scened_id)sqlite3_column_int64(row, COLUMN_ID);
    if (restore_row(self, id, row) == SCENED_OK)
        return SCENED_OK;
    error_add_context(&self->work.scene->error, "node %" PRIu64, id);
    return fail_as(self->work.scene, error);
}

static scened_status read_nodes(sqlite3 *db, node_reader *self, scened_error *error) {
    TRY(moves_read(db, MAIN_SCENE, &self->moves, error));
    TRY(sql_each(db, NODE_QUERY, MAIN_SCENE, read_node, self, error));
    return restore_link(&self->work) == SCENED_OK ? SCENED_OK : fail_as(self->work.scene, error);
}

static scened_status read_scene(sqlite3 *db, scened_scene *scene, summary *state,
                                scened_error *error) {
    *state = (summary){0};
    // One transaction spares each query the taking of locks.
    TRY(sql_run(db, "BEGIN", error));
    TRY(sql_each(db,
                 "SELECT epoch, next_client, stamp, next_id, tick, camera, paused "
                 "FROM server, scenes WHERE scene = ?",
                 MAIN_SCENE, read_summary, state, error));
    if (state->next_id <= SCENED_ROOT || state->next_client == 0)
        return FAIL_DAMAGED(error, "the main scene is missing");
    scene->tick = state->tick;
    scene->paused = state->paused;
    scene->camera = state->camera;

    node_reader reader = {.work = restore_begin(scene, state->next_id)};
    scened_status status = read_nodes(db, &reader, error);
    restore_end(&reader.work);
    move_list_free(&reader.moves);
    return status;
}

scened_status reader_load(const data_folder *folder, scened_scene *scene, summary *state,
                          scened_error *error) {
    sqlite3 *db;
    scened_status status = open_current(folder, &db, error);
    if (status == SCENED_OK)
        status = read_scene(db, scene, state, error);
    sqlite3_close(db);
    if (status == SCENED_OK)
        return SCENED_OK;
    error->code = status == SCENED_PARSE_ERROR ? SCENED_IO_ERROR : status;
    return error_add_context(error, status == SCENED_PARSE_ERROR ? DATABASE_FILE " is damaged"
                                                                 : DATABASE_FILE);
}
