// What a node takes from its ancestors: its depth, being in the scene, visibility, layer and pause.
#ifndef SERVER_SCENE_INHERIT_H
#define SERVER_SCENE_INHERIT_H

#include "server/scene/storage.h"

/// Brings `top` and its descendants up to date, and stops where nothing changes.
void inherit_refresh(node_storage *nodes, slot top);

static inline scened_process_mode node_process_mode(const node_storage *nodes, slot node) {
    return (scened_process_mode)((nodes->locals[node].flags & NODE_MODE) >> NODE_MODE_SHIFT);
}

#endif
