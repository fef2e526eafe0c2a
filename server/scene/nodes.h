// Where a scene's nodes live, and the only way to them from outside this folder.
//
// A node is a slot in parallel arrays. A frame reads only the locals, the links and the worlds.
// Whatever else a node has is in its record or, if a plain node has no need of it, in a *part* that
// hangs from a side record. A part never changes once it is made. An edit swaps in a new one, so a
// rollback only swaps the old one back, and copies and images share their original's.
//
// The structs are here so that the functions can be inline. Other folders use only the functions.
#ifndef SERVER_SCENE_NODES_H
#define SERVER_SCENE_NODES_H

#include "protocol/support/id_map.h"
#include "protocol/support/math3d.h"

#include <assert.h>
#include <stdlib.h>

/// A node's place in the arrays. It can change at the end of a frame, so keep ids across frames.
typedef uint32_t slot;

enum {
    /// Stands for no node. It has an identity transform, and detached subtrees are its children, so
    /// code that reads a parent needs no special case.
    NO_SLOT = 0,
    ROOT_SLOT = 1,
    NODE_ARRAYS = 11,
};

enum node_flag {
    // What follows from the node and its ancestors.
    NODE_LAYER = 0xFF, ///< The effective layer.
    NODE_IN_SCENE = 1 << 8,
    NODE_HIDDEN = 1 << 9,
    NODE_RUNS_UNPAUSED = 1 << 10,
    NODE_RUNS_PAUSED = 1 << 11,
    NODE_INHERITED = (1 << 12) - 1,

    // What its rotation_detail holds.
    NODE_EXACT_QUAT = 1 << 12,
    NODE_EXACT_EULER = 1 << 13,
    NODE_DETAIL = NODE_EXACT_QUAT | NODE_EXACT_EULER,
    NODE_HAS_MATRIX = 1 << 14, ///< PART_MATRIX gives its axes.

    // These two say that the slot is on a list, so they outlive the node.
    NODE_DIRTY = 1 << 15,
    NODE_TOUCHED = 1 << 16,

    NODE_RENUMBERED = 1 << 17, ///< Its order changed to make room for a sibling.
    NODE_DYING = 1 << 18,      ///< Removed, but kept for a rollback or for on_exit_scene.
    NODE_FREE = 1 << 19,
    NODE_WATCHED = 1 << 20, ///< See node_watch() in changes.h.

    // Its own fields, which have all the bits from here on.
    NODE_OWN_HIDDEN = 1 << 21,
    NODE_OWN_LAYER = 1 << 22, ///< NODE_LAYER is its own, and not its parent's.
    NODE_MODE_SHIFT = 23,
    NODE_MODE = 7 << NODE_MODE_SHIFT,
    NODE_OWNER_MOVES = 1 << 26,
    NODE_OWN_FIELDS = NODE_LAYER | (INT32_MAX & -NODE_OWN_HIDDEN),
};

typedef struct local_transform {
    float rotation[4];
    double position[3];
    float scale[3];
    uint32_t flags;
} local_transform;

#define LOCAL_IDENTITY ((local_transform){.rotation = {0, 0, 0, 1}, .scale = {1, 1, 1}})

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

typedef enum part_kind {
    PART_NAME,      ///< One text.
    PART_TYPE,      ///< One text.
    PART_GROUPS,    ///< Texts.
    PART_PROPS,     ///< Texts: the whole object as JSON, then each key and its value, sorted.
    PART_BOUNDS,    ///< A scened_box.
    PART_MATRIX,    ///< A matrix_part.
    PART_OWNER,     ///< A client id.
    PART_AUDIENCE,  ///< `count` client ids, in rising order.
    PART_CONTENT,   ///< See content.c.
    PART_LINK,      ///< A prefab_link.
    PART_BEHAVIORS, ///< `count` attachments.
    PART_KINDS,
} part_kind;

typedef struct part {
    uint32_t holders; ///< Counted without atomics, so only one thread at a time holds or lets go.
    uint32_t count;
    uint32_t undone_by;  ///< A hint: the journal step that would take it off its node again.
    unsigned size : 31;  ///< Of its data.
    bool holds_blob : 1; ///< Its data begins with a pointer to one, or with NULL.
    _Alignas(8) char data[];
} part;

/// Axes that were given as a matrix.
typedef struct matrix_part {
    basis given;
    scened_quat rotation; ///< While the node's rotation is still this, its axes are `given`.
    basis stretch;        ///< After that, they are its rotation times this.
} matrix_part;

typedef struct side_record {
    part *parts[PART_KINDS];
    struct child_index *child_index;
    // Its place in the index of names.
    struct side_record *next_named, **link_to_here;
    uint32_t name_hash;
    slot node;
} side_record;

#define ORDER_LIMIT ((int64_t)1 << 49) // Well within what JSON readers hold exactly.

