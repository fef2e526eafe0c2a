// Builds a blueprint into a scene, a slice at a time, and then attaches it in one edit.
//
// Until then its nodes have slots but no place, and their ids lead nowhere, so nothing can see or
// disturb them. A call that fails leaves its cause in the scene's error.
#ifndef SERVER_SCENE_GRAFT_H
#define SERVER_SCENE_GRAFT_H

#include "server/scene/blueprint.h"

/// Starts as {0}. End with graft_clear_some(), whatever happens.
typedef struct graft {
    scened_scene *scene; ///< NULL unless it is under way.
    blueprint *plan;     ///< Loses its parts to the scene.
    scened_id top_id;    ///< The others follow it, depth first, unless it keeps ids.
    bool keeps_ids;
    size_t reserved; ///< Its share of --max-nodes.
    size_t built, instances;
    ARRAY(slot) tops;
    slot last;
} graft;

/// `plan` was not captured. Its nodes can keep their ids only in a scene that has given out none.
scened_status graft_begin(graft *self, scened_scene *scene, blueprint *plan);

/// Builds for well under a millisecond.
scened_status graft_build_some(graft *self);

static inline bool graft_is_built(const graft *self) {
    return self->built == self->plan->nodes.count;
}

/// Makes the built subtrees the last children of `parent`, but for the last `detached` of them,
/// which stay detached.
scened_status graft_attach(graft *self, scened_id parent, size_t detached);

/// Takes back some of what was built but not attached. True once nothing is left.
bool graft_clear_some(graft *self);

#endif
