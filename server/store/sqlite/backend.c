// The store's back end on SQLite: rows to statements, and back.
//
// A start reads every table once, while integrity.c checks it. After that, each commit is one
// transaction that ends with the server's row, which vouches for the rest, and is followed by the
// receipt. Between commits, patches are folded into their rows a slice at a time.
#include "server/store/backend.h"

#include "protocol/json_read.h"
#include "server/scene/behaviors.h"
#include "server/store/commit.h"
#include "server/store/sqlite/integrity.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unistr.h>

enum {
    PATCH_BYTES_PER_ENTRY = 1 << 20,
    LEAST_FOLDED_BYTES = 8 << 20,
    PATCHES_PER_SLICE = 2048,
    STEPS_BETWEEN_CHECKS = 10000, ///< Of whether a backup is still wanted.
};

typedef enum statement_name {
    BEGIN_COMMIT,
    PUT_SERVER,
    PUT_TOKEN,
    DELETE_TOKEN,
    PUT_SCENE,
    PUT_NODE,
    DELETE_NODE,
    ADD_PATCHES,
    PUT_PART,
    DELETE_PART,
    DELETE_OBJECT,
    FOLD_PATCH,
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

    int64_t last_entry;  ///< Of the table of patches.
    int64_t patch_bytes; ///< Added to that table since the last fold began.
    int64_t fold_at;
    patch_list folding;   ///< Empty unless a fold is under way.
    size_t folded;        ///< How many of those are now in their rows.
    int64_t folded_entry; ///< The last that they were read from.
};

/// Writes a row with its checksum. `values` are parameters, one for each of the table's columns.
#define PUT(table, columns, values)                                                                \
    "INSERT INTO " table " (" columns ", checksum) "                                               \
    "VALUES (" values ", row_checksum('" table "', " values ")) "

#define OR_ELSE_SET "ON CONFLICT DO UPDATE SET checksum = excluded.checksum, "

#define NEW_PROPS "iif(stamp < ?6, nullif(?7, '{}'), props)"

static const char *const statement_texts[STATEMENTS] = {
    [BEGIN_COMMIT] = "BEGIN IMMEDIATE",
    [PUT_SERVER] = "UPDATE server SET (" SERVER_COLUMNS ") = (?1, ?2, ?3, ?4, ?5, ?6, ?7), "
                   "checksum = row_checksum('server', ?1, ?2, ?3, ?4, ?5, ?6, ?7)",
    [PUT_TOKEN] = PUT("tokens", TOKEN_COLUMNS, "?1, ?2, ?3, ?4, nullif(?5, 0)") OR_ELSE_SET
    "client = ?2, role = ?3, scenes = ?4, expires = nullif(?5, 0)",
    [DELETE_TOKEN] = "DELETE FROM tokens WHERE hash = ?1",
    [PUT_SCENE] = PUT("scenes", SCENE_COLUMNS, "?1, ?7, ?2, ?3, ?4, ?5, ?6, ?8, ?9") OR_ELSE_SET
    "stamp = ?2, next_id = ?3, tick = ?4, paused = ?5, camera = ?6, guests = ?8, revision_floor = "
    "?9",
    [PUT_NODE] = PUT("nodes", NODE_COLUMNS, "?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12")
        OR_ELSE_SET "stamp = ?3, revision = ?4, parent = ?5, place = ?6, pose = ?7, name = ?8, "
                    "type = ?9, fields = ?10, behaviors = ?11, props = ?12",
    [DELETE_NODE] = "DELETE FROM nodes WHERE scene = ?1 AND id = ?2",
    [ADD_PATCHES] = PUT("patches", PATCH_COLUMNS, "?4, ?1, ?2, ?3"),
    [PUT_PART] = PUT("heap", HEAP_COLUMNS, "?1, ?2, ?3, ?4") OR_ELSE_SET "content = ?4",
    [DELETE_PART] = "DELETE FROM heap WHERE scene = ?1 AND object = ?2 AND part = ?3",
    [DELETE_OBJECT] = "DELETE FROM heap WHERE scene = ?1 AND object = ?2",
    // A row that the disk has damaged is passed over, since a new checksum would vouch for it.
    [FOLD_PATCH] = "UPDATE nodes SET stamp = ?3, revision = ?4, pose = ?5, "
                   "props = " NEW_PROPS ", checksum = row_checksum('nodes', scene, id, ?3, ?4, "
                   "parent, place, ?5, name, type, fields, behaviors, " NEW_PROPS ") "
                   "WHERE scene = ?1 AND id = ?2 AND stamp < ?3 "
                   "AND checksum = row_checksum('nodes', " NODE_COLUMNS ")",
};

