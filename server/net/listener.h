// The listening socket.
#ifndef SERVER_NET_LISTENER_H
#define SERVER_NET_LISTENER_H

#include "server/net/server.h"

/// Listens where the options say, and fills in the server's `address`, `port`, `site` and
/// `credentials`.
scened_status listener_start(scened_server *server, const scened_server_options *options,
                             scened_error *error);

/// Reads the certificate again, if there is one. After a failure the old one is still in force.
scened_status listener_reload(scened_server *server, scened_error *error);

/// Closes the listening socket, and the connections that carry no session.
void listener_stop(scened_server *server);

#endif
