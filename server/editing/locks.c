// The locks of one scene. The nearest lock at or above a node decides who may edit it.
//
// Locks are few and subtrees may be huge, so a check climbs from the node or from the locks, and
// marks its way so that no ancestor is climbed twice.
#include "server/editing/workspace.h"

const lock *locks_find(const workspace *space, scened_id node) {
    uint32_t place = id_map_get(&space->lock_places, node);
    return place ? &space->locks.items[place - 1] : NULL;
}

static bool has_rivals(const editor *self) {
    return self->space->locks.count > self->lock_count && !self->space->current.is_trial;
}

static scened_status refuse(scened_scene *scene, const lock *found, slot node,
                            const char *relation) {
    scened_id id = node_id(&scene->nodes, node);
    mention locked = mention_node(scene, found->node), holder = mention_editor(found->holder);
    if (id == found->node)
        return FAIL(&scene->error, SCENED_CONFLICT, "%s is locked by %s", locked.text, holder.text);
    return FAIL(&scene->error, SCENED_CONFLICT, "%s %s %s, which is locked by %s",
                mention_node(scene, id).text, relation, locked.text, holder.text);
}

scened_status locks_check_above(const editor *self, slot node, uint32_t mark) {
    if (!has_rivals(self))
        return SCENED_OK;
    node_storage *nodes = &self->space->scene->nodes;
    for (slot at = node; at && node_visit(nodes, at, mark); at = node_parent(nodes, at)) {
        const lock *found = locks_find(self->space, node_id(nodes, at));
        if (found && found->holder != self)
            return refuse(self->space->scene, found, node, "is inside");
    }
    return SCENED_OK;
}

scened_status editor_check_locks(const editor *self, scened_id node) {
    if (!has_rivals(self))
        return SCENED_OK;
    return locks_check_above(self, slot_of(&self->space->scene->nodes, node),
                             fresh_mark(self->space));
}

bool locks_cover(const workspace *space, slot node) {
    const node_storage *nodes = &space->scene->nodes;
    while (node && !locks_find(space, node_id(nodes, node)))
        node = node_parent(nodes, node);
    return node != NO_SLOT;
}

/// Climbs from each lock, which is the quicker way if the subtree is large.
static scened_status check_by_climbing(const editor *self, slot top) {
    scened_scene *scene = self->space->scene;
    uint32_t mark = fresh_mark(self->space);
    assert(self->space->locks.items);
    for (size_t i = 0; i < self->space->locks.count; i++) {
        const lock *each = &self->space->locks.items[i];
        slot at = each->holder == self ? NO_SLOT : readable_slot(scene, each->node);
        for (; at && node_visit(&scene->nodes, at, mark); at = node_parent(&scene->nodes, at))
            if (at == top)
                return refuse(scene, each, top, "contains");
    }
    return SCENED_OK;
}

scened_status locks_check_below(const editor *self, slot top) {
    if (!has_rivals(self))
        return SCENED_OK;
    const workspace *space = self->space;
    size_t visited = 0;
    SUBTREE_EACH (node, &space->scene->nodes, top) {
        const lock *found = locks_find(space, node_id(&space->scene->nodes, node));
        if (found && found->holder != self)
            return refuse(space->scene, found, top, "contains");
        if (++visited > space->locks.count)
            return check_by_climbing(self, top);
    }
    return SCENED_OK;
}

scened_status locks_take(editor *self, scened_id node) {
    workspace *space = self->space;
    slot at;
    TRY(find_to_edit(space->scene, node, &at));
    TRY(editor_check_locks(self, node));
    if (locks_find(space, node))
        return SCENED_OK;
    TRY(locks_check_below(self, at));
    if (self->lock_count == MAX_LOCKS_EACH)
        workspace_prune_locks(space);
    if (self->lock_count == MAX_LOCKS_EACH)
        return FAIL(&space->scene->error, SCENED_LIMIT,
                    "a connection can hold %d locks; lock a common ancestor instead",
                    MAX_LOCKS_EACH);
    if (!ARRAY_RESERVE(space->locks, 1) ||
        !id_map_set(&space->lock_places, node, (uint32_t)space->locks.count + 1))
        return FAIL_MEMORY(&space->scene->error);
    space->locks.items[space->locks.count++] = (lock){node, self};
    self->lock_count++;
    space->on_lock(self->owner, node, true, NULL);
    return SCENED_OK;
}

void locks_release(workspace *space, scened_id node, const editor *by) {
    uint32_t place = id_map_get(&space->lock_places, node);
    if (!place)
        return;
    lock released = space->locks.items[place - 1], last = space->locks.items[--space->locks.count];
    space->locks.items[place - 1] = last;
    id_map_set(&space->lock_places, last.node, place);
    id_map_remove(&space->lock_places, node);
    released.holder->lock_count--;
    space->on_lock(released.holder->owner, node, false,
                   by && by != released.holder ? by->owner : NULL);
}

void locks_release_all(editor *self) {
    workspace *space = self->space;
    for (size_t i = space->locks.count; i-- > 0 && self->lock_count > 0;)
        if (space->locks.items[i].holder == self)
            locks_release(space, space->locks.items[i].node, NULL);
}

void workspace_prune_locks(workspace *space) {
    for (size_t i = space->locks.count; space->locks.items && i-- > 0;)
        if (!scened_exists(space->scene, space->locks.items[i].node))
            locks_release(space, space->locks.items[i].node, NULL);
}
