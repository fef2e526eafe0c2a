// Lua files as behaviors: their callbacks, parameters, state and timers.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Program } from './support/programs.mjs';
import { attach, propsOf, script, startScripted } from './support/scripts.mjs';

const NOTE = `local function note(...)
  local notes = scene.root:getProp("notes") or {}
  notes[#notes + 1] = table.concat({...}, " ")
  scene.root:setProp("notes", notes)
end `;

async function takeNotes(client) {
  const { notes = [] } = (await client.get(1)).props;
  await client.call('set', { node: 1, props: { notes: null } });
  return notes;
}

test('the seven callbacks come in their order', async (t) => {
  const tracer = script(`${NOTE}
    for _, name in ipairs{"EnterScene", "Ready", "PhysicsProcess", "Process", "ExitScene", "WorldChanged"} do
      M["on" .. name] = function(node, ...) note(name, node:getName(), ...) end
    end
    function M.onInput(node, event, client)
      note("Input", node:getName(), event.type, client)
      return event.stop
    end`);
  const { client } = await startScripted(t, { tracer }, ['--tick-rate', '4']);
  const children = [{ name: 'b', behaviors: { tracer: {} } }];
  const node = await attach(client, 'tracer', { name: 'a', children });
  assert.deepEqual(await takeNotes(client), ['EnterScene a', 'EnterScene b', 'Ready b', 'Ready a']);
  assert.equal((await client.call('input', { event: { type: 'x' } })).tick, 1);
  await client.call('input', { event: { type: 'y', stop: true } });
  await client.call('step');
  const notes = await takeNotes(client);
  assert.deepEqual(notes.splice(-2).sort(), ['WorldChanged a', 'WorldChanged b']);
  assert.deepEqual(notes, [
    ...['Input b x 1', 'Input a x 1', 'Input b y 1'],
    ...['PhysicsProcess b 0.25', 'PhysicsProcess a 0.25', 'Process b 0.25 0.0', 'Process a 0.25 0.0'],
  ]);
  assert.equal((await client.call('input', { event: { type: 'x' } })).tick, 2);
  await client.call('remove', { node });
  assert.deepEqual(await takeNotes(client), ['ExitScene b', 'ExitScene a']);
});

test('scripts hear of clients and of signals, paused or not', async (t) => {
  const host = script(`${NOTE}
    function M.onClientJoined(_, client, name)
      note("joined", client, name, #scene.getClients())
      scene.emit("welcome", {you = client}, client)
    end
    function M.onClientLeft(_, client) scene.emit("bye", scene.emit("lost", nil, client)) end
    function M.onSignal(_, name, data, from) note(name, json.encode(data), from or "server") end`);
  const { daemon, client } = await startScripted(t, { host });
  await attach(client, 'host');
  await client.subscribe();
  await client.call('pause');
  const guest = await daemon.connect();
  await guest.call('hello', { name: 'é' });
  assert.deepEqual(await guest.takeEvents(), [
    { event: 'signal', name: 'welcome', data: { you: 2 }, from: null },
  ]);
  await guest.call('emit', { name: 'chat', data: [1, null] });
  await guest.call('emit', { name: 'whisper', to: 1 });
  guest.destroy();
  await client.until(() => client.events.length === 3);
  await client.call('step');
  assert.deepEqual(await takeNotes(client), ['joined 2 é 2', 'chat [1,null] 2', 'bye false server']);
});

