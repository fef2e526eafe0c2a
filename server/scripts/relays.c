#include "server/scripts/relays.h"

#include "server/scripts/tracking.h"

static int give_all(lua_State *lua, int status, lua_KContext unused) {
    (void)status, (void)unused;
    return lua_gettop(lua);
}

static int give_opposite(lua_State *lua, int status, lua_KContext unused) {
    (void)status, (void)unused;
    lua_pushboolean(lua, lua_gettop(lua) == 0 || !lua_toboolean(lua, 1));
    return 1;
}

/// Calls the handler on top with all that is below it.
static int call_handler(lua_State *lua, lua_KFunction finish) {
    lua_insert(lua, 1);
    lua_callk(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0, finish);
    return finish(lua, LUA_OK, 0);
}

static bool push_handler(lua_State *lua, int operand, const char *event) {
    return table_get_metafield(lua, operand, event) != LUA_TNIL;
}

/// Lua has already asked a first operand that has no shell.
static bool push_handler_of_either(lua_State *lua, const char *event) {
    return (tracking_find(lua, 1) && push_handler(lua, 1, event)) || push_handler(lua, 2, event);
}

static int relay_operator(lua_State *lua, const char *event, const char *action) {
    if (push_handler_of_either(lua, event))
        return call_handler(lua, give_all);
    return luaL_error(lua, "attempt to %s a table value", action);
}

#define OPERATORS(X)                                                                               \
    X(add, "perform arithmetic on")                                                                \
    X(sub, "perform arithmetic on")                                                                \
    X(mul, "perform arithmetic on")                                                                \
    X(div, "perform arithmetic on")                                                                \
    X(mod, "perform arithmetic on")                                                                \
    X(pow, "perform arithmetic on")                                                                \
    X(unm, "perform arithmetic on")                                                                \
    X(idiv, "perform arithmetic on")                                                               \
    X(band, "perform bitwise operation on")                                                        \
    X(bor, "perform bitwise operation on")                                                         \
    X(bxor, "perform bitwise operation on")                                                        \
    X(shl, "perform bitwise operation on")                                                         \
    X(shr, "perform bitwise operation on")                                                         \
    X(bnot, "perform bitwise operation on")                                                        \
    X(concat, "concatenate")                                                                       \
    X(lt, "compare")

#define DEFINE_RELAY(name, action)                                                                 \
    static int relay_##name(lua_State *lua) {                                                      \
        return relay_operator(lua, "__" #name, action);                                            \
    }
OPERATORS(DEFINE_RELAY)

/// Without __le, the system's Lua takes `a <= b` for `not (b < a)`, as 5.3 did.
static int relay_le(lua_State *lua) {
    if (push_handler_of_either(lua, "__le"))
        return call_handler(lua, give_all);
    lua_insert(lua, 1);
    if (push_handler(lua, 1, "__lt") || push_handler(lua, 2, "__lt"))
        return call_handler(lua, give_opposite);
    return luaL_error(lua, "attempt to compare a table value");
}

static int relay_eq(lua_State *lua) {
    return push_handler_of_either(lua, "__eq") ? call_handler(lua, give_all) : 0;
}

static int relay_len(lua_State *lua) {
    if (push_handler(lua, 1, "__len"))
        return call_handler(lua, give_all);
    lua_pushinteger(lua, (lua_Integer)table_length(lua, 1));
    return 1;
}

static int relay_call(lua_State *lua) {
    return push_handler(lua, 1, "__call") ? call_handler(lua, give_all)
                                          : luaL_error(lua, "attempt to call a table value");
}

static int relay_close(lua_State *lua) {
    return push_handler(lua, 1, "__close") ? call_handler(lua, give_all)
                                           : luaL_error(lua, "attempt to close a table value");
}

static int relay_tostring(lua_State *lua) {
    if (push_handler(lua, 1, "__tostring"))
        return call_handler(lua, give_all);
    bool has_name = table_get_metafield(lua, 1, "__name") == LUA_TSTRING;
    lua_pushfstring(lua, "%s: %p", has_name ? lua_tostring(lua, -1) : "table",
                    lua_topointer(lua, 1));
    return 1;
}

#define LIST_RELAY(name, action) {"__" #name, relay_##name},

const luaL_Reg metamethod_relays[] = {
    {"__le", relay_le},       {"__eq", relay_eq},       {"__len", relay_len},
    {"__call", relay_call},   {"__close", relay_close}, {"__tostring", relay_tostring},
    OPERATORS(LIST_RELAY){0},
};
