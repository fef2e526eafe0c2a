// Notices every change to a table that has been saved, whoever makes it and by whatever path.
//
// Lua reports a write only to a key that a table lacks. So a table that is saved is hollowed out.
// It keeps its identity, its entries move to a second table, its *contents*, and it gets a
// metatable of ours, its *shell*, which passes reads on and leaves a *note* of each write. heap.c
// turns the notes into records. The metatable that the script gave it is its *class*.
//
// The entries of a large table move a few at a time, between ticks. Meanwhile the shell has a
// *source*, which holds those that have yet to move, and each key is either there or in the
// contents. The source is the table itself, or its old contents if it has outgrown being small.
// Nothing is ever added to a source, so lua_next() can go on where it left off.
//
// Only a scene that is stored has such tables.
#include "server/scripts/tracking.h"

#include "protocol/value_type.h"
#include "server/scripts/api/api.h"

#include <assert.h>

/// The keys of a shell, beside its metamethods.
enum {
    SHELL_CONTENTS = 1,
    SHELL_CLASS,
    SHELL_SOURCE,
    SHELL_CURSOR, ///< The key of the source that moved last.
};

enum {
    MOVES_AT_ONCE = 64,
    METATABLES_CHECKED_AT_ONCE = 256,
};

/// Lua reads these raw, so a saved table that is another's metatable keeps them itself as well.
static const char *const metamethods[] = {
    "__index", "__newindex", "__call",     "__close",     "__concat", "__len", "__eq",   "__lt",
    "__le",    "__add",      "__sub",      "__mul",       "__div",    "__mod", "__pow",  "__unm",
    "__idiv",  "__band",     "__bor",      "__bxor",      "__shl",    "__shr", "__bnot", "__mode",
    "__name",  "__pairs",    "__tostring", "__metatable", NULL,
};

// ---- Reading -----------------------------------------------------------------------------------

static void remove_entry(lua_State *lua, int table, int key) {
    lua_pushnil(lua);
    entry_store(lua, table < 0 ? table - 1 : table, key);
}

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

static bool is_moving(lua_State *lua, int table) {
    const block_header *shell = push_shell(lua, table);
    if (!shell)
        return false;
    bool has_source = lua_rawgeti(lua, -1, SHELL_SOURCE) != LUA_TNIL;
    assert(shell->is_large || !has_source);
    lua_pop(lua, 2);
    return has_source;
}

static bool is_own_metamethod(lua_State *lua, int table, int key) {
    return budget_header(lua, table)->is_metatable && lua_type(lua, key) == LUA_TSTRING &&
           *lua_tostring(lua, key) == '_' && choice_index(metamethods, lua_tostring(lua, key)) >= 0;
}

void tracking_push_moved(lua_State *lua, int index) {
    if (push_shell(lua, index)) {
        lua_rawgeti(lua, -1, SHELL_CONTENTS);
        lua_replace(lua, -2);
    } else {
        lua_pushvalue(lua, index);
    }
}

int table_get(lua_State *lua, int index) {
    int table = lua_absindex(lua, index), key = lua_gettop(lua);
    if (is_own_metamethod(lua, table, key) || !push_shell(lua, table))
        return lua_rawget(lua, table);
    lua_rawgeti(lua, key + 1, SHELL_CONTENTS);
    int type = entry_push(lua, -1, key);
    if (type == LUA_TNIL && lua_rawgeti(lua, key + 1, SHELL_SOURCE) != LUA_TNIL)
        type = entry_push(lua, -1, key);
    lua_replace(lua, key);
    lua_settop(lua, key);
    return type;
}

int table_get_at(lua_State *lua, int index, lua_Integer key) {
    index = lua_absindex(lua, index);
    lua_pushinteger(lua, key);
    return table_get(lua, index);
}

int table_get_field(lua_State *lua, int index, const char *name) {
    index = lua_absindex(lua, index);
    lua_pushstring(lua, name);
    return table_get(lua, index);
}

static bool has_item(lua_State *lua, int table, size_t position) {
    return pop_is_set(lua, table_get_at(lua, table, (lua_Integer)position));
}

