#include "server/editing/edit.h"

#include "server/editing/history.h"

enum {
    KEPT_STAMPS = 4096,
};

static const key_list no_keys = {0};

// ---- Beginning and ending ----------------------------------------------------------------------

scened_status edit_begin(editor *self) {
    TRY(scened_begin_batch(self->space->scene));
    edit *current = &self->space->current;
    current->size = 0;
    current->has_writes = false;
    current->subject = current->first_subject = SCENED_NO_NODE;
    self->space->edit_count++;
    return SCENED_OK;
}

void edit_next_command(editor *self) {
    self->space->current.has_writes = true;
    self->space->current.subject = SCENED_NO_NODE;
}

scened_id edit_subject(const editor *self) {
    return self->space->current.subject;
}

void edit_abort(editor *self) {
    workspace *space = self->space;
    edit *current = &space->current;
    scened_rollback_batch(space->scene);
    while (current->latest)
        current->latest = memento_free(current->latest, space->scene, &space->watches);
    current->doomed_locks.count = 0;
    ARRAY_CLEAR(current->stamps, KEPT_STAMPS);
}

void edit_write_stamps(editor *self) {
    edit *current = &self->space->current;
    for (size_t i = 0; i < current->stamps.count; i++)
        stamp_write(current->stamps.items[i], self, self->space->edit_count);
    ARRAY_CLEAR(current->stamps, KEPT_STAMPS);
}

scened_status edit_commit(editor *self, const caption *shown) {
    workspace *space = self->space;
    edit *current = &space->current;
    bool is_step = shown && self->keeps_history && current->has_writes;
    if (is_step && !history_add(self, shown)) {
        edit_abort(self);
        return FAIL_MEMORY(&space->scene->error);
    }
    // Stamps point into watches, so they go before any step is dropped.
    edit_write_stamps(self);
    if (is_step)
        history_drop_all(self, &self->redo);
    if (self->keeps_history)
        history_trim(self);
    while (current->doomed_locks.count)
        locks_release(&space->locks, current->doomed_locks.items[--current->doomed_locks.count]);
    return scened_commit_batch(space->scene);
}

// ---- The parts of a declaration ----------------------------------------------------------------

static scened_status remember(editor *self, slot node, aspect what, key_list keys) {
    workspace *space = self->space;
    if (!self->keeps_history)
        return SCENED_OK;
    memento *made;
    TRY(memento_create(space->scene, &space->watches, node, what, keys, &made));
    made->earlier = space->current.latest;
    space->current.latest = made;
    space->current.size += made->size;
    if (space->current.size + STEP_ALLOWANCE > space->max_size)
        return FAIL(&space->scene->error, SCENED_LIMIT,
                    "undoing this edit would take more than --max-history-size (%zu bytes); make "
                    "it in parts, or on a connection without history",
                    space->max_size);
    return SCENED_OK;
}

static scened_status plan_stamp(workspace *space, stamp *due) {
    return ARRAY_PUSH(space->current.stamps, due) ? SCENED_OK : FAIL_MEMORY(&space->scene->error);
}

static scened_status stamp_field(workspace *space, scened_id node, aspect field, const char *key) {
    field_watch *watch = ledger_field(&space->watches, node, field, key);
    return watch ? plan_stamp(space, &watch->written) : SCENED_OK;
}

node_watch *edit_nearest_watch(workspace *space, slot node, uint32_t mark) {
    node_storage *nodes = &space->scene->nodes;
    for (; node && nodes->records[node].mark != mark; node = nodes->links[node].parent) {
        nodes->records[node].mark = mark;
        node_watch *watch = ledger_node(&space->watches, nodes->ids[node]);
        if (watch)
            return watch;
    }
    return NULL;
}

/// A node that a behavior has spawned has no watch, yet it goes when its ancestor's creation is
/// undone. So a write to it counts as one to that ancestor.
static scened_status stamp_node(workspace *space, slot node, uint32_t mark) {
    node_watch *watch = edit_nearest_watch(space, node, mark);
    return watch ? plan_stamp(space, &watch->written) : SCENED_OK;
}

static uint32_t fresh_mark(const editor *self) {
    return storage_fresh_marks(&self->space->scene->nodes, 1);
}

static scened_status check_locks(editor *self, slot node) {
    lock_table *locks = &self->space->locks;
    return locks_has_others(locks, &self->holder)
               ? locks_check_above(locks, node, &self->holder, fresh_mark(self))
               : SCENED_OK;
}

static void make_subject(edit *current, scened_id node) {
    current->subject = node;
    if (!current->first_subject)
        current->first_subject = node;
}

/// Does what is due once for each node that a command writes.
static scened_status begin_node(editor *self, scened_id id, slot *node) {
    workspace *space = self->space;
    TRY(find_to_edit(space->scene, id, node));
    if (space->current.subject == id)
        return SCENED_OK;
    TRY(check_locks(self, *node));
    TRY(structure_revise(space->scene, *node));
    make_subject(&space->current, id);
    return SCENED_OK;
}

/// For a parent that gets a child.
static scened_status enter_parent(editor *self, slot parent) {
    TRY(check_locks(self, parent));
    return stamp_node(self->space, parent, fresh_mark(self));
}

