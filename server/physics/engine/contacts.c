// The points where two bodies touch, or soon may.
//
// Each convex cell that is near gives a normal. The faces of the two sides that look along it are
// clipped against each other, which gives the corners of the patch where they meet. The patches of
// a mesh's triangles are then thinned to a few points for each direction.
//
// A point that still has a gap is speculative: it lets the bodies close that gap and no more.
#include "server/physics/engine/state.h"

#define SAME_DIRECTION (1 - 1e-9)
#define SAME_PATCH 0.995 ///< The cosine between normals that are thinned together.

enum {
    MAX_PATCH_POINTS = 8,
    MAX_PAIR_POINTS = 48,
    MAX_TANGLES = 12,
    MAX_POLYGON = 2 * MAX_CONVEX_VERTICES,
    MAX_HINTS = 2 * (MAX_SUPPORTS + 1),
};

/// A direction in which one of the bodies is held up, turned to point away from `b`.
typedef struct hint {
    scened_vec3 normal;
    bool is_of_a;
    bool is_guess; ///< It is only the way up, and not a face that the body lay against.
} hint;

/// One pair being looked at. All of it is in the space of `b`, but for what it gives out.
typedef struct collider {
    engine *engine;
    body_pair *pair;
    rigid_pose pose_b;
    convex a;
    scened_vec3 centre_a;
    rigid_motion motion_a, motion_b;
    double reach, tolerance;
    hint hints[MAX_HINTS];
    uint32_t hint_count;
    engine_contact nearest;
    bool is_impact, has_left_out, has_failed;
} collider;

// ---- Seams -------------------------------------------------------------------------------------

/// How a body would go if it slid. The spin of a dynamic one is left out, since it may be rolling.
static scened_vec3 sliding_velocity(const engine_body *body, const rigid_motion *motion,
                                    scened_vec3 arm) {
    return is_movable(body) ? motion->linear : motion_at(motion, arm);
}

/// A body that slides over flush tiles is nearest to the next tile's edge, and that normal would
/// stop it or throw it up. But any plane that parts two shapes keeps them apart, so a direction in
/// which the body is held up already is used if it parts them too, give or take a low lip.
static scened_vec3 avoid_seam(const collider *self, const convex *cell, const separation *found) {
    const double lip = 2.5 * self->tolerance, slower = 1e-3, sharp_turn = 0.7;
    scened_vec3 velocity = vec3_sub(
        sliding_velocity(self->pair->a, &self->motion_a, vec3_sub(found->point, self->centre_a)),
        sliding_velocity(self->pair->b, &self->motion_b, found->point));
    scened_vec3 best = found->normal;
    double least_closing = max_of(-vec3_dot(velocity, best), 0);
    bool is_settled = false;
    for (const hint *each = self->hints; each < self->hints + self->hint_count; each++) {
        // At the foot of a ramp, it is the ramp's own face that parts them.
        scened_vec3 axes[] = {each->normal, each->normal};
        if (each->is_of_a && cell->face_count)
            axes[1] = cell->normals[convex_facing(cell, each->normal)];
        else if (!each->is_of_a && self->a.face_count)
            axes[1] = vec3_negate(self->a.normals[convex_facing(&self->a, vec3_negate(axes[0]))]);
        for (int i = 0; i < 2; i++) {
            double likeness = vec3_dot(axes[i], found->normal);
            double closing = max_of(-vec3_dot(velocity, axes[i]), 0);
            is_settled |= i == 0 && likeness > SAME_DIRECTION;
            // A guess must not keep a ball from rolling off the edge that it rests on.
            bool wins_tie = !is_settled && (!each->is_guess || likeness < sharp_turn);
            bool is_better = closing < least_closing + (wins_tie ? slower : -slower);
            if (is_better && likeness > -sharp_turn && likeness <= SAME_DIRECTION &&
                convex_gap_along(&self->a, cell, axes[i]) >= -lip) {
                best = axes[i];
                least_closing = closing;
                is_settled = true;
            }
        }
    }
    return best;
}

