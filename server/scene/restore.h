// Rebuilds a stored scene inside a new one, with the ids and the sibling places that it had.
//
// Nodes may come in any order. Between restore_node() and restore_link() each stands alone, and
// takes its fields from the scene's ordinary setters, so stored values meet the same rules as a
// command's. A call that fails leaves its cause in the scene's error, and a scene that is fit only
// to be destroyed.
#ifndef SERVER_SCENE_RESTORE_H
#define SERVER_SCENE_RESTORE_H

#include "protocol/support/buffer.h"
#include "server/scene/parts.h"

#include <scened/scene.h>

/// A local transform, to the last bit.
typedef struct node_pose {
    local_transform local; ///< Of its flags, NODE_DETAIL and NODE_HAS_MATRIX say what else counts.
    rotation_detail detail;
    matrix_part matrix;
} node_pose;

typedef struct node_place {
    scened_id parent; ///< SCENED_NO_NODE for the root, and for the top of a detached subtree.
    int64_t order;
    slot node;
} node_place;

typedef struct restoration {
    scened_scene *scene;
    ARRAY(node_place) places;
    bool has_root;
} restoration;

/// `scene` has only its root. Every id to come is below `next_id`.
restoration restore_begin(scened_scene *scene, scened_id next_id);

scened_status restore_node(restoration *self, scened_id id, scened_id parent, int64_t order,
                           const node_pose *pose);

void restore_revision(restoration *self, scened_id id, uint64_t revision);

/// Attaches a behavior, as a dormant one if need be. `is_ready` says that it has had on_ready.
/// `state` is what its on_save gave, or NULL.
scened_status restore_behavior(restoration *self, scened_id id, const char *name,
                               const char *parameters, bool is_ready, const char *state);

/// Joins the nodes into trees. Their behaviors enter at the next lifecycle_settle().
scened_status restore_link(restoration *self);

void restore_end(restoration *self);

#endif
