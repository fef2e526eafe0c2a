// Clocks, pausing and the built-in behaviors.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { startScene } from './support/daemon.mjs';
import { scrape } from './support/metrics.mjs';
import { assertClose, assertSameRotation, multiplyRotations, turn } from './support/math.mjs';
import { addCarousel, addNamed, assertHas, snapshot, untilStatus } from './support/scenes.mjs';

const REAL = ['--clock', 'real'];
const UNIT_PER_TICK = { move: { velocity: [60, 0, 0] } };

test('step moves tick and time, paused or not', async (t) => {
  const { client } = await startScene(t, ['--tick-rate', 50]);
  assert.equal((await client.call('step')).tick, 1);
  assert.equal((await client.call('step', { ticks: 0 })).tick, 1);
  await client.call('pause');
  assert.equal((await client.call('step', { ticks: 24 })).tick, 25);
  assertHas(await client.call('status'), { tick: 25, time: 0.5, tickRate: 50, paused: true });
});

test('resume is short for pause with false', async (t) => {
  const { client } = await startScene(t);
  for (const [cmd, fields, paused] of [
    ['pause', {}, true],
    ['pause', { paused: true }, true],
    ['resume', {}, false],
    ['pause', {}, true],
    ['pause', { paused: false }, false],
  ]) {
    await client.call(cmd, fields);
    assertHas(await client.call('status'), { paused });
  }
});

test('each process mode runs when it should, and is inherited', async (t) => {
  const { client } = await startScene(t);
  const modes = {
    inherit: [true, false],
    pausable: [true, false],
    whenPaused: [false, true],
    always: [true, true],
    disabled: [false, false],
  };
  const cases = [];
  for (const above of Object.keys(modes)) {
    const parent = await client.add({ processMode: above });
    for (const processMode of Object.keys(modes)) {
      const node = await client.add({ parent, processMode, behaviors: UNIT_PER_TICK });
      cases.push({ node, runs: modes[processMode === 'inherit' ? above : processMode] });
    }
  }
  for (const paused of [false, true]) {
    await client.call('pause', { paused });
    for (const { node } of cases) await client.call('setTransform', { node, position: [0, 0] });
    await client.call('step');
    for (const { node, runs } of cases) {
      const { isProcessed, position } = await client.get(node);
      assert.equal(isProcessed, runs[Number(paused)], `node ${node}, paused: ${paused}`);
      assertClose(position[0], Number(isProcessed));
    }
  }
});

test('hidden nodes are processed, and a move under a disabled one stops that', async (t) => {
  const { client } = await startScene(t);
  const { off, node } = await addNamed(client, {
    off: { processMode: 'disabled' },
    node: { visible: false, behaviors: UNIT_PER_TICK },
  });
  await client.call('step', { ticks: 2 });
  await client.call('reparent', { node, parent: off });
  await client.call('step', { ticks: 10 });
  await client.call('set', { node: off, processMode: 'inherit' });
  await client.call('step');
  await client.call('set', { node, behaviors: { move: null } });
  await client.call('step', { ticks: 10 });
  assertClose((await client.get(node)).position, [3, 0, 0]);
});

for (const phase of [undefined, 'physics', 'process']) {
  test(`spin turns in local space and move goes in parent space, phase ${phase}`, async (t) => {
    const { client } = await startScene(t, ['--tick-rate', 30]);
    const rotation = turn('z', 1);
    const { plain, tilted, mover } = await addNamed(client, {
      plain: { behaviors: { spin: { phase } } },
      tilted: { rotation, behaviors: { spin: { axis: 'x', speed: -0.25, phase } } },
      mover: { parent: 'plain', rotation, behaviors: { move: { velocity: [1, 2, -3], phase } } },
    });
    await client.call('step', { ticks: 60 });
    assertSameRotation((await client.get(plain)).rotation, turn('y', 2));
    const expected = multiplyRotations(rotation, turn('x', -0.5));
    assertSameRotation((await client.get(tilted)).rotation, expected);
    assertClose((await client.get(mover)).position, [2, 4, -6]);
  });
}

test('the manual clock repeats a run exactly, however it is stepped', async (t) => {
  const runs = [];
  for (const steps of [[100], [1, 0, 62, 37]]) {
    const { client } = await startScene(t);
    await addCarousel(client, 20, { behaviors: { spin: { speed: 3 }, ...UNIT_PER_TICK } });
    for (const ticks of steps) {
      await client.call('step', { ticks });
      await client.tree();
    }
    runs.push(await snapshot(client));
  }
  assert.deepEqual(runs[1], runs[0]);
});

