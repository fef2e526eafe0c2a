// Commands for a matchmaker: tokens, and sending clients away.
#include "server/commands/gate.h"
#include "server/commands/table.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_KICK_MESSAGE = 1024,
};

static scened_status check_guarded(call *self) {
    if (gate_is_guarded(self->service))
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
    TRY(keyring_create(&shared->gate.keys, rights, shared->unix_time() + lifetime, token, &id,
                       &self->error));
    reply_text(self, "token", token);
    reply_int(self, "client", id);
    return SCENED_OK;
}

scened_status run_revoke_token(call *self, const arguments *args) {
    keyring *keys = &self->service->gate.keys;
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
    service *shared = self->service;
    const grant *rights = self->client->rights;
    uint64_t id = argument_count(args, KEY_CLIENT, 0);
    const char *message = argument_text(args, KEY_MESSAGE, NULL);
    if (message && strlen(message) > MAX_KICK_MESSAGE)
        return FAIL(&self->error, SCENED_LIMIT, "\"message\" is longer than %d bytes",
                    MAX_KICK_MESSAGE);
    size_t count = 0;
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service)) {
        bool is_in_reach =
            client_is_inside(each) ? grant_has_scene(rights, each->stage->name) : !rights->scenes;
        if (each->id != id || !is_in_reach || each->dismissal.reason)
            continue;
        client_dismiss(shared, each, "kicked", message);
        count++;
    }
    if (count == 0)
        return FAIL(&self->error, SCENED_NOT_FOUND, "client %" PRIu64 " is not connected", id);
    reply_int(self, "connections", count);
    return SCENED_OK;
}
