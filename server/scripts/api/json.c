// Lua's values as JSON and back, and the protocol's commands as a script runs them.
//
// A Lua value is turned straight into a tree of cJSON values. A command's handler takes that tree
// as it takes a client's request, so `node:add{...}` has the checks and the messages of `add`, and
// no text is printed or parsed on the way. Where text is wanted, it is printed from the same tree.
#include "server/commands/request.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <assert.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <unistr.h>

// ---- From JSON ---------------------------------------------------------------------------------

void mark_as_list(lua_State *lua) {
    push_fixture(lua, FIXTURE_LIST);
    table_set_metatable(lua, -2);
}

bool is_marked_as_list(lua_State *lua, int index) {
    if (!table_get_metatable(lua, index))
        return false;
    push_fixture(lua, FIXTURE_LIST);
    bool is_list = lua_rawequal(lua, -1, -2);
    lua_pop(lua, 2);
    return is_list;
}

static void push_container(lua_State *lua, const cJSON *value) {
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    bool is_list = cJSON_IsArray(value);
    int count = cJSON_GetArraySize(value);
    lua_createtable(lua, is_list ? count : 0, is_list ? 0 : count);
    if (is_list)
        mark_as_list(lua);
    lua_Integer index = 0;
    for (const cJSON *item = value->child; item; item = item->next) {
        if (is_list && cJSON_IsNull(item))
            push_json_null(lua);
        else
            push_json(lua, item);
        if (is_list)
            lua_rawseti(lua, -2, ++index);
        else
            lua_setfield(lua, -2, item->string);
    }
}

int push_json(lua_State *lua, const cJSON *value) {
    int64_t whole = 0;
    if (!value || cJSON_IsNull(value))
        lua_pushnil(lua);
    else if (cJSON_IsBool(value))
        lua_pushboolean(lua, cJSON_IsTrue(value));
    else if (json_to_int64(value, &whole))
        lua_pushinteger(lua, whole);
    else if (cJSON_IsNumber(value))
        lua_pushnumber(lua, value->valuedouble);
    else if (cJSON_IsString(value))
        lua_pushstring(lua, value->valuestring);
    else
        push_container(lua, value);
    return 1;
}

static void delete_parsed(lua_State *lua, void *place) {
    (void)lua;
    cJSON_Delete(*(cJSON **)place);
}

cJSON *push_parsed(lua_State *lua, const char *text) {
    cJSON **place = push_cleanup(lua, sizeof(cJSON *), delete_parsed);
    scened_error error;
    if (json_parse(text, strlen(text), place, &error) != SCENED_OK)
        luaL_error(lua, "%s", error.message);
    return *place;
}

int push_json_text(lua_State *lua, const char *text) {
    lua_pushnil(lua);
    int result = lua_gettop(lua);
    if (text) {
        push_json(lua, push_parsed(lua, text));
        lua_replace(lua, result);
        lua_closeslot(lua, result + 1);
        lua_settop(lua, result);
    }
    return 1;
}

// ---- To JSON -----------------------------------------------------------------------------------

/// Memory for a tree that has outgrown the stack. The runtime holds it, since an error may strike.
struct tree_block {
    tree_block *older;
    alignas(cJSON) char bytes[];
};

/// Holds one tree, until the next json_free_blocks(). No Lua code runs while it is built.
typedef struct builder {
    lua_State *lua;
    size_t text_size; ///< The least that the tree would take as text.
    char *next;
    size_t room, capacity;
    alignas(cJSON) char first_block[2048];
} builder;

void json_free_blocks(script_runtime *runtime) {
    // A command may load a script, which may build a tree while that of the command is in use.
    if (runtime->commands_running > 0)
        return;
    for (tree_block *block; (block = runtime->tree_blocks); free(block))
        runtime->tree_blocks = block->older;
}

static void builder_start(builder *self, lua_State *lua) {
    json_free_blocks(runtime_of(lua));
    self->lua = lua;
    self->text_size = 0;
    self->next = self->first_block;
    self->room = self->capacity = sizeof self->first_block;
}

