// What scripts can call, and the conversions between their values and the scene's.
// docs/scripts.md is its manual, and lua/scened.lua declares it for editors.
#ifndef SERVER_SCRIPTS_API_API_H
#define SERVER_SCRIPTS_API_API_H

#include "protocol/json_read.h"
#include "protocol/json_write.h"
#include "protocol/support/math3d.h"
#include "server/scene/image.h"
#include "server/scripts/runtime.h"

/// Adds the API to the table of globals on top of the stack.
void api_open(lua_State *lua);

// Each adds its part.
void values_open(lua_State *lua);
void json_open(lua_State *lua);
void node_open(lua_State *lua);
void log_open(lua_State *lua);

// ---- Objects -----------------------------------------------------------------------------------

/// Every userdata that a script can reach is one, so its first word tells what it is.
typedef struct object {
    fixture kind;
    uint32_t birth;                     ///< Orders objects that are keys.
    uint64_t number : 63, is_noted : 1; ///< In the heap, or 0 until it is saved.
    union {
        uint64_t bits; ///< A node's id, or the state of an rng.
        scened_vec3 vector;
        scened_quat quat;
        double numbers[4];
    };
} object;

static inline int number_count(const object *self) {
    return self->kind == FIXTURE_VEC3 ? 3 : self->kind == FIXTURE_QUAT ? 4 : 0;
}

/// NULL if the value is anything else.
static inline object *object_at(lua_State *lua, int index, fixture kind) {
    object *found = lua_touserdata(lua, index);
    return found && found->kind == kind ? found : NULL;
}

object *push_object(lua_State *lua, fixture kind);

/// Makes the metatable of a kind of object. Each of `metamethods` gets the table on top, which
/// holds the methods and is popped, as its upvalue.
void define_kind(lua_State *lua, fixture kind, const char *name, const luaL_Reg *metamethods);

// ---- Values ------------------------------------------------------------------------------------

// Each of these that gives an int gives 1, so that a function can return it.
int push_bool(lua_State *lua, bool value);
int push_number(lua_State *lua, double value);
int push_text(lua_State *lua, const char *text);
int push_vec3(lua_State *lua, scened_vec3 value);
int push_quat(lua_State *lua, scened_quat value);
int push_numbers(lua_State *lua, const double *numbers, int count);

/// Reads a vec3, a quat, a list, or a table with x, y and so on, of at most `most` numbers. Gives
/// how many there were, or -1 for anything else.
int read_numbers(lua_State *lua, int index, double *numbers, int most);

/// Reads what read_numbers() does, or two or three arguments, and moves `*index` past them. `z`
/// completes two numbers.
scened_vec3 take_vec3(lua_State *lua, int *index, double z);

static inline scened_vec3 check_vec3(lua_State *lua, int index) {
    return take_vec3(lua, &index, 0);
}

/// Like take_vec3(), and also reads "x", "y" or "z".
scened_vec3 take_axis(lua_State *lua, int *index);
scened_quat take_quat(lua_State *lua, int *index);

// Each sets a field of the table on top.
void set_vec3_field(lua_State *lua, const char *key, scened_vec3 value);
void set_number_field(lua_State *lua, const char *key, double value);
void set_bool_field(lua_State *lua, const char *key, bool value);
void set_text_field(lua_State *lua, const char *key, const char *text);
void set_function_field(lua_State *lua, const char *key, lua_CFunction function);

// ---- The scene and its nodes -------------------------------------------------------------------

/// The scene. Outside a callback, as at the top level of a file, it raises an error.
static inline scened_scene *check_scene(lua_State *lua) {
    script_runtime *runtime = runtime_of(lua);
    if (!runtime->acting)
        luaL_error(lua, "the scene can be used only from a callback, not while a file is loading");
    return runtime->scene;
}

/// Raises the scene's error after a failure. Otherwise it gives 0.
static inline int check_status(lua_State *lua, scened_status status) {
    return status == SCENED_OK ? 0 : luaL_error(lua, "%s", runtime_of(lua)->scene->error.message);
}

/// The id in a handle, whether or not its node still exists.
static inline scened_id check_handle(lua_State *lua, int index) {
    const object *handle = object_at(lua, index, FIXTURE_NODE);
    return handle ? handle->bits : (scened_id)luaL_typeerror(lua, index, "node");
}

/// The same for a node that can still be read.
scened_id check_node(lua_State *lua, int index);

/// Pushes the one handle of a node.
void push_handle(lua_State *lua, scened_id id);

/// The same, but nil for SCENED_NO_NODE.
int push_node(lua_State *lua, scened_id id);

/// Makes the handles of these ids lead nowhere, because a rollback has taken the ids back.
void forget_handles(lua_State *lua, scened_id first, scened_id end);

/// Gives an empty list of ids, which is freed when the running function ends.
scened_id_list *push_id_list(lua_State *lua);
int push_nodes(lua_State *lua, const scened_id_list *list);

/// Reads a text that the scene can take: it has no NUL.
const char *check_text(lua_State *lua, int index);

/// Raises an error if the table at `index` has a key that is not among `known`, which ends with
/// NULL.
void check_keys(lua_State *lua, int index, const char *const *known);

/// Runs a command with the fields in the table at `index`, which may be absent. `node`, unless it
/// is SCENED_NO_NODE, becomes the field `key`. Pushes the node that it made, if any, and gives how
/// many values it pushed.
int run_edit(lua_State *lua, const char *name, int index, const char *key, scened_id node);

/// The same for a command that only reads. Gives the reply, which lasts until the function ends.
const cJSON *run_query(lua_State *lua, const char *name, int index, const char *key,
                       scened_id node);

/// run_edit() for an `add` whose top starts as a copy of an image.
int run_spawn(lua_State *lua, int index, const scene_image *spawned);

/// scene.spawn.
int spawn(lua_State *lua);

/// Frees the files that have been spawned.
void spawn_forget_all(script_runtime *runtime);

/// Pushes what `find` gives for the query at `index`: a list, or with `is_first` one node or nil.
int push_found(lua_State *lua, scened_id under, int index, bool is_first);

/// Those of `scene` that search among bodies.
extern const luaL_Reg query_functions[];

/// Whether the table at `index` names a past tick, by "tick" or "asSeenBy", and which.
bool tick_field(lua_State *lua, int index, double *tick);

// ---- JSON --------------------------------------------------------------------------------------

/// For the table on top.
void mark_as_list(lua_State *lua);

/// Whether a table counts as a list even when it is empty.
bool is_marked_as_list(lua_State *lua, int index);

static inline bool is_json_null(lua_State *lua, int index) {
    return lua_islightuserdata(lua, index);
}

static inline void push_json_null(lua_State *lua) {
    lua_pushlightuserdata(lua, NULL);
}

/// NULL and null become nil, except that a null in a list is json.null.
int push_json(lua_State *lua, const cJSON *value);
int push_json_text(lua_State *lua, const char *text);

/// Parses JSON, and pushes a cleanup that frees it.
cJSON *push_parsed(lua_State *lua, const char *text);

/// Prints a value into the runtime's text, and gives that.
const char *json_text_at(lua_State *lua, int index);

/// The runtime's text as a C string.
const char *finish_text(lua_State *lua);

/// Frees the memory of the trees that have been built, unless a command is using one.
void json_free_blocks(script_runtime *runtime);

#endif
