// Bodies and commands that make no sense, and scenes that would overwhelm the engine.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { BALL, CUBE, startPhysics } from './support/bodies.mjs';
import { assertClose } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';
import { times } from './support/scenes.mjs';

test('bad parameters are refused by name, and nothing is added', async (t) => {
  const { client } = await startPhysics(t);
  for (const [body, pattern] of [
    [{}, /needs a "shape"/],
    [{ shape: 'box' }, /"shape" must be an object/],
    [{ shape: { box: [1, 1, 1], sphere: 1 } }, /one of "box"/],
    [{ shape: { cone: 1 } }, /one of "box"/],
    [{ shape: { box: [1, -1, 1] } }, /"box" must be/],
    [{ shape: { box: [1, 1] } }, /"box" must be/],
    [{ shape: { box: [1, 1, 1e30] } }, /"box" must be/],
    [{ shape: { sphere: 0 } }, /"sphere" must be a number/],
    [{ shape: { capsule: [1, 2] } }, /"radius" and "height"/],
    [{ shape: { capsule: { radius: 1, height: 1 } } }, /twice its "radius"/],
    [{ shape: { hull: 'rock.glb' } }, /"hull" must be true/],
    [{ shape: { mesh: true } }, /no inside/],
    [{ shape: BALL, kind: 'soft' }, /"kind" must be/],
    [{ shape: BALL, mass: 0 }, /"mass" of a dynamic body/],
    [{ shape: BALL, mass: -1 }, /"mass" must be/],
    [{ shape: BALL, mass: '1' }, /"mass" must be/],
    [{ shape: BALL, restitution: 2 }, /"restitution" must be a number from 0 to 1/],
    [{ shape: BALL, velocity: [1e300, 0, 0] }, /"velocity" must be/],
    [{ shape: BALL, mask: 3 }, /"mask" must be a list/],
    [{ shape: BALL, layers: [32] }, /"layers" must be a list/],
    [{ shape: BALL, lockRotation: 'w' }, /"lockRotation"/],
    [{ shape: BALL, frction: 1 }, /did you mean "friction"/],
  ])
    await client.refused({ cmd: 'add', behaviors: { body } }, 'invalid_argument', pattern);
  const endless = '{"cmd":"add","behaviors":{"body":{"shape":{"sphere":1},"mass":1e999}}}';
  await client.refused(endless, 'invalid_argument', /finite|large/);
  assert.equal((await client.call('status')).nodes, 1);
});

test('a transform that a body cannot have makes it inactive, until that is mended', async (t) => {
  const { daemon, client, add, step, at, body, cast } = await startPhysics(t);
  const parent = await client.add();
  const node = await add({ shape: CUBE }, [0, 0, 0], { parent });
  for (const [fields, pattern] of [
    [{ scale: [1, 0, 1] }, /scale .* is zero/],
    [{ scale: 1e-9 }, /makes it 1e-09 by/],
    [{ scale: 1e30 }, /makes it 1e\+30 by/],
    [{ position: [1e300, 0, 0] }, /farther than/],
  ]) {
    await client.call('setTransform', { node: parent, ...fields });
    await step(3);
    assert.match((await client.get(node)).errors.body.message, pattern);
    const { active, problem } = await body(node);
    assert.equal(active, false);
    assert.match(problem, pattern);
    assert.equal(await cast([0, 9, 0], [0, -9, 0]), null);
    await client.call('setTransform', { node: parent, scale: 1, position: [0, 0, 0] });
    assert.equal((await body(node)).active, true);
  }
  assert.deepEqual(await at(node), [0, 0, 0]);
  assert.equal((await client.get(node)).errors?.body, undefined);
  assert.match(daemon.stderr, new RegExp(`body of node ${node} is inactive: .*zero`));
});

