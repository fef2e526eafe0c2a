// The surface of a glTF mesh, without its looks.
#ifndef SERVER_ASSETS_TRIANGLES_H
#define SERVER_ASSETS_TRIANGLES_H

#include "server/assets/gltf.h"

enum {
    MAX_MESH_TRIANGLES = 2000000,
    MAX_MESH_VERTICES = 3 * MAX_MESH_TRIANGLES,
};

/// Starts as {0}.
typedef struct triangle_list {
    ARRAY(float) positions;  ///< Three for each vertex.
    ARRAY(uint32_t) indices; ///< Three for each triangle.
} triangle_list;

/// Replaces the list with the triangles of all of a mesh's primitives, as they are before skins and
/// morph targets. Points, lines and triangles without area are left out.
scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, scened_error *error);
void triangles_free(triangle_list *self);

#endif
