#include "server/session/session.h"

#include "protocol/frame_format.h"
#include "server/commands/events.h"
#include "server/commands/gate.h"
#include "server/commands/presence.h"
#include "server/commands/request.h"
#include "server/commands/signals.h"
#include "server/commands/upload.h"
#include "server/session/hub.h"

#include <inttypes.h>

enum {
    /// With this much unsent a subscriber is behind, and is sent the present once it has read.
    FRAME_MARK = 256 << 10,
    /// With this much unsent, commands wait. Frames alone seldom reach it.
    COMMAND_MARK = 1 << 20,
    READ_AHEAD = 128 << 10,
};

static bool is_backed_up(const session *self) {
    return self->output.size + held_size(&self->held) >= COMMAND_MARK;
}

static void count_buffered(session *self) {
    size_t buffered = self->input.bytes.size + self->output.own_size + held_size(&self->held) +
                      self->call.reply.size + (self->call.job ? self->call.job->scratch.size : 0);
    self->hub->service.buffered += buffered - self->buffered;
    self->buffered = buffered;
}

/// Drops the waiting commands and the stream. What is already queued is still sent.
static void wind_down(session *self) {
    self->is_closing = true;
    presence_leave(&self->hub->service, &self->client);
    upload_abandon(&self->hub->service, &self->client);
    call_end_job(&self->call);
    buffer_free(&self->call.reply);
    line_reader_free(&self->input);
    self->unfinished = 0;
    count_buffered(self);
}

// ---- Waiting for the disk ----------------------------------------------------------------------

/// Where a reply goes now: out, or behind the client's last edit if that is not yet on disk.
static outbox *reply_queue(session *self) {
    ticket awaited = self->client.awaited;
    if (!awaited || store_is_saved(self->hub->service.store, awaited))
        return &self->output;
    hub_enqueue(self, QUEUE_HELD);
    return held_after(&self->held, awaited, self->output.wrap);
}

static void send_reply(session *self) {
    outbox_add_reply(reply_queue(self), &self->call.reply);
}

void session_on_commit(session *self) {
    service *shared = &self->hub->service;
    if (!held_release(&self->held, shared->store, &self->output)) {
        logger_write(&shared->log, SCENED_LOG_WARN,
                     "client %" PRIu64 " was cut off: its edits could not be saved",
                     self->client.id);
        held_free(&self->held);
        self->has_unsaved_edits = true;
        wind_down(self);
    }
    if (self->held.count == 0) {
        hub_dequeue(self, QUEUE_HELD);
        self->client.needs_resume |= self->is_holding_frames;
        self->is_holding_frames = false;
    }
    hub_enqueue(self, QUEUE_READY);
    hub_enqueue(self, QUEUE_CHANGED);
}

// ---- The sink of its stream --------------------------------------------------------------------

static bool is_writable(void *owner) {
    session *self = owner;
    bool has_room = self->output.size < FRAME_MARK && !self->output.failed && !self->is_closing &&
                    !self->is_holding_frames;
    self->has_refused_frame |= !has_room;
    return has_room;
}

static void send_frame(void *owner, chunk *frame) {
    session *self = owner;
    outbox_add_frame(&self->output, frame);
    hub_enqueue(self, QUEUE_CHANGED);
}

/// Acts at once: by the session's next turn, a slow subscriber may be owed another frame.
static void on_settled(void *owner) {
    session *self = owner;
    signals_on_settled(&self->hub->service, &self->client);
    if (self->is_holding_reply) {
        self->is_holding_reply = false;
        send_reply(self);
    } else if (self->input.ended && self->is_starved) {
        self->is_closing = true;
    } else if (!self->call.job) {
        return;
    }
    hub_enqueue(self, QUEUE_READY);
}

static void break_off(void *owner) {
    session *self = owner;
    self->output.failed = true;
    hub_enqueue(self, QUEUE_CHANGED);
}

static const frame_sink session_sink = {is_writable, send_frame, on_settled, break_off};

// ---- Opening and closing -----------------------------------------------------------------------

static void set_deadline(session *self) {
    const service *shared = &self->hub->service;
    self->deadline = shared->now() + shared->options.hello_timeout;
    hub_dequeue(self, QUEUE_TIMED);
    hub_enqueue(self, QUEUE_TIMED);
}

void session_on_deadline(session *self) {
    service *shared = &self->hub->service;
    // This is still the deadline for `hello`. Telling it why it is dismissed will set another.
    if (self->client.dismissal.reason && !self->is_closing)
        return;
    if (self->client.dismissal.reason) {
        self->client.cut_off_for = "it did not read why it was dismissed";
        break_off(self);
    } else if (!self->client.rights) {
        SERVICE_BREACH(shared, BREACH_HELLO_TIME,
                       "client %" PRIu64 " was cut off: it did not log in within --hello-timeout",
                       self->client.id);
        client_dismiss(shared, &self->client, "timeout", "no \"hello\" within --hello-timeout");
    }
}

