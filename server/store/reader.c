#include "server/store/reader.h"

#include "protocol/json_read.h"
#include "server/scene/behaviors.h"
#include "server/store/integrity.h"
#include "server/store/patches.h"
#include "server/store/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistr.h>

// ---- The server and its tokens -----------------------------------------------------------------

/// Reads a number that a JSON reader could hold exactly. NULL gives 0.
static bool read_count(sqlite3_stmt *row, int column, uint64_t *count) {
    int kind = sqlite3_column_type(row, column);
    *count = (uint64_t)sqlite3_column_int64(row, column);
    return (kind == SQLITE_INTEGER || kind == SQLITE_NULL) && *count <= JSON_ID_LIMIT;
}

/// Reads a blob of exactly `size` bytes.
static bool read_bytes(sqlite3_stmt *row, int column, void *bytes, size_t size) {
    const void *stored = sqlite3_column_blob(row, column);
    if (!stored || (size_t)sqlite3_column_bytes(row, column) != size)
        return false;
    memcpy(bytes, stored, size);
    return true;
}

/// Reads UTF-8 with no NUL in it, or NULL.
static bool read_string(sqlite3_stmt *row, int column, const char **text) {
    *text = NULL;
    if (sqlite3_column_type(row, column) == SQLITE_NULL)
        return true;
    *text = (const char *)sqlite3_column_text(row, column);
    size_t size = (size_t)sqlite3_column_bytes(row, column);
    return *text && strlen(*text) == size && !u8_check((const uint8_t *)*text, size);
}

static scened_status read_server(void *context, sqlite3_stmt *row, scened_error *error) {
    server_row *server = context;
    const char *epoch = (const char *)sqlite3_column_text(row, 0);
    (void)snprintf(server->epoch, sizeof server->epoch, "%s", epoch ? epoch : "");
    server->commits = (uint64_t)sqlite3_column_int64(row, 3);
    server->total = (uint64_t)sqlite3_column_int64(row, 5);
    server->has_secret = sqlite3_column_type(row, 2) != SQLITE_NULL;
    if (server->epoch[strspn(server->epoch, "0123456789abcdef")] != '\0' ||
        !read_count(row, 1, &server->next_client) || !read_count(row, 6, &server->next_scene) ||
        (server->has_secret && !read_bytes(row, 2, server->secret, SECRET_SIZE)))
        return FAIL_DAMAGED(error, "the server's row cannot be read");
    return SCENED_OK;
}

static scened_status read_token(void *context, sqlite3_stmt *row, scened_error *error) {
    const reader_sink *sink = context;
    token_row token = {.expires = sqlite3_column_double(row, 4)};
    if (!read_bytes(row, 0, token.hash, TOKEN_HASH_SIZE) || !read_count(row, 1, &token.client) ||
        !read_string(row, 2, &token.role) || !read_string(row, 3, &token.scenes) ||
        !isfinite(token.expires))
        return FAIL_DAMAGED(error, "a token cannot be read");
    return sink->take_token(sink->owner, &token, error);
}

// ---- Nodes -------------------------------------------------------------------------------------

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

typedef struct node_reader {
    scened_scene *scene;
    scene_image stored;
    graft growth;
    const patch_list *patches;
    int64_t key;
} node_reader;

static scened_status restore_row(node_reader *self, scened_id id, sqlite3_stmt *from) {
    scened_error *error = &self->scene->error;
    node_row row = {.id = id,
                    .order = sqlite3_column_int64(from, COLUMN_PLACE),
                    .pose = sqlite3_column_blob(from, COLUMN_POSE)};
    row.pose_size = (size_t)sqlite3_column_bytes(from, COLUMN_POSE);
    uint64_t stamp;
    if (!read_count(from, COLUMN_STAMP, &stamp) ||
        !read_count(from, COLUMN_REVISION, &row.revision) ||
        !read_count(from, COLUMN_PARENT, &row.parent))
        return FAIL_DAMAGED(error, "its parent or a counter cannot be read");
    for (int text = 0; text < ROW_TEXTS; text++)
        if (!read_string(from, COLUMN_TEXTS + text, &row.texts[text]))
            return FAIL_DAMAGED(error, "its %s cannot be read",
                                sqlite3_column_name(from, COLUMN_TEXTS + text));
    const patch *newer = patch_list_find(self->patches, self->key, id);
    const char *values = self->patches->values.data;
    if (newer && newer->props.stamp > stamp)
        row.texts[ROW_PROPS] = values + newer->props.at;
    if (newer && newer->pose.stamp > stamp) {
        row.pose = values + newer->pose.at;
        row.pose_size = pose_size(row.pose);
        row.revision = newer->revision;
    }
    if (row.revision > JSON_ID_LIMIT)
        return FAIL_DAMAGED(error, "its pose cannot be read");
    return row_graft(&row, &self->stored, &self->growth);
}

/// The scene once took all that is stored. Unless a limit is now lower, a refusal means damage.
static scened_status fail_as(const scened_scene *scene, scened_error *error) {
    scened_status code = scene->error.code;
    return FAIL(error, code == SCENED_LIMIT || code == SCENED_IO_ERROR ? code : SCENED_PARSE_ERROR,
                "%s", scene->error.message);
}

