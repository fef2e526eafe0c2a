#include "server/net/connection.h"

#include "server/commands/request.h"
#include "server/net/handshake.h"
#include "server/net/sweeper.h"
#include "server/web/site.h"

#include <math.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

enum {
    PARCELS_PER_WRITE = 64,
    MAX_WRITE = 1 << 20,
    /// Encrypted bytes are a copy for each client, so few are made ahead of the socket.
    MAX_ENCRYPTED_WRITE = 4 * TLS_RECORD_SIZE,
    /// Left to itself, the kernel takes megabytes of stale frames for a client that has stalled.
    KERNEL_UNSENT_BYTES = 128 << 10,
    MAX_LINGERING = 1024,
    KEEPALIVE_PROBES = 3,
    MAX_KEEPALIVE_SECONDS = 32767, ///< The kernel takes no more.
};

static void update(void *owner);

static uv_stream_t *stream_of(connection *self) {
    return (uv_stream_t *)&self->socket;
}

static uv_os_fd_t descriptor_of(const connection *self) {
    uv_os_fd_t descriptor = -1;
    uv_fileno((const uv_handle_t *)&self->socket, &descriptor);
    return descriptor;
}

static void enter_phase(connection *self, connection_phase next) {
    scened_server *server = self->server;
    connection_phase last = self->phase;
    if (last < PHASE_COUNT) {
        TAILQ_REMOVE(&server->phases[last].members, self, link);
        server->phases[last].count--;
    }
    self->phase = next;
    self->phase_began = uv_now(server->loop);
    if (next < PHASE_COUNT) {
        TAILQ_INSERT_TAIL(&server->phases[next].members, self, link);
        server->phases[next].count++;
    }
    if (last == PHASE_SERVED)
        peer_close(&self->peer);
    if (next == PHASE_LINGERING || next == PHASE_CLOSED) {
        handshake_abandon(self);
        tls_stream_destroy(self->tls);
        self->tls = NULL;
    }
}

// ---- Closing -----------------------------------------------------------------------------------

static void on_closed(uv_handle_t *socket) {
    connection *self = socket->data;
    buffer_free(&self->encrypted);
    free(self);
}

void connection_close(connection *self) {
    uv_close((uv_handle_t *)&self->socket, on_closed);
    enter_phase(self, PHASE_CLOSED);
}

/// Closes after `result`, which is one of libuv's errors.
static void give_up(connection *self, ssize_t result) {
    if (result == UV_ETIMEDOUT && self->phase == PHASE_SERVED) {
        service *shared = &self->server->hub.service;
        SERVICE_BREACH(shared, BREACH_PEER_TIME,
                       "dropped a connection: it was dead, or read nothing, for --peer-timeout "
                       "(%g seconds)",
                       shared->options.peer_timeout);
    }
    connection_close(self);
}

/// Ends our side, and discards input until the peer ends its own. Closing a socket with unread
/// input resets it, and the peer may then never see the error that it was sent.
static void linger(connection *self) {
    scened_server *server = self->server;
    if (server->phases[PHASE_LINGERING].count == MAX_LINGERING)
        connection_close(server_oldest(server, PHASE_LINGERING));
    enter_phase(self, PHASE_LINGERING);
    sweeper_start(server);
    shutdown(descriptor_of(self), SHUT_WR);
    connection_set_reading(self, true);
}

void connection_refuse(connection *self, const buffer *text) {
    if (text->size > 0 && !text->failed)
        uv_try_write(stream_of(self), &(uv_buf_t){.base = text->data, .len = text->size}, 1);
    linger(self);
}

void connection_refuse_with(connection *self, const scened_error *error) {
    buffer line = {0};
    request_write_refusal(&line, error);
    connection_refuse(self, &line);
    buffer_free(&line);
}

bool connection_has_delivered(const connection *self) {
    int unconfirmed;
    return ioctl(descriptor_of(self), TIOCOUTQ, &unconfirmed) != 0 || unconfirmed == 0;
}

// ---- Reading -----------------------------------------------------------------------------------

