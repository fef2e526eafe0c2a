#include "server/commands/events.h"

#include "protocol/json_write.h"
#include "protocol/suggest.h"
#include "server/commands/delivery.h"

static const char *const event_names[] = {
    [EVENT_JOINED] = "joined",     [EVENT_DISCONNECTED] = "disconnected",
    [EVENT_PRESENCE] = "presence", [EVENT_INPUT] = "input",
    [EVENT_LOCK] = "lock",
};

static scened_status find_event(const char *name, event_set *wanted, scened_error *error) {
    suggestion guess = {.typed = name};
    for (event_kind kind = 0; kind < COUNT_OF(event_names); kind++) {
        if (strcmp(name, event_names[kind]) == 0) {
            *wanted |= 1U << kind;
            return SCENED_OK;
        }
        suggestion_consider(&guess, event_names[kind]);
    }
    suggestion_fail(&guess, error, SCENED_INVALID_ARGUMENT, "event",
                    "there are joined, disconnected, input, presence and lock");
    return error_add_context(error, "\"events\"");
}

scened_status events_read(const cJSON *names, event_set *wanted, scened_error *error) {
    *wanted = 0;
    const cJSON *name;
    cJSON_ArrayForEach (name, names)
        TRY(find_event(name->valuestring, wanted, error));
    return SCENED_OK;
}

// ---- Sending -----------------------------------------------------------------------------------

static buffer begin_event(event_kind kind, const client *about) {
    buffer out = {0};
    buffer_append_text(&out, "{\"event\":");
    json_write_string(&out, event_names[kind]);
    if (kind <= EVENT_PRESENCE) {
        events_describe_client(&out, about);
    } else {
        json_write_key(&out, "client");
        json_write_int(&out, (int64_t)about->id);
    }
    return out;
}

static void send_event(service *shared, client *listener, message *event) {
    message_queue *queue = &listener->events.queue;
    delivery_add(shared, listener, queue, event);
    delivery_release(shared, listener, queue, queue->added);
}

static bool hears(const client *listener, const client *about, event_kind kind) {
    return listener->events.wanted & 1U << kind && listener->stage == about->stage &&
           (listener != about || kind > EVENT_PRESENCE);
}

static bool is_heard(const service *shared, const client *about, event_kind kind) {
    const client *each = LIST_FIRST(&shared->listeners);
    while (each && !hears(each, about, kind))
        each = LIST_NEXT(each, events.link);
    return each;
}

static void push(service *shared, const client *about, event_kind kind, buffer *text) {
    message *event = message_create(shared, text);
    for (client *each = LIST_FIRST(&shared->listeners); each; each = LIST_NEXT(each, events.link)) {
        if (!hears(each, about, kind))
            continue;
        // Only the latest presence matters, so one that is behind gets that when it has room.
        if (kind != EVENT_PRESENCE || each->sink->is_writable(each))
            send_event(shared, each, event);
        else if (!each->events.missed_presence)
            each->events.missed_presence = about->presence_number;
    }
    message_release(event);
}

// ---- The events --------------------------------------------------------------------------------

void events_describe_client(buffer *out, const client *about) {
    json_write_key(out, "client");
    json_write_int(out, (int64_t)about->id);
    json_write_key(out, "name");
    json_write_string(out, about->name ? about->name : "");
    json_write_key(out, "state");
    buffer_append_text(out, about->presence ? about->presence : "null");
}

void events_push_client(service *shared, client *about, event_kind kind) {
    if (kind == EVENT_PRESENCE)
        about->presence_number = ++shared->presence_count;
    if (!is_heard(shared, about, kind))
        return;
    buffer text = begin_event(kind, about);
    push(shared, about, kind, &text);
}

void events_push_input(service *shared, const client *sender, scened_id node, const char *json) {
    if (!is_heard(shared, sender, EVENT_INPUT))
        return;
    buffer text = begin_event(EVENT_INPUT, sender);
    json_write_key(&text, "node");
    json_write_id(&text, node);
    json_write_key(&text, "data");
    buffer_append_text(&text, json);
    push(shared, sender, EVENT_INPUT, &text);
}

void events_tell_dropped(service *shared, client *listener, const char *scene) {
    buffer text = {0};
    buffer_append_text(&text, "{\"event\":\"sceneDropped\",\"scene\":");
    json_write_string(&text, scene);
    delivery_tell(shared, listener, &text);
}

void events_tell_heartbeat(service *shared, client *listener) {
    buffer text = {0};
    buffer_append_text(&text, "{\"event\":\"heartbeat\"");
    delivery_tell(shared, listener, &text);
}

void events_tell_closing(service *shared, client *listener) {
    buffer text = {0};
    buffer_append_text(&text, "{\"event\":\"closing\",\"reason\":");
    json_write_string(&text, listener->dismissal.reason);
    if (listener->dismissal.message) {
        json_write_key(&text, "message");
        json_write_string(&text, listener->dismissal.message);
    }
    delivery_tell(shared, listener, &text);
}

static void push_lock(void *shared, void *holder, scened_id node, bool is_held) {
    if (!is_heard(shared, holder, EVENT_LOCK))
        return;
    buffer text = begin_event(EVENT_LOCK, holder);
    json_write_key(&text, "node");
    json_write_id(&text, node);
    json_write_key(&text, "locked");
    json_write_bool(&text, is_held);
    push(shared, holder, EVENT_LOCK, &text);
}

void events_watch_locks(service *shared, stage *watched) {
    workspace_observe_locks(watched->editing, push_lock, shared);
}

void events_catch_up(service *shared, client *listener) {
    uint64_t first = listener->events.missed_presence;
    if (!first)
        return;
    listener->events.missed_presence = 0;
    for (const client *each = TAILQ_FIRST(&listener->stage->members); each;
         each = TAILQ_NEXT(each, in_stage)) {
        if (each->presence_number < first || !hears(listener, each, EVENT_PRESENCE))
            continue;
        buffer text = begin_event(EVENT_PRESENCE, each);
        message *event = message_create(shared, &text);
        send_event(shared, listener, event);
        message_release(event);
    }
}
