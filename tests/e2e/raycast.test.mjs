// `raycast`, against geometry worked out by hand and by three.js.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { BoxGeometry, Mesh, Raycaster } from 'three';

import { BALL, CUBE, PERSON, physicsOf, startPhysics } from './support/bodies.mjs';
import { makeFolder } from './support/gltf.mjs';
import { assertClose, pack, vector } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';

function assertHit(hit, node, point, normal, distance, tolerance = 1e-9) {
  assert.equal(hit?.node, node);
  assertClose([...hit.point, ...hit.normal, hit.distance], [...point, ...normal, distance], tolerance);
}

test('a ray finds the point, normal and distance on each shape', async (t) => {
  const { add, cast } = await startPhysics(t);
  assert.equal(await cast([0, 9, 0], [0, -9, 0]), null);
  const box = await add({ kind: 'static', shape: { box: [2, 4, 6] } });
  const ball = await add({ shape: BALL }, [10, 0, 0]);
  const capsule = await add({ kind: 'character', shape: PERSON }, [20, 0, 0]);
  assertHit(await cast([0.99, 9, 0], [0.99, -9, 0]), box, [0.99, 2, 0], [0, 1, 0], 7);
  assertHit(await cast([10.3, 9, 0], [10.3, 0, 0]), ball, [10.3, 0.4, 0], [0.6, 0.8, 0], 8.6);
  assertHit(await cast([30, 0.2, 0], [0, 0.2, 0]), capsule, [20.4, 0.2, 0], [1, 0, 0], 9.6);
  const crown = await cast([20.24, 5, 0], [20.24, 0, 0]);
  assertHit(crown, capsule, [20.24, 0.82, 0], [0.6, 0.8, 0], 4.18);
  assertHit(await cast([10, 0, 1e9], [10, 0, -1e9]), ball, [10, 0, 0.5], [0, 0, 1], 1e9 - 0.5, 1e-6);

  assert.equal(await cast([0, 9, 0], [0, 2.01, 0]), null, 'it stops short');
  assert.equal(await cast([1.01, 9, 0], [1.01, -9, 0]), null, 'it passes by');
  assert.equal(await cast([0, 0, 0], [0, 0, 0]), null, 'it has no length');
  assertHit(await cast([0, 0, 0], [50, 0, 0]), ball, [9.5, 0, 0], [-1, 0, 0], 9.5);
  assert.equal(await cast([20, 0.8, 0], [20, -9, 0]), null, 'it starts inside');
});

test('a mask, exclusions and areas choose what a ray can hit', async (t) => {
  const { client, add, cast } = await startPhysics(t);
  const area = await add({ kind: 'area', shape: CUBE }, [2, 0, 0]);
  const parent = await client.add({ name: 'me' });
  const near = await add({ shape: CUBE }, [4, 0, 0], { parent });
  const far = await add({ shape: CUBE, layers: [5] }, [6, 0, 0]);
  const hit = async (fields) => (await cast([0, 0, 0], [9, 0, 0], fields))?.node;
  assert.equal(await hit({}), near);
  assert.equal(await hit({ areas: true }), area);
  assert.equal(await hit({ mask: [5, 6] }), far);
  assert.equal(await hit({ mask: [] }), undefined);
  assert.equal(await hit({ exclude: ['/me'] }), far);
  assert.equal(await hit({ exclude: [near, far] }), undefined);
});

test('a ray sees each edit at once, in a batch too, and none that was taken back', async (t) => {
  const { client, add, cast } = await startPhysics(t);
  const parent = await client.add();
  const node = await add({ kind: 'static', shape: CUBE }, [5, 0, 0], { parent });
  const ray = { cmd: 'raycast', from: [0, 0, 0], to: [99, 0, 0] };
  const distance = async () => (await cast(ray.from, ray.to))?.distance;
  await client.call('setTransform', { node: parent, scale: 2 });
  assertClose(await distance(), 9);
  await client.call('setPoses', { nodes: [node], positions: pack(Float64Array, [3, 0, 0]) });
  assertClose(await distance(), 5);

  const edits = [
    { cmd: 'translate', node: parent, by: [1, 0, 0] },
    ray,
    { cmd: 'set', node, behaviors: { body: { shape: { sphere: 1 } } } },
    ray,
    { cmd: 'remove', node: parent },
    ray,
    { cmd: 'add', position: [2, 0, 0], behaviors: { body: { shape: BALL } } },
    ray,
  ];
  await client.refused({ cmd: 'batch', commands: [...edits, { cmd: 'get', node: 99 }] }, 'not_found');
  assertClose(await distance(), 5);
  const { results } = await client.call('batch', { commands: edits });
  const distances = [1, 3, 5, 7].map((i) => results[i].hit?.distance ?? -1);
  assertClose(distances, [6, 5, -1, 1.5]);
  await client.call('set', { node: results[6].node, behaviors: { body: null } });
  assert.equal(await distance(), undefined);
});

