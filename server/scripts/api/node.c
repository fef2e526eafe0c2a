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
    mark_as_list(lua);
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

static int push_of_actor(lua_State *lua, const char *name, void (*push)(lua_State *, actor *)) {
    actor *found = find_actor(lua, name);
    if (found)
        push(lua, found);
    else
        lua_pushnil(lua);
    return 1;
}

static int get_state(lua_State *lua) {
    return push_of_actor(lua, check_text(lua, 2), actor_push_state);
}

static int get_parameters(lua_State *lua) {
    const char *name = check_text(lua, 2);
    if (find_actor(lua, name))
        return push_of_actor(lua, name, actor_push_parameters);
    return push_json_text(lua,
                          scened_behavior_parameters(check_scene(lua), check_node(lua, 1), name));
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
    int field = (int)lua_tonumber(lua, -1);
    if (field != FIELD_IS_ID)
        return push_of_actor(lua, NULL,
                             field == FIELD_IS_STATE ? actor_push_state : actor_push_parameters);
    lua_pushinteger(lua, (lua_Integer)check_handle(lua, 1));
    return 1;
}

static int write_field(lua_State *lua) {
    if (lua_type(lua, 2) != LUA_TSTRING || strcmp(lua_tostring(lua, 2), "state") != 0)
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
    budget_check(lua);
    scened_box box;
    if (read(check_scene(lua), check_node(lua, 1), &box) != SCENED_OK)
        return 0;
    return push_vec3(lua, box.min) + push_vec3(lua, box.max);
}

static int act_on(lua_State *lua, scened_status (*act)(scened_scene *, scened_id)) {
    budget_check(lua);
    return check_status(lua, act(check_scene(lua), check_handle(lua, 1)));
}

static int write_text(lua_State *lua,
                      scened_status (*write)(scened_scene *, scened_id, const char *)) {
    return check_status(lua, write(check_scene(lua), check_handle(lua, 1), check_text(lua, 2)));
}

static int run_command(lua_State *lua, const char *name) {
    return run_edit(lua, name, 2, "node", check_node(lua, 1));
}

static const char *text_of(lua_State *lua,
                           scened_status (*read)(scened_scene *, scened_id, const char **)) {
    const char *text = NULL;
    check_status(lua, read(check_scene(lua), check_handle(lua, 1), &text));
    return text;
}

static scened_node_info info_of(lua_State *lua) {
    scened_node_info info = {0};
    check_status(lua, scened_get_info(check_scene(lua), check_handle(lua, 1), &info));
    return info;
}

static scened_body_info body_of(lua_State *lua) {
    budget_check(lua);
    scened_body_info info = {0};
    check_status(lua, scened_get_body(check_scene(lua), check_handle(lua, 1), &info));
    return info;
}

// ---- The tree -----------------------------------------------------------------------------------

static int add(lua_State *lua) {
    return run_edit(lua, "add", 2, "parent", check_node(lua, 1));
}

static int reparent(lua_State *lua) {
    if (lua_istable(lua, 2))
        return run_command(lua, "reparent");
    budget_check(lua);
    static const char *const keeps[] = {
        [SCENED_KEEP_LOCAL] = "local", [SCENED_KEEP_WORLD] = "world", NULL};
    return check_status(
        lua, scened_reparent(check_scene(lua), check_handle(lua, 1), check_handle(lua, 2),
                             SCENED_LAST, (scened_keep)luaL_checkoption(lua, 3, "local", keeps)));
}

