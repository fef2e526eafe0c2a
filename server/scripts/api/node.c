// Handles to nodes, and how one script reaches another's state and functions.
//
// A handle holds only an id. Ids are never used twice, so a stale handle is always noticed.
#include "server/scripts/actor.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

// ---- Handles -----------------------------------------------------------------------------------

void push_handle(lua_State *lua, scened_id id) {
    push_fixture(lua, FIXTURE_HANDLES);
    if (lua_rawgeti(lua, -1, (lua_Integer)id) == LUA_TNIL) {
        lua_pop(lua, 1);
        push_object(lua, FIXTURE_NODE)->bits = id;
        lua_pushvalue(lua, -1);
        lua_rawseti(lua, -3, (lua_Integer)id);
    }
    lua_replace(lua, -2);
}

int push_node(lua_State *lua, scened_id id) {
    if (id)
        push_handle(lua, id);
    else
        lua_pushnil(lua);
    return 1;
}

void forget_handles(lua_State *lua, scened_id first, scened_id end) {
    push_fixture(lua, FIXTURE_HANDLES);
    for (scened_id id = first; id < end; id++, lua_pop(lua, 1)) {
        if (lua_rawgeti(lua, -1, (lua_Integer)id) == LUA_TNIL)
            continue;
        object_at(lua, -1, FIXTURE_NODE)->bits = SCENED_NO_NODE;
        lua_pushnil(lua);
        lua_rawseti(lua, -3, (lua_Integer)id);
    }
    lua_pop(lua, 1);
}

scened_id check_node(lua_State *lua, int index) {
    scened_id id = check_handle(lua, index);
    slot unused;
    check_status(lua, find_to_read(check_scene(lua), id, &unused));
    return id;
}

static void free_id_list(lua_State *lua, void *list) {
    (void)lua;
    scened_id_list_free(list);
}

scened_id_list *push_id_list(lua_State *lua) {
    return push_cleanup(lua, sizeof(scened_id_list), free_id_list);
}

