// Draco's mesh decoder, behind a C interface.
#ifndef SERVER_ASSETS_DRACO_DECODER_H
#define SERVER_ASSETS_DRACO_DECODER_H

#include <scened/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct draco_mesh draco_mesh;

/// Only bodies need the triangles, so a build without physics has no decoder.
bool draco_is_built_in(void);

/// After SCENED_OK, end with draco_free().
scened_status draco_decode(const char *bytes, size_t size, draco_mesh **mesh, scened_error *error);
void draco_free(draco_mesh *mesh);

size_t draco_vertex_count(const draco_mesh *mesh);

/// Three for each triangle.
size_t draco_index_count(const draco_mesh *mesh);
void draco_read_indices(const draco_mesh *mesh, float *indices);

/// Writes `width` numbers for each vertex, as they are stored. False if no attribute has that id
/// and that width.
bool draco_read_attribute(const draco_mesh *mesh, uint32_t id, size_t width, float *values);

#ifdef __cplusplus
}
#endif

#endif
