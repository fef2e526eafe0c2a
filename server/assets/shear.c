#include "server/assets/shear.h"

enum {
    SWEEPS = 12, ///< Each doubles the correct digits, once they are near.
};

static bool are_square(scened_vec3 a, scened_vec3 b, double tolerance) {
    return fabs(vec3_dot(a, b)) <= tolerance * vec3_length(a) * vec3_length(b);
}

bool shear_is_present(const basis *axes) {
    const double rounding = 5e-7;
    return !are_square(axes->x, axes->y, rounding) || !are_square(axes->y, axes->z, rounding) ||
           !are_square(axes->z, axes->x, rounding);
}

static void mix(scened_vec3 *a, scened_vec3 *b, double angle) {
    scened_vec3 old = *a;
    *a = vec3_add(vec3_scale(old, cos(angle)), vec3_scale(*b, sin(angle)));
    *b = vec3_sub(vec3_scale(*b, cos(angle)), vec3_scale(old, sin(angle)));
}

/// Jacobi's method for singular values: it turns one pair of axes square after another.
scened_quat shear_split(basis *axes) {
    basis turn = BASIS_IDENTITY;
    scened_vec3 *own[] = {&axes->x, &axes->y, &axes->z}, *turned[] = {&turn.x, &turn.y, &turn.z};
    for (size_t step = 0; step < (size_t)3 * SWEEPS; step++) {
        size_t i = step % 3, j = (step + 1) % 3;
        scened_vec3 a = *own[i], b = *own[j];
        if (are_square(a, b, DBL_EPSILON))
            continue;
        double angle = atan(2 * vec3_dot(a, b) / (vec3_dot(a, a) - vec3_dot(b, b))) / 2;
        mix(own[i], own[j], angle);
        mix(turned[i], turned[j], angle);
    }
    // What is left of an axis that collapses is noise, and would spoil the rotation of the others.
    double longest = fmax(vec3_length(axes->x), fmax(vec3_length(axes->y), vec3_length(axes->z)));
    for (size_t i = 0; i < 3; i++)
        if (vec3_length(*own[i]) < 1e-13 * longest)
            *own[i] = (scened_vec3){0};
    return quat_inverse(quat_from_basis(&turn));
}
