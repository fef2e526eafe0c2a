// The change set: everything that happened to the scene since the last one.
#ifndef SERVER_SCENE_CHANGES_H
#define SERVER_SCENE_CHANGES_H

#include "protocol/support/id_set.h"
#include "server/scene/storage.h"

#include <scened/scene.h>

enum node_change {
    CHANGE_PARENT = 1 << 0,
    CHANGE_ORDER = 1 << 1,
    CHANGE_NAME = 1 << 2,
    CHANGE_TYPE = 1 << 3,
    CHANGE_VISIBLE = 1 << 4,
    CHANGE_LAYER = 1 << 5,
    CHANGE_PROCESS_MODE = 1 << 6,
    CHANGE_GROUPS = 1 << 7,
    CHANGE_PROPS = 1 << 8,
    CHANGE_BOUNDS = 1 << 9,
    CHANGE_BEHAVIORS = 1 << 10,
    CHANGE_TELEPORT = 1 << 11,
    CHANGE_REVISION = 1 << 12,
    CHANGE_OWNER = 1 << 13,
    CHANGE_OWNER_MOVES = 1 << 14,
    CHANGE_AUDIENCE = 1 << 15,
    // The rest are found by comparing with the last change set.
    CHANGE_PRESENCE = 1 << 16, ///< It joined the scene, or left it and is still alive.
    CHANGE_IS_VISIBLE = 1 << 17,
    CHANGE_EFFECTIVE_LAYER = 1 << 18,
    CHANGE_RUNS = 1 << 19,
};

/// It lasts for the observer's call, during which every world transform is up to date.
typedef struct change_set {
    bool ends_frame;
    slot_list edited;  ///< The `changes` in their records say how.
    slot_list written; ///< Nodes in the scene with a new local transform or parent, among others.
    const scened_id *moved; ///< Nodes in the scene with a new world transform.
    size_t moved_count;
    const scened_id *destroyed; ///< Nodes that the last change set left in the scene.
    size_t destroyed_count;
    const id_set *batched; ///< Nodes that it left in the scene, and that a batch has since edited.
} change_set;

/// It may read the scene, but not edit it.
typedef void change_observer(void *user_data, const change_set *changes);

void scene_observe(scened_scene *scene, change_observer *observer, void *user_data);

/// Hands the observer a change set now, in the middle of a frame. Not for a callback or a batch.
scened_status scene_publish(scened_scene *scene);

/// Does the same at the end of a frame, and leaves that whole frame's moves in `scene->moved`.
scened_status scene_publish_frame(scened_scene *scene);

#endif
