// What an undo needs: the old value of each write, and a way to know that it is still safe to use.
//
// A *memento* is one write: a node, a field and its old value. It also holds *entries* in the
// *ledger*, which notes who last wrote what, for just the nodes and fields that some memento
// mentions. So a conflict with another client is found by comparing two numbers.
#include "protocol/json_write.h"
#include "server/editing/workspace.h"

#include <inttypes.h>
#include <malloc.h>
#include <search.h>

enum {
    ENTRIES_PER_PAGE = 64,
};

#define WHOLE_NODES (FIELD_BIT(CHANGE_CREATION) | FIELD_BIT(CHANGE_REMOVAL))

// ---- The ledger --------------------------------------------------------------------------------

static node_entry *entry_in(const page *found, scened_id node) {
    return (node_entry *)found->data + node % ENTRIES_PER_PAGE;
}

node_entry *ledger_node(const workspace *space, scened_id node) {
    const page *found = pages_find(&space->node_entries, node / ENTRIES_PER_PAGE);
    return found && entry_in(found, node)->holders ? entry_in(found, node) : NULL;
}

node_entry *ledger_nearest(const workspace *space, slot node, uint32_t mark) {
    node_storage *nodes = &space->scene->nodes;
    for (; node && node_visit(nodes, node, mark); node = node_parent(nodes, node)) {
        node_entry *entry = ledger_node(space, node_id(nodes, node));
        if (entry)
            return entry;
    }
    return NULL;
}

/// False if memory ran out.
static bool hold_node(memento *self, workspace *space, scened_id node) {
    page *found = pages_obtain(&space->node_entries, node / ENTRIES_PER_PAGE,
                               ENTRIES_PER_PAGE * sizeof(node_entry));
    if (!found)
        return false;
    found->use++;
    entry_in(found, node)->holders++;
    self->nodes[self->node_count++] = node;
    self->size += sizeof(node_entry);
    return true;
}

/// Makes `self` what it would be had it also been given the edits of `other`.
static void stamp_merge(stamp *self, const stamp *other) {
    const stamp *newer = other->latest > self->latest ? other : self;
    uint64_t own = stamp_latest_other(self, newer->writer);
    uint64_t theirs = stamp_latest_other(other, newer->writer);
    *self = (stamp){newer->writer, newer->latest, own > theirs ? own : theirs};
}

/// A write to a node without an entry counts as one to its nearest ancestor that has one. So when
/// an entry ends, that ancestor must take over what it knew, or undoing its creation would lose
/// that work.
static void release_node(workspace *space, scened_id id) {
    page *found = pages_find(&space->node_entries, id / ENTRIES_PER_PAGE);
    node_entry *entry = entry_in(found, id);
    if (--entry->holders == 0) {
        slot node = entry->written.latest ? readable_slot(space->scene, id) : NO_SLOT;
        node_entry *heir = ledger_nearest(space, node, fresh_mark(space));
        if (heir)
            stamp_merge(&heir->written, &entry->written);
        *entry = (node_entry){0};
    }
    if (--found->use == 0)
        pages_remove(&space->node_entries, found);
    if (space->node_entries.count == 0)
        pages_free(&space->node_entries);
}

static int compare_fields(const void *left, const void *right) {
    const field_entry *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return a->field != b->field ? (int)a->field - (int)b->field : strcmp(a->key, b->key);
}

field_entry *ledger_field(const workspace *space, scened_id node, node_field field,
                          const char *key) {
    field_entry wanted = {.node = node, .field = field, .key = key};
    field_entry **found = tfind(&wanted, &space->field_entries, compare_fields);
    return found ? *found : NULL;
}

/// False if memory ran out.
static bool hold_field(memento *self, workspace *space, node_field field, const char *key) {
    size_t size = strlen(key) + 1;
    field_entry *made = malloc(sizeof *made + size);
    if (!made)
        return false;
    *made = (field_entry){.node = self->node, .field = field, .key = memcpy(made + 1, key, size)};
    field_entry **stored = tsearch(made, &space->field_entries, compare_fields);
    if (!stored || *stored != made)
        free(made);
    if (!stored)
        return false;
    (*stored)->holders++;
    self->fields[self->field_count] = *stored;
    self->keys[self->field_count++] = (*stored)->key;
    self->size += 2 * sizeof(field_entry) + size; // With its node in the tree.
    return true;
}

