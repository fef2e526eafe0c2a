// Moves bytes through the socket in both directions at once, and notices a server that is gone.
#include "client/connection/connection.h"

#include "protocol/support/error.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    READ_SIZE = 256 << 10,
    READS_PER_EXCHANGE = 16,
};

static void lose(scened_client *client, const char *why) {
    connection_lose(client, SCENED_DISCONNECTED, why);
}

// ---- Reading and writing -----------------------------------------------------------------------

static transfer transfer_of(ssize_t result) {
    if (result >= 0)
        return (transfer){.size = (size_t)result, .has_ended = result == 0};
    bool has_ended = errno != EAGAIN && errno != EINTR;
    return (transfer){.has_ended = has_ended, .problem = has_ended ? strerror(errno) : NULL};
}

static void lose_to(scened_client *client, transfer last) {
    if (last.problem)
        lose(client, last.problem);
    else
        lose(client, line_reader_waiting(&client->incoming)
                         ? "the server closed it in the middle of a message"
                         : "the server closed it");
}

/// Reads once, and tells whether more may be waiting.
static bool read_some(scened_client *client) {
    char *at = buffer_reserve(&client->incoming.bytes, READ_SIZE);
    if (!at) {
        lose(client, "out of memory");
        return false;
    }
    transfer got = client->tls ? tls_receive(client->tls, at, READ_SIZE)
                               : transfer_of(recv(client->socket, at, READ_SIZE, 0));
    if (got.size > 0) {
        buffer_commit(&client->incoming.bytes, at + got.size);
        scened_error error;
        if (inbox_sort(client, &error) != SCENED_OK)
            lose(client, error.message);
        client->quiet_since = monotonic_seconds();
        client->is_owed_reply &= byte_queue_size(&client->fates) > 0;
    }
    if (got.has_ended)
        lose_to(client, got);
    return is_linked(client) && got.size > READ_SIZE / 2;
}

static void write_some(scened_client *client) {
    byte_queue *unsent = &client->unsent;
    const char *bytes = unsent->bytes.data + unsent->used;
    size_t size = byte_queue_size(unsent);
    transfer sent = client->tls ? tls_send(client->tls, bytes, size)
                                : transfer_of(send(client->socket, bytes, size, MSG_NOSIGNAL));
    byte_queue_use(unsent, sent.size);
    // Room in a socket that was full is a sign of life. A write alone is none.
    if (!client->is_owed_reply || (client->was_write_blocked && sent.size > 0))
        client->quiet_since = monotonic_seconds();
    client->is_owed_reply = true;
    client->was_write_blocked = sent.size < size;
    if (sent.has_ended) {
        // The server's last words may explain it, and no more can come after them.
        while (read_some(client))
            continue;
        lose_to(client, sent);
    }
}

// ---- Time --------------------------------------------------------------------------------------

/// When something has to be done, even if the socket stays still.
static double next_deadline(const scened_client *client) {
    if (client->phase < PHASE_OPEN)
        return client->dial.deadline;
    // While the queue is full, it is the client that does not listen.
    if (client->phase == PHASE_CLOSED || !has_room(client))
        return INFINITY;
    return client->quiet_since + client->options.timeout * (client->is_owed_reply ? 2 : 1);
}

/// An idle scene sends nothing, and neither does a server that has vanished.
static void probe(scened_client *client) {
    if (!connection_queue(client, "{\"cmd\":\"status\"}", REPLY_PASSED_OVER)) {
        lose(client, "out of memory");
        return;
    }
    write_some(client);
    client->quiet_since -= client->options.timeout;
}

static void check_silence(scened_client *client) {
    if (client->phase == PHASE_WAITING || monotonic_seconds() < next_deadline(client))
        return;
    bool is_open = client->phase == PHASE_OPEN;
    if (is_open && !client->is_owed_reply) {
        probe(client);
        return;
    }
    char why[64];
    snprintf(why, sizeof why, "the server was silent for %g s",
             client->options.timeout * (is_open ? 2 : 1));
    connection_lose(client, SCENED_TIMEOUT, why);
}

// ---- Both together -----------------------------------------------------------------------------

int scened_client_fd(const scened_client *client) {
    return client->phase == PHASE_WAITING ? -1 : client->socket;
}

bool scened_client_wants_write(const scened_client *client) {
    if (client->phase == PHASE_CONNECTING || client->phase == PHASE_SECURING)
        return client->dial.wants_write;
    return byte_queue_size(&client->unsent) > 0;
}

double scened_client_wait_time(const scened_client *client) {
    return fmax(next_deadline(client) - monotonic_seconds(), 0);
}

void connection_exchange(scened_client *client) {
    if (is_linked(client)) {
        if (scened_client_wants_write(client))
            write_some(client);
        for (int i = 0; i < READS_PER_EXCHANGE; i++)
            if (!is_linked(client) || !has_room(client) || !read_some(client))
                break;
        check_silence(client);
        return;
    }
    link_phase before = client->phase;
    dial_advance(client);
    // A step that was only waiting for the caller's next poll does not count against the server.
    if (client->phase == before)
        check_silence(client);
}

scened_status connection_wait(scened_client *client, bool (*is_done)(const scened_client *),
                              double timeout) {
    double deadline = monotonic_seconds() + timeout;
    for (;;) {
        connection_exchange(client);
        if (is_done(client))
            return SCENED_OK;
        if (client->phase == PHASE_CLOSED)
            return FAIL(&client->error, SCENED_DISCONNECTED, "%s", client->loss.message);
        if (!has_room(client))
            return FAIL(&client->error, SCENED_LIMIT,
                        "%zu events and %zu replies fill max_queue, %zu bytes: take some first",
                        client->events.count, client->replies.count, client->options.max_queue);
        double left = deadline - monotonic_seconds();
        if (left <= 0)
            return FAIL(&client->error, SCENED_TIMEOUT, "the server did not answer within %g s",
                        timeout);
        struct pollfd watched = {.fd = scened_client_fd(client),
                                 .events =
                                     scened_client_wants_write(client) ? POLLIN | POLLOUT : POLLIN};
        double wait = fmin(left, scened_client_wait_time(client));
        if (poll(&watched, 1, (int)fmin(ceil(wait * 1000), INT_MAX)) < 0 && errno != EINTR)
            return FAIL(&client->error, SCENED_IO_ERROR, "poll: %s", strerror(errno));
    }
}
