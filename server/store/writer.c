#include "server/store/writer.h"

#include "server/store/row_json.h"

enum {
    MOVE_BYTES_PER_ENTRY = 1 << 20,
    LEAST_FOLDED_BYTES = 8 << 20,
    LEAST_MOVES_PER_SLICE = 2048,
    USUAL_MOVE_BYTES = 64,
};

static const char *const statement_texts[WRITER_STATEMENTS] = {
    [BEGIN_COMMIT] = "BEGIN IMMEDIATE",
    [PUT_SERVER] = "UPDATE server SET epoch = ?1, next_client = ?2",
    [PUT_SCENE] = "UPDATE scenes SET stamp = ?2, next_id = ?3, tick = ?4, paused = ?5, camera = ?6 "
                  "WHERE scene = ?1",
    [PUT_NODE] = "INSERT INTO nodes (scene, id, stamp, revision, parent, place, pose, name, type, "
                 "fields, behaviors, props) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, "
                 "?12) ON CONFLICT (scene, id) DO UPDATE SET stamp = ?3, revision = ?4, "
                 "parent = ?5, place = ?6, pose = ?7, name = ?8, type = ?9, fields = ?10, "
                 "behaviors = ?11, props = ?12",
    [DELETE_NODE] = "DELETE FROM nodes WHERE scene = ?1 AND id = ?2",
    [ADD_MOVES] = "INSERT INTO moves (scene, stamp, records) VALUES (?1, ?2, ?3)",
};

/// A fold may rewrite every row. Waiting for as many bytes of moves keeps its share of the work
/// constant.
static void plan_fold(writer *self) {
    int64_t used;
    sql_number(self->db,
               "SELECT (page_count - freelist_count) * page_size "
               "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
               &used, NULL);
    used -= self->move_bytes;
    self->fold_at = used > LEAST_FOLDED_BYTES ? used : LEAST_FOLDED_BYTES;
}

scened_status writer_open(writer *self, const data_folder *folder, scened_error *error) {
    TRY(data_folder_write(folder, &self->db, error));
    for (size_t i = 0; i < WRITER_STATEMENTS; i++)
        TRY(sql_prepare(self->db, statement_texts[i], &self->statements[i], error));
    TRY(sql_number(self->db, "SELECT sum(length(records)) FROM moves", &self->move_bytes, error));
    plan_fold(self);
    return SCENED_OK;
}

void writer_close(writer *self) {
    for (size_t i = 0; i < WRITER_STATEMENTS; i++)
        sqlite3_finalize(self->statements[i]);
    sqlite3_close(self->db);
    move_list_free(&self->folding);
    buffer_free(&self->fields);
    buffer_free(&self->behaviors);
    *self = (writer){0};
}

// ---- Binding -----------------------------------------------------------------------------------

static sqlite3_stmt *for_scene(const writer *self, writer_statement which) {
    sqlite3_bind_int64(self->statements[which], 1, MAIN_SCENE);
    return self->statements[which];
}

static void bind_count(sqlite3_stmt *statement, int index, uint64_t count) {
    sqlite3_bind_int64(statement, index, (int64_t)count);
}

static void bind_id(sqlite3_stmt *statement, int index, scened_id id) {
    if (id)
        bind_count(statement, index, id);
    else
        sqlite3_bind_null(statement, index);
}

// ---- The parts of a commit ---------------------------------------------------------------------

static scened_status put_summary(writer *self, const summary *state, scened_error *error) {
    sqlite3_stmt *put = self->statements[PUT_SERVER];
    sqlite3_bind_text(put, 1, state->epoch, -1, SQLITE_STATIC);
    bind_count(put, 2, state->next_client);
    TRY(sql_finish(put, error));
    put = for_scene(self, PUT_SCENE);
    bind_count(put, 2, state->stamp);
    bind_count(put, 3, state->next_id);
    bind_count(put, 4, state->tick);
    bind_count(put, 5, state->paused);
    bind_id(put, 6, state->camera);
    return sql_finish(put, error);
}

static scened_status delete_nodes(writer *self, const commit *changes, scened_error *error) {
    if (changes->replaces_all)
        return sql_each(self->db, "DELETE FROM nodes WHERE scene = ?", MAIN_SCENE, NULL, NULL,
                        error);
    sqlite3_stmt *delete = for_scene(self, DELETE_NODE);
    for (size_t i = 0; i < changes->removed.count; i++) {
        bind_id(delete, 2, changes->removed.items[i]);
        TRY(sql_finish(delete, error));
    }
    return SCENED_OK;
}

