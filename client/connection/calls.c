// Requests out; replies and events in.
#include "client/connection/connection.h"

#include "protocol/frame_format.h"
#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"

#include <stdlib.h>

enum {
    SEND_BLOCK = 64 << 10,
    MAX_UNSENT = 16 << 20,
};

const scened_error *scened_client_error(const scened_client *client) {
    return &client->error;
}

static bool is_flushed(const scened_client *client) {
    return client->phase != PHASE_OPEN || byte_queue_size(&client->unsent) == 0;
}

static bool can_queue(const scened_client *client) {
    return client->phase != PHASE_OPEN || byte_queue_size(&client->unsent) < MAX_UNSENT;
}

static bool is_call_over(const scened_client *client) {
    return client->awaited || !client->is_awaiting;
}

static bool is_open(const scened_client *client) {
    return client->phase == PHASE_OPEN;
}

static bool has_reply_or_expects_none(const scened_client *client) {
    return client->replies.first || byte_queue_size(&client->fates) == 0;
}

static bool has_news(const scened_client *client) {
    return client->events.first || client->replies.count > client->replies_seen;
}

/// Waits for something that may be so already, and then costs no system call.
static scened_status ensure(scened_client *client, bool (*is_done)(const scened_client *)) {
    return is_done(client) ? SCENED_OK : connection_wait(client, is_done, client->options.timeout);
}

static scened_status check_open(scened_client *client) {
    if (is_open(client))
        return SCENED_OK;
    if (client->phase == PHASE_CLOSED)
        return FAIL(&client->error, SCENED_DISCONNECTED, "%s", client->loss.message);
    scened_fail(&client->error, SCENED_RECONNECTING, "not sent, while reconnecting: %s",
                client->loss.message);
    // A caller that only tries again gets through in the end, but not before it has heard of this.
    connection_exchange(client);
    return SCENED_RECONNECTING;
}

static scened_status fail_unanswered(scened_client *client, const char *why) {
    return FAIL(&client->error, SCENED_UNKNOWN_OUTCOME,
                "no reply came, so the command may or may not have run: %s", why);
}

scened_status scened_client_await_open(scened_client *client) {
    return ensure(client, is_open);
}

/// Whether the server is sure to answer this text, as it stands, exactly once, and no escape hides
/// a letter of "quiet" or of a command's name.
static bool is_plain(const char *request) {
    if (request[0] != '{' || strchr(request, '\n') || strstr(request, "quiet"))
        return false;
    for (const char *at = request; (at = strstr(at, "\\u00")); at += strlen("\\u00"))
        if (at[4] >= '4' && at[4] <= '7')
            return false;
    return true;
}

/// Ends the request that begins at `start` in `unsent`, or takes it back if memory has run out.
static bool end_request(scened_client *client, size_t start, int fate) {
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
    return end_request(client, start, (int)fate);
}

/// Appends a request as one line. `quiet` is carried out here and not by the server, because a
/// missing reply would put the later ones out of step.
static scened_status write_rewritten(buffer *out, const char *request, bool *is_quiet,
                                     scened_error *error) {
    cJSON *parsed;
    scened_status status = json_parse(request, strlen(request), &parsed, error);
    if (status == SCENED_OK && !cJSON_IsObject(parsed))
        status = FAIL(error, SCENED_PARSE_ERROR, "a request is a JSON object, not %s",
                      json_kind(parsed));
    if (status == SCENED_OK) {
        cJSON *member;
        cJSON_ArrayForEach (member, parsed) {
            if (cJSON_IsTrue(member) && strcmp(member->string, "quiet") == 0) {
                member->type = cJSON_False;
                *is_quiet = true;
            }
        }
        json_write_value(out, parsed);
    }
    cJSON_Delete(parsed);
    return status;
}

