// The geometry of a glTF file as renderers draw it: its meshes with their morph targets applied,
// its skins, and the instances of its nodes. Also the shapes that a mesh can have without a file.
//
// A part that cannot be decoded has a `fault`, and spoils only what uses it.
#ifndef SERVER_ASSETS_MODEL_H
#define SERVER_ASSETS_MODEL_H

#include "server/assets/gltf.h"

enum {
    MAX_MODEL_TRIANGLES = 8000000,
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

/// Takes out the triangles that have no area.
void triangles_drop_flat(triangle_list *self);

void triangles_free(triangle_list *self);

// ---- Models ------------------------------------------------------------------------------------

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

// ---- Built-in shapes ---------------------------------------------------------------------------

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

/// The kind that the prop "shape" names, which is a box if it is NULL. SHAPE_KINDS for any other.
shape_kind shape_kind_of(const cJSON *shape);

/// A prop from 0 to 1, such as "hole", or else `fallback`.
double shape_fraction(const cJSON *props, const char *key, double fallback);

#define SHAPE_DEFAULT_HOLE 0.5
#define SHAPE_UNIT_BOUNDS ((scened_box){{-0.5, -0.5, -0.5}, {0.5, 0.5, 0.5}})

/// The axis, from 0 for X, that a flat shape of this size faces along.
size_t shape_facing(scened_vec3 size);

/// `bounds` must fit in floats. `hole` is a ring's inner radius over its outer.
void shape_build(shape_kind kind, const scened_box *bounds, double hole, shape_mesh *mesh);

#endif
