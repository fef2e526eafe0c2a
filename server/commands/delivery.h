// Signals and events between their sender and each receiver's outbox.
//
// Unlike a frame, such a message cannot be replaced by a later one, so a slow receiver has a
// backlog. One that a viewer or a player caused is paid for: it counts towards that client's share
// until every receiver has taken it, and it enters an outbox only in step with the receiver's
// reading. So a flood slows its sender, and leaves room for frames and replies. The messages of the
// server and of trusted clients go at once, and a receiver that leaves too many unread is cut off.
#ifndef SERVER_COMMANDS_DELIVERY_H
#define SERVER_COMMANDS_DELIVERY_H

#include "server/commands/service.h"

typedef struct message {
    chunk *text;
    size_t holders;
    charge price;
    double sent_at;
} message;

/// Closes the object in `text`, and frees that. The service's payer pays. NULL if memory ran out.
message *message_create(service *shared, buffer *text);
void message_release(message *self);

/// Puts a message at the end of a client's queue, where it stays until it is released. A NULL
/// message cuts the client off.
void delivery_add(service *shared, client *receiver, message_queue *queue, message *added);

/// Lets the first `count` that were ever added go, as the receiver has room for them.
void delivery_release(service *shared, client *receiver, message_queue *queue, uint64_t count);

/// Sends more of what has been released, after bytes have left the outbox.
void delivery_resume(service *shared, client *receiver);

// Both empty a client's queues when its subscription ends: into its outbox, or for good.
void delivery_flush(service *shared, client *receiver);
void delivery_discard(client *receiver);

/// Sends a message from the server itself ahead of all that is queued. It frees `text`.
void delivery_tell(service *shared, client *receiver, buffer *text);

/// Acts on the service's `needs_relief`. A viewer or a player that has stopped reading would keep a
/// sender waiting for ever, so it misses that sender's old messages, and is told so.
void delivery_relieve(service *shared);

#endif
