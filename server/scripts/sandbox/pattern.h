// Lua's patterns, matched within the budget. Lua's own matcher can backtrack for years, on text
// that a player has sent, and nothing can interrupt it.
#ifndef SERVER_SCRIPTS_SANDBOX_PATTERN_H
#define SERVER_SCRIPTS_SANDBOX_PATTERN_H

#include <lua.h>
#include <stdbool.h>

enum {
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

/// The end of a match that starts at `at`, or NULL. A malformed pattern raises an error.
const char *pattern_match(matcher *self, const char *at);

#endif
