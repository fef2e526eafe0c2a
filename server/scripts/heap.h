// The tables of a scene's scripts, as they are stored.
//
// A table that a node's state can reach gets a number, and is stored once, however many nodes share
// it. From then on only what changes is written: a small table whole, and a large one by parts. It
// is deleted when Lua collects it, or at the next start if no state can reach it any more.
// docs/formats.md has the format.
#ifndef SERVER_SCRIPTS_HEAP_H
#define SERVER_SCRIPTS_HEAP_H

#include "server/scripts/runtime.h"

/// What an actor's saved text has before the number of a table.
#define HEAP_REFERENCE "[\"ref\","

/// Makes a runtime the heap of its scene.
void heap_attach(script_runtime *runtime);

/// Gives the number of the table at `index`, which is saved from now on.
uint64_t heap_number(lua_State *lua, int index);

/// Pushes the tables that an instance's saved text names, by number, or nil. They are held from the
/// start of the daemon until heap_release_roots().
void heap_push_roots(lua_State *lua, const instance *running);
void heap_release_roots(lua_State *lua, const instance *running);

#endif
