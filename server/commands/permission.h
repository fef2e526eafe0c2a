// Whether a client may run a command. The command table says what each needs.
#ifndef SERVER_COMMANDS_PERMISSION_H
#define SERVER_COMMANDS_PERMISSION_H

#include "server/commands/table.h"

/// What can be told from the command alone: the role, and the scene.
scened_status permission_check(call *self, const command *chosen);

/// What depends on its fields: a player's rights over its own nodes.
scened_status permission_check_fields(call *self, const command *chosen, const arguments *args);

/// Refuses a node that a player cannot see, or that is not its to move.
scened_status permission_check_move(call *self, scened_id node);

#endif
