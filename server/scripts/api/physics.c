// Bodies, raycasts and gravity.
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <scened/physics.h>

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

const luaL_Reg body_methods[] = {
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

// ---- The world ---------------------------------------------------------------------------------

static scened_vec3 point_field(lua_State *lua, const char *key) {
    double numbers[3] = {0};
    lua_getfield(lua, 1, key);
    if (read_numbers(lua, -1, numbers, 3) < 2)
        luaL_error(lua, "\"%s\" must be a vec3", key);
    return vec3_from_doubles(numbers);
}

/// Pushes a field that is a list, and gives its length, or -1 if it is absent.
static lua_Integer list_field(lua_State *lua, const char *key) {
    int kind = lua_getfield(lua, 1, key);
    if (kind != LUA_TNIL && kind != LUA_TTABLE)
        luaL_error(lua, "\"%s\" must be a list", key);
    table_unwrap(lua, -1);
    return kind == LUA_TNIL ? -1 : (lua_Integer)lua_rawlen(lua, -1);
}

static uint32_t mask_field(lua_State *lua) {
    lua_Integer count = list_field(lua, "mask");
    uint32_t mask = count < 0 ? SCENED_ALL_LAYERS : 0;
    for (lua_Integer i = 1; i <= count; i++, lua_pop(lua, 1)) {
        int is_whole;
        lua_rawgeti(lua, -1, i);
        lua_Integer layer = lua_tointegerx(lua, -1, &is_whole);
        if (!is_whole || layer < 0 || layer > 31)
            luaL_error(lua, "\"mask\" must be a list of layers from 0 to 31");
        mask |= 1U << (layer & 31);
    }
    return mask;
}

static void read_excluded(lua_State *lua, scened_ray *ray) {
    lua_Integer count = list_field(lua, "exclude");
    if (count <= 0)
        return;
    budget_require(lua, (double)count * sizeof(scened_id));
    scened_id *ids = lua_newuserdatauv(lua, (size_t)count * sizeof *ids, 0);
    for (lua_Integer i = 1; i <= count; i++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, -2, i);
        const object *handle = object_at(lua, -1, FIXTURE_NODE);
        if (!handle)
            luaL_error(lua, "\"exclude\" must be a list of nodes");
        else if (scened_exists(check_scene(lua), handle->bits))
            ids[ray->exclude_count++] = handle->bits;
    }
    ray->exclude = ids;
}

static int raycast(lua_State *lua) {
    check_keys(lua, 1, (const char *const[]){"from", "to", "mask", "exclude", "areas", NULL});
    budget_check(lua);
    scened_vec3 from = point_field(lua, "from");
    scened_ray ray = scened_ray_between(from, point_field(lua, "to"));
    ray.mask = mask_field(lua);
    lua_getfield(lua, 1, "areas");
    ray.hits_areas = lua_toboolean(lua, -1);
    read_excluded(lua, &ray);
    scened_hit hit = {0};
    check_status(lua, scened_raycast(check_scene(lua), &ray, &hit));
    if (!hit.node)
        return push_node(lua, SCENED_NO_NODE);
    lua_createtable(lua, 0, 4);
    push_node(lua, hit.node);
    lua_setfield(lua, -2, "node");
    set_vec3_field(lua, "point", hit.point);
    set_vec3_field(lua, "normal", hit.normal);
    set_number_field(lua, "distance", hit.distance);
    return 1;
}

static int get_gravity(lua_State *lua) {
    scened_vec3 gravity = {0};
    check_status(lua, scened_get_gravity(check_scene(lua), &gravity));
    return push_vec3(lua, gravity);
}

static int set_gravity(lua_State *lua) {
    return check_status(lua, scened_set_gravity(check_scene(lua), check_vec3(lua, 1)));
}

const luaL_Reg physics_functions[] = {
    {"raycast", raycast},
    {"getGravity", get_gravity},
    {"setGravity", set_gravity},
    {0},
};
