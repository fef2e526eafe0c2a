// Reading and writing a node's transform: in its parent's space, in the world, and many at a time.
//
// Position, rotation and scale are what is stored. Propagation reads the rotation as floats, so a
// rotation that was written in doubles or as Euler angles is also kept as it was written. Axes that
// those three cannot give back, such as sheared ones, are kept as a matrix beside them.
//
// Every write checks its input, then calls transform_begin(), and only then stores, so a refused
// one changes nothing. An edit in world space first takes its input into the parent's space.
#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

#include <inttypes.h>

/// How far a quaternion's squared length may be from 1 for it to count as unit. One that was typed
/// to a float's precision is then kept as typed.
#define UNIT_TOLERANCE 4e-7

/// Shear below this share of an axis's length is what rounding to floats leaves behind.
#define ROUNDING_SHEAR 1e-6

// ---- Checking and storing ----------------------------------------------------------------------

static bool is_unit_square(double squared_length) {
    return fabs(squared_length - 1) <= UNIT_TOLERANCE;
}

/// Checks a rotation from outside, and makes it unit.
static scened_status check_rotation(scened_scene *scene, scened_quat *rotation) {
    if (is_unit_square(quat_dot(*rotation, *rotation)) || quat_normalize(rotation))
        return SCENED_OK;
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the rotation is %s",
                quat_dot(*rotation, *rotation) == 0 ? "all zero" : "not finite");
}

/// Whether it is finite as it would be stored.
static bool can_store(const affine *transform) {
    const basis *axes = &transform->axes;
    return fits_float(vec3_length(axes->x)) && fits_float(vec3_length(axes->y)) &&
           fits_float(vec3_length(axes->z)) && vec3_is_finite(transform->origin);
}

/// Refuses a matrix that is NULL, not affine, or not finite.
static scened_status read_matrix(scened_scene *scene, const scened_mat4 *matrix, affine *read) {
    REQUIRE(scene, matrix);
    // Inverting or multiplying in floats leaves this much noise in a last row.
    const double noise = 1e-6, *m = matrix->m;
    if (!(fabs(m[3]) <= noise && fabs(m[7]) <= noise && fabs(m[11]) <= noise &&
          fabs(m[15] - 1) <= noise))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the matrix is not affine: its numbers 3, 7, 11 and 15 must be 0, 0, 0 and 1");
    *read = affine_from_mat4(matrix);
    if (!can_store(read))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the matrix is not finite, with its axes as 32-bit floats");
    return SCENED_OK;
}

/// Whether a write to this slot, which may be NO_SLOT, needs nothing but list_dirty(): no refusal,
/// journal, reader or matrix. The setters that programs call most do just that if they can.
static ALWAYS_INLINE bool is_plain_write(const scened_scene *scene, slot node) {
    const uint32_t special = NODE_DYING | NODE_WATCHED | NODE_HAS_MATRIX;
    return node && !has_flag(&scene->nodes, node, special) && !scene->journal.depth &&
           !scene->nodes.are_moves_read;
}

static void store_position(node_storage *nodes, slot node, scened_vec3 position) {
    double *stored = nodes->locals[node].position;
    stored[0] = position.x;
    stored[1] = position.y;
    stored[2] = position.z;
}

static scened_status write_position(scened_scene *scene, slot node, scened_vec3 position) {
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
        TRY(matrix
                ? node_set_part(scene, node, FIELD_MATRIX, part_create(matrix, sizeof *matrix, 1))
                : node_replace_part(scene, node, FIELD_MATRIX, NULL));
    }
    return transform_begin(scene, node);
}

/// It drops the node's shear, which turn_to() keeps.
static scened_status write_rotation(scened_scene *scene, slot node, scened_quat unit) {
    TRY(begin_with_matrix(scene, node, NULL));
    store_rotation(&scene->nodes, node, unit);
    return SCENED_OK;
}

static scened_status turn_to(scened_scene *scene, slot node, scened_quat unit) {
    TRY(transform_begin(scene, node));
    store_rotation(&scene->nodes, node, unit);
    return SCENED_OK;
}

static bool is_near_axis(scened_vec3 axis, scened_vec3 wanted, bool is_exact) {
    return is_exact ? vec3_equal(axis, wanted)
                    : vec3_length(vec3_sub(axis, wanted)) <= ROUNDING_SHEAR * vec3_length(wanted);
}

