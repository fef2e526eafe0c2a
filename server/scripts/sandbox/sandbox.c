// Opens Lua's libraries for scripts. What reaches outside is left out. What Lua would run with
// hooks off, or could loop in C, is wrapped so that the budget still holds.
#include "server/scripts/sandbox/sandbox.h"

#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <lualib.h>

/// Runs the function of Lua's own that the running one wraps, with the same arguments. It must
/// have no upvalues.
static int call_original(lua_State *lua) {
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

// ---- Code that Lua would run with hooks off ----------------------------------------------------

/// A script cannot tell that a restart has given a table its metatable back, so it may set it
/// again.
static bool take_exemption(lua_State *lua, int table) {
    bool is_exempt = pop_is_set(lua, fixture_push(lua, FIXTURE_UNPROTECTED, table));
    lua_pushnil(lua);
    fixture_store(lua, FIXTURE_UNPROTECTED, table);
    return is_exempt;
}

static int set_metatable(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_argexpected(lua, lua_isnil(lua, 2) || lua_istable(lua, 2), 2, "nil or table");
    lua_settop(lua, 2);
    if (table_get_metatable(lua, 1) && table_has_field(lua, -1, "__metatable") &&
        !take_exemption(lua, 1))
        return luaL_error(lua, "cannot change a protected metatable");
    if (lua_istable(lua, 2) && table_has_field(lua, 2, "__gc"))
        return luaL_error(lua, "scripts cannot use __gc");
    lua_settop(lua, 2);
    table_set_metatable(lua, 1);
    return 1;
}

/// A breach is raised from the hook, so a handler that it called could run for ever.
static int handle_unless_breached(lua_State *lua) {
    if (runtime_of(lua)->limits.current.breached)
        return 1;
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, 1, 1);
    return 1;
}

static int call_with_handler(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_pushvalue(lua, 2);
    lua_pushcclosure(lua, handle_unless_breached, 1);
    lua_replace(lua, 2);
    return call_original(lua);
}

static int end_guarded(lua_State *lua, int status, lua_KContext unused) {
    (void)unused;
    return status == LUA_OK || status == LUA_YIELD ? lua_gettop(lua) - 1 : lua_error(lua);
}

/// A coroutine that dies inside the hook keeps hooks off, and would later run its __close handlers
/// that way. A protected call turns them back on, and runs the handlers at once.
static int run_guarded(lua_State *lua) {
    int count = lua_gettop(lua);
    lua_pushcfunction(lua, runtime_on_error);
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_rotate(lua, 1, 2);
    return end_guarded(lua, lua_pcallk(lua, count, LUA_MULTRET, 1, 0, end_guarded), 0);
}

/// Replaces the function on top with the body of a coroutine that runs it.
static void guard(lua_State *lua) {
    // Each coroutine counts its instructions afresh, so short ones would never reach the hook.
    budget_check(lua);
    lua_pushcclosure(lua, run_guarded, 1);
}

lua_State *push_coroutine(lua_State *lua) {
    guard(lua);
    lua_State *made = lua_newthread(lua);
    lua_insert(lua, -2);
    lua_xmove(lua, made, 1);
    return made;
}

static int make_coroutine(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    lua_settop(lua, 1);
    guard(lua);
    return call_original(lua);
}

static void end_closing(lua_State *lua, void *unused) {
    (void)unused;
    runtime_of(lua)->closing_depth--;
}

/// Lua 5.4.4 does not count the C stack that closes within closes take.
static int close_coroutine(lua_State *lua) {
    const unsigned most = 8;
    if (runtime_of(lua)->closing_depth == most)
        return luaL_error(lua, "stack overflow in coroutine.close");
    luaL_checktype(lua, 1, LUA_TTHREAD);
    push_cleanup(lua, 0, end_closing);
    runtime_of(lua)->closing_depth++;
    return call_original(lua);
}

// ---- Loops in C --------------------------------------------------------------------------------

static int repeat_string(lua_State *lua) {
    size_t size, separator_size;
    luaL_checklstring(lua, 1, &size);
    lua_Integer count = luaL_checkinteger(lua, 2);
    luaL_optlstring(lua, 3, "", &separator_size);
    if (size + separator_size == 0) {
        lua_pushliteral(lua, "");
        return 1;
    }
    budget_require(lua, (double)count * (double)(size + separator_size));
    return call_original(lua);
}

