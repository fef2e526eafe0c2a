// The store's back end on SQLite: rows to statements, and back.
//
// A start reads every table once, while integrity.c checks it. After that, each commit is one
// transaction that ends with the server's row, which vouches for the rest, and is followed by the
// receipt. Between commits, the log is moved into the database file and patches are folded into
// their rows. Each slice of that is about as short as the wait for a busy client's next edits.
#include "server/store/backend.h"

#include "server/scene/behaviors.h"
#include "server/store/commit.h"
#include "server/store/sqlite/integrity.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PATCH_BYTES_PER_ENTRY = 1 << 20,
    LEAST_FOLDED_BYTES = 8 << 20,
    PATCHES_PER_SLICE = 512,
    LOG_PAGES_PER_SLICE = 256,
    STEPS_BETWEEN_CHECKS = 10000, ///< Of whether a backup is still wanted.
};

/// The statements that put a row come first, each with the number of its table.
typedef enum statement_name {
    DELETE_TOKEN = TABLE_COUNT,
    DELETE_NODE,
    DELETE_PART,
    DELETE_OBJECT,
    FIND_NAMESAKE,
    FOLD_PATCH,
    BEGIN_COMMIT,
    STATEMENTS,
} statement_name;

struct backend {
    data_folder folder;
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    row_speller speller;
    server_row server; ///< As of the last transaction that succeeded.
    checksum_total running_total;
    receipt latest;
    int receipt_file;
    int log_pages; ///< As of the last transaction, or 0 if they have since been moved.

    int64_t last_entry;  ///< Of the table of patches.
    int64_t patch_bytes; ///< Added to that table since the last fold began.
    int64_t fold_at;
    patch_list folding;    ///< Empty unless a fold is under way.
    size_t folded;         ///< How many of those are now in their rows.
    uint64_t folded_entry; ///< The last that they were read from.
};

/// The parameter of FOLD_PATCH that follows a node's columns.
#define PROPS_STAMP 13
#define NEW_PROPS "iif(stamp < ?13, nullif(?12, '{}'), props)"

static const char *const statement_texts[STATEMENTS] = {
    [DELETE_TOKEN] = "DELETE FROM tokens WHERE hash = ?",
    [DELETE_NODE] = "DELETE FROM nodes WHERE scene = ? AND id = ?",
    [DELETE_PART] = "DELETE FROM heap WHERE scene = ? AND object = ? AND part = ?",
    [DELETE_OBJECT] = "DELETE FROM heap WHERE scene = ? AND object = ?",
    [FIND_NAMESAKE] = "SELECT scene FROM scenes WHERE name = ?",
    // A row that the disk has damaged is passed over, since a new checksum would vouch for it.
    [FOLD_PATCH] = "UPDATE nodes SET stamp = ?3, revision = ?4, pose = ?7, "
                   "props = " NEW_PROPS ", checksum = row_checksum('nodes', scene, id, ?3, ?4, "
                   "parent, place, ?7, name, type, fields, behaviors, " NEW_PROPS ") "
                   "WHERE scene = ?1 AND id = ?2 AND stamp < ?3 "
                   "AND checksum = row_checksum('nodes', scene, id, stamp, revision, "
                   "parent, place, pose, name, type, fields, behaviors, props)",
    [BEGIN_COMMIT] = "BEGIN IMMEDIATE",
};

// ---- Reading ------------------------------------------------------------------------------------

typedef struct reading {
    patch_list patches; ///< First, since read_patches() takes a reader's owner for one.
    const row_sink *sink;
    server_row *server;
} reading;

static scened_status take_patches(table_reader *from, stored_row *row, scened_error *error) {
    return patch_list_add(from->owner, &row->patches, error);
}

static scened_status read_patches(table_reader *from, scened_error *error) {
    TRY(table_read(from, TABLE_PATCHES, "ORDER BY entry DESC", take_patches, error));
    patch_list_sort(from->owner);
    return SCENED_OK;
}

