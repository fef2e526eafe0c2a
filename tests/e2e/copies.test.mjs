// Copies of scenes, and who may reach the temporary ones.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, writeTokens } from './support/access.mjs';
import { startDaemon, startScene } from './support/daemon.mjs';
import { times } from './support/scenes.mjs';
import { attach, script, scriptFolder } from './support/scripts.mjs';
import { newFolder, portrait, startStored } from './support/storage.mjs';

const TOKENS = `admin admin
one editor level
two editor level
watcher viewer level
stranger editor play
`;

const COUNTER = script(`
  function M.onReady(node)
    node:setProp("readies", (node:getProp("readies") or 0) + 1)
    node.state.ticks = 0
  end
  function M.onPhysicsProcess(node)
    node.state.ticks = node.state.ticks + 1
    node:setProp("ticks", node.state.ticks)
  end`);

const names = async (client) => (await client.call('scenes')).scenes;
const play = (client, fields) => client.call('createScene', { scene: 'play', from: 'level', temporary: true, ...fields });

async function startStudio(t, flags = []) {
  const daemon = await startDaemon(t, ['--tokens', writeTokens(TOKENS), ...flags]);
  const admin = await logIn(daemon, 'admin');
  await admin.call('createScene', { scene: 'level' });
  await admin.call('use', { scene: 'level' });
  return { daemon, admin, editor: await logIn(daemon, 'one', { scene: 'level' }) };
}

for (const threads of ['1', '4']) {
  test(`a copy is exact, and runs on as its original does, with ${threads} threads`, async (t) => {
    const { daemon, client } = await startScene(t, ['--scripts', scriptFolder({ counter: COUNTER }), '--threads', threads]);
    await client.call('remove', { node: await client.add({}) });
    const shear = [1, 0, 0, 0, 0.5, 1, 0, 0, 0, 0, 1, 0, 1, 2, 3, 1];
    const camera = await client.add({ type: 'camera', euler: [0.1, 7, 0], children: [{ matrix: shear, audience: [9] }] });
    await client.call('setCamera', { node: camera });
    await client.call('detach', { node: await client.add({ name: 'template', children: [{ groups: ['a'] }] }) });
    await client.call('set', { node: 1, name: 'top', props: { sky: 'blue' } });
    await client.add({ behaviors: { body: { shape: { sphere: 1 } } } });
    const counter = await attach(client, 'counter');
    await client.add({ children: times(3000, (i) => ({ name: `n${i}` })) });
    await client.call('step', { ticks: 5 });

    await client.call('createScene', { scene: 'copy', from: 'main' });
    const other = await logIn(daemon, undefined, { scene: 'copy' });
    assert.deepEqual(await portrait(other), await portrait(client));
    for (const each of [client, other]) await each.call('step', { ticks: 5 });
    assert.deepEqual(await portrait(other), await portrait(client));
    assert.deepEqual((await other.get(counter)).props, { readies: 1, ticks: 10 });
    assert.equal(await other.add({}), await client.add({}));

    await other.call('remove', { node: camera });
    assert.equal((await client.get(camera)).type, 'camera');
  });
}

test('a new scene starts paused or running as it is told', async (t) => {
  const { client } = await startScene(t);
  await client.call('createScene', { scene: 'level', paused: true });
  await client.call('createScene', { scene: 'same', from: 'level' });
  await play(client, { paused: false });
  await client.call('createScene', { scene: 'still', from: 'main', paused: true });
  const { details } = await client.call('scenes', { detail: true });
  assert.deepEqual(details.map(({ paused }) => paused), [false, true, true, false, true]);
});

test('a copy is stored, unless it is temporary', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  await first.client.add({ name: 'door' });
  await first.client.call('createScene', { scene: 'level', from: 'main' });
  await play(first.client);
  const { sceneSerial } = await first.client.call('use', { scene: 'play' });
  await first.client.add({});
  await first.daemon.crash();

  const { client } = await startStored(t, data);
  assert.deepEqual(await names(client), ['main', 'level']);
  await play(client);
  assert.notEqual((await client.call('use', { scene: 'play' })).sceneSerial, sceneSerial);
  assert.equal((await client.get(2)).name, 'door');
});

