#include "server/store/writer.h"

#include "server/scene/behaviors.h"
#include "server/store/rows.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    PATCH_BYTES_PER_ENTRY = 1 << 20,
    LEAST_FOLDED_BYTES = 8 << 20,
    PATCHES_PER_SLICE = 2048,
};

/// Writes a row with its checksum. `values` are parameters, one for each of the table's columns.
#define PUT(table, columns, values)                                                                \
    "INSERT INTO " table " (" columns ", checksum) "                                               \
    "VALUES (" values ", row_checksum('" table "', " values ")) "

#define OR_ELSE_SET "ON CONFLICT DO UPDATE SET checksum = excluded.checksum, "

static const char *const statement_texts[WRITER_STATEMENTS] = {
    [BEGIN_COMMIT] = "BEGIN IMMEDIATE",
    [PUT_SERVER] = "UPDATE server SET (" SERVER_COLUMNS ") = (?1, ?2, ?3, ?4, ?5, ?6, ?7), "
                   "checksum = row_checksum('server', ?1, ?2, ?3, ?4, ?5, ?6, ?7)",
    [PUT_TOKEN] = PUT("tokens", TOKEN_COLUMNS, "?1, ?2, ?3, ?4, nullif(?5, 0)") OR_ELSE_SET
    "client = ?2, role = ?3, scenes = ?4, expires = nullif(?5, 0)",
    [DELETE_TOKEN] = "DELETE FROM tokens WHERE hash = ?1",
    [PUT_SCENE] = PUT("scenes", SCENE_COLUMNS, "?1, ?7, ?2, ?3, ?4, ?5, ?6, ?8") OR_ELSE_SET
    "name = ?7, stamp = ?2, next_id = ?3, tick = ?4, paused = ?5, camera = ?6, guests = ?8",
    [PUT_NODE] = PUT("nodes", NODE_COLUMNS, "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12")
        OR_ELSE_SET "stamp = ?3, revision = ?4, parent = ?5, place = ?6, pose = ?7, name = ?8, "
                    "type = ?9, fields = ?10, behaviors = ?11, props = ?12",
    [DELETE_NODE] = "DELETE FROM nodes WHERE scene = ?1 AND id = ?2",
    [ADD_PATCHES] = PUT("patches", PATCH_COLUMNS, "?4, ?1, ?2, ?3"),
    [PUT_PART] = PUT("heap", HEAP_COLUMNS, "?1, ?2, ?3, ?4") OR_ELSE_SET "content = ?4",
    [DELETE_PART] = "DELETE FROM heap WHERE scene = ?1 AND object = ?2 AND part = ?3",
    [DELETE_OBJECT] = "DELETE FROM heap WHERE scene = ?1 AND object = ?2",
};

/// A fold may rewrite every row. Waiting for as many bytes of patches keeps its share of the work
/// constant.
static void plan_fold(writer *self) {
    int64_t used;
    sql_number(self->db,
               "SELECT (page_count - freelist_count) * page_size "
               "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
               &used, NULL);
    used -= self->patch_bytes;
    self->fold_at = used > LEAST_FOLDED_BYTES ? used : LEAST_FOLDED_BYTES;
}

scened_status writer_open(writer *self, const data_folder *folder, const server_row *stored,
                          scened_error *error) {
    self->server = *stored;
    self->latest.commits = stored->commits;
    memcpy(self->latest.epoch, stored->epoch, sizeof self->latest.epoch);
    // It comes first, because a backup that has been written to must match its receipt.
    TRY(receipt_open(folder, self->latest, &self->receipt_file, error));
    TRY(database_open(folder, DATABASE_WRITE, &self->db, error));
    checksums_follow(self->db, &self->running_total);
    TRY(sql_number(self->db, "SELECT max(entry) FROM patches", &self->last_entry, error));
    for (size_t i = 0; i < WRITER_STATEMENTS; i++)
        TRY(sql_prepare(self->db, statement_texts[i], &self->statements[i], error));
    TRY(sql_number(self->db, "SELECT sum(length(records)) FROM patches", &self->patch_bytes,
                   error));
    plan_fold(self);
    return SCENED_OK;
}

void writer_close(writer *self) {
    for (size_t i = 0; i < WRITER_STATEMENTS; i++)
        sqlite3_finalize(self->statements[i]);
    sqlite3_close(self->db);
    if (self->receipt_file >= 0)
        close(self->receipt_file);
    patch_list_free(&self->folding);
    row_speller_free(&self->speller);
    *self = (writer){.receipt_file = -1};
}

// ---- Binding -----------------------------------------------------------------------------------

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

static scened_status put_server(writer *self, const server_row *row, scened_error *error) {
    sqlite3_stmt *put = self->statements[PUT_SERVER];
    sqlite3_bind_text(put, 1, row->epoch, -1, SQLITE_STATIC);
    bind_count(put, 2, row->next_client);
    sqlite3_bind_blob(put, 3, row->has_secret ? row->secret : NULL, SECRET_SIZE, SQLITE_STATIC);
    bind_count(put, 4, row->commits);
    bind_count(put, 5, row->is_running);
    bind_count(put, 6, row->total);
    bind_count(put, 7, row->next_scene);
    return sql_finish(put, error);
}

