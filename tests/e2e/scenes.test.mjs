// Many scenes in one daemon.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn } from './support/access.mjs';
import { startScene } from './support/daemon.mjs';
import { times } from './support/scenes.mjs';
import { newFolder, portrait, startStored } from './support/storage.mjs';
import { assertInSync } from './support/view.mjs';

const ODD_NAMES = ['../up', "a'); DROP TABLE scenes;--", 'é "\\\n{x}', 'Main', ' '];
const enter = (daemon, scene) => logIn(daemon, undefined, { scene, history: true });
const names = async (client) => (await client.call('scenes')).scenes;

test('each scene has its own ids, clock, pause and subscribers', async (t) => {
  const { daemon, client } = await startScene(t);
  await client.call('createScene', { scene: 'b' });
  const other = await enter(daemon, 'b');
  await client.subscribe({ events: ['joined', 'input'] });
  await other.subscribe();
  assert.equal(await client.add({ name: 'in main' }), 2);
  assert.equal(await other.add({ name: 'in b', behaviors: { spin: {} } }), 2);
  await other.call('input', { event: { type: 'a' } });
  await other.call('step', { ticks: 3 });
  await other.call('pause');
  const brief = async (each) => {
    const { scene, tick, paused, clients } = await each.call('status');
    return [scene, tick, paused, clients, (await each.get(2)).name];
  };
  assert.deepEqual(await brief(client), ['main', 0, false, 1, 'in main']);
  assert.deepEqual(await brief(other), ['b', 3, true, 1, 'in b']);
  assert.deepEqual(client.events, []);
  for (const each of [client, other]) await assertInSync(each);
  const { busy, ...details } = (await client.call('scenes', { detail: true })).details[1];
  assert.deepEqual(details, { scene: 'b', clients: 1, paused: true });
  assert.ok(busy > 0);
});

test('use ends the subscription, the locks and the history, and a refused one does not', async (t) => {
  const { daemon, client: witness } = await startScene(t);
  await witness.call('createScene', { scene: 'b' });
  const client = await enter(daemon, 'main');
  await client.subscribe();
  await client.call('lock', { node: await client.add({}) });
  await client.refused({ cmd: 'use', scene: 'c' }, 'not_found');
  await witness.refused({ cmd: 'remove', node: 2 }, 'conflict');
  await client.call('use', { scene: 'b' });
  await client.takeFrames();
  await witness.call('remove', { node: 2 });
  await witness.call('step');
  assert.deepEqual(await client.takeFrames(), []);
  await client.refused({ cmd: 'undo' }, 'not_found');
  await client.add({});
  await client.call('undo');
});

test('names are text, and what cannot be created or dropped is refused', async (t) => {
  const { client } = await startScene(t, ['--max-scenes', '6']);
  for (const scene of ODD_NAMES) await client.call('createScene', { scene });
  assert.deepEqual(await names(client), ['main', ...ODD_NAMES]);
  const refusals = [
    ['createScene', 'main', 'conflict'],
    ['createScene', '', 'invalid_argument'],
    ['createScene', 'x'.repeat(1025), 'limit', /--max-name/],
    ['createScene', 'seventh', 'limit', /--max-scenes/],
    ['dropScene', 'main', 'invalid_argument'],
    ['dropScene', 'none', 'not_found'],
  ];
  for (const [cmd, scene, ...error] of refusals) await client.refused({ cmd, scene }, ...error);
  await client.call('dropScene', { scene: ' ' });
  await client.call('createScene', { scene: 'seventh' });
});

