#include "server/scene/unsaved.h"

#include "server/scene/state.h"

void unsaved_add_edit(unsaved *self, scened_id id) {
    id_set_add(&self->edited, id);
}

void unsaved_add_move(unsaved *self, scened_id id) {
    bool can_wait = self->scene->is_calling && !self->scene->journal.depth;
    id_set_add(can_wait ? &self->drifted : &self->moved, id);
}

void unsaved_add_state(unsaved *self, scened_id id) {
    id_set_add(&self->restated, id);
}

void unsaved_free(unsaved *self) {
    id_set_free(&self->edited);
    id_set_free(&self->moved);
    id_set_free(&self->drifted);
    id_set_free(&self->restated);
}
