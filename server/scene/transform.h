// Writing local transforms: the steps that every kind of move and turn ends in.
#ifndef SERVER_SCENE_TRANSFORM_H
#define SERVER_SCENE_TRANSFORM_H

#include "server/scene/internal.h"

/// How far a quaternion's squared length may be from 1 for it to count as unit. One that was typed
/// to a float's precision is then kept as typed.
#define UNIT_TOLERANCE 4e-7

/// Call it before writing to a node's local transform.
static inline scened_status transform_begin(scened_scene *scene, slot node) {
    if (scene->journal.depth) {
        TRY(journal_reserve(scene, 1));
        journal_save_transform(scene, node);
    }
    mark_dirty(&scene->nodes, node);
    return SCENED_OK;
}

static inline void store_rotation(node_storage *nodes, slot node, scened_quat unit) {
    float *rotation = nodes->locals[node].rotation;
    rotation[0] = (float)unit.x;
    rotation[1] = (float)unit.y;
    rotation[2] = (float)unit.z;
    rotation[3] = (float)unit.w;
    nodes->details[node].quat = unit;
    put_flags(nodes, node, NODE_DETAIL, NODE_EXACT_QUAT);
}

/// The product of two unit quaternions, pulled back to length 1. It is so near already that one
/// step of Newton's method does it, without a square root.
static inline scened_quat quat_chain(scened_quat a, scened_quat b) {
    scened_quat product = quat_multiply(a, b);
    return quat_scale(product, 1.5 - 0.5 * quat_dot(product, product));
}

/// Checks a rotation from outside, and makes it unit.
scened_status transform_check_rotation(scened_scene *scene, scened_quat *rotation);

scened_status transform_set_position(scened_scene *scene, slot node, scened_vec3 position);

/// Drops the node's shear.
scened_status transform_set_rotation(scened_scene *scene, slot node, scened_quat unit);

/// Keeps it.
scened_status transform_turn_to(scened_scene *scene, slot node, scened_quat unit);

/// With `is_exact`, the axes read back as given. Without, shear that is only rounding is dropped.
scened_status transform_set_affine(scened_scene *scene, slot node, const affine *local,
                                   bool is_exact);

scened_status transform_set_world(scened_scene *scene, slot node, const affine *world);

/// Refuses a matrix that is NULL, not affine, or not finite as it would be stored.
scened_status transform_check_matrix(scened_scene *scene, const scened_mat4 *matrix);

#endif
