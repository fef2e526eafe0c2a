// A tree of boxes that finds what is near without looking at everything.
//
// A new leaf goes down to the sibling that makes the boxes grow least. On the way back up, each
// branch is rotated if that makes its boxes smaller. It is also rotated if one side is much taller
// than the other, so bodies that are added in a row or on one spot cannot make the tree deep.
#include "server/physics/engine/state.h"

/// A little imbalance lets a huge floor stay near the root, where it widens fewer boxes.
enum {
    MAX_IMBALANCE = 6,
};

static double area_of(scened_box box) {
    scened_vec3 size = vec3_sub(box.max, box.min);
    return size.x * size.y + size.y * size.z + size.z * size.x;
}

static tree_index take_node(box_tree *tree) {
    tree_index index = tree->first_free;
    if (!index) {
        assert(tree->nodes.count < tree->nodes.capacity);
        return (tree_index)tree->nodes.count++;
    }
    tree->first_free = tree->nodes.items[index].parent;
    return index;
}

static void free_node(box_tree *tree, tree_index index) {
    tree->nodes.items[index].parent = tree->first_free;
    tree->first_free = index;
}

/// Hangs `fresh` where `old` hangs.
static void replace(box_tree *tree, tree_index old, tree_index fresh) {
    tree_node *nodes = tree->nodes.items;
    tree_index parent = nodes[fresh].parent = nodes[old].parent;
    if (parent)
        nodes[parent].children[nodes[parent].children[1] == old] = fresh;
    else
        tree->root = fresh;
}

static void join(tree_node *nodes, tree_index branch, tree_index first, tree_index second) {
    tree_node *a = &nodes[first], *b = &nodes[second];
    a->parent = b->parent = branch;
    nodes[branch].children[0] = first;
    nodes[branch].children[1] = second;
    nodes[branch].box = box_join(a->box, b->box);
    nodes[branch].height = 1 + (a->height > b->height ? a->height : b->height);
}

static int taller_side(const tree_node *nodes, tree_index branch) {
    return nodes[nodes[branch].children[1]].height > nodes[nodes[branch].children[0]].height;
}

/// Which child of `tall` should change places with its uncle `low`, or -1 for neither.
static int choose_rotation(const tree_node *nodes, tree_index tall, tree_index low) {
    if (nodes[tall].height > nodes[low].height + MAX_IMBALANCE)
        return taller_side(nodes, tall);
    int best = -1;
    double least = area_of(nodes[tall].box);
    for (int side = 0; side < 2 && nodes[tall].height; side++) {
        const tree_node *raised = &nodes[nodes[tall].children[side]];
        const tree_node *kept = &nodes[nodes[tall].children[!side]];
        double area = area_of(box_join(kept->box, nodes[low].box));
        if (area < least && nodes[tall].height < raised->height + MAX_IMBALANCE) {
            least = area;
            best = side;
        }
    }
    return best;
}

/// Brings boxes and heights up to date from a branch to the root.
static void repair(box_tree *tree, tree_index at) {
    tree_node *nodes = tree->nodes.items;
    for (; at; at = nodes[at].parent) {
        int side = taller_side(nodes, at);
        tree_index tall = nodes[at].children[side], low = nodes[at].children[!side];
        if ((side = choose_rotation(nodes, tall, low)) >= 0) {
            tree_index raised = nodes[tall].children[side];
            join(nodes, tall, nodes[tall].children[!side], low);
            low = raised;
        }
        join(nodes, at, tall, low);
    }
}

static tree_index find_sibling(const box_tree *tree, scened_box box) {
    const tree_node *nodes = tree->nodes.items;
    tree_index at = tree->root;
    while (nodes[at].height) {
        double costs[2];
        for (int side = 0; side < 2; side++) {
            const tree_node *child = &nodes[nodes[at].children[side]];
            costs[side] = area_of(box_join(child->box, box));
            costs[side] -= child->height ? area_of(child->box) - area_of(box) : 0;
        }
        // To stop here adds a branch. To go on widens this one just as much, and costs more below.
        if (area_of(nodes[at].box) < min_of(costs[0], costs[1]) &&
            nodes[at].height <= MAX_IMBALANCE)
            break;
        at = nodes[at].children[costs[1] < costs[0]];
    }
    return at;
}

static void attach(box_tree *tree, tree_index leaf) {
    tree_node *nodes = tree->nodes.items;
    nodes[leaf].parent = 0;
    if (!tree->root) {
        tree->root = leaf;
        return;
    }
    tree_index sibling = find_sibling(tree, nodes[leaf].box), branch = take_node(tree);
    replace(tree, sibling, branch);
    join(nodes, branch, sibling, leaf);
    repair(tree, nodes[branch].parent);
}

static void detach(box_tree *tree, tree_index leaf) {
    tree_node *nodes = tree->nodes.items;
    tree_index branch = nodes[leaf].parent;
    assert(nodes[leaf].height == 0 && (branch || tree->root == leaf));
    if (!branch) {
        tree->root = 0;
        return;
    }
    tree_index sibling = nodes[branch].children[nodes[branch].children[0] == leaf];
    replace(tree, branch, sibling);
    free_node(tree, branch);
    repair(tree, nodes[sibling].parent);
}

tree_index box_tree_insert(box_tree *tree, scened_box box, void *item) {
    if (!ARRAY_RESERVE(tree->nodes, 3))
        return 0;
    tree->nodes.count += tree->nodes.count == 0;
    tree_index leaf = take_node(tree);
    tree->nodes.items[leaf] = (tree_node){.box = box, .item = item};
    attach(tree, leaf);
    return leaf;
}

void box_tree_remove(box_tree *tree, tree_index leaf) {
    detach(tree, leaf);
    free_node(tree, leaf);
}

void box_tree_move(box_tree *tree, tree_index leaf, scened_box box) {
    detach(tree, leaf);
    tree->nodes.items[leaf].box = box;
    attach(tree, leaf);
}

void tree_search_start(tree_search *search, const box_tree *tree, scened_box box,
                       const box_path *path) {
    search->tree = tree;
    search->box = box;
    search->path = path;
    search->pending[0] = tree->root;
    search->depth = tree->root != 0;
}

void *tree_search_next(tree_search *search) {
    const tree_node *nodes = search->tree->nodes.items;
    while (search->depth) {
        const tree_node *node = &nodes[search->pending[--search->depth]];
        if (!box_overlaps(&search->box, &node->box) ||
            (search->path && !box_path_meets(search->path, &node->box)))
            continue;
        if (!node->height)
            return node->item;
        assert(search->depth + 2 <= TREE_MAX_HEIGHT);
        search->pending[search->depth++] = node->children[0];
        search->pending[search->depth++] = node->children[1];
    }
    return NULL;
}