/// With `is_exact`, the axes read back as given. Without, shear that is only rounding is dropped.
static scened_status write_affine(scened_scene *scene, slot node, const affine *local,
                                  bool is_exact) {
    if (!can_store(local))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the local transform of node %" PRIu64 " would not be finite",
                    scene->nodes.ids[node]);
    matrix_part matrix = {.given = local->axes};
    scened_vec3 scale;
    basis_decompose(&local->axes, &matrix.rotation, &scale);
    basis back = basis_from_quat(quat_inverse(matrix.rotation));
    matrix.stretch = basis_multiply(&back, &local->axes);

    basis plain = basis_compose(matrix.rotation, scale), given = local->axes;
    bool is_plain = is_near_axis(plain.x, given.x, is_exact) &&
                    is_near_axis(plain.y, given.y, is_exact) &&
                    is_near_axis(plain.z, given.z, is_exact);
    // Only a rotation that floats hold exactly gives the very same axes back.
    is_plain &= !is_exact || matrix.rotation.w == 1;
    TRY(begin_with_matrix(scene, node, is_plain ? NULL : &matrix));
    store_position(&scene->nodes, node, local->origin);
    store_rotation(&scene->nodes, node, matrix.rotation);
    vec3_to_floats(scale, scene->nodes.locals[node].scale);
    return SCENED_OK;
}

// ---- In the parent's space ---------------------------------------------------------------------

scened_status scened_get_position(scened_scene *scene, scened_id node, scened_vec3 *position) {
    REQUIRE(scene, position);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *position = vec3_from_doubles(scene->nodes.locals[at].position);
    return SCENED_OK;
}

/// The numbers come in pairs, which keeps them in registers on the fast path.
NOINLINE static scened_status set_position(scened_scene *scene, scened_id node, double2 xy,
                                           double z) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    return write_position(scene, at, (scened_vec3){xy[0], xy[1], z});
}

scened_status scened_set_position(scened_scene *scene, scened_id node, scened_vec3 position) {
    slot at = id_map_peek(&scene->nodes.slots_by_id, node);
    double2 xy = {position.x, position.y};
    if (UNLIKELY(!is_plain_write(scene, at) || !isfinite(xy[0] + xy[1] + position.z)))
        return set_position(scene, node, xy, position.z);
    list_dirty(&scene->nodes, at);
    store_position(&scene->nodes, at, position);
    return SCENED_OK;
}

scened_status scened_get_rotation(scened_scene *scene, scened_id node, scened_quat *rotation) {
    REQUIRE(scene, rotation);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *rotation = node_rotation(&scene->nodes, at);
    return SCENED_OK;
}

NOINLINE static scened_status set_rotation(scened_scene *scene, scened_id node, double2 xy,
                                           double2 zw) {
    slot at;
    scened_quat rotation = {xy[0], xy[1], zw[0], zw[1]};
    TRY(find_to_edit(scene, node, &at));
    TRY(check_rotation(scene, &rotation));
    return write_rotation(scene, at, rotation);
}

scened_status scened_set_rotation(scened_scene *scene, scened_id node, scened_quat rotation) {
    slot at = id_map_peek(&scene->nodes.slots_by_id, node);
    double2 xy = {rotation.x, rotation.y}, zw = {rotation.z, rotation.w};
    double2 squares = xy * xy + zw * zw;
    if (UNLIKELY(!is_plain_write(scene, at) || !is_unit_square(squares[0] + squares[1])))
        return set_rotation(scene, node, xy, zw);
    list_dirty(&scene->nodes, at);
    store_rotation(&scene->nodes, at, rotation);
    return SCENED_OK;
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
    TRY(write_rotation(scene, at, quat_from_euler(angles)));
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
    affine transform;
    TRY(read_matrix(scene, matrix, &transform));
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

scened_status scened_get_matrix(scened_scene *scene, scened_id node, scened_mat4 *matrix) {
    REQUIRE(scene, matrix);
    slot at;
    TRY(find_to_read(scene, node, &at));
    world_transform local = node_local_matrix(&scene->nodes, at);
    *matrix = affine_to_mat4(&(affine){world_axes(&local), vec3_from_doubles(local.origin)});
    return SCENED_OK;
}

scened_status scened_set_matrix(scened_scene *scene, scened_id node, const scened_mat4 *matrix) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    affine local;
    TRY(read_matrix(scene, matrix, &local));
    return write_affine(scene, at, &local, true);
}

