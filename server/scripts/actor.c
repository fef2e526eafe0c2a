#include "server/scripts/actor.h"

#include "protocol/suggest.h"
#include "server/scripts/api/api.h"
#include "server/scripts/heap.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/timers.h"
#include "server/scripts/tracking.h"

script *script_of(const instance *running) {
    const scened_behavior *callbacks = &running->type->callbacks;
    return callbacks->on_free == actor_free ? callbacks->user_data : NULL;
}

actor *actor_enlist(instance *running) {
    actor *self = (void *)running->state;
    if (!self->code) {
        self->code = script_of(running);
        LIST_INSERT_HEAD(&self->code->actors, self, link);
    }
    return self;
}

actor *actor_prepare(lua_State *lua, instance *running) {
    actor *self = actor_enlist(running);
    if (running->awaits_restore) {
        timers_clear(self); // Those of a try that failed half way.
        restore_actor(lua, self);
    }
    if (!self->handle) {
        push_node(lua, running->id);
        store_ref(lua, &self->handle);
    }
    return self;
}

void actor_free(void *state, void *code) {
    actor *self = state;
    if (!self->code)
        return;
    lua_State *lua = ((script *)code)->runtime->lua;
    LIST_REMOVE(self, link);
    timers_clear(self);
    release_ref(lua, &self->handle);
    release_ref(lua, &self->state);
    release_ref(lua, &self->parameters);
    parameters_release(self->read_from);
}

void actor_disable(actor *self) {
    script_runtime *runtime = self->code->runtime;
    const script_fault *noted = &runtime->fault;
    self->is_disabled = true;
    id_set_add(&runtime->revisits, actor_instance(self)->id);
    scened_context context = context_for(runtime->scene, actor_instance(self));
    scened_fault fault = {noted->message, noted->file[0] ? noted->file : self->code->file->path,
                          noted->line, noted->traceback};
    scened_report_fault(&context, &fault);
}

void actors_revisit(script_runtime *runtime) {
    bool has_failed = runtime->revisits.failed;
    ID_EACH (node, &runtime->revisits, NULL)
        has_failed |= registry_revisit(runtime->scene, node) != SCENED_OK;
    id_set_free(&runtime->revisits);
    if (has_failed)
        runtime_log(runtime, SCENED_LOG_ERROR, "out of memory: some callbacks will not run");
}

// ---- State -------------------------------------------------------------------------------------

void actor_set_state(lua_State *lua, actor *self) {
    store_ref(lua, &self->state);
    actor_mark_unsaved(runtime_of(lua), self);
}

void actor_push_state(lua_State *lua, actor *self) {
    if (!self->state) {
        lua_newtable(lua);
        actor_set_state(lua, self);
    }
    push_ref(lua, self->state);
}

// ---- Parameters --------------------------------------------------------------------------------

static void refuse_unknown(lua_State *lua, const char *name, int defaults) {
    suggestion guess = {.typed = name};
    lua_Integer count = push_sorted_keys(lua, defaults);
    for (lua_Integer i = 1; i <= count; i++) {
        if (lua_rawgeti(lua, -1, i) == LUA_TSTRING)
            suggestion_consider(&guess, lua_tostring(lua, -1));
        lua_pop(lua, 1);
    }
    scened_error error;
    suggestion_fail(&guess, &error, SCENED_INVALID_ARGUMENT, "parameter",
                    "the script's `parameters` does not have it");
    luaL_error(lua, "%s", error.message);
}

/// Turns the value on top into the kind of the default below it. False if it is not of that kind.
static bool fit_to_default(lua_State *lua) {
    double numbers[4] = {0};
    if (object_at(lua, -2, FIXTURE_VEC3)) {
        int count = read_numbers(lua, -1, numbers, 3);
        if (count < 2)
            return false;
        push_vec3(lua, vec3_from_doubles(numbers));
    } else if (object_at(lua, -2, FIXTURE_QUAT)) {
        if (read_numbers(lua, -1, numbers, 4) != 4)
            return false;
        push_quat(lua, (scened_quat){numbers[0], numbers[1], numbers[2], numbers[3]});
    } else {
        return is_json_null(lua, -2) || lua_type(lua, -1) == lua_type(lua, -2);
    }
    lua_replace(lua, -2);
    return true;
}

static const char *kind_of_default(lua_State *lua, int index) {
    if (object_at(lua, index, FIXTURE_VEC3))
        return "[x,y,z] or [x,y]";
    if (object_at(lua, index, FIXTURE_QUAT))
        return "[x,y,z,w]";
    return lua_istable(lua, index) ? "a list or an object"
                                   : lua_pushfstring(lua, "a %s", luaL_typename(lua, index));
}

static void check_given(lua_State *lua, int given, int defaults, bool is_strict) {
    lua_Integer count = push_sorted_keys(lua, given);
    int keys = lua_gettop(lua);
    for (lua_Integer i = 1; i <= count; i++, lua_settop(lua, keys)) {
        lua_rawgeti(lua, keys, i);
        const char *name = lua_tostring(lua, -1);
        if (lua_getfield(lua, defaults, name) == LUA_TNIL && is_strict)
            refuse_unknown(lua, name, defaults);
        lua_getfield(lua, given, name);
        if (fit_to_default(lua))
            lua_setfield(lua, given, name);
        else if (is_strict)
            luaL_error(lua, "\"%s\" must be %s", name, kind_of_default(lua, -2));
    }
}

/// Each node gets tables and vectors of its own.
static void fill_in_defaults(lua_State *lua, int given, int defaults) {
    int top = lua_gettop(lua);
    for (lua_pushnil(lua); lua_next(lua, defaults); lua_settop(lua, top + 1)) {
        lua_pushvalue(lua, -2);
        if (lua_rawget(lua, given) != LUA_TNIL || is_json_null(lua, -2))
            continue;
        lua_pop(lua, 1);
        if (lua_istable(lua, -1) || lua_isuserdata(lua, -1)) {
            push_json_text(lua, json_text_at(lua, -1));
            fit_to_default(lua);
        }
        lua_pushvalue(lua, top + 1);
        lua_insert(lua, -2);
        lua_rawset(lua, given);
    }
}

void parameters_push(lua_State *lua, const script *code, const char *given, bool is_strict) {
    push_json_text(lua, given);
    int table = lua_gettop(lua);
    push_ref(lua, code->result);
    if (lua_getfield(lua, -1, "parameters") == LUA_TTABLE) {
        table_unwrap(lua, -1);
        check_given(lua, table, table + 2, is_strict);
        fill_in_defaults(lua, table, table + 2);
    }
    lua_settop(lua, table);
}

void actor_push_parameters(lua_State *lua, actor *self) {
    parameter_set *given = actor_instance(self)->given;
    if (!self->parameters || self->read_from != given) {
        parameters_push(lua, self->code, given->json, false);
        store_ref(lua, &self->parameters);
        given->holders++;
        parameters_release(self->read_from);
        self->read_from = given;
    }
    push_ref(lua, self->parameters);
}
