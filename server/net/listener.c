#include "server/net/listener.h"

#include "protocol/address.h"
#include "server/net/connection.h"
#include "server/web/access.h"

#include <stdio.h>

static void on_connection(uv_stream_t *listener, int result) {
    scened_server *server = listener->data;
    if (result == 0)
        result = connection_accept(server);
    if (result != 0)
        logger_write(&server->hub.service.log, SCENED_LOG_WARN, "cannot accept a connection: %s",
                     uv_strerror(result));
}

static int record_address(scened_server *server) {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound;
    int size = sizeof bound;
    char host[INET6_ADDRSTRLEN];
    int result = uv_tcp_getsockname(&server->listener, &bound.any, &size);
    if (result == 0)
        result = uv_ip_name(&bound.any, host, sizeof host);
    if (result != 0)
        return result;
    bool is_v6 = bound.any.sa_family == AF_INET6;
    uint16_t port = ntohs(is_v6 ? bound.v6.sin6_port : bound.v4.sin_port);
    (void)snprintf(server->address, sizeof server->address, is_v6 ? "[%s]:%d" : "%s:%d", host,
                   port);
    server->port = port;
    return 0;
}

/// A name such as "localhost" has several addresses. Nearly every client tries the IPv4 one.
static const struct sockaddr *pick_address(const struct addrinfo *found) {
    const struct addrinfo *each = found;
    while (each->ai_family != AF_INET && each->ai_next)
        each = each->ai_next;
    return each->ai_family == AF_INET ? each->ai_addr : found->ai_addr;
}

scened_status listener_start(scened_server *server, const char *address, scened_error *error) {
    struct addrinfo *found;
    scened_error cause;
    if (address_resolve(address, &found, &cause) != SCENED_OK)
        return FAIL(error, cause.code, "--listen: %s", cause.message);
    uv_tcp_t *listener = &server->listener;
    int result = server_adopt(server, listener, uv_tcp_init(server->loop, listener));
    if (result == 0)
        result = uv_tcp_bind(listener, pick_address(found), 0);
    freeaddrinfo(found);
    if (result == 0)
        result = uv_listen((uv_stream_t *)listener, SOMAXCONN, on_connection);
    if (result == 0)
        result = record_address(server);
    if (result != 0)
        return FAIL(error, SCENED_IO_ERROR, "cannot listen on %s: %s", address,
                    uv_strerror(result));
    if (!(server->site = malloc(sizeof *server->site)))
        return FAIL_MEMORY(error);
    site_init(server->site, &server->hub, access_is_loopback(server->address), server->port);
    return SCENED_OK;
}