/// The body on whose face a normal stands, or NULL. What cannot move comes first, and gives its
/// face's exact normal, or that would drift from step to step as a support.
static const engine_body *find_face(const collider *self, const convex *cell, scened_vec3 *normal) {
    const engine_body *bodies[] = {self->pair->b, self->pair->a};
    const convex *sides[] = {cell, &self->a};
    for (int i = 0, side = !is_movable(self->pair->a); i < 2; i++, side = !side) {
        if (!sides[side]->face_count)
            continue;
        double sign = side ? -1 : 1;
        uint32_t index = convex_facing(sides[side], vec3_scale(*normal, sign));
        scened_vec3 face = vec3_scale(sides[side]->normals[index], sign);
        if (vec3_dot(face, *normal) > 1 - 1e-6) {
            *normal = i == 0 ? face : *normal;
            return bodies[side];
        }
    }
    return NULL;
}

static void add_hint(collider *self, const engine_body *body, scened_vec3 normal, bool is_guess) {
    bool is_of_a = body == self->pair->a;
    normal =
        quat_apply(quat_inverse(self->pose_b.rotation), is_of_a ? normal : vec3_negate(normal));
    for (uint32_t i = 0; i < self->hint_count; i++)
        if (vec3_dot(self->hints[i].normal, normal) > SAME_DIRECTION)
            return;
    self->hints[self->hint_count++] = (hint){normal, is_of_a, is_guess};
}

static void add_hints(collider *self, const engine_body *body) {
    if (!is_movable(body))
        return;
    for (uint32_t i = 0; i < body->support_count; i++)
        add_hint(self, body, body->supports[i], false);
    // A body that has only just been put on a floor has no supports yet.
    scened_vec3 up = vec3_negate(self->engine->gravity);
    add_hint(self, body, vec3_normalize(&up) ? up : (scened_vec3){0, 1, 0}, true);
}

void find_supports(engine_body *body, uint64_t island_id) {
    double loads[MAX_SUPPORTS];
    uint32_t count = 0;
    for (size_t i = 0; i < body->pairs.count; i++) {
        const body_pair *pair = body->pairs.items[i];
        for (size_t j = 0; pair->island == island_id && j < pair->points.count; j++) {
            const contact_point *point = &pair->points.items[j];
            if (point->face_of != other_of(pair, body) || point->gap > tolerance_of(pair))
                continue;
            scened_vec3 normal = pair->a == body ? point->normal : vec3_negate(point->normal);
            uint32_t at = 0;
            while (at < count && vec3_dot(body->supports[at], normal) < 1 - 1e-6)
                at++;
            double load = point->impulse + (at < count ? loads[at] : 0);
            if (at == MAX_SUPPORTS && load <= loads[--at])
                continue;
            count += at == count;
            for (; at > 0 && loads[at - 1] < load; at--) {
                loads[at] = loads[at - 1];
                body->supports[at] = body->supports[at - 1];
            }
            loads[at] = load;
            body->supports[at] = normal;
        }
    }
    body->support_count = count;
}

// ---- Clipping ----------------------------------------------------------------------------------

/// A face, a line or a point.
typedef struct polygon {
    scened_vec3 corners[MAX_POLYGON];
    uint32_t count;
} polygon;

/// The side of a core that looks in a direction. Gives its normal, or zero if it has no faces.
static scened_vec3 side_of(const convex *cell, scened_vec3 direction, polygon *side) {
    if (!cell->face_count) {
        side->count = cell->vertex_count;
        memcpy(side->corners, cell->vertices, side->count * sizeof *side->corners);
        return vec3_all(0);
    }
    uint32_t face = convex_facing(cell, direction);
    side->count = cell->faces[face].count;
    for (uint32_t i = 0; i < side->count; i++)
        side->corners[i] = convex_corner(cell, face, i);
    return cell->normals[face];
}

