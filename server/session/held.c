#include "server/session/held.h"

outbox *held_after(held_replies *self, ticket awaited, envelope *wrap) {
    if (self->count == 0 || (self->count == 1 && self->groups[0].awaited != awaited))
        self->count++;
    self->groups[self->count - 1].awaited = awaited;
    self->groups[self->count - 1].replies.wrap = wrap;
    return &self->groups[self->count - 1].replies;
}

bool held_release(held_replies *self, const store *disk, outbox *output) {
    for (; self->count > 0 && store_is_saved(disk, self->groups[0].awaited); self->count--) {
        outbox_add_all(output, &self->groups[0].replies);
        self->groups[0] = self->groups[1];
        self->groups[1].replies = (outbox){0};
    }
    return self->count == 0 || !store_has_failed(disk, self->groups[0].awaited);
}

void held_free(held_replies *self) {
    outbox_free(&self->groups[0].replies);
    outbox_free(&self->groups[1].replies);
    self->count = 0;
}
