// The functions of `scene` that search among bodies, now or at a past tick.
#include "server/physics/physics.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#define FILTER_KEYS "mask", "exclude", "areas", "tick", "asSeenBy"

// ---- Reading a query, which is the first argument ----------------------------------------------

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

bool tick_field(lua_State *lua, int index, double *tick) {
    bool has_tick = lua_getfield(lua, index, "tick") != LUA_TNIL;
    bool has_client = lua_getfield(lua, index, "asSeenBy") != LUA_TNIL;
    if (has_tick && has_client)
        luaL_error(lua, "give either \"tick\" or \"asSeenBy\"");
    if (has_tick && lua_type(lua, -2) != LUA_TNUMBER)
        luaL_error(lua, "\"tick\" must be a number");
    int is_whole;
    lua_Integer sender = lua_tointegerx(lua, -1, &is_whole);
    if (has_client && (!is_whole || sender < 0))
        luaL_error(lua, "\"asSeenBy\" must be a client's id");
    *tick =
        has_client ? scened_seen_tick(check_scene(lua), (uint64_t)sender) : lua_tonumber(lua, -2);
    lua_pop(lua, 2);
    return has_tick || has_client;
}

static scened_ray read_ray(lua_State *lua, const char *from_key, const char *to_key) {
    budget_check(lua);
    scened_vec3 from = point_field(lua, from_key);
    scened_ray ray = scened_ray_between(from, point_field(lua, to_key));
    ray.mask = mask_field(lua);
    lua_getfield(lua, 1, "areas");
    ray.hits_areas = lua_toboolean(lua, -1);
    read_excluded(lua, &ray);
    ray.has_tick = tick_field(lua, 1, &ray.tick);
    return ray;
}

static scened_shape read_shape(lua_State *lua) {
    scened_scene *scene = check_scene(lua);
    scened_shape form = {0};
    lua_getfield(lua, 1, "shape");
    const cJSON *given = push_parsed(lua, json_text_at(lua, lua_gettop(lua)));
    check_status(lua, query_shape_read(given, &form, &scene->error));
    double q[4] = {0, 0, 0, 1};
    if (lua_getfield(lua, 1, "rotation") != LUA_TNIL && read_numbers(lua, -1, q, 4) != 4)
        luaL_error(lua, "\"rotation\" must be a quat");
    form.rotation = (scened_quat){q[0], q[1], q[2], q[3]};
    return form;
}

// ---- The functions -----------------------------------------------------------------------------

static int push_hit(lua_State *lua, const scened_hit *hit) {
    if (!hit->node)
        return push_node(lua, SCENED_NO_NODE);
    lua_createtable(lua, 0, 4);
    push_node(lua, hit->node);
    lua_setfield(lua, -2, "node");
    set_vec3_field(lua, "point", hit->point);
    set_vec3_field(lua, "normal", hit->normal);
    set_number_field(lua, "distance", hit->distance);
    return 1;
}

static int raycast(lua_State *lua) {
    check_keys(lua, 1, (const char *const[]){"from", "to", FILTER_KEYS, NULL});
    scened_ray ray = read_ray(lua, "from", "to");
    scened_hit hit = {0};
    check_status(lua, scened_raycast(check_scene(lua), &ray, &hit));
    return push_hit(lua, &hit);
}

static int sweep(lua_State *lua) {
    check_keys(lua, 1, (const char *const[]){"shape", "rotation", "from", "to", FILTER_KEYS, NULL});
    scened_shape form = read_shape(lua);
    scened_ray ray = read_ray(lua, "from", "to");
    scened_hit hit = {0};
    check_status(lua, scened_sweep(check_scene(lua), &ray, &form, &hit));
    return push_hit(lua, &hit);
}

static int overlap(lua_State *lua) {
    check_keys(lua, 1, (const char *const[]){"shape", "rotation", "position", FILTER_KEYS, NULL});
    scened_shape form = read_shape(lua);
    scened_ray ray = read_ray(lua, "position", "position");
    scened_id_list *found = push_id_list(lua);
    check_status(lua, scened_overlap(check_scene(lua), &ray, &form, found));
    return push_nodes(lua, found);
}

const luaL_Reg query_functions[] = {
    {"raycast", raycast},
    {"sweep", sweep},
    {"overlap", overlap},
    {0},
};
