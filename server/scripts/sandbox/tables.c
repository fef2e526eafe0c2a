// The table functions whose loops have no bound in memory, with a look at the budget as they go.
// Lua's own sort also picks pivots by the time of day. This one is stable.
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/tracking.h"

enum {
    STEPS_PER_CHECK = 1024,
};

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
