// A scene's scripts from start to end: loading files, `require`, and reloading.
//
// A file is loaded when something first needs it, by running its top level. It remembers which
// files it required and at what *generation*, so saving one file reloads all that depend on it. A
// load that fails leaves the version before in place.
#include "server/scripts/scripts.h"
#include "protocol/suggest.h"
#include "server/scene/scene.h"
#include "server/scripts/api/api.h"
#include "server/scripts/heap.h"
#include "server/scripts/sandbox/sandbox.h"

#include <assert.h>

const char *const callback_names[CALLBACK_COUNT] = {
    [ON_ENTER_SCENE] = "onEnterScene",
    [ON_READY] = "onReady",
    [ON_PHYSICS_PROCESS] = "onPhysicsProcess",
    [ON_PROCESS] = "onProcess",
    [ON_INPUT] = "onInput",
    [ON_EXIT_SCENE] = "onExitScene",
    [ON_WORLD_CHANGED] = "onWorldChanged",
    [ON_CLIENT_JOINED] = "onClientJoined",
    [ON_CLIENT_LEFT] = "onClientLeft",
    [ON_SIGNAL] = "onSignal",
    [ON_PLAYER_SIGNAL] = "onPlayerSignal",
    [ON_CONTACT_ENTER] = "onContactEnter",
    [ON_CONTACT_EXIT] = "onContactExit",
    [ON_AREA_ENTER] = "onAreaEnter",
    [ON_AREA_EXIT] = "onAreaExit",
    [ON_RELOAD] = "onReload",
};

script *script_obtain(script_runtime *runtime, const script_file *file) {
    while (runtime->scripts.count <= file->index)
        if (!ARRAY_PUSH(runtime->scripts, NULL))
            return NULL;
    script **place = &runtime->scripts.items[file->index];
    if (!*place && budget_open_accounts(&runtime->limits, file->index + 2) &&
        (*place = malloc(sizeof **place)))
        **place = (script){.runtime = runtime, .file = file};
    return *place;
}

// ---- What a file returns -----------------------------------------------------------------------

/// A misspelt callback would otherwise just never run.
static void warn_of_misspellings(lua_State *lua, const script *self, int table) {
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING || strncmp(lua_tostring(lua, -2), "on", 2) != 0)
            continue;
        suggestion guess = {.typed = lua_tostring(lua, -2)};
        for (script_callback kind = 0; kind < CALLBACK_COUNT; kind++)
            suggestion_consider(&guess, callback_names[kind]);
        if (guess.best && strcmp(guess.best, guess.typed) != 0)
            runtime_log(self->runtime, SCENED_LOG_WARN,
                        "%s: \"%s\" is not a callback; did you mean \"%s\"?", self->file->path,
                        guess.typed, guess.best);
    }
}

/// Pushes each callback, or nil.
static void push_callbacks(lua_State *lua, const script *self, int table) {
    const char *path = self->file->path;
    luaL_checkstack(lua, CALLBACK_COUNT + LUA_MINSTACK, NULL);
    bool is_table = lua_istable(lua, table);
    if (!is_table && self->type)
        luaL_error(lua, "%s must end by returning a table, not %s", path,
                   luaL_typename(lua, table));
    if (self->type) {
        warn_of_misspellings(lua, self, table);
        int kind = lua_getfield(lua, table, "parameters");
        if (kind != LUA_TNIL && kind != LUA_TTABLE)
            luaL_error(lua, "%s: parameters must be a table of defaults", path);
        lua_pop(lua, 1);
    }
    for (script_callback kind = 0; kind < CALLBACK_COUNT; kind++) {
        if (!self->type)
            lua_pushnil(lua);
        else if (lua_getfield(lua, table, callback_names[kind]) != LUA_TNIL &&
                 !lua_isfunction(lua, -1))
            luaL_error(lua, "%s: %s must be a function, not a %s", path, callback_names[kind],
                       luaL_typename(lua, -1));
    }
}

static int run_top_level(lua_State *lua) {
    script *self = lua_touserdata(lua, 1);
    if (script_compile(lua, self->file, &self->source) != LUA_OK)
        return lua_error(lua);
    sandbox_push_globals(lua);
    lua_setupvalue(lua, -2, 1);
    lua_call(lua, 0, 1);
    push_callbacks(lua, self, 2);
    budget_check(lua);
    for (script_callback kind = CALLBACK_COUNT; kind-- > 0;)
        store_ref(lua, &self->callbacks[kind]);
    store_ref(lua, &self->result);
    return 0;
}

static int name_code(lua_State *lua) {
    const script *self = lua_touserdata(lua, 1);
    push_ref(lua, self->result);
    if (self->result)
        names_learn(lua, self->file->name);
    restore_missing_code(lua);
    return 0;
}

// ---- Loading -----------------------------------------------------------------------------------

static bool run_file(script *self) {
    assert(self->is_loading);
    script_runtime *runtime = self->runtime;
    actor *acting = runtime->acting;
    script *loading = runtime->loading;
    runtime->acting = NULL;
    runtime->loading = self;
    // The version before may hold all that the script is allowed, and is still needed.
    runtime->limits.accounts.items[account_of(self)].ceiling +=
        runtime->limits.accounts.items[account_of(self)].used;
    bool has_run = runtime_protect(runtime, self, run_top_level, self);
    runtime->limits.accounts.items[account_of(self)].ceiling = runtime->limits.max_memory;
    runtime->acting = acting;
    runtime->loading = loading;
    return has_run;
}

