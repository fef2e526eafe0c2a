#include "tests/simulation/client.h"

#include "protocol/frame_format.h"
#include "tests/simulation/compare.h"
#include "tests/simulation/host.h"
#include "tests/simulation/requests.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    MAX_PIPELINED = 8
};

typedef struct client {
    connection *modelled;
    scened_link *link;
    scened_replica *replica;
    buffer line; ///< The request that it is sending.
    size_t sent; ///< Of that.
    bool ends_turn;
    cJSON *waiting[MAX_PIPELINED]; ///< For their replies. NULL for a broken line.
    size_t waiting_count, answered_count;
    uint64_t last_id;
    buffer inbox;
    ARRAY(cJSON *) events;
    bool may_get_frames;
} client;

struct totals totals;
static client clients[MAX_CONNECTIONS];

static size_t number_of(const client *self) {
    return (size_t)(self - clients);
}

static client *client_of(const connection *modelled) {
    return &clients[modelled - model.connections];
}

void client_connect(connection *modelled) {
    client *self = client_of(modelled);
    uint64_t id;
    *self = (client){.modelled = modelled, .link = host_connect(&id)};
    trace(number_of(self), '+', "", 0);
    scened_replica_create(NULL, &self->replica, NULL);
    model_connect(modelled, id);
}

void client_give_up(connection *modelled) {
    client *self = client_of(modelled);
    while (self->waiting_count > self->answered_count)
        cJSON_Delete(self->waiting[--self->waiting_count]);
}

bool client_is_cut_off(connection *modelled) {
    return scened_link_write(client_of(modelled)->link, "", 0) == SCENED_DISCONNECTED;
}

void client_disconnect(connection *modelled) {
    client *self = client_of(modelled);
    trace(number_of(self), '-', "", 0);
    client_give_up(modelled);
    scened_link_close(self->link);
    scened_replica_destroy(self->replica);
    buffer_free(&self->line);
    buffer_free(&self->inbox);
    while (self->events.count)
        cJSON_Delete(self->events.items[--self->events.count]);
    free(self->events.items);
    model_disconnect(modelled);
}

// ---- Receiving ---------------------------------------------------------------------------------

static void settle_first(client *self, const cJSON *reply) {
    cJSON *request = self->waiting[self->answered_count++];
    CHECK(reply || flag_or(request, "quiet", false), "request %g got no reply",
          number_or(request, "id", 0));
    model_hear(self->modelled, request, reply);
    self->may_get_frames = self->modelled->subscription;
    cJSON_Delete(request);
}

static void take_reply(client *self, const cJSON *reply) {
    for (;; settle_first(self, NULL)) {
        CHECK(self->answered_count < self->waiting_count, "a reply answers no request");
        if (number_or(self->waiting[self->answered_count], "id", 0) == number_or(reply, "id", 0))
            break;
    }
    settle_first(self, reply);
}

static void take_frame(client *self, const char *bytes, size_t size) {
    CHECK(self->may_get_frames, "a frame came without a subscription");
    CHECK(scened_replica_apply(self->replica, bytes, size) == SCENED_OK, "a frame is wrong: %s",
          scened_replica_error(self->replica)->message);
    totals.frames++;
    totals.split_frames += !scened_replica_get_state(self->replica)->is_whole;
}

static void take_line(client *self, const char *text, size_t size) {
    static const char frame[] = "{\"event\":\"frame\"";
    trace(number_of(self), '<', text, size);
    if (strncmp(text, frame, strlen(frame)) == 0) {
        take_frame(self, text, size);
        return;
    }
    cJSON *message = cJSON_ParseWithLength(text, size);
    CHECK(!member(message, "ok") != !member(message, "event"), "neither a reply nor an event");
    if (member(message, "event")) {
        CHECK(ARRAY_PUSH(self->events, message), "out of memory");
        return;
    }
    take_reply(self, message);
    cJSON_Delete(message);
}

/// The size of the message at `at`, or 0 if it has not all come.
static size_t take_message(client *self, const char *at, size_t left) {
    if ((uint8_t)*at != FRAME_MARKER) {
        const char *end = memchr(at, '\n', left);
        if (end)
            take_line(self, at, (size_t)(end - at));
        return end ? (size_t)(end - at) + 1 : 0;
    }
    uint32_t length;
    if (left < FRAME_PREFIX_SIZE ||
        left < FRAME_PREFIX_SIZE + *(uint32_t *)memcpy(&length, at + 1, 4))
        return 0;
    trace(number_of(self), '<', "a binary frame", strlen("a binary frame"));
    take_frame(self, at, FRAME_PREFIX_SIZE + length);
    return FRAME_PREFIX_SIZE + length;
}

static bool read_once(client *self) {
    size_t size, used = 0;
    const void *bytes = scened_link_read(self->link, &size);
    if (!bytes)
        return false;
    buffer *inbox = &self->inbox;
    buffer_append(inbox, bytes, size);
    while (used < inbox->size &&
           (size = take_message(self, inbox->data + used, inbox->size - used)))
        used += size;
    memmove(inbox->data, inbox->data + used, inbox->size -= used);
    return true;
}

/// A subscriber that fell behind gets only the latest presence, and only of those who are there.
static bool may_be_skipped(const cJSON *event) {
    return model.setup.is_bulky && says(event, "event", "presence");
}

/// A player's signal waits for the next frame that the receiver's rate brings, or for its `sync`.
static bool may_await_frame(const connection *receiver, const cJSON *event) {
    return is_guarded() && says(event, "event", "signal") &&
           member(receiver->subscription, "rate") && !receiver->is_synced && !receiver->dismissal;
}

