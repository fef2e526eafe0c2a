// The locks of one scene. The nearest lock at or above a node decides who may edit it.
//
// Locks are few and subtrees may be huge, so a check climbs from the node or from the locks, and
// marks its way so that no ancestor is climbed twice.
#include "server/editing/workspace.h"

#include <inttypes.h>

void locks_free(lock_table *self) {
    free(self->held.items);
    id_map_free(&self->place_of);
}

const lock *locks_find(const lock_table *self, scened_id node) {
    uint32_t place = id_map_get(&self->place_of, node);
    return place ? &self->held.items[place - 1] : NULL;
}

static scened_status refuse(lock_table *self, const lock *found, slot node, const char *relation) {
    scened_id id = node_id(&self->scene->nodes, node);
    if (id == found->node)
        return FAIL(&self->scene->error, SCENED_CONFLICT,
                    "node %" PRIu64 " is locked by client %" PRIu64, id, found->holder->client);
    return FAIL(&self->scene->error, SCENED_CONFLICT,
                "node %" PRIu64 " %s node %" PRIu64 ", which is locked by client %" PRIu64, id,
                relation, found->node, found->holder->client);
}

scened_status locks_check_above(lock_table *self, slot node, const lock_holder *holder,
                                uint32_t mark) {
    node_storage *nodes = &self->scene->nodes;
    for (slot at = node; at && node_visit(nodes, at, mark); at = node_parent(nodes, at)) {
        const lock *found = locks_find(self, node_id(nodes, at));
        if (found && found->holder != holder)
            return refuse(self, found, node, "is inside");
    }
    return SCENED_OK;
}

bool locks_cover(const lock_table *self, slot node) {
    const node_storage *nodes = &self->scene->nodes;
    while (node && !locks_find(self, node_id(nodes, node)))
        node = node_parent(nodes, node);
    return node != NO_SLOT;
}

/// Climbs from each lock, which is the quicker way if the subtree is large.
static const lock *find_by_climbing(lock_table *self, slot top, const lock_holder *holder) {
    node_storage *nodes = &self->scene->nodes;
    uint32_t mark = storage_fresh_marks(nodes, 1);
    for (const lock *each = self->held.items; each < self->held.items + self->held.count; each++) {
        slot at = each->holder == holder ? NO_SLOT : readable_slot(self->scene, each->node);
        for (; at && node_visit(nodes, at, mark); at = node_parent(nodes, at))
            if (at == top)
                return each;
    }
    return NULL;
}

static const lock *find_below(lock_table *self, slot top, const lock_holder *holder) {
    const node_storage *nodes = &self->scene->nodes;
    size_t visited = 0;
    SUBTREE_EACH (node, nodes, top) {
        const lock *found = locks_find(self, node_id(nodes, node));
        if (found && found->holder != holder)
            return found;
        if (++visited > self->held.count)
            return find_by_climbing(self, top, holder);
    }
    return NULL;
}

scened_status locks_check_below(lock_table *self, slot top, const lock_holder *holder) {
    const lock *found = locks_has_others(self, holder) ? find_below(self, top, holder) : NULL;
    return found ? refuse(self, found, top, "contains") : SCENED_OK;
}

scened_status locks_take(lock_table *self, scened_id node, lock_holder *holder) {
    scened_scene *scene = self->scene;
    slot at;
    TRY(find_to_edit(scene, node, &at));
    TRY(locks_check_above(self, at, holder, storage_fresh_marks(&scene->nodes, 1)));
    if (locks_find(self, node))
        return SCENED_OK;
    TRY(locks_check_below(self, at, holder));
    if (holder->lock_count == MAX_LOCKS_EACH)
        locks_prune(self);
    if (holder->lock_count == MAX_LOCKS_EACH)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "a connection can hold %d locks; lock a common ancestor instead",
                    MAX_LOCKS_EACH);
    if (!ARRAY_RESERVE(self->held, 1) ||
        !id_map_set(&self->place_of, node, (uint32_t)self->held.count + 1))
        return FAIL_MEMORY(&scene->error);
    self->held.items[self->held.count++] = (lock){node, holder};
    holder->lock_count++;
    self->observer(self->observer_data, holder->owner, node, true);
    return SCENED_OK;
}

void locks_release(lock_table *self, scened_id node) {
    uint32_t place = id_map_get(&self->place_of, node);
    if (!place)
        return;
    lock released = self->held.items[place - 1], last = self->held.items[--self->held.count];
    self->held.items[place - 1] = last;
    id_map_set(&self->place_of, last.node, place);
    id_map_remove(&self->place_of, node);
    released.holder->lock_count--;
    self->observer(self->observer_data, released.holder->owner, node, false);
}

void locks_release_all(lock_table *self, const lock_holder *holder) {
    for (size_t i = self->held.count; i-- > 0 && holder->lock_count > 0;)
        if (self->held.items[i].holder == holder)
            locks_release(self, self->held.items[i].node);
}

void locks_prune(lock_table *self) {
    for (size_t i = self->held.count; self->held.items && i-- > 0;)
        if (!scened_exists(self->scene, self->held.items[i].node))
            locks_release(self, self->held.items[i].node);
}
