// The names that a batch gives its new nodes with "as".
#ifndef SERVER_COMMANDS_BATCH_H
#define SERVER_COMMANDS_BATCH_H

#include "server/commands/call.h"

/// Gives `node` the name in "as", if there is one.
scened_status batch_name_node(call *self, const arguments *args, scened_id node);

/// `name` is without its "$".
scened_status batch_find_name(call *self, const char *name, scened_id *node);

#endif
