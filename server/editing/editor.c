#include "server/editing/history.h"

#include <stdlib.h>

workspace *workspace_create(scened_scene *scene, size_t max_steps, size_t max_size) {
    workspace *space = malloc(sizeof *space);
    if (space)
        *space = (workspace){
            .scene = scene, .max_steps = max_steps, .max_size = max_size, .locks.scene = scene};
    return space;
}

void workspace_destroy(workspace *space) {
    if (!space)
        return;
    locks_free(&space->locks);
    free(space->current.stamps.items);
    free(space->current.doomed_locks.items);
    free(space);
}

void workspace_sweep_locks(workspace *space) {
    locks_sweep(&space->locks);
}

void workspace_observe_locks(workspace *space, lock_observer *observer, void *user_data) {
    space->locks.observer = observer;
    space->locks.observer_data = user_data;
}

editor *editor_create(workspace *space, uint64_t client, void *owner) {
    editor *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (editor){.space = space, .holder = {.client = client, .owner = owner}};
    TAILQ_INIT(&self->undo);
    TAILQ_INIT(&self->redo);
    return self;
}

void editor_destroy(editor *self) {
    if (!self)
        return;
    editor_keep_history(self, false);
    locks_release_all(&self->space->locks, &self->holder);
    free(self);
}

void editor_keep_history(editor *self, bool keeps_history) {
    if (keeps_history == self->keeps_history)
        return;
    self->keeps_history = keeps_history;
    if (keeps_history) {
        LIST_INSERT_HEAD(&self->space->keepers, self, among_keepers);
        return;
    }
    LIST_REMOVE(self, among_keepers);
    history_drop_all(self, &self->undo);
    history_drop_all(self, &self->redo);
}

bool editor_keeps_history(const editor *self) {
    return self->keeps_history;
}
