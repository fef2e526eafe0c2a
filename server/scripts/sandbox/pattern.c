#include "server/scripts/sandbox/pattern.h"

#include "server/scripts/runtime.h"

enum {
    MAX_PATTERN_DEPTH = 200,
    STEPS_PER_CHECK = 1 << 14,
};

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

const char *pattern_match(matcher *self, const char *at) {
    self->depth = self->capture_count = 0;
    return match_from(self, at, self->pattern);
}
