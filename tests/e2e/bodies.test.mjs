// Dynamic, static and kinematic bodies, against answers worked out by hand.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { BALL, CUBE, G, PERSON, physicsOf, startPhysics, TICK } from './support/bodies.mjs';
import { assertClose, assertSameRotation, QUARTER, turn } from './support/math.mjs';
import { times } from './support/scenes.mjs';
import { newFolder, startStored } from './support/storage.mjs';

/** Each tick adds to the speed first, and then moves. */
const fallAfter = (ticks, gravity = G) => (gravity * TICK ** 2 * ticks * (ticks + 1)) / 2;

test('a body falls freely, whatever its mass', async (t) => {
  const { add, step, at, body } = await startPhysics(t);
  const light = await add({ kind: 'dynamic', shape: BALL, mass: 0.1 }, [0, 100, 0]);
  const thrown = await add({ shape: CUBE, mass: 500, velocity: [3, 4, 0] }, [5, 100, 0]);
  await step(120);
  assertClose(await at(light), [0, 100 - fallAfter(120), 0], 1e-9);
  assertClose(await at(thrown), [11, 108 - fallAfter(120), 0], 1e-9);
  assertClose((await body(light)).velocity, [0, -2 * G, 0], 1e-9);
});

test('a slow tick is taken in parts', async (t) => {
  const { add, step, at } = await startPhysics(t, ['--tick-rate', '10']);
  const ball = await add({ shape: BALL });
  await step(10);
  assertClose(await at(ball), [0, -fallAfter(60), 0], 1e-9);
});

test('gravity belongs to the scene, and a change wakes what rests', async (t) => {
  const { client, add, floor, step, at } = await startPhysics(t);
  await floor();
  const crate = await add({ shape: CUBE }, [0, 0.5, 0]);
  const floating = await add({ shape: CUBE, gravityScale: 0 }, [5, 5, 0]);
  await step(120);
  await client.call('set', { node: '/', behaviors: { physics: { gravity: [0, 2, 0] } } });
  await step(60);
  assertClose(await at(crate), [0, 0.5 + fallAfter(60, 2), 0], 2e-3);
  assert.deepEqual(await at(floating), [5, 5, 0]);
  const misplaced = { cmd: 'set', node: crate, behaviors: { physics: {} } };
  await client.refused(misplaced, 'invalid_argument', /on the root/);
});

for (const [name, shape, height] of [
  ['box', CUBE, 0.5],
  ['sphere', BALL, 0.5],
  ['capsule', PERSON, 0.9],
]) {
  test(`a ${name} comes to rest on a floor, and then sends nothing`, async (t) => {
    const { daemon, add, floor, step, at, body } = await startPhysics(t);
    const ground = await floor();
    const node = await add({ shape, lockRotation: shape === PERSON ? 'xz' : '' }, [0, 3, 0]);
    await step(180);
    assertClose(await at(node), [0, height, 0], 2e-3);
    const { sleeping, velocity, touching } = await body(node);
    assert.deepEqual([sleeping, velocity, touching], [true, [0, 0, 0], [ground]]);
    const watcher = await daemon.subscribe();
    await watcher.takeFrames();
    await step(60);
    assert.deepEqual(await watcher.takeFrames(), []);
  });
}

for (const [cmd, fields] of [['remove', {}], ['detach', {}], ['set', { behaviors: { body: null } }]]) {
  test(`a body that goes by ${cmd} is touched no more, even before the next tick`, async (t) => {
    const { client, add, floor, person, step, body } = await startPhysics(t);
    const ground = await floor();
    const ball = await add({ shape: BALL }, [0, 0.5, 0]);
    const walker = await person([5, 0, 0]);
    await step(5);
    assert.deepEqual((await body(ball)).touching, [ground]);
    assert.equal((await body(walker)).ground, ground);
    await client.call(cmd, { node: ground, ...fields });
    assert.equal((await body(walker)).ground, null);
    assert.deepEqual((await body(ball)).touching, []);
    if (cmd === 'detach') assert.deepEqual((await body(ground)).touching, []);
  });
}

test('a bounce keeps the share of the speed that the livelier body says', async (t) => {
  const { add, floor, step, at } = await startPhysics(t);
  await floor();
  const drops = [2, 3.3, 5, 7.7];
  const balls = await Promise.all(
    drops.map((drop, i) => add({ shape: BALL, restitution: 0.8 }, [3 * i, drop + 0.5, 0])),
  );
  const paths = balls.map(() => []);
  for (let tick = 0; tick < 150; tick++) {
    await step();
    for (const [i, ball] of balls.entries()) paths[i].push((await at(ball))[1] - 0.5);
  }
  paths.forEach((path, i) => {
    const rebound = path.slice(path.findIndex((y, tick) => y > path[tick - 1]));
    // The ball meets the floor somewhere within a tick's fall.
    const slack = Math.sqrt(2 * G * drops[i]) * TICK;
    assertClose(Math.max(...rebound), 0.8 ** 2 * drops[i], 1.5 * slack);
  });
});

