// Triangles as renderers draw them: a glTF file's meshes and their instances, and the shapes that a
// mesh can have without a file.
#ifndef SERVER_ASSETS_MODEL_H
#define SERVER_ASSETS_MODEL_H

#include "server/assets/props.h"

enum {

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

typedef ARRAY(affine) affine_list;

/// Fails if a mesh cannot be decoded, and warns if only some of its triangles cannot.
scened_status triangles_check(gltf *file, uint32_t mesh);

/// Fills an empty list. `weights` is a node's list of morph weights, or NULL for the mesh's own.
scened_status triangles_read(triangle_list *self, gltf *file, uint32_t mesh, const cJSON *weights);

/// Takes out the triangles that have no area.
void triangles_drop_flat(triangle_list *self);

void triangles_free(triangle_list *self);

/// Fills the empty list `baked` with a surface whose vertices have been moved by their `joints`, or
/// by `place` where they follow none or `joints` is NULL. They are measured from `origin`, which is
/// among them, so that floats hold them well. False if memory ran out.
bool triangles_bake(const triangle_list *surface, const affine *place, const affine_list *joints,
                    triangle_list *baked, scened_vec3 *origin);

// ---- Instances ----------------------------------------------------------------------------------

const cJSON *gltf_instance_attributes(const cJSON *node);

/// Whether a node draws its mesh at each of its instances, and not once where it is.
bool gltf_has_instances(const cJSON *node);

/// Appends the instances of such a node, in its own space.
scened_status gltf_read_instances(gltf *file, uint32_t node, affine_list *instances);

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

extern const char *const shape_names[SHAPE_KINDS + 1];

/// A built-in shape as a node has it.
typedef struct shape_form {
    shape_kind kind; ///< SHAPE_KINDS if it is not a known one.
    double hole;     ///< A ring's inner radius over its outer.
    scened_box bounds;
} shape_form;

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

/// `props` are the node's, parsed.
shape_form shape_form_of(scened_scene *scene, scened_id node, const cJSON *props);

/// A prop from 0 to 1, such as "hole", or else `fallback`.
double shape_fraction(const cJSON *props, const char *key, double fallback);

/// The axis, from 0 for X, that a flat shape of this size faces along.
size_t shape_facing(scened_vec3 size);

/// Its bounds must fit in floats.
void shape_build(const shape_form *form, shape_mesh *mesh);

#endif
