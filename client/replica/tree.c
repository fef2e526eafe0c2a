// Slots, the links between them, and walks of the tree.
#include "client/replica/copy.h"

scened_status replica_create_node(scened_replica *replica, scened_id node, slot *at) {
    replica_copy *copy = &replica->copy;
    if (copy->state.node_count == replica->options.max_nodes)
        return FAIL(&replica->error, SCENED_LIMIT, "the scene has more than max_nodes, %" PRIu32,
                    replica->options.max_nodes);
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

void replica_free_slot(scened_replica *replica, slot at) {
    replica_node *node = node_at(replica, at);
    replica_free_details(node->details);
    *node = (replica_node){.next = replica->copy.free_slot};
    replica->copy.free_slot = at;
}

/// Goes last whatever its order. Searching for the place would make a frame that shuffles many
/// siblings quadratic, so they are sorted when someone next looks.
void replica_link(scened_replica *replica, slot at, slot parent, int64_t order) {
    replica_node *node = node_at(replica, at), *above = node_at(replica, parent);
    replica->copy.has_draw_order = false;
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
    above->child_count--;
    node->parent = node->previous = node->next = 0;
}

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

slot replica_sorted_children(scened_replica *replica, slot parent) {
    replica_node *node = node_at(replica, parent);
    if (node->children_unsorted)
        sort_children(replica->copy.nodes.items, node);
    return node->first_child;
}

static slot sorted_next(scened_replica *replica, slot at) {
    replica_sorted_children(replica, node_at(replica, at)->parent);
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
    return at ? node_at(replica, replica_sorted_children(replica, at))->id : SCENED_NO_NODE;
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
