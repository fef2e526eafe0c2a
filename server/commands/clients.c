// Commands about clients: who they are, their tokens, and what they tell each other. The work
// behind them is in server/service.
#include "server/commands/table.h"
#include "server/scene/scene.h"
#include "server/service/login.h"
#include "server/service/messages.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_KICK_MESSAGE = 1024,
    MAX_PRESENCE = 64 << 10,
    MAX_PLAYER_DATA = 16 << 10,
    HEARD_BYTES_PER_COMMAND = 1024,
    /// What a player's notice counts as on the real clock, at least. It bounds the callbacks that
    /// one tick runs for a player before their time is known.
    LEAST_NOTICE = 2 << 10,
};

// ---- hello -------------------------------------------------------------------------------------

static scened_status reply_to_hello(call *self, const login *plan) {
    reply_int(self, "protocol", SCENED_PROTOCOL_VERSION);
    reply_text(self, "version", SCENED_VERSION);
    reply_text(self, "epoch", self->service->epoch);
    reply_int(self, "client", plan->who.client);
    reply_text(self, "role", role_names[plan->who.rights->role]);
    reply_text(self, "scene", plan->inside ? plan->inside->name : NULL);
    if (plan->inside && plan->inside->serial)
        reply_int(self, "sceneSerial", plan->inside->serial);
    if (plan->who.rights->is_guest)
        reply_bool(self, "guest", true);
    if (plan->needs_token) {
        char token[NEW_TOKEN_ROOM];
        if (!keyring_guest_token(&self->service->logins.keys, plan->who.client, token))
            return FAIL_MEMORY(&self->error);
        reply_text(self, "token", token);
    }
    return call_check_reply(self, strlen("}"));
}

scened_status run_hello(call *self, const arguments *args) {
    client *sender = self->client;
    login plan = {.token = argument_text(args, KEY_TOKEN, NULL),
                  .name = argument_text(args, KEY_NAME, NULL),
                  .scene = argument_text(args, KEY_SCENE, NULL),
                  .wants_history = argument_bool(args, KEY_HISTORY, sender->wants_history),
                  .wants_heartbeat = argument_bool(args, KEY_HEARTBEAT, sender->wants_heartbeat)};
    scened_status status = login_prepare(sender, &plan, &self->error);
    if (status == SCENED_OK)
        status = reply_to_hello(self, &plan);
    if (status == SCENED_OK)
        login_commit(sender, &plan);
    else
        login_cancel(sender, &plan);
    return status;
}

// ---- Tokens, and sending clients away ----------------------------------------------------------

static scened_status check_guarded(call *self) {
    if (service_is_guarded(self->service))
        return SCENED_OK;
    return FAIL(&self->error, SCENED_CONFLICT,
                "tokens mean nothing here: the server was started without --tokens or --guests");
}

static scened_status check_covered(call *self, const grant *other) {
    if (grant_covers(self->client->rights, other))
        return SCENED_OK;
    return FAIL(&self->error, SCENED_FORBIDDEN,
                "that token is for scenes that this one is not for");
}

static scened_status read_rights(call *self, const arguments *args, grant **rights) {
    size_t count, max_name = self->service->options.scene.max_name;
    const char **scenes = argument_texts(args, KEY_SCENES, &count);
    if (!scenes)
        return FAIL_MEMORY(&self->error);
    bool is_too_large = count > MAX_TOKEN_SCENES;
    for (size_t i = 0; i < count; i++)
        is_too_large |= strlen(scenes[i]) > max_name;
    if (!is_too_large)
        *rights = grant_create(role_from_name(argument_text(args, KEY_ROLE, NULL)),
                               args->at[KEY_SCENES] ? scenes : NULL, count);
    free(scenes);
    if (is_too_large)
        return FAIL(&self->error, SCENED_LIMIT,
                    "\"scenes\" holds at most %d names, each within --max-name", MAX_TOKEN_SCENES);
    return *rights ? SCENED_OK : FAIL_MEMORY(&self->error);
}

