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

// ---- The ledger --------------------------------------------------------------------------------

static node_entry *entry_in(const page *found, scened_id node) {
    return (node_entry *)found->data + node % ENTRIES_PER_PAGE;
}

node_entry *ledger_node(const ledger *self, scened_id node) {
    const page *found = pages_find(&self->nodes, node / ENTRIES_PER_PAGE);
    return found && entry_in(found, node)->holders ? entry_in(found, node) : NULL;
}

/// NULL if memory ran out.
static node_entry *ledger_hold_node(ledger *self, scened_id node) {
    page *found =
        pages_obtain(&self->nodes, node / ENTRIES_PER_PAGE, ENTRIES_PER_PAGE * sizeof(node_entry));
    if (!found)
        return NULL;
    found->use++;
    entry_in(found, node)->holders++;
    return entry_in(found, node);
}

static void ledger_release_node(ledger *self, scened_id node) {
    page *found = pages_find(&self->nodes, node / ENTRIES_PER_PAGE);
    if (--entry_in(found, node)->holders == 0)
        *entry_in(found, node) = (node_entry){0};
    if (--found->use == 0)
        pages_remove(&self->nodes, found);
    if (ledger_is_empty(self))
        pages_free(&self->nodes);
}

static int compare_fields(const void *left, const void *right) {
    const field_entry *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return a->field != b->field ? (int)a->field - (int)b->field : strcmp(a->key, b->key);
}

field_entry *ledger_field(const ledger *self, scened_id node, node_field field, const char *key) {
    field_entry wanted = {.node = node, .field = field, .key = key};
    field_entry **found = tfind(&wanted, &self->fields, compare_fields);
    return found ? *found : NULL;
}

/// NULL if memory ran out.
static field_entry *ledger_hold_field(ledger *self, scened_id node, node_field field,
                                      const char *key) {
    size_t size = strlen(key) + 1;
    field_entry *made = malloc(sizeof *made + size);
    if (!made)
        return NULL;
    *made = (field_entry){.node = node, .field = field, .key = memcpy(made + 1, key, size)};
    field_entry **stored = tsearch(made, &self->fields, compare_fields);
    if (!stored || *stored != made)
        free(made);
    if (!stored)
        return NULL;
    (*stored)->holders++;
    return *stored;
}

static void ledger_release_field(ledger *self, field_entry *entry) {
    if (--entry->holders)
        return;
    tdelete(entry, &self->fields, compare_fields);
    free(entry);
}

// ---- Old values --------------------------------------------------------------------------------

/// Keeps only the keys that are written, since the whole object may be far larger.
static scened_status save_props(memento *self, scened_scene *scene, key_list keys) {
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
    return self->value.part ? SCENED_OK : FAIL_MEMORY(&scene->error);
}

static scened_status save_subtree(memento *self, scened_scene *scene, slot top) {
    if (!(self->removed = malloc(sizeof *self->removed)))
        return FAIL_MEMORY(&scene->error);
    *self->removed = (scene_image){.content = IMAGE_INSTANCES};
    if (!image_prepare(self->removed, tree_measure(&scene->nodes, top).nodes) ||
        !image_take_subtree(self->removed, scene, top))
        return FAIL_MEMORY(&scene->error);
    self->size += image_size(self->removed);
    return SCENED_OK;
}

static scened_status save_value(memento *self, scened_scene *scene, slot node, key_list keys) {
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
        return SCENED_OK;
    case CHANGE_REMOVAL:
        return save_subtree(self, scene, node);
    case FIELD_PROPS:
        return save_props(self, scene, keys);
    default:
        self->value = field_keep(nodes, node, self->what);
        self->size += malloc_usable_size(self->value.part);
        return SCENED_OK;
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

static size_t count_fields(field_set what, key_list keys) {
    if (what & KEYED_FIELDS)
        return keys.count;
    return (size_t)__builtin_popcountll(what &
                                        ~(FIELD_BIT(CHANGE_CREATION) | FIELD_BIT(CHANGE_REMOVAL)));
}

static bool hold_node(memento *self, ledger *entries, scened_id node) {
    if (!ledger_hold_node(entries, node))
        return false;
    self->nodes[self->node_count++] = node;
    self->size += sizeof(node_entry);
    return true;
}

static bool hold_nodes(memento *self, const node_storage *nodes, ledger *entries, slot node) {
    if (self->what == FIELD_BIT(CHANGE_CREATION)) {
        SUBTREE_EACH (each, nodes, node)
            if (!hold_node(self, entries, node_id(nodes, each)))
                return false;
        return true;
    }
    slot parent = self->what & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(CHANGE_REMOVAL))
                      ? node_parent(nodes, node)
                      : NO_SLOT;
    return (self->what == FIELD_BIT(CHANGE_REMOVAL) || hold_node(self, entries, self->node)) &&
           (!parent || hold_node(self, entries, node_id(nodes, parent)));
}

