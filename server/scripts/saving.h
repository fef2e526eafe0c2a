// What a node's row says of a script: which tables of the heap are its state and its timers.
//
//     {"state": VALUE, "lastTimer": ID, "timers": [[ID, SECONDS_LEFT, PERIOD, VALUE], ...]}
//
// A VALUE is ["ref", NUMBER]. Format 1 had no heap, and a row keeps its text until its script runs,
// so the values that it wrote in place are read too. There booleans, UTF-8 strings, integers below
// 10^15 and finite floats with a fraction stand as themselves, and any other is one of these:
//
//     ["table", KEY, VALUE, ...]    ["same", N]: the Nth table, counted from 1 as they are opened
//     ["integer", "DIGITS"]         ["float", NUMBER or "inf", "-inf", "nan", "-0"]
//     ["bytes", "BASE64"]           ["node", ID]          ["rng", VALUE]          ["null"]
//     ["vec3", VALUE, VALUE, VALUE] ["quat", VALUE, VALUE, VALUE, VALUE]
#ifndef SERVER_SCRIPTS_SAVING_H
#define SERVER_SCRIPTS_SAVING_H

#include "server/scripts/runtime.h"

/// on_save. Tasks are left out, and so are timers that do not name their function.
const char *saving_write(const scened_context *context);

/// For an actor whose instance awaits that.
void saving_restore(lua_State *lua, actor *self);

#endif
