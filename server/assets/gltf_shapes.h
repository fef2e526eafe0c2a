// Gives the meshes that have only a `shape` real triangles and materials in an export.
#ifndef SERVER_ASSETS_GLTF_SHAPES_H
#define SERVER_ASSETS_GLTF_SHAPES_H

#include "server/assets/gltf_output.h"

/// The props that a shape is made from. The list ends with NULL.
extern const char *const gltf_shape_props[];

/// Starts as {0}. Shapes are gathered first, so that equal ones can share what is written.
typedef struct gltf_shapes {
    ARRAY(struct shape_use) uses;
} gltf_shapes;

void gltf_shapes_free(gltf_shapes *self);

/// `bounds` may be NULL. The index of the mesh will be stored in `*mesh`, unless the shape is one
/// that renderers do not know.
scened_status gltf_shapes_add(gltf_shapes *self, gltf_output *output, const char *node_name,
                              const cJSON *props, const scened_box *bounds, uint32_t *mesh,
                              scened_error *error);

/// `files` is a source with no file of its own, through which pictures are read.
scened_status gltf_shapes_write(gltf_shapes *self, gltf_output *output, const source *files,
                                scened_error *error);

#endif
