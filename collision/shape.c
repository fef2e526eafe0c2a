// Making shapes, and finding the cells of one that lie along a path.
//
// A convex shape is one block of memory, with its inertia worked out when it is made. A mesh has a
// bounding volume hierarchy (BVH) over its triangles, and a shape of meshes has another over its
// pieces. A search is taken into the space of each piece that it meets, so a mesh is indexed once
// however often and at whatever scale it is used.
#include "collision/shape.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// ---- Convex cells ------------------------------------------------------------------------------

convex convex_place(const convex *cell, const affine *place, convex_storage *storage) {
    for (uint32_t i = 0; i < cell->vertex_count; i++)
        storage->vertices[i] = affine_apply(place, cell->vertices[i]);
    for (uint32_t i = 0; i < cell->face_count; i++)
        storage->normals[i] = basis_apply(&place->axes, cell->normals[i]);
    convex placed = *cell;
    placed.vertices = storage->vertices;
    placed.normals = storage->normals;
    return placed;
}

uint32_t convex_facing(const convex *cell, scened_vec3 direction) {
    assert(cell->face_count > 0);
    return convex_support(&(convex){.vertices = cell->normals, .vertex_count = cell->face_count},
                          direction);
}

scened_box convex_bounds(const convex *cell) {
    scened_box box = BOX_EMPTY;
    for (uint32_t i = 0; i < cell->vertex_count; i++)
        box = box_include(box, cell->vertices[i]);
    return box_grow(box, cell->radius);
}

// ---- Convex shapes -----------------------------------------------------------------------------

static const void *append(char **end, const void *items, size_t size) {
    const void *start = size ? memcpy(*end, items, size) : NULL;
    *end += size;
    return start;
}

