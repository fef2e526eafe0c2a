#include "protocol/support/math3d.h"

bool vec3_normalize(scened_vec3 *v) {
    scened_quat padded = {v->x, v->y, v->z, 0};
    if (!quat_normalize(&padded))
        return false;
    *v = (scened_vec3){padded.x, padded.y, padded.z};
    return true;
}

bool quat_normalize(scened_quat *q) {
    double squared = quat_dot(*q, *q);
    if (!(squared > 1e-200 && squared < 1e200)) {
        // The squares may have overflowed or vanished, so bring the components near 1 first.
        double largest = fmax(fmax(fabs(q->x), fabs(q->y)), fmax(fabs(q->z), fabs(q->w)));
        if (isnan(squared) || isinf(largest) || largest == 0)
            return false;
        *q = (scened_quat){q->x / largest, q->y / largest, q->z / largest, q->w / largest};
        squared = quat_dot(*q, *q);
    }
    double length = sqrt(squared);
    *q = (scened_quat){q->x / length, q->y / length, q->z / length, q->w / length};
    return true;
}

scened_quat quat_from_axis_angle(scened_vec3 unit_axis, double angle) {
    scened_vec3 v = vec3_scale(unit_axis, sin(angle / 2));
    return (scened_quat){v.x, v.y, v.z, cos(angle / 2)};
}

scened_quat quat_from_euler(scened_vec3 angles) {
    scened_quat x = quat_from_axis_angle((scened_vec3){1, 0, 0}, angles.x);
    scened_quat y = quat_from_axis_angle((scened_vec3){0, 1, 0}, angles.y);
    scened_quat z = quat_from_axis_angle((scened_vec3){0, 0, 1}, angles.z);
    return quat_multiply(quat_multiply(x, y), z);
}

scened_vec3 quat_to_euler(scened_quat q) {
    // A rotation kept in floats is this far from the pole when it was meant to be on it.
    const double pole = 3e-7;
    quat_normalize(&q);
    basis r = basis_from_quat(q);
    double cos_y = sqrt(r.x.x * r.x.x + r.y.x * r.y.x);
    double y = atan2(r.z.x, cos_y);
    if (cos_y < pole)
        return (scened_vec3){atan2(r.y.z, r.y.y), y, 0};
    return (scened_vec3){atan2(-r.z.y, r.z.z), y, atan2(-r.y.x, r.x.x)};
}

scened_quat quat_slerp(scened_quat a, scened_quat b, double fraction) {
    double cosine = quat_dot(a, b);
    if (cosine < 0) {
        b = quat_scale(b, -1);
        cosine = -cosine;
    }
    double from = 1 - fraction, to = fraction;
    if (cosine < 1 - 1e-9) {
        double angle = acos(cosine);
        from = sin(from * angle);
        to = sin(to * angle);
    }
    scened_quat mixed = {a.x * from + b.x * to, a.y * from + b.y * to, a.z * from + b.z * to,
                         a.w * from + b.w * to};
    quat_normalize(&mixed);
    return mixed;
}

scened_quat quat_from_basis(const basis *axes) {
    scened_vec3 x = axes->x, y = axes->y, z = axes->z;
    // Each row is the quaternion times one of its components. The largest loses the least.
    scened_quat q;
    if (x.x + y.y + z.z > 0)
        q = (scened_quat){y.z - z.y, z.x - x.z, x.y - y.x, 1 + x.x + y.y + z.z};
    else if (x.x > y.y && x.x > z.z)
        q = (scened_quat){1 + x.x - y.y - z.z, y.x + x.y, z.x + x.z, y.z - z.y};
    else if (y.y > z.z)
        q = (scened_quat){y.x + x.y, 1 - x.x + y.y - z.z, z.y + y.z, z.x - x.z};
    else
        q = (scened_quat){z.x + x.z, z.y + y.z, 1 - x.x - y.y + z.z, x.y - y.x};
    return quat_normalize(&q) ? q : QUAT_IDENTITY;
}

basis basis_from_quat(scened_quat unit) {
    double x = unit.x, y = unit.y, z = unit.z, w = unit.w;
    return (basis){{1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)},
                   {2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)},
                   {2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)}};
}

basis basis_compose(scened_quat unit, scened_vec3 scale) {
    basis r = basis_from_quat(unit);
    return (basis){vec3_scale(r.x, scale.x), vec3_scale(r.y, scale.y), vec3_scale(r.z, scale.z)};
}