scened_status session_open(hub *host, const transport *carrier, void *owner, session **opened,
                           scened_error *error) {
    service *shared = &host->service;
    if (shared->client_count >= shared->options.max_clients) {
        shared->counters.breaches[BREACH_CLIENTS] += error != NULL;
        return FAIL(error, SCENED_LIMIT, "the server is full: --max-clients is %" PRIu32,
                    shared->options.max_clients);
    }
    if (shared->store)
        TRY(store_check_client(shared->store, shared->last_client_id + 1, error));
    session *self = malloc(sizeof *self);
    if (!self)
        return FAIL_MEMORY(error);
    *self = (session){
        .client = {.id = ++shared->last_client_id,
                   .stage = shared->stages.main,
                   .sink = &session_sink,
                   .queued_bytes = &self->output.size},
        .hub = host,
        .carrier = carrier,
        .owner = owner,
        .is_starved = true,
        .input = {.max_size = shared->options.max_line},
        .call = {.service = shared, .client = &self->client},
    };
    if (gate_is_guarded(shared))
        set_deadline(self);
    TAILQ_INSERT_TAIL(&shared->clients, &self->client, in_service);
    shared->client_count++;
    shared->stranger_count++;
    logger_write(&shared->log, SCENED_LOG_DEBUG, "client %" PRIu64 " connected", self->client.id);
    *opened = self;
    return SCENED_OK;
}

void session_close(session *self) {
    service *shared = &self->hub->service;
    const char *cause = self->client.cut_off_for;
    shared->counters.breaches[BREACH_EVENT_BACKLOG] += cause && !self->client.dismissal.reason;
    if (self->output.failed)
        logger_write(&shared->log, cause ? SCENED_LOG_WARN : SCENED_LOG_ERROR,
                     "client %" PRIu64 " was cut off: %s", self->client.id,
                     cause ? cause : "out of memory");
    else
        logger_write(&shared->log, SCENED_LOG_DEBUG, "client %" PRIu64 " left", self->client.id);
    outbox_free(&self->output);
    held_free(&self->held);
    wind_down(self);
    for (session_queue queue = 0; queue < QUEUE_COUNT; queue++)
        hub_dequeue(self, queue);
    TAILQ_REMOVE(&shared->clients, &self->client, in_service);
    shared->client_count--;
    shared->stranger_count -= !self->client.rights;
    free(self->client.name);
    free(self->client.own_rights);
    free(self->client.dismissal.message);
    free(self);
}

/// Ends the conversation with the call's error, because its input cannot be read any further.
static void refuse_input(session *self) {
    logger_write(&self->hub->service.log, SCENED_LOG_WARN, "client %" PRIu64 " was cut off: %s",
                 self->client.id, self->call.error.message);
    request_write_refusal(&self->call.reply, &self->call.error);
    send_reply(self);
    wind_down(self);
}

// ---- Bytes in and out --------------------------------------------------------------------------

bool session_wants_input(const session *self) {
    if (self->input.ended)
        return false;
    // A client that is being cut off may not get to reading why until its own write has finished.
    if (self->is_closing)
        return true;
    return !is_backed_up(self) &&
           (self->is_starved || line_reader_waiting(&self->input) < READ_AHEAD);
}

void session_receive(session *self, const void *bytes, size_t size) {
    if (self->is_closing || size == 0)
        return;
    self->hub->service.counters.bytes_received += size;
    buffer_append(&self->input.bytes, bytes, size);
    if (self->input.bytes.failed) {
        wind_down(self);
        break_off(self);
        return;
    }
    self->is_starved = false;
    count_buffered(self);
    hub_enqueue(self, QUEUE_READY);
}

/// Messages wait in the input as binary frames do in a client's: each after a marker and a length.
void session_use_messages(session *self, envelope *wrap) {
    self->input.binary_frames = true;
    self->output.wrap = wrap;
}

void session_receive_part(session *self, const void *bytes, size_t size, bool ends_message) {
    if (self->unfinished == 0) {
        session_receive(self, (uint8_t[FRAME_PREFIX_SIZE]){FRAME_MARKER}, FRAME_PREFIX_SIZE);
        self->unfinished = FRAME_PREFIX_SIZE;
    }
    session_receive(self, bytes, size);
    if (self->is_closing)
        return;
    self->unfinished += size;
    if (!ends_message)
        return;
    buffer *input = &self->input.bytes;
    uint32_t length = (uint32_t)(self->unfinished - FRAME_PREFIX_SIZE);
    memcpy(input->data + input->size - length - sizeof length, &length, sizeof length);
    self->unfinished = 0;
    self->is_starved = false;
    hub_enqueue(self, QUEUE_READY);
}

void session_end_input(session *self) {
    self->input.ended = true;
    self->is_starved = false;
    hub_enqueue(self, QUEUE_READY);
}

void session_on_sent(session *self, size_t size) {
    self->hub->service.counters.bytes_sent += size;
    meter_add(&self->client.sent, size, self->hub->time);
    count_buffered(self);
    if (self->has_refused_frame && self->output.size < FRAME_MARK) {
        self->has_refused_frame = false;
        self->client.needs_resume = true;
    }
    bool was_backed_up = self->output.size + held_size(&self->held) + size >= COMMAND_MARK;
    if (self->client.needs_resume || (was_backed_up && !is_backed_up(self)))
        hub_enqueue(self, QUEUE_READY);
}

