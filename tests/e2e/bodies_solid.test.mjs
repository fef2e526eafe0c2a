// What must hold at any speed, size and mass. tests/unit/physics throws thousands more.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { BALL, CUBE, G, physicsOf, startPhysics, TICK } from './support/bodies.mjs';
import { assertClose, assertSameRotation, turn } from './support/math.mjs';
import { times } from './support/scenes.mjs';
import { attach, propsOf, script, startScripted } from './support/scripts.mjs';

const WEIGHTLESS = { gravityScale: 0 };

/** Sends many commands without waiting for each. */
const addAll = (count, add) => Promise.all(times(count, add));

test('small cubes and planks come to rest on a floor with no thickness', async (t) => {
  const { add, client, step, at, body } = await startPhysics(t);
  await add({ kind: 'static', shape: { mesh: true } }, [0, -50, 0], {
    type: 'mesh',
    props: { shape: 'box' },
    scale: [100, 100, 100],
  });
  const shapes = [[0.02, 0.02, 0.02], [2, 0.02, 0.2]];
  const nodes = await addAll(20, (i) =>
    add({ shape: { box: shapes[i % 2] } }, [4 * i - 40, 3, 0], { euler: [i, 2 * i, 0.3] }),
  );
  await client.call('setVelocity', { node: nodes[0], velocity: [0, -100, 0] });
  await step(600);
  for (const node of nodes) {
    const [, height] = await at(node);
    assert.ok(height > 0.009 && height < 0.101, `${node} is at ${height}`);
    assert.equal((await body(node)).sleeping, true);
  }
});

test('fast elastic balls swap their speeds, and lose no time by it', async (t) => {
  const { add, step, at, body } = await startPhysics(t);
  const ball = { shape: { sphere: 0.01 }, restitution: 1, ...WEIGHTLESS };
  const left = await add({ ...ball, velocity: [100, 0, 0] }, [-3.01, 0, 0]);
  await add({ ...ball, velocity: [-100, 0, 0] }, [3.01, 0, 0]);
  await step(6);
  assertClose((await body(left)).velocity, [-100, 0, 0], 1e-6);
  assertClose(await at(left), [-7.01, 0, 0], 0.005);
});

test('a fast ball that only passes a corner is not turned by it', async (t) => {
  const { add, block, step, body } = await startPhysics(t);
  await block([1, 1, 1], [0, -0.5, 0]);
  const balls = await addAll(8, (i) =>
    add({ shape: { sphere: 0.05 }, velocity: [30, 0, 0], ...WEIGHTLESS }, [
      -2.52 - i / 100,
      0.055,
      i / 8 - 0.45,
    ]),
  );
  await step(10);
  for (const ball of balls) assertClose((await body(ball)).velocity, [30, 0, 0], 1e-9);
});

test('a paddle takes a whole row of balls along', async (t) => {
  const { add, step, at, body } = await startPhysics(t);
  const balls = await addAll(6, (i) => add({ shape: { sphere: 0.1 }, ...WEIGHTLESS }, [i / 4, 0, 0]));
  await step(60);
  const paddle = await add({ kind: 'kinematic', shape: { box: [0.02, 2, 2] } }, [-2, 0, 0], {
    behaviors: { move: { velocity: [100, 0, 0] } },
  });
  await step(30);
  let [behind] = await at(paddle);
  for (const ball of balls) {
    const [x] = await at(ball);
    assert.ok(x > behind + 0.1);
    assertClose((await body(ball)).velocity, [100, 0, 0], 2);
    behind = x;
  }
});

test('twenty crates stand, and sleep', async (t) => {
  const { add, floor, step, at, body } = await startPhysics(t);
  await floor();
  const place = (i) => [0.04 * Math.sin(i), 0.5 + i, 0.04 * Math.cos(3 * i)];
  const crates = await addAll(20, (i) =>
    add({ shape: CUBE }, place(i).map((n, axis) => (axis === 1 ? n * 1.01 : n)), {
      euler: [0, i / 10, 0],
    }),
  );
  await step(600);
  assertClose(await at(crates[19]), place(19), 0.03);
  assert.equal((await body(crates[19])).sleeping, true);
});

