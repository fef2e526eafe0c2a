#include "server/scripts/saving.h"

#include "protocol/base64.h"
#include "server/scripts/actor.h"
#include "server/scripts/api/api.h"
#include "server/scripts/heap.h"
#include "server/scripts/timers.h"

// ---- Writing -----------------------------------------------------------------------------------

static void write_reference(lua_State *lua, buffer *out, int table) {
    buffer_append_text(out, HEAP_REFERENCE);
    json_write_id(out, heap_number(lua, table));
    buffer_append_char(out, ']');
}

static void write_timer(lua_State *lua, buffer *out, const actor *owner, const timer *planned) {
    double rate = runtime_of(lua)->shared->options.tick_rate;
    push_ref(lua, planned->action);
    int action = lua_gettop(lua);
    if (lua_istable(lua, action) && lua_geti(lua, action, 1) == LUA_TSTRING) {
        json_write_separator(out);
        buffer_append_char(out, '[');
        json_write_int(out, planned->id);
        json_write_separator(out);
        json_write_double(out, (planned->due - owner->ticks) / rate);
        json_write_separator(out);
        json_write_double(out, planned->period / rate);
        json_write_separator(out);
        write_reference(lua, out, action);
        buffer_append_char(out, ']');
    }
    lua_settop(lua, action - 1);
}

static int write_actor(lua_State *lua) {
    const actor *owner = lua_touserdata(lua, 1);
    buffer *out = &runtime_of(lua)->text;
    buffer_reset(out);
    buffer_append_char(out, '{');
    if (owner->state) {
        json_write_key(out, "state");
        push_ref(lua, owner->state);
        write_reference(lua, out, -1);
    }
    if (owner->last_timer_id) {
        json_write_key(out, "lastTimer");
        json_write_int(out, owner->last_timer_id);
        json_write_key(out, "timers");
        buffer_append_char(out, '[');
        for (size_t i = 0; i < owner->timers.count; i++)
            write_timer(lua, out, owner, &owner->timers.items[i]);
        buffer_append_char(out, ']');
    }
    buffer_append_char(out, '}');
    finish_text(lua);
    return 0;
}

