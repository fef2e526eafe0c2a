// Remembers what the server has accepted from a client, and says it again on a new connection.
//
// The few requests that change who or where a client is are kept until their replies come, and only
// those that succeed are learned. A new connection then repeats `hello`, `listen`, the presence and
// the subscription. Each function here that can fail loses the connection.
#include "client/connection/connection.h"

/// Replaces `*kept` with a copy of `text`, which may be NULL. False if memory ran out.
static bool keep(char **kept, const char *text) {
    char *copy = text ? strdup(text) : NULL;
    if (text && !copy)
        return false;
    free(*kept);
    *kept = copy;
    return true;
}

/// The same for a member that may be missing, and then changes nothing.
static bool keep_given(char **kept, const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(json_get(object, key));
    return !text || keep(kept, text);
}

static bool is_same(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static cJSON *parse(const letter *message) {
    cJSON *parsed;
    json_parse(message->data, message->size, &parsed, NULL);
    return parsed;
}

static void dismiss(scened_client *client, scened_status code, const char *why) {
    client->login.is_dismissed = true;
    connection_lose(client, code, why);
}

/// A client that cannot keep track would come back as something else.
static void check_memory(scened_client *client, bool was_enough) {
    if (!was_enough)
        dismiss(client, SCENED_LIMIT, "out of memory");
}

bool login_init(login *self, const scened_client_options *options) {
    self->keeps_history = options->history || options->resume;
    return keep(&self->token, options->token) && keep(&self->name, options->name) &&
           keep(&self->scene, options->scene) && keep(&self->undo_session, options->resume);
}

void login_free(login *self) {
    char *texts[] = {self->token,        self->name,     self->role,         self->epoch,
                     self->scene,        self->presence, self->subscription, self->closing_reason,
                     self->undo_session, self->listening};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}

// ---- Learning ----------------------------------------------------------------------------------

/// The server forgets all that a client had in the scene that it leaves.
static void leave_scene(login *self) {
    keep(&self->presence, NULL);
    keep(&self->subscription, NULL);
    self->is_inside = false;
}

/// 0 for a scene that the server started with.
static uint64_t scene_serial_in(const cJSON *reply) {
    uint64_t serial = 0;
    json_to_uint(json_get(reply, "sceneSerial"), JSON_ID_LIMIT - 1, &serial);
    return serial;
}

static bool note_hello_reply(login *self, const cJSON *reply) {
    json_to_uint(json_get(reply, "client"), JSON_ID_LIMIT - 1, &self->client);
    self->is_guest = cJSON_IsTrue(json_get(reply, "guest"));
    self->is_inside = cJSON_IsString(json_get(reply, "scene"));
    if (self->is_inside)
        self->scene_serial = scene_serial_in(reply);
    self->is_resumed = cJSON_IsTrue(json_get(reply, "resumed"));
    return keep(&self->undo_session, cJSON_GetStringValue(json_get(reply, "session"))) &&
           keep_given(&self->token, reply, "token") && keep_given(&self->scene, reply, "scene") &&
           keep_given(&self->role, reply, "role") && keep_given(&self->epoch, reply, "epoch");
}

static bool note_hello(login *self, const cJSON *request, const cJSON *reply) {
    const char *scene = cJSON_GetStringValue(json_get(reply, "scene"));
    uint64_t id = 0;
    json_to_uint(json_get(reply, "client"), JSON_ID_LIMIT - 1, &id);
    if (id != self->client)
        keep(&self->listening, NULL);
    if (id != self->client || (scene && !is_same(scene, self->scene))) {
        leave_scene(self);
        keep(&self->scene, NULL);
    }
    if (json_get(request, "history"))
        self->keeps_history = cJSON_IsTrue(json_get(request, "history"));
    else if (json_get(request, "resume"))
        self->keeps_history = true;
    return keep_given(&self->token, request, "token") && keep_given(&self->name, request, "name") &&
           note_hello_reply(self, reply);
}

static bool is_id_below_root(const cJSON *node) {
    return cJSON_IsNumber(node) && node->valuedouble != (double)SCENED_ROOT;
}

static bool note_request(login *self, const char *text, const cJSON *request, const cJSON *reply) {
    const char *command = text_in(request, "cmd");
    if (strcmp(command, "hello") == 0)
        return note_hello(self, request, reply);
    if (strcmp(command, "setPresence") == 0)
        return keep(&self->presence, text);
    if (strcmp(command, "listen") == 0)
        return keep(&self->listening,
                    cJSON_GetArraySize(json_get(request, "signals")) ? text : NULL);
    if (strcmp(command, "unsubscribe") == 0)
        return keep(&self->subscription, NULL);
    if (strcmp(command, "subscribe") == 0) {
        self->subscribes_by_id = is_id_below_root(json_get(request, "under")) ||
                                 is_id_below_root(json_get(json_get(request, "near"), "node"));
        return keep(&self->subscription, text);
    }
    if (strcmp(command, "use") != 0)
        return true;
    leave_scene(self);
    self->is_inside = true;
    self->scene_serial = scene_serial_in(reply);
    return keep_given(&self->scene, request, "scene");
}

bool login_may_change(const char *request) {
    return strstr(request, "subscribe\"") || strstr(request, "setPresence\"") ||
           strstr(request, "hello\"") || strstr(request, "use\"") || strstr(request, "listen\"");
}

void login_note_success(scened_client *client, const letter *request, const letter *reply) {
    cJSON *asked = parse(request), *answer = parse(reply);
    check_memory(client,
                 asked && answer && note_request(&client->login, request->data, asked, answer));
    cJSON_Delete(asked);
    cJSON_Delete(answer);
}

static void note_closing(scened_client *client, const cJSON *event) {
    const char *reason = text_in(event, "reason"), *message = text_in(event, "message");
    client->login.is_dismissed =
        is_same(reason, "kicked") || is_same(reason, "revoked") || is_same(reason, "expired");
    // Or two clients with one secret would take it from each other for ever.
    if (is_same(reason, "resumed"))
        keep(&client->login.undo_session, NULL);
    check_memory(client, keep(&client->login.closing_reason, reason));
    scened_error why;
    scened_fail(&why, SCENED_DISCONNECTED, "the server closed it (%.50s)%s%s", reason,
                message[0] ? ": " : "", message);
    connection_lose(client, why.code, why.message);
}

void login_note_event(scened_client *client, const letter *event) {
    if (!strstr(event->data, "\"closing\"") && !strstr(event->data, "\"sceneDropped\""))
        return;
    cJSON *parsed = parse(event);
    check_memory(client, parsed);
    // The greeting goes on naming a dropped scene, so that no command for it can land in "main".
    if (is_same(text_in(parsed, "event"), "sceneDropped"))
        leave_scene(&client->login);
    else if (is_same(text_in(parsed, "event"), "closing"))
        note_closing(client, parsed);
    cJSON_Delete(parsed);
}

// ---- Saying it again ---------------------------------------------------------------------------

static void write_given(buffer *out, const char *key, const char *text) {
    if (!text)
        return;
    json_write_key(out, key);
    json_write_string(out, text);
}

void login_greet(scened_client *client) {
    const login *self = &client->login;
    buffer text = {0};
    buffer_append_text(&text, "{\"cmd\":\"hello\"");
    write_given(&text, "token", self->token);
    write_given(&text, "scene", self->scene);
    write_given(&text, "name", self->name);
    write_given(&text, "resume", self->undo_session);
    buffer_append_text(&text, self->keeps_history ? ",\"history\":true}" : "}");
    check_memory(client,
                 buffer_text(&text) && connection_queue(client, text.data, REPLY_TO_GREETING));
    buffer_free(&text);
}

static bool lose_subscription(scened_client *client, const char *why) {
    keep(&client->login.subscription, NULL);
    return inbox_post(client, "subscriptionLost", why, false);
}

static bool lose_listening(scened_client *client, const char *why) {
    keep(&client->login.listening, NULL);
    return inbox_post(client, "listeningLost", why, false);
}

static bool renew(scened_client *client, bool has_new_ids) {
    const login *self = &client->login;
    if (!inbox_post(client, "reconnected", NULL, has_new_ids) ||
        (self->listening && !connection_queue(client, self->listening, REPLY_TO_LISTENING)) ||
        (self->presence && !connection_queue(client, self->presence, REPLY_PASSED_OVER)))
        return false;
    if (!self->subscription)
        return true;
    if (has_new_ids && self->subscribes_by_id)
        return lose_subscription(client, "its node ids are from before a restart");
    return connection_queue(client, self->subscription, REPLY_TO_RENEWAL);
}

static void take_welcome(scened_client *client, const cJSON *reply) {
    login *self = &client->login;
    bool is_return = client->dial.has_opened;
    bool has_restarted = is_return && !is_same(self->epoch, text_in(reply, "epoch"));
    uint64_t serial = scene_serial_in(reply);
    bool has_new_ids = has_restarted || (serial && serial != self->scene_serial);
    if (cJSON_GetNumberValue(json_get(reply, "protocol")) != SCENED_PROTOCOL_VERSION) {
        dismiss(client, SCENED_CONFLICT, "the server speaks another version of the protocol");
    } else if (self->has_lost_guest_token && !has_restarted) {
        // Only a restart makes a server forget a guest.
        dismiss(client, SCENED_UNAUTHORIZED, "the guest's token was revoked");
    } else {
        self->has_lost_guest_token = false;
        keep(&self->closing_reason, NULL);
        check_memory(client,
                     note_hello_reply(self, reply) && (!is_return || renew(client, has_new_ids)));
    }
    if (client->phase == PHASE_GREETING)
        connection_open(client);
}

static void take_rejection(scened_client *client, const scened_error *refusal) {
    login *self = &client->login;
    if (refusal->code == SCENED_UNAUTHORIZED && self->is_guest) {
        keep(&self->token, NULL);
        self->is_guest = false;
        self->has_lost_guest_token = true;
    } else {
        self->is_dismissed = refusal->code == SCENED_UNAUTHORIZED ||
                             refusal->code == SCENED_FORBIDDEN || refusal->code == SCENED_NOT_FOUND;
    }
    connection_lose(client, refusal->code, refusal->message);
}

void login_take_reply(scened_client *client, reply_fate fate, const letter *reply) {
    if (reply->is_refusal) {
        scened_error refusal;
        inbox_read_refusal(reply->data, reply->size, &refusal);
        if (fate == REPLY_TO_GREETING)
            take_rejection(client, &refusal);
        else if (fate == REPLY_TO_LISTENING)
            check_memory(client, lose_listening(client, refusal.message));
        else
            check_memory(client, lose_subscription(client, refusal.message));
    } else if (fate == REPLY_TO_GREETING) {
        cJSON *parsed = parse(reply);
        if (parsed)
            take_welcome(client, parsed);
        else
            connection_lose(client, SCENED_DISCONNECTED, "the reply to hello cannot be read");
        cJSON_Delete(parsed);
    }
}
