// The behavior `walker`, and the TypeScript client's prediction of it.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { Predictor, loadMover } from '../../client/web/dist/prediction/predictor.js';
import { logIn, startGuarded } from './support/access.mjs';
import { CUBE, level, physicsOf, startPhysics, TICK } from './support/bodies.mjs';
import { startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { startRelay } from './support/relay.mjs';
import { times } from './support/scenes.mjs';
import { script, scriptFolder } from './support/scripts.mjs';
import { failure, next, open } from './support/web_client.mjs';

const WALKER = { speed: 6, jumpSpeed: 5 };
const EAST = { move: [1, 0] };
const RUN = WALKER.speed * TICK;

const addWalker = (world, position = [0, 0.001, 0], fields = {}) =>
  world.person(position, {}, { ...fields, behaviors: { walker: WALKER } });

async function startWalker(t) {
  const world = await startPhysics(t);
  await world.floor();
  const node = await addWalker(world);
  await world.step(2);
  const drive = (inputs, first) => world.client.call('drive', { node, inputs, first });
  return { ...world, node, drive };
}

/** A client that predicts `node`, with calls that run its pictures and the server's ticks in turn. */
async function predict(t, world, node, { address = world.daemon.address, ...options } = {}) {
  const client = await open(t, address, options);
  const me = await client.predict(node);
  const corrections = [];
  me.on('correction', (distance) => corrections.push(distance));
  const draw = (input, seconds = TICK) => {
    me.advance(seconds, input);
    client.replica.advance(seconds);
  };
  const tick = async (ticks = 1) => {
    await client.status();
    await world.step(ticks);
    await client.sync();
  };
  const worst = () => Math.max(...corrections);
  return { client, me, corrections, draw, tick, worst };
}

/** A room of 10 by 4 m with stairs and a ramp of triangles, a pillar and a turned wedge. */
async function startRoom(t) {
  const files = await startWithFiles(t);
  const world = { ...files, ...physicsOf(files.client) };
  const stairs = times(4, (i) => [0, 0.2].map((rise) => [0.3 * i - 1, 0.2 * i + rise])).flat();
  const path = [[-5, 9], [-5, 0], [-3, 0], ...stairs, [1, 0.8], [3, 1.8], [5, 1.8], [5, 9]];
  const ground = await files.load('room.glb', level(path));
  const body = { kind: 'static', shape: { mesh: true } };
  await world.client.call('set', { node: ground, behaviors: { body } });
  for (const side of [-1, 1]) await world.block([12, 20, 1], [0, 0, 2.5 * side]);
  const hull = { kind: 'static', shape: { hull: true } };
  await world.add(hull, [-3.5, 0.5, 1], { type: 'mesh', props: { shape: 'cone' } });
  await world.block([1, 3, 1], [2, 1, -1.5], { euler: [0, 0.6, 0] });
  return world;
}

function randomPlayer(random) {
  let input = {};
  return () => {
    if (random.chance(0.04)) {
      const angle = random.pick([0, Math.PI, random.between(0, 7)]);
      input = random.chance(0.1) ? {} : { move: [Math.cos(angle), Math.sin(angle)], facing: angle };
    }
    return { ...input, jump: random.chance(0.01) };
  };
}

test('a walker takes one input in each tick, however many are sent', async (t) => {
  const { node, drive, step, at, client } = await startWalker(t);
  const reply = await drive(times(100, () => ({ move: [1e300, 0], facing: 1 })));
  assert.deepEqual([reply.applied, reply.received, reply.waiting], [0, 100, 100]);
  await step(30);
  assertClose(await at(node), [30 * RUN, 0.001, 0], 1e-6);
  assertClose((await client.get(node)).euler, [0, 1, 0], 1e-6);
  await client.call('set', { node, behaviors: { walker: { speed: 3 } } });
  await step(100);
  assertClose(await at(node), [30 * RUN + 70 * 3 * TICK, 0.001, 0], 1e-6);

  await drive([{ jump: true }]);
  await step(30);
  assertClose([(await at(node))[1]], [5 ** 2 / 2 / 9.81], 0.06);
});

test('inputs that are repeated, skipped, far ahead or not finite gain nothing', async (t) => {
  const { node, drive, step, at, client, person } = await startWalker(t);
  assert.equal((await drive([EAST, EAST], 1)).waiting, 2);
  assert.equal((await drive([EAST, EAST, EAST], 1)).waiting, 3);
  assert.equal((await drive([EAST], 1e12)).received, 3);
  assert.equal((await drive([EAST], 10)).received, 10);
  assert.equal((await drive(times(256, () => ({})))).received, 256);
  await step(300);
  assertClose(await at(node), [4 * RUN, 0.001, 0], 1e-6);

  const refused = (fields, code, pattern) =>
    client.refused({ cmd: 'drive', node, inputs: [], ...fields }, code, pattern);
  await refused({ inputs: [{ move: [1.7e308, 1.7e308] }] }, 'invalid_argument', /finite/);
  await refused({ inputs: [{ move: [null, 0] }] }, 'invalid_argument', /move/);
  await refused({ inputs: [EAST, { facing: 1e30 }] }, 'invalid_argument', /facing/);
  await refused({ inputs: times(257, () => EAST) }, 'limit', /256/);
  await refused({ inputs: [7] }, 'invalid_argument', /inputs/);
  await refused({ inputs: [{ mvoe: [1, 0] }] }, 'invalid_argument', /mvoe/);
  await refused({ node: await person([9, 0, 9]) }, 'not_found', /walker/);
  const bodiless = await client.add({ behaviors: { walker: {} } });
  await refused({ node: bodiless }, 'invalid_argument', /character/);
  assert.equal((await drive([])).waiting, 0);
});

test("a game's own script called walker still runs", async (t) => {
  const walker = script(`function M.onReady(node) node:setProp('legs', node.parameters.legs) end`);
  const { client } = await startPhysics(t, ['--scripts', scriptFolder({ walker })]);
  const node = await client.add({ behaviors: { walker: { legs: 6 } } });
  assert.deepEqual((await client.get(node)).props, { legs: 6 });
});

for (const space of ['world', 'local']) {
  test(`the next picture shows a key, with the node's children, in ${space} space`, async (t) => {
    const world = await startWalker(t);
    const hat = await world.client.add({ parent: world.node, position: [0, 2, -1] });
    const { client, me, draw, tick, worst } = await predict(t, world, world.node, { delay: 0.1 });
    await client.subscribe({ space });
    const origin = (node) => client.replica.get(node).world.slice(12, 15);

    // Pictures at 240 Hz, so that the first three end inside a tick.
    for (let picture = 1; picture <= 6; picture++) {
      draw({ ...EAST, facing: -Math.PI / 2 }, TICK / 4);
      assertClose(origin(world.node), [(picture * RUN) / 4, 0.001, 0], 1e-3);
      assertClose(origin(hat), [(picture * RUN) / 4 + 1, 2.001, 0], 1e-3);
    }
    for (let picture = 0; picture < 6; picture++) {
      draw({}, TICK / 4);
      assertClose(origin(world.node), [1.5 * RUN, 0.001, 0], 1e-3);
    }
    assertClose(await world.at(world.node), [0, 0.001, 0], 1e-9);
    await tick(3);
    assertClose(await world.at(world.node), [1.5 * RUN, 0.001, 0], 1e-9);
    assert.deepEqual([me.pending, worst()], [0, 0]);

    draw(EAST);
    me.stop();
    const { moved } = client.replica.advance(1);
    assert.deepEqual(moved.map(({ id }) => id).sort(), [world.node, hat]);
    assertClose(origin(world.node), [1.5 * RUN, 0.001, 0], 1e-3);
  });
}

for (const seed of seeds(2)) {
  test(`late and bunched inputs need no correction on a mesh, with seed ${seed}`, async (t) => {
    const random = new Random(seed);
    const world = await startRoom(t);
    const node = await addWalker(world, [-2, 0.5, 0]);
    await world.step(40);
    const { me, draw, tick, worst, corrections } = await predict(t, world, node);
    const play = randomPlayer(random);
    const heights = [];
    for (let round = 0; round < rounds(250); round++) {
      const ticks = random.chance(0.03) ? 15 : 1 + random.below(4);
      for (let i = 0; i < ticks; i++) draw(play());
      await tick(ticks + random.pick([0, 0, 0, 0, -1, 1]));
      heights.push(me.position[1]);
    }
    assert.ok(corrections.length > 400 && Math.max(...heights) > 1.5, 'it never left the floor');
    assert.ok(worst() < 1e-4, `it was corrected by ${worst()}`);
  });

  test(`the two builds of the mover agree after 10,000 ticks, with seed ${seed}`, async (t) => {
    const world = await startRoom(t);
    const node = await addWalker(world, [0.5, 1, 0]);
    await world.client.call('set', { node, behaviors: { walker: { ...WALKER, speed: 7 } } });
    await world.step(40);
    await world.client.call('startPrediction', { node });
    const predictor = new Predictor(await loadMover(), 1000);
    predictor.hear(world.client.events.at(-1).report);
    await world.client.call('stopPrediction', { node });

    // It hears nothing more, so any difference would add up.
    const play = randomPlayer(new Random(seed));
    let forecast;
    for (let round = 0; round < 50; round++) {
      const inputs = times(200, () => (forecast = predictor.advance(TICK, play(), NaN)).inputs);
      await world.client.call('drive', { node, inputs: inputs.flat() });
      await world.step(200);
      assertClose(await world.at(node), forecast.position, 1e-4);
    }
    assert.equal(forecast.pending, 10000);
  });
}

test('a level of any size costs only the part that is near, and is there in time', async (t) => {
  const files = await startWithFiles(t);
  const world = { ...files, ...physicsOf(files.client) };
  const hills = times(20000, (i) => [i / 2 - 10, Math.sin(i / 6)]);
  const body = { kind: 'static', shape: { mesh: true } };
  const ground = await files.load('hills.glb', level(hills));
  await world.client.call('set', { node: ground, behaviors: { body } });
  const node = await addWalker(world, [0, 1, 0]);
  await world.step(60);
  const { client, me, draw, tick, worst } = await predict(t, world, node);
  assert.ok(client.bytesReceived < 20000, `the start took ${client.bytesReceived} bytes`);
  for (let round = 0; round < 30; round++) {
    times(40, () => draw(EAST));
    await tick(me.pending);
  }
  assert.ok(me.position[0] > 60);
  assert.ok(worst() < 1e-4, `it was corrected by ${worst()}`);
});

test('a rider is predicted, and drawn where its platform is drawn', async (t) => {
  const world = await startPhysics(t);
  const deck = await world.add({ kind: 'kinematic', shape: { box: [20, 1, 20] } }, [0, -0.5, 0], {
    behaviors: { move: { velocity: [2, 0.5, 0], phase: 'physics' } },
  });
  const node = await addWalker(world);
  await world.step(10);
  const { client, me, draw, tick, corrections } = await predict(t, world, node, { delay: 0.1 });
  await client.subscribe();
  times(2, () => draw({}));
  for (let i = 0; i < 90; i++) {
    draw({});
    await tick();
  }
  const [rider, under] = [node, deck].map((id) => client.replica.get(id).world.slice(12, 15));
  const truth = await Promise.all([node, deck].map(world.at));
  assert.equal(me.ground, deck);
  assertClose(
    rider.map((it, axis) => it - under[axis]),
    truth[0].map((it, axis) => it - truth[1][axis]),
    0.04,
  );
  assert.ok(Math.max(...corrections.slice(30)) < 1e-6);
});

test('a correction fades, and a teleport does not', async (t) => {
  const world = await startWalker(t);
  const { me, draw, tick, worst } = await predict(t, world, world.node);
  const put = (x, teleport) =>
    world.client.call('setTransform', { node: world.node, position: [x, 0.001, 0], teleport });
  await put(0.5);
  await tick();
  assertClose([worst(), me.position[0]], [0.5, 0], 1e-6);
  times(6, () => draw({}));
  assertClose([me.position[0]], [0.5 * (1 - 1 / Math.E)], 1e-6);
  await put(0.7, true);
  await tick();
  assertClose([me.position[0]], [0.7], 1e-6);
});

test('it stands while the scene is paused, and follows frames while it has no body', async (t) => {
  const world = await startWalker(t);
  const { me, draw, tick } = await predict(t, world, world.node);
  await world.client.call('pause');
  await tick();
  times(10, () => draw(EAST));
  assert.deepEqual([me.position[0], me.pending], [0, 0]);
  await world.client.call('resume');
  const { body } = (await world.client.get(world.node)).behaviors;
  await world.client.call('set', { node: world.node, behaviors: { body: null } });
  await tick();
  draw(EAST);
  assert.equal(me.position, null);
  await world.client.call('set', { node: world.node, behaviors: { body } });
  await tick();
  draw(EAST);
  assertClose([me.position[0]], [RUN], 1e-6);
});

test('after a stall the queue gets short again, and a silent client cannot hover', async (t) => {
  const world = await startWalker(t);
  const { me, draw, tick, worst } = await predict(t, world, world.node);
  times(200, () => draw(EAST));
  assert.equal(me.pending, 60, 'it runs a second ahead at most');
  for (let i = 0; i < 240; i++) {
    draw(EAST);
    await tick();
  }
  assert.ok(me.pending >= 1 && me.pending <= 3, `${me.pending} inputs wait`);

  times(5, () => draw({ jump: true }));
  await tick(me.pending);
  const [, height] = await world.at(world.node);
  await tick(25);
  assert.deepEqual([height > 0.2, (await world.at(world.node))[1], worst()], [true, height, 0]);
  await tick(70);
  assert.equal((await world.body(world.node)).grounded, true);
});

test('it goes on after a reconnection, and ends with a reason', async (t) => {
  const world = await startWalker(t);
  const relay = await startRelay(t, world.daemon.port);
  const reconnect = { minDelay: 0.01 };
  const { client, me, draw, tick } = await predict(t, world, world.node, { ...relay, reconnect });
  times(3, () => draw(EAST));
  await tick(3);
  const resumed = next(me, 'correction');
  relay.cut();
  await resumed;
  times(3, () => draw(EAST));
  await tick(3);
  assertClose(await world.at(world.node), [6 * RUN, 0.001, 0], 1e-6);
  await world.client.refused({ cmd: 'drive', node: world.node, inputs: [EAST] }, 'conflict');

  let ended = next(me, 'end');
  const other = await predict(t, world, world.node);
  await tick();
  failure('conflict')(await ended);
  ended = next(other.me, 'end');
  await world.client.call('remove', { node: world.node });
  other.draw(EAST); // Its refusal must not be taken for the reply to the next command.
  await other.tick();
  failure('not_found')(await ended);
  await assert.rejects(client.predict(world.node), failure('not_found'));
  await assert.rejects(client.startPrediction({ node: 1, version: 99 }), /version 99/);
});

test('a player steers only its own walker, and learns nothing hidden', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const world = { daemon, ...physicsOf(admin) };
  const player = await logIn(daemon, 'player-token');
  const hidden = { audience: [] };
  const mesh = (parent, position, fields) => admin.add({ parent, type: 'mesh', position, ...fields });
  const node = await addWalker(world, [0, 0.001, 0], { owner: player.id });
  const stranger = await addWalker(world, [2, 0.001, 2], hidden);
  const floor = await world.block([20, 1, 20], [0, -0.5, 0], hidden);
  const walls = await world.add({ kind: 'static', shape: { mesh: true } });
  const secret = await mesh(walls, [-2, 0.5, 0], hidden);
  await mesh(walls, [2, 0.5, 0]);
  const rock = await world.add({ kind: 'static', shape: { hull: true } }, [0, 0.5, 2]);
  await mesh(rock, [0, 0, 0], hidden);
  await world.add({ shape: CUBE }, [0, 0.5, -2], hidden);
  await world.step(5);
  await player.refused({ cmd: 'drive', node: stranger, inputs: [] }, 'not_found');
  await player.refused({ cmd: 'startPrediction', node: walls }, 'forbidden');

  const reach = async (move) => {
    await player.call('startPrediction', { node });
    const predictor = new Predictor(await loadMover());
    const { ground } = predictor.hear(player.events.at(-1).report);
    assert.equal(ground, node, 'its own id stands for the hidden floor');
    // It lacks the floor, and jumps so that it is still level with the rest when it gets there.
    const forecasts = times(25, (i) => predictor.advance(TICK, { move, jump: i === 0 }, NaN));
    return Math.hypot(forecasts.at(-1).position[0], forecasts.at(-1).position[2]);
  };
  await admin.call('set', { node, behaviors: { walker: { speed: 6, jumpSpeed: 2 } } });
  assertClose([await reach([1, 0])], [1.1], 0.01);
  for (const move of [[-1, 0], [0, 1], [0, -1]]) assertClose([await reach(move)], [2.5], 1e-6);
  const words = Buffer.from(player.events.at(-1).report, 'base64');
  const wordOf = (id) => Buffer.from(BigUint64Array.of(BigInt(id)).buffer);
  assert.ok(words.includes(wordOf(walls)) && !words.includes(wordOf(floor)));

  const { me, draw, tick } = await predict(t, world, node, { token: 'player-token' });
  await admin.call('set', { node: floor, audience: null });
  await admin.call('set', { node: secret, audience: null });
  await tick();
  times(25, () => draw({ move: [-1, 0] }));
  assertClose(me.position, [-1.1, 0, 0], 0.01);
  const ended = next(me, 'end');
  await admin.call('set', { node, owner: null });
  await tick();
  failure('forbidden')(await ended);
});
