// How packed frames predict a node's next pose. The encoder and the decoder run these same steps
// on whole numbers, so that they never drift apart. docs/formats.md describes them.
#ifndef PROTOCOL_PREDICTION_H
#define PROTOCOL_PREDICTION_H

#include "protocol/frame_format.h"

#include <math.h>
#include <stdbool.h>

enum {
    SPEED_BITS = 21, ///< With the sign.
    MAX_LEVEL = 255,
};

/// How the three numbers of a position or a rotation have been changing. All zero at rest.
typedef struct trend {
    int32_t speed[3]; ///< Their last change, which is the guess for the next.
    uint32_t level;   ///< How far off recent guesses were: about 6 for each bit of a miss.
} trend;

typedef struct pose_trends {
    trend position, rotation;
} pose_trends;

static inline bool is_speed(int64_t change) {
    return change >= -(1 << (SPEED_BITS - 1)) && change < 1 << (SPEED_BITS - 1);
}

static inline unsigned bit_length(uint64_t value) {
    return 63 - (unsigned)__builtin_clzll(value << 1 | 1);
}

/// The order of the Exp-Golomb codes for its next three misses.
static inline unsigned trend_order(const trend *self) {
    return (unsigned)(((int)self->level - 3) / 6); // Division rounds the levels below 3 up to 0.
}

/// Takes the misses as the unsigned numbers that were coded.
static inline void trend_learn(trend *self, const uint32_t misses[3]) {
    self->level =
        self->level / 2 + bit_length(misses[0]) + bit_length(misses[1]) + bit_length(misses[2]);
}

/// The components in a rotation's `u32`, counted from zero.
static inline void split_rotation(uint32_t digits, int32_t parts[3]) {
    parts[0] = (int32_t)(digits % QUAT_DIGITS) - QUAT_ZERO_DIGIT;
    parts[1] = (int32_t)(digits / QUAT_DIGITS % QUAT_DIGITS) - QUAT_ZERO_DIGIT;
    parts[2] = (int32_t)(digits / QUAT_DIGITS / QUAT_DIGITS) - QUAT_ZERO_DIGIT;
}

static inline void complete_rotation(const int32_t parts[3], unsigned left_out, int32_t whole[4]) {
    double rest = 2 * QUAT_ZERO_DIGIT * QUAT_ZERO_DIGIT;
    for (unsigned k = 0; k < 3; k++) {
        whole[k + (k >= left_out)] = parts[k];
        rest -= (double)parts[k] * parts[k];
    }
    whole[left_out] = rest > 0 ? (int32_t)sqrt(rest) : 0;
}

/// Restates a rotation and its speed with another component left out, so that the guess holds.
static inline void change_left_out(int32_t parts[3], int32_t speed[3], unsigned from, unsigned to) {
    const int32_t earlier[3] = {parts[0] - speed[0], parts[1] - speed[1], parts[2] - speed[2]};
    int32_t now[4], before[4];
    complete_rotation(parts, from, now);
    complete_rotation(earlier, from, before);
    int32_t sign = now[to] < 0 ? -1 : 1;
    for (unsigned k = 0; k < 3; k++) {
        unsigned kept = k + (k >= to);
        parts[k] = sign * now[kept];
        speed[k] = sign * (now[kept] - before[kept]);
    }
}

/// Nodes tend to move in runs of ids that are equally far apart.
typedef struct id_run {
    uint64_t id;
    int64_t gap;    ///< From the id before it.
    int64_t stride; ///< The guess for the next gap: the last one that came twice in a row.
} id_run;

#define ID_RUN_START ((id_run){.stride = 1})

static inline void id_run_advance(id_run *self, int64_t gap) {
    if (gap == self->gap)
        self->stride = gap;
    self->gap = gap;
    self->id += (uint64_t)gap;
}

#endif