scened_status run_create_token(call *self, const arguments *args) {
    service *shared = self->service;
    TRY(check_guarded(self));
    double lifetime = argument_number(args, KEY_EXPIRES_IN, INFINITY);
    if (lifetime <= 0)
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "\"expiresIn\" must be above 0");
    TRY(call_check_reply(self, 2 * NEW_TOKEN_ROOM));
    if (shared->store)
        TRY(store_check_client(shared->store, shared->last_client_id + 1, &self->error));
    grant *rights;
    TRY(read_rights(self, args, &rights));
    if (check_covered(self, rights) != SCENED_OK) {
        free(rights);
        return self->error.code;
    }
    char token[NEW_TOKEN_ROOM];
    uint64_t id;
    TRY(keyring_create(&shared->logins.keys, rights, shared->unix_time() + lifetime, token, &id,
                       &self->error));
    reply_text(self, "token", token);
    reply_int(self, "client", id);
    return SCENED_OK;
}

scened_status run_revoke_token(call *self, const arguments *args) {
    keyring *keys = &self->service->logins.keys;
    TRY(check_guarded(self));
    const char *token = argument_text(args, KEY_TOKEN, NULL);
    if (!token == !args->at[KEY_CLIENT])
        return FAIL(&self->error, SCENED_INVALID_ARGUMENT, "give either \"token\" or \"client\"");
    identity who = {.client = argument_count(args, KEY_CLIENT, 0)};
    if (token && !keyring_identify(keys, token, self->service->unix_time(), &who))
        return FAIL(&self->error, SCENED_NOT_FOUND, "the token is unknown, revoked or expired");
    const token_key *known = keyring_find_client(keys, who.client);
    TRY(check_covered(self, known && known->rights ? known->rights
                                                   : grant_everywhere(SCENED_ROLE_VIEWER)));
    return keyring_revoke(keys, who.client, &self->error);
}

scened_status run_kick(call *self, const arguments *args) {
    const grant *rights = self->client->rights;
    uint64_t id = argument_count(args, KEY_CLIENT, 0);
    const char *message = argument_text(args, KEY_MESSAGE, NULL);
    if (message && strlen(message) > MAX_KICK_MESSAGE)
        return FAIL(&self->error, SCENED_LIMIT, "\"message\" is longer than %d bytes",
                    MAX_KICK_MESSAGE);
    size_t count = 0;
    CLIENTS_EACH (each, self->service) {
        bool is_in_reach = client_is_inside(each)
                               ? grant_has_scene(rights, each->member.stage->name)
                               : !rights->scenes;
        if (each->id != id || !is_in_reach || each->dismissal.reason)
            continue;
        client_dismiss(each, "kicked", message);
        count++;
    }
    if (count == 0)
        return FAIL(&self->error, SCENED_NOT_FOUND, "client %" PRIu64 " is not connected", id);
    reply_int(self, "connections", count);
    return SCENED_OK;
}

// ---- Presence ----------------------------------------------------------------------------------

scened_status run_clients(call *self, const arguments *args) {
    (void)args;
    reply_open(self, "clients", '[');
    MEMBERS_EACH (each, self->member->stage) {
        if (each->member.is_duplicate)
            continue;
        reply_open(self, NULL, '{');
        events_describe_client(&self->reply, each);
        reply_close(self, '}');
        TRY(call_check_reply(self, 0));
    }
    reply_close(self, ']');
    return SCENED_OK;
}

static scened_status print_state(call *self, const cJSON *state, buffer *text) {
    if (json_check_value(state, &self->error) != SCENED_OK)
        return error_add_context(&self->error, "\"state\"");
    TRY(call_json_text(self, state, text));
    if (text->size > MAX_PRESENCE)
        return FAIL(&self->error, SCENED_LIMIT, "\"state\" is %zu bytes, and the limit is %d",
                    text->size, MAX_PRESENCE);
    return SCENED_OK;
}

scened_status run_set_presence(call *self, const arguments *args) {
    buffer text = {0};
    if (print_state(self, args->at[KEY_STATE], &text) != SCENED_OK) {
        buffer_free(&text);
        return self->error.code;
    }
    free(self->member->presence);
    self->member->presence = text.data;
    events_push_client(self->client, EVENT_PRESENCE);
    return SCENED_OK;
}

// ---- Signals and input -------------------------------------------------------------------------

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
    size_t least = stage_is_manual(self->member->stage) ? 0 : LEAST_NOTICE;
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
    signals_flush(self->member->stage);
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
        events_push_input(self->client, node, text.data);
    end_notice(self, &text, &from);
    reply_int(self, "tick", scened_tick_count(self->scene) + 1);
    return status;
}