// ---- In the world ------------------------------------------------------------------------------

/// The product of two unit quaternions, pulled back to length 1. It is so near already that one
/// step of Newton's method does it, without a square root.
static inline scened_quat quat_chain(scened_quat a, scened_quat b) {
    scened_quat product = quat_multiply(a, b);
    return quat_scale(product, 1.5 - 0.5 * quat_dot(product, product));
}

static bool is_flat(const node_storage *nodes, slot node) {
    const float *scale = nodes->locals[node].scale;
    if (scale[0] == 0 || scale[1] == 0 || scale[2] == 0)
        return true;
    if (!has_flag(nodes, node, NODE_HAS_MATRIX))
        return false;
    basis axes = node_axes(nodes, node);
    return fabs(basis_determinant(&axes) / scale[0] / scale[1] / scale[2]) < 1e-7;
}

/// How to take a world offset into the space of a node's parent.
typedef struct parent_space {
    basis inverse;
    scened_vec3 origin;
} parent_space;

static scened_status invert_parent(scened_scene *scene, slot node, parent_space *space) {
    node_storage *nodes = &scene->nodes;
    slot parent = nodes->links[node].parent, flat = parent;
    // Rounding can leave a flattened world matrix barely invertible, so ask the ancestors too.
    while (flat && !is_flat(nodes, flat))
        flat = nodes->links[flat].parent;
    affine world = node_world(nodes, parent);
    space->origin = world.origin;
    if (flat || !basis_invert(&world.axes, &space->inverse))
        return FAIL(&scene->error, SCENED_SINGULAR,
                    "node %" PRIu64 " cannot be placed in world space: the matrix of node %" PRIu64
                    " above it cannot be inverted",
                    nodes->ids[node], nodes->ids[flat ? flat : parent]);
    return SCENED_OK;
}

static scened_vec3 point_in(const parent_space *space, scened_vec3 world_point) {
    return basis_apply(&space->inverse, vec3_sub(world_point, space->origin));
}

static scened_quat world_rotation(const node_storage *nodes, slot node) {
    scened_quat rotation = QUAT_IDENTITY;
    for (; node; node = nodes->links[node].parent)
        rotation = quat_chain(node_rotation(nodes, node), rotation);
    return rotation;
}

/// The world rotation of a node's parent, for an edit in world space.
static scened_status parent_rotation(scened_scene *scene, slot node, scened_quat *rotation) {
    parent_space space;
    TRY(invert_parent(scene, node, &space));
    *rotation = world_rotation(&scene->nodes, scene->nodes.links[node].parent);
    return SCENED_OK;
}

static scened_status refuse_space(scened_scene *scene, scened_space space) {
    return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "%d is not a space", (int)space);
}

scened_status transform_set_world(scened_scene *scene, slot node, const affine *world) {
    parent_space space;
    TRY(invert_parent(scene, node, &space));
    affine local = {basis_multiply(&space.inverse, &world->axes), point_in(&space, world->origin)};
    return write_affine(scene, node, &local, false);
}

scened_status scened_get_world_matrix(scened_scene *scene, scened_id node, scened_mat4 *matrix) {
    REQUIRE(scene, matrix);
    slot at;
    TRY(find_to_read(scene, node, &at));
    affine world = node_world(&scene->nodes, at);
    *matrix = affine_to_mat4(&world);
    return SCENED_OK;
}

scened_status scened_set_world_matrix(scened_scene *scene, scened_id node,
                                      const scened_mat4 *matrix) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    affine world;
    TRY(read_matrix(scene, matrix, &world));
    return transform_set_world(scene, at, &world);
}

scened_status scened_get_world_position(scened_scene *scene, scened_id node,
                                        scened_vec3 *position) {
    REQUIRE(scene, position);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *position = node_world(&scene->nodes, at).origin;
    return SCENED_OK;
}

