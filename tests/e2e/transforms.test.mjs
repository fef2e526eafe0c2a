// Transforms, and the traps that other engines fall into.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import {
  IDENTITY,
  QUARTER,
  SHEARED,
  assertClose,
  assertSameRotation,
  compose,
  forwardOf,
  fromEuler,
  matrix,
  multiply,
  multiplyRotations,
  originOf,
  turn,
  vector,
} from './support/math.mjs';
import { addChain, addNamed, assertHarmless, assertHas } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const POSE = { position: [1, 2, 3], rotation: turn([1, 2, 3], 1), scale: [2, 3, 4] };
const PARENT = { position: [-5, 0, 2], rotation: turn([3, -1, 1], 2), scale: [1, 2, 0.5] };

/** A node with `fields` under one with `parentFields`. `edit` runs a command and reads it back. */
async function startPair(t, parentFields = {}, fields = {}) {
  const { daemon, client } = await startScene(t);
  const parent = await client.add(parentFields);
  const node = await client.add({ parent, ...fields });
  const edit = async (cmd, more) => {
    await client.call(cmd, { node, ...more });
    return client.get(node);
  };
  return { daemon, client, parent, node, edit };
}

const axisLengths = (numbers) => [0, 4, 8].map((at) => Math.hypot(...numbers.slice(at, at + 3)));

test('local is T * R * S, and world is parent.world * local', async (t) => {
  const { client, node } = await startPair(t, PARENT, POSE);
  const read = await client.get(node);
  assertClose(read.matrix, compose(POSE));
  assertClose(read.world, multiply(compose(PARENT), compose(POSE)));
});

test('a number reads back as it was typed', async (t) => {
  const { edit } = await startPair(t);
  const typed = {
    position: [0.1, -6000000.01, 1 / 3],
    euler: [0.1, 7, -0.3],
    scale: [0.1, 1.7, 3e-5],
  };
  assertHas(await edit('setTransform', typed), typed);
  const rotation = [0, 0.6, 0, -0.8];
  assertHas(await edit('setTransform', { rotation }), { rotation });
  const typedMatrix = [0.1, 0, 0, 0, 0.2, 0.3, 0, 0, 0, 0, 0.7, 0, 0.1, 1 / 3, 1e9, 1];
  assertHas(await edit('setTransform', { matrix: typedMatrix }), { matrix: typedMatrix });
});

test('position and scale have short forms', async (t) => {
  const { edit } = await startPair(t, {}, POSE);
  const flat = await edit('setTransform', { position: [4, 5], scale: [6, 7] });
  assertHas(flat, { position: [4, 5, 0], scale: [6, 7, 1] });
  assertHas(await edit('setTransform', { scale: -2 }), { scale: [-2, -2, -2] });
});

test('a rotation of any length is normalised', async (t) => {
  const { edit } = await startPair(t);
  for (const size of [5, 1e-20, 1e20]) {
    const read = await edit('setTransform', { rotation: [0, 3 * size, 0, 4 * size] });
    assertClose(read.rotation, [0, 0.6, 0, 0.8]);
  }
});

test('euler is in XYZ order and in step with rotation, which wins', async (t) => {
  const { edit } = await startPair(t);
  const euler = [0.3, -0.7, 2];
  assertSameRotation((await edit('setTransform', { euler })).rotation, fromEuler(euler));
  const read = await edit('setTransform', { rotation: fromEuler([1, 0.2, -3]), euler });
  assertClose(read.euler, [1, 0.2, -3]);
});

test('euler reads as written until the node is rotated another way', async (t) => {
  const euler = [0, 10, 0];
  const { edit } = await startPair(t, {}, { euler });
  await edit('setTransform', { position: [1, 1, 1], scale: 2 });
  await edit('translate', { by: [1, 0, 0], space: 'local' });
  assertHas(await edit('reparent', { parent: null }), { euler });
  const turned = await edit('rotate', { axis: 'y', angle: 0.5 });
  assertSameRotation(fromEuler(turned.euler), turn('y', 10.5));
});