size_t table_length(lua_State *lua, int index) {
    size_t length = 0, beyond = 1;
    if (!is_moving(lua, index)) {
        tracking_push_moved(lua, index);
        length = lua_rawlen(lua, -1);
        lua_pop(lua, 1);
        return length;
    }
    // Its items are in two tables, so search for an end as Lua would.
    for (; beyond < LUA_MAXINTEGER / 2 && has_item(lua, index, beyond); beyond *= 2)
        length = beyond;
    while (beyond - length > 1) {
        size_t middle = length + (beyond - length) / 2;
        *(has_item(lua, index, middle) ? &length : &beyond) = middle;
    }
    return length;
}

size_t count_entries(lua_State *lua, int index, size_t most) {
    int table = lua_absindex(lua, index), top = lua_gettop(lua);
    size_t count = 0;
    for (lua_pushnil(lua); count < most && lua_next(lua, table); lua_pop(lua, 1))
        count++;
    lua_settop(lua, top);
    return count;
}

bool table_get_metatable(lua_State *lua, int index) {
    if (!push_shell(lua, index))
        return lua_getmetatable(lua, index);
    int type = lua_rawgeti(lua, -1, SHELL_CLASS);
    lua_replace(lua, -2);
    return keep_if_set(lua, type);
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
// settled. A second table has the set of pieces that are noted for each large table.

static void push_made(lua_State *lua, lua_ref *held) {
    if (!*held) {
        lua_newtable(lua);
        store_ref(lua, held);
    }
    push_ref(lua, *held);
}

/// Pops the piece.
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
    if (!runtime_of(lua)->heap.is_stored)
        return;
    index = lua_absindex(lua, index);
    lua_pushnil(lua);
    add_note(lua, index);
}

/// Pops the piece.
static void note_piece(lua_State *lua, int table) {
    int which = lua_gettop(lua);
    push_made(lua, &runtime_of(lua)->heap.noted_pieces);
    if (entry_push(lua, which + 1, table) == LUA_TNIL) {
        lua_newtable(lua);
        entry_copy(lua, which + 1, table, -1);
    }
    if (!pop_is_set(lua, entry_push(lua, -1, which))) {
        lua_pushvalue(lua, which);
        add_note(lua, table);
        lua_pushboolean(lua, true);
        entry_store(lua, -2, which);
    }
    lua_settop(lua, which - 1);
}

static void note_run(lua_State *lua, int table, lua_Integer run) {
    script_heap *heap = &runtime_of(lua)->heap;
    const void *address = lua_topointer(lua, table);
    if (heap->last_table == address && heap->last_run == run)
        return;
    lua_pushinteger(lua, run);
    note_piece(lua, table);
    heap->last_table = address;
    heap->last_run = run;
}

static void note_key(lua_State *lua, int table, int key) {
    int type = lua_type(lua, key), is_whole = 0;
    lua_Integer whole = type == LUA_TNUMBER ? lua_tointegerx(lua, key, &is_whole) : 0;
    if (is_whole) {
        note_run(lua, table, whole >> RUN_BITS);
    } else if (type != LUA_TNIL && lua_rawequal(lua, key, key)) {
        lua_pushvalue(lua, key);
        note_piece(lua, table);
    }
}

/// One note is enough for a small table, so the writes of a plain one then go straight through.
static void note_small(lua_State *lua, int table, block_header *shell) {
    if (shell->is_noted)
        return;
    tracking_note_whole(lua, table);
    shell->is_noted = true;
    lua_getmetatable(lua, table);
    if (lua_getfield(lua, -1, "__index") == LUA_TTABLE)
        lua_setfield(lua, -2, "__newindex");
    else
        lua_pop(lua, 1);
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
    release_ref(lua, &heap->noted_pieces);
    return false;
}

