// What print and log show of a script's values.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { attach, propsOf, runLua, script, startScripted } from './support/scripts.mjs';
import { newFolder } from './support/storage.mjs';

/** The lines that scripts have logged before "the end", without their places. */
async function linesOf(daemon) {
  await daemon.printed(/the end\n/, 'stderr');
  return [...daemon.stderr.matchAll(/ info \w+\.lua:\d+: (.*)\n/g)].map(([, text]) => text).slice(0, -1);
}

const printed = async (t, body) => linesOf((await runLua(t, `${body} print("the end")`)).daemon);

test('a table is shown with its items first, and then its keys in order', async (t) => {
  const lines = await printed(
    t,
    `print("a", 1, nil, {}, {1, 2.5, "x", [9] = json.null, z = {true}, a = scene.root, ["b c"] = print, [{1}] = 0})
    local ring, shared = {}, {1}
    ring.next = {back = ring, one = shared, two = shared}
    print(ring)
    print({setmetatable({}, {__tostring = function() return "mine" end}), setmetatable({1}, {__index = error})})`,
  );
  assert.deepEqual(lines, [
    'a 1 nil {} {1, 2.5, "x", [9] = json.null, a = node 1, ["b c"] = <function>, z = {true}, [{1}] = 0}',
    '{next = {back = <cycle>, one = {1}, two = {1}}}',
    '{mine, {1}}',
  ]);
});

test('any text stays on its line', async (t) => {
  const lines = await printed(t, String.raw`print("a\nb\0c\27", {["k\n"] = "\"\\\r\0é\xff"})`);
  assert.deepEqual(lines, [String.raw`a?b?c? {["k\n"] = "\"\\\013\000é?"}`]);
});

test('what is too deep, too long or too wide is cut short', async (t) => {
  const [deep, list, wide, text, doubled] = await printed(
    t,
    `local deep, list, wide, doubled = {}, {}, {}, {}
    for i = 1, 20000 do deep, list[i], wide[-i] = {deep}, i, i end
    for i = 1, 60 do doubled = {doubled, doubled, doubled, doubled} end
    print(deep) print(list) print(wide) print(("é"):rep(9000)) print(doubled)`,
  );
  assert.equal(deep, `${'{'.repeat(9)}...${'}'.repeat(9)}`);
  assert.match(list, /^\{1, 2, 3, .{900,980}\.\.\.$/);
  assert.equal(wide, '{<more than 10000 keys>}');
  assert.match(text, /^é{480,499}\.\.\.$/);
  assert.match(doubled, /^.{900,999}\.\.\.$/);
});

test('state that has been saved is shown like any table', async (t) => {
  const keeper = script(`
    function M.onReady(node) node.state.list = {1, 2} node.state.me = node.state end
    function M.onPhysicsProcess(node) print(node.state) print("the end") end`);
  const { daemon, client } = await startScripted(t, { keeper }, ['--data', newFolder()]);
  const node = await attach(client, 'keeper');
  await client.call('step');
  await propsOf(client, node);
  assert.deepEqual(await linesOf(daemon), ['{list = {1, 2}, me = <cycle>}']);
});
