// `overlap` and `sweep`, and every query at a past tick.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { BALL, CUBE, PERSON, level, physicsOf, startPhysics } from './support/bodies.mjs';
import { Gltf, startWithFiles } from './support/gltf.mjs';
import { QUARTER, assertClose, originOf, turn } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { attach, propsOf, runLua, script, startScripted } from './support/scripts.mjs';

const down = (x, z = 0) => ({ from: [x, 9, z], to: [x, -9, z] });
const STILL = { kind: 'kinematic', shape: CUBE };

/** The node that a ray down at `x` hits, or null. */
const nodeAt = async (client, x, tick) =>
  (await client.call('raycast', { ...down(x), tick })).hit?.node ?? null;

test('overlap gives the bodies that touch a shape, by id', async (t) => {
  const { client, add, block } = await startPhysics(t);
  const near = await block([1, 1, 1], [2, 0, 0]);
  const layered = await block([1, 1, 1], [-2, 0, 0], {}, { layers: [3] });
  const area = await add({ kind: 'area', shape: BALL });
  const find = async (shape, fields) =>
    (await client.call('overlap', { shape, position: [0, 0, 0], ...fields })).nodes;
  assert.deepEqual(await find({ sphere: 1.499 }), []);
  assert.deepEqual(await find({ sphere: 1.501 }), [near, layered]);
  assert.deepEqual(await find({ sphere: 2 }, { areas: true, exclude: [near] }), [layered, area]);
  assert.deepEqual(await find({ sphere: 2 }, { mask: [3] }), [layered]);
  assert.deepEqual(await find({ sphere: 0.1 }, { position: [2, 0, 0] }), [near]);
  const pole = { capsule: { radius: 0.1, height: 3.1 } };
  assert.deepEqual(await find(pole), []);
  assert.deepEqual(await find(pole, { rotation: turn([0, 0, 1], QUARTER) }), [near, layered]);

  const request = { cmd: 'overlap', position: [0, 0, 0], shape: BALL };
  await client.refused({ ...request, shape: { mesh: true } }, 'invalid_argument', /"capsule"/);
  await client.refused({ ...request, shape: { sphere: 0 } }, 'invalid_argument', /"sphere"/);
  await client.refused({ ...request, rotation: [0, 0, 0, 0] }, 'invalid_argument', /rotation/);
});

test('a sweep stops where geometry says', async (t) => {
  const { client, block } = await startPhysics(t);
  const node = await block([2, 2, 2], [5, 0, 0]);
  const sweep = async (shape, from, to, fields) =>
    (await client.call('sweep', { shape, from, to, ...fields })).hit;
  const face = await sweep(BALL, [0, 0, 0], [9, 0, 0]);
  assert.equal(face.node, node);
  assertClose([face.distance, ...face.point, ...face.normal], [3.5, 4, 0, 0, -1, 0, 0]);
  const edge = await sweep(BALL, [0, 1.3, 0], [9, 1.3, 0]);
  assertClose([edge.distance, ...edge.point, ...edge.normal], [3.6, 4, 1, 0, -0.8, 0.6, 0]);
  const rotation = turn([0, 1, 0], QUARTER / 2);
  assertClose([(await sweep(CUBE, [0, 0, 0], [9, 0, 0], { rotation })).distance], [4 - Math.SQRT1_2]);
  assert.equal(await sweep(BALL, [0, 1.501, 0], [9, 1.501, 0]), null);
  assert.equal(await sweep(BALL, [0, 0, 0], [3.49, 0, 0]), null);
  assert.equal((await sweep(BALL, [3.6, 0, 0], [9, 0, 0])).distance, 0);
  assert.equal(await sweep(BALL, [3.6, 0, 0], [0, 0, 0]), null);
});

test('a sweep slides over the seams of a mesh, and stops at its wall', async (t) => {
  const { client, load } = await startWithFiles(t);
  const floor = [0, 1, 2, 3, 4, 5].map((x) => [x, 0]);
  await load('level.glb', level([...floor, [5, 3]]));
  await client.call('set', { node: 2, behaviors: { body: { kind: 'static', shape: { mesh: true } } } });
  for (const shape of [BALL, CUBE]) {
    const { hit } = await client.call('sweep', { shape, from: [0.5, 0.5, 0], to: [9, 0.5, 0] });
    assertClose([hit.distance, ...hit.normal], [4, -1, 0, 0]);
  }
});