test('on a slope a box holds or slides as its friction says, and a ball rolls', async (t) => {
  const { add, slope, step, body } = await startPhysics(t);
  const angle = 0.4;
  const [sin, cos] = [Math.sin(angle), Math.cos(angle)];
  await slope(angle, { friction: 1 });
  const place = (parameters, z) =>
    add({ angularDamping: 0, ...parameters }, [-0.5 * sin, 0.5 * cos, z], { euler: [0, 0, angle] });
  // Two frictions combine as the root of their product.
  const holding = await place({ shape: CUBE, friction: 0.5 ** 2 }, 0);
  const sliding = await place({ shape: CUBE, friction: 0.2 ** 2 }, 3);
  const rolling = await place({ shape: BALL, friction: 1 }, 6);
  await step(120);
  const speedOf = async (node) => Math.hypot(...(await body(node)).velocity);
  assert.equal(await speedOf(holding), 0);
  assertClose(await speedOf(sliding), 2 * G * (sin - 0.2 * cos), 0.03);
  assertClose(await speedOf(rolling), 2 * G * sin * (5 / 7), 0.03);
});

test('impulses and velocities act through mass and inertia', async (t) => {
  const { client, add, step, at, body } = await startPhysics(t);
  const node = await add({ shape: BALL, mass: 2, gravityScale: 0, angularDamping: 0 });
  const inertia = 0.4 * 2 * 0.5 ** 2;
  await client.call('applyImpulse', { node, impulse: [4, 0, 0], point: [0, 0.5, 0] });
  await client.call('applyAngularImpulse', { node, impulse: [0, 1, 0] });
  assertClose((await body(node)).velocity, [2, 0, 0], 1e-12);
  assertClose((await body(node)).angularVelocity, [0, 1 / inertia, -2 / inertia], 1e-12);
  await client.call('setVelocity', { node, velocity: [0, 0, 3] });
  await client.call('setAngularVelocity', { node, velocity: [0, 1, 0] });
  await step(60);
  assertClose(await at(node), [0, 0, 3], 1e-9);
  assertSameRotation((await client.get(node)).rotation, turn('y', 1));
});

test('damping and locks hold a body back', async (t) => {
  const { client, add, step, at, body } = await startPhysics(t);
  const slowed = await add({ shape: BALL, gravityScale: 0, damping: 2, velocity: [5, 0, 0] });
  const node = await add({ shape: CUBE, lockPosition: 'yz', lockRotation: 'xyz' }, [0, 9, 0]);
  await client.call('applyImpulse', { node, impulse: [1, 1, 1], point: [0, 0, 0] });
  await step(60);
  assertClose((await body(slowed)).velocity, [5 * Math.exp(-2), 0, 0], 1e-9);
  assertClose(await at(node), [1, 9, 0], 1e-9);
  assertSameRotation((await client.get(node)).rotation, [0, 0, 0, 1]);
});

test('equal balls that meet head on swap their speeds', async (t) => {
  const { add, step, body } = await startPhysics(t);
  const ball = { shape: BALL, gravityScale: 0, restitution: 1 };
  const moving = await add({ ...ball, velocity: [4, 0, 0] }, [-3, 0, 0]);
  const resting = await add(ball);
  await step(60);
  assertClose((await body(moving)).velocity, [0, 0, 0], 1e-6);
  assertClose((await body(resting)).velocity, [4, 0, 0], 1e-6);
});

test("two bodies collide only if each has a layer in the other's mask", async (t) => {
  const { add, floor, step, at } = await startPhysics(t);
  await floor({ layers: [3, 31], mask: [0, 1] });
  const cases = [{}, { mask: [31] }, { mask: [0, 1, 2] }, { layers: [2] }, { layers: [] }];
  const nodes = await Promise.all(cases.map((c, i) => add({ shape: BALL, ...c }, [2 * i, 1, 0])));
  await step(90);
  const held = await Promise.all(nodes.map(async (node) => (await at(node))[1] > 0));
  assert.deepEqual(held, [true, true, false, false, false]);
});

