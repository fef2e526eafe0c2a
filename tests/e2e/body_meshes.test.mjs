// Shapes that come from meshes.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import draco3d from 'draco3d';
import { Box3, Matrix4, Ray, Vector3 } from 'three';

import { addQuads, BALL, CUBE, level, physicsOf, strip } from './support/bodies.mjs';
import { startScene } from './support/daemon.mjs';
import { Gltf, loadInThree, makeFolder, startWithFiles } from './support/gltf.mjs';
import { assertClose, assertSameRotation, compose, QUARTER, SHEARED } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';
import { times, untilStatus } from './support/scenes.mjs';
import { propsOf, script, scriptFolder } from './support/scripts.mjs';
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
  const { solid, add, body } = await startLevel(t);
  const problem = async (node) => (await body(await node)).problem;
  assert.match(await problem(add(MESH)), /has a mesh with triangles/);
  assert.match(await problem(solid('flat.glb', level(FLAT), { shape: { hull: true } })), /no volume/);
  assert.match(await problem(solid('far.glb', level([[0, 0], [1e20, 0]]))), /reaches farther/);

  const broken = new Gltf();
  broken.add('nodes', { mesh: broken.triangle(1, { indices: broken.accessor([[0, 1]]) }) });
  assert.match(await problem(solid('bad.glb', broken)), /bad\.glb.*meshes\[0\].*SCALAR/);

  const claim = (props) => problem(add(MESH, [0, 0, 0], { props }));
  assert.match(await claim({ asset: 'gone.glb', mesh: 0 }), /no file "gone\.glb"/);
  assert.match(await claim({ asset: 'flat.glb', mesh: 3 }), /has no mesh 3/);
  assert.match(await claim({ asset: '../flat.glb', mesh: 0 }), /outside/);
});

/** The triangles that three.js draws for a scene, in the world. */
function trianglesOf(scene) {
  const triangles = [];
  scene.traverse((mesh) => {
    if (!mesh.isMesh) return;
    const places = mesh.isInstancedMesh
      ? times(mesh.count, (i) => new Matrix4().fromArray(mesh.instanceMatrix.array, 16 * i))
      : [new Matrix4()];
    const { array } = mesh.geometry.index;
    for (const place of places) {
      const corner = (i) =>
        mesh.getVertexPosition(array[i], new Vector3()).applyMatrix4(place).applyMatrix4(mesh.matrixWorld);
      triangles.push(...times(array.length / 3, (i) => times(3, (k) => corner(3 * i + k))));
    }
  });
  return triangles;
}

/** Rays from above hit the bodies where they hit the scene as three.js draws its export. */
async function assertAsDrawn({ client, cast }, random) {
  const { scene } = await loadInThree((await client.call('export', { format: 'gltf' })).document);
  const triangles = trianglesOf(scene);
  let hits = 0;
  for (let i = 0; i < 300; i++) {
    const { min, max } = new Box3().setFromPoints(random.pick(triangles)).expandByScalar(0.3);
    const [x, z] = [random.between(min.x, max.x), random.between(min.z, max.z)];
    const ray = new Ray(new Vector3(x, 99, z), new Vector3(0, -1, 0));
    const heights = triangles.map((each) => ray.intersectTriangle(...each, false, new Vector3())?.y ?? -99);
    const hit = await cast([x, 99, z], [x, -99, z]);
    assertClose(hit?.point[1] ?? -99, Math.max(...heights), 2e-3);
    hits += Boolean(hit);
  }
  assert.ok(hits > 50, `${hits} hits`);
}

const ROOF = strip([[-2, 0], [0, 1], [2, 0]]);

