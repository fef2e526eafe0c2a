#include "protocol/json_read.h"

#include "protocol/support/error.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

/// cJSON ends a string at \u0000, and reads a \u with bad digits as that too.
static scened_status check_escapes(const char *text, size_t size, scened_error *error) {
    scened_status status = SCENED_OK;
    const char *end = text + size;
    for (const char *at = text; at < end && (at = memchr(at, '\\', (size_t)(end - at))); at += 2) {
        if (end - at < 6)
            break;
        if (at[1] != 'u')
            continue;
        size_t column = (size_t)(at - text) + 1;
        for (int i = 2; i < 6; i++)
            if (!isxdigit((unsigned char)at[i]))
                return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: bad \\u escape at byte %zu",
                            column);
        if (status == SCENED_OK && memcmp(at + 2, "0000", 4) == 0)
            status = FAIL(error, SCENED_INVALID_ARGUMENT,
                          "a string holds a NUL character (\\u0000) at byte %zu", column);
    }
    return status;
}

/// How many brackets are open at `stop`.
static size_t nesting_at(const char *text, const char *stop) {
    size_t depth = 0;
    bool in_string = false;
    for (const char *at = text; at < stop; at++) {
        if (in_string && *at == '\\')
            at++;
        else if (*at == '"')
            in_string = !in_string;
        else if (!in_string && (*at == '[' || *at == '{'))
            depth++;
        else if (!in_string && depth > 0 && (*at == ']' || *at == '}'))
            depth--;
    }
    return depth;
}

static scened_status explain_syntax(const char *text, size_t size, const char *stop,
                                    scened_error *error) {
    if (nesting_at(text, stop) >= CJSON_NESTING_LIMIT)
        return FAIL(error, SCENED_LIMIT, "the JSON nests deeper than %d levels",
                    CJSON_NESTING_LIMIT);
    size_t offset = (size_t)(stop - text), rest = size - offset;
    return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON at byte %zu of %zu, near '%.*s'",
                offset + 1, size, (int)(rest < 24 ? rest : 24), stop);
}

static bool is_json_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

// These two work in bytes and sums, because GCC then vectorises them.

static inline unsigned char is_digit(char c) {
    return (unsigned char)(c - '0') < 10;
}

/// Whether a number goes wrong at `c`, as in 01, 1. or -.5.
static inline unsigned char is_loose_number(char before, char c, char after) {
    unsigned char is_first =
        (unsigned char)((before == ':') + (before == ',') + (before == '[') + (before == '-'));
    unsigned char is_point = c == '.', is_zero = c == '0',
                  follows_space = (unsigned char)before <= ' ';
    return (is_point & ((is_digit(before) & is_digit(after)) ^ 1)) |
           (is_zero & (is_first | follows_space) & is_digit(after));
}

/// An exponent may have leading zeros, as in 1e-07.
static bool starts_exponent(const char *text, size_t at) {
    return at >= 2 && text[at - 1] == '-' && (text[at - 2] == 'e' || text[at - 2] == 'E');
}

/// This loop is vectorised, so it is many times faster than the checks that it mostly saves.
static bool is_plain(const char *text, size_t size) {
    unsigned char doubts = ((signed char)text[0] < ' ') | ((signed char)text[size - 1] < ' ');
    for (size_t i = 2; i < size; i++)
        doubts |=
            ((signed char)text[i - 1] < ' ') | is_loose_number(text[i - 2], text[i - 1], text[i]);
    return !doubts;
}

/// cJSON lets bad UTF-8, control characters and some malformed numbers through.
static scened_status check_characters(const char *text, size_t size, scened_error *error) {
    const char *bad = (const char *)u8_check((const uint8_t *)text, size);
    if (bad)
        return FAIL(error, SCENED_PARSE_ERROR, "not valid UTF-8 at byte %zu (0x%02X)",
                    (size_t)(bad - text) + 1, (unsigned char)*bad);
    bool in_string = false, is_escaped = false;
    for (size_t i = 0; i < size; i++) {
        char c = text[i];
        if (c == '\0')
            return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: a NUL at byte %zu", i + 1);
        if ((unsigned char)c < ' ' && (in_string || !is_json_space(c)))
            return FAIL(error, SCENED_PARSE_ERROR,
                        "not valid JSON: a control character at byte %zu; in a string, write it "
                        "as \\u%04X",
                        i + 1, (unsigned)c);
        if (!in_string && (c == '.' || c == '0') && i > 0 && i + 1 < size &&
            is_loose_number(text[i - 1], c, text[i + 1]) && !starts_exponent(text, i))
            return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: a malformed number at byte %zu",
                        i + 1);
        in_string ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
    }
    return SCENED_OK;
}

static bool is_large(const cJSON *value) {
    return value->type == cJSON_Number && fabs(value->valuedouble) >= (double)JSON_ID_LIMIT;
}

static bool has_large_number(const cJSON *value) {
    for (; value; value = value->next)
        if (value->child ? has_large_number(value->child) : is_large(value))
            return true;
    return false;
}

bool json_keep_digits(cJSON *number, const char *text, size_t size) {
    if (!is_large(number) || !isfinite(number->valuedouble))
        return true;
    for (size_t i = 1; i < size; i++)
        if (!is_digit(text[i]))
            return true;
    size_t skipped = *text == '+';
    if (!(number->valuestring = cJSON_malloc(size + 1)))
        return false;
    *(char *)mempcpy(number->valuestring, text + skipped, size - skipped) = '\0';
    return true;
}

