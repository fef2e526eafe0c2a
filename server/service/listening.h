// A trusted client's way to hear chosen signals from all its scenes, without being in them.
#ifndef SERVER_SERVICE_LISTENING_H
#define SERVER_SERVICE_LISTENING_H

#include "protocol/json_read.h"
#include "server/service/client.h"

/// `names` is a list of strings, which takes the place of any earlier one.
scened_status listening_start(client *self, const cJSON *names, scened_error *error);

/// Delivers what waits first. It does nothing for a client that is not listening.
void listening_stop(client *self);

/// Moves the signals that have come for a client into its outbox.
void listening_deliver(client *self);

/// Whether any client wants the signals of this name from a stage.
bool listening_is_wanted(const stage *host, const char *name);

/// Gives each of those clients the event. NULL, for a lack of memory, cuts them off.
void listening_post(const stage *host, const char *name, chunk *event);

#endif
