#include "server/commands/delivery.h"

#include "protocol/json_write.h"

#include <inttypes.h>

enum {
    MAX_UNPAID_BACKLOG = 16 << 20,
    WINDOW = 64 << 10, ///< The bytes of paid messages in one outbox.
};

// What it takes to write a message to a socket, in seconds. That happens outside its sender's turn,
// so it is estimated. A message that joins others in a queue shares their system call.
#define WRITE_TIME 4e-6
#define WRITE_TIME_PER_BYTE 5e-10

/// The seconds for which a receiver may keep a sender waiting.
#define PATIENCE 10.0
#define RELIEF_INTERVAL 1.0

// ---- Messages ----------------------------------------------------------------------------------

static chunk *end_text(buffer *text) {
    buffer_append_text(text, "}\n");
    chunk *ended = text->failed ? NULL : chunk_create(text->data, text->size);
    buffer_free(text);
    return ended;
}

message *message_create(service *shared, buffer *text) {
    chunk *ended = end_text(text);
    message *self = ended ? malloc(sizeof *self) : NULL;
    if (!self) {
        chunk_release(ended);
        return NULL;
    }
    *self = (message){.text = ended,
                      .holders = 1,
                      .price = charge_open(shared->payer, RESOURCE_MESSAGES,
                                           sizeof *self + sizeof *ended + ended->size),
                      .sent_at = shared->payer ? shared->now() : 0};
    const pool *all = &shared->shares.pools[RESOURCE_MESSAGES];
    shared->needs_relief |= all->used > all->capacity;
    return self;
}

void message_release(message *self) {
    if (!self || --self->holders)
        return;
    charge_close(&self->price);
    chunk_release(self->text);
    free(self);
}

// ---- Into the outbox ---------------------------------------------------------------------------

static void send_unpaid(service *shared, client *receiver, chunk *text) {
    size_t *backlog = &receiver->events.backlog;
    if (receiver->sink->is_writable(receiver))
        *backlog = 0;
    *backlog = *backlog < *receiver->queued_bytes ? *backlog : *receiver->queued_bytes;
    if (*backlog > MAX_UNPAID_BACKLOG) {
        client_cut_off(shared, receiver, BREACH_EVENT_BACKLOG,
                       "it left more than 16 MiB of events unread");
        return;
    }
    *backlog += text->size;
    receiver->sink->send(receiver, text);
}

static void send_paid(client *receiver, chunk *text) {
    receiver->sink->send(receiver, text);
    receiver->window.size += text->size;
    receiver->window.end = receiver->sent.total + *receiver->queued_bytes;
}

static bool has_window(client *receiver) {
    if (receiver->sent.total >= receiver->window.end)
        receiver->window.size = 0;
    return receiver->window.size < WINDOW;
}

static void drop_first(message_queue *queue) {
    message *first = queue->items.items[queue->first++];
    queue->taken++;
    if (first && !first->price.payer)
        queue->unpaid_bytes -= first->text->size;
    message_release(first);

    // Closing the gap only once it is the larger part keeps this linear.
    size_t left = queue->items.count - queue->first;
    if (left > queue->first)
        return;
    memmove(queue->items.items, queue->items.items + queue->first, left * sizeof(message *));
    queue->items.count = left;
    queue->first = 0;
    if (left == 0)
        ARRAY_CLEAR(queue->items, 0);
}

static void send_released(service *shared, client *receiver, message_queue *queue,
                          bool minds_window) {
    for (; queue->taken < queue->released; drop_first(queue)) {
        const message *first = queue->items.items[queue->first];
        if (first && !first->price.payer)
            send_unpaid(shared, receiver, first->text);
        else if (first && (has_window(receiver) || !minds_window))
            send_paid(receiver, first->text);
        else if (first)
            return;
    }
}

// ---- The interface -----------------------------------------------------------------------------

