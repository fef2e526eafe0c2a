// Tells replies from events, and keeps each until it is taken.
#include "client/connection/connection.h"

#include "protocol/json_read.h"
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

static void enqueue(scened_client *client, letter_queue *queue, letter *arrived) {
    *(queue->first ? &queue->last->next : &queue->first) = arrived;
    queue->last = arrived;
    queue->count++;
    client->queued_bytes += sizeof *arrived + arrived->size;
}

letter *inbox_take(scened_client *client, letter_queue *queue) {
    letter *oldest = queue->first;
    if (oldest) {
        queue->first = oldest->next;
        queue->count--;
        client->queued_bytes -= sizeof *oldest + oldest->size;
    }
    return oldest;
}

static scened_status file_message(scened_client *client, message_kind kind, const char *data,
                                  size_t size, scened_error *error) {
    bool is_reply = kind == MESSAGE_SUCCESS || kind == MESSAGE_REFUSAL;
    reply_fate fate = REPLY_QUEUED;
    if (is_reply) {
        // A server that turns a connection away says why without being asked.
        if (byte_queue_size(&client->fates) == 0)
            return kind == MESSAGE_REFUSAL
                       ? inbox_read_refusal(data, size, error)
                       : FAIL(error, SCENED_PARSE_ERROR, "the server sent a reply to no request");
        fate = (reply_fate)client->fates.bytes.data[client->fates.used];
    }
    bool is_wanted =
        fate != REPLY_PASSED_OVER && (fate != REPLY_QUEUED_IF_REFUSED || kind == MESSAGE_REFUSAL);
    letter *arrived = is_wanted ? malloc(sizeof *arrived + size + 1) : NULL;
    if (is_wanted && !arrived)
        return FAIL_MEMORY(error); // The request stays unanswered, so waiting for it fails.
    if (is_reply)
        byte_queue_use(&client->fates, 1);
    if (!is_wanted)
        return SCENED_OK;

    *arrived = (letter){
        .size = size, .is_frame = kind == MESSAGE_FRAME, .is_refusal = kind == MESSAGE_REFUSAL};
    memcpy(arrived->data, data, size);
    arrived->data[size] = '\0';
    if (fate == REPLY_AWAITED)
        client->awaited = arrived;
    else
        enqueue(client, is_reply ? &client->replies : &client->events, arrived);
    return SCENED_OK;
}

scened_status inbox_sort(scened_client *client, scened_error *error) {
    for (;;) {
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
        TRY(file_message(client, kind, data, size, error));
    }
}
