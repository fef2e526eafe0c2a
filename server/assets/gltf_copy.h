// Copies meshes from a glTF file into an export, with all that they refer to and nothing else.
#ifndef SERVER_ASSETS_GLTF_COPY_H
#define SERVER_ASSETS_GLTF_COPY_H

#include "server/assets/gltf_output.h"

/// Set the first three, and zero the rest. Each item is copied once, however often it is asked for.
typedef struct gltf_copier {
    gltf *file;
    gltf_output *output;
    scened_error *error;
    struct copy_record *records[GLTF_SECTIONS];
} gltf_copier;

void gltf_copier_free(gltf_copier *self);

scened_status gltf_copy_mesh(gltf_copier *self, uint32_t mesh, uint32_t *copy);

/// Appends a member whose value is the index of an accessor, with the index of its copy.
scened_status gltf_copy_accessor(gltf_copier *self, const cJSON *member, view_use use, buffer *out);

#endif
