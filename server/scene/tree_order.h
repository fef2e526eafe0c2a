// Puts nodes that are in the scene into depth-first order, without walking the whole tree.
#ifndef SERVER_SCENE_TREE_ORDER_H
#define SERVER_SCENE_TREE_ORDER_H

#include "server/scene/storage.h"

typedef enum tree_order {
    PARENTS_FIRST,
    CHILDREN_FIRST,
} tree_order;

/// Replaces each of `count` slots with a number that sorts as its node does. The cost follows those
/// nodes and their ancestors. False if memory ran out.
bool tree_order_rank(node_storage *nodes, uint32_t *slots, size_t count, tree_order order);

/// Whether `a` comes strictly before `b` when children go first.
bool tree_order_precedes(const node_storage *nodes, slot a, slot b);

/// Whether `node` is `top` or one of its descendants.
bool tree_contains(const node_storage *nodes, slot top, slot node);

#endif