/// Goes through the values and the valid text that they were read from side by side.
static bool keep_all_digits(cJSON *value, const char **at, const char *end) {
    for (; value; value = value->next) {
        if (!keep_all_digits(value->child, at, end))
            return false;
        if (value->type != cJSON_Number)
            continue;
        const char *start = *at;
        for (bool in_string = false; in_string || !(is_digit(*start) || *start == '-'); start++) {
            in_string ^= *start == '"';
            start += *start == '\\';
        }
        for (*at = start; *at < end && (is_digit(**at) || strchr("+-.eE", **at));)
            ++*at;
        if (!json_keep_digits(value, start, (size_t)(*at - start)))
            return false;
    }
    return true;
}

scened_status json_parse(const char *text, size_t size, cJSON **value, scened_error *error) {
    *value = NULL;
    if (size == 0)
        return FAIL(error, SCENED_PARSE_ERROR, "not valid JSON: it is empty");
    if (!is_plain(text, size))
        TRY(check_characters(text, size, error));

    const char *stop = text, *end = text + size;
    errno = 0; // cJSON reports a lack of memory just as it does bad syntax.
    cJSON *parsed = cJSON_ParseWithLengthOpts(text, size, &stop, false);
    if (!parsed)
        return errno == ENOMEM ? FAIL_MEMORY(error) : explain_syntax(text, size, stop, error);
    while (stop < end && is_json_space(*stop))
        stop++;
    scened_status status =
        stop < end ? FAIL(error, SCENED_PARSE_ERROR, "not one JSON value: more text at byte %zu",
                          (size_t)(stop - text) + 1)
                   : check_escapes(text, size, error);
    if (status != SCENED_PARSE_ERROR && has_large_number(parsed) &&
        !keep_all_digits(parsed, &text, end))
        status = FAIL_MEMORY(error);
    if (status == SCENED_PARSE_ERROR || status == SCENED_LIMIT)
        cJSON_Delete(parsed);
    else
        *value = parsed;
    return status;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static scened_status check_unique_keys(const cJSON *object, scened_error *error) {
    size_t count = (size_t)cJSON_GetArraySize(object);
    if (count < 2)
        return SCENED_OK;
    const char **keys = malloc(count * sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(error);
    const cJSON *member = object->child;
    for (size_t i = 0; i < count; i++, member = member->next)
        keys[i] = member->string;
    qsort(keys, count, sizeof *keys, compare_keys);
    scened_status status = SCENED_OK;
    for (size_t i = 1; i < count && status == SCENED_OK; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            status = FAIL(error, SCENED_INVALID_ARGUMENT, "key \"%.64s\" is repeated", keys[i]);
    free(keys);
    return status;
}

static scened_status check_value(const cJSON *value, const char *key, int depth,
                                 scened_error *error) {
    if (cJSON_IsNumber(value) && !isfinite(value->valuedouble))
        return key ? FAIL(error, SCENED_INVALID_ARGUMENT, "the number at \"%.64s\" is not finite",
                          key)
                   : FAIL(error, SCENED_INVALID_ARGUMENT, "a number is not finite");
    if (depth == JSON_MAX_VALUE_DEPTH && (cJSON_IsArray(value) || cJSON_IsObject(value)))
        return FAIL(error, SCENED_LIMIT, "the value nests deeper than %d levels",
                    JSON_MAX_VALUE_DEPTH);
    if (cJSON_IsObject(value))
        TRY(check_unique_keys(value, error));
    for (const cJSON *item = value->child; item; item = item->next)
        TRY(check_value(item, item->string ? item->string : key, depth + 1, error));
    return SCENED_OK;
}

scened_status json_check_value(const cJSON *value, scened_error *error) {
    return check_value(value, NULL, 0, error);
}

scened_status json_parse_value(const char *text, cJSON **value, scened_error *error) {
    scened_status status = json_parse(text, strlen(text), value, error);
    if (status == SCENED_OK)
        status = json_check_value(*value, error);
    if (status != SCENED_OK) {
        cJSON_Delete(*value);
        *value = NULL;
    }
    return status;
}

bool json_to_uint(const cJSON *value, uint64_t max, uint64_t *out) {
    if (!value || value->type != cJSON_Number)
        return false;
    double number = value->valuedouble;
    if (!(number >= 0 && number <= (double)max) || (double)(int64_t)number != number)
        return false;
    *out = (uint64_t)number;
    return true;
}

bool json_to_int64(const cJSON *value, int64_t *out) {
    if (json_digits(value)) {
        errno = 0;
        long long read = strtoll(json_digits(value), NULL, 10);
        *out = errno ? *out : read;
        return errno == 0;
    }
    double number = cJSON_IsNumber(value) ? value->valuedouble : NAN;
    if (!(fabs(number) <= 0x1p53) || number != floor(number))
        return false;
    *out = (int64_t)number;
    return true;
}

int json_to_numbers(const cJSON *value, double *out, int max) {
    if (!value || value->type != cJSON_Array)
        return -1;
    int count = 0;
    for (const cJSON *item = value->child; item; item = item->next) {
        if (count == max || item->type != cJSON_Number || !isfinite(item->valuedouble))
            return -1;
        out[count++] = item->valuedouble;
    }
    return count;
}

const char *json_kind(const cJSON *value) {
    if (cJSON_IsBool(value))
        return "a boolean";
    if (cJSON_IsNumber(value))
        return "a number";
    if (cJSON_IsString(value))
        return "a string";
    if (cJSON_IsArray(value))
        return "a list";
    return cJSON_IsObject(value) ? "an object" : "null";
}
