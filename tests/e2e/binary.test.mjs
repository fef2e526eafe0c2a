// Binary frames stay within their tolerances, read by a decoder written from the docs.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { IDENTITY, SHEARED, turn } from './support/math.mjs';
import { Random } from './support/random.mjs';
import { addCarousel, times } from './support/scenes.mjs';
import { assertInSync, assertMatches, readScene } from './support/view.mjs';

const BINARY = { encoding: 'binary' };

for (const space of ['world', 'local']) {
  test(`any kind of transform can follow any other, in ${space} space`, async (t) => {
    const { client } = await startScene(t);
    const rotation = turn([1, 2, 3], 2);
    const kinds = [
      { matrix: IDENTITY },
      { matrix: SHEARED },
      { matrix: [1, 0, 0, 0, 0.01, 1, 0, 0, ...IDENTITY.slice(8)] },
      { rotation, scale: 1, position: [0.1, 0, 0] },
      { rotation, scale: 2.5, position: [-40, 3, 0] },
      { rotation, scale: [1, -2, 3] },
      { rotation: [1, 0, 0, 0], scale: -1 },
      { rotation, scale: [1, 0, 1] },
      { scale: 0 },
      { rotation, scale: [1e-20, 1, 1e20] },
      { position: [6e6, -6e6, 0.01] },
      { position: [1e13, 0.25, -1e300] },
    ];
    const node = await client.add({ children: [{ euler: [1, 2, 3], position: [1, 1, 1] }] });
    await client.subscribe({ ...BINARY, space });
    for (const kind of kinds.flatMap((first) => kinds.flatMap((second) => [first, second]))) {
      await client.call('setTransform', { node, ...kind });
      await client.call('step');
      await assertInSync(client);
    }
  });
}

test('a move of any size arrives right, at each edge of the short forms', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add();
  await client.subscribe({ ...BINARY, precision: 1 });
  for (const edge of [2 ** 7, 2 ** 9, 2 ** 15, 2 ** 31, 2 ** 32, 2 ** 50]) {
    for (const steps of [edge - 1, 1 - edge, edge, -edge, -edge - 1, edge + 1]) {
      await client.call('translate', { node, by: [steps, 1, -steps] });
      await client.call('step');
      await assertInSync(client);
    }
  }
});

test('rotations in every direction are within a quarter of a degree', async (t) => {
  const { client } = await startScene(t);
  const random = new Random(1);
  const ties = [
    [1, 1, 1, 1],
    [1, -1, 1, -1],
    [1, 1, 0, 0],
    [0, 0, -1, 1],
    [0, 0, 0, -1],
  ];
  const rotations = [...ties, ...times(2000, () => random.quaternion())];
  await client.add({ children: rotations.map((rotation) => ({ rotation })) });
  await client.subscribe(BINARY);
  await assertInSync(client);
});

test('after 100,000 ticks of motion, replicas are still within their tolerances', async (t) => {
  const { daemon, client } = await startScene(t);
  // Each tick of the first moves it far less than one step, which rounded deltas would lose.
  await client.add({ behaviors: { move: { velocity: [0.001, 0, 0] }, spin: { speed: 1e-4 } } });
  await addCarousel(client, 1, { behaviors: { move: { velocity: [0.7, -3.1, 0] } } });
  const others = [await daemon.subscribe({ ...BINARY, space: 'local', rate: 7 })];
  await client.subscribe(BINARY);
  client.on('frame', () => (client.frames.length = 0));
  await client.call('step', { ticks: 100000 });
  assert.equal(client.replica.last.tick, 100000);
  for (const subscriber of [client, ...others]) await assertInSync(subscriber);
});

test('many precisions and rates can be in use at once', async (t) => {
  const { daemon, client } = await startScene(t);
  await addCarousel(client, 20);
  const subscribers = [];
  for (let i = 1; i <= 100; i++) {
    subscribers.push(
      await daemon.subscribe({ ...BINARY, precision: i / 1000, rate: 60 / (1 + (i % 3)) }),
    );
    await client.call('step');
  }
  const scene = await readScene(client);
  for (const subscriber of subscribers) {
    await subscriber.sync();
    assertMatches(subscriber.replica, scene);
  }
});

test('a node that drifts and turns costs at most 12 bytes a frame', async (t) => {
  const { client } = await startScene(t);
  const random = new Random(1);
  const children = times(1000, () => ({
    position: random.vector(500),
    behaviors: { move: { velocity: random.vector(3) }, spin: { axis: random.vector(1) } },
  }));
  await client.add({ children });
  await client.subscribe(BINARY);
  await client.call('step', { ticks: 2 });
  const before = client.bytesReceived;
  await client.call('step', { ticks: 10 });
  assert.ok(
    client.bytesReceived - before <= 12 * 1000 * 10,
    `${client.bytesReceived - before} bytes`,
  );
  await assertInSync(client);
});