// ---- Reading ------------------------------------------------------------------------------------

/// Reads a number that a JSON reader could hold exactly. NULL gives 0.
static bool read_count(sqlite3_stmt *row, int column, uint64_t *count) {
    sqlite3_value *value = sqlite3_column_value(row, column);
    int kind = sqlite3_value_type(value);
    *count = (uint64_t)sqlite3_value_int64(value);
    return (kind == SQLITE_INTEGER || kind == SQLITE_NULL) && *count <= JSON_ID_LIMIT;
}

static const char *read_blob(sqlite3_stmt *row, int column, size_t *size) {
    sqlite3_value *value = sqlite3_column_value(row, column);
    const char *bytes = sqlite3_value_blob(value);
    *size = bytes ? (size_t)sqlite3_value_bytes(value) : 0;
    return bytes;
}

/// Reads a blob of exactly `wanted` bytes.
static bool read_bytes(sqlite3_stmt *row, int column, void *bytes, size_t wanted) {
    size_t size;
    const char *stored = read_blob(row, column, &size);
    return stored && size == wanted && memcpy(bytes, stored, size);
}

/// Reads UTF-8 with no NUL in it, or NULL.
static bool read_string(sqlite3_stmt *row, int column, const char **text) {
    sqlite3_value *value = sqlite3_column_value(row, column);
    *text = NULL;
    if (sqlite3_value_type(value) == SQLITE_NULL)
        return true;
    *text = (const char *)sqlite3_value_text(value);
    size_t size = (size_t)sqlite3_value_bytes(value);
    return *text && strlen(*text) == size && !u8_check((const uint8_t *)*text, size);
}

static scened_status read_entry(void *list, sqlite3_stmt *row, scened_error *error) {
    if (!sqlite3_column_int(row, 3))
        return FAIL_DAMAGED(error, "a list of patches does not match its checksum");
    size_t size;
    const char *records = read_blob(row, 2, &size);
    return patch_list_add(list, sqlite3_column_int64(row, 0),
                          (uint64_t)sqlite3_column_int64(row, 1), records, size, error);
}

/// Free `list` whatever the result.
static scened_status read_patches(sqlite3 *db, patch_list *list, scened_error *error) {
    TRY(sql_each(db,
                 "SELECT scene, stamp, records, checksum = row_checksum('patches', " PATCH_COLUMNS
                 ") "
                 "FROM patches ORDER BY entry DESC",
                 0, read_entry, list, error));
    patch_list_sort(list);
    return SCENED_OK;
}

typedef struct reader {
    const row_sink *sink;
    server_row *server;
    patch_list patches;
    int64_t scene; ///< The key of the one that is being read, or was read last.
} reader;

static scened_status read_server(void *context, sqlite3_stmt *row, scened_error *error) {
    server_row *server = context;
    const char *epoch = (const char *)sqlite3_column_text(row, 0);
    (void)snprintf(server->epoch, sizeof server->epoch, "%s", epoch ? epoch : "");
    server->commits = (uint64_t)sqlite3_column_int64(row, 3);
    server->is_running = sqlite3_column_int(row, 4);
    server->total = (uint64_t)sqlite3_column_int64(row, 5);
    server->has_secret = sqlite3_column_type(row, 2) != SQLITE_NULL;
    if (server->epoch[strspn(server->epoch, "0123456789abcdef")] != '\0' ||
        !read_count(row, 1, &server->next_client) || !read_count(row, 6, &server->next_scene) ||
        (server->has_secret && !read_bytes(row, 2, server->secret, SECRET_SIZE)))
        return FAIL_DAMAGED(error, "the server's row cannot be read");
    return SCENED_OK;
}

static scened_status read_token(void *context, sqlite3_stmt *row, scened_error *error) {
    const row_sink *sink = ((reader *)context)->sink;
    token_row token = {.expires = sqlite3_column_double(row, 4)};
    if (!read_bytes(row, 0, token.hash, TOKEN_HASH_SIZE) || !read_count(row, 1, &token.client) ||
        !read_string(row, 2, &token.role) || !read_string(row, 3, &token.scenes) ||
        !isfinite(token.expires))
        return FAIL_DAMAGED(error, "a token cannot be read");
    return sink->take_token(sink->owner, &token, error);
}

