#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef double double2 __attribute__((vector_size(16), aligned(8), may_alias));

#define PICK(v, a, b, c) __builtin_shufflevector(v, v, a, b, c, 3)

enum {
    DENSE_SHARE = 4, ///< With one slot in this many dirty, it pays to take them in memory order.
    PREFETCH_AHEAD = 4,
    MOST_PREFETCHED = 12,
};

scened_quat node_rotation(const node_storage *nodes, slot node) {
    if (has_flag(nodes, node, NODE_EXACT_QUAT))
        return nodes->details[node].quat;
    if (has_flag(nodes, node, NODE_EXACT_EULER))
        return quat_from_euler(nodes->details[node].euler);
    const float *q = nodes->locals[node].rotation;
    return (scened_quat){q[0], q[1], q[2], q[3]};
}

basis node_axes(const node_storage *nodes, slot node) {
    scened_quat rotation = node_rotation(nodes, node);
    if (!has_flag(nodes, node, NODE_HAS_MATRIX)) {
        quat_normalize(&rotation);
        return basis_compose(rotation, vec3_from_floats(nodes->locals[node].scale));
    }
    const matrix_part *matrix = part_data(part_of(nodes, node, PART_MATRIX));
    scened_quat then = matrix->rotation;
    if (rotation.x == then.x && rotation.y == then.y && rotation.z == then.z &&
        rotation.w == then.w)
        return matrix->given;
    basis turn = basis_from_quat(rotation);
    return basis_multiply(&turn, &matrix->stretch);
}

static float clamp_float(float value) {
    value = value < FLT_MAX ? value : FLT_MAX;
    return value > -FLT_MAX ? value : -FLT_MAX;
}

/// Splits a node's axes into nine numbers and a factor for each axis.
static void local_factors(const node_storage *nodes, slot node, float axes[3][3], float scale[3]) {
    const local_transform *local = &nodes->locals[node];
    if (local->flags & NODE_HAS_MATRIX) {
        basis given = node_axes(nodes, node);
        vec3_to_floats(given.x, axes[0]);
        vec3_to_floats(given.y, axes[1]);
        vec3_to_floats(given.z, axes[2]);
        scale[0] = scale[1] = scale[2] = 1;
        return;
    }
    float x = local->rotation[0], y = local->rotation[1], z = local->rotation[2];
    float w = local->rotation[3], x2 = x + x, y2 = y + y, z2 = z + z;
    const float turn[3][3] = {{1 - y * y2 - z * z2, x * y2 + w * z2, x * z2 - w * y2},
                              {x * y2 - w * z2, 1 - x * x2 - z * z2, y * z2 + w * x2},
                              {x * z2 + w * y2, y * z2 - w * x2, 1 - x * x2 - y * y2}};
    memcpy(axes, turn, sizeof turn);
    memcpy(scale, local->scale, sizeof local->scale);
}

/// The portable way to compose, which also handles matrices and overflow.
static world_transform compose(const node_storage *nodes, slot node,
                               const world_transform *parent) {
    float axes[3][3], scale[3];
    local_factors(nodes, node, axes, scale);
    const double *position = nodes->locals[node].position;
    world_transform world = {0};
    for (int i = 0; i < 3; i++) {
        float x = parent->axes[0][i], y = parent->axes[1][i], z = parent->axes[2][i];
        for (int a = 0; a < 3; a++)
            world.axes[a][i] =
                clamp_float((x * axes[a][0] + y * axes[a][1] + z * axes[a][2]) * scale[a]);
        world.origin[i] =
            clamp_finite(x * position[0] + y * position[1] + z * position[2] + parent->origin[i]);
    }
    return world;
}

/// The sum of all the results so far. It is finite only if none of them overflowed.
typedef struct overflow_check {
    float4 axes;
    double2 origins;
} overflow_check;

