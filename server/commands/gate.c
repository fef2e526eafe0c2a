#include "server/commands/gate.h"

#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/error.h"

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
    for (client *each = TAILQ_FIRST(&shared->clients); each; each = TAILQ_NEXT(each, in_service))
        if (each->id == id)
            client_dismiss(shared, each, reason, NULL);
}

static const keyring_observer observer = {on_added, on_deleted, on_ended};

// ---- Its life ----------------------------------------------------------------------------------

scened_status gate_init(service *shared, const char *tokens_file, scened_error *error) {
    keyring *keys = &shared->gate.keys;
    *keys = (keyring){.guest_role = shared->options.guests,
                      .last_client_id = &shared->last_client_id,
                      .observer = &observer,
                      .owner = shared};
    if (tokens_file && !(shared->gate.tokens_file = strdup(tokens_file)))
        return FAIL_MEMORY(error);
    if (RAND_bytes(keys->secret, sizeof keys->secret) != 1 ||
        RAND_bytes((uint8_t *)&shared->gate.salt, sizeof shared->gate.salt) != 1)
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

scened_status gate_restore_token(service *shared, const token_row *row, scened_error *error) {
    token_key stored = {.client = row->client,
                        .expires = row->expires != 0 ? row->expires : INFINITY};
    memcpy(stored.digest, row->hash, sizeof stored.digest);
    stored.origin = !row->role                        ? ORIGIN_FILE
                    : strcmp(row->role, REVOKED) == 0 ? ORIGIN_REVOKED_GUEST
                                                      : ORIGIN_CREATED;
    if (stored.origin == ORIGIN_CREATED && !(stored.rights = read_stored_rights(row)))
        return FAIL(error, SCENED_IO_ERROR, "the stored token of client %" PRIu64 " cannot be read",
                    row->client);
    return keyring_restore(&shared->gate.keys, &stored, error);
}

void gate_free(service *shared) {
    keyring_free(&shared->gate.keys);
    free(shared->gate.tokens_file);
    shared->gate.tokens_file = NULL;
}

scened_status gate_load_tokens(service *shared, scened_error *error) {
    if (!shared->gate.tokens_file)
        return SCENED_OK;
    token_list list = {0};
    scened_status status = tokens_file_read(&list, shared->gate.tokens_file, error);
    if (status == SCENED_OK)
        status = keyring_adopt(&shared->gate.keys, &list, error);
    if (status == SCENED_OK)
        logger_write(&shared->log, SCENED_LOG_INFO, "read %zu tokens", list.tokens.count);
    token_list_free(&list);
    if (shared->store)
        store_request(shared->store);
    return status;
}

double gate_deadline(const service *shared) {
    double expiry = shared->gate.keys.next_expiry;
    return expiry == 0 ? INFINITY : shared->now() + (expiry - shared->unix_time());
}

void gate_expire(service *shared) {
    if (shared->gate.keys.next_expiry != 0)
        keyring_expire(&shared->gate.keys, shared->unix_time());
}

// ---- Logging in --------------------------------------------------------------------------------

static size_t login_index(const service *shared, network_id from) {
    return from * (shared->gate.salt | 1) >> (64 - NETWORK_ID_BITS);
}

double gate_ready_at(const service *shared, network_id from) {
    return pace_ready_at(&shared->gate.failed_logins[login_index(shared, from)], LOGIN_CREDIT);
}

scened_status gate_identify(service *shared, const char *token, network_id from, identity *found,
                            scened_error *error) {
    if (keyring_identify(&shared->gate.keys, token, shared->unix_time(), found)) {
        found->rights = found->rights ? found->rights : grant_for_guests(shared->options.guests);
        return SCENED_OK;
    }
    double now = shared->now();
    pace_spend(&shared->gate.failed_logins[login_index(shared, from)], now,
               1 / shared->options.max_failed_logins);
    if (gate_ready_at(shared, from) > now)
        SERVICE_BREACH(shared, BREACH_FAILED_LOGINS,
                       "logins from one address are slowed: --max-failed-logins is %g a second",
                       shared->options.max_failed_logins);
    return FAIL(error, SCENED_UNAUTHORIZED, "the token is unknown, revoked or expired");
}

scened_status gate_identify_stranger(const service *shared, const client *stranger, identity *found,
                                     scened_error *error) {
    const grant *rights = gate_is_guarded(shared) ? grant_for_guests(shared->options.guests)
                                                  : grant_everywhere(SCENED_ROLE_ADMIN);
    if (!rights->role)
        return FAIL(error, SCENED_UNAUTHORIZED, "send \"hello\" with a \"token\" first");
    *found = (identity){stranger->id, rights};
    return SCENED_OK;
}
