#include "server/stream/quantise.h"

#include "protocol/frame_format.h"

#include <math.h>

typedef float floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(16), aligned(4), may_alias));
typedef uint32_t uints __attribute__((vector_size(16), aligned(4), may_alias));

/// The largest cosine between two axes that still counts as a right angle.
#define MAX_SHEAR 2e-4F

/// One axis of four transforms.
typedef struct vectors {
    floats x, y, z;
} vectors;

static inline ints pick_ints(ints condition, ints yes, ints no) {
    return (condition & yes) | (~condition & no);
}

static inline floats pick(ints condition, floats yes, floats no) {
    return (floats)pick_ints(condition, (ints)yes, (ints)no);
}

static inline floats roots(floats squares) {
    floats result;
    for (int i = 0; i < QUANTISE_LANES; i++)
        result[i] = sqrtf(squares[i]);
    return result;
}

static inline floats dot(vectors a, vectors b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline vectors scaled(vectors v, floats factor) {
    return (vectors){v.x * factor, v.y * factor, v.z * factor};
}

static inline vectors load_axis(const world_transform *const from[QUANTISE_LANES], int axis) {
    floats a = *(const floats *)from[0]->axes[axis], b = *(const floats *)from[1]->axes[axis];
    floats c = *(const floats *)from[2]->axes[axis], d = *(const floats *)from[3]->axes[axis];
    floats ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    floats cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
    floats ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
    floats cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
    return (vectors){__builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5),
                     __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7),
                     __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5)};
}

/// Drops the last eight bits, where rounding noise would make a steady scale seem to change.
static inline ints rounded_scale(floats scale) {
    return (ints)(((uints)scale + 0x80) & ~0xFFU);
}

static inline ints is_ordinary_length(floats length) {
    return (length > 1e-15F) & (length < 1e15F);
}

static inline ints is_right_angle(vectors a, vectors b) {
    floats cosine = dot(a, b);
    return cosine * cosine < MAX_SHEAR * MAX_SHEAR;
}

static inline uints digit(floats component, floats factor, ints is_valid) {
    floats value = (floats)((ints)(component * factor + (QUAT_ZERO_DIGIT + 0.5F)) & is_valid);
    return (uints) __builtin_convertvector(value, ints);
}

/// Finds the quaternion from its largest component, and gives that one's index.
static inline ints pack_rotation(vectors x, vectors y, vectors z, ints is_valid, uints *packed) {
    // Each is four times the product of the two components that it is named after.
    floats xx = 1 + x.x - y.y - z.z, yy = 1 - x.x + y.y - z.z;
    floats zz = 1 - x.x - y.y + z.z, ww = 1 + x.x + y.y + z.z;
    floats xy = x.y + y.x, xz = z.x + x.z, yz = y.z + z.y;
    floats wx = y.z - z.y, wy = z.x - x.z, wz = x.y - y.x;

    ints y_leads = yy > xx, w_leads = ww > zz;
    floats early = pick(y_leads, yy, xx), late = pick(w_leads, ww, zz);
    ints is_late = late > early;
    floats factor = (float)(QUAT_ZERO_DIGIT * M_SQRT1_2) / roots(pick(is_late, late, early));
    floats first = pick(is_late, pick(w_leads, wx, xz), xy);
    floats second = pick(is_late, pick(w_leads, wy, yz), pick(y_leads, yz, xz));
    floats third = pick(is_late, wz, pick(y_leads, wy, wx));
    *packed = digit(first, factor, is_valid) + QUAT_DIGITS * digit(second, factor, is_valid) +
              QUAT_DIGITS * QUAT_DIGITS * digit(third, factor, is_valid);
    return (is_late & 2) | (pick_ints(is_late, w_leads, y_leads) & 1);
}

void quantise_axes(const world_transform *const transforms[QUANTISE_LANES],
                   quantised_axes *result) {
    vectors x = load_axis(transforms, 0), y = load_axis(transforms, 1);
    vectors z = load_axis(transforms, 2);
    floats x_length = roots(dot(x, x)), y_length = roots(dot(y, y)), z_length = roots(dot(z, z));
    ints is_valid =
        is_ordinary_length(x_length) & is_ordinary_length(y_length) & is_ordinary_length(z_length);

    y = scaled(y, 1 / y_length);
    z = scaled(z, 1 / z_length);
    vectors normal = {y.y * z.z - y.z * z.y, y.z * z.x - y.x * z.z, y.x * z.y - y.y * z.x};
    x_length = pick(dot(x, normal) < 0, -x_length, x_length);
    x = scaled(x, 1 / x_length);
    is_valid &= is_right_angle(x, y) & is_right_angle(x, z) & is_right_angle(y, z);

    ints largest = pack_rotation(x, y, z, is_valid, (uints *)result->rotation);
    ints scale[3] = {rounded_scale(x_length), rounded_scale(y_length), rounded_scale(z_length)};
    memcpy(result->scale, scale, sizeof scale);

    // A comparison gives -1 where it holds.
    ints is_uniform = (scale[0] == scale[1]) & (scale[0] == scale[2]);
    ints scale_form = SCALE_EACH + is_uniform + (is_uniform & ((floats)scale[0] == 1));
    ints forms = (ROTATION_QUAT + largest) << ROTATION_FORM_SHIFT | scale_form << SCALE_FORM_SHIFT;
    *(ints *)result->forms =
        pick_ints(is_valid, forms, (ints){0} + (ROTATION_AXES << ROTATION_FORM_SHIFT));
}
