// The distance between convex cells.
//
// The Gilbert-Johnson-Keerthi algorithm (GJK) finds the nearest points of two cores that are apart.
// Cores have flat sides, so it ends with the exact answer after a few rounds. For cores that touch
// or overlap, the separating axis test finds the shortest way out.
#include "collision/query.h"

/// Cores that are nearer than this have no direction between them that can be trusted.
#define LEAST_DISTANCE 1e-6
/// A way out that is this short is good enough, even if there should be a shorter one.
#define SHALLOW_DEPTH 5e-4

enum {
    MAX_ROUNDS = 64,
    MAX_DESCENTS = 8,
    FEW_FACES = 12,
    FEW_EDGE_PAIRS = 256,
    /// Hulls that are so deep in each other that more pairs matter get a way out that is only good.
    MAX_EDGE_PAIRS = 1024,
};

// ---- The nearest point of a simplex ------------------------------------------------------------

/// A vertex of `a` minus one of `b`.
typedef struct simplex_corner {
    scened_vec3 at;
    uint32_t of_a, of_b;
} simplex_corner;

/// Up to four corners, with the weights that give their point nearest to the origin.
typedef struct simplex {
    simplex_corner corners[4];
    double weights[4];
    int count;
    scened_vec3 nearest;
} simplex;

static double squared(scened_vec3 v) {
    return vec3_dot(v, v);
}

static void set_point(simplex *out, const simplex_corner *a) {
    out->corners[0] = *a;
    out->weights[0] = 1;
    out->count = 1;
    out->nearest = a->at;
}

static void set_line(simplex *out, const simplex_corner *a, const simplex_corner *b) {
    scened_vec3 line = vec3_sub(b->at, a->at);
    double before = -vec3_dot(a->at, line), after = vec3_dot(b->at, line);
    if (before <= 0 || after <= 0) {
        set_point(out, before <= 0 ? a : b);
        return;
    }
    double share = 1 / (before + after);
    out->corners[0] = *a;
    out->corners[1] = *b;
    out->weights[0] = after * share;
    out->weights[1] = before * share;
    out->count = 2;
    // Cross products keep it at right angles to a long line, which a weighted sum would not.
    out->nearest = vec3_scale(vec3_cross(line, vec3_cross(a->at, line)), share);
}

static void set_triangle(simplex *out, const simplex_corner *a, const simplex_corner *b,
                         const simplex_corner *c) {
    const simplex_corner *ring[] = {a, b, c, a, b};
    scened_vec3 normal = vec3_cross(vec3_sub(b->at, a->at), vec3_sub(c->at, a->at));
    double areas[3], least = INFINITY;
    out->count = 0;
    for (int i = 0; i < 3; i++) {
        scened_vec3 from = ring[i + 1]->at;
        areas[i] = vec3_dot(normal, vec3_cross(from, vec3_sub(ring[i + 2]->at, from)));
        if (areas[i] > 0)
            continue;
        simplex side;
        set_line(&side, ring[i + 1], ring[i + 2]);
        if (squared(side.nearest) < least) {
            least = squared(side.nearest);
            *out = side;
        }
    }
    if (out->count)
        return;
    double share = 1 / (areas[0] + areas[1] + areas[2]);
    for (int i = 0; i < 3; i++) {
        out->corners[i] = *ring[i];
        out->weights[i] = areas[i] * share;
    }
    out->count = 3;
    out->nearest = vec3_scale(normal, vec3_dot(normal, a->at) / squared(normal));
}

/// Leaves `count` at 0 if the origin is inside. It is known to be on the apex's side of the base.
static void set_tetrahedron(simplex *out, const simplex *base, const simplex_corner *apex) {
    double least = INFINITY;
    out->count = 0;
    for (int i = 0; i < 3; i++) {
        const simplex_corner *b = &base->corners[(i + 1) % 3], *c = &base->corners[(i + 2) % 3];
        scened_vec3 normal = vec3_cross(vec3_sub(b->at, apex->at), vec3_sub(c->at, apex->at));
        double inward = vec3_dot(normal, vec3_sub(base->corners[i].at, apex->at));
        if (inward * vec3_dot(normal, apex->at) < 0)
            continue;
        simplex side;
        set_triangle(&side, apex, b, c);
        if (squared(side.nearest) < least) {
            least = squared(side.nearest);
            *out = side;
        }
    }
}

