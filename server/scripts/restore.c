// Brings back the state of a scene's scripts, from the format of heap.h.
//
// That takes two steps. When the nodes are back, all the tables that their rows name are made at
// once, since nodes may share them, and are held as *roots*. Each actor then takes its own when it
// first runs, which for a script that is missing may be never.
//
// When a version is restored, its objects *join* a heap that is in use and has given out their
// numbers. They then get new ones, and the rows are rewritten to name those.
//
// The bytes may come from a scene file, so nothing about them is taken on trust.
#include "server/scripts/heap.h"

#include "protocol/base64.h"
#include "protocol/json_write.h"
#include "server/scene/behaviors.h"
#include "server/scripts/api/api.h"
#include "server/scripts/tracking.h"

enum {
    MOST_INTERNED_TEXT = 40, ///< Lua itself keeps only one copy of each string up to this size.
};

/// It leaves a heap room to go on counting.
#define MOST_NUMBER (BIRTH_MASK / 2)

static void expect(lua_State *lua, bool holds) {
    if (!holds)
        luaL_error(lua, "its saved state cannot be read");
}

// ---- The heap ----------------------------------------------------------------------------------

typedef struct stored_object {
    uint64_t number;
    size_t at; ///< Of its first record.
    bool is_reached;
} stored_object;

typedef struct reader {
    lua_State *lua;
    const buffer *log;
    bool is_stored; ///< The log is what the store has, so its objects need no saving.
    bool is_joining;
    ARRAY(stored_object) objects; ///< By rising number.
    ARRAY(const stored_object *) unfilled;
    size_t payer; ///< For what the script would itself have made.
    const char *at, *end;
    buffer text; ///< Of the row that is being renumbered.
} reader;

/// Tables on the stack of load_all().
enum {
    MADE = 2, ///< What has been made, by number, and strings by content.
    CLASSES,  ///< By table, the metatable that it gets once all are filled.
    ROOTS,    ///< What FIXTURE_ROOTS gets once nothing can fail.
};

static const char *take(reader *self, uint64_t size) {
    expect(self->lua, size <= (uint64_t)(self->end - self->at));
    self->at += size;
    return self->at - size;
}

static uint64_t take_word(reader *self) {
    uint64_t word;
    memcpy(&word, take(self, sizeof word), sizeof word);
    return word;
}

static void choose_payer(const reader *self, bool is_for_script) {
    runtime_of(self->lua)->limits.current.payer = is_for_script ? self->payer : 0;
}

static void keep_made(const reader *self, uint64_t number) {
    choose_payer(self, false);
    lua_pushvalue(self->lua, -1);
    lua_rawseti(self->lua, MADE, (lua_Integer)number);
}

static void push_shared_text(const reader *self, const char *text, size_t size) {
    lua_State *lua = self->lua;
    choose_payer(self, true);
    lua_pushlstring(lua, text, size);
    if (size <= MOST_INTERNED_TEXT)
        return;
    choose_payer(self, false);
    if (keep_if_set(lua, entry_push(lua, MADE, -1)))
        lua_replace(lua, -2);
    else
        entry_copy(lua, MADE, -1, -1);
}

static int compare_objects(const void *left, const void *right) {
    const stored_object *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

static void claim_number(const reader *self, uint64_t number) {
    script_heap *heap = &runtime_of(self->lua)->heap;
    expect(self->lua, number > 0 && number <= MOST_NUMBER);
    if (!self->is_joining && number > heap->last_number)
        heap->last_number = number;
}

/// Even a number that nothing has must not be given out, or old references would find the newcomer.
static stored_object *reach(reader *self, uint64_t number, heap_record *first) {
    claim_number(self, number);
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
    expect(lua, birth <= MOST_NUMBER);
    limits->blocks_made = birth > limits->blocks_made ? birth : limits->blocks_made;
}

/// Pops a table's metatable. That is no change, so it leaves no note.
static void restore_metatable(lua_State *lua, int table) {
    if (!lua_istable(lua, -1) || table_has_field(lua, -1, "__gc")) {
        lua_pop(lua, 1);
        return;
    }
    if (table_has_field(lua, -1, "__metatable")) {
        lua_pushboolean(lua, true);
        fixture_store(lua, FIXTURE_UNPROTECTED, table);
    }
    block_header *shell = tracking_find(lua, table), unused = {0};
    shell = shell ? shell : &unused;
    bool was_noted = shell->is_noted;
    shell->is_noted = true;
    table_set_metatable(lua, table);
    shell->is_noted = was_noted;
}

static void push_empty_table(reader *self, const stored_object *stored, const heap_record *first) {
    lua_State *lua = self->lua;
    table_head head = {.is_large = true}; // A rescue may have lost the head.
    if (first->name_size == 0 && first->content_size >= sizeof head)
        memcpy(&head, first->content, sizeof head);
    expect(lua, head.list_size + head.other_size <= MOST_SMALL_ENTRIES);
    if (!ARRAY_PUSH(self->unfilled, stored))
        raise_out_of_memory(lua);
    choose_payer(self, true);
    lua_createtable(lua, head.list_size, head.other_size);
    choose_payer(self, false);
    if (self->is_stored) {
        lua_newtable(lua);
        lua_insert(lua, -2);
        tracking_resume(lua, -2, stored->number)->is_large = head.is_large != 0;
    } else if (!self->is_joining) {
        lua_pushinteger(lua, (lua_Integer)stored->number);
        fixture_store(lua, FIXTURE_NUMBERS, -2);
    }
    budget_header(lua, -1)->birth = head.birth & BIRTH_MASK;
    note_birth(lua, head.birth);
    if (head.is_list) {
        push_fixture(lua, FIXTURE_LIST);
        restore_metatable(lua, lua_gettop(lua) - 1);
    }
}

/// Pushes nil for what is not there: a weak table may have held it, or a rescue may have lost it.
static void push_reference(reader *self, uint64_t number) {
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
        if (self->is_stored)
            block_mark_saved(budget_header(lua, -1), number);
    } else {
        push_empty_table(self, stored, &first);
    }
    keep_made(self, number);
}

