#include "server/scripts/heap.h"

#include "server/scene/behaviors.h"
#include "server/scripts/actor.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

#include <openssl/sha.h>

enum {
    MOST_SMALL_ENTRIES = 32,
    MOST_SHORT_TEXT = UINT8_MAX, ///< A longer string is stored once, as an object of its own.
    MOST_INTERNED_TEXT = 40,     ///< Lua itself keeps only one copy of each string up to this size.
    SLICE_NANOSECONDS = 2000000,
    NOTES_PER_LOOK = 16, ///< At the clock.
};

/// The first byte of a value, of a part's name, or of an object's head.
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
    TAG_HASH = 'h',
    TAG_TABLE = 'T',
    TAG_TEXT = 'S',
} tag;

/// The unnamed part of a table starts with this. A small table's entries follow.
typedef struct __attribute__((packed)) table_head {
    uint8_t tag, is_large, is_list;
    uint8_t list_size, other_size; ///< Of a small table, so that it comes back no larger.
    uint64_t birth;                ///< So that `pairs` keeps its order.
} table_head;

static size_t payload_size(fixture kind) {
    return sizeof(double) * (kind == FIXTURE_QUAT ? 4 : kind == FIXTURE_VEC3 ? 3 : 1);
}

/// Has the object at `index` deleted from the store when it is collected. A userdata's header is
/// out of reach, so a table that lives as long stands in for it.
static void watch_object(lua_State *lua, int index, uint64_t number) {
    index = lua_absindex(lua, index);
    push_fixture(lua, FIXTURE_WATCHERS);
    lua_pushvalue(lua, index);
    if (lua_rawget(lua, -2) == LUA_TNIL) {
        lua_pushvalue(lua, index);
        lua_newtable(lua);
        block_header *header = budget_header(lua, -1);
        lua_rawset(lua, -4);
        block_mark_saved(header, number);
    }
    lua_pop(lua, 2);
}

// ---- Writing values ----------------------------------------------------------------------------

uint64_t heap_number(lua_State *lua, int index) {
    const block_header *known = tracking_find(lua, index);
    if (known)
        return known->birth;
    int table = lua_absindex(lua, index), count = 0;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1))
        count++;
    lua_Unsigned length = lua_rawlen(lua, table);
    int listed = length <= (lua_Unsigned)count ? (int)length : 0;
    lua_createtable(lua, listed, count - listed);
    for (lua_pushnil(lua); lua_next(lua, table);) {
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
        lua_rawset(lua, -4);
    }
    tracking_note_whole(lua, table);
    block_header *shell = tracking_start(lua, table, ++runtime_of(lua)->heap.last_number);
    shell->is_noted = true;
    return shell->birth;
}

static void put_record(lua_State *lua, buffer *log, heap_record record) {
    if (runtime_of(lua)->text.failed || !heap_log_append(log, record))
        luaL_error(lua, "out of memory");
}

static void put_word(buffer *out, tag kind, uint64_t word) {
    buffer_append_char(out, (char)kind);
    buffer_append(out, &word, sizeof word);
}

static void put_text(lua_State *lua, buffer *log, int index, bool is_key) {
    buffer *out = &runtime_of(lua)->text;
    size_t size;
    const char *text = lua_tolstring(lua, index, &size);
    if (size <= MOST_SHORT_TEXT) {
        buffer_append(out, (uint8_t[]){TAG_SHORT_TEXT, (uint8_t)size}, 2);
        buffer_append(out, text, size);
        return;
    }
    // A key may be an equal string in the place of the one that the table keeps alive.
    if (is_key) {
        put_word(out, TAG_LONG_KEY, size);
        buffer_append(out, text, size);
        return;
    }
    block_header *header = budget_header(lua, index);
    if (!header->is_saved) {
        size_t start = out->size;
        buffer_append_char(out, TAG_TEXT);
        buffer_append(out, text, size);
        uint64_t number = ++runtime_of(lua)->heap.last_number;
        put_record(lua, log, (heap_record){number, NULL, out->data + start, 0, size + 1});
        block_mark_saved(header, number);
        out->size = start;
    }
    put_word(out, TAG_REFERENCE, header->birth);
}