void tracking_settle(lua_State *lua, lua_Integer note) {
    script_heap *heap = &runtime_of(lua)->heap;
    int top = lua_gettop(lua), notes = top + 1;
    heap->last_table = NULL;
    push_ref(lua, heap->notes);
    lua_rawgeti(lua, notes, 2 * note);
    if (heap->noted_pieces && !lua_rawequal(lua, -1, notes)) {
        push_ref(lua, heap->noted_pieces);
        lua_rawgeti(lua, notes, 2 * note - 1);
        if (lua_rawget(lua, -2) == LUA_TTABLE)
            remove_entry(lua, -1, notes + 1);
    }
    lua_pushboolean(lua, false);
    lua_rawseti(lua, notes, 2 * note - 1);
    lua_settop(lua, top);
}

// ---- Writing -----------------------------------------------------------------------------------

/// For the key and the value on top. It is the one way in which a source can gain a key.
static void keep_own_metamethod(lua_State *lua, int table) {
    entry_copy(lua, table, -2, -1);
    lua_getmetatable(lua, table);
    lua_pushnil(lua);
    lua_rawseti(lua, -2, SHELL_CURSOR);
    lua_pop(lua, 1);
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
    lua_rawgeti(lua, key + 2, SHELL_CONTENTS);
    entry_copy(lua, -1, key, key + 1);
    if (shell->is_large && lua_rawgeti(lua, key + 2, SHELL_SOURCE) != LUA_TNIL)
        remove_entry(lua, -1, key);
    lua_settop(lua, key + 1);
    if (is_own_metamethod(lua, table, key))
        keep_own_metamethod(lua, table);
    lua_settop(lua, key - 1);
}

void table_push_for_writing(lua_State *lua, int index, lua_Integer first, lua_Integer last) {
    const lua_Unsigned most = 1 << 24; // Longer ones are left to the script's budget.
    const block_header *shell = tracking_find(lua, index);
    if (!shell || !shell->is_large || has_class(lua, index) || is_moving(lua, index) ||
        (lua_Unsigned)last - (lua_Unsigned)first > most) {
        lua_pushvalue(lua, index);
        return;
    }
    for (lua_Integer run = first >> RUN_BITS; run <= last >> RUN_BITS; run++)
        note_run(lua, index, run);
    tracking_push_moved(lua, index);
}

// ---- Metamethods of a table that has a class ---------------------------------------------------
// Lua looks for them in the shell, but a script may change the class at any time. So each of these
// looks in the class when it is called, and does what Lua would if it finds nothing.

static int give_all(lua_State *lua, int status, lua_KContext unused) {
    (void)status, (void)unused;
    return lua_gettop(lua);
}

static int give_opposite(lua_State *lua, int status, lua_KContext unused) {
    (void)status, (void)unused;
    lua_pushboolean(lua, lua_gettop(lua) == 0 || !lua_toboolean(lua, 1));
    return 1;
}

/// Calls the handler on top with all that is below it.
static int call_handler(lua_State *lua, lua_KFunction finish) {
    lua_insert(lua, 1);
    lua_callk(lua, lua_gettop(lua) - 1, LUA_MULTRET, 0, finish);
    return finish(lua, LUA_OK, 0);
}

static bool push_handler(lua_State *lua, int operand, const char *event) {
    return table_get_metafield(lua, operand, event) != LUA_TNIL;
}

/// Lua has already asked a first operand that has no shell.
static bool push_handler_of_either(lua_State *lua, const char *event) {
    return (tracking_find(lua, 1) && push_handler(lua, 1, event)) || push_handler(lua, 2, event);
}

/// Its upvalues are the name of the metamethod, and what the error calls the operation.
static int relay_operator(lua_State *lua) {
    if (push_handler_of_either(lua, lua_tostring(lua, lua_upvalueindex(1))))
        return call_handler(lua, give_all);
    return luaL_error(lua, "attempt to %s a table value", lua_tostring(lua, lua_upvalueindex(2)));
}

/// The same for one that only the first operand can handle.
static int relay_to_first(lua_State *lua) {
    if (push_handler(lua, 1, lua_tostring(lua, lua_upvalueindex(1))))
        return call_handler(lua, give_all);
    return luaL_error(lua, "attempt to %s a table value", lua_tostring(lua, lua_upvalueindex(2)));
}

