// setPoses: many nodes in one command, all or nothing.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { assertSameRotation, pack } from './support/math.mjs';
import { Random } from './support/random.mjs';
import { addNamed, assertHarmless, assertHas, sorted, times } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const doubles = (...numbers) => pack(Float64Array, numbers);
const floats = (...numbers) => pack(Float32Array, numbers);

test('it sets the local pose of each node, and leaves scales', async (t) => {
  const { client } = await startScene(t);
  const random = new Random(1);
  const parent = await client.add({
    euler: [1, 2, 3],
    children: times(1000, () => ({ scale: 2 })),
  });
  const nodes = (await client.get(parent)).children.reverse();
  const positions = nodes.map(() => random.vector(1e6));
  const rotations = nodes.map(() => random.quaternion());
  await client.subscribe();
  await client.call('setPoses', {
    nodes: doubles(...nodes),
    positions: doubles(...positions),
    rotations: floats(...rotations),
  });
  for (const [i, read] of (await client.tree({ node: parent })).slice(1).reverse().entries()) {
    assertHas(read, { position: positions[i], scale: [2, 2, 2] });
    assertSameRotation(read.rotation, rotations[i]);
  }
  await assertInSync(client);
});

test('either array may be left out, and rotations are normalised', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ euler: [0, 10, 0] });
  await client.call('setPoses', { nodes: [node], positions: doubles(0.1, 2, 3) });
  assertHas(await client.get(node), { position: [0.1, 2, 3], euler: [0, 10, 0] });
  await client.call('setPoses', { nodes: [node], rotations: floats(0, 0, 0, 5) });
  assertHas(await client.get(node), {
    position: [0.1, 2, 3],
    rotation: [0, 0, 0, 1],
    euler: [0, 0, 0],
  });
  await client.call('setPoses', { nodes: '', positions: '' });
});

test('it can teleport', async (t) => {
  const { client } = await startScene(t);
  const { a, b } = await addNamed(client, { a: {}, b: { parent: 'a' }, c: {} });
  await client.subscribe();
  await client.sync();
  await client.call('setPoses', { nodes: [a], positions: doubles(1, 2, 3), teleport: true });
  assert.deepEqual(sorted((await client.sync())[0].teleported), [a, b]);
});

test('a fault in the last pose changes no node', async (t) => {
  const { daemon, client } = await startScene(t);
  const { a, b, stale } = await addNamed(client, { a: {}, b: {}, stale: {} });
  await client.call('remove', { node: stale });
  const good = {
    cmd: 'setPoses',
    nodes: doubles(a, b),
    positions: doubles(1, 2, 3, 4, 5, 6),
    rotations: floats(0, 1, 0, 0, 1, 0, 0, 0),
  };
  const notBase64 = (text) => [
    `${text.slice(0, -4)}*AAA`,
    text.slice(0, -1),
    `=${text.slice(1)}`,
    7,
  ];
  const faults = {
    nodes: [
      ...notBase64(good.nodes),
      ...[NaN, 2.5, -1, 1e300].map((id) => doubles(a, id)),
      floats(a, b, a),
      [a, '/b'],
    ],
    positions: [
      ...notBase64(good.positions),
      ...[
        [4, 5],
        [4, 5, 6, 7],
        [4, 5, NaN],
        [4, 5, Infinity],
      ].map((last) => doubles(1, 2, 3, last)),
      floats(1, 2, 3, 4, 5, 6),
      '',
    ],
    rotations: [
      ...notBase64(good.rotations),
      ...[[], [0, 0, 0, 0], [0, 0, NaN, 1], [0, -Infinity, 0, 1]].map((last) =>
        floats(0, 1, 0, 0, last),
      ),
    ],
  };
  await assertHarmless(daemon, async () => {
    for (const teleport of [false, true]) {
      for (const [key, values] of Object.entries(faults)) {
        const pattern = new RegExp(key.slice(0, -1));
        for (const value of values) {
          await client.refused({ ...good, teleport, [key]: value }, 'invalid_argument', pattern);
        }
      }
      await client.refused(
        { ...good, teleport, nodes: [a, stale] },
        'not_found',
        new RegExp(stale),
      );
    }
  });
  assert.ok((await client.request(good)).ok);
});
