// The loops have no branches and read each number from a column of its own, so that the compiler
// can run them on several transforms at once.
#include "server/stream/quantise.h"

#include "protocol/frame_format.h"
#include "protocol/support/cpu.h"

#include <math.h>

/// The largest cosine between two axes that still counts as a right angle.
#define MAX_SHEAR 2e-4F

enum {
    LANES = 8, ///< Floats in the widest register.
};

// ---- From transforms to columns ----------------------------------------------------------------

typedef struct columns {
    float axes[3][3][QUANTISE_BATCH];
    float lengths[3][QUANTISE_BATCH];
    double origin[3][QUANTISE_BATCH];
} columns;

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));

static ALWAYS_INLINE void transpose_four(const world_transform *const *from, int axis,
                                         float to[3][QUANTISE_BATCH], size_t at) {
    float4 a = *(const float4 *)from[0]->axes[axis], b = *(const float4 *)from[1]->axes[axis];
    float4 c = *(const float4 *)from[2]->axes[axis], d = *(const float4 *)from[3]->axes[axis];
    float4 ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    float4 cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    float4 ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    float4 cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    *(float4 *)&to[0][at] = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
    *(float4 *)&to[1][at] = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
    *(float4 *)&to[2][at] = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
}

static ALWAYS_INLINE void fill_columns(const world_transform *const *from, size_t count,
                                       columns *restrict to) {
    for (size_t i = 0; i < count; i += 4) {
        for (int k = 0; k < 3; k++) {
            transpose_four(from + i, k, to->axes[k], i);
            for (size_t j = i; j < i + 4; j++)
                to->origin[k][j] = from[j]->origin[k];
        }
    }
}

// ---- One transform -----------------------------------------------------------------------------

typedef struct vector {
    float x, y, z;
} vector;

