#include "server/scripts/tracking.h"

#include "server/scripts/api/api.h"
#include "server/scripts/relays.h"

/// The keys of a shell, beside its metamethods.
enum {
    SHELL_CONTENTS = 1,
    SHELL_METATABLE, ///< The one that scripts see.
};

/// Pushes the shell of the table at `index`, or nothing.
static block_header *push_shell(lua_State *lua, int index) {
    if (!lua_getmetatable(lua, index))
        return NULL;
    block_header *header = budget_header(lua, -1);
    if (header->is_saved)
        return header;
    lua_pop(lua, 1);
    return NULL;
}

block_header *tracking_find(lua_State *lua, int index) {
    block_header *header = push_shell(lua, index);
    lua_pop(lua, header ? 1 : 0);
    return header;
}

void table_push_contents(lua_State *lua, int index) {
    if (push_shell(lua, index)) {
        lua_rawgeti(lua, -1, SHELL_CONTENTS);
        lua_replace(lua, -2);
    } else {
        lua_pushvalue(lua, index);
    }
}

void table_unwrap(lua_State *lua, int index) {
    index = lua_absindex(lua, index);
    table_push_contents(lua, index);
    lua_replace(lua, index);
}

size_t table_length(lua_State *lua, int index) {
    table_push_contents(lua, index);
    size_t length = lua_rawlen(lua, -1);
    lua_pop(lua, 1);
    return length;
}

int table_get_at(lua_State *lua, int index, lua_Integer key) {
    table_push_contents(lua, index);
    int type = lua_rawgeti(lua, -1, key);
    lua_replace(lua, -2);
    return type;
}

bool table_get_metatable(lua_State *lua, int index) {
    if (!push_shell(lua, index))
        return lua_getmetatable(lua, index);
    bool has_one = lua_rawgeti(lua, -1, SHELL_METATABLE) != LUA_TNIL;
    lua_replace(lua, -2);
    lua_pop(lua, has_one ? 0 : 1);
    return has_one;
}

int table_get_metafield(lua_State *lua, int index, const char *name) {
    if (!table_get_metatable(lua, index))
        return LUA_TNIL;
    lua_pushstring(lua, name);
    int type = lua_rawget(lua, -2);
    lua_replace(lua, -2);
    lua_pop(lua, type == LUA_TNIL ? 1 : 0);
    return type;
}

/// Whether scripts have given it a metatable that could have metamethods, now or later.
static bool has_class(lua_State *lua, int index) {
    if (!table_get_metatable(lua, index))
        return false;
    lua_pop(lua, 1);
    return !is_marked_as_list(lua, index);
}

// ---- Notes -------------------------------------------------------------------------------------
// They are a stack of pairs. The stack itself stands for "the whole", and false for a note that is
// settled. A second table has the set of parts that are noted for each large table.

static void push_made(lua_State *lua, lua_ref *held) {
    if (!*held) {
        lua_newtable(lua);
        store_ref(lua, held);
    }
    push_ref(lua, *held);
}

/// Pops the part.
static void add_note(lua_State *lua, int index) {
    script_runtime *runtime = runtime_of(lua);
    script_heap *heap = &runtime->heap;
    push_made(lua, &heap->notes);
    lua_pushvalue(lua, lua_isnil(lua, -2) ? -1 : -2);
    lua_rawseti(lua, -2, 2 * heap->note_count + 2);
    lua_pushvalue(lua, index);
    lua_rawseti(lua, -2, 2 * heap->note_count + 1);
    lua_pop(lua, 2);
    heap->note_count++;
    runtime->scene->heap.has_news = true;
}

void tracking_note_whole(lua_State *lua, int index) {
    index = lua_absindex(lua, index);
    lua_pushnil(lua);
    add_note(lua, index);
}

/// Pops the part.
static void note_part(lua_State *lua, int table) {
    int which = lua_gettop(lua);
    push_made(lua, &runtime_of(lua)->heap.noted_parts);
    lua_pushvalue(lua, table);
    if (lua_rawget(lua, -2) == LUA_TNIL) {
        lua_newtable(lua);
        lua_pushvalue(lua, table);
        lua_pushvalue(lua, -2);
        lua_rawset(lua, which + 1);
    }
    lua_pushvalue(lua, which);
    if (lua_rawget(lua, -2) == LUA_TNIL) {
        lua_pushvalue(lua, which);
        add_note(lua, table);
        lua_pushvalue(lua, which);
        lua_pushboolean(lua, true);
        lua_rawset(lua, -4);
    }
    lua_settop(lua, which - 1);
}

