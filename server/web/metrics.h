// The server's figures, in Prometheus's text format.
#ifndef SERVER_WEB_METRICS_H
#define SERVER_WEB_METRICS_H

#include "server/web/routes.h"

route_handler metrics_serve;

#endif