/// Events that one command causes may come in any order.
static void match_events(client *self) {
    connection *modelled = self->modelled;
    for (size_t i = 0; i < self->events.count; i++, totals.events++) {
        cJSON *event = self->events.items[i], **wanted = modelled->events.items;
        size_t at = 0;
        cJSON_DeleteItemFromObject(event, "message");
        while (at < modelled->events.count && !cJSON_Compare(event, wanted[at], true))
            at++;
        // The model does no dynamics, so it cannot know when a walker has news.
        CHECK(at < modelled->events.count || may_be_skipped(event) ||
                  says(event, "event", "walker"),
              "an event has no cause: %s", cJSON_PrintUnformatted(event));
        if (at < modelled->events.count) {
            cJSON_Delete(wanted[at]);
            wanted[at] = wanted[--modelled->events.count];
        }
        cJSON_Delete(event);
    }
    self->events.count = 0;
    size_t kept = 0;
    for (size_t i = 0; i < modelled->events.count; i++) {
        cJSON *missing = modelled->events.items[i];
        if (may_await_frame(modelled, missing)) {
            modelled->events.items[kept++] = missing;
            continue;
        }
        bool is_too_late = (modelled->dismissal || client_is_cut_off(modelled)) &&
                           says(missing, "event", "signal");
        CHECK(may_be_skipped(missing) || is_too_late, "%c missed an event: %s",
              (int)('A' + number_of(self)), cJSON_PrintUnformatted(missing));
        cJSON_Delete(missing);
    }
    modelled->events.count = kept;
}

void client_read_some(connection *modelled) {
    read_once(client_of(modelled));
}

void client_read_all(connection *modelled) {
    client *self = client_of(modelled);
    while (read_once(self))
        continue;
    while (self->answered_count < self->waiting_count)
        settle_first(self, NULL);
    for (size_t i = 0; self->waiting_count && i < SCENE_COUNT; i++)
        if (model.scenes[i].was_addressed)
            compare_scene(&model.scenes[i], host_scene(model.scenes[i].name));
    self->waiting_count = self->answered_count = 0;
    self->may_get_frames = modelled->subscription;
    match_events(self);
    if (modelled->subscription && !modelled->dismissal &&
        (modelled->is_synced ||
         (modelled->scene->is_published && !member(modelled->subscription, "rate")))) {
        trace(number_of(self), '=', "", 0);
        compare_replica(modelled, self->replica);
        totals.replicas_compared++;
    }
    if (modelled->subscription && modelled->scene->is_published)
        host_check_baselines(modelled->scene->name);
    modelled->is_synced = false;
}

static void see_off(connection *dismissed) {
    client_read_all(dismissed);
    CHECK(client_is_cut_off(dismissed), "a dismissed client is still connected");
    client_disconnect(dismissed);
}

void clients_see_off(void) {
    CONNECTIONS_EACH(each)
    if (each->dismissal)
        see_off(each);
}

// ---- Sending -----------------------------------------------------------------------------------

static void begin_line(client *self) {
    self->line.size = self->sent = 0;
    append(&self->line, "%s{\"id\":%" PRIu64, one_in(30) ? "\r\n" : "", ++self->last_id);
}

static void end_line(client *self) {
    append(&self->line, "}%s\n", one_in(10) ? "\r" : "");
}

static void compose(client *self) {
    begin_line(self);
    self->ends_turn = false;
    if (one_in(200))
        append(&self->line, one_in(2) ? ",\"cmd\"" : ",\"cmd\":\"status\"} {");
    else if (!self->modelled->role && !one_in(4))
        self->ends_turn = request_write_login(&self->line);
    else
        self->ends_turn = request_write(&self->line, self->modelled);
    end_line(self);
}

static void send_up_to(client *self, size_t end) {
    while (self->sent < end) {
        size_t size = one_in(4) ? 1 + below(end - self->sent) : end - self->sent;
        CHECK(scened_link_write(self->link, self->line.data + self->sent, size) == SCENED_OK,
              "the link takes no bytes");
        self->sent += size;
    }
}

static void finish_line(client *self) {
    send_up_to(self, self->line.size);
    const char *text = buffer_text(&self->line);
    size_t blank = strspn(text, "\r\n");
    trace(number_of(self), '>', text + blank, strcspn(text + blank, "\r\n"));
    self->waiting[self->waiting_count++] = cJSON_ParseWithOpts(text, NULL, true);
    self->line.size = 0;
    totals.requests++;
}

void client_talk(connection *modelled) {
    client *self = client_of(modelled);
    for (size_t left = one_in(2) ? 1 : 1 + below(MAX_PIPELINED); left > 0; left--) {
        if (self->line.size == 0)
            compose(self);
        finish_line(self);
        if (self->ends_turn)
            break;
    }
    // What a client may send depends on its history, which the model has yet to hear of.
    if (one_in(8) && !says(self->waiting[self->waiting_count - 1], "cmd", "hello")) {
        compose(self);
        send_up_to(self, below(self->line.size));
    }
    client_read_all(modelled);
    if (modelled->dismissal)
        see_off(modelled);
}

bool client_send(connection *modelled, void (*write)(buffer *into, connection *from)) {
    client *self = client_of(modelled);
    if (self->line.size > 0)
        return false;
    begin_line(self);
    write(&self->line, modelled);
    end_line(self);
    finish_line(self);
    return true;
}

void client_ask(connection *modelled, const char *fields, ...) {
    client *self = client_of(modelled);
    char text[256];
    va_list arguments;
    va_start(arguments, fields);
    (void)vsnprintf(text, sizeof text, fields, arguments);
    va_end(arguments);
    begin_line(self);
    buffer_append_text(&self->line, text);
    end_line(self);
    finish_line(self);
    client_read_all(modelled);
}