static void note_run(lua_State *lua, int table, lua_Integer run) {
    script_heap *heap = &runtime_of(lua)->heap;
    const void *address = lua_topointer(lua, table);
    if (heap->last_table == address && heap->last_run == run)
        return;
    lua_pushinteger(lua, run);
    note_part(lua, table);
    heap->last_table = address;
    heap->last_run = run;
}

static void note_key(lua_State *lua, int table, int key) {
    int type = lua_type(lua, key), is_whole = 0;
    lua_Integer whole = type == LUA_TNUMBER ? lua_tointegerx(lua, key, &is_whole) : 0;
    if (is_whole) {
        note_run(lua, table, whole >> RUN_BITS);
    } else if (type != LUA_TFUNCTION && type != LUA_TTHREAD && type != LUA_TNIL &&
               lua_rawequal(lua, key, key)) {
        lua_pushvalue(lua, key);
        note_part(lua, table);
    }
}

void tracking_note_all_parts(lua_State *lua, int table) {
    table_push_contents(lua, table);
    for (lua_pushnil(lua); lua_next(lua, -2);) {
        lua_copy(lua, -2, -1);
        // A string comes only once, so the set of noted parts, which is most of the cost, is
        // spared.
        if (lua_type(lua, -1) == LUA_TSTRING) {
            add_note(lua, table);
        } else {
            note_key(lua, table, -1);
            lua_pop(lua, 1);
        }
    }
    lua_pop(lua, 1);
}

/// One note is enough for a small table, so its writes then go straight to its contents.
static void note_small(lua_State *lua, int table, block_header *shell) {
    if (shell->is_noted)
        return;
    tracking_note_whole(lua, table);
    shell->is_noted = true;
    if (budget_header(lua, table)->is_metatable || has_class(lua, table))
        return;
    lua_getmetatable(lua, table);
    lua_rawgeti(lua, -1, SHELL_CONTENTS);
    lua_setfield(lua, -2, "__newindex");
    lua_pop(lua, 1);
}

bool tracking_peek(lua_State *lua, lua_Integer *note) {
    script_heap *heap = &runtime_of(lua)->heap;
    heap->last_table = NULL;
    for (; (*note = heap->note_count) > 0; heap->note_count--) {
        push_ref(lua, heap->notes);
        if (lua_rawgeti(lua, -1, 2 * *note - 1) == LUA_TBOOLEAN) {
            lua_pop(lua, 2);
            continue;
        }
        lua_rawgeti(lua, -2, 2 * *note);
        if (lua_rawequal(lua, -1, -3)) {
            lua_pop(lua, 1);
            lua_pushnil(lua);
        }
        lua_remove(lua, -3);
        return true;
    }
    release_ref(lua, &heap->notes);
    release_ref(lua, &heap->noted_parts);
    return false;
}

void tracking_settle(lua_State *lua, lua_Integer note) {
    script_heap *heap = &runtime_of(lua)->heap;
    int top = lua_gettop(lua), notes = top + 1;
    heap->last_table = NULL;
    push_ref(lua, heap->notes);
    lua_rawgeti(lua, notes, 2 * note);
    if (heap->noted_parts && !lua_rawequal(lua, -1, notes)) {
        push_ref(lua, heap->noted_parts);
        lua_rawgeti(lua, notes, 2 * note - 1);
        if (lua_rawget(lua, -2) == LUA_TTABLE) {
            lua_pushvalue(lua, notes + 1);
            lua_pushnil(lua);
            lua_rawset(lua, -3);
        }
    }
    lua_pushboolean(lua, false);
    lua_rawseti(lua, notes, 2 * note - 1);
    lua_settop(lua, top);
}

// ---- Writing -----------------------------------------------------------------------------------

/// Lua reads metamethods raw, so a table that is another's metatable keeps its own copy of them.
static bool is_metamethod_name(lua_State *lua, int key) {
    return lua_type(lua, key) == LUA_TSTRING && strncmp(lua_tostring(lua, key), "__", 2) == 0;
}

