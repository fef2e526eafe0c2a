// One script on one node: its handle, state and parameters, and what happens when it fails.
#ifndef SERVER_SCRIPTS_ACTOR_H
#define SERVER_SCRIPTS_ACTOR_H

#include "server/scripts/runtime.h"

static inline instance *actor_instance(actor *self) {
    return instance_of(&(scened_context){.state = self});
}

/// The script that an instance runs, or NULL if it is some other behavior.
script *script_of(const instance *running);

/// Lists an instance among its script's actors, unless it is there.
actor *actor_enlist(instance *running);

/// The same, and then gives it its handle and what it saved in an earlier run.
actor *actor_prepare(lua_State *lua, instance *running);

/// on_free.
void actor_free(void *state, void *code);

/// Says that it has another table as its state, or other timers. The heap sees to what is in them.
static inline void actor_mark_unsaved(script_runtime *runtime, actor *self) {
    scened_mark_unsaved(
        &(scened_context){.scene = runtime->scene, .node = actor_instance(self)->id});
}

/// For one that has run, or is about to, which may change its timers.
static inline void actor_stir(script_runtime *runtime, actor *self) {
    if (self->last_timer_id)
        actor_mark_unsaved(runtime, self);
}

void actor_push_state(lua_State *lua, actor *self);

/// Pops a table that replaces its state.
void actor_set_state(lua_State *lua, actor *self);

void actor_push_parameters(lua_State *lua, actor *self);

/// Pushes `given` with the script's defaults filled in. With `is_strict`, it raises an error for a
/// parameter that the script does not declare, or that is not of its default's kind.
void parameters_push(lua_State *lua, const script *code, const char *given, bool is_strict);

/// Stops its callbacks and timers, and shows the runtime's fault on its node.
void actor_disable(actor *self);

/// Puts the nodes in `runtime->revisits` into the passes that they now need.
void actors_revisit(script_runtime *runtime);

#endif