test('Euler angles at and beside the pole describe the same rotation', async (t) => {
  const { edit } = await startPair(t);
  for (const pitch of [QUARTER, -QUARTER, QUARTER - 1e-3, QUARTER - 1e-5, 1e-4 - QUARTER]) {
    const rotation = fromEuler([0.4, pitch, 0.9]);
    assertSameRotation(fromEuler((await edit('setTransform', { rotation })).euler), rotation);
  }
});

test('setting one of position, rotation and scale never disturbs the others', async (t) => {
  const { edit } = await startPair(t, {}, POSE);
  const { rotation } = await edit('setTransform', {});
  for (const scale of [[0, 0, 0], [-1, -2, 3], [1, 0, -1], POSE.scale]) {
    assertHas(await edit('setTransform', { scale }), { position: POSE.position, rotation, scale });
    assertHas(await edit('setTransform', { position: POSE.position }), { rotation, scale });
    assertHas(await edit('setTransform', { rotation }), { position: POSE.position, scale });
  }
});

test('a matrix reads as its decomposition, with a mirror put on x', async (t) => {
  const { edit } = await startPair(t);
  for (const [scale, expected] of [
    [
      [2, 3, 4],
      [2, 3, 4],
    ],
    [
      [-2, 3, 4],
      [-2, 3, 4],
    ],
    [
      [2, -3, 4],
      [-2, 3, 4],
    ],
    [
      [-2, -3, 4],
      [2, 3, 4],
    ],
    [
      [2, 0, 4],
      [2, 0, 4],
    ],
    [
      [0, 0, 4],
      [0, 0, 4],
    ],
    [
      [0, 0, 0],
      [0, 0, 0],
    ],
  ]) {
    const given = compose({ ...POSE, scale });
    const read = await edit('setTransform', { matrix: given });
    assertClose(read.scale, expected);
    assertClose(Math.hypot(...read.rotation), 1);
    assertClose(read.matrix, given);
    assertClose(compose(read), given);
  }
});

test('moving or turning a sheared node keeps its shear', async (t) => {
  const { edit } = await startPair(t, {}, { matrix: SHEARED });
  const read = await edit('setTransform', {});
  assertHas(read, { matrix: SHEARED, position: [7, 8, 9] });
  assertClose(read.scale, axisLengths(SHEARED));
  assertClose(Math.hypot(...read.rotation), 1);

  await edit('setTransform', { position: [1, 0, 0] });
  const axes = [...SHEARED.slice(0, 12), 0, 0, 0, 1];
  assertClose((await edit('translate', { by: [-1, 0, 0] })).matrix, axes);
  const turned = await edit('rotate', { axis: 'z', angle: 1, space: 'world' });
  assertClose(turned.matrix, multiply(compose({ rotation: turn('z', 1) }), axes));

  const angles = (numbers) => multiply(matrix(numbers).transpose().toArray(), numbers);
  assertClose(angles((await edit('rotate', { axis: 'x', angle: 2 })).matrix), angles(axes));
  assertClose(angles((await edit('lookAt', { target: [5, 1, 2] })).matrix), angles(axes));
});

test('setting rotation, euler or scale drops shear', async (t) => {
  const { edit } = await startPair(t);
  for (const change of [{ rotation: [0, 1, 0, 0] }, { euler: [1, 0, 0] }, { scale: [1, 2, 3] }]) {
    const before = await edit('setTransform', { matrix: SHEARED });
    const after = await edit('setTransform', change);
    const rotation = change.euler ? fromEuler(change.euler) : before.rotation;
    assertClose(after.matrix, compose({ ...before, rotation, ...change }));
  }
});

test('keep:"world" carries shear and mirrors there and back', async (t) => {
  const { client, node, edit } = await startPair(t, PARENT, POSE);
  const { world } = await client.get(node);
  for (const fields of [
    {},
    { ...POSE, scale: [3, 0.5, 1] },
    { ...PARENT, scale: [1, -1, 1] },
    { scale: -2 },
    { matrix: SHEARED },
  ]) {
    const parent = await client.add(fields);
    assertClose((await edit('reparent', { parent, keep: 'world' })).world, world, 1e-4);
  }
});

