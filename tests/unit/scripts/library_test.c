// The sandbox's string and table functions, beside the ones of Lua's own that they stand in for.
#include "server/scripts/sandbox/sandbox.h"
#include "tests/unit/support/check.h"

#include <lualib.h>

/// Calls each pair of functions with the same random arguments. Both must fail, or agree.
static const char helpers[] =
    "function some(items, most)\n"
    "  local text = ''\n"
    "  for _ = 1, math.random(0, most) do text = text .. items[math.random(#items)] end\n"
    "  return text\n"
    "end\n"
    "function show(ok, ...)\n"
    "  local all = table.pack(...)\n"
    "  for i = 1, all.n do all[i] = tostring(all[i]) end\n"
    "  return ok and table.concat(all, ',') or 'error'\n"
    "end\n"
    "function agree(name, run, ...)\n"
    "  local want, got = show(pcall(run, theirs[name], ...)), show(pcall(run, ours[name], ...))\n"
    "  assert(want == got, name .. '(' .. show(true, ...) .. '): ' .. got .. ', not ' .. want)\n"
    "  answers = answers + (#want > 5 and 1 or 0)\n"
    "end\n"
    "answers = 0\n";

static void compare(const char *library, const luaL_Reg *functions, const char *trials) {
    script_runtime runtime = {.limits = {.max_time = 1000}};
    assert_true(budget_open_accounts(&runtime.limits, 1));
    lua_State *lua = luaL_newstate();
    *(script_runtime **)lua_getextraspace(lua) = &runtime;
    luaL_openlibs(lua);
    lua_getglobal(lua, library);
    lua_setglobal(lua, "theirs");
    lua_newtable(lua);
    luaL_setfuncs(lua, functions, 0);
    lua_setglobal(lua, "ours");
    if (luaL_dostring(lua, "math.randomseed(1)") || luaL_dostring(lua, helpers) ||
        luaL_dostring(lua, trials) || luaL_dostring(lua, "assert(answers > 2000, answers)"))
        fail_msg("%s", lua_tostring(lua, -1));
    lua_close(lua);
    free(runtime.limits.accounts.items);
}

static void patterns_match_as_in_lua(void **state) {
    (void)state;
    compare(
        "string", pattern_functions,
        "local letters = {'a', 'a', 'b', 'B', '1', ' ', '(', ')', ']', '-', '\\0', '\\200'}\n"
        "local items = {'a', 'b', '.', '.', '*', '+', '-', '?', '(', ')', '(.)', '(a*)', '()',\n"
        "  '^', '$', '%', '[', ']', '[^', '[a-b]', '[]%d-]', '%1', '%b()', '%f[%w]', '\\0'}\n"
        "for c in ('acdglpsuwxADSW'):gmatch('.') do items[#items + 1] = '%' .. c end\n"
        "local function call(f, ...) return f(...) end\n"
        "local function each(f, ...)\n"
        "  local all = {}\n"
        "  for a, b in f(...) do all[#all + 1] = a .. '/' .. tostring(b) end\n"
        "  return table.unpack(all)\n"
        "end\n"
        "for _ = 1, 20000 do\n"
        "  local text, pattern, at = some(letters, 8), some(items, 4), math.random(-9, 9)\n"
        "  agree('find', call, text, pattern, at, math.random(9) == 1)\n"
        "  agree('match', call, text, pattern)\n"
        "  agree('gmatch', each, text, pattern, at)\n"
        "  agree('gsub', call, text, pattern, some({'x', '%0', '%1', '%2', '%%', '%'}, 2))\n"
        "  agree('gsub', call, text, pattern, at < 0 and {a = 1, b = {}} or string.upper, at % 4)\n"
        "end\n");
}

static void lists_change_as_in_lua(void **state) {
    (void)state;
    compare("table", table_functions,
            "local function on_list(f, text, ...)\n"
            "  local list = {text:byte(1, -1)}\n"
            "  local result = f(list, ...)\n"
            "  return result == list or result, table.unpack(list, -2, 30)\n"
            "end\n"
            "local function place() return math.random(-1, 9) end\n"
            "for _ = 1, 2000 do\n"
            "  local text = some({'a', 'b', 'c', 'd', 'e'}, 9)\n"
            "  agree('insert', on_list, text, place(), 0)\n"
            "  agree('insert', on_list, text, 0)\n"
            "  agree('remove', on_list, text, place())\n"
            "  agree('remove', on_list, text)\n"
            "  agree('move', on_list, text, place(), place(), place())\n"
            "  agree('concat', on_list, text, '-', place(), place())\n"
            "  agree('sort', on_list, text .. text .. text)\n"
            "  agree('sort', on_list, text, function(a, b) return a > b end)\n"
            "end\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_in_lua),
        cmocka_unit_test(lists_change_as_in_lua),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
