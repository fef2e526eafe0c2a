// Numbers as decimal text, at the speed that frames need and whatever the locale.
//
// Each function writes at `at`, adds no NUL, and returns the end of the number. It may scribble
// beyond that end, but never past DECIMAL_ROOM bytes.
#ifndef PROTOCOL_DECIMAL_H
#define PROTOCOL_DECIMAL_H

#include <stdint.h>

enum {
    DECIMAL_ROOM = 48,
};

char *decimal_uint(char *at, uint64_t value);

// Each writes few digits that read back as the same finite value.
char *decimal_double(char *at, double value);
char *decimal_float(char *at, float value);

/// Writes `value` rounded to `places` decimals, at most 22. The digits must fit in 63 bits.
char *decimal_fixed(char *at, double value, int places);

/// The double nearest to `units` / 10^places, for units below 2^53 and at most 22 places.
double decimal_value(uint64_t units, int places);

#endif
