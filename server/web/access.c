#include "server/web/access.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

/// The length of the host in "HOST:PORT". Anything but a port after it counts as part of it.
static size_t host_length(const char *authority) {
    const char *colon = strrchr(authority, ':');
    bool has_port = colon && colon[1 + strspn(colon + 1, "0123456789")] == '\0';
    return has_port ? (size_t)(colon - authority) : strlen(authority);
}

static bool is_same(const char *text, size_t size, const char *other) {
    return strlen(other) == size && strncasecmp(text, other, size) == 0;
}

bool access_is_loopback_ip(const char *ip) {
    struct in_addr v4;
    if (inet_pton(AF_INET, ip, &v4) == 1)
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    struct in6_addr v6;
    return inet_pton(AF_INET6, ip, &v6) == 1 &&
           (IN6_IS_ADDR_LOOPBACK(&v6) ||
            (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == IN_LOOPBACKNET));
}

bool access_is_loopback(const char *authority) {
    size_t size = host_length(authority);
    if (is_same(authority, size, "localhost"))
        return true;
    bool is_v6 = size > 2 && authority[0] == '[' && authority[size - 1] == ']';
    char ip[INET6_ADDRSTRLEN];
    return snprintf(ip, sizeof ip, "%.*s", (int)size - 2 * is_v6, authority + is_v6) <
               (int)sizeof ip &&
           is_v6 == (strchr(ip, ':') != NULL) && access_is_loopback_ip(ip);
}

/// Whether it could be "HOST" or "HOST:PORT", followed by nothing but `ending`.
static bool is_authority(const char *text, const char *ending) {
    size_t size = strcspn(text, "/*, ");
    return size > 0 && (!text[size] || strcmp(text + size, ending) == 0);
}

scened_status access_check_options(const scened_server_options *options, scened_error *error) {
    for (const char *const *each = options->allow_origins; each && *each; each++) {
        const char *gap = strstr(*each, "://");
        if (strcmp(*each, "null") != 0 && !(gap && gap > *each && is_authority(gap + 3, "/")))
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "--allow-origin takes one scheme and host with no path or wildcard, such "
                        "as https://example.com or http://localhost:5173, not \"%.100s\"",
                        *each);
    }
    for (const char *const *each = options->allow_hosts; each && *each; each++)
        if (!is_authority(*each, ""))
            return FAIL(error, SCENED_INVALID_ARGUMENT,
                        "--allow-host takes one name with no scheme or wildcard, such as "
                        "example.com, not \"%.100s\"",
                        *each);
    return SCENED_OK;
}

static bool is_allowed_host(const char *const *allowed, const char *authority) {
    for (; *allowed; allowed++)
        if (strcasecmp(authority, *allowed) == 0 ||
            is_same(authority, host_length(authority), *allowed))
            return true;
    return false;
}

static bool is_allowed_origin(const char *const *allowed, const char *origin) {
    for (; *allowed; allowed++) {
        size_t size = strlen(*allowed);
        // An origin that was copied from the address bar ends in a slash.
        if (is_same(*allowed, size - (size > 0 && (*allowed)[size - 1] == '/'), origin))
            return true;
    }
    return false;
}

static bool is_own_origin(const site *host, const char *origin, const char *authority) {
    const char *scheme = host->tls.is_on ? "https://" : "http://";
    if (strncasecmp(origin, scheme, strlen(scheme)) != 0)
        return false;
    const char *named = origin + strlen(scheme);
    if (authority && strcasecmp(named, authority) == 0)
        return true;
    // A page from localhost:7470 may well connect to 127.0.0.1:7470.
    char port[16];
    (void)snprintf(port, sizeof port, ":%d", host->port);
    return host->is_loopback && access_is_loopback(named) &&
           strcmp(named + host_length(named), port) == 0;
}

scened_status access_check(const site *host, const http_request *request, const char **cors_origin,
                           scened_error *error) {
    const scened_server_options *options = &host->hub->service.options;
    // Browsers always send Host, and Origin wherever a page could read the answer.
    const char *authority = http_request_header(request, "Host");
    const char *origin = http_request_header(request, "Origin");
    if (authority && host->is_loopback && !access_is_loopback(authority) &&
        !is_allowed_host(options->allow_hosts, authority))
        return FAIL(error, SCENED_FORBIDDEN,
                    "the Host \"%.100s\" is not loopback, and was not given with --allow-host",
                    authority);
    if (origin && is_allowed_origin(options->allow_origins, origin))
        *cors_origin = origin;
    else if (origin && !is_own_origin(host, origin, authority))
        return FAIL(error, SCENED_FORBIDDEN,
                    "the Origin \"%.100s\" is not this server's, and was not given with "
                    "--allow-origin",
                    origin);
    return SCENED_OK;
}
