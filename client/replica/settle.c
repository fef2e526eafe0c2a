// Works out what nodes get from their ancestors. The cost is that of the subtrees that changed,
// however deep they are and in whatever order they were named.
#include "client/replica/copy.h"

typedef scened_status update_fn(scened_replica *replica, slot at);

static scened_status list_id(scened_replica *replica, slot at, unsigned mark, id_array *list) {
    replica_node *node = node_at(replica, at);
    if (set_mark(replica, node, mark) && !ARRAY_PUSH(*list, node->id))
        return FAIL_MEMORY(&replica->error);
    return SCENED_OK;
}

static scened_status list_slot(scened_replica *replica, slot at, unsigned mark, slot_array *list) {
    if (set_mark(replica, node_at(replica, at), mark) && !ARRAY_PUSH(*list, at))
        return FAIL_MEMORY(&replica->error);
    return SCENED_OK;
}

scened_status replica_note_changed(scened_replica *replica, slot at) {
    return list_id(replica, at, MARK_CHANGED, &replica->changed);
}

scened_status replica_note_moved(scened_replica *replica, slot at) {
    if (replica->copy.space == SPACE_LOCAL)
        return list_slot(replica, at, MARK_STALE_WORLD, &replica->stale_worlds);
    return list_id(replica, at, MARK_MOVED, &replica->moved);
}

scened_status replica_note_inheritance(scened_replica *replica, slot at) {
    replica->copy.has_draw_order = false;
    return list_slot(replica, at, MARK_STALE_INHERITANCE, &replica->stale_inheritance);
}

/// Frames in world space carry the same answers, but one way of getting them serves both spaces.
static scened_status update_inheritance(scened_replica *replica, slot at) {
    replica_node *node = node_at(replica, at);
    const replica_node *parent = node_at(replica, node->parent);
    bool is_visible = node->visible && parent->is_visible;
    uint8_t layer =
        node->layer == SCENED_INHERIT_LAYER ? parent->effective_layer : (uint8_t)node->layer;
    bool differs = is_visible != node->is_visible || layer != node->effective_layer;
    node->is_visible = is_visible;
    node->effective_layer = layer;
    node->depth = node->parent ? parent->depth + 1 : 0;
    return differs ? replica_note_changed(replica, at) : SCENED_OK;
}

static scened_status update_world(scened_replica *replica, slot at) {
    const replica_node *node = node_at(replica, at);
    affine *worlds = replica->copy.worlds.items;
    const affine *local = shown_pose(replica, node);
    worlds[at] = node->parent ? affine_multiply(&worlds[node->parent], local) : *local;
    return list_id(replica, at, MARK_MOVED, &replica->moved);
}

/// Updates the `stale` nodes and all their descendants, each once and after its parent.
static scened_status update_subtrees(scened_replica *replica, slot_array *stale, unsigned mark,
                                     update_fn *update) {
    const replica_node *nodes = replica->copy.nodes.items;
    for (size_t i = 0; i < stale->count; i++)
        for (slot child = nodes[stale->items[i]].first_child; child; child = nodes[child].next)
            TRY(list_slot(replica, child, mark, stale));

    slot_array *path = &replica->path;
    path->count = 0;
    if (!ARRAY_RESERVE(*path, stale->count))
        return FAIL_MEMORY(&replica->error);
    for (size_t i = 0; i < stale->count; i++) {
        for (slot at = stale->items[i]; has_mark(replica, &nodes[at], mark);
             at = nodes[at].parent) {
            if (path->count == stale->count)
                return FAIL_FRAME(replica, "node %" PRIu64 " is its own ancestor", nodes[at].id);
            path->items[path->count++] = at;
        }
        while (path->count) {
            slot at = path->items[--path->count];
            node_at(replica, at)->marks &= ~(uint64_t)mark;
            TRY(update(replica, at));
        }
    }
    return SCENED_OK;
}

scened_status replica_settle(scened_replica *replica) {
    replica_copy *copy = &replica->copy;
    if (copy->space == SPACE_LOCAL) {
        if (!ARRAY_RESERVE(copy->worlds, copy->nodes.count - copy->worlds.count))
            return FAIL_MEMORY(&replica->error);
        copy->worlds.count = copy->nodes.count;
    }
    TRY(update_subtrees(replica, &replica->stale_inheritance, MARK_STALE_INHERITANCE,
                        update_inheritance));
    return update_subtrees(replica, &replica->stale_worlds, MARK_STALE_WORLD, update_world);
}
