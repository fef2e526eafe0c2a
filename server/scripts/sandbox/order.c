// `pairs` and `next` in a fixed order. Lua's own follow addresses, which differ between runs.
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/tracking.h"

enum {
    FEW_KEYS = 32,
};

typedef enum key_class {
    CLASS_NUMBER,
    CLASS_STRING,
    CLASS_BOOLEAN,
    CLASS_NODE,
    CLASS_MADE, ///< Tables, functions and coroutines, oldest first.
    CLASS_OBJECT,
    CLASS_C_FUNCTION,
} key_class;

typedef struct rank {
    key_class class;
    bool is_float;
    union {
        lua_Integer whole;
        double number;
        size_t size;
    };
    const void *bytes;    ///< `size` of them, or NULL.
    lua_Integer position; ///< In the unsorted list.
} rank;

static rank rank_of(lua_State *lua, int index) {
    rank made = {.class = CLASS_MADE};
    const object *value = lua_touserdata(lua, index);
    if (lua_isinteger(lua, index)) {
        made = (rank){.class = CLASS_NUMBER, .whole = lua_tointeger(lua, index)};
    } else if (lua_type(lua, index) == LUA_TNUMBER) {
        made = (rank){.class = CLASS_NUMBER, .is_float = true, .number = lua_tonumber(lua, index)};
    } else if (lua_type(lua, index) == LUA_TSTRING) {
        made.class = CLASS_STRING;
        made.bytes = lua_tolstring(lua, index, &made.size);
    } else if (lua_isboolean(lua, index) || is_json_null(lua, index)) {
        made = (rank){.class = CLASS_BOOLEAN,
                      .whole = lua_isboolean(lua, index) ? lua_toboolean(lua, index) : 2};
    } else if (value) {
        made = (rank){.class = value->kind == FIXTURE_NODE ? CLASS_NODE : CLASS_OBJECT,
                      .whole =
                          (lua_Integer)(value->kind == FIXTURE_NODE ? value->bits : value->birth)};
    } else if (lua_iscfunction(lua, index)) {
        made = (rank){.class = CLASS_C_FUNCTION, .whole = (intptr_t)lua_topointer(lua, index)};
    } else {
        made.whole = (lua_Integer)budget_birth(lua, index);
    }
    return made;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_ranks(const void *left, const void *right) {
    const rank *a = left, *b = right;
    if (a->class != b->class)
        return COMPARE(a->class, b->class);
    if (a->class == CLASS_STRING) {
        int order = memcmp(a->bytes, b->bytes, a->size < b->size ? a->size : b->size);
        return order ? order : COMPARE(a->size, b->size);
    }
    if (!a->is_float && !b->is_float)
        return COMPARE(a->whole, b->whole);
    long double first = a->is_float ? (long double)a->number : (long double)a->whole;
    long double second = b->is_float ? (long double)b->number : (long double)b->whole;
    return COMPARE(first, second);
}

/// Replaces the list on top with a sorted one.
static void sort_keys(lua_State *lua, size_t count) {
    int list = lua_gettop(lua);
    rank few[FEW_KEYS];
    rank *ranks = count <= FEW_KEYS ? few : lua_newuserdatauv(lua, count * sizeof *ranks, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(lua, list, (lua_Integer)i + 1);
        ranks[i] = rank_of(lua, -1);
        ranks[i].position = (lua_Integer)i + 1;
        lua_pop(lua, 1);
    }
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    lua_createtable(lua, (int)count, 0);
    for (size_t i = 0; i < count; i++) {
        lua_rawgeti(lua, list, ranks[i].position);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    lua_replace(lua, list);
    lua_settop(lua, list);
}

lua_Integer push_sorted_keys(lua_State *lua, int table) {
    table_push_contents(lua, table);
    table = lua_gettop(lua);
    lua_createtable(lua, 4, 0);
    lua_Integer count = 0;
    bool is_sorted = true;
    rank last = {0};
    for (lua_pushnil(lua); lua_next(lua, table);) {
        lua_copy(lua, -2, -1);
        if (is_sorted) {
            rank next = rank_of(lua, -1);
            is_sorted = count == 0 || compare_ranks(&last, &next) < 0;
            last = next;
        }
        lua_rawseti(lua, -3, ++count);
    }
    if (!is_sorted)
        sort_keys(lua, (size_t)count);
    lua_replace(lua, table);
    return count;
}

/// Its upvalues are the table, its keys, and how many of them have been given.
static int step_through(lua_State *lua) {
    lua_Integer given = lua_tointeger(lua, lua_upvalueindex(3));
    table_push_contents(lua, lua_upvalueindex(1)); // A task may have waited since the last step.
    while (lua_rawgeti(lua, lua_upvalueindex(2), ++given) != LUA_TNIL) {
        lua_pushvalue(lua, -1);
        if (lua_rawget(lua, -3) != LUA_TNIL) {
            lua_pushinteger(lua, given);
            lua_replace(lua, lua_upvalueindex(3));
            return 2;
        }
        lua_pop(lua, 2);
    }
    return 1;
}

static int pairs(lua_State *lua) {
    luaL_checkany(lua, 1);
    if (table_get_metafield(lua, 1, "__pairs") != LUA_TNIL) {
        lua_pushvalue(lua, 1);
        lua_call(lua, 1, 3);
        return 3;
    }
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 1);
    push_sorted_keys(lua, 1);
    lua_pushinteger(lua, 0);
    lua_pushcclosure(lua, step_through, 3);
    return 1;
}

/// It has nowhere to keep a sorted list, so each call looks at every key.
static int next(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    budget_check(lua);
    lua_settop(lua, 2);
    table_unwrap(lua, 1);
    lua_pushnil(lua);
    bool is_first = lua_isnil(lua, 2);
    rank after = is_first ? (rank){0} : rank_of(lua, 2), best = {0};
    for (lua_pushnil(lua); lua_next(lua, 1); lua_pop(lua, 1)) {
        rank each = rank_of(lua, -2);
        if ((is_first || compare_ranks(&each, &after) > 0) &&
            (lua_isnil(lua, 3) || compare_ranks(&each, &best) < 0)) {
            best = each;
            lua_copy(lua, -2, 3);
        }
    }
    if (lua_isnil(lua, 3))
        return 1;
    lua_pushvalue(lua, 3);
    lua_rawget(lua, 1);
    return 2;
}

const luaL_Reg order_functions[] = {{"pairs", pairs}, {"next", next}, {0}};
