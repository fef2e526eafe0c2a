#include "server/scripts/timers.h"

#include "server/scripts/actor.h"
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"

enum {
    MAX_TIMERS = 10000, ///< For one actor.
};

/// Ticks. It keeps 0.1 s at 60 Hz from rounding up to seven of them.
#define SLACK 1e-6

// ---- The schedule ------------------------------------------------------------------------------

static void want_ticks(actor *owner, bool wants) {
    if (owner->wants_ticks != wants && !owner->code->callbacks[ON_PHYSICS_PROCESS])
        id_set_add(&owner->code->runtime->revisits, actor_instance(owner)->id);
    owner->wants_ticks = wants;
}

/// Of timers that are due together, the one that was set first fires first.
static bool precedes(const timer *a, const timer *b) {
    return a->due < b->due || (a->due == b->due && a->id < b->id);
}

/// Fills the gap at `at` in the heap, and moves `placed` up or down to where it belongs.
static void place(actor *owner, size_t at, timer placed) {
    timer *items = owner->timers.items;
    for (; at > 0 && precedes(&placed, &items[(at - 1) / 2]); at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    for (size_t child; (child = 2 * at + 1) < owner->timers.count; at = child) {
        child += child + 1 < owner->timers.count && precedes(&items[child + 1], &items[child]);
        if (!precedes(&items[child], &placed))
            break;
        items[at] = items[child];
    }
    items[at] = placed;
}

/// Needs room for it.
static void schedule(actor *owner, timer planned) {
    planned.due = fmax(planned.due, owner->ticks + 2 * SLACK);
    place(owner, owner->timers.count++, planned);
}

static timer unschedule(actor *owner, size_t at) {
    timer taken = owner->timers.items[at], last = owner->timers.items[--owner->timers.count];
    if (at < owner->timers.count)
        place(owner, at, last);
    return taken;
}

void timers_add(lua_State *lua, actor *owner, timer planned) {
    if (owner->timers.count == MAX_TIMERS)
        luaL_error(lua, "a script may have %d timers and tasks on one node", MAX_TIMERS);
    if (!ARRAY_RESERVE(owner->timers, 1))
        luaL_error(lua, "out of memory");
    store_ref(lua, &planned.action);
    schedule(owner, planned);
    want_ticks(owner, true);
    actor_stir(runtime_of(lua), owner);
}

void timers_clear(actor *owner) {
    while (owner->timers.count)
        release_ref(owner->code->runtime->lua, &owner->timers.items[--owner->timers.count].action);
    ARRAY_CLEAR(owner->timers, 0);
}

static bool has_due_timer(const actor *owner) {
    return owner->timers.count && owner->timers.items[0].due <= owner->ticks + SLACK;
}

// ---- Firing ------------------------------------------------------------------------------------

static double check_ticks(lua_State *lua, int index) {
    double seconds = luaL_checknumber(lua, index);
    luaL_argcheck(lua, seconds >= 0 && seconds <= 1e12, index, "seconds must be from 0 to 1e12");
    return seconds * runtime_of(lua)->shared->options.tick_rate;
}

/// Runs the task on top of the stack, which has `arguments` on its own, until it waits or ends.
static void resume_task(lua_State *lua, actor *owner, lua_Integer id, int arguments) {
    script_runtime *runtime = runtime_of(lua);
    lua_State *task = lua_tothread(lua, -1), *outer = runtime->task;
    int results;
    runtime->task = task;
    int status = lua_resume(task, lua, arguments, &results);
    runtime->task = outer;
    if (status == LUA_OK)
        return;
    if (status != LUA_YIELD) {
        lua_xmove(task, lua, 1);
        lua_error(lua);
    }
    double ticks = results == 1 ? lua_tonumber(task, -1) : 0;
    lua_pop(task, results);
    timers_add(lua, owner, (timer){.id = id, .due = owner->ticks + ticks});
}

/// Replaces a name on top of the stack with the script's function of that name.
static void resolve(lua_State *lua, const actor *owner) {
    if (lua_type(lua, -1) != LUA_TSTRING)
        return;
    const char *name = lua_tostring(lua, -1);
    push_ref(lua, owner->code->result);
    if (lua_getfield(lua, -1, name) != LUA_TFUNCTION)
        luaL_error(lua, "%s has no function \"%s\"", owner->code->file->path, name);
    lua_replace(lua, -3);
    lua_pop(lua, 1);
}

static void call_action(lua_State *lua, const actor *owner) {
    int action = lua_gettop(lua);
    lua_getfield(lua, action, "n");
    int count = (int)fmax(0, fmin(lua_tonumber(lua, -1), LUAI_MAXSTACK)); // A file may have set it.
    luaL_checkstack(lua, count + LUA_MINSTACK, NULL);
    lua_geti(lua, action, 1);
    resolve(lua, owner);
    push_ref(lua, owner->handle);
    for (int i = 2; i <= count; i++)
        lua_geti(lua, action, i);
    lua_call(lua, count > 1 ? count : 1, 0);
}

void timers_tick(lua_State *lua, actor *owner) {
    want_ticks(owner, owner->timers.count > 0);
    owner->ticks++;
    int top = lua_gettop(lua);
    const instance *running = actor_instance(owner);
    while (has_due_timer(owner) && scened_exists(runtime_of(lua)->scene, running->id)) {
        timer fired = unschedule(owner, 0);
        push_ref(lua, fired.action);
        fired.due += fired.period;
        if (fired.period > 0)
            schedule(owner, fired);
        else
            release_ref(lua, &fired.action);
        if (lua_isthread(lua, -1))
            resume_task(lua, owner, fired.id, 0);
        else
            call_action(lua, owner);
        lua_settop(lua, top);
    }
}

// ---- What scripts call -------------------------------------------------------------------------

static actor *check_owner(lua_State *lua) {
    check_scene(lua);
    return runtime_of(lua)->acting;
}

static void push_function(lua_State *lua, const actor *owner, int index) {
    luaL_argexpected(lua, lua_isfunction(lua, index) || lua_type(lua, index) == LUA_TSTRING, index,
                     "function or its name");
    lua_pushvalue(lua, index);
    resolve(lua, owner);
}

static int set_timer(lua_State *lua, bool repeats) {
    actor *owner = check_owner(lua);
    double ticks = check_ticks(lua, 1);
    int count = lua_gettop(lua) - 1;
    push_function(lua, owner, 2);
    lua_createtable(lua, count, 1);
    for (int i = 1; i <= count; i++) {
        lua_pushvalue(lua, i + 1);
        lua_rawseti(lua, -2, i);
    }
    lua_pushinteger(lua, count);
    lua_setfield(lua, -2, "n");
    lua_Integer id = ++owner->last_timer_id;
    timers_add(lua, owner, (timer){id, owner->ticks + ticks, repeats ? fmax(ticks, 1) : 0, 0});
    lua_pushinteger(lua, id);
    return 1;
}

static int after(lua_State *lua) {
    return set_timer(lua, false);
}

static int every(lua_State *lua) {
    return set_timer(lua, true);
}

static int cancel(lua_State *lua) {
    actor *owner = check_owner(lua);
    lua_Integer id = luaL_optinteger(lua, 1, 0);
    const timer *items = owner->timers.items;
    size_t at = 0;
    while (at < owner->timers.count && items[at].id != id)
        at++;
    lua_pushboolean(lua, at < owner->timers.count);
    if (at < owner->timers.count) {
        timer taken = unschedule(owner, at);
        release_ref(lua, &taken.action);
    }
    return 1;
}

static int start(lua_State *lua) {
    actor *owner = check_owner(lua);
    push_function(lua, owner, 1);
    int count = lua_gettop(lua) - 1;
    lua_State *task = push_coroutine(lua);
    if (!lua_checkstack(task, count))
        return luaL_error(lua, "too many arguments");
    lua_insert(lua, 1);
    push_ref(lua, owner->handle);
    lua_replace(lua, 2);
    lua_xmove(lua, task, count);
    lua_Integer id = ++owner->last_timer_id;
    resume_task(lua, owner, id, count);
    lua_pushinteger(lua, id);
    return 1;
}

static int wait_in_task(lua_State *lua) {
    if (lua != runtime_of(lua)->task)
        return luaL_error(lua, "scene.wait works only in a function given to scene.start");
    lua_pushnumber(lua, lua_isnoneornil(lua, 1) ? 0 : check_ticks(lua, 1));
    return lua_yield(lua, 1);
}

const luaL_Reg timer_functions[] = {
    {"after", after}, {"every", every},       {"cancel", cancel},
    {"start", start}, {"wait", wait_in_task}, {0},
};
