// What was set in a scene, or in an instance, keeps its meaning when the model under it changes.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { CUBE } from './support/bodies.mjs';
import { startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { at, fileOf, groundAt, snapshot, SOLID, startLevel } from './support/reimport.mjs';

const worldOf = async (client, node) => (await client.get(node)).world.slice(12, 15);
const brief = (conflicts) => conflicts.map(({ path, fields }) => [path, ...(fields ?? [])]);

/** Reimports, checks the dry run, the undo and the redo on the way, and gives the conflicts. */
async function reimportFully({ client, reimport }, next) {
  const before = await snapshot(client);
  const foreseen = await reimport(next, { dryRun: true });
  assert.deepEqual(await snapshot(client), before);
  assert.deepEqual((await reimport(next)).conflicts.map(({ node }) => node), foreseen.conflicts.map(({ node }) => node));
  const after = await snapshot(client);
  await client.call('undo');
  assert.deepEqual(await snapshot(client), before);
  await client.call('redo');
  assert.deepEqual(await snapshot(client), after);
  return brief(foreseen.conflicts);
}

/** Each clip lifts the hip by its own amount in a second. */
function withClips(lifts) {
  const file = fileOf([{ name: 'hip' }]);
  for (const [name, y] of Object.entries(lifts))
    file.clip(name, [{ node: 0, path: 'translation', times: [0, 1], values: [[0, 0, 0], [0, y, 0]] }]);
  return file;
}

test('each instance keeps its clip and its pose, with no tick', async (t) => {
  const level = await startLevel(t, withClips({ walk: 2, idle: 4, jump: 6 }));
  const { client, top, reimport } = level;
  const play = (clip) => ({ animation: { clip, time: 0.5, speed: 0 } });
  await client.call('set', { node: top, behaviors: play('idle') });
  await client.add({ instanceOf: top, name: 'plain' });
  for (const [name, clip] of Object.entries({ first: undefined, third: 2, named: 'walk' }))
    await client.add({ instanceOf: top, name, behaviors: play(clip) });
  await client.add({ instanceOf: '/third', name: 'nested' });
  const heights = () => Promise.all(['level', 'plain', 'first', 'third', 'named', 'nested'].map(async (name) => (
    (await client.get(`/${name}/hip`)).position[1]
  )));
  assert.deepEqual(await heights(), [2, 2, 1, 3, 1, 3]);

  assert.deepEqual(await reimportFully(level, withClips({ jump: 12, idle: 8, walk: 4 })), []);
  assert.deepEqual(await heights(), [4, 4, 2, 6, 2, 6]);
  assert.deepEqual((await client.get('/nested')).overrides, []);
  const { conflicts } = await reimport(withClips({ jump: 12, idle: 8, stroll: 4 }));
  assert.deepEqual(brief(conflicts), [['/first', 'behaviors.animation'], ['/named', 'behaviors.animation']]);
});

test('a part that was moved in an instance keeps its place when the file groups it', async (t) => {
  const level = await startLevel(t, [{ name: 'chair', ...at(11) }, { name: 'table', ...at(12) }]);
  const { client, top } = level;
  await client.add({ instanceOf: top, name: 'one', position: [0, 5, 0] });
  await client.add({ instanceOf: '/one', name: 'two', position: [0, 9, 0] });
  await client.call('setTransform', { node: '/one/chair', position: [10, 0, 0] });
  await client.call('setTransform', { node: '/two/table', position: [1, 0, 0] });
  const next = [{ name: 'set', ...at(10), children: [{ name: 'chair', ...at(1) }, { name: 'table', ...at(2) }] }];
  assert.deepEqual(await reimportFully(level, next), [['/one/set/chair', 'position'], ['/two/set/table', 'position']]);
  const places = { 'one/set/chair': [10, 5, 0], 'one/set/table': [12, 5, 0], 'two/set/chair': [10, 9, 0], 'two/set/table': [1, 9, 0] };
  for (const [path, place] of Object.entries(places)) assertClose(await worldOf(client, `/${path}`), place);
  assert.deepEqual((await client.get('/one/set/chair')).overrides, ['position']);
  assert.deepEqual((await client.get('/two/set/chair')).overrides, []);
});

test('a moved part stays put under a new parent that is only turned', async (t) => {
  const level = await startLevel(t, [{ name: 'chair' }]);
  await level.client.call('setTransform', { node: '/level/chair', position: [3, 0, 0] });
  const rotation = [0, 1, 0, 0];
  await reimportFully(level, [{ name: 'set', rotation, children: [{ name: 'chair', rotation }] }]);
  assertClose(await worldOf(level.client, '/level/set/chair'), [3, 0, 0]);
});

test('a node that the file moves out from under an audience stays hidden', async (t) => {
  const room = (name, ...names) => ({ name, children: names.map((each) => ({ name: each })) });
  const level = await startLevel(t, [room('vault', 'boss', 'spy', 'gold', 'a', 'b'), room('hall', 'key', 'c', 'd'), { name: 'cell' }]);
  const { client, top } = level;
  await client.add({ instanceOf: top, name: 'twin' });
  const audiences = { '/level/vault': [7, 8], '/level/vault/spy': [8, 9], '/level/cell': [7], '/twin/hall': [] };
  for (const [node, audience] of Object.entries(audiences)) await client.call('set', { node, audience });
  const next = [room('vault', 'a', 'b'), room('hall', 'c', 'd'), room('cell', 'gold'), room('boss'), room('spy'), room('key')];
  assert.deepEqual(await reimportFully(level, next), ['/level/boss', '/level/spy', '/twin/key'].map((path) => [path, 'audience']));
  const wanted = { 'level/boss': [7, 8], 'twin/boss': [7, 8], 'level/spy': [8], 'level/cell/gold': null, 'level/key': null, 'twin/key': [] };
  for (const [path, audience] of Object.entries(wanted)) assert.deepEqual((await client.get(`/${path}`)).audience, audience, path);
});

test('a part of an instance that was given another mesh keeps it, until that is reverted', async (t) => {
  const [low, high] = [{ name: 'low', height: 1 }, { name: 'high', height: 3, ...at(9) }];
  const level = await startLevel(t, [low, high]);
  const { client, top } = level;
  await client.add({ instanceOf: top, name: 'twin', behaviors: SOLID });
  await client.call('set', { node: '/twin/low', props: { mesh: 1 } });
  for (const next of [[{ name: 'new', height: 7, ...at(50) }, low, high], [high, { name: 'new', height: 7, ...at(50) }, low]]) {
    assert.deepEqual(await reimportFully(level, next), []);
    assert.equal(await groundAt(client, 0), 3);
  }
  await client.call('revert', { node: '/twin/low', fields: ['props.mesh'] });
  assert.equal(await groundAt(client, 0), 1);
  assert.deepEqual((await client.get('/twin/low')).overrides, []);
});

test('an object stays for work that was done on it in a nested instance', async (t) => {
  const level = await startLevel(t, [{ name: 'rock' }, { name: 'tree' }]);
  await level.client.add({ instanceOf: level.top, name: 'one' });
  await level.client.add({ instanceOf: '/one', name: 'two' });
  await level.client.call('set', { node: '/two/rock', props: { gold: 1 } });
  assert.deepEqual(await reimportFully(level, [{ name: 'tree' }]), [['/level/rock']]);
});

test('a body that has only crept follows the file', async (t) => {
  const { client, reimport } = await startLevel(t, [{ name: 'slow' }, { name: 'fast', ...at(0, 0, 9) }]);
  for (const [name, speed] of [['slow', 0.003], ['fast', 3]])
    await client.call('set', { node: `/level/${name}`, behaviors: { body: { shape: CUBE, gravityScale: 0, velocity: [speed, 0, 0] } } });
  await client.call('step', { ticks: 5 });
  assert.notEqual((await client.get('/level/slow')).position[0], 0);
  const { conflicts } = await reimport([{ name: 'slow', ...at(10) }, { name: 'fast', ...at(10, 0, 9) }]);
  assert.deepEqual(brief(conflicts), [['/level/fast', 'position']]);
  assert.deepEqual((await client.get('/level/slow')).position, [10, 0, 0]);
});

test('a scene file whose model has changed matches the parts of instances by their sources', async (t) => {
  const plates = (heights) => Object.entries(heights).map(([name, height]) => ({ name, height, ...at(10 * name.length) }));
  const { client, top } = await startLevel(t, plates({ a: 1, bb: 2, ccc: 3 }));
  await client.add({ instanceOf: top, name: 'twin', position: [0, 0, 20], behaviors: SOLID });
  await client.call('set', { node: '/twin/bb', name: 'bee' });
  await client.call('set', { node: '/twin/a', name: 'bb' });
  await client.call('set', { node: '/twin/ccc', props: { mesh: 0 } });
  await client.add({ instanceOf: '/twin', name: 'nested', position: [0, 0, 40] });
  const { document } = await client.call('export');

  const other = await startWithFiles(t);
  other.write('level.glb', fileOf(plates({ new_: 9, ccc: 6, bb: 5, a: 4 })));
  const { warnings } = await other.client.call('load', { document });
  assert.deepEqual(warnings.filter((text) => /no match/.test(text)), []);
  for (const z of [20, 40])
    assert.deepEqual(await Promise.all([10, 20, 30].map((x) => groundAt(other.client, x, z))), [4, 5, 4]);
});
