// Timers and tasks. They belong to an actor and count its ticks, so they stand still whenever its
// node is not processed, and end with it.
#ifndef SERVER_SCRIPTS_TIMERS_H
#define SERVER_SCRIPTS_TIMERS_H

#include "server/scripts/runtime.h"

/// scene.after, every, cancel, start and wait.
extern const luaL_Reg timer_functions[];

/// Pops the action of `planned`, and schedules it.
void timers_add(lua_State *lua, actor *owner, timer planned);

/// Counts a tick, and runs what is due.
void timers_tick(lua_State *lua, actor *owner);

void timers_clear(actor *owner);

#endif