/// Keeps what is on the `inward` side of the plane through `origin`.
static void clip(const polygon *in, scened_vec3 origin, scened_vec3 inward, polygon *out) {
    out->count = 0;
    for (uint32_t i = 0; i < in->count && out->count + 2 <= MAX_POLYGON; i++) {
        scened_vec3 from = in->corners[i], to = in->corners[i + 1 < in->count ? i + 1 : 0];
        double here = vec3_dot(inward, vec3_sub(from, origin));
        double there = vec3_dot(inward, vec3_sub(to, origin));
        if (here >= 0)
            out->corners[out->count++] = from;
        // A line has one side, not two.
        if ((here >= 0) != (there >= 0) && (in->count > 2 || i == 0))
            out->corners[out->count++] =
                vec3_add_scaled(from, vec3_sub(to, from), here / (here - there));
    }
}

/// Keeps what lies over `outline`, as seen along `outward`. Gives whichever buffer has the result.
static polygon *clip_to(const polygon *outline, scened_vec3 outward, polygon *kept,
                        polygon *spare) {
    for (uint32_t i = 0; i < outline->count && kept->count; i++) {
        scened_vec3 from = outline->corners[i];
        scened_vec3 along = vec3_sub(outline->corners[i + 1 < outline->count ? i + 1 : 0], from);
        clip(kept, from, outline->count == 2 ? along : vec3_cross(outward, along), spare);
        polygon *held = kept;
        kept = spare;
        spare = held;
    }
    return kept;
}

static double closing_speed(const collider *self, scened_vec3 normal, scened_vec3 point) {
    return vec3_dot(normal, vec3_sub(motion_at(&self->motion_b, point),
                                     motion_at(&self->motion_a, vec3_sub(point, self->centre_a))));
}

static void add_point(collider *self, scened_vec3 normal, scened_vec3 on_b, double gap,
                      const engine_body *face_of) {
    contact_point point = {normal, vec3_sub(on_b, self->centre_a), gap, .face_of = face_of};
    self->has_failed |= !ARRAY_PUSH(self->engine->candidates, point);
    double speed = closing_speed(self, normal, on_b);
    if (gap <= max_of(speed * self->engine->delta, TOUCH_GAP))
        self->nearest.speed = max_of(self->nearest.speed, speed);
}

/// Adds the corners of the patch where the two sides meet, and gives the least of their gaps.
static double add_patch(collider *self, const convex *cell, scened_vec3 normal,
                        const engine_body *face_of) {
    polygon of_a, of_b, spare;
    scened_vec3 plane_a = side_of(&self->a, vec3_negate(normal), &of_a);
    scened_vec3 plane_b = side_of(cell, normal, &of_b);
    double facing_a = -vec3_dot(plane_a, normal), facing_b = vec3_dot(plane_b, normal);
    if (of_a.count == 2 && of_b.count == 2) {
        // Capsules that lie side by side touch along a line. Others have just their nearest point.
        scened_vec3 line_a = vec3_sub(of_a.corners[1], of_a.corners[0]);
        scened_vec3 line_b = vec3_sub(of_b.corners[1], of_b.corners[0]);
        if (!vec3_normalize(&line_a) || !vec3_normalize(&line_b) ||
            fabs(vec3_dot(line_a, line_b)) < 0.999)
            return INFINITY;
        plane_b = vec3_reject(normal, line_b);
        facing_b = vec3_dot(plane_b, normal);
    }
    // The side that faces the normal better is the reference, and the other is clipped to it.
    bool is_b_reference = facing_b + 1e-3 >= facing_a;
    double facing = is_b_reference ? facing_b : facing_a, least = INFINITY;
    if (facing < 0.5)
        return INFINITY;
    const polygon *reference = is_b_reference ? &of_b : &of_a;
    const polygon *patch = clip_to(reference, is_b_reference ? normal : vec3_negate(normal),
                                   is_b_reference ? &of_a : &of_b, &spare);
    for (uint32_t i = 0; i < patch->count; i++) {
        double height = vec3_dot(is_b_reference ? plane_b : plane_a,
                                 vec3_sub(patch->corners[i], reference->corners[0])) /
                        facing;
        double gap = height - self->a.radius - cell->radius;
        double lift = cell->radius - (is_b_reference ? height : 0);
        if (gap <= self->reach)
            add_point(self, normal, vec3_add_scaled(patch->corners[i], normal, lift), gap, face_of);
        least = min_of(least, gap);
    }
    return least;
}

