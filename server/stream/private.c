// How clients share frames although each may see other nodes.
//
// They share a public view, which knows no node that an audience hides. Each has a private view
// for the hidden nodes that it may see. The public message of a frame is encoded once, and a
// client's private message follows it and ends the frame. A hidden node never has a public
// descendant, so the private message finds its parents in place.
//
// Two messages in that order cannot tell of a node that passes from one view to the other, or of a
// public node that goes while it has private children. A client in that case leaves with a personal
// view, which is the two put together, and comes back when that has sent its frame.
#include "server/stream/view.h"

// ---- Dividing and uniting ----------------------------------------------------------------------

view *private_create(const view *shared, uint64_t seen_by) {
    view *self = calloc(1, sizeof *self);
    if (!self || !filter_init_private(&self->filter, &shared->filter, seen_by)) {
        free(self);
        return NULL;
    }
    self->is_private = true;
    self->paused = shared->paused;
    return self;
}

void private_destroy(view *self) {
    if (self)
        view_free(self);
    free(self);
}

void private_take_hidden(view *self, const view *personal, const node_storage *nodes) {
    const id_set *hidden = &personal->hidden;
    id_set_add_all(&self->known, hidden, NULL);
    id_set_add_all(&self->off_baseline, &personal->off_baseline, hidden);
    ID_EACH (id, hidden, NULL) {
        slot node = slot_of(nodes, id);
        assert(has_flag(nodes, node, NODE_IN_SCENE));
        if (!id_set_has(hidden, node_parent_id(nodes, node)))
            id_set_add(&self->anchors, node_parent_id(nodes, node));
    }
    if (id_set_has(hidden, personal->camera))
        self->camera = personal->camera;
}

void view_make_public(view *self) {
    id_set_clear(&self->atomic); // It counts only during a lap.
    ID_EACH (id, &self->hidden, NULL) {
        id_set_remove(&self->known, id);
        id_set_remove(&self->off_baseline, id);
    }
    id_set_trim(&self->known);
    id_set_trim(&self->off_baseline);
    if (id_set_has(&self->hidden, self->camera))
        self->camera = SCENED_NO_NODE;
    id_set_free(&self->hidden);
    self->filter.options->seen_by = SEEN_BY_ANYONE;
}

void view_make_personal(view *self, const view *own, const node_storage *nodes, uint64_t seen_by) {
    assert(view_is_public(self));
    filter_personalise(&self->filter, nodes, seen_by, &self->candidates);
    if (!own)
        return;
    view_add_all(self, own);
    id_set_add_all(&self->hidden, &own->known, NULL);
    id_set_clear(&self->anchors);
    if (own->camera)
        self->camera = own->camera;
    // A lap under way may have passed them, and any of them may belong to a batch.
    if (self->lap.is_running)
        id_set_add_all(&self->atomic, &own->known, NULL);
    filter_recheck_range(&self->filter, nodes, &own->known, &self->candidates);
}

// ---- What two messages cannot tell -------------------------------------------------------------
// A node is hidden or revealed by a new parent or audience, of its own or of an ancestor. Either
// makes a candidate of the node that got it, so the candidates are the only ones to look at.

static bool is_public_now(const node_storage *nodes, slot node) {
    return audience_reaches(nodes, node, SEEN_BY_ANYONE);
}

void view_find_concealed(const view *self, const scened_scene *scene, id_set *concealed) {
    if (scene->audience_count == 0)
        return;
    ID_EACH (id, &self->candidates, &self->known) {
        slot node = slot_of(&scene->nodes, id);
        if (has_flag(&scene->nodes, node, NODE_IN_SCENE) && !is_public_now(&scene->nodes, node))
            id_set_add(concealed, id);
    }
}

static bool is_about_to_go(const view *shared, const node_storage *nodes, slot node) {
    if (!has_flag(nodes, node, NODE_IN_SCENE))
        return true;
    for (; node != ROOT_SLOT; node = node_parent(nodes, node))
        if (!filter_admits(&shared->filter, nodes, node, &shared->known, SEEN_BY_ANYONE))
            return true;
    return false;
}

bool private_is_in_the_way(view *own, const view *shared, const id_set *concealed,
                           const node_storage *nodes, uint64_t seen_by) {
    if (filter_rests_on_hidden(&shared->filter, nodes, seen_by))
        return true;
    ID_EACH (id, concealed, NULL)
        if (audience_reaches(nodes, slot_of(nodes, id), seen_by))
            return true;
    if (!own)
        return false;
    if (own->known.count == 0)
        id_set_clear(&own->anchors);
    ID_EACH (id, &own->known, &shared->candidates) {
        slot node = slot_of(nodes, id);
        if (has_flag(nodes, node, NODE_IN_SCENE) && is_public_now(nodes, node))
            return true;
        id_set_add(&own->candidates, id);
    }
    ID_EACH (id, &own->anchors, NULL)
        if (is_about_to_go(shared, nodes, slot_of(nodes, id)))
            return true;
    return false;
}
