// This is in doubles, though a frame's rotations are coarser: in local space, a parent's rotation
// moves children that may be far away, and the TypeScript replica must show the same poses.
#include "protocol/support/blend.h"

#include <assert.h>

static scened_vec3 without_part_along(scened_vec3 v, scened_vec3 direction) {
    if (!vec3_normalize(&direction))
        return v;
    return vec3_reject(v, direction);
}

static void split(const basis *axes, scened_quat *rotation, basis *stretch) {
    // Squared up first, so that a sheared node that only turns has the same stretch at both ends.
    basis square = {.x = axes->x, .y = without_part_along(axes->y, axes->x)};
    square.z = without_part_along(without_part_along(axes->z, square.x), square.y);
    scened_vec3 lengths;
    basis_decompose(&square, rotation, &lengths);
    basis back = basis_from_quat(quat_inverse(*rotation));
    *stretch = basis_multiply(&back, axes);
}

static int handedness(const basis *axes) {
    double determinant = basis_determinant(axes);
    return (determinant > 0) - (determinant < 0);
}

/// Axes that are sheared almost into a line or a plane leave their rotation to rounding errors.
static bool is_squashed(const basis *axes) {
    const double least_sine = 0.01;
    scened_vec3 unit[3] = {axes->x, axes->y, axes->z};
    bool is_known[3];
    for (int i = 0; i < 3; i++)
        is_known[i] = vec3_normalize(&unit[i]);
    for (int i = 0; i < 3; i++) {
        int next = (i + 1) % 3, last = (i + 2) % 3;
        scened_vec3 normal = vec3_cross(unit[i], unit[next]);
        double sine = is_known[last] ? fabs(vec3_dot(normal, unit[last])) : vec3_length(normal);
        if (is_known[i] && is_known[next] && sine < least_sine)
            return true;
    }
    return false;
}

pose_blend pose_blend_between(const affine *from, const affine *to) {
    pose_blend blend = {.rotation = {QUAT_IDENTITY, QUAT_IDENTITY},
                        .stretch = {from->axes, to->axes},
                        .origin = {from->origin, to->origin}};
    // A node that flips, or grows from nothing, has no turn to follow. Splitting would invent one.
    if (handedness(&from->axes) == handedness(&to->axes) && !is_squashed(&from->axes) &&
        !is_squashed(&to->axes)) {
        split(&from->axes, &blend.rotation[0], &blend.stretch[0]);
        split(&to->axes, &blend.rotation[1], &blend.stretch[1]);
    }
    return blend;
}

affine pose_blend_at(const pose_blend *blend, double fraction) {
    assert(fraction >= 0 && fraction <= 1);
    const basis *a = &blend->stretch[0], *b = &blend->stretch[1];
    affine turn = {basis_from_quat(quat_slerp(blend->rotation[0], blend->rotation[1], fraction)),
                   vec3_mix(blend->origin[0], blend->origin[1], fraction)};
    affine stretch = {.axes = {vec3_mix(a->x, b->x, fraction), vec3_mix(a->y, b->y, fraction),
                               vec3_mix(a->z, b->z, fraction)}};
    return affine_multiply(&turn, &stretch);
}
