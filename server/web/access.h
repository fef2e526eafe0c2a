// Keeps other sites' pages out: by Origin, and by Host for those whose name now leads to loopback.
#ifndef SERVER_WEB_ACCESS_H
#define SERVER_WEB_ACCESS_H

#include "server/web/http_request.h"
#include "server/web/site.h"

/// Gives SCENED_FORBIDDEN for a foreign Host or Origin. If it is --allow-origin that lets the
/// request in, `*cors_origin` is set to its Origin.
scened_status access_check(const site *host, const http_request *request, const char **cors_origin,
                           scened_error *error);

/// Whether "HOST" or "HOST:PORT" names this machine to itself.
bool access_is_loopback(const char *authority);

/// The same for a bare IP address.
bool access_is_loopback_ip(const char *ip);

/// Refuses an allowed origin or host that no request could ever match.
scened_status access_check_options(const scened_server_options *options, scened_error *error);

#endif
