// The protocol's commands, run for a script. So `node:add{...}` takes what `add` takes, with the
// same checks and messages.
#include "server/commands/delegate.h"
#include "server/scripts/api/api.h"

/// Lua cannot tell an empty list from an empty object, but the field's name does.
static void settle_empty_lists(cJSON *fields) {
    static const char *const lists[] = {"groups", "children", "fields", "audience", NULL};
    for (cJSON *field = cJSON_IsObject(fields) ? fields->child : NULL; field; field = field->next) {
        if (cJSON_IsObject(field) && !field->child && choice_index(lists, field->string) >= 0)
            field->type = cJSON_Array;
        if (strcmp(field->string, "children") == 0)
            for (cJSON *child = field->child; child; child = child->next)
                settle_empty_lists(child);
    }
}

const cJSON *run_command(lua_State *lua, const char *name, int index, const char *key,
                         scened_id node) {
    script_runtime *runtime = runtime_of(lua);
    check_scene(lua);
    budget_check(lua);
    bool has_fields = !lua_isnoneornil(lua, index);
    if (has_fields)
        luaL_checktype(lua, index, LUA_TTABLE);
    cJSON *request = push_parsed(lua, has_fields ? json_text_at(lua, index) : "{}");
    luaL_argcheck(lua, cJSON_IsObject(request), index, "its fields must have names");
    settle_empty_lists(request);
    if (!cJSON_AddStringToObject(request, "cmd", name) ||
        (node && !cJSON_AddNumberToObject(request, key, (double)node)))
        luaL_error(lua, "out of memory");

    buffer reply = {0};
    scened_error error;
    scened_status status = delegate_run(runtime->shared, runtime->host, request, &reply, &error);
    // Only now is the runtime's text free: the command may have loaded a script.
    buffer_free(&runtime->text);
    runtime->text = reply;
    if (status != SCENED_OK)
        luaL_error(lua, "%s: %s", name, error.message);
    return push_parsed(lua, finish_text(lua));
}

int push_command_node(lua_State *lua, const char *name, int index, const char *key,
                      scened_id node) {
    uint64_t made = SCENED_NO_NODE;
    json_to_uint(json_get(run_command(lua, name, index, key, node), "node"), JSON_ID_LIMIT, &made);
    return push_node(lua, made);
}
