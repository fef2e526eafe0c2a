// Many positions and rotations in one call.
#include "server/scene/structure.h"
#include "server/scene/transform.h"

#include <inttypes.h>

typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));

static inline bool is_unit(const float *rotation) {
    float4 squares = *(const float4 *)rotation * *(const float4 *)rotation;
    squares += __builtin_shufflevector(squares, squares, 2, 3, 0, 1);
    return fabsf(squares[0] + squares[1] - 1) <= (float)UNIT_TOLERANCE;
}

static scened_quat quat_from_floats(const float *q) {
    return (scened_quat){q[0], q[1], q[2], q[3]};
}

/// Looks a run of ids up, and remembers the page, which the next id most likely shares.
typedef struct slot_finder {
    const pages *row;
    uint64_t number;
    const slot *slots;
} slot_finder;

static inline slot find_slot(slot_finder *finder, scened_id id) {
    if (id / ID_MAP_PAGE != finder->number) {
        const page *found = pages_find(finder->row, id / ID_MAP_PAGE);
        if (!found)
            return NO_SLOT;
        finder->number = found->number;
        finder->slots = found->data;
    }
    return finder->slots[id % ID_MAP_PAGE];
}

static slot_finder start_finder(const node_storage *nodes) {
    const pages *row = &nodes->slots_by_id.row;
    return (slot_finder){row, row->items[0].number, row->items[0].data};
}

static scened_status check_ids(scened_scene *scene, size_t count, const scened_id *ids) {
    slot_finder finder = start_finder(&scene->nodes);
    bool any_dying = scene->nodes_dying;
    for (size_t i = 0; i < count; i++) {
        slot node = find_slot(&finder, ids[i]);
        if (!node || (any_dying && has_flag(&scene->nodes, node, NODE_DYING)))
            return find_to_edit(scene, ids[i], &node);
    }
    return SCENED_OK;
}

static scened_status check_positions(scened_scene *scene, size_t count, const scened_id *ids,
                                     const double *positions) {
    // Adding one to an exponent of all ones carries into the top bit. This loop is vectorised.
    const uint64_t exponent = 0x7FFULL << 52;
    uint64_t carries = 0;
    for (size_t i = 0; i < count * 3; i++) {
        uint64_t bits;
        memcpy(&bits, &positions[i], sizeof bits);
        carries |= (bits & exponent) + (1ULL << 52);
    }
    for (size_t i = 0; carries >> 63 && i < count * 3; i++)
        if (!isfinite(positions[i]))
            return FAIL(&scene->error, SCENED_INVALID_ARGUMENT,
                        "the position for node %" PRIu64 " is not finite", ids[i / 3]);
    return SCENED_OK;
}

static scened_status check_rotations(scened_scene *scene, size_t count, const scened_id *ids,
                                     const float *rotations, bool *all_unit) {
    for (size_t i = 0; i < count; i++) {
        if (is_unit(&rotations[i * 4]))
            continue;
        *all_unit = false;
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

scened_status scened_set_poses(scened_scene *scene, size_t count, const scened_id *nodes,
                               const double *positions, const float *rotations) {
    if (count == 0)
        return SCENED_OK;
    REQUIRE(scene, nodes);
    bool all_unit = true;
    TRY(check_ids(scene, count, nodes));
    if (positions)
        TRY(check_positions(scene, count, nodes, positions));
    if (rotations)
        TRY(check_rotations(scene, count, nodes, rotations, &all_unit));
    if (!positions && !rotations)
        return SCENED_OK;
    TRY(journal_reserve(scene, 2 * count));

    slot_finder finder = start_finder(&scene->nodes);
    local_transform *locals = scene->nodes.locals;
    slot_list dirty = scene->nodes.dirty;
    const bool in_batch = scene->journal.depth;
    const uint32_t replaced = rotations ? NODE_DETAIL : 0;
    for (size_t i = 0; i < count; i++) {
        slot node = find_slot(&finder, nodes[i]);
        local_transform *local = &locals[node];
        if (in_batch)
            journal_save(scene, node, UNDO_TRANSFORM);
        if (positions)
            memcpy(local->position, &positions[i * 3], sizeof local->position);
        if (rotations) {
            memcpy(local->rotation, &rotations[i * 4], sizeof local->rotation);
            if (!all_unit || (local->flags & NODE_HAS_MATRIX))
                prepare_rotation(scene, node, local->rotation);
        }
        uint32_t flags = local->flags;
        local->flags = (flags & ~replaced) | NODE_DIRTY;
        dirty.items[dirty.count] = node;
        dirty.count += !(flags & NODE_DIRTY);
    }
    scene->nodes.dirty = dirty;
    return SCENED_OK;
}
