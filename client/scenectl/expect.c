#include "client/scenectl/expect.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

/// How the numbers at some place in a reply are compared.
typedef struct leeway {
    double tolerance;
    bool is_measure; ///< They are not ids or counts, even if they happen to be whole.
    bool is_users;   ///< A user chose the keys here, so they say nothing about the values.
} leeway;

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcmp(key, *keys) != 0)
        keys++;
    return *keys;
}

static bool names_measure(const char *key) {
    static const char *const measures[] = {
        "position", "rotation", "euler",           "scale",        "matrix",   "world",    "local",
        "bounds",   "point",    "normal",          "groundNormal", "distance", "velocity", "walk",
        "time",     "relative", "angularVelocity", "translation",  NULL};
    return is_among(key, measures);
}

static leeway leeway_inside(leeway outer, const char *key) {
    static const char *const users_own[] = {"props", "behaviors", "data", "state",
                                            "event", "extras",    NULL};
    leeway inner = {.tolerance = outer.tolerance,
                    .is_users = outer.is_users || is_among(key, users_own)};
    inner.is_measure = !inner.is_users && (outer.is_measure || names_measure(key));
    return inner;
}

/// Scripts write {} for "there is one" at these, which are never empty.
static bool is_never_empty(const cJSON *member, const mismatch *found) {
    static const char *const keys[] = {"error", "hit", NULL};
    return found->path.size == strlen(member->string) && is_among(member->string, keys);
}

static bool matches(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found);

static bool members_match(const cJSON *expected, const cJSON *came, leeway allowed,
                          mismatch *found) {
    size_t length = found->path.size;
    const cJSON *member;
    cJSON_ArrayForEach (member, expected) {
        buffer_append_text(&found->path, length ? "." : "");
        buffer_append_text(&found->path, member->string);
        const cJSON *value = json_get(came, member->string);
        if (!matches(member, value, leeway_inside(allowed, member->string), found))
            return false;
        if (cJSON_IsObject(member) && !member->child && value->child &&
            !is_never_empty(member, found))
            return false;
        found->path.size = length;
    }
    return true;
}

static bool items_match(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found) {
    size_t length = found->path.size;
    int64_t index = 0;
    for (expected = expected->child, came = came->child; expected && came;
         expected = expected->next, came = came->next) {
        buffer_append_char(&found->path, '[');
        json_write_int(&found->path, index++);
        buffer_append_char(&found->path, ']');
        if (!matches(expected, came, allowed, found))
            return false;
        found->path.size = length;
    }
    return true;
}

/// Large integers that differ can round to one double.
static bool has_digits(const cJSON *number, const char *digits) {
    char text[DBL_MAX_10_EXP + sizeof "-1"];
    (void)snprintf(text, sizeof text, "%.0f", number->valuedouble);
    return strcmp(json_digits(number) ? json_digits(number) : text, digits) == 0;
}

static bool numbers_match(const cJSON *expected, const cJSON *came, leeway allowed,
                          mismatch *found) {
    double a = expected->valuedouble, b = came->valuedouble;
    found->is_exact = !allowed.is_measure && a == floor(a) && b == floor(b);
    if (found->is_exact && json_digits(expected))
        return has_digits(came, json_digits(expected));
    if (found->is_exact && json_digits(came))
        return has_digits(expected, json_digits(came));
    return found->is_exact ? a == b : fabs(a - b) <= allowed.tolerance;
}

static bool matches(const cJSON *expected, const cJSON *came, leeway allowed, mismatch *found) {
    found->expected = expected;
    found->came = came;
    if (!came || came->type != expected->type)
        return false;
    if (cJSON_IsObject(expected))
        return members_match(expected, came, allowed, found);
    if (cJSON_IsArray(expected))
        return cJSON_GetArraySize(expected) == cJSON_GetArraySize(came) &&
               items_match(expected, came, allowed, found);
    if (cJSON_IsNumber(expected))
        return numbers_match(expected, came, allowed, found);
    return !cJSON_IsString(expected) || strcmp(expected->valuestring, came->valuestring) == 0;
}

bool expect_matches(const cJSON *expected, const cJSON *came, double tolerance, mismatch *found) {
    return matches(expected, came, (leeway){.tolerance = tolerance}, found);
}
