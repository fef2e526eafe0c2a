// With a delay, all that either replica draws is where the server had it at `shownTime`.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { SceneBinding } from '../../client/web/dist/three/index.js';
import { startScene } from './support/daemon.mjs';
import { turn } from './support/math.mjs';
import { Recorder } from './support/recording.mjs';
import { DUMP, playInC, playInTypeScript } from './support/twins.mjs';
import { Replica } from './support/web_client.mjs';

const TICK = 1 / 60;
const TICKS_A_FRAME = 3;
const DELAY = 0.15;
const LAST_TICK = 75;
/** The nodes move about 0.1 in a tick. This allows for chords, and for rounded rotations. */
const SLACK = 0.03;

const moving = (...velocity) => ({ move: { velocity } });

/** The scene at each tick, as a map from the ids of visible nodes to their world matrices. */
function listTruth(frames) {
  const [replica, truth] = [new Replica(), []];
  for (const frame of frames) {
    replica.apply(frame);
    truth[replica.tick] = new Map(replica.drawOrder().map(({ id, world }) => [id, [...world]]));
  }
  return truth;
}

/** Puts one picture in each tick, half way through it. */
function withPictures(frames) {
  const clock = new Replica();
  const ticks = frames.map((frame) => clock.apply(frame) && clock.tick);
  return Array.from({ length: LAST_TICK }, (_, tick) => [
    ...frames.filter((frame, i) => ticks[i] === tick),
    ...[TICK / 2, DUMP, TICK / 2],
  ]).flat();
}

/**
 * Runs a scene in which `script[tick]` is called just before the frame of that tick. Checks the
 * pictures of both replicas in both spaces, but for the nodes of `jumps` just before those ticks.
 */
async function check(t, setUp, { filter, jumps = {} } = {}) {
  const { daemon, client } = await startScene(t);
  const add = async (name, fields) => (await client.call('add', { name, ...fields })).node;
  await add('clock', { parent: 1, behaviors: moving(1, 0, 0) });
  const turning = [];
  const script = await setUp({ add, call: client.call.bind(client), turning });

  const streams = [{ space: 'world' }, { space: 'local' }, { space: 'local', encoding: 'packed' }];
  const recorders = [{}, ...streams].map(() => new Recorder(t, daemon));
  await recorders[0].client.subscribe();
  for (const [i, stream] of streams.entries()) {
    await recorders[i + 1].client.subscribe({ rate: 60 / TICKS_A_FRAME, ...stream, ...filter });
  }
  for (let tick = 1; tick <= LAST_TICK; tick++) {
    for (const node of turning) {
      await client.call('setTransform', { node, rotation: turn([0, 1, 0], tick * TICK) });
    }
    await script[tick]?.();
    await client.call('step', { ticks: 1 });
  }

  const [everyTick, ...recordings] = await Promise.all(recorders.map((each) => each.frames()));
  const truth = listTruth(everyTick);
  for (const [i, frames] of recordings.entries()) {
    const steps = withPictures(frames);
    const replica = new Replica({ delay: DELAY });
    const played = {
      TypeScript: steps.map((step) => structuredClone(playInTypeScript(replica, step))),
      C: (await playInC(steps, DELAY)).map((line) => JSON.parse(line)),
    };
    for (const [language, reports] of Object.entries(played)) {
      const story = `${language}, ${JSON.stringify(streams[i])}`;
      checkPictures(reports, truth, jumps, story);
    }
  }
}

