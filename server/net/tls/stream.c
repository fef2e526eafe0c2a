#include "server/net/tls/credentials.h"

#include <openssl/err.h>
#include <time.h>

enum {
    /// Key updates and alerts after the handshake. They carry no command, so no other limit on a
    /// client covers the time that they take.
    MAX_CONTROLS_PER_SECOND = 32,
};

struct tls_stream {
    SSL *ssl;
    tls_state state;
    const char *problem;
    const char *unread;
    size_t unread_size;
    buffer output;
    time_t second; ///< The one in which `controls` were counted.
    unsigned controls;
};

static void fail(tls_stream *self, const char *problem) {
    if (self->state != TLS_FAILED)
        self->problem = problem;
    self->state = TLS_FAILED;
}

// ---- The pipe ----------------------------------------------------------------------------------
// OpenSSL's memory BIO would copy all input, and keep its largest size for as long as it lived.

static int pipe_read(BIO *pipe, char *space, size_t size, size_t *given) {
    tls_stream *self = BIO_get_data(pipe);
    BIO_clear_retry_flags(pipe);
    if (self->unread_size == 0 || self->state == TLS_FAILED) {
        BIO_set_retry_read(pipe);
        return 0;
    }
    *given = size < self->unread_size ? size : self->unread_size;
    memcpy(space, self->unread, *given);
    self->unread += *given;
    self->unread_size -= *given;
    return 1;
}

static int pipe_write(BIO *pipe, const char *bytes, size_t size, size_t *taken) {
    tls_stream *self = BIO_get_data(pipe);
    buffer_append(&self->output, bytes, size);
    *taken = size;
    return !self->output.failed;
}

static long pipe_control(BIO *pipe, int command, long number, void *pointer) {
    (void)pipe, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_create_pipe(void) {
    BIO_METHOD *pipe = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "scened");
    if (pipe) {
        BIO_meth_set_read_ex(pipe, pipe_read);
        BIO_meth_set_write_ex(pipe, pipe_write);
        BIO_meth_set_ctrl(pipe, pipe_control);
    }
    return pipe;
}

// ---- The stream --------------------------------------------------------------------------------

tls_stream *tls_stream_create(const tls_credentials *credentials) {
    tls_stream *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->ssl = SSL_new(credentials->context);
    BIO *pipe = self->ssl ? BIO_new(credentials->pipe) : NULL;
    if (!pipe) {
        tls_stream_destroy(self);
        return NULL;
    }
    BIO_set_data(pipe, self);
    BIO_set_init(pipe, true);
    SSL_set_bio(self->ssl, pipe, pipe);
    SSL_set_accept_state(self->ssl);
    return self;
}

void tls_stream_destroy(tls_stream *self) {
    if (!self)
        return;
    SSL_free(self->ssl);
    buffer_free(&self->output);
    free(self);
}

tls_state tls_stream_state(const tls_stream *self) {
    return self->state;
}

const char *tls_stream_problem(const tls_stream *self) {
    return self->problem;
}

buffer *tls_output(tls_stream *self) {
    return &self->output;
}

void tls_feed(tls_stream *self, const char *bytes, size_t size) {
    self->unread = bytes;
    self->unread_size = size;
}

/// Takes note of why a call to OpenSSL has stopped.
static void note_halt(tls_stream *self, int result) {
    int cause = SSL_get_error(self->ssl, result);
    if (cause == SSL_ERROR_ZERO_RETURN && self->state == TLS_OPEN)
        self->state = TLS_INPUT_ENDED;
    else if (cause == SSL_ERROR_ZERO_RETURN)
        fail(self, "the client gave up");
    else if (cause != SSL_ERROR_WANT_READ)
        fail(self, tls_take_reason());
}

static void count_control(int is_written, int version, int kind, const void *bytes, size_t size,
                          SSL *ssl, void *owner) {
    (void)is_written, (void)version, (void)bytes, (void)size, (void)ssl;
    tls_stream *self = owner;
    if (kind != SSL3_RT_HANDSHAKE && kind != SSL3_RT_ALERT)
        return;
    time_t second = time(NULL);
    self->controls = second == self->second ? self->controls + 1 : 1;
    self->second = second;
    if (self->controls > MAX_CONTROLS_PER_SECOND)
        fail(self, "too many key updates or alerts");
}

void tls_handshake(tls_stream *self) {
    ERR_clear_error();
    int result = SSL_do_handshake(self->ssl);
    if (result != 1) {
        note_halt(self, result);
        return;
    }
    self->state = TLS_OPEN;
    SSL_set_msg_callback(self->ssl, count_control);
    SSL_set_msg_callback_arg(self->ssl, self);
}

size_t tls_read(tls_stream *self, char *space, size_t size) {
    // SSL_get_error() would blame this stream for whatever others had left in the queue.
    ERR_clear_error();
    size_t total = 0;
    while (total < size && self->state == TLS_OPEN) {
        size_t part;
        if (!SSL_read_ex(self->ssl, space + total, size - total, &part)) {
            note_halt(self, 0);
            break;
        }
        total += part;
    }
    return total;
}

void tls_write(tls_stream *self, const char *bytes, size_t size) {
    size_t taken;
    if (self->state != TLS_FAILED && !SSL_write_ex(self->ssl, bytes, size, &taken))
        fail(self, tls_take_reason());
}

void tls_end_output(tls_stream *self) {
    if (self->state != TLS_FAILED && !(SSL_get_shutdown(self->ssl) & SSL_SENT_SHUTDOWN) &&
        SSL_shutdown(self->ssl) < 0)
        fail(self, tls_take_reason());
}