static void on_alloc(uv_handle_t *socket, size_t suggested_size, uv_buf_t *space) {
    (void)suggested_size;
    connection *self = socket->data;
    *space = uv_buf_init(self->server->read_buffer, READ_SIZE);
}

typedef union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} socket_address;

/// False once the connection has been reset.
static bool find_peer(const connection *self, socket_address *address) {
    return uv_tcp_getpeername(&self->socket, &address->any, &(int){sizeof *address}) == 0;
}

address_text connection_address(const connection *self) {
    socket_address address;
    address_text name = {"an unknown address"};
    if (find_peer(self, &address))
        uv_ip_name(&address.any, name.text, sizeof name.text);
    return name;
}

static void decrypt(connection *self) {
    char plain[TLS_RECORD_SIZE];
    size_t size;
    do {
        if ((size = tls_read(self->tls, plain, sizeof plain)) > 0)
            peer_receive(&self->peer, plain, size);
    } while (size == sizeof plain);
    if (tls_stream_state(self->tls) == TLS_INPUT_ENDED)
        peer_end_input(&self->peer);
}

/// Otherwise the client would wait for an answer, and the server for the end of a line.
static void refuse_tls(connection *self) {
    scened_error error;
    scened_fail(&error, SCENED_PARSE_ERROR, "this port does not speak TLS: it has no --tls-cert");
    logger_write(&self->server->hub.service.log, SCENED_LOG_WARN,
                 "refused a connection from %s: %s", connection_address(self).text, error.message);
    connection_refuse_with(self, &error);
}

static void receive(connection *self, const char *bytes, size_t size) {
    peer *other = &self->peer;
    // Pings, empty messages and TLS records take time without ever becoming a command.
    bool is_charged = other->session && other->session->client.share->standing != STANDING_TRUSTED;
    time_source *now = self->server->hub.service.now;
    double start = is_charged ? now() : 0;
    if (self->tls) {
        tls_feed(self->tls, bytes, size);
        decrypt(self);
    } else if (!self->has_read && size > 1 && bytes[0] == TLS_FIRST_BYTE && bytes[1] == 3) {
        refuse_tls(self);
        return;
    } else {
        peer_receive(other, bytes, size);
    }
    self->has_read = true;
    if (is_charged && other->session) {
        double end = now();
        session_spend(other->session, end - start, end);
    }
    if (!other->session || other->deadline != 0 ||
        (self->tls && tls_stream_state(self->tls) == TLS_FAILED)) {
        update(self);
    } else if (self->tls && size == READ_SIZE && !self->server->is_shut_down) {
        // libuv would read 2 MiB in a row, which in tiny records takes longer than a tick.
        hub_enqueue(other->session, QUEUE_CHANGED);
        connection_set_reading(self, false);
    } else {
        // A session has its update after its turn, when there is something to send.
        connection_set_reading(self, peer_wants_input(other));
    }
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *space) {
    connection *self = socket->data;
    // libuv reports a reset that arrives together with data as an ordinary end of input.
    if (size == UV_EOF && self->phase == PHASE_SERVED && find_peer(self, &(socket_address){0})) {
        peer_end_input(&self->peer);
        update(self);
    } else if (size < 0) {
        give_up(self, size);
    } else if (size > 0 && self->phase == PHASE_SERVED) {
        receive(self, space->base, (size_t)size);
    } else if (size > 0 && self->phase == PHASE_HANDSHAKING) {
        handshake_receive(self, space->base, (size_t)size);
    }
}

void connection_set_reading(connection *self, bool should_read) {
    if (should_read == self->is_reading)
        return;
    self->is_reading = should_read;
    if (!should_read)
        uv_read_stop(stream_of(self));
    else if (uv_read_start(stream_of(self), on_alloc, on_read) != 0)
        connection_close(self);
}

// ---- Writing -----------------------------------------------------------------------------------

