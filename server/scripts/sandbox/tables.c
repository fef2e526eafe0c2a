// What takes the place of Lua's own functions on tables, for two reasons.
//
// A run must repeat, but Lua's `pairs` and `next` follow addresses, and its sort picks pivots by
// the time of day. Here keys have a fixed order, and the sort is stable. And a loop in C is one
// instruction to the budget's hook, so those with no bound in memory look at the budget themselves.
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/tracking.h"

enum {
    FEW_KEYS = 32,
    STEPS_PER_CHECK = 1024,
};

// ---- The order of keys --------------------------------------------------------------------------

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
        if (entry_push(lua, -2, -1) != LUA_TNIL) {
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
    entry_push(lua, 1, 3);
    return 2;
}

const luaL_Reg order_functions[] = {{"pairs", pairs}, {"next", next}, {0}};

// ---- The library `table` ------------------------------------------------------------------------

static void keep_pace(lua_State *lua, lua_Integer step) {
    if (step % STEPS_PER_CHECK == STEPS_PER_CHECK - 1)
        budget_check(lua);
}

/// Leaves room to count past the end without overflow.
static lua_Integer check_length(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_Integer length = luaL_len(lua, 1);
    luaL_argcheck(lua, length >= 0 && length < INT_MAX, 1, "the list is too long");
    return length;
}

/// The ranges may overlap.
static void copy_range(lua_State *lua, int origin, lua_Integer from, int target, lua_Integer to,
                       lua_Integer count) {
    bool goes_backwards = to > from && lua_rawequal(lua, origin, target);
    if (count <= 0)
        return;
    table_push_for_writing(lua, target, to, to + (count - 1));
    for (lua_Integer step = 0; step < count; step++) {
        lua_Integer offset = goes_backwards ? count - 1 - step : step;
        lua_geti(lua, origin, from + offset);
        lua_seti(lua, -2, to + offset);
        keep_pace(lua, step);
    }
    lua_pop(lua, 1);
}

static int insert(lua_State *lua) {
    lua_Integer end = check_length(lua) + 1, position = end;
    if (lua_gettop(lua) == 3) {
        position = luaL_checkinteger(lua, 2);
        luaL_argcheck(lua, position >= 1 && position <= end, 2, "position out of bounds");
        copy_range(lua, 1, position, 1, position + 1, end - position);
    } else if (lua_gettop(lua) != 2) {
        return luaL_error(lua, "wrong number of arguments to 'insert'");
    }
    lua_seti(lua, 1, position);
    return 0;
}

static int take_out(lua_State *lua) {
    lua_Integer length = check_length(lua), position = luaL_optinteger(lua, 2, length);
    luaL_argcheck(lua, position == length || (position >= 1 && position <= length + 1), 2,
                  "position out of bounds");
    lua_geti(lua, 1, position);
    copy_range(lua, 1, position + 1, 1, position, length - position);
    lua_pushnil(lua);
    lua_seti(lua, 1, position > length ? position : length);
    return 1;
}

static int move(lua_State *lua) {
    lua_Integer from = luaL_checkinteger(lua, 2), last = luaL_checkinteger(lua, 3);
    lua_Integer to = luaL_checkinteger(lua, 4), span, end;
    int target = lua_isnoneornil(lua, 5) ? 1 : 5;
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checktype(lua, target, LUA_TTABLE);
    if (last >= from) {
        luaL_argcheck(lua, !__builtin_sub_overflow(last, from, &span) && span < LUA_MAXINTEGER, 3,
                      "too many elements to move");
        luaL_argcheck(lua, !__builtin_add_overflow(to, span, &end), 4, "destination wrap around");
        copy_range(lua, 1, from, target, to, span + 1);
    }
    lua_pushvalue(lua, target);
    return 1;
}

static int concat(lua_State *lua) {
    lua_Integer last = check_length(lua);
    size_t separator_size;
    const char *separator = luaL_optlstring(lua, 2, "", &separator_size);
    lua_Integer first = luaL_optinteger(lua, 3, 1);
    last = luaL_optinteger(lua, 4, last);
    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    for (lua_Integer i = first; i <= last; i++) {
        lua_geti(lua, 1, i);
        if (!lua_isstring(lua, -1))
            return luaL_error(lua, "invalid value (%s) at index %I in table for 'concat'",
                              luaL_typename(lua, -1), i);
        luaL_addvalue(&out);
        if (i == last)
            break;
        luaL_addlstring(&out, separator, separator_size);
        keep_pace(lua, i & INT_MAX);
    }
    luaL_pushresult(&out);
    return 1;
}

/// Whether the value on top comes before the one below it.
static bool is_top_first(lua_State *lua) {
    if (lua_isnil(lua, 2))
        return lua_compare(lua, -1, -2, LUA_OPLT);
    lua_pushvalue(lua, 2);
    lua_pushvalue(lua, -2);
    lua_pushvalue(lua, -4);
    lua_call(lua, 2, 1);
    bool is_first = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    return is_first;
}

/// Merges two runs of the list at index 3 into the one at index 4.
static void merge(lua_State *lua, lua_Integer start, lua_Integer middle, lua_Integer end) {
    for (lua_Integer left = start, right = middle, at = start; at < end; at++) {
        lua_rawgeti(lua, 3, left);
        lua_rawgeti(lua, 3, right);
        if (left == middle || (right < end && is_top_first(lua))) {
            right++;
        } else {
            lua_copy(lua, -2, -1);
            left++;
        }
        lua_rawseti(lua, 4, at);
        lua_pop(lua, 1);
        keep_pace(lua, at);
    }
}

static int sort(lua_State *lua) {
    lua_Integer count = check_length(lua), end = count + 1;
    if (!lua_isnoneornil(lua, 2))
        luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_settop(lua, 2);
    lua_createtable(lua, (int)count, 0);
    lua_createtable(lua, (int)count, 0);
    copy_range(lua, 1, 1, 3, 1, count);
    for (lua_Integer width = 1; width < count; width *= 2) {
        for (lua_Integer start = 1; start < end; start += 2 * width)
            merge(lua, start, start + width < end ? start + width : end,
                  start + 2 * width < end ? start + 2 * width : end);
        lua_insert(lua, 3);
    }
    copy_range(lua, 3, 1, 1, 1, count);
    return 0;
}

const luaL_Reg table_functions[] = {
    {"insert", insert}, {"remove", take_out}, {"move", move},
    {"concat", concat}, {"sort", sort},       {0},
};
