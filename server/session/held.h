// The replies that wait until a client's edits are on disk.
#ifndef SERVER_SESSION_HELD_H
#define SERVER_SESSION_HELD_H

#include "server/session/outbox.h"
#include "server/store/store.h"

/// Starts as {0}. One group waits for the commit that is under way, and one for the next.
typedef struct held_replies {
    struct {
        ticket awaited;
        outbox replies;
    } groups[2];
    size_t count;
} held_replies;

/// Where a reply goes that must follow that commit. Earlier replies wait for no later one.
outbox *held_after(held_replies *self, ticket awaited, envelope *wrap);

/// Moves the replies whose commit is on disk to `output`. False if a commit has failed.
bool held_release(held_replies *self, const store *disk, outbox *output);

void held_free(held_replies *self);

static inline size_t held_size(const held_replies *self) {
    return self->groups[0].replies.size + self->groups[1].replies.size;
}

#endif