for (const seed of seeds(2)) {
  test(`built-in shapes collide as they are drawn, seed ${seed}`, async (t) => {
    const world = await startLevel(t);
    const random = new Random(seed);
    const shapes = [undefined, 'sphere', 'cylinder', 'cone', 'plane', 'ring', 'teapot'];
    const children = [...shapes, ...shapes].map((shape, i) => ({
      type: 'mesh',
      props: { shape, hole: random.fraction() },
      position: random.vector(5),
      rotation: random.quaternion(),
      ...(i % 2 ? { scale: [3, -2, 1] } : { bounds: [0, 0, 0, ...times(3, () => random.between(1, 3))] }),
    }));
    children.push({ type: 'mesh', scale: [3, 0, 3] });
    await world.add(MESH, [0, 1, 0], { children });
    await assertAsDrawn(world, random);
  });

  test(`instances collide as they are drawn, and count in bounds, seed ${seed}`, async (t) => {
    const world = await startLevel(t);
    const random = new Random(seed);
    const file = new Gltf({ extensionsUsed: ['EXT_mesh_gpu_instancing'] });
    const mesh = addQuads(file, ROOF);
    const instanced = (attributes) => ({ mesh, extensions: { EXT_mesh_gpu_instancing: { attributes } } });
    const attributes = {
      TRANSLATION: file.accessor(times(6, () => random.vector(5))),
      ROTATION: file.accessor(times(6, () => random.quaternion())),
      SCALE: file.accessor(times(6, () => times(3, () => random.between(0.5, 1)))),
    };
    file.add('nodes', { ...instanced(attributes), scale: [1.5, 1, 0.7] });
    file.add('nodes', { ...instanced({ TRANSLATION: file.accessor([[5, 0, 0], [9, 1, 0]]) }), name: 'two' });
    await world.solid('a.glb', file);
    await assertAsDrawn(world, random);
    assert.deepEqual((await world.client.get('/a/two')).bounds, [3, 0, -2, 11, 2, 2]);
  });

  test(`sheared meshes collide as they are drawn, seed ${seed}`, async (t) => {
    const world = await startLevel(t);
    const random = new Random(seed);
    const file = new Gltf({ nodes: [{ scale: [2, 0.5, 1], children: [1] }] });
    file.add('nodes', { mesh: addQuads(file, ROOF), rotation: random.quaternion() });
    file.add('nodes', { mesh: 0, matrix: SHEARED });
    const node = await world.solid('a.glb', file);
    await assertAsDrawn(world, random);
    await world.client.call('setTransform', { node, matrix: SHEARED });
    await assertAsDrawn(world, random);
  });

  test(`skinned and morphed meshes collide as they are drawn, seed ${seed}`, async (t) => {
    const world = await startLevel(t);
    const random = new Random(seed);
    const pose = () => ({ translation: random.vector(2), rotation: random.quaternion() });
    const file = new Gltf({
      nodes: [
        { name: 'rig', children: [1, 2], scale: [1.5, 1.5, 1.5] },
        { mesh: 0, skin: 0, translation: [40, 0, 0] },
        { children: [3], ...pose() },
        pose(),
        { mesh: 1, translation: [-4, 0, 0] },
        { mesh: 1, translation: [4, 0, 0], weights: [-1] },
      ],
    });
    for (const weights of [[0.3], [0.5]]) {
      const mesh = file.json.meshes?.length ?? 0;
      addQuads(file, ROOF);
      const targets = [{ POSITION: file.points(times(8, () => random.vector(1))) }];
      Object.assign(file.json.meshes[mesh], { weights }).primitives[0].targets = targets;
    }
    Object.assign(file.json.meshes[0].primitives[0].attributes, {
      JOINTS_0: file.accessor(times(8, () => [0, 1, 0, 0]), { Type: Uint8Array }),
      WEIGHTS_0: file.accessor(times(8, () => [random.fraction(), random.fraction(), 0, 0])),
    });
    const bind = () => compose({ position: random.vector(1), rotation: random.quaternion() });
    file.add('skins', { joints: [2, 3], inverseBindMatrices: file.accessor(times(2, bind)) });
    const node = await world.load('a.glb', file);
    await world.client.call('setTransform', { node, position: [1, 2, 0], euler: [0, 1, 0] });
    const copy = (await world.client.call('duplicate', { node: '/a/rig' })).node;
    await world.client.call('setTransform', { node: copy, position: [0, 3, 3] });
    await world.client.call('set', { node, behaviors: { body: MESH } });
    await assertAsDrawn(world, random);
    for (const joint of [copy + 2, copy + 3, copy + 2]) {
      await world.client.call('setTransform', { node: joint, rotation: random.quaternion() });
      await assertAsDrawn(world, random);
    }
  });
}

test('a built-in shape can be a hull', async (t) => {
  const { floor, add, step, at } = await startLevel(t);
  await floor();
  const fields = { type: 'mesh', props: { shape: 'cylinder' }, scale: [2, 3, 2] };
  const node = await add({ shape: { hull: true } }, [0, 2, 0], fields);
  await step(120);
  assertClose((await at(node))[1], 1.5, 0.01);
});