test('setTransform works in world space', async (t) => {
  const { edit } = await startPair(t, PARENT, POSE);
  const moved = await edit('setTransform', { position: [4, 5, 6], space: 'world' });
  assertClose(originOf(moved.world), [4, 5, 6]);
  assertSameRotation(moved.rotation, POSE.rotation);
  for (const change of [{ rotation: fromEuler([1, 2, 3]) }, { euler: [1, 2, 3] }]) {
    const read = await edit('setTransform', { ...change, space: 'world' });
    assertSameRotation(multiplyRotations(PARENT.rotation, read.rotation), fromEuler([1, 2, 3]));
    assertHas(read, { position: moved.position, scale: POSE.scale });
  }
  assertClose((await edit('setTransform', { matrix: SHEARED, space: 'world' })).world, SHEARED);
});

test('translate works in three spaces', async (t) => {
  const parentFields = { euler: [0, 0, QUARTER], scale: 2 };
  const { edit } = await startPair(t, parentFields, { euler: [0, QUARTER, 0], scale: 5 });
  assertClose((await edit('translate', { by: [1, 0, 0] })).position, [1, 0, 0]);
  assertClose((await edit('translate', { by: [1, 0, 0], space: 'local' })).position, [1, 0, -1]);
  const read = await edit('translate', { by: [1, 0, 0], space: 'world' });
  assertClose(originOf(read.world), [1, 2, -2]);
});

test('rotate turns a node about its own origin, in local or world space', async (t) => {
  const { edit } = await startPair(t, PARENT, POSE);
  for (const axis of ['x', 'y', 'z', [0, 30, -40]]) {
    await edit('setTransform', POSE);
    const local = await edit('rotate', { axis, angle: 0.7 });
    assertSameRotation(local.rotation, multiplyRotations(POSE.rotation, turn(axis, 0.7)));
    const world = await edit('rotate', { axis, angle: -2, space: 'world' });
    assertSameRotation(
      multiplyRotations(PARENT.rotation, world.rotation),
      multiplyRotations(turn(axis, -2), PARENT.rotation, local.rotation),
    );
    assertHas(world, { position: POSE.position, scale: POSE.scale });
  }
});

test('lookAt aims -Z at the target, and leans Y towards up', async (t) => {
  const { edit } = await startPair(t, { euler: [1, 2, 3], scale: 3 });
  for (const up of [undefined, [0, 0, 2]]) {
    const { world } = await edit('lookAt', { target: [4, 1, -2], up });
    const aimed = matrix(IDENTITY).lookAt(
      vector([0, 0, 0]),
      vector([4, 1, -2]),
      vector(up ?? [0, 1, 0]),
    );
    assertClose(world, multiply(aimed.toArray(), compose({ scale: [3, 3, 3] })));
  }
});

test('lookAt hits through stretch, mirrors and shear, and straight up', async (t) => {
  const { client, parent, edit } = await startPair(t);
  const shapes = [
    { matrix: IDENTITY },
    PARENT,
    { ...POSE, scale: [1, 1, -2] },
    { matrix: SHEARED },
  ];
  for (const above of shapes) {
    for (const own of shapes) {
      await client.call('setTransform', { node: parent, ...above });
      const origin = vector(originOf((await edit('setTransform', own)).world));
      for (const direction of [
        [0.6, 0, 0.8],
        [0, 1, 0],
        [0, -1, 0],
      ]) {
        const read = await edit('lookAt', { target: vector(direction).add(origin).toArray() });
        assertClose(forwardOf(read.world), direction);
        assertClose(Math.hypot(...read.rotation), 1);
      }
    }
  }
});

