// What the two halves of a glTF export share: gltf_export.c, which writes the nodes, and
// gltf_models.c, which fetches their meshes, skins and clips from files.
#ifndef SERVER_ASSETS_GLTF_OUTLINE_H
#define SERVER_ASSETS_GLTF_OUTLINE_H

#include "server/assets/gltf_export.h"
#include "server/assets/gltf_output.h"

/// One for each node of the blueprint. Its relatives are indices there, or GLTF_NONE.
typedef struct outline_node {
    uint32_t parent, next_sibling;
    uint32_t holder;    ///< The nearest node at or above it that holds a file, or else the top.
    uint32_t gltf_node; ///< In that file.
    uint32_t index;     ///< In the export. If it is split, its outer half comes just before.
    bool is_split;
    bool is_rebased;      ///< Its transform in the export is not the one that it has in the scene.
    uint32_t mesh, skin;  ///< In the export.
    uint32_t source_mesh; ///< The index that its mesh had in its file.
    /// Where in `carried` each of these starts, or 0 if it has none.
    size_t weights, instances, camera_name, light_name;
} outline_node;

/// A node whose mesh is in a file, or that holds a file and so has its clips.
typedef struct file_use {
    const char *asset; ///< As JSON.
    bool is_holder;
    uint32_t node, mesh, skin;
} file_use;

typedef struct outline {
    blueprint *plan;
    const gltf_export_options *options;
    gltf_output output;
    outline_node *nodes;
    ARRAY(file_use) uses;
    buffer carried; ///< Pieces of JSON, each after a NUL.
    scened_error *error;
} outline;

/// Opens each file in turn, and fills in the `mesh`, `skin` and so on of the nodes that use it.
scened_status gltf_models_copy(outline *self);

/// Refuses once the document is too large, or nobody waits for it any more.
static inline scened_status outline_check(const outline *self) {
    if (atomic_load(self->options->is_unwanted))
        return FAIL(self->error, SCENED_CONFLICT, "the export was abandoned");
    return gltf_output_check(&self->output, self->carried.size, self->error);
}

#endif
