// The format in which the state of scripts is saved, which heap.c writes and restore.c reads.
//
// A table that a node's state can reach is an object of the scene's heap. It gets a number, and is
// stored once, however many nodes share it. docs/formats.md has the bytes. The node's own row says
// which objects are its state and its timers:
//
//     {"state": ["ref", NUMBER], "lastTimer": ID, "timers": [[ID, SECONDS_LEFT, PERIOD, ["ref",
//     NUMBER]]]}
#ifndef SERVER_SCRIPTS_HEAP_H
#define SERVER_SCRIPTS_HEAP_H

#include "server/scripts/runtime.h"

#define HEAP_REFERENCE "[\"ref\","

enum {
    MOST_SHORT_TEXT = UINT8_MAX, ///< A longer string is stored once, as an object of its own.
};

/// The first byte of a value, of a piece's name, or of an object's head.
typedef enum tag {
    TAG_FALSE = 'f',
    TAG_TRUE = 't',
    TAG_NULL = 'z',
    TAG_INTEGER = 'i',
    TAG_FLOAT = 'd',
    TAG_NODE = 'n',
    TAG_SHORT_TEXT = 's',
    TAG_LONG_KEY = 'k',
    TAG_REFERENCE = 'r',
    TAG_VEC3 = 'v',
    TAG_QUAT = 'q',
    TAG_RNG = 'g',
    TAG_NAME = 'c',      ///< Of a function or a table that a file has made.
    TAG_METATABLE = 'm', ///< In the place of a key.
    TAG_HASH = 'h',
    TAG_TABLE = 'T',
    TAG_TEXT = 'S',
} tag;

/// The unnamed piece of a table starts with this. A small table's entries follow.
typedef struct __attribute__((packed)) table_head {
    uint8_t tag, is_large, is_list;
    uint8_t list_size, other_size; ///< Of a small table, so that it comes back no larger.
    uint64_t birth;                ///< So that `pairs` keeps its order.
} table_head;

static inline size_t payload_size(fixture kind) {
    return sizeof(double) * (kind == FIXTURE_QUAT ? 4 : kind == FIXTURE_VEC3 ? 3 : 1);
}

// ---- heap.c ------------------------------------------------------------------------------------

/// Makes a runtime the heap of its scene.
void heap_attach(script_runtime *runtime);

/// on_save.
const char *heap_save_actor(const scened_context *context);

/// The number of the table at `index`, which gets one if it has none.
uint64_t heap_number_table(lua_State *lua, int index);

/// Has an object deleted from the store.
void heap_drop(script_runtime *runtime, uint64_t number);

/// Has that done when the userdata at `index` is collected.
void heap_watch_userdata(lua_State *lua, int index, uint64_t number);

// ---- restore.c ---------------------------------------------------------------------------------

/// The `restore` of the scene's heap.
scened_status restore_heap(void *self, const buffer *log, bool is_stored, scened_error *error);

/// Gives an actor its state and its timers, if its instance awaits that.
void restore_actor(lua_State *lua, actor *self);

/// After a file has loaded, puts back the code that restore_heap() did not find.
void restore_missing_code(lua_State *lua);

// ---- names.c -----------------------------------------------------------------------------------

/// Pops what a file has returned, and names the functions and tables that can be reached from it.
void names_learn(lua_State *lua, const char *file);

static inline bool has_name(lua_State *lua, int index) {
    return pop_is_set(lua, fixture_push(lua, FIXTURE_NAMES, index));
}

/// Pushes what the name on top stands for, or nil. It loads the name's file if need be.
int names_push_value(lua_State *lua);

/// Warns, once for each place in a file, that the function or coroutine at `index` cannot be saved.
/// `what` says what is lost. `key` is the index of the key that it is under, or 0.
void names_warn_of_loss(lua_State *lua, int index, int key, const char *what);

/// Whether the text on top is one that has not been given here before.
bool names_is_news(lua_State *lua);

#endif
