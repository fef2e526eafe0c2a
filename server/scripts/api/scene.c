// The global `scene`, and the putting together of the whole API.
//
// Each function acts at once on the scene of the callback that is running. The timers among them
// are in actor.c.
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <scened/behavior.h>
#include <scened/physics.h>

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
    return push_number(lua, runtime_of(lua)->shared->options.tick_rate);
}

static int get_time(lua_State *lua) {
    double rate = runtime_of(lua)->shared->options.tick_rate;
    return push_number(lua, (double)scened_tick_count(check_scene(lua)) / rate);
}

static int is_paused(lua_State *lua) {
    return push_bool(lua, scened_is_paused(check_scene(lua)));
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

/// Reads a client's id, or a list of them, into memory that it pushes.
static const uint64_t *check_clients(lua_State *lua, int index, size_t *count) {
    bool is_list = lua_istable(lua, index);
    *count = 1;
    if (is_list) {
        table_unwrap(lua, index);
        *count = count_entries(lua, index, SCENED_MAX_SIGNAL_RECEIVERS + 1);
    }
    if (*count > SCENED_MAX_SIGNAL_RECEIVERS)
        luaL_error(lua, "a signal can be for at most %d clients", SCENED_MAX_SIGNAL_RECEIVERS);
    uint64_t *clients = lua_newuserdatauv(lua, *count * sizeof *clients, 0);
    for (size_t i = 0; i < *count; i++, lua_pop(lua, 1)) {
        if (is_list)
            lua_rawgeti(lua, index, (lua_Integer)i + 1);
        else
            lua_pushvalue(lua, index);
        lua_Integer id = lua_tointeger(lua, -1);
        luaL_argcheck(lua, id > 0, index, "not a client's id, or a list of them");
        clients[i] = (uint64_t)id;
    }
    return clients;
}

/// A client may leave at any moment, which is no fault of the script.
static int emit(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    const char *name = check_text(lua, 1);
    lua_settop(lua, 3);
    const char *data = lua_isnil(lua, 2) ? NULL : json_text_at(lua, 2);
    if (lua_isnil(lua, 3)) {
        check_status(lua, scened_emit(scene, name, data, 0));
        return push_bool(lua, true);
    }
    size_t count;
    const uint64_t *clients = check_clients(lua, 3, &count);
    bool reached[SCENED_MAX_SIGNAL_RECEIVERS];
    check_status(lua, scened_emit_to(scene, name, data, clients, count, reached));
    if (!lua_istable(lua, 3))
        return push_bool(lua, reached[0]);
    lua_newtable(lua);
    lua_Integer absent = 0;
    for (size_t i = 0; i < count; i++) {
        if (reached[i])
            continue;
        lua_pushinteger(lua, (lua_Integer)clients[i]);
        lua_rawseti(lua, -2, ++absent);
    }
    mark_as_list(lua);
    push_bool(lua, absent == 0);
    lua_insert(lua, -2);
    return 2;
}

// ---- The world ---------------------------------------------------------------------------------

static int get_gravity(lua_State *lua) {
    scened_vec3 gravity = {0};
    check_status(lua, scened_get_gravity(check_scene(lua), &gravity));
    return push_vec3(lua, gravity);
}

static int set_gravity(lua_State *lua) {
    return check_status(lua, scened_set_gravity(check_scene(lua), check_vec3(lua, 1)));
}

static const luaL_Reg scene_functions[] = {
    {"get", get},
    {"add", add},
    {"spawn", spawn},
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
    {"getGravity", get_gravity},
    {"setGravity", set_gravity},
    {0},
};

// ---- The globals --------------------------------------------------------------------------------

void api_open(lua_State *lua) {
    values_open(lua);
    json_open(lua);
    node_open(lua);
    log_open(lua);

    lua_newtable(lua);
    luaL_setfuncs(lua, scene_functions, 0);
    luaL_setfuncs(lua, timer_functions, 0);
    luaL_setfuncs(lua, query_functions, 0);
    push_node(lua, SCENED_ROOT);
    lua_setfield(lua, -2, "root");
    lua_setfield(lua, -2, "scene");

    set_function_field(lua, "require", script_require);
}
