// The field `patch` of `set`: changes deep inside props and behaviors' parameters.
#ifndef SERVER_COMMANDS_PATCH_H
#define SERVER_COMMANDS_PATCH_H

#include "server/commands/call.h"

/// Works out the `props` and `behaviors` that have the effect of the request's own and then of its
/// patch, and puts them in `args`. It does not change the node. `args` then points into `holder`,
/// which is an empty object at first.
scened_status patch_expand(call *self, scened_id node, arguments *args, cJSON *holder);

#endif
