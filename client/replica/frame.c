// The steps of a frame, whatever its encoding, each checked against what the replica has.
#include "client/replica/copy.h"

#include "protocol/json_read.h"

scened_status replica_parse(scened_replica *replica, const void *text, size_t size, cJSON **value) {
    scened_status status = json_parse(text, size, value, &replica->error);
    if (status == SCENED_INVALID_ARGUMENT) // That code is kept for messages that are not frames.
        status = replica->error.code = SCENED_PARSE_ERROR;
    return status;
}

scened_status replica_begin_frame(scened_replica *replica, const frame_heading *heading) {
    scened_replica_state *state = &replica->copy.state;
    if (!(heading->time >= 0 && isfinite(heading->time)))
        return FAIL_FRAME(replica, "its time is negative or not finite");
    if (heading->reset) {
        replica_forget(replica);
        replica->changes.reset = true;
    } else if (state->node_count == 0) {
        return FAIL(&replica->error, SCENED_CONFLICT,
                    "the replica is empty and needs a frame with reset: subscribe again");
    } else if (heading->seq <= state->seq) {
        return FAIL_FRAME(replica, "seq %" PRIu64 " follows %" PRIu64, heading->seq, state->seq);
    } else if (heading->time < state->time) {
        return FAIL_FRAME(replica, "time %g follows %g", heading->time, state->time);
    }
    replica_hear_time(replica, heading);
    state->seq = heading->seq;
    state->tick = heading->tick;
    state->time = heading->time;
    state->paused = heading->paused;
    state->is_whole = !heading->more;
    return SCENED_OK;
}

scened_status replica_use_space(scened_replica *replica, bool is_local) {
    replica_copy *copy = &replica->copy;
    if (copy->space == (is_local ? SPACE_WORLD : SPACE_LOCAL))
        return FAIL_FRAME(replica, "the space changes without a reset");
    copy->space = is_local ? SPACE_LOCAL : SPACE_WORLD;
    return SCENED_OK;
}

scened_status replica_named(scened_replica *replica, scened_id node, slot *at) {
    *at = slot_of(replica, node);
    return *at ? SCENED_OK : FAIL_FRAME(replica, "node %" PRIu64 " is unknown", node);
}

/// The root alone has no parent.
static scened_status find_parent(scened_replica *replica, scened_id node, scened_id parent,
                                 slot *at) {
    *at = 0;
    if ((node == SCENED_ROOT) != (parent == SCENED_NO_NODE))
        return FAIL_FRAME(replica, "node %" PRIu64 " has %s parent", node, parent ? "a" : "no");
    return parent ? replica_named(replica, parent, at) : SCENED_OK;
}

scened_status replica_read_place(scened_replica *replica, const cJSON *entry, scened_id *parent,
                                 int64_t *order) {
    const cJSON *value = json_get(entry, "parent");
    if (cJSON_IsNull(value))
        *parent = SCENED_NO_NODE;
    else if (value && !json_to_uint(value, JSON_ID_LIMIT - 1, parent))
        return FAIL_FRAME(replica, "a parent is not an id");

    value = json_get(entry, "order");
    if (!value)
        return SCENED_OK;
    double number = cJSON_GetNumberValue(value);
    if (!(fabs(number) < 0x1p53) || number != floor(number))
        return FAIL_FRAME(replica, "an order is not an integer below 2^53");
    *order = (int64_t)number;
    return SCENED_OK;
}

scened_status replica_add(scened_replica *replica, scened_id node, scened_id parent, int64_t order,
                          const cJSON *fields) {
    if (node == SCENED_NO_NODE || node >= JSON_ID_LIMIT)
        return FAIL_FRAME(replica, "%" PRIu64 " is not an id", node);
    if (slot_of(replica, node))
        return FAIL_FRAME(replica, "node %" PRIu64 " is added twice", node);
    slot above, at;
    TRY(find_parent(replica, node, parent, &above));
    TRY(replica_create_node(replica, node, &at));
    replica_link(replica, at, above, order);
    set_mark(replica, node_at(replica, at), MARK_CHANGED);
    if (!ARRAY_PUSH(replica->added, node))
        return FAIL_MEMORY(&replica->error);
    TRY(replica_note_inheritance(replica, at));
    return replica_read_fields(replica, at, fields);
}