static scened_status write_aspects(editor *self, slot node, aspect what, uint32_t mark) {
    workspace *space = self->space;
    if (!self->keeps_history && ledger_is_empty(&space->watches))
        return SCENED_OK;
    const node_storage *nodes = &space->scene->nodes;
    // A sheared matrix cannot be split into a rotation and a scale that stand alone.
    if (what & (ASPECT_ROTATION | ASPECT_SCALE) && has_flag(nodes, node, NODE_HAS_MATRIX))
        what |= ASPECT_ROTATION | ASPECT_SCALE;
    if (what & ASPECT_TRANSFORM)
        TRY(remember(self, node, what & ASPECT_TRANSFORM, no_keys));
    for (unsigned left = what; left; left &= left - 1) {
        aspect one = left & -left;
        if (!(one & ASPECT_TRANSFORM))
            TRY(remember(self, node, one, no_keys));
        TRY(stamp_field(space, nodes->ids[node], one, ""));
    }
    return stamp_node(space, node, mark);
}

// ---- Declarations ------------------------------------------------------------------------------

scened_status edit_will_write(editor *self, scened_id node, aspect what) {
    if (!self)
        return SCENED_OK;
    slot at;
    TRY(begin_node(self, node, &at));
    return write_aspects(self, at, what, fresh_mark(self));
}

scened_status edit_will_write_many(editor *self, const scened_id *nodes, size_t count,
                                   aspect what) {
    scened_scene *scene = self->space->scene;
    lock_table *locks = &self->space->locks;
    slot at;
    uint32_t mark = fresh_mark(self);
    for (size_t i = 0; i < count && locks_has_others(locks, &self->holder); i++) {
        TRY(find_to_edit(scene, nodes[i], &at));
        TRY(locks_check_above(locks, at, &self->holder, mark));
    }
    mark = fresh_mark(self);
    for (size_t i = 0; i < count; i++) {
        TRY(find_to_edit(scene, nodes[i], &at));
        TRY(structure_revise(scene, at));
        // With a history the node gets a watch now, which an earlier climb cannot have stamped.
        TRY(write_aspects(self, at, what, self->keeps_history ? fresh_mark(self) : mark));
    }
    return SCENED_OK;
}

scened_status edit_will_write_keys(editor *self, scened_id node, aspect what, key_list keys) {
    if (!self)
        return SCENED_OK;
    slot at;
    TRY(begin_node(self, node, &at));
    if (keys.count)
        TRY(remember(self, at, what, keys));
    for (size_t i = 0; i < keys.count; i++)
        TRY(stamp_field(self->space, node, what, keys.items[i]));
    return stamp_node(self->space, at, fresh_mark(self));
}

scened_status edit_will_move(editor *self, scened_id node, scened_id parent) {
    if (!self)
        return SCENED_OK;
    workspace *space = self->space;
    slot at, under = NO_SLOT;
    TRY(begin_node(self, node, &at));
    if (parent) {
        TRY(find_to_edit(space->scene, parent, &under));
        TRY(enter_parent(self, under));
    }
    // Another's locked node may travel with its ancestors, but not out of the scene or into a lock.
    if (locks_has_others(&space->locks, &self->holder) &&
        (!parent || locks_cover(&space->locks, under)))
        TRY(locks_check_below(&space->locks, at, &self->holder));
    return write_aspects(self, at, ASPECT_PLACE, fresh_mark(self));
}

scened_status edit_will_remove(editor *self, scened_id node) {
    workspace *space = self->space;
    const node_storage *nodes = &space->scene->nodes;
    slot top;
    TRY(begin_node(self, node, &top));
    TRY(locks_check_below(&space->locks, top, &self->holder));
    TRY(remember(self, top, ASPECT_REMOVAL, no_keys));
    if (ledger_is_empty(&space->watches) && space->locks.held.count == 0)
        return SCENED_OK;
    SUBTREE_EACH (each, nodes, top) {
        node_watch *watch = ledger_node(&space->watches, nodes->ids[each]);
        if (watch)
            TRY(plan_stamp(space, &watch->removed));
        if (locks_find(&space->locks, nodes->ids[each]) &&
            !ARRAY_PUSH(space->current.doomed_locks, nodes->ids[each]))
            return FAIL_MEMORY(&space->scene->error);
    }
    return SCENED_OK;
}

scened_status edit_will_set_camera(editor *self) {
    TRY(remember(self, ROOT_SLOT, ASPECT_CAMERA, no_keys));
    return stamp_field(self->space, SCENED_ROOT, ASPECT_CAMERA, "");
}

scened_status edit_has_created(editor *self, scened_id node) {
    if (!self)
        return SCENED_OK;
    workspace *space = self->space;
    const node_storage *nodes = &space->scene->nodes;
    slot top;
    TRY(find_to_edit(space->scene, node, &top));
    TRY(enter_parent(self, nodes->links[top].parent));
    make_subject(&space->current, node);
    if (!self->keeps_history)
        return SCENED_OK;
    TRY(remember(self, top, ASPECT_CREATION, no_keys));
    // For nodes that undo has brought back, this says that they no longer count as removed.
    SUBTREE_EACH (each, nodes, top)
        if (ledger_node(&space->watches, nodes->ids[each])->removed.latest)
            TRY(plan_stamp(space, &ledger_node(&space->watches, nodes->ids[each])->written));
    return SCENED_OK;
}
