// The numbers of binary frames. Each function writes at `at` and returns the end.
#ifndef SERVER_STREAM_VARINT_H
#define SERVER_STREAM_VARINT_H

#include <stdint.h>
#include <string.h>

enum {
    VARINT_ROOM = 10,
};

static inline char *put_bytes(char *at, const void *bytes, size_t size) {
    memcpy(at, bytes, size);
    return at + size;
}

static inline char *put_varint(char *at, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    return at;
}

static inline char *put_signed(char *at, int64_t value) {
    return put_varint(at, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

/// An id, as its distance from the one before.
static inline char *put_id(char *at, uint64_t id, uint64_t *previous) {
    int64_t distance = (int64_t)(id - *previous);
    *previous = id;
    return put_signed(at, distance);
}

#endif
