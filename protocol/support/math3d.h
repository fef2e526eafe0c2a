// Geometry in double precision. cglm works in floats, which cannot hold a centimetre at 6,000 km
// and drift when turns add up.
#ifndef PROTOCOL_SUPPORT_MATH3D_H
#define PROTOCOL_SUPPORT_MATH3D_H

#include <scened/types.h>

#include <float.h>
#include <math.h>

/// The linear part of a transform: where it takes the X, Y and Z axes.
typedef struct basis {
    scened_vec3 x, y, z;
} basis;

typedef struct affine {
    basis axes;
    scened_vec3 origin;
} affine;

#define QUAT_IDENTITY ((scened_quat){0, 0, 0, 1})
#define BASIS_IDENTITY ((basis){{1, 0, 0}, {0, 1, 0}, {0, 0, 1}})

/// Brings an overflow, or the NaN that one left behind, back to a finite number.
static inline double clamp_finite(double value) {
    value = value < DBL_MAX ? value : DBL_MAX;
    return value > -DBL_MAX ? value : -DBL_MAX;
}

/// Whether `value` is still finite once it is rounded to a float.
static inline bool fits_float(double value) {
    return fabs(value) < 0x1.ffffffp127;
}

// fmin() and fmax() are calls into libm, which take longer than the geometry around them.
static inline double min_of(double a, double b) {
    return a < b ? a : b;
}

static inline double max_of(double a, double b) {
    return a > b ? a : b;
}

static inline scened_vec3 vec3_add(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){a.x + b.x, a.y + b.y, a.z + b.z};
}

static inline scened_vec3 vec3_sub(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){a.x - b.x, a.y - b.y, a.z - b.z};
}

static inline scened_vec3 vec3_scale(scened_vec3 v, double factor) {
    return (scened_vec3){v.x * factor, v.y * factor, v.z * factor};
}

static inline scened_vec3 vec3_add_scaled(scened_vec3 a, scened_vec3 b, double factor) {
    return vec3_add(a, vec3_scale(b, factor));
}

/// Never gives -0, which would show in JSON.
static inline scened_vec3 vec3_negate(scened_vec3 v) {
    return (scened_vec3){0 - v.x, 0 - v.y, 0 - v.z};
}

static inline scened_vec3 vec3_multiply(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){a.x * b.x, a.y * b.y, a.z * b.z};
}

static inline scened_vec3 vec3_min(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){min_of(a.x, b.x), min_of(a.y, b.y), min_of(a.z, b.z)};
}

static inline scened_vec3 vec3_max(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){max_of(a.x, b.x), max_of(a.y, b.y), max_of(a.z, b.z)};
}

static inline scened_vec3 vec3_abs(scened_vec3 v) {
    return (scened_vec3){fabs(v.x), fabs(v.y), fabs(v.z)};
}

static inline scened_vec3 vec3_all(double value) {
    return (scened_vec3){value, value, value};
}

