// The methods that read and change the shape of the tree.
#include "server/scripts/api/api.h"

static int exists(lua_State *lua) {
    lua_pushboolean(lua, scened_exists(check_scene(lua), check_handle(lua, 1)));
    return 1;
}

static int add(lua_State *lua) {
    return run_edit(lua, "add", 2, "parent", check_node(lua, 1));
}

static int duplicate(lua_State *lua) {
    return run_edit(lua, "duplicate", 2, "node", check_node(lua, 1));
}

static int remove_node(lua_State *lua) {
    return check_status(lua, scened_remove(check_scene(lua), check_handle(lua, 1)));
}

static int detach(lua_State *lua) {
    return check_status(lua, scened_detach(check_scene(lua), check_handle(lua, 1)));
}

static int reparent(lua_State *lua) {
    if (lua_istable(lua, 2)) {
        run_edit(lua, "reparent", 2, "node", check_node(lua, 1));
        return 0;
    }
    static const char *const keeps[] = {
        [SCENED_KEEP_LOCAL] = "local", [SCENED_KEEP_WORLD] = "world", NULL};
    return check_status(
        lua, scened_reparent(check_scene(lua), check_handle(lua, 1), check_handle(lua, 2),
                             SCENED_LAST, (scened_keep)luaL_checkoption(lua, 3, "local", keeps)));
}

static int get_parent(lua_State *lua) {
    return push_node(lua, scened_parent(check_scene(lua), check_node(lua, 1)));
}

static int get_children(lua_State *lua) {
    const scened_scene *scene = check_scene(lua);
    scened_id child = scened_first_child(scene, check_node(lua, 1));
    push_nodes(lua, &(scened_id_list){0});
    for (lua_Integer count = 1; child; child = scened_next_sibling(scene, child)) {
        push_node(lua, child);
        lua_rawseti(lua, -2, count++);
    }
    return 1;
}

static int get_child(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    scened_id child = scened_first_child(scene, check_node(lua, 1));
    const char *name = check_text(lua, 2);
    budget_check(lua);
    while (child && strcmp(node_name(&scene->nodes, slot_of(&scene->nodes, child)), name) != 0)
        child = scened_next_sibling(scene, child);
    return push_node(lua, child);
}

static int get_path(lua_State *lua) {
    const char *path;
    check_status(lua, scened_get_path(check_scene(lua), check_handle(lua, 1), &path));
    lua_pushstring(lua, path);
    return 1;
}

/// Leaves the field on the stack, which keeps its text alive.
static const char *text_field(lua_State *lua, int index, const char *key) {
    int kind = lua_getfield(lua, index, key);
    if (kind != LUA_TNIL && kind != LUA_TSTRING)
        luaL_error(lua, "\"%s\" must be a string, not a %s", key, luaL_typename(lua, -1));
    return lua_tostring(lua, -1);
}

int push_found(lua_State *lua, scened_id under, int index, bool is_first) {
    scened_scene *scene = check_scene(lua);
    budget_check(lua);
    scened_query query = {.under = under};
    if (!lua_isnoneornil(lua, index)) {
        check_keys(lua, index, (const char *const[]){"name", "type", "group", "detached", NULL});
        query.name = text_field(lua, index, "name");
        query.type = text_field(lua, index, "type");
        query.group = text_field(lua, index, "group");
        lua_getfield(lua, index, "detached");
        query.detached = lua_toboolean(lua, -1);
    }
    if (is_first) {
        scened_id first;
        check_status(lua, scened_find_first(scene, &query, &first));
        return push_node(lua, first);
    }
    scened_id_list *found = push_id_list(lua);
    check_status(lua, scened_find_all(scene, &query, found));
    return push_nodes(lua, found);
}

static int find(lua_State *lua) {
    return push_found(lua, check_node(lua, 1), 2, false);
}

static int find_first(lua_State *lua) {
    return push_found(lua, check_node(lua, 1), 2, true);
}

const luaL_Reg tree_methods[] = {
    {"exists", exists},
    {"add", add},
    {"duplicate", duplicate},
    {"remove", remove_node},
    {"detach", detach},
    {"reparent", reparent},
    {"getParent", get_parent},
    {"getChildren", get_children},
    {"getChild", get_child},
    {"getPath", get_path},
    {"find", find},
    {"findFirst", find_first},
    {0},
};
