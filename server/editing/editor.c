// Workspaces, editors, and the declarations that an edit is made of.
//
// An edit runs inside a batch of the scene. Its mementos, its stamps and the locks that it would
// end are collected on the side, and take effect only if it commits. So a failure leaves no trace.
#include "server/editing/workspace.h"

enum {
    KEPT_STAMPS = 4096,
};

static const key_list no_keys = {0};

workspace *workspace_create(scened_scene *scene, size_t max_steps, size_t max_size) {
    workspace *space = malloc(sizeof *space);
    if (space)
        *space = (workspace){.scene = scene, .max_steps = max_steps, .max_size = max_size};
    return space;
}

void workspace_destroy(workspace *space) {
    if (!space)
        return;
    assert(space->node_entries.count == 0 && space->history_size == 0);
    free(space->locks.items);
    id_map_free(&space->lock_places);
    free(space->current.stamps.items);
    free(space->current.doomed_locks.items);
    free(space);
}

void workspace_observe_locks(workspace *space, lock_observer *observer, void *user_data) {
    space->user_data = user_data;
    space->on_lock = observer;
}

editor *editor_create(workspace *space, uint64_t client, void *owner) {
    editor *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (editor){.space = space, .client = client, .owner = owner};
    TAILQ_INIT(&self->undo);
    TAILQ_INIT(&self->redo);
    return self;
}

void editor_destroy(editor *self) {
    if (!self)
        return;
    editor_keep_history(self, false);
    locks_release_all(self);
    free(self);
}

void editor_keep_history(editor *self, bool keeps_history) {
    if (keeps_history == self->keeps_history)
        return;
    self->keeps_history = keeps_history;
    if (keeps_history) {
        LIST_INSERT_HEAD(&self->space->keepers, self, among_keepers);
        return;
    }
    LIST_REMOVE(self, among_keepers);
    history_drop_all(self, &self->undo);
    history_drop_all(self, &self->redo);
}

bool editor_keeps_history(const editor *self) {
    return self->keeps_history;
}

// ---- Beginning and ending ----------------------------------------------------------------------

scened_status edit_begin(editor *self) {
    TRY(scened_begin_batch(self->space->scene));
    edit *current = &self->space->current;
    assert(!current->latest && current->stamps.count == 0); // No other edit is under way.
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
        current->latest = memento_free(current->latest, space);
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
    // Stamps point into entries, so they go before any step is dropped.
    edit_write_stamps(self);
    if (is_step)
        history_drop_all(self, &self->redo);
    if (self->keeps_history)
        history_trim(self);
    while (current->doomed_locks.count)
        locks_release(space, current->doomed_locks.items[--current->doomed_locks.count]);
    return scened_commit_batch(space->scene);
}

// ---- The parts of a declaration ----------------------------------------------------------------

static scened_status remember(editor *self, slot node, field_set what, key_list keys) {
    workspace *space = self->space;
    if (!self->keeps_history)
        return SCENED_OK;
    TRY(memento_add(space, node, what, keys));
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

static scened_status stamp_field(workspace *space, scened_id node, node_field field,
                                 const char *key) {
    field_entry *entry = ledger_field(space, node, field, key);
    return entry ? plan_stamp(space, &entry->written) : SCENED_OK;
}

/// A node that a behavior has spawned has no entry, yet it goes when its ancestor's creation is
/// undone. So a write to it counts as one to that ancestor.
static scened_status stamp_node(workspace *space, slot node, uint32_t mark) {
    node_entry *entry = ledger_nearest(space, node, mark);
    return entry ? plan_stamp(space, &entry->written) : SCENED_OK;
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
    TRY(editor_check_locks(self, id));
    TRY(scene_revise(space->scene, *node));
    make_subject(&space->current, id);
    return SCENED_OK;
}

/// For a parent that gets a child.
static scened_status enter_parent(editor *self, slot parent) {
    TRY(locks_check_above(self, parent, fresh_mark(self->space)));
    return stamp_node(self->space, parent, fresh_mark(self->space));
}

/// False if no history is kept, nor could be hurt by a write.
static bool is_watched(const editor *self) {
    return self->keeps_history || self->space->node_entries.count > 0;
}

static scened_status write_fields(editor *self, slot node, field_set what, uint32_t mark) {
    workspace *space = self->space;
    if (!is_watched(self))
        return SCENED_OK;
    const node_storage *nodes = &space->scene->nodes;
    // A sheared matrix cannot be split into a rotation and a scale that stand alone.
    if (what & (FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE)) &&
        has_flag(nodes, node, NODE_HAS_MATRIX))
        what |= FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE);
    if (what & TRANSFORM_FIELDS)
        TRY(remember(self, node, what & TRANSFORM_FIELDS, no_keys));
    FIELDS_EACH (field, what) {
        if (!(FIELD_BIT(field) & TRANSFORM_FIELDS))
            TRY(remember(self, node, FIELD_BIT(field), no_keys));
        TRY(stamp_field(space, node_id(nodes, node), field, ""));
    }
    return stamp_node(space, node, mark);
}

