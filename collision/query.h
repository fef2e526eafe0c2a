// Exact questions about shapes: how far apart two are, when they will meet, and what a ray hits.
//
// Each takes its poses as arguments, so it answers for the past as well as for the present. None
// allocates or keeps anything. Of two shapes, the first must be convex.
#ifndef COLLISION_QUERY_H
#define COLLISION_QUERY_H

#include "collision/shape.h"

// ---- Distance ----------------------------------------------------------------------------------

/// Where one convex cell is nearest to another, or deepest in it.
typedef struct separation {
    double gap;         ///< Negative where they overlap.
    scened_vec3 normal; ///< The way that the first would go to get away from the second.
    scened_vec3 point;  ///< On the second.
} separation;

/// For two cells in the same space. If the gap is more than `reach`, the answer may be rough: a
/// plane with that normal parts them by that gap, which is still more than `reach`. The depth of an
/// overlap is never too small. It may be too large if it is under half a millimetre, or if two fine
/// hulls are deep in each other.
separation convex_separation(const convex *a, const convex *b, double reach);

/// The room between two cells along a direction of length 1 that points from `b` to `a`.
double convex_gap_along(const convex *a, const convex *b, scened_vec3 direction);

/// The least separation from any cell of `b`, in the world. Beyond `reach`, its gap is infinite.
separation shape_separation(const shape *a, const rigid_pose *pose_a, const shape *b,
                            const rigid_pose *pose_b, double reach);

/// Whether they touch. Of a mesh, only the triangles count.
bool shape_overlaps(const shape *a, const rigid_pose *pose_a, const shape *b,
                    const rigid_pose *pose_b);

// ---- Time of impact ----------------------------------------------------------------------------

/// A shape that moves and turns at a steady rate. Its pose is that at time 0.
typedef struct moving_shape {
    const shape *shape;
    rigid_pose pose;
    rigid_motion motion;
} moving_shape;

/// What counts as an impact. Shapes that only slide along each other, or over a seam, never
/// overlap by much, so a little overlap is let pass.
typedef struct impact_rule {
    double tolerance;   ///< How far they may overlap. Those that do already may add less.
    double deepest;     ///< No run of sweeps takes them beyond this.
    bool guards_centre; ///< Whether a cell that is deeper already still stops the centre of `a`.
} impact_rule;

/// How much deeper the rule lets two shapes get that overlap by `depth` already.
static inline double impact_allowance(const impact_rule *rule, double depth) {
    return min_of(max_of(rule->tolerance - depth / 2, rule->tolerance / 10),
                  (rule->deepest - depth) / 2);
}

/// The first time at which the rule would be broken, or `duration` if there is none before that.
/// It may come early for shapes that spin fast while they nearly touch, but never late.
double shape_time_of_impact(const moving_shape *a, const moving_shape *b, double duration,
                            const impact_rule *rule);

/// A box that holds the shape all the while.
scened_box shape_swept_bounds(const moving_shape *moving, double duration);

// ---- Rays and sweeps ---------------------------------------------------------------------------

typedef struct ray_hit {
    double fraction;    ///< Of the way along the ray.
    scened_vec3 normal; ///< It faces the ray's start.
} ray_hit;

/// Replaces `hit` and gives true if the ray meets the shape no later than `hit->fraction`. A ray
/// that starts inside a convex shape does not hit it.
bool shape_raycast(const shape *target, const rigid_pose *pose, scened_vec3 from, scened_vec3 along,
                   ray_hit *hit);

typedef struct sweep_hit {
    ray_hit ray;
    scened_vec3 point; ///< On the target.
} sweep_hit;

/// The same for a shape that slides without turning. What it touches at the start stops it only if
/// it would go deeper, and what it only slides along does not.
bool shape_sweep(const shape *probe, const rigid_pose *start, scened_vec3 along,
                 const shape *target, const rigid_pose *pose, sweep_hit *hit);

#endif
