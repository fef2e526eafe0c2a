#include "server/net/connection.h"

#include "server/commands/request.h"
#include "server/web/site.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

enum {
    PARCELS_PER_WRITE = 64,
    MAX_WRITE = 1 << 20,
    /// Left to itself, the kernel takes megabytes of stale frames for a client that has stalled.
    KERNEL_UNSENT_BYTES = 128 << 10,
    KEEPALIVE_SECONDS = 60,
    LINGER_MILLISECONDS = 5000,
    SWEEP_MILLISECONDS = 250,
    MAX_LINGERING = 1024,
    /// Kept free for refusals. With none left, libuv drops new connections without a word.
    SPARE_DESCRIPTORS = 8,
};

struct connection {
    uv_tcp_t socket;
    scened_server *server;
    bool is_served; ///< Whether `peer` is open. Not once the connection lingers or is closed.
    bool is_reading;
    size_t writing; ///< The bytes that `write` holds, while the socket is full.
    uv_write_t write;
    uint64_t lingers_until; ///< In the loop's milliseconds, or 0.
    TAILQ_ENTRY(connection) link;
    peer peer;
};

static uv_stream_t *stream_of(connection *self) {
    return (uv_stream_t *)&self->socket;
}

// ---- Closing -----------------------------------------------------------------------------------

static void on_closed(uv_handle_t *socket) {
    free(socket->data);
}

static void leave_list(connection *self) {
    scened_server *server = self->server;
    if (self->is_served) {
        self->is_served = false;
        peer_close(&self->peer);
        TAILQ_REMOVE(&server->connections, self, link);
    } else if (self->lingers_until) {
        self->lingers_until = 0;
        TAILQ_REMOVE(&server->lingering, self, link);
        server->lingering_count--;
    }
}

static void close_now(void *owner) {
    connection *self = owner;
    uv_close((uv_handle_t *)&self->socket, on_closed);
    leave_list(self);
}

void connection_close_all(scened_server *server) {
    while (!TAILQ_EMPTY(&server->connections))
        close_now(TAILQ_FIRST(&server->connections));
    while (!TAILQ_EMPTY(&server->lingering))
        close_now(TAILQ_FIRST(&server->lingering));
    free(server->site);
    server->site = NULL;
}

static void on_sweep(uv_timer_t *sweeper) {
    scened_server *server = sweeper->data;
    site_sweep(server->site);
    connection *oldest;
    while ((oldest = TAILQ_FIRST(&server->lingering)) &&
           oldest->lingers_until <= uv_now(server->loop))
        close_now(oldest);
    if (!oldest && server->site->visitor_count == 0)
        uv_timer_stop(sweeper);
}

static void start_sweeping(scened_server *server) {
    if (!uv_is_active((uv_handle_t *)&server->sweeper))
        uv_timer_start(&server->sweeper, on_sweep, SWEEP_MILLISECONDS, SWEEP_MILLISECONDS);
}

static void set_reading(connection *self, bool should_read);
static void update(void *owner);

/// Ends our side, and discards input until the peer ends its own. Closing a socket with unread
/// input resets it, and the peer may then never see the error that it was sent.
static void linger(connection *self) {
    scened_server *server = self->server;
    leave_list(self);
    if (server->lingering_count == MAX_LINGERING)
        close_now(TAILQ_FIRST(&server->lingering));
    server->lingering_count++;
    start_sweeping(server);
    self->lingers_until = uv_now(server->loop) + LINGER_MILLISECONDS;
    TAILQ_INSERT_TAIL(&server->lingering, self, link);
    uv_os_fd_t descriptor;
    if (uv_fileno((uv_handle_t *)&self->socket, &descriptor) == 0)
        shutdown(descriptor, SHUT_WR);
    set_reading(self, true);
}

// ---- Reading -----------------------------------------------------------------------------------

static void on_alloc(uv_handle_t *socket, size_t suggested_size, uv_buf_t *space) {
    (void)suggested_size;
    connection *self = socket->data;
    *space = uv_buf_init(self->server->read_buffer, READ_SIZE);
}

/// libuv reports a reset that arrives together with data as an ordinary end of input.
static bool has_half_closed(connection *self) {
    struct sockaddr_storage address;
    return uv_tcp_getpeername(&self->socket, (struct sockaddr *)&address, &(int){sizeof address}) ==
           0;
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *space) {
    connection *self = socket->data;
    if (size < 0 && (size != UV_EOF || !self->is_served || !has_half_closed(self))) {
        close_now(self);
        return;
    }
    if (!self->is_served)
        return;
    if (size == UV_EOF)
        peer_end_input(&self->peer);
    else
        peer_receive(&self->peer, space->base, (size_t)size);
    // A session has its update after its turn, when there is something to send.
    if (self->peer.session && self->peer.deadline == 0)
        set_reading(self, peer_wants_input(&self->peer));
    else
        update(self);
}

