// The calls of <scened/client.h>.
//
// A request is appended to the bytes that wait to be sent. A call that needs something, such as a
// reply or room in the queue, then runs the socket until that is so. Nothing happens between calls,
// and there are no threads.
#include "client/connection/connection.h"

#include "protocol/address.h"
#include "protocol/base64.h"
#include "protocol/frame_format.h"

#include <scened/replica.h>

#include <strings.h>
#include <unistd.h>

// ---- Opening and closing -----------------------------------------------------------------------

scened_client_options scened_default_client_options(void) {
    return (scened_client_options){.server = DEFAULT_ADDRESS,
                                   .min_retry_delay = 0.25,
                                   .max_retry_delay = 5,
                                   .max_attempts = UINT32_MAX,
                                   .timeout = 30,
                                   .max_message = 256 << 20,
                                   .max_queue = 256 << 20};
}

static scened_status check_options(const scened_client_options *options, scened_error *error) {
    if (!options->server)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "server is NULL, not HOST:PORT");
    if (!(options->timeout > 0))
        return FAIL(error, SCENED_INVALID_ARGUMENT, "timeout must be above 0 seconds");
    if (options->max_message == 0 || options->max_queue == 0)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "max_message and max_queue must be above 0");
    if (!(options->min_retry_delay > 0 && options->min_retry_delay <= options->max_retry_delay &&
          isfinite(options->max_retry_delay)))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "min_retry_delay must be above 0, and max_retry_delay finite and no less");
    return SCENED_OK;
}

static bool skip_scheme(const char **address, const char *scheme) {
    if (strncasecmp(*address, scheme, strlen(scheme)) != 0)
        return false;
    *address += strlen(scheme);
    return true;
}

static scened_status adopt_options(scened_client *client, scened_error *error) {
    scened_client_options *options = &client->options;
    const char *address = options->server;
    if (skip_scheme(&address, "tls://"))
        TRY(tls_create(options->ca_file, &client->tls, error));
    else if (!skip_scheme(&address, "tcp://") && strstr(address, "://"))
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "\"%.100s\" is neither HOST:PORT nor tls://HOST:PORT", address);
    else if (options->ca_file)
        return FAIL(error, SCENED_INVALID_ARGUMENT,
                    "a CA file is for TLS: write the server as tls://%.100s", address);
    if (!(client->dial.address = strdup(address)) || !login_init(&client->login, options))
        return FAIL_MEMORY(error);
    client->greets = options->token || options->scene || options->name || options->history ||
                     options->reconnect || options->resume;
    options->server = options->ca_file = options->token = options->scene = options->name = NULL;
    options->resume = NULL;
    return SCENED_OK;
}

static bool has_settled(const scened_client *client) {
    return client->phase >= PHASE_OPEN;
}

static scened_status start(scened_client *client, scened_error *error) {
    TRY(adopt_options(client, error));
    scened_status status = socket_wait(client, has_settled, INFINITY);
    if (client->dial.has_opened)
        return SCENED_OK;
    const scened_error *cause = status == SCENED_OK ? &client->loss : &client->error;
    return FAIL(error, cause->code, "%s", cause->message);
}

scened_status scened_client_connect(const scened_client_options *options, scened_client **client,
                                    scened_error *error) {
    *client = NULL;
    scened_client_options chosen = options ? *options : scened_default_client_options();
    TRY(check_options(&chosen, error));
    scened_client *made = malloc(sizeof *made);
    if (!made)
        return FAIL_MEMORY(error);
    *made = (scened_client){.options = chosen, .socket = -1, .dial = {.opened_at = INFINITY}};
    scened_status status = start(made, error);
    if (status == SCENED_OK)
        *client = made;
    else
        scened_client_close(made);
    return status;
}