static void push_userdata(reader *self, fixture kind) {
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
    made->number = self->is_joining ? 0 : number & BIRTH_MASK;
    memcpy(&made->birth, bytes, sizeof made->birth);
    memcpy(made->numbers, bytes + sizeof made->birth, payload_size(kind));
    note_birth(lua, made->birth);
    keep_made(self, number);
    if (has_changed && self->is_stored)
        heap_watch_userdata(lua, lua_gettop(lua), number);
}

/// Remembers that `table` lacks the name on top, at the key below it.
static void await_code(lua_State *lua, int table) {
    int name = lua_gettop(lua), places = name + 1;
    if (names_is_news(lua))
        runtime_log(runtime_of(lua), SCENED_LOG_WARN,
                    "saved state has %s, which no script has now: it is left out until one does",
                    lua_tostring(lua, name));
    if (!table)
        return;
    if (!keep_if_set(lua, fixture_push(lua, FIXTURE_MISSING, table))) {
        lua_newtable(lua);
        lua_pushvalue(lua, places);
        fixture_store(lua, FIXTURE_MISSING, table);
    }
    entry_copy(lua, places, lua_isnil(lua, name - 1) ? places : name - 1, name);
    lua_pop(lua, 1);
}

/// For the key and the name on top. What a script has put there meanwhile stays.
static void fill_place(lua_State *lua, int table, int places) {
    int key = lua_gettop(lua) - 1, code = key + 2;
    if (fixture_push(lua, FIXTURE_NAMED, key + 1) == LUA_TNIL)
        return;
    lua_pushvalue(lua, key);
    if (lua_rawequal(lua, key, places)) {
        lua_copy(lua, code, -1);
        if (!table_get_metatable(lua, table))
            restore_metatable(lua, table);
    } else if (table_get(lua, table) == LUA_TNIL) {
        lua_copy(lua, key, -1);
        lua_pushvalue(lua, code);
        table_set(lua, table);
    }
    lua_pushnil(lua);
    entry_store(lua, places, key);
}

void restore_missing_code(lua_State *lua) {
    luaL_checkstack(lua, 2 * LUA_MINSTACK, NULL);
    push_fixture(lua, FIXTURE_MISSING);
    int missing = lua_gettop(lua), table = missing + 1, places = missing + 2;
    for (lua_pushnil(lua); lua_next(lua, missing); lua_pop(lua, 1))
        for (lua_pushnil(lua); lua_next(lua, places); lua_settop(lua, places + 1))
            fill_place(lua, table, places);
    lua_pop(lua, 1);
}

/// The key that it is for in `table` is on top, or nil for a metatable. With no such place, `table`
/// is 0.
static void push_code(reader *self, int table) {
    lua_State *lua = self->lua;
    size_t size = (uint8_t)*take(self, 1);
    choose_payer(self, false);
    lua_pushlstring(lua, take(self, size), size);
    if (names_push_value(lua) == LUA_TNIL) {
        lua_pop(lua, 1);
        await_code(lua, table);
        lua_pushnil(lua);
    }
    lua_replace(lua, -2);
}

static void push_value(reader *self, int table) {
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
        push_shared_text(self, take(self, size), size);
        break;
    case TAG_REFERENCE:
        push_reference(self, take_word(self));
        break;
    case TAG_NAME:
        push_code(self, table);
        break;
    case TAG_VEC3:
        push_userdata(self, FIXTURE_VEC3);
        break;
    case TAG_QUAT:
        push_userdata(self, FIXTURE_QUAT);
        break;
    case TAG_RNG:
        push_userdata(self, FIXTURE_RNG);
        break;
    default:
        expect(lua, false);
    }
}

