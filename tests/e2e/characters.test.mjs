// Bodies of the kind "character".
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { BALL, CUBE, G, startPhysics, TICK } from './support/bodies.mjs';
import { assertClose, assertSameRotation, turn } from './support/math.mjs';

/** A character hovers a millimetre from what it touches. */
const NEAR = 3e-3;

async function startWalking(t, build, parameters) {
  const scene = await startPhysics(t);
  await build(scene);
  const node = await scene.person([0, 0.2, 0], parameters);
  await scene.step(20);
  const walk = async (velocity, ticks) => {
    await scene.client.call('walk', { node, velocity });
    await scene.step(ticks);
    return scene.at(node);
  };
  return { ...scene, node, walk };
}

test('a character lands, walks, stops, and then sends nothing', async (t) => {
  const { daemon, client, floor, person, step, at, body } = await startPhysics(t);
  const ground = await floor();
  const node = await person([0, 1, 0], {}, { euler: [0, 1, 0] });
  await step(5);
  assert.equal((await body(node)).grounded, false);
  await step(40);
  await client.call('walk', { node, velocity: [3, 99, -4] });
  await step(60);
  assertClose(await at(node), [3, 0, -4], NEAR);
  assertSameRotation((await client.get(node)).rotation, turn('y', 1));
  const state = await body(node);
  assert.deepEqual([state.grounded, state.ground, state.touching], [true, ground, [ground]]);
  assertClose([...state.velocity, ...state.groundNormal], [3, 0, -4, 0, 1, 0], 1e-4);

  await client.call('walk', { node, velocity: [0, 0, 0] });
  const watcher = await daemon.subscribe();
  await watcher.takeFrames();
  await step(60);
  assert.deepEqual(await watcher.takeFrames(), []);
  await client.call('remove', { node: ground });
  await step(30);
  assert.ok((await at(node))[1] < -1);
});

for (const shape of [CUBE, BALL]) {
  test(`a character may be a ${Object.keys(shape)}`, async (t) => {
    const build = async ({ floor, block }) => [await floor(), await block([9, 0.4, 9], [6, 0, 0])];
    const { walk } = await startWalking(t, build, { shape, offset: [0, 0.5, 0] });
    assertClose(await walk([4, 0, 0], 60), [4, 0.2, 0], 0.1);
  });
}

test('a jump reaches v²/2g, needs the ground, and ends at a ceiling', async (t) => {
  const { client, node, block, step, at, body } = await startWalking(t, ({ floor }) => floor());
  const jump = async () => (await client.call('jump', { node, speed: 5 })).jumped;
  const peak = async () => {
    let highest = 0;
    do {
      await step();
      highest = Math.max(highest, (await at(node))[1]);
    } while (!(await body(node)).grounded);
    return highest;
  };
  assert.deepEqual([await jump(), await jump()], [true, false]);
  assertClose(await peak(), 25 / (2 * G) - (5 * TICK) / 2, 0.01);
  await block([9, 1, 9], [0, 2.8, 0]);
  assert.equal(await jump(), true);
  assertClose(await peak(), 0.5, NEAR);
});

test('a character slides along a wall, and stops in a corner', async (t) => {
  const { walk } = await startWalking(t, async ({ floor, block }) => {
    await floor();
    await block([1, 9, 99], [2.5, 0, 0]);
    await block([99, 9, 1], [0, 0, 6.5]);
  });
  assertClose(await walk([3, 0, 3], 60), [1.6, 0, 3], NEAR);
  assertClose(await walk([300, 0, 300], 30), [1.6, 0, 5.6], NEAR);
});

for (const speed of [0.5, 4, 12]) {
  test(`at ${speed} m/s it climbs steps up to its step height, and no higher`, async (t) => {
    const { walk, body, node } = await startWalking(t, async ({ floor, block }) => {
      await floor();
      for (const [i, top] of [0.2, 0.4, 0.74, 1.08].entries())
        await block([20, top, 9], [11 + 0.3 * i, top / 2, 0]);
      await block([20, 1.45, 9], [14, 1.45 / 2, 0]);
    });
    const ticks = Math.round(300 / speed);
    assertClose(await walk([speed, 0, 0], ticks), [3.6, 1.08, 0], 0.01);
    for (let part = 0; part < 10; part++) {
      await walk([-Math.min(speed, 4), 0, 0], Math.ceil(Math.max(ticks, 75) / 10));
      assert.equal((await body(node)).grounded, true, 'it keeps to the stairs on the way down');
    }
    assertClose((await walk([0, 0, 0], 1))[1], 0, NEAR);
  });
}