static ALWAYS_INLINE float dot(vector a, vector b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static ALWAYS_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/// Like `?:`, which the compiler would turn into a branch.
static ALWAYS_INLINE float pick(int condition, float yes, float no) {
    uint32_t mask = -(uint32_t)condition, bits = (bits_of(yes) & mask) | (bits_of(no) & ~mask);
    memcpy(&yes, &bits, sizeof yes);
    return yes;
}

/// Drops the last eight bits, where rounding noise would make a steady scale seem to change.
static ALWAYS_INLINE uint32_t rounded_scale(float scale) {
    return (bits_of(scale) + 0x80) & ~0xFFU;
}

/// Whether the product of three such lengths still fits a float.
static ALWAYS_INLINE int is_ordinary_length(float length) {
    return (fabsf(length) > 1e-12F) & (fabsf(length) < 1e12F);
}

static ALWAYS_INLINE int is_right_angle(vector a, vector b) {
    return fabsf(dot(a, b)) < MAX_SHEAR;
}

// These two round by adding a number so large that the fraction falls off the end. Unlike a cast,
// that is defined for any value.

static ALWAYS_INLINE uint32_t nearest_digit(float value) {
    return bits_of(value + (0x1p23F + QUAT_ZERO_DIGIT)) - bits_of(0x1p23F);
}

static ALWAYS_INLINE int64_t nearest_step(double value) {
    const double shifted = value + 0x1.8p52;
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    return (int64_t)(bits - 0x4338000000000000);
}

/// Finds the quaternion from its largest component, and gives that one's index.
static ALWAYS_INLINE uint32_t pack_rotation(vector x, vector y, vector z, uint32_t *packed) {
    // Each is four times the product of the two components that it is named after.
    float xx = 1 + x.x - y.y - z.z, yy = 1 - x.x + y.y - z.z;
    float zz = 1 - x.x - y.y + z.z, ww = 1 + x.x + y.y + z.z;
    float xy = x.y + y.x, xz = z.x + x.z, yz = y.z + z.y;
    float wx = y.z - z.y, wy = z.x - x.z, wz = x.y - y.x;

    int y_leads = yy > xx, w_leads = ww > zz;
    float early = pick(y_leads, yy, xx), late = pick(w_leads, ww, zz);
    int is_late = late > early;
    float factor = (float)(QUAT_ZERO_DIGIT * M_SQRT1_2) / sqrtf(pick(is_late, late, early));
    float first = pick(is_late, pick(w_leads, wx, xz), xy);
    float second = pick(is_late, pick(w_leads, wy, yz), pick(y_leads, yz, xz));
    float third = pick(is_late, wz, pick(y_leads, wy, wx));
    *packed = nearest_digit(first * factor) + QUAT_DIGITS * nearest_digit(second * factor) +
              QUAT_DIGITS * QUAT_DIGITS * nearest_digit(third * factor);
    return (uint32_t)(2 * is_late + ((is_late & w_leads) | (~is_late & y_leads)));
}

static ALWAYS_INLINE vector axis_at(const columns *in, int axis, size_t i) {
    return (vector){in->axes[axis][0][i], in->axes[axis][1][i], in->axes[axis][2][i]};
}

static ALWAYS_INLINE void take_out_length(columns *numbers, int axis, size_t i, float length) {
    for (int k = 0; k < 3; k++)
        numbers->axes[axis][k][i] *= 1 / length;
    numbers->lengths[axis][i] = length;
}

/// Leaves the axes at unit length, with any mirror moved into the length of x.
static ALWAYS_INLINE void normalise(columns *numbers, size_t i) {
    vector x = axis_at(numbers, 0, i), y = axis_at(numbers, 1, i), z = axis_at(numbers, 2, i);
    vector normal = {y.y * z.z - y.z * z.y, y.z * z.x - y.x * z.z, y.x * z.y - y.y * z.x};
    take_out_length(numbers, 0, i, copysignf(sqrtf(dot(x, x)), dot(x, normal)));
    take_out_length(numbers, 1, i, sqrtf(dot(y, y)));
    take_out_length(numbers, 2, i, sqrtf(dot(z, z)));
}

static ALWAYS_INLINE void quantise_axes(const columns *restrict in, size_t i,
                                        quantised *restrict out) {
    vector x = axis_at(in, 0, i), y = axis_at(in, 1, i), z = axis_at(in, 2, i);
    int is_rotation = is_right_angle(x, y) & is_right_angle(x, z) & is_right_angle(y, z);
    for (int k = 0; k < 3; k++) {
        is_rotation &= is_ordinary_length(in->lengths[k][i]);
        out->scale[k][i] = rounded_scale(in->lengths[k][i]);
    }
    uint32_t largest = pack_rotation(x, y, z, &out->rotation[i]), scale = out->scale[0][i];
    uint32_t is_uniform = ((scale ^ out->scale[1][i]) | (scale ^ out->scale[2][i])) == 0;
    uint32_t scale_form = SCALE_EACH - is_uniform - (is_uniform & (scale == bits_of(1)));
    uint32_t forms = (ROTATION_QUAT + largest) << ROTATION_FORM_SHIFT | scale_form
                                                                            << SCALE_FORM_SHIFT;
    const uint32_t axes_form = ROTATION_AXES << ROTATION_FORM_SHIFT;
    out->head[i] = axes_form + (uint32_t)is_rotation * (forms - axes_form);
}

static ALWAYS_INLINE void quantise_origin(const columns *restrict in, size_t i,
                                          double steps_per_unit, quantised *restrict out) {
    double x = in->origin[0][i] * steps_per_unit, y = in->origin[1][i] * steps_per_unit;
    double z = in->origin[2][i] * steps_per_unit;
    out->steps[0][i] = nearest_step(x);
    out->steps[1][i] = nearest_step(y);
    out->steps[2][i] = nearest_step(z);
    bool is_in_range = fabs(x) + fabs(y) + fabs(z) < (double)MAX_POSITION_STEPS;
    out->head[i] |= is_in_range ? POSITION_STEPS : POSITION_RAW;
}

ALSO_FOR_AVX2 static void quantise_all(const world_transform *transforms[QUANTISE_BATCH],
                                       size_t count, double steps_per_unit, quantised *result) {
    size_t padded = (count + LANES - 1) / LANES * LANES;
    for (size_t i = count; i < padded; i++)
        transforms[i] = transforms[0];
    columns numbers;
    fill_columns(transforms, padded, &numbers);
    // Short loops let the processor overlap the roots and divisions of several rounds.
    for (size_t i = 0; i < padded; i++)
        normalise(&numbers, i);
    for (size_t i = 0; i < padded; i++)
        quantise_axes(&numbers, i, result);
    for (size_t i = 0; i < padded; i++)
        quantise_origin(&numbers, i, steps_per_unit, result);
}

void quantise(const world_transform *transforms[QUANTISE_BATCH], size_t count,
              double steps_per_unit, quantised *result) {
    quantise_all(transforms, count, steps_per_unit, result);
}
