#include "server/scene/unsaved.h"

#include "server/scene/state.h"

void unsaved_add_edit(unsaved *self, scened_id id) {
    id_set_add(&self->nodes.edited, id);
    self->has_callback_edits |= self->scene->is_calling;
}

void unsaved_add_move(unsaved *self, scened_id id) {
    bool can_wait = self->scene->is_calling && !self->scene->journal.depth;
    id_set_add(can_wait ? &self->drifted : &self->nodes.patched, id);
}

void unsaved_add_props(unsaved *self, scened_id id) {
    id_set_add(&self->nodes.patched, id);
    id_set_add(&self->nodes.with_props, id);
    self->has_callback_edits |= self->scene->is_calling;
}

void unsaved_nodes_free(unsaved_nodes *self) {
    id_set_free(&self->edited);
    id_set_free(&self->patched);
    id_set_free(&self->with_props);
}

void unsaved_free(unsaved *self) {
    unsaved_nodes_free(&self->nodes);
    id_set_free(&self->drifted);
    id_set_free(&self->stirred);
    buffer_free(&self->heap);
}
