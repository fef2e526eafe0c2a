// The geometry of a glTF file as renderers draw it: its meshes with their morph targets applied,
// its skins, and the instances of its nodes.
//
// A part that cannot be decoded has a `fault`, and spoils only what uses it.
#ifndef SERVER_ASSETS_MODEL_H
#define SERVER_ASSETS_MODEL_H

#include "server/assets/gltf_nodes.h"
#include "server/assets/triangles.h"

enum {
    MAX_MODEL_TRIANGLES = 8000000,
};

typedef struct model_surface {
    triangle_list triangles;
    char *fault; ///< Or NULL.
} model_surface;

typedef struct model_skin {
    size_t count;
    uint32_t *joints; ///< Indices of glTF nodes.
    affine *inverse_binds;
    char *fault; ///< Or NULL.
} model_skin;

/// How a glTF node draws its mesh.
typedef struct model_use {
    uint32_t gltf_node, mesh;
    size_t surface;
    bool has_instances;
    size_t first_instance, instance_count;
    char *fault; ///< Or NULL.
} model_use;

/// Starts as {0}. It does not need the file once it has been read.
typedef struct model {
    /// One for each mesh, and then one for each node that has morph weights of its own.
    ARRAY(model_surface) surfaces;
    size_t mesh_count, triangle_count, vertex_count;
    ARRAY(model_skin) skins;
    ARRAY(model_use) uses; ///< Those with weights or instances, sorted by `gltf_node`.
    affine_list instances;
} model;

/// End with model_free(), whatever the result.
scened_status model_read(model *self, gltf *file, scened_error *error);
void model_free(model *self);

/// `mesh` is one of the file's. A node that has another there, or is not there, draws it plainly.
model_use model_find_use(const model *self, uint32_t gltf_node, uint32_t mesh);

/// Fills the empty list `baked` with a surface whose vertices have been moved by their `joints`, or
/// by `place` where they follow none or `joints` is NULL. They are measured from `origin`, which is
/// among them, so that floats hold them well. False if memory ran out.
bool model_bake(const triangle_list *surface, const affine *place, const affine_list *joints,
                triangle_list *baked, scened_vec3 *origin);

#endif
