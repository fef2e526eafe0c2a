// The order to paint in. A breadth-first walk gives depth and then tree order, and a counting sort
// by layer keeps both.
#include "client/replica/copy.h"

static void list_visible_by_depth(scened_replica *replica, slot_array *walk) {
    slot root = slot_of(replica, SCENED_ROOT);
    if (root && node_at(replica, root)->visible)
        walk->items[walk->count++] = root;
    for (size_t i = 0; i < walk->count; i++) {
        slot child = replica_sorted_children(replica, walk->items[i]);
        for (; child; child = node_at(replica, child)->next)
            if (node_at(replica, child)->visible)
                walk->items[walk->count++] = child;
    }
}

static scened_status rebuild(scened_replica *replica) {
    slot_array *walk = &replica->path;
    id_array *order = &replica->draw_order;
    walk->count = order->count = 0;
    size_t most = replica->copy.state.node_count;
    if (!ARRAY_RESERVE(*walk, most) || !ARRAY_RESERVE(*order, most))
        return FAIL_MEMORY(&replica->error);
    list_visible_by_depth(replica, walk);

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
    scened_status status = replica->copy.has_draw_order ? SCENED_OK : rebuild(replica);
    *nodes = replica->draw_order.items;
    *count = replica->draw_order.count;
    return status;
}
