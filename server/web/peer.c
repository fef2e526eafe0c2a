#include "server/web/peer.h"

#include "server/commands/request.h"
#include "server/web/first_line.h"
#include "server/web/http.h"
#include "server/web/site.h"

// ---- Lines -------------------------------------------------------------------------------------

static void receive_lines(peer *self, const char *bytes, size_t size) {
    if (self->session)
        session_receive(self->session, bytes, size);
}

static void end_lines(peer *self) {
    if (self->session)
        session_end_input(self->session);
}

static const dialect lines = {.receive = receive_lines, .end_input = end_lines};

static void start_lines(peer *self) {
    peer_make_room(self);
    peer_start_session(self, NULL);
    peer_switch(self, &lines, NULL);
}

// ---- Before the first line ---------------------------------------------------------------------

static void start_http(peer *self) {
    if (self->session)
        session_close(self->session);
    self->session = NULL;
    http_start(self);
}

static void decide(peer *self) {
    bool is_too_long = self->held.size > HTTP_MAX_HEAD;
    switch (first_line_judge(self->held.data, self->held.size, self->has_input_ended)) {
    case FIRST_LINE_BLANK:
        if (is_too_long)
            start_lines(self);
        break;
    case FIRST_LINE_MAYBE_HTTP:
        if (is_too_long)
            start_http(self);
        else if (self->deadline == 0)
            site_set_deadline(self, REQUEST_SECONDS);
        break;
    case FIRST_LINE_HTTP:
        start_http(self);
        break;
    case FIRST_LINE_OTHER:
        start_lines(self);
        break;
    }
}

static void receive_undecided(peer *self, const char *bytes, size_t size) {
    buffer_append(&self->held, bytes, size);
    if (!self->held.failed) {
        decide(self);
        return;
    }
    peer_outbox(self)->failed = true;
    if (self->session)
        hub_enqueue(self->session, QUEUE_CHANGED);
}

static void expire_undecided(peer *self) {
    if (first_line_judge(self->held.data, self->held.size, false) == FIRST_LINE_MAYBE_HTTP) {
        start_http(self);
        self->speaks->expire(self);
    } else if (!peer_start_session(self, NULL)) {
        peer_switch(self, &lines, NULL);
    }
}

static const dialect undecided = {
    .receive = receive_undecided, .end_input = decide, .expire = expire_undecided};

// ---- For dialects ------------------------------------------------------------------------------

static void release_dialect(peer *self) {
    if (self->speaks->release)
        self->speaks->release(self);
}

void peer_switch(peer *self, const dialect *next, void *state) {
    release_dialect(self);
    self->speaks = next;
    self->state = state;
    buffer held = self->held;
    self->held = (buffer){0};
    if (held.size > 0)
        peer_receive(self, held.data, held.size);
    buffer_free(&held);
    if (self->has_input_ended)
        peer_end_input(self);
}

static scened_status open_session(peer *self, scened_error *error) {
    TRY(session_open(self->site->hub, self->carrier, self->owner, &self->session, error));
    self->session->client.network = self->network;
    self->session->is_remote = true;
    return SCENED_OK;
}

void peer_make_room(peer *self) {
    hub *sessions = self->site->hub;
    if (!self->session && sessions->service.client_count >= sessions->service.options.max_clients)
        hub_evict_stranger(sessions, self->network);
}

bool peer_start_session(peer *self, envelope *wrap) {
    hub *sessions = self->site->hub;
    scened_error error;
    if (self->session || open_session(self, &error) == SCENED_OK) {
        site_clear_deadline(self);
        return true;
    }
    logger_write(&sessions->service.log, SCENED_LOG_WARN, "refused a connection: %s",
                 error.message);
    buffer line = {0};
    request_write_refusal(&line, &error);
    self->output.wrap = wrap;
    outbox_add_reply(&self->output, &line);
    buffer_free(&line);
    self->is_closing = true;
    return false;
}

// ---- For the carrier ---------------------------------------------------------------------------

void peer_open(peer *self, site *host, const transport *carrier, void *owner, network_id network) {
    *self = (peer){
        .site = host, .carrier = carrier, .owner = owner, .network = network, .speaks = &undecided};
    // A client that stays silent holds a place like any other. Where there is none to hold, it has
    // a moment in which to show that it only wants HTTP.
    if (open_session(self, NULL) != SCENED_OK)
        site_set_deadline(self, FULL_SERVER_SECONDS);
}

void peer_close(peer *self) {
    release_dialect(self);
    site_clear_deadline(self);
    if (self->session)
        session_close(self->session);
    buffer_free(&self->held);
    outbox_free(&self->output);
    *self = (peer){0};
}

void peer_end_input(peer *self) {
    self->has_input_ended = true;
    if (self->speaks->end_input)
        self->speaks->end_input(self);
}

bool peer_wants_input(const peer *self) {
    if (self->has_input_ended)
        return false;
    return self->session ? session_wants_input(self->session) : self->held.size <= HTTP_MAX_HEAD;
}

outbox *peer_output(peer *self) {
    if (self->speaks->advance)
        self->speaks->advance(self);
    return peer_outbox(self);
}

void peer_on_sent(peer *self, size_t size) {
    outbox_consume(peer_outbox(self), size);
    if (self->session)
        session_on_sent(self->session, size);
    else
        site_set_deadline(self, STALL_SECONDS);
}

bool peer_is_over(const peer *self) {
    return self->session ? session_is_over(self->session)
                         : self->is_closing && self->output.size == 0;
}
