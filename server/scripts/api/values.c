// Objects, and the reading of arguments.
#include "protocol/suggest.h"
#include "protocol/value_type.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

static const char *const component_names[] = {"x", "y", "z", "w"};

// ---- Objects -----------------------------------------------------------------------------------

object *push_object(lua_State *lua, fixture kind) {
    object *made = lua_newuserdatauv(lua, sizeof *made, 0);
    *made = (object){.kind = kind, .birth = (uint32_t)runtime_of(lua)->limits.blocks_made};
    push_fixture(lua, kind);
    lua_setmetatable(lua, -2);
    return made;
}

void object_will_change(lua_State *lua, object *self) {
    if (self->number && !self->is_noted) {
        tracking_note_whole(lua, 1);
        self->is_noted = true;
    }
}

void define_kind(lua_State *lua, fixture kind, const char *name, const luaL_Reg *metamethods) {
    lua_newtable(lua);
    lua_pushvalue(lua, -2);
    lua_setfield(lua, -2, "__index");
    lua_insert(lua, -2);
    luaL_setfuncs(lua, metamethods, 1);
    lua_pushstring(lua, name);
    lua_setfield(lua, -2, "__name");
    lua_pushstring(lua, name);
    lua_setfield(lua, -2, "__metatable");
    store_ref(lua, &runtime_of(lua)->fixtures[kind]);
}

void define_constructor(lua_State *lua, const char *name, lua_CFunction construct,
                        const luaL_Reg *functions) {
    lua_newtable(lua);
    luaL_setfuncs(lua, functions, 0);
    lua_newtable(lua);
    lua_pushcfunction(lua, construct);
    lua_setfield(lua, -2, "__call");
    lua_pushstring(lua, name);
    lua_setfield(lua, -2, "__metatable");
    lua_setmetatable(lua, -2);
    lua_setfield(lua, -2, name);
}

static object *check_numbers(lua_State *lua) {
    object *self = lua_touserdata(lua, 1);
    luaL_argexpected(lua, self && number_count(self), 1, "vec3 or quat");
    return self;
}

/// The component that the key at index 2 names, or NULL.
static double *find_component(lua_State *lua, object *self) {
    size_t size = 0;
    const char *key = lua_type(lua, 2) == LUA_TSTRING ? lua_tolstring(lua, 2, &size) : NULL;
    for (int i = 0; size == 1 && i < number_count(self); i++)
        if (*key == *component_names[i])
            return &self->numbers[i];
    return NULL;
}

int numbers_index(lua_State *lua) {
    const double *component = find_component(lua, check_numbers(lua));
    if (component)
        lua_pushnumber(lua, *component);
    else
        lua_rawget(lua, lua_upvalueindex(1));
    return 1;
}

int numbers_assign(lua_State *lua) {
    object *self = check_numbers(lua);
    double *component = find_component(lua, self);
    if (!component)
        return luaL_error(lua, "\"%s\" is not one of its components", luaL_tolstring(lua, 2, NULL));
    object_will_change(lua, self);
    *component = luaL_checknumber(lua, 3);
    return 0;
}

int numbers_equal(lua_State *lua) {
    const object *a = check_numbers(lua), *b = object_at(lua, 2, a->kind);
    lua_pushboolean(lua, b && quat_equal(a->quat, b->quat)); // A vec3's fourth number is 0.
    return 1;
}

int numbers_to_string(lua_State *lua) {
    const object *self = check_numbers(lua);
    const double *n = self->numbers;
    if (self->kind == FIXTURE_VEC3)
        lua_pushfstring(lua, "vec3(%f, %f, %f)", n[0], n[1], n[2]);
    else
        lua_pushfstring(lua, "quat(%f, %f, %f, %f)", n[0], n[1], n[2], n[3]);
    return 1;
}

int numbers_unpack(lua_State *lua) {
    const object *self = check_numbers(lua);
    for (int i = 0; i < number_count(self); i++)
        lua_pushnumber(lua, self->numbers[i]);
    return number_count(self);
}

int numbers_clone(lua_State *lua) {
    const object *self = check_numbers(lua);
    push_object(lua, self->kind)->quat = self->quat;
    return 1;
}

// ---- Results -----------------------------------------------------------------------------------

int push_vec3(lua_State *lua, scened_vec3 value) {
    push_object(lua, FIXTURE_VEC3)->quat = (scened_quat){value.x, value.y, value.z, 0};
    return 1;
}

