// Checks a request's fields against what its command declares, so that handlers need not.
#ifndef SERVER_COMMANDS_ARGUMENTS_H
#define SERVER_COMMANDS_ARGUMENTS_H

#include "protocol/value_type.h"
#include "server/commands/keys.h"
#include "server/scene/fields.h"

// The members of an object that arguments_read() can read.
// clang-format off
#define OPTIONAL(key, of, text) {key_names[KEY_##key], of, text, false, KEY_##key}
#define REQUIRED(key, of, text) {key_names[KEY_##key], of, text, true, KEY_##key}
// clang-format on

/// The fields that were given, by key. Each is of its member's type.
typedef struct arguments {
    const cJSON *at[KEY_COUNT + FIELD_COUNT]; ///< The node's fields come after the keys.
    field_set fields;                         ///< Those that were given.
} arguments;

#define KEY_OF_FIELD(field) ((request_key)(KEY_COUNT + (field)))

/// By field, for node_fields_set().
static inline const cJSON *const *argument_fields(const arguments *args) {
    return args->at + KEY_COUNT;
}

/// Refuses unknown, repeated, missing and wrongly typed fields.
scened_status arguments_read(arguments *args, const cJSON *object, const value_type *accepted,
                             scened_error *error);

// Those with a `fallback` give it for a field that is absent or null. The rest need the field.

static inline bool argument_bool(const arguments *args, request_key key, bool fallback) {
    return args->at[key] ? args->at[key]->type == cJSON_True : fallback;
}

static inline const char *argument_text(const arguments *args, request_key key,
                                        const char *fallback) {
    return args->at[key] && cJSON_IsString(args->at[key]) ? args->at[key]->valuestring : fallback;
}

static inline double argument_number(const arguments *args, request_key key, double fallback) {
    return args->at[key] && cJSON_IsNumber(args->at[key]) ? args->at[key]->valuedouble : fallback;
}

/// A count that is too large for a size_t reads as SIZE_MAX.
static inline size_t argument_count(const arguments *args, request_key key, size_t fallback) {
    double count = argument_number(args, key, (double)fallback);
    return count < (double)SIZE_MAX ? (size_t)count : SIZE_MAX;
}

static inline bool argument_is(const arguments *args, request_key key, const char *choice) {
    return args->at[key] && strcmp(args->at[key]->valuestring, choice) == 0;
}

/// Reads a vector, angles, a scale or an axis. `z` completes a list of two numbers.
scened_vec3 argument_vec3(const arguments *args, request_key key, double z);
scened_quat argument_quat(const arguments *args, request_key key);

/// Points into a list of strings. Free the result, which is NULL if memory ran out.
const char **argument_texts(const arguments *args, request_key key, size_t *count);

#endif
