// The options of subscribe that leave nodes or frames out.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { addCarousel, addNamed, assertHas, idsOf, sorted, times } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const FAMILY = { a: {}, b: { parent: 'a' }, c: { parent: 'b' }, d: { parent: 'a' }, e: {} };

/**
 * Adds named nodes and subscribes to them. `expect` runs a command, and checks by their names
 * which nodes were then added, left or removed.
 */
async function watch(t, nodes, makeOptions) {
  const { daemon, client } = await startScene(t);
  const ids = await addNamed(client, nodes);
  const names = new Map(Object.entries(ids).map(([name, id]) => [id, name]));
  const spell = (list) =>
    sorted(list)
      .map((id) => names.get(id) ?? '')
      .join('');
  await client.subscribe(makeOptions(ids));
  await assertInSync(client, { isFresh: true });
  const expect = async (cmd, fields, expected) => {
    await client.call(cmd, fields);
    const frames = await assertInSync(client);
    const told = ['added', 'left', 'removed']
      .map((key) => [key, spell(frames.flatMap((frame) => idsOf(frame[key])))])
      .filter(([, list]) => list);
    assert.deepEqual(Object.fromEntries(told), expected);
    return frames;
  };
  return { daemon, client, expect, initial: spell(client.replica.nodes.keys()), ...ids };
}

const at = (node, x) => ({ node, position: [x, 0, 0] });

test('under gives a subtree and its ancestors, wherever it goes', async (t) => {
  const { initial, expect, b, c, d, e } = await watch(t, FAMILY, (ids) => ({ under: ids.b }));
  assert.equal(initial, 'abc');
  assert.deepEqual(await expect('setTransform', at(d, 1), {}), []);
  await expect('reparent', { node: d, parent: c }, { added: 'd' });
  await expect('reparent', { node: c, parent: e }, { left: 'cd' });
  await expect('reparent', { node: b, parent: e }, { added: 'e', left: 'a' });
});

test('once the top of under is gone, only the root is left', async (t) => {
  const { expect, b, e } = await watch(t, FAMILY, (ids) => ({ under: ids.b }));
  await expect('detach', { node: b }, { left: 'a', removed: 'bc' });
  await expect('reparent', { node: b, parent: e }, { added: 'bce' });
  await expect('remove', { node: b }, { left: 'e', removed: 'bc' });
  await expect('add', {}, {});
});

test('a path in under means the node that it named at the time', async (t) => {
  const { client } = await startScene(t);
  const { a, b, c } = await addNamed(client, FAMILY);
  await client.subscribe({ under: '/a/b' });
  await client.call('set', { node: b, name: 'renamed' });
  await client.add({ parent: a, name: 'b' });
  await client.sync();
  assert.deepEqual(sorted(client.replica.nodes.keys()), [1, a, b, c]);
});

test('without leaves out the subtrees of groups', async (t) => {
  const nodes = { ...FAMILY, b: { parent: 'a', groups: ['other', 'debug'] } };
  const { initial, expect, a, b, c, d } = await watch(t, nodes, () => ({
    without: ['debug', 'ui'],
  }));
  assert.equal(initial, 'ade');
  assert.deepEqual(await expect('set', { node: c, props: { unseen: true } }, {}), []);
  await expect('set', { node: b, groups: ['other'] }, { added: 'bc' });
  await expect('set', { node: d, groups: ['ui'] }, { left: 'd' });
  await expect('reparent', { node: c, parent: d }, { left: 'c' });
  await expect('remove', { node: a }, { removed: 'ab' });
});

for (const space of ['world', 'local']) {
  test(`visibleOnly leaves out hidden subtrees, in ${space} space`, async (t) => {
    const nodes = { ...FAMILY, b: { parent: 'a', visible: false } };
    const { initial, expect, a, b, c } = await watch(t, nodes, () => ({
      visibleOnly: true,
      space,
    }));
    assert.equal(initial, 'ade');
    await expect('set', { node: a, visible: false }, { left: 'ad' });
    await expect('set', { node: b, visible: true }, {});
    await expect('setTransform', at(c, 5), {});
    await expect('set', { node: a, visible: true }, { added: 'abcd' });
    await expect('set', { node: 1, visible: false }, { left: 'abcde' });
  });
}

