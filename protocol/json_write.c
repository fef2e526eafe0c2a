#include "protocol/json_write.h"

#include "protocol/decimal.h"
#include "protocol/json_read.h"

#include <math.h>

static void write_escape(buffer *out, unsigned char character) {
    static const char hex[] = "0123456789abcdef";
    static const char plain[] = "\"\\\n\r\t", escaped[] = "\"\\nrt";
    const char *known = strchr(plain, character);
    if (known)
        buffer_append(out, (char[]){'\\', escaped[known - plain]}, 2);
    else
        buffer_append(out, (char[]){'\\', 'u', '0', '0', hex[character >> 4], hex[character & 15]},
                      6);
}

void json_write_string(buffer *out, const char *text) {
    if (!text) {
        buffer_append_text(out, "null");
        return;
    }
    buffer_append_char(out, '"');
    for (;;) {
        const char *run = text;
        while ((unsigned char)*text >= ' ' && *text != '"' && *text != '\\')
            text++;
        buffer_append(out, run, (size_t)(text - run));
        if (!*text)
            break;
        write_escape(out, (unsigned char)*text++);
    }
    buffer_append_char(out, '"');
}

void json_write_member(buffer *out, const char *key) {
    json_write_separator(out);
    json_write_string(out, key);
    buffer_append_char(out, ':');
}

void json_write_int(buffer *out, int64_t value) {
    char *at = buffer_reserve(out, DECIMAL_ROOM);
    if (!at)
        return;
    if (value < 0)
        *at++ = '-';
    buffer_commit(out, decimal_uint(at, value < 0 ? -(uint64_t)value : (uint64_t)value));
}

void json_write_id(buffer *out, uint64_t id) {
    if (id)
        json_write_int(out, (int64_t)id);
    else
        buffer_append_text(out, "null");
}

void json_write_double(buffer *out, double value) {
    char *at = buffer_reserve(out, DECIMAL_ROOM);
    if (at)
        buffer_commit(out, decimal_double(at, value));
}

void json_write_float(buffer *out, float value) {
    char *at = buffer_reserve(out, DECIMAL_ROOM);
    if (at)
        buffer_commit(out, decimal_float(at, value));
}

void json_write_ids(buffer *out, const uint64_t *ids, size_t count) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        json_write_separator(out);
        json_write_id(out, ids[i]);
    }
    buffer_append_char(out, ']');
}

void json_write_doubles(buffer *out, const double *values, size_t count) {
    buffer_append_char(out, '[');
    for (size_t i = 0; i < count; i++) {
        json_write_separator(out);
        json_write_double(out, values[i]);
    }
    buffer_append_char(out, ']');
}

static void write_container(buffer *out, const cJSON *container) {
    bool is_object = cJSON_IsObject(container);
    buffer_append_char(out, is_object ? '{' : '[');
    for (const cJSON *item = container->child; item; item = item->next) {
        if (is_object)
            json_write_member(out, item->string);
        else
            json_write_separator(out);
        json_write_value(out, item);
    }
    buffer_append_char(out, is_object ? '}' : ']');
}

void json_write_value(buffer *out, const cJSON *value) {
    if (json_digits(value))
        buffer_append_text(out, json_digits(value));
    else if (cJSON_IsNumber(value) && isinf(value->valuedouble))
        buffer_append_text(out, value->valuedouble < 0 ? "-1e999" : "1e999");
    else if (cJSON_IsNumber(value) && !isnan(value->valuedouble))
        json_write_double(out, value->valuedouble);
    else if (cJSON_IsString(value))
        json_write_string(out, value->valuestring);
    else if (cJSON_IsBool(value))
        json_write_bool(out, cJSON_IsTrue(value));
    else if (cJSON_IsArray(value) || cJSON_IsObject(value))
        write_container(out, value);
    else
        buffer_append_text(out, "null");
}