test('a stack stands, and falls when what holds it goes', async (t) => {
  const { client, add, floor, step, at, body } = await startPhysics(t);
  const ground = await floor();
  const stack = await Promise.all(times(6, (i) => add({ shape: CUBE }, [0, 0.5 + i, 0])));
  await step(300);
  assertClose(await at(stack[5]), [0, 5.5, 0], 0.02);
  assert.equal((await body(stack[5])).sleeping, true);
  await client.call('remove', { node: stack[0] });
  await step(180);
  assertClose((await at(stack[5]))[1], 4.5, 0.02);
  await client.call('translate', { node: ground, by: [0, -2, 0] });
  await step(180);
  assertClose((await at(stack[1]))[1], -1.5, 0.02);
});

test('a kinematic body carries and pushes, but not when it is teleported', async (t) => {
  const { client, add, step, at, body } = await startPhysics(t);
  const raft = await add({ kind: 'kinematic', shape: { box: [8, 1, 8] } }, [0, -0.5, 0]);
  const crate = await add({ shape: CUBE, friction: 1 }, [0, 0.5, 0]);
  await step(90);
  await client.call('setTransform', { node: raft, position: [1, -0.5, 0], teleport: true });
  await step(30);
  assertClose(await at(crate), [0, 0.5, 0], 5e-3);
  await client.call('set', { node: raft, behaviors: { move: { velocity: [1, 0.5, 0] } } });
  await step(120);
  assertClose((await body(raft)).velocity, [1, 0.5, 0], 1e-9);
  assertClose((await body(crate)).velocity, [1, 0.5, 0], 0.01);
  assertClose(await at(crate), [2, 1.5, 0], 0.1);
  await client.call('set', { node: raft, behaviors: { move: null } });
  await step(120);
  assert.deepEqual((await body(raft)).velocity, [0, 0, 0]);
  assert.equal((await body(crate)).sleeping, true);
});

for (const [name, fields, half] of [
  ['moved and turned', { position: [10, 3, -4], euler: [0.3, 1, 2] }, 0.5],
  ['scaled', { position: [1, 2, 3], euler: [QUARTER, 0, 0], scale: 3 }, 1.5],
  ['mirrored', { euler: [0, 1, 0], scale: [1, -1, 1] }, 0.5],
]) {
  test(`a body falls down the world under a ${name} parent`, async (t) => {
    const { client, add, block, step, at } = await startPhysics(t);
    await block([200, 1, 200], [0, -20.5, 0]);
    const parent = await client.add(fields);
    const node = await add({ shape: BALL }, [1, 1, 1], { parent });
    const before = await client.get(node);
    const [x, y, z] = await at(node);
    await step(30);
    assertClose(await at(node), [x, y - fallAfter(30), z]);
    assertClose((await client.get(node)).world.slice(0, 12), before.world.slice(0, 12));
    await step(300);
    assertClose(await at(node), [x, -20 + half, z], 5e-3);
  });
}

test('a body keeps its shape as it turns under an uneven scale', async (t) => {
  const { client, add, step } = await startPhysics(t);
  const parent = await client.add({ scale: [2, 1, 1] });
  const spinning = { shape: CUBE, angularVelocity: [0, 0, 1], angularDamping: 0 };
  const node = await add(spinning, [0, 0, 0], { parent });
  await step(60);
  const [sin, cos] = [Math.sin(1), Math.cos(1)];
  const { world } = await client.get(node);
  assertClose(world.slice(0, 7), [2 * cos, 2 * sin, 0, 0, -sin, cos, 0], 1e-4);
});

test('a body follows edits to its node and its ancestors, and keeps its speed', async (t) => {
  const { daemon, client, add, step, at } = await startPhysics(t);
  const parent = await client.add();
  const node = await add({ shape: BALL, gravityScale: 0, velocity: [6, 0, 0] }, [0, 0, 0], {
    parent,
  });
  await step(10);
  await client.call('setTransform', { node, position: [0, 5, 0] });
  await step(10);
  assertClose(await at(node), [1, 5, 0]);
  await client.call('translate', { node: parent, by: [0, 0, 7] });
  await daemon.subscribe(); // Its first frame comes between the edit and the tick.
  await step(10);
  assertClose(await at(node), [2, 5, 7]);
  await client.call('detach', { node });
  await step(10);
  await client.call('reparent', { node, parent: '/' });
  await step(10);
  assertClose(await at(node), [3, 5, 0]);
});

