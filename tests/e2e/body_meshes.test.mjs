// Shapes that come from glTF files.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { addQuads, BALL, CUBE, level, physicsOf, strip } from './support/bodies.mjs';
import { Gltf, makeFolder, startWithFiles } from './support/gltf.mjs';
import { assertClose, assertSameRotation, QUARTER } from './support/math.mjs';
import { times, untilStatus } from './support/scenes.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const MESH = { kind: 'static', shape: { mesh: true } };
const FLAT = times(41, (i) => [i / 2 - 10, 0]);

async function startLevel(t, flags) {
  const files = await startWithFiles(t, flags);
  const solid = async (name, file, body = MESH) => {
    const node = await files.load(name, file);
    await files.client.call('set', { node, behaviors: { body } });
    return node;
  };
  return { ...files, ...physicsOf(files.client), solid };
}

test('a character walks over a level: flat, stairs, a ramp, and up to a wall', async (t) => {
  const { client, solid, person, step, at, body } = await startLevel(t);
  const stairs = times(4, (i) => [
    [1 + 0.3 * i, 0.2 * i],
    [1 + 0.3 * i, 0.2 * i + 0.2],
  ]).flat();
  const ground = await solid(
    'level.glb',
    level([...FLAT.slice(0, 22), ...stairs, [3, 0.8], [5, 1.8], [7, 1.8], [7, 5]]),
  );
  const node = await person([-8, 1, 0.3]);
  await step(40);
  await client.call('walk', { node, velocity: [4, 0, 0] });
  await step(120);
  assertClose(await at(node), [0, 0, 0.3], 3e-3);
  for (let tick = 0; tick < 130; tick++) {
    await step();
    assert.equal((await body(node)).ground, ground);
  }
  assertClose(await at(node), [6.6, 1.8, 0.3], 0.01);
});

test('bodies slide and roll over the seams of a flat mesh without a bump', async (t) => {
  const { client, solid, add, step, at, body } = await startLevel(t);
  await solid('flat.glb', level(FLAT));
  const sliding = { friction: 0, velocity: [6, 0, 0] };
  const box = await add({ shape: CUBE, ...sliding }, [-9, 0.5, -1]);
  const ball = await add({ shape: BALL, ...sliding }, [-9, 0.5, 1]);
  await step(150);
  assertClose(await at(box), [6, 0.5, -1], 0.02);
  assertClose(await at(ball), [6, 0.5, 1], 0.02);
  assertClose((await body(box)).velocity, [6, 0, 0], 0.02);
  assertSameRotation((await client.get(box)).rotation, [0, 0, 0, 1], 0.02);
});

test("a mesh takes its subtree's transforms, and leaves out other bodies", async (t) => {
  const { client, load, cast } = await startLevel(t);
  const file = new Gltf();
  const mesh = addQuads(file, strip([[0, 0], [1, 1]]));
  file.add('nodes', { mesh, translation: [10, 0, 0], scale: [-2, 1, 1] });
  file.add('nodes', { mesh, name: 'door' });
  const node = await load('ramps.gltf', file, { name: 'ramps' });
  await client.call('setTransform', { node, position: [0, 5, 0], euler: [0, QUARTER, 0], scale: 2 });
  await client.call('set', { node: '/ramps/door', behaviors: { body: MESH } });
  await client.call('set', { node, behaviors: { body: MESH } });
  const hit = await cast([0, 9, -18], [0, 0, -18]);
  assert.equal(hit.node, node);
  assertClose([...hit.point, ...hit.normal], [0, 6, -18, 0, 2 / 5 ** 0.5, -1 / 5 ** 0.5]);
  assert.ok((await cast([0, 0, -18], [0, 9, -18])).normal[1] < 0, 'it has two sides');
  await client.call('remove', { node: '/ramps/door' });
  assert.equal(await cast([0, 9, -1], [0, 0, -1]), null);
});

test('strips, fans and primitives without indices count, and lines do not', async (t) => {
  const { solid, cast } = await startLevel(t);
  const file = new Gltf();
  const primitive = (mode, x, corners) => ({
    mode,
    attributes: { POSITION: file.accessor(corners.map(([u, v]) => [x + u, 0, v])) },
  });
  const [a, b, c, d] = [[0, 0], [1, 0], [1, 1], [0, 1]];
  const primitives = [
    primitive(4, 0, [a, b, c, a, c, d]),
    primitive(5, 2, [a, b, d, c]),
    primitive(6, 4, [a, b, c, d]),
    primitive(3, 6, [a, b, c, d]),
  ];
  file.add('nodes', { mesh: file.add('meshes', { primitives }) });
  await solid('modes.glb', file);
  const covers = async (x) => Boolean(await cast([x + 0.7, 1, 0.9], [x + 0.7, -1, 0.9]));
  assert.deepEqual(await Promise.all([0, 2, 4, 6].map(covers)), [true, true, true, false]);
});