void scened_client_close(scened_client *client) {
    if (!client)
        return;
    if (client->tls)
        tls_destroy(client->tls);
    if (client->socket >= 0)
        close(client->socket);
    if (client->dial.found)
        freeaddrinfo(client->dial.found);
    free(client->dial.address);
    login_free(&client->login);
    letters_free(&client->replies);
    letters_free(&client->events);
    letters_free(&client->noted);
    free(client->taken_reply);
    free(client->taken_event);
    buffer_free(&client->unsent.bytes);
    buffer_free(&client->fates.bytes);
    buffer_free(&client->request);
    cJSON_Delete(client->notice_source);
    buffer_free(&client->notice_json);
    line_reader_free(&client->incoming);
    free(client);
}

const scened_client_session *scened_client_get_session(scened_client *client) {
    const login *known = &client->login;
    client->session = (scened_client_session){.state = SCENED_CLIENT_RECONNECTING,
                                              .client = known->client,
                                              .role = known->role,
                                              .epoch = known->epoch,
                                              .scene = known->is_inside ? known->scene : NULL,
                                              .token = known->token,
                                              .closing_reason = known->closing_reason,
                                              .resume = known->undo_session,
                                              .resumed = known->is_resumed};
    if (has_settled(client))
        client->session.state =
            client->phase == PHASE_OPEN ? SCENED_CLIENT_OPEN : SCENED_CLIENT_CLOSED;
    return &client->session;
}

// ---- Requests out, and replies and events in ---------------------------------------------------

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
    return is_done(client) ? SCENED_OK : socket_wait(client, is_done, client->options.timeout);
}