typedef struct node_record {
    int64_t order; ///< Rises from one sibling to the next.
    side_record *side;
    uint32_t depth, child_count;
    uint32_t mark;      ///< See node_visit().
    uint32_t published; ///< NODE_INHERITED as of the last change set.
} node_record;

/// Has room for every slot, so adding to it cannot fail.
typedef struct slot_list {
    slot *items;
    uint32_t count;
} slot_list;

typedef struct node_storage {
    local_transform *locals;
    world_transform *worlds;
    node_links *links;
    scened_id *ids;
    rotation_detail *details;
    node_record *records;
    uint64_t *revisions;
    uint64_t *changes; ///< A field_set for the next change set. Zero for nearly all.

    slot_list dirty;   ///< Nodes whose local transform or parent was written.
    slot_list touched; ///< Nodes that may have something else for the next change set.
    slot *scratch;     ///< Room for every slot, for the length of one call.

    struct change_reader *readers;
    bool are_moves_read; ///< Some reader wants to hear of every move, and not only watched ones.

    struct mapping {
        void *data;
        size_t size;
    } memory[NODE_ARRAYS]; ///< Behind the arrays above.
    id_map slots_by_id;
    uint32_t slot_count, capacity;
    slot first_free;
    uint32_t last_mark;
} node_storage;

// ---- Reading a node ----------------------------------------------------------------------------

/// Finds a node, dying or not.
static inline slot slot_of(const node_storage *nodes, scened_id id) {
    return id_map_get(&nodes->slots_by_id, id);
}

/// An edit reads several arrays, one after the other. This has their cache misses overlap.
static inline void node_prefetch(const node_storage *nodes, slot node) {
    __builtin_prefetch(&nodes->locals[node]);
    __builtin_prefetch(&nodes->records[node]);
    __builtin_prefetch(&nodes->revisions[node]);
    __builtin_prefetch(&nodes->changes[node]);
    __builtin_prefetch(&nodes->details[node]);
}

/// slot_of() for many, faster. Gives how many it found before one was missing.
static inline size_t slots_of(const node_storage *nodes, const scened_id *ids, size_t count,
                              slot *found) {
    return id_map_get_many(&nodes->slots_by_id, ids, count, found);
}

/// The lowest id of a node that is above `id`, or SCENED_NO_NODE.
static inline scened_id next_node_id(const node_storage *nodes, scened_id id) {
    return id_map_next(&nodes->slots_by_id, id + 1);
}

static inline bool has_flag(const node_storage *nodes, slot node, uint32_t flags) {
    return nodes->locals[node].flags & flags;
}

static inline scened_id node_id(const node_storage *nodes, slot node) {
    return nodes->ids[node];
}

static inline slot node_parent(const node_storage *nodes, slot node) {
    return nodes->links[node].parent;
}

static inline scened_id node_parent_id(const node_storage *nodes, slot node) {
    return nodes->ids[nodes->links[node].parent];
}

static inline uint32_t node_depth(const node_storage *nodes, slot node) {
    return nodes->records[node].depth;
}

static inline int64_t node_order(const node_storage *nodes, slot node) {
    return nodes->records[node].order;
}

static inline uint64_t node_revision(const node_storage *nodes, slot node) {
    return nodes->revisions[node];
}

static inline const local_transform *node_local(const node_storage *nodes, slot node) {
    return &nodes->locals[node];
}

/// It counts only if the node has one of the flags NODE_DETAIL.
static inline const rotation_detail *node_detail(const node_storage *nodes, slot node) {
    return &nodes->details[node];
}

/// As of the last change set. node_world() is never stale.
static inline const world_transform *node_published_world(const node_storage *nodes, slot node) {
    return &nodes->worlds[node];
}

/// The same bits that the next change set would give, from only the ancestors that need it.
affine node_world(node_storage *nodes, slot node);

// A node's local transform, as exactly as it was written.
scened_quat node_rotation(const node_storage *nodes, slot node);
basis node_axes(const node_storage *nodes, slot node);

/// What node_axes() makes of a node's own values. `matrix` may be NULL.
basis axes_from(scened_quat rotation, const float scale[3], const matrix_part *matrix);

/// A local transform with its axes rounded to finite floats.
world_transform node_local_matrix(const node_storage *nodes, slot node);

static inline scened_vec3 node_published_origin(const node_storage *nodes, slot node) {
    return vec3_from_doubles(nodes->worlds[node].origin);
}

static inline basis world_axes(const world_transform *world) {
    return (basis){vec3_from_floats(world->axes[0]), vec3_from_floats(world->axes[1]),
                   vec3_from_floats(world->axes[2])};
}

// ---- Parts -------------------------------------------------------------------------------------

/// A part with one holder and `size` bytes, copied from `data` unless that is NULL.
part *part_create(const void *data, size_t size, size_t count);
part *part_from_texts(const char *const *texts, size_t count);

