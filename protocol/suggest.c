#include "protocol/suggest.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_WORD = 32,
};

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/// The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`.
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size) {
    uint8_t costs[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_size; i++) {
        for (size_t j = 0; j <= b_size; j++) {
            size_t cost = i + j;
            if (i > 0 && j > 0)
                cost = smaller(smaller(costs[i - 1][j], costs[i][j - 1]) + 1,
                               costs[i - 1][j - 1] + (same_letter(a[i - 1], b[j - 1]) ? 0U : 1U));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                cost = smaller(cost, costs[i - 2][j - 2] + 1U);
            costs[i][j] = (uint8_t)cost;
        }
    }
    return costs[a_size][b_size];
}

void suggestion_consider(suggestion *guess, const char *known) {
    size_t typed_size = strnlen(guess->typed, LONGEST_WORD + 1), known_size = strlen(known);
    if (typed_size > LONGEST_WORD || known_size > LONGEST_WORD)
        return;
    size_t distance = edit_distance(guess->typed, typed_size, known, known_size);
    bool is_close = distance <= (known_size + 1) / 3 ||
                    (typed_size >= 3 && strncasecmp(guess->typed, known, typed_size) == 0);
    if (is_close && (!guess->best || distance < guess->distance)) {
        guess->best = known;
        guess->distance = distance;
    }
}

scened_status suggestion_fail(const suggestion *guess, scened_error *error, scened_status code,
                              const char *kind, const char *advice) {
    if (guess->best)
        return scened_fail(error, code, "unknown %s \"%.64s\"; did you mean \"%s\"?", kind,
                           guess->typed, guess->best);
    return scened_fail(error, code, "unknown %s \"%.64s\"; %s", kind, guess->typed, advice);
}
