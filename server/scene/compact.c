#include "server/scene/compact.h"

#include "server/scene/instances.h"

enum {
    SLICE_WORK = 1 << 15, ///< Links touched in one frame: about a millisecond when all are cold.
    SWAP_WORK = 12,
    MOST_CHILDREN_TO_MOVE = 1024, ///< Each child names its parent's slot.
    SCATTERED_SHARE = 16,         ///< A sweep starts when one node in this many is out of order.
};

static bool is_pinned(const node_storage *nodes, slot node) {
    return nodes->records[node].child_count > MOST_CHILDREN_TO_MOVE;
}

/// Moves a node to an unused slot, and tells everything that points to it.
static void relocate(node_storage *nodes, slot from, slot to) {
    node_links *links = nodes->links;
    nodes->locals[to] = nodes->locals[from];
    nodes->worlds[to] = nodes->worlds[from];
    nodes->ids[to] = nodes->ids[from];
    nodes->records[to] = nodes->records[from];
    nodes->revisions[to] = nodes->revisions[from];
    if (has_flag(nodes, from, NODE_DETAIL))
        nodes->details[to] = nodes->details[from];
    node_links own = links[to] = links[from];

    slot *first = &links[own.parent].first_child;
    *(*first == from ? first : &links[own.previous].next) = to;
    links[own.next ? own.next : *first].previous = to;
    CHILD_EACH (child, nodes, to)
        links[child].parent = to;

    id_map_set(&nodes->slots_by_id, nodes->ids[to], to);
    if (nodes->records[to].side)
        nodes->records[to].side->node = to;
    behaviors_follow(nodes, to);
}

static void swap(node_storage *nodes, slot node, slot target) {
    if (has_flag(nodes, target, NODE_FREE)) {
        storage_unchain_free(nodes, target);
        relocate(nodes, node, target);
        nodes->ids[node] = SCENED_NO_NODE;
        nodes->locals[node].flags = NODE_FREE;
        nodes->records[node] = (node_record){0};
        storage_chain_free(nodes, node);
    } else {
        slot spare = nodes->slot_count;
        relocate(nodes, target, spare);
        relocate(nodes, node, target);
        relocate(nodes, spare, node);
        nodes->links[spare] = (node_links){0};
    }
}

/// Where to go on from. If the last node has left the scene, the one before it in memory will do.
static slot resume_point(const compactor *sweep, const node_storage *nodes) {
    slot node = slot_of(nodes, sweep->last);
    for (slot before = sweep->target; !has_flag(nodes, node, NODE_IN_SCENE);)
        node = --before;
    return node;
}

void compact_slice(compactor *sweep, node_storage *nodes, size_t nodes_in_scene) {
    if (sweep->holds)
        return;
    if (!sweep->target) {
        if (sweep->scattered * SCATTERED_SHARE <= nodes_in_scene)
            return;
        *sweep = (compactor){.target = ROOT_SLOT + 1, .last = SCENED_ROOT};
    }
    slot node = resume_point(sweep, nodes);
    for (size_t work = 0; work < SLICE_WORK; work++) {
        while (sweep->target < nodes->slot_count && is_pinned(nodes, sweep->target))
            sweep->target++;
        node = walk_parents_first(nodes->links, ROOT_SLOT, node);
        if (!node || sweep->target == nodes->slot_count) {
            // If the last node was moved ahead between two slices, those in between were missed.
            if (nodes_in_scene > sweep->target)
                sweep->scattered += nodes_in_scene - sweep->target;
            sweep->target = NO_SLOT;
            return;
        }
        if (is_pinned(nodes, node))
            continue;
        if (node != sweep->target) {
            work += SWAP_WORK + nodes->records[node].child_count +
                    (size_t)2 * nodes->records[sweep->target].child_count;
            swap(nodes, node, sweep->target);
        }
        node = sweep->target++;
    }
    sweep->last = nodes->ids[node];
}
