// World transforms: one pass a frame over what moved, and exact reads in between.
//
// A write puts its node on the dirty list, and propagate() updates each dirty node's subtree,
// parents first. With few dirty nodes it goes by that list. With many it scans the slots from front
// to back instead, which needs no walk of the tree, because order.c keeps parents before their
// children in memory. The scan defers the nodes for which that does not hold.
//
// There are two ways to compose a transform with its parent's, and they give the same bits. The
// portable one also handles matrices, and clamps an overflow to the largest finite number.
#include "protocol/support/cpu.h"
#include "server/scene/internal.h"

#include <fenv.h>

#define SHUFFLE __builtin_shufflevector
#define PICK(v, a, b, c) SHUFFLE(v, v, a, b, c, 3)
#define WIDEN(v) ((double4){(v)[0], (v)[1], (v)[2], (v)[3]})

enum {
    DENSE_SHARE = 4,      ///< With one slot in this many dirty, it pays to scan them all.
    SLOTS_AHEAD = 24,     ///< How far ahead the scan prefetches.
    SUBTREES_AHEAD = 4,   ///< The same on the dirty list,
    MOST_PREFETCHED = 12, ///< and how many nodes of each subtree.
};

// ---- Composing ---------------------------------------------------------------------------------

scened_quat node_rotation(const node_storage *nodes, slot node) {
    if (has_flag(nodes, node, NODE_EXACT_QUAT))
        return nodes->details[node].quat;
    if (has_flag(nodes, node, NODE_EXACT_EULER))
        return quat_from_euler(nodes->details[node].euler);
    const float *q = nodes->locals[node].rotation;
    return (scened_quat){q[0], q[1], q[2], q[3]};
}

basis axes_from(scened_quat rotation, const float scale[3], const matrix_part *matrix) {
    if (!matrix) {
        quat_normalize(&rotation);
        return basis_compose(rotation, vec3_from_floats(scale));
    }
    if (quat_equal(rotation, matrix->rotation))
        return matrix->given;
    basis turn = basis_from_quat(rotation);
    return basis_multiply(&turn, &matrix->stretch);
}

basis node_axes(const node_storage *nodes, slot node) {
    bool has_matrix = has_flag(nodes, node, NODE_HAS_MATRIX);
    return axes_from(node_rotation(nodes, node), nodes->locals[node].scale,
                     has_matrix ? part_data(part_of(nodes, node, PART_MATRIX)) : NULL);
}

static float clamp_float(double value) {
    value = value < FLT_MAX ? value : FLT_MAX;
    return (float)(value > -FLT_MAX ? value : -FLT_MAX);
}

world_transform node_local_matrix(const node_storage *nodes, slot node) {
    basis exact = node_axes(nodes, node);
    const scened_vec3 axes[3] = {exact.x, exact.y, exact.z};
    world_transform local = {0};
    for (int i = 0; i < 3; i++) {
        local.axes[i][0] = clamp_float(axes[i].x);
        local.axes[i][1] = clamp_float(axes[i].y);
        local.axes[i][2] = clamp_float(axes[i].z);
        local.origin[i] = nodes->locals[node].position[i];
    }
    return local;
}

/// The axes of a rotation, worked out in floats.
static world_transform turn_axes(const float q[4]) {
    float x = q[0], y = q[1], z = q[2], w = q[3], x2 = x + x, y2 = y + y, z2 = z + z;
    // Adding 0 turns -0 into 0, so that an identity parent changes no bit of the result.
    float xy = x * y2 + 0, xz = x * z2 + 0, yz = y * z2 + 0;
    return (world_transform){.axes = {{1 - y * y2 - z * z2, xy + w * z2, xz - w * y2},
                                      {xy - w * z2, 1 - x * x2 - z * z2, yz + w * x2},
                                      {xz + w * y2, yz - w * x2, 1 - x * x2 - y * y2}}};
}

