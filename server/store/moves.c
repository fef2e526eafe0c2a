#include "server/store/moves.h"

#include "protocol/support/id_map.h"
#include "protocol/support/id_set.h"

#include <stdlib.h>

typedef struct move_head {
    uint64_t id, revision;
} move_head;

void move_write(buffer *out, const node_storage *nodes, slot node) {
    move_head head = {nodes->ids[node], nodes->revisions[node]};
    buffer_append(out, &head, sizeof head);
    pose_write(out, nodes, node);
}

size_t move_size(const char *record) {
    return sizeof(move_head) + pose_size(record + sizeof(move_head));
}

typedef struct move_reader {
    move_list *list;
    id_map sets_by_scene; ///< One more than an index in `seen`.
    ARRAY(id_set) seen;
} move_reader;

/// The nodes of a scene for which a later move has been read. NULL if memory ran out.
static id_set *seen_in(move_reader *reader, int64_t scene) {
    if (!id_map_get(&reader->sets_by_scene, (uint64_t)scene) &&
        !(ARRAY_PUSH(reader->seen, (id_set){0}) &&
          id_map_set(&reader->sets_by_scene, (uint64_t)scene, (uint32_t)reader->seen.count)))
        return NULL;
    return &reader->seen.items[id_map_get(&reader->sets_by_scene, (uint64_t)scene) - 1];
}

static scened_status read_entry(void *context, sqlite3_stmt *row, scened_error *error) {
    move_reader *reader = context;
    move_list *list = reader->list;
    uint64_t stamp = (uint64_t)sqlite3_column_int64(row, 0);
    int64_t scene = sqlite3_column_int64(row, 2);
    id_set *seen = seen_in(reader, scene);
    if (!seen)
        return FAIL_MEMORY(error);
    const char *at = sqlite3_column_blob(row, 1);
    for (size_t left = (size_t)sqlite3_column_bytes(row, 1), size; left; left -= size, at += size) {
        if (left <= sizeof(move_head) || (size = move_size(at)) > left)
            return FAIL_DAMAGED(error, "a list of moves is cut short");
        move_head head;
        memcpy(&head, at, sizeof head);
        if (id_set_has(seen, head.id))
            continue;
        id_set_add(seen, head.id);
        if (!ARRAY_PUSH(list->latest,
                        (move){scene, head.id, stamp, head.revision, list->poses.size}))
            return FAIL_MEMORY(error);
        buffer_append(&list->poses, at + sizeof head, size - sizeof head);
    }
    return seen->failed || list->poses.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static int compare_moves(const void *left, const void *right) {
    const move *a = left, *b = right;
    if (a->scene != b->scene)
        return a->scene < b->scene ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

scened_status moves_read(sqlite3 *db, move_list *list, scened_error *error) {
    TRY(sql_number(db, "SELECT max(entry) FROM moves", &list->last_entry, error));
    move_reader reader = {.list = list};
    scened_status status =
        sql_each(db, "SELECT stamp, records, scene FROM moves ORDER BY entry DESC", 0, read_entry,
                 &reader, error);
    while (reader.seen.count > 0)
        id_set_free(&reader.seen.items[--reader.seen.count]);
    free(reader.seen.items);
    id_map_free(&reader.sets_by_scene);
    if (status == SCENED_OK && list->latest.count > 0)
        qsort(list->latest.items, list->latest.count, sizeof(move), compare_moves);
    return status;
}

const move *move_list_find(const move_list *list, int64_t scene, scened_id id) {
    if (list->latest.count == 0)
        return NULL;
    return bsearch(&(move){.scene = scene, .id = id}, list->latest.items, list->latest.count,
                   sizeof(move), compare_moves);
}

void move_list_free(move_list *list) {
    free(list->latest.items);
    buffer_free(&list->poses);
    *list = (move_list){0};
}

static scened_status update_rows(sqlite3 *db, move_list *list, size_t count, scened_error *error) {
    sqlite3_stmt *update;
    TRY(sql_prepare(db,
                    "UPDATE nodes SET stamp = ?3, revision = ?4, pose = ?5 "
                    "WHERE scene = ?1 AND id = ?2 AND stamp < ?3",
                    &update, error));
    scened_status status = SCENED_OK;
    for (; count > 0 && list->folded < list->latest.count && status == SCENED_OK; count--) {
        const move *each = &list->latest.items[list->folded++];
        const char *pose = list->poses.data + each->pose_at;
        sqlite3_bind_int64(update, 1, each->scene);
        sqlite3_bind_int64(update, 2, (int64_t)each->id);
        sqlite3_bind_int64(update, 3, (int64_t)each->stamp);
        sqlite3_bind_int64(update, 4, (int64_t)each->revision);
        sqlite3_bind_blob64(update, 5, pose, pose_size(pose), SQLITE_STATIC);
        status = sql_finish(update, error);
    }
    sqlite3_finalize(update);
    return status;
}

scened_status moves_fold(sqlite3 *db, move_list *list, size_t count, scened_error *error) {
    TRY(update_rows(db, list, count, error));
    if (list->folded < list->latest.count)
        return SCENED_OK;
    return sql_run_with(db, "DELETE FROM moves WHERE entry <= ?", list->last_entry, error);
}
