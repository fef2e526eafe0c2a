// Each example does what it says.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startScene } from './support/daemon.mjs';
import {
  assertClose,
  assertSameRotation,
  forwardOf,
  originOf,
  turn,
  vector,
} from './support/math.mjs';
import { binFolder, repository, run } from './support/programs.mjs';
import { assertHas, untilStatus } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const RUN_SCRIPT = path.join(repository, 'scripts/run');
const EARTH = '/system/earthOrbit/earthSystem/earth';

async function loadExample(t, name) {
  const { daemon, client } = await startScene(t);
  const file = path.join(repository, 'examples', name);
  const result = await run('scenectl', ['--server', daemon.address, 'run', file]);
  assert.equal(result.code, 0, result.stdout + result.stderr);
  return client;
}

test('the planets keep their orbits, and the moon goes round the earth', async (t) => {
  const client = await loadExample(t, 'solar_system.jsonl');
  await client.subscribe();
  await client.call('step', { ticks: 120 });
  const earth = vector(originOf((await client.get(EARTH)).world));
  assertClose(earth.toArray(), [8 * Math.cos(1), 0, -8 * Math.sin(1)], 1e-4);
  const moon = await client.get('/system/earthOrbit/earthSystem/moonOrbit/moon');
  const offset = vector(originOf(moon.world)).sub(earth).toArray();
  assertClose(offset, [1.1 * Math.cos(5), 0, -1.1 * Math.sin(5)], 1e-4);

  const camera = await client.get((await client.call('status')).camera);
  assertClose(forwardOf(camera.world), vector(camera.position).negate().normalize().toArray());
  await assertInSync(client);
});

test('the 2D scene paints by layer, and its panel comes alive on pause', async (t) => {
  const client = await loadExample(t, 'layers_2d.jsonl');
  const painted = async () => {
    const nodes = await Promise.all(
      (await client.call('drawOrder')).nodes.map((id) => client.get(id)),
    );
    return nodes
      .filter((node) => node.type === 'sprite')
      .map((node) => node.name)
      .join(' ');
  };
  const level =
    'sky sun cloud smallCloud mountains hills ' +
    'ground tree ledge hero coin leftCoin rightCoin hat grass health';
  assert.equal(await painted(), level);

  await client.call('step', { ticks: 60 });
  await client.call('set', { node: '/interface/panel', visible: true });
  await client.call('pause');
  await client.call('step', { ticks: 30 });
  assert.equal(await painted(), `${level} panel resumeButton spinner`);
  assertSameRotation((await client.get('/level/coin')).rotation, turn('z', 2));
  assertSameRotation((await client.get('/interface/panel/spinner')).rotation, turn('z', -1.5));
});

async function startRig(t) {
  const rig = await Daemon.start(t, 'camera_rig', ['127.0.0.1:0'], { stopSignal: 'SIGINT' });
  const client = await rig.connect();
  /** Sends input, and waits for the tick that delivers it. */
  const input = async (event, node) => {
    await client.call('input', { event, node });
    const { tick } = await client.call('status');
    await untilStatus(client, (status) => status.tick > tick);
  };
  return { client, input };
}

test('the embedded server turns its asset at 0.025 rad/s', async (t) => {
  const { client } = await startRig(t);
  const { node } = await client.get('/asset');
  await client.subscribe();
  await client.until(() => client.replica.last?.tick >= 30);
  const { transform } = client.replica.nodes.get(node);
  assertClose(Math.atan2(transform[6], transform[8]), 0.025 * client.replica.last.time, 2e-5);
});

test('input steers the camera rig, which stays level and stops short of the pole', async (t) => {
  const { client, input } = await startRig(t);
  await input({ type: 'look', yaw: 0.25, pitch: -0.2 });
  await input({ type: 'look', yaw: 0.25 });
  const { world } = await client.get('/yaw/pitch/camera');
  const direction = [Math.sin(0.5) * Math.cos(0.2), Math.sin(0.2), Math.cos(0.5) * Math.cos(0.2)];
  assertClose(
    originOf(world),
    direction.map((x) => 5 * x),
  );
  assertClose(
    forwardOf(world),
    direction.map((x) => -x),
  );
  assertClose(world[1], 0);
  await input({ type: 'look', pitch: 100 });
  assertSameRotation((await client.get('/yaw/pitch')).rotation, turn('x', 1.5));
});

test('input reaches only processed nodes in its subtree', async (t) => {
  const { client, input } = await startRig(t);
  const look = { type: 'look', yaw: 1 };
  await input({ type: 'jump', yaw: 1 });
  await input(look, '/asset');
  await input(look, '/yaw/pitch');
  await client.call('pause');
  await input(look);
  await client.call('resume');
  await input({ type: 'look', yaw: 0.125 }, '/yaw');
  assertSameRotation((await client.get('/yaw')).rotation, turn('y', 0.125));
});

test('scripts/run serves the solar system, and what it suggests works', async (t) => {
  const env = { ...process.env, SCENED_BIN: binFolder };
  const daemon = await Daemon.start(t, RUN_SCRIPT, ['--listen', '127.0.0.1:0'], { env });
  await daemon.printed(/Ctrl-C/);
  const suggestions = daemon.stdout
    .match(/^ {4}.*scenectl.*$/gm)
    .filter((text) => !/watch/.test(text));
  assert.ok(suggestions.length >= 3);
  for (const suggestion of suggestions) {
    const result = await run('scenectl', suggestion.split('scenectl ').at(-1).split(' '));
    assert.equal(result.code, 0, suggestion + result.stderr);
  }
  assertHas(await (await daemon.connect()).get(EARTH), { name: 'earth', isProcessed: false });
});

test('scripts/run passes on the failure of the daemon', async () => {
  const env = { ...process.env, SCENED_BIN: binFolder };
  const result = await run(RUN_SCRIPT, ['--listen', '127.0.0.1:0', '--clock', 'fast'], { env });
  assert.equal(result.code, 2);
  assert.match(result.stderr, /--clock/);
});
