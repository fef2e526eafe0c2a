#include "client/replica/blend.h"

static scened_vec3 without_part_along(scened_vec3 v, scened_vec3 direction) {
    if (!vec3_normalize(&direction))
        return v;
    return vec3_sub(v, vec3_scale(direction, vec3_dot(v, direction)));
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

pose_blend pose_blend_between(const affine *from, const affine *to) {
    pose_blend blend = {.rotation = {QUAT_IDENTITY, QUAT_IDENTITY},
                        .stretch = {from->axes, to->axes},
                        .origin = {from->origin, to->origin}};
    // A node that flips, or grows from nothing, has no turn to follow. Splitting would invent one.
    if (handedness(&from->axes) == handedness(&to->axes)) {
        split(&from->axes, &blend.rotation[0], &blend.stretch[0]);
        split(&to->axes, &blend.rotation[1], &blend.stretch[1]);
    }
    return blend;
}

static scened_vec3 mix(scened_vec3 a, scened_vec3 b, double fraction) {
    return vec3_add(vec3_scale(a, 1 - fraction), vec3_scale(b, fraction));
}

affine pose_blend_at(const pose_blend *blend, double fraction) {
    const basis *a = &blend->stretch[0], *b = &blend->stretch[1];
    affine turn = {basis_from_quat(quat_slerp(blend->rotation[0], blend->rotation[1], fraction)),
                   mix(blend->origin[0], blend->origin[1], fraction)};
    affine stretch = {
        .axes = {mix(a->x, b->x, fraction), mix(a->y, b->y, fraction), mix(a->z, b->z, fraction)}};
    return affine_multiply(&turn, &stretch);
}