static scened_status check_open(scened_client *client) {
    if (is_open(client))
        return SCENED_OK;
    if (client->phase == PHASE_CLOSED)
        return FAIL(&client->error, SCENED_DISCONNECTED, "%s", client->loss.message);
    scened_fail(&client->error, SCENED_RECONNECTING, "not sent, while reconnecting: %s",
                client->loss.message);
    // A caller that only tries again gets through in the end, but not before it has heard of this.
    socket_exchange(client);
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

/// Opens the last request in `out` again, for a member whose value follows. Close it with a brace.
static void reopen_request(buffer *out, const char *key) {
    while (out->data[--out->size] != '}')
        continue;
    buffer_append_char(out, ',');
    json_write_string(out, key);
    buffer_append_char(out, ':');
}

/// Gives the request from `start` on what it lacks, if it is a `subscribe` or an `input`.
static void complete_request(scened_client *client, size_t start) {
    static const char *const wishes[] = {"propKeys", "ping"};
    buffer *out = &client->unsent.bytes;
    bool is_showing = client->shown && scened_replica_get_state(client->shown)->node_count;
    if (!buffer_text(out) || !(strstr(out->data + start, "subscribe\"") ||
                               (is_showing && strstr(out->data + start, "\"input\""))))
        return;
    cJSON *request = NULL;
    json_parse(out->data + start, out->size - start, &request, NULL);
    const char *command = text_in(request, "cmd");
    bool is_subscription = strcmp(command, "subscribe") == 0 && !client->options.raw_frames;
    for (size_t i = 0; is_subscription && i < COUNT_OF(wishes) && !out->failed; i++) {
        if (json_get(request, wishes[i]))
            continue;
        reopen_request(out, wishes[i]);
        buffer_append_text(out, "true}");
    }
    if (is_showing && strcmp(command, "input") == 0 && !json_get(request, "seen")) {
        reopen_request(out, "seen");
        json_write_double(out, scened_replica_shown_tick(client->shown));
        buffer_append_char(out, '}');
    }
    cJSON_Delete(request);
}

void scened_client_set_replica(scened_client *client, const scened_replica *replica) {
    client->shown = replica;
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
    complete_request(client, start);
    letter *noted = NULL;
    if (buffer_text(out) && login_may_change(out->data + start))
        out->failed = !(noted = letter_create(out->data + start, out->size - start));
    if (!connection_end_request(client, start, (int)fate | (noted ? REPLY_NOTED : 0))) {
        free(noted);
        return FAIL_MEMORY(&client->error);
    }
    if (noted)
        letters_push(&client->noted, noted);
    if (fate != REPLY_AWAITED && start / SEND_BLOCK != out->size / SEND_BLOCK)
        socket_exchange(client);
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
    assert(!client->awaited);
    client->is_awaiting = true;
    scened_status status = ensure(client, is_call_over);
    client->is_awaiting = false;
    if (status != SCENED_OK) {
        assert(byte_queue_size(&client->fates) > 0);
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
    scened_status status = socket_wait(client, has_news, timeout);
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

// ---- Notices -----------------------------------------------------------------------------------

static const char *const kind_names[] = {
    [SCENED_NOTICE_JOINED] = "joined",
    [SCENED_NOTICE_DISCONNECTED] = "disconnected",
    [SCENED_NOTICE_PRESENCE] = "presence",
    [SCENED_NOTICE_LOCK] = "lock",
    [SCENED_NOTICE_INPUT] = "input",
    [SCENED_NOTICE_SIGNAL] = "signal",
    [SCENED_NOTICE_SCENE_DROPPED] = "sceneDropped",
    [SCENED_NOTICE_CLOSING] = "closing",
    [SCENED_NOTICE_RECONNECTING] = "reconnecting",
    [SCENED_NOTICE_RECONNECTED] = "reconnected",
    [SCENED_NOTICE_SUBSCRIPTION_LOST] = "subscriptionLost",
    [SCENED_NOTICE_SCENE_SIGNAL] = "sceneSignal",
    [SCENED_NOTICE_LISTENING_LOST] = "listeningLost",
};

static scened_notice_kind kind_of(const char *name) {
    for (scened_notice_kind kind = SCENED_NOTICE_JOINED; kind < COUNT_OF(kind_names); kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    return SCENED_NOTICE_OTHER;
}

static const char *name_key(scened_notice_kind kind) {
    if (kind == SCENED_NOTICE_SCENE_DROPPED)
        return "scene";
    return kind == SCENED_NOTICE_CLOSING ? "reason" : "name";
}

scened_status scened_client_read_notice(scened_client *client, const scened_event *event,
                                        const scened_notice **notice) {
    *notice = NULL;
    if (!event || event->is_frame)
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the event is NULL or a frame");
    cJSON_Delete(client->notice_source);
    TRY(json_parse(event->data, event->size, &client->notice_source, &client->error));
    const cJSON *source = client->notice_source, *state = json_get(source, "state");
    const cJSON *value = state ? state : json_get(source, "data");
    buffer_reset(&client->notice_json);
    if (value)
        json_write_value(&client->notice_json, value);
    else
        buffer_append_text(&client->notice_json, "null");

    scened_notice *read = &client->notice;
    scened_notice_kind kind = kind_of(text_in(source, "event"));
    *read = (scened_notice){.kind = kind,
                            .name = text_in(source, name_key(kind)),
                            .message = text_in(source, "message"),
                            .scene = text_in(source, "scene"),
                            .copy_of = text_in(source, "copyOf"),
                            .restarted = cJSON_IsTrue(json_get(source, "restarted")),
                            .json = buffer_text(&client->notice_json),
                            .locked = cJSON_IsTrue(json_get(source, "locked"))};
    if (!read->json)
        return FAIL_MEMORY(&client->error);
    bool is_signal = kind == SCENED_NOTICE_SIGNAL || kind == SCENED_NOTICE_SCENE_SIGNAL;
    json_to_uint(json_get(source, is_signal ? "from" : "client"), JSON_ID_LIMIT - 1, &read->client);
    json_to_uint(json_get(source, "node"), JSON_ID_LIMIT - 1, &read->node);
    json_to_uint(json_get(source, "by"), JSON_ID_LIMIT - 1, &read->by);
    *notice = read;
    return SCENED_OK;
}

// ---- Poses -------------------------------------------------------------------------------------

enum {
    MAX_POSES = 16000000,
    IDS_PER_RUN = 384, ///< A multiple of three, so that only the last run of base64 is padded.
};

static void write_packed(buffer *out, const char *key, const void *values, size_t size) {
    json_write_key(out, key);
    buffer_append_char(out, '"');
    base64_encode(out, values, size);
    buffer_append_char(out, '"');
}

static scened_status write_ids(buffer *out, const scened_poses *poses, scened_error *error) {
    json_write_key(out, "nodes");
    buffer_append_char(out, '"');
    for (size_t done = 0; done < poses->count;) {
        double run[IDS_PER_RUN];
        size_t count = 0;
        for (; count < IDS_PER_RUN && done < poses->count; count++, done++) {
            if (poses->nodes[done] >= JSON_ID_LIMIT)
                return FAIL(error, SCENED_INVALID_ARGUMENT, "nodes[%zu] is too large for an id",
                            done);
            run[count] = (double)poses->nodes[done];
        }
        base64_encode(out, run, count * sizeof *run);
    }
    buffer_append_char(out, '"');
    return SCENED_OK;
}

static scened_status write_request(scened_client *client, const scened_poses *poses,
                                   const char **request) {
    if (!poses || (poses->count && !poses->nodes))
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the poses have no nodes");
    if (poses->count > MAX_POSES)
        return FAIL(&client->error, SCENED_LIMIT, "one request holds at most %d poses", MAX_POSES);
    buffer *out = &client->request;
    buffer_reset(out);
    buffer_append_text(out, "{\"cmd\":\"setPoses\"");
    TRY(write_ids(out, poses, &client->error));
    if (poses->positions)
        write_packed(out, "positions", poses->positions, poses->count * 3 * sizeof(double));
    if (poses->rotations)
        write_packed(out, "rotations", poses->rotations, poses->count * 4 * sizeof(float));
    buffer_append_text(out, poses->teleport ? ",\"teleport\":true}" : "}");
    *request = buffer_text(out);
    return *request ? SCENED_OK : FAIL_MEMORY(&client->error);
}

scened_status scened_client_set_poses(scened_client *client, const scened_poses *poses) {
    const char *request;
    TRY(write_request(client, poses, &request));
    return scened_client_call(client, request, NULL);
}

scened_status scened_client_send_poses(scened_client *client, const scened_poses *poses) {
    const char *request;
    TRY(write_request(client, poses, &request));
    return scened_client_send(client, request);
}

// ---- Uploads -----------------------------------------------------------------------------------

enum {
    /// In base64, still a line that a server short of memory accepts.
    PART_SIZE = 128 << 10,
};

static scened_status upload(scened_client *client, const char *file, const void *bytes, size_t size,
                            bool replaces) {
    if (!file || !bytes)
        return FAIL(&client->error, SCENED_INVALID_ARGUMENT, "the name or the bytes are NULL");
    buffer *out = &client->request;
    size_t offset = 0;
    do {
        size_t part = size - offset < PART_SIZE ? size - offset : PART_SIZE;
        buffer_reset(out);
        buffer_append_text(out, "{\"cmd\":\"upload\",\"file\":");
        json_write_string(out, file);
        json_write_key(out, "size");
        json_write_int(out, (int64_t)size);
        json_write_key(out, "offset");
        json_write_int(out, (int64_t)offset);
        if (replaces)
            buffer_append_text(out, ",\"replace\":true");
        buffer_append_text(out, ",\"data\":\"");
        base64_encode(out, (const char *)bytes + offset, part);
        buffer_append_text(out, "\"}");
        if (!buffer_text(out))
            return FAIL_MEMORY(&client->error);
        TRY(scened_client_call(client, out->data, NULL));
        offset += part;
    } while (offset < size);
    return SCENED_OK;
}

scened_status scened_client_upload(scened_client *client, const char *file, const void *bytes,
                                   size_t size) {
    return upload(client, file, bytes, size, false);
}

scened_status scened_client_replace(scened_client *client, const char *file, const void *bytes,
                                    size_t size) {
    return upload(client, file, bytes, size, true);
}