static scened_status take_token(table_reader *from, stored_row *row, scened_error *error) {
    const row_sink *sink = ((reading *)from->owner)->sink;
    return sink->take_token(sink->owner, &row->token, error);
}

static scened_status take_node(table_reader *from, stored_row *row, scened_error *error) {
    const reading *self = from->owner;
    patch_list_apply(&self->patches, &row->node);
    if (self->sink->take_node(self->sink->owner, &row->node, error) != SCENED_OK)
        return error_add_context(error, "node %" PRIu64, row->node.id);
    return SCENED_OK;
}

static scened_status take_heap(table_reader *from, stored_row *row, scened_error *error) {
    const row_sink *sink = ((reading *)from->owner)->sink;
    const heap_row *piece = &row->heap;
    heap_record record = {piece->object, piece->name.data, piece->content.data, piece->name.size,
                          piece->content.size};
    return sink->take_heap(sink->owner, &record, error);
}

static scened_status read_contents(table_reader *from, const scene_row *head, scened_error *error) {
    const row_sink *sink = ((reading *)from->owner)->sink;
    from->scene = head->key;
    TRY(sink->begin_scene(sink->owner, head, error));
    TRY(table_read(from, TABLE_NODES, "WHERE scene = ? ORDER BY id", take_node, error));
    TRY(table_read(from, TABLE_HEAP, "WHERE scene = ? ORDER BY object, part", take_heap, error));
    return sink->end_scene(sink->owner, error);
}

static scened_status take_scene(table_reader *from, stored_row *row, scened_error *error) {
    const scene_row *head = &row->scene;
    if (!head->name || head->next_id <= SCENED_ROOT)
        return FAIL_DAMAGED(error, "a scene's row cannot be read");
    if (from->scene == 0 && (head->key != MAIN_SCENE || strcmp(head->name, "main") != 0))
        return FAIL_DAMAGED(error, "the main scene is missing");
    if (read_contents(from, head, error) != SCENED_OK)
        return error_add_context(error, "scene \"%.64s\"", head->name);
    return SCENED_OK;
}

static scened_status read_all(table_reader *from, scened_error *error) {
    TRY(read_patches(from, error));
    TRY(table_read(from, TABLE_SCENES, "ORDER BY scene", take_scene, error));
    if (from->scene == 0)
        return FAIL_DAMAGED(error, "the main scene is missing");
    // A new scene must not inherit the patches of a dropped one, which format 1 has no count of.
    int64_t next;
    TRY(sql_number(from->db,
                   "SELECT max(next) FROM (SELECT next_scene AS next FROM server UNION ALL "
                   "SELECT scene + 1 FROM scenes UNION ALL SELECT scene + 1 FROM patches)",
                   &next, error));
    ((reading *)from->owner)->server->next_scene = (uint64_t)next;
    return table_read(from, TABLE_TOKENS, "", take_token, error);
}

// ---- Commits ------------------------------------------------------------------------------------

static scened_status put(backend *self, table_name table, const void *row, scened_error *error) {
    return table_write(self->statements[table], table, row, error);
}

static scened_status begin(backend *self, scened_error *error) {
    assert(sqlite3_get_autocommit(self->db));
    self->running_total = (checksum_total){.sum = self->server.total};
    return sql_finish(self->statements[BEGIN_COMMIT], error);
}

static scened_status end(backend *self, scened_status status, server_row row, scened_error *error) {
    row.total = self->running_total.sum;
    if (status == SCENED_OK)
        status = self->running_total.has_failed ? FAIL_MEMORY(error)
                                                : put(self, TABLE_SERVER, &row, error);
    TRY(sql_end(self->db, status, error));
    self->server = row;
    return SCENED_OK;
}

static scened_status put_nodes(backend *self, const scene_change *change, scened_error *error) {
    for (size_t i = 0; i < change->removed.count; i++) {
        node_row row = {.scene = change->row.key, .id = change->removed.items[i]};
        TRY(table_write(self->statements[DELETE_NODE], TABLE_NODES, &row, error));
    }
    for (size_t i = 0; i < change->rows.nodes.count; i++) {
        node_row row;
        if (!row_spell(&self->speller, &change->rows.nodes.items[i], &row))
            return FAIL_MEMORY(error);
        row.scene = change->row.key;
        row.stamp = change->row.stamp;
        TRY(put(self, TABLE_NODES, &row, error));
    }
    return SCENED_OK;
}