static void set_reading(connection *self, bool should_read) {
    if (should_read == self->is_reading)
        return;
    self->is_reading = should_read;
    if (!should_read)
        uv_read_stop(stream_of(self));
    else if (uv_read_start(stream_of(self), on_alloc, on_read) != 0)
        close_now(self);
}

// ---- Writing -----------------------------------------------------------------------------------

static void on_written(uv_write_t *write, int result) {
    connection *self = write->handle->data;
    if (!self->is_served)
        return;
    if (result != 0) {
        close_now(self);
        return;
    }
    self->server->hub.time = self->server->hub.service.now();
    peer_on_sent(&self->peer, self->writing);
    self->writing = 0;
    if (self->peer.session)
        hub_enqueue(self->peer.session, QUEUE_CHANGED);
    else
        update(self);
}

/// Points `parts` at the start of the output, and gives their count.
static unsigned gather(outbox *output, uv_buf_t *parts, size_t *total) {
    size_t parcels = outbox_seal(output);
    unsigned count = 0;
    // A bounded write keeps one huge reply from holding up the loop, and reports progress sooner.
    for (*total = 0; count < parcels && count < PARCELS_PER_WRITE && *total < MAX_WRITE; count++) {
        uv_buf_t *part = &parts[count];
        part->base = outbox_peek(output, count, &part->len);
        if (part->len > MAX_WRITE - *total)
            part->len = MAX_WRITE - *total;
        *total += part->len;
    }
    return count;
}

/// Usually one system call sends it all. What is left goes to libuv, which waits for room.
static bool send_output(connection *self, outbox *output) {
    uv_buf_t parts[PARCELS_PER_WRITE];
    size_t total;
    unsigned count = gather(output, parts, &total);
    if (output->failed)
        return false;
    int sent = uv_try_write(stream_of(self), parts, count);
    if (sent < 0 && sent != UV_EAGAIN)
        return false;
    if (sent > 0)
        peer_on_sent(&self->peer, (size_t)sent);
    output = peer_output(&self->peer);
    if (output->size == 0)
        return !output->failed;
    count = gather(output, parts, &self->writing);
    return !output->failed &&
           uv_write(&self->write, stream_of(self), parts, count, on_written) == 0;
}

static void update(void *owner) {
    connection *self = owner;
    peer *other = &self->peer;
    outbox *output = peer_output(other);
    if (other->deadline != 0)
        start_sweeping(self->server);
    bool has_failed =
        output->failed || (output->size > 0 && !self->writing && !send_output(self, output));
    if (!has_failed && !peer_is_over(other))
        set_reading(self, peer_wants_input(other));
    else if (has_failed || other->has_input_ended)
        close_now(self);
    else
        linger(self);
}

static const transport tcp_transport = {update, close_now};

// ---- Accepting ---------------------------------------------------------------------------------

/// A new descriptor is the lowest that is free, so its number tells how many are in use.
static scened_status check_descriptors(scened_server *server, uv_os_fd_t newest,
                                       scened_error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
        (rlim_t)newest + SPARE_DESCRIPTORS < limit.rlim_cur)
        return SCENED_OK;
    if (server->lingering_count >= SPARE_DESCRIPTORS / 2)
        close_now(TAILQ_FIRST(&server->lingering));
    return FAIL(error, SCENED_LIMIT,
                "the server is full: it ran out of file descriptors (ulimit -n is %llu) before "
                "--max-clients",
                (unsigned long long)limit.rlim_cur);
}

static void refuse(connection *self, const scened_error *error) {
    logger_write(&self->server->hub.service.log, SCENED_LOG_WARN, "refused a connection: %s",
                 error->message);
    buffer line = {0};
    request_write_refusal(&line, error);
    if (!line.failed)
        uv_try_write(stream_of(self), &(uv_buf_t){.base = line.data, .len = line.size}, 1);
    buffer_free(&line);
    linger(self);
}

int connection_accept(scened_server *server) {
    connection *self = calloc(1, sizeof *self);
    int result = self ? uv_tcp_init(server->loop, &self->socket) : UV_ENOMEM;
    if (result != 0) {
        free(self);
        return result;
    }
    self->socket.data = self;
    self->server = server;
    uv_os_fd_t descriptor;
    result = uv_accept((uv_stream_t *)&server->listener, stream_of(self));
    if (result == 0)
        result = uv_fileno((uv_handle_t *)&self->socket, &descriptor);
    if (result != 0) {
        close_now(self);
        return result;
    }

    scened_error error;
    if (check_descriptors(server, descriptor, &error) != SCENED_OK) {
        refuse(self, &error);
        return 0;
    }
    peer_open(&self->peer, server->site, &tcp_transport, self);
    self->is_served = true;
    TAILQ_INSERT_TAIL(&server->connections, self, link);
    uv_tcp_nodelay(&self->socket, true);
    uv_tcp_keepalive(&self->socket, true, KEEPALIVE_SECONDS);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){KERNEL_UNSENT_BYTES},
               sizeof(int));
    update(self);
    return 0;
}
