// World transforms: one pass a frame over the dirty subtrees, and exact reads in between.
#ifndef SERVER_SCENE_PROPAGATE_H
#define SERVER_SCENE_PROPAGATE_H

#include "server/scene/parts.h"

/// Updates every dirty subtree and clears its flags. Writes the ids of the updated nodes that are
/// in the scene to `moved`, parents first, and counts them.
size_t propagate(node_storage *nodes, scened_id *moved, bool use_simd);

/// The same bits that propagate() would give, computed from only the ancestors that need it.
affine node_world(node_storage *nodes, slot node);

// A node's local transform, as exactly as it was written.
scened_quat node_rotation(const node_storage *nodes, slot node);
basis node_axes(const node_storage *nodes, slot node);

static inline scened_vec3 vec3_from_doubles(const double v[3]) {
    return (scened_vec3){v[0], v[1], v[2]};
}

static inline basis world_axes(const world_transform *world) {
    return (basis){vec3_from_floats(world->axes[0]), vec3_from_floats(world->axes[1]),
                   vec3_from_floats(world->axes[2])};
}

#endif