test('each node has parameters and state of its own', async (t) => {
  const walker = script(`
    M.parameters = {speed = 1, way = vec3(1, 0, 0), seen = json.list(), target = json.null}
    function M.onPhysicsProcess(node)
      local p = node.parameters
      table.insert(p.seen, 1)
      node.state.gone = (node.state.gone or 0) + p.speed
      node:setPosition(p.way * node.state.gone)
      node:set{props = {seen = #p.seen, target = p.target}}
    end`);
  const { client } = await startScripted(t, { walker });
  const plain = await attach(client, 'walker');
  const fast = await attach(client, 'walker', {}, { speed: 3, way: [0, 1], target: 'x' });
  await client.call('step', { ticks: 2 });
  assert.deepEqual(await propsOf(client, plain), { seen: 2 });
  assert.deepEqual(await propsOf(client, fast), { seen: 2, target: 'x' });
  assert.deepEqual((await client.get(fast)).position, [0, 6, 0]);
  await client.call('set', { node: plain, behaviors: { walker: { speed: 10 } } });
  const { node: copy } = await client.call('duplicate', { node: plain });
  await client.call('step');
  assert.deepEqual((await client.get(plain)).position, [12, 0, 0]);
  assert.deepEqual((await client.get(copy)).position, [10, 0, 0]);
  for (const [parameters, pattern] of [
    [{ sped: 1 }, /unknown parameter "sped"; did you mean "speed"/],
    [{ speed: 'x' }, /"speed" must be a number/],
    [{ way: [1] }, /"way" must be \[x,y,z\]/],
  ]) {
    await client.refused({ cmd: 'add', behaviors: { walker: parameters } }, 'invalid_argument', pattern);
  }
});

test('timers and tasks keep scene time, and stand still in a pause', async (t) => {
  const clock = script(`${NOTE}
    function M.ring(_, word, gap, last) note(word, scene.getTick() + 1, tostring(gap), last) end
    function M.onReady(node)
      scene.after(0.3, "ring", "once", nil, "!")
      scene.cancel(scene.after(0.1, "ring", "never"))
      node.state.beat = scene.every(0.25, function(own)
        note("beat", scene.getTick() + 1)
        own.state.count = (own.state.count or 0) + 1
        if own.state.count == 3 then scene.cancel(own.state.beat) end
      end)
      scene.start(function(own, word)
        scene.wait()
        note(word, scene.getTick() + 1)
        scene.wait(1)
        scene.after(0, function() own:remove() end)
        scene.after(0, "ring", "never")
      end, "task")
    end`);
  const { client } = await startScripted(t, { clock }, ['--tick-rate', '10']);
  const node = await attach(client, 'clock');
  await client.call('step', { ticks: 4 });
  assert.deepEqual(await takeNotes(client), ['task 1', 'beat 3', 'once 3 nil !']);
  await client.call('pause');
  await client.call('step', { ticks: 100 });
  await client.call('resume');
  await client.call('step', { ticks: 7 });
  await propsOf(client, node);
  await client.call('step', { ticks: 2 });
  assert.deepEqual(await takeNotes(client), ['beat 105', 'beat 108']);
  await client.refused({ cmd: 'get', node }, 'not_found');
});

test('many timers fire in order of time, and then as they were set', async (t) => {
  const many = script(`function M.onReady(node)
    local set, fired = {}, {}
    for i = 1, 300 do set[i] = {id = i, due = math.random(20)} end
    for _, each in ipairs(set) do scene.after(each.due / 60, function() fired[#fired + 1] = each end) end
    for i = 300, 1, -3 do assert(scene.cancel(table.remove(set, i).id)) end
    table.sort(set, function(a, b) return a.due < b.due end)
    scene.after(1, function() node:set{props = {set = set, fired = fired}} end)
  end`);
  const { client } = await startScripted(t, { many });
  const node = await attach(client, 'many');
  await client.call('step', { ticks: 60 });
  const { set, fired } = await propsOf(client, node);
  assert.equal(fired.length, 200);
  assert.deepEqual(fired, set);
});

test('undo brings a node back with its state, and no second onReady', async (t) => {
  const counter = script(`
    function M.onReady(node) node.state.readies = (node.state.readies or 0) + 1 end
    function M.onEnterScene(node) node.state.enters = (node.state.enters or 0) + 1 end
    function M.onPhysicsProcess(node) node:set{props = node.state} end`);
  const { client } = await startScripted(t, { counter });
  await client.call('hello', { history: true });
  const node = await attach(client, 'counter');
  await client.call('remove', { node });
  await client.call('undo');
  await client.call('step');
  assert.deepEqual(await propsOf(client, node), { readies: 1, enters: 2 });
});

