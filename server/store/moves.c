#include "server/store/moves.h"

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
    id_set seen;
} move_reader;

static scened_status read_entry(void *context, sqlite3_stmt *row, scened_error *error) {
    move_reader *reader = context;
    move_list *list = reader->list;
    uint64_t stamp = (uint64_t)sqlite3_column_int64(row, 0);
    const char *at = sqlite3_column_blob(row, 1);
    for (size_t left = (size_t)sqlite3_column_bytes(row, 1), size; left; left -= size, at += size) {
        if (left <= sizeof(move_head) || (size = move_size(at)) > left)
            return FAIL_DAMAGED(error, "a list of moves is cut short");
        move_head head;
        memcpy(&head, at, sizeof head);
        if (id_set_has(&reader->seen, head.id))
            continue;
        id_set_add(&reader->seen, head.id);
        if (!ARRAY_PUSH(list->latest, (move){head.id, stamp, head.revision, list->poses.size}))
            return FAIL_MEMORY(error);
        buffer_append(&list->poses, at + sizeof head, size - sizeof head);
    }
    return reader->seen.failed || list->poses.failed ? FAIL_MEMORY(error) : SCENED_OK;
}

static int compare_moves(const void *left, const void *right) {
    const move *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

scened_status moves_read(sqlite3 *db, int64_t scene, move_list *list, scened_error *error) {
    TRY(sql_number(db, "SELECT max(entry) FROM moves", &list->last_entry, error));
    move_reader reader = {.list = list};
    scened_status status =
        sql_each(db, "SELECT stamp, records FROM moves WHERE scene = ? ORDER BY entry DESC", scene,
                 read_entry, &reader, error);
    id_set_free(&reader.seen);
    if (status == SCENED_OK && list->latest.count > 0)
        qsort(list->latest.items, list->latest.count, sizeof(move), compare_moves);
    return status;
}

void move_list_free(move_list *list) {
    free(list->latest.items);
    buffer_free(&list->poses);
    *list = (move_list){0};
}

static scened_status update_rows(sqlite3 *db, int64_t scene, move_list *list, size_t count,
                                 scened_error *error) {
    sqlite3_stmt *update;
    TRY(sql_prepare(db,
                    "UPDATE nodes SET stamp = ?3, revision = ?4, pose = ?5 "
                    "WHERE scene = ?1 AND id = ?2 AND stamp < ?3",
                    &update, error));
    sqlite3_bind_int64(update, 1, scene);
    scened_status status = SCENED_OK;
    for (; count > 0 && list->folded < list->latest.count && status == SCENED_OK; count--) {
        const move *each = &list->latest.items[list->folded++];
        const char *pose = list->poses.data + each->pose_at;
        sqlite3_bind_int64(update, 2, (int64_t)each->id);
        sqlite3_bind_int64(update, 3, (int64_t)each->stamp);
        sqlite3_bind_int64(update, 4, (int64_t)each->revision);
        sqlite3_bind_blob64(update, 5, pose, pose_size(pose), SQLITE_STATIC);
        status = sql_finish(update, error);
    }
    sqlite3_finalize(update);
    return status;
}

static scened_status delete_entries(sqlite3 *db, int64_t scene, int64_t last, scened_error *error) {
    sqlite3_stmt *delete;
    TRY(sql_prepare(db, "DELETE FROM moves WHERE scene = ?1 AND entry <= ?2", &delete, error));
    sqlite3_bind_int64(delete, 1, scene);
    sqlite3_bind_int64(delete, 2, last);
    scened_status status = sql_finish(delete, error);
    sqlite3_finalize(delete);
    return status;
}

scened_status moves_fold(sqlite3 *db, int64_t scene, move_list *list, size_t count,
                         scened_error *error) {
    TRY(update_rows(db, scene, list, count, error));
    if (list->folded < list->latest.count)
        return SCENED_OK;
    return delete_entries(db, scene, list->last_entry, error);
}