static scened_status queue_request(scened_client *client, const char *request, reply_fate fate) {
    if (!request)
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the request is NULL");
    TRY(ensure(client, can_queue));
    TRY(check_open(client));
    buffer *out = &client->unsent.bytes;
    size_t start = out->size;
    bool is_quiet = false;
    if (is_plain(request))
        buffer_append_text(out, request);
    else
        TRY(write_rewritten(out, request, &is_quiet, &client->error));
    if (is_quiet && fate == REPLY_QUEUED)
        fate = REPLY_QUEUED_IF_REFUSED;
    letter *noted = NULL;
    if (buffer_text(out) && login_may_change(out->data + start))
        out->failed = !(noted = letter_create(out->data + start, out->size - start));
    if (!end_request(client, start, (int)fate | (noted ? REPLY_NOTED : 0))) {
        free(noted);
        return FAIL_MEMORY(&client->error);
    }
    if (noted)
        letters_push(&client->noted, noted);
    if (fate != REPLY_AWAITED && start / SEND_BLOCK != out->size / SEND_BLOCK)
        connection_exchange(client);
    return SCENED_OK;
}

static scened_status hand_over(scened_client *client, letter *taken, const char **reply) {
    if (!taken)
        return SCENED_OK;
    free(client->taken_reply);
    client->taken_reply = taken;
    if (reply)
        *reply = taken->data;
    return taken->is_refusal ? inbox_read_refusal(taken->data, taken->size, &client->error)
                             : SCENED_OK;
}

scened_status scened_client_call(scened_client *client, const char *request, const char **reply) {
    if (reply)
        *reply = NULL;
    TRY(queue_request(client, request, REPLY_AWAITED));
    client->is_awaiting = true;
    scened_status status = ensure(client, is_call_over);
    client->is_awaiting = false;
    if (status != SCENED_OK) {
        char *fate = &client->fates.bytes.data[client->fates.bytes.size - 1];
        *fate = (char)(REPLY_PASSED_OVER | (*fate & REPLY_NOTED));
        return status;
    }
    if (!client->awaited)
        return fail_unanswered(client, client->loss.message);
    letter *taken = client->awaited;
    client->awaited = NULL;
    return hand_over(client, taken, reply);
}

scened_id scened_reply_node(const char *reply) {
    scened_id node = SCENED_NO_NODE;
    cJSON *parsed = NULL;
    if (reply)
        json_parse(reply, strlen(reply), &parsed, NULL);
    json_to_uint(json_get(parsed, "node"), JSON_ID_LIMIT - 1, &node);
    cJSON_Delete(parsed);
    return node;
}

scened_status scened_client_send(scened_client *client, const char *request) {
    return queue_request(client, request, REPLY_QUEUED);
}

scened_status scened_client_flush(scened_client *client) {
    if (!is_open(client))
        return check_open(client);
    TRY(ensure(client, is_flushed));
    return is_open(client) ? SCENED_OK : fail_unanswered(client, client->loss.message);
}

scened_status scened_client_receive(scened_client *client, const char **reply) {
    if (reply)
        *reply = NULL;
    TRY(ensure(client, has_reply_or_expects_none));
    letter *oldest = client->replies.first;
    if (!oldest || !oldest->lost_replies)
        return hand_over(client, inbox_take(client, &client->replies), reply);
    fail_unanswered(client, oldest->data);
    if (--oldest->lost_replies)
        client->replies.count--;
    else
        free(inbox_take(client, &client->replies));
    return SCENED_UNKNOWN_OUTCOME;
}

scened_status scened_client_finish(scened_client *client) {
    for (const char *reply = ""; reply;)
        TRY(scened_client_receive(client, &reply));
    return SCENED_OK;
}

size_t scened_client_ready_replies(const scened_client *client) {
    return client->replies.count;
}

scened_status scened_client_poll(scened_client *client, double timeout) {
    if (!(timeout >= 0))
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "timeout must be 0 or more seconds");
    client->replies_seen = client->replies.count;
    scened_error earlier = client->error;
    scened_status status = connection_wait(client, has_news, timeout);
    if (status != SCENED_TIMEOUT)
        return status;
    client->error = earlier;
    return SCENED_OK;
}

const scened_event *scened_client_next_event(scened_client *client) {
    letter *taken = inbox_take(client, &client->events);
    if (!taken)
        return NULL;
    free(client->taken_event);
    client->taken_event = taken;
    client->event = (scened_event){.data = taken->data,
                                   .size = taken->size,
                                   .is_frame = taken->is_frame,
                                   .is_binary = (uint8_t)taken->data[0] == FRAME_MARKER};
    return &client->event;
}
