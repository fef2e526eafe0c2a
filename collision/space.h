// Poses, motions and boxes: where things are, and where they are going.
#ifndef COLLISION_SPACE_H
#define COLLISION_SPACE_H

#include "protocol/support/math3d.h"

/// Multiples of this angle spread evenly around a circle, however many there are.
#define GOLDEN_ANGLE 2.399963229728653

typedef struct rigid_pose {
    scened_vec3 position;
    scened_quat rotation;
} rigid_pose;

typedef struct rigid_motion {
    scened_vec3 linear, angular;
} rigid_motion;

static inline bool affine_equal(const affine *a, const affine *b) {
    return vec3_equal(a->origin, b->origin) && vec3_equal(a->axes.x, b->axes.x) &&
           vec3_equal(a->axes.y, b->axes.y) && vec3_equal(a->axes.z, b->axes.z);
}

static inline scened_vec3 pose_apply(const rigid_pose *pose, scened_vec3 point) {
    return vec3_add(pose->position, quat_apply(pose->rotation, point));
}

/// A point of the world in the pose's own space.
static inline scened_vec3 pose_unapply(const rigid_pose *pose, scened_vec3 point) {
    return quat_apply(quat_inverse(pose->rotation), vec3_sub(point, pose->position));
}

/// Takes points from the space of `pose` to that of `frame`.
static inline affine pose_relative(const rigid_pose *pose, const rigid_pose *frame) {
    return (affine){basis_from_quat(quat_multiply(quat_inverse(frame->rotation), pose->rotation)),
                    pose_unapply(frame, pose->position)};
}

/// Where a steady motion leads in `time`, which may be negative. It is exact for any angle.
static inline rigid_pose pose_after(rigid_pose pose, const rigid_motion *motion, double time) {
    pose.position = vec3_add_scaled(pose.position, motion->linear, time);
    double spin = vec3_length(motion->angular);
    if (spin > 0 && time != 0) {
        scened_quat turn = quat_from_axis_angle(vec3_scale(motion->angular, 1 / spin), spin * time);
        scened_quat turned = quat_multiply(turn, pose.rotation);
        pose.rotation = quat_scale(turned, 1 / sqrt(quat_dot(turned, turned)));
    }
    return pose;
}

/// The steady motion that leads from one pose to another in `time`, the short way round.
static inline rigid_motion motion_between(rigid_pose from, rigid_pose to, double time) {
    scened_quat turn = quat_multiply(to.rotation, quat_inverse(from.rotation));
    turn = quat_scale(turn, turn.w < 0 ? -1 : 1);
    scened_vec3 axis = {turn.x, turn.y, turn.z};
    double angle = 2 * atan2(vec3_length(axis), turn.w);
    if (quat_equal(from.rotation, to.rotation) || !vec3_normalize(&axis))
        angle = 0;
    return (rigid_motion){vec3_scale(vec3_sub(to.position, from.position), 1 / time),
                          vec3_scale(axis, angle / time)};
}

/// The velocity of the point at `arm` from the centre.
static inline scened_vec3 motion_at(const rigid_motion *motion, scened_vec3 arm) {
    return vec3_add(motion->linear, vec3_cross(motion->angular, arm));
}

static inline bool motion_is_zero(const rigid_motion *motion) {
    return vec3_equal(motion->linear, vec3_all(0)) && vec3_equal(motion->angular, vec3_all(0));
}

// ---- Boxes along the axes ----------------------------------------------------------------------

#define BOX_EMPTY ((scened_box){vec3_all(INFINITY), vec3_all(-INFINITY)})

static inline bool box_is_empty(const scened_box *box) {
    return box->min.x > box->max.x;
}

static inline scened_box box_around(scened_vec3 centre, scened_vec3 extent) {
    return (scened_box){vec3_sub(centre, extent), vec3_add(centre, extent)};
}

static inline scened_vec3 box_centre(const scened_box *box) {
    return vec3_scale(vec3_add(box->min, box->max), 0.5);
}

/// Half its size.
static inline scened_vec3 box_extent(const scened_box *box) {
    return vec3_scale(vec3_sub(box->max, box->min), 0.5);
}

/// How far it reaches from the origin along any axis.
static inline double box_reach(scened_box box) {
    return max_of(vec3_reach(box.min), vec3_reach(box.max));
}

static inline scened_box box_join(scened_box a, scened_box b) {
    return (scened_box){vec3_min(a.min, b.min), vec3_max(a.max, b.max)};
}

static inline scened_box box_include(scened_box box, scened_vec3 point) {
    return box_join(box, (scened_box){point, point});
}

static inline scened_box box_move(scened_box box, scened_vec3 shift) {
    return (scened_box){vec3_add(box.min, shift), vec3_add(box.max, shift)};
}

/// All that a box covers while it slides by `shift`.
static inline scened_box box_sweep(scened_box box, scened_vec3 shift) {
    return box_join(box, box_move(box, shift));
}

static inline scened_box box_grow(scened_box box, double margin) {
    return (scened_box){vec3_sub(box.min, vec3_all(margin)), vec3_add(box.max, vec3_all(margin))};
}

static inline bool box_overlaps(const scened_box *a, const scened_box *b) {
    return a->min.x <= b->max.x && b->min.x <= a->max.x && a->min.z <= b->max.z &&
           b->min.z <= a->max.z && a->min.y <= b->max.y && b->min.y <= a->max.y;
}

static inline bool box_contains(const scened_box *outer, const scened_box *inner) {
    return outer->min.x <= inner->min.x && inner->max.x <= outer->max.x &&
           outer->min.y <= inner->min.y && inner->max.y <= outer->max.y &&
           outer->min.z <= inner->min.z && inner->max.z <= outer->max.z;
}

/// What a search covers: a box that slides along a line. A ray has no extent, and a box that stays
/// where it is has no `along`.
typedef struct box_path {
    scened_vec3 from, along, extent;
    /// The share of `along` that still matters. A search may lower it as it finds things.
    const double *limit;
} box_path;

static inline bool narrow_to_slab(double low, double high, double along, double *enter,
                                  double *leave) {
    if (along == 0)
        return low <= 0 && high >= 0;
    double first = low / along, second = high / along;
    *enter = max_of(*enter, min_of(first, second));
    *leave = min_of(*leave, max_of(first, second));
    return *enter <= *leave;
}

static inline bool box_path_meets(const box_path *path, const scened_box *box) {
    scened_vec3 low = vec3_sub(vec3_sub(box->min, path->from), path->extent);
    scened_vec3 high = vec3_add(vec3_sub(box->max, path->from), path->extent);
    double enter = 0, leave = path->limit ? *path->limit : 1;
    return narrow_to_slab(low.x, high.x, path->along.x, &enter, &leave) &&
           narrow_to_slab(low.z, high.z, path->along.z, &enter, &leave) &&
           narrow_to_slab(low.y, high.y, path->along.y, &enter, &leave);
}

#endif
