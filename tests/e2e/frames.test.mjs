// What frames say, in both encodings. The replica in support/ checks the rules that always hold.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { SHEARED, assertClose } from './support/math.mjs';
import {
  addCarousel,
  addChain,
  addNamed,
  assertHas,
  idsOf,
  sorted,
  times,
} from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const FAMILY = { a: {}, b: { parent: 'a' }, c: { parent: 'b' }, d: {} };

/** All that a frame says beyond its header. */
const newsOf = ({ event, seq, tick, time, paused, ...news }) => news;

/** Declares a test for each encoding, on a client that has subscribed to FAMILY. */
function frameTest(title, body, options = {}) {
  for (const encoding of ['json', 'binary', 'packed']) {
    test(`${title} (${encoding})`, async (t) => {
      const { daemon, client } = await startScene(t);
      const ids = await addNamed(client, FAMILY);
      await client.subscribe({ encoding, ...options });
      const [first] = await client.sync();
      /** Runs `[cmd, fields]` pairs, and gives the news of the one frame that they cause. */
      const after = async (...commands) => {
        for (const [cmd, fields] of commands) await client.call(cmd, fields);
        const frames = await assertInSync(client);
        assert.ok(frames.length <= 1, `${frames.length} frames came`);
        return frames[0] && newsOf(frames[0]);
      };
      await body({ daemon, client, encoding, first, after, ...ids });
    });
  }
}

frameTest('the first frame resets, and lists every node', ({ first, a, b, c, d }) => {
  assertHas(first, { tick: 0, time: 0, paused: false, reset: true, camera: null });
  assert.deepEqual(Object.keys(newsOf(first)).sort(), ['added', 'camera', 'reset', 'world']);
  assert.deepEqual(sorted(idsOf(first.added)), [1, a, b, c, d]);
  const { order, ...entry } = first.added.find(({ node }) => node === c);
  assert.deepEqual(entry, { node: c, parent: b, name: 'c' });
  assertClose(
    first.world.find(([id]) => id === c),
    [c, 1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0],
  );
});

frameTest('a scene that nobody writes to sends nothing', async ({ after, a }) => {
  assert.equal(await after(['step', { ticks: 100 }], ['get', { node: a }], ['tree']), undefined);
});

frameTest('an added node brings each field that is not at its default', async ({ after, a }) => {
  const fields = { name: 'é\n', type: 'mesh', visible: false, layer: 3, processMode: 'always' };
  const more = { groups: ['g'], props: { x: 0.1 }, bounds: [0, 0, 0, 0.1, 1, 1] };
  const { added, world } = await after(['add', { parent: a, ...fields, ...more, matrix: SHEARED }]);
  const [{ node, order, ...entry }] = added;
  assert.deepEqual(entry, { parent: a, ...fields, ...more, isVisible: false, effectiveLayer: 3 });
  assertClose(world[0], [node, 1, 0, 0, 0.5, 2, 0, 0, 0.25, 1, 7, 8, 9]);
});

frameTest('changed carries a new value, and a return to the default', async ({ after, d }) => {
  for (const [key, value, original] of [
    ['name', 'other', ''],
    ['type', 'mesh', 'node'],
    ['processMode', 'always', 'inherit'],
    ['groups', ['g'], []],
    ['bounds', [0, 0, 0, 1, 1, 1], null],
  ]) {
    for (const entry of [
      { node: d, [key]: value },
      { node: d, [key]: original },
    ]) {
      assert.deepEqual(await after(['set', entry]), { changed: [entry] });
    }
  }
});

frameTest('changed carries the whole of props', async ({ after, d }) => {
  const set = async (props) => (await after(['set', { node: d, props }])).changed[0].props;
  await set({ x: 1 });
  assert.deepEqual(await set({ y: 2 }), { x: 1, y: 2 });
  assert.deepEqual(await set({ x: null, y: null }), {});
});

frameTest('inherited fields change down the subtree', async ({ after, a, b, c }) => {
  const inherited = { isVisible: false, effectiveLayer: 9 };
  assert.deepEqual((await after(['set', { node: a, visible: false, layer: 9 }])).changed, [
    { node: a, visible: false, layer: 9, ...inherited },
    { node: b, ...inherited },
    { node: c, ...inherited },
  ]);
  const { changed } = await after(['reparent', { node: b, parent: 1 }]);
  assertHas(changed.at(-1), { node: c, isVisible: true, effectiveLayer: 0 });
});

frameTest('a move sends the subtree and nothing else', async ({ after, b, c }) => {
  const { world, ...rest } = await after(['translate', { node: b, by: [1, 2, 3] }]);
  assert.deepEqual(sorted(idsOf(world)), [b, c]);
  assert.deepEqual(rest, {});
});