// ---- Running -----------------------------------------------------------------------------------

static void await_input(session *self) {
    const service *shared = &self->hub->service;
    size_t waiting = line_reader_waiting(&self->input);
    self->is_starved = true;
    if (self->input.ended) {
        if (!client_is_owed(&self->client) && self->held.count == 0)
            wind_down(self);
    } else if (waiting == 0) {
        line_reader_free(&self->input);
    } else if (waiting > SMALL_MESSAGE && shared->buffered > shared->options.max_buffered) {
        scened_fail(&self->call.error, SCENED_LIMIT,
                    "no room for a long line: more than --max-buffered (%zu bytes) is waiting for "
                    "all clients together",
                    shared->options.max_buffered);
        refuse_input(self);
    }
}

static line_result next_request(session *self, const char **text, size_t *size) {
    if (self->unfinished > 0 && self->unfinished == line_reader_waiting(&self->input))
        return self->unfinished > self->input.max_size ? LINE_TOO_LONG : LINE_NONE;
    line_result result = line_reader_next(&self->input, text, size);
    if (result == LINE_BINARY) {
        *text += FRAME_PREFIX_SIZE;
        *size -= FRAME_PREFIX_SIZE;
    }
    return result;
}

/// False if there is no request to run.
static bool start_request(session *self) {
    const char *line;
    size_t size;
    line_limit limit = ration_line_limit(&self->hub->service, &self->client);
    self->input.max_size = limit.size + (self->input.binary_frames ? FRAME_PREFIX_SIZE : 0);
    switch (next_request(self, &line, &size)) {
    case LINE_NONE:
        await_input(self);
        return false;
    case LINE_TOO_LONG:
        self->hub->service.counters.breaches[limit.counted_as]++;
        scened_fail(&self->call.error, SCENED_LIMIT, "the request is longer than %s (%zu bytes)",
                    limit.name, limit.size);
        refuse_input(self);
        return false;
    default:
        break;
    }
    uintptr_t old_subscription = (uintptr_t)self->client.subscription;
    ration_charge_size(&self->used, &self->hub->service, &self->client, size);
    request_run(&self->call, line, size);
    self->is_holding_frames = reply_queue(self) != &self->output && self->client.subscription &&
                              (uintptr_t)self->client.subscription != old_subscription;
    return true;
}

static void resume_stream(session *self) {
    if (!self->client.needs_resume)
        return;
    self->client.needs_resume = false;
    if (self->client.subscription)
        stream_resume(self->client.subscription);
    events_catch_up(&self->client);
}

double session_ready_at(const session *self) {
    return ration_ready_at(&self->used, &self->hub->service, &self->client);
}

/// A client over its rate is not refused. Its commands wait, and so in the end does its socket.
static bool is_slowed(session *self, double now) {
    if (session_ready_at(self) <= now || line_reader_waiting(&self->input) == 0)
        return false;
    hub_enqueue(self, QUEUE_SLOWED);
    ration_note_slowed(&self->used, &self->hub->service, &self->client, now);
    return true;
}

static void dismiss(session *self) {
    logger_write(&self->hub->service.log, SCENED_LOG_DEBUG, "client %" PRIu64 " was dismissed: %s",
                 self->client.id, self->client.dismissal.reason);
    events_tell_closing(&self->client);
    wind_down(self);
    set_deadline(self);
}

static bool run_requests(session *self, double deadline) {
    // Its subscription has ended with its scene, so the frame that the reply waits for never comes.
    if (self->is_holding_reply && !client_is_owed(&self->client))
        on_settled(self);
    resume_stream(self);
    double now = self->hub->service.now();
    do {
        double start = now;
        if (self->client.dismissal.reason && !self->is_closing)
            dismiss(self);
        if (self->is_closing || self->is_holding_reply || self->is_holding_frames ||
            self->output.failed)
            return false;
        if (!self->call.job && (is_backed_up(self) || is_slowed(self, now) || !start_request(self)))
            return false;
        job_state state = self->call.job ? request_resume(&self->call) : JOB_DONE;
        if (!self->call.job) {
            self->is_holding_reply = self->call.follows_frame && client_is_owed(&self->client);
            if (!self->is_holding_reply)
                send_reply(self);
            resume_stream(self);
            signals_flush(&self->hub->service);
        }
        now = self->hub->service.now();
        ration_charge(&self->used, &self->hub->service, &self->client, self->call.command_count,
                      start, now);
        self->call.command_count = 0;
        if (self->call.job)
            return state == JOB_BUSY;
    } while (now < deadline);
    return true;
}

bool session_run(session *self, double deadline) {
    bool has_more = run_requests(self, deadline);
    count_buffered(self);
    hub_enqueue(self, QUEUE_CHANGED);
    return has_more;
}
