// The surface of a glTF mesh, without its looks.
#ifndef SERVER_ASSETS_TRIANGLES_H
#define SERVER_ASSETS_TRIANGLES_H

#include "server/assets/gltf.h"

enum {
    MAX_MESH_TRIANGLES = 2000000,
    MAX_MESH_VERTICES = 3 * MAX_MESH_TRIANGLES,
    JOINTS_PER_VERTEX = 4, ///< three.js draws no more.
};

/// What a vertex follows. The weights add up to 1, or to 0 if it follows only its own node.
typedef struct vertex_binding {
    uint16_t joints[JOINTS_PER_VERTEX];
    float weights[JOINTS_PER_VERTEX];
} vertex_binding;

/// Starts as {0}.
typedef struct triangle_list {
    ARRAY(float) positions;         ///< Three for each vertex.
    ARRAY(uint32_t) indices;        ///< Three for each triangle.
    ARRAY(vertex_binding) bindings; ///< One for each vertex, or none at all.
} triangle_list;

/// Fails if a mesh cannot be decoded, and warns if only some of its triangles cannot.
scened_status triangles_check(gltf *file, uint32_t mesh, scened_error *error);

/// Fills an empty list with the triangles of all of a mesh's primitives, with its morph targets
/// applied. `weights` is a node's list of them, or NULL for the mesh's own. Points and lines are
/// left out, as are triangles with a corner that is missing or not finite.
scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, const cJSON *weights,
                             scened_error *error);

/// Takes out the triangles that have no area.
void triangles_drop_flat(triangle_list *self);

void triangles_free(triangle_list *self);

#endif
