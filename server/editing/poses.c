// The poses that a behavior is about to disturb.
//
// A behavior declares none of its writes, so no memento knows where a crate stood before it fell.
// The memento of a write to `behaviors` therefore keeps the pose of each node that those can move.
// Playing it back puts back each position, rotation and scale that no client has written since.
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
} kept_pose;

struct pose_list {
    size_t count;
    kept_pose items[];
};

static bool can_move_descendants(const scened_scene *scene, key_list names) {
    for (size_t i = 0; i < names.count; i++) {
        const behavior_type *type = registry_find(scene, names.items[i], false);
        if (!type || !type->moves_only_its_node)
            return true;
    }
    return false;
}

pose_list *poses_take(workspace *space, slot top, key_list behaviors) {
    const node_storage *nodes = &space->scene->nodes;
    size_t count =
        can_move_descendants(space->scene, behaviors) ? tree_measure(nodes, top).nodes : 1;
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

static bool differ(const void *a, const void *b, size_t size) {
    return memcmp(a, b, size) != 0;
}

/// A turn may be too small for the floats, and still change the angles that are read back.
static bool has_other_detail(const node_storage *nodes, slot node, const field_value *old) {
    uint32_t form = nodes->locals[node].flags & NODE_DETAIL;
    return form != (old->local.flags & NODE_DETAIL) ||
           (form && differ(&nodes->details[node], &old->detail, sizeof old->detail));
}

/// What behaviors have changed of a pose, and clients have left alone.
static field_set disturbed_fields(const workspace *space, const kept_pose *kept, slot node) {
    const node_storage *nodes = &space->scene->nodes;
    const local_transform *now = &nodes->locals[node], *old = &kept->value.local;
    const part *matrix = part_of(nodes, node, PART_MATRIX);
    field_set changed = matrix != kept->value.part ? AXES : 0, edited = 0;
    if (differ(now->position, old->position, sizeof now->position))
        changed |= FIELD_BIT(FIELD_POSITION);
    if (differ(now->rotation, old->rotation, sizeof now->rotation) || has_other_detail(nodes, node, &kept->value))
        changed |= FIELD_BIT(FIELD_ROTATION);
    if (differ(now->scale, old->scale, sizeof now->scale))
        changed |= FIELD_BIT(FIELD_SCALE);
    const node_entry *entry = ledger_node(space, kept->node);
    FIELDS_EACH (field, TRANSFORM_FIELDS)
        if (entry->placed[placed_index(field)] != kept->placed[placed_index(field)])
            edited |= FIELD_BIT(field);
    // A matrix holds both, so the two go back together or not at all.
    if (matrix || kept->value.part) {
        changed |= changed & AXES ? AXES : 0;
        edited |= edited & AXES ? AXES : 0;
    }
    return changed & ~edited;
}

scened_status poses_restore(const pose_list *self, const editor *author) {
    const workspace *space = author->space;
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
    }
    return SCENED_OK;
}
