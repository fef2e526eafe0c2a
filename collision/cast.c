// Casts: how far a ray or a moving shape gets before it meets another shape.
//
// Rays are worked out in closed form. Shapes use conservative advancement: the plane between two
// convex cells gives a time in which they cannot meet, so the search skips that far and looks
// again. All of it happens in the space of the second shape, where its cells stand still.
#include "collision/query.h"

#include <assert.h>

enum {
    MAX_ADVANCES = 48,
};

// ---- Rays --------------------------------------------------------------------------------------

typedef struct ray_search {
    scened_vec3 from, along;
    ray_hit hit; ///< Its normal has any length.
    bool has_hit;
} ray_search;

static void offer(ray_search *ray, double fraction, scened_vec3 normal) {
    if (fraction >= 0 && fraction <= ray->hit.fraction) {
        ray->hit = (ray_hit){fraction, normal};
        ray->has_hit = true;
    }
}

/// When `from + time * along` is within `radius` of the origin. False if it never is.
static bool cross_ball(scened_vec3 from, scened_vec3 along, double radius, double *enter,
                       double *leave) {
    double length2 = vec3_dot(along, along);
    // Going by way of the nearest point keeps a long ray exact.
    double middle = length2 > 0 ? -vec3_dot(from, along) / length2 : 0;
    scened_vec3 nearest = vec3_add_scaled(from, along, middle);
    double depth2 = radius * radius - vec3_dot(nearest, nearest);
    if (depth2 < 0)
        return false;
    double half = length2 > 0 ? sqrt(depth2 / length2) : INFINITY;
    *enter = middle - half;
    *leave = middle + half;
    return true;
}

/// A sphere or a capsule, which lies along y in its own space.
static void cast_at_round(ray_search *ray, const convex *cell) {
    double top = cell->vertices[cell->vertex_count - 1].y, enter, leave;
    scened_vec3 on_axis = {0, max_of(-top, min_of(ray->from.y, top)), 0};
    if (vec3_length(vec3_sub(ray->from, on_axis)) < cell->radius)
        return;
    scened_vec3 from = {ray->from.x, 0, ray->from.z}, along = {ray->along.x, 0, ray->along.z};
    if (cross_ball(from, along, cell->radius, &enter, &leave) &&
        fabs(ray->from.y + ray->along.y * enter) < top)
        offer(ray, enter, vec3_add_scaled(from, along, enter));
    for (uint32_t i = 0; i < cell->vertex_count; i++) {
        from = vec3_sub(ray->from, cell->vertices[i]);
        if (cross_ball(from, ray->along, cell->radius, &enter, &leave))
            offer(ray, enter, vec3_add_scaled(from, ray->along, enter));
    }
}

static void cast_at_triangle(ray_search *ray, const convex *cell) {
    double rate = vec3_dot(cell->normals[0], ray->along);
    if (rate == 0)
        return;
    double fraction = vec3_dot(cell->normals[0], vec3_sub(cell->vertices[0], ray->from)) / rate;
    scened_vec3 point = vec3_add_scaled(ray->from, ray->along, fraction);
    for (int i = 0; i < 3; i++) {
        scened_vec3 side = vec3_sub(cell->vertices[(i + 1) % 3], cell->vertices[i]);
        scened_vec3 area = vec3_cross(side, vec3_sub(point, cell->vertices[i]));
        // Triangles overlap a little, or a ray could slip between two that share a side.
        if (vec3_dot(area, cell->normals[0]) < -1e-7 * vec3_dot(side, side))
            return;
    }
    offer(ray, fraction, cell->normals[rate > 0]);
}

static void cast_at_polyhedron(ray_search *ray, const convex *cell) {
    double enter = -1, leave = INFINITY;
    scened_vec3 normal = {0};
    for (uint32_t i = 0; i < cell->face_count; i++) {
        double height = vec3_dot(cell->normals[i], vec3_sub(ray->from, convex_corner(cell, i, 0)));
        double rate = vec3_dot(cell->normals[i], ray->along);
        if (rate == 0 && height > 0)
            return;
        if (rate > 0) {
            leave = min_of(leave, -height / rate);
        } else if (rate < 0 && -height / rate > enter) {
            enter = -height / rate;
            normal = cell->normals[i];
        }
    }
    if (enter <= leave)
        offer(ray, enter, normal);
}