static void copy_metamethods(lua_State *lua, int from, int to) {
    for (lua_pushnil(lua); lua_next(lua, from); lua_pop(lua, 1)) {
        if (!is_metamethod_name(lua, -2))
            continue;
        lua_pushvalue(lua, -2);
        lua_pushvalue(lua, -2);
        lua_rawset(lua, to);
    }
}

void table_set(lua_State *lua, int index) {
    int table = lua_absindex(lua, index), key = lua_gettop(lua) - 1;
    block_header *shell = push_shell(lua, table);
    if (!shell) {
        lua_rawset(lua, table);
        return;
    }
    if (shell->is_large)
        note_key(lua, table, key);
    else
        note_small(lua, table, shell);
    if (budget_header(lua, table)->is_metatable && is_metamethod_name(lua, key)) {
        lua_pushvalue(lua, key);
        lua_pushvalue(lua, key + 1);
        lua_rawset(lua, table);
    }
    lua_rawgeti(lua, -1, SHELL_CONTENTS);
    lua_pushvalue(lua, key);
    lua_pushvalue(lua, key + 1);
    lua_rawset(lua, -3);
    lua_settop(lua, key - 1);
}

void table_push_for_writing(lua_State *lua, int index, lua_Integer first, lua_Integer last) {
    const lua_Unsigned most = 1 << 24; // Longer ones are left to the script's budget.
    const block_header *shell = tracking_find(lua, index);
    if (!shell || !shell->is_large || has_class(lua, index) ||
        (lua_Unsigned)last - (lua_Unsigned)first > most) {
        lua_pushvalue(lua, index);
        return;
    }
    for (lua_Integer run = first >> RUN_BITS; run <= last >> RUN_BITS; run++)
        note_run(lua, index, run);
    table_push_contents(lua, index);
}

// ---- Shells ------------------------------------------------------------------------------------

static int assign(lua_State *lua) {
    table_set(lua, 1);
    return 0;
}

static int measure(lua_State *lua) {
    lua_pushinteger(lua, (lua_Integer)table_length(lua, 1));
    return 1;
}

static int give_result(lua_State *lua, int status, lua_KContext unused) {
    (void)lua, (void)status, (void)unused;
    return 1;
}

/// Does what Lua would with the `count` arguments of __index or __newindex, if the table had its
/// own entries and metatable. A class often gets these two after it has its first instance.
static int consult_class(lua_State *lua, const char *event, int count) {
    lua_getmetatable(lua, 1);
    lua_rawgeti(lua, -1, SHELL_CONTENTS);
    lua_pushvalue(lua, 2);
    int handler = LUA_TNIL;
    if (lua_rawget(lua, -2) == LUA_TNIL) {
        lua_rawgeti(lua, count + 1, SHELL_METATABLE);
        lua_pushstring(lua, event);
        handler = lua_rawget(lua, -2);
    }
    if (handler == LUA_TNIL && count == 2)
        return 1;
    if (handler == LUA_TNIL) {
        lua_settop(lua, count);
        return assign(lua);
    }
    for (int i = handler == LUA_TFUNCTION ? 1 : 2; i <= count; i++)
        lua_pushvalue(lua, i);
    if (handler == LUA_TFUNCTION)
        lua_callk(lua, count, 1, 0, give_result);
    else if (count == 2)
        lua_gettable(lua, -2);
    else
        lua_settable(lua, -3);
    return 1;
}

static int read_with_class(lua_State *lua) {
    return consult_class(lua, "__index", 2);
}

static int assign_with_class(lua_State *lua) {
    return consult_class(lua, "__newindex", 3);
}

static void set_function(lua_State *lua, int table, const char *name, lua_CFunction function) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, table, name);
}

static void copy_field(lua_State *lua, int from, int to, const char *name) {
    lua_pushstring(lua, name);
    lua_rawget(lua, from);
    lua_setfield(lua, to, name);
}

