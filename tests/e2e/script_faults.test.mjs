// Scripts that fail or run away, and a daemon that goes on.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, writeTokens } from './support/access.mjs';
import { times } from './support/scenes.mjs';
import { attach, propsOf, runLua, script, startScripted } from './support/scripts.mjs';

const healthy = script('function M.onPhysicsProcess(node) node:setProp("tick", scene.getTick() + 1) end');

/** Runs `files.bad` beside a healthy script. `check` steps, and sees that the healthy one ran. */
async function startBeside(t, files, flags) {
  const started = await startScripted(t, { healthy, ...files }, flags);
  const witness = await attach(started.client, 'healthy');
  async function check(ticks = 1) {
    const { tick } = await started.client.call('step', { ticks });
    assert.deepEqual(await propsOf(started.client, witness), { tick });
  }
  return { ...started, check };
}

test('an error disables one script on one node, and shows where it was', async (t) => {
  const bad = script(`local function inner(node)
    return node.parameters.by + 1
  end
  function M.onPhysicsProcess(node)
    node:translate(inner(node), 0, 0)
  end`);
  const { daemon, client, check } = await startBeside(t, { bad });
  const watcher = await daemon.subscribe({ fields: ['errors'] });
  const broken = await client.add({ behaviors: { bad: {}, move: { velocity: [0, 60, 0] } } });
  const [sound] = [await attach(client, 'bad', {}, { by: 1 }), await attach(client, 'bad')];
  await check(2);
  const { errors, position } = await client.get(broken);
  assert.deepEqual(position, [0, 2, 0]);
  assert.deepEqual([errors.bad.file, errors.bad.line], ['bad.lua', 2]);
  assert.match(errors.bad.message, /^bad\.lua:2: attempt to perform arithmetic/);
  assert.match(errors.bad.traceback, /^bad\.lua:2: in upvalue 'inner'\nbad\.lua:5: in /);
  assert.deepEqual((await client.get(sound)).position, [4, 0, 0]);
  assert.match(JSON.stringify(await watcher.sync()), /bad\.lua:2: attempt/);
  await daemon.printed(/bad\.lua is disabled on node 3: bad\.lua:2: [^]*bad\.lua:5: in /, 'stderr');
  assert.equal(daemon.stderr.match(/is disabled/g).length, 1);
  await client.call('set', { node: broken, behaviors: { bad: null } });
  assert.deepEqual((await client.get(broken)).errors, {});
});

const LOOP = 'function() while true do end end';
const CLOSES = `local x <close> = setmetatable({}, {__close = ${LOOP}})`;

async function expectStopped(t, bodies, pattern, flags) {
  const files = bodies.map((body, i) => [`s${i}`, script(`function M.onPhysicsProcess(node)\n${body} end`)]);
  const { client, check } = await startBeside(t, Object.fromEntries(files), flags);
  for (const [i, body] of bodies.entries()) {
    const node = await attach(client, `s${i}`);
    await check(2);
    const fault = (await client.get(node)).errors[`s${i}`];
    assert.match(fault?.message ?? 'no fault', pattern, `${body}: ${fault?.message}`);
    assert.equal(fault.line, 2, body);
  }
}

test('a script that runs for ever is stopped, however it does it', (t) =>
  expectStopped(t, [
    'while true do end',
    `while true do pcall(${LOOP}) end`,
    `return pcall(${LOOP})`,
    `while true do xpcall(${LOOP}, ${LOOP}) end`,
    `xpcall(error, ${LOOP})`,
    `${CLOSES} while true do end`,
    `while true do coroutine.resume(coroutine.create(${LOOP})) end`,
    `coroutine.wrap(function() ${CLOSES} while true do end end)()`,
    `scene.start(${LOOP})`,
    `scene.after(0, ${LOOP})`,
    `scene.batch(function() node:add{} while true do end end)`,
    'local function f() return f() end f()',
    'local function f(n) if n > 0 then coroutine.wrap(f)(n - 1) coroutine.wrap(f)(n - 1) end end f(40)',
    'local function f(_, n) if n > 0 then scene.start(f, n - 1) scene.start(f, n - 1) end end f(node, 40)',
    'string.find(("a"):rep(60), ("a*"):rep(30) .. "b")',
    'string.gsub((" "):rep(1e6), "%s+x", "")',
    'table.move({}, 1, math.maxinteger - 1, 2)',
    'table.insert(setmetatable({}, {__len = function() return 2e9 end}), 1, 0)',
    `table.sort({1, 2}, ${LOOP})`,
    'while true do string.rep("", 1e18) end',
    'while true do print("flood") end',
  ], /--max-script-time/, ['--max-script-time', '0.05']));

test('a script that allocates without end is stopped', (t) =>
  expectStopped(t, [
    'local t = {} while true do t[#t + 1] = {} end',
    'while true do node.state[#node.state + 1] = 1 end',
    'local s = "x" while true do s = s .. s end',
    'local t = {} while true do pcall(function() t = {t} end) end',
    'local s = ("x"):rep(1e12)',
  ], /--max-script-memory/, ['--max-script-memory', '2MiB', '--max-script-time', '30']));

