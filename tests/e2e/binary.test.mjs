// Binary and packed frames stay within their tolerances, read by a decoder written from the docs.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { IDENTITY, SHEARED, turn } from './support/math.mjs';
import { Random } from './support/random.mjs';
import { addCarousel, times } from './support/scenes.mjs';
import { assertInSync, assertMatches, readScene } from './support/view.mjs';

const BINARY = { encoding: 'binary' };
const PACKED = { encoding: 'packed' };

/** One subscriber for each of the two encodings. */
function subscribeBoth(daemon, options) {
  return Promise.all([BINARY, PACKED].map((each) => daemon.subscribe({ ...each, ...options })));
}

const posesOf = ({ replica }) => [...replica.nodes].map(([id, { transform }]) => [id, transform]);

async function assertBothInSync([binary, packed]) {
  await assertInSync(binary);
  await packed.sync();
  assert.deepEqual(posesOf(packed), posesOf(binary));
}

for (const space of ['world', 'local']) {
  test(`any kind of transform can follow any other, in ${space} space`, async (t) => {
    const { daemon, client } = await startScene(t);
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
    const both = await subscribeBoth(daemon, { space });
    for (const kind of kinds.flatMap((first) => kinds.flatMap((second) => [first, second]))) {
      await client.call('setTransform', { node, ...kind });
      await client.call('step');
      await assertBothInSync(both);

      await client.call('setTransform', { node, ...kind });
      await client.call('step');
      for (const subscriber of both) {
        const again = (await subscriber.sync()).flatMap((frame) => frame[space] ?? []);
        assert.deepEqual(again, [], 'a pose that did not change was sent');
      }
    }
  });
}

test('a move of any size arrives right, at each edge of the short forms', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add();
  const both = await subscribeBoth(daemon, { precision: 1 });
  for (const edge of [2 ** 7, 2 ** 9, 2 ** 15, 2 ** 20, 2 ** 31, 2 ** 32, 2 ** 50]) {
    for (const steps of [edge - 1, 1 - edge, edge, -edge, -edge - 1, edge + 1]) {
      await client.call('translate', { node, by: [steps, 1, -steps] });
      await client.call('step');
      await assertBothInSync(both);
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
  const others = await subscribeBoth(daemon, { space: 'local', rate: 7 });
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
      await daemon.subscribe({ ...(i % 2 ? BINARY : PACKED), precision: i / 1000, rate: 60 / (1 + (i % 3)) }),
    );
    await client.call('step');
  }
  const scene = await readScene(client);
  for (const subscriber of subscribers) {
    await subscriber.sync();
    assertMatches(subscriber.replica, scene);
  }
});

/** Nodes that drift and turn, each in its own way. */
function addDrifters(client, count) {
  const random = new Random(1);
  const children = times(count, () => ({
    position: random.vector(500),
    behaviors: { move: { velocity: random.vector(3) }, spin: { axis: random.vector(1), speed: 5 } },
  }));
  return client.add({ children });
}

/** The bytes that each subscriber gets in so many ticks. */
async function bytesIn(ticks, client, subscribers) {
  for (const subscriber of subscribers) await subscriber.takeFrames();
  const before = subscribers.map(({ bytesReceived }) => bytesReceived);
  for (let i = 0; i < ticks; i++) await client.call('step');
  for (const subscriber of subscribers) await subscriber.sync();
  return subscribers.map(({ bytesReceived }, i) => bytesReceived - before[i]);
}

test('a node that drifts and turns costs at most 12 bytes a frame, or 3 if packed', async (t) => {
  const { daemon, client } = await startScene(t);
  await addDrifters(client, 1000);
  const both = await subscribeBoth(daemon);
  await bytesIn(8, client, both);
  const [binary, packed] = await bytesIn(10, client, both);
  assert.ok(binary <= 12 * 1000 * 10 && packed <= 3 * 1000 * 10, `${binary} and ${packed} bytes`);
  await assertBothInSync(both);
});

test('a late subscriber and a filtered one join the predictions of the others', async (t) => {
  const { daemon, client } = await startScene(t);
  await addDrifters(client, 40);
  const under = await addDrifters(client, 40);
  const both = await subscribeBoth(daemon);
  await bytesIn(10, client, both);
  const late = await daemon.subscribe(PACKED);
  const filtered = await daemon.subscribe({ ...PACKED, under });
  const [early, joined, half] = await bytesIn(60, client, [both[1], late, filtered]);
  assert.ok(Math.abs(joined - early) < early / 50, `${joined} bytes, and ${early} if early`);
  assert.ok(half < 0.7 * early, `${half} of ${early} bytes`);
  await assertBothInSync(both);
  assert.deepEqual(posesOf(late), posesOf(both[0]));
  await assertInSync(filtered);
});

test('wild turns, pauses and changes of scale give the same poses when packed', async (t) => {
  const { daemon, client } = await startScene(t);
  const random = new Random(2);
  const nodes = [await client.add(), await client.add(), await client.add()];
  const both = await subscribeBoth(daemon);
  for (let tick = 0; tick < 300; tick++) {
    for (const node of random.some(nodes)) {
      await client.call('setTransform', {
        node,
        position: random.vector(random.pick([0.001, 1, 1000])),
        ...(random.chance(0.5) && { rotation: random.quaternion() }),
        ...(random.chance(0.3) && { scale: random.pick([1, 2, [1, 2, -3]]) }),
      });
    }
    await client.call('step');
    await assertBothInSync(both);
  }
});
