#include "server/net/listener.h"

#include "protocol/address.h"
#include "server/net/handshake.h"
#include "server/web/access.h"

#include <stdio.h>
#include <sys/resource.h>

enum {
    /// Kept free for refusals. With none left, libuv drops new connections without a word.
    SPARE_DESCRIPTORS = 8,
    /// With no more than these left, unfinished handshakes and logins start to give theirs up.
    SCARCE_DESCRIPTORS = 24,
    /// What the daemon itself needs, for its files and its loop.
    OWN_DESCRIPTORS = 32,
};

// ---- Accepting ---------------------------------------------------------------------------------

static void close_oldest_handshakes(scened_server *server, size_t count, const char *cause) {
    for (; count > 0; count--) {
        SERVICE_BREACH(&server->hub.service, BREACH_HANDSHAKES,
                       "closed the oldest unfinished TLS handshake: %s", cause);
        connection_close(server_oldest(server, PHASE_HANDSHAKING));
    }
}

/// A new descriptor is the lowest that is free, so its number tells how many are in use.
static scened_status check_descriptors(connection *newest, scened_error *error) {
    scened_server *server = newest->server;
    struct rlimit limit;
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)&newest->socket, &descriptor) != 0 ||
        getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (rlim_t)descriptor + SCARCE_DESCRIPTORS < limit.rlim_cur)
        return SCENED_OK;
    // Closing just one would free a low number each time, and let the high ones fill up.
    close_oldest_handshakes(server, server->phases[PHASE_HANDSHAKING].count / 4,
                            "file descriptors are running out");
    for (int i = 0; i < SCARCE_DESCRIPTORS && hub_evict_stranger(&server->hub, newest->network);)
        i++;
    if ((rlim_t)descriptor + SPARE_DESCRIPTORS < limit.rlim_cur)
        return SCENED_OK;
    if (server->phases[PHASE_LINGERING].count >= SPARE_DESCRIPTORS / 2)
        connection_close(server_oldest(server, PHASE_LINGERING));
    return FAIL(error, SCENED_LIMIT,
                "the server is full: it ran out of file descriptors (ulimit -n is %llu) before "
                "--max-clients",
                (unsigned long long)limit.rlim_cur);
}

static void admit(connection *newest) {
    scened_server *server = newest->server;
    server->site->connections++;
    scened_error error;
    if (check_descriptors(newest, &error) != SCENED_OK) {
        SERVICE_BREACH(&server->hub.service, BREACH_DESCRIPTORS, "refused a connection: %s",
                       error.message);
        if (server->credentials)
            connection_close(newest); // It could read nothing without a handshake.
        else
            connection_refuse_with(newest, &error);
    } else if (server->credentials) {
        if (server->phases[PHASE_HANDSHAKING].count == MAX_HANDSHAKES)
            close_oldest_handshakes(server, 1, "too many are under way");
        connection_await_handshake(newest);
    } else {
        connection_serve(newest);
    }
}

static void on_connection(uv_stream_t *listener, int result) {
    scened_server *server = listener->data;
    connection *newest = NULL;
    if (result == 0)
        result = connection_accept(server, &newest);
    if (result == 0)
        admit(newest);
    else
        logger_write(&server->hub.service.log, SCENED_LOG_WARN, "cannot accept a connection: %s",
                     uv_strerror(result));
}

// ---- The certificate ---------------------------------------------------------------------------

static void note_certificate(scened_server *server) {
    service *shared = &server->hub.service;
    server->site->tls.is_on = true;
    server->site->tls.expiry = tls_credentials_expiry(server->credentials);
    double days = ((double)server->site->tls.expiry - shared->unix_time()) / (24 * 60 * 60);
    if (days < 0)
        logger_write(&shared->log, SCENED_LOG_WARN,
                     "the certificate expired %.1f days ago, so clients will refuse it", -days);
    else
        logger_write(&shared->log, SCENED_LOG_INFO, "read a certificate that expires in %.1f days",
                     days);
}

scened_status listener_reload(scened_server *server, scened_error *error) {
    if (!server->credentials || server->is_shut_down)
        return SCENED_OK;
    TRY(tls_credentials_reload(server->credentials, error));
    note_certificate(server);
    return SCENED_OK;
}

// ---- Starting and stopping ---------------------------------------------------------------------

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

scened_status listener_start(scened_server *server, const scened_server_options *options,
                             scened_error *error) {
    if (options->tls_cert)
        TRY(tls_credentials_open(options->tls_cert, options->tls_key, &server->credentials, error));
    const char *address = options->listen;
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
    struct rlimit limit;
    rlim_t kept = SCARCE_DESCRIPTORS + OWN_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > 2 * kept)
        shares_limit_connections(&server->hub.service.shares, limit.rlim_cur - kept);
    site_init(server->site, &server->hub, access_is_loopback(server->address), server->port);
    if (server->credentials)
        note_certificate(server);
    return SCENED_OK;
}

void listener_stop(scened_server *server) {
    server_close_handle(&server->listener);
    while (server_oldest(server, PHASE_HANDSHAKING))
        connection_close(server_oldest(server, PHASE_HANDSHAKING));
    for (connection *each, *next = server_oldest(server, PHASE_SERVED); (each = next);) {
        next = TAILQ_NEXT(each, link);
        if (!each->peer.session)
            connection_close(each);
    }
}