for (const [light, heavy] of [[1, 100], [1, 1e6], [1e-6, 1e12]]) {
  test(`${heavy} kg rests on ${light} kg`, async (t) => {
    const { add, floor, step, at, body } = await startPhysics(t);
    await floor();
    const lower = await add({ shape: CUBE, mass: light }, [0, 0.5, 0]);
    const upper = await add({ shape: CUBE, mass: heavy }, [0.2, 2, 0]);
    await step(300);
    assertClose([...(await at(lower)), ...(await at(upper))], [0, 0.5, 0, 0.2, 1.5, 0], 0.02);
    assert.equal((await body(upper)).sleeping, true);
  });
}

test('a weight tips a plank that sticks out', async (t) => {
  const { add, block, step, at } = await startPhysics(t);
  await block([4, 1, 4], [-2, -0.5, 0]);
  await add({ shape: { box: [3, 0.1, 1] } }, [-0.5, 0.05, 0]);
  const weight = await add({ shape: { box: [0.4, 0.4, 0.4] }, mass: 1000 }, [0.7, 0.3, 0]);
  await step(90);
  assert.ok((await at(weight))[1] < -5);
});

test('a loaded pallet lands on another, however many neighbours each has', async (t) => {
  const { add, floor, step, at } = await startPhysics(t);
  await floor();
  const load = async (height) => {
    const pallet = await add({ shape: { box: [3, 0.1, 3] }, mass: 20 }, [0, height, 0]);
    await addAll(81, (i) =>
      add({ shape: { box: [0.2, 0.2, 0.2] } }, [
        (i % 9) * 0.3 - 1.2,
        height + 0.15,
        Math.floor(i / 9) * 0.3 - 1.2,
      ]),
    );
    return pallet;
  };
  await load(0.05);
  const upper = await load(1);
  await step(180);
  assertClose(await at(upper), [0, 0.35, 0], 0.02);
});

test('locked axes hold at any tilt, and through a collision', async (t) => {
  const { add, floor, client, step, at, body } = await startPhysics(t);
  const bar = { shape: { box: [2, 0.2, 0.5] }, lockPosition: 'z', lockRotation: 'xy' };
  const free = await add(
    { ...bar, ...WEIGHTLESS, angularDamping: 0, angularVelocity: [1, 2, 5] },
    [0, 50, 0],
    { euler: [0.3, 0.5, 0] },
  );
  await floor();
  const dropped = await add(bar, [0, 3, 0], { euler: [0.3, 0.5, 0.4] });
  // A turn about z leaves the z of each of its axes alone.
  const depths = async () => (await client.get(dropped)).world.filter((_, i) => i % 4 === 2);
  const before = await depths();
  await step(240);
  assertClose((await body(free)).angularVelocity, [0, 0, 5], 1e-9);
  assertClose(await depths(), before, 1e-6);
  assert.ok((await at(dropped))[1] > 0.1);
});

test('a body turns as fast as it says, up to the limit', async (t) => {
  const { add, client, step, body } = await startPhysics(t);
  for (const speed of [100, 10000]) {
    const angularVelocity = [0, speed, 0];
    const node = await add({ shape: CUBE, ...WEIGHTLESS, angularDamping: 0, angularVelocity }, [
      speed,
      0,
      0,
    ]);
    await step(7);
    assertSameRotation((await client.get(node)).rotation, turn('y', speed * 7 * TICK));
    assertClose((await body(node)).angularVelocity, angularVelocity, 1e-9);
  }
});

test('the ends of the ranges of size and mass rest where they should', async (t) => {
  const { add, block, step, at } = await startPhysics(t);
  await block([1e5, 1e5, 1e5], [0, -5e4, 0]);
  const cases = [[0.001, 1e-6, 0], [0.001, 1e12, 1], [1e4, 1e-6, 2e4], [1e4, 1e12, -2e4]];
  const nodes = await addAll(4, (i) => {
    const [size, mass, x] = cases[i];
    return add({ shape: { box: [size, size, size] }, mass }, [x, size / 2 + 1, 0]);
  });
  await step(180);
  for (const [i, [size, , x]] of cases.entries()) {
    assertClose(await at(nodes[i]), [x, size / 2, 0], Math.min(size / 2, 0.005));
  }
});

test('the fastest body stops at the thinnest wall', async (t) => {
  const { add, block, step, at } = await startPhysics(t);
  await block([0.001, 9, 9], [1000, 0, 0]);
  const node = await add({ shape: { sphere: 0.0005 }, ...WEIGHTLESS, velocity: [1e4, 0, 0] });
  await step(20);
  assertClose(await at(node), [999.999, 0, 0], 2e-4);
});

