// Growable bytes, and growable arrays of anything.
#ifndef PROTOCOL_SUPPORT_BUFFER_H
#define PROTOCOL_SUPPORT_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/// Starts as {0}. If memory runs out, `failed` is set and stays set, so a writer checks it once, at
/// the end.
typedef struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} buffer;

void buffer_free(buffer *bytes);
bool buffer_grow(buffer *bytes, size_t extra);

/// Empties the buffer and forgets a failure. Memory that one large job needed is given back.
void buffer_reset(buffer *bytes);

/// Makes room for `extra` more bytes and returns where they go, or NULL. Follow with
/// buffer_commit().
static inline char *buffer_reserve(buffer *bytes, size_t extra) {
    if (extra >= bytes->capacity - bytes->size && !buffer_grow(bytes, extra))
        return NULL;
    return bytes->data + bytes->size;
}

static inline void buffer_commit(buffer *bytes, const void *end) {
    bytes->size = (size_t)((const char *)end - bytes->data);
}

static inline void buffer_append(buffer *bytes, const void *data, size_t size) {
    char *at = buffer_reserve(bytes, size);
    if (at && size) {
        memcpy(at, data, size);
        bytes->size += size;
    }
}

static inline void buffer_append_text(buffer *bytes, const char *text) {
    buffer_append(bytes, text, strlen(text));
}

static inline void buffer_append_char(buffer *bytes, char character) {
    buffer_append(bytes, &character, 1);
}

/// The contents as a C string, or NULL if the buffer has failed. The NUL is not counted in `size`.
const char *buffer_text(buffer *bytes);

/// Bytes that someone else owns.
typedef struct byte_span {
    const char *data;
    size_t size;
} byte_span;

/// Declares a growable array. It starts as {0}; free its `items` when done.
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/// `items` is the address of the array's pointer. On failure the array stays as it was.
bool array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);
void array_release(void *items, size_t *capacity);

/// Makes room for `extra` more items. False if memory ran out.
#define ARRAY_RESERVE(array, extra)                                                                \
    ((array).count + (extra) <= (array).capacity ||                                                \
     array_grow(&(array).items, &(array).capacity, (array).count + (extra),                        \
                sizeof(__typeof__(*(array).items))))

/// Appends an item. False if memory ran out.
#define ARRAY_PUSH(array, ...)                                                                     \
    (ARRAY_RESERVE(array, 1) ? ((array).items[(array).count++] = (__VA_ARGS__), true) : false)

/// Empties an array, and gives its memory back if that has room for more than `kept` items.
#define ARRAY_CLEAR(array, kept)                                                                   \
    ((array).count = 0,                                                                            \
     (array).capacity > (kept) ? array_release(&(array).items, &(array).capacity) : (void)0)

#endif
