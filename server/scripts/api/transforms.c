// The methods that place a node and read where it is.
#include "server/scripts/api/api.h"

// ---- One adapter for each shape of call --------------------------------------------------------

static int read_vec3(lua_State *lua,
                     scened_status (*read)(scened_scene *, scened_id, scened_vec3 *)) {
    scened_vec3 value;
    check_status(lua, read(check_scene(lua), check_handle(lua, 1), &value));
    return push_vec3(lua, value);
}

static int write_vec3(lua_State *lua,
                      scened_status (*write)(scened_scene *, scened_id, scened_vec3)) {
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), check_vec3(lua, 2)));
}

static int read_quat(lua_State *lua,
                     scened_status (*read)(scened_scene *, scened_id, scened_quat *)) {
    scened_quat value;
    check_status(lua, read(check_scene(lua), check_handle(lua, 1), &value));
    return push_quat(lua, value);
}

static int write_quat(lua_State *lua,
                      scened_status (*write)(scened_scene *, scened_id, scened_quat)) {
    int index = 2;
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), take_quat(lua, &index)));
}

static int read_matrix(lua_State *lua,
                       scened_status (*read)(scened_scene *, scened_id, scened_mat4 *)) {
    scened_mat4 value;
    check_status(lua, read(check_scene(lua), check_handle(lua, 1), &value));
    return push_numbers(lua, value.m, 16);
}

static int write_matrix(lua_State *lua,
                        scened_status (*write)(scened_scene *, scened_id, const scened_mat4 *)) {
    scened_mat4 value;
    luaL_argexpected(lua, read_numbers(lua, 2, value.m, 16) == 16, 2, "list of 16 numbers");
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), &value));
}

static int write_angle(lua_State *lua, scened_status (*write)(scened_scene *, scened_id, double)) {
    return check_status(lua,
                        write(check_scene(lua), check_handle(lua, 1), luaL_checknumber(lua, 2)));
}

static scened_space check_space(lua_State *lua, int index, scened_space fallback) {
    static const char *const names[] = {
        [SCENED_LOCAL] = "local", [SCENED_PARENT] = "parent", [SCENED_WORLD] = "world", NULL};
    return lua_isnoneornil(lua, index) ? fallback
                                       : (scened_space)luaL_checkoption(lua, index, NULL, names);
}

static int turn(lua_State *lua,
                scened_status (*write)(scened_scene *, scened_id, double, scened_space)) {
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), luaL_checknumber(lua, 2),
                                   check_space(lua, 3, SCENED_LOCAL)));
}

static int read_box(lua_State *lua,
                    scened_status (*read)(scened_scene *, scened_id, scened_box *)) {
    scened_box box;
    if (read(check_scene(lua), check_node(lua, 1), &box) != SCENED_OK)
        return 0;
    return push_vec3(lua, box.min) + push_vec3(lua, box.max);
}

// The methods that are just an adapter and a function of the scene.
#define EACH_PLAIN_METHOD(X)                                                                       \
    X(getPosition, read_vec3, scened_get_position)                                                 \
    X(setPosition, write_vec3, scened_set_position)                                                \
    X(getWorldPosition, read_vec3, scened_get_world_position)                                      \
    X(setWorldPosition, write_vec3, scened_set_world_position)                                     \
    X(getRotation, read_quat, scened_get_rotation)                                                 \
    X(setRotation, write_quat, scened_set_rotation)                                                \
    X(getWorldRotation, read_quat, scened_get_world_rotation)                                      \
    X(setWorldRotation, write_quat, scened_set_world_rotation)                                     \
    X(getEuler, read_vec3, scened_get_euler)                                                       \
    X(setEuler, write_vec3, scened_set_euler)                                                      \
    X(setRotationX, write_angle, scened_set_rotation_x)                                            \
    X(setRotationY, write_angle, scened_set_rotation_y)                                            \
    X(setRotationZ, write_angle, scened_set_rotation_z)                                            \
    X(setRotationFromMatrix, write_matrix, scened_set_rotation_from_matrix)                        \
    X(getScale, read_vec3, scened_get_scale)                                                       \
    X(getMatrix, read_matrix, scened_get_matrix)                                                   \
    X(setMatrix, write_matrix, scened_set_matrix)                                                  \
    X(getWorldMatrix, read_matrix, scened_get_world_matrix)                                        \
    X(setWorldMatrix, write_matrix, scened_set_world_matrix)                                       \
    X(rotateX, turn, scened_rotate_x)                                                              \
    X(rotateY, turn, scened_rotate_y)                                                              \
    X(rotateZ, turn, scened_rotate_z)                                                              \
    X(getBounds, read_box, scened_get_bounds)                                                      \
    X(getWorldBounds, read_box, scened_get_world_bounds)

