// Which code answers which path.
#ifndef SERVER_WEB_ROUTES_H
#define SERVER_WEB_ROUTES_H

#include "server/web/exchange.h"

/// Writes a response, or gives the exchange a job. `rest` is the path after the route's prefix.
typedef void route_handler(exchange *self, const char *rest);

/// Checks who is asking, and hands a whole request to its route.
void routes_serve(exchange *self);

#endif
