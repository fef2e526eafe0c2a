// Notices every change to a table that has been saved, whoever makes it and by whatever path.
//
// Lua reports a write only to a key that a table lacks. So a table that is saved is hollowed out:
// it keeps its identity, its entries move to a second table, its contents, and it gets a metatable
// of ours, its shell, which passes reads on and takes note of writes. Scripts see none of this, as
// long as C code reaches a script's tables through metamethods or the functions here.
//
// Only a scene that is stored has such tables. heap.c says what becomes of the notes.
#ifndef SERVER_SCRIPTS_TRACKING_H
#define SERVER_SCRIPTS_TRACKING_H

#include "server/scripts/runtime.h"

enum {
    /// A large table is saved in parts: integer keys in runs of 1 << RUN_BITS, and others singly.
    RUN_BITS = 5,
};

// ---- Any table ---------------------------------------------------------------------------------

/// Pushes the table that has the entries of the table at `index`, for raw reads.
void table_push_contents(lua_State *lua, int index);

/// Puts that table in the place of the one at `index`.
void table_unwrap(lua_State *lua, int index);

// Like lua_rawlen(), lua_rawgeti(), lua_rawset(), lua_getmetatable() and lua_setmetatable().
size_t table_length(lua_State *lua, int index);
int table_get_at(lua_State *lua, int index, lua_Integer key);
void table_set(lua_State *lua, int index);
bool table_get_metatable(lua_State *lua, int index);
void table_set_metatable(lua_State *lua, int index);

/// Like luaL_getmetafield().
int table_get_metafield(lua_State *lua, int index, const char *name);

/// Pushes a table through which the integer keys from `first` to `last` can be assigned with the
/// same effect as through the table at `index`, but faster.
void table_push_for_writing(lua_State *lua, int index, lua_Integer first, lua_Integer last);

/// rawget, rawset, rawlen and getmetatable.
extern const luaL_Reg raw_functions[];

// ---- Tables that are saved ---------------------------------------------------------------------

/// The header of a table's shell, whose `birth` is the table's number in the heap. NULL if it has
/// no shell.
block_header *tracking_find(lua_State *lua, int index);

/// Gives a table a shell and a number. It pops a table, which becomes its contents, and then
/// clears the table's own entries.
block_header *tracking_start(lua_State *lua, int index, uint64_t number);

/// Has the next write to a small table noted again.
void tracking_rearm(lua_State *lua, int index);

/// Notes that a table or an object must be saved. For a large table, that is only its head.
void tracking_note_whole(lua_State *lua, int index);

/// For a table that is about to become a large one.
void tracking_note_all_parts(lua_State *lua, int table);

/// Pushes the value and the part of the newest note, or gives false. The part is nil for the whole,
/// the number of a run, or a key. The note stays until tracking_settle() is given `*note`.
bool tracking_peek(lua_State *lua, lua_Integer *note);
void tracking_settle(lua_State *lua, lua_Integer note);

#endif
