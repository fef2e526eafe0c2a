// Vectors. Operators and methods give new ones, and leave their operands alone.
#include "server/scripts/api/api.h"

static int push_number(lua_State *lua, double value) {
    lua_pushnumber(lua, value);
    return 1;
}

/// One operand: numbers that follow it are not part of it.
static scened_vec3 operand(lua_State *lua, int index) {
    luaL_argexpected(lua, lua_type(lua, index) != LUA_TNUMBER, index, "vec3");
    return check_vec3(lua, index);
}

/// An operand of * or /, where a number stands for all three components.
static scened_vec3 factor(lua_State *lua, int index) {
    if (lua_type(lua, index) != LUA_TNUMBER)
        return check_vec3(lua, index);
    double value = lua_tonumber(lua, index);
    return (scened_vec3){value, value, value};
}

static int construct(lua_State *lua) {
    lua_remove(lua, 1);
    return push_vec3(lua, lua_gettop(lua) ? check_vec3(lua, 1) : (scened_vec3){0});
}

static int add(lua_State *lua) {
    return push_vec3(lua, vec3_add(operand(lua, 1), operand(lua, 2)));
}

static int subtract(lua_State *lua) {
    return push_vec3(lua, vec3_sub(operand(lua, 1), operand(lua, 2)));
}

static int multiply(lua_State *lua) {
    scened_vec3 a = factor(lua, 1), b = factor(lua, 2);
    return push_vec3(lua, (scened_vec3){a.x * b.x, a.y * b.y, a.z * b.z});
}

static int divide(lua_State *lua) {
    scened_vec3 a = factor(lua, 1), b = factor(lua, 2);
    return push_vec3(lua, (scened_vec3){a.x / b.x, a.y / b.y, a.z / b.z});
}

static int negate(lua_State *lua) {
    return push_vec3(lua, vec3_sub((scened_vec3){0}, operand(lua, 1)));
}

static int length(lua_State *lua) {
    return push_number(lua, vec3_length(operand(lua, 1)));
}

static int length_squared(lua_State *lua) {
    scened_vec3 self = operand(lua, 1);
    return push_number(lua, vec3_dot(self, self));
}

static int distance(lua_State *lua) {
    return push_number(lua, vec3_length(vec3_sub(operand(lua, 1), operand(lua, 2))));
}

static int dot(lua_State *lua) {
    return push_number(lua, vec3_dot(operand(lua, 1), operand(lua, 2)));
}

static int cross(lua_State *lua) {
    return push_vec3(lua, vec3_cross(operand(lua, 1), operand(lua, 2)));
}

/// Zero for a vector with no direction, such as a stick at rest.
static scened_vec3 direction(scened_vec3 v) {
    return vec3_normalize(&v) ? v : (scened_vec3){0};
}

static scened_vec3 at_most(scened_vec3 v, double most) {
    return vec3_length(v) <= most ? v : vec3_scale(direction(v), most);
}

static int normalized(lua_State *lua) {
    return push_vec3(lua, direction(operand(lua, 1)));
}

static int limited(lua_State *lua) {
    return push_vec3(lua, at_most(operand(lua, 1), luaL_checknumber(lua, 2)));
}

static int angle_to(lua_State *lua) {
    scened_vec3 a = operand(lua, 1), b = operand(lua, 2);
    return push_number(lua, atan2(vec3_length(vec3_cross(a, b)), vec3_dot(a, b)));
}

static int lerp(lua_State *lua) {
    double share = luaL_checknumber(lua, 3);
    return push_vec3(
        lua, vec3_add(vec3_scale(operand(lua, 1), 1 - share), vec3_scale(operand(lua, 2), share)));
}

static int move_toward(lua_State *lua) {
    scened_vec3 from = operand(lua, 1), to = operand(lua, 2), way = vec3_sub(to, from);
    double step = luaL_checknumber(lua, 3);
    return push_vec3(lua, vec3_length(way) <= step ? to : vec3_add(from, at_most(way, step)));
}

static int reflect(lua_State *lua) {
    scened_vec3 self = operand(lua, 1), normal = direction(operand(lua, 2));
    return push_vec3(lua, vec3_sub(self, vec3_scale(normal, 2 * vec3_dot(self, normal))));
}

static const luaL_Reg methods[] = {
    {"length", length},       {"lengthSquared", length_squared},
    {"distance", distance},   {"dot", dot},
    {"cross", cross},         {"normalized", normalized},
    {"limited", limited},     {"angleTo", angle_to},
    {"lerp", lerp},           {"moveToward", move_toward},
    {"reflect", reflect},     {"unpack", numbers_unpack},
    {"clone", numbers_clone}, {0},
};

static const luaL_Reg metamethods[] = {
    {"__add", add},
    {"__sub", subtract},
    {"__mul", multiply},
    {"__div", divide},
    {"__unm", negate},
    {"__eq", numbers_equal},
    {"__index", numbers_index},
    {"__newindex", numbers_assign},
    {"__tostring", numbers_to_string},
    {0},
};

void vec3_open(lua_State *lua) {
    luaL_newlib(lua, methods);
    define_kind(lua, FIXTURE_VEC3, "vec3", metamethods);
    define_constructor(lua, "vec3", construct, methods);
}
