// The globals `log` and `print`, which show any values as one line.
//
// A table is shown much as it would be written, with its keys in the order of `pairs`. The line has
// a fixed size, and the walk ends once that is full, so a large table costs little more than a
// small one. Control characters never reach the log: format_line() replaces those that are left
// here.
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/tracking.h"

#include <stdio.h>

enum {
    MAX_LINE = 1000,
    MAX_DEPTH = 8,
    /// Sorting more keys could take a script over its budget, for the few that fit in a line.
    MAX_SORTED_KEYS = 10000,
};

#define ELLIPSIS "..."

typedef struct printer {
    lua_State *lua;
    char line[MAX_LINE + 1];
    size_t size;
    bool is_full;                ///< Something did not fit.
    const void *open[MAX_DEPTH]; ///< The tables that are being shown, outermost first.
    size_t depth;
} printer;

// ---- Text --------------------------------------------------------------------------------------

static void put_bytes(printer *self, const char *bytes, size_t size) {
    size_t room = MAX_LINE - self->size;
    self->is_full |= size > room;
    for (size_t i = 0; i < size && i < room; i++)
        self->line[self->size++] = (char)(bytes[i] ? bytes[i] : '?');
}

static void put(printer *self, const char *text) {
    put_bytes(self, text, strlen(text));
}

/// Ends the line, with a mark after the last whole character if it was cut.
static const char *finish(printer *self) {
    if (self->is_full) {
        self->size = MAX_LINE - strlen(ELLIPSIS);
        while (self->size > 0 && (self->line[self->size] & 0xC0) == 0x80)
            self->size--;
        put(self, ELLIPSIS);
    }
    self->line[self->size] = '\0';
    return self->line;
}

/// What `tostring` gives.
static void put_plain(printer *self, int index) {
    size_t size;
    const char *text = luaL_tolstring(self->lua, index, &size);
    put_bytes(self, text, size);
    lua_pop(self->lua, 1);
}

static void put_quoted(printer *self, int index) {
    size_t size;
    const char *text = lua_tolstring(self->lua, index, &size);
    put(self, "\"");
    for (size_t i = 0; i < size && !self->is_full; i++) {
        unsigned char byte = (unsigned char)text[i];
        char shown[sizeof "\\255"] = {text[i]};
        if (byte == '"' || byte == '\\' || byte == '\n')
            (void)snprintf(shown, sizeof shown, "\\%c", byte == '\n' ? 'n' : byte);
        else if (byte < ' ' || byte == 0x7F)
            (void)snprintf(shown, sizeof shown, "\\%03u", byte);
        put(self, shown);
    }
    put(self, "\"");
}

// ---- Values ------------------------------------------------------------------------------------

static void put_value(printer *self, int index);

static bool is_name(lua_State *lua, int index) {
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (lua_type(lua, index) != LUA_TSTRING)
        return false;
    size_t size;
    const char *text = lua_tolstring(lua, index, &size);
    return size > 0 && size <= MAX_LINE && strspn(text, letters) == size && text[0] > '9';
}

static void put_key(printer *self, int index) {
    if (is_name(self->lua, index)) {
        put_plain(self, index);
    } else {
        put(self, "[");
        put_value(self, index);
        put(self, "]");
    }
    put(self, " = ");
}

/// Shows the values of the keys from 1 up to the first gap, and gives their number.
static lua_Integer put_items(printer *self, int table) {
    lua_State *lua = self->lua;
    lua_Integer count = 0;
    while (!self->is_full && keep_if_set(lua, table_get_at(lua, table, count + 1))) {
        put(self, count++ > 0 ? ", " : "");
        put_value(self, lua_gettop(lua));
        lua_pop(lua, 1);
    }
    return count;
}