// ---- Cores that are apart ----------------------------------------------------------------------

static bool has_corner(const simplex *self, const simplex_corner *corner) {
    for (int i = 0; i < self->count; i++)
        if (self->corners[i].of_a == corner->of_a && self->corners[i].of_b == corner->of_b)
            return true;
    return false;
}

/// GJK, with `a` moved by `shift`. False if the cores touch or overlap.
static bool find_nearest(const convex *a, scened_vec3 shift, const convex *b, double reach,
                         separation *found) {
    simplex best;
    set_point(&best, &(simplex_corner){.at = vec3_sub(vec3_add(a->vertices[0], shift), //
                                                      b->vertices[0])});
    double distance = vec3_length(best.nearest), gap = distance;
    for (int round = 0; round < MAX_ROUNDS && distance >= LEAST_DISTANCE; round++) {
        simplex_corner next = {.of_a = convex_support(a, vec3_negate(best.nearest)),
                               .of_b = convex_support(b, best.nearest)};
        next.at = vec3_sub(vec3_add(a->vertices[next.of_a], shift), b->vertices[next.of_b]);
        double proven = vec3_dot(next.at, best.nearest) / distance;
        if (proven > reach) {
            gap = proven;
            break;
        }
        if (distance - proven <= 1e-10 * (1 + distance) || has_corner(&best, &next))
            break;
        simplex grown;
        if (best.count == 1)
            set_line(&grown, &best.corners[0], &next);
        else if (best.count == 2)
            set_triangle(&grown, &best.corners[0], &best.corners[1], &next);
        else
            set_tetrahedron(&grown, &best, &next);
        if (grown.count == 0 && proven <= 0)
            return false;
        // Rounding has the last word.
        if (grown.count == 0 || !(vec3_length(grown.nearest) < distance))
            break;
        best = grown;
        gap = distance = vec3_length(best.nearest);
    }
    if (distance < LEAST_DISTANCE)
        return false;
    *found = (separation){.gap = gap, .normal = vec3_scale(best.nearest, 1 / distance)};
    for (int i = 0; i < best.count; i++)
        found->point =
            vec3_add_scaled(found->point, b->vertices[best.corners[i].of_b], best.weights[i]);
    return true;
}

// ---- Cores that overlap ------------------------------------------------------------------------

typedef struct axis_search {
    const convex *a, *b;
    uint32_t low_a, high_b; ///< The vertices that last ruled an axis out. They often do so again.
    separation best;
} axis_search;

static inline double gap_between(const axis_search *search, scened_vec3 axis) {
    return vec3_dot(
        axis, vec3_sub(search->a->vertices[search->low_a], search->b->vertices[search->high_b]));
}

/// An axis must beat the best so far by `bias`, so that rounding does not choose between equals.
static bool try_axis(axis_search *search, scened_vec3 axis, double bias) {
    double needed = search->best.gap + bias;
    if (gap_between(search, axis) <= needed)
        return false;
    search->low_a = convex_support(search->a, vec3_negate(axis));
    if (gap_between(search, axis) <= needed)
        return false;
    search->high_b = convex_support(search->b, axis);
    if (gap_between(search, axis) <= needed)
        return false;
    search->best = (separation){.gap = gap_between(search, axis), .normal = axis};
    return true;
}

/// The face of `own` that some point of `other` is highest over.
static uint32_t face_towards(const convex *own, const convex *other) {
    scened_vec3 ends = vec3_add(other->vertices[0], other->vertices[other->vertex_count - 1]);
    scened_vec3 inside = vec3_scale(ends, 0.5);
    uint32_t face = 0;
    double highest = -INFINITY;
    for (uint32_t i = 0; i < own->face_count; i++) {
        double height = vec3_dot(own->normals[i], vec3_sub(inside, convex_corner(own, i, 0)));
        face = height > highest ? i : face;
        highest = max_of(height, highest);
    }
    return face;
}

