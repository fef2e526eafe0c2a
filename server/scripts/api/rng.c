// Sources of random numbers that a script seeds itself, and can keep in its state. They are
// SplitMix64. Worlds are generated from seeds, so what a seed gives must never change.
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

static uint64_t draw(lua_State *lua) {
    object *self = object_at(lua, 1, FIXTURE_RNG);
    if (!self)
        return (uint64_t)luaL_typeerror(lua, 1, "rng");
    object_will_change(lua, self);
    uint64_t bits = self->bits += 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
    return bits ^ bits >> 31;
}

static double draw_fraction(lua_State *lua) {
    return (double)(draw(lua) >> 11) * 0x1p-53;
}

/// From 0 to `most`, each as likely as the next.
static uint64_t draw_up_to(lua_State *lua, uint64_t most) {
    uint64_t mask = UINT64_MAX >> __builtin_clzll(most | 1), bits;
    do
        bits = draw(lua) & mask;
    while (bits > most);
    return bits;
}

static int construct(lua_State *lua) {
    lua_Integer seed = luaL_checkinteger(lua, 1);
    push_object(lua, FIXTURE_RNG)->bits = (uint64_t)seed;
    return 1;
}

static int number(lua_State *lua) {
    bool has_range = lua_gettop(lua) > 1;
    double low = has_range ? luaL_checknumber(lua, 2) : 0;
    double high = has_range ? luaL_checknumber(lua, 3) : 1;
    lua_pushnumber(lua, low + (high - low) * draw_fraction(lua));
    return 1;
}

static int integer(lua_State *lua) {
    lua_Integer low = luaL_checkinteger(lua, 2), high = luaL_checkinteger(lua, 3);
    luaL_argcheck(lua, low <= high, 3, "interval is empty");
    uint64_t drawn = (uint64_t)low + draw_up_to(lua, (uint64_t)high - (uint64_t)low);
    lua_pushinteger(lua, (lua_Integer)drawn);
    return 1;
}

static int pick(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TTABLE);
    uint64_t count = table_length(lua, 2);
    if (count == 0)
        lua_pushnil(lua);
    else
        table_get_at(lua, 2, (lua_Integer)draw_up_to(lua, count - 1) + 1);
    return 1;
}

static int shuffle(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TTABLE);
    lua_settop(lua, 2);
    for (lua_Integer last = (lua_Integer)table_length(lua, 2); last > 1; last--) {
        lua_Integer chosen = (lua_Integer)draw_up_to(lua, (uint64_t)last - 1) + 1;
        lua_pushinteger(lua, last);
        table_get_at(lua, 2, chosen);
        lua_pushinteger(lua, chosen);
        table_get_at(lua, 2, last);
        table_set(lua, 2);
        table_set(lua, 2);
        budget_check(lua);
    }
    return 1;
}

static int direction(lua_State *lua) {
    double y = 2 * draw_fraction(lua) - 1, angle = 2 * M_PI * draw_fraction(lua);
    double radius = sqrt(1 - y * y);
    return push_vec3(lua, (scened_vec3){radius * cos(angle), y, radius * sin(angle)});
}

static const luaL_Reg methods[] = {
    {"number", number},   {"integer", integer},     {"pick", pick},
    {"shuffle", shuffle}, {"direction", direction}, {0},
};

void rng_open(lua_State *lua) {
    luaL_newlib(lua, methods);
    define_kind(lua, FIXTURE_RNG, "rng", (const luaL_Reg[]){{0}});
    lua_pushcfunction(lua, construct);
    lua_setfield(lua, -2, "rng");
}