test('Draco meshes collide, and a damaged one spoils only the body that has it', async (t) => {
  const { client, write, cast, body } = await startLevel(t);
  const draco = await draco3d.createEncoderModule();
  const file = new Gltf();
  for (const name of ['damaged', 'ramp']) {
    const mesh = file.dracoMesh(draco, strip([[0, 0], [2, 2]])[0], [0, 1, 2, 0, 2, 3]);
    file.add('nodes', { name, mesh });
  }
  file.binary.fill(0, 0, 4);
  const { warnings } = await client.call('load', { file: write('a.glb', file) });
  assert.match(warnings.join(), /^meshes\[0\].*Draco.*cannot be decoded$/);
  for (const node of ['/a/damaged', '/a/ramp']) await client.call('set', { node, behaviors: { body: MESH } });
  assertClose((await cast([1.5, 9, 0.1], [1.5, -9, 0.1])).point, [1.5, 1.5, 0.1]);
  assert.match((await body('/a/damaged')).problem, /a\.glb.*meshes\[0\].*Draco/);
  const exported = await client.call('export', { format: 'gltf' });
  assert.deepEqual(exported.document.nodes.map(({ mesh }) => mesh), [undefined, undefined, 0]);
  assert.match(exported.warnings.join(), /meshes\[0\] was left out.*Draco/);
});

