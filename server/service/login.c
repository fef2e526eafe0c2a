// The keyring knows which tokens are valid. This file keeps it in step with the tokens file and the
// store, and dismisses the clients whose tokens end.
//
// A login has two phases, so that a refused `hello` leaves its connection as it was. The first
// makes every check and every allocation, and the second cannot fail.
#include "server/service/login.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"
#include "server/service/messages.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/rand.h>

/// A network may make this many seconds' worth of failed logins at once.
#define LOGIN_CREDIT 2.0

/// The stored role of a guest's token that was revoked. One from the file has none.
#define REVOKED "revoked"

_Static_assert(DIGEST_SIZE == (int)TOKEN_HASH_SIZE && DIGEST_SIZE == (int)SECRET_SIZE,
               "they are stored as they are");

// ---- What the keyring reports ------------------------------------------------------------------

static scened_status on_added(void *owner, const token_key *added, scened_error *error) {
    store *disk = ((service *)owner)->store;
    if (!disk)
        return SCENED_OK;
    token_row row = {.client = added->client,
                     .expires = isfinite(added->expires) ? added->expires : 0};
    memcpy(row.hash, added->digest, sizeof row.hash);
    const grant *rights = added->rights;
    if (added->origin != ORIGIN_FILE)
        row.role = rights ? role_names[rights->role] : REVOKED;
    buffer scenes = {0};
    if (rights && rights->scenes) {
        buffer_append_char(&scenes, '[');
        for (size_t i = 0; i < rights->scene_count; i++) {
            json_write_separator(&scenes);
            json_write_string(&scenes, rights->scenes[i]);
        }
        buffer_append_char(&scenes, ']');
        row.scenes = buffer_text(&scenes);
    }
    scened_status status = scenes.failed ? FAIL_MEMORY(error) : store_put_token(disk, &row, error);
    buffer_free(&scenes);
    return status;
}

static scened_status on_deleted(void *owner, const token_key *deleted, scened_error *error) {
    store *disk = ((service *)owner)->store;
    return disk ? store_delete_token(disk, deleted->digest, error) : SCENED_OK;
}

static void on_ended(void *owner, uint64_t id, const char *reason) {
    service *shared = owner;
    CLIENTS_EACH (each, shared)
        if (each->id == id)
            client_dismiss(each, reason, NULL);
}

static const keyring_observer observer = {on_added, on_deleted, on_ended};

// ---- The tokens --------------------------------------------------------------------------------

scened_status logins_init(service *shared, scened_error *error) {
    keyring *keys = &shared->logins.keys;
    *keys = (keyring){.guest_role = shared->options.guests,
                      .last_client_id = &shared->last_client_id,
                      .observer = &observer,
                      .owner = shared};
    if (RAND_bytes(keys->secret, sizeof keys->secret) != 1 ||
        RAND_bytes((uint8_t *)&shared->logins.salt, sizeof shared->logins.salt) != 1)
        return FAIL(error, SCENED_IO_ERROR, "the system gave no random bytes");
    return SCENED_OK;
}

/// NULL if the row makes no sense, or memory ran out.
static grant *read_stored_rights(const token_row *row) {
    scened_role role = role_from_name(row->role);
    if (!role || !row->scenes)
        return role ? grant_create(role, NULL, 0) : NULL;
    cJSON *list = NULL;
    const char *names[MAX_TOKEN_SCENES];
    size_t count = 0;
    bool is_fine = json_parse_value(row->scenes, &list, NULL) == SCENED_OK && cJSON_IsArray(list);
    for (const cJSON *each = is_fine ? list->child : NULL; each && is_fine; each = each->next)
        if ((is_fine = cJSON_IsString(each) && count < MAX_TOKEN_SCENES))
            names[count++] = each->valuestring;
    grant *rights = is_fine ? grant_create(role, names, count) : NULL;
    cJSON_Delete(list);
    return rights;
}

scened_status logins_restore_token(service *shared, const token_row *row, scened_error *error) {
    token_key stored = {.client = row->client,
                        .expires = row->expires != 0 ? row->expires : INFINITY};
    memcpy(stored.digest, row->hash, sizeof stored.digest);
    stored.origin = !row->role                        ? ORIGIN_FILE
                    : strcmp(row->role, REVOKED) == 0 ? ORIGIN_REVOKED_GUEST
                                                      : ORIGIN_CREATED;
    if (stored.origin == ORIGIN_CREATED && !(stored.rights = read_stored_rights(row)))
        return FAIL(error, SCENED_IO_ERROR, "the stored token of client %" PRIu64 " cannot be read",
                    row->client);
    return keyring_restore(&shared->logins.keys, &stored, error);
}