static void *allocate(builder *self, size_t size) {
    size = (size + alignof(cJSON) - 1) / alignof(cJSON) * alignof(cJSON);
    if (size > self->room) {
        script_runtime *runtime = runtime_of(self->lua);
        self->room = self->capacity = size + self->capacity * 2;
        tree_block *block = malloc(sizeof *block + self->capacity);
        if (!block)
            raise_out_of_memory(self->lua);
        block->older = runtime->tree_blocks;
        runtime->tree_blocks = block;
        self->next = block->bytes;
    }
    self->next += size;
    self->room -= size;
    return self->next - size;
}

/// A string that is just as long as the limit fits, in spite of its quotes.
static void check_text_size(lua_State *lua, size_t size) {
    size_t most = runtime_of(lua)->shared->options.max_line;
    if (size > most + strlen("\"\""))
        luaL_error(lua, "the value's JSON is larger than --max-line (%I bytes)", (lua_Integer)most);
}

static cJSON *make(builder *self, int type) {
    self->text_size += strlen("0,");
    cJSON *made = allocate(self, sizeof *made);
    *made = (cJSON){.type = type};
    return made;
}

/// As in cJSON's own trees, the first item's `prev` is the last.
static void append(cJSON *container, cJSON *item) {
    if (container->child) {
        item->prev = container->child->prev;
        item->prev->next = item;
    } else {
        container->child = item;
    }
    container->child->prev = item;
}

static char *copy_text(builder *self, const char *text, size_t size) {
    check_text_size(self->lua, self->text_size += size);
    if (strlen(text) != size || u8_check((const uint8_t *)text, size))
        luaL_error(self->lua, "JSON cannot hold a string that is not UTF-8, or has a NUL in it");
    return memcpy(allocate(self, size + 1), text, size + 1);
}

static char *copy_digits(builder *self, lua_Integer value) {
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRId64, (int64_t)value);
    return copy_text(self, digits, (size_t)size);
}

static cJSON *make_float(builder *self, double value) {
    if (!isfinite(value))
        luaL_error(self->lua, "JSON cannot hold a number that is not finite");
    cJSON *made = make(self, cJSON_Number);
    made->valuedouble = value;
    made->valueint = (int)fmax(INT_MIN, fmin(value, INT_MAX));
    return made;
}

/// A large one also keeps its digits, as json_parse() would have it.
static cJSON *make_integer(builder *self, lua_Integer value) {
    cJSON *made = make_float(self, (double)value);
    if (fabs(made->valuedouble) >= (double)JSON_ID_LIMIT)
        made->valuestring = copy_digits(self, value);
    return made;
}

typedef struct table_key {
    const char *text; ///< NULL for an integer.
    size_t size;
    lua_Integer number;
} table_key;

/// The order of `pairs`.
static int compare_keys(const void *left, const void *right) {
    const table_key *a = left, *b = right;
    if (a->text && b->text)
        return strcmp(a->text, b->text);
    if (a->text || b->text)
        return a->text ? 1 : -1;
    return (a->number > b->number) - (a->number < b->number);
}

static cJSON *build(builder *self, int index, int depth);

static cJSON *build_object(builder *self, int contents, size_t count, int depth) {
    lua_State *lua = self->lua;
    table_key *keys = allocate(self, count * sizeof *keys), *key = keys;
    for (lua_pushnil(lua); lua_next(lua, contents) && key < keys + count; lua_pop(lua, 1), key++) {
        *key = (table_key){0};
        if (lua_type(lua, -2) == LUA_TSTRING)
            key->text = lua_tolstring(lua, -2, &key->size);
        else if (lua_isinteger(lua, -2))
            key->number = lua_tointeger(lua, -2);
        else
            luaL_error(lua, "JSON has no key for a %s: use strings or integers",
                       luaL_typename(lua, -2));
    }
    for (table_key *each = keys; each < key; each++)
        each->text = each->text ? copy_text(self, each->text, each->size) : NULL;
    if (key - keys > 1)
        qsort(keys, (size_t)(key - keys), sizeof *keys, compare_keys);
    cJSON *made = make(self, cJSON_Object);
    for (const table_key *each = keys; each < key; each++, lua_pop(lua, 1)) {
        if (each->text)
            lua_pushlstring(lua, each->text, each->size);
        else
            lua_pushinteger(lua, each->number);
        lua_rawget(lua, contents);
        cJSON *member = build(self, lua_gettop(lua), depth + 1);
        member->string = each->text ? (char *)each->text : copy_digits(self, each->number);
        append(made, member);
    }
    return made;
}