/// Without __le, the system's Lua takes `a <= b` for `not (b < a)`, as 5.3 did.
static int relay_le(lua_State *lua) {
    if (push_handler_of_either(lua, "__le"))
        return call_handler(lua, give_all);
    lua_insert(lua, 1);
    if (push_handler(lua, 1, "__lt") || push_handler(lua, 2, "__lt"))
        return call_handler(lua, give_opposite);
    return luaL_error(lua, "attempt to compare a table value");
}

static int relay_eq(lua_State *lua) {
    return push_handler_of_either(lua, "__eq") ? call_handler(lua, give_all) : 0;
}

static int measure(lua_State *lua) {
    lua_pushinteger(lua, (lua_Integer)table_length(lua, 1));
    return 1;
}

static int relay_len(lua_State *lua) {
    return push_handler(lua, 1, "__len") ? call_handler(lua, give_all) : measure(lua);
}

static int relay_tostring(lua_State *lua) {
    if (push_handler(lua, 1, "__tostring"))
        return call_handler(lua, give_all);
    bool has_name = table_get_metafield(lua, 1, "__name") == LUA_TSTRING;
    lua_pushfstring(lua, "%s: %p", has_name ? lua_tostring(lua, -1) : "table",
                    lua_topointer(lua, 1));
    return 1;
}

void tracking_open(lua_State *lua) {
    static const struct {
        lua_CFunction relay;
        const char *action, *events[9];
    } kinds[] = {
        {relay_operator,
         "perform arithmetic on",
         {"__add", "__sub", "__mul", "__div", "__mod", "__pow", "__unm", "__idiv"}},
        {relay_operator,
         "perform bitwise operation on",
         {"__band", "__bor", "__bxor", "__shl", "__shr", "__bnot"}},
        {relay_operator, "concatenate", {"__concat"}},
        {relay_operator, "compare", {"__lt"}},
        {relay_to_first, "call", {"__call"}},
        {relay_to_first, "close", {"__close"}},
        {relay_le, NULL, {"__le"}},
        {relay_eq, NULL, {"__eq"}},
        {relay_len, NULL, {"__len"}},
        {relay_tostring, NULL, {"__tostring"}},
    };
    push_fixture(lua, FIXTURE_RELAYS);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (const char *const *event = kinds[i].events; *event; event++) {
            lua_pushstring(lua, *event);
            lua_pushstring(lua, kinds[i].action);
            lua_pushcclosure(lua, kinds[i].relay, 2);
            lua_setfield(lua, -2, *event);
        }
    }
    lua_pop(lua, 1);
}

static int assign(lua_State *lua) {
    table_set(lua, 1);
    return 0;
}

static int give_top(lua_State *lua, int status, lua_KContext unused) {
    (void)lua, (void)status, (void)unused;
    return 1;
}

