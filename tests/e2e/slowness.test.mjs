// Where a scene's time goes, who may learn that, and the log of slow callbacks.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { CUBE, physicsOf } from './support/bodies.mjs';
import { bearer, scrape } from './support/metrics.mjs';
import { attach, script, scriptFolder, startScripted } from './support/scripts.mjs';

/** Takes some tens of milliseconds of the processor. */
const TOIL = 'for i = 1, 20e6 do end';
const PATIENT = ['--max-script-time', 60];

const busyOf = async (client) => (await client.call('status', { detail: true })).busy;
const scriptsOf = (busy) => Object.fromEntries(busy.scripts.map(({ name, seconds }) => [name, seconds]));

test('each part of a scene has its own time, and the parts add up', async (t) => {
  const files = {
    light: script('function M.onPhysicsProcess() end'),
    bump: script(`function M.onContactEnter() ${TOIL} end`),
    unused: script(''),
  };
  const { daemon, client } = await startScripted(t, files, PATIENT);
  await client.call('createScene', { scene: 'match' });
  await client.call('use', { scene: 'match' });
  await client.subscribe();
  await attach(client, 'light');
  await client.call('step');
  assert.equal((await busyOf(client)).physics, 0);

  const { floor, add, step } = physicsOf(client);
  await floor();
  await add({ kind: 'dynamic', shape: CUBE }, [0, 0.5, 0], { behaviors: { bump: {} } });
  await step(2);
  const busy = await busyOf(client);
  const scripts = scriptsOf(busy);
  assert.deepEqual(Object.keys(scripts).sort(), ['bump', 'light']);
  const parts = [busy.physics, busy.streams, busy.commands, busy.other, scripts.bump, scripts.light];
  for (const seconds of parts) assert.ok(seconds > 0, JSON.stringify(busy));
  assert.ok(Math.abs(parts.reduce((sum, seconds) => sum + seconds) - busy.total) < 1e-9);
  // The script ran inside physics, inside a tick, inside a command.
  assert.ok(scripts.bump > busy.total / 2, JSON.stringify(busy));

  const samples = await scrape(daemon);
  assert.equal(samples['scene_script_seconds_total{scene="match",script="bump"}'], scripts.bump);
  assert.equal(samples['scene_part_seconds_total{scene="match",part="physics"}'], busy.physics);
  assert.equal(samples['scene_part_seconds_total{scene="main",part="physics"}'], undefined);
  assert.ok(samples['scene_busy_seconds_total{scene="match"}'] >= busy.total);
  const { details } = await client.call('scenes', { detail: true });
  assert.ok(details[1].busy >= busy.total);
  const { threads } = await client.call('status', { detail: true });
  assert.deepEqual([threads, samples.threads], Array(2).fill(Number(process.env.SCENED_THREADS ?? 4)));
});

test("a script's name stays text, and viewers and players learn neither it nor its time", async (t) => {
  const name = 'se"cret} 1';
  const folder = scriptFolder({ [name]: script('function M.onPhysicsProcess() end') });
  const { daemon, admin } = await startGuarded(t, ['--scripts', folder]);
  await attach(admin, name);
  await admin.call('step');
  assert.ok(scriptsOf(await busyOf(await logIn(daemon, 'editor-token')))[name] > 0);
  const samples = await scrape(daemon, bearer('editor-token'));
  assert.ok(samples['scene_script_seconds_total{scene="main",script="se\\"cret} 1"}'] > 0);

  for (const token of ['viewer-token', 'player-token']) {
    const client = await logIn(daemon, token);
    assert.equal(await busyOf(client), undefined);
    assert.equal((await client.call('scenes', { detail: true })).details[0].busy, undefined);
    const { status, text } = await daemon.fetch('/metrics', bearer(token));
    assert.equal(status, 200);
    assert.doesNotMatch(text, /cret|scene_script|scene_part/);
  }
});

test('the metrics give the times of a scene that is in the middle of a callback', { skip: process.env.SCENED_THREADS === '1' }, async (t) => {
  const stuck = script('function M.onPhysicsProcess() print("stuck") while true do end end');
  const { daemon, client } = await startScripted(t, { stuck }, ['--max-script-time', 1]);
  await attach(client, 'stuck');
  const stepped = client.call('step');
  await daemon.printed(/: stuck\n/, 'stderr');
  const samples = await scrape(daemon);
  assert.ok(samples['scene_script_seconds_total{scene="main",script="stuck"}'] > 0);
  assert.equal(samples.tick_duration_seconds_count, 0);
  await stepped;
});

test('a callback that is slow in one call of the server is blamed on its own node', async (t) => {
  const copier = script('function M.onPhysicsProcess(node) if node:getName() == "slow" then scene.get("/big"):duplicate() end end');
  const { daemon, client } = await startScripted(t, { copier }, [...PATIENT, '--tick-rate', 1000]);
  const big = await client.add({ name: 'big', children: Array(1000).fill({}) });
  for (let i = 0; i < 9; i++) await client.call('duplicate', { node: big, parent: big });
  const node = await attach(client, 'copier', { name: 'slow' });
  for (let i = 0; i < 30; i++) await attach(client, 'copier');
  await client.call('step');
  assert.match((await daemon.stop()).stderr, new RegExp(`onPhysicsProcess took \\d+ ms on node ${node},`));
});

test('a slow callback is logged with its file, function and node, and only once', async (t) => {
  const files = {
    quick: script('function M.onPhysicsProcess() for i = 1, 20e3 do end end'),
    ready: script(`function M.onReady() ${TOIL} end`),
    ticks: script(`function M.onPhysicsProcess(node) if node:getName() == "slow" then ${TOIL} end end`),
    named: script(`function M.ring() ${TOIL} end function M.onReady() scene.after(0, "ring") end function M.onPhysicsProcess() end`),
    timer: script(`function M.onReady()\nscene.after(0, function() ${TOIL} end) end`),
    task: script(`function M.onReady()\n\nscene.start(function() scene.wait() ${TOIL} end) end`),
  };
  const { daemon, client } = await startScripted(t, files, PATIENT);
  await client.add({ children: Array.from({ length: 500 }, () => ({ behaviors: { quick: {} } })) });
  await attach(client, 'ticks');
  const expected = [`ticks.lua: onPhysicsProcess ${await attach(client, 'ticks', { name: 'slow' })}`];
  await attach(client, 'ticks');
  const functions = {
    ready: 'onReady',
    named: 'ring',
    timer: "the timer's function at line 2",
    task: "the task's function at line 3",
  };
  for (const [name, called] of Object.entries(functions)) {
    expected.push(`${name}.lua: ${called} ${await attach(client, name)}`);
  }
  await client.call('step', { ticks: 2 });
  const { stderr } = await daemon.stop();
  const lines = [...stderr.matchAll(/ warn (.*) took \d+ ms on node (\d+), and a tick is 16.7 ms\n/g)];
  assert.deepEqual(lines.map(([, what, node]) => `${what} ${node}`).sort(), expected.sort(), stderr);
});
