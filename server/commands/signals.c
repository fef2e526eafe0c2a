#include "server/commands/signals.h"

#include "server/commands/delivery.h"
#include "server/commands/events.h"
#include "server/commands/table.h"
#include "server/scene/notices.h"

#include <inttypes.h>

enum {
    /// Bytes between two flushes. It is below what gets a receiver cut off, so that a runaway
    /// behavior is refused first.
    MAX_BURST = 8 << 20,
    MAX_PLAYER_DATA = 16 << 10,
    HEARD_BYTES_PER_COMMAND = 1024,
    /// What a player's notice counts as on the real clock, at least. It bounds the callbacks that
    /// one tick runs for a player before their time is known.
    LEAST_NOTICE = 2 << 10,
};

// ---- Waiting for a frame -----------------------------------------------------------------------

static bool is_pending(const client *listener, uint64_t count) {
    return count > listener->signals.queue.released;
}

/// Has signals_flush() look at the signals that have no frame yet.
static void mark_due(service *shared, client *listener) {
    uint64_t added = listener->signals.queue.added;
    if (listener->signals.is_due || !is_pending(listener, added))
        return;
    // One that waits for a frame under way must not have that frame put off again and again.
    if (is_pending(listener, listener->signals.hurried) ||
        (is_pending(listener, listener->signals.awaited) && client_is_owed(listener) &&
         !listener->signals.is_urgent))
        return;
    listener->signals.is_due = true;
    LIST_INSERT_HEAD(&shared->signals.due, listener, signals.link);
    shared->wake(shared, NULL);
}

void signals_end(client *listener) {
    if (listener->signals.is_due)
        LIST_REMOVE(listener, signals.link);
    listener->signals.is_due = listener->signals.is_urgent = false;
}

void signals_on_settled(service *shared, client *listener) {
    if (!is_pending(listener, listener->signals.queue.added))
        return;
    delivery_release(shared, listener, &listener->signals.queue, listener->signals.hurried);
    mark_due(shared, listener);
}

void signals_on_caught_up(service *shared, client *listener) {
    delivery_release(shared, listener, &listener->signals.queue, listener->signals.awaited);
    mark_due(shared, listener);
}

void signals_on_subscribed(client *listener) {
    listener->signals.hurried = listener->signals.queue.added;
}

void signals_flush(service *shared) {
    const stage *published = NULL;
    shared->signals.burst = 0;
    for (client *each = LIST_FIRST(&shared->signals.due), *next; each; each = next) {
        next = LIST_NEXT(each, signals.link);
        if (each->stage->scene->journal.depth)
            continue;
        // It stays in the list meanwhile, so that the frames which go now do not put it back.
        bool is_urgent = each->signals.is_urgent;
        if (each->subscription && each->stage != published &&
            (is_urgent || stage_is_manual(each->stage)))
            stream_sync((published = each->stage)->frames, NULL, true);
        if (each->subscription && is_urgent)
            stream_hurry(each->subscription, true);
        signals_end(each);

        uint64_t added = each->signals.queue.added;
        if (is_urgent && client_is_owed(each))
            each->signals.hurried = added;
        else if (!is_urgent && each->subscription && stream_await(each->subscription))
            each->signals.awaited = added;
        else if (!is_pending(each, each->signals.hurried))
            delivery_release(shared, each, &each->signals.queue, added);
    }
}

// ---- From the scene ----------------------------------------------------------------------------

static message *print_signal(service *shared, const scened_signal *signal) {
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
    return message_create(shared, &text);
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
    const client_share *payer = shared->payer;
    if ((payer ? payer->held[RESOURCE_MESSAGES] : shared->signals.burst) > MAX_BURST)
        return FAIL(&scene->error, SCENED_LIMIT,
                    "more than %d bytes of signals have been emitted at once", MAX_BURST);
    message *printed = print_signal(shared, signal);
    if (!printed)
        return FAIL_MEMORY(&scene->error);
    shared->signals.burst += payer ? 0 : printed->text->size;
    // A step of the manual clock gives all that its behaviors did, whoever set them off.
    bool is_urgent = !payer || (!signal->from && stage_is_manual(host));
    for (; each; each = TAILQ_NEXT(each, in_stage)) {
        if (!is_addressed(each, to))
            continue;
        delivery_add(shared, each, &each->signals.queue, printed);
        each->signals.is_urgent |= is_urgent;
        mark_due(shared, each);
    }
    message_release(printed);
    return SCENED_OK;
}

