// The nodes of a glTF file: which of them a scene has, where each is, and its instances.
#ifndef SERVER_ASSETS_GLTF_NODES_H
#define SERVER_ASSETS_GLTF_NODES_H

#include "protocol/support/math3d.h"
#include "server/assets/gltf.h"

enum {
    GLTF_MAX_INSTANCES = 4000000, ///< In one file.
};

typedef struct gltf_tree_node {
    uint32_t index;
    uint32_t depth; ///< From 1.
} gltf_tree_node;

typedef ARRAY(gltf_tree_node) gltf_tree;

/// Lists the nodes of a scene depth first, each once, or all the file's if `scene` is GLTF_NONE.
/// Free the tree's `items` whatever the result.
scened_status gltf_read_tree(gltf *file, uint32_t scene, gltf_tree *tree, scened_error *error);

/// A node's own transform. If the file gives a matrix, the other three are made from that.
typedef struct gltf_pose {
    scened_vec3 position, scale;
    scened_quat rotation;
    bool has_matrix;
    scened_mat4 matrix;
} gltf_pose;

scened_status gltf_read_pose(gltf *file, uint32_t node, gltf_pose *pose, scened_error *error);

typedef ARRAY(affine) affine_list;

/// Whether a node draws its mesh at each of its instances, and not once where it is.
bool gltf_has_instances(const cJSON *node);

/// Appends the instances of such a node, in its own space.
scened_status gltf_read_instances(gltf *file, uint32_t node, affine_list *instances,
                                  scened_error *error);

#endif
