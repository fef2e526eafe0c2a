// A replica's nodes: their slots, the links between them, and what follows from those.
//
// A frame links and unlinks nodes in any order, and notes those that are now stale. Settling then
// visits each stale subtree once, parents first, so its cost is that of what changed, however deep.
// Siblings are sorted, and the draw order is made, only when someone asks.
#include "client/replica/copy.h"

// ---- Slots and links ---------------------------------------------------------------------------

scened_status replica_create_node(scened_replica *replica, scened_id node, slot *at) {
    replica_copy *copy = &replica->copy;
    if (copy->state.node_count == replica->options.max_nodes)
        return FAIL(&replica->error, SCENED_LIMIT, "the scene has more than max_nodes, %" PRIu32,
                    replica->options.max_nodes);
    assert(node && !slot_of(replica, node));
    // The blank is also what the root inherits from.
    if (copy->nodes.count == 0 && !ARRAY_PUSH(copy->nodes, (replica_node){.is_visible = true}))
        return FAIL_MEMORY(&replica->error);
    *at = copy->free_slot ? copy->free_slot : (slot)copy->nodes.count;
    if (!ARRAY_RESERVE(copy->nodes, 1) || !id_map_set(&copy->slots, node, *at))
        return FAIL_MEMORY(&replica->error);
    if (copy->free_slot)
        copy->free_slot = node_at(replica, *at)->next;
    else
        copy->nodes.count++;
    *node_at(replica, *at) =
        (replica_node){.id = node, .visible = true, .layer = SCENED_INHERIT_LAYER};
    copy->state.node_count++;
    return SCENED_OK;
}

static void free_details(node_details *details) {
    if (!details)
        return;
    for (size_t i = 0; i < details->extras.count; i++) {
        free(details->extras.items[i].key);
        free(details->extras.items[i].json);
    }
    free(details->extras.items);
    free(details->groups);
    free(details->name);
    free(details->type);
    free(details->props);
    free(details);
}

void replica_forget(scened_replica *replica) {
    replica_copy *copy = &replica->copy;
    for (size_t i = 0; i < copy->nodes.count; i++)
        free_details(copy->nodes.items[i].details);
    free(copy->nodes.items);
    free(copy->worlds.items);
    free(copy->motion.tracks.items);
    free(copy->motion.waypoints.items);
    free(copy->motion.flips.items);
    free(copy->motion.stops.items);
    free(copy->motion.departures.items);
    id_map_free(&copy->slots);
    *copy = (replica_copy){0};
}

scened_status replica_find(scened_replica *replica, scened_id node, slot *at) {
    *at = slot_of(replica, node);
    return *at ? SCENED_OK
               : FAIL(&replica->error, SCENED_NOT_FOUND, "the replica has no node %" PRIu64, node);
}

void replica_free_slot(scened_replica *replica, slot at) {
    replica_node *node = node_at(replica, at);
    assert(at && !node->parent && !node->first_child && !node->track && !node->detour &&
           !node->flips);
    free_details(node->details);
    *node = (replica_node){.next = replica->copy.free_slot};
    replica->copy.free_slot = at;
}

/// Goes last whatever its order. Searching for the place would make a frame that shuffles many
/// siblings quadratic, so they are sorted when someone next looks.
void replica_link(scened_replica *replica, slot at, slot parent, int64_t order) {
    replica_node *node = node_at(replica, at), *above = node_at(replica, parent);
    replica->copy.has_draw_order = false;
    assert(!node->parent && !node->previous && !node->next);
    node->order = order;
    if (!parent)
        return;
    node->parent = parent;
    node->previous = above->last_child;
    if (above->last_child) {
        replica_node *last = node_at(replica, above->last_child);
        last->next = at;
        above->children_unsorted |= order < last->order;
    } else {
        above->first_child = at;
    }
    above->last_child = at;
    above->child_count++;
}

void replica_unlink(scened_replica *replica, slot at) {
    replica_node *node = node_at(replica, at), *above = node_at(replica, node->parent);
    replica->copy.has_draw_order = false;
    if (!node->parent)
        return;
    *(node->previous ? &node_at(replica, node->previous)->next : &above->first_child) = node->next;
    *(node->next ? &node_at(replica, node->next)->previous : &above->last_child) = node->previous;
    assert(above->child_count > 0);
    above->child_count--;
    node->parent = node->previous = node->next = 0;
}

// ---- Walks -------------------------------------------------------------------------------------

static slot merge_runs(replica_node *nodes, slot a, slot b) {
    slot first = 0, *end = &first;
    while (a && b) {
        slot *least = nodes[b].order < nodes[a].order ? &b : &a;
        *end = *least;
        end = &nodes[*least].next;
        *least = *end;
    }
    *end = a ? a : b;
    return first;
}