static void read_entry(reader *self, int table, int contents) {
    lua_State *lua = self->lua;
    bool is_metatable = *self->at == TAG_METATABLE;
    if (is_metatable) {
        take(self, 1);
        lua_pushnil(lua);
    } else {
        push_value(self, 0);
    }
    bool has_place = is_metatable || !lua_isnil(lua, -1);
    push_value(self, has_place ? table : 0);
    choose_payer(self, !is_metatable);
    if (is_metatable)
        lua_copy(lua, table, -2);
    if (has_place)
        lua_rawset(lua, is_metatable ? CLASSES : contents);
    lua_settop(lua, contents);
}

static void fill_table(reader *self, const stored_object *stored) {
    lua_State *lua = self->lua;
    lua_rawgeti(lua, MADE, (lua_Integer)stored->number);
    int table = lua_gettop(lua);
    tracking_push_moved(lua, table);
    heap_record record;
    for (size_t at = stored->at;
         heap_log_next(self->log, &at, &record) && record.object == stored->number;) {
        self->at = record.content;
        self->end = record.content + record.content_size;
        take(self, record.name_size ? 0 : sizeof(table_head));
        while (self->at < self->end)
            read_entry(self, table, table + 1);
    }
    lua_pop(lua, 2);
}

/// A dormant instance hands its saved text on to the one that takes over, so it is named, not held.
/// The text tells it from one that a restored version has replaced, and an undo may bring back.
static void push_root_key(lua_State *lua, const instance *running) {
    lua_pushfstring(lua, "%I %s %s", (lua_Integer)running->id, running->type->name,
                    part_text(instance_saved(running), 0));
}

/// Pops a root into the table below it, and gives the number by which it is known from now on.
static uint64_t keep_root(const reader *self, uint64_t number) {
    lua_State *lua = self->lua;
    if (self->is_joining)
        number =
            lua_istable(lua, -1) ? heap_number_table(lua, -1) : ++runtime_of(lua)->heap.last_number;
    lua_rawseti(lua, -2, (lua_Integer)number);
    return number;
}

static void replace_saved_text(lua_State *lua, instance *running, buffer *text) {
    const char *json = buffer_text(text);
    part *made = json ? part_from_texts(&json, 1) : NULL;
    if (!made)
        raise_out_of_memory(lua);
    part_release(running->extras->saved);
    running->extras->saved = made;
}

static void load_roots(reader *self, instance *running) {
    lua_State *lua = self->lua;
    const part *saved = running->type->callbacks.on_restore ? NULL : instance_saved(running);
    const char *rest = saved ? part_text(saved, 0) : "";
    if (!strstr(rest, HEAP_REFERENCE))
        return;
    self->payer = script_of(running) ? account_of(script_of(running)) : 0;
    buffer *renumbered = &self->text;
    buffer_reset(renumbered);
    lua_newtable(lua);
    for (const char *at = rest; (at = strstr(at, HEAP_REFERENCE));) {
        char *end;
        at += strlen(HEAP_REFERENCE);
        uint64_t number = strtoull(at, &end, 10);
        if (number == 0 || number > MOST_NUMBER)
            continue; // Another kind of behavior may have saved any text.
        push_reference(self, number);
        buffer_append(renumbered, rest, (size_t)(at - rest));
        json_write_id(renumbered, keep_root(self, number));
        rest = end;
    }
    buffer_append_text(renumbered, rest);
    if (self->is_joining)
        replace_saved_text(lua, running, renumbered);
    push_root_key(lua, running);
    lua_insert(lua, -2);
    lua_rawset(lua, ROOTS);
    while (self->unfilled.count > 0)
        fill_table(self, self->unfilled.items[--self->unfilled.count]);
    choose_payer(self, false);
}

static void list_objects(reader *self) {
    heap_record record;
    uint64_t last = 0;
    for (size_t at = 0, start = 0; heap_log_next(self->log, &at, &record); start = at) {
        claim_number(self, record.object);
        expect(self->lua, at <= self->log->size && record.object >= last);
        if (record.object != last &&
            !ARRAY_PUSH(self->objects, (stored_object){.number = record.object, .at = start}))
            raise_out_of_memory(self->lua);
        last = record.object;
    }
}