static scened_status change_place(scened_replica *replica, slot at, const cJSON *fields) {
    const replica_node *node = node_at(replica, at);
    scened_id parent = node_at(replica, node->parent)->id;
    int64_t order = node->order;
    slot above;
    TRY(replica_read_place(replica, fields, &parent, &order));
    TRY(find_parent(replica, node->id, parent, &above));
    bool has_new_parent = above != node->parent;
    if (!has_new_parent && order == node->order)
        return SCENED_OK;
    replica_unlink(replica, at);
    replica_link(replica, at, above, order);
    if (!has_new_parent)
        return SCENED_OK;
    if (replica->copy.space == SPACE_LOCAL) {
        // Poses under the old parent mean nothing under the new one.
        replica_drop_track(replica, at);
        TRY(replica_note_moved(replica, at));
    }
    return replica_note_inheritance(replica, at);
}

scened_status replica_change(scened_replica *replica, scened_id node, const cJSON *fields) {
    slot at;
    TRY(replica_named(replica, node, &at));
    TRY(replica_note_changed(replica, at));
    TRY(change_place(replica, at, fields));
    return replica_read_fields(replica, at, fields);
}

/// The slot is freed at the end of the frame, since its children may be further down the list.
static scened_status drop(scened_replica *replica, scened_id node, id_array *list) {
    slot at;
    TRY(replica_named(replica, node, &at));
    if (!ARRAY_PUSH(*list, node) || !ARRAY_PUSH(replica->dropped, at))
        return FAIL_MEMORY(&replica->error);
    replica_unlink(replica, at);
    replica_drop_track(replica, at);
    id_map_remove(&replica->copy.slots, node);
    replica->copy.state.node_count--;
    if (replica->copy.state.camera == node)
        replica->copy.state.camera = SCENED_NO_NODE;
    return SCENED_OK;
}

scened_status replica_remove(scened_replica *replica, scened_id node) {
    return drop(replica, node, &replica->removed);
}

scened_status replica_leave(scened_replica *replica, scened_id node) {
    return drop(replica, node, &replica->left);
}

scened_status replica_teleport(scened_replica *replica, scened_id node) {
    slot at;
    TRY(replica_named(replica, node, &at));
    replica_make_jump(replica, at);
    return ARRAY_PUSH(replica->teleported, node) ? SCENED_OK : FAIL_MEMORY(&replica->error);
}

scened_status replica_use_camera(scened_replica *replica, scened_id node) {
    slot at;
    if (node != SCENED_NO_NODE)
        TRY(replica_named(replica, node, &at));
    replica->copy.state.camera = node;
    return SCENED_OK;
}

scened_status replica_end_frame(scened_replica *replica) {
    if (!slot_of(replica, SCENED_ROOT))
        return FAIL_FRAME(replica, "it leaves no root");
    for (size_t i = 0; i < replica->added.count; i++) {
        const replica_node *node = node_at(replica, slot_of(replica, replica->added.items[i]));
        if (!node->has_pose)
            return FAIL_FRAME(replica, "node %" PRIu64 " is added without a transform",
                              replica->added.items[i]);
    }
    for (size_t i = 0; i < replica->dropped.count; i++) {
        const replica_node *node = node_at(replica, replica->dropped.items[i]);
        if (node->first_child)
            return FAIL_FRAME(replica, "node %" PRIu64 " goes, but its child %" PRIu64 " stays",
                              node->id, node_at(replica, node->first_child)->id);
        replica_free_slot(replica, replica->dropped.items[i]);
    }
    return replica_settle(replica);
}