/// The directions of the edges that could give a shorter way out than the best axis does. Such an
/// edge comes within that depth of the other core, whose side is `outward` from it.
static uint32_t list_edges(const convex *own, const convex *other, scened_vec3 outward,
                           double depth, scened_vec3 *directions) {
    double limit = vec3_dot(outward, other->vertices[convex_support(other, outward)]) + depth;
    uint32_t count = 0;
    for (uint32_t i = 0; i < own->edge_count; i++) {
        scened_vec3 from = own->vertices[own->edges[i].from], to = own->vertices[own->edges[i].to];
        if (own->edge_count <= 3 || min_of(vec3_dot(outward, from), vec3_dot(outward, to)) <= limit)
            directions[count++] = vec3_sub(to, from);
    }
    return count;
}

static void try_edges(axis_search *search) {
    scened_vec3 of_a[MAX_CONVEX_EDGES], of_b[MAX_CONVEX_EDGES], normal = search->best.normal;
    double depth = fabs(search->best.gap) + LEAST_DISTANCE;
    uint32_t count_a = list_edges(search->a, search->b, normal, depth, of_a);
    uint32_t count_b = list_edges(search->b, search->a, vec3_negate(normal), depth, of_b);
    if (count_a * count_b > MAX_EDGE_PAIRS)
        return;
    search->low_a = convex_support(search->a, vec3_negate(normal));
    search->high_b = convex_support(search->b, normal);
    for (uint32_t i = 0; i < count_a; i++) {
        for (uint32_t j = 0; j < count_b; j++) {
            scened_vec3 axis = vec3_cross(of_a[i], of_b[j]);
            if (squared(axis) <= 1e-14 * squared(of_a[i]) * squared(of_b[j]))
                continue;
            axis = vec3_scale(axis, 1 / vec3_length(axis));
            try_axis(search, axis, LEAST_DISTANCE);
            try_axis(search, vec3_negate(axis), LEAST_DISTANCE);
        }
    }
}

/// The nearest points once `a` has been moved just clear along the best axis so far.
static bool find_exit(const axis_search *search, separation *exit) {
    scened_vec3 shift = vec3_scale(search->best.normal, 10 * LEAST_DISTANCE - search->best.gap);
    return find_nearest(search->a, shift, search->b, INFINITY, exit);
}

/// The normal at the exit is never a longer way out. A few such steps come close to the answer,
/// which spares fine hulls most of their pairs of edges.
static void descend(axis_search *search) {
    separation exit;
    double before = -INFINITY;
    for (int i = 0; i < MAX_DESCENTS && search->best.gap > before && find_exit(search, &exit);
         i++) {
        before = search->best.gap;
        try_axis(search, exit.normal, LEAST_DISTANCE);
    }
}

static separation find_way_out(const convex *a, const convex *b) {
    axis_search search = {a, b, .best.gap = -INFINITY};
    // With a good face first, one product rules out most of the others.
    if (b->face_count)
        try_axis(&search, b->normals[face_towards(b, a)], 0);
    uint32_t deepest_a = search.low_a, deepest_b = 0;
    for (uint32_t i = 0; i < b->face_count; i++) {
        search.low_a = deepest_a;
        search.high_b = b->corners[b->faces[i].first];
        deepest_a = try_axis(&search, b->normals[i], 0) ? search.low_a : deepest_a;
    }
    if (a->face_count)
        deepest_b = convex_support(b, vec3_negate(a->normals[face_towards(a, b)]));
    for (uint32_t i = 0; i < a->face_count; i++) {
        search.low_a = a->corners[a->faces[i].first];
        search.high_b = deepest_b;
        if (try_axis(&search, vec3_negate(a->normals[i]), LEAST_DISTANCE / 100))
            deepest_b = search.high_b;
    }
    if (a->face_count + b->face_count == 0) {
        // Points and lines have no inside, so any way across them will do.
        const convex *line = a->vertex_count > 1 ? a : b;
        try_axis(&search,
                 line->vertex_count > 1
                     ? vec3_perpendicular(vec3_sub(line->vertices[1], line->vertices[0]))
                     : (scened_vec3){1, 0, 0},
                 0);
    }
    bool is_fine = a->edge_count * b->edge_count > FEW_EDGE_PAIRS;
    if (is_fine)
        descend(&search);
    if (!is_fine || search.best.gap < -SHALLOW_DEPTH)
        try_edges(&search);
    // Where they last touch on the way out is where they were deepest.
    separation out = search.best, exit;
    out.point = find_exit(&search, &exit) ? exit.point : b->vertices[convex_support(b, out.normal)];
    return out;
}

