// The triangles of the shapes that a mesh can have without a file, as renderers draw them.
#ifndef SERVER_ASSETS_SHAPES_H
#define SERVER_ASSETS_SHAPES_H

#include <scened/types.h>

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

/// `bounds` must fit in floats. `hole` is a ring's inner radius over its outer.
void shape_build(shape_kind kind, const scened_box *bounds, double hole, shape_mesh *mesh);

#endif
