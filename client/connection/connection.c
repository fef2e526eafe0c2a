// What a client keeps between its calls and its socket, and what becomes of that when a connection
// is lost.
//
// Replies come in the order of their requests, so each request that is sent leaves only a byte, its
// fate, which says where its reply goes. When the connection is lost, one letter stands in for all
// the replies that will never come, and the next attempt is planned with a growing delay.
#include "client/connection/connection.h"

#include <sys/random.h>
#include <sys/socket.h>

// ---- Requests ----------------------------------------------------------------------------------

void byte_queue_use(byte_queue *queue, size_t count) {
    assert(count <= byte_queue_size(queue));
    queue->used += count;
    size_t rest = byte_queue_size(queue);
    // Waiting until the rest is the smaller part keeps the copying linear.
    if (rest > queue->used)
        return;
    if (rest)
        memmove(queue->bytes.data, queue->bytes.data + queue->used, rest);
    else
        buffer_reset(&queue->bytes);
    queue->bytes.size = rest;
    queue->used = 0;
}

bool connection_end_request(scened_client *client, size_t start, int fate) {
    buffer *out = &client->unsent.bytes, *fates = &client->fates.bytes;
    buffer_append_char(out, '\n');
    if (!out->failed)
        buffer_append_char(fates, (char)fate);
    if (!out->failed && !fates->failed)
        return true;
    out->size = start;
    out->failed = fates->failed = false;
    return false;
}

bool connection_queue(scened_client *client, const char *request, reply_fate fate) {
    size_t start = client->unsent.bytes.size;
    buffer_append_text(&client->unsent.bytes, request);
    return connection_end_request(client, start, (int)fate);
}

// ---- Replies and events ------------------------------------------------------------------------

letter *letter_create(const char *data, size_t size) {
    letter *made = malloc(sizeof *made + size + 1);
    if (!made)
        return NULL;
    *made = (letter){.size = size};
    memcpy(made->data, data, size);
    made->data[size] = '\0';
    return made;
}

void letters_push(letter_queue *queue, letter *added) {
    *(queue->first ? &queue->last->next : &queue->first) = added;
    queue->last = added;
    queue->count++;
}

letter *letters_pop(letter_queue *queue) {
    letter *oldest = queue->first;
    if (oldest) {
        queue->first = oldest->next;
        queue->count--;
    }
    return oldest;
}

void letters_free(letter_queue *queue) {
    while (queue->first)
        free(letters_pop(queue));
}

void inbox_put(scened_client *client, letter_queue *queue, letter *arrived) {
    letters_push(queue, arrived);
    client->queued_bytes += sizeof *arrived + arrived->size;
}

letter *inbox_take(scened_client *client, letter_queue *queue) {
    letter *oldest = letters_pop(queue);
    if (!oldest)
        return NULL;
    assert(client->queued_bytes >= sizeof *oldest + oldest->size);
    client->queued_bytes -= sizeof *oldest + oldest->size;
    return oldest;
}

bool inbox_post(scened_client *client, const char *event, const char *message, bool restarted) {
    buffer text = {0};
    buffer_append_text(&text, "{\"event\":");
    json_write_string(&text, event);
    if (message) {
        json_write_key(&text, "message");
        json_write_string(&text, message);
    }
    buffer_append_text(&text, restarted ? ",\"restarted\":true}" : "}");
    letter *made = text.failed ? NULL : letter_create(text.data, text.size);
    buffer_free(&text);
    if (made)
        inbox_put(client, &client->events, made);
    return made;
}

scened_status inbox_read_refusal(const char *reply, size_t size, scened_error *error) {
    cJSON *parsed;
    json_parse(reply, size, &parsed, NULL);
    const cJSON *cause = json_get(parsed, "error");
    const char *message = cJSON_GetStringValue(json_get(cause, "message"));
    scened_status status = scened_fail(error, status_from_name(text_in(cause, "code")), "%s",
                                       message ? message : "the server gave no reason");
    cJSON_Delete(parsed);
    return status;
}

// ---- Opening and losing ------------------------------------------------------------------------

void connection_open(scened_client *client) {
    assert(client->phase == PHASE_GREETING);
    client->phase = PHASE_OPEN;
    client->dial.has_opened = true;
    client->dial.opened_at = client->quiet_since = monotonic_seconds();
}

/// Gives up on every unanswered request. False if memory ran out, and they stay unanswered.
static bool abandon_requests(scened_client *client) {
    byte_queue *fates = &client->fates;
    size_t lost = 0;
    for (size_t i = fates->used; i < fates->bytes.size; i++)
        lost += (fates->bytes.data[i] & ~REPLY_NOTED) <= REPLY_QUEUED_IF_REFUSED;
    client->is_awaiting = false;
    if (lost) {
        letter *stand_in = letter_create(client->loss.message, strlen(client->loss.message));
        if (!stand_in)
            return false;
        stand_in->lost_replies = lost;
        inbox_put(client, &client->replies, stand_in);
        client->replies.count += lost - 1;
    }
    byte_queue_use(fates, byte_queue_size(fates));
    letters_free(&client->noted);
    return true;
}

static double next_delay(scened_client *client) {
    const scened_client_options *options = &client->options;
    double longest = options->min_retry_delay * exp2(client->dial.attempt++);
    // The clients of a server that restarts should not all come back at once.
    uint16_t chance = 0;
    (void)!getrandom(&chance, sizeof chance, GRND_NONBLOCK);
    return fmin(longest, options->max_retry_delay) * (1 - chance / (2.0 * UINT16_MAX));
}

static bool may_retry(scened_client *client) {
    dialer *dial = &client->dial;
    // A connection that fails as soon as it opens must not start the waits afresh.
    if (monotonic_seconds() - dial->opened_at >= client->options.max_retry_delay)
        dial->attempt = 0;
    // A first connection that fails is more likely a wrong address than a passing fault.
    return client->options.reconnect && dial->has_opened && !client->login.is_dismissed &&
           dial->attempt < client->options.max_attempts;
}

void connection_lose(scened_client *client, scened_status code, const char *why) {
    if (client->phase == PHASE_WAITING || client->phase == PHASE_CLOSED)
        return;
    if (client->phase == PHASE_OPEN)
        scened_fail(&client->loss, code, "connection lost: %s", why);
    else
        scened_fail(&client->loss, code, "cannot connect to %.200s: %s", client->dial.address, why);
    // The descriptor stays open, because the caller's event loop may still be watching it.
    if (client->socket >= 0)
        shutdown(client->socket, SHUT_RDWR);
    byte_queue_use(&client->unsent, byte_queue_size(&client->unsent));

    // A caller who takes no events must not have them pile up, one for each attempt.
    bool is_news = client->phase == PHASE_OPEN || has_room(client);
    bool will_retry = abandon_requests(client) && may_retry(client) &&
                      (!is_news || inbox_post(client, "reconnecting", client->loss.message, false));
    client->phase = will_retry ? PHASE_WAITING : PHASE_CLOSED;
    client->dial.opened_at = INFINITY;
    if (will_retry)
        client->dial.deadline = monotonic_seconds() + next_delay(client);
}
