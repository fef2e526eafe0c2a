#include "server/editing/memento.h"

#include <inttypes.h>
#include <stdlib.h>

static size_t count_fields(aspect what, key_list keys) {
    if (what & (ASPECT_PROPS | ASPECT_BEHAVIORS))
        return keys.count;
    return (size_t)__builtin_popcount(what & ~(unsigned)(ASPECT_CREATION | ASPECT_REMOVAL));
}

static bool watch_node(memento *self, ledger *watches, scened_id node) {
    if (!ledger_watch_node(watches, node))
        return false;
    self->nodes[self->node_count++] = node;
    self->size += sizeof(node_watch);
    return true;
}

static bool watch_nodes(memento *self, const node_storage *nodes, ledger *watches, slot node) {
    if (self->what == ASPECT_CREATION) {
        SUBTREE_EACH (each, nodes, node)
            if (!watch_node(self, watches, nodes->ids[each]))
                return false;
        return true;
    }
    slot parent =
        self->what & (ASPECT_PLACE | ASPECT_REMOVAL) ? nodes->links[node].parent : NO_SLOT;
    return (self->what == ASPECT_REMOVAL || watch_node(self, watches, self->node)) &&
           (!parent || watch_node(self, watches, nodes->ids[parent]));
}

static bool watch_fields(memento *self, ledger *watches, key_list keys, size_t count) {
    for (unsigned left = self->what; self->field_count < count; self->field_count++) {
        aspect field = left & -left;
        const char *key = keys.count ? keys.items[self->field_count] : "";
        field_watch *watch = ledger_watch_field(watches, self->node, field, key);
        if (!watch)
            return false;
        self->fields[self->field_count] = watch;
        self->keys[self->field_count] = watch->key;
        self->size += 2 * sizeof *watch + strlen(key); // With its node in the tree.
        left &= keys.count ? left : ~field;
    }
    return true;
}

scened_status memento_create(scened_scene *scene, ledger *watches, slot node, aspect what,
                             key_list keys, memento **created) {
    const node_storage *nodes = &scene->nodes;
    size_t node_count = what == ASPECT_CREATION ? structure_measure(nodes, node).nodes : 2;
    size_t field_count = count_fields(what, keys);
    size_t size =
        sizeof(memento) + node_count * sizeof(scened_id) + 2 * field_count * sizeof(void *);
    memento *self = malloc(size);
    if (!self)
        return FAIL_MEMORY(&scene->error);
    *self = (memento){.node = nodes->ids[node], .what = what, .size = size};
    self->nodes = (scened_id *)(self + 1);
    self->fields = (field_watch **)(self->nodes + node_count);
    self->keys = (const char **)(self->fields + field_count);

    scened_status status = value_save(&self->old, scene, node, what, keys, &self->size);
    if (status == SCENED_OK && !(watch_nodes(self, nodes, watches, node) &&
                                 watch_fields(self, watches, keys, field_count)))
        status = FAIL_MEMORY(&scene->error);
    if (status == SCENED_OK)
        *created = self;
    else
        memento_free(self, scene, watches);
    return status;
}

/// A write to a node without a watch counts as one to its nearest watched ancestor. So when a watch
/// ends, that ancestor must take over what it knew, or undoing its creation would lose that work.
static void release_node(const scened_scene *scene, ledger *watches, scened_id id) {
    const node_storage *nodes = &scene->nodes;
    const node_watch *ending = ledger_node(watches, id);
    slot node = ending->holders == 1 && ending->written.latest ? readable_slot(scene, id) : NO_SLOT;
    node_watch *heir = NULL;
    while (!heir && node && (node = nodes->links[node].parent))
        heir = ledger_node(watches, nodes->ids[node]);
    if (heir)
        stamp_merge(&heir->written, &ending->written);
    ledger_release_node(watches, id);
}

memento *memento_free(memento *self, scened_scene *scene, ledger *watches) {
    memento *earlier = self->earlier;
    while (self->node_count)
        release_node(scene, watches, self->nodes[--self->node_count]);
    while (self->field_count)
        ledger_release_field(watches, self->fields[--self->field_count]);
    value_free(&self->old, scene, self->what);
    free(self);
    return earlier;
}

bool memento_is_covered(const memento *self, const void *writer, uint64_t first) {
    // These depend on what else is in their list at the time, so each must be played back.
    if (self->what & (ASPECT_PLACE | ASPECT_BEHAVIORS | ASPECT_CREATION | ASPECT_REMOVAL))
        return false;
    for (size_t i = 0; i < self->field_count; i++)
        if (self->fields[i]->written.writer != writer || self->fields[i]->written.latest < first)
            return false;
    return true;
}

static scened_status refuse_field(scened_scene *scene, const field_watch *field) {
    if (field->field == ASPECT_CAMERA)
        return FAIL(&scene->error, SCENED_CONFLICT, "another client has since set the camera");
    const char *quote = field->field & (ASPECT_PROPS | ASPECT_BEHAVIORS) ? "\"" : "";
    return FAIL(&scene->error, SCENED_CONFLICT,
                "another client has since written the %s%s%s%.64s%s of node %" PRIu64,
                aspect_name(field->field), *quote ? " " : "", quote, field->key, quote,
                field->node);
}

scened_status memento_check(const memento *self, scened_scene *scene, const ledger *watches,
                            const void *writer) {
    // The rest of a created subtree may go, since it would go anyway.
    size_t needed = self->what == ASPECT_CREATION ? 1 : self->node_count;
    for (size_t i = 0; i < needed; i++)
        if (stamp_has_other_since(&ledger_node(watches, self->nodes[i])->removed, writer,
                                  self->edit_number))
            return FAIL(&scene->error, SCENED_CONFLICT,
                        "another client has since removed node %" PRIu64, self->nodes[i]);
    for (size_t i = 0; i < self->field_count; i++)
        if (stamp_has_other_since(&self->fields[i]->written, writer, self->edit_number))
            return refuse_field(scene, self->fields[i]);
    return SCENED_OK;
}
