// Running the top level of files, for behaviors and for `require`, and again when they change.
#ifndef SERVER_SCRIPTS_LOADING_H
#define SERVER_SCRIPTS_LOADING_H

#include "server/scripts/runtime.h"

/// The scene's script for a file, made if need be. NULL if memory ran out.
script *script_obtain(script_runtime *runtime, const script_file *file);

/// Loads a script, unless neither it nor anything that it requires has changed since the last try.
/// A failure leaves the version before in place, and its cause in `self->refusal`.
void script_update(script *self);

/// `require`.
int script_require(lua_State *lua);

#endif