test('input that nobody handles is accepted, and changes nothing', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add();
  await client.subscribe();
  await client.sync();
  await client.call('input', { event: { type: 'jump', power: [1, { a: null }] } });
  await client.call('input', { node, event: { type: 'jump' } });
  await client.call('step');
  assert.deepEqual(await client.sync(), []);
});

test('step is a conflict on the real clock', async (t) => {
  const { client } = await startScene(t, REAL);
  await client.refused({ cmd: 'step' }, 'conflict', /--clock manual/);
});

/** The ticks that have been due, and the moments between which the daemon counted them. */
async function readClock(client) {
  await client.call('status'); // A turn runs its commands first, so the count may be a turn old.
  const before = performance.now() / 1000;
  const { tick, droppedTicks } = await client.call('status');
  return { before, after: performance.now() / 1000, due: tick + droppedTicks };
}

test('real ticks keep time with the wall clock', async (t) => {
  // A timer of whole milliseconds would be 10% or more off at this rate.
  const rate = 300;
  const { client } = await startScene(t, [...REAL, '--tick-rate', rate]);
  const start = await readClock(client);
  await sleep(2000);
  const end = await readClock(client);
  const seconds = (end.due - start.due) / rate;
  const slack = 0.06;
  assert.ok(seconds > end.before - start.after - slack, `only ${seconds} s passed`);
  assert.ok(seconds < end.after - start.before + slack, `${seconds} s passed`);
});

test('physics runs once a tick with one delta, and frames come at the frame rate', async (t) => {
  const { client } = await startScene(t, [...REAL, '--tick-rate', 240, '--frame-rate', 20]);
  const node = await client.add({ behaviors: { move: { velocity: [240, 0, 0] } } });
  const start = performance.now();
  await client.subscribe();
  await client.until(() => client.frames.length >= 12);
  const frames = client.frames.slice(1, 12);
  assert.ok(performance.now() - start > 9 * 50, 'frames came faster than their rate');
  const offsets = frames.map(({ world, tick }) => world.find(([id]) => id === node)[10] - tick);
  assertClose(offsets, Array(11).fill(offsets[0]), 1e-3);
  for (const { tick, time } of frames) assertClose(time, tick / 240, 1e-4);
});

test('the process pass runs between ticks, with the time that really passed', async (t) => {
  const { client } = await startScene(t, [...REAL, '--tick-rate', 0.01]);
  const start = performance.now();
  const node = await client.add({ behaviors: { move: { velocity: [1, 0, 0], phase: 'process' } } });
  await client.subscribe();
  await client.until(() => client.replica.nodes.get(node)?.transform[9] > 0.6);
  assert.ok(performance.now() - start > 300);
  assert.equal(client.replica.last.tick, 0);
});

test('after a stall it catches up on at most 0.25 s, and counts the rest', async (t) => {
  const { daemon, client } = await startScene(t, REAL);
  await client.add({ behaviors: UNIT_PER_TICK });
  await client.subscribe();
  await client.untilWhole();
  daemon.child.kill('SIGSTOP');
  await sleep(1000);
  daemon.child.kill('SIGCONT');
  const status = await untilStatus(client, ({ droppedTicks }) => droppedTicks >= 40);
  await client.until(() => client.replica.last.tick > status.tick);
  const leaps = client.frames.slice(1).map((frame, i) => frame.tick - client.frames[i].tick);
  assertClose(Math.max(...leaps), 15, 1);
});

test('a stall is reported at its whole length, though ticks were dropped', async (t) => {
  const { daemon, client } = await startScene(t, REAL);
  await untilStatus(client, ({ tick }) => tick > 0);
  daemon.child.kill('SIGSTOP');
  await sleep(1300);
  daemon.child.kill('SIGCONT');
  const { timing } = await untilStatus(client, ({ droppedTicks }) => droppedTicks >= 40, { detail: true });
  assert.ok(timing.lateness.max > 1.2, `${timing.lateness.max}`);
  const samples = await scrape(daemon);
  assert.ok(samples['tick_lateness_seconds_bucket{le="1"}'] < samples.tick_lateness_seconds_count);
});
