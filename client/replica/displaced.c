// Nodes that are shown where a prediction has them, and not where frames put them.
//
// The copy keeps what the server sent. The difference is applied when a transform is read, to the
// node and to all below it.
#include "client/replica/copy.h"

static displacement *find(const scened_replica *replica, scened_id node) {
    for (size_t i = 0; i < replica->displaced.count; i++)
        if (replica->displaced.items[i].node == node)
            return &replica->displaced.items[i];
    return NULL;
}

bool replica_displace(scened_replica *replica, scened_id node, const scened_vec3 *position,
                      double facing) {
    displacement *found = find(replica, node);
    displacement wanted = {node, position ? *position : vec3_all(0), facing, !position};
    if (found)
        *found = wanted;
    return found || !position || ARRAY_PUSH(replica->displaced, wanted);
}

bool replica_is_displaced(const scened_replica *replica, scened_id node) {
    const displacement *found = find(replica, node);
    return found && !found->has_ended;
}

scened_status replica_note_displaced(scened_replica *replica) {
    for (size_t i = replica->displaced.count; i-- > 0;) {
        displacement *each = &replica->displaced.items[i];
        scened_id top = slot_of(replica, each->node) ? each->node : SCENED_NO_NODE;
        for (scened_id node = top; node; node = scened_replica_next(replica, top, node))
            TRY(replica_note_moved(replica, slot_of(replica, node)));
        if (each->has_ended)
            *each = replica->displaced.items[--replica->displaced.count];
    }
    return SCENED_OK;
}

/// Takes what frames have put at or below `sent` to where it is shown.
static affine shift_of(const displacement *wanted, const affine *sent) {
    affine shift = {.axes = BASIS_IDENTITY};
    if (!isnan(wanted->facing)) {
        scened_quat turned, facing = quat_from_axis_angle((scened_vec3){0, 1, 0}, wanted->facing);
        scened_vec3 scale;
        basis_decompose(&sent->axes, &turned, &scale);
        shift.axes = basis_from_quat(quat_multiply(facing, quat_inverse(turned)));
    }
    shift.origin = vec3_sub(wanted->position, basis_apply(&shift.axes, sent->origin));
    return shift;
}

affine replica_drawn_world(const scened_replica *replica, slot at) {
    for (slot above = at; above && replica->displaced.count;
         above = node_at(replica, above)->parent) {
        const displacement *found = find(replica, node_at(replica, above)->id);
        if (found && !found->has_ended) {
            affine shift = shift_of(found, shown_world(replica, above));
            return affine_multiply(&shift, shown_world(replica, at));
        }
    }
    return *shown_world(replica, at);
}
