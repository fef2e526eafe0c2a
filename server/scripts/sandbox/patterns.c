// string.find, match, gmatch and gsub, within the budget.
//
// Lua's own matcher can backtrack for years, on text that a player has sent, and nothing can
// interrupt it. This one backtracks in the same way, but counts its steps and looks at the budget.
#include "server/scripts/sandbox/sandbox.h"

enum {
    MAX_PATTERN_DEPTH = 200,
    STEPS_PER_CHECK = 1 << 14,
    MAX_CAPTURES = 32,
};

typedef struct capture {
    const char *start, *end; ///< `end` is NULL while it is open.
    bool is_position;
} capture;

/// Set the first five fields, and zero the rest. Both texts are Lua's, so a NUL follows them.
typedef struct matcher {
    lua_State *lua;
    const char *text, *text_end;
    const char *pattern, *pattern_end; ///< Without a leading '^'.
    size_t steps;
    int depth, capture_count;
    capture captures[MAX_CAPTURES];
} matcher;

static void spend(matcher *self, size_t steps) {
    if ((self->steps += steps) < STEPS_PER_CHECK)
        return;
    self->steps = 0;
    budget_check(self->lua);
}

// ---- Single characters -------------------------------------------------------------------------

static bool is_between(char c, char low, char high) {
    return (uint8_t)c >= (uint8_t)low && (uint8_t)c <= (uint8_t)high;
}

/// Whether `c` is what '%' and `name` stand for. Classes are ASCII, whatever the locale.
static bool fits_escape(char c, char name) {
    bool is_negated = is_between(name, 'A', 'Z');
    bool is_digit = is_between(c, '0', '9'), is_graphic = is_between(c, '!', '~');
    bool is_letter = is_between((char)(c | ' '), 'a', 'z');
    switch (is_negated ? name | ' ' : name) {
    case 'a':
        return is_letter != is_negated;
    case 'c':
        return (is_between(c, 0, 31) || c == 127) != is_negated;
    case 'd':
        return is_digit != is_negated;
    case 'g':
        return is_graphic != is_negated;
    case 'l':
        return is_between(c, 'a', 'z') != is_negated;
    case 'p':
        return (is_graphic && !is_letter && !is_digit) != is_negated;
    case 's':
        return (c == ' ' || is_between(c, '\t', '\r')) != is_negated;
    case 'u':
        return is_between(c, 'A', 'Z') != is_negated;
    case 'w':
        return (is_letter || is_digit) != is_negated;
    case 'x':
        return (is_digit || is_between((char)(c | ' '), 'a', 'f')) != is_negated;
    default:
        return c == name;
    }
}

/// One character's worth of pattern: a literal, '.', an escape or a set.
typedef struct unit {
    const char *start, *end;
} unit;

static unit read_unit(matcher *self, const char *start) {
    const char *at = start + 1;
    if (*start == '%' && at++ == self->pattern_end)
        luaL_error(self->lua, "malformed pattern (ends with '%%')");
    if (*start != '[')
        return (unit){start, at};
    at += *at == '^';
    // The first member may be a ']'.
    for (const char *first = at; at < self->pattern_end && (at == first || *at != ']');)
        at += *at == '%' ? 2 : 1;
    if (at >= self->pattern_end)
        luaL_error(self->lua, "malformed pattern (missing ']')");
    spend(self, (size_t)(at - start));
    return (unit){start, at + 1};
}

static bool fits_set(char c, unit set) {
    bool is_negated = set.start[1] == '^', is_member = false;
    for (const char *at = set.start + 1 + is_negated, *end = set.end - 1; at < end && !is_member;) {
        bool is_escape = *at == '%', is_range = !is_escape && at + 2 < end && at[1] == '-';
        is_member = is_escape ? fits_escape(c, at[1]) : is_between(c, at[0], at[is_range ? 2 : 0]);
        at += is_escape ? 2 : is_range ? 3 : 1;
    }
    return is_member != is_negated;
}

static bool fits(matcher *self, const char *at, unit wanted) {
    spend(self, (size_t)(wanted.end - wanted.start));
    if (at == self->text_end)
        return false;
    switch (*wanted.start) {
    case '.':
        return true;
    case '%':
        return fits_escape(*at, wanted.start[1]);
    case '[':
        return fits_set(*at, wanted);
    default:
        return *at == *wanted.start;
    }
}

// ---- Items that never backtrack. Each gives where the text goes on, or NULL. -------------------

static const char *match_balanced(matcher *self, const char *at, const char *pair) {
    if (self->pattern_end - pair < 2)
        luaL_error(self->lua, "malformed pattern (missing arguments to '%%b')");
    if (at == self->text_end || *at != pair[0])
        return NULL;
    for (size_t open = 1; ++at < self->text_end; spend(self, 1)) {
        if (*at != pair[1])
            open += *at == pair[0];
        else if (--open == 0)
            return at + 1;
    }
    return NULL;
}

