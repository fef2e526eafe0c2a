// Moves, turns and reads that involve a node's ancestors or its own axes.
#include "server/scene/transform.h"

#include <inttypes.h>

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
    return transform_set_affine(scene, node, &local, false);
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
    TRY(transform_check_matrix(scene, matrix));
    affine world = affine_from_mat4(matrix);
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
    return transform_set_position(scene, at, point_in(&space, position));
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
    TRY(transform_check_rotation(scene, &rotation));
    TRY(parent_rotation(scene, at, &above));
    return transform_set_rotation(scene, at, quat_chain(quat_inverse(above), rotation));
}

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
    return transform_set_position(
        scene, at, vec3_add(vec3_from_doubles(scene->nodes.locals[at].position), offset));
}

scened_status scened_rotate_by(scened_scene *scene, scened_id node, scened_quat turn,
                               scened_space space) {
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(transform_check_rotation(scene, &turn));
    scened_quat rotation = node_rotation(&scene->nodes, at);
    if (space == SCENED_LOCAL)
        return transform_turn_to(scene, at, quat_chain(rotation, turn));
    if (space == SCENED_WORLD) {
        scened_quat above;
        TRY(parent_rotation(scene, at, &above));
        turn = quat_multiply(quat_multiply(quat_inverse(above), turn), above);
    } else if (space != SCENED_PARENT) {
        return refuse_space(scene, space);
    }
    return transform_turn_to(scene, at, quat_chain(turn, rotation));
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
    return transform_turn_to(
        scene, at, quat_chain(facing(back, up), quat_inverse(unturned_facing(&scene->nodes, at))));
}