static void begin_bill(void *own, void *bill) {
    service *shared = ((stage *)own)->service;
    shared->payer = ((charge *)bill)->payer;
    shared->payer_since = shared->now();
}

static void end_bill(void *own, void *bill, bool was_delivered) {
    service *shared = ((stage *)own)->service;
    if (was_delivered) {
        double now = shared->now();
        share_spend(((charge *)bill)->payer, now - shared->payer_since, now);
        shared->payer = NULL;
    }
    charge_close(bill);
    free(bill);
}

void signals_connect(service *shared, stage *host) {
    host->service = shared;
    host->scene->signals.self = host;
    host->scene->signals.send = send_signal;
    host->scene->signals.begin_bill = begin_bill;
    host->scene->signals.end_bill = end_bill;
}

// ---- From clients ------------------------------------------------------------------------------

/// Prints the value at `key`, if there is one, and says whom it is from. Follow with end_notice().
static scened_status begin_notice(call *self, const arguments *args, request_key key, buffer *text,
                                  notice_sender *from) {
    *from = (notice_sender){.client = self->client->id};
    if (args->at[key])
        TRY(call_json_text(self, args->at[key], text));
    if (client_is_trusted(self->client))
        return SCENED_OK;
    if (text->size > MAX_PLAYER_DATA)
        return FAIL(&self->error, SCENED_LIMIT,
                    "\"%s\" is %zu bytes, and the limit for a player is %d (16 KiB)",
                    key_names[key], text->size, MAX_PLAYER_DATA);
    from->bill = malloc(sizeof(charge));
    return from->bill ? SCENED_OK : FAIL_MEMORY(&self->error);
}

static void end_notice(call *self, buffer *text, const notice_sender *from) {
    buffer_free(text);
    if (!from->bill || !from->price) {
        free(from->bill);
        return;
    }
    size_t least = stage_is_manual(self->client->stage) ? 0 : LEAST_NOTICE;
    *(charge *)from->bill =
        charge_open(self->client->share, RESOURCE_INPUT, from->price > least ? from->price : least);
    self->command_count += from->price / HEARD_BYTES_PER_COMMAND;
}

scened_status run_emit(call *self, const arguments *args) {
    uint64_t to = argument_count(args, KEY_TO, 0);
    if (to == 0 && cJSON_IsNumber(args->at[KEY_TO]))
        return FAIL(&self->error, SCENED_NOT_FOUND, "there is no client 0");
    notice_sender from;
    buffer data = {0};
    scened_status status = begin_notice(self, args, KEY_DATA, &data, &from);
    if (status == SCENED_OK)
        status = call_scene(self, KEY_NONE,
                            scene_emit_from(self->scene, argument_text(args, KEY_NAME, NULL),
                                            data.data, &from, to));
    end_notice(self, &data, &from);
    signals_flush(self->service);
    self->follows_frame = status == SCENED_OK && client_is_trusted(self->client);
    return status;
}

scened_status run_input(call *self, const arguments *args) {
    scened_id node;
    TRY(call_node(self, args, KEY_NODE, SCENED_ROOT, &node));
    notice_sender from;
    buffer text = {0};
    scened_status status = begin_notice(self, args, KEY_EVENT, &text, &from);
    if (status == SCENED_OK)
        status = call_scene(self, KEY_EVENT, scene_input_from(self->scene, node, text.data, &from));
    if (status == SCENED_OK)
        events_push_input(self->service, self->client, node, text.data);
    end_notice(self, &text, &from);
    reply_int(self, "tick", scened_tick_count(self->scene) + 1);
    return status;
}