#define NODE_QUERY                                                                                 \
    "SELECT id, stamp, revision, parent, place, pose, name, type, fields, behaviors, props "       \
    "FROM nodes WHERE scene = ? ORDER BY id"

enum node_column {
    COLUMN_ID,
    COLUMN_STAMP,
    COLUMN_REVISION,
    COLUMN_PARENT,
    COLUMN_PLACE,
    COLUMN_POSE,
    COLUMN_TEXTS, ///< The first of them, in the order of row_text.
};

static scened_status read_node_row(const reader *self, sqlite3_stmt *from, node_row *row,
                                   scened_error *error) {
    row->order = sqlite3_column_int64(from, COLUMN_PLACE);
    row->pose = read_blob(from, COLUMN_POSE, &row->pose_size);
    uint64_t stamp;
    if (!read_count(from, COLUMN_STAMP, &stamp) ||
        !read_count(from, COLUMN_REVISION, &row->revision) ||
        !read_count(from, COLUMN_PARENT, &row->parent))
        return FAIL_DAMAGED(error, "its parent or a counter cannot be read");
    for (int text = 0; text < ROW_TEXTS; text++)
        if (!read_string(from, COLUMN_TEXTS + text, &row->texts[text]))
            return FAIL_DAMAGED(error, "its %s cannot be read",
                                sqlite3_column_name(from, COLUMN_TEXTS + text));
    patch_list_apply(&self->patches, self->scene, stamp, row);
    return row->revision > JSON_ID_LIMIT ? FAIL_DAMAGED(error, "its pose cannot be read")
                                         : SCENED_OK;
}

static scened_status read_node(void *context, sqlite3_stmt *from, scened_error *error) {
    const reader *self = context;
    node_row row = {.id = (scened_id)sqlite3_column_int64(from, COLUMN_ID)};
    if (read_node_row(self, from, &row, error) == SCENED_OK &&
        self->sink->take_node(self->sink->owner, &row, error) == SCENED_OK)
        return SCENED_OK;
    return error_add_context(error, "node %" PRIu64, row.id);
}

static scened_status read_heap(void *context, sqlite3_stmt *row, scened_error *error) {
    const row_sink *sink = ((reader *)context)->sink;
    heap_record record = {.object = (uint64_t)sqlite3_column_int64(row, 0)};
    record.name = read_blob(row, 1, &record.name_size);
    record.content = read_blob(row, 2, &record.content_size);
    return sink->take_heap(sink->owner, &record, error);
}

static scened_status read_contents(sqlite3 *db, reader *self, const char *name,
                                   const scene_row *head, scened_error *error) {
    TRY(self->sink->begin_scene(self->sink->owner, name, head, error));
    TRY(sql_each(db, NODE_QUERY, head->key, read_node, self, error));
    TRY(sql_each(db, "SELECT object, part, content FROM heap WHERE scene = ? ORDER BY object, part",
                 head->key, read_heap, self, error));
    return self->sink->end_scene(self->sink->owner, error);
}

static scened_status read_scene(void *context, sqlite3_stmt *row, scened_error *error) {
    reader *self = context;
    scene_row head = {.paused = sqlite3_column_int(row, 6),
                      .admits_guests = sqlite3_column_int(row, 7)};
    const char *name;
    uint64_t key;
    if (!read_count(row, 0, &key) || !read_string(row, 1, &name) || !name ||
        !read_count(row, 2, &head.stamp) || !read_count(row, 3, &head.next_id) ||
        !read_count(row, 4, &head.tick) || !read_count(row, 5, &head.camera) ||
        !read_count(row, 8, &head.revision_floor) || head.next_id <= SCENED_ROOT)
        return FAIL_DAMAGED(error, "a scene's row cannot be read");
    if (self->scene == 0 && (key != MAIN_SCENE || strcmp(name, "main") != 0))
        return FAIL_DAMAGED(error, "the main scene is missing");
    self->scene = head.key = (int64_t)key;

    if (read_contents(sqlite3_db_handle(row), self, name, &head, error) != SCENED_OK)
        return error_add_context(error, "scene \"%.64s\"", name);
    return SCENED_OK;
}

