#include "server/scene/transform.h"

#include "server/scene/structure.h"

#include <inttypes.h>

/// Shear below this share of an axis's length is what rounding to floats leaves behind.
#define ROUNDING_SHEAR 1e-6

scened_status transform_check_rotation(scened_scene *scene, scened_quat *rotation) {
    if (fabs(quat_dot(*rotation, *rotation) - 1) <= UNIT_TOLERANCE || quat_normalize(rotation))
        return SCENED_OK;
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the rotation is %s",
                quat_dot(*rotation, *rotation) == 0 ? "all zero" : "not finite");
}

static bool axes_fit_floats(const basis *axes) {
    return fits_float(vec3_length(axes->x)) && fits_float(vec3_length(axes->y)) &&
           fits_float(vec3_length(axes->z));
}

scened_status transform_check_matrix(scened_scene *scene, const scened_mat4 *matrix) {
    REQUIRE(scene, matrix);
    // Inverting or multiplying in floats leaves this much noise in a last row.
    const double noise = 1e-6, *m = matrix->m;
    if (!(fabs(m[3]) <= noise && fabs(m[7]) <= noise && fabs(m[11]) <= noise &&
          fabs(m[15] - 1) <= noise))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the matrix is not affine: its numbers 3, 7, 11 and 15 must be 0, 0, 0 and 1");
    affine transform = affine_from_mat4(matrix);
    if (!axes_fit_floats(&transform.axes) || !vec3_is_finite(transform.origin))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the matrix is not finite, with its axes as 32-bit floats");
    return SCENED_OK;
}

static void store_position(node_storage *nodes, slot node, scened_vec3 position) {
    double *stored = nodes->locals[node].position;
    stored[0] = position.x;
    stored[1] = position.y;
    stored[2] = position.z;
}

scened_status transform_set_position(scened_scene *scene, slot node, scened_vec3 position) {
    if (!vec3_is_finite(position))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the position of node %" PRIu64 " would not be finite", scene->nodes.ids[node]);
    TRY(transform_begin(scene, node));
    store_position(&scene->nodes, node, position);
    return SCENED_OK;
}

/// transform_begin() for an edit that replaces the node's matrix, if it has one, with `matrix`.
static scened_status begin_with_matrix(scened_scene *scene, slot node, const matrix_part *matrix) {
    if (matrix || has_flag(&scene->nodes, node, NODE_HAS_MATRIX)) {
        TRY(journal_reserve(scene, 2));
        TRY(matrix ? structure_set_part(scene, node, PART_MATRIX,
                                        part_create(matrix, sizeof *matrix, 1))
                   : structure_replace_part(scene, node, PART_MATRIX, NULL));
    }
    return transform_begin(scene, node);
}

scened_status transform_set_rotation(scened_scene *scene, slot node, scened_quat unit) {
    TRY(begin_with_matrix(scene, node, NULL));
    store_rotation(&scene->nodes, node, unit);
    return SCENED_OK;
}

scened_status transform_turn_to(scened_scene *scene, slot node, scened_quat unit) {
    TRY(transform_begin(scene, node));
    store_rotation(&scene->nodes, node, unit);
    return SCENED_OK;
}

static bool is_near_axis(scened_vec3 axis, scened_vec3 wanted) {
    return vec3_length(vec3_sub(axis, wanted)) <= ROUNDING_SHEAR * vec3_length(wanted);
}

scened_status transform_set_affine(scened_scene *scene, slot node, const affine *local,
                                   bool is_exact) {
    if (!axes_fit_floats(&local->axes) || !vec3_is_finite(local->origin))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the local transform of node %" PRIu64 " would not be finite",
                    scene->nodes.ids[node]);
    matrix_part matrix = {.given = local->axes};
    scened_vec3 scale;
    basis_decompose(&local->axes, &matrix.rotation, &scale);
    basis back = basis_from_quat(quat_inverse(matrix.rotation));
    matrix.stretch = basis_multiply(&back, &local->axes);

    basis plain = basis_compose(matrix.rotation, scale), given = local->axes;
    bool is_plain = is_exact ? vec3_equal(plain.x, given.x) && vec3_equal(plain.y, given.y) &&
                                   vec3_equal(plain.z, given.z)
                             : is_near_axis(plain.x, given.x) && is_near_axis(plain.y, given.y) &&
                                   is_near_axis(plain.z, given.z);
    // Only a rotation that floats hold exactly gives the very same axes back.
    is_plain &= !is_exact || matrix.rotation.w == 1;
    TRY(begin_with_matrix(scene, node, is_plain ? NULL : &matrix));
    store_position(&scene->nodes, node, local->origin);
    store_rotation(&scene->nodes, node, matrix.rotation);
    vec3_to_floats(scale, scene->nodes.locals[node].scale);
    return SCENED_OK;
}