/// At speed, a speculative point would catch a corner that the body only passes. Bounces that are
/// solved together are early and can gain energy, so they are taken one at a time.
static bool is_left_to_sweep(const collider *self, double gap, double speed, bool is_on_face) {
    if (restitution_of(self->pair) > 0 && speed > SLOWEST_BOUNCE)
        return gap > (self->is_impact ? self->tolerance : -1.5 * self->tolerance);
    return gap > self->tolerance && !is_on_face && speed * self->engine->delta > self->reach;
}

static void collide_cell(void *context, const convex *cell) {
    collider *self = context;
    separation found = convex_separation(&self->a, cell, self->reach);
    if (found.gap > self->reach)
        return;
    scened_vec3 normal = avoid_seam(self, cell, &found);
    bool is_at_seam = !vec3_equal(normal, found.normal);
    const engine_body *face_of = find_face(self, cell, &normal);
    if (found.gap < self->nearest.gap) {
        self->nearest.gap = found.gap;
        self->nearest.point = found.point;
        self->nearest.normal = normal;
    }
    size_t before = self->engine->candidates.count;
    double least = add_patch(self, cell, normal, face_of);
    // The nearest point is not always on the faces that look along the normal.
    double slop = self->tolerance / 10;
    if (is_at_seam ? least == INFINITY && found.gap <= slop : least > found.gap + slop) {
        // A round body touches straight under its core, whatever the normal was.
        scened_vec3 core = vec3_add_scaled(found.point, found.normal, self->a.radius + found.gap);
        scened_vec3 on_b = vec3_add_scaled(core, normal, -self->a.radius - found.gap);
        add_point(self, normal, on_b, found.gap, is_at_seam ? NULL : face_of);
    }
    if (is_left_to_sweep(self, found.gap, closing_speed(self, normal, found.point), face_of)) {
        self->engine->candidates.count = before;
        self->has_left_out = true;
    }
}

// ---- Thinning ----------------------------------------------------------------------------------

static void swap_points(contact_point *a, contact_point *b) {
    contact_point held = *a;
    *a = *b;
    *b = held;
}

/// How much a point would add to the outline of the first `kept`: a length, and then an area.
static double gain_of(const contact_point *points, size_t kept, scened_vec3 offset) {
    scened_vec3 normal = points[0].normal, first = points[0].offset;
    if (kept == 1)
        return vec3_length(vec3_reject(vec3_sub(offset, first), normal));
    // The first is the deepest and may lie in the middle, so the line can grow at that end too.
    scened_vec3 line = vec3_sub(points[1].offset, first);
    double most = kept == 2 ? max_of(vec3_dot(line, vec3_sub(first, offset)), 0) : 0;
    for (size_t i = 0; i < kept; i++) {
        scened_vec3 from = points[i].offset, to = points[(i + 1) % kept].offset;
        double area = vec3_dot(normal, vec3_cross(vec3_sub(offset, from), vec3_sub(to, from)));
        most = max_of(most, area);
    }
    return most / vec3_length(line);
}