static scened_status put_patches(backend *self, const scene_change *change, scened_error *error) {
    const buffer *all = &change->patches;
    for (size_t start = 0, end = 0; start < all->size; start = end) {
        while (end < all->size && end - start < PATCH_BYTES_PER_ENTRY)
            end += patch_size(all->data + end);
        patch_row row = {(uint64_t)++self->last_entry,
                         change->row.key,
                         change->row.stamp,
                         {all->data + start, end - start}};
        TRY(put(self, TABLE_PATCHES, &row, error));
    }
    return SCENED_OK;
}

static scened_status put_heap(backend *self, const scene_change *change, scened_error *error) {
    heap_record record;
    for (size_t next = 0; heap_log_next(&change->heap, &next, &record);) {
        heap_row row = {change->row.key,
                        record.object,
                        {record.name, record.name_size},
                        {record.content, record.content_size}};
        int which = record.content_size ? TABLE_HEAP
                    : record.name_size  ? DELETE_PART
                                        : DELETE_OBJECT;
        TRY(table_write(self->statements[which], TABLE_HEAP, &row, error));
    }
    return SCENED_OK;
}

static scened_status delete_scene(backend *self, uint64_t key, scened_error *error) {
    TRY(sql_run_with(self->db, "DELETE FROM nodes WHERE scene = ?", key, error));
    TRY(sql_run_with(self->db, "DELETE FROM heap WHERE scene = ?", key, error));
    return sql_run_with(self->db, "DELETE FROM scenes WHERE scene = ?", key, error);
}

/// An older scene of the same name has been dropped, though its keeper may not have said so yet.
static scened_status delete_namesake(backend *self, const scene_row *row, scened_error *error) {
    sqlite3_stmt *find = self->statements[FIND_NAMESAKE];
    sqlite3_bind_text(find, 1, row->name, -1, SQLITE_STATIC);
    uint64_t key = sqlite3_step(find) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(find, 0) : 0;
    if (sqlite3_reset(find) != SQLITE_OK)
        return FAIL(error, SCENED_IO_ERROR, "%s", sqlite3_errmsg(self->db));
    return key && key < row->key ? delete_scene(self, key, error) : SCENED_OK;
}

static scened_status put_scene(backend *self, const scene_change *change, scened_error *error) {
    if (change->fate == SCENE_DROPPED)
        return delete_scene(self, change->row.key, error);
    if (change->fate == SCENE_WHOLE) {
        TRY(delete_namesake(self, &change->row, error));
        TRY(sql_run_with(self->db, "DELETE FROM nodes WHERE scene = ?", change->row.key, error));
    }
    TRY(put(self, TABLE_SCENES, &change->row, error));
    TRY(put_nodes(self, change, error));
    TRY(put_heap(self, change, error));
    return put_patches(self, change, error);
}

static scened_status put_all(backend *self, const commit *changes, scened_error *error) {
    for (size_t i = 0; i < changes->tokens.count; i++) {
        const token_change *each = &changes->tokens.items[i];
        int which = each->is_deleted ? DELETE_TOKEN : TABLE_TOKENS;
        TRY(table_write(self->statements[which], TABLE_TOKENS, &each->row, error));
    }
    for (size_t i = 0; i < changes->scenes.count; i++)
        TRY(put_scene(self, changes->scenes.items[i], error));
    return SCENED_OK;
}

