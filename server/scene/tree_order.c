#include "server/scene/tree_order.h"

#include <stdlib.h>

/// One of the given nodes or their ancestors, which together form a smaller tree.
typedef struct branch {
    int64_t order;
    uint32_t depth;
    slot node;
    uint32_t size;      ///< Of its subtree in that smaller tree.
    uint32_t rank;      ///< Parents first.
    uint32_t next_rank; ///< For its next child.
} branch;

static int compare_branches(const void *left, const void *right) {
    const branch *a = left, *b = right;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

/// Lists the nodes and their ancestors in the scratch array, each once.
static uint32_t gather_branches(node_storage *nodes, const slot *slots, size_t count) {
    uint32_t mark = storage_fresh_marks(nodes, 1), total = 0;
    for (size_t i = 0; i < count; i++) {
        for (slot at = slots[i]; at && nodes->records[at].mark != mark;
             at = nodes->links[at].parent) {
            nodes->records[at].mark = mark;
            nodes->scratch[total++] = at;
        }
    }
    return total;
}

bool tree_order_rank(node_storage *nodes, uint32_t *slots, size_t count, tree_order order) {
    uint32_t total = gather_branches(nodes, slots, count);
    if (total == 0)
        return true;
    branch *branches = malloc(total * sizeof *branches);
    if (!branches)
        return false;
    node_record *records = nodes->records;
    for (uint32_t i = 0; i < total; i++) {
        slot node = nodes->scratch[i];
        branches[i] = (branch){records[node].order, records[node].depth, node, 1, 0, 1};
    }
    qsort(branches, total, sizeof *branches, compare_branches);

    // Parents now come before children and siblings are in order. Marks lead back to the branches.
    uint32_t base = storage_fresh_marks(nodes, total);
    for (uint32_t i = 0; i < total; i++)
        records[branches[i].node].mark = base + i;
    for (uint32_t i = total - 1; i > 0; i--)
        branches[records[nodes->links[branches[i].node].parent].mark - base].size +=
            branches[i].size;
    for (uint32_t i = 1; i < total; i++) {
        branch *parent = &branches[records[nodes->links[branches[i].node].parent].mark - base];
        branches[i].rank = parent->next_rank;
        branches[i].next_rank = parent->next_rank + 1;
        parent->next_rank += branches[i].size;
    }
    for (size_t i = 0; i < count; i++) {
        const branch *own = &branches[records[slots[i]].mark - base];
        slots[i] = order == PARENTS_FIRST ? own->rank : own->rank + own->size - 1 - own->depth;
    }
    free(branches);
    return true;
}

static slot ancestor_at(const node_storage *nodes, slot node, uint32_t depth) {
    for (uint32_t at = nodes->records[node].depth; at > depth; at--)
        node = nodes->links[node].parent;
    return node;
}

bool tree_order_precedes(const node_storage *nodes, slot a, slot b) {
    uint32_t depth_a = nodes->records[a].depth, depth_b = nodes->records[b].depth;
    a = ancestor_at(nodes, a, depth_b);
    b = ancestor_at(nodes, b, depth_a);
    if (a == b)
        return depth_a > depth_b;
    while (nodes->links[a].parent != nodes->links[b].parent) {
        a = nodes->links[a].parent;
        b = nodes->links[b].parent;
    }
    return nodes->records[a].order < nodes->records[b].order;
}

bool tree_contains(const node_storage *nodes, slot top, slot node) {
    return ancestor_at(nodes, node, nodes->records[top].depth) == top;
}
