// The simplest tree that could work, for comparing with the scene. Nodes are indexed by their ids,
// nothing is cached, and a copy of the whole struct is a save point.
#ifndef TESTS_UNIT_SCENE_MODEL_H
#define TESTS_UNIT_SCENE_MODEL_H

#include "tests/unit/scene/fixture.h"

enum {
    MODEL_IDS = 8192,
};

typedef struct model_node {
    bool alive, hidden, has_agent;
    bool written; ///< Its local transform or its parent changed in this frame.
    char name[2];
    int layer;
    scened_process_mode mode;
    scened_id parent, first, next;
    affine local;
} model_node;

typedef struct model_tree {
    model_node nodes[MODEL_IDS];
    scened_id last_id;
    size_t alive;
} model_tree;

static model_tree model;

#define M(id) (model.nodes[id])

static inline void model_unlink(scened_id node) {
    if (!M(node).parent)
        return;
    scened_id *link = &M(M(node).parent).first;
    while (*link != node)
        link = &M(*link).next;
    *link = M(node).next;
    M(node).parent = M(node).next = SCENED_NO_NODE;
}

static inline void model_link(scened_id node, scened_id parent, size_t index) {
    if (!parent)
        return;
    scened_id *link = &M(parent).first;
    for (; *link && index; index--)
        link = &M(*link).next;
    M(node).next = *link;
    M(node).parent = parent;
    *link = node;
}

static inline scened_id model_new(model_node fields) {
    assert_in_range(++model.last_id, 1, MODEL_IDS - 1);
    fields.alive = fields.written = true;
    fields.parent = fields.first = fields.next = SCENED_NO_NODE;
    M(model.last_id) = fields;
    model.alive++;
    return model.last_id;
}

static inline scened_id model_copy(scened_id node) {
    scened_id copy = model_new(M(node));
    for (scened_id child = M(node).first; child; child = M(child).next)
        model_link(model_copy(child), copy, SCENED_LAST);
    return copy;
}

static inline void model_kill(scened_id node) {
    M(node).alive = false;
    model.alive--;
    for (scened_id child = M(node).first; child; child = M(child).next)
        model_kill(child);
}

static inline size_t model_size(scened_id node) {
    size_t size = 1;
    for (scened_id child = M(node).first; child; child = M(child).next)
        size += model_size(child);
    return size;
}

static inline bool model_is_under(scened_id node, scened_id top) {
    return node && (node == top || model_is_under(M(node).parent, top));
}

static inline bool model_in_scene(scened_id node) {
    return M(node).alive && model_is_under(node, ROOT);
}

static inline bool model_is_visible(scened_id node) {
    return !node || (!M(node).hidden && model_is_visible(M(node).parent));
}

static inline bool model_has_moved(scened_id node) {
    return node && (M(node).written || model_has_moved(M(node).parent));
}

static inline int model_layer(scened_id node) {
    return !node ? 0 : M(node).layer >= 0 ? M(node).layer : model_layer(M(node).parent);
}

static inline bool model_is_processed(scened_id node, bool paused) {
    scened_id from = node;
    while (from && M(from).mode == SCENED_PROCESS_INHERIT)
        from = M(from).parent;
    scened_process_mode mode = from ? M(from).mode : SCENED_PROCESS_PAUSABLE;
    return model_in_scene(node) &&
           (mode == SCENED_PROCESS_ALWAYS ||
            mode == (paused ? SCENED_PROCESS_WHEN_PAUSED : SCENED_PROCESS_PAUSABLE));
}

static inline affine model_world(scened_id node) {
    if (!M(node).parent)
        return M(node).local;
    affine parent = model_world(M(node).parent);
    return affine_multiply(&parent, &M(node).local);
}

/// Counts the nodes at a path of one-letter names, and gives one of them.
static inline size_t model_find(scened_id from, const char *path, scened_id *found) {
    if (!*path) {
        *found = from;
        return 1;
    }
    size_t count = 0;
    for (scened_id child = M(from).first; child; child = M(child).next)
        if (M(child).name[0] == path[1])
            count += model_find(child, path + 2, found);
    return count;
}

#endif
