// The metamethods of a saved table that has a class. See tracking.h.
//
// Lua looks for them in the table's shell, but a script may change the class at any time. So each
// of these looks in the class when it is called, and does what Lua would if it finds nothing.
#ifndef SERVER_SCRIPTS_RELAYS_H
#define SERVER_SCRIPTS_RELAYS_H

#include "server/scripts/runtime.h"

/// All that Lua itself calls, but for __index, __newindex and __gc.
extern const luaL_Reg metamethod_relays[];

#endif