/// NULL is fine, here and in the next three.
static inline part *part_hold(part *value) {
    if (value)
        value->holders++;
    return value;
}

void part_free(part *value);

/// For any part but a list of behaviors.
static inline void part_release(part *value) {
    assert(!value || value->holders > 0);
    if (value && --value->holders == 0)
        part_free(value);
}

static inline size_t part_count(const part *value) {
    return value ? value->count : 0;
}

static inline const void *part_data(const part *value) {
    return value ? value->data : NULL;
}

/// Either may be NULL.
static inline bool part_equal(const part *a, const part *b) {
    return a == b || (a && b && a->size == b->size && memcmp(a->data, b->data, a->size) == 0);
}

static inline const char *part_text(const part *texts, size_t index) {
    assert(index < texts->count);
    return texts->data + ((const uint32_t *)(const void *)texts->data)[index];
}

static inline part *part_of(const node_storage *nodes, slot node, part_kind kind) {
    const side_record *side = nodes->records[node].side;
    return side ? side->parts[kind] : NULL;
}

const char *node_name(const node_storage *nodes, slot node);
const char *node_type(const node_storage *nodes, slot node);
bool node_in_group(const node_storage *nodes, slot node, const char *group);

// ---- Walks, none of which needs a stack --------------------------------------------------------

static inline slot first_child(const node_storage *nodes, slot parent) {
    return nodes->links[parent].first_child;
}

static inline slot last_child(const node_storage *nodes, slot parent) {
    slot first = nodes->links[parent].first_child;
    return first ? nodes->links[first].previous : NO_SLOT;
}

static inline slot sibling_after(const node_storage *nodes, slot node) {
    return nodes->links[node].next;
}

/// NO_SLOT for the first.
static inline slot sibling_before(const node_storage *nodes, slot node) {
    const node_links *own = &nodes->links[node];
    return nodes->links[own->parent].first_child == node ? NO_SLOT : own->previous;
}

/// The node after the descendants of `node` within the subtree of `top`, or NO_SLOT.
static inline slot walk_past(const node_storage *nodes, slot top, slot node) {
    for (; node != top && node != NO_SLOT; node = nodes->links[node].parent)
        if (nodes->links[node].next)
            return nodes->links[node].next;
    return NO_SLOT;
}

static inline slot walk_parents_first(const node_storage *nodes, slot top, slot node) {
    return first_child(nodes, node) ? first_child(nodes, node) : walk_past(nodes, top, node);
}

static inline slot first_leaf(const node_storage *nodes, slot node) {
    while (first_child(nodes, node))
        node = first_child(nodes, node);
    return node;
}

/// Start from first_leaf().
static inline slot walk_children_first(const node_storage *nodes, slot top, slot node) {
    if (node == top)
        return NO_SLOT;
    slot next = sibling_after(nodes, node);
    return next ? first_leaf(nodes, next) : node_parent(nodes, node);
}

#define SUBTREE_EACH(node, nodes, top)                                                             \
    for (slot node = (top); node; (node) = walk_parents_first((nodes), (top), node))

#define CHILD_EACH(child, nodes, of)                                                               \
    for (slot child = first_child((nodes), (of)); child; (child) = sibling_after((nodes), child))

/// The first of `count` marks that are above those of all nodes.
uint32_t storage_fresh_marks(node_storage *nodes, uint32_t count);

/// True the first time for each node and fresh mark. It lets many climbs share their ancestors.
static inline bool node_visit(node_storage *nodes, slot node, uint32_t mark) {
    bool is_first = nodes->records[node].mark != mark;
    nodes->records[node].mark = mark;
    return is_first;
}

// ---- Writing a transform -----------------------------------------------------------------------

/// Gives the bits in `mask` the values that they have in `bits`.
static inline void put_flags(node_storage *nodes, slot node, uint32_t mask, uint32_t bits) {
    nodes->locals[node].flags = (nodes->locals[node].flags & ~mask) | (bits & mask);
}

/// The usual half of mark_dirty(). A slot is listed once at most, so the list has room.
static inline void list_dirty(node_storage *nodes, slot node) {
    if (has_flag(nodes, node, NODE_DIRTY))
        return;
    assert(nodes->dirty.count < nodes->slot_count);
    nodes->locals[node].flags |= NODE_DIRTY;
    nodes->dirty.items[nodes->dirty.count++] = node;
}

/// The rare half.
void report_move(node_storage *nodes, slot node);

/// Goes with every write to a node's local transform.
static inline void mark_dirty(node_storage *nodes, slot node) {
    if (__builtin_expect(nodes->are_moves_read || has_flag(nodes, node, NODE_WATCHED), 0))
        report_move(nodes, node);
    list_dirty(nodes, node);
}

#endif
