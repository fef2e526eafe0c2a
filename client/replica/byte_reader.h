// Reads the numbers of a binary frame, and never past its end.
#ifndef CLIENT_REPLICA_BYTE_READER_H
#define CLIENT_REPLICA_BYTE_READER_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/// A read that fails gives zeros and sets `failed` for good, so a record is checked once, whole.
typedef struct byte_reader {
    const uint8_t *at, *end;
    bool failed;
} byte_reader;

static inline bool bytes_remain(const byte_reader *in) {
    return in->at < in->end;
}

static inline void bytes_fail(byte_reader *in) {
    in->at = in->end;
    in->failed = true;
}

/// Takes the next `size` bytes as a reader of their own.
static inline byte_reader bytes_take(byte_reader *in, uint64_t size) {
    if (size > (uint64_t)(in->end - in->at)) {
        bytes_fail(in);
        return *in;
    }
    in->at += size;
    return (byte_reader){.at = in->at - size, .end = in->at};
}

static inline void bytes_read(byte_reader *in, void *value, size_t size) {
    byte_reader part = bytes_take(in, size);
    if (part.failed)
        memset(value, 0, size);
    else
        memcpy(value, part.at, size);
}

static inline uint8_t bytes_u8(byte_reader *in) {
    uint8_t value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static inline uint32_t bytes_u32(byte_reader *in) {
    uint32_t value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static inline double bytes_f64(byte_reader *in) {
    double value;
    bytes_read(in, &value, sizeof value);
    return value;
}

static inline uint64_t bytes_varint(byte_reader *in) {
    uint64_t value = 0;
    for (int shift = 0; shift < 70; shift += 7) {
        uint64_t byte = bytes_u8(in), bits = byte & 0x7F;
        if (bits >> (shift < 53 ? 53 - shift : 0))
            break;
        value |= bits << shift;
        if (byte < 0x80)
            return value;
    }
    bytes_fail(in);
    return 0;
}

static inline int64_t bytes_signed(byte_reader *in) {
    uint64_t value = bytes_varint(in);
    return value & 1 ? -(int64_t)(value >> 1) - 1 : (int64_t)(value >> 1);
}

#endif
