// reimport, where nodes have clips, skins or instances.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertValid } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { at, fileOf, groundAt, NOTHING, outline, snapshot, SOLID, startLevel } from './support/reimport.mjs';
import { assertHas, times } from './support/scenes.mjs';

const play = (client, node, animation) => client.call('set', { node, behaviors: { animation } });
const assertAt = async (client, node, position) => assertClose((await client.get(node)).position, position);

/**
 * A rig whose plate follows the last of `bones`. `clips` has, for each clip, the bones that it lifts
 * and how far in a second. `before` shifts all the numbers.
 */
function rigged({ bones = ['hip'], clips = {}, before = 0, height = 1, hasPlate = true }) {
  const parts = [...bones.map((name) => ({ name })), ...(hasPlate ? [{ name: 'plate', height, skin: 0 }] : [])];
  const file = fileOf([...times(before, (i) => ({ name: `new${i}`, ...at(90, 50) })), { name: 'rig', children: parts }]);
  if (hasPlate) {
    file.json.skins = [{ joints: [file.indexOf(bones.at(-1))] }];
    const { attributes } = file.json.meshes[0].primitives[0];
    attributes.POSITION = file.points([[-1, height, 2], [1, height, 2], [1, height, -2], [-1, height, -2]]);
    attributes.JOINTS_0 = file.accessor(times(4, () => [0, 0, 0, 0]), { Type: Uint8Array });
    attributes.WEIGHTS_0 = file.accessor(times(4, () => [1, 0, 0, 0]));
  }
  for (const [name, lifts] of Object.entries(clips))
    file.clip(name, Object.entries(lifts).map(([bone, y]) => (
      { node: file.indexOf(bone), path: 'translation', times: [0, 1], values: [[0, 0, 0], [0, y, 0]] }
    )));
  return file;
}

test('a clip goes on at its time with its new keys, and what it posed is no edit', async (t) => {
  const first = { bones: ['tail', 'arm', 'hip'], clips: { lift: { tail: 1, arm: 1, hip: 2 } } };
  const { client, reimport } = await startLevel(t, rigged(first));
  await play(client, '/level/rig', { clip: 0, time: 0.25 });
  await client.call('step', { ticks: 15 });
  await client.call('pause');
  await client.call('duplicate', { node: '/level/rig', name: 'copy' });

  const next = { bones: ['arm', 'hip'], before: 3, clips: { crouch: { hip: -1 }, lift: { hip: 8 } } };
  assert.deepEqual(await reimport(rigged(next)), {
    ...NOTHING,
    added: times(3, (i) => `/level/new${i}`),
    removed: ['/level/rig/tail'],
    changed: ['/level'],
  });
  assert.deepEqual((await client.get('/level/rig')).behaviors.animation, { clip: 'lift', time: 0.25 });
  await assertAt(client, '/level/rig/hip', [0, 4, 0]);
  await assertAt(client, '/level/rig/arm', [0, 0, 0]);
  await client.call('resume');
  await client.call('step', { ticks: 15 });
  await assertAt(client, '/level/rig/hip', [0, 6, 0]);
  await assertAt(client, '/level/copy/hip', [0, 1, 0]);

  await client.call('undo');
  await client.call('step', { ticks: 6 });
  await assertAt(client, '/level/rig/hip', [0, 1.7, 0]);
  await assertAt(client, '/level/rig/tail', [0, 0.85, 0]);
});

test('a blend goes on in mid-fade, and is a conflict once the file lacks one of its clips', async (t) => {
  const bones = ['arm', 'hip'];
  const { client, reimport, top } = await startLevel(t, rigged({ bones, clips: { wave: { arm: 4 }, a: { hip: 2 }, b: { hip: 4 } } }));
  await play(client, top, { clip: 'wave', time: 0.5 });
  const animation = { blend: { a: 1, b: 1 }, fade: 1 };
  await play(client, top, animation);
  await client.call('step', { ticks: 30 });

  const next = { bones, before: 2, clips: { b: { hip: 12 }, wave: { arm: 4 }, a: { hip: 4 } } };
  assert.deepEqual((await reimport(rigged(next))).conflicts, []);
  assert.deepEqual((await client.get(top)).behaviors.animation, animation);
  await assertAt(client, '/level/rig/hip', [0, 2, 0]);
  await assertAt(client, '/level/rig/arm', [0, 1, 0]);
  await client.call('step', { ticks: 15 });
  await assertAt(client, '/level/rig/hip', [0, 4.5, 0]);
  await assertAt(client, '/level/rig/arm', [0, 0.5, 0]);

  const { conflicts } = await reimport(rigged({ bones, before: 2, clips: { a: { hip: 1 } } }));
  assert.deepEqual(conflicts, [{ path: '/level', node: top, reason: 'edited', fields: ['behaviors.animation'] }]);
  await client.call('step');
  assert.match((await client.get(top)).errors.animation.message, /no clip "b"/);
  await play(client, top, { blend: { a: 1 }, time: 0.5 });
  await assertAt(client, '/level/rig/hip', [0, 0.5, 0]);
  assert.deepEqual((await client.get(top)).errors, {});
});

