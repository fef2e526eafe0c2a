#include "server/scene/siblings.h"

#include "server/scene/child_index.h"

#define ORDER_STEP ((int64_t)1 << 20)

static void renumber(node_storage *nodes, slot first, slot stop, int64_t order, int64_t step) {
    for (slot node = first; node != stop; node = nodes->links[node].next, order += step) {
        nodes->records[node].order = order;
        nodes->locals[node].flags |= NODE_RENUMBERED;
        mark_touched(nodes, node);
        mark_unsaved(nodes, node);
    }
}

/// Spreads out `node` and as few later siblings as will leave them well apart. Asking for more room
/// the more of them move keeps the cost logarithmic on average (Dietz and Sleator's rule).
static void make_room(node_storage *nodes, slot node, int64_t order_before) {
    int64_t gaps = 2;
    slot stop = nodes->links[node].next;
    for (; stop && nodes->records[stop].order - order_before < gaps * (gaps + 64); gaps++)
        stop = nodes->links[stop].next;
    int64_t step = stop ? (nodes->records[stop].order - order_before) / gaps : ORDER_STEP;
    renumber(nodes, node, stop, order_before + step, step);
}

static void assign_order(node_storage *nodes, slot node, slot after) {
    slot before = nodes->links[node].next, parent = nodes->links[node].parent;
    int64_t low = nodes->records[after].order, high = nodes->records[before].order;
    int64_t *order = &nodes->records[node].order;
    if ((!after || low < *order) && (!before || *order < high))
        return;
    if (!before)
        *order = low + ORDER_STEP;
    else if (!after)
        *order = high - ORDER_STEP;
    else if (high - low > 1)
        *order = low + (high - low) / 2;
    else
        make_room(nodes, node, low);
    if (*order > ORDER_LIMIT || *order < -ORDER_LIMIT)
        renumber(nodes, nodes->links[parent].first_child, NO_SLOT, 0, ORDER_STEP);
}

void siblings_link(node_storage *nodes, slot node, slot parent, slot after) {
    node_links *links = nodes->links;
    slot last = last_child(nodes, parent);
    slot *way_in = after ? &links[after].next : &links[parent].first_child;
    slot before = *way_in;
    *way_in = node;
    links[node].parent = parent;
    links[node].next = before;
    links[node].previous = after ? after : last;
    links[before ? before : links[parent].first_child].previous = node;
    nodes->records[parent].child_count++;
    assign_order(nodes, node, after);
    child_index_add(nodes, node);
    mark_unsaved(nodes, node);
}

void siblings_unlink(node_storage *nodes, slot node) {
    child_index_remove(nodes, node);
    node_links *links = nodes->links, own = links[node];
    slot first = links[own.parent].first_child;
    links[own.next ? own.next : first].previous = own.previous;
    *(node == first ? &links[own.parent].first_child : &links[own.previous].next) = own.next;
    links[node].next = links[node].previous = NO_SLOT;
    nodes->records[own.parent].child_count--;
}