/// Brings forward up to four points that span a patch, after the first, and gives their number.
static size_t span_patch(contact_point *points, size_t count, double least_gain) {
    size_t kept = 1;
    for (; kept < 4 && kept < count; kept++) {
        size_t best = 0;
        double most = -INFINITY;
        for (size_t i = kept; i < count; i++) {
            // Of two points in about one place, the one that touches is worth more.
            double gain = gain_of(points, kept, points[i].offset), worth = gain - 4 * points[i].gap;
            if (gain > least_gain && worth > most) {
                most = worth;
                best = i;
            }
        }
        if (!best)
            break;
        swap_points(&points[kept], &points[best]);
        // The outline must go anticlockwise, for the areas outside it to be positive.
        scened_vec3 turn = vec3_cross(vec3_sub(points[1].offset, points[0].offset),
                                      vec3_sub(points[kept].offset, points[0].offset));
        if (kept == 2 && vec3_dot(turn, points[0].normal) < 0)
            swap_points(&points[1], &points[2]);
    }
    return kept;
}

/// The lowest starts a patch: the deepest, but one on a face before one on the edge beside it.
static double rank_of(const contact_point *point, double tolerance) {
    return point->gap - (point->face_of ? tolerance / 50 : 0);
}

/// Points that touch are thinned apart from speculative ones, which must not take their place.
static void thin(point_list *list, double tolerance) {
    contact_point *points = list->items;
    size_t kept = 0;
    for (size_t next = 0; next < list->count && kept + MAX_PATCH_POINTS <= MAX_PAIR_POINTS;) {
        for (size_t i = next + 1; i < list->count; i++)
            if (rank_of(&points[i], tolerance) <
                rank_of(&points[next], tolerance) - tolerance / 100)
                swap_points(&points[i], &points[next]);
        size_t end = next + 1;
        for (size_t i = end; i < list->count; i++)
            if (vec3_dot(points[i].normal, points[next].normal) > SAME_PATCH &&
                (points[i].gap > tolerance) == (points[next].gap > tolerance))
                swap_points(&points[i], &points[end++]);
        size_t spanning = span_patch(points + next, end - next, tolerance / 4);
        for (size_t i = next + spanning; i < end && spanning < MAX_PATCH_POINTS; i++)
            if (points[i].impulse > 0)
                swap_points(&points[i], &points[next + spanning++]);
        memmove(points + kept, points + next, spanning * sizeof *points);
        kept += spanning;
        next = end;
    }
    list->count = kept;
}

/// Gives each old point's impulses to the new point nearest to it, so that the solver starts warm.
static void inherit_impulses(point_list *fresh, const point_list *old) {
    for (const contact_point *was = old->items; was && was < old->items + old->count; was++) {
        contact_point *heir = NULL;
        double least = INFINITY;
        for (size_t i = 0; was->impulse > 0 && i < fresh->count; i++) {
            scened_vec3 shift = vec3_sub(fresh->items[i].offset, was->offset);
            if (vec3_dot(shift, shift) < least &&
                vec3_dot(fresh->items[i].normal, was->normal) > SAME_PATCH) {
                least = vec3_dot(shift, shift);
                heir = &fresh->items[i];
            }
        }
        if (heir) {
            heir->impulse += was->impulse;
            heir->friction = vec3_add(heir->friction, was->friction);
        }
    }
}

// ---- Pairs -------------------------------------------------------------------------------------

static rigid_motion motion_in(scened_quat inward, rigid_motion motion) {
    return (rigid_motion){quat_apply(inward, motion.linear), quat_apply(inward, motion.angular)};
}

/// A character that walks away wakes what lay on it.
static void note_burden(const body_pair *pair) {
    const double least_lean = 0.01;
    if (pair->report.gap < INFINITY && fabs(pair->report.normal.y) > least_lean) {
        engine_body *upper = pair->report.normal.y > 0 ? pair->a : pair->b;
        upper->lies_on_character |= has_kind(other_of(pair, upper), SCENED_BODY_CHARACTER);
    }
}