scened_status backend_commit(backend *self, const commit *changes, scened_error *error) {
    // SQLite would go on writing to a file that no restart can find.
    int has_moved = 0;
    sqlite3_file_control(self->db, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved)
        return FAIL(error, SCENED_IO_ERROR, DATABASE_FILE " has been moved or deleted");
    server_row row = changes->server;
    row.commits = self->server.commits + 1;
    TRY(begin(self, error));
    TRY(end(self, put_all(self, changes, error), row, error));
    for (size_t i = 0; i < changes->scenes.count; i++)
        self->patch_bytes += (int64_t)changes->scenes.items[i]->patches.size;
    memcpy(self->latest.epoch, row.epoch, sizeof self->latest.epoch);
    self->latest.commits = row.commits;
    return receipt_write(self->receipt_file, self->latest, error);
}

/// Moves the log into the database file, as far as other programs that are reading allow.
void backend_checkpoint(backend *self) {
    // A reader in the middle of a transaction could keep this waiting.
    sqlite3_busy_timeout(self->db, 0);
    if (sqlite3_wal_checkpoint_v2(self->db, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL) ==
        SQLITE_OK)
        self->latest.checkpointed = self->latest.commits;
    self->log_pages = 0;
    sqlite3_busy_timeout(self->db, LOCK_WAIT_MILLISECONDS);
    (void)receipt_write(self->receipt_file, self->latest, NULL);
}

// ---- Tidying ------------------------------------------------------------------------------------

/// A fold may rewrite every row. Waiting for as many bytes of patches keeps its share of the work
/// constant.
static void plan_fold(backend *self) {
    int64_t used;
    sql_number(self->db,
               "SELECT (page_count - freelist_count) * page_size "
               "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
               &used, NULL);
    used -= self->patch_bytes;
    self->fold_at = used > LEAST_FOLDED_BYTES ? used : LEAST_FOLDED_BYTES;
}

/// It takes the place of SQLite's own hook, which would move the log while replies wait.
static int on_log_grown(void *owner, sqlite3 *db, const char *schema, int page_count) {
    (void)db, (void)schema;
    ((backend *)owner)->log_pages = page_count;
    return SQLITE_OK;
}

bool backend_should_tidy(const backend *self) {
    return self->log_pages >= LOG_PAGES_PER_SLICE || self->folding.latest.count > 0 ||
           self->patch_bytes > self->fold_at;
}

/// After the last of them, it deletes the entries that they were read from.
static scened_status fold_patches(backend *self, size_t count, scened_error *error) {
    const patch_list *list = &self->folding;
    sqlite3_stmt *update = self->statements[FOLD_PATCH];
    for (; count > 0 && self->folded < list->latest.count; count--) {
        const patch *each = &list->latest.items[self->folded++];
        node_row row = patch_columns(list, each);
        sqlite3_bind_int64(update, PROPS_STAMP, (int64_t)each->props_stamp);
        TRY(table_write(update, TABLE_NODES, &row, error));
    }
    if (self->folded < list->latest.count)
        return SCENED_OK;
    return sql_run_with(self->db, "DELETE FROM patches WHERE entry <= ?", self->folded_entry,
                        error);
}

/// Folds `count` more, and begins a fold if none is under way. A failure ends it.
static scened_status fold(backend *self, size_t count, scened_error *error) {
    scened_status status = SCENED_OK;
    if (self->folding.latest.count == 0) {
        self->patch_bytes = 0;
        self->folded = 0;
        self->folded_entry = (uint64_t)self->last_entry;
        status = read_patches(&(table_reader){.db = self->db, .owner = &self->folding}, error);
    }
    if (status == SCENED_OK && (status = begin(self, error)) == SCENED_OK)
        status = end(self, fold_patches(self, count, error), self->server, error);
    if (status != SCENED_OK || self->folded == self->folding.latest.count) {
        patch_list_free(&self->folding);
        plan_fold(self);
    }
    return status;
}

scened_status backend_tidy_some(backend *self, scened_error *error) {
    if (self->log_pages >= LOG_PAGES_PER_SLICE) {
        self->log_pages = 0;
        (void)sqlite3_wal_checkpoint(self->db, NULL); // The next commit leads to another try.
    }
    bool is_folding = self->folding.latest.count > 0, is_due = self->patch_bytes > self->fold_at;
    if (!is_folding && !is_due)
        return SCENED_OK;
    // If the next fold is due already, slices are not keeping up.
    return fold(self, is_folding && is_due ? SIZE_MAX : PATCHES_PER_SLICE, error);
}

