// Scripts that change while the daemon runs, and state that outlives it.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { attach, logged, propsOf, script, scriptFolder, startScripted, write } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const adder = (step) =>
  script(`function M.onPhysicsProcess(node)
    node.state.sum = (node.state.sum or 0) + ${step}
    node:setProp("sum", node.state.sum)
  end`);

async function sumAfterStep(client, node) {
  await client.call('step');
  return (await propsOf(client, node)).sum;
}

test('a saved script takes over, and a broken one leaves the old running', async (t) => {
  const { daemon, client, folder, save } = await startScripted(t, { add: adder(1) });
  const node = await attach(client, 'add');
  assert.equal(await sumAfterStep(client, node), 1);
  await save('add', adder(10));
  assert.equal(await sumAfterStep(client, node), 11);
  await save('add', adder('+'), /add\.lua:2: unexpected symbol[^]*was not reloaded/);
  assert.equal(await sumAfterStep(client, node), 21);
  await save('add', `error("late")\n${adder(5)}`, /add\.lua:1: late[^]*was not reloaded/);
  assert.equal(await sumAfterStep(client, await attach(client, 'add')), 10);
  await logged(daemon, /cannot read add\.lua/, () => fs.rmSync(path.join(folder, 'add.lua')));
  assert.equal(await sumAfterStep(client, node), 41);
  // Many editors write another file and rename it.
  write(folder, 'add.tmp', adder(100));
  await logged(daemon, /reloaded add\.lua/, () =>
    fs.renameSync(path.join(folder, 'add.tmp'), path.join(folder, 'add.lua')),
  );
  assert.equal(await sumAfterStep(client, node), 141);
});

test('a reload may add and drop callbacks, and follows modules', async (t) => {
  const { client, save } = await startScripted(t, { a: 'return {}', 'lib/step.lua': 'return 2' });
  const node = await attach(client, 'a');
  await save('a', `local step = require("lib.step") ${adder('step')}`);
  assert.equal(await sumAfterStep(client, node), 2);
  await save('lib/step.lua', 'return 30', /reloaded a\.lua/);
  assert.equal(await sumAfterStep(client, node), 32);
  await save('a', script(`
    function M.onReload(node) node:setProp("sum", -node.state.sum) node:translate(1, 0, 0) end
    function M.onWorldChanged(node) node:setProp("moved", true) end`));
  await client.call('step');
  assert.deepEqual(await propsOf(client, node), { sum: -32, moved: true });
});

test('a new file becomes a behavior, and a mended one runs again', async (t) => {
  const ready = (text) => script(`function M.onReady(node) node:setProp("sum", ${text}) end`);
  const { client, save } = await startScripted(t, { first: '(' });
  await client.refused({ cmd: 'add', behaviors: { first: {} } }, 'script_error');
  await save('first', ready('nil + 1'));
  const node = await attach(client, 'first');
  assert.match((await client.get(node)).errors.first.message, /arithmetic/);
  await save('second', adder(7), /found second\.lua/);
  await save('first', ready(5));
  assert.deepEqual(await propsOf(client, node), { sum: 5 });
  assert.equal(await sumAfterStep(client, await attach(client, 'second')), 7);
});

const keeper = script(`
  function M.onReady(node)
    local shared = {"x"}
    node.state = {
      child = node:add{name = "spawned"}, a = shared, b = shared, [7] = 1.0, [2.5] = false, skipped = print,
      big = math.maxinteger, far = -math.huge, bytes = "\\0\\xff", at = vec3(0.1, 2, -0.0), turn = quat(),
      dice = rng(3), rings = 0,
    }
    node.state.loop, node.state[node] = node.state, json.null
    node.state.dice:number()
    scene.every(1, "ring", 5)
    scene.after(1, function() error("closures are not kept") end)
  end
  function M.ring(node, by) node.state.rings = node.state.rings + by end
  function M.onInput(node)
    local s, dice = node.state, rng(3)
    dice:number()
    assert(s.child:getName() == "spawned" and s.a == s.b and s.a[1] == "x" and s.loop == s and s[node] == json.null)
    assert(math.type(s[7]) == "float" and s[2.5] == false and s.big == math.maxinteger and s.far == -math.huge)
    assert(s.bytes == "\\0\\xff" and s.at == vec3(0.1, 2, 0) and 1 / s.at.z < 0 and s.turn == quat() and not s.skipped)
    assert(s.dice:number() == dice:number())
    node:setProp("rings", s.rings)
  end`);

async function ringsAfter(client, node, ticks) {
  await client.call('step', { ticks });
  await client.call('input', { event: { type: 'check' } });
  await client.call('step');
  assert.equal((await client.call('find', { name: 'spawned' })).nodes.length, 1);
  return (await propsOf(client, node)).rings;
}

test('state and named timers survive a restart, and nothing is spawned twice', async (t) => {
  const [data, flags] = [newFolder(), ['--scripts', scriptFolder({ keeper })]];
  const first = await startStored(t, data, flags);
  const node = await attach(first.client, 'keeper');
  await first.client.call('step', { ticks: 40 });
  await first.daemon.stop();
  const { client } = await startStored(t, data, flags);
  assert.equal(await ringsAfter(client, node, 20), 5);
});

test('after a crash, what was spawned is there with the state that names it', async (t) => {
  const [data, flags] = [newFolder(), ['--scripts', scriptFolder({ keeper })]];
  const first = await startStored(t, data, flags);
  const node = await attach(first.client, 'keeper');
  await first.daemon.crash();
  assert.equal(await ringsAfter((await startStored(t, data, flags)).client, node, 59), 0);
});

test('state waits through runs in which its script is missing or broken', async (t) => {
  const [data, folder] = [newFolder(), scriptFolder({ keeper })];
  const first = await startStored(t, data, ['--scripts', folder]);
  const node = await attach(first.client, 'keeper');
  await first.daemon.stop();
  const second = await startStored(t, data);
  await second.client.call('set', { node, name: 'written again' });
  await second.daemon.stop();
  write(folder, 'keeper', '(');
  const { daemon, client } = await startStored(t, data, ['--scripts', folder]);
  await logged(daemon, /reloaded keeper/, () => write(folder, 'keeper', keeper));
  assert.equal(await ringsAfter(client, node, 120), 10);
});
