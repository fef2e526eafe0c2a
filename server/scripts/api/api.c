// The globals, and the ones among them that write to the log.
#include "server/scripts/api/api.h"

#include "server/scripts/loading.h"
#include "server/scripts/timers.h"

/// Its upvalue is the level.
static int write_log(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_Buffer line;
    luaL_buffinit(lua, &line);
    luaL_where(lua, 1);
    luaL_addvalue(&line);
    for (int i = 1; i <= count; i++) {
        if (i > 1)
            luaL_addchar(&line, ' ');
        luaL_tolstring(lua, i, NULL);
        luaL_addvalue(&line);
    }
    luaL_pushresult(&line);
    runtime_log(runtime_of(lua), (scened_log_level)lua_tointeger(lua, lua_upvalueindex(1)),
                "%.1000s", lua_tostring(lua, -1));
    return 0;
}

static void add_logger(lua_State *lua, const char *name, scened_log_level level) {
    lua_pushinteger(lua, level);
    lua_pushcclosure(lua, write_log, 1);
    lua_setfield(lua, -2, name);
}

void api_open(lua_State *lua) {
    vec3_open(lua);
    quat_open(lua);
    rng_open(lua);
    json_open(lua);
    node_open(lua);

    lua_newtable(lua);
    luaL_setfuncs(lua, scene_functions, 0);
    luaL_setfuncs(lua, timer_functions, 0);
    luaL_setfuncs(lua, physics_functions, 0);
    push_node(lua, SCENED_ROOT);
    lua_setfield(lua, -2, "root");
    lua_setfield(lua, -2, "scene");

    lua_newtable(lua);
    add_logger(lua, "debug", SCENED_LOG_DEBUG);
    add_logger(lua, "info", SCENED_LOG_INFO);
    add_logger(lua, "warn", SCENED_LOG_WARN);
    add_logger(lua, "error", SCENED_LOG_ERROR);
    lua_setfield(lua, -2, "log");
    add_logger(lua, "print", SCENED_LOG_INFO);

    lua_pushcfunction(lua, script_require);
    lua_setfield(lua, -2, "require");
}
