#include "server/web/http.h"

#include "server/web/routes.h"
#include "server/web/site.h"

static void clear(exchange *current) {
    job_end(current->job);
    http_request_free(&current->request);
    buffer_free(&current->head);
    *current = (exchange){.peer = current->peer};
}

static void release(peer *self) {
    if (self->state)
        clear(self->state);
    free(self->state);
}

static void receive(peer *self, const char *bytes, size_t size) {
    if (!self->is_closing)
        buffer_append(&self->held, bytes, size);
    self->output.failed |= self->held.failed;
}

static void start_answer(exchange *current, bool is_last) {
    current->is_answered = true;
    current->is_last = is_last;
    site_set_deadline(current->peer, STALL_SECONDS);
}

static void read_request(exchange *current) {
    buffer *held = &current->peer->held;
    http_request *request = &current->request;
    if (request->size == 0)
        site_set_deadline(current->peer, REQUEST_SECONDS);
    size_t size = held->size;
    scened_error error;
    http_code code = http_request_read(request, held->data, &size, &error);
    held->size -= size;
    memmove(held->data, held->data + size, held->size);
    if (held->size == 0)
        buffer_free(held);

    if (code != HTTP_OK) {
        start_answer(current, true);
        response_refuse(current, code, "%s", error.message);
    } else if (request->is_whole) {
        // No route reads a body, and what is left of one must not pass for the next request.
        start_answer(current, !request->keeps_alive || request->has_body);
        routes_serve(current);
    }
}

static void start_closing(peer *self) {
    self->is_closing = true;
    buffer_free(&self->held);
}

static void advance(peer *self) {
    if (self->output.failed || self->is_closing)
        return;
    exchange *current = self->state;
    if (current->job && !job_is_waiting(current->job) && !current->step(current)) {
        job_end(current->job);
        current->job = NULL;
    }
    if (current->job || self->output.size > 0)
        return;
    if (current->upgrade) {
        current->upgrade(self);
        return;
    }
    if (current->is_last) {
        start_closing(self);
        return;
    }
    if (current->is_answered) {
        clear(current);
        site_set_deadline(self, IDLE_SECONDS);
    }
    if (self->held.size > 0)
        read_request(current);
    if (!current->is_answered && self->has_input_ended)
        start_closing(self);
}

static void expire(peer *self) {
    exchange *current = self->state;
    if (!current || current->is_answered) {
        self->output.failed = true;
    } else if (current->request.size == 0 && self->held.size == 0) {
        start_closing(self);
    } else {
        start_answer(current, true);
        response_refuse(current, HTTP_REQUEST_TIMEOUT,
                        "the request's headers did not all come within %d seconds",
                        REQUEST_SECONDS);
    }
}

static const dialect http = {
    .receive = receive, .advance = advance, .expire = expire, .release = release};

void http_start(peer *self) {
    exchange *current = malloc(sizeof *current);
    if (current)
        *current = (exchange){.peer = self};
    else
        self->output.failed = true;
    site_set_deadline(self, REQUEST_SECONDS);
    peer_switch(self, &http, current);
}