function checkPictures(reports, truth, jumps, story) {
  /** The tick of the frame that added each node. */
  const arrivals = new Map();
  /** For each node that has gone, the ticks of the frames that added it and took it away. */
  const lives = new Map();
  for (const [i, report] of reports.entries()) {
    const { nodes, departing, drawOrder, added, removed, left, tick } = report;
    if (!nodes) {
      for (const id of [...removed, ...left]) lives.set(id, [arrivals.get(id), tick]);
      for (const id of added) arrivals.set(id, tick);
      continue;
    }
    const shown = reports[i - 1].shownTime / TICK;
    const before = Math.floor(shown);
    const frameBefore = before - (before % TICKS_A_FRAME);
    for (const { id, name, isShown } of nodes) {
      const isKnown = shown >= arrivals.get(id) && truth[frameBefore].has(id);
      const place = `${story}: ${name} at tick ${shown}`;
      assert.deepEqual([isShown, drawOrder.includes(id)], [isKnown, isKnown], place);
    }
    for (const [id, [start, end]] of lives) {
      // After its last pose, a node is drawn only if it was at rest.
      const [last, earlier] = [1, 2].map((n) => truth[end - n * TICKS_A_FRAME].get(id));
      const wasMoving = earlier && String(last) !== String(earlier);
      const isAlive = shown >= start && shown < (wasMoving ? end - TICKS_A_FRAME : end);
      const isDrawn = departing.some((node) => node.id === id);
      assert.equal(isDrawn, isAlive, `${story}: node ${id}, which has gone, at tick ${shown}`);
    }
    for (const { id, name, world, isShown } of [...nodes, ...departing]) {
      const place = `${story}: ${name} at tick ${shown}`;
      const [from, to] = [before, before + 1].map((at) => truth[at].get(id));
      if (!isShown || !to) continue;
      // A node that is about to jump waits where it was last seen.
      const wanted = jumps[name]?.includes(frameBefore + TICKS_A_FRAME)
        ? truth[frameBefore].get(id)
        : from.map((it, at) => it + (to[at] - it) * (shown - before));
      const error = Math.max(...world.map((it, at) => Math.abs(it - wanted[at])));
      assert.ok(error < SLACK, `${place} is out by ${error}`);
    }
  }
}

test('a node that is added, or comes back, is drawn from its first moment on', (t) =>
  check(t, async ({ add, call }) => {
    const ship = await add('ship', { parent: 1, behaviors: moving(0, 0, 6) });
    const crew = await add('crew', { parent: ship, behaviors: moving(2, 0, 0) });
    await add('hat', { parent: crew, position: [0, 1, 0] });
    return {
      14: async () => {
        const runner = await add('runner', { parent: 1, behaviors: moving(6, 0, 0) });
        await add('gun', { parent: runner, position: [0, 1, 0] });
        await add('flag', { parent: ship });
      },
      20: () => call('detach', { node: crew }),
      35: () => call('reparent', { node: crew, parent: ship }),
    };
  }));

test('so is one that comes near, until it leaves', (t) =>
  check(
    t,
    async ({ add }) => {
      const fields = { parent: 1, position: [-7, 0, 0], behaviors: moving(12, 0, 0) };
      await add('gun', { parent: await add('runner', fields), position: [0, 1, 0] });
      return {};
    },
    { filter: { near: { position: [0, 0, 0], radius: 4 } } },
  ));

test('a node that goes is drawn to the end, even if it lives for less than the delay', (t) =>
  check(t, async ({ add, call }) => {
    const ship = await add('ship', { parent: 1, behaviors: moving(0, 0, 6) });
    await add('hat', { parent: await add('crew', { parent: ship, behaviors: moving(2, 0, 0) }) });
    await add('wall', { parent: 1, position: [3, 0, 0] });
    return {
      21: () => add('spark', { parent: 1, position: [0, 2, 0] }),
      24: () => call('remove', { node: '/spark' }),
      30: () => call('remove', { node: '/wall' }).then(() => add('ruin', { parent: 1 })),
      45: () => call('remove', { node: ship }),
    };
  }));

test('a node from a pool is never drawn where it waited, and a flash is not lost', (t) =>
  check(t, async ({ add, call }) => {
    const bullet = await add('bullet', { parent: 1, visible: false, behaviors: moving(6, 0, 0) });
    await add('trail', { parent: bullet });
    const flash = await add('flash', { parent: 1, visible: false });
    const show = (node, visible) => call('set', { node, visible });
    return {
      15: async () => {
        await call('setTransform', { node: bullet, position: [50, 0, 0], teleport: true });
        await show(bullet, true);
      },
      30: () => show(flash, true),
      33: () => show(flash, false),
      36: () => show(flash, true),
      45: () => show(bullet, false),
    };
  }));

