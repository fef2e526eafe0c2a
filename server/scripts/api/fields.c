// The methods for a node's fields other than its transform.
#include "server/scripts/api/api.h"

static int get(lua_State *lua) {
    scened_id node = check_node(lua, 1);
    lua_settop(lua, 2);
    lua_newtable(lua);
    lua_insert(lua, 2);
    lua_setfield(lua, 2, "fields");
    return push_json(lua, run_query(lua, "get", 2, "node", node));
}

static int set(lua_State *lua) {
    run_edit(lua, "set", 2, "node", check_node(lua, 1));
    return 0;
}

static scened_node_info check_info(lua_State *lua) {
    scened_node_info info = {0};
    check_status(lua, scened_get_info(check_scene(lua), check_handle(lua, 1), &info));
    return info;
}

static int push_bool(lua_State *lua, bool value) {
    lua_pushboolean(lua, value);
    return 1;
}

static int write_text(lua_State *lua,
                      scened_status (*write)(scened_scene *, scened_id, const char *)) {
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), check_text(lua, 2)));
}

static int get_name(lua_State *lua) {
    lua_pushstring(lua, check_info(lua).name);
    return 1;
}

static int set_name(lua_State *lua) {
    return write_text(lua, scened_set_name);
}

static int get_type(lua_State *lua) {
    lua_pushstring(lua, check_info(lua).type);
    return 1;
}

static int is_visible(lua_State *lua) {
    return push_bool(lua, check_info(lua).is_visible);
}

static int set_visible(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TBOOLEAN);
    return check_status(
        lua, scened_set_visible(check_scene(lua), check_handle(lua, 1), lua_toboolean(lua, 2)));
}

static int is_in_scene(lua_State *lua) {
    return push_bool(lua, check_info(lua).in_scene);
}

static int is_node_processed(lua_State *lua) {
    return push_bool(lua, check_info(lua).is_processed);
}

static int join_group(lua_State *lua) {
    return write_text(lua, scened_join_group);
}

static int leave_group(lua_State *lua) {
    return write_text(lua, scened_leave_group);
}

static int in_group(lua_State *lua) {
    return push_bool(lua,
                     scened_in_group(check_scene(lua), check_node(lua, 1), check_text(lua, 2)));
}

static int get_props(lua_State *lua) {
    const char *text;
    check_status(lua, scened_get_props(check_scene(lua), check_handle(lua, 1), &text));
    return push_json_text(lua, text);
}

static int get_prop(lua_State *lua) {
    const char *text;
    check_status(
        lua, scened_get_prop(check_scene(lua), check_handle(lua, 1), check_text(lua, 2), &text));
    return push_json_text(lua, text);
}

static int set_prop(lua_State *lua) {
    const char *key = check_text(lua, 2);
    luaL_checkany(lua, 3);
    budget_check(lua);
    const char *text = lua_isnil(lua, 3) || is_json_null(lua, 3) ? NULL : json_text_at(lua, 3);
    return check_status(lua, scened_set_prop(check_scene(lua), check_handle(lua, 1), key, text));
}

static int attach_behavior(lua_State *lua) {
    const char *name = check_text(lua, 2);
    // Loading the script may use the runtime's text, so this needs a copy.
    const char *text = lua_isnoneornil(lua, 3) ? NULL : lua_pushstring(lua, json_text_at(lua, 3));
    return check_status(lua,
                        scened_attach_behavior(check_scene(lua), check_handle(lua, 1), name, text));
}

static int detach_behavior(lua_State *lua) {
    return write_text(lua, scened_detach_behavior);
}

static int has_behavior(lua_State *lua) {
    return push_bool(
        lua, scened_behavior_parameters(check_scene(lua), check_node(lua, 1), check_text(lua, 2)));
}

static int input(lua_State *lua) {
    return check_status(
        lua, scened_send_input(check_scene(lua), check_handle(lua, 1), json_text_at(lua, 2), 0));
}

const luaL_Reg field_methods[] = {
    {"get", get},
    {"set", set},
    {"getName", get_name},
    {"setName", set_name},
    {"getType", get_type},
    {"isVisible", is_visible},
    {"setVisible", set_visible},
    {"isInScene", is_in_scene},
    {"isProcessed", is_node_processed},
    {"joinGroup", join_group},
    {"leaveGroup", leave_group},
    {"inGroup", in_group},
    {"getProps", get_props},
    {"getProp", get_prop},
    {"setProp", set_prop},
    {"attachBehavior", attach_behavior},
    {"detachBehavior", detach_behavior},
    {"hasBehavior", has_behavior},
    {"input", input},
    {0},
};
