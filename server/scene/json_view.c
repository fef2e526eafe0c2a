// Lets behaviors read JSON without depending on the library that parses it.
#include "protocol/json_read.h"

#include <scened/behavior.h>

static const cJSON *unwrap(const scened_json *value) {
    return (const cJSON *)value;
}

const scened_json *scened_json_get(const scened_json *object, const char *key) {
    return (const scened_json *)json_get(unwrap(object), key);
}

const scened_json *scened_json_first(const scened_json *container) {
    return container ? (const scened_json *)unwrap(container)->child : NULL;
}

const scened_json *scened_json_next(const scened_json *item) {
    return item ? (const scened_json *)unwrap(item)->next : NULL;
}

const char *scened_json_key(const scened_json *item) {
    return item ? unwrap(item)->string : NULL;
}

bool scened_json_bool(const scened_json *value, bool *out) {
    if (!cJSON_IsBool(unwrap(value)) || !out)
        return false;
    *out = cJSON_IsTrue(unwrap(value));
    return true;
}

bool scened_json_number(const scened_json *value, double *out) {
    if (!cJSON_IsNumber(unwrap(value)) || !out)
        return false;
    *out = unwrap(value)->valuedouble;
    return true;
}

bool scened_json_integer(const scened_json *value, int64_t *out) {
    return out && json_to_int64(unwrap(value), out);
}

bool scened_json_string(const scened_json *value, const char **out) {
    if (!cJSON_IsString(unwrap(value)) || !out)
        return false;
    *out = unwrap(value)->valuestring;
    return true;
}

bool scened_json_vec3(const scened_json *value, scened_vec3 *out) {
    double numbers[3] = {0};
    if (json_to_numbers(unwrap(value), numbers, 3) < 2 || !out)
        return false;
    *out = (scened_vec3){numbers[0], numbers[1], numbers[2]};
    return true;
}
