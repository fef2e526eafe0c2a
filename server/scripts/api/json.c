// Lua's values as JSON and back: for props, parameters, events, signals and commands.
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/tracking.h"

#include <unistr.h>

// ---- From JSON ---------------------------------------------------------------------------------

static void push_number(lua_State *lua, const cJSON *value) {
    int64_t whole = 0;
    if (json_to_int64(value, &whole))
        lua_pushinteger(lua, whole);
    else
        lua_pushnumber(lua, value->valuedouble);
}

void mark_as_list(lua_State *lua) {
    push_fixture(lua, FIXTURE_LIST);
    table_set_metatable(lua, -2);
}

bool is_marked_as_list(lua_State *lua, int index) {
    if (!table_get_metatable(lua, index))
        return false;
    push_fixture(lua, FIXTURE_LIST);
    bool is_list = lua_rawequal(lua, -1, -2);
    lua_pop(lua, 2);
    return is_list;
}

static void push_container(lua_State *lua, const cJSON *value) {
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    bool is_list = cJSON_IsArray(value);
    int count = cJSON_GetArraySize(value);
    lua_createtable(lua, is_list ? count : 0, is_list ? 0 : count);
    if (is_list)
        mark_as_list(lua);
    lua_Integer index = 0;
    for (const cJSON *item = value->child; item; item = item->next) {
        if (is_list && cJSON_IsNull(item))
            push_json_null(lua);
        else
            push_json(lua, item);
        if (is_list)
            lua_rawseti(lua, -2, ++index);
        else
            lua_setfield(lua, -2, item->string);
    }
}

int push_json(lua_State *lua, const cJSON *value) {
    if (!value || cJSON_IsNull(value))
        lua_pushnil(lua);
    else if (cJSON_IsBool(value))
        lua_pushboolean(lua, cJSON_IsTrue(value));
    else if (cJSON_IsNumber(value))
        push_number(lua, value);
    else if (cJSON_IsString(value))
        lua_pushstring(lua, value->valuestring);
    else
        push_container(lua, value);
    return 1;
}

static void delete_parsed(lua_State *lua, void *place) {
    (void)lua;
    cJSON_Delete(*(cJSON **)place);
}

cJSON *push_parsed(lua_State *lua, const char *text) {
    cJSON **place = push_cleanup(lua, sizeof(cJSON *), delete_parsed);
    scened_error error;
    if (json_parse(text, strlen(text), place, &error) != SCENED_OK)
        luaL_error(lua, "%s", error.message);
    return *place;
}

int push_json_text(lua_State *lua, const char *text) {
    lua_pushnil(lua);
    int result = lua_gettop(lua);
    if (text) {
        push_json(lua, push_parsed(lua, text));
        lua_replace(lua, result);
        lua_closeslot(lua, result + 1);
        lua_settop(lua, result);
    }
    return 1;
}

// ---- To JSON -----------------------------------------------------------------------------------

bool is_clean_text(const char *text, size_t size) {
    return strlen(text) == size && !u8_check((const uint8_t *)text, size);
}

const char *finish_text(lua_State *lua) {
    const char *text = buffer_text(&runtime_of(lua)->text);
    if (!text)
        luaL_error(lua, "out of memory");
    return text;
}

static void check_room(lua_State *lua, size_t extra) {
    size_t most = runtime_of(lua)->shared->options.max_line;
    if (runtime_of(lua)->text.size + extra > most)
        luaL_error(lua, "the value's JSON is larger than --max-line (%I bytes)", (lua_Integer)most);
}

static void write_float(lua_State *lua, buffer *out, double value) {
    if (!isfinite(value))
        luaL_error(lua, "JSON cannot hold a number that is not finite");
    json_write_double(out, value);
}

static void write_string(lua_State *lua, buffer *out, int index) {
    size_t size;
    const char *text = lua_tolstring(lua, index, &size);
    check_room(lua, size);
    if (!is_clean_text(text, size))
        luaL_error(lua, "JSON cannot hold a string that is not UTF-8, or has a NUL in it");
    json_write_string(out, text);
}

static void write_value(lua_State *lua, buffer *out, int index, int depth);

/// Whether the `count` sorted keys on top are 1 to `count`.
static bool is_list(lua_State *lua, int table, lua_Integer count) {
    int keys = lua_gettop(lua);
    bool holds = count > 0 || is_marked_as_list(lua, table);
    for (lua_Integer i = 1; i <= count && holds; i++, lua_pop(lua, 1))
        holds = lua_rawgeti(lua, keys, i) == LUA_TNUMBER && lua_tointeger(lua, -1) == i;
    lua_settop(lua, keys);
    return holds;
}