scened_status logins_load_tokens(service *shared, scened_error *error) {
    if (!shared->logins.tokens_file)
        return SCENED_OK;
    token_list list = {0};
    scened_status status = tokens_file_read(&list, shared->logins.tokens_file, error);
    if (status == SCENED_OK)
        status = keyring_adopt(&shared->logins.keys, &list, error);
    if (status == SCENED_OK)
        logger_write(&shared->log, SCENED_LOG_INFO, "read %zu tokens", list.tokens.count);
    token_list_free(&list);
    if (shared->store)
        store_request(shared->store);
    return status;
}

double logins_deadline(const service *shared) {
    double expiry = shared->logins.keys.next_expiry;
    return expiry == 0 ? INFINITY : shared->now() + (expiry - shared->unix_time());
}

void logins_expire(service *shared) {
    if (shared->logins.keys.next_expiry != 0)
        keyring_expire(&shared->logins.keys, shared->unix_time());
}

// ---- Guessing ----------------------------------------------------------------------------------

static size_t login_index(const service *shared, network_id from) {
    return from * (shared->logins.salt | 1) >> (64 - NETWORK_ID_BITS);
}

double logins_ready_at(const service *shared, network_id from) {
    return pace_ready_at(&shared->logins.failures[login_index(shared, from)], LOGIN_CREDIT);
}

scened_status logins_identify(service *shared, const char *token, network_id from, identity *found,
                              scened_error *error) {
    if (keyring_identify(&shared->logins.keys, token, shared->unix_time(), found)) {
        found->rights = found->rights ? found->rights : grant_for_guests(shared->options.guests);
        return SCENED_OK;
    }
    double now = shared->now();
    pace_spend(&shared->logins.failures[login_index(shared, from)], now,
               1 / shared->options.max_failed_logins);
    if (logins_ready_at(shared, from) > now)
        SERVICE_BREACH(shared, BREACH_FAILED_LOGINS,
                       "logins from one address are slowed: --max-failed-logins is %g a second",
                       shared->options.max_failed_logins);
    return FAIL(error, SCENED_UNAUTHORIZED, "the token is unknown, revoked or expired");
}

// ---- Preparing a login -------------------------------------------------------------------------

static scened_status identify(client *self, login *plan, scened_error *error) {
    service *shared = self->service;
    bool is_guarded = service_is_guarded(shared);
    if (plan->token && is_guarded) {
        self->has_failed_login = true;
        TRY(logins_identify(shared, plan->token, self->network, &plan->who, error));
        self->has_failed_login = false;
    } else if (self->rights) {
        plan->who = (identity){self->id, self->rights};
    } else if (!is_guarded) {
        plan->who = (identity){self->id, grant_everywhere(SCENED_ROLE_ADMIN)};
    } else if (shared->options.guests) {
        plan->who = (identity){self->id, grant_for_guests(shared->options.guests)};
    } else {
        return FAIL(error, SCENED_UNAUTHORIZED, "send \"hello\" with a \"token\" first");
    }
    plan->is_another = !self->rights || plan->who.client != self->id;
    plan->needs_token = shared->options.guests && !plan->token && !self->has_token;
    return SCENED_OK;
}

static scened_status choose_scene(const client *self, login *plan, scened_error *error) {
    const stage_set *stages = &self->service->stages;
    if (plan->scene)
        return stage_set_find_for(stages, plan->who.rights, plan->scene, &plan->inside, error);
    if (plan->is_another && grant_has_scene(plan->who.rights, MAIN_SCENE_NAME))
        plan->inside = stages->main;
    else if (!plan->is_another && client_is_inside(self))
        plan->inside = self->member.stage;
    return SCENED_OK;
}

/// The connection that it would give up does not count against it.
static bool has_connection_left(const client *self, const login *plan) {
    client_share unshared = share_of_own(&self->service->shares, STANDING_GUEST);
    client_share *judged = plan->share ? plan->share : &unshared;
    // A token is worth one place in the reserve, however many connections use it.
    bool is_first = !plan->who.rights->is_guest && judged->held[RESOURCE_CONNECTIONS] == 0;
    size_t own = self->rights != NULL;
    share_hold(self->share, RESOURCE_CONNECTIONS, own, 0);
    bool fits =
        share_has_room_as(judged, RESOURCE_CONNECTIONS, is_first ? STANDING_TOKEN : STANDING_GUEST);
    share_hold(self->share, RESOURCE_CONNECTIONS, 0, own);
    return fits;
}

