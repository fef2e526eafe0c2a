// Lua's own libraries, less whatever reaches outside, escapes the budget, or differs between runs.
#ifndef SERVER_SCRIPTS_SANDBOX_SANDBOX_H
#define SERVER_SCRIPTS_SANDBOX_SANDBOX_H

#include "server/scripts/runtime.h"

/// Pushes a table of globals with the safe libraries in it.
void sandbox_open(lua_State *lua);

/// Pushes the globals for one file. It has its own copy of each library, so it can spoil no other.
void sandbox_push_globals(lua_State *lua);

/// Replaces the function on top of the stack with a coroutine that will run it.
lua_State *push_coroutine(lua_State *lua);

/// Pushes a list of a table's keys in the order of `pairs`, and gives its length. No Lua code runs.
lua_Integer push_sorted_keys(lua_State *lua, int table);

// What takes the place of Lua's own functions.
extern const luaL_Reg order_functions[];   // tables.c: pairs and next
extern const luaL_Reg table_functions[];   // tables.c
extern const luaL_Reg pattern_functions[]; // patterns.c

#endif
