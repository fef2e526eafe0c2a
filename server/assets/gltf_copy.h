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
    ARRAY(struct copy_record *) recent; ///< Those that were made since the attempt began.
    gltf_output_mark mark;
    ARRAY(uint32_t) variants; ///< The copy of each, once one is needed.
} gltf_copier;

void gltf_copier_free(gltf_copier *self);

/// Begins to copy something that the export can do without.
void gltf_copier_begin(gltf_copier *self);

/// Ends that, and gives whether it succeeded. Otherwise all that it wrote is taken back, and a
/// warning says that item `index` of `section` was left out.
bool gltf_copier_end(gltf_copier *self, scened_status status, gltf_section section, uint32_t index);

/// Gives GLTF_NONE, and a warning, for a mesh that cannot be decoded.
scened_status gltf_copy_mesh(gltf_copier *self, uint32_t mesh, uint32_t *copy);

/// Appends a member whose value is the index of an accessor, with the index of its copy.
scened_status gltf_copy_accessor(gltf_copier *self, const cJSON *member, view_use use, buffer *out);

/// Warns that the extensions of `object` were left out, but for those in `kept`, which ends with
/// NULL or is NULL.
void gltf_copier_drop_extensions(gltf_copier *self, const cJSON *object, const char *const *kept);

#endif
