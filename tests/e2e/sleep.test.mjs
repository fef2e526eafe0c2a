// Scenes that sleep on the real clock. tests/unit/physics/sleep_test.c has the exact times.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { CUBE, physicsOf } from './support/bodies.mjs';
import { Gltf, startWithFiles } from './support/gltf.mjs';
import { startScene } from './support/daemon.mjs';
import { bearer, scrape } from './support/metrics.mjs';
import { attach, logged, propsOf, script, scriptFolder, startScripted } from './support/scripts.mjs';
import { newFolder, sqlite, startStored } from './support/storage.mjs';

const RATE = 100;
const CLOCK = ['--clock', 'real', '--tick-rate', RATE];

/** Waits until a count has stood still for `milliseconds`, and gives it. */
async function untilSteady(daemon, metric, milliseconds, options) {
  for (let last, since; ; ) {
    const count = (await scrape(daemon, options))[metric];
    if (count !== last) [last, since] = [count, performance.now()];
    if (performance.now() - since > milliseconds) return count;
  }
}

const untilAsleep = (daemon, options) => untilSteady(daemon, 'tick_duration_seconds_count', 300, options);

async function restAndRestart(t, threads) {
  const data = newFolder();
  const { daemon, client } = await startStored(t, data, [...CLOCK, '--threads', threads]);
  await client.call('createScene', { scene: 'room' });
  for (const scene of ['main', 'room']) {
    await client.call('use', { scene });
    await physicsOf(client).floor();
    await physicsOf(client).add({ kind: 'dynamic', shape: CUBE }, [0, 0.6, 0]);
  }
  const { tick } = await client.call('status');
  client.destroy();
  await untilAsleep(daemon);
  await untilSteady(daemon, 'commit_duration_seconds_count', 1200);

  const admin = await daemon.connect();
  const { file } = await admin.call('backup');
  const copied = Number(sqlite(path.join(data, file), "SELECT tick FROM scenes WHERE name = 'room'"));
  assert.ok(copied >= tick + 1.4 * RATE, `the backup has tick ${copied}`);
  await untilSteady(daemon, 'scenes', 300);
  await daemon.stop();

  const again = (await startStored(t, data)).client;
  await again.call('use', { scene: 'room' });
  assert.ok((await again.call('status')).tick >= copied + 0.25 * RATE);
  assert.equal((await physicsOf(again).body(3)).sleeping, true);
}

for (const threads of [1, 4]) {
  test(`scenes at rest, main too, make no tick or commit, and keep time: --threads ${threads}`, (t) => restAndRestart(t, threads));

  test(`what is done to a sleeping scene outlasts a crash: --threads ${threads}`, async (t) => {
    const flags = [...CLOCK, '--threads', threads, '--guests', 'admin'];
    const data = newFolder();
    const { daemon, client } = await startStored(t, data, flags);
    for (const scene of ['edited', 'opened', 'replaced']) await client.call('createScene', { scene });
    await untilSteady(daemon, 'scenes', 700);
    await client.call('setScene', { scene: 'opened', guests: true });
    await client.call('dropScene', { scene: 'replaced' });
    await client.call('createScene', { scene: 'replaced', guests: true });
    await client.call('use', { scene: 'edited' });
    const node = await client.add({ name: 'late' });
    await daemon.crash();

    const again = (await startStored(t, data, flags)).client;
    const { details } = await again.call('scenes', { detail: true });
    assert.deepEqual(details.filter((each) => each.guests).map((each) => each.scene), ['main', 'opened', 'replaced']);
    await again.call('use', { scene: 'edited' });
    assert.equal((await again.get(node)).name, 'late');
  });
}

test('a timer keeps a scene awake until it fires, and a reloaded script wakes it', async (t) => {
  const alarm = script(`
    function M.onReady(node)
      scene.after(0.5, function() node:setProp("rang", true) print("rang") end)
    end`);
  const { daemon, client, save } = await startScripted(t, { alarm }, CLOCK);
  const node = await attach(client, 'alarm');
  await logged(daemon, /rang/, () => client.destroy());
  const ticks = await untilAsleep(daemon);

  const ticking = script(`
    function M.onReload(node) node.state.from, node.state.count = scene.getTick(), 0 end
    function M.onPhysicsProcess(node)
      node.state.count = node.state.count + 1
      if node.state.count ~= 10 then return end
      node:setProp("ticks", { node.state.from, scene.getTick() })
      print("counted")
    end`);
  await save('alarm', ticking, /counted/);
  const [from, to] = (await propsOf(await daemon.connect(), node)).ticks;
  assert.ok(from >= ticks + 0.25 * RATE, `it woke at tick ${from}`);
  assert.equal(to, from + 9);
});

test('a clip or a fade keeps a scene awake until it has finished', async (t) => {
  const { daemon, client, load } = await startWithFiles(t, CLOCK);
  const file = new Gltf({ nodes: [{ name: 'door' }] });
  file.clip('open', [{ node: 0, path: 'translation', times: [0, 0.5], values: [[0, 0, 0], [1, 0, 0]] }]);
  await load('held.glb', file);
  await load('once.glb', file);
  await client.call('set', { node: '/held', behaviors: { animation: { speed: 0, time: 0.25, fade: 0.8 } } });
  await client.call('set', { node: '/once/door', behaviors: { animation: { loop: false } } });
  client.destroy();
  await untilAsleep(daemon);
  const later = await daemon.connect();
  assert.deepEqual((await later.get('/once/door')).position, [1, 0, 0]);
  assert.deepEqual((await later.get('/held/door')).position, [0.5, 0, 0]);
});

test('a scene sleeps while a backend listens to it', async (t) => {
  const alarm = script('function M.onReady() scene.after(0.3, function() scene.emit("rang") end) end');
  const { daemon, admin } = await startGuarded(t, [...CLOCK, '--scripts', scriptFolder({ alarm })]);
  const backend = await logIn(daemon, (await admin.call('createToken', { role: 'editor', scenes: ['room'] })).token);
  await backend.call('listen', { signals: ['rang'] });
  await admin.call('createScene', { scene: 'room' });
  await admin.call('use', { scene: 'room' });
  await attach(admin, 'alarm');
  admin.destroy();
  await backend.until(() => backend.events.length === 1);
  await untilAsleep(daemon, bearer('admin-token'));
});

test('a scene sleeps while a history waits in it', async (t) => {
  const { daemon, client } = await startScene(t, CLOCK);
  const { session } = await client.call('hello', { history: true });
  await client.add({ label: 'Late' });
  client.destroy();
  await untilAsleep(daemon);
  const again = await daemon.connect();
  await again.call('hello', { resume: session });
  assert.equal((await again.call('undo')).label, 'Late');
});