/// A step's report has the least gap and the greatest speed of all the times that it looked.
static void update_report(body_pair *pair, const collider *seen, bool is_first) {
    engine_contact *report = &pair->report;
    report->speed = max_of(is_first ? 0 : report->speed, seen->nearest.speed);
    if (!is_first && report->gap <= max_of(seen->nearest.gap, 0))
        return;
    report->gap = seen->nearest.gap;
    report->point = pose_apply(&seen->pose_b, seen->nearest.point);
    report->normal = vec3_add(quat_apply(seen->pose_b.rotation, seen->nearest.normal), vec3_all(0));
    note_burden(pair);
}

/// A small change of pose, as the motion that would make it in a second.
static rigid_motion small_move(const rigid_pose *from, const rigid_pose *to) {
    scened_quat turn = quat_multiply(to->rotation, quat_inverse(from->rotation));
    return (rigid_motion){vec3_sub(to->position, from->position),
                          vec3_scale((scened_vec3){turn.x, turn.y, turn.z}, turn.w < 0 ? -2 : 2)};
}

/// Most pairs in a pile all but rest. They keep their points, and only the gaps are corrected.
static bool keep_contacts(const engine *self, body_pair *pair) {
    const engine_body *a = pair->a, *b = pair->b;
    double limit = tolerance_of(pair) / 4;
    rigid_motion velocity_a = velocity_of(a), velocity_b = velocity_of(b);
    if (pair->drift > limit ||
        run_of(a, &velocity_a, self->delta) + run_of(b, &velocity_b, self->delta) > limit)
        return false;
    rigid_motion move_a = small_move(&pair->poses[0], &a->pose);
    rigid_motion move_b = small_move(&pair->poses[1], &b->pose);
    if ((pair->drift += run_of(a, &move_a, 1) + run_of(b, &move_b, 1)) > limit)
        return false;
    scened_vec3 apart = vec3_sub(a->pose.position, b->pose.position);
    for (size_t i = 0; i < pair->points.count; i++) {
        contact_point *point = &pair->points.items[i];
        point->gap +=
            vec3_dot(point->normal, vec3_sub(motion_at(&move_a, point->offset),
                                             motion_at(&move_b, vec3_add(point->offset, apart))));
    }
    pair->poses[0] = a->pose;
    pair->poses[1] = b->pose;
    pair->report.speed = 0;
    note_burden(pair);
    return true;
}

/// Dynamic bodies whose middles overlap have no faces that would mean anything. They part along the
/// line between their centres.
static bool part_centres(body_pair *pair) {
    const engine_body *a = pair->a, *b = pair->b;
    scened_vec3 apart = vec3_sub(a->pose.position, b->pose.position);
    double girth = a->shape->inner_radius + b->shape->inner_radius;
    double gap = vec3_length(apart) - girth;
    if (gap > -thickness_of(pair) || !ARRAY_RESERVE(pair->points, 1))
        return false;
    // Each pair leans its own way, or a heap on one spot would spread along a line.
    double angle = (double)((a->node * 2654435761U + b->node * 40503U) % 6283) / 1000;
    scened_vec3 normal =
        vec3_add_scaled(apart, (scened_vec3){cos(angle), 0, sin(angle)}, girth / 64);
    vec3_normalize(&normal);
    pair->points.count = 1;
    pair->points.items[0] = (contact_point){normal, .gap = gap};
    pair->report = (engine_contact){a->node, b->node, a->pose.position, normal, gap, 0, false};
    pair->drift = INFINITY;
    return true;
}

bool renew_contacts(engine *self, body_pair *pair) {
    if (pair->report.is_area || pair->step == self->step)
        return true;
    engine_body *a = pair->a, *b = pair->b;
    bool are_loose = is_movable(a) && is_movable(b), has_memory = true;
    // Bodies that were put into each other have a pair for every two of them. Each gets out of a
    // few others at a time, so the heap costs about what a pile does.
    pair->is_tangled = a->tangles && b->tangles && a->tangles + b->tangles >= MAX_TANGLES;
    if (pair->is_tangled) {
        pair->points.count = 0;
        pair->drift = INFINITY;
    } else if (!keep_contacts(self, pair) && !(are_loose && part_centres(pair))) {
        has_memory = find_contacts(self, pair, 0, false);
    }
    if (!pair->is_tangled && are_loose && -pair->report.gap >= thickness_of(pair) / 2) {
        pair->is_tangled = -pair->report.gap >= thickness_of(pair);
        a->tangles += pair->is_tangled || a->tangles;
        b->tangles += pair->is_tangled || b->tangles;
    }
    pair->step = self->step;
    return has_memory;
}

