// A client's stay in a scene, as others see it.
#ifndef SERVER_COMMANDS_PRESENCE_H
#define SERVER_COMMANDS_PRESENCE_H

#include "server/commands/service.h"

/// For a client that has rights and is in no scene. It takes over `seat`, its editor there.
void presence_enter(service *shared, client *self, stage *entered, editor *seat);

/// Ends its subscription, locks, history and state, if it is in a scene.
void presence_leave(service *shared, client *self);

#endif
