#include "server/assets/json_text.h"

#include "protocol/support/error.h"

#include <stdlib.h>
#include <unistr.h>

typedef struct text_place {
    size_t line, column;
} text_place;

/// Columns count characters, as editors do.
static text_place place_of(byte_span text, size_t offset) {
    text_place place = {1, 1};
    for (size_t i = 0; i < offset && i < text.size; i++) {
        char c = text.data[i];
        if (c == '\n' || (c == '\r' && (i + 1 == text.size || text.data[i + 1] != '\n')))
            place = (text_place){place.line + 1, 1};
        else
            place.column += (c & 0xC0) != 0x80;
    }
    return place;
}

void json_text_locate(byte_span text, scened_error *error) {
    const char *marker = " at byte ", *found = strstr(error->message, marker);
    if (!found)
        return;
    text_place place = place_of(text, strtoull(found + strlen(marker), NULL, 10) - 1);
    error_add_context(error, "line %zu, column %zu", place.line, place.column);
}

// ---- Characters --------------------------------------------------------------------------------

enum {
    ESCAPE_SIZE = 6,
};

/// The number in the \u escape at `at`, or -1 if there is none.
static long escape_at(byte_span text, size_t at) {
    char digits[5] = {0};
    if (text.size - at < ESCAPE_SIZE || memcmp(text.data + at, "\\u", 2) != 0)
        return -1;
    memcpy(digits, text.data + at + 2, 4);
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? strtol(digits, NULL, 16) : -1;
}

/// Gives the size of the character or the escape at `at`, and whether a C string can hold it.
static size_t measure_character(byte_span text, size_t at, bool *is_sound) {
    long unit = escape_at(text, at);
    if (unit >= 0) {
        bool is_pair = unit >> 10 == 0x36 && escape_at(text, at + ESCAPE_SIZE) / 0x400 == 0x37;
        *is_sound = is_pair || (unit != 0 && unit >> 11 != 0x1B);
        return is_pair ? 2 * ESCAPE_SIZE : ESCAPE_SIZE;
    }
    ucs4_t character;
    int size = u8_mbtoucr(&character, (const uint8_t *)text.data + at, text.size - at);
    *is_sound = size > 0;
    if (text.size - at >= 2 && memcmp(text.data + at, "\\\\", 2) == 0)
        return 2;
    return size > 0 ? (size_t)size : 1;
}

bool json_text_mend(byte_span text, buffer *mended, warning_list *warnings) {
    size_t copied = 0;
    for (size_t at = 0, size; at < text.size; at += size) {
        bool is_sound;
        size = measure_character(text, at, &is_sound);
        if (is_sound)
            continue;
        if (copied == 0)
            warnings_add(warnings, "line %zu: %s, so it and any others like it are read as U+FFFD",
                         place_of(text, at).line,
                         size == 1 ? "a byte is not UTF-8" : "a \\u escape is no character");
        buffer_append(mended, text.data + copied, at - copied);
        buffer_append_text(mended, "\xEF\xBF\xBD");
        copied = at + size;
    }
    if (copied > 0)
        buffer_append(mended, text.data + copied, text.size - copied);
    return copied > 0;
}

// ---- Repeated keys -----------------------------------------------------------------------------

typedef struct member {
    cJSON *value;
    size_t order;
} member;

typedef struct key_search {
    cJSON *root;
    ARRAY(member) members;
    warning_list *warnings;
} key_search;

static int compare_members(const void *first, const void *second) {
    const member *a = first, *b = second;
    int order = strcmp(a->value->string, b->value->string);
    return order ? order : (a->order > b->order) - (a->order < b->order);
}

/// Most objects have a few keys that differ in their first letters, and need no sorting.
static bool may_have_repeats(const cJSON *object) {
    uint64_t seen = 0;
    for (const cJSON *each = object->child; each; each = each->next) {
        const unsigned char *key = (const unsigned char *)each->string;
        uint64_t bit = (uint64_t)1 << (key[0] ? key[0] + 7 * key[1] : 0) % 64;
        if (seen & bit)
            return true;
        seen |= bit;
    }
    return false;
}

static bool drop_repeats_of(key_search *self, cJSON *object) {
    self->members.count = 0;
    for (cJSON *each = object->child; each; each = each->next) {
        member listed = {each, self->members.count};
        if (!ARRAY_PUSH(self->members, listed))
            return false;
    }
    member *members = self->members.items;
    if (self->members.count > 1)
        qsort(members, self->members.count, sizeof *members, compare_members);
    for (size_t i = 1; i < self->members.count; i++) {
        cJSON *earlier = members[i - 1].value;
        if (strcmp(earlier->string, members[i].value->string) != 0)
            continue;
        warnings_add(self->warnings, "an object repeats the key \"%.64s\", and its last one counts",
                     earlier->string);
        // As a sibling of the root it is freed with that, whether or not they are in an arena.
        cJSON_DetachItemViaPointer(object, earlier)->next = self->root->next;
        self->root->next = earlier;
    }
    return true;
}

static bool drop_repeats_under(key_search *self, cJSON *value) {
    if (cJSON_IsObject(value) && may_have_repeats(value) && !drop_repeats_of(self, value))
        return false;
    for (cJSON *each = value->child; each; each = each->next)
        if (each->child && !drop_repeats_under(self, each))
            return false;
    return true;
}

bool json_text_drop_repeats(cJSON *root, warning_list *warnings) {
    key_search search = {.root = root, .warnings = warnings};
    bool is_done = drop_repeats_under(&search, root);
    free(search.members.items);
    return is_done;
}