static const char *match_frontier(const matcher *self, const char *at, unit set) {
    const char *before = at == self->text ? "" : at - 1;
    return !fits_set(*before, set) && fits_set(*at, set) ? at : NULL;
}

static const char *match_again(matcher *self, const char *at, int number) {
    if (number < 1 || number > self->capture_count || !self->captures[number - 1].end) {
        luaL_error(self->lua, "invalid capture index %%%d in pattern", number);
        return NULL;
    }
    const capture *earlier = &self->captures[number - 1];
    size_t size = (size_t)(earlier->end - earlier->start);
    spend(self, size);
    bool is_same = !earlier->is_position && (size_t)(self->text_end - at) >= size &&
                   memcmp(at, earlier->start, size) == 0;
    return is_same ? at + size : NULL;
}

/// For "%b", "%f" and "%1". Moves `*pattern` past the item.
static const char *match_special(matcher *self, const char *at, const char **pattern) {
    char name = (*pattern)[1];
    const char *rest = *pattern += 2;
    if (name == 'b') {
        at = match_balanced(self, at, rest);
        *pattern += 2;
        return at;
    }
    if (name != 'f')
        return match_again(self, at, name - '0');
    if (*rest != '[')
        luaL_error(self->lua, "missing '[' after '%%f' in pattern");
    unit set = read_unit(self, rest);
    *pattern = set.end;
    return match_frontier(self, at, set);
}

// ---- Items that do. Each matches the whole rest of the pattern. --------------------------------

static const char *match_from(matcher *self, const char *at, const char *pattern);

static const char *open_capture(matcher *self, const char *at, const char *rest) {
    if (self->capture_count == MAX_CAPTURES)
        luaL_error(self->lua, "too many captures");
    bool is_position = *rest == ')';
    self->captures[self->capture_count++] = (capture){at, is_position ? at : NULL, is_position};
    const char *end = match_from(self, at, rest + is_position);
    self->capture_count -= !end;
    return end;
}

static const char *close_capture(matcher *self, const char *at, const char *rest) {
    for (int i = self->capture_count; i-- > 0;) {
        if (self->captures[i].end)
            continue;
        self->captures[i].end = at;
        const char *end = match_from(self, at, rest);
        if (!end)
            self->captures[i].end = NULL;
        return end;
    }
    luaL_error(self->lua, "invalid pattern capture");
    return NULL;
}

/// For a unit that fits at `at`, with one of "*+?-" after it.
static const char *match_repeats(matcher *self, const char *at, unit repeated) {
    char kind = *repeated.end;
    const char *rest = repeated.end + 1, *end;
    if (kind == '-') {
        while (!(end = match_from(self, at, rest)) && fits(self, at, repeated))
            at++;
        return end;
    }
    const char *least = at + (kind == '+');
    for (at++; kind != '?' && fits(self, at, repeated);)
        at++;
    while (!(end = match_from(self, at, rest)) && at > least)
        at--;
    return end;
}

static const char *match_items(matcher *self, const char *at, const char *pattern) {
    while (at && pattern < self->pattern_end) {
        if (*pattern == '(')
            return open_capture(self, at, pattern + 1);
        if (*pattern == ')')
            return close_capture(self, at, pattern + 1);
        if (*pattern == '$' && pattern + 1 == self->pattern_end)
            return at == self->text_end ? at : NULL;
        if (*pattern == '%' &&
            (pattern[1] == 'b' || pattern[1] == 'f' || is_between(pattern[1], '0', '9'))) {
            at = match_special(self, at, &pattern);
            continue;
        }
        unit next = read_unit(self, pattern);
        bool is_there = fits(self, at, next), repeats = *next.end && strchr("*+?-", *next.end);
        if (is_there && repeats)
            return match_repeats(self, at, next);
        if (!is_there && (!repeats || *next.end == '+'))
            return NULL;
        at += is_there;
        pattern = next.end + repeats;
    }
    return at;
}

static const char *match_from(matcher *self, const char *at, const char *pattern) {
    if (++self->depth > MAX_PATTERN_DEPTH)
        luaL_error(self->lua, "pattern too complex");
    spend(self, 1);
    const char *end = match_items(self, at, pattern);
    self->depth--;
    return end;
}

/// The end of a match that starts at `at`, or NULL. A malformed pattern raises an error.
static const char *pattern_match(matcher *self, const char *at) {
    self->depth = self->capture_count = 0;
    return match_from(self, at, self->pattern);
}

// ---- The functions ------------------------------------------------------------------------------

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
