#include "server/scripts/saving.h"

#include "protocol/base64.h"
#include "server/scripts/actor.h"
#include "server/scripts/api/api.h"
#include "server/scripts/sandbox/sandbox.h"
#include "server/scripts/timers.h"

#include <inttypes.h>

enum {
    MAX_STATE_DEPTH = 200, ///< It leaves room within JSON_MAX_VALUE_DEPTH for what is around it.
};

// ---- Writing -----------------------------------------------------------------------------------

typedef struct packer {
    lua_State *lua;
    buffer *out;
    int numbers; ///< The index of a table that gives each table so far its number.
    lua_Integer table_count;
} packer;

static void check_room(lua_State *lua, size_t extra) {
    check_text_room(lua, extra, runtime_of(lua)->scene->options.max_props, "--max-props");
}

static void open_kind(buffer *out, const char *kind) {
    buffer_append_char(out, '[');
    json_write_string(out, kind);
}

static void pack_text(buffer *out, const char *kind, const char *text) {
    open_kind(out, kind);
    json_write_separator(out);
    json_write_string(out, text);
    buffer_append_char(out, ']');
}

static void pack_integer(buffer *out, lua_Integer value) {
    if (value > -(lua_Integer)JSON_ID_LIMIT && value < (lua_Integer)JSON_ID_LIMIT) {
        json_write_int(out, value);
        return;
    }
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%lld", value);
    pack_text(out, "integer", digits);
}

static void pack_float(buffer *out, double value) {
    if (isnan(value) || isinf(value)) {
        pack_text(out, "float", isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
    } else if (value == 0 && signbit(value)) {
        pack_text(out, "float", "-0");
    } else if (value != floor(value)) {
        json_write_double(out, value);
    } else {
        buffer_append_text(out, "[\"float\",");
        json_write_double(out, value);
        buffer_append_char(out, ']');
    }
}

static void pack_string(const packer *self, int index) {
    size_t size;
    const char *text = lua_tolstring(self->lua, index, &size);
    check_room(self->lua, size);
    if (is_clean_text(text, size)) {
        json_write_string(self->out, text);
        return;
    }
    buffer_append_text(self->out, "[\"bytes\",\"");
    base64_encode(self->out, text, size);
    buffer_append_text(self->out, "\"]");
}

static void pack_object(buffer *out, const object *value) {
    static const char *const kinds[] = {[FIXTURE_NODE] = "node",
                                        [FIXTURE_VEC3] = "vec3",
                                        [FIXTURE_QUAT] = "quat",
                                        [FIXTURE_RNG] = "rng"};
    open_kind(out, value ? kinds[value->kind] : "null");
    for (int i = 0; value && i < number_count(value); i++) {
        json_write_separator(out);
        pack_float(out, value->numbers[i]);
    }
    if (value && !number_count(value)) {
        json_write_separator(out);
        pack_integer(out, (lua_Integer)value->bits);
    }
    buffer_append_char(out, ']');
}

static bool is_plain(lua_State *lua, int index) {
    return !lua_isfunction(lua, index) && !lua_isthread(lua, index);
}

/// A state that is too large is tried again at every save, so this spares it the sorting.
static void check_room_for_entries(lua_State *lua, int table) {
    const size_t least_entry = sizeof ",1,1" - 1;
    size_t size = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        if (is_plain(lua, -2) && is_plain(lua, -1))
            size += least_entry + (lua_type(lua, -2) == LUA_TSTRING ? lua_rawlen(lua, -2) : 0);
        check_room(lua, size);
    }
}

static void pack(packer *self, int index, int depth);

static void pack_table(packer *self, int table, int depth) {
    lua_State *lua = self->lua;
    check_nesting(lua, depth, MAX_STATE_DEPTH);
    lua_pushvalue(lua, table);
    if (lua_rawget(lua, self->numbers) != LUA_TNIL) {
        open_kind(self->out, "same");
        pack(self, -1, depth);
    } else {
        lua_pushvalue(lua, table);
        lua_pushinteger(lua, ++self->table_count);
        lua_rawset(lua, self->numbers);
        open_kind(self->out, "table");
        check_room_for_entries(lua, table);
        // The order in which tables are restored is the order in which `pairs` gives them as keys.
        for (lua_Integer i = 1, count = push_sorted_keys(lua, table); i <= count; i++) {
            lua_rawgeti(lua, -1, i);
            lua_pushvalue(lua, -1);
            lua_rawget(lua, table);
            if (is_plain(lua, -2) && is_plain(lua, -1)) {
                pack(self, -2, depth + 1);
                pack(self, -1, depth + 1);
            }
            lua_pop(lua, 2);
        }
        lua_pop(lua, 1);
    }
    lua_pop(lua, 1);
    buffer_append_char(self->out, ']');
}