static const char *text_of(const part *texts) {
    return texts ? part_text(texts, 0) : NULL;
}

static scened_status bind_texts(writer *self, sqlite3_stmt *put, const node_row *row,
                                const behavior_row *behaviors, scened_error *error) {
    buffer_reset(&self->fields);
    buffer_reset(&self->behaviors);
    row_write_fields(&self->fields, row);
    row_write_behaviors(&self->behaviors, behaviors, row->behavior_count);
    if (!buffer_text(&self->fields) || !buffer_text(&self->behaviors))
        return FAIL_MEMORY(error);
    const char *texts[] = {text_of(row->name), text_of(row->type),
                           self->fields.size ? self->fields.data : NULL,
                           self->behaviors.size ? self->behaviors.data : NULL, text_of(row->props)};
    for (int i = 0; i < (int)COUNT_OF(texts); i++)
        TRY(sql_check(self->db, sqlite3_bind_text(put, 8 + i, texts[i], -1, SQLITE_STATIC), error));
    return SCENED_OK;
}

static scened_status put_nodes(writer *self, const commit *changes, scened_error *error) {
    sqlite3_stmt *put = for_scene(self, PUT_NODE);
    bind_count(put, 3, changes->state.stamp);
    const char *pose = changes->poses.data;
    const behavior_row *behaviors = changes->behaviors.items;
    for (size_t i = 0; i < changes->rows.count; i++, pose += pose_size(pose)) {
        const node_row *row = &changes->rows.items[i];
        bind_id(put, 2, row->id);
        bind_count(put, 4, row->revision);
        bind_id(put, 5, row->parent);
        sqlite3_bind_int64(put, 6, row->order);
        sqlite3_bind_blob64(put, 7, pose, pose_size(pose), SQLITE_STATIC);
        TRY(bind_texts(self, put, row, behaviors, error));
        TRY(sql_finish(put, error));
        if (row->behavior_count)
            behaviors += row->behavior_count;
    }
    return SCENED_OK;
}

static scened_status add_moves(writer *self, const commit *changes, scened_error *error) {
    sqlite3_stmt *add = for_scene(self, ADD_MOVES);
    bind_count(add, 2, changes->state.stamp);
    const buffer *moves = &changes->moves;
    for (size_t start = 0, end = 0; start < moves->size; start = end) {
        while (end < moves->size && end - start < MOVE_BYTES_PER_ENTRY)
            end += move_size(moves->data + end);
        sqlite3_bind_blob64(add, 3, moves->data + start, end - start, SQLITE_STATIC);
        TRY(sql_finish(add, error));
    }
    return SCENED_OK;
}

static scened_status put_all(writer *self, const commit *changes, scened_error *error) {
    TRY(put_summary(self, &changes->state, error));
    TRY(delete_nodes(self, changes, error));
    TRY(put_nodes(self, changes, error));
    return add_moves(self, changes, error);
}

scened_status writer_commit(writer *self, const commit *changes, scened_error *error) {
    // SQLite would go on writing to a file that no restart can find.
    int has_moved = 0;
    sqlite3_file_control(self->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return FAIL(error, SCENED_IO_ERROR, DATABASE_FILE " has been moved or deleted");
    TRY(sql_finish(self->statements[BEGIN_COMMIT], error));
    TRY(sql_end(self->db, put_all(self, changes, error), error));
    self->move_bytes += (int64_t)changes->moves.size;
    self->last_moves = changes->moves.size;
    return SCENED_OK;
}

/// A slice grows with the commits between slices, so that folding keeps ahead of them.
static scened_status fold_slice(writer *self, scened_error *error) {
    if (self->folding.latest.count == 0) {
        self->move_bytes = 0;
        TRY(moves_read(self->db, MAIN_SCENE, &self->folding, error));
    }
    size_t count = LEAST_MOVES_PER_SLICE + self->last_moves / USUAL_MOVE_BYTES;
    self->last_moves = 0;
    TRY(sql_finish(self->statements[BEGIN_COMMIT], error));
    return sql_end(self->db, moves_fold(self->db, MAIN_SCENE, &self->folding, count, error), error);
}

scened_status writer_fold_some(writer *self, scened_error *error) {
    scened_status status = fold_slice(self, error);
    if (status != SCENED_OK || self->folding.folded == self->folding.latest.count) {
        move_list_free(&self->folding);
        plan_fold(self);
    }
    return status;
}
