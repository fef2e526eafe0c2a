// string.find, match, gmatch and gsub, on the matcher of pattern.h.
#include "server/scripts/sandbox/pattern.h"
#include "server/scripts/sandbox/sandbox.h"

/// Takes the text and the pattern from two places on the stack.
static void open_matcher(matcher *self, lua_State *lua, int text, int pattern) {
    size_t text_size, pattern_size;
    self->lua = lua;
    self->text = luaL_checklstring(lua, text, &text_size);
    self->text_end = self->text + text_size;
    self->pattern = luaL_checklstring(lua, pattern, &pattern_size);
    self->pattern_end = self->pattern + pattern_size;
    self->steps = 0;
}

static bool take_anchor(matcher *self) {
    bool is_anchored = *self->pattern == '^';
    self->pattern += is_anchored;
    return is_anchored;
}

/// The offset that argument 3 asks to start at. It may lie past the end.
static lua_Integer start_offset(const matcher *self) {
    lua_Integer position = luaL_optinteger(self->lua, 3, 1), size = self->text_end - self->text;
    if (position >= 0)
        return position - (position > 0);
    return position < -size ? 0 : size + position;
}

/// Without captures, the first is the whole match.
static void push_capture(const matcher *self, int index, capture whole) {
    if (index >= self->capture_count && index > 0)
        luaL_error(self->lua, "invalid capture index %%%d in replacement string", index + 1);
    capture found = index < self->capture_count ? self->captures[index] : whole;
    if (!found.end)
        luaL_error(self->lua, "unfinished capture");
    else if (found.is_position)
        lua_pushinteger(self->lua, found.start - self->text + 1);
    else
        lua_pushlstring(self->lua, found.start, (size_t)(found.end - found.start));
}

static int push_captures(const matcher *self, capture whole, int least) {
    int count = self->capture_count > least ? self->capture_count : least;
    luaL_checkstack(self->lua, count, "too many captures");
    for (int i = 0; i < count; i++)
        push_capture(self, i, whole);
    return count;
}

/// The first match from `offset` on that does not end at `last_end`. Its end is NULL if none does.
static capture search(matcher *self, lua_Integer offset, bool is_anchored, const char *last_end) {
    for (; offset <= self->text_end - self->text; offset++) {
        const char *end = pattern_match(self, self->text + offset);
        if (end && end != last_end)
            return (capture){self->text + offset, end, false};
        if (is_anchored)
            break;
    }
    return (capture){0};
}

static bool is_plain(const matcher *self) {
    for (const char *at = self->pattern; at < self->pattern_end; at++)
        if (*at && strchr("^$*+?.([%-", *at))
            return false;
    return true;
}

static capture search_plainly(matcher *self, lua_Integer offset) {
    self->capture_count = 0;
    budget_check(self->lua);
    lua_Integer left = self->text_end - self->text - offset;
    size_t size = (size_t)(self->pattern_end - self->pattern);
    const char *start =
        left < 0 ? NULL : memmem(self->text + offset, (size_t)left, self->pattern, size);
    return (capture){start, start ? start + size : NULL, false};
}

static int find(lua_State *lua) {
    matcher self;
    open_matcher(&self, lua, 1, 2);
    lua_Integer offset = start_offset(&self);
    capture found = lua_toboolean(lua, 4) || is_plain(&self)
                        ? search_plainly(&self, offset)
                        : search(&self, offset, take_anchor(&self), NULL);
    if (!found.end) {
        luaL_pushfail(lua);
        return 1;
    }
    lua_pushinteger(lua, found.start - self.text + 1);
    lua_pushinteger(lua, found.end - self.text);
    return 2 + push_captures(&self, found, 0);
}

static int match(lua_State *lua) {
    matcher self;
    open_matcher(&self, lua, 1, 2);
    capture found = search(&self, start_offset(&self), take_anchor(&self), NULL);
    if (found.end)
        return push_captures(&self, found, 1);
    luaL_pushfail(lua);
    return 1;
}