/// compose() in vector registers, with the same operations in the same order.
static ALWAYS_INLINE void compose_simd(const local_transform *local, const world_transform *parent,
                                       world_transform *world, overflow_check *check) {
    float4 q = *(const float4 *)local->rotation, q2 = q + q, squares = q * q2;
    float4 diagonal = 1 - PICK(squares, 1, 0, 0) - PICK(squares, 2, 2, 1);
    float4 products = PICK(q, 0, 0, 1) * PICK(q2, 2, 1, 2), turns = q[3] * PICK(q2, 1, 2, 0);
    float4 sums = products + turns, differences = products - turns;

    const float4 *from = (const float4 *)parent->axes;
    float4 x = from[0], y = from[1], z = from[2];
    float4 world_x = (x * diagonal[0] + y * sums[1] + z * differences[0]) * local->scale[0];
    float4 world_y = (x * differences[1] + y * diagonal[1] + z * sums[2]) * local->scale[1];
    float4 world_z = (x * sums[0] + y * differences[2] + z * diagonal[2]) * local->scale[2];

    const double *p = local->position;
    double2 origin_xy = (double2){x[0], x[1]} * p[0] + (double2){y[0], y[1]} * p[1] +
                        (double2){z[0], z[1]} * p[2] + *(const double2 *)parent->origin;
    double origin_z = x[2] * p[0] + y[2] * p[1] + z[2] * p[2] + parent->origin[2];

    float4 *to = (float4 *)world->axes;
    to[0] = world_x;
    to[1] = world_y;
    to[2] = world_z;
    *(double2 *)world->origin = origin_xy;
    world->origin[2] = origin_z;
    check->axes += world_x + world_y + world_z;
    check->origins += origin_xy + origin_z;
}

/// The highest dirty ancestor of a dirty node, or itself. Its subtree is about to be cleaned, so
/// later climbs can stop where they meet this one.
static ALWAYS_INLINE slot highest_dirty(node_storage *nodes, slot node, uint32_t mark) {
    for (slot at = nodes->links[node].parent; at && nodes->records[at].mark != mark;
         at = nodes->links[at].parent) {
        nodes->records[at].mark = mark;
        if (has_flag(nodes, at, NODE_DIRTY))
            node = at;
    }
    return node;
}

static void compose_in_place(node_storage *nodes, slot node) {
    nodes->worlds[node] = compose(nodes, node, &nodes->worlds[nodes->links[node].parent]);
}

/// The slot after the subtree of `top`, if that fills one run of slots with parents before their
/// children. Otherwise NO_SLOT.
static ALWAYS_INLINE slot end_of_run(const node_links *links, slot top) {
    // Offsets from the top. A link that leads backwards wraps round, to an end that is never met.
    uint32_t last = links[top].first_child ? links[top].first_child - top : 0;
    if (last > 1)
        return NO_SLOT;
    for (uint32_t offset = 1; offset <= last; offset++) {
        node_links own = links[top + offset];
        if (own.parent - top >= offset)
            return NO_SLOT;
        uint32_t child = (own.first_child - top) & -(uint32_t)(own.first_child != NO_SLOT);
        uint32_t sibling = (own.next - top) & -(uint32_t)(own.next != NO_SLOT);
        uint32_t farthest = child > sibling ? child : sibling;
        last = farthest > last ? farthest : last;
    }
    return top + last + 1;
}

/// One call of propagate(). Its copies of the arrays' addresses can stay in registers.
typedef struct propagation {
    node_storage *nodes;
    local_transform *locals;
    world_transform *worlds;
    const node_links *links;
    const scened_id *ids;
    scened_id *next_moved;
    uint32_t needs_portable; ///< Nodes with one of these flags do.
    uint32_t mark;
    overflow_check check;
} propagation;

static ALWAYS_INLINE void update_node(propagation *pass, slot node) {
    local_transform *local = &pass->locals[node];
    uint32_t flags = local->flags;
    local->flags = flags & ~(uint32_t)NODE_DIRTY;
    if (__builtin_expect(flags & pass->needs_portable, 0))
        compose_in_place(pass->nodes, node);
    else
        compose_simd(local, &pass->worlds[pass->links[node].parent], &pass->worlds[node],
                     &pass->check);
    *pass->next_moved++ = pass->ids[node];
}

static void update_detached(node_storage *nodes, slot top) {
    SUBTREE_EACH (node, nodes, top) {
        put_flags(nodes, node, NODE_DIRTY, 0);
        compose_in_place(nodes, node);
    }
}

