// The messages that subscribers can ask for besides frames: who comes and goes, and what they do.
#ifndef SERVER_COMMANDS_EVENTS_H
#define SERVER_COMMANDS_EVENTS_H

#include "protocol/json_read.h"
#include "server/commands/service.h"

typedef enum event_kind {
    EVENT_JOINED,
    EVENT_DISCONNECTED,
    EVENT_PRESENCE,
    EVENT_INPUT,
    EVENT_LOCK,
} event_kind;

/// `names` is a list of strings, or NULL.
scened_status events_read(const cJSON *names, event_set *wanted, scened_error *error);

/// Tells the others in its scene about a client. `kind` is one of the first three.
void events_push_client(service *shared, client *about, event_kind kind);

void events_push_input(service *shared, const client *sender, scened_id node, const char *json);

// These three go to one client, whatever it has asked for.
void events_tell_dropped(service *shared, client *listener, const char *scene);
void events_tell_heartbeat(service *shared, client *listener);
void events_tell_closing(service *shared, client *listener);

/// Has the stage's locks reported.
void events_watch_locks(service *shared, stage *watched);

/// Sends a listener the presence that it was spared while it was behind.
void events_catch_up(service *shared, client *listener);

/// Appends the keys `client`, `name` and `state`.
void events_describe_client(buffer *out, const client *about);

#endif
