// Rotations.
#include "server/scripts/api/api.h"

/// It may have been written a component at a time, so it is made unit for each use.
static scened_quat take_unit(lua_State *lua, int index) {
    int first = index;
    scened_quat value = take_quat(lua, &index);
    luaL_argcheck(lua, quat_normalize(&value), first, "the rotation is zero or not finite");
    return value;
}

static scened_vec3 check_direction(lua_State *lua, int index, scened_vec3 value) {
    luaL_argcheck(lua, vec3_normalize(&value), index, "the direction is zero or not finite");
    return value;
}

static int construct(lua_State *lua) {
    lua_remove(lua, 1);
    int index = 1;
    return push_quat(lua, lua_gettop(lua) ? take_quat(lua, &index) : QUAT_IDENTITY);
}

static int from_axis_angle(lua_State *lua) {
    int index = 1;
    scened_vec3 axis = check_direction(lua, 1, take_axis(lua, &index));
    return push_quat(lua, quat_from_axis_angle(axis, luaL_checknumber(lua, index)));
}

static int from_euler(lua_State *lua) {
    return push_quat(lua, quat_from_euler(check_vec3(lua, 1)));
}

/// A unit vector at right angles to the unit vectors `a` and `b`, even if they are parallel.
static scened_vec3 across(scened_vec3 a, scened_vec3 b) {
    scened_vec3 axis = vec3_cross(a, b);
    if (vec3_length(axis) < 1e-9)
        axis = vec3_cross(b, fabs(b.x) > 0.9 ? (scened_vec3){0, 0, 1} : (scened_vec3){1, 0, 0});
    vec3_normalize(&axis);
    return axis;
}

static int between(lua_State *lua) {
    scened_vec3 from = check_direction(lua, 1, check_vec3(lua, 1));
    scened_vec3 to = check_direction(lua, 2, check_vec3(lua, 2));
    double angle = atan2(vec3_length(vec3_cross(from, to)), vec3_dot(from, to));
    return push_quat(lua, quat_from_axis_angle(across(from, to), angle));
}

static int looking_along(lua_State *lua) {
    int index = 1;
    scened_vec3 z = vec3_scale(check_direction(lua, 1, take_vec3(lua, &index, 0)), -1);
    scened_vec3 up = lua_isnoneornil(lua, index)
                         ? BASIS_IDENTITY.y
                         : check_direction(lua, index, check_vec3(lua, index));
    scened_vec3 x = across(up, z);
    return push_quat(lua, quat_from_basis(&(basis){x, vec3_cross(z, x), z}));
}

static int multiply(lua_State *lua) {
    scened_quat self = take_unit(lua, 1);
    if (object_at(lua, 2, FIXTURE_QUAT))
        return push_quat(lua, quat_multiply(self, take_unit(lua, 2)));
    basis axes = basis_from_quat(self);
    return push_vec3(lua, basis_apply(&axes, check_vec3(lua, 2)));
}

static int inverse(lua_State *lua) {
    return push_quat(lua, quat_inverse(take_unit(lua, 1)));
}

static int normalized(lua_State *lua) {
    return push_quat(lua, take_unit(lua, 1));
}

static int slerp(lua_State *lua) {
    return push_quat(lua,
                     quat_slerp(take_unit(lua, 1), take_unit(lua, 2), luaL_checknumber(lua, 3)));
}

static int to_euler(lua_State *lua) {
    return push_vec3(lua, quat_to_euler(take_unit(lua, 1)));
}

static int angle_to(lua_State *lua) {
    scened_quat turn = quat_multiply(quat_inverse(take_unit(lua, 1)), take_unit(lua, 2));
    lua_pushnumber(lua,
                   2 * atan2(vec3_length((scened_vec3){turn.x, turn.y, turn.z}), fabs(turn.w)));
    return 1;
}

static const luaL_Reg makers[] = {
    {"fromAxisAngle", from_axis_angle},
    {"fromEuler", from_euler},
    {"between", between},
    {"lookingAlong", looking_along},
    {0},
};

static const luaL_Reg methods[] = {
    {"inverse", inverse},     {"normalized", normalized},
    {"slerp", slerp},         {"toEuler", to_euler},
    {"angleTo", angle_to},    {"unpack", numbers_unpack},
    {"clone", numbers_clone}, {0},
};

static const luaL_Reg metamethods[] = {
    {"__mul", multiply},
    {"__eq", numbers_equal},
    {"__index", numbers_index},
    {"__newindex", numbers_assign},
    {"__tostring", numbers_to_string},
    {0},
};

void quat_open(lua_State *lua) {
    luaL_newlib(lua, methods);
    define_kind(lua, FIXTURE_QUAT, "quat", metamethods);
    define_constructor(lua, "quat", construct, makers);
}