static void cast_at_cell(void *ray, const convex *cell) {
    if (cell->face_count == 0)
        cast_at_round(ray, cell);
    else if (cell->vertex_count == 3)
        cast_at_triangle(ray, cell);
    else
        cast_at_polyhedron(ray, cell);
}

bool shape_raycast(const shape *target, const rigid_pose *pose, scened_vec3 from, scened_vec3 along,
                   ray_hit *hit) {
    ray_search ray = {pose_unapply(pose, from), quat_apply(quat_inverse(pose->rotation), along),
                      *hit, false};
    // The extent keeps rounding from losing a flat box, or the very edge of one.
    scened_vec3 extent = vec3_all(1e-6 + 1e-12 * vec3_reach(ray.from));
    shape_visit(target, &(box_path){ray.from, ray.along, extent, &ray.hit.fraction}, cast_at_cell,
                &ray);
    if (!ray.has_hit || !vec3_normalize(&ray.hit.normal))
        return false;
    *hit = (ray_hit){ray.hit.fraction, quat_apply(pose->rotation, ray.hit.normal)};
    return true;
}

// ---- Sweeps ------------------------------------------------------------------------------------

/// A gap that counts as none.
#define SWEEP_CONTACT 1e-7

/// How far past a contact a sweep looks, to tell a hit from a seam that it slides over.
#define SWEEP_DEPTH 0.002

typedef struct sweep_search {
    const shape *probe;
    affine place;
    scened_vec3 along;
    sweep_hit hit;
    bool has_hit;
} sweep_search;

static separation separation_at(const sweep_search *sweep, const convex *cell, double fraction) {
    convex_storage storage;
    affine place = {sweep->place.axes,
                    vec3_add_scaled(sweep->place.origin, sweep->along, fraction)};
    convex placed = convex_place(&sweep->probe->solid, &place, &storage);
    return convex_separation(&placed, cell, INFINITY);
}

/// The gap is a convex function of the way, so Newton's method never steps past its first zero.
static void slide_at_cell(void *context, const convex *cell) {
    sweep_search *sweep = context;
    double fraction = 0, depth = min_of(SWEEP_DEPTH, sweep->probe->inner_radius / 2);
    for (int i = 0; fraction <= sweep->hit.ray.fraction; i++) {
        separation found = separation_at(sweep, cell, fraction);
        double rate = -vec3_dot(found.normal, sweep->along);
        if (!(rate > 1e-9 * vec3_length(sweep->along)))
            return;
        if (found.gap > SWEEP_CONTACT && i < MAX_ADVANCES) {
            fraction += found.gap / rate;
            continue;
        }
        if (separation_at(sweep, cell, fraction + depth / rate).gap < -depth / 4) {
            sweep->hit = (sweep_hit){{fraction, found.normal}, found.point};
            sweep->has_hit = true;
        }
        return;
    }
}

bool shape_sweep(const shape *probe, const rigid_pose *start, scened_vec3 along,
                 const shape *target, const rigid_pose *pose, sweep_hit *hit) {
    sweep_search sweep = {probe, pose_relative(start, pose),
                          quat_apply(quat_inverse(pose->rotation), along), *hit, false};
    convex_storage storage;
    convex placed = convex_place(&probe->solid, &sweep.place, &storage);
    scened_box box = box_grow(convex_bounds(&placed), SWEEP_CONTACT);
    box_path path = {box_centre(&box), sweep.along, box_extent(&box), &sweep.hit.ray.fraction};
    shape_visit(target, &path, slide_at_cell, &sweep);
    if (sweep.has_hit)
        *hit =
            (sweep_hit){{sweep.hit.ray.fraction, quat_apply(pose->rotation, sweep.hit.ray.normal)},
                        pose_apply(pose, sweep.hit.point)};
    return sweep.has_hit;
}

// ---- Moving shapes -----------------------------------------------------------------------------

