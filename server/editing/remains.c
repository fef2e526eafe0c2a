#include "server/editing/remains.h"

#include "server/scene/unsaved.h"

#include <malloc.h>

typedef struct kept_node {
    scened_id id;
    uint64_t revision;
    uint32_t level; ///< Below the top.
    local_transform local;
    rotation_detail detail;
    part *parts[PART_KINDS];
} kept_node;

struct remains {
    subtree_size size;
    kept_node nodes[]; ///< Depth first.
};

part *part_keep(part *value, size_t *size) {
    if (value) {
        value->holders++;
        *size += malloc_usable_size(value);
    }
    return value;
}

remains *remains_capture(const scened_scene *scene, slot top, size_t *size) {
    const node_storage *nodes = &scene->nodes;
    subtree_size measured = structure_measure(nodes, top);
    size_t own_size = sizeof(remains) + measured.nodes * sizeof(kept_node);
    remains *self = malloc(own_size);
    if (!self)
        return NULL;
    *size += own_size;
    self->size = measured;
    kept_node *kept = self->nodes;
    SUBTREE_EACH (node, nodes, top) {
        *kept = (kept_node){
            .id = nodes->ids[node],
            .revision = nodes->revisions[node],
            .level = nodes->records[node].depth - nodes->records[top].depth,
            .local = nodes->locals[node],
        };
        if (has_flag(nodes, node, NODE_DETAIL))
            kept->detail = nodes->details[node];
        for (part_kind kind = 0; kind < PART_KINDS; kind++)
            kept->parts[kind] = part_keep(part_of(nodes, node, kind), size);
        kept++;
    }
    return self;
}

void remains_free(remains *self, scened_scene *scene) {
    for (size_t i = 0; self && i < self->size.nodes; i++)
        for (part_kind kind = 0; kind < PART_KINDS; kind++)
            structure_release_part(scene, kind, self->nodes[i].parts[kind]);
    free(self);
}

void remains_hasten_state(scened_scene *scene, slot node) {
    unsaved *pending = scene->nodes.unsaved;
    if (pending) {
        id_set_add(&pending->stirred, scene->nodes.ids[node]);
        pending->has_callback_edits = true;
    }
}

static scened_status revive_node(const kept_node *kept, scened_scene *scene, slot parent,
                                 slot after, slot *revived) {
    node_storage *nodes = &scene->nodes;
    TRY(structure_create_as(scene, kept->id, revived));
    slot node = *revived;
    storage_set_own(nodes, node, &kept->local, &kept->detail);
    nodes->revisions[node] = kept->revision;
    if (kept->level == 0)
        journal_save(scene, node, UNDO_ADD);
    structure_link(scene, node, parent, after);
    for (part_kind kind = 0; kind < PART_KINDS; kind++) {
        if (!kept->parts[kind])
            continue;
        if (!side_obtain(nodes, node))
            return FAIL_MEMORY(&scene->error);
        kept->parts[kind]->holders++;
        structure_swap_part(scene, node, kind, kept->parts[kind]);
    }
    if (kept->parts[PART_BEHAVIORS])
        remains_hasten_state(scene, node);
    return SCENED_OK;
}

scened_status remains_revive(const remains *self, scened_scene *scene, slot parent, slot after) {
    const node_storage *nodes = &scene->nodes;
    TRY(structure_check_depth(scene, parent, self->size.height));
    TRY(structure_check_count(scene, self->size.nodes));
    TRY(journal_reserve(scene, 1));
    TRY(lifecycle_reserve(scene, self->size.instances));
    slot top;
    TRY(revive_node(&self->nodes[0], scene, parent, after, &top));
    slot last = top;
    for (size_t i = 1; i < self->size.nodes; i++) {
        while (nodes->records[last].depth - nodes->records[top].depth >= self->nodes[i].level)
            last = nodes->links[last].parent;
        TRY(revive_node(&self->nodes[i], scene, last, last_child(nodes, last), &last));
    }
    if (self->size.instances)
        lifecycle_note_subtree(scene, top, false);
    return SCENED_OK;
}