static void write_key(lua_State *lua, buffer *out) {
    if (lua_type(lua, -1) == LUA_TSTRING) {
        write_string(lua, out, -1);
    } else if (lua_isinteger(lua, -1)) {
        buffer_append_char(out, '"');
        json_write_int(out, lua_tointeger(lua, -1));
        buffer_append_char(out, '"');
    } else {
        luaL_error(lua, "JSON has no key for a %s: use strings or integers",
                   luaL_typename(lua, -1));
    }
    buffer_append_char(out, ':');
}

static void write_table(lua_State *lua, buffer *out, int table, int depth) {
    if (depth >= JSON_MAX_VALUE_DEPTH)
        luaL_error(lua, "tables nest more than %d deep, or one holds itself", JSON_MAX_VALUE_DEPTH);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    budget_check(lua);
    table_push_contents(lua, table);
    int contents = lua_gettop(lua);
    lua_Integer count = push_sorted_keys(lua, table);
    bool has_keys = !is_list(lua, table, count);
    buffer_append_char(out, has_keys ? '{' : '[');
    for (lua_Integer i = 1; i <= count; i++) {
        json_write_separator(out);
        lua_rawgeti(lua, -1, i);
        if (has_keys)
            write_key(lua, out);
        lua_rawget(lua, contents);
        write_value(lua, out, -1, depth + 1);
        lua_pop(lua, 1);
    }
    lua_pop(lua, 2);
    buffer_append_char(out, has_keys ? '}' : ']');
}

static void write_value(lua_State *lua, buffer *out, int index, int depth) {
    check_room(lua, 0);
    const object *given = lua_touserdata(lua, index);
    if (lua_isnoneornil(lua, index) || is_json_null(lua, index)) {
        buffer_append_text(out, "null");
    } else if (lua_isboolean(lua, index)) {
        json_write_bool(out, lua_toboolean(lua, index));
    } else if (lua_isinteger(lua, index)) {
        json_write_int(out, lua_tointeger(lua, index));
    } else if (lua_type(lua, index) == LUA_TNUMBER) {
        write_float(lua, out, lua_tonumber(lua, index));
    } else if (lua_type(lua, index) == LUA_TSTRING) {
        write_string(lua, out, index);
    } else if (lua_istable(lua, index)) {
        write_table(lua, out, lua_absindex(lua, index), depth);
    } else if (given && given->kind == FIXTURE_NODE) {
        json_write_int(out, (int64_t)given->bits);
    } else if (given && number_count(given)) {
        for (int i = 0; i < number_count(given); i++) {
            buffer_append_char(out, i ? ',' : '[');
            write_float(lua, out, given->numbers[i]);
        }
        buffer_append_char(out, ']');
    } else {
        luaL_error(lua, "JSON cannot hold a %s", given ? "rng" : luaL_typename(lua, index));
    }
}

const char *json_text_at(lua_State *lua, int index) {
    buffer *out = &runtime_of(lua)->text;
    buffer_reset(out);
    write_value(lua, out, index, 0);
    return finish_text(lua);
}

// ---- The library -------------------------------------------------------------------------------

static int encode(lua_State *lua) {
    lua_pushstring(lua, json_text_at(lua, 1));
    return 1;
}

static int decode(lua_State *lua) {
    const char *text = check_text(lua, 1);
    luaL_argcheck(lua, lua_rawlen(lua, 1) <= runtime_of(lua)->shared->options.max_line, 1,
                  "the text is longer than --max-line");
    return push_json_text(lua, text);
}

static int list(lua_State *lua) {
    if (lua_isnone(lua, 1))
        lua_newtable(lua);
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 1);
    mark_as_list(lua);
    return 1;
}

void json_open(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"encode", encode}, {"decode", decode}, {"list", list}, {0}};
    lua_newtable(lua);
    lua_pushliteral(lua, "list");
    lua_setfield(lua, -2, "__metatable");
    store_ref(lua, &runtime_of(lua)->fixtures[FIXTURE_LIST]);
    luaL_newlib(lua, functions);
    push_json_null(lua);
    lua_setfield(lua, -2, "null");
    lua_setfield(lua, -2, "json");
}