/// Updates the subtree that a dirty node is part of. Gives a later slot, before which every one
/// from `dirty` on is clean.
static ALWAYS_INLINE slot update_around(propagation *pass, slot dirty) {
    slot top = highest_dirty(pass->nodes, dirty, pass->mark), end;
    if (!(pass->locals[top].flags & NODE_IN_SCENE)) {
        update_detached(pass->nodes, top);
    } else if (!pass->links[top].first_child) {
        update_node(pass, top);
    } else if ((end = end_of_run(pass->links, top))) {
        // Counting, unlike following links, lets the processor work on several nodes at once.
        for (slot node = top; node < end; node++)
            update_node(pass, node);
        return end;
    } else {
        for (slot node = top; node; node = walk_parents_first(pass->nodes, top, node))
            update_node(pass, node);
    }
    return dirty + 1;
}

static ALWAYS_INLINE void prefetch_bytes(const void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

/// Asks for the start of a subtree ahead of need. Its next sibling most likely marks its end.
static ALWAYS_INLINE void prefetch_subtree(const propagation *pass, slot top) {
    node_links own = pass->links[top];
    if (!own.first_child) {
        prefetch_bytes(&pass->worlds[top], sizeof(world_transform));
        __builtin_prefetch(&pass->ids[top]);
        return;
    }
    size_t count = own.next - top;
    count = count < MOST_PREFETCHED ? count : MOST_PREFETCHED;
    prefetch_bytes(&pass->links[top], count * sizeof(node_links));
    prefetch_bytes(&pass->locals[top], count * sizeof(local_transform));
    prefetch_bytes(&pass->worlds[top], count * sizeof(world_transform));
    prefetch_bytes(&pass->ids[top], count * sizeof(scened_id));
}

ALSO_FOR_AVX2 static size_t update_dirty(node_storage *nodes, scened_id *moved, bool use_simd) {
    propagation pass = {
        .nodes = nodes,
        .locals = nodes->locals,
        .worlds = nodes->worlds,
        .links = nodes->links,
        .ids = nodes->ids,
        .next_moved = moved,
        .needs_portable = use_simd ? NODE_HAS_MATRIX : NODE_IN_SCENE,
        .mark = storage_fresh_marks(nodes, 1),
    };
    const slot_list dirty = nodes->dirty;
    if (dirty.count > nodes->slot_count / DENSE_SHARE) {
        for (slot node = ROOT_SLOT; node < nodes->slot_count;)
            node = pass.locals[node].flags & NODE_DIRTY ? update_around(&pass, node) : node + 1;
    } else {
        for (uint32_t i = 0; i < dirty.count; i++) {
            if (i + 2 * PREFETCH_AHEAD < dirty.count) {
                __builtin_prefetch(&pass.links[dirty.items[i + 2 * PREFETCH_AHEAD]]);
                prefetch_subtree(&pass, dirty.items[i + PREFETCH_AHEAD]);
            }
            if (pass.locals[dirty.items[i]].flags & NODE_DIRTY)
                update_around(&pass, dirty.items[i]);
        }
    }

    // Overflow is rare, so it is cheaper to look for it once than to clamp every node.
    size_t count = (size_t)(pass.next_moved - moved);
    overflow_check sums = pass.check;
    if (!isfinite(sums.axes[0] + sums.axes[1] + sums.axes[2] + sums.origins[0] + sums.origins[1]))
        for (size_t i = 0; i < count; i++)
            compose_in_place(nodes, slot_of(nodes, moved[i]));
    return count;
}

size_t propagate(node_storage *nodes, scened_id *moved, bool use_simd) {
    return update_dirty(nodes, moved, use_simd);
}

affine node_world(node_storage *nodes, slot node) {
    uint32_t stale = 0, length = 0;
    for (slot at = node; at && nodes->dirty.count; at = nodes->links[at].parent) {
        nodes->scratch[length++] = at;
        if (has_flag(nodes, at, NODE_DIRTY))
            stale = length;
    }
    world_transform world =
        nodes->worlds[stale ? nodes->links[nodes->scratch[stale - 1]].parent : node];
    while (stale--)
        world = compose(nodes, nodes->scratch[stale], &world);
    return (affine){world_axes(&world), vec3_from_doubles(world.origin)};
}
