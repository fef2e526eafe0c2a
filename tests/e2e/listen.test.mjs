// listen: chosen signals from all of a backend's scenes, on one connection.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { startRelay } from './support/relay.mjs';
import { attach, script, scriptFolder } from './support/scripts.mjs';
import { next, open } from './support/web_client.mjs';

const match = script(`
  function M.onEnterScene() scene.emit("began", nil, {}) end
  function M.onPhysicsProcess() scene.emit("result", scene.getTick(), {}) end
  function M.onClientLeft() scene.emit("result", "left", {}) end`);

const start = (t, flags = []) => startGuarded(t, ['--scripts', scriptFolder({ match }), ...flags]);

async function enterNew(daemon, admin, scene) {
  await admin.call('createScene', { scene });
  return logIn(daemon, 'admin-token', { scene });
}

for (const threads of [1, 4]) {
  test(`with ${threads} threads, later scenes are heard in order up to their drop`, async (t) => {
    const { daemon, admin } = await start(t, ['--threads', threads]);
    const backend = await logIn(daemon, 'editor-token');
    await backend.call('listen', { signals: ['result'] });
    const scenes = ['a', 'b', 'c', 'd'];
    const play = async (scene) => {
      const host = await enterNew(daemon, admin, scene);
      await host.subscribe();
      await attach(host, 'match');
      await host.call('step', { ticks: 200 });
      assert.deepEqual(await host.takeEvents(), []);
      await host.call('dropScene', { scene });
    };
    const wander = async () => {
      await admin.call('createScene', { scene: 'office' });
      for (let i = 0; i < 20; i++) await backend.call('use', { scene: i % 2 ? 'main' : 'office' });
    };
    await Promise.all([...scenes.map(play), wander()]);
    await backend.until(() => backend.events.length === 4 * 201);
    for (const scene of scenes) {
      const heard = backend.events.filter((event) => event.scene === scene);
      assert.deepEqual(heard.at(-1), { event: 'sceneSignal', name: 'result', data: 'left', from: null, scene });
      assert.deepEqual(heard.slice(0, -1).map(({ data }) => data - heard[0].data), [...Array(200).keys()]);
    }
  });
}

test("a backend hears only its token's scenes, and never a player's own word", async (t) => {
  const { daemon, admin } = await start(t);
  const { token } = await admin.call('createToken', { role: 'editor', scenes: ['ours', 'trial'] });
  const backend = await logIn(daemon, token);
  await backend.call('listen', { signals: ['result', 'began'] });
  const [ours, theirs] = [await enterNew(daemon, admin, 'ours'), await enterNew(daemon, admin, 'theirs')];
  for (const host of [ours, theirs]) await attach(host, 'match');
  await (await logIn(daemon, 'player-token', { scene: 'ours' })).call('emit', { name: 'result', data: 'forged' });
  await ours.refused({ cmd: 'emit', name: 'result', to: 99 }, 'not_found');
  await ours.call('emit', { name: 'result' });
  await admin.call('createScene', { scene: 'trial', from: 'theirs', temporary: true });
  await admin.call('createScene', { scene: 'play', from: 'ours', temporary: true });
  await backend.call('listen', { signals: [] });
  await ours.call('emit', { name: 'result' });
  await backend.call('scenes');
  assert.deepEqual(
    backend.events.map(({ name, scene, copyOf, from }) => [name, scene, copyOf, from]),
    [['began', 'ours', undefined, null], ['result', 'ours', undefined, ours.id], ['began', 'play', 'ours', null]],
  );
});

test('it ends when the connection becomes another client, and a refusal leaves it as it was', async (t) => {
  const { daemon, admin } = await start(t);
  const backend = await logIn(daemon, 'editor-token');
  await backend.call('listen', { signals: ['result'] });
  await backend.refused({ cmd: 'listen', signals: Array(65).fill('a') }, 'limit', /64/);
  await backend.refused({ cmd: 'listen', signals: ['a'.repeat(2000)] }, 'limit', /--max-name/);
  await admin.call('emit', { name: 'result', data: 1 });
  await backend.call('hello', { token: 'player-token' });
  await admin.call('emit', { name: 'result', data: 2 });
  assert.deepEqual((await backend.takeEvents()).map(({ data }) => data), [1]);
});

test('a backend that does not read is cut off', async (t) => {
  const { daemon, admin } = await start(t);
  const backend = await logIn(daemon, 'editor-token');
  await backend.call('listen', { signals: ['result'] });
  backend.stopReading();
  for (let i = 0; i < 40; i++) await admin.call('emit', { name: 'result', data: 'x'.repeat(1e6), to: [] });
  await daemon.printed(/was cut off: .*more than 16 MiB/, 'stderr');
});

test('the TypeScript client listens again after a reconnection', async (t) => {
  const { daemon, admin } = await start(t);
  const relay = await startRelay(t, daemon.port);
  const backend = await open(t, `ws://${relay.address}`, { token: 'editor-token', reconnect: { minDelay: 0.01 } });
  await backend.listen({ signals: ['result'] });
  relay.cut();
  await next(backend, 'state', ({ state }) => state === 'open');
  await backend.status();
  const heard = next(backend, 'event');
  await admin.call('emit', { name: 'result', data: 7, to: [] });
  assert.deepEqual(await heard, { event: 'sceneSignal', name: 'result', data: 7, from: admin.id, scene: 'main' });
});