test('a body in the air does not fall asleep, however slow it is', async (t) => {
  const { add, step, at } = await startPhysics(t);
  const drifting = await add({ shape: BALL, ...WEIGHTLESS, velocity: [0.01, 0, 0] });
  const sinking = await add({ shape: BALL, gravityScale: 0.001 }, [5, 0, 0]);
  await step(600);
  assertClose(await at(drifting), [0.1, 0, 0], 1e-6);
  assertClose(await at(sinking), [5, -0.001 * G * 50, 0], 1e-3);
});

test('an area notices what crosses it within one tick', async (t) => {
  const gate = script(`
    local function note(node, text) node:setProp("heard", (node:getProp("heard") or "") .. text) end
    function M.onAreaEnter(node, other) note(node, "(" .. other:getName()) end
    function M.onAreaExit(node) note(node, ")") end`);
  const { client } = await startScripted(t, { gate });
  const { add, step } = physicsOf(client);
  const area = await attach(client, 'gate', {});
  const thin = { kind: 'area', shape: { box: [0.02, 9, 9] } };
  await client.call('set', { node: area, behaviors: { body: thin } });
  const shot = { shape: { sphere: 0.05 }, ...WEIGHTLESS };
  await add({ ...shot, velocity: [100, 0, 0] }, [-2.5, 0, 0], { name: 'shot' });
  await add({ ...shot, velocity: [100, 0, 0] }, [-2.5, 4.7, 0], { name: 'miss' });
  await step(4);
  const behaviors = { move: { velocity: [100, 0, 0] } };
  await add({ ...shot, kind: 'kinematic' }, [-2.5, 1, 0], { name: 'blade', behaviors });
  await step(4);
  const runner = await add({ ...shot, kind: 'character' }, [-0.75, 2, 0], { name: 'runner' });
  await client.call('walk', { node: runner, velocity: [30, 0, 0] });
  await step(4);
  assert.equal((await propsOf(client, area)).heard, '(shot)(blade)(runner)');
});

for (const speed of [0.8, 10]) {
  test(`a blow at ${speed} m/s goes through a row of elastic balls to the last`, async (t) => {
    const { add, step, body } = await startPhysics(t);
    const ball = { shape: BALL, restitution: 1, ...WEIGHTLESS };
    const balls = await addAll(5, (i) =>
      add({ ...ball, velocity: [i ? 0 : speed, 0, 0] }, [i || -0.3, 0, 0]),
    );
    await step(60);
    const speeds = (await Promise.all(balls.map(body))).map(({ velocity }) => velocity[0]);
    assertClose(speeds, [0, 0, 0, 0, speed], 1e-6);
  });
}

test('a crate keeps its place on a turntable', async (t) => {
  const { add, step, at } = await startPhysics(t);
  const behaviors = { spin: { speed: 1 } };
  await add({ kind: 'kinematic', shape: { box: [9, 1, 9] } }, [0, -0.5, 0], { behaviors });
  const crate = await add({ shape: CUBE }, [1.5, 0.5, 0]);
  await step(120);
  const radius = Math.hypot(...(await at(crate)));
  await step(3600);
  assertClose(Math.hypot(...(await at(crate))), radius, 0.005);
});

test('crates that are jammed between a character and a wall stay there', async (t) => {
  const { client, add, block, floor, person, step, at } = await startPhysics(t);
  await floor();
  await block([0.01, 3, 9], [3, 1.5, 0]);
  const node = await person([0, 0, 0]);
  const crates = await addAll(2, (i) => add({ shape: { box: [0.8, 0.8, 0.8] } }, [1.2 + i * 0.9, 0.4, 0]));
  await client.call('walk', { node, velocity: [5, 0, 0] });
  await step(900);
  for (const crate of crates) assert.ok(Math.hypot(...(await at(crate))) < 4);
});

for (const [size, count] of [[0.02, 30], [1, 80]]) {
  test(`a tower of ${count} cubes of ${size} m stands`, async (t) => {
    const { add, floor, step, at } = await startPhysics(t);
    await floor();
    const cubes = await addAll(count, (i) =>
      add({ shape: { box: [size, size, size] } }, [0, size * (i + 0.5), 0]),
    );
    await step(600);
    assertClose(await at(cubes.at(-1)), [0, size * (count - 0.5), 0], size / 100);
  });
}