static cJSON *build_table(builder *self, int table, int depth) {
    lua_State *lua = self->lua;
    if (depth >= JSON_MAX_VALUE_DEPTH)
        luaL_error(lua, "tables nest more than %d deep, or one holds itself", JSON_MAX_VALUE_DEPTH);
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    check_text_size(lua, self->text_size);
    budget_check(lua);
    table_push_contents(lua, table);
    int contents = lua_gettop(lua);
    // Keys differ, so if all are integers from 1 on and none is past their count, they make a list.
    lua_Integer count = 0, last = 0;
    for (lua_pushnil(lua); lua_next(lua, contents); lua_pop(lua, 1), count++) {
        lua_Integer key = lua_isinteger(lua, -2) ? lua_tointeger(lua, -2) : 0;
        last = key < 1 ? LUA_MAXINTEGER : key > last ? key : last;
    }
    bool is_list = count > 0 ? last == count : is_marked_as_list(lua, table);
    cJSON *made =
        is_list ? make(self, cJSON_Array) : build_object(self, contents, (size_t)count, depth);
    for (lua_Integer i = 1; is_list && i <= count; i++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, contents, i);
        append(made, build(self, contents + 1, depth + 1));
    }
    lua_settop(lua, contents - 1);
    return made;
}

static cJSON *build_userdata(builder *self, const object *given) {
    if (given->kind == FIXTURE_NODE)
        return make_integer(self, (lua_Integer)given->bits);
    if (given->kind == FIXTURE_RNG)
        luaL_error(self->lua, "JSON cannot hold a rng");
    cJSON *list = make(self, cJSON_Array);
    for (int i = 0; i < number_count(given); i++)
        append(list, make_float(self, given->numbers[i]));
    return list;
}

static cJSON *build(builder *self, int index, int depth) {
    lua_State *lua = self->lua;
    size_t size;
    switch (lua_type(lua, index)) {
    case LUA_TBOOLEAN:
        return make(self, lua_toboolean(lua, index) ? cJSON_True : cJSON_False);
    case LUA_TNUMBER:
        return lua_isinteger(lua, index) ? make_integer(self, lua_tointeger(lua, index))
                                         : make_float(self, lua_tonumber(lua, index));
    case LUA_TSTRING: {
        const char *text = lua_tolstring(lua, index, &size);
        cJSON *made = make(self, cJSON_String);
        made->valuestring = copy_text(self, text, size);
        return made;
    }
    case LUA_TTABLE:
        return build_table(self, index, depth);
    case LUA_TUSERDATA:
        return build_userdata(self, lua_touserdata(lua, index));
    case LUA_TFUNCTION:
    case LUA_TTHREAD:
        luaL_error(lua, "JSON cannot hold a %s", luaL_typename(lua, index));
        return NULL;
    default:
        return make(self, cJSON_NULL);
    }
}

const char *finish_text(lua_State *lua) {
    const char *text = buffer_text(&runtime_of(lua)->text);
    if (!text)
        raise_out_of_memory(lua);
    return text;
}

const char *json_text_at(lua_State *lua, int index) {
    script_runtime *runtime = runtime_of(lua);
    builder tree;
    builder_start(&tree, lua);
    const cJSON *value = build(&tree, lua_absindex(lua, index), 0);
    buffer_reset(&runtime->text);
    json_write_value(&runtime->text, value);
    json_free_blocks(runtime);
    check_text_size(lua, runtime->text.size);
    return finish_text(lua);
}

// ---- Commands ----------------------------------------------------------------------------------