/// Does what Lua would with the `count` arguments of __index or __newindex, if the table had its
/// own entries and metatable. A class often gets these two after it has its first instance.
static int consult_class(lua_State *lua, const char *event, int count) {
    lua_pushvalue(lua, 2);
    int handler = table_get(lua, 1) == LUA_TNIL ? table_get_metafield(lua, 1, event) : LUA_TNIL;
    if (handler == LUA_TNIL && count == 2)
        return 1;
    if (handler == LUA_TNIL) {
        lua_settop(lua, count);
        return assign(lua);
    }
    for (int i = handler == LUA_TFUNCTION ? 1 : 2; i <= count; i++)
        lua_pushvalue(lua, i);
    if (handler == LUA_TFUNCTION)
        lua_callk(lua, count, 1, 0, give_top);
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

// ---- Shells ------------------------------------------------------------------------------------

static void set_function(lua_State *lua, int table, const char *name, lua_CFunction function) {
    lua_pushcfunction(lua, function);
    lua_setfield(lua, table, name);
}

/// Copies a field of the class into the shell, and gives its type.
static int inherit(lua_State *lua, int table, int shell, const char *name) {
    int type = table_get_metafield(lua, table, name);
    if (type == LUA_TNIL)
        lua_pushnil(lua);
    lua_setfield(lua, shell, name);
    return type;
}

/// Gives a shell the metamethods that its table now needs. If memory runs out on the way, reads and
/// writes are right all the same.
static void dress_shell(lua_State *lua, int table) {
    bool is_classed = has_class(lua, table);
    lua_getmetatable(lua, table);
    int shell = lua_gettop(lua), contents = shell + 1;
    lua_rawgeti(lua, shell, SHELL_CONTENTS);
    if (is_classed || is_moving(lua, table) || budget_header(lua, table)->is_metatable)
        lua_pushcfunction(lua, read_with_class);
    else
        lua_pushvalue(lua, contents);
    lua_setfield(lua, shell, "__index");
    set_function(lua, shell, "__newindex", is_classed ? assign_with_class : assign);
    if (is_classed || lua_getfield(lua, shell, "__eq") != LUA_TNIL) {
        // Those that outlast the class do no harm.
        push_fixture(lua, FIXTURE_RELAYS);
        for (lua_pushnil(lua); lua_next(lua, -2);)
            entry_store(lua, shell, -2);
        inherit(lua, table, shell, "__name");
        if (inherit(lua, table, shell, "__mode") == LUA_TNIL) {
            lua_pushnil(lua);
        } else {
            lua_createtable(lua, 0, 1);
            lua_getfield(lua, shell, "__mode");
            lua_setfield(lua, -2, "__mode");
        }
        lua_setmetatable(lua, contents);
    }
    lua_settop(lua, shell - 1);
}

/// Has tracking_check_metatables() look at a table from now on.
static void watch_metatable(lua_State *lua, int table) {
    script_heap *heap = &runtime_of(lua)->heap;
    push_fixture(lua, FIXTURE_METATABLES);
    lua_pushvalue(lua, table);
    lua_rawseti(lua, -2, heap->metatable_count + 1);
    heap->metatable_count++;
    lua_pop(lua, 1);
}

/// Pops the contents. With `is_source` the table keeps its entries for now, and otherwise the
/// contents have them already.
static block_header *hollow_out(lua_State *lua, int table, uint64_t number, bool is_source) {
    assert(runtime_of(lua)->heap.is_stored && !tracking_find(lua, table));
    int shell = lua_gettop(lua);
    lua_createtable(lua, 0, 4);
    lua_insert(lua, shell);
    lua_rawseti(lua, shell, SHELL_CONTENTS);
    set_function(lua, shell, "__len", measure);
    set_function(lua, shell, "__index", read_with_class);
    set_function(lua, shell, "__newindex", assign_with_class);
    if (lua_getmetatable(lua, table))
        lua_rawseti(lua, shell, SHELL_CLASS);
    if (is_source) {
        lua_pushvalue(lua, table);
        lua_rawseti(lua, shell, SHELL_SOURCE);
    }
    if (budget_header(lua, table)->is_metatable)
        watch_metatable(lua, table);
    // Nothing can fail until the table is hollow.
    block_header *header = budget_header(lua, shell);
    block_mark_saved(header, number);
    header->is_large = is_source;
    lua_setmetatable(lua, table);
    if (!is_source)
        for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
            if (!is_own_metamethod(lua, table, shell))
                remove_entry(lua, table, shell);
    dress_shell(lua, table);
    return header;
}

void tracking_start(lua_State *lua, int index, uint64_t number) {
    int table = lua_absindex(lua, index);
    size_t count = count_entries(lua, table, MOST_SMALL_ENTRIES + 1);
    bool is_large = count > MOST_SMALL_ENTRIES;
    size_t length = lua_rawlen(lua, table), listed = length <= count ? length : 0;
    if (is_large) {
        lua_newtable(lua);
    } else {
        lua_createtable(lua, (int)listed, (int)(count - listed));
        for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
            entry_copy(lua, -3, -2, -1);
    }
    tracking_note_whole(lua, table);
    hollow_out(lua, table, number, is_large)->is_noted = true;
}

block_header *tracking_resume(lua_State *lua, int index, uint64_t number) {
    return hollow_out(lua, lua_absindex(lua, index), number, false);
}

void tracking_rearm(lua_State *lua, int index) {
    push_shell(lua, index)->is_noted = false;
    if (lua_getfield(lua, -1, "__newindex") == LUA_TTABLE)
        set_function(lua, -3, "__newindex", assign);
    lua_pop(lua, 2);
}

// ---- Moving a large table ----------------------------------------------------------------------

/// Makes the contents of a small table its source, if they have grown too many.
static void check_growth(lua_State *lua, int table) {
    block_header *header = push_shell(lua, table);
    int shell = lua_gettop(lua);
    lua_rawgeti(lua, shell, SHELL_CONTENTS);
    if (!header->is_large && count_entries(lua, -1, MOST_SMALL_ENTRIES + 1) > MOST_SMALL_ENTRIES) {
        lua_newtable(lua);
        lua_insert(lua, -2);
        lua_rawseti(lua, shell, SHELL_SOURCE);
        lua_rawseti(lua, shell, SHELL_CONTENTS);
        header->is_large = true;
        dress_shell(lua, table);
    }
    lua_settop(lua, shell - 1);
}

/// Moves the entry on top. The contents are just below the source.
static void move_entry(lua_State *lua, int table, int unmoved) {
    int key = lua_gettop(lua) - 1;
    entry_copy(lua, unmoved - 1, key, key + 1);
    if (!lua_rawequal(lua, unmoved, table) || !is_own_metamethod(lua, table, key))
        remove_entry(lua, unmoved, key);
}

/// A run moves as one, or it would be saved once for each of its keys.
static void move_run(lua_State *lua, int table, int unmoved, lua_Integer run) {
    note_run(lua, table, run);
    for (int i = 0; i < 1 << RUN_BITS; i++, lua_pop(lua, 2)) {
        lua_pushinteger(lua, run * (1 << RUN_BITS) + i);
        if (lua_rawgeti(lua, unmoved, lua_tointeger(lua, -1)) != LUA_TNIL)
            move_entry(lua, table, unmoved);
    }
}

bool tracking_move_some(lua_State *lua, int index) {
    int table = lua_absindex(lua, index);
    check_growth(lua, table);
    if (!is_moving(lua, table))
        return false;
    lua_getmetatable(lua, table);
    int shell = lua_gettop(lua), unmoved = shell + 2, key = shell + 3;
    lua_rawgeti(lua, shell, SHELL_CONTENTS);
    lua_rawgeti(lua, shell, SHELL_SOURCE);
    lua_rawgeti(lua, shell, SHELL_CURSOR);
    bool has_more = true;
    for (int moved = 0; moved < MOVES_AT_ONCE && (has_more = lua_next(lua, unmoved)); moved++) {
        if (lua_isinteger(lua, key)) {
            move_run(lua, table, unmoved, lua_tointeger(lua, key) >> RUN_BITS);
            moved += 1 << RUN_BITS;
        } else {
            // It comes only once, so the set of noted pieces, which is most of the cost, is spared.
            lua_pushvalue(lua, key);
            add_note(lua, table);
            move_entry(lua, table, unmoved);
        }
        lua_pop(lua, 1);
    }
    if (!has_more)
        lua_pushnil(lua);
    lua_rawseti(lua, shell, SHELL_CURSOR);
    if (!has_more) {
        lua_pushnil(lua);
        lua_rawseti(lua, shell, SHELL_SOURCE);
        dress_shell(lua, table);
    }
    lua_settop(lua, shell - 1);
    return has_more;
}

static void restore_payer(lua_State *lua, void *payer) {
    runtime_of(lua)->limits.current.payer = *(size_t *)payer;
}

/// The script pays neither the memory nor the time, which the server would have spent anyway.
static void finish_moving(lua_State *lua, int table) {
    budget *limits = &runtime_of(lua)->limits;
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    *(size_t *)push_cleanup(lua, sizeof(size_t), restore_payer) = limits->current.payer;
    budget_keep_time(limits);
    limits->current.payer = 0;
    while (tracking_move_some(lua, table))
        continue;
    budget_keep_time(limits);
    lua_closeslot(lua, -1);
    lua_pop(lua, 1);
}

// ---- Tables that are metatables ----------------------------------------------------------------

/// A metamethod that a table keeps itself can be replaced with no call of __newindex. This finds
/// such writes, and makes them again in the usual way.
static void check_metamethods(lua_State *lua, int table) {
    tracking_push_moved(lua, table);
    int contents = lua_gettop(lua);
    for (const char *const *name = metamethods; *name; name++, lua_settop(lua, contents)) {
        lua_pushstring(lua, *name);
        table_get_field(lua, table, *name);
        entry_push(lua, contents, -2);
        bool is_same = lua_rawequal(lua, -1, -2);
        lua_pop(lua, 1);
        if (!is_same)
            table_set(lua, table);
    }
    lua_pop(lua, 1);
}

void tracking_begin_check(script_heap *heap) {
    if (heap->has_script_run)
        heap->unchecked = heap->metatable_count;
    heap->has_script_run = false;
}

void tracking_check_metatables(lua_State *lua, bool is_slice) {
    script_heap *heap = &runtime_of(lua)->heap;
    push_fixture(lua, FIXTURE_METATABLES);
    int list = lua_gettop(lua);
    for (int done = 0; heap->unchecked > 0 && (!is_slice || done < METATABLES_CHECKED_AT_ONCE);
         done++, heap->unchecked--) {
        if (lua_rawgeti(lua, list, heap->unchecked) != LUA_TNIL) {
            if (tracking_find(lua, -1) &&
                budget_header(lua, -1)->is_metatable) // Or memory ran out.
                check_metamethods(lua, list + 1);
        } else { // It has been collected, so the last takes its place.
            lua_rawgeti(lua, list, heap->metatable_count--);
            lua_rawseti(lua, list, heap->unchecked);
        }
        lua_settop(lua, list);
    }
    lua_pop(lua, 1);
}

void table_push_contents(lua_State *lua, int index) {
    int table = lua_absindex(lua, index);
    const block_header *shell = tracking_find(lua, table);
    if (shell && shell->is_large && is_moving(lua, table))
        finish_moving(lua, table);
    if (shell && budget_header(lua, table)->is_metatable)
        check_metamethods(lua, table);
    tracking_push_moved(lua, table);
}

void table_unwrap(lua_State *lua, int index) {
    index = lua_absindex(lua, index);
    table_push_contents(lua, index);
    lua_replace(lua, index);
}

static void enlist_metatable(lua_State *lua, int table) {
    block_header *header = budget_header(lua, table);
    bool needs_copies = !header->is_metatable && tracking_find(lua, table);
    if (needs_copies) {
        watch_metatable(lua, table);
        for (const char *const *name = metamethods; *name; name++, lua_pop(lua, 2)) {
            lua_pushstring(lua, *name);
            if (table_get_field(lua, table, *name) != LUA_TNIL)
                keep_own_metamethod(lua, table);
        }
    }
    header->is_metatable = true;
    if (needs_copies)
        dress_shell(lua, table);
}

void table_set_metatable(lua_State *lua, int index) {
    int table = lua_absindex(lua, index);
    if (lua_istable(lua, -1))
        enlist_metatable(lua, lua_gettop(lua));
    block_header *shell = push_shell(lua, table);
    if (!shell) {
        lua_setmetatable(lua, table);
        return;
    }
    if (!shell->is_noted)
        tracking_note_whole(lua, table); // The class is saved in its head.
    shell->is_noted = true;
    lua_insert(lua, -2);
    lua_rawseti(lua, -2, SHELL_CLASS);
    lua_pop(lua, 1);
    dress_shell(lua, table);
}

// ---- What scripts call -------------------------------------------------------------------------

static int raw_get(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    luaL_checkany(lua, 2);
    lua_settop(lua, 2);
    table_get(lua, 1);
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
    if (table_get_metafield(lua, 1, "__metatable") == LUA_TNIL && !table_get_metatable(lua, 1))
        lua_pushnil(lua);
    return 1;
}

const luaL_Reg raw_functions[] = {
    {"rawget", raw_get},
    {"rawset", raw_set},
    {"rawlen", raw_length},
    {"getmetatable", get_metatable},
    {0},
};
