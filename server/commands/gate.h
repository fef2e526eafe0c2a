// Who gets in: the server's tokens and guests, and the limit on guessing.
#ifndef SERVER_COMMANDS_GATE_H
#define SERVER_COMMANDS_GATE_H

#include "server/commands/service.h"

enum {
    MAX_TOKEN_SCENES = 64, ///< For a token that is created by a command.
};

/// Call it before the store is opened, which replaces the secret and brings back stored tokens.
scened_status gate_init(service *shared, const char *tokens_file, scened_error *error);
scened_status gate_restore_token(service *shared, const token_row *row, scened_error *error);
void gate_free(service *shared);

/// Reads the tokens file, if there is one. After a failure the old tokens are still in force.
scened_status gate_load_tokens(service *shared, scened_error *error);

/// Whether clients have roles. If not, every one is an admin.
static inline bool gate_is_guarded(const service *shared) {
    return shared->gate.tokens_file || shared->options.guests;
}

/// When a token from this network may next be tried.
double gate_ready_at(const service *shared, network_id from);

/// Gives SCENED_UNAUTHORIZED, and counts that against `from`, unless the token is valid. The
/// rights that it finds are never NULL, and last until the tokens next change.
scened_status gate_identify(service *shared, const char *token, network_id from, identity *found,
                            scened_error *error);

/// Who a connection without a token is. Gives SCENED_UNAUTHORIZED if it is nobody.
scened_status gate_identify_stranger(const service *shared, const client *stranger, identity *found,
                                     scened_error *error);

/// When gate_expire() next has something to do, on the service's clock.
double gate_deadline(const service *shared);
void gate_expire(service *shared);

#endif
