// Reading JSON into cJSON's trees, strictly and without losing any of it.
#ifndef PROTOCOL_JSON_READ_H
#define PROTOCOL_JSON_READ_H

#include <scened/types.h>

#include <cjson/cJSON.h>

enum {
    /// For values that are stored and sent on. It leaves room for the frames and replies around
    /// them within the 1,000 levels that cJSON reads.
    JSON_MAX_VALUE_DEPTH = 256,
};

/// Ids are below this, so that every JSON library reads and prints them exactly.
#define JSON_ID_LIMIT 1000000000000000ULL

/// Parses exactly one UTF-8 value, which the caller frees with cJSON_Delete(). Integers keep their
/// digits: see json_digits().
///
/// A string that holds \u0000 is SCENED_INVALID_ARGUMENT. In that case alone `*value` is set though
/// the call fails, so that a reply can still echo the request's id.
scened_status json_parse(const char *text, size_t size, cJSON **value, scened_error *error);

/// Refuses repeated keys, numbers that overflowed, and nesting past JSON_MAX_VALUE_DEPTH.
scened_status json_check_value(const cJSON *value, scened_error *error);

/// json_parse() and json_check_value() for a C string. `*value` is NULL after any failure.
scened_status json_parse_value(const char *text, cJSON **value, scened_error *error);

/// Most names differ within a few letters, which this finds sooner than a call to strcmp() does.
static inline bool is_same_name(const char *a, const char *b) {
    while (*a && *a == *b)
        a++, b++;
    return *a == *b;
}

/// The member at `key`, matched with its case, or NULL.
static inline const cJSON *json_get(const cJSON *object, const char *key) {
    const cJSON *each = object && object->type & cJSON_Object ? object->child : NULL;
    while (each && !is_same_name(each->string, key))
        each = each->next;
    return each;
}

/// The digits of an integer that a double may not hold exactly, with any sign. NULL for any other
/// value. cJSON has no other use for a number's string, and copies and frees it with the number.
static inline const char *json_digits(const cJSON *value) {
    return value && value->type == cJSON_Number ? value->valuestring : NULL;
}

/// Keeps `text`, which `number` was read from, if it is such an integer. False if memory ran out.
bool json_keep_digits(cJSON *number, const char *text, size_t size);

/// Reads an integer that fits exactly.
bool json_to_int64(const cJSON *value, int64_t *out);

/// Reads a whole number from 0 to `max`, which is below 2^53.
bool json_to_uint(const cJSON *value, uint64_t max, uint64_t *out);

/// Reads an array of at most `max` finite numbers. Gives their count, or -1 for anything else.
int json_to_numbers(const cJSON *value, double *out, int max);

/// What a value is, for a message: "a string", "null", "a list" and so on.
const char *json_kind(const cJSON *value);

#endif