/// Few vectors change in place, so one is stored where it is used, and by itself only if it does.
static void put_object(lua_State *lua, object *value) {
    script_runtime *runtime = runtime_of(lua);
    if (value->kind == FIXTURE_NODE) {
        put_word(&runtime->text, TAG_NODE, value->bits);
        return;
    }
    if (!value->number)
        value->number = ++runtime->heap.last_number & BIRTH_MASK;
    tag kind = value->kind == FIXTURE_VEC3   ? TAG_VEC3
               : value->kind == FIXTURE_QUAT ? TAG_QUAT
                                             : TAG_RNG;
    put_word(&runtime->text, kind, value->number);
    buffer_append(&runtime->text, &value->birth, sizeof value->birth);
    buffer_append(&runtime->text, value->numbers, payload_size(value->kind));
}

static void put_value(lua_State *lua, buffer *log, int index, bool is_key) {
    buffer *out = &runtime_of(lua)->text;
    int type = lua_type(lua, index);
    if (type == LUA_TBOOLEAN) {
        buffer_append_char(out, lua_toboolean(lua, index) ? TAG_TRUE : TAG_FALSE);
    } else if (lua_isinteger(lua, index)) {
        put_word(out, TAG_INTEGER, (uint64_t)lua_tointeger(lua, index));
    } else if (type == LUA_TNUMBER) {
        buffer_append_char(out, TAG_FLOAT);
        buffer_append(out, &(double){lua_tonumber(lua, index)}, sizeof(double));
    } else if (type == LUA_TSTRING) {
        put_text(lua, log, index, is_key);
    } else if (type == LUA_TTABLE) {
        put_word(out, TAG_REFERENCE, heap_number(lua, index));
    } else if (is_json_null(lua, index)) {
        buffer_append_char(out, TAG_NULL);
    } else {
        put_object(lua, lua_touserdata(lua, index));
    }
}

static bool can_be_saved(lua_State *lua, int index) {
    int type = lua_type(lua, index);
    return type != LUA_TNIL && type != LUA_TFUNCTION && type != LUA_TTHREAD;
}

/// For the key and the value on top.
static void put_entry(lua_State *lua, buffer *log) {
    if (!can_be_saved(lua, -2) || !can_be_saved(lua, -1))
        return;
    put_value(lua, log, -2, true);
    put_value(lua, log, -1, false);
}

// ---- Writing what has changed ------------------------------------------------------------------

static void save_head(lua_State *lua, buffer *log, int table, int contents) {
    buffer *out = &runtime_of(lua)->text;
    block_header *shell = tracking_find(lua, table);
    table_head head = {.tag = TAG_TABLE,
                       .is_list = is_marked_as_list(lua, table),
                       .birth = budget_header(lua, table)->birth};
    size_t count = 0, length = lua_rawlen(lua, contents);
    for (lua_pushnil(lua); !shell->is_large && count <= MOST_SMALL_ENTRIES; lua_pop(lua, 1)) {
        if (!lua_next(lua, contents))
            break;
        count++;
    }
    head.is_large = shell->is_large || count > MOST_SMALL_ENTRIES;
    head.list_size = head.is_large || length > count ? 0 : (uint8_t)length;
    head.other_size = head.is_large ? 0 : (uint8_t)(count - head.list_size);
    buffer_append(out, &head, sizeof head);
    if (head.is_large && !shell->is_large)
        tracking_note_all_parts(lua, table);
    for (lua_pushnil(lua); !head.is_large && lua_next(lua, contents); lua_pop(lua, 1))
        put_entry(lua, log);
    put_record(lua, log, (heap_record){shell->birth, NULL, out->data, 0, out->size});
    shell->is_large = head.is_large != 0;
    tracking_rearm(lua, table);
}