test('a node that is hidden and destroyed in one frame is removed', async (t) => {
  const { expect, a, b } = await watch(t, FAMILY, () => ({ visibleOnly: true }));
  const commands = [
    { cmd: 'set', node: a, visible: false },
    { cmd: 'remove', node: b },
  ];
  await expect('batch', { commands }, { left: 'ad', removed: 'bc' });
});

test('the camera is null while the subscriber does not have it', async (t) => {
  const { expect, b, c } = await watch(t, FAMILY, () => ({ visibleOnly: true }));
  await expect('setCamera', { node: c }, {});
  assertHas((await expect('set', { node: b, visible: false }, { left: 'bc' }))[0], {
    camera: null,
  });
  assertHas((await expect('set', { node: b, visible: true }, { added: 'bc' }))[0], { camera: c });
});

test('near measures the children of under, and takes their subtrees along', async (t) => {
  const nodes = {
    a: { position: [100, 0, 0] },
    b: { parent: 'a', position: [0, 6, 8] },
    c: { parent: 'b', position: [500, 0, 0] },
    d: { parent: 'a', position: [10.5, 0, 0] },
    e: { parent: 'd', position: [-10.5, 0, 0] },
  };
  const near = { position: [100, 0, 0], radius: 10 };
  const { initial, expect, a, d } = await watch(t, nodes, (ids) => ({ under: ids.a, near }));
  assert.equal(initial, 'abc');
  await expect('setTransform', at(d, 10.2), {});
  await expect('setTransform', at(d, 9.9), { added: 'de' });
  await expect('setTransform', at(d, 11.1), { left: 'de' });
  await expect('setTransform', at(d, 10.5), {});
  await expect('setTransform', at(a, 90), { added: 'de', left: 'bc' });
});

test('near with a group measures its members, at any depth', async (t) => {
  const nodes = {
    a: { position: [100, 0, 0] },
    b: { parent: 'a', groups: ['unit'] },
    c: { parent: 'b', groups: ['unit'], position: [-100, 0, 0] },
  };
  const near = { position: [0, 0, 0], radius: 10, group: 'unit' };
  const { initial, expect, a, b } = await watch(t, nodes, () => ({ near }));
  assert.equal(initial, 'a');
  await expect('set', { node: b, groups: [] }, { added: 'bc' });
  await expect('setTransform', at(a, 0), { left: 'c' });
  await expect('set', { node: b, groups: ['unit'] }, {});
  await expect('setTransform', at(a, 50), { left: 'b' });
});

test('near follows its node, and stays where that last was', async (t) => {
  const nodes = { a: {}, b: { parent: 'a' }, c: {}, d: { position: [50, 0, 0] } };
  const { expect, a, b, c } = await watch(t, nodes, (ids) => ({
    near: { node: ids.b, radius: 10 },
  }));
  await expect('setTransform', at(a, 50), { added: 'd', left: 'c' });
  await expect('remove', { node: b }, { removed: 'b' });
  await expect('setTransform', at(a, 0), { left: 'a' });
  await expect('setTransform', at(c, 55), { added: 'c' });
});

test('near works with radii and positions of any size', async (t) => {
  const { daemon, client } = await startScene(t);
  for (const x of [0, 1e-7, -3, 6e6, 6e6 + 0.01, -1e15, 1e150])
    await client.add({ position: [x, x, 0] });
  for (const x of [0, 6e6, 1e150]) {
    for (const radius of [1e-9, 0.02, 5, 1e7, 1e140, 1e300]) {
      const subscriber = await daemon.subscribe({ near: { position: [x, x, 0], radius } });
      await assertInSync(subscriber, { isFresh: true });
    }
  }
});

for (const [rate, interval] of [
  [10, 6],
  [25, 3],
  [0.5, 120],
  [60, 1],
  [1000, 1],
]) {
  test(`rate ${rate} gives one frame each ${interval} ticks`, async (t) => {
    const { client } = await startScene(t);
    await addCarousel(client, 2);
    await client.call('step', { ticks: 7 });
    await client.subscribe({ rate });
    await client.call('step', { ticks: 5 * interval });
    const ticks = (await client.takeFrames()).map((frame) => frame.tick);
    const gaps = ticks.slice(1).map((tick, i) => tick - ticks[i]);
    assert.ok(gaps.length >= 4 && gaps.length <= 5, `frames came at ${ticks}`);
    assert.deepEqual(gaps.slice(1), Array(gaps.length - 1).fill(interval));
  });
}