test('it stands on and walks up a slope within its limit', async (t) => {
  const angle = 0.6;
  const { walk, body, node } = await startWalking(t, ({ slope }) => slope(angle));
  const lift = 0.4 / Math.cos(angle) - 0.4;
  assertClose(await walk([0, 0, 0], 60), [0, lift, 0], NEAR);
  assertClose(await walk([2, 0, 0], 60), [2, 2 * Math.tan(angle) + lift, 0], NEAR);
  assertClose(await walk([-8, 0, 0], 30), [-2, -2 * Math.tan(angle) + lift, 0], NEAR);
  assertClose((await body(node)).groundNormal, [-Math.sin(angle), Math.cos(angle), 0], 1e-4);
});

test('past its limit a slope is a wall from below, and a slide from above', async (t) => {
  const angle = 0.6;
  const { client, walk, floor, body, node } = await startWalking(t, ({ slope }) => slope(angle), {
    slopeLimit: 0.5,
  });
  await walk([0, 0, 0], 30);
  const sliding = await body(node);
  assert.equal(sliding.grounded, false);
  assertClose(Math.hypot(...sliding.velocity), 50 * TICK * G * Math.sin(angle), 0.1);
  await floor();
  await client.call('setTransform', { node, position: [-2, 0, 0] });
  assertClose(await walk([5, 0, 0], 120), [-0.4 * Math.tan(angle / 2), 0, 0], 0.01);
});

test('it pushes what is light enough, and other characters stop it', async (t) => {
  const { add, person, walk, at } = await startWalking(t, ({ floor }) => floor());
  const light = await add({ shape: CUBE, mass: 10 }, [2, 0.5, 0]);
  const heavy = await add({ shape: CUBE, mass: 1000 }, [-2, 0.5, 0]);
  const other = await person([-1.1, 0, 3]);
  const [x] = await walk([2, 0, 0], 120);
  assert.ok(x > 3.5, `it came to ${x}`);
  assertClose(await at(light), [x + 0.9, 0.5, 0], 0.06);
  assertClose(await walk([-4, 0, 0], 120), [-1.1, 0, 0], 0.02);
  assertClose(await at(heavy), [-2, 0.5, 0], 0.02);
  const [, , z] = await walk([0, 0, 2], 70);
  assertClose(z, 2.2, 0.02);
  assertClose(await at(other), [-1.1, 0, 3], NEAR);
});

test('it rides a platform that moves or turns', async (t) => {
  let raft;
  const { client, node, step, at } = await startWalking(t, async ({ add }) => {
    raft = await add({ kind: 'kinematic', shape: { box: [9, 1, 9] } }, [-2, -0.5, 0]);
  });
  await client.call('set', { node: raft, behaviors: { move: { velocity: [1, 3, 0] } } });
  await step(60);
  assertClose(await at(node), [1, 3, 0], NEAR);
  await client.call('set', { node: raft, behaviors: { move: null, spin: { speed: Math.PI / 2 } } });
  await step(60);
  assertClose(await at(node), [-1, 3, -2], NEAR);
});

test('a shove fades on the ground, a wall moves it aside, and a pause holds it', async (t) => {
  const { client, node, add, walk } = await startWalking(t, ({ floor }) => floor(), { mass: 80 });
  await client.call('applyImpulse', { node, impulse: [0, 0, 800] });
  assertClose(await walk([0, 0, 0], 90), [0, 0, 0.92], 0.01);
  const wall = await add({ kind: 'kinematic', shape: { box: [1, 9, 9] } }, [-2, 0, 0], {
    behaviors: { move: { velocity: [3, 0, 0] } },
  });
  assertClose(await walk([0, 0, 0], 60), [1.9, 0, 0.92], 0.01);
  await client.call('remove', { node: wall });
  await client.call('pause');
  assertClose(await walk([5, 0, 0], 60), [1.9, 0, 0.92], 0.01);
  await client.call('resume');
  assertClose(await walk([5, 0, 0], 60), [6.9, 0, 0.92], 0.01);
});

test('a crate that sleeps on its head falls when it walks away', async (t) => {
  const { add, walk, body, at } = await startWalking(t, ({ floor }) => floor());
  const crate = await add({ shape: CUBE, lockRotation: 'xyz' }, [0, 2.4, 0]);
  await walk([0, 0, 0], 90);
  assert.equal((await body(crate)).sleeping, true);
  assertClose(await at(crate), [0, 2.3, 0], 0.01);
  await walk([20, 0, 0], 90);
  assertClose((await at(crate))[1], 0.5, 0.01);
});