// ---- A vertex over a face ----------------------------------------------------------------------

/// The usual case in a level needs no search: if the vertex of `a` that is lowest over a face of
/// `b` lies within that face, nothing is nearer. It also serves for one that rests on the face.
static bool find_over_face(const convex *a, const convex *b, separation *found) {
    if (b->face_count == 0 || b->face_count > FEW_FACES)
        return false;
    uint32_t face = face_towards(b, a);
    scened_vec3 normal = b->normals[face], from = convex_corner(b, face, b->faces[face].count - 1U);
    scened_vec3 lowest = a->vertices[convex_support(a, vec3_negate(normal))];
    double gap = vec3_dot(normal, vec3_sub(lowest, from));
    if (gap < -SHALLOW_DEPTH)
        return false;
    for (uint32_t i = 0; i < b->faces[face].count; i++) {
        scened_vec3 to = convex_corner(b, face, i), side = vec3_sub(to, from);
        double area = vec3_dot(normal, vec3_cross(side, vec3_sub(lowest, from)));
        if (area < 0 || (gap < 0 && area * area < gap * gap * squared(side)))
            return false;
        from = to;
    }
    *found = (separation){gap, normal, vec3_add_scaled(lowest, normal, -gap)};
    return true;
}

// ---- Cells and shapes --------------------------------------------------------------------------

separation convex_separation(const convex *a, const convex *b, double reach) {
    double radii = a->radius + b->radius;
    separation found;
    if (!find_over_face(a, b, &found) &&
        !find_nearest(a, vec3_all(0), b, max_of(reach + radii, LEAST_DISTANCE), &found))
        found = find_way_out(a, b);
    found.gap -= radii;
    found.point = vec3_add_scaled(found.point, found.normal, b->radius);
    return found;
}

double convex_gap_along(const convex *a, const convex *b, scened_vec3 direction) {
    scened_vec3 low = a->vertices[convex_support(a, vec3_negate(direction))];
    scened_vec3 high = b->vertices[convex_support(b, direction)];
    return vec3_dot(direction, vec3_sub(low, high)) - a->radius - b->radius;
}

typedef struct nearest_cell {
    convex a;
    double reach;
    separation least;
} nearest_cell;

static void keep_nearest(void *context, const convex *cell) {
    nearest_cell *search = context;
    separation found = convex_separation(&search->a, cell, search->reach);
    if (found.gap <= search->reach) {
        search->least = found;
        search->reach = found.gap;
    }
}

separation shape_separation(const shape *a, const rigid_pose *pose_a, const shape *b,
                            const rigid_pose *pose_b, double reach) {
    convex_storage storage;
    affine place = pose_relative(pose_a, pose_b);
    nearest_cell search = {convex_place(&a->solid, &place, &storage), reach, {.gap = INFINITY}};
    scened_box box = box_grow(convex_bounds(&search.a), max_of(reach, 0));
    shape_visit(b, &(box_path){.from = box_centre(&box), .extent = box_extent(&box)}, keep_nearest,
                &search);
    return (separation){search.least.gap, quat_apply(pose_b->rotation, search.least.normal),
                        pose_apply(pose_b, search.least.point)};
}

typedef struct overlap_search {
    convex a;
    bool is_found;
} overlap_search;

static void note_overlap(void *context, const convex *cell) {
    overlap_search *search = context;
    search->is_found = search->is_found || convex_separation(&search->a, cell, 0).gap <= 0;
}

bool shape_overlaps(const shape *a, const rigid_pose *pose_a, const shape *b,
                    const rigid_pose *pose_b) {
    convex_storage storage;
    affine place = pose_relative(pose_a, pose_b);
    overlap_search search = {convex_place(&a->solid, &place, &storage), false};
    scened_box box = convex_bounds(&search.a);
    shape_visit(b, &(box_path){.from = box_centre(&box), .extent = box_extent(&box)}, note_overlap,
                &search);
    return search.is_found;
}
