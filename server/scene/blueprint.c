#include "server/scene/blueprint.h"

#include "server/scene/structure.h"
#include "server/scene/transform.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FREED_PER_SLICE = 4096,
    KEPT_FLAGS = NODE_OWN_FIELDS | NODE_DETAIL | NODE_HAS_MATRIX,
};

scened_status blueprint_open(blueprint *self, const scened_scene_options *options,
                             scened_error *error) {
    self->limits = *options;
    self->desk = scene_create_bare(options);
    return self->desk && side_obtain(&self->desk->nodes, ROOT_SLOT) ? SCENED_OK
                                                                    : FAIL_MEMORY(error);
}

static void put_on_desk(blueprint *self, const blueprint_node *node) {
    node_storage *nodes = &self->desk->nodes;
    uint32_t flags = nodes->locals[ROOT_SLOT].flags;
    nodes->locals[ROOT_SLOT] = node->local;
    put_flags(nodes, ROOT_SLOT, ~(uint32_t)KEPT_FLAGS, flags);
    nodes->details[ROOT_SLOT] = node->detail;
    side_record *side = nodes->records[ROOT_SLOT].side;
    for (part_kind kind = 0; side && kind < PART_KINDS; kind++)
        side->parts[kind] = kind == PART_BEHAVIORS ? NULL : node->parts[kind];
}

static void clear_desk(blueprint *self) {
    put_on_desk(self, &(blueprint_node){.local = {.rotation = {0, 0, 0, 1}, .scale = {1, 1, 1}}});
}

bool blueprint_free_some(blueprint *self) {
    if (self->is_showing)
        clear_desk(self);
    self->is_showing = false;
    for (size_t freed = 0; freed < FREED_PER_SLICE && self->nodes.count > 0; freed++) {
        part **parts = self->nodes.items[--self->nodes.count].parts;
        for (part_kind kind = 0; kind < PART_KINDS; kind++)
            if (parts[kind] && --parts[kind]->holders == 0)
                free(parts[kind]);
    }
    if (self->nodes.count > 0)
        return false;
    free(self->nodes.items);
    scened_scene_destroy(self->desk);
    *self = (blueprint){0};
    return true;
}

/// Copies a node to the end of the list, which has room, with its parts but not its behaviors.
static blueprint_node *append(blueprint *self, const node_storage *nodes, slot node,
                              uint32_t depth) {
    blueprint_node *added = &self->nodes.items[self->nodes.count++];
    *added = (blueprint_node){.local = nodes->locals[node], .id = nodes->ids[node], .depth = depth};
    if (has_flag(nodes, node, NODE_DETAIL))
        added->detail = nodes->details[node];
    if (nodes->records[node].side)
        memcpy(added->parts, nodes->records[node].side->parts, sizeof added->parts);
    added->parts[PART_BEHAVIORS] = NULL;
    self->height = depth > self->height ? depth : self->height;
    return added;
}

scened_status blueprint_add(blueprint *self, uint32_t depth, const char *const *behaviors,
                            size_t count, scened_error *error) {
    const scened_scene_options *limits = &self->limits;
    if (self->nodes.count >= limits->max_nodes)
        return FAIL(error, SCENED_LIMIT, "there are more nodes than --max-nodes (%" PRIu32 ")",
                    limits->max_nodes);
    if (depth > limits->max_depth)
        return FAIL(error, SCENED_LIMIT, "it would lie deeper than --max-depth (%" PRIu32 ")",
                    limits->max_depth);
    part *texts = NULL;
    if (!ARRAY_RESERVE(self->nodes, 1) || (count && !(texts = part_from_texts(behaviors, count))))
        return FAIL_MEMORY(error);
    append(self, &self->desk->nodes, ROOT_SLOT, depth)->parts[PART_BEHAVIORS] = texts;
    clear_desk(self);
    return SCENED_OK;
}

// ---- Capturing ---------------------------------------------------------------------------------

size_t blueprint_measure(const scened_scene *scene, scened_id top) {
    if (top == SCENED_ROOT)
        return scene->nodes_in_scene;
    slot first = slot_of(&scene->nodes, top);
    size_t count = 0;
    SUBTREE_EACH (node, &scene->nodes, first)
        count++;
    return count;
}

scened_status blueprint_prepare(blueprint *self, size_t count, scened_error *error) {
    if (!ARRAY_RESERVE(self->nodes, count))
        return FAIL_MEMORY(error);
    // The system backs a page only when it is first written.
    explicit_bzero(self->nodes.items, count * sizeof(blueprint_node));
    return SCENED_OK;
}

static bool have_same_behaviors(const part *a, const part *b) {
    if (part_count(a) != part_count(b))
        return false;
    for (size_t i = 0; i < part_count(a); i++)
        if (attachment_at(a, i)->given != attachment_at(b, i)->given)
            return false;
    return true;
}

static part *behaviors_as_texts(const part *list) {
    size_t count = 2 * part_count(list);
    const char **texts = calloc(count + 1, sizeof *texts);
    if (!texts)
        return NULL;
    for (size_t i = 0; i < count; i += 2) {
        texts[i] = attachment_at(list, i / 2)->running->type->name;
        texts[i + 1] = attachment_at(list, i / 2)->given->json;
    }
    part *made = part_from_texts(texts, count);
    free(texts);
    return made;
}

scened_status blueprint_capture(blueprint *self, const scened_scene *scene, scened_id top,
                                scened_error *error) {
    const node_storage *nodes = &scene->nodes;
    slot first = slot_of(nodes, top);
    // Nodes tend to come in runs with equal behaviors, which then share their texts.
    const part *last_list = NULL;
    part *last_texts = NULL;
    SUBTREE_EACH (node, nodes, first) {
        if (!ARRAY_RESERVE(self->nodes, 1))
            return FAIL_MEMORY(error);
        uint32_t depth = nodes->records[node].depth - nodes->records[first].depth;
        part **parts = append(self, nodes, node, depth)->parts;
        for (part_kind kind = 0; kind < PART_KINDS; kind++)
            if (parts[kind])
                parts[kind]->holders++;
        const part *list = part_of(nodes, node, PART_BEHAVIORS);
        if (!list)
            continue;
        if (last_texts && have_same_behaviors(list, last_list))
            last_texts->holders++;
        else if (!(last_texts = behaviors_as_texts(list)))
            return FAIL_MEMORY(error);
        last_list = list;
        parts[PART_BEHAVIORS] = last_texts;
    }
    return SCENED_OK;
}

// ---- Reading -----------------------------------------------------------------------------------

transform_form blueprint_show(blueprint *self, size_t index) {
    self->is_showing = true;
    put_on_desk(self, &self->nodes.items[index]);
    if (has_flag(&self->desk->nodes, ROOT_SLOT, NODE_HAS_MATRIX))
        return FORM_MATRIX;
    return has_flag(&self->desk->nodes, ROOT_SLOT, NODE_EXACT_EULER) ? FORM_EULER : FORM_QUATERNION;
}

basis blueprint_axes(const blueprint *self) {
    return node_axes(&self->desk->nodes, ROOT_SLOT);
}
