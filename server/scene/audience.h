// What a client can see of a scene. An *onlooker* is the id of a client that audiences apply to, or
// SCENED_SEES_ALL.
#ifndef SERVER_SCENE_AUDIENCE_H
#define SERVER_SCENE_AUDIENCE_H

#include "server/scene/state.h"

/// Whether the node can be seen if its parent can. The root always can, so its own audience counts
/// for its children instead.
bool audience_admits(const node_storage *nodes, slot node, uint64_t onlooker);

/// Looks at its ancestors too.
bool audience_reaches(const node_storage *nodes, slot node, uint64_t onlooker);

/// SCENED_SEES_ALL while no node has an audience, which spares callers their checks.
static inline uint64_t audience_onlooker(const scened_scene *scene, uint64_t onlooker) {
    return scene->audience_count ? onlooker : SCENED_SEES_ALL;
}

/// The next node that it can see in a walk of the subtree of `top`, parents first.
slot audience_walk(const node_storage *nodes, slot top, slot node, uint64_t onlooker);

#endif
