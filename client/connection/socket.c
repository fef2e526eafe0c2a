// Opens and closes the socket, and moves bytes through it in both directions at once.
#include "client/connection/connection.h"

#include "protocol/address.h"
#include "protocol/support/error.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 << 10,
    READS_PER_EXCHANGE = 16,
};

/// Waits for `events` on a socket. Gives 0, ETIMEDOUT or another errno.
static int await_socket(int socket, short events, double deadline) {
    for (;;) {
        double left = deadline - monotonic_seconds();
        if (left <= 0)
            return ETIMEDOUT;
        struct pollfd watched = {.fd = socket, .events = events};
        int ready = poll(&watched, 1, (int)fmin(ceil(left * 1000), INT_MAX));
        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return errno;
    }
}

/// Gives 0 or an errno.
static int connect_to(const struct addrinfo *address, double deadline, int *connected) {
    int opened = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (opened < 0)
        return errno;
    int failure = connect(opened, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
        failure = await_socket(opened, POLLOUT, deadline);
        if (!failure)
            getsockopt(opened, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (failure) {
        close(opened);
        return failure;
    }
    setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *connected = opened;
    return 0;
}

static scened_status open_socket(const scened_client_options *options, int *connected,
                                 scened_error *error) {
    struct addrinfo *found;
    scened_error cause;
    if (address_resolve(options->server, &found, &cause) != SCENED_OK)
        return FAIL(error, cause.code == SCENED_IO_ERROR ? SCENED_DISCONNECTED : cause.code, "%s",
                    cause.message);
    double deadline = monotonic_seconds() + options->timeout;
    int failure = EADDRNOTAVAIL;
    for (const struct addrinfo *address = found; address && failure; address = address->ai_next)
        failure = connect_to(address, deadline, connected);
    freeaddrinfo(found);
    if (failure)
        return FAIL(error, failure == ETIMEDOUT ? SCENED_TIMEOUT : SCENED_DISCONNECTED,
                    "cannot connect to %.200s: %s", options->server, strerror(failure));
    return SCENED_OK;
}

scened_client_options scened_default_client_options(void) {
    return (scened_client_options){
        .server = DEFAULT_ADDRESS, .timeout = 30, .max_message = 256 << 20, .max_queue = 256 << 20};
}

scened_status scened_client_connect(const scened_client_options *options, scened_client **client,
                                    scened_error *error) {
    *client = NULL;
    scened_client_options chosen = options ? *options : scened_default_client_options();
    if (!chosen.server)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "server is NULL, not HOST:PORT");
    if (!(chosen.timeout > 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "timeout must be above 0 seconds");
    if (chosen.max_message == 0 || chosen.max_queue == 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "max_message and max_queue must be above 0");

    int connected = -1;
    TRY(open_socket(&chosen, &connected, error));
    *client = malloc(sizeof **client);
    if (!*client) {
        close(connected);
        return FAIL_MEMORY(error);
    }
    chosen.server = NULL; // The text is the caller's.
    **client = (scened_client){.options = chosen,
                               .socket = connected,
                               .incoming = {.max_size = chosen.max_message, .binary_frames = true}};
    return SCENED_OK;
}

void scened_client_close(scened_client *client) {
    if (!client)
        return;
    close(client->socket);
    while (client->replies.first)
        free(inbox_take(client, &client->replies));
    while (client->events.first)
        free(inbox_take(client, &client->events));
    free(client->taken_reply);
    free(client->taken_event);
    buffer_free(&client->unsent.bytes);
    buffer_free(&client->fates.bytes);
    buffer_free(&client->request);
    cJSON_Delete(client->notice_source);
    buffer_free(&client->notice_json);
    line_reader_free(&client->incoming);
    free(client);
}

int scened_client_fd(const scened_client *client) {
    return client->socket;
}

bool scened_client_wants_write(const scened_client *client) {
    return client->loss.code == SCENED_OK && byte_queue_size(&client->unsent) > 0;
}

/// The descriptor stays open, because the caller's event loop may still be watching it.
static void lose(scened_client *client, const char *why) {
    if (client->loss.code == SCENED_OK)
        scened_fail(&client->loss, SCENED_DISCONNECTED, "connection lost: %s", why);
    shutdown(client->socket, SHUT_RDWR);
}

static bool has_room(const scened_client *client) {
    return client->queued_bytes < client->options.max_queue;
}

/// Reads once, and tells whether more may be waiting.
static bool read_some(scened_client *client) {
    char *at = buffer_reserve(&client->incoming.bytes, READ_SIZE);
    if (!at) {
        lose(client, "out of memory");
        return false;
    }
    ssize_t size = recv(client->socket, at, READ_SIZE, 0);
    scened_error error;
    if (size > 0) {
        buffer_commit(&client->incoming.bytes, at + size);
        if (inbox_sort(client, &error) == SCENED_OK)
            return size == READ_SIZE;
        lose(client, error.message);
    } else if (size == 0) {
        lose(client, line_reader_waiting(&client->incoming)
                         ? "the server closed it in the middle of a message"
                         : "the server closed it");
    } else if (errno != EAGAIN && errno != EINTR) {
        lose(client, strerror(errno));
    }
    return false;
}

static void write_some(scened_client *client) {
    byte_queue *unsent = &client->unsent;
    ssize_t size = send(client->socket, unsent->bytes.data + unsent->used, byte_queue_size(unsent),
                        MSG_NOSIGNAL);
    if (size >= 0) {
        byte_queue_use(unsent, (size_t)size);
    } else if (errno != EAGAIN && errno != EINTR) {
        // The server's last words may explain it, and no more can come after them.
        int failure = errno;
        while (read_some(client))
            continue;
        lose(client, strerror(failure));
    }
}

void connection_exchange(scened_client *client) {
    if (scened_client_wants_write(client))
        write_some(client);
    for (int i = 0; i < READS_PER_EXCHANGE; i++)
        if (client->loss.code != SCENED_OK || !has_room(client) || !read_some(client))
            break;
}

scened_status connection_wait(scened_client *client, bool (*is_done)(const scened_client *),
                              double timeout) {
    double deadline = monotonic_seconds() + timeout;
    for (;;) {
        connection_exchange(client);
        if (is_done(client))
            return SCENED_OK;
        if (client->loss.code != SCENED_OK)
            return FAIL(&client->error, SCENED_DISCONNECTED, "%s", client->loss.message);
        if (!has_room(client))
            return FAIL(&client->error, SCENED_LIMIT,
                        "%zu events and %zu replies fill max_queue, %zu bytes: take some first",
                        client->events.count, client->replies.count, client->options.max_queue);
        short events = scened_client_wants_write(client) ? POLLIN | POLLOUT : POLLIN;
        int failure = await_socket(client->socket, events, deadline);
        if (failure == ETIMEDOUT)
            return FAIL(&client->error, SCENED_TIMEOUT, "the server did not answer within %g s",
                        timeout);
        if (failure)
            return FAIL(&client->error, SCENED_IO_ERROR, "poll: %s", strerror(failure));
    }
}
