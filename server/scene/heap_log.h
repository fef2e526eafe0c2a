// Changes to the objects that a scene's behaviors share, on their way to storage and back.
//
// An object has a number, and is stored as parts that each have a name. Only whoever owns the
// objects knows what the names and the contents mean.
#ifndef SERVER_SCENE_HEAP_LOG_H
#define SERVER_SCENE_HEAP_LOG_H

#include "protocol/support/buffer.h"

#include <stdint.h>

/// With no content it deletes the part, and with no name either, the whole object.
typedef struct heap_record {
    uint64_t object;
    const char *name, *content;
    size_t name_size, content_size;
} heap_record;

static inline bool heap_record_drops_object(const heap_record *record) {
    return record->name_size == 0 && record->content_size == 0;
}

/// False, with the log as it was, if memory ran out.
bool heap_log_append(buffer *log, heap_record record);

/// Reads the record at `*at`, and moves that on. False at the end.
bool heap_log_next(const buffer *log, size_t *at, heap_record *record);

/// Leaves out the records that later ones overrule. If memory runs out, it does nothing.
void heap_log_compact(buffer *log);

#endif