static bool hold_fields(memento *self, ledger *entries, key_list keys, size_t count) {
    for (field_set left = self->what; self->field_count < count; self->field_count++) {
        node_field field = first_field(left);
        const char *key = keys.count ? keys.items[self->field_count] : "";
        field_entry *entry = ledger_hold_field(entries, self->node, field, key);
        if (!entry)
            return false;
        self->fields[self->field_count] = entry;
        self->keys[self->field_count] = entry->key;
        self->size += 2 * sizeof *entry + strlen(key); // With its node in the tree.
        left &= keys.count ? left : ~FIELD_BIT(field);
    }
    return true;
}

scened_status memento_create(scened_scene *scene, ledger *entries, slot node, field_set what,
                             key_list keys, memento **created) {
    const node_storage *nodes = &scene->nodes;
    size_t node_count = what == FIELD_BIT(CHANGE_CREATION) ? tree_measure(nodes, node).nodes : 2;
    size_t field_count = count_fields(what, keys);
    size_t size =
        sizeof(memento) + node_count * sizeof(scened_id) + 2 * field_count * sizeof(void *);
    memento *self = malloc(size);
    if (!self)
        return FAIL_MEMORY(&scene->error);
    *self = (memento){.node = node_id(nodes, node), .what = what, .size = size};
    self->nodes = (scened_id *)(self + 1);
    self->fields = (field_entry **)(self->nodes + node_count);
    self->keys = (const char **)(self->fields + field_count);

    scened_status status = save_value(self, scene, node, keys);
    if (status == SCENED_OK &&
        !(hold_nodes(self, nodes, entries, node) && hold_fields(self, entries, keys, field_count)))
        status = FAIL_MEMORY(&scene->error);
    if (status == SCENED_OK)
        *created = self;
    else
        memento_free(self, scene, entries);
    return status;
}

/// A write to a node without an entry counts as one to its nearest ancestor that has one. So when
/// an entry ends, that ancestor must take over what it knew, or undoing its creation would lose
/// that work.
static void release_node(const scened_scene *scene, ledger *entries, scened_id id) {
    const node_storage *nodes = &scene->nodes;
    const node_entry *ending = ledger_node(entries, id);
    slot node = ending->holders == 1 && ending->written.latest ? readable_slot(scene, id) : NO_SLOT;
    node_entry *heir = NULL;
    while (!heir && node && (node = node_parent(nodes, node)))
        heir = ledger_node(entries, node_id(nodes, node));
    if (heir)
        stamp_merge(&heir->written, &ending->written);
    ledger_release_node(entries, id);
}

memento *memento_free(memento *self, scened_scene *scene, ledger *entries) {
    memento *earlier = self->earlier;
    while (self->node_count)
        release_node(scene, entries, self->nodes[--self->node_count]);
    while (self->field_count)
        ledger_release_field(entries, self->fields[--self->field_count]);
    if (self->value.part)
        field_release(scene, self->what, &self->value);
    if (self->removed)
        image_free(self->removed);
    free(self->removed);
    free(self);
    return earlier;
}

bool memento_is_covered(const memento *self, const void *writer, uint64_t first) {
    // These depend on what else is in their list at the time, so each must be played back.
    if (self->what & (FIELD_BIT(FIELD_PARENT) | FIELD_BIT(FIELD_BEHAVIORS) |
                      FIELD_BIT(CHANGE_CREATION) | FIELD_BIT(CHANGE_REMOVAL)))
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

scened_status memento_check(const memento *self, scened_scene *scene, const ledger *entries,
                            const void *writer) {
    // The rest of a created subtree may go, since it would go anyway.
    size_t needed = self->what == FIELD_BIT(CHANGE_CREATION) ? 1 : self->node_count;
    for (size_t i = 0; i < needed; i++)
        if (stamp_has_other_since(&ledger_node(entries, self->nodes[i])->removed, writer,
                                  self->edit_number))
            return FAIL(&scene->error, SCENED_CONFLICT,
                        "another client has since removed node %" PRIu64, self->nodes[i]);
    for (size_t i = 0; i < self->field_count; i++)
        if (stamp_has_other_since(&self->fields[i]->written, writer, self->edit_number))
            return refuse_field(scene, self->fields[i]);
    return SCENED_OK;
}
