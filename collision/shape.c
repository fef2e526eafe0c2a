// Convex shapes and their mass. mesh.c has the shapes that are made of triangles.
#include "collision/mesh.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

// ---- Convex parts ------------------------------------------------------------------------------

convex convex_place(const convex *part, const affine *place, convex_storage *storage) {
    for (uint32_t i = 0; i < part->vertex_count; i++)
        storage->vertices[i] = affine_apply(place, part->vertices[i]);
    for (uint32_t i = 0; i < part->face_count; i++)
        storage->normals[i] = basis_apply(&place->axes, part->normals[i]);
    convex placed = *part;
    placed.vertices = storage->vertices;
    placed.normals = storage->normals;
    return placed;
}

uint32_t convex_facing(const convex *part, scened_vec3 direction) {
    assert(part->face_count > 0);
    return convex_support(&(convex){.vertices = part->normals, .vertex_count = part->face_count},
                          direction);
}

scened_box convex_bounds(const convex *part) {
    scened_box box = BOX_EMPTY;
    for (uint32_t i = 0; i < part->vertex_count; i++)
        box = box_include(box, part->vertices[i]);
    return box_grow(box, part->radius);
}

// ---- Making shapes -----------------------------------------------------------------------------

static const void *append(char **end, const void *items, size_t size) {
    const void *start = size ? memcpy(*end, items, size) : NULL;
    *end += size;
    return start;
}

/// A shape and a copy of its part, in one block.
static shape *shape_from(const convex *part, basis inertia) {
    assert(part->vertex_count <= MAX_CONVEX_VERTICES && part->face_count <= MAX_CONVEX_FACES &&
           part->edge_count <= MAX_CONVEX_EDGES);
    size_t vertices = part->vertex_count * sizeof(scened_vec3);
    size_t normals = part->face_count * sizeof(scened_vec3);
    size_t faces = part->face_count * sizeof(convex_face), corners = 0;
    size_t edges = part->edge_count * sizeof(convex_edge);
    for (uint32_t i = 0; i < part->face_count; i++)
        corners += part->faces[i].count * sizeof(uint16_t);
    shape *self = malloc(sizeof *self + vertices + normals + faces + edges + corners);
    if (!self)
        return NULL;
    *self = (shape){.solid = *part, .bounds = convex_bounds(part), .inertia = inertia};
    char *end = (char *)(self + 1);
    self->solid.vertices = append(&end, part->vertices, vertices);
    self->solid.normals = append(&end, part->normals, normals);
    self->solid.faces = append(&end, part->faces, faces);
    self->solid.edges = append(&end, part->edges, edges);
    self->solid.corners = append(&end, part->corners, corners);

    self->inner_radius = part->face_count ? INFINITY : part->radius;
    for (uint32_t i = 0; i < part->face_count; i++)
        self->inner_radius =
            min_of(self->inner_radius, vec3_dot(part->normals[i], convex_corner(part, i, 0)));
    for (uint32_t i = 0; i < part->vertex_count; i++)
        self->core_radius = max_of(self->core_radius, vec3_length(part->vertices[i]));
    return self;
}

static basis diagonal(double x, double y, double z) {
    return (basis){{x, 0, 0}, {0, y, 0}, {0, 0, z}};
}

shape *shape_box(scened_vec3 size) {
    // Bits 0, 1 and 2 of a vertex's index say whether it is on the high side in x, y and z.
    static const scened_vec3 normals[] = {{0, 1, 0},  {0, -1, 0}, {1, 0, 0},
                                          {-1, 0, 0}, {0, 0, 1},  {0, 0, -1}};
    static const uint16_t corners[] = {2, 6, 7, 3, 0, 1, 5, 4, 1, 3, 7, 5,
                                       0, 4, 6, 2, 4, 5, 7, 6, 0, 2, 3, 1};
    static const convex_face faces[] = {{0, 4}, {4, 4}, {8, 4}, {12, 4}, {16, 4}, {20, 4}};
    static const convex_edge edges[] = {{0, 1}, {0, 2}, {0, 4}};
    scened_vec3 vertices[8], squares = vec3_scale(vec3_multiply(size, size), 1.0 / 12);
    for (unsigned i = 0; i < 8; i++)
        vertices[i] = vec3_multiply(
            size, (scened_vec3){i & 1 ? 0.5 : -0.5, i & 2 ? 0.5 : -0.5, i & 4 ? 0.5 : -0.5});
    return shape_from(
        &(convex){vertices, normals, faces, corners, edges, 8, 6, 3, 0},
        diagonal(squares.y + squares.z, squares.x + squares.z, squares.x + squares.y));
}

