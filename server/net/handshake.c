#include "server/net/handshake.h"

#include "server/web/first_line.h"
#include "server/web/site.h"

#include <stdio.h>

typedef struct handshake {
    job base;          ///< Its owner is the connection.
    bool was_answered; ///< By its last step.
    tls_stream *tls;
    buffer input;
} handshake;

static bool release_handshake(job *base) {
    handshake *self = (handshake *)base;
    tls_stream_destroy(self->tls);
    buffer_free(&self->input);
    return true;
}

void handshake_abandon(connection *owner) {
    job_end((job *)owner->handshake);
    owner->handshake = NULL;
}

void handshake_report_failure(connection *owner, const char *problem) {
    scened_server *server = owner->server;
    server->site->tls.failures++;
    logger_write(&server->hub.service.log, SCENED_LOG_WARN, "TLS with %s failed: %s",
                 connection_address(owner).text, problem);
}

void handshake_go_on(connection *owner) {
    handshake *self = owner->handshake;
    if (tls_stream_state(self->tls) == TLS_HANDSHAKING) {
        buffer_free(&self->input);
        connection_set_reading(owner, true);
        return;
    }
    owner->server->site->tls.handshakes++;
    owner->handshake = NULL;
    owner->tls = self->tls;
    self->tls = NULL;
    connection_serve(owner); // The input may hold the first request too.
    job_end(&self->base);
}

static scened_status run_handshake_step(job *base, scened_error *error) {
    (void)error;
    tls_handshake(((handshake *)base)->tls);
    return SCENED_OK;
}

static void on_handshake_step(job *base) {
    handshake *self = (handshake *)base;
    if (tls_stream_state(self->tls) == TLS_FAILED) {
        handshake_report_failure(base->owner, tls_stream_problem(self->tls));
        connection_refuse(base->owner, tls_output(self->tls));
    } else {
        self->was_answered = tls_output(self->tls)->size > 0;
        connection_send_handshake(base->owner, tls_output(self->tls));
    }
}

/// Answers in the client's own protocol, so that its user sees the cause.
static void refuse_plain_text(connection *owner, const char *bytes, size_t size) {
    handshake_report_failure(owner, "it sent plain text");
    first_line kind = first_line_judge(bytes, size, false);
    if (kind != FIRST_LINE_HTTP && kind != FIRST_LINE_MAYBE_HTTP) {
        scened_error error;
        scened_fail(&error, SCENED_PARSE_ERROR, "this port speaks only TLS, and got plain text");
        connection_refuse_with(owner, &error);
        return;
    }
    static const char body[] = "this port speaks only TLS: use https:// or wss://\n";
    char response[256];
    int length = snprintf(response, sizeof response,
                          "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n"
                          "Content-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s",
                          strlen(body), body);
    connection_refuse(owner, &(buffer){.data = response, .size = (size_t)length});
}

void handshake_receive(connection *owner, const char *bytes, size_t size) {
    if (!owner->handshake && bytes[0] != TLS_FIRST_BYTE) {
        refuse_plain_text(owner, bytes, size);
        return;
    }
    if (!owner->handshake && (owner->handshake = malloc(sizeof *owner->handshake)))
        *owner->handshake = (handshake){
            .base = {.owner = owner, .on_ready = on_handshake_step, .release = release_handshake},
            .tls = tls_stream_create(owner->server->credentials)};
    handshake *self = owner->handshake;
    if (self)
        buffer_append(&self->input, bytes, size);
    if (!self || !self->tls || self->input.failed) {
        handshake_report_failure(owner, "out of memory");
        connection_close(owner);
        return;
    }
    tls_feed(self->tls, self->input.data, self->input.size);
    connection_set_reading(owner, false);
    // If every step waited its turn, a large crowd would all get halfway and then all time out.
    job_runner runner = {self->was_answered ? workers_start_first : workers_start, workers_collect,
                         &owner->server->handshakers};
    job_offload(&self->base, &runner, run_handshake_step);
}