/// Gives directions to the axes that have none, so that the three are right-handed.
static void complete_axes(scened_vec3 axis[3], bool known[3]) {
    const scened_vec3 standard[3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
    if (!known[0] && !known[1] && !known[2]) {
        axis[0] = standard[0];
        known[0] = true;
    }
    for (int i = 0; i < 3; i++) {
        int next = (i + 1) % 3, last = (i + 2) % 3;
        if (!known[i] || known[next] || known[last])
            continue;
        bool is_clear = fabs(vec3_dot(axis[i], standard[last])) < 0.9;
        axis[next] = vec3_cross(standard[is_clear ? last : i], axis[i]);
        known[next] = vec3_normalize(&axis[next]);
    }
    for (int i = 0; i < 3; i++)
        if (!known[i])
            axis[i] = vec3_cross(axis[(i + 1) % 3], axis[(i + 2) % 3]);
}

void basis_decompose(const basis *axes, scened_quat *rotation, scened_vec3 *scale) {
    *scale = (scened_vec3){vec3_length(axes->x), vec3_length(axes->y), vec3_length(axes->z)};
    scened_vec3 axis[3] = {axes->x, axes->y, axes->z};
    if (basis_determinant(axes) < 0) {
        scale->x = -scale->x;
        axis[0] = vec3_scale(axis[0], -1);
    }
    bool known[3];
    for (int i = 0; i < 3; i++)
        known[i] = vec3_normalize(&axis[i]);
    complete_axes(axis, known);
    *rotation = quat_from_basis(&(basis){axis[0], axis[1], axis[2]});
}

basis basis_multiply(const basis *a, const basis *b) {
    return (basis){basis_apply(a, b->x), basis_apply(a, b->y), basis_apply(a, b->z)};
}

bool basis_invert(const basis *axes, basis *inverse) {
    double determinant = basis_determinant(axes);
    if (determinant == 0)
        return false;
    scened_vec3 a = vec3_scale(vec3_cross(axes->y, axes->z), 1 / determinant);
    scened_vec3 b = vec3_scale(vec3_cross(axes->z, axes->x), 1 / determinant);
    scened_vec3 c = vec3_scale(vec3_cross(axes->x, axes->y), 1 / determinant);
    *inverse = (basis){{a.x, b.x, c.x}, {a.y, b.y, c.y}, {a.z, b.z, c.z}};
    return vec3_is_finite(a) && vec3_is_finite(b) && vec3_is_finite(c);
}

static scened_vec3 vec3_clamp(scened_vec3 v) {
    return (scened_vec3){clamp_finite(v.x), clamp_finite(v.y), clamp_finite(v.z)};
}

affine affine_multiply(const affine *parent, const affine *child) {
    basis axes = basis_multiply(&parent->axes, &child->axes);
    scened_vec3 origin = vec3_add(basis_apply(&parent->axes, child->origin), parent->origin);
    return (affine){{vec3_clamp(axes.x), vec3_clamp(axes.y), vec3_clamp(axes.z)},
                    vec3_clamp(origin)};
}

scened_box affine_apply_box(const affine *transform, const scened_box *box) {
    scened_box around = {{DBL_MAX, DBL_MAX, DBL_MAX}, {-DBL_MAX, -DBL_MAX, -DBL_MAX}};
    for (int i = 0; i < 8; i++) {
        scened_vec3 corner = {i & 1 ? box->max.x : box->min.x, i & 2 ? box->max.y : box->min.y,
                              i & 4 ? box->max.z : box->min.z};
        scened_vec3 p =
            vec3_clamp(vec3_add(basis_apply(&transform->axes, corner), transform->origin));
        around.min = (scened_vec3){fmin(around.min.x, p.x), fmin(around.min.y, p.y),
                                   fmin(around.min.z, p.z)};
        around.max = (scened_vec3){fmax(around.max.x, p.x), fmax(around.max.y, p.y),
                                   fmax(around.max.z, p.z)};
    }
    return around;
}

affine affine_from_mat4(const scened_mat4 *matrix) {
    const double *m = matrix->m;
    return (affine){{{m[0], m[1], m[2]}, {m[4], m[5], m[6]}, {m[8], m[9], m[10]}},
                    {m[12], m[13], m[14]}};
}

scened_mat4 affine_to_mat4(const affine *transform) {
    scened_vec3 x = transform->axes.x, y = transform->axes.y, z = transform->axes.z;
    scened_vec3 o = transform->origin;
    return (scened_mat4){{x.x, x.y, x.z, 0, y.x, y.y, y.z, 0, z.x, z.y, z.z, 0, o.x, o.y, o.z, 1}};
}
