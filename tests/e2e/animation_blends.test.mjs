// The parameters `blend` and `fade` of the behavior `animation`.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { AnimationMixer } from 'three';

import { assertSameWorlds, Gltf, loadInThree, makeFolder, randomNodes, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';
import { times } from './support/scenes.mjs';
import { script, scriptFolder } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const RATE = ['--tick-rate', '10'];

const play = (client, animation, node = '/toy') => client.call('set', { node, behaviors: { animation } });
const step = (client, ticks) => client.call('step', { ticks });

async function assertAfter(client, ticks, positions, top = '/toy') {
  if (ticks) await step(client, ticks);
  for (const [name, position] of Object.entries(positions))
    assertClose((await client.get(`${top}/${name}`)).position, position, 1e-6, name);
}

/** The hand's x is the time in "run", and its y in "wave". Only "run" moves the foot. */
function toy() {
  const file = new Gltf({ nodes: [{ name: 'hand' }, { name: 'foot', translation: [0, 0, 4] }] });
  const line = (node, from, to) => ({ node, path: 'translation', times: [0, 8], values: [from, to] });
  file.clip('run', [line(0, [0, 0, 0], [8, 0, 0]), line(1, [0, 0, 0], [0, 0, 0])]);
  file.clip('wave', [line(0, [0, 0, 0], [0, 8, 0])]);
  file.clip('stand', [line(0, [0, 0, 2], [0, 0, 2])]);
  return file;
}

/** It has run for two seconds. */
async function startRunning(t, flags = []) {
  const started = await startWithFiles(t, [...RATE, ...flags]);
  await started.load('toy.glb', toy());
  await play(started.client, { clip: 'run' });
  await step(started.client, 20);
  return started;
}

for (const seed of seeds(3)) {
  test(`blends agree with three.js while their weights change, seed ${seed}`, async (t) => {
    const { client, load } = await startWithFiles(t);
    const random = new Random(seed);
    const file = new Gltf({ nodes: randomNodes(random, 12) });
    const names = ['a', 'b', 'c', 'd'];
    const trackOf = (node, path) => {
      const keys = times(2 + random.below(3), (i) => i * 0.4 + random.between(0, 0.3));
      const values = keys.map(() => (path === 'rotation' ? random.quaternion() : random.vector(1.5)));
      return { node, path, times: keys, values };
    };
    const tracksOf = (node) => random.some(['translation', 'rotation', 'scale'], 0.5).map((path) => trackOf(node, path));
    for (const name of names) file.clip(name, times(12, tracksOf).flat());
    const top = await load('all.glb', file);

    const expected = await loadInThree(file.glb());
    const mixer = new AnimationMixer(expected.scene);
    const actions = expected.animations.map((clip) => mixer.clipAction(clip).play());
    for (let round = 0; round < 25; round++) {
      const most = random.pick([0.2, 0.6, 3]);
      for (const action of actions) action.weight = random.chance(0.25) ? 0 : random.between(0, most);
      const weights = actions.map(({ weight }, i) => [names[i], weight]);
      await play(client, { blend: Object.fromEntries(round % 2 ? weights.reverse() : weights) }, top);
      const ticks = 1 + random.below(12);
      await step(client, ticks);
      mixer.update(ticks / 60);
      await assertSameWorlds(client, top, expected, 1e-3);
    }
  });
}

test('a fade goes evenly from the pose that it has, and takes the other joints to rest', async (t) => {
  const { client } = await startRunning(t);
  await play(client, { clip: 'wave', fade: 1 });
  await assertAfter(client, 0, { hand: [2, 0, 0], foot: [0, 0, 0] });
  for (let tick = 1; tick <= 10; tick++) {
    const part = tick / 10;
    await assertAfter(client, 1, { hand: [2 - 2 * part, part * part, 0], foot: [0, 0, 4 * part] });
  }
  assert.equal((await client.call('clips', { node: '/toy' })).fading, undefined);
  await client.call('setTransform', { node: '/toy/foot', position: [9, 9, 9] });
  await assertAfter(client, 5, { hand: [0, 1.5, 0], foot: [9, 9, 9] });
});

test('a fade that interrupts a fade starts where that had come, and no fade cuts it short', async (t) => {
  const { client } = await startRunning(t);
  await play(client, { clip: 'wave', fade: 1 });
  await step(client, 5);
  await play(client, { clip: 'stand', fade: 0.4 });
  await assertAfter(client, 1, { hand: [0.75, 0.1875, 0.5], foot: [0, 0, 2.5] });
  await play(client, { clip: 'stand', speed: 0 });
  await assertAfter(client, 1, { hand: [0.5, 0.125, 1], foot: [0, 0, 3] });
  await play(client, { clip: 'wave' });
  await assertAfter(client, 1, { hand: [0, 0.1, 0], foot: [0, 0, 4] });
});

test('a joint does not flip when its goal passes half a turn from where the fade began', async (t) => {
  const { client, load } = await startWithFiles(t);
  const aboutY = (angle) => [0, Math.sin(angle / 2), 0, Math.cos(angle / 2)];
  const file = new Gltf({ nodes: [{ name: 'hip' }] });
  file.clip('twirl', [{ node: 0, path: 'rotation', times: [0, 1], values: [aboutY(2.6), aboutY(3.8)] }]);
  await load('toy.glb', file);
  await play(client, { fade: 1, loop: false });
  for (let tick = 1; tick <= 60; tick++) {
    await step(client, 1);
    const { rotation } = await client.get('/toy/hip');
    const wanted = aboutY((2.6 + (1.2 * tick) / 60) * (tick / 60));
    assertClose([Math.abs(rotation[1] * wanted[1] + rotation[3] * wanted[3])], [1], 1e-6);
  }
});

test('a clip keeps its time for as long as it is named, and a new one starts at 0', async (t) => {
  const { client } = await startRunning(t);
  await play(client, { blend: { run: 0, wave: 1 } });
  await assertAfter(client, 10, { hand: [0, 1, 0], foot: [0, 0, 4] });
  await play(client, { blend: { run: 3, wave: 1 }, speed: 2 });
  await assertAfter(client, 5, { hand: [3, 0.5, 0], foot: [0, 0, 0] });
  const { clip, time, blend } = await client.call('clips', { node: '/toy' });
  assert.deepEqual([clip, time], [0, 4]);
  assert.deepEqual(blend, [{ clip: 0, time: 4, weight: 3 }, { clip: 1, time: 2, weight: 1 }]);
  await play(client, { blend: { run: 0.5, wave: 0.5 }, loop: false });
  await assertAfter(client, 50, { hand: [4, 3.5, 0], foot: [0, 0, 2] });
  await play(client, { clip: 'wave' });
  await assertAfter(client, 5, { hand: [0, 7.5, 0], foot: [0, 0, 4] });
  await play(client, { blend: {}, fade: 1 });
  await assertAfter(client, 5, { hand: [0, 3.75, 0] });
});

test('with a fade, new weights are reached gradually while the clips play on', async (t) => {
  const { client } = await startRunning(t);
  await play(client, { blend: { run: 1, stand: 0 } });
  for (let tick = 1; tick <= 5; tick++) {
    await play(client, { blend: { run: 0, stand: 1 }, fade: 1 });
    const part = tick / 10;
    await assertAfter(client, 1, { hand: [(2 + part) * (1 - part), 0, 2 * part], foot: [0, 0, 4 * part] });
  }
  assertClose([(await client.call('clips', { node: '/toy' })).fading], [0.5]);
  await play(client, { blend: { run: 1, stand: 0 }, fade: 1 });
  await assertAfter(client, 5, { hand: [2.25, 0, 0.5], foot: [0, 0, 1] });
});

test('a script that writes weights in every tick neither restarts nor damps the clips', async (t) => {
  const driver = script(`function M.onPhysicsProcess(node)
    local weight = 1 + math.random()
    node:attachBehavior("animation", {blend = {run = weight, wave = weight}, fade = 0.3, time = 1})
  end`);
  const { client } = await startRunning(t, ['--scripts', scriptFolder({ driver })]);
  await play(client, { blend: { run: 1, wave: 1 }, time: 1 });
  await client.call('set', { node: '/toy', behaviors: { driver: {} } });
  await assertAfter(client, 30, { hand: [2, 2, 0] });
  assert.deepEqual((await client.get('/toy')).errors, {});
});

test('a pause holds a fade, and a scrub in it shows its pose at once', async (t) => {
  const { client } = await startRunning(t);
  await play(client, { clip: 'run', time: 6, fade: 1, speed: 0 });
  await assertAfter(client, 5, { hand: [4, 0, 0] });
  await client.call('pause');
  await assertAfter(client, 20, { hand: [4, 0, 0] });
  await play(client, { clip: 'run', time: 1, fade: 1, speed: 0 });
  await assertAfter(client, 0, { hand: [1, 0, 0] });
  await play(client, { blend: { run: 1, wave: 1 }, time: 4 });
  await assertAfter(client, 0, { hand: [2, 2, 0] });
  await play(client, { blend: { run: 1, wave: 3 }, time: 4, fade: 1 });
  await assertAfter(client, 0, { hand: [1, 3, 0] });
  await play(client, { clip: 'stand', time: 0, fade: 1 });
  await assertAfter(client, 20, { hand: [1, 3, 0] });
  await client.call('resume');
  await assertAfter(client, 5, { hand: [0.5, 1.5, 1] });
});

test('a restart and a copy of the scene carry on in mid-fade', async (t) => {
  const { folder, write } = makeFolder(t);
  const [data, flags] = [newFolder(), [...RATE, '--assets', folder]];
  let { daemon, client } = await startStored(t, data, flags);
  const restart = async () => {
    await daemon.stop();
    ({ daemon, client } = await startStored(t, data, flags));
  };
  await client.call('load', { file: write('toy.glb', toy()) });
  await play(client, { clip: 'run' });
  await step(client, 20);
  // The clip that it leaves is then known only from what was stored.
  await restart();
  await play(client, { blend: { wave: 1, stand: 0 }, fade: 1 });
  await restart();
  await assertAfter(client, 2, { hand: [1.6, 0.04, 0], foot: [0, 0, 0.8] });
  await play(client, { blend: { wave: 0, stand: 1 }, fade: 0.6 });
  await step(client, 1);
  await restart();
  await client.call('createScene', { scene: 'copy', from: 'main' });
  for (const scene of ['main', 'copy']) {
    await client.call('use', { scene });
    await assertAfter(client, 2, { hand: [1, 0.125, 0.5], foot: [0, 0, 2] });
    await assertAfter(client, 5, { hand: [0, 0, 2], foot: [0, 0, 4] });
  }
});

test('an undo in mid-fade puts the pose back, and an instance fades with its source', async (t) => {
  const { client } = await startRunning(t);
  await client.call('hello', { history: true });
  await client.add({ name: 'twin', instanceOf: '/toy' });
  await step(client, 10);
  await play(client, { blend: { stand: 1 }, fade: 1 });
  await assertAfter(client, 5, { hand: [1.5, 0, 1], foot: [0, 0, 2] });
  await assertAfter(client, 0, { hand: [0.5, 0, 1], foot: [0, 0, 2] }, '/twin');
  await client.call('undo');
  await assertAfter(client, 0, { hand: [3, 0, 0], foot: [0, 0, 0] });
  await step(client, 1);
  for (const top of ['/toy', '/twin']) await assertAfter(client, 0, { hand: [0.1, 0, 0], foot: [0, 0, 0] }, top);
});

test('bad weights, unknown clips and too many clips are refused', async (t) => {
  const { client } = await startRunning(t);
  const many = (count, size) => Object.fromEntries(times(count, (i) => [String(i).padEnd(size, 'x'), 1]));
  for (const [animation, code, pattern] of [
    [{ blend: { run: 1, swim: 0 } }, 'not_found', /has no clip "swim".*"run", "wave", "stand"/],
    [{ blend: many(16, 128) }, 'not_found', /has no clip/],
    [{ blend: many(17, 2) }, 'invalid_argument', /at most 16 clips, not 17/],
    [{ blend: many(16, 129) }, 'invalid_argument', /2048 together/],
    [{ blend: many(1, 1025) }, 'invalid_argument', /1024 bytes each/],
    [{ blend: ['run'] }, 'invalid_argument', /"blend" must be an object.*not a list/],
    [{ blend: { run: 1 }, clip: 'run' }, 'invalid_argument', /not both/],
    ...[-0.1, '1', null, 1e7].map((run) => [{ blend: { run } }, 'invalid_argument', /weight of "run"/]),
    ...[-1, '1'].map((fade) => [{ fade }, 'invalid_argument', /"fade"/]),
  ]) {
    await client.refused({ cmd: 'set', node: '/toy', behaviors: { animation } }, code, pattern);
  }
  await assertAfter(client, 10, { hand: [3, 0, 0] });
});
