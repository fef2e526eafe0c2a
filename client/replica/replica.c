// A replica's life, and the two calls that change it. Each is one turn, which gathers the lists of
// what changed.
#include "client/replica/copy.h"

enum {
    MAX_DELAY = 10,
};

scened_replica_options scened_default_replica_options(void) {
    return (scened_replica_options){.max_nodes = 16000000};
}

scened_status scened_replica_create(const scened_replica_options *options, scened_replica **replica,
                                    scened_error *error) {
    *replica = NULL;
    scened_replica_options chosen = options ? *options : scened_default_replica_options();
    if (!(chosen.delay >= 0 && chosen.delay <= MAX_DELAY))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "delay must be from 0 to %d seconds",
                    MAX_DELAY);
    if (chosen.max_nodes == 0 || chosen.max_nodes > INT32_MAX)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "max_nodes must be from 1 to %d", INT32_MAX);
    *replica = calloc(1, sizeof **replica);
    if (!*replica)
        return FAIL_MEMORY(error);
    (*replica)->options = chosen;
    return SCENED_OK;
}

void scened_replica_destroy(scened_replica *replica) {
    if (!replica)
        return;
    replica_forget(replica);
    void *lists[] = {replica->stale_worlds.items, replica->stale_inheritance.items,
                     replica->dropped.items,      replica->path.items,
                     replica->added.items,        replica->changed.items,
                     replica->removed.items,      replica->left.items,
                     replica->moved.items,        replica->teleported.items,
                     replica->draw_order.items,   replica->displaced.items,
                     replica->departing.items};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free(lists[i]);
    buffer_free(&replica->prop);
    free(replica);
}

const scened_error *scened_replica_error(const scened_replica *replica) {
    return &replica->error;
}

const scened_replica_state *scened_replica_get_state(const scened_replica *replica) {
    return &replica->copy.state;
}

double scened_replica_shown_tick(const scened_replica *replica) {
    const scened_replica_state *state = &replica->copy.state;
    return (state->time > 0 ? state->shown_time / state->time : 1) * (double)state->tick;
}

const scened_replica_changes *scened_replica_get_changes(const scened_replica *replica) {
    return &replica->changes;
}

static void begin_turn(scened_replica *replica) {
    replica->turn += TURN_STEP;
    replica->stale_worlds.count = replica->stale_inheritance.count = replica->dropped.count = 0;
    replica->added.count = replica->changed.count = replica->removed.count = 0;
    replica->left.count = replica->moved.count = replica->teleported.count = 0;
    replica->changes = (scened_replica_changes){0};
}

static scened_id_span span_of(const id_array *list) {
    return (scened_id_span){list->items, list->count};
}

/// A turn that fails has been carried out in part, so the copy is given up.
static scened_status end_turn(scened_replica *replica, scened_status status) {
    scened_replica_changes *changes = &replica->changes;
    if (status != SCENED_OK) {
        changes->reset = true;
        replica_forget(replica);
        return status;
    }
    changes->added = span_of(&replica->added);
    changes->changed = span_of(&replica->changed);
    changes->removed = span_of(&replica->removed);
    changes->left = span_of(&replica->left);
    changes->moved = span_of(&replica->moved);
    changes->teleported = span_of(&replica->teleported);
    return SCENED_OK;
}

scened_status scened_replica_apply(scened_replica *replica, const void *frame, size_t size) {
    begin_turn(replica);
    if (!frame)
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT, "the frame is NULL");
    scened_status status = replica_read_frame(replica, frame, size);
    if (status == SCENED_INVALID_ARGUMENT)
        return status;
    if (status == SCENED_PARSE_ERROR)
        error_add_context(&replica->error, "bad frame");
    return end_turn(replica, status);
}

scened_status scened_replica_advance(scened_replica *replica, double seconds) {
    begin_turn(replica);
    if (!(seconds >= 0 && isfinite(seconds)))
        return FAIL(&replica->error, SCENED_INVALID_ARGUMENT,
                    "seconds must be finite and not negative");
    scened_status status = replica_play(replica, seconds);
    if (status == SCENED_OK)
        status = replica_note_displaced(replica);
    return end_turn(replica, status == SCENED_OK ? replica_settle(replica) : status);
}
