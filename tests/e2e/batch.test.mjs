// A batch is all or nothing.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { SHEARED, assertClose, pack } from './support/math.mjs';
import { addNamed, assertHarmless, assertHas, idsOf, times } from './support/scenes.mjs';

test('a batch gives one reply for each command, and each sees those before it', async (t) => {
  const { client } = await startScene(t);
  const commands = [
    { id: 'first', cmd: 'add', name: 'arm', as: 'arm', children: [{ as: 'hand' }] },
    { cmd: 'add', parent: '$hand', name: 'finger' },
    { cmd: 'translate', node: '$arm', by: [1, 0, 0] },
    { cmd: 'get', node: '/arm' },
    { cmd: 'find', under: '$arm', name: 'finger' },
    { cmd: 'tree', node: '$hand', fields: [] },
  ];
  const { results } = await client.call('batch', { commands });
  const [arm, finger, moved, read, found, tree] = results;
  assertHas(arm, { id: 'first', ok: true });
  assert.deepEqual(moved, { ok: true });
  assertHas(read, { node: arm.node, position: [1, 0, 0] });
  assert.deepEqual(found.nodes, [finger.node]);
  assert.deepEqual(idsOf(tree.nodes), [read.children[0], finger.node]);
  assert.deepEqual((await client.call('batch', { commands: [] })).results, []);
});

test('a name from "as" lasts from its command to the end of its batch', async (t) => {
  const { client } = await startScene(t);
  const [add, get] = [
    { cmd: 'add', as: 'arm' },
    { cmd: 'get', node: '$arm' },
  ];
  await client.call('batch', { commands: [add, get] });
  for (const commands of [[get], [get, add], [add, { cmd: 'remove', node: '$arm' }, get]]) {
    await client.refused({ cmd: 'batch', commands }, 'not_found', /\$arm/);
  }
  await client.refused({ cmd: 'batch', commands: [add, add] }, 'invalid_argument', /arm/);
  await client.refused(get, 'invalid_argument', /batch/);
});

test('a failure after any number of edits undoes them all', async (t) => {
  const { daemon, client } = await startScene(t);
  const { a, b, c, d, e, spare } = await addNamed(client, {
    a: { euler: [0, 10, 0], scale: [1, 2, 3], props: { x: 1, y: 2 }, groups: ['g'], layer: 4 },
    b: { parent: 'a', matrix: SHEARED, behaviors: { move: { velocity: [60, 0, 0] } } },
    c: { parent: 'b', bounds: [0, 0, 0, 1, 1, 1] },
    d: { parent: 'a' },
    e: {},
    spare: {},
  });
  await client.call('detach', { node: spare });
  await client.call('setCamera', { node: c });
  const edits = [
    { cmd: 'add', parent: a, index: 0, as: 'new', children: [{ behaviors: { spin: {} } }] },
    { cmd: 'set', node: a, name: 'z', type: 't', visible: false, layer: null, groups: ['h'] },
    { cmd: 'set', node: a, props: { x: null, z: 3 }, processMode: 'disabled' },
    { cmd: 'set', node: b, behaviors: { move: null, spin: {} }, bounds: [0, 0, 0, 2, 2, 2] },
    { cmd: 'setTransform', node: b, scale: 2, teleport: true },
    { cmd: 'rotate', node: a, axis: 'x', angle: 1 },
    { cmd: 'translate', node: c, by: [1, 2, 3], space: 'world' },
    { cmd: 'lookAt', node: d, target: [1, 2, 3] },
    { cmd: 'setPoses', nodes: [e], positions: pack(Float64Array, [1, 2, 3]) },
    { cmd: 'reparent', node: d, parent: a, index: 0 },
    { cmd: 'reparent', node: b, parent: '$new', keep: 'world' },
    { cmd: 'reparent', node: spare, parent: c },
    { cmd: 'duplicate', node: a, parent: e },
    { cmd: 'detach', node: e },
    { cmd: 'remove', node: b },
    { cmd: 'setCamera', node: d },
    { cmd: 'remove', node: a },
  ];
  for (let count = 0; count <= edits.length; count++) {
    await assertHarmless(daemon, async () => {
      const commands = [...edits.slice(0, count), { cmd: 'get', node: 9999 }, { cmd: 'add' }];
      const error = await client.refused({ cmd: 'batch', commands }, 'not_found', /9999/);
      assert.equal(error.index, count);
    });
  }
  await client.call('step');
  assertClose((await client.get(b)).position, [8, 8, 9]);
  await client.call('batch', { commands: edits });
});

test('a batch holds only commands that read or edit nodes', async (t) => {
  const { daemon, client } = await startScene(t);
  const others = ['hello', 'pause', 'resume', 'step', 'subscribe', 'unsubscribe', 'sync'];
  await assertHarmless(daemon, async () => {
    for (const [command, code] of [
      ...others.map((cmd) => [{ cmd }, 'invalid_argument']),
      [{ cmd: 'batch', commands: [] }, 'invalid_argument'],
      [{ cmd: 'input', event: { type: 'jump' } }, 'invalid_argument'],
      [{ cmd: 'add', nmae: 'x' }, 'invalid_argument'],
      [{}, 'invalid_argument'],
      [7, 'invalid_argument'],
      [{ cmd: 'fly' }, 'unknown_command'],
    ]) {
      const error = await client.refused(
        { cmd: 'batch', commands: [{ cmd: 'add' }, command] },
        code,
      );
      assert.equal(error.index, 1);
    }
  });
});

test('on the real clock, a batch is never split across frames', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real', '--frame-rate', 1000]);
  const { first, last } = await addNamed(client, { first: {}, last: {} });
  const subscriber = await daemon.subscribe();
  const xOf = (node) => subscriber.replica.nodes.get(node).transform[9];
  subscriber.on('frame', () => assert.equal(xOf(first), xOf(last)));
  const moves = (node) => times(2000, () => ({ cmd: 'translate', node, by: [1, 0, 0] }));
  for (let i = 0; i < 5; i++) {
    await client.call('batch', { commands: [...moves(first), ...moves(last)] });
  }
  await subscriber.until(() => xOf(last) === 10000);
});