static scened_status load(script *self) {
    script_runtime *runtime = self->runtime;
    self->needs.count = 0;
    self->logged_fault = 0;
    TRY(script_folder_copy(runtime->folder, self->file, &self->source, &self->tried_version,
                           &self->refusal));
    bool can_run = !self->source.failed && runtime_start(runtime);
    bool has_run = can_run && run_file(self);
    buffer_free(&self->source);
    if (!can_run) {
        self->tried_version = 0;
        return FAIL_MEMORY(&self->refusal);
    }
    if (has_run) {
        // If memory runs out, its code has no names, and saving says so.
        runtime_protect(runtime, NULL, name_code, self);
        return self->refusal.code = SCENED_OK;
    }
    runtime_log_fault(runtime, self, "a script cannot be loaded");
    runtime->fault.is_set = false;
    return FAIL(&self->refusal, SCENED_SCRIPT_ERROR, "%s", runtime->fault.message);
}

static bool is_stale(const script *self) {
    bool has_changed = self->tried_version != self->file->version;
    for (size_t i = 0; i < self->needs.count && !has_changed; i++) {
        const script_need *need = &self->needs.items[i];
        script_update(need->module);
        has_changed = need->module->generation != need->generation;
    }
    return has_changed;
}

void script_update(script *self) {
    // Without the second test, a file would be looked at once for each chain that requires it.
    uint64_t changes = script_folder_changes(self->runtime->folder);
    if (self->is_loading || (self->tried_version && self->changes_seen == changes))
        return;
    self->changes_seen = changes;
    self->is_loading = true;
    bool was_tried = self->tried_version > 0, is_due = is_stale(self);
    if (is_due && load(self) == SCENED_OK) {
        self->generation++;
        self->is_new = was_tried;
        if (self->type)
            behavior_adopt_callbacks(self);
    } else if (is_due && self->generation) {
        logger_write(&self->runtime->shared->log, SCENED_LOG_WARN,
                     "%s was not reloaded: the version before goes on", self->file->path);
    }
    self->is_loading = false;
}

static bool note_need(script *self, script *module) {
    for (size_t i = 0; i < self->needs.count; i++)
        if (self->needs.items[i].module == module)
            return true;
    return ARRAY_PUSH(self->needs, (script_need){module, module->generation});
}

int script_require(lua_State *lua) {
    script_runtime *runtime = runtime_of(lua);
    const script_file *file;
    scened_error error;
    if (script_folder_find(runtime->folder, luaL_checkstring(lua, 1), runtime->loading, &file,
                           &error))
        return luaL_error(lua, "%s", error.message);
    script *module = script_obtain(runtime, file);
    if (!module)
        raise_out_of_memory(lua);
    if (module->is_loading)
        return luaL_error(lua, "%s requires itself, by way of other files or not", file->path);
    // A callback gets the version that is running. Only scripts_refresh() may replace that.
    if (runtime->loading || !module->generation)
        script_update(module);
    if (runtime->loading && !note_need(runtime->loading, module))
        raise_out_of_memory(lua);
    if (!module->generation)
        return luaL_error(lua, "%s", module->refusal.message);
    if (module->result)
        push_ref(lua, module->result);
    else
        lua_pushboolean(lua, true);
    return 1;
}

// ---- All the scripts of a scene -----------------------------------------------------------------

/// False if memory ran out.
static bool register_new_files(script_runtime *self) {
    const script_file *file;
    for (size_t i = 0; (file = script_folder_file(self->folder, i)); i++) {
        if (!file->is_behavior || !file->version)
            continue;
        script *each = script_obtain(self, file);
        if (!each)
            return false;
        if (each->was_offered)
            continue;
        scened_status status = behavior_register(each);
        if (status == SCENED_LIMIT)
            return false;
        each->was_offered = true;
        if (status != SCENED_OK)
            logger_write(&self->shared->log, SCENED_LOG_WARN, "%s cannot be a behavior: %s",
                         file->path, self->scene->error.message);
    }
    return true;
}

script_runtime *scripts_create(script_folder *folder, stage *host) {
    script_runtime *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->scene = host->scene;
    self->folder = folder;
    self->shared = host->service;
    self->host = host;
    self->limits.max_time = host->options->max_script_time;
    self->limits.max_memory = host->options->max_script_memory;
    if (!register_new_files(self)) {
        scripts_destroy(self);
        return NULL;
    }
    heap_attach(self);
    return self;
}

void scripts_destroy(script_runtime *self) {
    if (!self)
        return;
    self->limits.lua = NULL;
    if (self->lua)
        lua_close(self->lua);
    for (size_t i = 0; i < self->scripts.count; i++) {
        if (self->scripts.items[i])
            free(self->scripts.items[i]->needs.items);
        free(self->scripts.items[i]);
    }
    free(self->scripts.items);
    free(self->limits.accounts.items);
    free(self->heap.collected.items);
    id_set_free(&self->revisits);
    buffer_free(&self->text);
    json_free_blocks(self);
    spawn_forget_all(self);
    free(self);
}

static void announce(script *self) {
    self->is_new = false;
    if (self->type) {
        behavior_restart(self);
        dormant_wake(self->runtime->scene, self->type->name);
    }
    logger_write(&self->runtime->shared->log, SCENED_LOG_INFO, "reloaded %s", self->file->path);
}

void scripts_refresh(script_runtime *self) {
    assert(!self->acting && !self->loading);
    self->scene->lifecycle.runs++;
    for (size_t i = 0; i < self->scripts.count; i++)
        if (self->scripts.items[i] && self->scripts.items[i]->tried_version)
            script_update(self->scripts.items[i]);
    for (size_t i = 0; i < self->scripts.count; i++)
        if (self->scripts.items[i] && self->scripts.items[i]->is_new)
            announce(self->scripts.items[i]);
    if (!register_new_files(self))
        logger_write(&self->shared->log, SCENED_LOG_ERROR, "out of memory for a new script");
}
