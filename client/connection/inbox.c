// Tells replies from events, and keeps each until it is taken.
#include "client/connection/connection.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"

#include <stdlib.h>

typedef enum message_kind {
    MESSAGE_SUCCESS,
    MESSAGE_REFUSAL,
    MESSAGE_FRAME,
    MESSAGE_OTHER_EVENT,
} message_kind;

static bool skip_text(const char **at, const char *end, const char *text) {
    size_t size = strlen(text);
    if ((size_t)(end - *at) < size || memcmp(*at, text, size) != 0)
        return false;
    *at += size;
    return true;
}

/// Nearly every message can be told by how it starts, which saves parsing it twice.
static bool recognize(const char *at, const char *end, message_kind *kind) {
    *kind = MESSAGE_FRAME;
    if (skip_text(&at, end, "{\"event\":\"frame\""))
        return true;
    *kind = MESSAGE_SUCCESS;
    if (!skip_text(&at, end, "{\"id\":"))
        return skip_text(&at, end, "{\"ok\":true");
    while (at < end && *at >= '0' && *at <= '9')
        at++;
    return skip_text(&at, end, ",\"ok\":true");
}

static scened_status classify(const char *line, size_t size, message_kind *kind,
                              scened_error *error) {
    if (recognize(line, line + size, kind))
        return SCENED_OK;
    cJSON *message;
    if (json_parse(line, size, &message, error) == SCENED_LIMIT)
        return SCENED_LIMIT;
    const char *event = cJSON_GetStringValue(json_get(message, "event"));
    const cJSON *ok = json_get(message, "ok");
    bool is_known = event || cJSON_IsBool(ok);
    if (event)
        *kind = strcmp(event, "frame") == 0 ? MESSAGE_FRAME : MESSAGE_OTHER_EVENT;
    else
        *kind = cJSON_IsTrue(ok) ? MESSAGE_SUCCESS : MESSAGE_REFUSAL;
    cJSON_Delete(message);
    if (is_known)
        return SCENED_OK;
    return FAIL(error, SCENED_PARSE_ERROR, "the server sent neither a reply nor an event: %.*s",
                (int)(size < 80 ? size : 80), line);
}

scened_status inbox_read_refusal(const char *reply, size_t size, scened_error *error) {
    cJSON *parsed;
    json_parse(reply, size, &parsed, NULL);
    const cJSON *cause = json_get(parsed, "error");
    const char *code = cJSON_GetStringValue(json_get(cause, "code"));
    const char *message = cJSON_GetStringValue(json_get(cause, "message"));
    scened_status status = scened_fail(error, status_from_name(code ? code : ""), "%s",
                                       message ? message : "the server gave no reason");
    cJSON_Delete(parsed);
    return status;
}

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

static void enqueue(scened_client *client, letter_queue *queue, letter *arrived) {
    letters_push(queue, arrived);
    client->queued_bytes += sizeof *arrived + arrived->size;
}

letter *inbox_take(scened_client *client, letter_queue *queue) {
    letter *oldest = letters_pop(queue);
    if (oldest)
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
        enqueue(client, &client->events, made);
    return made;
}

bool inbox_abandon_requests(scened_client *client) {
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
        enqueue(client, &client->replies, stand_in);
        client->replies.count += lost - 1;
    }
    byte_queue_use(fates, byte_queue_size(fates));
    letters_free(&client->noted);
    return true;
}

static scened_status file_event(scened_client *client, bool is_frame, const char *data, size_t size,
                                scened_error *error) {
    letter *arrived = letter_create(data, size);
    if (!arrived)
        return FAIL_MEMORY(error);
    arrived->is_frame = is_frame;
    enqueue(client, &client->events, arrived);
    if (!is_frame)
        login_note_event(client, arrived);
    return SCENED_OK;
}

static scened_status file_reply(scened_client *client, bool is_refusal, const char *data,
                                size_t size, scened_error *error) {
    // A server that turns a connection away says why without being asked.
    if (byte_queue_size(&client->fates) == 0)
        return is_refusal
                   ? inbox_read_refusal(data, size, error)
                   : FAIL(error, SCENED_PARSE_ERROR, "the server sent a reply to no request");
    letter *arrived = letter_create(data, size);
    if (!arrived)
        return FAIL_MEMORY(error);
    arrived->is_refusal = is_refusal;
    char marked = client->fates.bytes.data[client->fates.used];
    byte_queue_use(&client->fates, 1);
    letter *request = marked & REPLY_NOTED ? letters_pop(&client->noted) : NULL;
    reply_fate fate = (reply_fate)(marked & ~REPLY_NOTED);

    bool is_queued = fate == REPLY_QUEUED || (fate == REPLY_QUEUED_IF_REFUSED && is_refusal);
    if (is_queued)
        enqueue(client, &client->replies, arrived);
    else if (fate == REPLY_AWAITED)
        client->awaited = arrived;
    else if (fate == REPLY_TO_GREETING || fate == REPLY_TO_RENEWAL)
        login_take_reply(client, fate, arrived);
    if (request && !is_refusal)
        login_note_success(client, request, arrived);
    free(request);
    if (!is_queued && fate != REPLY_AWAITED)
        free(arrived);
    return SCENED_OK;
}

scened_status inbox_sort(scened_client *client, scened_error *error) {
    while (is_linked(client)) {
        const char *data;
        size_t size;
        line_result result = line_reader_next(&client->incoming, &data, &size);
        if (result == LINE_NONE)
            return SCENED_OK;
        if (result == LINE_TOO_LONG)
            return FAIL(error, SCENED_LIMIT, "a message is longer than max_message, %zu bytes",
                        client->options.max_message);
        message_kind kind = MESSAGE_FRAME;
        if (result == LINE_TEXT)
            TRY(classify(data, size, &kind, error));
        TRY(kind == MESSAGE_SUCCESS || kind == MESSAGE_REFUSAL
                ? file_reply(client, kind == MESSAGE_REFUSAL, data, size, error)
                : file_event(client, kind == MESSAGE_FRAME, data, size, error));
    }
    return SCENED_OK;
}