static int get_children(lua_State *lua) {
    const scened_scene *scene = check_scene(lua);
    scened_id child = scened_first_child(scene, check_node(lua, 1));
    budget_check(lua);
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

/// Leaves the field on the stack, which keeps its text alive.
static const char *text_field(lua_State *lua, int index, const char *key) {
    int kind = lua_getfield(lua, index, key);
    if (kind != LUA_TNIL && kind != LUA_TSTRING)
        luaL_error(lua, "\"%s\" must be a string, not a %s", key, luaL_typename(lua, -1));
    return lua_tostring(lua, -1);
}

/// Leaves the text on the stack likewise.
static const char *json_field(lua_State *lua, int index, const char *key) {
    if (lua_getfield(lua, index, key) == LUA_TNIL)
        return NULL;
    return lua_pushstring(lua, json_text_at(lua, lua_gettop(lua)));
}

/// Reads the region on top of the stack, and points the query at `box` or at `center`.
static void read_region(lua_State *lua, scened_query *query, scened_box *box, scened_vec3 *center) {
    int index = lua_gettop(lua);
    if (!lua_istable(lua, index))
        luaL_error(lua, "\"within\" must be a table, not a %s", luaL_typename(lua, index));
    check_keys(lua, index, (const char *const[]){"position", "radius", "box", NULL});
    lua_getfield(lua, index, "position");
    lua_getfield(lua, index, "radius");
    lua_getfield(lua, index, "box");
    int position = lua_gettop(lua) - 2, radius = position + 1, corners = position + 2;
    double numbers[6] = {0};
    if (lua_isnil(lua, corners) && lua_type(lua, radius) == LUA_TNUMBER &&
        read_numbers(lua, position, numbers, 3) >= 2) {
        *center = vec3_from_doubles(numbers);
        query->center = center;
        query->radius = lua_tonumber(lua, radius);
    } else if (lua_isnil(lua, position) && lua_isnil(lua, radius) &&
               read_numbers(lua, corners, numbers, 6) == 6) {
        *box = (scened_box){vec3_from_doubles(numbers), vec3_from_doubles(numbers + 3)};
        query->box = box;
    } else {
        luaL_error(lua, "\"within\" needs either a position and a radius, or a box of 6 numbers");
    }
}

int push_found(lua_State *lua, scened_id under, int index, bool is_first) {
    static const char *const keys[] = {"name",     "match",  "type",     "group", "props",
                                       "behavior", "within", "detached", NULL};
    scened_scene *scene = check_scene(lua);
    budget_check(lua);
    scened_query query = {.under = under};
    scened_box box;
    scened_vec3 center;
    if (!lua_isnoneornil(lua, index)) {
        check_keys(lua, index, keys);
        luaL_checkstack(lua, 2 * COUNT_OF(keys) + LUA_MINSTACK, NULL);
        query.name = text_field(lua, index, "name");
        query.match = text_field(lua, index, "match");
        query.type = text_field(lua, index, "type");
        query.group = text_field(lua, index, "group");
        query.behavior = text_field(lua, index, "behavior");
        query.props = json_field(lua, index, "props");
        if (lua_getfield(lua, index, "within") != LUA_TNIL)
            read_region(lua, &query, &box, &center);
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

// ---- Fields -------------------------------------------------------------------------------------

static int get(lua_State *lua) {
    scened_id node = check_node(lua, 1);
    lua_settop(lua, 3);
    lua_newtable(lua);
    lua_pushvalue(lua, 2);
    lua_setfield(lua, 4, "fields");
    if (!lua_isnil(lua, 3)) {
        double tick;
        check_keys(lua, 3, (const char *const[]){"tick", "asSeenBy", "relativeTo", NULL});
        if (tick_field(lua, 3, &tick))
            set_number_field(lua, "tick", tick);
        lua_getfield(lua, 3, "relativeTo");
        lua_setfield(lua, 4, "relativeTo");
    }
    return push_json(lua, run_query(lua, "get", 4, "node", node));
}

static int get_clips(lua_State *lua) {
    scened_id node = check_node(lua, 1);
    lua_settop(lua, 1);
    return push_json(lua, run_query(lua, "clips", 2, "node", node));
}

static int set_visible(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TBOOLEAN);
    return check_status(
        lua, scened_set_visible(check_scene(lua), check_handle(lua, 1), lua_toboolean(lua, 2)));
}

static int in_group(lua_State *lua) {
    return push_bool(lua,
                     scened_in_group(check_scene(lua), check_node(lua, 1), check_text(lua, 2)));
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
    budget_check(lua);
    const char *name = check_text(lua, 2);
    // Loading the script may use the runtime's text, so this needs a copy.
    const char *text = lua_isnoneornil(lua, 3) ? NULL : lua_pushstring(lua, json_text_at(lua, 3));
    return check_status(lua,
                        scened_attach_behavior(check_scene(lua), check_handle(lua, 1), name, text));
}

static int has_behavior(lua_State *lua) {
    return push_bool(
        lua, scened_behavior_parameters(check_scene(lua), check_node(lua, 1), check_text(lua, 2)));
}

static int input(lua_State *lua) {
    return check_status(
        lua, scened_send_input(check_scene(lua), check_handle(lua, 1), json_text_at(lua, 2), 0));
}

// ---- Transforms --------------------------------------------------------------------------------

/// Whether the method was given its command's fields, which a vector could be taken for.
static bool has_fields(lua_State *lua, const char *telling_key) {
    return lua_istable(lua, 2) && pop_is_set(lua, lua_getfield(lua, 2, telling_key));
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
    if (has_fields(lua, "by"))
        return run_command(lua, "translate");
    int index = 2;
    scened_vec3 offset = take_vec3(lua, &index, 0);
    return check_status(lua, scened_translate(check_scene(lua), check_handle(lua, 1), offset,
                                              check_space(lua, index, SCENED_PARENT)));
}

static int rotate(lua_State *lua) {
    if (has_fields(lua, "axis"))
        return run_command(lua, "rotate");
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
    if (has_fields(lua, "target"))
        return run_command(lua, "lookAt");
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

// ---- Bodies ------------------------------------------------------------------------------------

static int get_body(lua_State *lua) {
    scened_body_info info = body_of(lua);
    lua_createtable(lua, 0, 9);
    set_text_field(lua, "kind", scened_body_kind_name(info.kind));
    set_text_field(lua, "problem", info.problem);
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

static int get_joint(lua_State *lua) {
    budget_check(lua);
    scened_joint_info info = {0};
    check_status(lua, scened_get_joint(check_scene(lua), check_handle(lua, 1), &info));
    lua_createtable(lua, 0, 4);
    set_bool_field(lua, "active", info.is_active);
    set_text_field(lua, "problem", info.problem);
    set_number_field(lua, "angle", info.angle);
    set_number_field(lua, "travel", info.travel);
    return 1;
}

static int get_touching(lua_State *lua) {
    scened_id node = check_handle(lua, 1);
    budget_check(lua);
    scened_id_list *found = push_id_list(lua);
    check_status(lua, scened_get_touching(check_scene(lua), node, found));
    return push_nodes(lua, found);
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
    return push_bool(lua, has_jumped);
}

// ---- The kind ----------------------------------------------------------------------------------

// The methods that are one call: an adapter, and what it is given.
#define EACH_PLAIN_METHOD(X)                                                                       \
    X(exists, push_bool, scened_exists(check_scene(lua), check_handle(lua, 1)))                    \
    X(getParent, push_node, scened_parent(check_scene(lua), check_node(lua, 1)))                   \
    X(duplicate, run_command, "duplicate")                                                         \
    X(set, run_command, "set")                                                                     \
    X(setTransform, run_command, "setTransform")                                                   \
    X(revert, run_command, "revert")                                                               \
    X(unlink, run_command, "unlink")                                                               \
    X(remove, act_on, scened_remove)                                                               \
    X(detach, act_on, scened_detach)                                                               \
    X(markTeleported, act_on, scened_mark_teleported)                                              \
    X(getPath, push_text, text_of(lua, scened_get_path))                                           \
    X(getProps, push_json_text, text_of(lua, scened_get_props))                                    \
    X(getName, push_text, info_of(lua).name)                                                       \
    X(getType, push_text, info_of(lua).type)                                                       \
    X(isVisible, push_bool, info_of(lua).is_visible)                                               \
    X(isInScene, push_bool, info_of(lua).in_scene)                                                 \
    X(isProcessed, push_bool, info_of(lua).is_processed)                                           \
    X(setName, write_text, scened_set_name)                                                        \
    X(joinGroup, write_text, scened_join_group)                                                    \
    X(leaveGroup, write_text, scened_leave_group)                                                  \
    X(detachBehavior, write_text, scened_detach_behavior)                                          \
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
    X(getVelocity, push_vec3, body_of(lua).velocity)                                               \
    X(getAngularVelocity, push_vec3, body_of(lua).angular_velocity)                                \
    X(isGrounded, push_bool, body_of(lua).is_grounded)                                             \
    X(setVelocity, write_vec3, scened_set_velocity)                                                \
    X(setAngularVelocity, write_vec3, scened_set_angular_velocity)                                 \
    X(applyAngularImpulse, write_vec3, scened_apply_angular_impulse)                               \
    X(walk, write_vec3, scened_walk)                                                               \
    X(getBounds, read_box, scened_get_bounds)                                                      \
    X(getWorldBounds, read_box, scened_get_world_bounds)

#define DEFINE_METHOD(name, adapter, given)                                                        \
    static int method_##name(lua_State *lua) {                                                     \
        return adapter(lua, given);                                                                \
    }
#define LIST_METHOD(name, adapter, given) {#name, method_##name},

EACH_PLAIN_METHOD(DEFINE_METHOD)

static const luaL_Reg methods[] = {
    {"getState", get_state},
    {"getParameters", get_parameters},
    {"call", call_function},
    {"add", add},
    {"reparent", reparent},
    {"getChildren", get_children},
    {"getChild", get_child},
    {"find", find},
    {"findFirst", find_first},
    {"get", get},
    {"setVisible", set_visible},
    {"inGroup", in_group},
    {"getProp", get_prop},
    {"setProp", set_prop},
    {"attachBehavior", attach_behavior},
    {"hasBehavior", has_behavior},
    {"input", input},
    {"setScale", set_scale},
    {"translate", translate},
    {"rotate", rotate},
    {"rotateBy", rotate_by},
    {"lookAt", look_at},
    {"toWorld", to_world},
    {"toLocal", to_local},
    {"getForward", get_forward},
    {"getClips", get_clips},
    {"getBody", get_body},
    {"getJoint", get_joint},
    {"applyImpulse", apply_impulse},
    {"getTouching", get_touching},
    {"jump", jump},
    EACH_PLAIN_METHOD(LIST_METHOD){0},
};

void node_open(lua_State *lua) {
    static const luaL_Reg metamethods[] = {
        {"__index", read_field}, {"__newindex", write_field}, {"__tostring", to_string}, {0}};
    lua_createtable(lua, 0, 256); // Sparse, so that few lookups collide.
    luaL_setfuncs(lua, methods, 0);
    set_number_field(lua, "id", FIELD_IS_ID);
    set_number_field(lua, "state", FIELD_IS_STATE);
    set_number_field(lua, "parameters", FIELD_IS_PARAMETERS);
    define_kind(lua, FIXTURE_NODE, "node", metamethods);
}