static void release_field(workspace *space, field_entry *entry) {
    if (--entry->holders)
        return;
    tdelete(entry, &space->field_entries, compare_fields);
    free(entry);
}

// ---- Old values --------------------------------------------------------------------------------

/// Keeps only the keys that are written, since the whole object may be far larger.
static bool save_props(memento *self, scened_scene *scene, key_list keys) {
    buffer patch = {0};
    buffer_append_char(&patch, '{');
    for (size_t i = 0; i < keys.count; i++) {
        const char *json = NULL;
        scened_get_prop(scene, self->node, keys.items[i], &json);
        json_write_member(&patch, keys.items[i]);
        buffer_append_text(&patch, json ? json : "null");
    }
    buffer_append_char(&patch, '}');
    const char *text = buffer_text(&patch);
    self->value.part = text ? part_from_texts(&text, 1) : NULL;
    self->size += patch.size;
    buffer_free(&patch);
    return self->value.part;
}

static bool save_subtree(memento *self, scened_scene *scene, slot top) {
    if (!(self->removed = malloc(sizeof *self->removed)))
        return false;
    *self->removed = (scene_image){.content = IMAGE_INSTANCES};
    if (!image_prepare(self->removed, tree_measure(&scene->nodes, top).nodes) ||
        !image_take_subtree(self->removed, scene, top))
        return false;
    self->size += image_size(self->removed);
    return true;
}

/// False if memory ran out.
static bool save_value(memento *self, scened_scene *scene, slot node, key_list keys) {
    const node_storage *nodes = &scene->nodes;
    self->camera = scene->camera;
    self->place = (old_place){.parent = node_parent_id(nodes, node),
                              .after = node_id(nodes, sibling_before(nodes, node)),
                              .before = node_id(nodes, sibling_after(nodes, node)),
                              .order = node_order(nodes, node)};
    switch (first_field(self->what)) {
    case FIELD_PARENT:
    case CHANGE_CAMERA:
    case CHANGE_CREATION:
        return true;
    case CHANGE_REMOVAL:
        return save_subtree(self, scene, node);
    case FIELD_PROPS:
        return save_props(self, scene, keys);
    default:
        self->value = field_keep(nodes, node, self->what);
        self->size += malloc_usable_size(self->value.part);
        return true;
    }
}

static slot child_called(const scened_scene *scene, slot parent, scened_id id) {
    slot node = readable_slot(scene, id);
    return node && node_parent(&scene->nodes, node) == parent ? node : NO_SLOT;
}

/// The child of `parent` to follow. It is never `moving`, which may be one of them.
static slot find_place(const scened_scene *scene, const old_place *old, slot parent, slot moving) {
    const node_storage *nodes = &scene->nodes;
    slot after = child_called(scene, parent, old->after);
    if (after || !old->after)
        return after;
    slot before = child_called(scene, parent, old->before);
    if (before)
        after = sibling_before(nodes, before);
    else
        for (after = last_child(nodes, parent); after && node_order(nodes, after) > old->order;)
            after = sibling_before(nodes, after);
    return after && after == moving ? sibling_before(nodes, after) : after;
}

static scened_status restore_place(const memento *self, scened_scene *scene, slot node) {
    slot parent = readable_slot(scene, self->place.parent);
    slot after = find_place(scene, &self->place, parent, node);
    return self->removed ? image_graft(self->removed, scene, parent, after, true)
                         : tree_move_after(scene, node, parent, after);
}

scened_status memento_restore(const memento *self, scened_scene *scene) {
    assert(scene_is_in_batch(scene));
    slot node = readable_slot(scene, self->node);
    switch (first_field(self->what)) {
    case FIELD_PARENT:
    case CHANGE_REMOVAL:
        return restore_place(self, scene, node);
    case CHANGE_CAMERA:
        return scene_put_camera(scene, self->camera);
    case CHANGE_CREATION:
        return scened_remove(scene, self->node);
    case FIELD_PROPS:
        return scened_merge_props(scene, self->node, part_text(self->value.part, 0));
    case FIELD_BEHAVIORS:
        return behaviors_restore(scene, node, self->value.part, self->keys, self->field_count);
    default:
        return field_restore(scene, node, self->what, &self->value);
    }
}

// ---- Mementos ----------------------------------------------------------------------------------

