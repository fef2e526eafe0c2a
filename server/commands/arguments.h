// Checks a request's fields against what its command declares, so that handlers need not.
#ifndef SERVER_COMMANDS_ARGUMENTS_H
#define SERVER_COMMANDS_ARGUMENTS_H

#include "protocol/json_read.h"
#include "protocol/support/buffer.h"
#include "server/commands/keys.h"

typedef enum value_kind {
    KIND_REQUEST_ID,
    KIND_NODE,
    KIND_BOOL,
    KIND_TEXT,
    KIND_CHOICE,
    KIND_NUMBER,
    KIND_COUNT,
    KIND_CLIENT,
    KIND_CLIENTS,
    KIND_LAYER,
    KIND_VECTOR,
    KIND_ANGLES,
    KIND_QUATERNION,
    KIND_SCALE,
    KIND_AXIS,
    KIND_BOX,
    KIND_MATRIX,
    KIND_TEXTS,
    KIND_OBJECT,
    KIND_ANY,
    KIND_LIST,
    KIND_PACKED,
    KIND_PACKED_IDS,
} value_kind;

/// One field that a command takes. A list of them ends with {0}.
typedef struct parameter {
    request_key key;
    value_kind kind;
    const char *summary;
    bool is_required;
    bool is_nullable;
    const char *const *choices; ///< For KIND_CHOICE, ending with NULL.
} parameter;

enum {
    MAX_PARAMETER_LISTS = 6,
};

/// All that one JSON object may hold, as lists that commands can share.
typedef struct signature {
    const parameter *lists[MAX_PARAMETER_LISTS];
} signature;

#define PARAMETERS_EACH(each, accepted)                                                            \
    for (size_t list = 0; list < MAX_PARAMETER_LISTS && (accepted)->lists[list]; list++)           \
        for (const parameter *(each) = (accepted)->lists[list]; (each)->key; (each)++)

/// The fields that were given, by key. Each is of its parameter's kind.
typedef struct arguments {
    const cJSON *at[KEY_COUNT];
} arguments;

/// Refuses unknown, repeated, missing and wrongly typed fields.
scened_status arguments_read(arguments *args, const cJSON *object, const signature *accepted,
                             scened_error *error);

/// Appends what a parameter accepts, in words.
void parameter_describe(buffer *out, const parameter *described);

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

/// The index of `text` among `choices`, or -1.
int choice_index(const char *const *choices, const char *text);

/// Reads a vector, angles, a scale or an axis. `z` completes a list of two numbers.
scened_vec3 argument_vec3(const arguments *args, request_key key, double z);
scened_quat argument_quat(const arguments *args, request_key key);

/// Points into a list of strings. Free the result, which is NULL if memory ran out.
const char **argument_texts(const arguments *args, request_key key, size_t *count);

#endif
