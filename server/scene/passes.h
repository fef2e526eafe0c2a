// The lists that physics, process and input passes run down: only the instances that have that
// callback, children first.
#ifndef SERVER_SCENE_PASSES_H
#define SERVER_SCENE_PASSES_H

#include "server/scene/instances.h"

/// The lists change only between passes, so callbacks can edit the tree during one.
typedef struct pass_lists {
    instance_list listed; ///< Every instance that is on one of the others, in the same order.
    instance_list of[PASS_KINDS];
    instance_list arrivals; ///< Those that need a place, in no order.
    bool has_stale;
} pass_lists;

/// Says that an instance now belongs at `node`, or nowhere.
void passes_place(scened_scene *scene, instance *running, slot node);

/// Brings the lists up to date. Call it before a pass.
scened_status passes_refresh(scened_scene *scene);

/// The index of the first instance in `list` that does not come before those of `node`.
size_t passes_search(const node_storage *nodes, instance *const *list, size_t count, slot node);

/// Call it once every node is gone.
void passes_free(scened_scene *scene);

#endif