test('a hull fills in a mesh, and has its own centre of mass', async (t) => {
  const { client, solid, floor, step, at, cast } = await startLevel(t);
  await floor();
  // A trough, far from its node's origin. About that origin it would topple.
  const trough = level([[5, 1], [5, 0], [7, 0], [7, 1]]);
  const node = await solid('trough.glb', trough, { shape: { hull: true } });
  await client.call('setTransform', { node, position: [0, 2, 0] });
  const hit = await cast([6, 9, 0], [6, 0, 0]);
  assertClose([hit.node, ...hit.point, ...hit.normal], [node, 6, 3, 0, 0, 1, 0]);
  await step(240);
  assertClose(await at(node), [0, 0, 0], 0.1);
  assertClose((await at(node))[1], 0, 0.01);
});

test('a hull of many points stays close to its mesh', async (t) => {
  const { solid, cast } = await startLevel(t);
  const circle = times(721, (i) => [Math.cos((i * Math.PI) / 360), Math.sin((i * Math.PI) / 360)]);
  await solid('drum.glb', level(circle), { shape: { hull: true } });
  assertClose((await cast([6, 8, 1], [0, 0, 1])).distance, 9, 0.01);
});

test('a shape that cannot be made says why', async (t) => {
  const { client, folder, load, solid, add, body } = await startLevel(t);
  const problem = async (node) => (await body(await node)).problem;
  assert.match(await problem(add(MESH)), /has a mesh from a glTF file/);
  assert.match(await problem(solid('flat.glb', level(FLAT), { shape: { hull: true } })), /no volume/);
  assert.match(await problem(solid('far.glb', level([[0, 0], [1e20, 0]]))), /reaches farther/);

  const broken = new Gltf();
  const indices = broken.accessor([0, 1, 7], { Type: Uint16Array });
  broken.add('nodes', { mesh: broken.triangle(1, { indices }) });
  assert.match(await problem(solid('bad.glb', broken)), /bad\.glb.*meshes\[0\].*index 2 is 7/);

  const node = await load('gone.glb', level(FLAT));
  rmSync(path.join(folder, 'gone.glb'));
  await client.call('set', { node, behaviors: { body: MESH } });
  assert.match(await problem(node), /gone\.glb/);
  const claim = (props) => problem(add(MESH, [0, 0, 0], { props }));
  assert.match(await claim({ asset: 'flat.glb', mesh: 3 }), /has no mesh 3/);
  assert.match(await claim({ asset: '../flat.glb', mesh: 0 }), /outside/);
});

test('a file that is loaded again gives its new triangles', async (t) => {
  const { solid, cast } = await startLevel(t);
  await solid('level.glb', level(FLAT));
  await solid('level.glb', level(FLAT.map(([x]) => [x, 3])));
  assertClose((await cast([0.1, 9, 0], [0.1, -9, 0])).distance, 6);
});

test('on the real clock, nothing misses a level that is still being read', async (t) => {
  const { folder, write } = makeFolder(t);
  const data = newFolder();
  const flags = ['--assets', folder, '--clock', 'real'];
  const first = await startStored(t, data, flags);
  const file = write('level.glb', level(times(20001, (i) => [i / 4 - 10, 0])));
  const { node: ground } = await first.client.call('load', { file });
  await first.client.call('set', { node: ground, behaviors: { body: MESH } });
  assert.equal((await physicsOf(first.client).cast([0.1, 1, 0], [0.1, -1, 0])).node, ground);
  const node = await physicsOf(first.client).person([0, 0.001, 0]);
  await first.daemon.stop();

  const { client, cast, at } = physicsOf((await startStored(t, data, flags)).client);
  await cast([5, 1, 0], [5, -1, 0]);
  const { tick } = await client.call('status');
  await untilStatus(client, (status) => status.tick > tick + 5);
  assertClose(await at(node), [0, 0, 0], 3e-3);
});