#define DEFINE_METHOD(name, adapter, function)                                                     \
    static int name(lua_State *lua) {                                                              \
        return adapter(lua, function);                                                             \
    }

EACH_PLAIN_METHOD(DEFINE_METHOD)

// ---- The others --------------------------------------------------------------------------------

/// Runs `command` if the method was given that command's fields, among them `telling_key`.
static bool run_as_command(lua_State *lua, const char *command, const char *telling_key) {
    if (!lua_istable(lua, 2))
        return false;
    bool has_key = lua_getfield(lua, 2, telling_key) != LUA_TNIL;
    lua_pop(lua, 1);
    if (has_key)
        run_edit(lua, command, 2, "node", check_node(lua, 1));
    return has_key;
}

static int set_transform(lua_State *lua) {
    run_edit(lua, "setTransform", 2, "node", check_node(lua, 1));
    return 0;
}

static int set_scale(lua_State *lua) {
    int index = 2;
    double all = lua_tonumber(lua, 2);
    scened_vec3 scale = lua_gettop(lua) == 2 && lua_type(lua, 2) == LUA_TNUMBER
                            ? (scened_vec3){all, all, all}
                            : take_vec3(lua, &index, 1);
    return check_status(lua, scened_set_scale(check_scene(lua), check_handle(lua, 1), scale));
}

static int translate(lua_State *lua) {
    if (run_as_command(lua, "translate", "by"))
        return 0;
    int index = 2;
    scened_vec3 offset = take_vec3(lua, &index, 0);
    return check_status(lua, scened_translate(check_scene(lua), check_handle(lua, 1), offset,
                                              check_space(lua, index, SCENED_PARENT)));
}

static int rotate(lua_State *lua) {
    if (run_as_command(lua, "rotate", "axis"))
        return 0;
    int index = 2;
    scened_vec3 axis = take_axis(lua, &index);
    return check_status(lua, scened_rotate(check_scene(lua), check_handle(lua, 1), axis,
                                           luaL_checknumber(lua, index),
                                           check_space(lua, index + 1, SCENED_LOCAL)));
}

static int rotate_by(lua_State *lua) {
    int index = 2;
    scened_quat by = take_quat(lua, &index);
    return check_status(lua, scened_rotate_by(check_scene(lua), check_handle(lua, 1), by,
                                              check_space(lua, index, SCENED_LOCAL)));
}

static int look_at(lua_State *lua) {
    if (run_as_command(lua, "lookAt", "target"))
        return 0;
    scened_scene *scene = check_scene(lua);
    int index = 2;
    scened_vec3 target;
    if (object_at(lua, 2, FIXTURE_NODE))
        check_status(lua, scened_get_world_position(scene, check_handle(lua, index++), &target));
    else
        target = take_vec3(lua, &index, 0);
    scened_vec3 up = lua_isnoneornil(lua, index) ? BASIS_IDENTITY.y : check_vec3(lua, index);
    return check_status(lua, scened_look_at(scene, check_handle(lua, 1), target, up));
}

static int mark_teleported(lua_State *lua) {
    return check_status(lua, scened_mark_teleported(check_scene(lua), check_handle(lua, 1)));
}

static affine check_world(lua_State *lua) {
    scened_mat4 matrix;
    check_status(lua, scened_get_world_matrix(check_scene(lua), check_handle(lua, 1), &matrix));
    return affine_from_mat4(&matrix);
}

static int to_world(lua_State *lua) {
    affine world = check_world(lua);
    return push_vec3(lua, vec3_add(world.origin, basis_apply(&world.axes, check_vec3(lua, 2))));
}

static int to_local(lua_State *lua) {
    affine world = check_world(lua);
    basis inverse;
    if (!basis_invert(&world.axes, &inverse))
        return luaL_error(lua, "the node's world matrix cannot be inverted");
    return push_vec3(lua, basis_apply(&inverse, vec3_sub(check_vec3(lua, 2), world.origin)));
}

static int get_forward(lua_State *lua) {
    scened_vec3 forward = vec3_sub((scened_vec3){0}, check_world(lua).axes.z);
    return push_vec3(lua, vec3_normalize(&forward) ? forward : (scened_vec3){0});
}

#define LIST_METHOD(name, adapter, function) {#name, name},

const luaL_Reg transform_methods[] = {
    {"setTransform", set_transform},
    {"setScale", set_scale},
    {"translate", translate},
    {"rotate", rotate},
    {"rotateBy", rotate_by},
    {"lookAt", look_at},
    {"markTeleported", mark_teleported},
    {"toWorld", to_world},
    {"toLocal", to_local},
    {"getForward", get_forward},
    EACH_PLAIN_METHOD(LIST_METHOD){0},
};