test('a body under one that physics moves goes its own way', async (t) => {
  const { add, floor, step, at, cast } = await startPhysics(t);
  await floor();
  const flying = { shape: BALL, gravityScale: 0, velocity: [1, 0, 0], angularVelocity: [0, 2, 0] };
  const parent = await add(flying, [0, 9, 0]);
  const resting = await add({ shape: CUBE }, [0, -8.5, 0], { parent });
  const fixed = await add({ kind: 'kinematic', shape: BALL }, [0, 3, 0], { parent });
  await step(180);
  assertClose(await at(resting), [0, 0.5, 0], 2e-3);
  assert.equal((await cast([3, 20, 0], [3, 0, 0])).node, fixed);
});

test('bodies obey pause and process modes, and lose nothing by them', async (t) => {
  const { client, add, step, at, body } = await startPhysics(t);
  const modes = ['inherit', 'always', 'whenPaused', 'disabled'];
  const nodes = [];
  for (const [i, processMode] of modes.entries())
    nodes.push(await add({ shape: BALL }, [3 * i, 0, 0], { parent: await client.add({ processMode }) }));
  await step(10);
  await client.call('pause');
  await step(20);
  assertClose((await body(nodes[0])).velocity, [0, -10 * G * TICK, 0], 1e-9);
  await client.call('resume');
  await step(30);
  const falls = await Promise.all(nodes.map(async (node) => -(await at(node))[1]));
  assertClose(falls, [40, 60, 20, 0].map((ticks) => fallAfter(ticks)), 1e-9);

  const landing = await add({ shape: CUBE, lockPosition: 'xz', lockRotation: 'xyz' }, [9, 2, 0]);
  await step(120);
  assertClose(await at(landing), [9, 1, 0], 5e-3);
  assert.deepEqual(await at(nodes[3]), [9, 0, 0]);
});

test('a body that is added or read in a pause with no tick goes on after it', async (t) => {
  const { client, add, step, at, body } = await startPhysics(t);
  const read = await add({ shape: BALL });
  await client.call('pause');
  await body(read);
  const added = await add({ shape: BALL }, [5, 0, 0]);
  await client.call('resume');
  await step(10);
  for (const node of [read, added]) assertClose((await at(node))[1], -fallAfter(10), 1e-9);
});

test('new parameters take effect, and undo brings a body back', async (t) => {
  const { client, add, floor, step, at } = await startPhysics(t);
  await client.call('hello', { history: true });
  const ground = await floor();
  const node = await add({ kind: 'static', shape: BALL }, [0, 4, 0]);
  await step(10);
  await client.call('set', { node, behaviors: { body: { shape: { sphere: 2 } } } });
  await client.call('remove', { node: ground });
  await client.call('undo');
  await step(120);
  assertClose(await at(node), [0, 2, 0], 2e-3);
  await client.call('setTransform', { node, scale: 0.5 });
  await step(120);
  assertClose(await at(node), [0, 1, 0], 2e-3);
});

test('bodies are as exact 1,000 km from the origin', async (t) => {
  const { add, block, step, at } = await startPhysics(t);
  await block([10, 1, 10], [1e6, 1e6 - 0.5, 0]);
  const node = await add({ shape: CUBE }, [1e6, 1e6 + 2, 0]);
  await step(180);
  assertClose(await at(node), [1e6, 1e6 + 0.5, 0], 2e-3);
});

test('with --data, bodies come back where they were, asleep or in flight', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  const before = physicsOf(first.client);
  await first.client.call('set', { node: '/', behaviors: { physics: { gravity: [0, -5, 0] } } });
  await before.floor();
  const resting = await before.add({ shape: CUBE }, [0, 1, 0]);
  const flying = await before.add({ shape: BALL, velocity: [1, 0, 0] }, [5, 500, 0]);
  await before.step(180);
  const place = await before.at(resting);
  await first.daemon.stop();

  const { step, at, body } = physicsOf((await startStored(t, data)).client);
  await step(60);
  assert.deepEqual(await at(resting), place);
  assert.equal((await body(resting)).sleeping, true);
  assertClose(await at(flying), [9, 500 - fallAfter(240, 5), 0], 1e-9);
});

test('each scene has its own bodies and gravity', async (t) => {
  const { daemon, floor } = await startPhysics(t);
  await floor();
  const { client, add, step, at } = physicsOf(await daemon.connect());
  await client.call('createScene', { scene: 'moon' });
  await client.call('use', { scene: 'moon' });
  await client.call('set', { node: '/', behaviors: { physics: { gravity: [0, -1.6, 0] } } });
  const ball = await add({ shape: BALL }, [0, 1, 0]);
  await step(120);
  assertClose(await at(ball), [0, 1 - fallAfter(120, 1.6), 0], 1e-9);
  await client.call('dropScene', { scene: 'moon' });
});