test('a triangle with a corner that is missing or not finite is left out', async (t) => {
  const { client, write, cast } = await startLevel(t);
  const file = new Gltf({ nodes: [{ mesh: 0 }] });
  const POSITION = file.accessor([[0, 0, 0], [2, 0, 0], [0, 0, 2], [NaN, 0, 0]]);
  const indices = file.accessor([0, 1, 7, 0, 1, 3, 0, 1, 2], { Type: Uint16Array });
  file.add('meshes', { primitives: [{ attributes: { POSITION }, indices }] });
  const { node, warnings } = await client.call('load', { file: write('a.glb', file) });
  assert.match(warnings.join(), /not finite.*an index is 7/);
  await client.call('set', { node, behaviors: { body: MESH } });
  assert.equal((await cast([0.5, 1, 0.5], [0.5, -1, 0.5])).node, node);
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

test("on the real clock, a script's ray and one in a batch see a level at once", async (t) => {
  const { folder, write } = makeFolder(t);
  const look = (when) => `function M.${when}(node)
    node:setProp("${when}", scene.raycast{from = {0.1, 1, 0}, to = {0.1, -1, 0}} ~= nil) end`;
  const scripts = scriptFolder({ probe: script(look('onEnterScene') + '\n' + look('onReady')) });
  const { client } = await startScene(t, ['--assets', folder, '--scripts', scripts, '--clock', 'real']);
  const makeSolid = async (name) => {
    const file = write(name, level(times(20001, (i) => [i / 4 - 10, 0])));
    const { node } = await client.call('load', { file });
    return { cmd: 'set', node, behaviors: { body: MESH } };
  };
  const first = await makeSolid('first.glb');
  const probe = { cmd: 'add', name: 'probe', behaviors: { probe: {} } };
  await client.call('batch', { commands: [first, probe] });
  assert.deepEqual(await propsOf(client, '/probe'), { onEnterScene: true, onReady: true });

  await client.call('remove', { node: first.node });
  const second = await makeSolid('second.glb');
  const ray = { cmd: 'raycast', from: [0.1, 1, 0], to: [0.1, -1, 0] };
  const { results } = await client.call('batch', { commands: [second, ray] });
  assert.equal(results[1].hit.node, second.node);
});

test('a mesh body follows a new shear that leaves the lengths of its axes alone', async (t) => {
  const { client, add, cast } = await startLevel(t);
  const parent = await client.add({ scale: [3, 1, 1] });
  const box = { parent, type: 'mesh', props: { shape: 'box' }, euler: [0, 0, Math.PI / 8] };
  const node = await add(MESH, [0, 0, 0], box);
  const heights = async () => [
    (await cast([0.9, 5, 0], [0.9, -5, 0])).point[1],
    (await cast([-0.9, 5, 0], [-0.9, -5, 0])).point[1],
  ];
  const before = await heights();
  await client.call('setTransform', { node, euler: [0, 0, -Math.PI / 8] });
  assertClose((await heights()).reverse(), before, 1e-5);
});

test("a part of a level leaves the level's shape while it has a body of its own", async (t) => {
  const { client, add, cast } = await startLevel(t);
  const box = { type: 'mesh', props: { shape: 'box' } };
  const ground = await add(MESH, [0, 0, 0], box);
  const node = await client.add({ ...box, parent: ground, position: [0, 3, 0] });
  await client.call('set', { node: ground, behaviors: { body: { ...MESH, friction: 1 } } });
  const top = async () => (await cast([0, 9, 0], [0, -9, 0])).point[1];
  assertClose(await top(), 3.5, 1e-6);
  await client.call('set', { node, behaviors: { body: { shape: { hull: true } } } });
  await client.call('translate', { node, by: [0, -1, 0] });
  assertClose(await top(), 2.5, 1e-6);
  await client.call('set', { node, behaviors: { body: null } });
  assert.equal((await cast([0, 2.7, 0], [0, 2, 0])).node, ground);
});

const BOX = { type: 'mesh', props: { shape: 'box' } };

test('a wall of a level is met where it is now, and what lay on it falls', async (t) => {
  const { client, add, step, at, cast, body } = await startLevel(t);
  const ground = await add(MESH);
  assert.equal((await body(ground)).active, false);
  await client.add({ ...BOX, parent: ground, position: [0, -0.5, 0], scale: [99, 1, 99] });
  assert.equal((await body(ground)).active, true);
  const node = await client.add({ ...BOX, parent: ground, position: [0, 0.5, 0] });
  const crate = await add({ shape: CUBE }, [0, 1.5, 0]);
  await step(90);
  assertClose((await at(crate))[1], 1.5, 1e-3);
  await client.call('set', { node: ground, props: { score: 1 } });
  await client.call('set', { node, props: { color: 'red' } });
  await step();
  assert.equal((await body(crate)).sleeping, true);

  await client.call('translate', { node, by: [3, 0, 0] });
  await step(90);
  assertClose((await at(crate))[1], 0.5, 1e-3);
  const top = async () => (await cast([3, 9, 0], [3, -9, 0])).point[1];
  assertClose(await top(), 1, 1e-6);
  await client.call('remove', { node });
  assertClose(await top(), 0, 1e-6);
});

test('a part that turns in each tick leaves the rest of its level asleep', async (t) => {
  const { client, add, step, cast, body } = await startLevel(t);
  const floor = { ...BOX, position: [0, -0.5, 0], scale: [99, 1, 99] };
  const ground = await add(MESH, [0, 0, 0], { children: [floor] });
  const crate = await add({ shape: CUBE }, [20, 0.5, 0]);
  const behaviors = { spin: { speed: QUARTER } };
  await client.add({ ...BOX, parent: ground, position: [0, 2, 0], scale: [6, 1, 1], behaviors });
  await step(60);
  assert.equal((await body(crate)).sleeping, true);
  assertClose((await cast([0, 9, 2.9], [0, -9, 2.9])).point[1], 2.5, 1e-6);
  assertClose((await cast([2.9, 9, 0], [2.9, -9, 0])).point[1], 0, 1e-6);
});

test('a kinematic level carries a character on a part that is being edited', async (t) => {
  const { client, add, person, step, at } = await startLevel(t);
  const deck = { ...BOX, position: [0, -0.5, 0], scale: [4, 1, 4] };
  const ship = await add({ ...MESH, kind: 'kinematic' }, [0, 0, 0], { children: [deck] });
  const node = await client.add({ ...deck, parent: ship, position: [9, -0.5, 0] });
  const riders = [await person([0, 0, 0]), await person([9, 0, 0])];
  await step(5);
  await client.call('set', { node: ship, behaviors: { move: { velocity: [0, 0, 6] } } });
  for (const edited of [node, ship + 1, node]) {
    await client.call('translate', { node: edited, by: [0.1, 0, 0] });
    await step(20);
  }
  for (const rider of riders) assertClose((await at(rider)).slice(1), [0, 6], 3e-3);
});

test('a hull follows an edit at once, and a motion once that has ended', async (t) => {
  const { client, add, step, cast } = await startLevel(t);
  const hull = await add({ kind: 'static', shape: { hull: true } }, [0, 0, 0], BOX);
  const node = await client.add({ ...BOX, parent: hull });
  const top = async () => (await cast([0, 99, 0], [0, 0, 0])).point[1];
  for (const height of [1.5, 2.5, 3.5, 4.5]) {
    await client.call('translate', { node, by: [0, 1, 0] });
    assertClose(await top(), height, 1e-5);
  }
  await client.call('set', { node, behaviors: { move: { velocity: [0, 2, 0] } } });
  await step(60);
  assert.ok((await top()) < 5, 'it was made again in each tick');
  await client.call('set', { node, behaviors: { move: null } });
  await step();
  assertClose(await top(), 6.5, 1e-5);
});

test('a level takes more edited parts than it has sections for', async (t) => {
  const { client, add, cast } = await startLevel(t);
  const tiles = times(1100, (i) => ({ ...BOX, position: [2 * i, 0, 0] }));
  const ground = await add(MESH, [0, 0, 0], { children: tiles });
  const top = async (i) => (await cast([2 * i, 9, 0], [2 * i, -9, 0])).point[1];
  for (const first of [0, 500, 1000]) {
    const edits = times(Math.min(500, 1099 - first), (i) => ground + 1 + first + i);
    await Promise.all(edits.map((node) => client.call('translate', { node, by: [0, 1, 0] })));
    assertClose([await top(0), await top(first + 90), await top(1099)], [1.5, 1.5, 0.5], 1e-6);
  }
});

for (const seed of seeds(4)) {
  test(`after any edits, rays meet what they would in a fresh copy, seed ${seed}`, async (t) => {
    const { daemon, client, add, step, cast } = await startLevel(t);
    const other = await daemon.connect();
    const random = new Random(seed);
    const around = (reach) => random.vector(reach);
    const top = await client.add({});
    const kinds = [MESH, MESH, { ...MESH, kind: 'kinematic' }, { kind: 'static', shape: { hull: true } }];
    for (const kind of kinds) await add(kind, around(2), { parent: top, children: [BOX, BOX] });

    await client.call('hello', { history: true });

    for (let round = 0; round < 150; round++) {
      const ids = (await client.tree({ node: top })).map((it) => it.node);
      const edit = (node = random.pick(ids.slice(1))) => random.pick([
        ...times(2, () => ({ cmd: 'add', ...BOX, parent: node, position: around(2), children: [BOX] })),
        ...times(3, () => ({ cmd: 'setTransform', node, position: around(2), euler: around(3) })),
        { cmd: 'setTransform', node, scale: random.between(0.7, 1.4) },
        { cmd: 'reparent', node, parent: random.pick(ids) },
        { cmd: ids.length > 15 ? random.pick(['remove', 'detach']) : 'duplicate', node },
        { cmd: 'set', node, props: { shape: random.pick(['box', 'cone', 'none']) } },
        { cmd: 'set', node, type: random.pick(['mesh', 'node']) },
        { cmd: 'set', node, bounds: [-1, -0.5, -0.5, random.between(0, 2), 0.5, 0.5] },
        { cmd: 'set', node, behaviors: { body: random.pick([...kinds, null, null, null]) } },
      ]);
      const ray = { cmd: 'raycast', from: [0, 9, 0], to: [0, -9, 0] };
      const failing = { cmd: 'batch', commands: [edit(), edit(), ray, { cmd: 'remove', node: 1e9 }] };
      const whole = { cmd: 'batch', commands: [edit(), ray, edit()] };
      // Some of them are refused, such as a cycle.
      for (let i = 0; i <= round % 3; i++)
        await client.request(random.pick([edit(), edit(), edit(), failing, whole, { cmd: 'undo' }]));
      if (round % 4 === 0) await step(2);
      if ((await client.tree({ node: top })).length < 2) await add(MESH, [0, 0, 0], { parent: top });

      const { node: copy } = await other.call('duplicate', { node: top });
      await other.call('translate', { node: copy, by: [100, 0, 0] });
      await Promise.all(times(30, async () => {
        const [from, to] = [20, -20].map((z) => [...random.vector(4, 2), z]);
        const moved = ([x, y, z]) => [x + 100, y, z];
        const [hit, fresh] = await Promise.all([cast(from, to), cast(moved(from), moved(to))]);
        assertClose(hit?.distance ?? -1, fresh?.distance ?? -1, 1e-3);
      }));
      await other.call('remove', { node: copy });
    }
  });
}

test('a plank comes to rest on hills', async (t) => {
  const { add, solid, step, body } = await startLevel(t);
  const corner = (i, j) => [i / 2, 0.8 * Math.sin(0.3 * i) * Math.cos(j / 4), j / 2];
  const cell = (i, j) => [corner(i, j), corner(i, j + 1), corner(i + 1, j + 1), corner(i + 1, j)];
  const file = new Gltf();
  const quads = times(60 * 60, (n) => cell((n % 60) - 30, Math.floor(n / 60) - 30));
  file.add('nodes', { mesh: addQuads(file, quads) });
  await solid('hills.glb', file);
  const random = new Random(1);
  const planks = await Promise.all(
    times(25, (n) =>
      add({ shape: { box: [2, 0.06, 0.4] } }, [(n % 5) * 4 - 8, 3, Math.floor(n / 5) * 4 - 8], {
        rotation: random.quaternion(),
      }),
    ),
  );
  await step(1200);
  for (const plank of planks) {
    const state = await body(plank);
    assert.ok(state.sleeping, JSON.stringify(state));
  }
});