static void pack(packer *self, int index, int depth) {
    lua_State *lua = self->lua;
    check_room(lua, 0);
    if (self->out->size && self->out->data[self->out->size - 1] != ':')
        json_write_separator(self->out);
    if (lua_isboolean(lua, index))
        json_write_bool(self->out, lua_toboolean(lua, index));
    else if (lua_isinteger(lua, index))
        pack_integer(self->out, lua_tointeger(lua, index));
    else if (lua_type(lua, index) == LUA_TNUMBER)
        pack_float(self->out, lua_tonumber(lua, index));
    else if (lua_type(lua, index) == LUA_TSTRING)
        pack_string(self, index);
    else if (lua_istable(lua, index))
        pack_table(self, lua_absindex(lua, index), depth);
    else
        pack_object(self->out, lua_touserdata(lua, index));
}

static void pack_timer(packer *self, const actor *owner, const timer *planned) {
    lua_State *lua = self->lua;
    double rate = runtime_of(lua)->shared->options.tick_rate;
    push_ref(lua, planned->action);
    int action = lua_gettop(lua);
    if (lua_istable(lua, action) && lua_rawgeti(lua, action, 1) == LUA_TSTRING) {
        json_write_separator(self->out);
        buffer_append_char(self->out, '[');
        json_write_int(self->out, planned->id);
        json_write_separator(self->out);
        json_write_double(self->out, (planned->due - owner->ticks) / rate);
        json_write_separator(self->out);
        json_write_double(self->out, planned->period / rate);
        pack(self, action, 0);
        buffer_append_char(self->out, ']');
    }
    lua_settop(lua, action - 1);
}

static int pack_actor(lua_State *lua) {
    const actor *owner = lua_touserdata(lua, 1);
    lua_newtable(lua);
    packer self = {lua, &runtime_of(lua)->text, lua_gettop(lua), 0};
    buffer_reset(self.out);
    buffer_append_char(self.out, '{');
    if (owner->state) {
        json_write_key(self.out, "state");
        push_ref(lua, owner->state);
        pack(&self, -1, 0);
    }
    if (owner->last_timer_id) {
        json_write_key(self.out, "lastTimer");
        json_write_int(self.out, owner->last_timer_id);
        json_write_key(self.out, "timers");
        buffer_append_char(self.out, '[');
        for (size_t i = 0; i < owner->timers.count; i++)
            pack_timer(&self, owner, &owner->timers.items[i]);
        buffer_append_char(self.out, ']');
    }
    buffer_append_char(self.out, '}');
    finish_text(lua);
    return 0;
}

const char *saving_write(const scened_context *context) {
    actor *self = context->state;
    if (!self->state && !self->last_timer_id)
        return NULL;
    script_runtime *runtime = self->code->runtime;
    if (runtime_protect(runtime, NULL, pack_actor, self))
        return runtime->text.data;
    char heading[NAME_MAX + 100];
    (void)snprintf(heading, sizeof heading,
                   "the state of %s on node %" PRIu64 " is not being saved", self->code->file->path,
                   context->node);
    runtime_log_fault(runtime, self->code, heading);
    return NULL;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct unpacker {
    lua_State *lua;
    int tables; ///< The index of a list of the tables so far.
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

static void unpack_kind(const unpacker *self, const char *kind, const cJSON *first) {
    lua_State *lua = self->lua;
    const char *text = cJSON_GetStringValue(first);
    uint64_t whole = 0;
    bool is_whole = json_to_uint(first, JSON_ID_LIMIT, &whole);
    if (strcmp(kind, "table") == 0)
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
    expect(self->lua, lua_istable(self->lua, -1));
    timers_add(
        self->lua, owner,
        (timer){(lua_Integer)numbers[0], owner->ticks + numbers[1] * rate, numbers[2] * rate, 0});
}

void saving_restore(lua_State *lua, actor *self, const char *json) {
    int top = lua_gettop(lua);
    const cJSON *saved = push_parsed(lua, json);
    lua_newtable(lua);
    unpacker reader = {lua, lua_gettop(lua)};
    if (json_get(saved, "state")) {
        unpack(&reader, json_get(saved, "state"));
        expect(lua, lua_istable(lua, -1));
        store_ref(lua, &self->state);
    }
    uint64_t last = 0;
    json_to_uint(json_get(saved, "lastTimer"), JSON_ID_LIMIT, &last);
    self->last_timer_id = (lua_Integer)last;
    const cJSON *item, *timers = json_get(saved, "timers");
    cJSON_ArrayForEach (item, timers)
        unpack_timer(&reader, self, item);
    lua_closeslot(lua, top + 1);
    lua_settop(lua, top);
}
