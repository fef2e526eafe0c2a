// The timer that closes connections whose time is up.
#ifndef SERVER_NET_SWEEPER_H
#define SERVER_NET_SWEEPER_H

#include "server/net/server.h"

/// Call it when a connection gets a time limit. It stops by itself.
void sweeper_start(scened_server *server);

/// For a server that has shut down: closes each connection once its last bytes have arrived, or
/// else after a second, and then finishes.
void sweeper_drain(scened_server *server);

/// Closes every connection, whatever it has yet to send, and the timer. Safe to call twice.
void sweeper_finish(scened_server *server);

#endif