test("a clip that the file has lost is a conflict, and the node's error", async (t) => {
  const { client, reimport, top } = await startLevel(t, rigged({ clips: { lift: { hip: 1 } } }));
  await play(client, top, { clip: 'lift', time: 0.5 });
  const { conflicts } = await reimport(rigged({ clips: { other: { hip: 1 } } }));
  assert.deepEqual(conflicts, [{ path: '/level', node: top, reason: 'edited', fields: ['behaviors.animation'] }]);
  await client.call('step');
  assert.match((await client.get(top)).errors.animation.message, /no clip "lift"/);
  await client.call('undo');
  await client.call('step');
  assert.deepEqual((await client.get(top)).errors, {});
});

/** The names of the joints of each skinned node of an export. */
async function exportedJoints(client) {
  const { document } = await client.call('export', { format: 'gltf' });
  await assertValid(document);
  const skinned = document.nodes.filter(({ skin }) => skin !== undefined);
  return skinned.map(({ name, skin }) => [name, ...document.skins[skin].joints.map((i) => document.nodes[i].name)]);
}

test('a copy of a skinned mesh goes on following its joint, whatever number that gets', async (t) => {
  const { client, reimport } = await startLevel(t, rigged({}));
  await client.call('duplicate', { node: '/level/rig/plate', name: 'cape' });
  await client.call('set', { node: '/level/rig', behaviors: SOLID });
  for (const before of [1, 2]) {
    await reimport(rigged({ before, height: -30 }));
    await client.call('setTransform', { node: '/level/rig/hip', position: [0, before, 0] });
    assert.equal(await groundAt(client, 0), 1 + before);
    assert.deepEqual(await exportedJoints(client), [['plate', 'hip'], ['cape', 'hip']]);
  }
});

test('a skinned mesh that stays in a conflict keeps its joints, and a new one does not take them', async (t) => {
  const { client, reimport } = await startLevel(t, rigged({}));
  await client.call('set', { node: '/level/rig/plate', name: 'old' });
  await client.call('set', { node: '/level/rig', behaviors: SOLID });
  const { conflicts } = await reimport(rigged({ bones: [], hasPlate: false }));
  assert.deepEqual(conflicts.map(({ path }) => path), ['/level/rig/hip', '/level/rig/old']);
  await reimport(rigged({ bones: ['spine'], height: 5 }));
  await client.call('reparent', { node: '/level/rig/hip', index: 0 });
  for (const [y, highest] of [[2, 5], [7, 8]]) {
    await client.call('setTransform', { node: '/level/rig/hip', position: [0, y, 0] });
    assert.equal(await groundAt(client, 0), highest);
  }
  assert.deepEqual(await exportedJoints(client), [['plate', 'spine'], ['old', 'hip']]);
});

test('instances follow a reimport of their source, and keep their overrides', async (t) => {
  const { client, top, reimport, idOf } = await startLevel(t, [
    { name: 'lamp', children: [{ name: 'bulb', height: 1, extras: { watts: 1, hue: 1 } }] },
    ...['rock', 'bench', 'sign', 'post'].map((name) => ({ name })),
  ]);
  const plain = await client.add({ instanceOf: top, name: 'plain' });
  const worked = await client.add({ instanceOf: top, name: 'worked', position: [10, 0, 0], behaviors: SOLID });
  await client.add({ instanceOf: '/level/lamp', parent: top, name: 'spare', position: [0, 0, 50] });
  await client.add({ instanceOf: '/level/bench', name: 'seat' });
  await client.call('set', { node: '/worked/lamp/bulb', props: { hue: 9 } });
  await client.call('set', { node: '/worked/sign', visible: false });
  const bulb = await idOf('/worked/lamp/bulb');
  const before = await snapshot(client);

  const next = [
    { name: 'arch', height: 7, ...at(0, 0, 20), children: [{ name: 'post' }] },
    { name: 'lamp', children: [{ name: 'bulb', height: 2, extras: { watts: 2, hue: 2 } }] },
  ];
  await client.refused({ cmd: 'reimport', node: plain }, 'invalid_argument', /its source/);
  const foreseen = await reimport(next, { dryRun: true });
  assert.deepEqual(await reimport(next), foreseen);
  assert.deepEqual([foreseen.removed, foreseen.conflicts.map(({ path }) => path)], [['/level/rock'], ['/level/bench', '/level/sign']]);
  assert.deepEqual(await outline(client, plain), await outline(client, top));
  assertHas((await client.get(bulb)).props, { watts: 2, hue: 9 });
  assert.deepEqual((await client.get(bulb)).overrides, ['props.hue']);
  assert.deepEqual(await Promise.all([0, 20, 50].map((z) => groundAt(client, 10, z))), [2, 7, 2]);
  assert.equal((await client.get(worked)).instanceOf, top);
  await client.call('undo');
  assert.deepEqual(await snapshot(client), before);
});

test("an instance's own clip goes on with the new keys", async (t) => {
  const { client, top, reimport } = await startLevel(t, rigged({ clips: { lift: { hip: 2 } } }));
  await client.add({ instanceOf: top, name: 'twin' });
  await play(client, '/twin/rig', { clip: 'lift', time: 0.5, speed: 0 });
  await reimport(rigged({ before: 2, clips: { lift: { hip: 6 } } }));
  await client.call('step');
  await assertAt(client, '/twin/rig/hip', [0, 3, 0]);
});
