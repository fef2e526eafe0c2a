// The command `load`, for callers that have no connection.
#ifndef SERVER_COMMANDS_LOAD_H
#define SERVER_COMMANDS_LOAD_H

#include "server/commands/call.h"

// A `parent` of SCENED_NO_NODE starts a scene from the file. A whole scene that was saved then
// becomes that scene, and anything else goes under the root.

/// Loads a file into the main scene, all on the caller's thread. `name` may be NULL.
scened_status load_now(service *shared, const char *file, scened_id parent, const char *name,
                       scened_id *node, scened_error *error);

/// Starts the job that loads "file" or "document". `target` is the client's stage, or a prepared
/// one that is opened at the end.
scened_status load_start(call *self, const arguments *args, stage *target, scened_id parent);

#endif
