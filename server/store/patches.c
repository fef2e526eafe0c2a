#include "server/store/patches.h"

#include "protocol/support/id_map.h"
#include "server/store/backend.h"

#include <stdlib.h>

enum {
    MAX_PATCHED_PROPS = 1024,
};

// ---- Records -----------------------------------------------------------------------------------

/// The pose follows it, and then the props.
typedef struct __attribute__((packed)) patch_head {
    uint64_t id, revision;
    uint16_t props_size; ///< 0 if they have not changed.
} patch_head;

bool patch_write(buffer *out, const node_storage *nodes, slot node, bool with_props) {
    const part *props = with_props ? part_of(nodes, node, PART_PROPS) : NULL;
    const char *text = props ? part_text(props, 0) : with_props ? "{}" : "";
    size_t size = strnlen(text, MAX_PATCHED_PROPS + 1);
    if (size > MAX_PATCHED_PROPS)
        return false;
    patch_head head = {node_id(nodes, node), node_revision(nodes, node), (uint16_t)size};
    buffer_append(out, &head, sizeof head);
    char *at = buffer_reserve(out, MAX_POSE_SIZE);
    if (at)
        buffer_commit(out, pose_write(at, node_local(nodes, node), node_detail(nodes, node),
                                      part_of(nodes, node, PART_MATRIX)));
    buffer_append(out, text, size);
    return true;
}

static patch_head head_of(const char *record) {
    patch_head head;
    memcpy(&head, record, sizeof head);
    return head;
}

size_t patch_size(const char *record) {
    return sizeof(patch_head) + pose_size(record + sizeof(patch_head)) + head_of(record).props_size;
}

// ---- Reading, from the newest record back ------------------------------------------------------

typedef struct patch_reader {
    patch_list *list;
    id_map maps_by_scene; ///< One more than an index in `places`.
    ARRAY(id_map) places; ///< By node, one more than an index in the list.
} patch_reader;

/// NULL if memory ran out.
static id_map *places_in(patch_reader *reader, int64_t scene) {
    if (!id_map_get(&reader->maps_by_scene, (uint64_t)scene) &&
        !(ARRAY_PUSH(reader->places, (id_map){0}) &&
          id_map_set(&reader->maps_by_scene, (uint64_t)scene, (uint32_t)reader->places.count)))
        return NULL;
    return &reader->places.items[id_map_get(&reader->maps_by_scene, (uint64_t)scene) - 1];
}

static patched keep_value(patch_list *list, uint64_t stamp, const char *bytes, size_t size) {
    patched kept = {stamp, list->values.size};
    buffer_append(&list->values, bytes, size);
    return kept;
}

static scened_status read_record(patch_list *list, id_map *places, int64_t scene, uint64_t stamp,
                                 const char *record, scened_error *error) {
    patch_head head = head_of(record);
    const char *pose = record + sizeof head, *props = pose + pose_size(pose);
    uint32_t place = id_map_get(places, head.id);
    if (!place) {
        patch newest = {.scene = scene, .id = head.id, .revision = head.revision};
        newest.pose = keep_value(list, stamp, pose, pose_size(pose));
        if (!ARRAY_PUSH(list->latest, newest) ||
            !id_map_set(places, head.id, place = (uint32_t)list->latest.count))
            return FAIL_MEMORY(error);
    }
    patch *known = &list->latest.items[place - 1];
    if (!head.props_size || known->props.stamp)
        return SCENED_OK;
    if (memchr(props, '\0', head.props_size))
        return FAIL_DAMAGED(error, "the props of a patch cannot be read");
    known->props = keep_value(list, stamp, props, head.props_size);
    buffer_append_char(&list->values, '\0');
    return SCENED_OK;
}