/// Lua cannot tell an empty list from an empty object, but the declaration of a field does.
static void settle_empty_lists(cJSON *fields, const value_type *declared) {
    type_member member;
    for (cJSON *field = fields->child; field; field = field->next) {
        bool is_empty = field->type == cJSON_Object && !field->child;
        bool has_objects = field->type == cJSON_Array && cJSON_IsObject(field->child);
        if (!(is_empty || has_objects) || !type_find_member(declared, field->string, &member))
            continue;
        const value_type *type =
            member.type->kind == KIND_NULLABLE ? member.type->item : member.type;
        if (type->kind != KIND_LIST)
            continue;
        field->type = cJSON_Array;
        for (cJSON *item = field->child; item && type->item->kind == KIND_OBJECT; item = item->next)
            if (item->type == cJSON_Object)
                settle_empty_lists(item, type->item);
    }
}

/// Leaves the keys of the reply in the runtime's text, and gives the node that the command made.
static scened_id run_handler(lua_State *lua, const char *name, int index, const char *key,
                             scened_id node, const scene_image *spawned) {
    budget_check(lua);
    script_runtime *runtime = runtime_of(lua);
    check_scene(lua);
    bool has_fields = !lua_isnoneornil(lua, index);
    if (has_fields)
        luaL_checktype(lua, index, LUA_TTABLE);
    builder tree;
    builder_start(&tree, lua);
    cJSON *fields = has_fields ? build_table(&tree, index, 0) : make(&tree, cJSON_Object);
    luaL_argcheck(lua, fields->type == cJSON_Object, index, "its fields must have names");
    check_text_size(lua, tree.text_size);
    if (node) {
        append(fields, make_integer(&tree, (lua_Integer)node));
        fields->child->prev->string = (char *)key;
    }
    const command *chosen = command_named(name);
    assert(chosen);
    if (chosen->request)
        settle_empty_lists(fields, chosen->request);

    client nobody = {.service = runtime->shared,
                     .member = {.stage = runtime->host},
                     .rights = &(grant){.role = SCENED_ROLE_ADMIN}};
    call running = {.service = runtime->shared,
                    .client = &nobody,
                    .member = &nobody.member,
                    .scene = runtime->scene,
                    .spawned = spawned};
    runtime->commands_running++;
    scened_status status = request_run_for_behavior(&running, chosen, fields);
    runtime->commands_running--;
    json_free_blocks(runtime);
    // Only now is the runtime's text free: the command may have loaded a script.
    if (running.reply.data || running.reply.failed) {
        buffer_free(&runtime->text);
        runtime->text = running.reply;
    }
    if (status != SCENED_OK)
        luaL_error(lua, "%s: %s", spawned ? "spawn" : name, running.error.message);
    return running.new_node;
}

int run_edit(lua_State *lua, const char *name, int index, const char *key, scened_id node) {
    scened_id made = run_handler(lua, name, index, key, node, NULL);
    return made ? push_node(lua, made) : 0;
}

int run_spawn(lua_State *lua, int index, const scene_image *spawned) {
    return push_node(lua, run_handler(lua, "add", index, NULL, SCENED_NO_NODE, spawned));
}

const cJSON *run_query(lua_State *lua, const char *name, int index, const char *key,
                       scened_id node) {
    run_handler(lua, name, index, key, node, NULL);
    return push_parsed(lua, lua_pushfstring(lua, "{%s}", finish_text(lua)));
}

// ---- The library -------------------------------------------------------------------------------

static int encode(lua_State *lua) {
    return push_text(lua, json_text_at(lua, 1));
}

static int decode(lua_State *lua) {
    const char *text = check_text(lua, 1);
    luaL_argcheck(lua, lua_rawlen(lua, 1) <= runtime_of(lua)->shared->options.max_line, 1,
                  "the text is longer than --max-line");
    return push_json_text(lua, text);
}

static int list(lua_State *lua) {
    if (lua_isnone(lua, 1))
        lua_newtable(lua);
    luaL_checktype(lua, 1, LUA_TTABLE);
    lua_settop(lua, 1);
    mark_as_list(lua);
    return 1;
}

void json_open(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"encode", encode}, {"decode", decode}, {"list", list}, {0}};
    push_fixture(lua, FIXTURE_LIST);
    set_text_field(lua, "__metatable", "list");
    lua_pop(lua, 1);
    luaL_newlib(lua, functions);
    push_json_null(lua);
    lua_setfield(lua, -2, "null");
    lua_setfield(lua, -2, "json");
}
