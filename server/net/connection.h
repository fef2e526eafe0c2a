// One socket, which carries the bytes of one peer and knows nothing of what they mean.
#ifndef SERVER_NET_CONNECTION_H
#define SERVER_NET_CONNECTION_H

#include "server/net/server.h"

/// Takes the listener's waiting connection, and serves it or tells it why not. Gives libuv's
/// result.
int connection_accept(scened_server *server);

/// Closes every socket, whatever it has yet to send, and frees the site.
void connection_close_all(scened_server *server);

#endif
