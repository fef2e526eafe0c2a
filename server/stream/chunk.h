// Bytes on their way out. A frame is encoded once, and every connection that sends it holds a
// share.
#ifndef SERVER_STREAM_CHUNK_H
#define SERVER_STREAM_CHUNK_H

#include <stdlib.h>
#include <string.h>

typedef struct chunk {
    size_t holders;
    size_t size;
    char data[];
} chunk;

/// Copies `bytes` into a chunk with one holder. NULL if memory ran out.
static inline chunk *chunk_create(const void *bytes, size_t size) {
    chunk *created = malloc(sizeof *created + size);
    if (created) {
        created->holders = 1;
        created->size = size;
        memcpy(created->data, bytes, size);
    }
    return created;
}

static inline chunk *chunk_retain(chunk *shared) {
    shared->holders++;
    return shared;
}

static inline void chunk_release(chunk *shared) {
    if (shared && --shared->holders == 0)
        free(shared);
}

#endif
