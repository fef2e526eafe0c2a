// Writing JSON straight into a buffer. cJSON takes over a microsecond to print a number, and drops
// digits from some.
#ifndef PROTOCOL_JSON_WRITE_H
#define PROTOCOL_JSON_WRITE_H

#include "protocol/support/buffer.h"

#include <cjson/cJSON.h>
#include <stdint.h>

/// Writes a comma, unless the buffer is empty or a list or object has just been opened.
static inline void json_write_separator(buffer *out) {
    if (out->size && out->data[out->size - 1] != '[' && out->data[out->size - 1] != '{')
        buffer_append_char(out, ',');
}

/// Writes a separator and `"key":`. The key is one of ours, and needs no escaping.
static inline void json_write_key(buffer *out, const char *key) {
    json_write_separator(out);
    buffer_append_char(out, '"');
    buffer_append_text(out, key);
    buffer_append(out, "\":", 2);
}

static inline void json_write_bool(buffer *out, bool value) {
    buffer_append_text(out, value ? "true" : "false");
}

/// `text` is UTF-8. NULL is written as null.
void json_write_string(buffer *out, const char *text);

/// Like json_write_key(), for any key.
void json_write_member(buffer *out, const char *key);

void json_write_int(buffer *out, int64_t value);

/// Writes a node id, or null for none.
void json_write_id(buffer *out, uint64_t id);

// Each writes few digits that read back as the same finite value.
void json_write_double(buffer *out, double value);
void json_write_float(buffer *out, float value);

/// Writes a list of doubles.
void json_write_ids(buffer *out, const uint64_t *ids, size_t count);
void json_write_doubles(buffer *out, const double *values, size_t count);

/// Writes any value on one line. A number that overflowed is written so that it overflows again.
void json_write_value(buffer *out, const cJSON *value);

#endif
