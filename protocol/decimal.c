#include "protocol/decimal.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PLACES = 22, ///< 10^22 is the last power of ten that a double holds exactly.
};

static const double powers[MAX_PLACES + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                              1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                              1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

#define TRIPLE(a, b, c) (0x303030 | (a) | (b) << 8 | (c) << 16)
#define TEN_TRIPLES(a, b)                                                                          \
    TRIPLE(a, b, 0), TRIPLE(a, b, 1), TRIPLE(a, b, 2), TRIPLE(a, b, 3), TRIPLE(a, b, 4),           \
        TRIPLE(a, b, 5), TRIPLE(a, b, 6), TRIPLE(a, b, 7), TRIPLE(a, b, 8), TRIPLE(a, b, 9)
#define HUNDRED_TRIPLES(a)                                                                         \
    TEN_TRIPLES(a, 0), TEN_TRIPLES(a, 1), TEN_TRIPLES(a, 2), TEN_TRIPLES(a, 3), TEN_TRIPLES(a, 4), \
        TEN_TRIPLES(a, 5), TEN_TRIPLES(a, 6), TEN_TRIPLES(a, 7), TEN_TRIPLES(a, 8),                \
        TEN_TRIPLES(a, 9)

/// The three digits of each number below 1000, a byte each and the first lowest.
static const uint32_t triples[1000] = {HUNDRED_TRIPLES(0), HUNDRED_TRIPLES(1), HUNDRED_TRIPLES(2),
                                       HUNDRED_TRIPLES(3), HUNDRED_TRIPLES(4), HUNDRED_TRIPLES(5),
                                       HUNDRED_TRIPLES(6), HUNDRED_TRIPLES(7), HUNDRED_TRIPLES(8),
                                       HUNDRED_TRIPLES(9)};

/// Writes a whole number below 1000.
static inline char *write_small(char *at, uint32_t units) {
    unsigned zeros = (unsigned)(units < 10) + (units < 100);
    uint32_t text = triples[units] >> 8 * zeros;
    memcpy(at, &text, sizeof text);
    return at + 3 - zeros;
}

/// The eight digits of a number below 10^8, one to a byte and the first lowest. It splits the
/// number in halves three times, with all the parts side by side in one register.
static inline uint64_t decimal_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x0000007F0000007F;
    uint64_t twos = high | (fours - high * 100) << 16;
    high = (twos * 103 >> 10) & 0x000F000F000F000F;
    return high | (twos - high * 10) << 8;
}

static char *write_digits(char *at, uint64_t digits, int skipped) {
    uint64_t text = (digits | 0x3030303030303030) >> 8 * skipped;
    memcpy(at, &text, sizeof text);
    return at + 8 - skipped;
}

__attribute__((noinline)) static char *write_large(char *at, uint64_t value) {
    const uint64_t block = 1000000;
    at = decimal_uint(at, value / block);
    return write_digits(at, decimal_digits((uint32_t)(value % block)), 2);
}

char *decimal_uint(char *at, uint64_t value) {
    if (value < 1000)
        return write_small(at, (uint32_t)value);
    if (__builtin_expect(value >= 1000000, 0))
        return write_large(at, value);
    at = write_small(at, (uint32_t)value / 1000);
    memcpy(at, &triples[(uint32_t)value % 1000], sizeof *triples);
    return at + 3;
}

/// write_units() without branches, for fewer than 10^8 units and 1 to 7 places.
static char *write_few_units(char *at, uint32_t units, int places) {
    uint64_t digits = decimal_digits(units);
    int whole = 8 - places, leading = __builtin_ctzll(digits | 1ULL << 8 * (whole - 1)) / 8;
    at = write_digits(at, digits, leading) - places;

    // Shifted up a byte to make room for the point, which then counts only if a digit follows.
    uint64_t fraction = digits >> 8 * whole << 8, text = fraction | 0x3030303030303000 | '.';
    memcpy(at, &text, sizeof text);
    return at + (fraction ? 8 - __builtin_clzll(fraction) / 8 : 0);
}