test('a rate holds changes back, loses none, and gives way to sync', async (t) => {
  const { daemon, client } = await startScene(t);
  const { a, b, c, d, e } = await addNamed(client, FAMILY);
  const slow = await daemon.subscribe({ rate: 1 });
  await slow.sync();
  await client.call('setTransform', { ...at(b, 9), teleport: true });
  await client.call('step');
  await client.call('set', { node: a, name: 'renamed' });
  await client.call('remove', { node: e });
  await client.call('sync');
  await client.call('step');
  assert.deepEqual(await slow.takeFrames(), []);

  await client.call('step', { ticks: 58 });
  const [frame, ...others] = await slow.takeFrames();
  assert.deepEqual([sorted(frame.teleported), frame.removed, others], [[b, c], [e], []]);
  await client.call('setTransform', at(d, 1));
  assert.equal((await assertInSync(slow)).length, 1);
});

test('on the real clock, a rate limits frames too', async (t) => {
  const { client } = await startScene(t, ['--clock', 'real']);
  await addCarousel(client, 2);
  await client.subscribe({ rate: 15 });
  await client.until(() => client.frames.length >= 8);
  assert.ok(client.frames[7].tick - client.frames[1].tick > 5 * 4);
});

test('options that make no sense are refused, and the subscription goes on', async (t) => {
  const { client, expect, a, e } = await watch(t, FAMILY, (ids) => ({ under: ids.a }));
  const position = [0, 0, 0];
  const invalid = {
    rate: [0, -1, '10', null],
    without: ['debug', [1]],
    visibleOnly: [1],
    near: [
      5,
      {},
      { radius: 1 },
      { position },
      { position, node: a, radius: 1 },
      { position, radius: -1 },
      { position, radius: 1, group: 7 },
      { position, radius: 1, extra: 1 },
      { position: [0], radius: 1 },
    ],
    space: ['parent'],
    encoding: ['xml'],
    precision: [0, -0.1, 1e10, '1'],
    fields: ['behaviors', ['nonsense'], ['path'], ['children']],
  };
  for (const [key, values] of Object.entries(invalid)) {
    for (const value of values) {
      const request = { cmd: 'subscribe', encoding: 'binary', [key]: value };
      await client.refused(request, 'invalid_argument', new RegExp(key));
    }
  }
  await client.refused({ cmd: 'subscribe', under: 99 }, 'not_found', /99/);
  await client.refused({ cmd: 'subscribe', near: { node: 99, radius: 1 } }, 'not_found', /99/);
  await client.refused({ cmd: 'subscribe', without: times(10000, String) }, 'limit', /without/);
  const group = 'g'.repeat(1025);
  await client.refused({ cmd: 'subscribe', without: [group] }, 'limit', /without.*--max-name/);
  await client.refused({ cmd: 'subscribe', near: { position, radius: 1, group } }, 'limit', /near.*--max-name/);
  const [frame] = await expect('reparent', { node: e, parent: a }, { added: 'e' });
  assert.ok(!frame.reset);
});

test('a distant root in the group of `near` hides all the rest', async (t) => {
  const { daemon, client } = await startScene(t);
  const child = await client.add({});
  const near = { position: [0, 0, 0], radius: 10, group: 'actors' };
  const subscriber = await daemon.subscribe({ near });
  await client.call('set', { node: 1, groups: ['actors'] });
  await client.call('setTransform', { node: 1, position: [20, 0, 0] });
  assert.deepEqual((await assertInSync(subscriber)).at(-1).left, [child]);
  await client.call('setTransform', { node: 1, position: [5, 0, 0] });
  await assertInSync(subscriber);
  assert.ok(subscriber.replica.nodes.has(child));
});

test('subscribers that have the same nodes for different reasons go their own ways', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ position: [500, 0, 0], groups: ['red', 'blue'] });
  const west = { position: [-50, 0, 0], radius: 9, group: 'red' };
  const filters = [west, { ...west, position: [50, 0, 0] }, { ...west, group: 'blue' }];
  const watchers = [];
  for (const near of filters) watchers.push(await daemon.subscribe({ near }));
  await client.call('step', { ticks: 2 });
  const check = async () => {
    await client.call('step');
    for (const watcher of watchers) await assertInSync(watcher);
  };
  await client.call('setTransform', { node, position: [50, 0, 0] });
  await check();
  await client.call('set', { node, groups: ['red'] });
  await check();
});