static scened_status read_all(sqlite3 *db, void *context, scened_error *error) {
    reader *self = context;
    server_row *server = self->server;
    TRY(sql_each(db, "SELECT " SERVER_COLUMNS " FROM server", 0, read_server, server, error));
    if (server->next_client == 0)
        return FAIL_DAMAGED(error, "the server's row is missing");
    TRY(read_patches(db, &self->patches, error));
    TRY(sql_each(db,
                 "SELECT scene, name, stamp, next_id, tick, camera, paused, guests, revision_floor "
                 "FROM scenes ORDER BY scene",
                 0, read_scene, self, error));
    if (self->scene == 0)
        return FAIL_DAMAGED(error, "the main scene is missing");
    // A new scene must not inherit the patches of a dropped one, which format 1 has no count of.
    int64_t last_key;
    TRY(sql_number(
        db, "SELECT max(scene) FROM (SELECT scene FROM scenes UNION SELECT scene FROM patches)",
        &last_key, error));
    if (last_key > (int64_t)JSON_ID_LIMIT)
        return FAIL_DAMAGED(error, "a list of patches names no scene");
    if (last_key >= (int64_t)server->next_scene)
        server->next_scene = (uint64_t)last_key + 1;
    return sql_each(db, "SELECT " TOKEN_COLUMNS " FROM tokens", 0, read_token, self, error);
}

// ---- Commits ------------------------------------------------------------------------------------

static void bind_count(sqlite3_stmt *statement, int index, uint64_t count) {
    sqlite3_bind_int64(statement, index, (int64_t)count);
}

static void bind_id(sqlite3_stmt *statement, int index, scened_id id) {
    if (id)
        bind_count(statement, index, id);
    else
        sqlite3_bind_null(statement, index);
}