static inline double vec3_dot(scened_vec3 a, scened_vec3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline scened_vec3 vec3_cross(scened_vec3 a, scened_vec3 b) {
    return (scened_vec3){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline double vec3_length(scened_vec3 v) {
    return sqrt(vec3_dot(v, v));
}

static inline bool vec3_is_finite(scened_vec3 v) {
    return isfinite(v.x) && isfinite(v.y) && isfinite(v.z);
}

/// The largest of the three, without its sign. NaN counts as infinite.
static inline double vec3_reach(scened_vec3 v) {
    return vec3_is_finite(v) ? max_of(fabs(v.x), max_of(fabs(v.y), fabs(v.z))) : INFINITY;
}

/// What is left of `v` without its part along `unit`.
static inline scened_vec3 vec3_reject(scened_vec3 v, scened_vec3 unit) {
    return vec3_add_scaled(v, unit, -vec3_dot(v, unit));
}

/// Some vector of length 1 at right angles to `v`, which is not zero.
static inline scened_vec3 vec3_perpendicular(scened_vec3 v) {
    scened_vec3 across =
        fabs(v.x) > fabs(v.y) ? (scened_vec3){-v.z, 0, v.x} : (scened_vec3){0, v.z, -v.y};
    return vec3_scale(across, 1 / vec3_length(across));
}

static inline bool vec3_fits_float(scened_vec3 v) {
    return fits_float(v.x) && fits_float(v.y) && fits_float(v.z);
}

static inline bool vec3_equal(scened_vec3 a, scened_vec3 b) {
    return a.x == b.x && a.y == b.y && a.z == b.z;
}

static inline scened_vec3 vec3_from_doubles(const double v[3]) {
    return (scened_vec3){v[0], v[1], v[2]};
}

static inline scened_vec3 vec3_from_floats(const float v[3]) {
    return (scened_vec3){v[0], v[1], v[2]};
}

static inline void vec3_to_floats(scened_vec3 v, float out[3]) {
    out[0] = (float)v.x;
    out[1] = (float)v.y;
    out[2] = (float)v.z;
}

/// Scales `v` to length 1, however large or small it is. False if it is zero or not finite.
bool vec3_normalize(scened_vec3 *v);

static inline double quat_dot(scened_quat a, scened_quat b) {
    return a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
}

static inline bool quat_equal(scened_quat a, scened_quat b) {
    return a.x == b.x && a.y == b.y && a.z == b.z && a.w == b.w;
}

static inline scened_quat quat_scale(scened_quat q, double factor) {
    return (scened_quat){q.x * factor, q.y * factor, q.z * factor, q.w * factor};
}

/// The rotation that does `b` first and then `a`.
static inline scened_quat quat_multiply(scened_quat a, scened_quat b) {
    return (scened_quat){a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
                         a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
                         a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
                         a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z};
}

static inline scened_quat quat_inverse(scened_quat unit) {
    return (scened_quat){-unit.x, -unit.y, -unit.z, unit.w};
}

static inline scened_vec3 quat_apply(scened_quat unit, scened_vec3 v) {
    scened_vec3 axis = {unit.x, unit.y, unit.z}, twice = vec3_scale(vec3_cross(axis, v), 2);
    return vec3_add(vec3_add_scaled(v, twice, unit.w), vec3_cross(axis, twice));
}

/// Like vec3_normalize().
bool quat_normalize(scened_quat *q);

scened_quat quat_from_axis_angle(scened_vec3 unit_axis, double angle);

/// Euler angles are in three.js's XYZ order. At the poles, z is given as 0.
scened_quat quat_from_euler(scened_vec3 angles);
scened_vec3 quat_to_euler(scened_quat q);

/// Goes from `a` to `b` the short way round, at an even pace.
scened_quat quat_slerp(scened_quat a, scened_quat b, double fraction);

/// `axes` must be a rotation.
scened_quat quat_from_basis(const basis *axes);

basis basis_from_quat(scened_quat unit);
basis basis_compose(scened_quat unit, scened_vec3 scale);

/// Splits any axes into a unit rotation and their lengths, with a mirror put on x. Where there is
/// no shear, basis_compose() gives them back, zero scales included.
void basis_decompose(const basis *axes, scened_quat *rotation, scened_vec3 *scale);

static inline scened_vec3 basis_apply(const basis *axes, scened_vec3 v) {
    return vec3_add(vec3_add(vec3_scale(axes->x, v.x), vec3_scale(axes->y, v.y)),
                    vec3_scale(axes->z, v.z));
}

/// For a rotation, this is the inverse of basis_apply().
static inline scened_vec3 basis_apply_transposed(const basis *axes, scened_vec3 v) {
    return (scened_vec3){vec3_dot(axes->x, v), vec3_dot(axes->y, v), vec3_dot(axes->z, v)};
}

/// Half the size of the box around a transformed box whose half size is `extent`.
static inline scened_vec3 basis_apply_extent(const basis *axes, scened_vec3 extent) {
    return basis_apply(&(basis){vec3_abs(axes->x), vec3_abs(axes->y), vec3_abs(axes->z)}, extent);
}

static inline double basis_determinant(const basis *axes) {
    return vec3_dot(axes->x, vec3_cross(axes->y, axes->z));
}

basis basis_multiply(const basis *a, const basis *b);

/// False if the determinant is zero or the result is not finite.
bool basis_invert(const basis *axes, basis *inverse);

static inline scened_vec3 affine_apply(const affine *transform, scened_vec3 point) {
    return vec3_add(transform->origin, basis_apply(&transform->axes, point));
}

/// `parent * child`, clamped to finite numbers.
affine affine_multiply(const affine *parent, const affine *child);

/// The box around the eight transformed corners of `box`, clamped to finite numbers.
scened_box affine_apply_box(const affine *transform, const scened_box *box);

affine affine_from_mat4(const scened_mat4 *matrix);
scened_mat4 affine_to_mat4(const affine *transform);

#endif
