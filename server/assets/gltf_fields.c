// Reads single fields of a glTF file, and says what is wrong with them.
#include "server/assets/gltf.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/// Far above any file, and so far below SIZE_MAX that a size times a stride cannot overflow.
#define MAX_SIZE ((uint64_t)1 << 48)

const cJSON *gltf_field(const cJSON *object, const char *key) {
    const cJSON *value = json_get(object, key);
    return cJSON_IsNull(value) ? NULL : value;
}

static scened_status refuse(const cJSON *value, const char *key, const char *wanted,
                            scened_error *error) {
    if (cJSON_IsNumber(value))
        return GLTF_FAIL(error, "\"%.64s\" must be %s, not %.15g", key, wanted, value->valuedouble);
    return GLTF_FAIL(error, "\"%.64s\" must be %s, not %s", key, wanted, json_kind(value));
}

scened_status gltf_require(const cJSON *object, const char *key, scened_error *error) {
    return gltf_field(object, key) ? SCENED_OK : GLTF_FAIL(error, "\"%s\" is missing", key);
}

scened_status gltf_read_text(const cJSON *object, const char *key, const char **text,
                             scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    if (value && !cJSON_IsString(value))
        return refuse(value, key, "a string", error);
    *text = value ? value->valuestring : *text;
    return SCENED_OK;
}

scened_status gltf_read_size(const cJSON *object, const char *key, size_t *size,
                             scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    uint64_t whole = *size;
    if (value && !json_to_uint(value, MAX_SIZE, &whole))
        return refuse(value, key, "a whole number from 0 to 2^48", error);
    *size = whole;
    return SCENED_OK;
}

scened_status gltf_read_number(const cJSON *object, const char *key, double *number,
                               scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    if (value && !(cJSON_IsNumber(value) && isfinite(value->valuedouble)))
        return refuse(value, key, "a finite number", error);
    *number = value ? value->valuedouble : *number;
    return SCENED_OK;
}

scened_status gltf_read_numbers(const cJSON *object, const char *key, double *numbers, int count,
                                bool *is_odd, scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    if (!value)
        return SCENED_OK;
    const cJSON *each = cJSON_IsArray(value) ? value->child : NULL;
    int found = 0;
    for (; each && found < count; each = each->next) {
        if (!cJSON_IsNull(each) && !(cJSON_IsNumber(each) && isfinite(each->valuedouble)))
            break;
        *is_odd |= cJSON_IsNull(each);
        numbers[found++] = cJSON_IsNull(each) ? 0 : each->valuedouble;
    }
    if (found < count && (!cJSON_IsArray(value) || value->child))
        return GLTF_FAIL(error, "\"%s\" must be a list of %d finite numbers", key, count);
    *is_odd |= each || found == 0;
    return SCENED_OK;
}

scened_status gltf_read_first(const cJSON *object, const char *key, const cJSON **first,
                              scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    *first = value ? value->child : NULL;
    return !value || cJSON_IsArray(value) ? SCENED_OK : refuse(value, key, "a list", error);
}

scened_status gltf_read_list(const cJSON *object, const char *key, gltf_list *list,
                             scened_error *error) {
    const cJSON *item;
    *list = (gltf_list){0};
    TRY(gltf_read_first(object, key, &item, error));
    size_t count = (size_t)cJSON_GetArraySize(gltf_field(object, key));
    if (!(list->items = calloc(count + 1, sizeof(const cJSON *))))
        return FAIL_MEMORY(error);
    for (; item; item = item->next)
        list->items[list->count++] = item;
    return SCENED_OK;
}

uint32_t gltf_index_in(const cJSON *value) {
    const char *text = cJSON_GetStringValue(value);
    uint64_t whole = GLTF_NONE;
    if (text && *text && !text[strspn(text, "0123456789")])
        whole = strtoull(text, NULL, 10);
    else
        json_to_uint(value, GLTF_NONE, &whole);
    return whole < GLTF_NONE ? (uint32_t)whole : GLTF_NONE;
}

scened_status gltf_check_index(gltf *self, const cJSON *value, const char *key,
                               gltf_section section, uint32_t *index, scened_error *error) {
    uint32_t read = gltf_index_in(value);
    if (read == GLTF_NONE)
        return refuse(value, key, "an index", error);
    if (read >= self->lists[section].count)
        return GLTF_FAIL(error, "\"%.64s\" refers to %s[%" PRIu32 "], but the file has %" PRIu32,
                         key, gltf_section_names[section], read, self->lists[section].count);
    if (cJSON_IsString(value))
        warnings_add(self->from->warnings, "\"%.64s\" gives an index as a string", key);
    TRY(gltf_check_item(self, section, read, error));
    *index = read;
    return SCENED_OK;
}

scened_status gltf_read_index(gltf *self, const cJSON *object, const char *key,
                              gltf_section section, uint32_t *index, scened_error *error) {
    const cJSON *value = gltf_field(object, key);
    *index = GLTF_NONE;
    return value ? gltf_check_index(self, value, key, section, index, error) : SCENED_OK;
}