/// Names sort so that the runs of a list come back in order.
static void put_part_name(lua_State *lua, buffer *log, int which) {
    buffer *out = &runtime_of(lua)->text;
    const object *value = lua_touserdata(lua, which);
    if (lua_isinteger(lua, which)) {
        put_word(out, TAG_INTEGER, __builtin_bswap64((uint64_t)lua_tointeger(lua, which)));
    } else if (lua_type(lua, which) == LUA_TSTRING && lua_rawlen(lua, which) > MOST_SHORT_TEXT) {
        uint8_t hash[1 + SHA256_DIGEST_LENGTH] = {TAG_HASH};
        out->failed |=
            !SHA256((const uint8_t *)lua_tostring(lua, which), lua_rawlen(lua, which), hash + 1);
        buffer_append(out, hash, sizeof hash);
    } else {
        put_value(lua, log, which, true);
        if (value && !out->failed)
            out->size = 1 + sizeof(uint64_t); // Its number names it, whatever it holds.
    }
}

static void save_part(lua_State *lua, buffer *log, int table, int which, int contents) {
    const buffer *out = &runtime_of(lua)->text;
    put_part_name(lua, log, which);
    size_t name_size = out->size;
    bool is_run = lua_isinteger(lua, which);
    for (int i = 0; i < (is_run ? 1 << RUN_BITS : 1); i++, lua_pop(lua, 2)) {
        if (is_run)
            lua_pushinteger(lua, lua_tointeger(lua, which) * (1 << RUN_BITS) + i);
        else
            lua_pushvalue(lua, which);
        lua_pushvalue(lua, -1);
        lua_rawget(lua, contents);
        put_entry(lua, log);
    }
    put_record(lua, log,
               (heap_record){tracking_find(lua, table)->birth, out->data, out->data + name_size,
                             name_size, out->size - name_size});
}

/// For the value and the part on top.
static void save_noted(lua_State *lua, buffer *log) {
    int which = lua_gettop(lua), noted = which - 1;
    buffer *out = &runtime_of(lua)->text;
    buffer_reset(out);
    object *value = lua_touserdata(lua, noted);
    if (value) {
        watch_object(lua, noted, value->number);
        put_object(lua, value);
        put_record(lua, log, (heap_record){value->number, NULL, out->data, 0, out->size});
        value->is_noted = false;
        return;
    }
    heap_number(lua, noted); // Memory may have run out just after it was noted.
    table_push_contents(lua, noted);
    if (lua_isnil(lua, which))
        save_head(lua, log, noted, which + 1);
    else
        save_part(lua, log, noted, which, which + 1);
}

typedef struct saving {
    buffer *log;
    bool is_slice;
} saving;

static int save_changes(lua_State *lua) {
    const saving *work = lua_touserdata(lua, 1);
    script_runtime *runtime = runtime_of(lua);
    script_heap *heap = &runtime->heap;
    // A slice that follows another does twice what scripts have added in between. So slices come to
    // an end, and soon if the same tables change at every tick.
    lua_Integer owed = heap->notes_left ? 2 * (heap->note_count - heap->notes_left) : 0, note;
    int64_t deadline = 0;
    for (lua_Integer done = 0; tracking_peek(lua, &note); done++, lua_settop(lua, 1)) {
        if (work->is_slice && done >= owed && (done - owed) % NOTES_PER_LOOK == 0) {
            int64_t now = budget_clock(CLOCK_MONOTONIC);
            deadline = deadline ? deadline : now + SLICE_NANOSECONDS;
            if (now > deadline)
                break;
        }
        save_noted(lua, work->log);
        tracking_settle(lua, note);
    }
    heap->notes_left = heap->note_count;
    buffer_reset(&runtime->text);
    for (; heap->collected.count > 0; heap->collected.count--)
        put_record(lua, work->log,
                   (heap_record){.object = heap->collected.items[heap->collected.count - 1]});
    ARRAY_CLEAR(heap->collected, 1024);
    runtime->scene->heap.has_news = heap->note_count > 0;
    return 0;
}

