// Seeded shapes and levels for the tests of collisions.
#ifndef TESTS_UNIT_SUPPORT_RANDOM_SHAPES_H
#define TESTS_UNIT_SUPPORT_RANDOM_SHAPES_H

#include "collision/query.h"
#include "server/physics/world.h"
#include "tests/unit/support/check.h"
#include "tests/unit/support/random.h"

#include <inttypes.h>

#define AT_ORIGIN ((rigid_pose){.rotation = QUAT_IDENTITY})

static inline uint64_t number_from_environment(const char *name, uint64_t usual) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : usual;
}

/// Runs a case for `usual` seeds from 1 on, or for SCENED_SEEDS from SCENED_SEED on.
static inline void for_seeds(uint64_t usual, void (*run)(uint64_t seed)) {
    uint64_t first = number_from_environment("SCENED_SEED", 1);
    uint64_t count = number_from_environment("SCENED_SEEDS", usual);
    for (uint64_t seed = first; seed < first + count; seed++)
        run(seed);
}

/// As likely in one power of ten as in the next.
static inline double random_magnitude(uint64_t *seed, double low, double high) {
    return exp(random_between(seed, log(low), log(high)));
}

static inline scened_vec3 random_direction(uint64_t *seed) {
    return quat_apply(random_rotation(seed), (scened_vec3){1, 0, 0});
}

static inline shape *shape_of_triangles(const float *positions, size_t vertex_count,
                                        const uint32_t *indices, size_t triangle_count) {
    triangle_mesh *mesh = mesh_create(positions, vertex_count, indices, triangle_count);
    shape *made = shape_meshes(&(mesh_piece){mesh, AT_ORIGIN, {1, 1, 1}}, 1);
    mesh_release(mesh);
    return made;
}

static inline shape *random_hull(uint64_t *seed, scened_vec3 size) {
    enum {
        MOST = 90
    };
    float positions[MOST][3];
    uint32_t indices[MOST], count = 3 * (3 + (uint32_t)random_below(seed, MOST / 3 - 2));
    for (uint32_t i = 0; i < count; i++) {
        // The first six give it its full size along each axis.
        scened_vec3 axis = {i % 3 == 0, i % 3 == 1, i % 3 == 2};
        vec3_to_floats(i < 6 ? vec3_scale(axis, i < 3 ? 1 : -1) : random_direction(seed),
                       positions[i]);
        indices[i] = i;
    }
    triangle_mesh *mesh = mesh_create(*positions, count, indices, count / 3);
    scened_vec3 centre;
    bool is_flat;
    shape *hull =
        hull_create(&(mesh_piece){mesh, AT_ORIGIN, vec3_scale(size, 0.5)}, 1, &centre, &is_flat);
    mesh_release(mesh);
    assert_non_null(hull);
    return hull;
}

/// A box, plank, sphere, capsule or hull, from 2 cm to `largest` along each axis.
static inline shape *random_convex(uint64_t *seed, double largest) {
    double x = random_magnitude(seed, 0.02, largest), y = random_magnitude(seed, 0.02, largest);
    scened_vec3 size = {x, y, random_magnitude(seed, 0.02, largest)};
    switch (random_below(seed, 6)) {
    case 0:
        return shape_box(vec3_all(x));
    case 1:
        return shape_box((scened_vec3){largest, 0.02, y});
    case 2:
        return shape_sphere(x / 2);
    case 3:
        return shape_capsule(min_of(x, y) / 2, max_of(x, y));
    case 4:
        return random_hull(seed, size);
    default:
        return shape_box(size);
    }
}

/// Hills on a square grid around the origin. Each cell is two triangles.
enum {
    TERRAIN_CELLS = 24
};
typedef struct terrain {
    double half_width;
    float vertices[TERRAIN_CELLS + 1][TERRAIN_CELLS + 1][3];
} terrain;

static inline shape *random_terrain(uint64_t *seed, double half_width, double roughness,
                                    terrain *made) {
    uint32_t indices[TERRAIN_CELLS][TERRAIN_CELLS][6];
    const uint32_t row = TERRAIN_CELLS + 1;
    double cell = 2 * half_width / TERRAIN_CELLS, wave = random_between(seed, 0.2, 0.8);
    made->half_width = half_width;
    for (uint32_t x = 0; x < row; x++) {
        for (uint32_t z = 0; z < row; z++) {
            double height = sin(x * wave) * cos(z * wave) + random_between(seed, -0.3, 0.3);
            vec3_to_floats((scened_vec3){x * cell - half_width, height * roughness * cell,
                                         z * cell - half_width},
                           made->vertices[x][z]);
            uint32_t at = x * row + z,
                     corners[] = {at, at + 1, at + row, at + row + 1, at + row, at + 1};
            if (x < TERRAIN_CELLS && z < TERRAIN_CELLS)
                memcpy(indices[x][z], corners, sizeof corners);
        }
    }
    return shape_of_triangles(**made->vertices, (size_t)row * row, **indices,
                              (size_t)2 * TERRAIN_CELLS * TERRAIN_CELLS);
}

/// Worked out from the grid alone, so that it can judge the queries.
static inline double terrain_height(const terrain *hills, scened_vec3 point) {
    double scale = TERRAIN_CELLS / (2 * hills->half_width);
    double u = (point.x + hills->half_width) * scale, v = (point.z + hills->half_width) * scale;
    int x = (int)max_of(0, min_of(u, TERRAIN_CELLS - 1)),
        z = (int)max_of(0, min_of(v, TERRAIN_CELLS - 1));
    double across = hills->vertices[x + 1][z][1], along = hills->vertices[x][z + 1][1];
    u -= x;
    v -= z;
    if (u + v <= 1)
        return hills->vertices[x][z][1] * (1 - u - v) + across * u + along * v;
    return hills->vertices[x + 1][z + 1][1] * (u + v - 1) + across * (1 - v) + along * (1 - u);
}

/// The six sides of a box as triangles, which have no thickness.
static inline shape *hollow_box(scened_vec3 size) {
    shape *box = shape_box(size);
    float positions[8][3];
    uint32_t indices[6][6];
    for (int i = 0; i < 8; i++)
        vec3_to_floats(box->solid.vertices[i], positions[i]);
    for (int face = 0; face < 6; face++)
        for (int i = 0; i < 6; i++)
            indices[face][i] = box->solid.corners[4 * face + (i < 3 ? i : (i - 1) % 4)];
    shape_free(box);
    return shape_of_triangles(*positions, 8, *indices, 12);
}

#endif