int push_nodes(lua_State *lua, const scened_id_list *list) {
    lua_createtable(lua, (int)list->count, 0);
    for (size_t i = 0; i < list->count; i++) {
        push_node(lua, list->ids[i]);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    push_fixture(lua, FIXTURE_LIST);
    lua_setmetatable(lua, -2);
    return 1;
}

// ---- State and parameters ----------------------------------------------------------------------

/// The actor of the script `name` on the node at index 1, or NULL. NULL means the running script.
static actor *find_actor(lua_State *lua, const char *name) {
    scened_scene *scene = check_scene(lua);
    actor *acting = runtime_of(lua)->acting;
    if (!name && actor_instance(acting)->id == check_handle(lua, 1))
        return acting;
    instance *running =
        registry_instance(scene, check_node(lua, 1), name ? name : acting->code->file->name);
    return running && script_of(running) ? actor_prepare(lua, running) : NULL;
}

static int push_part(lua_State *lua, const char *name, void (*push)(lua_State *, actor *)) {
    actor *found = find_actor(lua, name);
    if (found)
        push(lua, found);
    else
        lua_pushnil(lua);
    return 1;
}

static int get_state(lua_State *lua) {
    return push_part(lua, check_text(lua, 2), actor_push_state);
}

static int get_parameters(lua_State *lua) {
    const char *name = check_text(lua, 2);
    if (find_actor(lua, name))
        return push_part(lua, name, actor_push_parameters);
    return push_json_text(lua,
                          scened_behavior_parameters(check_scene(lua), check_node(lua, 1), name));
}

static bool is_key(lua_State *lua, const char *key) {
    return lua_type(lua, 2) == LUA_TSTRING && strcmp(lua_tostring(lua, 2), key) == 0;
}

/// The table of methods has a marker in place of each of the three fields.
enum {
    FIELD_IS_ID = 1,
    FIELD_IS_STATE,
    FIELD_IS_PARAMETERS
};

static int read_field(lua_State *lua) {
    if (lua_rawget(lua, lua_upvalueindex(1)) != LUA_TNUMBER)
        return 1;
    lua_Integer field = lua_tointeger(lua, -1);
    if (field != FIELD_IS_ID)
        return push_part(lua, NULL,
                         field == FIELD_IS_STATE ? actor_push_state : actor_push_parameters);
    lua_pushinteger(lua, (lua_Integer)check_handle(lua, 1));
    return 1;
}

static int write_field(lua_State *lua) {
    if (!is_key(lua, "state"))
        return luaL_error(lua,
                          "cannot set \"%s\" on a node: use a method, or keep it in node.state",
                          luaL_tolstring(lua, 2, NULL));
    actor *found = find_actor(lua, NULL);
    if (!found || !lua_istable(lua, 3))
        return luaL_error(lua, found ? "node.state must be a table"
                                     : "that node does not have this script, so it has no state");
    actor_set_state(lua, found);
    return 0;
}

static int to_string(lua_State *lua) {
    lua_pushfstring(lua, "node %I", (lua_Integer)check_handle(lua, 1));
    return 1;
}

// ---- Calling another node's script -------------------------------------------------------------

typedef struct caller {
    actor *acting;
    size_t payer;
} caller;

static void return_to_caller(lua_State *lua, void *data) {
    const caller *before = data;
    runtime_of(lua)->acting = before->acting;
    runtime_of(lua)->limits.current.payer = before->payer;
}

/// Finds the first enabled script on a node that has a function `name`, and pushes that.
static actor *find_callee(lua_State *lua, scened_id node, const char *name) {
    const scened_scene *scene = check_scene(lua);
    const char *behavior;
    for (size_t i = 0; (behavior = scened_behavior_at(scene, node, i)); i++) {
        actor *each = find_actor(lua, behavior);
        if (!each || each->is_disabled)
            continue;
        push_ref(lua, each->code->result);
        if (table_get_field(lua, -1, name) == LUA_TFUNCTION)
            return each;
        lua_pop(lua, 2);
    }
    return NULL;
}

static int call_function(lua_State *lua) {
    script_runtime *runtime = runtime_of(lua);
    scened_id node = check_node(lua, 1);
    int given = lua_gettop(lua);
    actor *callee = find_callee(lua, node, check_text(lua, 2));
    if (!callee)
        return 0;
    luaL_checkstack(lua, given + LUA_MINSTACK, NULL);
    caller *before = push_cleanup(lua, sizeof *before, return_to_caller);
    *before = (caller){runtime->acting, runtime->limits.current.payer};
    int base = lua_gettop(lua);
    runtime->acting = callee;
    budget_switch(&runtime->limits, account_of(callee->code), runtime->scene->lifecycle.runs);
    actor_stir(runtime, callee);
    lua_pushvalue(lua, base - 1);
    for (int i = 1; i <= given; i++)
        if (i != 2)
            lua_pushvalue(lua, i);
    lua_call(lua, given - 1, LUA_MULTRET);
    return lua_gettop(lua) - base;
}

// ---- The kind ----------------------------------------------------------------------------------

static void add_field(lua_State *lua, const char *name, lua_Integer marker) {
    lua_pushinteger(lua, marker);
    lua_setfield(lua, -2, name);
}

void node_open(lua_State *lua) {
    static const luaL_Reg script_methods[] = {
        {"getState", get_state}, {"getParameters", get_parameters}, {"call", call_function}, {0}};
    static const luaL_Reg metamethods[] = {
        {"__index", read_field}, {"__newindex", write_field}, {"__tostring", to_string}, {0}};
    push_weak_table(lua, "v");
    store_ref(lua, &runtime_of(lua)->fixtures[FIXTURE_HANDLES]);

    lua_createtable(lua, 0, 256);
    luaL_setfuncs(lua, script_methods, 0);
    luaL_setfuncs(lua, tree_methods, 0);
    luaL_setfuncs(lua, field_methods, 0);
    luaL_setfuncs(lua, transform_methods, 0);
    luaL_setfuncs(lua, body_methods, 0);
    add_field(lua, "id", FIELD_IS_ID);
    add_field(lua, "state", FIELD_IS_STATE);
    add_field(lua, "parameters", FIELD_IS_PARAMETERS);
    define_kind(lua, FIXTURE_NODE, "node", metamethods);
}
