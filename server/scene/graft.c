#include "server/scene/graft.h"

#include "server/scene/siblings.h"
#include "server/scene/structure.h"

#include <stdlib.h>

enum {
    NODES_PER_SLICE = 1024,
    PARAMETER_BYTES_PER_NODE = 16, ///< Parsing this many takes as long as building a node.
};

scened_status graft_begin(graft *self, scened_scene *scene, blueprint *plan) {
    size_t count = plan->nodes.count;
    TRY(structure_check_count(scene, count));
    *self = (graft){.scene = scene, .plan = plan, .top_id = scene->next_id, .reserved = count};
    self->keeps_ids = plan->next_id && scene->next_id == SCENED_ROOT + 1;
    // A store's spare ids count from the next one, however far that jumps.
    if (self->keeps_ids && scene->nodes.unsaved)
        scene->nodes.unsaved->id_limit += plan->next_id - scene->next_id;
    scene->next_id = self->keeps_ids ? plan->next_id : scene->next_id + count;
    scene->nodes_alive += count;
    scene->sweep.holds++;
    return SCENED_OK;
}

static scened_status give_parts(graft *self, slot node, part **parts, size_t *work) {
    scened_scene *scene = self->scene;
    for (part_kind kind = 0; kind < PART_KINDS; kind++) {
        part *value = parts[kind];
        if (!value)
            continue;
        if (!side_obtain(&scene->nodes, node))
            return FAIL_MEMORY(&scene->error);
        if (kind == PART_BEHAVIORS) {
            for (size_t i = 1; i < value->count; i += 2)
                *work += 1 + strlen(part_text(value, i)) / PARAMETER_BYTES_PER_NODE;
            TRY(attachments_from_texts(scene, parts[kind], scene->nodes.ids[node], &value));
            self->instances += value->count;
        } else {
            parts[kind] = NULL;
        }
        structure_swap_part(scene, node, kind, value);
    }
    return SCENED_OK;
}

static scened_status build_node(graft *self, blueprint_node *planned, size_t *work) {
    node_storage *nodes = &self->scene->nodes;
    if (!ARRAY_RESERVE(self->tops, 1))
        return FAIL_MEMORY(&self->scene->error);
    if (!self->keeps_ids)
        planned->id = self->top_id + self->built;
    slot node = storage_allocate_unlisted(nodes, planned->id);
    if (!node)
        return FAIL_MEMORY(&self->scene->error);
    storage_set_own(nodes, node, &planned->local, &planned->detail);
    nodes->records[node].depth = planned->depth;
    if (planned->depth > 0) {
        slot parent = self->last;
        while (nodes->records[parent].depth >= planned->depth)
            parent = nodes->links[parent].parent;
        siblings_link(nodes, node, parent, last_child(nodes, parent));
        self->scene->sweep.scattered += node != self->last + 1;
    } else {
        self->tops.items[self->tops.count++] = node;
    }
    self->last = node;
    return give_parts(self, node, planned->parts, work);
}

scened_status graft_build_some(graft *self) {
    for (size_t work = 0; work < NODES_PER_SLICE && !graft_is_built(self); work++, self->built++)
        TRY(build_node(self, &self->plan->nodes.items[self->built], &work));
    return SCENED_OK;
}

/// Lets ids lead to the nodes. If memory runs out, none does.
static scened_status list_nodes(graft *self, slot top) {
    node_storage *nodes = &self->scene->nodes;
    SUBTREE_EACH (node, nodes, top) {
        mark_unsaved(nodes, node);
        if (id_map_set(&nodes->slots_by_id, nodes->ids[node], node))
            continue;
        for (size_t i = 0; i < self->built; i++)
            id_map_remove(&nodes->slots_by_id, self->plan->nodes.items[i].id);
        return FAIL_MEMORY(&self->scene->error);
    }
    return SCENED_OK;
}

static void end(graft *self) {
    self->scene->sweep.holds--;
    self->scene = NULL;
    free(self->tops.items);
    self->tops.items = NULL;
}

scened_status graft_attach(graft *self, scened_id parent, size_t detached) {
    scened_scene *scene = self->scene;
    const slot *tops = self->tops.items;
    size_t attached = self->tops.count - detached;
    slot under;
    TRY(find_to_edit(scene, parent, &under));
    if (detached == 0 && attached > 0)
        TRY(structure_check_depth(scene, under, self->plan->height));
    for (size_t i = 0; detached > 0 && i < attached; i++)
        TRY(structure_check_depth(scene, under, structure_measure(&scene->nodes, tops[i]).height));
    TRY(journal_reserve(scene, self->tops.count));
    TRY(lifecycle_reserve(scene, self->instances));
    for (size_t i = 0; i < self->tops.count; i++)
        TRY(list_nodes(self, tops[i]));
    for (size_t i = 0; i < self->tops.count; i++) {
        journal_save(scene, tops[i], UNDO_ADD);
        slot above = i < attached ? under : NO_SLOT;
        structure_link(scene, tops[i], above, last_child(&scene->nodes, above));
        mark_dirty(&scene->nodes, tops[i]);
        if (self->instances)
            lifecycle_note_subtree(scene, tops[i], false);
    }
    end(self);
    return lifecycle_settle(scene);
}

bool graft_clear_some(graft *self) {
    scened_scene *scene = self->scene;
    if (!scene)
        return true;
    node_storage *nodes = &scene->nodes;
    scene->nodes_alive -= self->reserved;
    self->reserved = 0;
    // Nobody has seen its ids, so a second try can keep them too.
    if (self->keeps_ids && scene->next_id == self->plan->next_id)
        scene->next_id = SCENED_ROOT + 1;
    self->keeps_ids = false;
    // Last first, so that the slots come off the free list in their old order.
    for (size_t work = 0; work < NODES_PER_SLICE && self->last; work++) {
        slot leaf = self->last;
        while (nodes->links[leaf].first_child)
            leaf = last_child(nodes, leaf);
        self->last = nodes->links[leaf].parent;
        if (self->last)
            siblings_unlink(nodes, leaf);
        else if (--self->tops.count > 0)
            self->last = self->tops.items[self->tops.count - 1];
        structure_free_side(scene, leaf);
        storage_release(nodes, leaf);
    }
    if (!self->last)
        end(self);
    return !self->scene;
}