static scened_status read_entry(void *context, sqlite3_stmt *row, scened_error *error) {
    patch_reader *reader = context;
    if (!sqlite3_column_int(row, 3))
        return FAIL_DAMAGED(error, "a list of patches does not match its checksum");
    uint64_t stamp = (uint64_t)sqlite3_column_int64(row, 0);
    int64_t scene = sqlite3_column_int64(row, 2);
    id_map *places = places_in(reader, scene);
    if (!places)
        return FAIL_MEMORY(error);
    const char *at = sqlite3_column_blob(row, 1);
    for (size_t left = (size_t)sqlite3_column_bytes(row, 1), size; left; left -= size, at += size) {
        if (left <= sizeof(patch_head) || (size = patch_size(at)) > left)
            return FAIL_DAMAGED(error, "a list of patches is cut short");
        TRY(read_record(reader->list, places, scene, stamp, at, error));
    }
    return reader->list->values.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static int compare_patches(const void *left, const void *right) {
    const patch *a = left, *b = right;
    if (a->scene != b->scene)
        return a->scene < b->scene ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

scened_status patches_read(sqlite3 *db, patch_list *list, scened_error *error) {
    TRY(sql_number(db, "SELECT max(entry) FROM patches", &list->last_entry, error));
    patch_reader reader = {.list = list};
    scened_status status = sql_each(
        db,
        "SELECT stamp, records, scene, checksum = row_checksum('patches', " PATCH_COLUMNS ") "
        "FROM patches ORDER BY entry DESC",
        0, read_entry, &reader, error);
    while (reader.places.count > 0)
        id_map_free(&reader.places.items[--reader.places.count]);
    free(reader.places.items);
    id_map_free(&reader.maps_by_scene);
    if (status == SCENED_OK && list->latest.count > 0)
        qsort(list->latest.items, list->latest.count, sizeof(patch), compare_patches);
    return status;
}

const patch *patch_list_find(const patch_list *list, int64_t scene, scened_id id) {
    if (list->latest.count == 0)
        return NULL;
    return bsearch(&(patch){.scene = scene, .id = id}, list->latest.items, list->latest.count,
                   sizeof(patch), compare_patches);
}

void patch_list_free(patch_list *list) {
    free(list->latest.items);
    buffer_free(&list->values);
    *list = (patch_list){0};
}

// ---- Folding -----------------------------------------------------------------------------------

#define NEW_PROPS "iif(stamp < ?6, nullif(?7, '{}'), props)"

/// A row that the disk has damaged is passed over, since a new checksum would vouch for it.
static scened_status update_rows(sqlite3 *db, patch_list *list, size_t count, scened_error *error) {
    sqlite3_stmt *update;
    TRY(sql_prepare(db,
                    "UPDATE nodes SET stamp = ?3, revision = ?4, pose = ?5, "
                    "props = " NEW_PROPS ", checksum = row_checksum('nodes', scene, id, ?3, ?4, "
                    "parent, place, ?5, name, type, fields, behaviors, " NEW_PROPS ") "
                    "WHERE scene = ?1 AND id = ?2 AND stamp < ?3 "
                    "AND checksum = row_checksum('nodes', " NODE_COLUMNS ")",
                    &update, error));
    scened_status status = SCENED_OK;
    for (; count > 0 && list->folded < list->latest.count && status == SCENED_OK; count--) {
        const patch *each = &list->latest.items[list->folded++];
        const char *pose = list->values.data + each->pose.at;
        const char *props = each->props.stamp ? list->values.data + each->props.at : NULL;
        sqlite3_bind_int64(update, 1, each->scene);
        sqlite3_bind_int64(update, 2, (int64_t)each->id);
        sqlite3_bind_int64(update, 3, (int64_t)each->pose.stamp);
        sqlite3_bind_int64(update, 4, (int64_t)each->revision);
        sqlite3_bind_blob64(update, 5, pose, pose_size(pose), SQLITE_STATIC);
        sqlite3_bind_int64(update, 6, (int64_t)each->props.stamp);
        sqlite3_bind_text(update, 7, props, -1, SQLITE_STATIC);
        status = sql_finish(update, error);
    }
    sqlite3_finalize(update);
    return status;
}

scened_status patches_fold(sqlite3 *db, patch_list *list, size_t count, scened_error *error) {
    TRY(update_rows(db, list, count, error));
    if (list->folded < list->latest.count)
        return SCENED_OK;
    return sql_run_with(db, "DELETE FROM patches WHERE entry <= ?", list->last_entry, error);
}
