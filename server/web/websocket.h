// A session over WebSocket: one message of the protocol in each message.
#ifndef SERVER_WEB_WEBSOCKET_H
#define SERVER_WEB_WEBSOCKET_H

#include "server/web/routes.h"

/// Answers the opening handshake, and takes the connection over.
route_handler websocket_serve;

#endif