/// Merges the runs that are already in order, so a few strays among many siblings cost little. It
/// needs no memory, and so a walk cannot fail.
static void sort_children(replica_node *nodes, replica_node *parent) {
    slot merged[32] = {0}; // Entry i holds 2^i runs, or none.
    for (slot rest = parent->first_child; rest;) {
        slot run = rest, last = rest;
        while ((rest = nodes[last].next) && nodes[rest].order >= nodes[last].order)
            last = rest;
        nodes[last].next = 0;
        size_t level = 0;
        for (; merged[level]; level++) {
            run = merge_runs(nodes, merged[level], run);
            merged[level] = 0;
        }
        merged[level] = run;
    }
    parent->first_child = parent->last_child = 0;
    for (size_t level = 0; level < COUNT_OF(merged); level++)
        parent->first_child = merge_runs(nodes, merged[level], parent->first_child);
    for (slot child = parent->first_child; child; child = nodes[child].next) {
        nodes[child].previous = parent->last_child;
        parent->last_child = child;
    }
    parent->children_unsorted = false;
}

/// The first child, after which `next` gives the others in their order.
static slot sorted_children(scened_replica *replica, slot parent) {
    replica_node *node = node_at(replica, parent);
    if (node->children_unsorted)
        sort_children(replica->copy.nodes.items, node);
    return node->first_child;
}

static slot sorted_next(scened_replica *replica, slot at) {
    sorted_children(replica, node_at(replica, at)->parent);
    return node_at(replica, at)->next;
}

bool scened_replica_has(const scened_replica *replica, scened_id node) {
    return slot_of(replica, node) != 0;
}

scened_id scened_replica_parent(const scened_replica *replica, scened_id node) {
    slot at = slot_of(replica, node);
    return at ? node_at(replica, node_at(replica, at)->parent)->id : SCENED_NO_NODE;
}

scened_id scened_replica_first_child(scened_replica *replica, scened_id node) {
    slot at = slot_of(replica, node);
    return at ? node_at(replica, sorted_children(replica, at))->id : SCENED_NO_NODE;
}

scened_id scened_replica_next_sibling(scened_replica *replica, scened_id node) {
    slot at = slot_of(replica, node);
    return at ? node_at(replica, sorted_next(replica, at))->id : SCENED_NO_NODE;
}

scened_id scened_replica_next(scened_replica *replica, scened_id top, scened_id node) {
    scened_id child = scened_replica_first_child(replica, node);
    return child ? child : scened_replica_skip(replica, top, node);
}

scened_id scened_replica_skip(scened_replica *replica, scened_id top, scened_id node) {
    slot at = slot_of(replica, node);
    for (; at && node_at(replica, at)->id != top; at = node_at(replica, at)->parent) {
        slot next = sorted_next(replica, at);
        if (next)
            return node_at(replica, next)->id;
    }
    return SCENED_NO_NODE;
}

// ---- Settling ----------------------------------------------------------------------------------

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
    const replica_node *node = node_at(replica, at);
    if (node->is_departing) {
        if (replica->copy.space == SPACE_LOCAL)
            replica->copy.worlds.items[at] = *shown_pose(replica, node);
        return SCENED_OK;
    }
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
    if (node->detour)
        worlds[at] = replica->copy.motion.tracks.items[node->detour - 1].shown;
    else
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

// ---- The draw order ----------------------------------------------------------------------------
// A breadth-first walk gives depth and then tree order, and a counting sort by layer keeps both.

static void list_shown_by_depth(scened_replica *replica, slot_array *walk) {
    slot root = slot_of(replica, SCENED_ROOT);
    if (root)
        walk->items[walk->count++] = root;
    for (size_t i = 0; i < walk->count; i++) {
        slot child = sorted_children(replica, walk->items[i]);
        for (; child; child = node_at(replica, child)->next)
            walk->items[walk->count++] = child;
    }
    // A node that is shown may have a parent that is not, if it got that parent a moment later.
    size_t kept = 0;
    for (size_t i = 0; i < walk->count; i++)
        if (node_at(replica, walk->items[i])->is_shown)
            walk->items[kept++] = walk->items[i];
    walk->count = kept;
}

static scened_status rebuild_draw_order(scened_replica *replica) {
    slot_array *walk = &replica->path;
    id_array *order = &replica->draw_order;
    walk->count = order->count = 0;
    size_t most = replica->copy.state.node_count;
    if (!ARRAY_RESERVE(*walk, most) || !ARRAY_RESERVE(*order, most))
        return FAIL_MEMORY(&replica->error);
    list_shown_by_depth(replica, walk);
    assert(walk->count <= most);

    size_t starts[UINT8_MAX + 2] = {0};
    for (size_t i = 0; i < walk->count; i++)
        starts[node_at(replica, walk->items[i])->effective_layer + 1]++;
    for (size_t layer = 1; layer < COUNT_OF(starts); layer++)
        starts[layer] += starts[layer - 1];
    for (size_t i = 0; i < walk->count; i++) {
        const replica_node *node = node_at(replica, walk->items[i]);
        order->items[starts[node->effective_layer]++] = node->id;
    }
    order->count = walk->count;
    replica->copy.has_draw_order = true;
    return SCENED_OK;
}

scened_status scened_replica_draw_order(scened_replica *replica, const scened_id **nodes,
                                        size_t *count) {
    scened_status status = replica->copy.has_draw_order ? SCENED_OK : rebuild_draw_order(replica);
    *nodes = replica->draw_order.items;
    *count = replica->draw_order.count;
    return status;
}
