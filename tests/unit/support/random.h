// Seeded random values, the same on every machine. The state is any uint64_t.
#ifndef TESTS_UNIT_SUPPORT_RANDOM_H
#define TESTS_UNIT_SUPPORT_RANDOM_H

#include "protocol/support/math3d.h"

/// The SplitMix64 generator.
static inline uint64_t random_bits(uint64_t *seed) {
    uint64_t bits = *seed += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *seed, size_t limit) {
    return (size_t)(random_bits(seed) % limit);
}

static inline double random_between(uint64_t *seed, double low, double high) {
    return low + (high - low) * (double)(random_bits(seed) >> 11) * 0x1p-53;
}

static inline scened_vec3 random_vec3(uint64_t *seed, double low, double high) {
    double x = random_between(seed, low, high), y = random_between(seed, low, high);
    return (scened_vec3){x, y, random_between(seed, low, high)};
}

static inline scened_quat random_rotation(uint64_t *seed) {
    scened_vec3 v = random_vec3(seed, -1, 1);
    scened_quat q = {v.x, v.y, v.z, random_between(seed, -1, 1)};
    return quat_normalize(&q) ? q : QUAT_IDENTITY;
}

#endif
