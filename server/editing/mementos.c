// What an undo needs of each write.
//
// A *memento* is one write: a node, a field and its old value. It also holds the entries of the
// ledger that tell whether that value is still safe to put back, and what those said before.
#include "protocol/json_write.h"
#include "server/editing/workspace.h"

#include <malloc.h>

#define WHOLE_NODES (FIELD_BIT(CHANGE_CREATION) | FIELD_BIT(CHANGE_REMOVAL))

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
    field_selection written = {self->what, self->keys, self->field_count};
    TRY(link_restore_overrides(scene, node, written, self->link));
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

// Each of these gives false if memory ran out.

static bool hold_node(memento *self, workspace *space, scened_id node) {
    if (!ledger_hold_node(space, node))
        return false;
    self->nodes[self->node_count++] = node;
    self->size += sizeof(node_entry);
    return true;
}

static bool hold_nodes(memento *self, workspace *space, slot node) {
    const node_storage *nodes = &space->scene->nodes;
    bool is_removal = self->what == FIELD_BIT(CHANGE_REMOVAL);
    bool needs_parent = self->place.parent && (is_removal || self->what == FIELD_BIT(FIELD_PARENT));
    if ((!is_removal && !hold_node(self, space, self->node)) ||
        (needs_parent && !hold_node(self, space, self->place.parent)))
        return false;
    self->needed_count = self->node_count;
    if (!(self->what & WHOLE_NODES))
        return true;
    // What the ledger knows of removed nodes must still be there if they come back.
    SUBTREE_EACH (each, nodes, node) {
        scened_id id = node_id(nodes, each);
        bool is_wanted = is_removal ? ledger_node(space, id) != NULL : each != node;
        if (is_wanted && !hold_node(self, space, id))
            return false;
    }
    return true;
}

static bool hold_field(memento *self, workspace *space, node_field field, const char *key) {
    field_entry *entry = ledger_hold_field(space, self->node, field, key);
    if (!entry)
        return false;
    replaced_stamp *old = &self->fields[self->field_count];
    *old = (replaced_stamp){.entry = entry, .written = entry->written};
    if (FIELD_BIT(field) & TRANSFORM_FIELDS)
        old->placed = ledger_node(space, self->node)->placed[placed_index(field)];
    self->keys[self->field_count++] = entry->key;
    self->size += 2 * sizeof(field_entry) + strlen(key); // With its node in the tree.
    return true;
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
    size_t node_room = what & WHOLE_NODES ? tree_measure(nodes, node).nodes + 1 : 2;
    size_t field_room = keys.count ? keys.count : (size_t)__builtin_popcountll(what);
    size_t size = sizeof(memento) + node_room * sizeof(scened_id) +
                  field_room * (sizeof(replaced_stamp) + sizeof(char *));
    memento *self = malloc(size);
    if (!self)
        return FAIL_MEMORY(&scene->error);
    *self = (memento){.earlier = space->current.latest,
                      .node = node_id(nodes, node),
                      .what = what,
                      .size = size,
                      .name = part_hold(part_of(nodes, node, PART_NAME)),
                      .link = part_hold(part_of(nodes, node, PART_LINK)),
                      .manner = space->prefabs.manner,
                      .edit = space->edit_count};
    self->nodes = (scened_id *)(self + 1);
    self->fields = (replaced_stamp *)(self->nodes + node_room);
    self->keys = (const char **)(self->fields + field_room);
    bool needs_poses = what == FIELD_BIT(FIELD_BEHAVIORS) && !space->current.skips_poses;
    if (!save_value(self, scene, node, keys) || !hold_nodes(self, space, node) ||
        !hold_fields(self, space, keys) ||
        (needs_poses && !(self->poses = poses_take(space, node, keys)))) {
        memento_free(self, space);
        return FAIL_MEMORY(&scene->error);
    }
    self->size += poses_size(self->poses);
    space->current.latest = self;
    space->current.size += self->size;
    return SCENED_OK;
}

memento *memento_free(memento *self, workspace *space) {
    memento *earlier = self->earlier;
    poses_free(self->poses, space);
    while (self->field_count)
        ledger_release_field(space, self->fields[--self->field_count].entry);
    while (self->node_count)
        ledger_release_node(space, self->nodes[--self->node_count]);
    part_release(self->name);
    part_release(self->link);
    if (self->value.part)
        field_release(space->scene, self->what, &self->value);
    if (self->removed)
        image_free(self->removed);
    free(self->removed);
    free(self);
    return earlier;
}

bool memento_is_covered(const memento *self, const editor *writer, uint64_t first) {
    for (size_t i = 0; i < self->field_count; i++) {
        const stamp *old = &self->fields[i].written;
        if (old->author != writer->author || old->latest.edit < first)
            return false;
    }
    return self->field_count > 0;
}