/** A rider with a hat, on a turning ship beside a cart. */
async function addRider({ add, call, turning }) {
  const ship = await add('ship', { parent: 1, behaviors: moving(6, 0, 0) });
  const cart = await add('cart', { parent: 1, position: [0, 0, 4], behaviors: moving(6, 0, 0.5) });
  const rider = await add('rider', { parent: ship, position: [0.5, 0, 0] });
  await add('hat', { parent: rider, position: [0, 1, 0], behaviors: moving(0, 3, 0) });
  turning.push(ship);
  const reparent = (node, parent) => call('reparent', { node, parent, keep: 'world' });
  return { ship, cart, rider, reparent };
}

test('a node moves on through changes of parent, however close together', (t) =>
  check(t, async (scene) => {
    const { ship, cart, rider, reparent } = await addRider(scene);
    const seat = await scene.add('seat', { parent: cart, scale: [2, 2, 2] });
    return {
      21: () => reparent(rider, cart),
      24: () => reparent(rider, ship),
      27: () => reparent(rider, seat),
      30: () => reparent(seat, ship),
      48: () => reparent(rider, cart),
    };
  }));

test('its old parent may go or become its child, and its new one may be new', (t) =>
  check(t, async (scene) => {
    const { ship, cart, rider, reparent } = await addRider(scene);
    return {
      21: async () => {
        await reparent(rider, cart);
        scene.turning.pop();
        await scene.call('remove', { node: ship });
      },
      36: async () => {
        const raft = await scene.add('raft', { parent: 1, behaviors: moving(6, 0, 0) });
        await reparent(rider, raft);
        await reparent(cart, rider);
        await scene.call('set', { node: cart, behaviors: { move: null } });
      },
    };
  }));

test('a teleport just before, with or after a change of parent is still a jump', (t) =>
  check(
    t,
    async (scene) => {
      const { ship, cart, rider, reparent } = await addRider(scene);
      const put = (node, y) =>
        scene.call('setTransform', { node, position: [0, y, 0], teleport: true });
      return {
        18: () => put(ship, 20),
        21: () => reparent(rider, cart),
        24: () => put(cart, -20),
        45: () => reparent(rider, 1).then(() => put(rider, 5)),
      };
    },
    { jumps: { ship: [18], cart: [24], rider: [18, 24, 45], hat: [18, 24, 45] } },
  ));

test('the three.js binding draws what was there at the moment shown', () => {
  const replica = new Replica({ delay: 1 });
  const binding = new SceneBinding({ replica, assetUrl: (file) => file });
  const at = (node, x) => [node, 1, 0, 0, 0, 1, 0, 0, 0, 1, x, 0, 0];
  const frames = [
    { reset: true, added: [{ node: 1 }], world: [at(1, 0)] },
    { added: [{ node: 2, parent: 1, type: 'mesh', props: { shape: 'box' } }], world: [at(2, 4)] },
    { world: [at(2, 8)] },
    { removed: [2], added: [{ node: 3, parent: 1, type: 'sprite' }], world: [at(3, -4)] },
    { removed: [3] },
  ];
  const middles = [];
  for (let eighth = 0; eighth < 16; eighth++) {
    const frame = frames[eighth / 2];
    if (frame) replica.apply({ event: 'frame', seq: eighth, tick: 0, time: eighth / 8, ...frame });
    binding.update(1 / 8);
    const { min, max } = binding.bounds();
    if (replica.shownTime > 0) middles.push(min.x < max.x ? (min.x + max.x) / 2 : null);
  }
  assert.deepEqual(middles, [null, 4, 6, null, null, -4, -4, null]);
  binding.dispose();
});
