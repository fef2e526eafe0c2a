#include "server/commands/signals.h"

#include "server/commands/events.h"
#include "server/commands/table.h"

#include <inttypes.h>

enum {
    /// Bytes between two flushes. It is below MAX_EVENT_BACKLOG, so that a runaway behavior is
    /// refused before it gets every subscriber cut off.
    MAX_BURST = 8 << 20,
    HEARD_BYTES_PER_COMMAND = 1024,
};

// ---- A client's queue --------------------------------------------------------------------------

static void mark_due(service *shared, client *listener) {
    if (listener->signals.is_due)
        return;
    listener->signals.is_due = true;
    LIST_INSERT_HEAD(&shared->signals.due, listener, signals.link);
    shared->wake(shared, NULL);
}

static void unmark_due(client *listener) {
    if (listener->signals.is_due)
        LIST_REMOVE(listener, signals.link);
    listener->signals.is_due = false;
}

static void enqueue(service *shared, client *listener, chunk *message) {
    if (listener->signals.bytes > MAX_EVENT_BACKLOG)
        listener->cut_off_for = "it left more than 16 MiB of signals unread";
    if (listener->cut_off_for || !ARRAY_PUSH(listener->signals.waiting, message)) {
        listener->sink->on_broken(listener);
        return;
    }
    listener->signals.bytes += chunk_retain(message)->size;
    // One that waits for a frame already must not have that frame put off again and again.
    if (!listener->signals.hurried)
        mark_due(shared, listener);
}

static void send_first(client *listener, size_t count) {
    chunk **items = listener->signals.waiting.items;
    for (size_t i = 0; i < count; i++) {
        listener->signals.bytes -= items[i]->size;
        events_deliver(listener, items[i]);
        chunk_release(items[i]);
    }
    listener->signals.hurried = 0;
    if ((listener->signals.waiting.count -= count)) {
        memmove(items, items + count, listener->signals.waiting.count * sizeof(chunk *));
        return;
    }
    listener->signals.bytes = 0;
    ARRAY_CLEAR(listener->signals.waiting, 0);
}

void signals_on_settled(service *shared, client *listener) {
    if (!listener->signals.hurried)
        return;
    send_first(listener, listener->signals.hurried);
    if (listener->signals.waiting.count)
        mark_due(shared, listener);
}

void signals_end(client *listener, bool is_connected) {
    unmark_due(listener);
    while (!is_connected && listener->signals.waiting.count)
        chunk_release(listener->signals.waiting.items[--listener->signals.waiting.count]);
    send_first(listener, listener->signals.waiting.count);
}

void signals_flush(service *shared) {
    const stage *published = NULL;
    shared->signals.burst = 0;
    for (client *each = LIST_FIRST(&shared->signals.due), *next; each; each = next) {
        next = LIST_NEXT(each, signals.link);
        if (each->stage->scene->journal.depth)
            continue;
        unmark_due(each);
        if (each->subscription && each->stage != published)
            stream_sync((published = each->stage)->frames, NULL, true);
        if (each->subscription)
            stream_hurry(each->subscription, true);
        each->signals.hurried = each->signals.waiting.count;
        if (!client_is_owed(each))
            signals_on_settled(shared, each);
    }
}

// ---- Emitting ----------------------------------------------------------------------------------

static chunk *print_signal(const scened_signal *signal) {
    buffer text = {0};
    buffer_append_text(&text, "{\"event\":\"signal\"");
    json_write_key(&text, "name");
    json_write_string(&text, signal->name);
    json_write_key(&text, "data");
    if (signal->data)
        json_write_value(&text, (const cJSON *)signal->data);
    else
        buffer_append_text(&text, "null");
    json_write_key(&text, "from");
    json_write_id(&text, signal->from);
    return events_end(&text);
}

static bool is_addressed(const client *member, uint64_t to) {
    return to ? member->id == to : member->subscription != NULL;
}

static scened_status send_signal(void *own, scened_scene *scene, const scened_signal *signal,
                                 uint64_t to) {
    stage *host = own;
    service *shared = host->service;
    client *each = TAILQ_FIRST(&host->members);
    while (each && !is_addressed(each, to))
        each = TAILQ_NEXT(each, in_stage);
    if (!each)
        return to ? FAIL(&scene->error, SCENED_NOT_FOUND,
                         "there is no client %" PRIu64 " in this scene", to)
                  : SCENED_OK;
    if (shared->signals.burst > MAX_BURST)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "more than %d bytes of signals have been emitted at once", MAX_BURST);
    chunk *message = print_signal(signal);
    if (!message)
        return FAIL_MEMORY(&scene->error);
    shared->signals.burst += message->size;
    for (; each; each = TAILQ_NEXT(each, in_stage))
        if (is_addressed(each, to))
            enqueue(shared, each, message);
    chunk_release(message);
    return SCENED_OK;
}

void signals_connect(service *shared, stage *host) {
    host->service = shared;
    host->scene->signals.self = host;
    host->scene->signals.send = send_signal;
}

notice_sender call_sender(const call *self) {
    return (notice_sender){.client = self->client->id,
                           .pays_per_listener = !client_is_trusted(self->client)};
}

void call_charge_sender(call *self, const notice_sender *from) {
    if (from->pays_per_listener)
        self->command_count += from->paid / HEARD_BYTES_PER_COMMAND;
}

scened_status run_emit(call *self, const arguments *args) {
    uint64_t to = argument_count(args, KEY_TO, 0);
    if (to == 0 && cJSON_IsNumber(args->at[KEY_TO]))
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is no client 0");
    notice_sender from = call_sender(self);
    buffer data = {0};
    scened_status status =
        args->at[KEY_DATA] ? call_json_text(self, args->at[KEY_DATA], &data) : SCENED_OK;
    if (status == SCENED_OK)
        status = call_scene(self, KEY_NONE,
                            scene_emit_from(self->scene, argument_text(args, KEY_NAME, NULL),
                                            data.data, &from, to));
    call_charge_sender(self, &from);
    buffer_free(&data);
    signals_flush(self->service);
    self->follows_frame = status == SCENED_OK;
    return status;
}