test('under a zero scale, world-space edits are singular and local ones work', async (t) => {
  const { daemon, client, parent, node, edit } = await startPair(t, { ...POSE, scale: [1, 0, 1] });
  const outsider = await client.add();
  await assertHarmless(daemon, async () => {
    for (const request of [
      { cmd: 'setTransform', node, position: [1, 2, 3], space: 'world' },
      { cmd: 'setTransform', node, euler: [1, 2, 3], space: 'world' },
      { cmd: 'setTransform', node, matrix: IDENTITY, space: 'world' },
      { cmd: 'translate', node, by: [1, 0, 0], space: 'world' },
      { cmd: 'rotate', node, axis: 'x', angle: 1, space: 'world' },
      { cmd: 'lookAt', node, target: [9, 9, 9] },
      { cmd: 'reparent', node: outsider, parent, keep: 'world' },
    ]) {
      await client.refused(request, 'singular');
    }
  });
  await edit('setTransform', POSE);
  await client.call('setTransform', { node: parent, scale: POSE.scale });
  assertClose((await client.get(node)).world, multiply(compose(POSE), compose(POSE)), 1e-4);
});

test('a tiny scale is not a zero one', async (t) => {
  const { edit } = await startPair(t, { ...PARENT, scale: 1e-6 });
  const read = await edit('setTransform', { position: [1, 2, 3], space: 'world' });
  assertClose(originOf(read.world), [1, 2, 3], 1e-4);
});

test('a million small rotations do not drift', async (t) => {
  const { client } = await startScene(t);
  const axis = [1, 2, 3];
  const node = await client.add({ behaviors: { spin: { axis, speed: 0.06 } }, scale: [1, 2, 3] });
  await client.call('step', { ticks: 1e6 });
  const read = await client.get(node);
  assertClose(Math.hypot(...read.rotation), 1, 1e-6);
  assertClose(axisLengths(read.world), [1, 2, 3]);
  assertSameRotation(read.rotation, turn(axis, 1000), 1e-3);
});

test('a move of 1 cm shows at 6,000 km from the origin', async (t) => {
  const far = { position: [6e6, 0, -6e6], euler: [0, 1, 0] };
  const { daemon, client, parent, node, edit } = await startPair(t, far, { position: [1, 2, 3] });
  const subscribers = [await daemon.subscribe(), await daemon.subscribe({ encoding: 'binary' })];
  const [x, y, z] = originOf((await client.get(node)).world);
  await client.call('translate', { node: parent, by: [0.01, 0, 0] });
  const read = await edit('translate', { by: [0, 0, 0.01], space: 'world' });
  assertClose(originOf(read.world), [x + 0.01, y, z + 0.01], 1e-6);
  for (const subscriber of subscribers) await assertInSync(subscriber);

  const other = await client.add({ position: [6e6 + 5, 0, -6e6], euler: [1, 2, 3] });
  const moved = await edit('reparent', { parent: other, keep: 'world' });
  assertClose(originOf(moved.world), originOf(read.world));
});

test('a world transform that overflows is clamped, and recovers', async (t) => {
  const { daemon, client } = await startScene(t);
  const huge = { scale: 1e30, position: [1e300, -1e300, 1], euler: [1, 2, 3] };
  const chain = await addChain(client, 12, { ...huge, bounds: [-1e30, -1, -1, 1e30, 1, 1] });
  const subscribers = [await daemon.subscribe(), await daemon.subscribe({ encoding: 'binary' })];
  for (const { world, worldBounds } of await client.tree({ node: chain[0] })) {
    assert.ok([...world, ...worldBounds].every(Number.isFinite), `${world} and ${worldBounds}`);
  }
  for (const node of chain) await client.call('setTransform', { node, matrix: IDENTITY });
  assertClose((await client.get(chain.at(-1))).world, IDENTITY);
  for (const subscriber of subscribers) await assertInSync(subscriber);
});

test('a read is never stale, with or without a frame in between', async (t) => {
  const { client } = await startScene(t);
  const { a, c } = await addNamed(client, { a: {}, b: { parent: 'a' }, c: { parent: 'b' } });
  for (let x = 1; x <= 6; x++) {
    await client.call('translate', { node: a, by: [1, 0, 0] });
    if (x % 3 === 0) await client.call('step');
    assertClose(originOf((await client.get(c)).world), [x, 0, 0]);
  }
});