/// Shows the entries that are not among the first `items`.
static void put_members(printer *self, int table, lua_Integer items) {
    lua_State *lua = self->lua;
    const char *separator = items > 0 ? ", " : "";
    table_push_contents(lua, table);
    if (count_entries(lua, lua_gettop(lua), MAX_SORTED_KEYS + 1) > MAX_SORTED_KEYS) {
        put(self, lua_pushfstring(lua, "%s<more than %d keys>", separator, MAX_SORTED_KEYS));
        return;
    }
    lua_Integer count = push_sorted_keys(lua, table);
    int keys = lua_gettop(lua), key = keys + 1;
    for (lua_Integer i = 1; i <= count && !self->is_full; i++, lua_settop(lua, keys)) {
        lua_rawgeti(lua, keys, i);
        lua_Integer place = lua_isinteger(lua, key) ? lua_tointeger(lua, key) : 0;
        if (place >= 1 && place <= items)
            continue;
        put(self, separator);
        separator = ", ";
        put_key(self, key);
        lua_pushvalue(lua, key);
        table_get(lua, table);
        put_value(self, key + 1);
    }
}

static void put_table(printer *self, int table) {
    lua_State *lua = self->lua;
    const void *address = lua_topointer(lua, table);
    for (size_t i = 0; i < self->depth; i++) {
        if (self->open[i] == address) {
            put(self, "<cycle>");
            return;
        }
    }
    if (self->depth == MAX_DEPTH) {
        put(self, "{" ELLIPSIS "}");
        return;
    }
    budget_check(lua);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    int top = lua_gettop(lua);
    self->open[self->depth++] = address;
    put(self, "{");
    lua_Integer items = put_items(self, table);
    if (!self->is_full)
        put_members(self, table, items);
    put(self, "}");
    self->depth--;
    lua_settop(lua, top);
}

static bool has_own_text(lua_State *lua, int index) {
    int top = lua_gettop(lua);
    bool has_one = table_get_metafield(lua, index, "__tostring") != LUA_TNIL;
    lua_settop(lua, top);
    return has_one;
}

/// Inside a table, a string has quotes, and nothing has an address, which would vary between runs.
static void put_value(printer *self, int index) {
    lua_State *lua = self->lua;
    int kind = lua_type(lua, index);
    bool is_inner = self->depth > 0;
    if (is_json_null(lua, index))
        put(self, "json.null");
    else if (kind == LUA_TTABLE && !has_own_text(lua, index))
        put_table(self, index);
    else if (is_inner && kind == LUA_TSTRING)
        put_quoted(self, index);
    else if (is_inner && (kind == LUA_TFUNCTION || kind == LUA_TTHREAD))
        put(self, kind == LUA_TFUNCTION ? "<function>" : "<coroutine>");
    else if (is_inner && object_at(lua, index, FIXTURE_RNG))
        put(self, "<rng>");
    else
        put_plain(self, index);
}

// ---- The globals -------------------------------------------------------------------------------

/// Its upvalue is the level.
static int write_log(lua_State *lua) {
    int count = lua_gettop(lua);
    printer out = {.lua = lua};
    luaL_where(lua, 1);
    put(&out, lua_tostring(lua, -1));
    for (int i = 1; i <= count && !out.is_full; i++) {
        put(&out, i > 1 ? " " : "");
        put_value(&out, i);
    }
    runtime_log(runtime_of(lua), (scened_log_level)lua_tointeger(lua, lua_upvalueindex(1)), "%s",
                finish(&out));
    return 0;
}

static void add_logger(lua_State *lua, const char *name, scened_log_level level) {
    lua_pushinteger(lua, level);
    lua_pushcclosure(lua, write_log, 1);
    lua_setfield(lua, -2, name);
}

void log_open(lua_State *lua) {
    lua_newtable(lua);
    add_logger(lua, "debug", SCENED_LOG_DEBUG);
    add_logger(lua, "info", SCENED_LOG_INFO);
    add_logger(lua, "warn", SCENED_LOG_WARN);
    add_logger(lua, "error", SCENED_LOG_ERROR);
    lua_setfield(lua, -2, "log");
    add_logger(lua, "print", SCENED_LOG_INFO);
}