static scened_status put_server(backend *self, const server_row *row, scened_error *error) {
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

static scened_status begin(backend *self, scened_error *error) {
    assert(sqlite3_get_autocommit(self->db));
    self->running_total = (checksum_total){.sum = self->server.total};
    return sql_finish(self->statements[BEGIN_COMMIT], error);
}

static scened_status end(backend *self, scened_status status, server_row row, scened_error *error) {
    row.total = self->running_total.sum;
    if (status == SCENED_OK)
        status =
            self->running_total.has_failed ? FAIL_MEMORY(error) : put_server(self, &row, error);
    TRY(sql_end(self->db, status, error));
    self->server = row;
    return SCENED_OK;
}

static scened_status put_token(backend *self, const token_change *change, scened_error *error) {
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
static scened_status put_tokens(backend *self, const token_changes *tokens, scened_error *error) {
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

static sqlite3_stmt *for_scene(const backend *self, statement_name which, const progress *at) {
    sqlite3_bind_int64(self->statements[which], 1, at->share->row.key);
    return self->statements[which];
}

static scened_status put_scene_row(backend *self, const progress *at, scened_error *error) {
    const scene_row *row = &at->share->row;
    sqlite3_stmt *put = for_scene(self, PUT_SCENE, at);
    bind_count(put, 2, row->stamp);
    bind_count(put, 3, row->next_id);
    bind_count(put, 4, row->tick);
    bind_count(put, 5, row->paused);
    bind_id(put, 6, row->camera);
    bind_count(put, 8, row->admits_guests);
    bind_count(put, 9, row->revision_floor);
    sqlite3_bind_text(put, 7, at->changes->texts.data + at->share->name_at, -1, SQLITE_STATIC);
    return sql_finish(put, error);
}

static scened_status delete_nodes(backend *self, progress *at, scened_error *error) {
    sqlite3_stmt *delete = for_scene(self, DELETE_NODE, at);
    for (size_t i = 0; i < at->share->removed_count; i++) {
        bind_id(delete, 2, at->changes->removed.items[at->removed++]);
        TRY(sql_finish(delete, error));
    }
    return SCENED_OK;
}

static scened_status put_nodes(backend *self, progress *at, scened_error *error) {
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

static scened_status add_patches(backend *self, progress *at, scened_error *error) {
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

static scened_status put_heap(backend *self, const progress *at, scened_error *error) {
    heap_record record;
    for (size_t next = 0; heap_log_next(&at->share->heap, &next, &record);) {
        statement_name which = record.content_size ? PUT_PART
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

static scened_status put_scene(backend *self, progress *at, scened_error *error) {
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

static scened_status put_all(backend *self, const commit *changes, scened_error *error) {
    TRY(put_tokens(self, &changes->tokens, error));
    progress at = {.changes = changes};
    for (size_t i = 0; i < changes->scenes.count; i++) {
        at.share = &changes->scenes.items[i];
        TRY(put_scene(self, &at, error));
    }
    assert(at.rows == changes->rows.nodes.count && at.removed == changes->removed.count &&
           at.patches == changes->patches.size);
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
    self->patch_bytes += (int64_t)changes->patches.size;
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
    sqlite3_busy_timeout(self->db, LOCK_WAIT_MILLISECONDS);
    (void)receipt_write(self->receipt_file, self->latest, NULL);
}

// ---- Folding ------------------------------------------------------------------------------------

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

bool backend_has_patches(const backend *self) {
    return self->folding.latest.count > 0 || self->patch_bytes > 0;
}

bool backend_should_fold(const backend *self) {
    return self->folding.latest.count > 0 || self->patch_bytes > self->fold_at;
}

/// After the last of them, it deletes the entries that they were read from.
static scened_status fold_patches(backend *self, size_t count, scened_error *error) {
    const patch_list *list = &self->folding;
    sqlite3_stmt *update = self->statements[FOLD_PATCH];
    for (; count > 0 && self->folded < list->latest.count; count--) {
        const patch *each = &list->latest.items[self->folded++];
        const char *pose = list->values.data + each->pose.at;
        const char *props = each->props.stamp ? list->values.data + each->props.at : NULL;
        sqlite3_bind_int64(update, 1, each->scene);
        sqlite3_bind_int64(update, 2, (int64_t)each->id);
        sqlite3_bind_int64(update, 3, (int64_t)each->pose.stamp);
        sqlite3_bind_int64(update, 4, (int64_t)each->revision);
        sqlite3_bind_blob64(update, 5, pose, pose_size(pose), SQLITE_STATIC);
        sqlite3_bind_int64(update, 6, (int64_t)each->props.stamp);
        sqlite3_bind_text(update, 7, props, -1, SQLITE_STATIC);
        TRY(sql_finish(update, error));
    }
    if (self->folded < list->latest.count)
        return SCENED_OK;
    return sql_run_with(self->db, "DELETE FROM patches WHERE entry <= ?", self->folded_entry,
                        error);
}

static scened_status fold_slice(backend *self, scened_error *error) {
    if (self->folding.latest.count == 0) {
        self->patch_bytes = 0;
        self->folded = 0;
        self->folded_entry = self->last_entry;
        TRY(read_patches(self->db, &self->folding, error));
    }
    // If the next fold is due already, slices are not keeping up.
    size_t count = self->patch_bytes > self->fold_at ? SIZE_MAX : PATCHES_PER_SLICE;
    TRY(begin(self, error));
    return end(self, fold_patches(self, count, error), self->server, error);
}

scened_status backend_fold_some(backend *self, scened_error *error) {
    scened_status status = fold_slice(self, error);
    if (status != SCENED_OK || self->folded == self->folding.latest.count) {
        patch_list_free(&self->folding);
        plan_fold(self);
    }
    return status;
}

// ---- Backups ------------------------------------------------------------------------------------

static int should_stop(void *is_unwanted) {
    return atomic_load((atomic_bool *)is_unwanted);
}

/// The server goes on to give out ids that the copy knows nothing of, so that needs a new epoch.
static scened_status finish_copy(sqlite3 *copy, void *is_unwanted, scened_error *error) {
    sqlite3_progress_handler(copy, STEPS_BETWEEN_CHECKS, should_stop, is_unwanted);
    TRY(integrity_verify(copy, error));
    return sql_run(copy, "UPDATE server SET epoch = NULL, running = 0;" SEAL_SERVER, error);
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
    checksums_follow(self->db, &self->running_total);
    TRY(sql_number(self->db, "SELECT max(entry) FROM patches", &self->last_entry, error));
    for (size_t i = 0; i < STATEMENTS; i++)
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
    reader reading = {.sink = sink, .server = stored};
    scened_status status = integrity_read(&self->folder, read_all, &reading, error);
    patch_list_free(&reading.patches);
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