static bool save(void *self, buffer *log, bool is_slice) {
    script_runtime *runtime = self;
    bool had_failed = runtime->heap.has_failed;
    runtime->heap.has_failed = false;
    return !had_failed && (!runtime->scene->heap.has_news ||
                           runtime_protect(runtime, NULL, save_changes, &(saving){log, is_slice}));
}

/// If memory runs out, the object stays in the store until the next start.
static void on_collected(void *self, uint64_t number) {
    script_runtime *runtime = self;
    if (ARRAY_PUSH(runtime->heap.collected, number))
        runtime->scene->heap.has_news = true;
}

// ---- Reading -----------------------------------------------------------------------------------

typedef struct stored_object {
    uint64_t number;
    size_t at; ///< Of its first record.
    bool is_reached;
} stored_object;

typedef struct loading {
    lua_State *lua;
    const buffer *log;
    ARRAY(stored_object) objects; ///< By rising number.
    ARRAY(const stored_object *) unfilled;
    size_t payer; ///< For what the script would itself have made.
    const char *at, *end;
} loading;

enum {
    MADE = 2, ///< The index of a table of what has been made, by number, and of strings by content.
};

static const char *take(loading *self, uint64_t size) {
    if (size > (uint64_t)(self->end - self->at))
        luaL_error(self->lua, "a saved value is cut short");
    self->at += size;
    return self->at - size;
}

static uint64_t take_word(loading *self) {
    uint64_t word;
    memcpy(&word, take(self, sizeof word), sizeof word);
    return word;
}

static void choose_payer(const loading *self, bool is_for_script) {
    runtime_of(self->lua)->limits.current.payer = is_for_script ? self->payer : 0;
}

static void keep_made(const loading *self, uint64_t number) {
    choose_payer(self, false);
    lua_pushvalue(self->lua, -1);
    lua_rawseti(self->lua, MADE, (lua_Integer)number);
}

static void push_text(const loading *self, const char *text, size_t size) {
    lua_State *lua = self->lua;
    choose_payer(self, true);
    lua_pushlstring(lua, text, size);
    if (size <= MOST_INTERNED_TEXT)
        return;
    choose_payer(self, false);
    lua_pushvalue(lua, -1);
    if (lua_rawget(lua, MADE) == LUA_TNIL) {
        lua_copy(lua, -2, -1);
        lua_pushvalue(lua, -1);
        lua_pushvalue(lua, -1);
        lua_rawset(lua, MADE);
    }
    lua_replace(lua, -2);
}