/// Replaces the contents on top, and the metatable or nil below them, with a shell for the two.
static void make_shell(lua_State *lua) {
    int contents = lua_gettop(lua), class = contents - 1, shell = contents + 1;
    lua_createtable(lua, 0, 4);
    lua_pushvalue(lua, contents);
    lua_rawseti(lua, shell, SHELL_CONTENTS);
    set_function(lua, shell, "__len", measure);
    push_fixture(lua, FIXTURE_LIST);
    if (lua_isnil(lua, class) || lua_rawequal(lua, class, -1)) {
        lua_pushvalue(lua, contents);
        lua_setfield(lua, shell, "__index");
        set_function(lua, shell, "__newindex", assign);
    } else {
        for (const luaL_Reg *each = metamethod_relays; each->name; each++)
            set_function(lua, shell, each->name, each->func);
        copy_field(lua, class, shell, "__name");
        copy_field(lua, class, shell, "__mode");
        set_function(lua, shell, "__index", read_with_class);
        set_function(lua, shell, "__newindex", assign_with_class);
    }
    if (!lua_isnil(lua, class)) {
        lua_pushvalue(lua, class);
        lua_rawseti(lua, shell, SHELL_METATABLE);
    }
    if (lua_isnil(lua, class) || lua_getfield(lua, shell, "__mode") == LUA_TNIL) {
        lua_pushnil(lua);
    } else {
        lua_createtable(lua, 0, 1);
        lua_insert(lua, -2);
        lua_setfield(lua, -2, "__mode");
    }
    lua_setmetatable(lua, contents);
    lua_copy(lua, shell, class);
    lua_settop(lua, class);
}

block_header *tracking_start(lua_State *lua, int index, uint64_t number) {
    int table = lua_absindex(lua, index);
    if (!lua_getmetatable(lua, table))
        lua_pushnil(lua);
    lua_insert(lua, -2);
    make_shell(lua);
    // Nothing can fail from here on.
    block_header *shell = budget_header(lua, -1);
    block_mark_saved(shell, number);
    lua_setmetatable(lua, table);
    bool is_metatable = budget_header(lua, table)->is_metatable;
    for (lua_pushnil(lua); lua_next(lua, table);) {
        lua_pop(lua, 1);
        if (is_metatable && is_metamethod_name(lua, -1))
            continue;
        lua_pushvalue(lua, -1);
        lua_pushnil(lua);
        lua_rawset(lua, table);
    }
    return shell;
}

void tracking_rearm(lua_State *lua, int index) {
    push_shell(lua, index)->is_noted = false;
    if (lua_getfield(lua, -1, "__newindex") == LUA_TTABLE)
        set_function(lua, -3, "__newindex", assign);
    lua_pop(lua, 2);
}

static void enlist_metatable(lua_State *lua, int index) {
    block_header *header = budget_header(lua, index);
    if (!header->is_metatable && tracking_find(lua, index)) {
        tracking_rearm(lua, index);
        table_push_contents(lua, index);
        copy_metamethods(lua, lua_gettop(lua), index);
        lua_pop(lua, 1);
    }
    header->is_metatable = true;
}

void table_set_metatable(lua_State *lua, int index) {
    int table = lua_absindex(lua, index);
    if (lua_istable(lua, -1))
        enlist_metatable(lua, lua_gettop(lua));
    block_header *old = tracking_find(lua, table);
    if (old) {
        table_push_contents(lua, table);
        make_shell(lua);
        if (!old->is_noted)
            tracking_note_whole(lua, table); // Whether it is a list is saved.
        block_header *fresh = budget_header(lua, -1);
        block_mark_saved(fresh, old->birth);
        fresh->is_large = old->is_large;
        fresh->is_noted = true;
        old->is_saved = false;
    }
    lua_setmetatable(lua, table);
}

// ---- What scripts call -------------------------------------------------------------------------

static int raw_get(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checkany(lua, 2);
    table_push_contents(lua, 1);
    lua_pushvalue(lua, 2);
    lua_rawget(lua, -2);
    return 1;
}

static int raw_set(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checkany(lua, 2);
    luaL_checkany(lua, 3);
    lua_settop(lua, 3);
    table_set(lua, 1);
    return 1;
}

static int raw_length(lua_State *lua) {
    luaL_argexpected(lua, lua_istable(lua, 1) || lua_type(lua, 1) == LUA_TSTRING, 1,
                     "table or string");
    return measure(lua);
}

static int get_metatable(lua_State *lua) {
    luaL_checkany(lua, 1);
    if (!table_get_metatable(lua, 1)) {
        lua_pushnil(lua);
        return 1;
    }
    lua_pushliteral(lua, "__metatable");
    if (lua_rawget(lua, -2) == LUA_TNIL)
        lua_pop(lua, 1);
    return 1;
}

const luaL_Reg raw_functions[] = {
    {"rawget", raw_get},
    {"rawset", raw_set},
    {"rawlen", raw_length},
    {"getmetatable", get_metatable},
    {0},
};