static scened_status begin(writer *self, scened_error *error) {
    self->running_total = (checksum_total){.sum = self->server.total};
    return sql_finish(self->statements[BEGIN_COMMIT], error);
}

/// Every transaction ends with the server's row, which vouches for the rest.
static scened_status end(writer *self, scened_status status, server_row row, scened_error *error) {
    row.total = self->running_total.sum;
    if (status == SCENED_OK)
        status =
            self->running_total.has_failed ? FAIL_MEMORY(error) : put_server(self, &row, error);
    TRY(sql_end(self->db, status, error));
    self->server = row;
    return SCENED_OK;
}

static scened_status put_token(writer *self, const token_change *change, scened_error *error) {
    const token_row *row = &change->row;
    sqlite3_stmt *statement = self->statements[change->is_deleted ? DELETE_TOKEN : PUT_TOKEN];
    sqlite3_bind_blob(statement, 1, row->hash, TOKEN_HASH_SIZE, SQLITE_STATIC);
    if (!change->is_deleted) {
        bind_count(statement, 2, row->client);
        sqlite3_bind_text(statement, 3, row->role, -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 4, row->scenes, -1, SQLITE_STATIC);
        sqlite3_bind_double(statement, 5, row->expires);
    }
    return sql_finish(statement, error);
}

/// Changes to one token keep their order.
static int compare_changes(const void *left, const void *right) {
    const token_change *a = *(const token_change *const *)left;
    const token_change *b = *(const token_change *const *)right;
    int order = memcmp(a->row.hash, b->row.hash, TOKEN_HASH_SIZE);
    return order ? order : (a > b) - (a < b);
}

/// Hashes are random, so in any order but their own each would touch another page of the index:
/// now, at every start that checks the rows, and when they are deleted.
static scened_status put_tokens(writer *self, const token_changes *tokens, scened_error *error) {
    if (tokens->count == 0)
        return SCENED_OK;
    const token_change **sorted = calloc(tokens->count, sizeof(void *));
    if (!sorted)
        return FAIL_MEMORY(error);
    for (size_t i = 0; i < tokens->count; i++)
        sorted[i] = &tokens->items[i];
    qsort(sorted, tokens->count, sizeof(void *), compare_changes);
    scened_status status = SCENED_OK;
    for (size_t i = 0; i < tokens->count && status == SCENED_OK; i++)
        status = put_token(self, sorted[i], error);
    free(sorted);
    return status;
}

/// How far the writer has come in each of a commit's lists.
typedef struct progress {
    const commit *changes;
    const scene_change *share;
    size_t removed, rows, patches;
} progress;

static sqlite3_stmt *for_scene(const writer *self, writer_statement which, const progress *at) {
    sqlite3_bind_int64(self->statements[which], 1, at->share->row.key);
    return self->statements[which];
}

static scened_status put_scene_row(writer *self, const progress *at, scened_error *error) {
    const scene_row *row = &at->share->row;
    sqlite3_stmt *put = for_scene(self, PUT_SCENE, at);
    bind_count(put, 2, row->stamp);
    bind_count(put, 3, row->next_id);
    bind_count(put, 4, row->tick);
    bind_count(put, 5, row->paused);
    bind_id(put, 6, row->camera);
    bind_count(put, 8, row->admits_guests);
    sqlite3_bind_text(put, 7, at->changes->texts.data + at->share->name_at, -1, SQLITE_STATIC);
    return sql_finish(put, error);
}

static scened_status delete_nodes(writer *self, progress *at, scened_error *error) {
    sqlite3_stmt *delete = for_scene(self, DELETE_NODE, at);
    for (size_t i = 0; i < at->share->removed_count; i++) {
        bind_id(delete, 2, at->changes->removed.items[at->removed++]);
        TRY(sql_finish(delete, error));
    }
    return SCENED_OK;
}

static scened_status put_nodes(writer *self, progress *at, scened_error *error) {
    sqlite3_stmt *put = for_scene(self, PUT_NODE, at);
    bind_count(put, 3, at->share->row.stamp);
    for (size_t i = 0; i < at->share->row_count; i++) {
        node_row row;
        if (!row_spell(&self->speller, &at->changes->rows.nodes.items[at->rows++], &row))
            return FAIL_MEMORY(error);
        bind_id(put, 2, row.id);
        bind_count(put, 4, row.revision);
        bind_id(put, 5, row.parent);
        sqlite3_bind_int64(put, 6, row.order);
        sqlite3_bind_blob64(put, 7, row.pose, row.pose_size, SQLITE_STATIC);
        for (int text = 0; text < ROW_TEXTS; text++)
            TRY(sql_check(self->db,
                          sqlite3_bind_text(put, 8 + text, row.texts[text], -1, SQLITE_STATIC),
                          error));
        TRY(sql_finish(put, error));
    }
    return SCENED_OK;
}

