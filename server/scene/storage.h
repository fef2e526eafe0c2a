// Where nodes live: parallel arrays, indexed by slot.
//
// A frame reads only the locals, the links and the worlds. Whatever else a node has lives in its
// record or, if a plain node has no need of it, in a side record.
#ifndef SERVER_SCENE_STORAGE_H
#define SERVER_SCENE_STORAGE_H

#include "protocol/support/id_map.h"
#include "server/scene/mapping.h"
#include "server/scene/unsaved.h"

/// A node's place in the arrays. It can change at the end of a frame, so keep ids across frames.
typedef uint32_t slot;

enum {
    /// Stands for no node. It has an identity transform, and detached subtrees are its children, so
    /// code that reads a parent needs no special case.
    NO_SLOT = 0,
    ROOT_SLOT = 1,
    NODE_ARRAYS = 10,
    ANY_CHANGE = (1 << 20) - 1,
};

enum node_flag {
    // What follows from the node and its ancestors.
    NODE_LAYER = 0xFF, ///< The effective layer.
    NODE_IN_SCENE = 1 << 8,
    NODE_HIDDEN = 1 << 9,
    NODE_RUNS_UNPAUSED = 1 << 10,
    NODE_RUNS_PAUSED = 1 << 11,
    NODE_INHERITED = (1 << 12) - 1,

    // Its own fields.
    NODE_OWN_HIDDEN = 1 << 12,
    NODE_OWN_LAYER = 1 << 13, ///< NODE_LAYER is its own, and not its parent's.
    NODE_MODE_SHIFT = 14,
    NODE_MODE = 7 << NODE_MODE_SHIFT,
    NODE_OWNER_MOVES = 1 << 28,
    NODE_OWN_FIELDS = NODE_LAYER | NODE_OWN_HIDDEN | NODE_OWN_LAYER | NODE_MODE | NODE_OWNER_MOVES,

    // What its rotation_detail holds.
    NODE_EXACT_QUAT = 1 << 17,
    NODE_EXACT_EULER = 1 << 18,
    NODE_DETAIL = NODE_EXACT_QUAT | NODE_EXACT_EULER,
    NODE_HAS_MATRIX = 1 << 19, ///< PART_MATRIX gives its axes.

    // These two say that the slot is on a list, so they outlive the node.
    NODE_DIRTY = 1 << 20,
    NODE_TOUCHED = 1 << 21,

    NODE_RENUMBERED = 1 << 22, ///< Its order changed to make room for a sibling.
    NODE_DYING = 1 << 23,      ///< Removed, but kept for a rollback or for on_exit_scene.
    NODE_FREE = 1 << 24,
    NODE_WATCHED = 1 << 25, ///< See edit_watch.
};

typedef struct local_transform {
    float rotation[4];
    double position[3];
    float scale[3];
    uint32_t flags;
} local_transform;

typedef struct world_transform {
    float axes[3][4]; ///< Padded with a zero, so that each is one vector.
    double origin[3];
} world_transform;

/// The first child's `previous` is the last child. Free slots are chained by `next` and `previous`.
typedef struct node_links {
    slot parent, first_child, next, previous;
} node_links;

/// The rotation as it was written, which the floats cannot hold.
typedef union rotation_detail {
    scened_quat quat;
    scened_vec3 euler;
} rotation_detail;

typedef struct node_record {
    int64_t order; ///< Rises from one sibling to the next.
    struct side_record *side;
    uint32_t depth, child_count;
    uint32_t mark;           ///< For walks that must not visit a node twice.
    uint32_t changes : 20;   ///< node_change bits since the last change set.
    uint32_t published : 12; ///< NODE_INHERITED as of the last change set.
} node_record;

/// Has room for every slot, so adding to it cannot fail.
typedef struct slot_list {
    slot *items;
    uint32_t count;
} slot_list;

/// Lets a simulation follow its nodes between frames, at no cost for those that are left alone. It
/// sets NODE_WATCHED on them and their ancestors, and again on each that it takes from `disturbed`.
typedef struct edit_watch {
    /// Watched nodes with a new transform, place, process mode or list of behaviors.
    id_set disturbed;
    id_set teleported;
} edit_watch;

typedef struct node_storage {
    local_transform *locals;
    world_transform *worlds;
    node_links *links;
    scened_id *ids;
    rotation_detail *details;
    node_record *records;
    uint64_t *revisions;

    slot_list dirty;   ///< Nodes whose local transform or parent was written.
    slot_list touched; ///< Nodes that may have something else for the next change set.
    slot *scratch;     ///< Room for every slot, for the length of one call.

    mapping memory[NODE_ARRAYS]; ///< Behind the arrays above.
    id_map slots_by_id;
    unsaved *unsaved;  ///< NULL unless the scene is stored.
    edit_watch *watch; ///< NULL unless some node has been watched.
    uint32_t slot_count, capacity;
    slot first_free;
    uint32_t last_mark;
} node_storage;

/// Sets up NO_SLOT. False if memory ran out.
bool storage_init(node_storage *nodes);
void storage_free(node_storage *nodes);

