// A tree of boxes that finds what is near without looking at everything. It stays balanced while
// its leaves come, go and move.
#ifndef SERVER_PHYSICS_ENGINE_TREE_H
#define SERVER_PHYSICS_ENGINE_TREE_H

#include "collision/space.h"
#include "protocol/support/buffer.h"

/// The index of a node. 0 means none.
typedef uint32_t tree_index;

typedef struct tree_node {
    scened_box box;
    tree_index children[2];
    tree_index parent; ///< Or the next free node.
    uint32_t height;   ///< 0 for a leaf.
    void *item;
} tree_node;

/// Starts as {0}. Free `nodes.items` when done.
typedef struct box_tree {
    ARRAY(tree_node) nodes;
    tree_index root, first_free;
} box_tree;

/// Gives the new leaf, or 0 if memory ran out.
tree_index box_tree_insert(box_tree *tree, scened_box box, void *item);
void box_tree_remove(box_tree *tree, tree_index leaf);
void box_tree_move(box_tree *tree, tree_index leaf, scened_box box);

static inline const scened_box *tree_box(const box_tree *tree, tree_index leaf) {
    return &tree->nodes.items[leaf].box;
}

enum {
    TREE_MAX_HEIGHT = 128,
};

/// A walk through the leaves that meet a box, and a path if there is one. The tree must not change
/// in the course of it.
typedef struct tree_search {
    const box_tree *tree;
    scened_box box;
    const box_path *path;
    uint32_t depth;
    tree_index pending[TREE_MAX_HEIGHT];
} tree_search;

void tree_search_start(tree_search *search, const box_tree *tree, scened_box box,
                       const box_path *path);

/// The item of the next leaf, or NULL.
void *tree_search_next(tree_search *search);

#endif