/// For what may take long without allocating: the hook counts such a call as one instruction.
static int call_checked(lua_State *lua) {
    budget_check(lua);
    return call_original(lua);
}

// ---- Random numbers ----------------------------------------------------------------------------

static lua_Integer choose_seed(const scened_server_options *options) {
    bool is_fixed = options->seed || options->clock == SCENED_CLOCK_MANUAL;
    return is_fixed ? options->seed : budget_clock(CLOCK_REALTIME);
}

static int seed_random(lua_State *lua) {
    luaL_checknumber(lua, 1); // Without one, Lua would take the time of day.
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, lua_gettop(lua) - 1, 0);
    return 0;
}

// ---- Putting it together -----------------------------------------------------------------------

static void wrap(lua_State *lua, const char *name, lua_CFunction wrapper) {
    lua_getfield(lua, -1, name);
    lua_pushcclosure(lua, wrapper, 1);
    lua_setfield(lua, -2, name);
}

static void open_base(lua_State *lua) {
    static const char *const withheld[] = {"collectgarbage", "dofile", "load", "loadfile",
                                           "print",          "warn",   "_G"};
    luaL_requiref(lua, LUA_GNAME, luaopen_base, false);
    for (size_t i = 0; i < COUNT_OF(withheld); i++) {
        lua_pushnil(lua);
        lua_setfield(lua, -2, withheld[i]);
    }
    set_function_field(lua, "setmetatable", set_metatable);
    wrap(lua, "xpcall", call_with_handler);
    wrap(lua, "tonumber", call_checked);
    luaL_setfuncs(lua, order_functions, 0);
    luaL_setfuncs(lua, raw_functions, 0);
}

static void open_string(lua_State *lua) {
    luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, true);
    lua_pushnil(lua);
    lua_setfield(lua, -2, "dump");
    wrap(lua, "rep", repeat_string);
    luaL_setfuncs(lua, pattern_functions, 0);
    lua_pushliteral(lua, "");
    lua_getmetatable(lua, -1);
    set_text_field(lua, "__metatable", "string");
}

static void open_math(lua_State *lua) {
    luaL_requiref(lua, LUA_MATHLIBNAME, luaopen_math, true);
    lua_getfield(lua, -1, "randomseed");
    lua_pushvalue(lua, -1);
    lua_pushinteger(lua, choose_seed(&runtime_of(lua)->shared->options));
    lua_call(lua, 1, 0);
    lua_pushcclosure(lua, seed_random, 1);
    lua_setfield(lua, -2, "randomseed");
}

void sandbox_open(lua_State *lua) {
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    open_base(lua);
    int globals = lua_gettop(lua);
    open_string(lua);
    open_math(lua);
    luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, true);
    luaL_setfuncs(lua, table_functions, 0);
    luaL_requiref(lua, LUA_UTF8LIBNAME, luaopen_utf8, true);
    wrap(lua, "len", call_checked);
    wrap(lua, "offset", call_checked);
    luaL_requiref(lua, LUA_COLIBNAME, luaopen_coroutine, true);
    wrap(lua, "create", make_coroutine);
    wrap(lua, "wrap", make_coroutine);
    wrap(lua, "close", close_coroutine);
    lua_settop(lua, globals);
}

/// Replaces the table on top with a copy. With `is_deep`, the tables in it are copied too.
static void copy_table(lua_State *lua, bool is_deep) {
    int original = lua_gettop(lua);
    lua_newtable(lua);
    if (lua_getmetatable(lua, original))
        lua_setmetatable(lua, -2);
    for (lua_pushnil(lua); lua_next(lua, original);) {
        if (is_deep && lua_istable(lua, -1))
            copy_table(lua, false);
        entry_store(lua, original + 1, -2);
    }
    lua_replace(lua, original);
}

void sandbox_push_globals(lua_State *lua) {
    push_fixture(lua, FIXTURE_GLOBALS);
    copy_table(lua, true);
    lua_pushvalue(lua, -1);
    lua_setfield(lua, -2, LUA_GNAME);
}
