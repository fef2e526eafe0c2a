// Commands that a behavior runs, with no client behind them.
#ifndef SERVER_COMMANDS_DELEGATE_H
#define SERVER_COMMANDS_DELEGATE_H

#include "server/commands/call.h"

/// Runs a command that finishes at once, all or nothing, and fills the empty `reply` with an object
/// of its results. Like any edit of a behavior, it heeds no lock and is no part of any undo.
scened_status delegate_run(service *shared, stage *host, const cJSON *request, buffer *reply,
                           scened_error *error);

#endif