static scened_status add_patches(writer *self, progress *at, scened_error *error) {
    sqlite3_stmt *add = for_scene(self, ADD_PATCHES, at);
    bind_count(add, 2, at->share->row.stamp);
    const char *patches = at->changes->patches.data;
    for (size_t end = at->patches + at->share->patch_bytes; at->patches < end;) {
        size_t start = at->patches;
        while (at->patches < end && at->patches - start < PATCH_BYTES_PER_ENTRY)
            at->patches += patch_size(patches + at->patches);
        sqlite3_bind_blob64(add, 3, patches + start, at->patches - start, SQLITE_STATIC);
        sqlite3_bind_int64(add, 4, ++self->last_entry);
        TRY(sql_finish(add, error));
    }
    return SCENED_OK;
}

static scened_status put_heap(writer *self, const progress *at, scened_error *error) {
    heap_record record;
    for (size_t next = 0; heap_log_next(&at->share->heap, &next, &record);) {
        writer_statement which = record.content_size ? PUT_PART
                                 : record.name_size  ? DELETE_PART
                                                     : DELETE_OBJECT;
        sqlite3_stmt *statement = for_scene(self, which, at);
        bind_count(statement, 2, record.object);
        if (which != DELETE_OBJECT)
            sqlite3_bind_blob64(statement, 3, record.name, record.name_size, SQLITE_STATIC);
        if (which == PUT_PART)
            TRY(sql_check(self->db,
                          sqlite3_bind_blob64(statement, 4, record.content, record.content_size,
                                              SQLITE_STATIC),
                          error));
        TRY(sql_finish(statement, error));
    }
    return SCENED_OK;
}

static scened_status put_scene(writer *self, progress *at, scened_error *error) {
    int64_t key = at->share->row.key;
    if (at->share->fate != SCENE_CHANGED)
        TRY(sql_run_with(self->db, "DELETE FROM nodes WHERE scene = ?", key, error));
    if (at->share->fate == SCENE_DROPPED) {
        TRY(sql_run_with(self->db, "DELETE FROM heap WHERE scene = ?", key, error));
        return sql_run_with(self->db, "DELETE FROM scenes WHERE scene = ?", key, error);
    }
    TRY(put_scene_row(self, at, error));
    TRY(delete_nodes(self, at, error));
    TRY(put_nodes(self, at, error));
    TRY(put_heap(self, at, error));
    return add_patches(self, at, error);
}

static scened_status put_all(writer *self, const commit *changes, scened_error *error) {
    TRY(put_tokens(self, &changes->tokens, error));
    progress at = {.changes = changes};
    for (size_t i = 0; i < changes->scenes.count; i++) {
        at.share = &changes->scenes.items[i];
        TRY(put_scene(self, &at, error));
    }
    return SCENED_OK;
}

scened_status writer_commit(writer *self, const commit *changes, scened_error *error) {
    // SQLite would go on writing to a file that no restart can find.
    int has_moved = 0;
    sqlite3_file_control(self->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return FAIL(error, SCENED_IO_ERROR, DATABASE_FILE " has been moved or deleted");
    server_row row = changes->server;
    row.commits = self->server.commits + 1;
    TRY(begin(self, error));
    TRY(end(self, put_all(self, changes, error), row, error));
    self->patch_bytes += (int64_t)changes->patches.size;
    memcpy(self->latest.epoch, row.epoch, sizeof self->latest.epoch);
    self->latest.commits = row.commits;
    return receipt_write(self->receipt_file, self->latest, error);
}

void writer_checkpoint(writer *self) {
    // A reader in the middle of a transaction could keep this waiting.
    sqlite3_busy_timeout(self->db, 0);
    if (sqlite3_wal_checkpoint_v2(self->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
        SQLITE_OK)
        self->latest.checkpointed = self->latest.commits;
    sqlite3_busy_timeout(self->db, LOCK_WAIT_MILLISECONDS);
    (void)receipt_write(self->receipt_file, self->latest, NULL);
}

static scened_status fold_slice(writer *self, scened_error *error) {
    if (self->folding.latest.count == 0) {
        self->patch_bytes = 0;
        TRY(patches_read(self->db, &self->folding, error));
    }
    // If the next fold is due already, slices are not keeping up.
    size_t count = self->patch_bytes > self->fold_at ? SIZE_MAX : PATCHES_PER_SLICE;
    TRY(begin(self, error));
    return end(self, patches_fold(self->db, &self->folding, count, error), self->server, error);
}

scened_status writer_fold_some(writer *self, scened_error *error) {
    scened_status status = fold_slice(self, error);
    if (status != SCENED_OK || self->folding.folded == self->folding.latest.count) {
        patch_list_free(&self->folding);
        plan_fold(self);
    }
    return status;
}