static int compare_objects(const void *left, const void *right) {
    const stored_object *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/// Even a number that nothing has must not be given out, or old references would find the newcomer.
static stored_object *reach(loading *self, uint64_t number, heap_record *first) {
    script_heap *heap = &runtime_of(self->lua)->heap;
    heap->last_number = number > heap->last_number ? number : heap->last_number;
    stored_object *found = self->objects.count == 0
                               ? NULL
                               : bsearch(&(stored_object){.number = number}, self->objects.items,
                                         self->objects.count, sizeof *found, compare_objects);
    if (found) {
        found->is_reached = true;
        heap_log_next(self->log, &(size_t){found->at}, first);
    }
    return found;
}

static void note_birth(lua_State *lua, uint64_t birth) {
    budget *limits = &runtime_of(lua)->limits;
    limits->blocks_made = birth > limits->blocks_made ? birth : limits->blocks_made;
}

static void push_empty_table(loading *self, const stored_object *stored, const heap_record *first) {
    lua_State *lua = self->lua;
    table_head head = {.is_large = true}; // A rescue may have lost the head.
    if (first->name_size == 0 && first->content_size >= sizeof head)
        memcpy(&head, first->content, sizeof head);
    if (!ARRAY_PUSH(self->unfilled, stored))
        luaL_error(lua, "out of memory");
    choose_payer(self, false);
    lua_newtable(lua);
    budget_header(lua, -1)->birth = head.birth & BIRTH_MASK;
    note_birth(lua, head.birth);
    if (head.is_list)
        mark_as_list(lua);
    choose_payer(self, true);
    lua_createtable(lua, head.list_size, head.other_size);
    choose_payer(self, false);
    tracking_start(lua, -2, stored->number)->is_large = head.is_large != 0;
}

/// Pushes nil for what is not there: a weak table may have held it, or a rescue may have lost it.
static void push_reference(loading *self, uint64_t number) {
    lua_State *lua = self->lua;
    heap_record first;
    if (lua_rawgeti(lua, MADE, (lua_Integer)number) != LUA_TNIL)
        return;
    const stored_object *stored = reach(self, number, &first);
    if (!stored)
        return;
    lua_pop(lua, 1);
    if (first.name_size == 0 && first.content_size > 1 + MOST_SHORT_TEXT &&
        *first.content == TAG_TEXT) {
        choose_payer(self, true);
        lua_pushlstring(lua, first.content + 1, first.content_size - 1);
        block_mark_saved(budget_header(lua, -1), number);
    } else {
        push_empty_table(self, stored, &first);
    }
    keep_made(self, number);
}

static void push_saved_object(loading *self, fixture kind) {
    lua_State *lua = self->lua;
    uint64_t number = take_word(self);
    size_t size = sizeof(uint32_t) + payload_size(kind);
    const char *bytes = take(self, size);
    if (lua_rawgeti(lua, MADE, (lua_Integer)number) != LUA_TNIL)
        return;
    lua_pop(lua, 1);
    heap_record own;
    bool has_changed = reach(self, number, &own) && own.content_size > size;
    bytes = has_changed ? own.content + own.content_size - size : bytes;
    choose_payer(self, true);
    object *made = push_object(lua, kind);
    made->number = number & BIRTH_MASK;
    memcpy(&made->birth, bytes, sizeof made->birth);
    memcpy(made->numbers, bytes + sizeof made->birth, payload_size(kind));
    note_birth(lua, made->birth);
    keep_made(self, number);
    if (has_changed)
        watch_object(lua, -1, number);
}

static void push_value(loading *self) {
    lua_State *lua = self->lua;
    tag kind = (tag)*take(self, 1);
    double number;
    uint64_t size;
    switch (kind) {
    case TAG_FALSE:
    case TAG_TRUE:
        lua_pushboolean(lua, kind == TAG_TRUE);
        break;
    case TAG_NULL:
        push_json_null(lua);
        break;
    case TAG_INTEGER:
        lua_pushinteger(lua, (lua_Integer)take_word(self));
        break;
    case TAG_FLOAT:
        memcpy(&number, take(self, sizeof number), sizeof number);
        lua_pushnumber(lua, number);
        break;
    case TAG_NODE:
        push_handle(lua, take_word(self));
        break;
    case TAG_SHORT_TEXT:
    case TAG_LONG_KEY:
        size = kind == TAG_LONG_KEY ? take_word(self) : (uint8_t)*take(self, 1);
        push_text(self, take(self, size), size);
        break;
    case TAG_REFERENCE:
        push_reference(self, take_word(self));
        break;
    case TAG_VEC3:
        push_saved_object(self, FIXTURE_VEC3);
        break;
    case TAG_QUAT:
        push_saved_object(self, FIXTURE_QUAT);
        break;
    case TAG_RNG:
        push_saved_object(self, FIXTURE_RNG);
        break;
    default:
        luaL_error(lua, "a saved value cannot be read");
    }
}

static void fill_table(loading *self, const stored_object *stored) {
    lua_State *lua = self->lua;
    lua_rawgeti(lua, MADE, (lua_Integer)stored->number);
    table_unwrap(lua, -1);
    heap_record record;
    for (size_t at = stored->at;
         heap_log_next(self->log, &at, &record) && record.object == stored->number;) {
        self->at = record.content;
        self->end = record.content + record.content_size;
        take(self, record.name_size ? 0 : sizeof(table_head));
        while (self->at < self->end) {
            push_value(self);
            push_value(self);
            choose_payer(self, true);
            if (lua_isnil(lua, -2))
                lua_pop(lua, 2);
            else
                lua_rawset(lua, -3);
        }
    }
    lua_pop(lua, 1);
}

/// A dormant instance hands its saved text on to the one that takes over, so it is named, not held.
static void push_root_key(lua_State *lua, const instance *running) {
    push_fixture(lua, FIXTURE_ROOTS);
    lua_pushfstring(lua, "%I %s", (lua_Integer)running->id, running->type->name);
}

void heap_push_roots(lua_State *lua, const instance *running) {
    push_root_key(lua, running);
    lua_rawget(lua, -2);
    lua_replace(lua, -2);
}

void heap_release_roots(lua_State *lua, const instance *running) {
    push_root_key(lua, running);
    lua_pushnil(lua);
    lua_rawset(lua, -3);
    lua_pop(lua, 1);
}

static void load_roots(loading *self, const instance *running) {
    lua_State *lua = self->lua;
    const part *saved = instance_saved(running);
    const char *at = saved ? strstr(part_text(saved, 0), HEAP_REFERENCE) : NULL;
    if (!at)
        return;
    self->payer = script_of(running) ? account_of(script_of(running)) : 0;
    push_root_key(lua, running);
    lua_newtable(lua);
    for (; at; at = strstr(at + 1, HEAP_REFERENCE)) {
        uint64_t number = strtoull(at + strlen(HEAP_REFERENCE), NULL, 10);
        push_reference(self, number);
        lua_rawseti(lua, -2, (lua_Integer)number);
    }
    lua_rawset(lua, -3);
    lua_pop(lua, 1);
    while (self->unfilled.count > 0)
        fill_table(self, self->unfilled.items[--self->unfilled.count]);
    choose_payer(self, false);
}

static int load_all(lua_State *lua) {
    loading *self = lua_touserdata(lua, 1);
    script_runtime *runtime = runtime_of(lua);
    lua_newtable(lua);
    heap_record record;
    for (size_t at = 0, start = 0; heap_log_next(self->log, &at, &record); start = at) {
        if (record.object != runtime->heap.last_number &&
            !ARRAY_PUSH(self->objects, (stored_object){.number = record.object, .at = start}))
            return luaL_error(lua, "out of memory");
        runtime->heap.last_number = record.object;
    }
    const node_storage *nodes = &runtime->scene->nodes;
    for (scened_id id = 0; (id = next_node_id(nodes, id));) {
        const part *list = part_of(nodes, slot_of(nodes, id), PART_BEHAVIORS);
        for (size_t i = 0; i < part_count(list); i++)
            load_roots(self, attachment_at(list, i)->running);
    }
    for (size_t i = 0; i < self->objects.count; i++)
        if (!self->objects.items[i].is_reached)
            on_collected(runtime, self->objects.items[i].number);
    return 0;
}

static scened_status restore(void *self, const buffer *log, scened_error *error) {
    script_runtime *runtime = self;
    if (log->size == 0 && !runtime->lua)
        return SCENED_OK;
    if (!runtime_start(runtime))
        return FAIL_MEMORY(error);
    loading work = {.lua = runtime->lua, .log = log};
    lua_gc(runtime->lua, LUA_GCSTOP); // There is next to no garbage.
    bool is_loaded = runtime_protect(runtime, NULL, load_all, &work);
    lua_gc(runtime->lua, LUA_GCRESTART);
    free(work.objects.items);
    free(work.unfilled.items);
    if (is_loaded)
        return SCENED_OK;
    if (runtime->fault.is_overrun && !runtime->limits.has_system_refused)
        return FAIL(error, SCENED_LIMIT,
                    "the state of a script needs more memory than --max-script-memory (%zu bytes)",
                    runtime->limits.max_memory);
    return FAIL(error, SCENED_IO_ERROR, "the state of its scripts: %s", runtime->fault.message);
}

void heap_attach(script_runtime *runtime) {
    runtime->scene->heap = (scene_heap){.self = runtime, .save = save, .restore = restore};
    runtime->limits.on_collected = on_collected;
    runtime->limits.owner = runtime;
}