test('commands say what is wrong with their body or their numbers', async (t) => {
  const { daemon, client, add, floor, person, body } = await startPhysics(t);
  const [ground, node, walker] = [await floor(), await add({ shape: BALL }), await person([9, 0, 0])];
  const velocity = [1, 0, 0];
  await client.refused({ cmd: 'getBody', node: 1 }, 'not_found', /node 1 has no body/);
  for (const [request, pattern] of [
    [{ cmd: 'setVelocity', node: ground, velocity }, /"static", and this needs "dynamic" or/],
    [{ cmd: 'walk', node, velocity }, /needs "character"/],
    [{ cmd: 'setAngularVelocity', node: walker, velocity }, /needs "dynamic"/],
    [{ cmd: 'setVelocity', node, velocity: [0, 1e5, 0] }, /at most 10000/],
    [{ cmd: 'applyImpulse', node, impulse: velocity, point: [1e300, 0, 0] }, /the point/],
    [{ cmd: 'jump', node: walker, speed: -1 }, /above 0/],
    [{ cmd: 'batch', commands: [{ cmd: 'setVelocity', node, velocity }] }, /batch/],
    [{ cmd: 'raycast', from: [0, 0, 0], to: [1e300, 0, 0] }, /end of a ray/],
    [{ cmd: 'raycast', from: velocity, to: velocity, mask: [-1] }, /"mask"/],
    [{ cmd: 'raycast', from: velocity, to: velocity, exclude: [null] }, /ids or paths/],
  ])
    await client.refused(request, 'invalid_argument', pattern);
  const crowded = { cmd: 'raycast', from: velocity, to: velocity, exclude: times(257, () => node) };
  await client.refused(crowded, 'limit', /at most 256/);
  await (await daemon.connect()).call('lock', { node });
  await client.refused({ cmd: 'setVelocity', node, velocity }, 'conflict', /lock/);
  assert.deepEqual((await body(node)).velocity, [0, 0, 0]);
});

test('no impulse takes a body past the top speed', async (t) => {
  const { client, add, step, body } = await startPhysics(t);
  const node = await add({ shape: { sphere: 0.001 }, mass: 1e-6 });
  await client.call('applyImpulse', { node, impulse: [0, -1e16, 0], point: [1e9, 0, 0] });
  await step(10);
  assertClose((await body(node)).velocity, [0, -1e4, 0], 1e-6);
});

test('a heap of bodies in one spot is cut off, and the rest says why', async (t) => {
  const { client, step, body } = await startPhysics(t);
  const children = times(2000, () => ({ behaviors: { body: { shape: BALL } } }));
  const heap = await client.get(await client.add({ children }));
  await step(3);
  assert.equal((await body(heap.children[255])).active, true);
  assert.match((await body(heap.children[256])).problem, /already 256 bodies in that very place/);

  const spread = (node, i) => ({ cmd: 'setTransform', node, position: [2 * i, 50, 0] });
  await client.call('batch', { commands: heap.children.map(spread) });
  await step();
  assert.equal((await body(heap.children[1999])).active, true);
  await client.call('batch', { commands: heap.children.map((node) => spread(node, -1)) });
  await step();
  assert.equal((await body(heap.children[1999])).active, false);
});

for (const seed of seeds(3)) {
  test(`bodies at the ends of every range stay finite (seed ${seed})`, async (t) => {
    const { client, add, step, body } = await startPhysics(t, ['--log-level', 'error']);
    const random = new Random(seed);
    const size = () => random.pick([0.001, 0.3, 1, 40, 1e5]);
    const nodes = [];
    for (let i = 0; i < 40; i++) {
      const radius = size() / 2;
      const parameters = {
        kind: random.pick(['static', 'kinematic', 'dynamic', 'dynamic', 'character', 'area']),
        shape: random.pick([
          { box: times(3, size) },
          { sphere: radius },
          { capsule: { radius, height: Math.min(4 * radius, 1e5) } },
        ]),
        mass: random.pick([1e-6, 1, 1e12]),
        friction: random.pick([0, 100]),
        restitution: random.pick([0, 1]),
        gravityScale: random.pick([1, -100, 100]),
        velocity: random.vector(random.pick([1, 1e4])),
        angularVelocity: random.vector(random.pick([1, 1e4])),
      };
      const parent = random.chance(0.3) && i ? random.pick(nodes) : 1;
      nodes.push(await add(parameters, random.vector(3), { parent, rotation: random.quaternion() }));
    }
    for (let round = 0; round < 20; round++) {
      const scale = times(3, () => random.pick([1, 1, 1, -1, 0, 1e-3, 7, 1e30]));
      const position = random.vector(random.pick([1, 1e9]));
      await client.call('setTransform', { node: random.pick(nodes), scale, position });
      await step(2);
      await client.call('raycast', { from: random.vector(9), to: random.vector(1e9) });
    }
    for (const node of nodes) {
      const { velocity, angularVelocity } = await body(node);
      const { world } = await client.get(node);
      assert.ok([...velocity, ...angularVelocity, ...world].every(Number.isFinite));
    }
  });
}
