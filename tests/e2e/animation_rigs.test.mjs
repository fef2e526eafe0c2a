// The behavior `animation` on one rig of a level, and its `time`.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Gltf, makeFolder, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { runLua } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const play = (client, node, animation) => client.call('set', { node, behaviors: { animation } });
const step = (client, ticks) => client.call('step', { ticks });
const assertAt = async (client, node, position) =>
  assertClose((await client.get(node)).position, position);

/** In each clip, a coordinate of a bone is the time. */
function level() {
  const file = new Gltf({
    nodes: [
      { name: 'guard', children: [1] },
      { name: 'bone', translation: [0, 0, 7] },
      { name: 'dog', children: [3] },
      { name: 'bone', translation: [0, 0, 8] },
      { name: 'rock' },
    ],
  });
  const slide = (node, end) => ({
    node,
    path: 'translation',
    times: [0, Math.max(...end)],
    values: [[0, 0, 0], end],
  });
  file.clip('walk', [slide(1, [2, 0, 0])]);
  file.clip('walk', [slide(3, [3, 0, 0])]);
  file.clip('quake', [slide(1, [0, 4, 0]), slide(3, [0, 4, 0])]);
  return file;
}

async function startLevel(t, flags) {
  const started = await startWithFiles(t, flags);
  await started.load('level.glb', level());
  return started;
}

test('each rig plays its own clip, which moves nothing else', async (t) => {
  const { client } = await startLevel(t);
  await play(client, '/level/dog', { clip: 'quake' });
  await step(client, 30);
  await assertAt(client, '/level/dog/bone', [0, 0.5, 0]);
  await assertAt(client, '/level/guard/bone', [0, 0, 7]);
  await play(client, '/level/guard', { clip: 'walk', speed: 2 });
  await play(client, '/level/dog', { clip: 'walk' });
  await step(client, 30);
  await assertAt(client, '/level/guard/bone', [1, 0, 0]);
  await assertAt(client, '/level/dog/bone', [0.5, 0, 0]);
});

test('the default is the first clip that moves the subtree, its top included', async (t) => {
  const { client } = await startLevel(t);
  await play(client, '/level/dog/bone', {});
  await step(client, 150);
  await assertAt(client, '/level/dog/bone', [2.5, 0, 0]);
  const set = { cmd: 'set', node: '/level/rock', behaviors: { animation: {} } };
  await client.refused(set, 'not_found', /no clip of "level.glb" moves node/);
});

test("a rig's own clip wins over the level's", async (t) => {
  const { client } = await startLevel(t);
  await play(client, '/level', { clip: 'quake' });
  await step(client, 30);
  await play(client, '/level/dog', {});
  await step(client, 30);
  await assertAt(client, '/level/guard/bone', [0, 1, 0]);
  await assertAt(client, '/level/dog/bone', [0.5, 0, 0]);
  await play(client, '/level/dog', null);
  await step(client, 30);
  await assertAt(client, '/level/dog/bone', [0, 1.5, 0]);
});

test('a copy of a rig plays on its own, even outside its level', async (t) => {
  const { client } = await startLevel(t);
  await client.call('duplicate', { node: '/level/guard', parent: null });
  await play(client, '/guard', { time: 2 });
  await assertAt(client, '/guard/bone', [2, 0, 0]);
  await client.call('duplicate', { node: '/level/dog', name: 'pup' });
  await play(client, '/level/pup', {});
  await step(client, 60);
  await assertAt(client, '/level/pup/bone', [1, 0, 0]);
  await assertAt(client, '/level/dog/bone', [0, 0, 8]);
});

test('time poses at once, even while paused, and the clip plays on from there', async (t) => {
  const { client } = await startLevel(t);
  const [dog, bone] = ['/level/dog', '/level/dog/bone'];
  await client.call('pause');
  for (const [time, x] of [[1.5, 1.5], [0, 0], [3, 3], [4, 1], [-1, 2], [1, 1]]) {
    await play(client, dog, { time });
    await assertAt(client, bone, [x, 0, 0]);
  }
  await step(client, 5);
  await assertAt(client, bone, [1, 0, 0]);
  await client.call('resume');
  await step(client, 30);
  await assertAt(client, bone, [1.5, 0, 0]);

  await play(client, dog, { time: 1, speed: 0 });
  await client.call('set', { node: dog, behaviors: { spin: { speed: 0 } } });
  await client.call('reparent', { node: dog, parent: '/level/rock' });
  await client.call('reparent', { node: '/level/rock/dog', parent: '/level' });
  const seek = { cmd: 'set', node: dog, behaviors: { animation: { time: 2 } } };
  await client.refused({ cmd: 'batch', commands: [seek, { cmd: 'get', node: 999 }] }, 'not_found');
  await step(client, 30);
  await assertAt(client, bone, [1.5, 0, 0]);
  await play(client, dog, { time: 1, speed: 0 });
  await assertAt(client, bone, [1, 0, 0]);
  await play(client, dog, { clip: 'quake', time: 99, loop: false, speed: -1 });
  await assertAt(client, bone, [0, 4, 0]);
  await step(client, 60);
  await assertAt(client, bone, [0, 3, 0]);
});

test('clips lists what a subtree can play, and where it is', async (t) => {
  const { client } = await startLevel(t);
  const clipsOf = (node) => client.call('clips', { node });
  const all = [
    { index: 0, name: 'walk', seconds: 2 },
    { index: 1, name: 'walk', seconds: 3 },
    { index: 2, name: 'quake', seconds: 4 },
  ];
  assert.deepEqual(await clipsOf('/level'), { ok: true, clips: all });
  for (const node of ['/level/rock', '/']) assert.deepEqual((await clipsOf(node)).clips, []);
  await play(client, '/level/dog', { clip: 'walk', time: 2 });
  await step(client, 90);
  assert.deepEqual(await clipsOf('/level/dog'), { ok: true, clips: all.slice(1), clip: 1, time: 0.5 });
});

test('a script reads the clips of a file', async (t) => {
  const { folder, write } = makeFolder(t);
  write('level.glb', level());
  await runLua(
    t,
    `local holder = scene.add{props = {asset = "level.glb"}}
     assert(holder:getClips().clips[3].seconds == 4 and #node:getClips().clips == 0)`,
    {},
    ['--assets', folder],
  );
});

test('a restart keeps the time, and a paused scene can be scrubbed before its file is read', async (t) => {
  const { folder, write } = makeFolder(t);
  const data = newFolder();
  const first = await startStored(t, data, ['--assets', folder]);
  await first.client.call('load', { file: write('level.glb', level()) });
  await play(first.client, '/level/dog', { time: 1 });
  await play(first.client, '/level/guard', { time: 1, speed: 0 });
  await step(first.client, 30);
  await first.client.call('setTransform', { node: '/level/guard/bone', position: [9, 9, 9] });
  await first.daemon.stop();

  const second = await startStored(t, data, ['--assets', folder]);
  await step(second.client, 30);
  await assertAt(second.client, '/level/dog/bone', [2, 0, 0]);
  await assertAt(second.client, '/level/guard/bone', [9, 9, 9]);
  await second.client.call('pause');
  await second.daemon.stop();

  const third = await startStored(t, data, ['--assets', folder, '--clock', 'real']);
  await play(third.client, '/level/dog', { time: 0.25 });
  while ((await third.client.get('/level/dog/bone')).position[0] !== 0.25);
  await third.daemon.stop();

  const fourth = await startStored(t, data, ['--assets', folder, '--clock', 'real']);
  const { clip, time } = await fourth.client.call('clips', { node: '/level/dog' });
  assert.deepEqual([clip, time], [1, 0.25]);
});
