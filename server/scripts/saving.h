// An actor's state and timers as JSON, for storage. This format is stored, so it may only grow.
//
//     {"state": VALUE, "lastTimer": ID, "timers": [[ID, SECONDS_LEFT, PERIOD, VALUE], ...]}
//
// Booleans, UTF-8 strings, integers below 10^15 and finite floats with a fraction stand as
// themselves. Any other VALUE is a list that starts with its kind:
//
//     ["table", KEY, VALUE, ...]    ["same", N]: the Nth table, counted from 1 as they are opened
//     ["integer", "DIGITS"]         ["float", NUMBER or "inf", "-inf", "nan", "-0"]
//     ["bytes", "BASE64"]           ["node", ID]          ["rng", VALUE]          ["null"]
//     ["vec3", VALUE, VALUE, VALUE] ["quat", VALUE, VALUE, VALUE, VALUE]
#ifndef SERVER_SCRIPTS_SAVING_H
#define SERVER_SCRIPTS_SAVING_H

#include "server/scripts/runtime.h"

/// on_save. Functions and coroutines are left out, with the timers that call them.
const char *saving_write(const scened_context *context);

void saving_restore(lua_State *lua, actor *self, const char *json);

#endif
