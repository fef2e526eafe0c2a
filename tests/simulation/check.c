#include "tests/simulation/check.h"

#include <math.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>

static struct {
    uint64_t seed;
    bool is_verbose;
    size_t count;
    char lines[12][600];
} story;

void trace_begin(uint64_t seed, bool is_verbose) {
    story.seed = seed;
    story.is_verbose = is_verbose;
    story.count = 0;
}

void trace(size_t connection, char direction, const char *text, size_t size) {
    char *line = story.lines[story.count++ % LENGTH(story.lines)];
    size_t room = sizeof *story.lines - 4, kept = size < room ? size : room;
    line[0] = (char)('A' + connection);
    line[1] = direction;
    line[2] = ' ';
    *(char *)mempcpy(line + 3, text, kept) = '\0';
    if (story.is_verbose)
        printf("%.3s%.*s\n", line, (int)size, text);
}

void trace_event(const char *what) {
    (void)snprintf(story.lines[story.count++ % LENGTH(story.lines)], sizeof *story.lines, "-- %s",
                   what);
    if (story.is_verbose)
        printf("-- %s\n", what);
}

void fail(const char *file, int line, const char *format, ...) {
    size_t shown = story.count < LENGTH(story.lines) ? story.count : LENGTH(story.lines);
    for (size_t i = story.count - shown; i < story.count && !story.is_verbose; i++)
        puts(story.lines[i % LENGTH(story.lines)]);
    printf("FAILED at %s:%d: ", strrchr(file, '/') + 1, line);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    printf("\nReplay it with: simulation --seed %" PRIu64 " --commands 1 --trace\n", story.seed);
    (void)fflush(stdout);
    _Exit(1);
}

void append(buffer *out, const char *format, ...) {
    enum {
        ROOM = 1024
    };
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(buffer_reserve(out, ROOM), ROOM, format, arguments);
    va_end(arguments);
    CHECK(size < ROOM, "the text is too long");
    out->size += (size_t)size;
}

// ---- Reading -----------------------------------------------------------------------------------

const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

double number_or(const cJSON *object, const char *key, double fallback) {
    const cJSON *value = member(object, key);
    return cJSON_IsNumber(value) ? value->valuedouble : fallback;
}

const char *text_or(const cJSON *object, const char *key, const char *fallback) {
    const cJSON *value = member(object, key);
    return cJSON_IsString(value) ? value->valuestring : fallback;
}

bool flag_or(const cJSON *object, const char *key, bool fallback) {
    const cJSON *value = member(object, key);
    return cJSON_IsBool(value) ? cJSON_IsTrue(value) : fallback;
}

bool says(const cJSON *object, const char *key, const char *text) {
    const char *found = text_or(object, key, NULL);
    return found && strcmp(found, text) == 0;
}

bool lists_text(const cJSON *list, const char *text) {
    const cJSON *item;
    cJSON_ArrayForEach (item, list)
        if (strcmp(item->valuestring, text) == 0)
            return true;
    return false;
}

bool lists_number(const cJSON *list, uint64_t number) {
    const cJSON *item;
    cJSON_ArrayForEach (item, list)
        if (item->valuedouble == (double)number)
            return true;
    return false;
}

size_t length_of(const cJSON *list) {
    return (size_t)cJSON_GetArraySize(list);
}

void fill_numbers(const cJSON *value, double *numbers, size_t count) {
    const cJSON *item = value ? value->child : NULL;
    for (size_t i = 0; i < count; i++, item = item ? item->next : NULL)
        if (item || cJSON_IsNumber(value))
            numbers[i] = (item ? item : value)->valuedouble;
}

// ---- Values that last --------------------------------------------------------------------------

typedef struct kept {
    char *text;
    cJSON *value;
} kept;

static void *values;

static int compare_kept(const void *a, const void *b) {
    return strcmp(((const kept *)a)->text, ((const kept *)b)->text);
}

const cJSON *keep_json(const char *text) {
    kept **found = tfind(&(kept){.text = (char *)text}, &values, compare_kept);
    if (found)
        return (*found)->value;
    kept *made = malloc(sizeof *made);
    *made = (kept){strdup(text), cJSON_Parse(text)};
    CHECK(made->value && tsearch(made, &values, compare_kept), "not JSON: %s", text);
    return made->value;
}

const cJSON *keep_value(const cJSON *value) {
    char *text = cJSON_PrintUnformatted(value);
    const cJSON *copy = keep_json(text);
    free(text);
    return copy;
}

static void free_kept(void *unwanted) {
    free(((kept *)unwanted)->text);
    cJSON_Delete(((kept *)unwanted)->value);
    free(unwanted);
}

void forget_values(void) {
    tdestroy(values, free_kept);
    values = NULL;
}

// ---- Comparing ---------------------------------------------------------------------------------

void expect_value(const cJSON *object, const char *key, const cJSON *wanted) {
    const cJSON *found = member(object, key);
    CHECK(wanted ? cJSON_Compare(found, wanted, true) : !found,
          "\"%s\" is %.200s, not %.200s, in %.200s", key,
          found ? cJSON_PrintUnformatted(found) : "absent",
          wanted ? cJSON_PrintUnformatted(wanted) : "absent", cJSON_PrintUnformatted(object));
}

void expect_number(const cJSON *object, const char *key, uint64_t wanted) {
    expect_value(object, key, &(cJSON){.type = cJSON_Number, .valuedouble = (double)wanted});
}

void expect_flag(const cJSON *object, const char *key, bool wanted) {
    expect_value(object, key, &(cJSON){.type = wanted ? cJSON_True : cJSON_False});
}

void expect_id(const cJSON *object, const char *key, uint64_t wanted) {
    expect_value(
        object, key,
        &(cJSON){.type = wanted ? cJSON_Number : cJSON_NULL, .valuedouble = (double)wanted});
}

void expect_text(const cJSON *object, const char *key, const char *wanted) {
    expect_value(
        object, key,
        &(cJSON){.type = wanted ? cJSON_String : cJSON_NULL, .valuestring = (char *)wanted});
}

void expect_close(const char *what, uint64_t node, const double *found, const double *wanted,
                  size_t count, double tolerance) {
    for (size_t i = 0; i < count; i++)
        CHECK(isfinite(found[i]) && !(fabs(found[i] - wanted[i]) > tolerance),
              "number %zu of the %s of node %" PRIu64 " is %.9g, not %.9g within %g", i, what, node,
              found[i], wanted[i], tolerance);
}
