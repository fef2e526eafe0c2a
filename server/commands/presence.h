// A client's stay in a scene, as others see it.
#ifndef SERVER_COMMANDS_PRESENCE_H
#define SERVER_COMMANDS_PRESENCE_H

#include "server/commands/service.h"

/// Announces the client, unless that has been done.
void presence_join(service *shared, client *self);

/// Ends its subscription, locks, history and state. Safe to call twice.
void presence_leave(service *shared, client *self);

#endif