/// A shape and a copy of its cell, in one block.
shape *shape_from(const convex *cell, basis inertia) {
    assert(cell->vertex_count <= MAX_CONVEX_VERTICES && cell->face_count <= MAX_CONVEX_FACES &&
           cell->edge_count <= MAX_CONVEX_EDGES);
    size_t vertices = cell->vertex_count * sizeof(scened_vec3);
    size_t normals = cell->face_count * sizeof(scened_vec3);
    size_t faces = cell->face_count * sizeof(convex_face), corners = 0;
    size_t edges = cell->edge_count * sizeof(convex_edge);
    for (uint32_t i = 0; i < cell->face_count; i++)
        corners += cell->faces[i].count * sizeof(uint16_t);
    shape *self = malloc(sizeof *self + vertices + normals + faces + edges + corners);
    if (!self)
        return NULL;
    *self = (shape){.solid = *cell, .bounds = convex_bounds(cell), .inertia = inertia};
    char *end = (char *)(self + 1);
    self->solid.vertices = append(&end, cell->vertices, vertices);
    self->solid.normals = append(&end, cell->normals, normals);
    self->solid.faces = append(&end, cell->faces, faces);
    self->solid.edges = append(&end, cell->edges, edges);
    self->solid.corners = append(&end, cell->corners, corners);

    self->inner_radius = cell->face_count ? INFINITY : cell->radius;
    for (uint32_t i = 0; i < cell->face_count; i++)
        self->inner_radius =
            min_of(self->inner_radius, vec3_dot(cell->normals[i], convex_corner(cell, i, 0)));
    for (uint32_t i = 0; i < cell->vertex_count; i++)
        self->core_radius = max_of(self->core_radius, vec3_length(cell->vertices[i]));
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
        &(convex){vertices, normals, faces, corners, edges, 8, 6, 3, 0, SCENED_NO_NODE},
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
static moments integrate(const convex *cell, scened_vec3 origin) {
    moments sum = {0};
    for (uint32_t face = 0; face < cell->face_count; face++) {
        scened_vec3 a = vec3_sub(convex_corner(cell, face, 0), origin);
        for (uint32_t i = 2; i < cell->faces[face].count; i++) {
            scened_vec3 b = vec3_sub(convex_corner(cell, face, i - 1), origin);
            scened_vec3 c = vec3_sub(convex_corner(cell, face, i), origin);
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

// ---- The hierarchy of a mesh -------------------------------------------------------------------

enum {
    LEAF_SIZE = 4,
    MAX_DEPTH = 40, ///< Each split halves, and there are fewer than 2^32 items.
};

/// Floats halve the memory, and a mesh's vertices are floats anyway.
typedef struct float_box {
    float min[3], max[3];
} float_box;

typedef struct bvh_item {
    float_box box;
    uint32_t index;
} bvh_item;

/// A branch is followed by its first child.
typedef struct bvh_node {
    float_box box;
    uint32_t link;  ///< A branch's second child, or a leaf's first item.
    uint16_t count; ///< Of a leaf's items, or 0.
    uint16_t axis;  ///< Along which a branch's second child lies beyond its first.
} bvh_node;

static scened_box widen(const float_box *box) {
    return (scened_box){vec3_from_floats(box->min), vec3_from_floats(box->max)};
}

static void include(float_box *box, const float min[3], const float max[3]) {
    for (int axis = 0; axis < 3; axis++) {
        box->min[axis] = min[axis] < box->min[axis] ? min[axis] : box->min[axis];
        box->max[axis] = max[axis] > box->max[axis] ? max[axis] : box->max[axis];
    }
}

static const float_box empty_box = {{INFINITY, INFINITY, INFINITY},
                                    {-INFINITY, -INFINITY, -INFINITY}};

static float middle_of(const bvh_item *item, int axis) {
    return item->box.min[axis] / 2 + item->box.max[axis] / 2;
}

/// Puts the lower half of the items along an axis first. This is quickselect.
static void halve(bvh_item *items, size_t count, int axis) {
    ptrdiff_t low = 0, high = (ptrdiff_t)count - 1, half = (ptrdiff_t)count / 2;
    for (uint64_t noise = count; low < high;) {
        // Grids of triangles come in just the orders that defeat a fixed choice of pivot.
        noise = noise * 6364136223846793005U + 1;
        float pivot = middle_of(&items[low + (ptrdiff_t)(noise >> 33) % (high - low + 1)], axis);
        ptrdiff_t left = low, right = high;
        while (left <= right) {
            while (middle_of(&items[left], axis) < pivot)
                left++;
            while (middle_of(&items[right], axis) > pivot)
                right--;
            if (left <= right) {
                bvh_item held = items[left];
                items[left++] = items[right];
                items[right--] = held;
            }
        }
        low = right < half ? left : low;
        high = left > half ? right : high;
    }
}

static size_t count_nodes(size_t items) {
    return items <= LEAF_SIZE ? 1 : 1 + count_nodes(items / 2) + count_nodes(items - items / 2);
}

/// Fills the nodes from `at` on, and gives the next one that is free.
static uint32_t build(bvh_node *nodes, uint32_t at, bvh_item *items, uint32_t first,
                      uint32_t count) {
    bvh_node *node = &nodes[at];
    float_box middles = empty_box;
    *node = (bvh_node){.box = empty_box, .link = first};
    for (const bvh_item *item = items + first; item < items + first + count; item++) {
        float middle[] = {middle_of(item, 0), middle_of(item, 1), middle_of(item, 2)};
        include(&node->box, item->box.min, item->box.max);
        include(&middles, middle, middle);
    }
    if (count <= LEAF_SIZE) {
        node->count = (uint16_t)count;
        return at + 1;
    }
    for (uint16_t axis = 1; axis < 3; axis++)
        if (middles.max[axis] - middles.min[axis] >
            middles.max[node->axis] - middles.min[node->axis])
            node->axis = axis;
    halve(items + first, count, node->axis);
    node->link = build(nodes, at + 1, items, first, count / 2);
    return build(nodes, node->link, items, first + count / 2, count - count / 2);
}

/// Reorders the items into the order by which the leaves count them. NULL if memory ran out.
static bvh_node *bvh_create(bvh_item *items, size_t count) {
    bvh_node *nodes = malloc(count_nodes(count) * sizeof *nodes);
    if (nodes)
        build(nodes, 0, items, 0, (uint32_t)count);
    return nodes;
}

typedef struct bvh_search {
    const bvh_node *nodes;
    const box_path *path;
    uint32_t pending[MAX_DEPTH], depth;
} bvh_search;

/// The next leaf that the path meets, or NULL. Near ones come first, so that a ray can stop early.
static const bvh_node *next_leaf(bvh_search *search) {
    const scened_vec3 along = search->path->along;
    while (search->depth) {
        uint32_t at = search->pending[--search->depth];
        const bvh_node *node = &search->nodes[at];
        scened_box box = widen(&node->box);
        if (!box_path_meets(search->path, &box))
            continue;
        if (node->count)
            return node;
        bool is_backwards = (node->axis == 0 ? along.x : node->axis == 1 ? along.y : along.z) < 0;
        assert(search->depth + 2 <= MAX_DEPTH);
        search->pending[search->depth++] = is_backwards ? at + 1 : node->link;
        search->pending[search->depth++] = is_backwards ? node->link : at + 1;
    }
    return NULL;
}

// ---- Meshes ------------------------------------------------------------------------------------

struct triangle_mesh {
    atomic_size_t users;
    size_t triangle_count;
    bvh_node *nodes;
    float *positions;
    uint32_t indices[]; ///< In the order of the leaves.
};

triangle_mesh *mesh_create(const float *positions, size_t vertex_count, const uint32_t *indices,
                           size_t triangle_count) {
    assert(triangle_count > 0);
    size_t index_size = triangle_count * sizeof(uint32_t[3]);
    size_t position_size = vertex_count * sizeof(float[3]);
    triangle_mesh *mesh = malloc(sizeof *mesh + index_size + position_size);
    bvh_item *items = malloc(triangle_count * sizeof *items);
    for (size_t i = 0; items && i < triangle_count; i++) {
        items[i] = (bvh_item){empty_box, (uint32_t)i};
        for (size_t corner = 3 * i; corner < 3 * i + 3; corner++) {
            const float *position = positions + 3 * (size_t)indices[corner];
            include(&items[i].box, position, position);
        }
    }
    if (!mesh || !items || !(mesh->nodes = bvh_create(items, triangle_count))) {
        free(mesh);
        free(items);
        return NULL;
    }
    atomic_init(&mesh->users, 1);
    mesh->triangle_count = triangle_count;
    mesh->positions = memcpy(mesh->indices + 3 * triangle_count, positions, position_size);
    for (size_t i = 0; i < triangle_count; i++)
        memcpy(mesh->indices + 3 * i, indices + 3 * (size_t)items[i].index, sizeof(uint32_t[3]));
    free(items);
    return mesh;
}

void mesh_release(triangle_mesh *mesh) {
    if (mesh && atomic_fetch_sub(&mesh->users, 1) == 1) {
        free(mesh->nodes);
        free(mesh);
    }
}

scened_box mesh_bounds(const triangle_mesh *mesh) {
    return widen(&mesh->nodes[0].box);
}

static scened_vec3 corner_of(const triangle_mesh *mesh, size_t corner) {
    return vec3_from_floats(mesh->positions + 3 * (size_t)mesh->indices[corner]);
}

static affine place_of(const mesh_piece *piece) {
    return (affine){basis_compose(piece->pose.rotation, piece->scale), piece->pose.position};
}

size_t mesh_piece_corners(const mesh_piece *piece, scened_vec3 *corners) {
    affine place = place_of(piece);
    size_t count = 3 * piece->mesh->triangle_count;
    for (size_t i = 0; corners && i < count; i++)
        corners[i] = affine_apply(&place, corner_of(piece->mesh, i));
    return count;
}

static double top_of(const bvh_node *node, scened_vec3 direction) {
    scened_box box = widen(&node->box);
    return vec3_dot(direction, (scened_vec3){direction.x > 0 ? box.max.x : box.min.x,
                                             direction.y > 0 ? box.max.y : box.min.y,
                                             direction.z > 0 ? box.max.z : box.min.z});
}

/// Raises `height` to that of the highest corner under a node, and sets `corner` if it does.
static void climb(const triangle_mesh *mesh, uint32_t at, scened_vec3 direction, double *height,
                  size_t *corner) {
    const bvh_node *node = &mesh->nodes[at];
    if (top_of(node, direction) <= *height)
        return;
    if (!node->count) {
        bool is_second_higher =
            top_of(&mesh->nodes[node->link], direction) > top_of(node + 1, direction);
        climb(mesh, is_second_higher ? node->link : at + 1, direction, height, corner);
        climb(mesh, is_second_higher ? at + 1 : node->link, direction, height, corner);
    }
    for (size_t i = 3 * (size_t)node->link; i < 3 * ((size_t)node->link + node->count); i++) {
        double found = vec3_dot(direction, corner_of(mesh, i));
        *corner = found > *height ? i : *corner;
        *height = max_of(found, *height);
    }
}

void mesh_piece_support(const mesh_piece *piece, scened_vec3 direction, double *height,
                        scened_vec3 *corner) {
    affine place = place_of(piece);
    double base = vec3_dot(direction, place.origin), above = *height - base;
    size_t highest = SIZE_MAX;
    climb(piece->mesh, 0, basis_apply_transposed(&place.axes, direction), &above, &highest);
    if (highest != SIZE_MAX) {
        *height = base + above;
        *corner = affine_apply(&place, corner_of(piece->mesh, highest));
    }
}

// ---- Groups of meshes --------------------------------------------------------------------------

typedef struct placed_mesh {
    triangle_mesh *mesh;
    affine place;
    basis inverse;
    scened_id source;
} placed_mesh;

struct mesh_group {
    bvh_node *nodes;
    size_t count;
    placed_mesh pieces[]; ///< In the order of the leaves.
};

static mesh_group *mesh_group_create(const mesh_piece *pieces, size_t count, scened_box *bounds) {
    assert(count > 0);
    mesh_group *group = malloc(sizeof *group + count * sizeof(placed_mesh));
    bvh_item *items = malloc(count * sizeof *items);
    *bounds = BOX_EMPTY;
    for (size_t i = 0; items && i < count; i++) {
        affine place = place_of(&pieces[i]);
        scened_box own = mesh_bounds(pieces[i].mesh), box = affine_apply_box(&place, &own);
        *bounds = box_join(*bounds, box);
        // Rounding to floats must not cut anything off.
        box = box_grow(box, FLT_EPSILON * box_reach(box));
        items[i].index = (uint32_t)i;
        vec3_to_floats(box.min, items[i].box.min);
        vec3_to_floats(box.max, items[i].box.max);
    }
    if (!group || !items || !(group->nodes = bvh_create(items, count))) {
        free(group);
        free(items);
        return NULL;
    }
    group->count = count;
    for (size_t i = 0; i < count; i++) {
        const mesh_piece *piece = &pieces[items[i].index];
        placed_mesh *placed = &group->pieces[i];
        *placed = (placed_mesh){.mesh = (triangle_mesh *)piece->mesh,
                                .place = place_of(piece),
                                .source = piece->source};
        basis_invert(&placed->place.axes, &placed->inverse);
        atomic_fetch_add(&placed->mesh->users, 1);
    }
    free(items);
    return group;
}

static void mesh_group_free(mesh_group *group) {
    if (!group)
        return;
    for (size_t i = 0; i < group->count; i++)
        mesh_release(group->pieces[i].mesh);
    free(group->nodes);
    free(group);
}

typedef struct cell_visitor {
    const box_path *path;
    void (*visit)(void *context, const convex *cell);
    void *context;
} cell_visitor;

static void visit_triangle(const cell_visitor *visitor, const placed_mesh *piece, size_t index) {
    static const uint16_t corners[] = {0, 1, 2, 0, 2, 1};
    static const convex_face faces[] = {{0, 3}, {3, 3}};
    static const convex_edge edges[] = {{0, 1}, {1, 2}, {2, 0}};
    scened_vec3 vertices[3];
    scened_box box = BOX_EMPTY;
    for (size_t i = 0; i < 3; i++) {
        vertices[i] = affine_apply(&piece->place, corner_of(piece->mesh, 3 * index + i));
        box = box_include(box, vertices[i]);
    }
    if (!box_path_meets(visitor->path, &box))
        return;
    scened_vec3 side = vec3_sub(vertices[1], vertices[0]);
    scened_vec3 normal = vec3_cross(side, vec3_sub(vertices[2], vertices[0]));
    double area = vec3_length(normal);
    // Exporters leave triangles that are only lines. Their neighbours cover them.
    if (area <= 1e-12 * vec3_dot(side, side))
        return;
    scened_vec3 normals[] = {vec3_scale(normal, 1 / area), vec3_scale(normal, -1 / area)};
    visitor->visit(visitor->context,
                   &(convex){vertices, normals, faces, corners, edges, 3, 2, 3, 0, piece->source});
}

static void visit_piece(const cell_visitor *visitor, const placed_mesh *piece) {
    const box_path *path = visitor->path;
    box_path local = {basis_apply(&piece->inverse, vec3_sub(path->from, piece->place.origin)),
                      basis_apply(&piece->inverse, path->along),
                      basis_apply_extent(&piece->inverse, path->extent), path->limit};
    bvh_search search = {piece->mesh->nodes, &local, .depth = 1};
    for (const bvh_node *leaf; (leaf = next_leaf(&search));)
        for (uint32_t i = 0; i < leaf->count; i++)
            visit_triangle(visitor, piece, leaf->link + i);
}

static void mesh_group_visit(const mesh_group *group, const box_path *path,
                             void (*visit)(void *context, const convex *cell), void *context) {
    cell_visitor visitor = {path, visit, context};
    bvh_search search = {group->nodes, path, .depth = 1};
    for (const bvh_node *leaf; (leaf = next_leaf(&search));)
        for (uint32_t i = 0; i < leaf->count; i++)
            visit_piece(&visitor, &group->pieces[leaf->link + i]);
}

// ---- Shapes of either kind ---------------------------------------------------------------------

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
    if (!self || self->other_holders-- > 0)
        return;
    mesh_group_free(self->meshes);
    free(self);
}

scened_box shape_bounds_at(const shape *self, const rigid_pose *pose) {
    affine place = {basis_from_quat(pose->rotation), pose->position};
    // The round part of a shape does not grow when it turns.
    scened_box core = box_grow(self->bounds, -self->solid.radius);
    scened_vec3 extent = basis_apply_extent(&place.axes, box_extent(&core));
    return box_grow(box_around(affine_apply(&place, box_centre(&core)), extent),
                    self->solid.radius);
}

void shape_visit(const shape *self, const box_path *path,
                 void (*visit)(void *context, const convex *cell), void *context) {
    if (self->meshes)
        mesh_group_visit(self->meshes, path, visit, context);
    else if (box_path_meets(path, &self->bounds))
        visit(context, &self->solid);
}

// ---- Listing triangles -------------------------------------------------------------------------

/// Passes over as many of `count` triangles as are still to be skipped, and gives that number.
static size_t pass_over(size_t *skip, size_t count) {
    size_t passed = *skip < count ? *skip : count;
    *skip -= passed;
    return passed;
}

static size_t convex_triangles(const convex *cell, size_t *skip, size_t room,
                               triangle_corners *out) {
    size_t count = 0;
    for (uint32_t face = 0; face < cell->face_count; face++) {
        uint32_t fan = cell->faces[face].count - 2U;
        for (uint32_t i = (uint32_t)pass_over(skip, fan); i < fan && count < room; i++, count++) {
            vec3_to_floats(convex_corner(cell, face, 0), out[count][0]);
            vec3_to_floats(convex_corner(cell, face, i + 1), out[count][1]);
            vec3_to_floats(convex_corner(cell, face, i + 2), out[count][2]);
        }
    }
    return count;
}

size_t shape_triangles(const shape *self, size_t *skip, size_t room, triangle_corners *out) {
    if (!self->meshes)
        return convex_triangles(&self->solid, skip, room, out);
    size_t count = 0;
    for (size_t at = 0; at < self->meshes->count && count < room; at++) {
        const placed_mesh *piece = &self->meshes->pieces[at];
        size_t total = piece->mesh->triangle_count;
        for (size_t i = pass_over(skip, total); i < total && count < room; i++, count++)
            for (size_t corner = 0; corner < 3; corner++)
                vec3_to_floats(affine_apply(&piece->place, corner_of(piece->mesh, 3 * i + corner)),
                               out[count][corner]);
    }
    return count;
}
