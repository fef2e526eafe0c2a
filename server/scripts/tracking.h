// A script's tables, as C code must reach them.
//
// A table that has been saved does not hold its own entries: tracking.c says why. Scripts see none
// of that, as long as C code uses metamethods or the functions here, and never lua_rawget() or
// lua_next() on a script's table.
#ifndef SERVER_SCRIPTS_TRACKING_H
#define SERVER_SCRIPTS_TRACKING_H

#include "server/scripts/runtime.h"

// ---- Any table ---------------------------------------------------------------------------------

// Like lua_rawlen(), lua_rawget(), lua_rawgeti(), lua_rawset(), and the three for metatables.
size_t table_length(lua_State *lua, int index);
int table_get(lua_State *lua, int index);
int table_get_at(lua_State *lua, int index, lua_Integer key);
void table_set(lua_State *lua, int index);
bool table_get_metatable(lua_State *lua, int index);
int table_get_metafield(lua_State *lua, int index, const char *name);
void table_set_metatable(lua_State *lua, int index);

/// Like table_get(), for a key that is a C string.
int table_get_field(lua_State *lua, int index, const char *name);

static inline bool table_has_field(lua_State *lua, int index, const char *name) {
    return pop_is_set(lua, table_get_field(lua, index, name));
}

/// Pushes a plain table with the entries of the table at `index`, for lua_next(). That can take as
/// long as going through them does.
void table_push_contents(lua_State *lua, int index);

/// Puts that table in the place of the one at `index`.
void table_unwrap(lua_State *lua, int index);

/// Pushes a table through which the integer keys from `first` to `last` can be assigned with the
/// same effect as through the table at `index`, but faster.
void table_push_for_writing(lua_State *lua, int index, lua_Integer first, lua_Integer last);

/// Counts the entries of a plain table, but no more than `most`.
size_t count_entries(lua_State *lua, int index, size_t most);

/// rawget, rawset, rawlen and getmetatable.
extern const luaL_Reg raw_functions[];

// ---- Tables that are saved ---------------------------------------------------------------------

enum {
    /// A table that has had more entries is large, and is saved in pieces.
    MOST_SMALL_ENTRIES = 32,
    /// A piece is one key, or a run of 1 << RUN_BITS integer keys.
    RUN_BITS = 5,
};

/// Fills FIXTURE_RELAYS.
void tracking_open(lua_State *lua);

/// The header of a table's shell, whose `birth` is the table's number in the heap. NULL if it has
/// no shell.
block_header *tracking_find(lua_State *lua, int index);

/// Gives a table a shell and a number, and notes it. The time that takes has a bound.
void tracking_start(lua_State *lua, int index, uint64_t number);

/// The same for an empty table that is already stored. It pops what becomes its contents.
block_header *tracking_resume(lua_State *lua, int index, uint64_t number);

/// Moves a few entries of a table that is large, or has just outgrown being small, and notes them.
/// True if more remain.
bool tracking_move_some(lua_State *lua, int index);

/// Pushes the contents, without the entries that have yet to move there.
void tracking_push_moved(lua_State *lua, int index);

/// Has the next write to a small table noted again.
void tracking_rearm(lua_State *lua, int index);

/// Notes that a table or a userdata must be saved. For a large table, that is only its head.
void tracking_note_whole(lua_State *lua, int index);

/// Any script may have replaced a metamethod in a saved table, which leaves no note.
static inline void tracking_note_script_run(script_runtime *runtime) {
    runtime->heap.has_script_run = true;
    runtime->heap.is_gathered = false;
    runtime->scene->heap.has_news |= runtime->heap.metatable_count > 0;
}

/// Makes all the saved metatables due for a look, if a script has run since the last began.
void tracking_begin_check(script_heap *heap);

/// Notes the metamethods that have been replaced in those that are due: in all, or in a few.
void tracking_check_metatables(lua_State *lua, bool is_slice);

/// Pushes the value and the piece of the newest note, or gives false. The piece is nil for the
/// whole, the number of a run, or a key. The note stays until tracking_settle() is given `*note`.
bool tracking_peek(lua_State *lua, lua_Integer *note);
void tracking_settle(lua_State *lua, lua_Integer note);

#endif