scened_status scened_set_world_position(scened_scene *scene, scened_id node, scened_vec3 position) {
    slot at;
    parent_space space;
    TRY(find_to_edit(scene, node, &at));
    TRY(invert_parent(scene, at, &space));
    return write_position(scene, at, point_in(&space, position));
}

scened_status scened_get_world_rotation(scened_scene *scene, scened_id node,
                                        scened_quat *rotation) {
    REQUIRE(scene, rotation);
    slot at;
    TRY(find_to_read(scene, node, &at));
    *rotation = world_rotation(&scene->nodes, at);
    return SCENED_OK;
}

scened_status scened_set_world_rotation(scened_scene *scene, scened_id node, scened_quat rotation) {
    slot at;
    scened_quat above;
    TRY(find_to_edit(scene, node, &at));
    TRY(check_rotation(scene, &rotation));
    TRY(parent_rotation(scene, at, &above));
    return write_rotation(scene, at, quat_chain(quat_inverse(above), rotation));
}

// ---- Moving and turning from where it is -------------------------------------------------------

scened_status scened_translate(scened_scene *scene, scened_id node, scened_vec3 offset,
                               scened_space space) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    if (space == SCENED_LOCAL) {
        basis turn = basis_from_quat(quat_chain(node_rotation(&scene->nodes, at), QUAT_IDENTITY));
        offset = basis_apply(&turn, offset);
    } else if (space == SCENED_WORLD) {
        parent_space above;
        TRY(invert_parent(scene, at, &above));
        offset = basis_apply(&above.inverse, offset);
    } else if (space != SCENED_PARENT) {
        return refuse_space(scene, space);
    }
    return write_position(scene, at,
                          vec3_add(vec3_from_doubles(scene->nodes.locals[at].position), offset));
}

scened_status scened_rotate_by(scened_scene *scene, scened_id node, scened_quat turn,
                               scened_space space) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(check_rotation(scene, &turn));
    scened_quat rotation = node_rotation(&scene->nodes, at);
    if (space == SCENED_LOCAL)
        return turn_to(scene, at, quat_chain(rotation, turn));
    if (space == SCENED_WORLD) {
        scened_quat above;
        TRY(parent_rotation(scene, at, &above));
        turn = quat_multiply(quat_multiply(quat_inverse(above), turn), above);
    } else if (space != SCENED_PARENT) {
        return refuse_space(scene, space);
    }
    return turn_to(scene, at, quat_chain(turn, rotation));
}

scened_status scened_rotate(scened_scene *scene, scened_id node, scened_vec3 axis, double angle,
                            scened_space space) {
    if (vec3_dot(axis, axis) != 1 && !vec3_normalize(&axis))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the axis is zero or not finite");
    if (!isfinite(angle))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "the angle is not finite");
    return scened_rotate_by(scene, node, quat_from_axis_angle(axis, angle), space);
}

/// Scripts turn many nodes this way at each tick, so the usual case stays in registers.
static inline scened_status rotate_about(scened_scene *scene, scened_id node, scened_vec3 unit_axis,
                                         double angle, scened_space space) {
    node_storage *nodes = &scene->nodes;
    slot at = slot_of(nodes, node);
    if (!at || has_flag(nodes, at, NODE_DYING) || space != SCENED_LOCAL || !isfinite(angle))
        return scened_rotate(scene, node, unit_axis, angle, space);
    TRY(transform_begin(scene, at));
    if (angle != scene->last_turn.angle) {
        scene->last_turn.angle = angle;
        scene->last_turn.about_x = quat_from_axis_angle(BASIS_IDENTITY.x, angle);
    }
    scened_vec3 sine = vec3_scale(unit_axis, scene->last_turn.about_x.x);
    scened_quat turn = {sine.x, sine.y, sine.z, scene->last_turn.about_x.w};
    if (!has_flag(nodes, at, NODE_EXACT_QUAT))
        nodes->details[at].quat = node_rotation(nodes, at);
    store_rotation(nodes, at, quat_chain(nodes->details[at].quat, turn));
    return SCENED_OK;
}

scened_status scened_rotate_x(scened_scene *scene, scened_id node, double angle,
                              scened_space space) {
    return rotate_about(scene, node, BASIS_IDENTITY.x, angle, space);
}