test('a script that recurses is stopped', (t) =>
  expectStopped(t, [
    'local function f() return 1 + f() end f()',
    'local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}) return t.x',
    'local function f() coroutine.wrap(f)() end f()',
    `local last for _ = 1, 1000 do local inner = last last = coroutine.create(function()
      local x <close> = setmetatable({}, {__close = function() if inner then assert(coroutine.close(inner)) end end})
      coroutine.yield() end) coroutine.resume(last) end assert(coroutine.close(last))`.replaceAll('\n', ''),
    'node:call("onPhysicsProcess")',
  ], /stack overflow/, ['--max-script-time', '30']));

test('garbage does not count as memory', async (t) => {
  const churn = script('function M.onPhysicsProcess() for i = 1, 500 do local _ = ("x"):rep(1e5 + i) end end');
  const flags = ['--max-script-memory', '1MiB', '--max-script-time', '30'];
  const { client, check } = await startBeside(t, { churn }, flags);
  const node = await attach(client, 'churn');
  await check();
  await propsOf(client, node);
});

test('many nodes that run away cost no more than a few', async (t) => {
  const bad = script(`M.onPhysicsProcess = ${LOOP}`);
  const { daemon, client, check } = await startBeside(t, { bad }, ['--max-script-time', '0.2']);
  const node = await client.add({ children: Array(3000).fill({ behaviors: { bad: {} } }) });
  await check(2);
  const nodes = await client.tree({ node, fields: ['errors'] });
  assert.equal(nodes.filter(({ errors }) => errors.bad).length, 3000);
  await daemon.printed(/bad\.lua is disabled on all its nodes/, 'stderr');
});

test('the events that a script sends itself share one budget', async (t) => {
  const bad = script(`
    function M.onReady(node) for _ = 1, 5000 do node:input{type = "work"} end end
    function M.onInput() for _ = 1, 2e5 do end end`);
  const { client, check } = await startBeside(t, { bad }, ['--max-script-time', '0.2']);
  const node = await attach(client, 'bad');
  await check();
  assert.match((await client.get(node)).errors.bad.message, /together ran for longer/);
});

test('a player can neither disable a careless script nor read its errors', async (t) => {
  const careless = script(`
    function M.onInput(node, event) while event.x == 0 do end node:translate(event.x + 0, 0, 0) end
    function M.onSignal(node, name, data) node:translate(0, data.y, 0) end
    function M.onClientJoined(node, client, name) assert(name ~= "odd") end`);
  const flags = ['--tokens', writeTokens(), '--guests', 'admin', '--max-script-time', '0.05'];
  const { daemon, client } = await startScripted(t, { careless }, flags);
  const node = await attach(client, 'careless');
  const player = await logIn(daemon, 'player-token', { name: 'odd' });
  await client.call('set', { node, owner: player.id });
  for (const x of ['far', 2]) await player.call('input', { node, event: { type: 'move', x } });
  for (const data of [7, { y: 3 }]) await player.call('emit', { name: 'rise', data });
  await client.call('step');
  assert.deepEqual((await client.get(node)).position, [2, 3, 0]);
  await daemon.printed(/careless\.lua failed on what client \d+ sent, and goes on: .*:2: /, 'stderr');

  for (const [sender, x, pattern] of [[client, 'far', /string/], [player, 0, /--max-script-time/]]) {
    const other = await attach(client, 'careless', { owner: player.id });
    await sender.call('input', { node: other, event: { type: 'move', x } });
    await client.call('step');
    assert.match((await client.get(other)).errors.careless.message, pattern);
    assert.doesNotMatch(JSON.stringify([await player.get(other), await player.tree()]), /errors/);
  }
  for (const request of [{ cmd: 'get', node }, { cmd: 'tree' }, { cmd: 'subscribe' }]) {
    await player.refused({ ...request, fields: ['errors'] }, 'forbidden', /editors and admins/);
  }
});

test('a player pays for each script that hears it', async (t) => {
  const ear = script(`
    function M.onSignal(node) node:translate(1, 0, 0) end
    function M.onInput(node) node:translate(0, 1, 0) end`);
  const flags = ['--tokens', writeTokens(), '--guests', 'admin', '--max-command-rate', '100'];
  const { daemon, client } = await startScripted(t, { ear }, flags);
  const player = await logIn(daemon, 'player-token');
  const node = await client.add({
    owner: player.id,
    behaviors: { ear: {} },
    children: times(999, () => ({ behaviors: { ear: {} } })),
  });
  const messages = (data) => [
    { cmd: 'emit', name: 'shout', data },
    { cmd: 'input', node, event: { type: 'shout', data } },
  ];
  for (const { cmd, ...request } of messages('x'.repeat(7000))) {
    await player.refused({ cmd, ...request }, 'limit', /bytes for each of 1000 listeners/);
    await client.call(cmd, request);
  }
  assert.doesNotMatch(daemon.stderr, /is slowed/);
  for (const { cmd, ...request } of messages('x'.repeat(80))) await player.call(cmd, request);
  await daemon.printed(/is slowed/, 'stderr');
  await client.call('step');
  assert.deepEqual((await client.get(node)).position, [2, 2, 0]);
});

