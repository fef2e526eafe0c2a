// The command `load`, for callers that have no connection.
#ifndef SERVER_COMMANDS_LOAD_H
#define SERVER_COMMANDS_LOAD_H

#include "server/commands/service.h"

/// Loads a file into the main scene, all on the caller's thread. `name` may be NULL.
scened_status load_now(service *shared, const char *file, scened_id parent, const char *name,
                       scened_id *node, scened_error *error);

#endif
