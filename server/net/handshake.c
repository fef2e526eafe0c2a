#include "server/net/handshake.h"

#include "server/web/first_line.h"
#include "server/web/site.h"

#include <stdio.h>

typedef struct handshake {
    errand step; ///< First, so that each converts to the other.
    connection *owner;
    atomic_bool is_abandoned; ///< Its owner is gone.
    bool is_away;
    bool was_answered; ///< By its last step.
    // These belong to the worker while it is away.
    tls_stream *tls;
    buffer input;
} handshake;

static void release(handshake *self) {
    tls_stream_destroy(self->tls);
    buffer_free(&self->input);
    free(self);
}

void handshake_abandon(connection *owner) {
    handshake *self = owner->handshake;
    owner->handshake = NULL;
    if (self && self->is_away)
        atomic_store(&self->is_abandoned, true);
    else if (self)
        release(self);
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
    release(self);
}

static void do_step(errand *step) {
    handshake *self = (handshake *)step;
    if (!atomic_load(&self->is_abandoned))
        tls_handshake(self->tls);
}

static void end_step(errand *step) {
    handshake *self = (handshake *)step;
    self->is_away = false;
    if (atomic_load(&self->is_abandoned)) {
        release(self);
    } else if (tls_stream_state(self->tls) == TLS_FAILED) {
        handshake_report_failure(self->owner, tls_stream_problem(self->tls));
        connection_refuse(self->owner, tls_output(self->tls));
    } else {
        self->was_answered = tls_output(self->tls)->size > 0;
        connection_send_handshake(self->owner, tls_output(self->tls));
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
        *owner->handshake = (handshake){.step = {.work = do_step, .done = end_step},
                                        .owner = owner,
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
    self->is_away = true;
    // If every step waited its turn, a large crowd would all get halfway and then all time out.
    if (self->was_answered)
        workers_start_first(&owner->server->handshakers, &self->step);
    else
        workers_start(&owner->server->handshakers, &self->step);
}
