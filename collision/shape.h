// The shapes that bodies have.
//
// Every query sees a shape as a set of convex cells. A sphere, a capsule, a box or a hull is one
// cell, and a mesh has one for each triangle. Shapes never change once they are made.
#ifndef COLLISION_SHAPE_H
#define COLLISION_SHAPE_H

#include "collision/space.h"

enum {
    MAX_CONVEX_VERTICES = 256,
    MAX_CONVEX_FACES = 2 * MAX_CONVEX_VERTICES,
    MAX_CONVEX_EDGES = 3 * MAX_CONVEX_VERTICES,
};

// ---- Convex cells ------------------------------------------------------------------------------

/// A run of `corners`, which go anticlockwise as seen from outside.
typedef struct convex_face {
    uint16_t first, count;
} convex_face;

typedef struct convex_edge {
    uint16_t from, to;
} convex_edge;

/// All points within `radius` of a core. The core is a point, a line, a triangle with a face on
/// each side, or a polyhedron.
typedef struct convex {
    const scened_vec3 *vertices;
    const scened_vec3 *normals; ///< One for each face.
    const convex_face *faces;
    const uint16_t *corners;  ///< Indices of vertices.
    const convex_edge *edges; ///< A box lists only three, one for each direction.
    uint32_t vertex_count, face_count, edge_count;
    double radius;
    scened_id source; ///< For a triangle, that of its mesh_piece.
} convex;

typedef struct convex_storage {
    scened_vec3 vertices[MAX_CONVEX_VERTICES], normals[MAX_CONVEX_FACES];
} convex_storage;

/// A copy that is turned and moved by `place`. It lasts as long as `storage` and the original do.
convex convex_place(const convex *cell, const affine *place, convex_storage *storage);

/// The index of the vertex that lies farthest in a direction.
static inline uint32_t convex_support(const convex *cell, scened_vec3 direction) {
    uint32_t best = 0;
    double farthest = vec3_dot(cell->vertices[0], direction);
    for (uint32_t i = 1; i < cell->vertex_count; i++) {
        double distance = vec3_dot(cell->vertices[i], direction);
        best = distance > farthest ? i : best;
        farthest = max_of(distance, farthest);
    }
    return best;
}

/// The index of the face whose normal is nearest to a direction. The cell must have faces.
uint32_t convex_facing(const convex *cell, scened_vec3 direction);

static inline scened_vec3 convex_corner(const convex *cell, uint32_t face, uint32_t corner) {
    return cell->vertices[cell->corners[cell->faces[face].first + corner]];
}

scened_box convex_bounds(const convex *cell);

// ---- Meshes ------------------------------------------------------------------------------------

/// Indexed triangles, which many shapes can share.
typedef struct triangle_mesh triangle_mesh;

/// Copies and indexes at least one triangle. Any thread may call it. NULL if memory ran out.
triangle_mesh *mesh_create(const float *positions, size_t vertex_count, const uint32_t *indices,
                           size_t triangle_count);

/// The mesh lives on while a shape uses it.
void mesh_release(triangle_mesh *mesh);

scened_box mesh_bounds(const triangle_mesh *mesh);

/// A mesh as part of a shape.
typedef struct mesh_piece {
    const triangle_mesh *mesh;
    rigid_pose pose;
    scened_vec3 scale;
    scened_id source; ///< The node that it stands for.
} mesh_piece;

/// Writes the three corners of each triangle in the shape's space, and gives how many corners there
/// are. Without `corners`, it only counts.
size_t mesh_piece_corners(const mesh_piece *piece, scened_vec3 *corners);

/// Looks for the corner that lies farthest in a direction. If it is beyond `height`, it raises that
/// and sets `corner`.
void mesh_piece_support(const mesh_piece *piece, scened_vec3 direction, double *height,
                        scened_vec3 *corner);

// ---- Shapes ------------------------------------------------------------------------------------

typedef struct mesh_group mesh_group;

/// A convex shape has its centre of mass at its origin.
typedef struct shape {
    convex solid;       ///< Empty if it has `meshes`.
    mesh_group *meshes; ///< Or NULL.
    scened_box bounds;
    double inner_radius;  ///< Of the largest ball around the origin that fits inside. 0 for meshes.
    double core_radius;   ///< How far the core reaches. A turn moves the surface by no more.
    basis inertia;        ///< For a mass of 1.
    size_t other_holders; ///< Besides the one that made it.
} shape;

// These give NULL if memory ran out.
shape *shape_from(const convex *cell, basis inertia); ///< It copies the cell.
shape *shape_box(scened_vec3 size);
shape *shape_sphere(double radius);
shape *shape_capsule(double radius, double height);
shape *shape_meshes(const mesh_piece *pieces, size_t count);

/// Copies a polyhedron that has a volume, and moves it so that its centre of mass is the origin.
/// `centre` gets where that was.
shape *shape_polyhedron(const convex *polyhedron, scened_vec3 *centre);

/// Makes it outlast one more shape_free().
static inline shape *shape_hold(shape *self) {
    self->other_holders++;
    return self;
}

void shape_free(shape *self);

static inline double shape_outer_radius(const shape *self) {
    return self->core_radius + self->solid.radius;
}

scened_box shape_bounds_at(const shape *self, const rigid_pose *pose);

/// Calls `visit` for each cell that the path may meet, and perhaps for others. The path and the
/// cells are in the shape's own space, and a cell lasts only for the call.
void shape_visit(const shape *self, const box_path *path,
                 void (*visit)(void *context, const convex *cell), void *context);

typedef float triangle_corners[3][3];

/// Writes a shape's faces as triangles in its own space, up to `room` of them, and counts them. It
/// first passes over `skip` triangles, and takes those that it passed off that number.
size_t shape_triangles(const shape *self, size_t *skip, size_t room, triangle_corners *out);

#endif