/// Writes `units` / 10^places, without trailing zeros.
static char *write_units(char *at, bool negative, uint64_t units, int places) {
    if (units == 0)
        return decimal_uint(at, 0);
    *at = '-';
    at += negative;
    if (units < 100000000 && places >= 1 && places <= 7)
        return write_few_units(at, (uint32_t)units, places);
    for (; places >= 4 && units % 10000 == 0; places -= 4)
        units /= 10000;
    for (; places > 0 && units % 10 == 0; places--)
        units /= 10;
    char digits[DECIMAL_ROOM];
    int count = (int)(decimal_uint(digits, units) - digits);
    int whole = count > places ? count - places : 0;
    memcpy(at, digits, (size_t)whole);
    at += whole;
    if (places == 0)
        return at;
    if (whole == 0)
        *at++ = '0';
    *at++ = '.';
    for (int i = count; i < places; i++)
        *at++ = '0';
    memcpy(at, digits + whole, (size_t)(count - whole));
    return at + count - whole;
}

char *decimal_fixed(char *at, double value, int places) {
    return write_units(at, value < 0, (uint64_t)llrint(fabs(value) * powers[places]), places);
}

/// Both are exact as doubles, so the division is the only rounding.
double decimal_value(uint64_t units, int places) {
    return (double)(int64_t)units / powers[places];
}

/// The slow way, for very large and very small numbers.
static char *write_exponential(char *at, double value, bool is_float) {
    char text[DECIMAL_ROOM];
    for (int digits = is_float ? 6 : 15; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        double read = strtod(text, NULL);
        if (is_float ? (float)read == (float)value : read == value)
            break;
    }
    // Whatever the locale puts between the digits, JSON has a point there.
    for (const char *from = text; *from; from++) {
        if (strchr("0123456789+-e", *from))
            *at++ = *from;
        else if (from > text && at[-1] != '.')
            *at++ = '.';
    }
    // Readers would take these for the exact digits of an integer.
    return fabs(value) > 0x1p53 && !strchr(text, 'e') ? mempcpy(at, ".0", 2) : at;
}

/// How many decimals give a number from 10^-12 to 10^15 its first `digits` significant ones.
static int places_for(double size, int digits) {
    int exponent = 0;
    if (size >= 1)
        while (size >= powers[exponent + 1])
            exponent++;
    else
        while (size * powers[-exponent] < 1)
            exponent--;
    return digits - 1 - exponent;
}

/// `size` times 10^places, rounded exactly. The product takes 53 + 74 bits at most.
static uint64_t exact_units(double size, int places) {
    __extension__ typedef unsigned __int128 wide;
    int exponent;
    wide product = (uint64_t)(frexp(size, &exponent) * 0x1p53);
    int first = places < 15 ? places : 15;
    product = product * (uint64_t)powers[first] * (uint64_t)powers[places - first];
    int shift = 53 - exponent;
    return (uint64_t)((product + ((wide)1 << (shift - 1))) >> shift);
}

char *decimal_double(char *at, double value) {
    double size = fabs(value);
    if (size < 1e15 && size == (double)(int64_t)size)
        return write_units(at, value < 0, (uint64_t)size, 0);
    if (!(size >= 1e-5 && size < 1e15))
        return write_exponential(at, value, false);
    // Dividing two exact doubles rounds just as reading the decimal would. 17 digits always do.
    int most = places_for(size, 17);
    for (int places = most - 2; places < most; places++) {
        uint64_t units = exact_units(size, places);
        if (units < 1ULL << 53 && (double)units / powers[places] == size)
            return write_units(at, value < 0, units, places);
    }
    return write_units(at, value < 0, exact_units(size, most), most);
}

char *decimal_float(char *at, float value) {
    double size = fabsf(value);
    if (size < 1e7 && size == (double)(int32_t)size)
        return write_units(at, value < 0, (uint64_t)size, 0);
    if (!(size >= 1e-12 && size < 1e7))
        return write_exponential(at, value, true);
    int places = places_for(size, 6);
    for (places = places < 0 ? 0 : places;; places++) {
        double units = (double)(int64_t)(size * powers[places] + 0.5);
        if ((float)(units / powers[places]) == (float)size)
            return write_units(at, value < 0, (uint64_t)units, places);
    }
}
