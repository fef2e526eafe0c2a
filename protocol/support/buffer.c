#include "protocol/support/buffer.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    SMALLEST_BYTES = 64,
    KEPT_BYTES = 2 << 20,
};

bool array_grow(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed > SIZE_MAX / 2 / item_size)
        return false;
    size_t wanted = *capacity ? *capacity * 2 : SMALLEST_BYTES / item_size;
    if (wanted < needed)
        wanted = needed;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = realloc(memory, wanted * item_size);
    if (!memory)
        return false;
    memcpy(items, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}

void array_release(void *items, size_t *capacity) {
    void *memory;
    memcpy(&memory, items, sizeof memory);
    free(memory);
    memcpy(items, &(void *){NULL}, sizeof memory);
    *capacity = 0;
}

bool buffer_grow(buffer *bytes, size_t extra) {
    // One byte more than asked for, so that buffer_text() seldom has to grow.
    if (extra < SIZE_MAX / 2 &&
        array_grow(&bytes->data, &bytes->capacity, bytes->size + extra + 1, 1))
        return true;
    bytes->failed = true;
    return false;
}

void buffer_free(buffer *bytes) {
    free(bytes->data);
    *bytes = (buffer){0};
}

void buffer_reset(buffer *bytes) {
    if (bytes->capacity > KEPT_BYTES)
        buffer_free(bytes);
    bytes->size = 0;
    bytes->failed = false;
}

const char *buffer_text(buffer *bytes) {
    char *end = buffer_reserve(bytes, 0);
    if (!end || bytes->failed)
        return NULL;
    *end = '\0';
    return bytes->data;
}
