// The convex hull of meshes.
//
// Qhull finds it. It takes the outermost points first and stops at the most that a shape can
// have, and it merges faces that only rounding has bent, so that a crate stands on a whole side.
#include "server/physics/world.h"

#include <libqhull_r/qhull_ra.h>
#include <stdlib.h>

/// Floats are exact to about this share of a mesh's size, once it has been turned a few times.
#define FLATNESS 2e-6

enum {
    /// Meshes with more corners than this are sampled, so the loop waits only milliseconds.
    MAX_CORNERS = 16384,
    SAMPLES = 1024,
    AXES = 27,
};

// ---- The points --------------------------------------------------------------------------------

/// The axes and their diagonals come first, and then a spiral that covers a sphere evenly.
static scened_vec3 sample_direction(int index) {
    if (index < AXES) {
        int x = index % 3 - 1, y = index / 3 % 3 - 1, z = index / 9 - 1;
        return (scened_vec3){x, y, z};
    }
    double y = 1 - (2.0 * (index - AXES) + 1) / (SAMPLES - AXES), ring = sqrt(1 - y * y);
    return (scened_vec3){ring * cos(GOLDEN_ANGLE * index), y, ring * sin(GOLDEN_ANGLE * index)};
}

static void sample(const mesh_piece *pieces, size_t count, scened_vec3 *points) {
    for (int i = 0; i < SAMPLES; i++) {
        scened_vec3 direction = sample_direction(i);
        double height = -INFINITY;
        for (size_t piece = 0; piece < count; piece++)
            mesh_piece_support(&pieces[piece], direction, &height, &points[i]);
    }
}

static scened_vec3 *gather_points(const mesh_piece *pieces, size_t count, size_t *point_count) {
    size_t corners = 0;
    for (size_t i = 0; i < count; i++)
        corners += mesh_piece_corners(&pieces[i], NULL);
    *point_count = corners > MAX_CORNERS ? SAMPLES : corners;
    scened_vec3 *points = calloc(*point_count + 1, sizeof *points);
    if (points && corners > MAX_CORNERS)
        sample(pieces, count, points);
    for (size_t i = 0, filled = 0; points && corners <= MAX_CORNERS && i < count; i++)
        filled += mesh_piece_corners(&pieces[i], points + filled);
    return points;
}

// ---- From Qhull's lists to a shape -------------------------------------------------------------

typedef struct polyhedron {
    convex cell;
    convex_storage storage;
    convex_face faces[MAX_CONVEX_FACES];
    convex_edge edges[MAX_CONVEX_EDGES];
    uint16_t corners[2 * MAX_CONVEX_EDGES];
    uint32_t corner_count;
} polyhedron;

typedef struct turned_corner {
    double angle;
    uint16_t vertex;
} turned_corner;

static int compare_angles(const void *first, const void *second) {
    const turned_corner *a = first, *b = second;
    return (a->angle > b->angle) - (a->angle < b->angle);
}

/// Qhull lists the vertices of a face in no order. Each has its index in `visitid`.
static bool add_face(polyhedron *out, const facetT *facet) {
    const scened_vec3 *vertices = out->storage.vertices;
    turned_corner ring[MAX_CONVEX_VERTICES];
    scened_vec3 normal = {facet->normal[0], facet->normal[1], facet->normal[2]}, sum = {0};
    uint16_t count = 0;
    vertexT *vertex, **vertexp;
    FOREACHvertex_(facet->vertices) {
        ring[count++].vertex = (uint16_t)vertex->visitid;
        sum = vec3_add(sum, vertices[vertex->visitid]);
    }
    if (out->cell.face_count == MAX_CONVEX_FACES ||
        out->corner_count + count > 2 * MAX_CONVEX_EDGES)
        return false;
    scened_vec3 across = vec3_perpendicular(normal), up = vec3_cross(normal, across);
    for (uint16_t i = 0; i < count; i++) {
        scened_vec3 arm = vec3_add_scaled(vertices[ring[i].vertex], sum, -1.0 / count);
        ring[i].angle = atan2(vec3_dot(arm, up), vec3_dot(arm, across));
    }
    qsort(ring, count, sizeof *ring, compare_angles);
    out->storage.normals[out->cell.face_count] = normal;
    out->faces[out->cell.face_count++] = (convex_face){(uint16_t)out->corner_count, count};
    for (uint16_t i = 0; i < count; i++) {
        uint16_t from = ring[i].vertex, to = ring[(i + 1) % count].vertex;
        out->corners[out->corner_count++] = from;
        // The face on the edge's other side goes along it the other way.
        if (from < to && out->cell.edge_count < MAX_CONVEX_EDGES)
            out->edges[out->cell.edge_count++] = (convex_edge){from, to};
    }
    return true;
}

static bool read_hull(qhT *qh, polyhedron *out) {
    out->cell = (convex){out->storage.vertices, out->storage.normals, out->faces,
                         out->corners,          out->edges,           .radius = 0};
    out->corner_count = 0;
    if (qh->num_vertices > MAX_CONVEX_VERTICES)
        return false;
    vertexT *vertex;
    FORALLvertices {
        vertex->visitid = out->cell.vertex_count;
        out->storage.vertices[out->cell.vertex_count++] =
            (scened_vec3){vertex->point[0], vertex->point[1], vertex->point[2]};
    }
    facetT *facet;
    FORALLfacets {
        if (!add_face(out, facet))
            return false;
    }
    return true;
}

/// Gives Qhull's code for what went wrong, or 0.
static int run_qhull(scened_vec3 *points, size_t count, double size, polyhedron *out) {
    // It explains its failures at length, to standard error unless it has somewhere else.
    char unread[16], command[80];
    FILE *messages = fmemopen(unread, sizeof unread, "w");
    if (!messages)
        return qh_ERRmem;
    // A number with a decimal point would depend on the locale.
    snprintf(command, sizeof command, "qhull Qs Q9 Q12 Pp TA%d C-%.0e", MAX_CONVEX_VERTICES - 4,
             FLATNESS * size);
    qhT qh;
    int unused, code;
    qh_zero(&qh, messages);
    code = qh_new_qhull(&qh, 3, (int)count, &points->x, False, command, NULL, messages);
    if (code == qh_ERRnone && !read_hull(&qh, out))
        code = qh_ERRprec;
    qh_freeqhull(&qh, !qh_ALL);
    qh_memfreeshort(&qh, &unused, &unused);
    fclose(messages);
    return code;
}

shape *hull_create(const mesh_piece *pieces, size_t count, scened_vec3 *centre, bool *is_flat) {
    size_t point_count;
    scened_vec3 *points = gather_points(pieces, count, &point_count);
    *is_flat = false;
    if (!points)
        return NULL;
    scened_box box = BOX_EMPTY;
    for (size_t i = 0; i < point_count; i++)
        box = box_include(box, points[i]);
    double size = vec3_length(vec3_sub(box.max, box.min));
    polyhedron found;
    int code = run_qhull(points, point_count, size, &found);
    free(points);
    shape *hull = code == qh_ERRnone ? shape_polyhedron(&found.cell, centre) : NULL;
    *is_flat = hull ? !(hull->inner_radius > FLATNESS * size) : code && code != qh_ERRmem;
    if (!*is_flat)
        return hull;
    shape_free(hull);
    return NULL;
}
