// Many positions and rotations in one call.
#include "server/scene/structure.h"
#include "server/scene/transform.h"

#include <inttypes.h>

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t mask4 __attribute__((vector_size(16)));

static inline float4 squares_of(const float *rotation) {
    return *(const float4 *)rotation * *(const float4 *)rotation;
}

/// Adds up neighbours: {a0 + a1, a2 + a3, b0 + b1, b2 + b3}.
static inline float4 add_pairs(float4 a, float4 b) {
    return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

static inline bool is_unit(const float *rotation) {
    float4 squares = squares_of(rotation);
    return fabsf(squares[0] + squares[1] + (squares[2] + squares[3]) - 1) <= (float)UNIT_TOLERANCE;
}

/// is_unit() for them all, four at a time.
static bool are_unit(const float *rotations, size_t count) {
    mask4 fine = {-1, -1, -1, -1};
    for (; count >= 4; count -= 4, rotations += 16) {
        float4 excess =
            add_pairs(add_pairs(squares_of(rotations), squares_of(rotations + 4)),
                      add_pairs(squares_of(rotations + 8), squares_of(rotations + 12))) -
            1;
        fine &= (float4)((mask4)excess & INT32_MAX) <= (float)UNIT_TOLERANCE;
    }
    for (; count > 0; count--, rotations += 4)
        fine[0] &= is_unit(rotations);
    return fine[0] & fine[1] & fine[2] & fine[3];
}

static scened_quat quat_from_floats(const float *q) {
    return (scened_quat){q[0], q[1], q[2], q[3]};
}

/// Leaves the slots of `ids` in `scene->pose_slots`.
static scened_status find_slots(scened_scene *scene, size_t count, const scened_id *ids) {
    if (!ARRAY_RESERVE(scene->pose_slots, count + 1))
        return FAIL_MEMORY(&scene->error);
    slot *slots = scene->pose_slots.items;
    size_t found = id_map_get_many(&scene->nodes.slots_by_id, ids, count, slots);
    if (found < count)
        return find_to_edit(scene, ids[found], &slots[found]);
    for (size_t i = 0; scene->nodes_dying && i < count; i++)
        TRY(find_to_edit(scene, ids[i], &slots[i]));
    slots[count] = NO_SLOT;
    return SCENED_OK;
}

static scened_status check_positions(scened_scene *scene, size_t count, const scened_id *ids,
                                     const double *positions) {
    // x - x is all zero bits unless x is infinite or NaN. This loop is vectorised.
    uint64_t left_over = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count * 3; i++) {
        double difference = positions[i] - positions[i]; // NOLINT(misc-redundant-expression)
        uint64_t bits;
        memcpy(&bits, &difference, sizeof bits);
        left_over |= bits;
    }
    for (size_t i = 0; left_over && i < count * 3; i++)
        if (!isfinite(positions[i]))
            return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                        "the position for node %" PRIu64 " is not finite", ids[i / 3]);
    return SCENED_OK;
}

static scened_status check_rotations(scened_scene *scene, size_t count, const scened_id *ids,
                                     const float *rotations) {
    for (size_t i = 0; i < count; i++) {
        scened_quat rotation = quat_from_floats(&rotations[i * 4]);
        if (transform_check_rotation(scene, &rotation) != SCENED_OK)
            return error_add_context(&scene->error, "node %" PRIu64, ids[i]);
    }
    return SCENED_OK;
}

/// The rare work for one pose, none of which can fail by now.
static void prepare_rotation(scened_scene *scene, slot node, float rotation[4]) {
    if (has_flag(&scene->nodes, node, NODE_HAS_MATRIX))
        structure_replace_part(scene, node, PART_MATRIX, NULL);
    if (is_unit(rotation))
        return;
    scened_quat unit = quat_from_floats(rotation);
    quat_normalize(&unit);
    vec3_to_floats((scened_vec3){unit.x, unit.y, unit.z}, rotation);
    rotation[3] = (float)unit.w;
}

static inline void write_poses(scened_scene *scene, size_t count, const double *positions,
                               const float *rotations, bool all_unit) {
    const slot *slots = scene->pose_slots.items;
    local_transform *locals = scene->nodes.locals;
    slot_list dirty = scene->nodes.dirty;
    // Each slot is read a turn early, so that the stores do not wait for their address.
    slot next = slots[0];
    for (size_t i = 0; i < count; i++) {
        slot node = next;
        next = slots[i + 1];
        local_transform *local = &locals[node];
        uint32_t flags = local->flags;
        if (positions)
            memcpy(local->position, &positions[i * 3], sizeof local->position);
        if (rotations) {
            memcpy(local->rotation, &rotations[i * 4], sizeof local->rotation);
            if (__builtin_expect(!all_unit || (flags & NODE_HAS_MATRIX), 0)) {
                prepare_rotation(scene, node, local->rotation);
                flags = local->flags;
            }
            flags &= ~(uint32_t)NODE_DETAIL;
        }
        local->flags = flags | NODE_DIRTY;
        if (!(flags & NODE_DIRTY))
            dirty.items[dirty.count++] = node;
    }
    scene->nodes.dirty = dirty;
}

scened_status scened_set_poses(scened_scene *scene, size_t count, const scened_id *nodes,
                               const double *positions, const float *rotations) {
    if (count == 0)
        return SCENED_OK;
    REQUIRE(scene, nodes);
    TRY(find_slots(scene, count, nodes));
    if (positions)
        TRY(check_positions(scene, count, nodes, positions));
    bool all_unit = !rotations || are_unit(rotations, count);
    if (!all_unit)
        TRY(check_rotations(scene, count, nodes, rotations));
    if (!positions && !rotations)
        return SCENED_OK;
    TRY(journal_reserve(scene, 2 * count));
    for (size_t i = 0; scene->journal.depth && i < count; i++)
        journal_save(scene, scene->pose_slots.items[i], UNDO_TRANSFORM);
    write_poses(scene, count, positions, rotations, all_unit);
    for (size_t i = 0; scene->nodes.watch && i < count; i++)
        mark_disturbed(&scene->nodes, scene->pose_slots.items[i]);
    for (size_t i = 0; scene->nodes.unsaved && i < count; i++)
        unsaved_add_move(scene->nodes.unsaved, nodes[i]);
    return SCENED_OK;
}
