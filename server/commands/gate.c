#include "server/commands/gate.h"

#include "protocol/support/error.h"

#include <math.h>
#include <netinet/in.h>
#include <openssl/rand.h>

/// A network may make this many seconds' worth of failed logins at once.
#define LOGIN_CREDIT 2.0

// ---- What the keyring reports ------------------------------------------------------------------

static void on_added(void *owner, const token_key *added) {
    (void)owner;
    (void)added;
}

static void on_deleted(void *owner, const token_key *deleted) {
    (void)owner;
    (void)deleted;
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

uint32_t gate_network_id(const service *shared, const void *address, size_t size) {
    const uint8_t *bytes = address;
    if (size == sizeof(struct in6_addr) && IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)address)) {
        bytes += size - sizeof(struct in_addr);
        size = sizeof(struct in_addr);
    }
    // One IPv6 host may have a whole /64 to itself.
    uint64_t network = 0;
    memcpy(&network, bytes, size < sizeof network ? size : sizeof network);
    return (uint32_t)(network * (shared->gate.salt | 1) >> (64 - NETWORK_ID_BITS));
}

double gate_ready_at(const service *shared, uint32_t network_id) {
    return pace_ready_at(&shared->gate.failed_logins[network_id], LOGIN_CREDIT);
}

scened_status gate_identify(service *shared, const char *token, uint32_t network_id,
                            identity *found, scened_error *error) {
    if (keyring_identify(&shared->gate.keys, token, shared->unix_time(), found)) {
        found->rights = found->rights ? found->rights : grant_everywhere(shared->options.guests);
        return SCENED_OK;
    }
    double now = shared->now();
    pace_spend(&shared->gate.failed_logins[network_id], now, 1 / shared->options.max_failed_logins);
    if (gate_ready_at(shared, network_id) > now)
        SERVICE_BREACH(shared, BREACH_FAILED_LOGINS,
                       "logins from one address are slowed: --max-failed-logins is %g a second",
                       shared->options.max_failed_logins);
    return FAIL(error, SCENED_UNAUTHORIZED, "the token is unknown, revoked or expired");
}

scened_status gate_identify_stranger(const service *shared, const client *stranger, identity *found,
                                     scened_error *error) {
    scened_role role = gate_is_guarded(shared) ? shared->options.guests : SCENED_ROLE_ADMIN;
    if (!role)
        return FAIL(error, SCENED_UNAUTHORIZED, "send \"hello\" with a \"token\" first");
    *found = (identity){stranger->id, grant_everywhere(role)};
    return SCENED_OK;
}