const char *saving_write(const scened_context *context) {
    actor *self = context->state;
    if (!self->state && !self->last_timer_id)
        return NULL;
    script_runtime *runtime = self->code->runtime;
    if (runtime_protect(runtime, NULL, write_actor, self))
        return runtime->text.data;
    runtime->heap.has_failed = true;
    return NULL;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct unpacker {
    lua_State *lua;
    int tables; ///< The index of a list of the tables so far.
    int roots;  ///< That of what heap_push_roots() gave.
} unpacker;

static void expect(lua_State *lua, bool holds) {
    if (!holds)
        luaL_error(lua, "its saved state cannot be read");
}

static void unpack(const unpacker *self, const cJSON *value);

static void unpack_table(const unpacker *self, const cJSON *key) {
    lua_State *lua = self->lua;
    lua_newtable(lua);
    lua_pushvalue(lua, -1);
    lua_rawseti(lua, self->tables, (lua_Integer)lua_rawlen(lua, self->tables) + 1);
    for (; key; key = key->next->next) {
        unpack(self, key);
        unpack(self, key->next);
        lua_rawset(lua, -3);
    }
}

static void unpack_object(const unpacker *self, fixture kind, const cJSON *item) {
    object *made = push_object(self->lua, kind);
    for (int i = 0; i == 0 || i < number_count(made); i++, item = item ? item->next : NULL) {
        unpack(self, item);
        if (number_count(made))
            made->numbers[i] = lua_tonumber(self->lua, -1);
        else
            made->bits = (uint64_t)lua_tointeger(self->lua, -1);
        lua_pop(self->lua, 1);
    }
}

static void unpack_bytes(lua_State *lua, const char *text) {
    buffer *bytes = &runtime_of(lua)->text;
    buffer_reset(bytes);
    expect(lua, base64_decode(bytes, text, strlen(text)));
    lua_pushlstring(lua, bytes->data, bytes->size);
}

/// Pushes nil for a table that a rescue has lost.
static void push_root(const unpacker *self, uint64_t number) {
    if (lua_istable(self->lua, self->roots))
        lua_rawgeti(self->lua, self->roots, (lua_Integer)number);
    else
        lua_pushnil(self->lua);
}

static void unpack_kind(const unpacker *self, const char *kind, const cJSON *first) {
    lua_State *lua = self->lua;
    const char *text = cJSON_GetStringValue(first);
    uint64_t whole = 0;
    bool is_whole = json_to_uint(first, JSON_ID_LIMIT, &whole);
    if (strcmp(kind, "ref") == 0 && is_whole)
        push_root(self, whole);
    else if (strcmp(kind, "table") == 0)
        unpack_table(self, first);
    else if (strcmp(kind, "same") == 0 && is_whole)
        expect(lua, lua_rawgeti(lua, self->tables, (lua_Integer)whole) == LUA_TTABLE);
    else if (strcmp(kind, "integer") == 0 && text)
        lua_pushinteger(lua, strtoll(text, NULL, 10));
    else if (strcmp(kind, "float") == 0 && first)
        lua_pushnumber(lua, text ? strtod(text, NULL) : first->valuedouble);
    else if (strcmp(kind, "bytes") == 0 && text)
        unpack_bytes(lua, text);
    else if (strcmp(kind, "node") == 0 && is_whole)
        push_handle(lua, whole);
    else if (strcmp(kind, "vec3") == 0)
        unpack_object(self, FIXTURE_VEC3, first);
    else if (strcmp(kind, "quat") == 0)
        unpack_object(self, FIXTURE_QUAT, first);
    else if (strcmp(kind, "rng") == 0)
        unpack_object(self, FIXTURE_RNG, first);
    else if (strcmp(kind, "null") == 0)
        push_json_null(lua);
    else
        expect(lua, false);
}

static void unpack(const unpacker *self, const cJSON *value) {
    luaL_checkstack(self->lua, LUA_MINSTACK, NULL);
    if (value && cJSON_IsArray(value) && value->child && cJSON_IsString(value->child)) {
        unpack_kind(self, value->child->valuestring, value->child->next);
        return;
    }
    expect(self->lua, cJSON_IsBool(value) || cJSON_IsNumber(value) || cJSON_IsString(value));
    push_json(self->lua, value);
}

static void unpack_timer(const unpacker *self, actor *owner, const cJSON *item) {
    double numbers[3], rate = runtime_of(self->lua)->shared->options.tick_rate;
    for (int i = 0; i < 3; i++) {
        numbers[i] = cJSON_GetNumberValue(cJSON_GetArrayItem(item, i));
        expect(self->lua, numbers[i] >= 0 && numbers[i] < (double)JSON_ID_LIMIT);
    }
    unpack(self, cJSON_GetArrayItem(item, 3));
    if (lua_isnil(self->lua, -1)) {
        lua_pop(self->lua, 1);
        return;
    }
    expect(self->lua, lua_istable(self->lua, -1));
    timers_add(
        self->lua, owner,
        (timer){(lua_Integer)numbers[0], owner->ticks + numbers[1] * rate, numbers[2] * rate, 0});
}

void saving_restore(lua_State *lua, actor *self) {
    instance *running = actor_instance(self);
    int top = lua_gettop(lua);
    const cJSON *saved = push_parsed(lua, part_text(instance_saved(running), 0));
    lua_newtable(lua);
    heap_push_roots(lua, running);
    unpacker reader = {lua, top + 2, top + 3};
    if (json_get(saved, "state")) {
        unpack(&reader, json_get(saved, "state"));
        expect(lua, lua_istable(lua, -1) || lua_isnil(lua, -1));
        store_ref(lua, &self->state);
    }
    uint64_t last = 0;
    json_to_uint(json_get(saved, "lastTimer"), JSON_ID_LIMIT, &last);
    self->last_timer_id = (lua_Integer)last;
    const cJSON *item, *timers = json_get(saved, "timers");
    cJSON_ArrayForEach (item, timers)
        unpack_timer(&reader, self, item);
    heap_release_roots(lua, running);
    running->awaits_restore = false;
    actor_mark_unsaved(runtime_of(lua), self); // Values from format 1 now move to the heap.
    lua_closeslot(lua, top + 1);
    lua_settop(lua, top);
}
