// Changes that keep JSON well formed, for the targets that link this file. cJSON gives libFuzzer no
// coverage to steer by, so random bytes alone would seldom get past it.
#include "tests/fuzz/support/fuzz.h"

#include <stdbool.h>
#include <string.h>

enum {
    GLB_SIZE_AT = 8,
    GLB_JSON_SIZE_AT = 12,
    GLB_JSON_AT = 20,
};

typedef struct span {
    size_t start, end;
} span;

static const char *const numbers[] = {
    "0",     "1",     "2",      "3",     "4",          "5",          "7",
    "12",    "-1",    "0.5",    "255",   "256",        "5121",       "5126",
    "65536", "1e-30", "1e-320", "1e9",   "2147483648", "4294967295", "9007199254740991",
    "1e19",  "3e38",  "-3e38",  "1e154", "1e308",      "-1e308"};
static const char *const others[] = {"null",    "true",        "false",    "[]",
                                     "{}",      "\"\"",        "\"/\"",    "\"\\\"\"",
                                     "[0,0,0]", "\"\\u00e9\"", "[0,0,0,0]"};

static size_t pick(unsigned *seed, size_t count) {
    return count ? (size_t)rand_r(seed) % count : 0;
}

#define PICK_FROM(seed, list) (list)[pick(seed, sizeof(list) / sizeof *(list))]

static bool is_one_of(uint8_t byte, const char *marks) {
    return byte && strchr(marks, byte);
}

/// From just after a random one of `marks` to the end of the value or the member that starts there.
static span pick_span(const uint8_t *data, size_t size, const char *marks, unsigned *seed) {
    span found = {pick(seed, size), 0};
    while (found.start < size && !is_one_of(data[found.start++], marks))
        continue;
    bool is_quoted = false;
    size_t depth = 0;
    for (found.end = found.start; found.end < size; found.end++) {
        uint8_t byte = data[found.end];
        if (is_quoted && byte == '\\' && found.end + 1 < size)
            found.end++;
        else if (byte == '"')
            is_quoted = !is_quoted;
        else if (byte == '\n' || (!is_quoted && depth == 0 && is_one_of(byte, ",]}")))
            break;
        else if (!is_quoted)
            depth += (size_t)(is_one_of(byte, "[{") - is_one_of(byte, "]}"));
    }
    return found;
}

static void add_to_word(uint8_t *at, size_t amount) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    word += (uint32_t)amount;
    memcpy(at, &word, sizeof word);
}

/// Does nothing if the result would not fit. The sizes in the header of a .glb are kept true.
static size_t replace(uint8_t *data, size_t size, size_t max_size, span old, const void *text,
                      size_t text_size) {
    size_t new_size = size - (old.end - old.start) + text_size;
    if (new_size > max_size)
        return size;
    memmove(data + old.start + text_size, data + old.end, size - old.end);
    memcpy(data + old.start, text, text_size);
    if (old.start >= GLB_JSON_AT && memcmp(data, "glTF", 4) == 0) {
        add_to_word(data + GLB_SIZE_AT, new_size - size);
        add_to_word(data + GLB_JSON_SIZE_AT, new_size - size);
    }
    return new_size;
}

/// Replaces a value, drops a member, or lets libFuzzer change bytes.
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    size_t choice = pick(&seed, 8);
    span old = pick_span(data, size, choice == 0 ? "," : ":[,", &seed);
    if (choice > 5 || old.start == old.end)
        return LLVMFuzzerMutate(data, size, max_size);
    if (choice == 0)
        return replace(data, size, max_size, (span){old.start - 1, old.end}, "", 0);
    if (!is_one_of(data[old.start], "-0123456789"))
        old = pick_span(data, size, ":[", &seed);
    const char *text = choice == 1 ? PICK_FROM(&seed, others) : PICK_FROM(&seed, numbers);
    return replace(data, size, max_size, old, text, strlen(text));
}

/// Brings in a value, a member or a line of `other`.
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t max_size, unsigned seed) {
    if (size > max_size)
        return 0;
    memcpy(out, data, size);
    static const char *const kinds[] = {":", "{", "[", "\n", "\n"};
    const char *mark = PICK_FROM(&seed, kinds);
    span from = pick_span(other, other_size, mark, &seed), to = pick_span(data, size, mark, &seed);
    if (*mark != ':') {
        const char *separator = *mark == '\n' ? "\n" : ",";
        to.end = to.start;
        size = replace(out, size, max_size, to, separator, 1);
    }
    return replace(out, size, max_size, to, other + from.start, from.end - from.start);
}
