// Makes a connection a step at a time, so that no poll has to block, and decides when to try again.
#include "client/connection/connection.h"

#include "protocol/address.h"
#include "protocol/support/error.h"

#include <errno.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

// ---- Ending ------------------------------------------------------------------------------------

static double next_delay(scened_client *client) {
    const scened_client_options *options = &client->options;
    double longest = options->min_retry_delay * exp2(client->dial.attempt++);
    // The clients of a server that restarts should not all come back at once.
    uint16_t chance = 0;
    (void)!getrandom(&chance, sizeof chance, GRND_NONBLOCK);
    return fmin(longest, options->max_retry_delay) * (1 - chance / (2.0 * UINT16_MAX));
}

static bool may_retry(scened_client *client) {
    dialer *dial = &client->dial;
    // A connection that fails as soon as it opens must not start the waits afresh.
    if (monotonic_seconds() - dial->opened_at >= client->options.max_retry_delay)
        dial->attempt = 0;
    // A first connection that fails is more likely a wrong address than a passing fault.
    return client->options.reconnect && dial->has_opened && !client->login.is_dismissed &&
           dial->attempt < client->options.max_attempts;
}

void connection_lose(scened_client *client, scened_status code, const char *why) {
    if (client->phase == PHASE_WAITING || client->phase == PHASE_CLOSED)
        return;
    if (client->phase == PHASE_OPEN)
        scened_fail(&client->loss, code, "connection lost: %s", why);
    else
        scened_fail(&client->loss, code, "cannot connect to %.200s: %s", client->dial.address, why);
    // The descriptor stays open, because the caller's event loop may still be watching it.
    if (client->socket >= 0)
        shutdown(client->socket, SHUT_RDWR);
    byte_queue_use(&client->unsent, byte_queue_size(&client->unsent));

    // A caller who takes no events must not have them pile up, one for each attempt.
    bool is_news = client->phase == PHASE_OPEN || has_room(client);
    bool will_retry = inbox_abandon_requests(client) && may_retry(client) &&
                      (!is_news || inbox_post(client, "reconnecting", client->loss.message, false));
    client->phase = will_retry ? PHASE_WAITING : PHASE_CLOSED;
    client->dial.opened_at = INFINITY;
    if (will_retry)
        client->dial.deadline = monotonic_seconds() + next_delay(client);
}

// ---- Beginning ---------------------------------------------------------------------------------

/// Starts to connect to the next of the host's addresses. `failure` is the errno of the last.
static void try_next_address(scened_client *client, int failure) {
    for (const struct addrinfo *address; (address = client->dial.untried);) {
        client->dial.untried = address->ai_next;
        int opened = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (opened >= 0 &&
            (connect(opened, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            // Closed only now, so that an event loop sees the number change.
            if (client->socket >= 0)
                close(client->socket);
            client->socket = opened;
            client->dial.wants_write = true;
            return;
        }
        failure = errno;
        if (opened >= 0)
            close(opened);
    }
    connection_lose(client, SCENED_DISCONNECTED, strerror(failure));
}

static void begin_attempt(scened_client *client) {
    dialer *dial = &client->dial;
    client->phase = PHASE_CONNECTING;
    line_reader_free(&client->incoming);
    client->incoming =
        (line_reader){.max_size = client->options.max_message, .binary_frames = true};
    client->is_owed_reply = client->was_write_blocked = false;
    if (dial->found)
        freeaddrinfo(dial->found);
    dial->found = NULL;
    scened_error cause;
    if (address_resolve(dial->address, &dial->found, &cause) != SCENED_OK) {
        connection_lose(client, cause.code == SCENED_IO_ERROR ? SCENED_DISCONNECTED : cause.code,
                        cause.message);
        return;
    }
    dial->untried = dial->found;
    dial->deadline = monotonic_seconds() + client->options.timeout;
    try_next_address(client, EADDRNOTAVAIL);
}

void dial_succeed(scened_client *client) {
    client->phase = PHASE_OPEN;
    client->dial.has_opened = true;
    client->dial.opened_at = client->quiet_since = monotonic_seconds();
}

static void begin_greeting(scened_client *client) {
    client->phase = PHASE_GREETING;
    if (client->greets)
        login_greet(client);
    else
        dial_succeed(client);
}

static void begin_tls(scened_client *client) {
    const char *address = client->dial.address;
    int brackets = address[0] == '[';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(strrchr(address, ':') - address) - 2 * brackets,
             address + brackets);
    client->phase = PHASE_SECURING;
    if (!tls_begin(client->tls, client->socket, host))
        connection_lose(client, SCENED_LIMIT, "out of memory");
}

static void check_connected(scened_client *client) {
    if (poll(&(struct pollfd){.fd = client->socket, .events = POLLOUT}, 1, 0) <= 0)
        return;
    int failure = 0;
    getsockopt(client->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure)
        try_next_address(client, failure);
    else if (client->tls)
        begin_tls(client);
    else
        begin_greeting(client);
}

static void shake_hands(scened_client *client) {
    scened_error error;
    tls_progress progress = tls_shake_hands(client->tls, &error);
    client->dial.wants_write = progress == TLS_WANTS_WRITE;
    if (progress == TLS_FAILED)
        connection_lose(client, error.code, error.message);
    else if (progress == TLS_DONE)
        begin_greeting(client);
}

void dial_advance(scened_client *client) {
    if (client->phase == PHASE_WAITING && monotonic_seconds() >= client->dial.deadline)
        begin_attempt(client);
    if (client->phase == PHASE_CONNECTING)
        check_connected(client);
    if (client->phase == PHASE_SECURING)
        shake_hands(client);
}
