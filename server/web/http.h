// HTTP/1.1 on one connection: one request at a time, each after the response before it has gone.
#ifndef SERVER_WEB_HTTP_H
#define SERVER_WEB_HTTP_H

#include "server/web/http_request.h"
#include "server/web/peer.h"

/// Makes a peer without a session speak HTTP.
void http_start(peer *self);

#endif