int push_quat(lua_State *lua, scened_quat value) {
    push_object(lua, FIXTURE_QUAT)->quat = value;
    return 1;
}

int push_numbers(lua_State *lua, const double *numbers, int count) {
    lua_createtable(lua, count, 0);
    for (int i = 0; i < count; i++) {
        lua_pushnumber(lua, numbers[i]);
        lua_rawseti(lua, -2, i + 1);
    }
    return 1;
}

void set_vec3_field(lua_State *lua, const char *key, scened_vec3 value) {
    push_vec3(lua, value);
    lua_setfield(lua, -2, key);
}

void set_number_field(lua_State *lua, const char *key, double value) {
    lua_pushnumber(lua, value);
    lua_setfield(lua, -2, key);
}

void set_bool_field(lua_State *lua, const char *key, bool value) {
    lua_pushboolean(lua, value);
    lua_setfield(lua, -2, key);
}

// ---- Arguments ---------------------------------------------------------------------------------

int read_numbers(lua_State *lua, int index, double *numbers, int most) {
    const object *given = lua_touserdata(lua, index);
    if (given && number_count(given) && number_count(given) <= most) {
        memcpy(numbers, given->numbers, (size_t)number_count(given) * sizeof *numbers);
        return number_count(given);
    }
    if (!lua_istable(lua, index))
        return -1;
    size_t length = table_length(lua, index);
    if (length > (size_t)most)
        return -1;
    for (int count = 0; count < most; count++) {
        int kind = length > 0 || count >= 4 ? table_get_at(lua, index, count + 1)
                                            : lua_getfield(lua, index, component_names[count]);
        if (kind == LUA_TNUMBER)
            numbers[count] = lua_tonumber(lua, -1);
        lua_pop(lua, 1);
        if (kind != LUA_TNUMBER)
            return kind == LUA_TNIL ? count : -1;
    }
    return most;
}

static void take_numbers(lua_State *lua, int *index, double *numbers, int least, int most,
                         const char *expected) {
    if (lua_type(lua, *index) != LUA_TNUMBER) {
        luaL_argexpected(lua, read_numbers(lua, *index, numbers, most) >= least, *index, expected);
        ++*index;
        return;
    }
    for (int i = 0; i < least || (i < most && lua_type(lua, *index) == LUA_TNUMBER); i++)
        numbers[i] = luaL_checknumber(lua, (*index)++);
}

scened_vec3 take_vec3(lua_State *lua, int *index, double z) {
    double numbers[3] = {0, 0, z};
    take_numbers(lua, index, numbers, 2, 3, "vec3");
    return vec3_from_doubles(numbers);
}

scened_vec3 take_axis(lua_State *lua, int *index) {
    if (lua_type(lua, *index) != LUA_TSTRING)
        return take_vec3(lua, index, 0);
    int axis = luaL_checkoption(lua, (*index)++, NULL, (const char *const[]){"x", "y", "z", NULL});
    return (scened_vec3){axis == 0, axis == 1, axis == 2};
}

scened_quat take_quat(lua_State *lua, int *index) {
    double numbers[4] = {0};
    take_numbers(lua, index, numbers, 4, 4, "quat");
    return (scened_quat){numbers[0], numbers[1], numbers[2], numbers[3]};
}

const char *check_text(lua_State *lua, int index) {
    size_t size;
    const char *text = luaL_checklstring(lua, index, &size);
    luaL_argcheck(lua, strlen(text) == size, index, "the text has a NUL in it");
    return text;
}

void check_keys(lua_State *lua, int index, const char *const *known) {
    luaL_checktype(lua, index, LUA_TTABLE);
    table_push_contents(lua, index);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        luaL_argcheck(lua, lua_type(lua, -2) == LUA_TSTRING, index, "its fields must have names");
        suggestion guess = {.typed = lua_tostring(lua, -2)};
        if (choice_index(known, guess.typed) >= 0)
            continue;
        for (const char *const *each = known; *each; each++)
            suggestion_consider(&guess, *each);
        scened_error error;
        suggestion_fail(&guess, &error, SCENED_INVALID_ARGUMENT, "field", "see docs/scripts.md");
        luaL_error(lua, "%s", error.message);
    }
    lua_pop(lua, 1);
}