for (const seed of seeds(2)) {
  test(`rays through turned and scaled boxes agree with three.js (seed ${seed})`, async (t) => {
    const { client, add, cast } = await startPhysics(t);
    const random = new Random(seed);
    const meshes = [];
    for (let i = 0; i < 30; i++) {
      const scale = [0, 1, 2].map(() => random.between(0.5, 3));
      const node = await add({ shape: CUBE }, random.vector(5), { rotation: random.quaternion(), scale });
      const mesh = Object.assign(new Mesh(new BoxGeometry()), { name: node });
      mesh.matrixWorld.fromArray((await client.get(node)).world);
      meshes.push(mesh);
    }
    let hits = 0;
    for (let i = 0; i < 100; i++) {
      const [from, to] = [random.vector(12), random.vector(5)];
      const way = vector(to).sub(vector(from));
      const caster = new Raycaster(vector(from), way.clone().normalize(), 0, way.length());
      const [expected] = caster.intersectObjects(meshes);
      const hit = await cast(from, to);
      assert.equal(hit?.node, expected?.object.name);
      if (!hit) continue;
      const normal = expected.face.normal.clone().transformDirection(expected.object.matrixWorld);
      assertHit(hit, hit.node, expected.point.toArray(), normal.toArray(), expected.distance, 1e-3);
      hits++;
    }
    assert.ok(hits > 10);
  });
}

test('a ray passes through what an audience hides from its client', async (t) => {
  const { folder, write } = makeFolder(t);
  const tokens = path.join(folder, write('tokens', 'the-editor-s-own-long-token editor\n'));
  const { daemon, client, add, cast } = await startPhysics(t, ['--tokens', tokens, '--guests', 'player']);
  await client.call('hello', { token: 'the-editor-s-own-long-token' });
  const hidden = await add({ shape: CUBE }, [2, 0, 0], { parent: await client.add({ audience: [] }) });
  const shown = await add({ shape: CUBE }, [4, 0, 0]);
  const player = await daemon.connect();
  await player.call('hello');
  assert.equal((await cast([0, 0, 0], [9, 0, 0])).node, hidden);
  assert.equal((await physicsOf(player).cast([0, 0, 0], [9, 0, 0])).node, shown);
  await player.refused({ cmd: 'setVelocity', node: shown, velocity: [0, 9, 0] }, 'forbidden');
});

for (const [cmd, fields] of [['remove', {}], ['detach', {}], ['set', { behaviors: { body: null } }]]) {
  for (const whose of ['own', "parent's"]) {
    test(`a body goes on after a failed batch has cast a ray past its ${whose} ${cmd}`, async (t) => {
      const { client, add, step, at, cast } = await startPhysics(t);
      const parent = await client.add({});
      const ball = await add({ shape: BALL }, [0, 0, 0], { parent });
      await step();
      const commands = [
        { cmd, node: whose === 'own' ? ball : parent, ...fields },
        { cmd: 'raycast', from: [0, 9, 0], to: [0, -9, 0] },
        { cmd: 'get', node: 99 },
      ];
      await client.refused({ cmd: 'batch', commands }, 'not_found');
      await client.call('translate', { node: ball, by: [5, 0, 0] });
      assert.equal((await cast([5, 9, 0], [5, -9, 0]))?.node, ball);
      await step(60);
      assert.ok((await at(ball))[1] < -4);
    });
  }
}

for (const change of [{ kind: 'static' }, { kind: 'character', shape: { capsule: { radius: 0.4, height: 2 } } }, { velocity: [0, 0, 7] }]) {
  test(`a failed batch that casts a ray at a body with ${JSON.stringify(change)} leaves its motion`, async (t) => {
    const { client, add, step, body } = await startPhysics(t);
    const node = await add({ shape: BALL, velocity: [3, 0, 0], angularVelocity: [0, 2, 0] });
    await step(10);
    const motion = async () => ((it) => [it.velocity, it.angularVelocity])(await body(node));
    const before = await motion();
    const edits = [
      { cmd: 'set', node, behaviors: { body: { shape: BALL, ...change } } },
      { cmd: 'raycast', from: [0, 9, 0], to: [0, -9, 0] },
    ];
    await client.refused({ cmd: 'batch', commands: [...edits, { cmd: 'get', node: 99 }] }, 'not_found');
    assert.deepEqual(await motion(), before);
    await client.call('batch', { commands: edits });
    assert.notDeepEqual(await motion(), before);

    // Once a batch has succeeded, there is nothing to go back to.
    await client.call('set', { node, behaviors: { body: { shape: BALL } } });
    await client.call('setVelocity', { node, velocity: [0, 1, 0] });
    await client.call('set', { node, behaviors: { body: { shape: BALL, mass: 2 } } });
    assert.deepEqual((await motion())[0], [0, 1, 0]);
  });
}
