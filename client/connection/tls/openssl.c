#include "client/connection/tls.h"
#include "protocol/support/error.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

struct tls_link {
    SSL_CTX *context;
    BIO_METHOD *writer;
    SSL *connection;
    int socket;
};

/// OpenSSL's own way to write to a socket raises SIGPIPE.
static int write_quietly(BIO *writer, const char *bytes, int size) {
    const tls_link *self = BIO_get_data(writer);
    ssize_t sent = send(self->socket, bytes, (size_t)size, MSG_NOSIGNAL);
    BIO_clear_retry_flags(writer);
    if (sent < 0 && (errno == EAGAIN || errno == EINTR))
        BIO_set_retry_write(writer);
    return (int)sent;
}

static long control_writer(BIO *writer, int command, long number, void *pointer) {
    (void)writer, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/// Empties this thread's list of OpenSSL's errors, and gives the first.
static const char *take_problem(const char *otherwise) {
    unsigned long first = ERR_get_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    return first && reason ? reason : otherwise;
}

static scened_status set_up(tls_link *self, const char *ca_file, scened_error *error) {
    ERR_clear_error();
    self->context = SSL_CTX_new(TLS_client_method());
    self->writer = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "socket without SIGPIPE");
    if (!self->context || !self->writer)
        return FAIL(error, SCENED_IO_ERROR, "cannot set up TLS: %s", take_problem("out of memory"));
    BIO_meth_set_write(self->writer, write_quietly);
    BIO_meth_set_ctrl(self->writer, control_writer);
    SSL_CTX_set_min_proto_version(self->context, TLS1_2_VERSION);
    SSL_CTX_set_verify(self->context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_mode(self->context,
                     SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    // Each message shows where it ends, so a cut cannot pass for a whole one.
    SSL_CTX_set_options(self->context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    if (ca_file ? SSL_CTX_load_verify_file(self->context, ca_file)
                : SSL_CTX_set_default_verify_paths(self->context))
        return SCENED_OK;
    return FAIL(error, SCENED_IO_ERROR, "cannot read PEM certificates from %.200s: %s",
                ca_file ? ca_file : "the system", take_problem("it has none"));
}

scened_status tls_create(const char *ca_file, tls_link **created, scened_error *error) {
    tls_link *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    scened_status status = set_up(self, ca_file, error);
    if (status == SCENED_OK)
        *created = self;
    else
        tls_destroy(self);
    return status;
}

void tls_destroy(tls_link *self) {
    SSL_free(self->connection);
    SSL_CTX_free(self->context);
    BIO_meth_free(self->writer);
    free(self);
}

bool tls_begin(tls_link *self, int socket, const char *host) {
    SSL_free(self->connection);
    SSL *connection = self->connection = SSL_new(self->context);
    BIO *writer = connection ? BIO_new(self->writer) : NULL;
    if (!writer)
        return false;
    self->socket = socket;
    BIO_set_data(writer, self);
    BIO_set_init(writer, true);
    SSL_set0_wbio(connection, writer);
    SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    // An address is checked as one, and must not be sent as the server's name.
    return SSL_set_rfd(connection, socket) &&
           (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host) ||
            (SSL_set1_host(connection, host) && SSL_set_tlsext_host_name(connection, host)));
}

tls_progress tls_shake_hands(tls_link *self, scened_error *error) {
    ERR_clear_error();
    int state = SSL_get_error(self->connection, SSL_connect(self->connection));
    if (state == SSL_ERROR_NONE)
        return TLS_DONE;
    if (state == SSL_ERROR_WANT_READ || state == SSL_ERROR_WANT_WRITE)
        return state == SSL_ERROR_WANT_READ ? TLS_WANTS_READ : TLS_WANTS_WRITE;
    bool is_plain = ERR_GET_REASON(ERR_peek_error()) == SSL_R_WRONG_VERSION_NUMBER;
    const char *problem = take_problem("the server closed the connection");
    long verdict = SSL_get_verify_result(self->connection);
    if (verdict != X509_V_OK)
        scened_fail(error, SCENED_DISCONNECTED, "its certificate is not trusted: %s",
                    X509_verify_cert_error_string(verdict));
    else
        scened_fail(error, SCENED_DISCONNECTED, "the TLS handshake failed: %s",
                    is_plain ? "the server does not speak TLS" : problem);
    return TLS_FAILED;
}

/// After a read or a write that has moved nothing.
static transfer stop(const tls_link *self, size_t size) {
    int failure = errno, state = SSL_get_error(self->connection, 0);
    transfer result = {size, state != SSL_ERROR_WANT_READ && state != SSL_ERROR_WANT_WRITE, NULL};
    if (result.has_ended && state != SSL_ERROR_ZERO_RETURN)
        result.problem = take_problem(strerror(failure));
    return result;
}

transfer tls_receive(tls_link *self, char *space, size_t room) {
    ERR_clear_error();
    size_t size = 0;
    for (size_t part; room - size >= SSL3_RT_MAX_PLAIN_LENGTH; size += part)
        if (!SSL_read_ex(self->connection, space + size, room - size, &part))
            return stop(self, size);
    return (transfer){.size = size};
}

transfer tls_send(tls_link *self, const char *bytes, size_t size) {
    ERR_clear_error();
    for (size_t sent = 0, part; sent < size; sent += part)
        if (!SSL_write_ex(self->connection, bytes + sent, size - sent, &part))
            return stop(self, sent);
    return (transfer){.size = size};
}