static void on_written(uv_write_t *write, int result) {
    connection *self = write->handle->data;
    scened_server *server = self->server;
    self->is_writing = false;
    buffer_free(&self->encrypted);
    if (self->phase != PHASE_SERVED && self->phase != PHASE_HANDSHAKING)
        return;
    if (result != 0) {
        give_up(self, result);
        return;
    }
    if (self->phase == PHASE_HANDSHAKING) {
        handshake_go_on(self);
        return;
    }
    server->hub.time = server->hub.service.now();
    if (self->writing > 0)
        peer_on_sent(&self->peer, self->writing);
    self->writing = 0;
    if (self->peer.session && !server->is_shut_down)
        hub_enqueue(self->peer.session, QUEUE_CHANGED);
    else
        update(self);
}

/// Leaves the bytes to libuv, which waits for room. Like all below, it gives libuv's result.
static int write_later(connection *self, const uv_buf_t *parts, unsigned count) {
    int result = uv_write(&self->write, stream_of(self), parts, count, on_written);
    self->is_writing = result == 0;
    return result;
}

/// Points `parts` at the start of the output, and gives their count. A bounded write keeps one huge
/// reply from holding up the loop, and reports progress sooner.
static unsigned gather(outbox *output, size_t most, uv_buf_t *parts, size_t *total) {
    size_t parcels = outbox_seal(output);
    unsigned count = 0;
    for (*total = 0; count < parcels && count < PARCELS_PER_WRITE && *total < most; count++) {
        uv_buf_t *part = &parts[count];
        part->base = outbox_peek(output, count, &part->len);
        if (part->len > most - *total)
            part->len = most - *total;
        *total += part->len;
    }
    return count;
}

/// Usually one system call sends it all.
static int send_plain(connection *self, outbox *output) {
    uv_buf_t parts[PARCELS_PER_WRITE];
    size_t total;
    unsigned count = gather(output, MAX_WRITE, parts, &total);
    int sent = output->failed ? UV_ENOMEM : uv_try_write(stream_of(self), parts, count);
    if (sent < 0 && sent != UV_EAGAIN)
        return sent;
    if (sent > 0)
        peer_on_sent(&self->peer, (size_t)sent);
    output = peer_output(&self->peer);
    if (output->size == 0)
        return 0;
    count = gather(output, MAX_WRITE, parts, &self->writing);
    return output->failed ? UV_ENOMEM : write_later(self, parts, count);
}

/// Takes over `records`. Unless it `should_yield` to the loop, it first tries to send them at once.
static int send_records(connection *self, buffer *records, bool should_yield) {
    self->encrypted = *records;
    *records = (buffer){0};
    uv_buf_t rest = {.base = self->encrypted.data, .len = self->encrypted.size};
    if (self->encrypted.failed)
        return UV_ENOMEM;
    int sent = should_yield || rest.len == 0 ? 0 : uv_try_write(stream_of(self), &rest, 1);
    if (sent < 0 && sent != UV_EAGAIN)
        return sent;
    if (sent > 0)
        rest = (uv_buf_t){.base = rest.base + sent, .len = rest.len - (size_t)sent};
    if (rest.len > 0)
        return write_later(self, &rest, 1);
    buffer_free(&self->encrypted);
    return 0;
}

void connection_send_handshake(connection *self, buffer *records) {
    if (send_records(self, records, false) != 0)
        connection_close(self);
    else if (!self->is_writing)
        handshake_go_on(self);
}

/// Encrypts the start of the output, and gives how much that was. Small parcels share a record.
static size_t encrypt_output(connection *self, outbox *output) {
    uv_buf_t parts[PARCELS_PER_WRITE];
    size_t total;
    unsigned count = gather(output, MAX_ENCRYPTED_WRITE, parts, &total);
    if (count == 1) {
        tls_write(self->tls, parts[0].base, total);
    } else if (count > 1) {
        char *joined = self->server->join_buffer, *end = joined;
        for (unsigned i = 0; i < count; i++)
            end = mempcpy(end, parts[i].base, parts[i].len);
        tls_write(self->tls, joined, total);
    }
    return total;
}