scened_status backend_fold_all(backend *self, scened_error *error) {
    while (self->folding.latest.count > 0 || self->patch_bytes > 0)
        TRY(fold(self, SIZE_MAX, error));
    return SCENED_OK;
}

// ---- Backups ------------------------------------------------------------------------------------

static int should_stop(void *is_unwanted) {
    return atomic_load((atomic_bool *)is_unwanted);
}

/// The server goes on to give out ids that the copy knows nothing of, so that needs a new epoch.
static scened_status finish_copy(sqlite3 *copy, void *is_unwanted, scened_error *error) {
    sqlite3_progress_handler(copy, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
    TRY(integrity_verify(copy, error));
    TRY(sql_run(copy, "UPDATE server SET epoch = NULL, running = 0", error));
    return checksums_seal_table(copy, TABLE_SERVER, error);
}

scened_status backend_backup(const backend *self, const char *file, atomic_bool *is_unwanted,
                             uint64_t *size, scened_error *error) {
    TRY(folder_make(data_folder_file(&self->folder, "backups").text, error));
    file_path path = data_folder_file(&self->folder, file);
    sqlite3 *db;
    scened_status status = database_open(&self->folder, DATABASE_READ_LIVE, &db, error);
    if (status == SCENED_OK) {
        sqlite3_progress_handler(db, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
        status = database_create(path.text, db, finish_copy, is_unwanted, error);
    }
    sqlite3_close(db);
    struct stat facts;
    *size = stat(path.text, &facts) == 0 ? (uint64_t)facts.st_size : 0;
    return status;
}

// ---- Opening and closing ------------------------------------------------------------------------

static scened_status begin_writing(backend *self, scened_error *error) {
    self->latest.commits = self->server.commits;
    memcpy(self->latest.epoch, self->server.epoch, sizeof self->latest.epoch);
    // It comes first, because a backup that has been written to must match its receipt.
    TRY(receipt_open(&self->folder, self->latest, &self->receipt_file, error));
    TRY(database_open(&self->folder, DATABASE_WRITE, &self->db, error));
    sqlite3_wal_hook(self->db, on_log_grown, self);
    checksums_follow(self->db, &self->running_total);
    TRY(sql_number(self->db, "SELECT max(entry) FROM patches", &self->last_entry, error));
    for (table_name i = 0; i < TABLE_COUNT; i++)
        TRY(sql_prepare(self->db, table_put_text(i).text, &self->statements[i], error));
    for (size_t i = TABLE_COUNT; i < STATEMENTS; i++)
        TRY(sql_prepare(self->db, statement_texts[i], &self->statements[i], error));
    TRY(sql_number(self->db, "SELECT sum(length(records)) FROM patches", &self->patch_bytes,
                   error));
    plan_fold(self);
    return SCENED_OK;
}

scened_status backend_open(const char *place, const row_sink *sink, server_row *stored,
                           backend **opened, scened_error *error) {
    backend *self = *opened = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    self->receipt_file = -1;
    TRY(folder_make(place, error));
    TRY(data_folder_open(&self->folder, place, error));
    reading all = {.sink = sink, .server = stored};
    scened_status status = integrity_read(&self->folder, stored, read_all, &all, error);
    patch_list_free(&all.patches);
    if (status == SCENED_PARSE_ERROR) {
        scened_error cause = *error;
        return FAIL(error, SCENED_IO_ERROR, "%s; --rescue NEW_FOLDER saves what is left",
                    cause.message);
    }
    self->server = *stored;
    return status == SCENED_OK ? begin_writing(self, error) : status;
}

void backend_close(backend *self) {
    if (!self)
        return;
    for (size_t i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(self->statements[i]);
    sqlite3_close(self->db);
    if (self->receipt_file >= 0)
        close(self->receipt_file);
    patch_list_free(&self->folding);
    row_speller_free(&self->speller);
    data_folder_close(&self->folder);
    free(self);
}