shape *shape_sphere(double radius) {
    double inertia = 0.4 * radius * radius;
    return shape_from(&(convex){.vertices = &(scened_vec3){0}, .vertex_count = 1, .radius = radius},
                      diagonal(inertia, inertia, inertia));
}

shape *shape_capsule(double radius, double height) {
    double length = height - 2 * radius, squared = radius * radius;
    if (length <= 1e-9 * height)
        return shape_sphere(radius);
    // The shares of the mass that the tube and the two ends have.
    double tube = length / (length + 4 * radius / 3), ends = 1 - tube;
    double along = (tube / 2 + ends * 0.4) * squared;
    double across = tube * (squared / 4 + length * length / 12) +
                    ends * (0.4 * squared + length * length / 4 + 3 * length * radius / 8);
    scened_vec3 vertices[] = {{0, -length / 2, 0}, {0, length / 2, 0}};
    return shape_from(&(convex){.vertices = vertices,
                                .vertex_count = 2,
                                .edges = &(convex_edge){0, 1},
                                .edge_count = 1,
                                .radius = radius},
                      diagonal(across, along, across));
}

/// The integrals over a volume of 1, of position, and of position times itself.
typedef struct moments {
    double volume;
    scened_vec3 first;
    basis second;
} moments;

static void add_square(basis *sum, scened_vec3 v, double weight) {
    sum->x = vec3_add_scaled(sum->x, v, v.x * weight);
    sum->y = vec3_add_scaled(sum->y, v, v.y * weight);
    sum->z = vec3_add_scaled(sum->z, v, v.z * weight);
}

/// Adds up the tetrahedra between `origin` and the triangles of each face.
static moments integrate(const convex *part, scened_vec3 origin) {
    moments sum = {0};
    for (uint32_t face = 0; face < part->face_count; face++) {
        scened_vec3 a = vec3_sub(convex_corner(part, face, 0), origin);
        for (uint32_t i = 2; i < part->faces[face].count; i++) {
            scened_vec3 b = vec3_sub(convex_corner(part, face, i - 1), origin);
            scened_vec3 c = vec3_sub(convex_corner(part, face, i), origin);
            scened_vec3 terms[] = {a, b, c, vec3_add(a, vec3_add(b, c))};
            double volume = vec3_dot(a, vec3_cross(b, c)) / 6;
            sum.volume += volume;
            sum.first = vec3_add_scaled(sum.first, terms[3], volume / 4);
            for (int term = 0; term < 4; term++)
                add_square(&sum.second, terms[term], volume / 20);
        }
    }
    return sum;
}

shape *shape_polyhedron(const convex *polyhedron, scened_vec3 *centre) {
    moments rough = integrate(polyhedron, polyhedron->vertices[0]);
    *centre = vec3_add_scaled(polyhedron->vertices[0], rough.first, 1 / rough.volume);
    moments sum = integrate(polyhedron, *centre);
    double trace = sum.second.x.x + sum.second.y.y + sum.second.z.z, share = 1 / sum.volume;
    basis inertia = diagonal(trace * share, trace * share, trace * share);
    inertia.x = vec3_add_scaled(inertia.x, sum.second.x, -share);
    inertia.y = vec3_add_scaled(inertia.y, sum.second.y, -share);
    inertia.z = vec3_add_scaled(inertia.z, sum.second.z, -share);
    convex_storage storage;
    convex centred =
        convex_place(polyhedron, &(affine){BASIS_IDENTITY, vec3_negate(*centre)}, &storage);
    return shape_from(&centred, inertia);
}

shape *shape_meshes(const mesh_piece *pieces, size_t count) {
    shape *self = calloc(1, sizeof *self);
    if (!self || !(self->meshes = mesh_group_create(pieces, count, &self->bounds))) {
        free(self);
        return NULL;
    }
    self->core_radius =
        vec3_length(vec3_max(vec3_abs(self->bounds.min), vec3_abs(self->bounds.max)));
    return self;
}

void shape_free(shape *self) {
    if (self)
        mesh_group_free(self->meshes);
    free(self);
}

// ---- Looking at shapes -------------------------------------------------------------------------

scened_box shape_bounds_at(const shape *self, const rigid_pose *pose) {
    affine place = {basis_from_quat(pose->rotation), pose->position};
    // The round part of a shape does not grow when it turns.
    scened_box core = box_grow(self->bounds, -self->solid.radius);
    scened_vec3 extent = basis_apply_extent(&place.axes, box_extent(&core));
    return box_grow(box_around(affine_apply(&place, box_centre(&core)), extent),
                    self->solid.radius);
}

void shape_visit(const shape *self, const box_path *path,
                 void (*visit)(void *context, const convex *part), void *context) {
    if (self->meshes)
        mesh_group_visit(self->meshes, path, visit, context);
    else if (box_path_meets(path, &self->bounds))
        visit(context, &self->solid);
}