// ---- Declarations ------------------------------------------------------------------------------

scened_status edit_will_write(editor *self, scened_id node, field_set what) {
    if (!self)
        return SCENED_OK;
    slot at;
    TRY(begin_node(self, node, &at));
    return write_fields(self, at, what, fresh_mark(self->space));
}

scened_status edit_will_write_many(editor *self, const scened_id *nodes, size_t count,
                                   field_set what) {
    scened_scene *scene = self->space->scene;
    slot at;
    uint32_t mark = fresh_mark(self->space);
    for (size_t i = 0; i < count && self->space->locks.count > 0; i++) {
        TRY(find_to_edit(scene, nodes[i], &at));
        TRY(locks_check_above(self, at, mark));
    }
    mark = fresh_mark(self->space);
    for (size_t i = 0; i < count; i++) {
        TRY(find_to_edit(scene, nodes[i], &at));
        TRY(scene_revise(scene, at));
        // With a history the node gets an entry now, which an earlier climb cannot have stamped.
        TRY(write_fields(self, at, what, self->keeps_history ? fresh_mark(self->space) : mark));
    }
    return SCENED_OK;
}

scened_status edit_will_write_keys(editor *self, scened_id node, node_field field, key_list keys) {
    slot at;
    TRY(begin_node(self, node, &at));
    if (keys.count)
        TRY(remember(self, at, FIELD_BIT(field), keys));
    for (size_t i = 0; i < keys.count; i++)
        TRY(stamp_field(self->space, node, field, keys.items[i]));
    return stamp_node(self->space, at, fresh_mark(self->space));
}

static scened_status will_write_members(editor *self, scened_id node, node_field field,
                                        const cJSON *object) {
    const char **keys = calloc((size_t)cJSON_GetArraySize(object) + 1, sizeof *keys);
    if (!keys)
        return FAIL_MEMORY(&self->space->scene->error);
    size_t count = 0;
    for (const cJSON *member = object->child; member; member = member->next)
        keys[count++] = member->string;
    scened_status status = edit_will_write_keys(self, node, field, (key_list){keys, count});
    free(keys);
    return status;
}

scened_status edit_will_set(editor *self, scened_id node, field_set given,
                            const cJSON *const values[FIELD_COUNT]) {
    if (!self)
        return SCENED_OK;
    TRY(edit_will_write(self, node, given & ~KEYED_FIELDS));
    FIELDS_EACH (field, is_watched(self) ? given & KEYED_FIELDS : 0)
        TRY(will_write_members(self, node, field, values[field]));
    return SCENED_OK;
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
    if (space->locks.count > 0 && (!parent || locks_cover(space, under)))
        TRY(locks_check_below(self, at));
    return write_fields(self, at, FIELD_BIT(FIELD_PARENT), fresh_mark(self->space));
}

scened_status edit_will_remove(editor *self, scened_id node) {
    workspace *space = self->space;
    const node_storage *nodes = &space->scene->nodes;
    slot top;
    TRY(begin_node(self, node, &top));
    TRY(locks_check_below(self, top));
    TRY(remember(self, top, FIELD_BIT(CHANGE_REMOVAL), no_keys));
    if (space->node_entries.count == 0 && space->locks.count == 0)
        return SCENED_OK;
    SUBTREE_EACH (each, nodes, top) {
        node_entry *entry = ledger_node(space, node_id(nodes, each));
        if (entry)
            TRY(plan_stamp(space, &entry->removed));
        if (locks_find(space, node_id(nodes, each)) &&
            !ARRAY_PUSH(space->current.doomed_locks, node_id(nodes, each)))
            return FAIL_MEMORY(&space->scene->error);
    }
    return SCENED_OK;
}

scened_status edit_will_set_camera(editor *self) {
    TRY(remember(self, ROOT_SLOT, FIELD_BIT(CHANGE_CAMERA), no_keys));
    return stamp_field(self->space, SCENED_ROOT, CHANGE_CAMERA, "");
}

scened_status edit_has_created(editor *self, scened_id node) {
    if (!self)
        return SCENED_OK;
    workspace *space = self->space;
    const node_storage *nodes = &space->scene->nodes;
    slot top;
    TRY(find_to_edit(space->scene, node, &top));
    TRY(enter_parent(self, node_parent(nodes, top)));
    make_subject(&space->current, node);
    if (!self->keeps_history)
        return SCENED_OK;
    TRY(remember(self, top, FIELD_BIT(CHANGE_CREATION), no_keys));
    // For nodes that undo has brought back, this says that they no longer count as removed.
    SUBTREE_EACH (each, nodes, top) {
        node_entry *entry = ledger_node(space, node_id(nodes, each));
        if (entry->removed.latest)
            TRY(plan_stamp(space, &entry->written));
    }
    return SCENED_OK;
}
