// The listening socket.
#ifndef SERVER_NET_LISTENER_H
#define SERVER_NET_LISTENER_H

#include "server/net/server.h"

/// Listens on "HOST:PORT", and fills in the server's `address`, `port` and `site`.
scened_status listener_start(scened_server *server, const char *address, scened_error *error);

#endif