test('a storm of signals ends with the scripts that made it', async (t) => {
  const bad = script('function M.onSignal() for _ = 1, 2 do pcall(scene.emit, "again") end end');
  const { client, check } = await startBeside(t, { bad }, ['--max-script-time', '0.1']);
  const node = await client.add({
    behaviors: { bad: {} },
    children: times(50_000, () => ({ behaviors: { bad: {} } })),
  });
  await client.call('emit', { name: 'start' });
  // Were each waiting signal still taken to each disabled script, this would take minutes.
  await check(3);
  assert.match((await client.get(node)).errors.bad.message, /--max-script-time/);
});

test('modules that share modules load and reload at once', async (t) => {
  const sum = (i) => (i < 2 ? '1' : `require("lib.m${i - 1}") + require("lib.m${i - 2}")`);
  const modules = Object.fromEntries(times(41, (i) => [`lib/m${i}.lua`, `return ${sum(i)}`]));
  const top = script('local n = require("lib.m40") function M.onProcess(node) node:setProp("n", n) end');
  const { client, save } = await startScripted(t, { top, ...modules });
  const node = await attach(client, 'top');
  await client.call('step');
  assert.deepEqual(await propsOf(client, node), { n: 165580141 });
  await save('lib/m0.lua', 'return 0', /reloaded top/);
  await client.call('step');
  assert.deepEqual(await propsOf(client, node), { n: 102334155 });
});

test('asking for modules that are not there uses up no room for files', (t) =>
  runLua(t, `
    for i = 1, 4100 do pcall(require, "levels.l" .. i) end
    assert(require("levels.first") == 1)`, { 'levels/first.lua': 'return 1' }, ['--max-script-time', '30']));

test('a script follows its file to another letter case of the extension', async (t) => {
  const { client, folder, save } = await startScripted(t, { 'door.LUA': script('') });
  const node = await attach(client, 'door');
  fs.rmSync(path.join(folder, 'door.LUA'));
  await save('door.lua', script('function M.onReload(node) node:setProp("new", true) end'));
  assert.deepEqual(await propsOf(client, node), { new: true });
});

test('a script may remove its own parent in onReady', async (t) => {
  const bad = script(`
    function M.onReady(node) node:getParent():remove() node.state.last = node:getName() end
    function M.onExitScene(node) scene.root:setProp("last", node.state.last) end`);
  const { client, check } = await startBeside(t, { bad });
  const children = ['a', 'b'].map((name) => ({ name, behaviors: { bad: {} } }));
  const node = await client.add({ children: children.slice(0, 1) });
  await client.refused({ cmd: 'get', node }, 'not_found');
  assert.deepEqual(await propsOf(client, 1), { last: 'a' });
  await client.add({ children });
  await check();
  assert.equal((await client.call('status')).nodes, 2);
});

test('a script that adds itself in every callback comes to an end', async (t) => {
  const bad = script(`
    for _, name in ipairs{"EnterScene", "Ready", "PhysicsProcess", "Process", "ExitScene", "WorldChanged", "Input"} do
      M["on" .. name] = function() for _ = 1, 2 do scene.add{behaviors = {bad = {}}} end end
    end`);
  const { client, check } = await startBeside(t, { bad }, ['--max-script-time', '0.05']);
  const node = await attach(client, 'bad');
  await check(2);
  const { nodes } = await client.call('status');
  await check(2);
  assert.equal((await client.call('status')).nodes, nodes);
  assert.match((await client.get(node)).errors.bad.message, /--max-script-time/);
});

test('a script that emits without end is stopped before its subscribers are', async (t) => {
  const bad = script('function M.onPhysicsProcess() while true do scene.emit("x", ("x"):rep(1e5)) end end');
  const { client, check } = await startBeside(t, { bad }, ['--max-script-time', '30']);
  await client.subscribe();
  const node = await attach(client, 'bad');
  await check();
  assert.match((await client.get(node)).errors.bad.message, /signals have been emitted at once/);
});

test('scripts have no files, processes or debugging', (t) =>
  runLua(t, `
    for _, name in ipairs{"io", "os", "debug", "package", "load", "loadfile", "dofile", "collectgarbage"} do
      assert(_G[name] == nil, name)
    end
    assert(string.dump == nil and ("").dump == nil)
    assert(getmetatable("") == "string" and getmetatable(node) == "node" and getmetatable(vec3) == "vec3")
    fails("cannot read os.lua", require, "os")
    fails("__gc", setmetatable, {}, {__gc = print})
    fails("number expected", math.randomseed)
    fails("only in a function given to scene.start", scene.wait, 1)
    fails("seconds must be", scene.after, 0 / 0, print)
    fails("10000 timers", function() while true do scene.after(1, print) end end)`));