scened_status scened_get_position(scened_scene *scene, scened_id node, scened_vec3 *position) {
    REQUIRE(scene, position);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *position = vec3_from_doubles(scene->nodes.locals[at].position);
    return SCENED_OK;
}

scened_status scened_set_position(scened_scene *scene, scened_id node, scened_vec3 position) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    return transform_set_position(scene, at, position);
}

scened_status scened_get_rotation(scened_scene *scene, scened_id node, scened_quat *rotation) {
    REQUIRE(scene, rotation);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *rotation = node_rotation(&scene->nodes, at);
    return SCENED_OK;
}

scened_status scened_set_rotation(scened_scene *scene, scened_id node, scened_quat rotation) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(transform_check_rotation(scene, &rotation));
    return transform_set_rotation(scene, at, rotation);
}

scened_status scened_get_euler(scened_scene *scene, scened_id node, scened_vec3 *angles) {
    REQUIRE(scene, angles);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *angles = has_flag(&scene->nodes, at, NODE_EXACT_EULER)
                  ? scene->nodes.details[at].euler
                  : quat_to_euler(node_rotation(&scene->nodes, at));
    return SCENED_OK;
}

scened_status scened_set_euler(scened_scene *scene, scened_id node, scened_vec3 angles) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!vec3_is_finite(angles))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "an angle is not finite");
    TRY(transform_set_rotation(scene, at, quat_from_euler(angles)));
    scene->nodes.details[at].euler = angles;
    put_flags(&scene->nodes, at, NODE_DETAIL, NODE_EXACT_EULER);
    return SCENED_OK;
}

scened_status scened_set_rotation_x(scened_scene *scene, scened_id node, double angle) {
    return scened_set_euler(scene, node, (scened_vec3){angle, 0, 0});
}

scened_status scened_set_rotation_y(scened_scene *scene, scened_id node, double angle) {
    return scened_set_euler(scene, node, (scened_vec3){0, angle, 0});
}

scened_status scened_set_rotation_z(scened_scene *scene, scened_id node, double angle) {
    return scened_set_euler(scene, node, (scened_vec3){0, 0, angle});
}

scened_status scened_set_rotation_from_matrix(scened_scene *scene, scened_id node,
                                              const scened_mat4 *matrix) {
    TRY(transform_check_matrix(scene, matrix));
    affine transform = affine_from_mat4(matrix);
    scened_quat rotation;
    scened_vec3 scale;
    basis_decompose(&transform.axes, &rotation, &scale);
    return scened_set_rotation(scene, node, rotation);
}

scened_status scened_get_scale(scened_scene *scene, scened_id node, scened_vec3 *scale) {
    REQUIRE(scene, scale);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *scale = vec3_from_floats(scene->nodes.locals[at].scale);
    return SCENED_OK;
}

scened_status scened_set_scale(scened_scene *scene, scened_id node, scened_vec3 scale) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (!vec3_fits_float(scale))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the scale is not finite as 32-bit floats");
    TRY(begin_with_matrix(scene, at, NULL));
    vec3_to_floats(scale, scene->nodes.locals[at].scale);
    return SCENED_OK;
}

static scened_vec3 round_to_floats(scened_vec3 v) {
    return (scened_vec3){(float)fmin(fmax(v.x, -FLT_MAX), FLT_MAX),
                         (float)fmin(fmax(v.y, -FLT_MAX), FLT_MAX),
                         (float)fmin(fmax(v.z, -FLT_MAX), FLT_MAX)};
}

scened_status scened_get_matrix(scened_scene *scene, scened_id node, scened_mat4 *matrix) {
    REQUIRE(scene, matrix);
    slot at;
    TRY(find_to_read(scene, node, &at));
    basis axes = node_axes(&scene->nodes, at);
    affine local = {{round_to_floats(axes.x), round_to_floats(axes.y), round_to_floats(axes.z)},
                    vec3_from_doubles(scene->nodes.locals[at].position)};
    *matrix = affine_to_mat4(&local);
    return SCENED_OK;
}

scened_status scened_set_matrix(scened_scene *scene, scened_id node, const scened_mat4 *matrix) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(transform_check_matrix(scene, matrix));
    affine local = affine_from_mat4(matrix);
    return transform_set_affine(scene, at, &local, true);
}