test('a temporary copy is open to those who have its original, and to nobody else', async (t) => {
  const { daemon, admin, editor } = await startStudio(t);
  const secret = await admin.add({ audience: [] });
  await play(editor);
  await editor.call('createScene', { scene: 'again', from: 'play', temporary: true });
  const { details } = await editor.call('scenes', { detail: true });
  assert.deepEqual(details.map(({ scene, temporary, from }) => [scene, temporary, from]), [
    ['level', undefined, undefined],
    ['play', true, 'level'],
    ['again', true, 'level'],
  ]);

  const watcher = await logIn(daemon, 'watcher', { scene: 'play' });
  await watcher.refused({ cmd: 'get', node: secret }, 'not_found');
  await watcher.refused({ cmd: 'dropScene', scene: 'play' }, 'forbidden');

  const stranger = await logIn(daemon, 'stranger');
  assert.deepEqual(await names(stranger), []);
  for (const cmd of ['use', 'dropScene']) {
    await stranger.refused({ cmd, scene: 'play' }, 'not_found');
    await stranger.refused({ cmd, scene: 'again' }, 'forbidden');
  }
  await stranger.refused({ cmd: 'createScene', scene: 'x', from: 'level', temporary: true }, 'forbidden');
  await stranger.refused({ cmd: 'createScene', scene: 'x', from: 'play', temporary: true }, 'not_found');

  const colleague = await logIn(daemon, 'two', { scene: 'again' });
  await colleague.refused({ cmd: 'dropScene', scene: 'level' }, 'forbidden');
  await colleague.refused({ cmd: 'createScene', scene: 'level', temporary: true }, 'forbidden');
  await colleague.refused({ cmd: 'createScene', scene: 'x', from: 'level' }, 'forbidden');
  await colleague.call('dropScene', { scene: 'play' });
  assert.deepEqual(await names(editor), ['level', 'again']);
});

test('guests reach a temporary copy only while they may enter its original', async (t) => {
  const { daemon, admin, editor } = await startStudio(t, ['--guests', 'viewer']);
  const guest = await logIn(daemon);
  await play(editor, { guests: true });
  await play(editor, { scene: 'private' });
  assert.deepEqual(await names(guest), ['main']);
  await admin.call('setScene', { scene: 'level', guests: true });
  assert.deepEqual(await names(guest), ['main', 'level', 'play']);
  await guest.call('use', { scene: 'play' });
  await admin.call('setScene', { scene: 'level', guests: false });
  await guest.until(() => guest.events.length > 0);
  assert.deepEqual(guest.events, [{ event: 'sceneDropped', scene: 'play' }]);

  await admin.call('dropScene', { scene: 'level' });
  await admin.call('createScene', { scene: 'level' });
  await admin.call('setScene', { scene: 'level', guests: true });
  assert.deepEqual(await names(guest), ['main', 'level']);
});

test('a guest who is an editor can play the scene that it edits', async (t) => {
  const guest = await logIn(await startDaemon(t, ['--guests', 'editor']));
  await play(guest, { from: 'main' });
  await guest.call('use', { scene: 'play' });
  await guest.call('dropScene', { scene: 'play' });
});

test('a copy that is refused leaves nothing behind', async (t) => {
  const { client } = await startScene(t, ['--max-scenes', '35']);
  const copy = { cmd: 'createScene', scene: 'x', from: 'main', temporary: true };
  await client.refused({ ...copy, from: 'none' }, 'not_found');
  await client.refused({ ...copy, scene: 'main' }, 'conflict');
  await client.refused({ ...copy, document: {} }, 'invalid_argument', /only one of/);
  for (let i = 0; i < 32; i++) await play(client, { scene: `play ${i}`, from: i ? 'play 0' : 'main' });
  await client.refused(copy, 'limit', /32 temporary copies/);
  await client.call('createScene', { scene: 'level' });
  await play(client);
  await client.refused({ ...copy, from: 'level' }, 'limit', /--max-scenes/);
  assert.equal((await names(client)).length, 35);
});
