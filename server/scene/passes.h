// The lists that passes run down: only the instances that have that
// callback, children first.
#ifndef SERVER_SCENE_PASSES_H
#define SERVER_SCENE_PASSES_H

#include "server/scene/instances.h"

/// Its members change only between passes, so callbacks can edit the tree during one.
typedef struct pass_list {
    instance_list members;
    instance_list arrivals; ///< Those that need a place, in no order.
    bool has_stale;
} pass_list;

/// Says that an instance now belongs at `node`, or nowhere.
void passes_place(scened_scene *scene, instance *running, slot node);

/// Brings a list up to date. Call it before its pass.
scened_status passes_refresh(scened_scene *scene, pass_kind kind);

/// The index of the first instance in `list` that does not come before those of `node`.
size_t passes_search(const node_storage *nodes, instance *const *list, size_t count, slot node);

/// Call it once every node is gone.
void passes_free(scened_scene *scene);

#endif