frameTest('a reparent is a change of parent and order', async ({ after, b, d }) => {
  const { changed, added, removed } = await after(['reparent', { node: b, parent: d }]);
  assertHas(changed[0], { node: b, parent: d });
  assert.deepEqual([added, removed], [undefined, undefined]);
});

frameTest('a parent and its child can swap places in one frame', async ({ after, a, c }) => {
  await after(['reparent', { node: c, parent: 1 }], ['reparent', { node: a, parent: c }]);
});

frameTest('a child can be saved from a parent that goes', async ({ after, a, b, c }) => {
  const news = await after(
    ['add', { name: 'new' }],
    ['reparent', { node: c, parent: '/new' }],
    ['remove', { node: a }],
  );
  assert.deepEqual(sorted(news.removed), [a, b]);
});

frameTest('order survives many insertions at one place', async ({ after, a }) => {
  for (let round = 0; round < 10; round++) {
    await after(...times(20, () => ['add', { parent: a, index: 1 }]));
  }
});

frameTest('a detached subtree is removed, silent, and then added whole', async (scene) => {
  const { after, a, b, c, d } = scene;
  assert.deepEqual(sorted((await after(['detach', { node: a }])).removed), [a, b, c]);
  const edits = [
    ['set', { node: c, name: 'x' }],
    ['translate', { node: a, by: [1, 1] }],
  ];
  assert.equal(await after(...edits), undefined);
  assert.deepEqual(idsOf((await after(['reparent', { node: a, parent: d }])).added), [a, b, c]);
  const news = await after(['detach', { node: b }], ['reparent', { node: b, parent: 1 }]);
  assert.equal(news.removed, undefined);
});

frameTest('a node that came and went between frames is never named', async ({ after }) => {
  const node = '/brief';
  const news = await after(
    ['add', { name: 'brief' }],
    ['setTransform', { node, position: [1, 1], teleport: true }],
    ['remove', { node }],
  );
  assert.deepEqual(news ?? {}, {});
});

frameTest('a teleport names the subtree, once', async ({ after, b, c, d }) => {
  const news = await after(
    ['setTransform', { node: b, position: [9, 9], teleport: true }],
    ['translate', { node: b, by: [1, 0] }],
    ['setTransform', { node: d, position: [9, 9] }],
  );
  assert.deepEqual(sorted(news.teleported), [b, c]);
  assert.equal((await after(['translate', { node: b, by: [1, 0] }])).teleported, undefined);
});

frameTest('the camera is sent when it changes', async ({ after, a, c, d }) => {
  assert.deepEqual(await after(['setCamera', { node: d }]), { camera: d });
  assert.ok(!('camera' in (await after(['translate', { node: d, by: [1, 0] }]))));
  assert.deepEqual(await after(['setCamera', { node: null }]), { camera: null });
  await after(['setCamera', { node: c }]);
  assert.equal((await after(['remove', { node: a }])).camera, null);
});

frameTest('a change of paused alone is a frame', async ({ client, after }) => {
  for (const paused of [true, false]) {
    assert.deepEqual(await after(['pause', { paused }]), {});
    assert.equal(client.replica.last.paused, paused);
  }
});

frameTest('edits wait for a step, whose reply follows a frame for each tick', async (scene) => {
  const { client, d } = scene;
  await client.call('set', { node: d, behaviors: { move: { velocity: [60, 0, 0] } } });
  await client.add();
  assert.deepEqual(await client.takeFrames(), []);
  let frames;
  await client.call('step', { ticks: 300 }, () => (frames = client.frames.splice(0)));
  assert.equal(frames.length, 300);
  for (const [i, { tick, time, world }] of frames.entries()) {
    assertClose(
      [tick, time, world.find(([id]) => id === d)[10]],
      [i + 1, (i + 1) / 60, i + 1],
      1e-3,
    );
  }
});

frameTest("one client's sync publishes edits to the others", async ({ daemon, client }) => {
  const other = await daemon.connect();
  const node = await other.add();
  await other.call('sync');
  await client.until(() => client.replica.nodes.has(node));
});

frameTest('a newcomer sees unpublished edits, and does not publish them', async (scene) => {
  const { daemon, client, encoding, after, a, d } = scene;
  const node = await client.add({ position: [1, 2, 3] });
  await client.call('remove', { node: a });
  await client.call('translate', { node: d, by: [0.05, 0, 0] });
  const newcomer = await daemon.subscribe({ encoding });
  assert.deepEqual(sorted(newcomer.replica.nodes.keys()), [1, d, node]);
  assert.deepEqual(await client.takeFrames(), []);
  await after(['translate', { node: d, by: [-0.05, 0, 0] }]);
  await assertInSync(newcomer);
});

