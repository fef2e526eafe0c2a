// The poses that a behavior is about to disturb.
//
// A behavior declares none of its writes, so no memento knows where a crate stood before it fell.
// The memento of a write to `behaviors` therefore keeps the pose of each node that those can move.
// Playing it back puts back each position, rotation and scale that no client has written since,
// and gives a body that it moves the motion that it had there.
//
// That takes back only what behaviors did. Like them, it raises no revision and signs nothing in
// the ledger, so it is no obstacle to another client's undo.
#include "server/editing/workspace.h"
#include "server/scene/behaviors.h"

#define AXES (FIELD_BIT(FIELD_ROTATION) | FIELD_BIT(FIELD_SCALE))

typedef struct kept_pose {
    scened_id node, parent;
    uint64_t placed[PLACED_COUNT]; ///< As its entry in the ledger had them. It holds that entry.
    field_value value;
    node_motion motion;
    bool has_motion;
} kept_pose;

typedef struct due_motion {
    scened_id node;
    node_motion motion;
} due_motion;

struct pose_list {
    size_t count;
    kept_pose items[];
};

bool poses_reach_descendants(const scened_scene *scene, key_list behaviors) {
    for (size_t i = 0; i < behaviors.count; i++) {
        const behavior_type *type = registry_find(scene, behaviors.items[i], false);
        if (!type || !type->moves_only_its_node)
            return true;
    }
    return false;
}

pose_list *poses_take(workspace *space, slot top, key_list behaviors) {
    const node_storage *nodes = &space->scene->nodes;
    size_t count =
        poses_reach_descendants(space->scene, behaviors) ? tree_measure(nodes, top).nodes : 1;
    pose_list *self = malloc(sizeof *self + count * sizeof(kept_pose));
    if (!self)
        return NULL;
    self->count = 0;
    SUBTREE_EACH (node, nodes, top) {
        const node_entry *entry = ledger_hold_node(space, node_id(nodes, node));
        if (!entry) {
            poses_free(self, space);
            return NULL;
        }
        kept_pose *kept = &self->items[self->count++];
        *kept = (kept_pose){.node = node_id(nodes, node),
                            .parent = node_parent_id(nodes, node),
                            .value = field_keep(nodes, node, TRANSFORM_FIELDS)};
        memcpy(kept->placed, entry->placed, sizeof kept->placed);
        kept->has_motion = space->scene->simulation.self &&
                           space->scene->simulation.get_motion(space->scene->simulation.self,
                                                               kept->node, &kept->motion);
        if (self->count == count)
            break;
    }
    return self;
}

size_t poses_size(const pose_list *self) {
    return self ? self->count * (sizeof(kept_pose) + sizeof(node_entry)) : 0;
}

void poses_free(pose_list *self, workspace *space) {
    for (size_t i = self ? self->count : 0; i-- > 0;) {
        field_release(space->scene, TRANSFORM_FIELDS, &self->items[i].value);
        ledger_release_node(space, self->items[i].node);
    }
    free(self);
}

/// What behaviors have changed of a pose, and clients have left alone.
static field_set disturbed_fields(const workspace *space, const kept_pose *kept, slot node) {
    const node_storage *nodes = &space->scene->nodes;
    field_set changed = transform_differences(nodes, node, &kept->value), edited = 0;
    const node_entry *entry = ledger_node(space, kept->node);
    FIELDS_EACH (field, TRANSFORM_FIELDS)
        if (entry->placed[placed_index(field)] != kept->placed[placed_index(field)])
            edited |= FIELD_BIT(field);
    // A matrix holds both, so the two go back together or not at all.
    if (has_flag(nodes, node, NODE_HAS_MATRIX) || kept->value.part) {
        changed |= changed & AXES ? AXES : 0;
        edited |= edited & AXES ? AXES : 0;
    }
    return changed & ~edited;
}

static scened_status owe_motion(workspace *space, scened_id node, node_motion motion) {
    if (!ARRAY_PUSH(space->current.motions, (due_motion){node, motion}))
        return FAIL_MEMORY(&space->scene->error);
    return SCENED_OK;
}

scened_status poses_stop(workspace *space, scened_id node) {
    return space->scene->simulation.self ? owe_motion(space, node, (node_motion){0}) : SCENED_OK;
}

void poses_give_motions(workspace *space) {
    scened_scene *scene = space->scene;
    for (size_t i = 0; i < space->current.motions.count; i++) {
        const due_motion *due = &space->current.motions.items[i];
        if (scened_exists(scene, due->node))
            scene->simulation.set_motion(scene->simulation.self, due->node, due->motion);
    }
    space->current.motions.count = 0;
}

scened_status poses_restore(const pose_list *self, const editor *author) {
    workspace *space = author->space;
    scened_scene *scene = space->scene;
    uint32_t mark = fresh_mark(space);
    for (size_t i = 0; i < self->count; i++) {
        const kept_pose *kept = &self->items[i];
        slot node = readable_slot(scene, kept->node);
        // A local pose means nothing under another parent.
        if (!node || node_parent_id(&scene->nodes, node) != kept->parent)
            continue;
        field_set what = disturbed_fields(space, kept, node);
        if (!what)
            continue;
        TRY(locks_check_above(author, node, mark));
        TRY(field_restore(scene, node, what, &kept->value));
        if (kept->has_motion)
            TRY(owe_motion(space, kept->node, kept->motion));
    }
    return SCENED_OK;
}
