// A client's socket: making a connection, and moving bytes through it in both directions at once.
//
// A connection goes through its phases a step at a time, so no poll has to block. Once it is open,
// each message is told for a reply or an event and filed. A server that has been silent for the
// timeout is asked for its status, and if that brings nothing, it is taken to be gone.
#include "client/connection/connection.h"

#include "protocol/address.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

// ---- Connecting --------------------------------------------------------------------------------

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
    assert(byte_queue_size(&client->unsent) == 0 && byte_queue_size(&client->fates) == 0);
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

static void begin_greeting(scened_client *client) {
    client->phase = PHASE_GREETING;
    if (client->greets)
        login_greet(client);
    else
        connection_open(client);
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

/// Takes the making of a connection as far as it goes without blocking.
static void dial_advance(scened_client *client) {
    if (client->phase == PHASE_WAITING && monotonic_seconds() >= client->dial.deadline)
        begin_attempt(client);
    if (client->phase == PHASE_CONNECTING)
        check_connected(client);
    if (client->phase == PHASE_SECURING)
        shake_hands(client);
}

// ---- Filing messages ---------------------------------------------------------------------------

typedef enum message_kind {
    MESSAGE_SUCCESS,
    MESSAGE_REFUSAL,
    MESSAGE_FRAME,
    MESSAGE_OTHER_EVENT,
} message_kind;

static bool skip_text(const char **at, const char *end, const char *text) {
    size_t size = strlen(text);
    if ((size_t)(end - *at) < size || memcmp(*at, text, size) != 0)
        return false;
    *at += size;
    return true;
}

/// Nearly every message can be told by how it starts, which saves parsing it twice.
static bool recognize(const char *at, const char *end, message_kind *kind) {
    *kind = MESSAGE_FRAME;
    if (skip_text(&at, end, "{\"event\":\"frame\""))
        return true;
    *kind = MESSAGE_SUCCESS;
    if (!skip_text(&at, end, "{\"id\":"))
        return skip_text(&at, end, "{\"ok\":true");
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return skip_text(&at, end, ",\"ok\":true");
}

static scened_status classify(const char *line, size_t size, message_kind *kind,
                              scened_error *error) {
    if (recognize(line, line + size, kind))
        return SCENED_OK;
    cJSON *message;
    if (json_parse(line, size, &message, error) == SCENED_LIMIT)
        return SCENED_LIMIT;
    const char *event = cJSON_GetStringValue(json_get(message, "event"));
    const cJSON *ok = json_get(message, "ok");
    bool is_known = event || cJSON_IsBool(ok);
    if (event)
        *kind = strcmp(event, "frame") == 0 ? MESSAGE_FRAME : MESSAGE_OTHER_EVENT;
    else
        *kind = cJSON_IsTrue(ok) ? MESSAGE_SUCCESS : MESSAGE_REFUSAL;
    cJSON_Delete(message);
    if (is_known)
        return SCENED_OK;
    return FAIL(error, SCENED_PARSE_ERROR, "the server sent neither a reply nor an event: %.*s",
                (int)(size < 80 ? size : 80), line);
}

/// `rest` is the end of the event, from its `echo` on, which the answer repeats.
static scened_status answer_ping(scened_client *client, const char *rest, size_t size,
                                 scened_error *error) {
    static const char start[] = "{\"cmd\":\"pong\",\"quiet\":true,\"id\":" UNAWAITED_ID ",";
    buffer *out = &client->unsent.bytes;
    if (!buffer_reserve(out, sizeof start + size))
        return FAIL_MEMORY(error);
    buffer_append_text(out, start);
    buffer_append(out, rest, size);
    buffer_append_char(out, '\n');
    client->has_pong = true;
    return SCENED_OK;
}

static scened_status file_event(scened_client *client, bool is_frame, const char *data, size_t size,
                                scened_error *error) {
    const char *rest = data;
    if (!is_frame && skip_text(&rest, data + size, "{\"event\":\"ping\","))
        return answer_ping(client, rest, (size_t)(data + size - rest), error);
    letter *arrived = letter_create(data, size);
    if (!arrived)
        return FAIL_MEMORY(error);
    arrived->is_frame = is_frame;
    inbox_put(client, &client->events, arrived);
    if (!is_frame)
        login_note_event(client, arrived);
    return SCENED_OK;
}

static scened_status file_reply(scened_client *client, bool is_refusal, const char *data,
                                size_t size, scened_error *error) {
    if (skip_text(&(const char *){data}, data + size, "{\"id\":" UNAWAITED_ID))
        return SCENED_OK;
    // A server that turns a connection away says why without being asked.
    if (byte_queue_size(&client->fates) == 0)
        return is_refusal
                   ? inbox_read_refusal(data, size, error)
                   : FAIL(error, SCENED_PARSE_ERROR, "the server sent a reply to no request");
    letter *arrived = letter_create(data, size);
    if (!arrived)
        return FAIL_MEMORY(error);
    arrived->is_refusal = is_refusal;
    char marked = client->fates.bytes.data[client->fates.used];
    byte_queue_use(&client->fates, 1);
    assert(!(marked & REPLY_NOTED) || client->noted.first);
    letter *request = marked & REPLY_NOTED ? letters_pop(&client->noted) : NULL;
    reply_fate fate = (reply_fate)(marked & ~REPLY_NOTED);

    assert(fate != REPLY_AWAITED || (client->is_awaiting && !client->awaited));
    bool is_queued = fate == REPLY_QUEUED || (fate == REPLY_QUEUED_IF_REFUSED && is_refusal);
    if (is_queued)
        inbox_put(client, &client->replies, arrived);
    else if (fate == REPLY_AWAITED)
        client->awaited = arrived;
    else if (fate == REPLY_TO_GREETING || fate == REPLY_TO_RENEWAL || fate == REPLY_TO_LISTENING)
        login_take_reply(client, fate, arrived);
    if (request && !is_refusal)
        login_note_success(client, request, arrived);
    free(request);
    if (!is_queued && fate != REPLY_AWAITED)
        free(arrived);
    return SCENED_OK;
}

/// Files every whole message in `incoming`. A failure means that the connection cannot go on.
static scened_status file_messages(scened_client *client, scened_error *error) {
    while (is_linked(client)) {
        const char *data;
        size_t size;
        line_result result = line_reader_next(&client->incoming, &data, &size);
        if (result == LINE_NONE)
            return SCENED_OK;
        if (result == LINE_TOO_LONG)
            return FAIL(error, SCENED_LIMIT, "a message is longer than max_message, %zu bytes",
                        client->options.max_message);
        message_kind kind = MESSAGE_FRAME;
        if (result == LINE_TEXT)
            TRY(classify(data, size, &kind, error));
        TRY(kind == MESSAGE_SUCCESS || kind == MESSAGE_REFUSAL
                ? file_reply(client, kind == MESSAGE_REFUSAL, data, size, error)
                : file_event(client, kind == MESSAGE_FRAME, data, size, error));
    }
    return SCENED_OK;
}

// ---- Reading and writing -----------------------------------------------------------------------

enum {
    READ_SIZE = 256 << 10,
    READS_PER_EXCHANGE = 16,
};

static void lose(scened_client *client, const char *why) {
    connection_lose(client, SCENED_DISCONNECTED, why);
}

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

static void write_some(scened_client *client);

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
        if (file_messages(client, &error) != SCENED_OK)
            lose(client, error.message);
        bool must_answer = client->has_pong && is_linked(client) && !got.has_ended;
        client->has_pong = false;
        if (must_answer)
            write_some(client);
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

void socket_exchange(scened_client *client) {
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

scened_status socket_wait(scened_client *client, bool (*is_done)(const scened_client *),
                          double timeout) {
    double deadline = monotonic_seconds() + timeout;
    for (;;) {
        socket_exchange(client);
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
