#include "server/scene/propagate.h"

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef double double2 __attribute__((vector_size(16), aligned(8), may_alias));

#define PICK(v, a, b, c) __builtin_shufflevector(v, v, a, b, c, 3)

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
static inline void compose_simd(const local_transform *local, const world_transform *parent,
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
static inline slot highest_dirty(node_storage *nodes, slot node, uint32_t mark) {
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

size_t propagate(node_storage *nodes, scened_id *moved, bool use_simd) {
    local_transform *locals = nodes->locals;
    world_transform *worlds = nodes->worlds;
    const node_links *links = nodes->links;
    const scened_id *ids = nodes->ids;
    const slot_list dirty = nodes->dirty;
    uint32_t mark = storage_fresh_marks(nodes, 1);
    overflow_check check = {0};
    size_t count = 0;

    for (uint32_t i = 0; i < dirty.count; i++) {
        if (!(locals[dirty.items[i]].flags & NODE_DIRTY))
            continue;
        slot top = highest_dirty(nodes, dirty.items[i], mark);
        bool in_scene = locals[top].flags & NODE_IN_SCENE;
        uint32_t needs_portable = use_simd && in_scene ? NODE_HAS_MATRIX : UINT32_MAX;
        for (slot node = top; node; node = walk_parents_first(links, top, node)) {
            uint32_t flags = locals[node].flags;
            locals[node].flags = flags & ~(uint32_t)NODE_DIRTY;
            if ((flags | NODE_DIRTY) & needs_portable)
                compose_in_place(nodes, node);
            else
                compose_simd(&locals[node], &worlds[links[node].parent], &worlds[node], &check);
            if (in_scene)
                moved[count++] = ids[node];
        }
    }

    // Overflow is rare, so it is cheaper to look for it once than to clamp every node.
    if (!isfinite(check.axes[0] + check.axes[1] + check.axes[2] + check.origins[0] +
                  check.origins[1]))
        for (size_t i = 0; i < count; i++)
            compose_in_place(nodes, slot_of(nodes, moved[i]));
    return count;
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