static scened_status read_node(void *context, sqlite3_stmt *row, scened_error *error) {
    node_reader *self = context;
    scened_id id = (scened_id)sqlite3_column_int64(row, COLUMN_ID);
    if (restore_row(self, id, row) == SCENED_OK)
        return SCENED_OK;
    error_add_context(&self->scene->error, "node %" PRIu64, id);
    return fail_as(self->scene, error);
}

static scened_status read_heap_row(void *log, sqlite3_stmt *row, scened_error *error) {
    heap_record record = {.object = (uint64_t)sqlite3_column_int64(row, 0),
                          .name = sqlite3_column_blob(row, 1),
                          .content = sqlite3_column_blob(row, 2)};
    record.name_size = (size_t)sqlite3_column_bytes(row, 1);
    record.content_size = (size_t)sqlite3_column_bytes(row, 2);
    return heap_log_append(log, record) ? SCENED_OK : FAIL_MEMORY(error);
}

static scened_status read_nodes(sqlite3 *db, node_reader *self, scened_error *error) {
    if (!image_open(&self->stored, &self->scene->options))
        return FAIL_MEMORY(error);
    graft_begin_rows(&self->growth, self->scene, &self->stored);
    TRY(sql_each(db, NODE_QUERY, self->key, read_node, self, error));
    // A daemon without scripts leaves their state in the file for one that has them.
    self->stored.is_heap_stored = true;
    if (self->scene->heap.self)
        TRY(sql_each(db,
                     "SELECT object, part, content FROM heap WHERE scene = ? ORDER BY object, part",
                     self->key, read_heap_row, &self->stored.heap, error));
    return graft_link_rows(&self->growth) ? fail_as(self->scene, error) : SCENED_OK;
}

// ---- Scenes ------------------------------------------------------------------------------------

typedef struct scene_reader {
    reader_sink *sink;
    patch_list patches;
} scene_reader;

static scened_status read_scene(void *context, sqlite3_stmt *row, scened_error *error) {
    scene_reader *self = context;
    reader_sink *sink = self->sink;
    scene_row head = {.paused = sqlite3_column_int(row, 6),
                      .admits_guests = sqlite3_column_int(row, 7)};
    const char *name;
    uint64_t key;
    if (!read_count(row, 0, &key) || !read_string(row, 1, &name) || !name ||
        !read_count(row, 2, &head.stamp) || !read_count(row, 3, &head.next_id) ||
        !read_count(row, 4, &head.tick) || !read_count(row, 5, &head.camera) ||
        head.next_id <= SCENED_ROOT)
        return FAIL_DAMAGED(error, "a scene's row cannot be read");
    if (sink->last_key == 0 && (key != MAIN_SCENE || strcmp(name, "main") != 0))
        return FAIL_DAMAGED(error, "the main scene is missing");
    sink->last_key = head.key = (int64_t)key;

    scened_scene *scene;
    scened_status status = sink->take_scene(sink->owner, name, &head, &scene, error);
    if (status == SCENED_OK) {
        scene->admits_guests = head.admits_guests;
        node_reader nodes = {.scene = scene, .patches = &self->patches, .key = head.key};
        nodes.stored = (scene_image){.content = IMAGE_STATE,
                                     .is_whole = true,
                                     .was_accepted = true,
                                     .next_id = head.next_id,
                                     .camera = head.camera,
                                     .paused = head.paused,
                                     .tick = head.tick};
        status = read_nodes(sqlite3_db_handle(row), &nodes, error);
        graft_clear_some(&nodes.growth);
        image_free(&nodes.stored);
    }
    return status == SCENED_OK ? status : error_add_context(error, "scene \"%.64s\"", name);
}

static scened_status read_all(sqlite3 *db, void *context, scened_error *error) {
    scene_reader *self = context;
    reader_sink *sink = self->sink;
    TRY(sql_each(db, "SELECT " SERVER_COLUMNS " FROM server", 0, read_server, &sink->server,
                 error));
    if (sink->server.next_client == 0)
        return FAIL_DAMAGED(error, "the server's row is missing");
    TRY(patches_read(db, &self->patches, error));
    TRY(sql_each(db,
                 "SELECT scene, name, stamp, next_id, tick, camera, paused, guests "
                 "FROM scenes ORDER BY scene",
                 0, read_scene, self, error));
    if (sink->last_key == 0)
        return FAIL_DAMAGED(error, "the main scene is missing");
    // A new scene must not inherit the patches of a dropped one, which format 1 has no count of.
    size_t patches = self->patches.latest.count;
    if (patches > 0 && self->patches.latest.items[patches - 1].scene > sink->last_key)
        sink->last_key = self->patches.latest.items[patches - 1].scene;
    if ((int64_t)sink->server.next_scene > sink->last_key)
        sink->last_key = (int64_t)sink->server.next_scene - 1;
    if (sink->last_key > (int64_t)JSON_ID_LIMIT)
        return FAIL_DAMAGED(error, "a list of patches names no scene");
    return sql_each(db, "SELECT hash, client, role, scenes, expires FROM tokens", 0, read_token,
                    sink, error);
}

scened_status reader_load(const data_folder *folder, reader_sink *sink, scened_error *error) {
    scene_reader reader = {.sink = sink};
    scened_status status = integrity_read(folder, read_all, &reader, error);
    patch_list_free(&reader.patches);
    if (status != SCENED_PARSE_ERROR)
        return status;
    scened_error cause = *error;
    return FAIL(error, SCENED_IO_ERROR, "%s; --rescue NEW_FOLDER saves what is left",
                cause.message);
}