bool find_contacts(engine *self, body_pair *pair, double time, bool is_impact) {
    rigid_pose pose_a = moving_from(pair->a, time).pose, pose_b = moving_from(pair->b, time).pose;
    affine place = pose_relative(&pose_a, &pose_b);
    convex_storage storage;
    collider work = {.engine = self,
                     .pair = pair,
                     .pose_b = pose_b,
                     .a = convex_place(&pair->a->shape->solid, &place, &storage),
                     .centre_a = place.origin,
                     .motion_a = motion_in(quat_inverse(pose_b.rotation), velocity_of(pair->a)),
                     .motion_b = motion_in(quat_inverse(pose_b.rotation), velocity_of(pair->b)),
                     .reach = margin_of(pair->a) + margin_of(pair->b),
                     .tolerance = tolerance_of(pair),
                     .nearest.gap = INFINITY,
                     .is_impact = is_impact};
    point_list *fresh = &self->candidates;
    fresh->count = 0;
    scened_box box = box_grow(convex_bounds(&work.a), work.reach);
    if (box_overlaps(&box, &pair->b->shape->bounds)) {
        add_hints(&work, pair->a);
        add_hints(&work, pair->b);
        shape_visit(pair->b->shape,
                    &(box_path){.from = box_centre(&box), .extent = box_extent(&box)}, collide_cell,
                    &work);
    }
    update_report(pair, &work, pair->step != self->step);
    pair->step = self->step;

    engine_body *mover = is_simulated(pair->a) ? pair->a : pair->b;
    mover->needs_sweep |= work.has_left_out && !is_impact && is_simulated(mover);

    for (size_t i = 0; i < fresh->count; i++) {
        fresh->items[i].normal = quat_apply(pose_b.rotation, fresh->items[i].normal);
        fresh->items[i].offset = quat_apply(pose_b.rotation, fresh->items[i].offset);
    }
    // On uneven ground, the points that bear the body need not be the outermost, so those stay too.
    if (!pair->b->shape->meshes)
        thin(fresh, work.tolerance);
    inherit_impulses(fresh, &pair->points);
    if (pair->b->shape->meshes)
        thin(fresh, work.tolerance);
    pair->points.count = 0;
    pair->drift = INFINITY;
    if (work.has_failed || !ARRAY_RESERVE(pair->points, fresh->count))
        return false;
    // What was found for an impact, or left out for its speed, is no use to bodies at rest.
    pair->drift = is_impact || pair->report.speed > 0.1 || work.has_left_out ? INFINITY : 0;
    pair->poses[0] = pose_a;
    pair->poses[1] = pose_b;
    for (size_t i = 0; i < fresh->count; i++)
        pair->points.items[pair->points.count++] = fresh->items[i];
    return true;
}

void report_overlap(body_pair *pair, const moving_shape *a, const moving_shape *b) {
    separation found = shape_separation(a->shape, &a->pose, b->shape, &b->pose, TOUCH_GAP);
    scened_vec3 velocity = vec3_sub(motion_at(&b->motion, vec3_sub(found.point, b->pose.position)),
                                    motion_at(&a->motion, vec3_sub(found.point, a->pose.position)));
    pair->report.gap = found.gap;
    pair->report.point = found.point;
    pair->report.normal = vec3_add(found.normal, vec3_all(0));
    pair->report.speed = max_of(vec3_dot(velocity, found.normal), 0);
}