void delivery_add(service *shared, client *receiver, message_queue *queue, message *added) {
    if (queue->unpaid_bytes > MAX_UNPAID_BACKLOG)
        client_cut_off(shared, receiver, BREACH_EVENT_BACKLOG,
                       "it left more than 16 MiB of signals unread");
    if (receiver->cut_off_for || !added || !ARRAY_PUSH(queue->items, added)) {
        receiver->sink->on_broken(receiver);
        return;
    }
    added->holders++;
    bool is_alone = queue->added++ == queue->taken;
    charge *price = &added->price;
    if (!price->payer) {
        queue->unpaid_bytes += added->text->size;
        return;
    }
    share_hold(price->payer, price->kind, 0, sizeof(message *));
    price->amount += sizeof(message *);
    share_spend(price->payer,
                (is_alone ? WRITE_TIME : 0) + WRITE_TIME_PER_BYTE * (double)added->text->size,
                added->sent_at);
}

void delivery_release(service *shared, client *receiver, message_queue *queue, uint64_t count) {
    queue->released = count > queue->released ? count : queue->released;
    send_released(shared, receiver, queue, true);
}

void delivery_resume(service *shared, client *receiver) {
    // The two take turns to go first, or a flood of one kind would hold back all of the other.
    message_queue *queues[] = {&receiver->events.queue, &receiver->signals.queue};
    bool has_room = has_window(receiver);
    size_t first = receiver->window.turn ^= has_room;
    send_released(shared, receiver, queues[first], true);
    send_released(shared, receiver, queues[!first], true);
}

void delivery_flush(service *shared, client *receiver) {
    message_queue *queues[] = {&receiver->events.queue, &receiver->signals.queue};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        queues[i]->released = queues[i]->added;
        send_released(shared, receiver, queues[i], false);
    }
}

void delivery_discard(client *receiver) {
    message_queue *queues[] = {&receiver->events.queue, &receiver->signals.queue};
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        for (queues[i]->released = queues[i]->added; queues[i]->taken < queues[i]->added;)
            drop_first(queues[i]);
}

void delivery_tell(service *shared, client *receiver, buffer *text) {
    chunk *ended = end_text(text);
    if (ended)
        send_unpaid(shared, receiver, ended);
    else
        receiver->sink->on_broken(receiver);
    chunk_release(ended);
}

// ---- Receivers that hold senders up ------------------------------------------------------------

/// Passes over the paid messages from before `time`: all of them, or those whose sender is waiting.
static size_t pass_over(message_queue *queue, double time, bool takes_all) {
    size_t count = 0;
    for (size_t i = queue->first; i < queue->items.count; i++) {
        message *each = queue->items.items[i];
        if (!each || !each->price.payer)
            continue;
        if (each->sent_at > time)
            break;
        if (!takes_all && !each->price.payer->is_held_up)
            continue;
        queue->items.items[i] = NULL;
        message_release(each);
        count++;
    }
    return count;
}

void delivery_relieve(service *shared) {
    double now = shared->now();
    if (!shared->needs_relief || now < shared->next_relief)
        return;
    shared->needs_relief = false;
    shared->next_relief = now + RELIEF_INTERVAL;
    // Guests who come and go each bring a little room of their own, which nothing else would bound.
    const pool *all = &shared->shares.pools[RESOURCE_MESSAGES];
    bool is_overfull = all->used > all->capacity;
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service)) {
        if (client_is_trusted(each) && !is_overfull)
            continue;
        size_t count = pass_over(&each->signals.queue, now - PATIENCE, is_overfull) +
                       pass_over(&each->events.queue, now - PATIENCE, is_overfull);
        if (count == 0)
            continue;
        SERVICE_BREACH(shared, BREACH_MISSED_MESSAGES,
                       "client %" PRIu64 " missed %zu messages from players: it left them unread",
                       each->id, count);
        buffer text = {0};
        buffer_append_text(&text, "{\"event\":\"missed\",\"count\":");
        json_write_int(&text, (int64_t)count);
        delivery_tell(shared, each, &text);
    }
}