static scened_status find_room(const client *self, login *plan, scened_error *error) {
    service *shared = self->service;
    const grant *rights = plan->who.rights;
    bool is_trusted = rights->role >= SCENED_ROLE_EDITOR;
    if (is_trusted && !rights->is_guest)
        return SCENED_OK;
    standing rank = rights->is_guest ? STANDING_GUEST : STANDING_TOKEN;
    if (!is_trusted && !(plan->share = share_obtain(&shared->shares, plan->who.client, rank)))
        return FAIL_MEMORY(error);
    if (!has_connection_left(self, plan)) {
        shared->counters.breaches[BREACH_CLIENTS]++;
        return FAIL(error, SCENED_LIMIT,
                    "the server is full: %s no more of the %zu connections that --max-clients and "
                    "the system allow",
                    rights->is_guest ? "guests get" : "this client gets",
                    shared->shares.pools[RESOURCE_CONNECTIONS].capacity);
    }
    if (!rights->is_guest)
        return SCENED_OK;
    scened_status status = shares_take_place(&shared->shares, self->network, &plan->place, error);
    shared->counters.breaches[BREACH_GUESTS_PER_ADDRESS] += status != SCENED_OK;
    return status;
}

scened_status login_prepare(client *self, login *plan, scened_error *error) {
    size_t max_name = self->service->options.scene.max_name;
    TRY(identify(self, plan, error));
    if (plan->name && strlen(plan->name) > max_name)
        return FAIL(error, SCENED_LIMIT, "\"name\" is longer than --max-name (%zu bytes)",
                    max_name);
    TRY(choose_scene(self, plan, error));
    if (plan->is_another && find_room(self, plan, error) != SCENED_OK) {
        self->is_turned_away = !self->rights;
        return error->code;
    }
    bool stays = !plan->is_another && client_is_inside(self) && plan->inside == self->member.stage;
    if ((plan->name && !(plan->own_name = strdup(plan->name))) ||
        (plan->is_another && !(plan->own_rights = grant_copy(plan->who.rights))) ||
        (plan->inside && !stays &&
         !(plan->author = editor_create(plan->inside->editing, plan->who.client, self))))
        return FAIL_MEMORY(error);
    return SCENED_OK;
}

void login_cancel(client *self, login *plan) {
    editor_destroy(plan->author);
    shares_leave_place(&self->service->shares, plan->place, NULL);
    share_release(plan->share);
    free(plan->own_rights);
    free(plan->own_name);
}

// ---- Committing it -----------------------------------------------------------------------------

static void change_identity(client *self, const login *plan) {
    assert(!client_is_inside(self));
    size_t buffered = self->buffered, framed = self->framed;
    double owed = share_owed(self->share);
    conduct shown = self->share->conduct;
    client_release_share(self);
    free(self->rights);
    self->id = plan->who.client;
    self->rights = plan->own_rights;
    self->has_lost_scene = false;
    self->place = plan->place;
    self->own_share = share_of_own(&self->service->shares, STANDING_TRUSTED);
    self->share = plan->share ? plan->share : &self->own_share;
    share_hold(self->share, RESOURCE_CONNECTIONS, 0, 1);
    client_set_buffered(self, buffered);
    if (!plan->share)
        return;
    client_set_framed(self, framed);
    share_set_conduct(plan->share, shown); // The request that logs it in may be one of a flood.
    // Going from one guest's token to the next must not wipe out a debt.
    share_owe_at_least(plan->share, owed);
}

void login_commit(client *self, const login *plan) {
    if (plan->is_another || plan->author) {
        messages_flush(self);
        client_leave(self);
    }
    if (plan->is_another)
        change_identity(self, plan);
    self->has_token |= plan->token != NULL;
    self->wants_history = plan->wants_history;
    self->wants_heartbeat = plan->wants_heartbeat;
    if (plan->own_name) {
        free(self->name);
        self->name = plan->own_name;
    }
    if (plan->author) {
        client_enter(self, plan->inside, plan->author);
    } else if (client_is_inside(self)) {
        editor_keep_history(self->member.editor, self->wants_history && client_is_trusted(self));
        if (plan->own_name)
            events_push_client(self, EVENT_PRESENCE);
    }
}

scened_status login_without_hello(client *self, scened_error *error) {
    assert(!self->rights);
    login plan = {0};
    scened_status status = login_prepare(self, &plan, error);
    if (status == SCENED_OK)
        login_commit(self, &plan);
    else
        login_cancel(self, &plan);
    return status;
}