static int load_all(lua_State *lua) {
    reader *self = lua_touserdata(lua, 1);
    script_runtime *runtime = runtime_of(lua);
    luaL_checkstack(lua, 2 * LUA_MINSTACK, NULL);
    while (lua_gettop(lua) < ROOTS)
        lua_newtable(lua);
    list_objects(self);
    const node_storage *nodes = &runtime->scene->nodes;
    for (scened_id id = 0; (id = next_node_id(nodes, id));) {
        slot node = slot_of(nodes, id);
        const part *list =
            has_flag(nodes, node, NODE_DYING) ? NULL : part_of(nodes, node, PART_BEHAVIORS);
        for (size_t i = 0; i < part_count(list); i++)
            load_roots(self, attachment_at(list, i)->running);
    }
    for (lua_pushnil(lua); lua_next(lua, CLASSES);)
        restore_metatable(lua, ROOTS + 1);
    for (lua_pushnil(lua); lua_next(lua, ROOTS);)
        fixture_store(lua, FIXTURE_ROOTS, ROOTS + 1);
    for (size_t i = 0; self->is_stored && i < self->objects.count; i++)
        if (!self->objects.items[i].is_reached)
            heap_drop(runtime, self->objects.items[i].number);
    return 0;
}

scened_status restore_heap(void *self, const buffer *log, bool is_stored, scened_error *error) {
    script_runtime *runtime = self;
    if (log->size == 0 && !runtime->lua)
        return SCENED_OK;
    bool is_joining = runtime->heap.last_number > 0;
    assert(!is_joining || !is_stored);
    runtime->heap.is_stored |= is_stored;
    runtime->heap.has_tracked_roots = is_stored;
    runtime->scene->heap.has_news = !is_stored;
    if (!runtime_start(runtime))
        return FAIL_MEMORY(error);
    reader work = {
        .lua = runtime->lua, .log = log, .is_stored = is_stored, .is_joining = is_joining};
    lua_gc(runtime->lua, LUA_GCSTOP); // There is next to no garbage.
    bool is_loaded = runtime_protect(runtime, NULL, load_all, &work);
    lua_gc(runtime->lua, LUA_GCRESTART);
    free(work.objects.items);
    free(work.unfilled.items);
    buffer_free(&work.text);
    if (is_loaded)
        return SCENED_OK;
    if (runtime->fault.is_overrun && !runtime->limits.has_system_refused)
        return FAIL(error, SCENED_LIMIT,
                    "the state of a script needs more memory than --max-script-memory (%zu bytes)",
                    runtime->limits.max_memory);
    if (!is_stored && !runtime->fault.is_overrun)
        return FAIL(error, SCENED_INVALID_ARGUMENT, "its \"heap\" is damaged");
    return FAIL(error, SCENED_IO_ERROR, "the state of its scripts: %s", runtime->fault.message);
}

// ---- An actor's row ----------------------------------------------------------------------------
// Format 1 had no heap, and a row keeps its text until its script runs, so the values that it wrote
// in the place of a "ref" are read too. There booleans, UTF-8 strings, integers below 10^15 and
// finite floats with a fraction stand as themselves, and any other is one of these:
//
//     ["table", KEY, VALUE, ...]    ["same", N]: the Nth table, counted from 1 as they are opened
//     ["integer", "DIGITS"]         ["float", NUMBER or "inf", "-inf", "nan", "-0"]
//     ["bytes", "BASE64"]           ["node", ID]          ["rng", VALUE]          ["null"]
//     ["vec3", VALUE, VALUE, VALUE] ["quat", VALUE, VALUE, VALUE, VALUE]

typedef struct unpacker {
    lua_State *lua;
    int tables; ///< The index of a list of the tables so far.
    int roots;  ///< That of the tables that the row names, by number, or of nil.
} unpacker;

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
        // An error can leave a timer overdue.
        expect(self->lua, (numbers[i] >= 0 || i == 1) && fabs(numbers[i]) < (double)JSON_ID_LIMIT);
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

void restore_actor(lua_State *lua, actor *self) {
    instance *running = actor_instance(self);
    int top = lua_gettop(lua);
    const cJSON *saved = push_parsed(lua, part_text(instance_saved(running), 0));
    lua_newtable(lua);
    push_root_key(lua, running);
    fixture_push(lua, FIXTURE_ROOTS, top + 3);
    unpacker text = {lua, top + 2, top + 4};
    if (json_get(saved, "state")) {
        unpack(&text, json_get(saved, "state"));
        expect(lua, lua_istable(lua, -1) || lua_isnil(lua, -1));
        store_ref(lua, &self->state);
    }
    uint64_t last = 0;
    json_to_uint(json_get(saved, "lastTimer"), JSON_ID_LIMIT, &last);
    self->last_timer_id = (lua_Integer)last;
    const cJSON *item, *timers = json_get(saved, "timers");
    cJSON_ArrayForEach (item, timers)
        unpack_timer(&text, self, item);
    lua_pushnil(lua);
    fixture_store(lua, FIXTURE_ROOTS, top + 3);
    running->awaits_restore = false;
    actor_mark_unsaved(runtime_of(lua), self); // Values from format 1 now move to the heap.
    lua_closeslot(lua, top + 1);
    lua_settop(lua, top);
}