static world_transform compose(const node_storage *nodes, slot node,
                               const world_transform *parent) {
    const local_transform *local = &nodes->locals[node];
    const double *position = local->position;
    bool has_matrix = local->flags & NODE_HAS_MATRIX; // Which includes the scale.
    world_transform own = has_matrix ? node_local_matrix(nodes, node) : turn_axes(local->rotation);
    world_transform world = {0};
    for (int i = 0; i < 3; i++) {
        float x = parent->axes[0][i], y = parent->axes[1][i], z = parent->axes[2][i];
        for (int a = 0; a < 3; a++) {
            float turned = x * own.axes[a][0] + y * own.axes[a][1] + z * own.axes[a][2];
            world.axes[a][i] = clamp_float(has_matrix ? turned : turned * local->scale[a]);
        }
        world.origin[i] =
            clamp_finite(x * position[0] + y * position[1] + z * position[2] + parent->origin[i]);
    }
    return world;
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

static void compose_in_place(node_storage *nodes, slot node) {
    nodes->worlds[node] = compose(nodes, node, &nodes->worlds[nodes->links[node].parent]);
}

/// compose() in vector registers, with the same operations in the same order. A parent with the
/// identity transform spares half of them.
static ALWAYS_INLINE void compose_simd(const local_transform *local, const world_transform *parent,
                                       bool is_identity, world_transform *world) {
    float4 q = *(const float4 *)local->rotation, q2 = q + q, squares = q * q2;
    float4 diagonal = 1 - PICK(squares, 1, 0, 0) - PICK(squares, 2, 2, 1);
    float4 products = PICK(q, 0, 0, 1) * PICK(q2, 2, 1, 2) + 0, turns = q[3] * PICK(q2, 1, 2, 0);
    float4 sums = products + turns, differences = products - turns;

    const double *p = local->position;
    float4 world_x, world_y, world_z;
    double2 origin_xy;
    double origin_z;
    if (!is_identity) {
        const float4 *from = (const float4 *)parent->axes;
        float4 x = from[0], y = from[1], z = from[2];
        world_x = x * diagonal[0] + y * sums[1] + z * differences[0];
        world_y = x * differences[1] + y * diagonal[1] + z * sums[2];
        world_z = x * sums[0] + y * differences[2] + z * diagonal[2];
        double4 offset = WIDEN(x) * p[0] + WIDEN(y) * p[1] + WIDEN(z) * p[2];
        origin_xy = (double2){offset[0], offset[1]} + *(const double2 *)parent->origin;
        origin_z = offset[2] + parent->origin[2];
    } else {
        // The last lane of `differences` is always 0.
        world_x = SHUFFLE(SHUFFLE(diagonal, sums, 0, 5, 2, 3), differences, 0, 1, 4, 7);
        world_y = SHUFFLE(SHUFFLE(differences, diagonal, 1, 3, 5, 5),
                          SHUFFLE(sums, differences, 0, 1, 2, 7), 0, 2, 6, 7);
        world_z = SHUFFLE(SHUFFLE(sums, differences, 0, 0, 6, 6),
                          SHUFFLE(diagonal, differences, 0, 1, 2, 7), 0, 2, 6, 7);
        origin_xy = *(const double2 *)p + 0;
        origin_z = p[2] + 0;
    }
    float4 *to = (float4 *)world->axes;
    to[0] = world_x * local->scale[0];
    to[1] = world_y * local->scale[1];
    to[2] = world_z * local->scale[2];
    *(double2 *)world->origin = origin_xy;
    world->origin[2] = origin_z;
}

// ---- Updating nodes ----------------------------------------------------------------------------

/// The state of one loop over nodes. Its copies of the arrays' addresses can stay in registers.
typedef struct propagation {
    node_storage *nodes;
    local_transform *locals;
    world_transform *worlds;
    const node_links *links;
    const scened_id *ids;
    scened_id *next_moved;
    uint32_t needs_portable; ///< Nodes with one of these flags do.
} propagation;

static ALWAYS_INLINE void update_node(propagation *pass, size_t node, bool is_under_identity) {
    local_transform *local = &pass->locals[node];
    slot parent = pass->links[node].parent;
    uint32_t flags = local->flags;
    assert(flags & NODE_IN_SCENE && !has_flag(pass->nodes, parent, NODE_DIRTY));
    local->flags = flags & ~(uint32_t)NODE_DIRTY;
    if (UNLIKELY(flags & pass->needs_portable))
        compose_in_place(pass->nodes, (slot)node);
    else
        compose_simd(local, &pass->worlds[parent], is_under_identity, &pass->worlds[node]);
    *pass->next_moved++ = pass->ids[node];
}

// ---- Going by the dirty list -------------------------------------------------------------------

/// The highest dirty ancestor of a dirty node, or itself. Its subtree is about to be cleaned, so
/// later climbs can stop where they meet this one.
static ALWAYS_INLINE slot highest_dirty(node_storage *nodes, slot node, uint32_t mark) {
    for (slot at = node; (at = node_parent(nodes, at)) && node_visit(nodes, at, mark);)
        if (has_flag(nodes, at, NODE_DIRTY))
            node = at;
    return node;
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

static void update_detached(node_storage *nodes, slot top) {
    SUBTREE_EACH (node, nodes, top) {
        put_flags(nodes, node, NODE_DIRTY, 0);
        compose_in_place(nodes, node);
    }
}

static ALWAYS_INLINE void update_subtree(propagation *pass, slot top) {
    slot end = end_of_run(pass->links, top);
    // Counting, unlike following links, lets the processor work on several nodes at once.
    for (size_t node = top; node < end; node++)
        update_node(pass, node, false);
    for (slot node = top; !end && node; node = walk_parents_first(pass->nodes, top, node))
        update_node(pass, node, false);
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

/// Whether the root has the identity transform, as NO_SLOT does, and is going to keep it.
static bool is_root_still(const node_storage *nodes) {
    const world_transform *worlds = nodes->worlds;
    // As bytes, since the sign of a zero counts here.
    const void *root = &worlds[ROOT_SLOT], *identity = &worlds[NO_SLOT];
    return !has_flag(nodes, ROOT_SLOT, NODE_DIRTY) && memcmp(root, identity, sizeof *worlds) == 0;
}

/// Updates the subtrees that the listed nodes are in. `mark` is for highest_dirty().
ALSO_FOR_AVX2 static void update_listed(propagation *shared, slot_list listed, uint32_t mark) {
    propagation pass = *shared;
    // A node in the scene that is up to date. Siblings often move together.
    slot clean = UINT32_MAX;
    // Most scenes never move their root, and much of what does move is directly under it.
    const slot identity = is_root_still(pass.nodes) ? ROOT_SLOT : UINT32_MAX;
    for (const slot *at = listed.items, *end = at + listed.count; at < end; at++) {
        if (end - at > 2 * SUBTREES_AHEAD) {
            __builtin_prefetch(&pass.links[at[2 * SUBTREES_AHEAD]]);
            prefetch_subtree(&pass, at[SUBTREES_AHEAD]);
        }
        slot top = *at;
        if (!(pass.locals[top].flags & NODE_DIRTY))
            continue;
        if (UNLIKELY(pass.links[top].parent != clean)) {
            top = highest_dirty(pass.nodes, top, mark);
            if (!has_flag(pass.nodes, top, NODE_IN_SCENE)) {
                update_detached(pass.nodes, top);
                continue;
            }
            clean = top == ROOT_SLOT ? top : pass.links[top].parent;
        }
        if (pass.links[top].first_child)
            update_subtree(&pass, top);
        else
            update_node(&pass, top, pass.links[top].parent == identity);
    }
    *shared = pass;
}

// ---- Scanning the slots ------------------------------------------------------------------------

/// What the scan did with a slot.
enum outcome {
    SKIPPED,
    UPDATED,
    DEFERRED, ///< It is not in the scene, or it or an ancestor lies before its parent.
};

/// Gives whether any node was deferred that may need an update.
ALSO_FOR_AVX2 static bool scan_slots(propagation *shared, uint8_t *outcomes) {
    propagation pass = *shared;
    uint32_t deferred_flags = 0;
    for (size_t node = ROOT_SLOT + 1, count = pass.nodes->slot_count; node < count; node++) {
        prefetch_after(&pass.locals[node], SLOTS_AHEAD * sizeof(local_transform));
        prefetch_after(&pass.worlds[node], SLOTS_AHEAD * sizeof(world_transform));
        size_t parent = pass.links[node].parent;
        uint32_t flags = pass.locals[node].flags;
        if (UNLIKELY(parent > node || outcomes[parent] == DEFERRED)) {
            outcomes[node] = DEFERRED;
            deferred_flags |= flags;
        } else if (UNLIKELY(!(flags & NODE_DIRTY) && outcomes[parent] == SKIPPED)) {
            outcomes[node] = SKIPPED;
        } else {
            update_node(&pass, node, false);
            outcomes[node] = UPDATED;
        }
    }
    *shared = pass;
    return deferred_flags & (NODE_IN_SCENE | NODE_DIRTY);
}

/// The first deferred slot after `node`, or NO_SLOT.
static slot next_deferred(const uint8_t *outcomes, slot node, uint32_t count) {
    const uint8_t *found = memchr(outcomes + node + 1, DEFERRED, count - node - 1);
    return found ? (slot)(found - outcomes) : NO_SLOT;
}

static void update_all(propagation *pass, uint32_t mark) {
    node_storage *nodes = pass->nodes;
    uint8_t *outcomes = (uint8_t *)nodes->scratch;
    outcomes[NO_SLOT] = DEFERRED;
    outcomes[ROOT_SLOT] = has_flag(nodes, ROOT_SLOT, NODE_DIRTY) ? UPDATED : SKIPPED;
    if (outcomes[ROOT_SLOT] == UPDATED)
        update_node(pass, ROOT_SLOT, false);
    if (!scan_slots(pass, outcomes))
        return;
    for (slot node = NO_SLOT; (node = next_deferred(outcomes, node, nodes->slot_count));)
        if (outcomes[node_parent(nodes, node)] == UPDATED)
            put_flags(nodes, node, NODE_DIRTY, NODE_DIRTY);
    for (slot node = NO_SLOT; (node = next_deferred(outcomes, node, nodes->slot_count));)
        if (has_flag(nodes, node, NODE_DIRTY))
            update_listed(pass, (slot_list){&node, 1}, mark);
}

size_t propagate(node_storage *nodes, scened_id *moved, bool use_simd) {
    propagation pass = {
        .nodes = nodes,
        .locals = nodes->locals,
        .worlds = nodes->worlds,
        .links = nodes->links,
        .ids = nodes->ids,
        .next_moved = moved,
        .needs_portable = use_simd ? NODE_HAS_MATRIX : NODE_IN_SCENE,
    };
    // Overflow is rare, so it is cheaper to ask the processor afterwards than to clamp every node.
    bool had_overflow = fetestexcept(FE_OVERFLOW);
    if (had_overflow)
        feclearexcept(FE_OVERFLOW);
    uint32_t mark = storage_fresh_marks(nodes, 1);
    if (nodes->dirty.count > nodes->slot_count / DENSE_SHARE)
        update_all(&pass, mark);
    else
        update_listed(&pass, nodes->dirty, mark);
    for (uint32_t i = 0; i < nodes->dirty.count; i++)
        assert(!has_flag(nodes, nodes->dirty.items[i], NODE_DIRTY));

    size_t count = (size_t)(pass.next_moved - moved);
    if (fetestexcept(FE_OVERFLOW))
        for (size_t i = 0; i < count; i++)
            compose_in_place(nodes, slot_of(nodes, moved[i]));
    if (had_overflow) // The flag is the embedding program's too.
        feraiseexcept(FE_OVERFLOW);
    return count;
}
