// Handles to nodes, and their methods.
//
// A handle holds only an id. Ids are never used twice, so a stale handle is always noticed. A
// method that takes plain arguments calls the scene's own function, and one that takes a table of
// fields runs the command of its name.
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <scened/physics.h>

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
    actor_mark_timers(runtime, callee);
    lua_pushvalue(lua, base - 1);
    for (int i = 1; i <= given; i++)
        if (i != 2)
            lua_pushvalue(lua, i);
    lua_call(lua, given - 1, LUA_MULTRET);
    return lua_gettop(lua) - base;
}

// ---- The tree -----------------------------------------------------------------------------------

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

static const luaL_Reg tree_methods[] = {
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

// ---- Fields -------------------------------------------------------------------------------------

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

static const luaL_Reg field_methods[] = {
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

static const luaL_Reg transform_methods[] = {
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

// ---- Bodies ------------------------------------------------------------------------------------

static scened_body_info check_body(lua_State *lua) {
    scened_body_info info = {0};
    check_status(lua, scened_get_body(check_scene(lua), check_handle(lua, 1), &info));
    return info;
}

static int get_body(lua_State *lua) {
    scened_body_info info = check_body(lua);
    lua_createtable(lua, 0, 9);
    lua_pushstring(lua, scened_body_kind_name(info.kind));
    lua_setfield(lua, -2, "kind");
    lua_pushstring(lua, info.problem);
    lua_setfield(lua, -2, "problem");
    set_bool_field(lua, "active", info.is_active);
    set_bool_field(lua, "sleeping", info.is_sleeping);
    set_vec3_field(lua, "velocity", info.velocity);
    set_vec3_field(lua, "angularVelocity", info.angular_velocity);
    set_bool_field(lua, "grounded", info.is_grounded);
    if (info.is_grounded) {
        push_node(lua, info.ground);
        lua_setfield(lua, -2, "ground");
        set_vec3_field(lua, "groundNormal", info.ground_normal);
    }
    return 1;
}

static int get_velocity(lua_State *lua) {
    return push_vec3(lua, check_body(lua).velocity);
}

static int get_angular_velocity(lua_State *lua) {
    return push_vec3(lua, check_body(lua).angular_velocity);
}

static int is_grounded(lua_State *lua) {
    lua_pushboolean(lua, check_body(lua).is_grounded);
    return 1;
}

static int get_touching(lua_State *lua) {
    scened_id node = check_handle(lua, 1);
    scened_id_list *found = push_id_list(lua);
    check_status(lua, scened_get_touching(check_scene(lua), node, found));
    return push_nodes(lua, found);
}

static int drive(lua_State *lua, scened_status (*act)(scened_scene *, scened_id, scened_vec3)) {
    return check_status(lua, act(check_scene(lua), check_handle(lua, 1), check_vec3(lua, 2)));
}

static int set_velocity(lua_State *lua) {
    return drive(lua, scened_set_velocity);
}

static int set_angular_velocity(lua_State *lua) {
    return drive(lua, scened_set_angular_velocity);
}

static int apply_angular_impulse(lua_State *lua) {
    return drive(lua, scened_apply_angular_impulse);
}

static int walk(lua_State *lua) {
    return drive(lua, scened_walk);
}

static int apply_impulse(lua_State *lua) {
    int index = 2;
    scened_vec3 impulse = take_vec3(lua, &index, 0);
    bool has_point = !lua_isnoneornil(lua, index);
    scened_vec3 point = has_point ? check_vec3(lua, index) : (scened_vec3){0};
    return check_status(lua, scened_apply_impulse(check_scene(lua), check_handle(lua, 1), impulse,
                                                  has_point ? &point : NULL));
}

static int jump(lua_State *lua) {
    bool has_jumped = false;
    check_status(lua, scened_jump(check_scene(lua), check_handle(lua, 1), luaL_checknumber(lua, 2),
                                  &has_jumped));
    lua_pushboolean(lua, has_jumped);
    return 1;
}

static const luaL_Reg body_methods[] = {
    {"getBody", get_body},
    {"getVelocity", get_velocity},
    {"setVelocity", set_velocity},
    {"getAngularVelocity", get_angular_velocity},
    {"setAngularVelocity", set_angular_velocity},
    {"applyImpulse", apply_impulse},
    {"applyAngularImpulse", apply_angular_impulse},
    {"getTouching", get_touching},
    {"walk", walk},
    {"jump", jump},
    {"isGrounded", is_grounded},
    {0},
};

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
