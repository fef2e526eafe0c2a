// Stands in for the decoder in a build without it. No mesh is ever made, so none is ever read.
#include "server/assets/draco/decoder.h"

bool draco_is_built_in(void) {
    return false;
}

scened_status draco_decode(const char *bytes, size_t size, draco_mesh **mesh, scened_error *error) {
    (void)bytes, (void)size, (void)mesh;
    return scened_fail(error, SCENED_NOT_FOUND, "reading Draco takes -DSCENED_PHYSICS=ON");
}

void draco_free(draco_mesh *mesh) {
    (void)mesh;
}

size_t draco_vertex_count(const draco_mesh *mesh) {
    (void)mesh;
    return 0;
}

size_t draco_index_count(const draco_mesh *mesh) {
    (void)mesh;
    return 0;
}

void draco_read_indices(const draco_mesh *mesh, float *indices) {
    (void)mesh, (void)indices;
}

bool draco_read_attribute(const draco_mesh *mesh, uint32_t id, size_t width, float *values) {
    (void)mesh, (void)id, (void)width, (void)values;
    return false;
}