frameTest('a late subscriber gets the present, and keeps up from there', async (scene) => {
  const { daemon, client, encoding, a } = scene;
  await addCarousel(client, 10);
  await client.call('remove', { node: a });
  await client.call('setCamera', { node: '/carousel' });
  await client.call('step', { ticks: 90 });
  const late = await daemon.subscribe({ encoding });
  assertHas((await assertInSync(late))[0], { tick: 90, time: 1.5, reset: true });
  await client.call('step', { ticks: 5 });
  for (const subscriber of [late, client]) await assertInSync(subscriber);
});

frameTest('unsubscribe ends the frames, and subscribe starts afresh', async (scene) => {
  const { client, encoding } = scene;
  await addCarousel(client, 1);
  await client.unsubscribe();
  await client.unsubscribe();
  await client.call('step');
  assert.deepEqual(await client.sync(), []);
  for (let i = 0; i < 2; i++) {
    await client.subscribe({ encoding });
    assert.ok((await assertInSync(client))[0].reset);
  }
});

frameTest('a large first frame is split, and so can be cut short', async (scene) => {
  const { client, encoding } = scene;
  await addCarousel(client, 15000, { name: 'a name that takes up some room' });
  await addChain(client, 1000);
  await Promise.all([client.subscribe({ encoding }), client.subscribe({ encoding })]);
  const parts = await client.sync();
  assert.ok(parts.length > 1 && parts.slice(0, -1).every((part) => part.more));
  assert.equal(parts.filter((part) => part.reset).length, 1);
  assert.equal(client.replica.nodes.size, 16006);
  await Promise.all([client.subscribe({ encoding }), client.unsubscribe()]);
  await client.call('step');
});

frameTest(
  'in local space, a moved or hidden parent costs one entry',
  async ({ after, a }) => {
    const { local, ...rest } = await after(['setTransform', { node: a, position: [1, 2, 3] }]);
    assertClose(local.flat(), [a, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 2, 3]);
    assert.deepEqual(rest, {});
    const entry = { node: a, visible: false, layer: 2 };
    assert.deepEqual(await after(['set', entry]), { changed: [entry] });
  },
  { space: 'local' },
);

frameTest(
  'in local space, a reparent that keeps world sends the new transform',
  async ({ after, b, d }) => {
    await after(['setTransform', { node: d, matrix: SHEARED }]);
    const { local } = await after(['reparent', { node: b, parent: d, keep: 'world' }]);
    assert.deepEqual(idsOf(local), [b]);
  },
  { space: 'local' },
);

frameTest(
  'fields adds to what added and changed carry',
  async ({ after, d }) => {
    const behaviors = { spin: { speed: 2 } };
    assertHas((await after(['add', { behaviors }])).added[0], { behaviors });
    const entry = { node: d, behaviors };
    assert.deepEqual(await after(['set', entry]), { changed: [entry] });
  },
  { fields: ['behaviors'] },
);

test('on the real clock, edits are published without being asked for', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real']);
  const subscriber = await daemon.subscribe();
  const node = await client.add();
  await subscriber.until(() => subscriber.replica.nodes.has(node));
  await client.call('translate', { node, by: [1, 2, 3] });
  await assertInSync(subscriber);
});

test('JSON transforms are right at each edge of the forms that numbers are printed in', async (t) => {
  const { client } = await startScene(t);
  const sizes = [0, 1e-6, 0.0089, 0.01, 0.0899, 0.09, 0.1, 0.12, 0.123, 0.123456, 0.5, 0.8999, 0.9];
  sizes.push(1, 1.5, 1.05, 1.005, 1.0005, 1.00005, 9.89, 9.9, 10, 99.9, 100, 998.5, 999, 1e12);
  const expected = [];
  for (const size of sizes.flatMap((each) => [each, 0 - each])) {
    const position = Number(size.toFixed(4)) + 0;
    const fields = { position: [position, 0, 0], scale: [1, size, 1] };
    expected.push([await client.add(fields), 1, 0, 0, 0, size, 0, 0, 0, 1, position, 0, 0]);
    await client.add({ ...fields, scale: [size, size, size], euler: [size, 2, 3] });
  }
  await client.subscribe();
  const [{ world }] = await client.sync();
  for (const row of expected) {
    assert.deepEqual(
      world.find(([id]) => id === row[0]),
      row,
    );
  }
  await assertInSync(client);
});