scened_status scened_rotate_y(scened_scene *scene, scened_id node, double angle,
                              scened_space space) {
    return rotate_about(scene, node, BASIS_IDENTITY.y, angle, space);
}

scened_status scened_rotate_z(scened_scene *scene, scened_id node, double angle,
                              scened_space space) {
    return rotate_about(scene, node, BASIS_IDENTITY.z, angle, space);
}

/// The rotation that takes Z to the unit vector `z`, and Y as near to the unit vector `up` as it
/// can.
static scened_quat facing(scened_vec3 z, scened_vec3 up) {
    scened_vec3 x = vec3_cross(up, z);
    // Looking straight along `up`, any X will do. This is the one that three.js picks.
    if (vec3_length(x) < 1e-9)
        x = vec3_cross(up, fabs(up.z) > 0.999 ? (scened_vec3){1, 0, 0} : (scened_vec3){0, 0, 1});
    vec3_normalize(&x);
    return quat_from_basis(&(basis){x, vec3_cross(z, x), z});
}

/// Where a node's Z and Y axes point before its rotation, given its mirrors and shear.
static scened_quat unturned_facing(const node_storage *nodes, slot node) {
    basis stretch = basis_compose(QUAT_IDENTITY, vec3_from_floats(nodes->locals[node].scale));
    if (has_flag(nodes, node, NODE_HAS_MATRIX))
        stretch = ((const matrix_part *)part_data(part_of(nodes, node, PART_MATRIX)))->stretch;
    return facing(vec3_normalize(&stretch.z) ? stretch.z : BASIS_IDENTITY.z,
                  vec3_normalize(&stretch.y) ? stretch.y : BASIS_IDENTITY.y);
}

scened_status scened_look_at(scened_scene *scene, scened_id node, scened_vec3 target,
                             scened_vec3 up) {
    slot at;
    parent_space space;
    TRY(find_to_edit(scene, node, &at));
    if (!vec3_normalize(&up))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT, "up is zero or not finite");
    TRY(invert_parent(scene, at, &space));
    scened_vec3 back = vec3_sub(node_world(&scene->nodes, at).origin, target);
    if (!vec3_normalize(&back))
        return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                    "the target is not finite, or is the origin of node %" PRIu64 " itself", node);
    back = basis_apply(&space.inverse, back);
    up = basis_apply(&space.inverse, up);
    vec3_normalize(&back);
    vec3_normalize(&up);
    return turn_to(scene, at,
                   quat_chain(facing(back, up), quat_inverse(unturned_facing(&scene->nodes, at))));
}

// ---- Many poses in one call --------------------------------------------------------------------

enum {
    POSES_AHEAD = 24, ///< How far ahead the writes prefetch.
};

static ALWAYS_INLINE bool is_unit(const float *q) {
    float squared = q[0] * q[0] + q[1] * q[1] + (q[2] * q[2] + q[3] * q[3]);
    return fabsf(squared - 1) <= (float)UNIT_TOLERANCE;
}

// Neither of these exits early, so that the compiler can vectorise them.

ALSO_FOR_AVX2 static bool are_unit(const float *rotations, size_t count) {
    uint32_t misfits = 0;
    for (size_t i = 0; i < count; i++)
        misfits |= !is_unit(&rotations[i * 4]);
    return misfits == 0;
}

ALSO_FOR_AVX2 static bool are_finite(const double *numbers, size_t count) {
    uint64_t misfits = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        misfits |= fabs(numbers[i]) <= DBL_MAX ? 0 : UINT64_MAX;
    return misfits == 0;
}

static scened_quat quat_from_floats(const float *q) {
    return (scened_quat){q[0], q[1], q[2], q[3]};
}

/// Leaves the slots of `ids` in `scene->pose_slots`.
static scened_status find_slots(scened_scene *scene, size_t count, const scened_id *ids) {
    if (!ARRAY_RESERVE(scene->pose_slots, count + POSES_AHEAD))
        return FAIL_MEMORY(&scene->error);
    slot *slots = scene->pose_slots.items;
    size_t found = slots_of(&scene->nodes, ids, count, slots);
    if (found < count)
        return find_to_edit(scene, ids[found], &slots[found]);
    for (size_t i = 0; scene->nodes_dying && i < count; i++)
        TRY(find_to_edit(scene, ids[i], &slots[i]));
    memset(&slots[count], 0, POSES_AHEAD * sizeof(slot));
    return SCENED_OK;
}

