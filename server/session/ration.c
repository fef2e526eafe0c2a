#include "server/session/ration.h"

#include "server/service/login.h"

#include <inttypes.h>
#include <math.h>

/// A client may use this many seconds' worth of its rate at once.
#define COMMAND_CREDIT 1.0

enum {
    MAX_HELLO = 16 << 10,    ///< A request from a connection that still needs a token.
    BYTES_PER_COMMAND = 256, ///< That many in a request count as one more command.
};

/// Its role, or the one that it would get without a token.
static scened_role role_of(const service *shared, const client *sender) {
    if (sender->rights)
        return sender->rights->role;
    return service_is_guarded(shared) ? shared->options.guests : SCENED_ROLE_ADMIN;
}

double ration_ready_at(const ration *self, const service *shared, const client *sender) {
    double ready_at = pace_ready_at(&self->commands, COMMAND_CREDIT);
    if (sender->rights && !sender->has_failed_login)
        return ready_at;
    return fmax(ready_at, logins_ready_at(shared, sender->network));
}

void ration_note_slowed(ration *self, service *shared, const client *sender, double now) {
    bool is_too_fast = pace_ready_at(&self->commands, COMMAND_CREDIT) > now;
    if (!is_too_fast && share_debt(sender->share) < DEBT_NO_FRAMES)
        return; // It waits for failed logins, which the gate has counted, or for other clients.
    shared->counters.breaches[BREACH_COMMAND_RATE]++;
    if (!self->was_slowed)
        logger_write(&shared->log, SCENED_LOG_WARN, "client %" PRIu64 " is slowed: it is over %s",
                     sender->id,
                     !is_too_fast ? "its share of the server's time (see --max-command-rate)"
                     : client_is_trusted(sender) ? "--max-editor-rate"
                                                 : "--max-command-rate");
    self->was_slowed = true;
}

void ration_charge(ration *self, const service *shared, const client *sender, size_t count,
                   double now) {
    bool is_trusted = role_of(shared, sender) >= SCENED_ROLE_EDITOR;
    double rate = is_trusted ? shared->options.max_editor_rate : shared->options.max_command_rate;
    if (rate > 0)
        pace_spend(&self->commands, now, fmax(1, (double)count) / rate);
}

void ration_charge_size(ration *self, const service *shared, const client *sender, size_t size) {
    double rate = shared->options.max_command_rate;
    size_t commands = size / BYTES_PER_COMMAND;
    if (commands > 0 && rate > 0 && role_of(shared, sender) < SCENED_ROLE_EDITOR)
        pace_spend(&self->commands, shared->now(), (double)commands / rate);
}

line_limit ration_line_limit(const service *shared, const client *sender) {
    const scened_server_options *options = &shared->options;
    scened_role role = role_of(shared, sender);
    if (role == SCENED_ROLE_NONE && MAX_HELLO < options->max_line)
        return (line_limit){MAX_HELLO, "is allowed before \"hello\"", BREACH_HELLO_SIZE};
    if (role < SCENED_ROLE_EDITOR && options->max_player_line < options->max_line)
        return (line_limit){options->max_player_line, "--max-player-line", BREACH_LINE};
    return (line_limit){options->max_line, "--max-line", BREACH_LINE};
}