/// How `a` lies and moves at one moment, in the space of `b`.
typedef struct snapshot {
    affine place;
    scened_vec3 velocity;       ///< Of its centre, if `b` did not turn.
    scened_vec3 spin_a, spin_b; ///< The angular velocities.
} snapshot;

typedef struct impact_search {
    moving_shape a, b;
    const impact_rule *rule;
    double start, end; ///< `end` falls to each impact that is found.
    double span;       ///< From `start` to the first `end`.
    double limit;      ///< What is left of `span`, as a share.
    bool has_hit;
    snapshot first; ///< At `start`, which all cells begin with.
    convex placed;  ///< The same.
} impact_search;

static snapshot snapshot_at(const impact_search *search, double time) {
    const moving_shape *a = &search->a, *b = &search->b;
    rigid_pose pose_a = pose_after(a->pose, &a->motion, time);
    rigid_pose pose_b = pose_after(b->pose, &b->motion, time);
    scened_quat inward = quat_inverse(pose_b.rotation);
    return (snapshot){pose_relative(&pose_a, &pose_b),
                      quat_apply(inward, vec3_sub(a->motion.linear, b->motion.linear)),
                      quat_apply(inward, a->motion.angular), quat_apply(inward, b->motion.angular)};
}

/// How long a height lasts, if it changes at `rate` and that falls by at most `bend` a second.
static double time_to_fall(double height, double rate, double bend) {
    double pace = sqrt(rate * rate + 2 * bend * height) - rate;
    return pace > 0 ? 2 * height / pace : INFINITY;
}

/// A time in which no vertex of `a` sinks more than `room` below where its lowest is now.
static double safe_time(const impact_search *search, const snapshot *now, const convex *a,
                        double reach, scened_vec3 normal, double room) {
    scened_vec3 centre = now->place.origin;
    scened_vec3 tilt_a = vec3_cross(normal, now->spin_a), tilt_b = vec3_cross(normal, now->spin_b);
    double spin_a = vec3_length(now->spin_a), lean_b = vec3_length(tilt_b);
    double speed = vec3_length(now->velocity), spin_b = vec3_length(now->spin_b);
    // The Coriolis and centrifugal terms of a turning space, and the arcs of a turning shape.
    double bend = lean_b * (2 * speed + spin_b * (vec3_length(centre) + speed * search->span));
    double lean_a = min_of(spin_a, vec3_length(tilt_a) + spin_a * lean_b * search->span);
    double vertex_bend = bend + reach * (spin_a * lean_a + lean_b * (2 * spin_a + spin_b));
    double rate = vec3_dot(normal, now->velocity) - vec3_dot(tilt_b, centre);
    double floor = vec3_dot(normal, a->vertices[convex_support(a, vec3_negate(normal))]) - room;

    double time = INFINITY;
    scened_vec3 tilt = vec3_sub(tilt_a, tilt_b);
    for (uint32_t i = 0; i < a->vertex_count; i++) {
        double turning = vec3_dot(tilt, vec3_sub(a->vertices[i], centre));
        double height = vec3_dot(normal, a->vertices[i]) - floor;
        time = min_of(time, time_to_fall(height, rate + turning, vertex_bend));
    }
    // However fast it spins, it stays inside a ball.
    double clearance = vec3_dot(normal, centre) - reach - floor;
    return clearance > 0 ? max_of(time, time_to_fall(clearance, rate, bend)) : time;
}

/// Lowers the search's `end` to when the gap to `cell` gets down to `least`. `own` is what moves,
/// `placed` is that at the start, and `found` is their separation then.
static void advance(impact_search *search, const convex *own, convex placed, const convex *cell,
                    separation found, double least) {
    const double near_enough = min_of(found.gap - least, search->rule->tolerance) / 4;
    double reach = own->vertex_count > 1 ? search->a.shape->core_radius : 0;
    double time = search->start;
    snapshot now = search->first;
    convex_storage storage;
    for (int i = 0; i < MAX_ADVANCES && found.gap - least > near_enough; i++) {
        time += safe_time(search, &now, &placed, reach, found.normal, found.gap - least);
        if (!(time < search->end))
            return;
        now = snapshot_at(search, time);
        placed = convex_place(own, &now.place, &storage);
        found = convex_separation(&placed, cell, INFINITY);
    }
    search->end = time;
    search->limit = (time - search->start) / search->span;
    search->has_hit = true;
}