test('each scene has a Lua of its own', async (t) => {
  const count = script('n = 0 function M.onReady(node) n = n + 1 node:setProp("n", n) end');
  const { client } = await startScripted(t, { count });
  await attach(client, 'count');
  assert.deepEqual(await propsOf(client, await attach(client, 'count')), { n: 2 });
  await client.call('createScene', { scene: 'other' });
  await client.call('use', { scene: 'other' });
  assert.deepEqual(await propsOf(client, await attach(client, 'count')), { n: 1 });
  await client.call('dropScene', { scene: 'other' });
});

test('a file that cannot be a behavior is refused with its cause', async (t) => {
  const cases = {
    syntax: ['local M = {}\nfunction M.onReady(\nreturn M', /syntax\.lua:3:/],
    throws: ['\nerror("no")', /throws\.lua:2: no/],
    empty: ['', /must end by returning a table, not nil/],
    wrong: ['return {onReady = 1}', /onReady must be a function/],
    eager: ['scene.add{} return {}', /eager\.lua:1: the scene can be used only from a callback/],
    loops: ['while true do end', /loops\.lua:1: .*--max-script-time/],
    circle: ['return require("circle")', /requires itself/],
    lacks: ['require("lib.none")', /cannot read lib\/none\.lua/],
    climbs: ['require("../outside")', /no name of a module/],
    wide: [Buffer.from('\ufeffreturn {}', 'utf16le'), /UTF-16/],
    compiled: ['\x1bLua', /compiled\.lua is not source text/],
  };
  const files = Object.fromEntries(Object.entries(cases).map(([name, [text]]) => [name, text]));
  const { client } = await startScripted(t, files);
  for (const [name, [, pattern]] of Object.entries(cases)) {
    await client.refused({ cmd: 'add', behaviors: { [name]: {} } }, 'script_error', pattern);
  }
  await client.refused({ cmd: 'add', behaviors: { absent: {} } }, 'not_found');
  assert.equal((await client.call('status')).nodes, 1);
});

test('files are read as editors save them', async (t) => {
  const text = '\ufeff#!/usr/bin/lua\r\n\r\nreturn {onReady = function() error("é") end}\r\n';
  const files = { 'Tür.LUA': text, '.#lock.lua': '(', 'notes.txt': '(', spin: 'return {}' };
  const typo = 'return {onready = print}';
  const { daemon, client } = await startScripted(t, { ...files, typo });
  const { errors } = await client.get(await attach(client, 'Tür'));
  assert.equal(errors['Tür'].message, 'Tür.LUA:3: é');
  await attach(client, 'typo');
  await daemon.printed(/"onready" is not a callback; did you mean "onReady"/, 'stderr');
  assert.match(daemon.stderr, /spin\.lua cannot be a behavior/);
  assert.doesNotMatch(daemon.stderr, /lock|notes/);
});

test('a folder that is not there stops the start', async () => {
  const args = ['--listen', '127.0.0.1:0', '--scripts', 'no-such-folder'];
  const { code, stderr } = await new Program('scened', args).ended();
  assert.equal(code, 1);
  assert.match(stderr, /--scripts "no-such-folder": No such file/);
});

test('the same inputs give the same scene in every run', async (t) => {
  const dice = script(`
    function M.onInput(node, event)
      local bag, order, list = {}, {}, {}
      for i = 1, 40 do
        bag["k" .. math.random(1000)], bag[{}], bag[node:add{}], bag[i / 3] = i, -i, i, i
        bag[function() end], bag[vec3(i, 0)], bag[coroutine.create(print)] = i, i, i
      end
      for _, value in pairs(bag) do order[#order + 1] = value end
      for _, value in next, bag do list[#list + 1] = value end
      assert(json.encode(order) == json.encode(list))
      node:setProp(event.type, order)
    end`);
  async function play(...flags) {
    const { client } = await startScripted(t, { dice }, flags);
    const node = await attach(client, 'dice');
    for (const type of 'abc') await client.call('input', { event: { type } });
    await client.call('step');
    assert.ok((await propsOf(client, node)).c.length > 250);
    return client.tree();
  }
  const first = await play();
  assert.deepEqual(await play(), first);
  assert.notDeepEqual(await play('--seed', '7'), first);
});