/// Bytes stay in the outbox until their records have been sent, so that its size holds back frames
/// and commands just as it does without TLS.
static int send_encrypted(connection *self, outbox *output) {
    _Static_assert(sizeof self->server->join_buffer >= MAX_ENCRYPTED_WRITE, "a write must fit");
    for (size_t total = 0;; output = peer_output(&self->peer)) {
        size_t size = output->failed ? 0 : encrypt_output(self, output);
        if (output->failed)
            return UV_ENOMEM;
        if (size == 0 && peer_is_over(&self->peer))
            tls_end_output(self->tls);
        total += size;
        int result = send_records(self, tls_output(self->tls), total >= MAX_WRITE);
        self->writing = self->is_writing ? size : 0;
        if (result != 0 || self->is_writing || size == 0 ||
            tls_stream_state(self->tls) == TLS_FAILED)
            return result;
        peer_on_sent(&self->peer, size);
    }
}

static void update(void *owner) {
    connection *self = owner;
    peer *other = &self->peer;
    outbox *output = peer_output(other);
    int result = 0;
    if (!self->is_writing && self->tls)
        result = send_encrypted(self, output);
    else if (!self->is_writing && output->size > 0)
        result = send_plain(self, output);
    if (result == 0 && peer_outbox(other)->failed)
        result = UV_ENOMEM;
    if (other->deadline != 0)
        sweeper_start(self->server);
    if (self->tls && tls_stream_state(self->tls) == TLS_FAILED) {
        handshake_report_failure(self, tls_stream_problem(self->tls));
        connection_close(self);
    } else if (result != 0) {
        give_up(self, result);
    } else if (self->is_writing || !peer_is_over(other)) {
        connection_set_reading(self, peer_wants_input(other));
    } else if (other->has_input_ended) {
        connection_close(self);
    } else {
        linger(self);
    }
}

// ---- Opening -----------------------------------------------------------------------------------

static void abandon(void *owner) {
    connection_close(owner);
}

void connection_serve(connection *self) {
    static const transport sockets = {update, abandon};
    enter_phase(self, PHASE_SERVED);
    peer_open(&self->peer, self->server->site, &sockets, self, self->network);
    if (self->tls)
        decrypt(self);
    update(self);
}

void connection_await_handshake(connection *self) {
    enter_phase(self, PHASE_HANDSHAKING);
    sweeper_start(self->server);
    connection_set_reading(self, true);
}

static void set_tcp_option(connection *self, int name, double value) {
    setsockopt(descriptor_of(self), IPPROTO_TCP, name, &(int){(int)value}, sizeof(int));
}

/// Keepalive makes a silent peer owe an answer. The kernel then ends any connection on which data
/// or probes have gone unanswered, or unread, for the whole time.
static void watch_for_death(connection *self, double seconds) {
    double silence = fmin(ceil(seconds / 2), MAX_KEEPALIVE_SECONDS);
    uv_tcp_keepalive(&self->socket, true, (unsigned)silence);
    set_tcp_option(self, TCP_KEEPINTVL, ceil(silence / KEEPALIVE_PROBES));
    set_tcp_option(self, TCP_USER_TIMEOUT, seconds * 1000);
}

int connection_accept(scened_server *server, connection **accepted) {
    connection *self = calloc(1, sizeof *self);
    int result = self ? uv_tcp_init(server->loop, &self->socket) : UV_ENOMEM;
    if (result != 0) {
        free(self);
        return result;
    }
    self->socket.data = self;
    self->server = server;
    self->phase = PHASE_NEW;
    if ((result = uv_accept((uv_stream_t *)&server->listener, stream_of(self))) != 0) {
        connection_close(self);
        return result;
    }
    const service *shared = &server->hub.service;
    socket_address address;
    if (find_peer(self, &address))
        self->network = address.any.sa_family == AF_INET6
                            ? network_of(&address.v6.sin6_addr, sizeof address.v6.sin6_addr)
                            : network_of(&address.v4.sin_addr, sizeof address.v4.sin_addr);
    uv_tcp_nodelay(&self->socket, true);
    set_tcp_option(self, TCP_NOTSENT_LOWAT, KERNEL_UNSENT_BYTES);
    watch_for_death(self, shared->options.peer_timeout);
    *accepted = self;
    return 0;
}