/// Names the first pose that is refused, if any is. A rotation need not be unit.
static scened_status check_poses(scened_scene *scene, size_t count, const scened_id *ids,
                                 const double *positions, const float *rotations) {
    for (size_t i = 0; positions && i < count; i++)
        if (!vec3_is_finite(vec3_from_doubles(&positions[i * 3])))
            return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                        "the position for node %" PRIu64 " is not finite", ids[i]);
    for (size_t i = 0; rotations && i < count; i++) {
        scened_quat rotation = quat_from_floats(&rotations[i * 4]);
        if (check_rotation(scene, &rotation) != SCENED_OK)
            return error_add_context(&scene->error, "node %" PRIu64, ids[i]);
    }
    return SCENED_OK;
}

/// Stores the poses as they are. Gives every flag that one of their nodes had.
static uint32_t store_poses(scened_scene *scene, size_t count, const double *positions,
                            const float *rotations) {
    const slot *slots = scene->pose_slots.items;
    local_transform *locals = scene->nodes.locals;
    slot *next_dirty = &scene->nodes.dirty.items[scene->nodes.dirty.count];
    uint32_t all_flags = 0, kept_flags = rotations ? ~(uint32_t)NODE_DETAIL : UINT32_MAX;
    slot node = slots[0], next = slots[1];
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        // Read ahead of the stores: some processors hold a load until their addresses are known.
        slot after_next = slots[i + 2];
        __builtin_prefetch(&locals[slots[i + POSES_AHEAD]]);
        local_transform *local = &locals[node];
        uint32_t flags = local->flags;
        if (positions)
            memcpy(local->position, &positions[i * 3], sizeof local->position);
        if (rotations)
            memcpy(local->rotation, &rotations[i * 4], sizeof local->rotation);
        local->flags = (flags & kept_flags) | NODE_DIRTY;
        all_flags |= flags;
        if (!(flags & NODE_DIRTY))
            *next_dirty++ = node;
        node = next;
        next = after_next;
    }
    scene->nodes.dirty.count = (uint32_t)(next_dirty - scene->nodes.dirty.items);
    return all_flags;
}

/// Makes a rotation that was stored unit, and drops the matrix that it replaces. Neither can fail.
static void finish_rotation(scened_scene *scene, slot node) {
    if (has_flag(&scene->nodes, node, NODE_HAS_MATRIX))
        node_replace_part(scene, node, FIELD_MATRIX, NULL);
    float *rotation = scene->nodes.locals[node].rotation;
    if (is_unit(rotation))
        return;
    scened_quat unit = quat_from_floats(rotation);
    quat_normalize(&unit);
    vec3_to_floats((scened_vec3){unit.x, unit.y, unit.z}, rotation);
    rotation[3] = (float)unit.w;
}

scened_status scened_set_poses(scened_scene *scene, size_t count, const scened_id *nodes,
                               const double *positions, const float *rotations) {
    if (count == 0)
        return SCENED_OK;
    REQUIRE(scene, nodes);
    TRY(find_slots(scene, count, nodes));
    bool all_unit = !rotations || are_unit(rotations, count);
    if (!all_unit || (positions && !are_finite(positions, count * 3)))
        TRY(check_poses(scene, count, nodes, positions, rotations));
    if (!positions && !rotations)
        return SCENED_OK;
    TRY(journal_reserve(scene, 2 * count));
    const slot *slots = scene->pose_slots.items;
    for (size_t i = 0; scene->journal.depth && i < count; i++)
        journal_save_transform(scene, slots[i]);
    uint32_t flags = store_poses(scene, count, positions, rotations);
    if (rotations && (!all_unit || flags & NODE_HAS_MATRIX))
        for (size_t i = 0; i < count; i++)
            finish_rotation(scene, slots[i]);
    if (scene->nodes.are_moves_read || flags & NODE_WATCHED)
        for (size_t i = 0; i < count; i++)
            mark_dirty(&scene->nodes, slots[i]); // Which tells the readers.
    return SCENED_OK;
}
