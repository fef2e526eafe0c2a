// The functions of the global `scene`, other than timers and physics.
#include "server/scripts/api/api.h"

#include <scened/behavior.h>

// ---- Nodes -------------------------------------------------------------------------------------

static int get(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    scened_id found = SCENED_NO_NODE;
    if (lua_type(lua, 1) == LUA_TSTRING) {
        scened_status status = scened_find_path(scene, check_text(lua, 1), &found);
        if (status != SCENED_NOT_FOUND)
            check_status(lua, status);
        return push_node(lua, status == SCENED_OK ? found : SCENED_NO_NODE);
    }
    found = (scened_id)luaL_checkinteger(lua, 1);
    return push_node(lua, scened_exists(scene, found) ? found : SCENED_NO_NODE);
}

static int add(lua_State *lua) {
    return run_edit(lua, "add", 1, NULL, SCENED_NO_NODE);
}

static int find(lua_State *lua) {
    return push_found(lua, SCENED_ROOT, 1, false);
}

static int find_first(lua_State *lua) {
    return push_found(lua, SCENED_ROOT, 1, true);
}

static int draw_order(lua_State *lua) {
    budget_check(lua);
    scened_id_list *order = push_id_list(lua);
    check_status(lua, scened_draw_order(check_scene(lua), order));
    return push_nodes(lua, order);
}

static int get_camera(lua_State *lua) {
    return push_node(lua, scened_camera(check_scene(lua)));
}

static int set_camera(lua_State *lua) {
    scened_id node = lua_isnoneornil(lua, 1) ? SCENED_NO_NODE : check_node(lua, 1);
    return check_status(lua, scened_set_camera(check_scene(lua), node));
}

// ---- Batches -----------------------------------------------------------------------------------

typedef struct open_batch {
    scened_id first_id; ///< SCENED_NO_NODE unless the batch is open.
} open_batch;

static void roll_back(lua_State *lua, void *data) {
    const open_batch *self = data;
    scened_scene *scene = runtime_of(lua)->scene;
    scened_id end = scene->next_id;
    if (!self->first_id)
        return;
    scened_rollback_batch(scene);
    forget_handles(lua, self->first_id, end);
}

static int run_batch(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    lua_settop(lua, 1);
    open_batch *self = push_cleanup(lua, sizeof *self, roll_back);
    check_status(lua, scened_begin_batch(scene));
    self->first_id = scene->next_id;
    lua_pushvalue(lua, 1);
    lua_call(lua, 0, LUA_MULTRET);
    self->first_id = SCENED_NO_NODE;
    check_status(lua, scened_commit_batch(scene));
    return lua_gettop(lua) - 2;
}

// ---- Time --------------------------------------------------------------------------------------

static int get_tick(lua_State *lua) {
    lua_pushinteger(lua, (lua_Integer)scened_tick_count(check_scene(lua)));
    return 1;
}

static int get_tick_rate(lua_State *lua) {
    lua_pushnumber(lua, runtime_of(lua)->shared->options.tick_rate);
    return 1;
}

static int get_time(lua_State *lua) {
    double rate = runtime_of(lua)->shared->options.tick_rate;
    lua_pushnumber(lua, (double)scened_tick_count(check_scene(lua)) / rate);
    return 1;
}

static int is_paused(lua_State *lua) {
    lua_pushboolean(lua, scened_is_paused(check_scene(lua)));
    return 1;
}

static int pause_scene(lua_State *lua) {
    scened_set_paused(check_scene(lua), lua_isnone(lua, 1) || lua_toboolean(lua, 1));
    return 0;
}

static int resume_scene(lua_State *lua) {
    scened_set_paused(check_scene(lua), false);
    return 0;
}

// ---- Clients -----------------------------------------------------------------------------------

static int get_clients(lua_State *lua) {
    lua_settop(lua, 0);
    return push_json(lua, json_get(run_query(lua, "clients", 1, NULL, SCENED_NO_NODE), "clients"));
}

static int emit(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    const char *name = check_text(lua, 1);
    lua_Integer to = luaL_optinteger(lua, 3, 0);
    luaL_argcheck(lua, to > 0 || lua_isnoneornil(lua, 3), 3, "not a client's id");
    const char *data = lua_isnoneornil(lua, 2) ? NULL : json_text_at(lua, 2);
    scened_status status = scened_emit(scene, name, data, (uint64_t)to);
    // A client may leave at any moment, which is no fault of the script.
    if (status != SCENED_NOT_FOUND)
        check_status(lua, status);
    lua_pushboolean(lua, status == SCENED_OK);
    return 1;
}

const luaL_Reg scene_functions[] = {
    {"get", get},
    {"add", add},
    {"find", find},
    {"findFirst", find_first},
    {"drawOrder", draw_order},
    {"getCamera", get_camera},
    {"setCamera", set_camera},
    {"batch", run_batch},
    {"getTick", get_tick},
    {"getTickRate", get_tick_rate},
    {"getTime", get_time},
    {"isPaused", is_paused},
    {"pause", pause_scene},
    {"resume", resume_scene},
    {"getClients", get_clients},
    {"emit", emit},
    {0},
};
