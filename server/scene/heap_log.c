#include "server/scene/heap_log.h"

#include <stdlib.h>

/// The name follows it, and then the content.
typedef struct record_head {
    uint64_t object, content_size : 48, name_size : 16;
} record_head;

bool heap_log_append(buffer *log, heap_record record) {
    record_head head = {record.object, record.content_size & 0xFFFFFFFFFFFF,
                        record.name_size & 0xFFFF};
    if (!buffer_reserve(log, sizeof head + record.name_size + record.content_size + 1)) {
        log->failed = false;
        return false;
    }
    buffer_append(log, &head, sizeof head);
    buffer_append(log, record.name, record.name_size);
    buffer_append(log, record.content, record.content_size);
    return true;
}

bool heap_log_next(const buffer *log, size_t *at, heap_record *record) {
    if (*at >= log->size)
        return false;
    record_head head;
    memcpy(&head, log->data + *at, sizeof head);
    const char *name = log->data + *at + sizeof head;
    *record =
        (heap_record){head.object, name, name + head.name_size, head.name_size, head.content_size};
    *at += sizeof head + record->name_size + record->content_size;
    return true;
}

/// A record that drops its object counts as a part of its own, which comes first.
static int compare_parts(const heap_record *a, const heap_record *b) {
    if (a->object != b->object)
        return a->object < b->object ? -1 : 1;
    if (heap_record_drops_object(a) != heap_record_drops_object(b))
        return heap_record_drops_object(a) ? -1 : 1;
    if (a->name_size != b->name_size)
        return a->name_size < b->name_size ? -1 : 1;
    return memcmp(a->name, b->name, a->name_size);
}

/// By part, and then the newest first.
static int compare_records(const void *left, const void *right) {
    const heap_record *a = left, *b = right;
    int order = compare_parts(a, b);
    return order ? order : (a->name < b->name) - (a->name > b->name);
}

void heap_log_compact(buffer *log) {
    ARRAY(heap_record) records = {0};
    bool has_room = true;
    heap_record record;
    for (size_t at = 0; has_room && heap_log_next(log, &at, &record);)
        has_room = ARRAY_PUSH(records, record);
    if (has_room && records.count > 0)
        qsort(records.items, records.count, sizeof record, compare_records);
    buffer kept = {0};
    const heap_record *drop = NULL;
    for (size_t i = 0; has_room && i < records.count; i++) {
        const heap_record *each = &records.items[i];
        if ((i > 0 && compare_parts(each - 1, each) == 0) ||
            (drop && drop->object == each->object && drop->name > each->name))
            continue;
        drop = heap_record_drops_object(each) ? each : drop;
        has_room = heap_log_append(&kept, *each);
    }
    free(records.items);
    buffer_free(has_room ? log : &kept);
    if (has_room)
        *log = kept;
}