test('the clients of a dropped scene are told, and reach no other by accident', async (t) => {
  const { daemon, client: admin } = await startScene(t);
  await admin.call('createScene', { scene: 'b' });
  const [idle, stepping, loading] = await Promise.all(times(3, () => enter(daemon, 'b')));
  await idle.call('lock', { node: await idle.add({ behaviors: { spin: {} } }) });
  await idle.subscribe({ rate: 1 });
  const steps = stepping.refused({ cmd: 'step', ticks: 1e9 }, 'not_found', /dropped/);
  const nodes = [{ depth: 0 }, ...times(30000, () => ({ depth: 1 }))];
  const load = loading.request({ cmd: 'load', document: { ...(await admin.call('export')).document, nodes } });
  await idle.until(() => idle.replica.last?.tick > 0);
  await admin.call('dropScene', { scene: 'b' });
  await admin.call('createScene', { scene: 'b' });
  await Promise.all([steps, load]);

  for (const client of [idle, stepping, loading]) {
    await client.refused({ cmd: 'add' }, 'not_found', /dropped/);
    assert.deepEqual(client.events, [{ event: 'sceneDropped', scene: 'b' }]);
  }
  assert.equal((await admin.call('status')).nodes, 1);
  await idle.call('use', { scene: 'b' });
  assert.equal((await idle.call('status')).nodes, 1);
  await idle.call('dropScene', { scene: 'b' });
  assert.deepEqual(await names(idle), ['main']);
});

test('a scene starts from a file or a document, whole or not at all', async (t) => {
  const assets = newFolder();
  const { client } = await startScene(t, ['--assets', assets]);
  const node = await client.add({ name: 'level', children: [{ name: 'door', owner: 7, ownerMoves: true, audience: [] }] });
  const { document } = await client.call('export', { node });
  fs.writeFileSync(path.join(assets, 'a.scene.json'), JSON.stringify(document));
  await client.refused({ cmd: 'createScene', scene: 'x', file: 'none.glb' }, 'not_found');
  await client.refused({ cmd: 'createScene', scene: 'x', document: {} }, 'invalid_argument');
  assert.deepEqual(await names(client), ['main']);
  const expected = await client.tree();
  for (const [scene, from] of Object.entries({ x: { file: 'a.scene.json' }, y: { document } })) {
    assert.equal((await client.call('createScene', { scene, ...from })).node, 2);
    await client.call('use', { scene });
    assert.deepEqual(await client.tree(), expected);
  }
});

test('on the real clock, a scene that slept has kept time, and one with a behavior never sleeps', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real', '--tick-rate', '200']);
  for (const scene of ['empty', 'moving']) await client.call('createScene', { scene });
  await client.call('use', { scene: 'moving' });
  await client.add({ behaviors: { move: { velocity: [200, 0, 0] } } });
  await client.call('use', { scene: 'main' });
  await client.add({ behaviors: { spin: {} } });
  await client.subscribe();
  await client.untilWhole();
  const start = client.replica.last.tick;
  await client.until(() => client.replica.last.tick > start + 40);
  const { tick, droppedTicks } = await (await enter(daemon, 'empty')).call('status');
  assert.ok(tick >= 38 && droppedTicks === 0, `it is at tick ${tick}`);
  assert.ok((await (await enter(daemon, 'moving')).get(2)).position[0] > 20);
});

test('a scene that cannot keep up drops its own ticks, and not those of the others', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real', '--tick-rate', '4000']);
  await client.call('createScene', { scene: 'busy' });
  const busy = await enter(daemon, 'busy');
  await busy.add({ children: times(180000, () => ({ behaviors: { spin: {} } })) });
  const counts = async (each) => each.call('status');
  const before = await Promise.all([client, busy].map(counts));
  while ((await counts(busy)).droppedTicks < before[1].droppedTicks + 2000);
  const after = await Promise.all([client, busy].map(counts));
  assert.ok(after[0].tick - before[0].tick > 2 * (after[1].tick - before[1].tick));
});

test('scenes are stored, and a dropped one stays dropped, across a crash', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  let { client } = first;
  const before = [];
  for (const [i, scene] of ODD_NAMES.entries()) {
    await client.call('createScene', { scene, ...(i === 1 && { document: (await client.call('export')).document }) });
    await client.call('use', { scene });
    await client.call('step', { ticks: i });
    await client.add({ name: scene, owner: i + 1, ownerMoves: i % 2 === 0, audience: i ? [i, 9] : [] });
    before.push(await portrait(client));
  }
  await client.call('dropScene', { scene: ODD_NAMES.at(-1) });
  await first.daemon.crash();

  ({ client } = await startStored(t, data));
  assert.deepEqual(await names(client), ['main', ...ODD_NAMES.slice(0, -1)]);
  for (const [i, scene] of ODD_NAMES.slice(0, -1).entries()) {
    await client.call('use', { scene });
    assert.deepEqual(await portrait(client), before[i]);
  }
});
