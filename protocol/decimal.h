// Numbers as decimal text, at the speed that frames need and whatever the locale.
//
// Each function writes at `at`, adds no NUL, and returns the end of the number. It may scribble
// beyond that end, but never past DECIMAL_ROOM bytes.
#ifndef PROTOCOL_DECIMAL_H
#define PROTOCOL_DECIMAL_H

#include <stdint.h>
#include <string.h>

enum {
    DECIMAL_ROOM = 48,
};

char *decimal_uint(char *at, uint64_t value);

// Each writes few digits that read back as the same finite value.
char *decimal_double(char *at, double value);
char *decimal_float(char *at, float value);

/// Writes `value` rounded to `places` decimals, at most 22. The digits must fit in 63 bits.
char *decimal_fixed(char *at, double value, int places);

// ---- The forms that frames are full of -----------------------------------------------------

/// For each number below 1000, a byte each and the first lowest: its three digits, and how many are
/// left without trailing zeros.
extern const uint32_t decimal_triples[1000];

/// Writes units / 10^5, for units below 10^6.
static inline char *decimal_units_1_5(char *at, uint32_t units) {
    uint32_t rest = units % 1000;
    uint64_t high = decimal_triples[units / 1000], low = decimal_triples[rest];
    uint64_t text = (high & 0xFF) | '.' << 8 | (high & 0xFFFF00) << 8 | low << 32;
    memcpy(at, &text, sizeof text);
    if (__builtin_expect(rest != 0, 1))
        return at + 4 + (low >> 24);
    return at + (high >> 24) + (high >> 24 > 1);
}

/// Writes a whole number below 1000.
static inline char *decimal_units_3(char *at, uint32_t units) {
    unsigned zeros = (unsigned)(units < 10) + (units < 100);
    uint32_t text = decimal_triples[units] >> 8 * zeros;
    memcpy(at, &text, sizeof text);
    return at + 3 - zeros;
}

/// Writes units / 10^4, for units below 10^7.
static inline char *decimal_units_3_4(char *at, uint32_t units) {
    uint32_t whole = units / 10000, tenths = units / 1000 - whole * 10, rest = units % 1000;
    at = decimal_units_3(at, whole);
    uint64_t low = decimal_triples[rest], text = '.' | ('0' + tenths) << 8 | low << 16;
    memcpy(at, &text, sizeof text);
    if (__builtin_expect(rest != 0, 1))
        return at + 2 + (low >> 24);
    return tenths ? at + 2 : at;
}

#endif