static void sweep_against_cell(void *context, const convex *cell) {
    impact_search *search = context;
    const impact_rule *rule = search->rule;
    separation found = convex_separation(&search->placed, cell, INFINITY);
    double depth = max_of(-found.gap, 0);
    if (depth < rule->deepest) {
        double least = -depth - impact_allowance(rule, depth);
        advance(search, &search->a.shape->solid, search->placed, cell, found, least);
    } else if (rule->guards_centre) {
        convex own = {.vertices = &(scened_vec3){0}, .vertex_count = 1};
        convex centre = {.vertices = &search->first.place.origin, .vertex_count = 1};
        found = convex_separation(&centre, cell, INFINITY);
        // Halving the gap in each sweep would close it in the end, so the last of it is kept.
        double least = max_of(found.gap / 2, min_of(rule->tolerance, found.gap - 1e-9));
        if (found.gap > 1e-9)
            advance(search, &own, centre, cell, found, least);
    }
}

/// A ball is the same however it turns.
static moving_shape without_idle_spin(moving_shape moving) {
    if (moving.shape->core_radius == 0)
        moving.motion.angular = vec3_all(0);
    return moving;
}

/// How far a turn by `angle` can take a point that is at distance 1 from the axis.
static double chord(double angle) {
    return min_of(angle, 2);
}

double shape_time_of_impact(const moving_shape *a, const moving_shape *b, double duration,
                            const impact_rule *rule) {
    assert(!a->shape->meshes);
    impact_search search = {.a = without_idle_spin(*a), .b = without_idle_spin(*b), .rule = rule};
    double outer = shape_outer_radius(a->shape);
    if (!cross_ball(vec3_sub(a->pose.position, b->pose.position),
                    vec3_sub(a->motion.linear, b->motion.linear),
                    outer + shape_outer_radius(b->shape), &search.start, &search.end))
        return duration;
    search.start = max_of(search.start, 0);
    search.end = min_of(search.end, duration);
    search.span = search.end - search.start;
    if (search.span <= 0)
        return duration;

    convex_storage storage;
    const snapshot *first = &search.first;
    search.limit = 1;
    search.first = snapshot_at(&search, search.start);
    search.placed = convex_place(&a->shape->solid, &first->place, &storage);

    scened_box box = convex_bounds(&search.placed);
    box_path path = {.from = first->place.origin, .limit = &search.limit};
    path.along = vec3_sub(snapshot_at(&search, search.end).place.origin, path.from);
    path.extent = vec3_max(vec3_sub(box.max, path.from), vec3_sub(path.from, box.min));
    double turn_a = vec3_length(first->spin_a) * search.span;
    double turn_b = vec3_length(first->spin_b) * search.span;
    double swing = chord(turn_a + turn_b) * a->shape->core_radius;
    // In a space that turns, the centre's way is bent.
    double run = vec3_length(first->velocity) * search.span, far = vec3_length(path.from) + run;
    double bow = min_of(turn_b * (2 * run + turn_b * far) / 8, 2 * far);
    path.extent = vec3_min(vec3_add(path.extent, vec3_all(swing)), vec3_all(outer));
    path.extent = vec3_add(path.extent, vec3_all(bow));
    shape_visit(b->shape, &path, sweep_against_cell, &search);
    return search.has_hit ? search.end : duration;
}

scened_box shape_swept_bounds(const moving_shape *moving, double duration) {
    const shape *form = moving->shape;
    scened_box box = shape_bounds_at(form, &moving->pose);
    scened_vec3 spin = moving->motion.angular;
    if (!vec3_equal(spin, vec3_all(0))) {
        scened_box ball = box_around(moving->pose.position, vec3_all(shape_outer_radius(form)));
        box = box_grow(box, chord(vec3_length(spin) * duration) * form->core_radius);
        box = (scened_box){vec3_max(box.min, ball.min), vec3_min(box.max, ball.max)};
    }
    return box_sweep(box, vec3_scale(moving->motion.linear, duration));
}