for (const seed of seeds(2)) {
  test(`past queries equal those made when the tick was the present (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const { daemon, admin } = await startGuarded(t, ['--rewind', 0.5]);
    const player = await logIn(daemon, 'player-token');
    const { add, floor, step } = physicsOf(admin);
    await floor();
    const place = () => [random.between(-3, 3), random.between(0.5, 3), random.between(-3, 3)];
    const shape = () => random.pick([BALL, CUBE, PERSON, { box: [2, 0.3, 1] }]);
    const body = () => ({
      kind: random.pick(['dynamic', 'dynamic', 'kinematic', 'static', 'character', 'area']),
      shape: shape(),
      offset: random.vector(0.3),
      layers: [random.below(2)],
    });
    const groups = [await admin.add({ behaviors: { spin: {} } }), await admin.add(), await admin.add()];
    const nodes = [];
    const edits = [
      async () => nodes.push(await add(body(), place(), { parent: random.pick(groups) })),
      (node) => admin.request({ cmd: 'remove', node }),
      (node) => admin.request({ cmd: 'detach', node }),
      (node) => admin.request({ cmd: 'reparent', node, parent: random.pick([...groups, ...nodes]) }),
      (node) => admin.request({ cmd: 'set', node, behaviors: { body: random.chance(0.8) ? body() : null } }),
      (node) => admin.request({ cmd: 'setTransform', node, position: place(), teleport: random.chance(0.5) }),
      (node) => admin.request({ cmd: 'setTransform', node, scale: [1, random.between(0.5, 2), 1] }),
      () => admin.call('setTransform', { node: random.pick(groups), position: random.vector(1) }),
    ];
    for (let i = 0; i < 25; i++) await edits[0]();
    const query = () => ({
      ...random.pick([
        { cmd: 'raycast', from: place(), to: random.vector(4) },
        { cmd: 'sweep', from: place(), to: random.vector(4), shape: shape(), rotation: random.quaternion() },
        { cmd: 'overlap', position: place(), shape: { sphere: random.between(0.5, 3) } },
      ]),
      mask: random.pick([[0], [0, 1]]),
      areas: random.chance(0.5),
      exclude: random.some(groups, 0.2),
    });

    const asked = [];
    for (let round = 0; round < rounds(90); round++) {
      const { tick } = await step();
      for (let i = 0; i < 4; i++) {
        const [client, request] = [random.pick([admin, player]), query()];
        const { hit, nodes: inside } = await client.request(request);
        asked.push({ client, request: { ...request, tick }, hit, inside });
      }
      for (let i = random.below(3); i > 0; i--) await random.pick([edits[0], ...edits])(random.pick(nodes));
      // A query of the present puts the edits into the engine, where the past must not see them.
      if (random.chance(0.5)) await admin.request(query());
      const known = asked.filter(({ request }) => request.tick >= tick - 30);
      for (const { client, request, ...then } of [known[0], ...random.some(known, 0.1)]) {
        const { ok, hit, nodes: inside } = await client.request(request);
        assert.deepEqual({ ok, hit, inside }, { ok: true, ...then }, JSON.stringify(request));
      }
    }
    assert.ok(asked.filter(({ hit, inside }) => hit || inside?.length).length > asked.length / 3);
  });
}

test('between two ticks a body moves, unless it jumps, comes, goes or changes', async (t) => {
  const { client, add, step } = await startPhysics(t);
  const carrier = await client.add({ position: [10, 0, 0] });
  const [slider, jumper] = [await add(STILL), await add(STILL, [0, 0, 0], { parent: carrier })];
  const [goer, grower] = [await add(STILL, [20, 0, 0]), await add(STILL, [30, 0, 0])];
  await step(5);
  await client.call('setTransform', { node: slider, position: [4, 0, 0] });
  await client.call('setTransform', { node: carrier, position: [14, 0, 0], teleport: true });
  await client.call('remove', { node: goer });
  await client.call('set', { node: grower, behaviors: { body: { ...STILL, shape: { box: [4, 1, 1] } } } });
  const comer = await add(STILL, [40, 0, 0]);
  await step(5);
  const row = (tick) => Promise.all([3, 4, 10, 14, 20, 31.5, 40].map((x) => nodeAt(client, x, tick)));
  assert.deepEqual(await row(5.75), [slider, null, jumper, null, goer, null, null]);
  assert.deepEqual(await row(6), [null, slider, null, jumper, null, grower, comer]);
  assertClose((await client.call('get', { node: slider, tick: 5.25 })).position, [1, 0, 0]);
});

test('a tick is refused if it is too old or still to come', async (t) => {
  const { client, add, step } = await startPhysics(t);
  const node = await add(STILL);
  assert.equal(await nodeAt(client, 0, 0), node);
  await step(100);
  assert.equal(await nodeAt(client, 0, 40), node);
  for (const request of [{ cmd: 'raycast', ...down(0) }, { cmd: 'get', node }]) {
    await client.refused({ ...request, tick: 39.9 }, 'invalid_argument', /too old.* 40 to 100/);
    await client.refused({ ...request, tick: 100.1 }, 'invalid_argument', /still to come/);
  }
  const none = await startPhysics(t, ['--rewind', 0]);
  const other = await none.add(STILL);
  await none.step(2);
  assert.equal(await nodeAt(none.client, 0, 2), other);
  await none.client.refused({ cmd: 'raycast', ...down(0), tick: 1 }, 'invalid_argument', /too old/);
});

test('a hitbox on an animated joint is where the clip had it', async (t) => {
  const { client, load } = await startWithFiles(t);
  const file = new Gltf({ nodes: [{ name: 'arm', children: [1] }, { name: 'hand', translation: [0, 1, 0] }] });
  file.clip('reach', [{ node: 0, path: 'translation', times: [0, 1], values: [[0, 0, 0], [60, 0, 0]] }]);
  await load('rig.glb', file);
  const { nodes: [hand] } = await client.call('find', { name: 'hand' });
  const hitbox = await physicsOf(client).add({ kind: 'area', shape: { sphere: 0.1 } }, [0, 0, 0], { parent: hand });
  await client.call('set', { node: 2, behaviors: { animation: { clip: 'reach' } } });
  await client.call('step', { ticks: 10 });
  const [x] = originOf((await client.get(hand)).world);
  await client.call('step', { ticks: 20 });
  const { hit } = await client.call('raycast', { ...down(x + 0.5), areas: true, tick: 10.5 });
  assert.equal(hit.node, hitbox);
  assertClose(hit.point, [x + 0.5, 1.1, 0], 1e-4);
});

test('a part of a mesh is where it was, after it has moved or gone', async (t) => {
  const { client, load } = await startWithFiles(t);
  await load('level.glb', level([[-1, 0], [1, 0]]));
  await client.call('set', { node: 2, behaviors: { body: { kind: 'static', shape: { mesh: true } } } });
  await nodeAt(client, 0);
  for (const x of [0, 10, 20]) {
    await client.call('setTransform', { node: 3, position: [x, 0, 0] });
    await client.call('step');
  }
  await client.call('remove', { node: 2 });
  await client.call('step');
  const ticks = (x) => Promise.all([1, 2, 3, 4].map((tick) => nodeAt(client, x, tick)));
  assert.deepEqual(await ticks(0), [2, null, null, null]);
  assert.deepEqual(await ticks(10), [null, 2, null, null]);
  assert.deepEqual(await ticks(20), [null, null, 2, null]);
});

test('track remembers a subtree for its own seconds', async (t) => {
  const { client, step } = await startPhysics(t);
  const ship = await client.add({ behaviors: { track: { seconds: 3 }, move: { velocity: [6, 0, 0] }, spin: {} } });
  const plain = await client.add();
  await step(2);
  const bounds = [-1, -1, -1, 1, 1, 1];
  const sailor = await client.add({ parent: ship, bounds, behaviors: { move: { velocity: [0, 0, 6] } } });
  const { tick } = await step(10);
  const request = { node: sailor, relativeTo: ship };
  const { id, ...then } = await client.call('get', request);
  assertClose(then.relative, then.matrix);
  await step(170);
  const recalled = await client.call('get', { ...request, tick });
  for (const [key, value] of Object.entries(then)) {
    if (key === 'worldBounds') assertClose(recalled[key], value);
    else assert.deepEqual(recalled[key], value, key);
  }
  await client.refused({ cmd: 'get', node: sailor, tick: 2 }, 'invalid_argument', /not remembered/);
  await client.refused({ cmd: 'get', node: ship, tick: 1 }, 'invalid_argument', /too old/);
  await client.refused({ cmd: 'get', node: plain, tick: 180 }, 'invalid_argument', /"track"/);
  await client.call('setTransform', { node: plain, scale: [1, 0, 1] });
  await client.refused({ cmd: 'get', node: ship, relativeTo: plain }, 'invalid_argument', /flat/);
  await client.refused({ cmd: 'add', behaviors: { track: { seconds: 61 } } }, 'invalid_argument', /at most 60/);
});

test('a script of its own may be called track', async (t) => {
  const track = script('function M.onReady(node) node:setProp("own", true) end');
  const { client } = await startScripted(t, { track });
  assert.deepEqual(await propsOf(client, await attach(client, 'track')), { own: true });
});

test('the past shows a player only what it could see then and can see now', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const player = await logIn(daemon, 'player-token');
  const { add, step } = physicsOf(admin);
  const hide = (node, isHidden) => admin.call('set', { node, audience: isHidden ? [] : null });
  const [covers, bodies] = [[], []];
  for (const x of [0, 2, 4, 6, 8]) {
    covers.push(await admin.add());
    bodies.push(await add(STILL, [x, 0, 0], { parent: covers.at(-1) }));
  }
  for (const i of [0, 2]) await hide(covers[i], true);
  await step(2);
  await hide(covers[0], false);
  for (const i of [1, 3]) await hide(covers[i], true);
  await step();
  for (const i of [2, 3, 4]) await admin.call('remove', { node: covers[i] });
  await step();
  const all = { shape: { sphere: 20 }, position: [0, 0, 0], tick: 2 };
  assert.deepEqual((await admin.call('overlap', all)).nodes, bodies);
  assert.deepEqual((await player.call('overlap', all)).nodes, [bodies[4]]);
  assert.deepEqual((await player.call('overlap', { ...all, tick: 3 })).nodes, [bodies[0], bodies[4]]);
  await player.refused({ cmd: 'get', node: bodies[0], tick: 2.5 }, 'invalid_argument', /not remembered/);
  await player.refused({ cmd: 'get', node: bodies[0], tick: 3, relativeTo: bodies[1] }, 'not_found', /relativeTo/);
});

test('past the limit on poses, the oldest ticks are refused', async (t) => {
  const { client, step } = await startPhysics(t);
  const top = await client.add({ behaviors: { track: {}, move: { velocity: [60, 0, 0] } } });
  await client.call('batch', { commands: Array(10_000).fill({ cmd: 'add', parent: top }) });
  await step(30);
  const node = top + 10_000;
  assertClose(originOf((await client.call('get', { node, tick: 10 })).world), [10, 0, 0]);
  await client.refused({ cmd: 'get', node, tick: 2 }, 'invalid_argument', /too old/);
});

test('scripts have the same queries', (t) =>
  runLua(
    t,
    `local crate = scene.add{position = {5, 0, 0}, behaviors = {body = {kind = "static", shape = {box = {2, 2, 2}}}}}
    local hit = scene.sweep{shape = {sphere = 0.5}, from = {0, 0, 0}, to = {9, 0, 0}}
    assert(hit.node == crate) near(hit.point, {4, 0, 0})
    local pole = {shape = {box = {0.1, 9, 0.1}}, position = {0, 0, 0}}
    assert(#scene.overlap(pole) == 0)
    pole.rotation = {0, 0, 1, 1}
    assert(scene.overlap(pole)[1] == crate)
    assert(node:get({"name"}, {relativeTo = crate}).relative[13] == -5)
    fails("still to come", scene.raycast, {from = {0, 0, 0}, to = {9, 0, 0}, tick = 1})
    fails("still to come", crate.get, crate, nil, {tick = 1})
    fails('"shape" must be', scene.overlap, {position = {0, 0, 0}})`,
  ));
