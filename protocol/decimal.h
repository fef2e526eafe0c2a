// Numbers as decimal text, at the speed that frames need and whatever the locale.
//
// Each function writes at `at`, adds no NUL, and returns the end of the number. It may scribble
// beyond that end, but never past DECIMAL_ROOM bytes.
#ifndef PROTOCOL_DECIMAL_H
#define PROTOCOL_DECIMAL_H

#include <math.h>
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

/// The eight digits of a number below 10^8, one to a byte and the first lowest. It splits the
/// number in halves three times, with all the parts side by side in one register.
static inline uint64_t decimal_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x0000007F0000007F;
    uint64_t twos = high | (fours - high * 100) << 16;
    high = (twos * 103 >> 10) & 0x000F000F000F000F;
    return high | (twos - high * 10) << 8;
}

/// decimal_fixed() without branches, for a value that was multiplied by 10^places and is then below
/// 10^8 - 1 in size. `places` is from 1 to 7.
static inline char *decimal_scaled(char *at, double scaled, int places) {
    const uint64_t zeros = 0x3030303030303030;
    uint32_t units = (uint32_t)(fabs(scaled) + 0.5);
    *at = '-';
    at += scaled <= -0.5;

    uint64_t digits = decimal_digits(units);
    int whole_digits = 8 - places;
    int leading = __builtin_ctzll(digits | 1ULL << 8 * (whole_digits - 1)) / 8;
    uint64_t text = (digits | zeros) >> 8 * leading;
    memcpy(at, &text, sizeof text);
    at += whole_digits - leading;

    // Shifted up a byte to make room for the point, which then counts only if a digit follows.
    uint64_t fraction = digits >> 8 * whole_digits << 8;
    text = fraction | (zeros << 8) | '.';
    memcpy(at, &text, sizeof text);
    return at + (fraction ? 8 - __builtin_clzll(fraction) / 8 : 0);
}

#endif