static bool hold_nodes(memento *self, workspace *space, slot node) {
    const node_storage *nodes = &space->scene->nodes;
    if (self->what == FIELD_BIT(CHANGE_CREATION)) {
        SUBTREE_EACH (each, nodes, node)
            if (!hold_node(self, space, node_id(nodes, each)))
                return false;
        return true;
    }
    bool needs_parent =
        self->place.parent && self->what & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(CHANGE_REMOVAL));
    return (self->what == FIELD_BIT(CHANGE_REMOVAL) || hold_node(self, space, self->node)) &&
           (!needs_parent || hold_node(self, space, self->place.parent));
}

static bool hold_fields(memento *self, workspace *space, key_list keys) {
    for (size_t i = 0; i < keys.count; i++)
        if (!hold_field(self, space, first_field(self->what), keys.items[i]))
            return false;
    FIELDS_EACH (field, self->what & ~(KEYED_FIELDS | WHOLE_NODES))
        if (!hold_field(self, space, field, ""))
            return false;
    return true;
}

scened_status memento_add(workspace *space, slot node, field_set what, key_list keys) {
    scened_scene *scene = space->scene;
    const node_storage *nodes = &scene->nodes;
    size_t node_room = what == FIELD_BIT(CHANGE_CREATION) ? tree_measure(nodes, node).nodes : 2;
    size_t field_room = keys.count ? keys.count : (size_t)__builtin_popcountll(what);
    size_t size = sizeof(memento) + node_room * sizeof(scened_id) + 2 * field_room * sizeof(void *);
    memento *self = malloc(size);
    if (!self)
        return FAIL_MEMORY(&scene->error);
    *self = (memento){
        .earlier = space->current.latest, .node = node_id(nodes, node), .what = what, .size = size};
    self->nodes = (scened_id *)(self + 1);
    self->fields = (field_entry **)(self->nodes + node_room);
    self->keys = (const char **)(self->fields + field_room);
    if (!save_value(self, scene, node, keys) || !hold_nodes(self, space, node) ||
        !hold_fields(self, space, keys)) {
        memento_free(self, space);
        return FAIL_MEMORY(&scene->error);
    }
    space->current.latest = self;
    space->current.size += self->size;
    return SCENED_OK;
}

memento *memento_free(memento *self, workspace *space) {
    memento *earlier = self->earlier;
    while (self->node_count)
        release_node(space, self->nodes[--self->node_count]);
    while (self->field_count)
        release_field(space, self->fields[--self->field_count]);
    if (self->value.part)
        field_release(space->scene, self->what, &self->value);
    if (self->removed)
        image_free(self->removed);
    free(self->removed);
    free(self);
    return earlier;
}

bool memento_is_covered(const memento *self, const editor *writer, uint64_t first) {
    // These depend on what else is in their list at the time, so each must be played back.
    if (self->what & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_BEHAVIORS) | WHOLE_NODES))
        return false;
    for (size_t i = 0; i < self->field_count; i++)
        if (self->fields[i]->written.writer != writer || self->fields[i]->written.latest < first)
            return false;
    return true;
}

static scened_status refuse_field(scened_scene *scene, const field_entry *field) {
    if (field->field == CHANGE_CAMERA)
        return FAIL(&scene->error, SCENED_CONFLICT, "another client has since set the camera");
    const field_row *row = &field_table[field->field];
    const char *quote = FIELD_BIT(field->field) & KEYED_FIELDS ? "\"" : "";
    return FAIL(&scene->error, SCENED_CONFLICT,
                "another client has since written the %s%s%s%.64s%s of node %" PRIu64,
                row->noun ? row->noun : row->name, *quote ? " " : "", quote, field->key, quote,
                field->node);
}

scened_status memento_check(const memento *self, const editor *writer) {
    const workspace *space = writer->space;
    for (size_t i = 0; i < memento_needed_nodes(self); i++)
        if (stamp_latest_other(&ledger_node(space, self->nodes[i])->removed, writer) >
            self->edit_number)
            return FAIL(&space->scene->error, SCENED_CONFLICT,
                        "another client has since removed node %" PRIu64, self->nodes[i]);
    for (size_t i = 0; i < self->field_count; i++)
        if (stamp_latest_other(&self->fields[i]->written, writer) > self->edit_number)
            return refuse_field(space->scene, self->fields[i]);
    return SCENED_OK;
}
