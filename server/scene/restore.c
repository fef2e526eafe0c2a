#include "server/scene/restore.h"

#include "server/scene/dormant.h"
#include "server/scene/inherit.h"
#include "server/scene/saved_state.h"
#include "server/scene/siblings.h"
#include "server/scene/structure.h"

#include <inttypes.h>
#include <stdlib.h>

#define REFUSE(scene, ...) FAIL(&(scene)->error, SCENED_INVALID_ARGUMENT, __VA_ARGS__)

restoration restore_begin(scened_scene *scene, scened_id next_id) {
    scene->next_id = next_id;
    scene->is_calling = true; // Holds lifecycle callbacks back.
    return (restoration){.scene = scene};
}

void restore_end(restoration *self) {
    self->scene->is_calling = false;
    free(self->places.items);
}

static scened_status put_pose(scened_scene *scene, slot node, const node_pose *pose) {
    node_storage *nodes = &scene->nodes;
    uint32_t flags = nodes->locals[node].flags;
    nodes->locals[node] = pose->local;
    put_flags(nodes, node, ~(uint32_t)NODE_DETAIL, flags);
    if (pose->local.flags & NODE_DETAIL)
        nodes->details[node] = pose->detail;
    mark_dirty(nodes, node);
    if (!(pose->local.flags & NODE_HAS_MATRIX))
        return SCENED_OK;
    return structure_set_part(scene, node, PART_MATRIX,
                              part_create(&pose->matrix, sizeof pose->matrix, 1));
}

scened_status restore_node(restoration *self, scened_id id, scened_id parent, int64_t order,
                           const node_pose *pose) {
    scened_scene *scene = self->scene;
    self->has_root |= id == SCENED_ROOT;
    if (id == SCENED_ROOT)
        return parent ? REFUSE(scene, "the root has a parent") : put_pose(scene, ROOT_SLOT, pose);
    if (id == SCENED_NO_NODE || id >= scene->next_id || slot_of(&scene->nodes, id))
        return REFUSE(scene, "its id was never given out, or is there twice");
    if (order < -ORDER_LIMIT || order > ORDER_LIMIT)
        return REFUSE(scene, "its place is out of range");
    if (scene->nodes_alive >= scene->options.max_nodes)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "there are more nodes than --max-nodes (%" PRIu32 ")",
                    scene->options.max_nodes);
    slot node = storage_allocate(&scene->nodes, id);
    if (!node || !ARRAY_PUSH(self->places, (node_place){parent, order, node}))
        return FAIL_MEMORY(&scene->error);
    scene->nodes_alive++;
    return put_pose(scene, node, pose);
}

void restore_revision(restoration *self, scened_id id, uint64_t revision) {
    node_storage *nodes = &self->scene->nodes;
    nodes->revisions[slot_of(nodes, id)] = revision;
}

scened_status restore_behavior(restoration *self, scened_id id, const char *name,
                               const char *parameters, bool is_ready, const char *state) {
    scened_scene *scene = self->scene;
    slot node = slot_of(&scene->nodes, id);
    scened_status status = scened_attach_behavior(scene, id, name, parameters);
    if (status != SCENED_OK && status != SCENED_LIMIT)
        status = dormant_attach(scene, node, name, parameters);
    TRY(status);
    const part *list = part_of(&scene->nodes, node, PART_BEHAVIORS);
    instance *running = attachment_at(list, list->count - 1)->running;
    running->is_ready = is_ready;
    return state ? saved_state_put(scene, running, state) : SCENED_OK;
}

// ---- Linking -----------------------------------------------------------------------------------

static int compare_places(const void *left, const void *right) {
    const node_place *a = left, *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static scened_status link_last(scened_scene *scene, const node_place *place) {
    node_storage *nodes = &scene->nodes;
    slot parent = slot_of(nodes, place->parent), before = last_child(nodes, parent);
    if (place->parent && !parent)
        return REFUSE(scene, "the parent of node %" PRIu64 " is missing", nodes->ids[place->node]);
    if (before && nodes->records[before].order == place->order)
        return REFUSE(scene, "nodes %" PRIu64 " and %" PRIu64 " have the same place",
                      nodes->ids[before], nodes->ids[place->node]);
    nodes->records[place->node].order = place->order;
    siblings_link(nodes, place->node, parent, before);
    names_add(&scene->names, nodes, place->node);
    return SCENED_OK;
}

/// Works out what a tree inherits, and adds its nodes to `count`.
static scened_status finish_tree(scened_scene *scene, slot top, size_t *count) {
    node_storage *nodes = &scene->nodes;
    inherit_refresh(nodes, top);
    slot last = NO_SLOT;
    SUBTREE_EACH (node, nodes, top) {
        if (nodes->records[node].depth > scene->options.max_depth)
            return FAIL(&scene->error, SCENED_LIMIT,
                        "node %" PRIu64 " lies deeper than --max-depth (%" PRIu32 ")",
                        nodes->ids[node], scene->options.max_depth);
        scene->sweep.scattered += top == ROOT_SLOT && node != last + 1;
        last = node;
        ++*count;
    }
    return SCENED_OK;
}

scened_status restore_link(restoration *self) {
    scened_scene *scene = self->scene;
    if (!self->has_root)
        return REFUSE(scene, "the root is missing");
    if (self->places.count > 0)
        qsort(self->places.items, self->places.count, sizeof(node_place), compare_places);
    size_t named = 0;
    for (slot node = ROOT_SLOT; node < scene->nodes.slot_count; node++)
        named += part_of(&scene->nodes, node, PART_NAME) != NULL;
    names_reserve(&scene->names, named);
    for (size_t i = 0; i < self->places.count; i++)
        TRY(link_last(scene, &self->places.items[i]));

    size_t reached = 0;
    TRY(finish_tree(scene, ROOT_SLOT, &reached));
    scene->nodes_in_scene = reached;
    CHILD_EACH (top, &scene->nodes, NO_SLOT)
        TRY(finish_tree(scene, top, &reached));
    if (reached != scene->nodes_alive)
        return REFUSE(scene, "some nodes are their own ancestors");
    return SCENED_OK;
}