/// Gives a plain node with no links, or NO_SLOT if memory ran out.
slot storage_allocate(node_storage *nodes, scened_id id);

/// The same, but slot_of() will not find it until it is put in `slots_by_id`.
slot storage_allocate_unlisted(node_storage *nodes, scened_id id);
void storage_release(node_storage *nodes, slot node);

/// Puts an unused slot on the free list, or takes it off.
void storage_chain_free(node_storage *nodes, slot unused);
void storage_unchain_free(node_storage *nodes, slot unused);

/// The first of `count` marks that are above those of all nodes.
uint32_t storage_fresh_marks(node_storage *nodes, uint32_t count);

/// Finds a node, dying or not.
static inline slot slot_of(const node_storage *nodes, scened_id id) {
    return id_map_get(&nodes->slots_by_id, id);
}

static inline bool has_flag(const node_storage *nodes, slot node, uint32_t flags) {
    return nodes->locals[node].flags & flags;
}

/// Gives the bits in `mask` the values that they have in `bits`.
static inline void put_flags(node_storage *nodes, slot node, uint32_t mask, uint32_t bits) {
    nodes->locals[node].flags = (nodes->locals[node].flags & ~mask) | (bits & mask);
}

/// Gives a new node the transform and the own flags of another. `detail` is read only if it counts.
static inline void storage_set_own(node_storage *nodes, slot node, const local_transform *local,
                                   const rotation_detail *detail) {
    uint32_t flags = nodes->locals[node].flags;
    nodes->locals[node] = *local;
    put_flags(nodes, node, ~(uint32_t)(NODE_OWN_FIELDS | NODE_DETAIL), flags);
    if (has_flag(nodes, node, NODE_DETAIL))
        nodes->details[node] = *detail;
}

/// Tells the store, if there is one, to write the whole node again.
static inline void mark_unsaved(node_storage *nodes, slot node) {
    if (__builtin_expect(nodes->unsaved != NULL, 0))
        unsaved_add_edit(nodes->unsaved, nodes->ids[node]);
}

/// The same for its local transform alone.
static inline void mark_unsaved_move(node_storage *nodes, slot node) {
    if (__builtin_expect(nodes->unsaved != NULL, 0))
        unsaved_add_move(nodes->unsaved, nodes->ids[node]);
}

/// The same for its props.
static inline void mark_unsaved_props(node_storage *nodes, slot node) {
    if (__builtin_expect(nodes->unsaved != NULL, 0))
        unsaved_add_props(nodes->unsaved, nodes->ids[node]);
}

static inline void mark_disturbed(node_storage *nodes, slot node) {
    if (__builtin_expect(!has_flag(nodes, node, NODE_WATCHED), 1))
        return;
    put_flags(nodes, node, NODE_WATCHED, 0);
    id_set_add_list(&nodes->watch->disturbed, &nodes->ids[node], 1);
}

static inline void mark_dirty(node_storage *nodes, slot node) {
    mark_disturbed(nodes, node);
    mark_unsaved_move(nodes, node);
    if (has_flag(nodes, node, NODE_DIRTY))
        return;
    nodes->locals[node].flags |= NODE_DIRTY;
    nodes->dirty.items[nodes->dirty.count++] = node;
}

static inline void mark_touched(node_storage *nodes, slot node) {
    if (has_flag(nodes, node, NODE_TOUCHED))
        return;
    nodes->locals[node].flags |= NODE_TOUCHED;
    nodes->touched.items[nodes->touched.count++] = node;
}

// ---- Walks, none of which needs a stack ---------------------------------------------------------

/// The node after the descendants of `node` within the subtree of `top`, or NO_SLOT.
static inline slot walk_past(const node_links *links, slot top, slot node) {
    for (; node != top && node != NO_SLOT; node = links[node].parent)
        if (links[node].next)
            return links[node].next;
    return NO_SLOT;
}

static inline slot walk_parents_first(const node_links *links, slot top, slot node) {
    return links[node].first_child ? links[node].first_child : walk_past(links, top, node);
}

static inline slot first_leaf(const node_links *links, slot node) {
    while (links[node].first_child)
        node = links[node].first_child;
    return node;
}

/// Start from first_leaf().
static inline slot walk_children_first(const node_links *links, slot top, slot node) {
    if (node == top)
        return NO_SLOT;
    return links[node].next ? first_leaf(links, links[node].next) : links[node].parent;
}

#define SUBTREE_EACH(node, nodes, top)                                                             \
    for (slot node = (top); node; (node) = walk_parents_first((nodes)->links, (top), node))

#define CHILD_EACH(child, nodes, of)                                                               \
    for (slot child = (nodes)->links[of].first_child; child; (child) = (nodes)->links[child].next)

static inline slot last_child(const node_storage *nodes, slot parent) {
    slot first = nodes->links[parent].first_child;
    return first ? nodes->links[first].previous : NO_SLOT;
}

/// The sibling before `node`, or NO_SLOT for the first.
static inline slot sibling_before(const node_storage *nodes, slot node) {
    const node_links *own = &nodes->links[node];
    return nodes->links[own->parent].first_child == node ? NO_SLOT : own->previous;
}

#endif
