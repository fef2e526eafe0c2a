// The triangles of the shapes that a mesh can have without a file, as renderers draw them.
#ifndef SERVER_ASSETS_SHAPES_H
#define SERVER_ASSETS_SHAPES_H

#include "protocol/json_read.h"

typedef enum shape_kind {
    SHAPE_BOX,
    SHAPE_SPHERE,
    SHAPE_CYLINDER,
    SHAPE_CONE,
    SHAPE_PLANE, ///< This and the next are flat.
    SHAPE_RING,
    SHAPE_KINDS,
} shape_kind;

extern const char *const shape_names[SHAPE_KINDS];

enum {
    SHAPE_SIDES = 24, ///< Of a circle.
    SHAPE_MAX_VERTICES = (SHAPE_SIDES + 1) * (SHAPE_SIDES / 2 + 1),
};

typedef struct shape_mesh {
    float positions[SHAPE_MAX_VERTICES][3], normals[SHAPE_MAX_VERTICES][3];
    float uvs[SHAPE_MAX_VERTICES][2];
    uint16_t indices[6 * SHAPE_MAX_VERTICES];
    size_t vertex_count, index_count;
} shape_mesh;

/// The kind that the prop "shape" names, which is a box if it is NULL. SHAPE_KINDS for any other.
shape_kind shape_kind_of(const cJSON *shape);

/// A prop from 0 to 1, such as "hole", or else `fallback`.
double shape_fraction(const cJSON *props, const char *key, double fallback);

#define SHAPE_DEFAULT_HOLE 0.5
#define SHAPE_UNIT_BOUNDS ((scened_box){{-0.5, -0.5, -0.5}, {0.5, 0.5, 0.5}})

/// The axis, from 0 for X, that a flat shape of this size faces along.
size_t shape_facing(scened_vec3 size);

/// `bounds` must fit in floats. `hole` is a ring's inner radius over its outer.
void shape_build(shape_kind kind, const scened_box *bounds, double hole, shape_mesh *mesh);

#endif
