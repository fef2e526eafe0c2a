// `colliders` gives the shapes that the engine has. Rays are the witness.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { addQuads, BALL, CUBE, PERSON, physicsOf, startPhysics, strip } from './support/bodies.mjs';
import { serveFolder } from './support/folder.mjs';
import { Gltf } from './support/gltf_file.mjs';
import { assertClose } from './support/math.mjs';

const apply = (m, [x, y, z]) =>
  [0, 1, 2].map((i) => m[i] * x + m[4 + i] * y + m[8 + i] * z + m[12 + i]);

function cornersOf({ triangles }) {
  const floats = new Float32Array(new Uint8Array(Buffer.from(triangles, 'base64')).buffer);
  return Array.from({ length: floats.length / 3 }, (_, i) => floats.subarray(3 * i, 3 * i + 3));
}

test('a primitive has the size and the place with which it collides', async (t) => {
  const { client, add, cast } = await startPhysics(t);
  const stretched = { scale: [1, 2, -3], euler: [0, 0, Math.PI / 2] };
  const offset = [1, 0, 0];
  const box = await add({ kind: 'static', shape: CUBE, offset }, [0, 0, 0], stretched);
  await add({ shape: BALL }, [10, 0, 0], stretched);
  await add({ kind: 'character', shape: PERSON, offset }, [20, 0, 0], stretched);
  await add({ shape: CUBE }, [30, 0, 0], { scale: 0 });

  const { colliders, next } = await client.call('colliders');
  assert.equal(next, undefined);
  assert.deepEqual(
    colliders.map(({ kind, shape }) => `${kind} ${shape}`),
    ['static box', 'dynamic sphere', 'character capsule'],
  );
  assertClose(
    colliders.flatMap(({ size }) => size),
    [1, 2, 3, 3, 3, 3, 2.4, 3.6, 2.4],
    1e-9,
  );
  const { world } = await client.get(box);
  const face = apply(world, apply(colliders[0].matrix, [0.5, 0, 0]));
  assertClose(face, (await cast([0, 9, 0], [0, -9, 0])).point, 1e-6);
  assertClose(apply(colliders[2].matrix, [0, 1.8, 0]), [1, 1.8, 0], 1e-9);
  assertClose((await cast([21, 9, 0], [21, -9, 0])).point, [21, 1.8, 0], 1e-3);
});

test('`since` gives only the shapes that have changed, and motion changes none', async (t) => {
  const { client, add, step } = await startPhysics(t);
  const children = [0, 4].map((x) => ({ name: `at ${x}`, type: 'mesh', position: [x, 0, 0] }));
  const ball = await add({ shape: BALL }, [0, 9, 9]);
  const hull = await add({ kind: 'static', shape: { hull: true } }, [0, 0, 0], { children });
  const mesh = await add({ kind: 'static', shape: { mesh: true } }, [0, 0, 5], { children });
  let since = 0;
  const news = async () => {
    const { colliders, stamp } = await client.call('colliders', { since });
    since = stamp;
    return colliders;
  };
  const reachOf = (it) => Math.max(...cornersOf(it).map((corner) => apply(it.matrix, corner)[0]));
  const [, ...first] = await news();
  assert.deepEqual(
    first.map((it) => cornersOf(it).length / 3),
    [12, 24],
  );
  assertClose(first.map(reachOf), [4.5, 4.5], 1e-6);

  await step(10);
  assert.deepEqual(await news(), []);
  await client.call('setTransform', { node: ball, scale: 2 });
  assert.deepEqual(
    (await news()).map(({ size }) => size),
    [[2, 2, 2]],
  );
  for (const [node, x] of [
    [hull, 6],
    [mesh, 7],
    [mesh, 8],
  ]) {
    await client.call('setTransform', {
      node: (await client.get(node)).children[1],
      position: [x, 0],
    });
    const changed = await news();
    assert.deepEqual(
      changed.map((it) => it.node),
      [node],
    );
    assertClose(changed.map(reachOf), [x + 0.5], 1e-6);
  }
});

test('a large level comes in pages once its file is read, with each triangle once', async (t) => {
  const QUADS = 20_000;
  const file = new Gltf();
  const path = Array.from({ length: QUADS + 1 }, (_, x) => [x, x % 2]);
  file.add('nodes', { mesh: addQuads(file, strip(path)) });
  const { client } = await serveFolder(t, { 'level.glb': file.glb() });
  const { node } = await client.call('load', { file: 'level.glb' });
  await client.call('set', {
    node,
    behaviors: { body: { kind: 'static', shape: { mesh: true } } },
  });
  const ball = await physicsOf(client).add({ shape: BALL }, [0, 9, 0]);

  const pages = [await client.call('colliders')];
  while (pages.at(-1).next) pages.push(await client.call('colliders', pages.at(-1).next));
  const all = pages.flatMap(({ colliders }) => colliders);
  assert.deepEqual(
    all.map((it) => it.node),
    [node, node, node, ball],
  );
  const corners = all.slice(0, 3).flatMap(cornersOf);
  const triangles = Array.from({ length: corners.length / 3 }, (_, i) =>
    corners.slice(3 * i, 3 * i + 3),
  );
  assert.equal(triangles.length, 2 * QUADS);
  assert.equal(new Set(triangles.map(String)).size, 2 * QUADS);
});