/// Its upvalues are the text, the pattern, the offset to go on from, and whether a match ended
/// there.
static int next_match(lua_State *lua) {
    matcher self;
    open_matcher(&self, lua, lua_upvalueindex(1), lua_upvalueindex(2));
    lua_Integer offset = lua_tointeger(lua, lua_upvalueindex(3));
    capture found = search(&self, offset, false,
                           lua_toboolean(lua, lua_upvalueindex(4)) ? self.text + offset : NULL);
    if (!found.end)
        return 0;
    lua_pushinteger(lua, found.end - self.text);
    lua_replace(lua, lua_upvalueindex(3));
    lua_pushboolean(lua, true);
    lua_replace(lua, lua_upvalueindex(4));
    return push_captures(&self, found, 1);
}

static int match_each(lua_State *lua) {
    matcher self;
    open_matcher(&self, lua, 1, 2);
    lua_Integer offset = start_offset(&self);
    lua_settop(lua, 2);
    lua_pushinteger(lua, offset);
    lua_pushboolean(lua, false);
    lua_pushcclosure(lua, next_match, 4);
    return 1;
}

static void add_range(luaL_Buffer *out, const char *start, const char *end) {
    luaL_addlstring(out, start, (size_t)(end - start));
}

static void add_template(const matcher *self, luaL_Buffer *out, capture found) {
    size_t size;
    const char *at = lua_tolstring(self->lua, 3, &size), *end = at + size;
    for (const char *mark; (mark = memchr(at, '%', (size_t)(end - at))); at = mark + 2) {
        add_range(out, at, mark);
        if (mark[1] == '%') {
            luaL_addchar(out, '%');
        } else if (mark[1] == '0') {
            add_range(out, found.start, found.end);
        } else if (mark[1] >= '1' && mark[1] <= '9') {
            push_capture(self, mark[1] - '1', found);
            luaL_addvalue(out);
        } else {
            luaL_error(self->lua, "invalid use of '%%' in replacement string");
        }
    }
    add_range(out, at, end);
}

static void add_looked_up(const matcher *self, luaL_Buffer *out, capture found) {
    lua_State *lua = self->lua;
    if (lua_istable(lua, 3)) {
        push_capture(self, 0, found);
        lua_gettable(lua, 3);
    } else {
        lua_pushvalue(lua, 3);
        lua_call(lua, push_captures(self, found, 1), 1);
    }
    if (lua_isstring(lua, -1)) {
        luaL_addvalue(out);
        return;
    }
    if (lua_toboolean(lua, -1))
        luaL_error(lua, "invalid replacement value (a %s)", luaL_typename(lua, -1));
    lua_pop(lua, 1);
    add_range(out, found.start, found.end);
}

static int substitute(lua_State *lua) {
    matcher self;
    open_matcher(&self, lua, 1, 2);
    luaL_argexpected(lua, lua_isstring(lua, 3) || lua_istable(lua, 3) || lua_isfunction(lua, 3), 3,
                     "string/function/table");
    lua_Integer most = luaL_optinteger(lua, 4, LUA_MAXINTEGER), count = 0;
    bool is_anchored = take_anchor(&self);
    luaL_Buffer out;
    luaL_buffinit(lua, &out);
    const char *done = self.text;
    for (; count < most && !(is_anchored && count); count++) {
        capture found = search(&self, done - self.text, is_anchored, count ? done : NULL);
        if (!found.end)
            break;
        add_range(&out, done, found.start);
        (lua_isstring(lua, 3) ? add_template : add_looked_up)(&self, &out, found);
        budget_check(lua);
        done = found.end;
    }
    add_range(&out, done, self.text_end);
    luaL_pushresult(&out);
    lua_pushinteger(lua, count);
    return 2;
}

const luaL_Reg pattern_functions[] = {
    {"find", find}, {"match", match}, {"gmatch", match_each}, {"gsub", substitute}, {0},
};
