// Which scenes exist for a guest.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded, writeTokens } from './support/access.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const namesFor = async (client) => (await client.call('scenes')).scenes;

/** Every way in must give the very error that a scene which never was would give. */
async function assertMissing(guest, scene) {
  for (const cmd of ['use', 'hello']) {
    const { message } = await guest.refused({ cmd, scene: 'nowhere' }, 'not_found');
    assert.equal((await guest.refused({ cmd, scene }, 'not_found')).message, message.replace('nowhere', scene));
  }
  assert.ok(!JSON.stringify(await guest.call('scenes', { detail: true })).includes(scene));
}

for (const role of ['viewer', 'player', 'editor']) {
  test(`a scene does not exist for a guest ${role} unless it was opened`, async (t) => {
    const { daemon, admin } = await startGuarded(t, ['--guests', role]);
    await admin.call('createScene', { scene: 'private' });
    await admin.call('createScene', { scene: 'lobby', guests: true });
    const named = await logIn(daemon);
    for (const guest of [named, await logIn(daemon, named.me.token), await daemon.connect()]) {
      await assertMissing(guest, 'private');
      assert.deepEqual(await namesFor(guest), ['main', 'lobby']);
      await guest.call('use', { scene: 'lobby' });
    }
    assert.deepEqual(await namesFor(await logIn(daemon, 'viewer-token')), ['main', 'private', 'lobby']);
    const { details } = await admin.call('scenes', { detail: true });
    assert.deepEqual(details.map(({ guests }) => guests), [true, false, true]);
  });
}

test('a connection that turns from a token to a guest leaves the closed scene', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'viewer']);
  await admin.call('createScene', { scene: 'private' });
  const member = await logIn(daemon, 'viewer-token', { scene: 'private' });
  const { token } = (await logIn(daemon)).me;
  await member.refused({ cmd: 'hello', token, scene: 'private' }, 'not_found');
  assert.equal((await member.call('hello', { token })).scene, 'main');
});

test('closing a scene puts its guests out, as if it were dropped', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'player']);
  await admin.call('createScene', { scene: 'match' });
  await admin.call('setScene', { scene: 'match', guests: true });
  const guest = await logIn(daemon, undefined, { scene: 'match' });
  const member = await logIn(daemon, 'player-token', { scene: 'match' });
  await guest.subscribe();
  await member.refused({ cmd: 'setScene', scene: 'match', guests: false }, 'forbidden');
  await admin.call('setScene', { scene: 'match' });
  await guest.get(1);

  await admin.call('setScene', { scene: 'match', guests: false });
  await guest.refused({ cmd: 'tree' }, 'not_found');
  assert.deepEqual(guest.events, [{ event: 'sceneDropped', scene: 'match' }]);
  await assertMissing(guest, 'match');
  await member.get(1);
  await admin.refused({ cmd: 'setScene', scene: 'main', guests: false }, 'invalid_argument', /main/);
  await admin.refused({ cmd: 'setScene', scene: 'nowhere', guests: true }, 'not_found');
});

test('guests who are admins have every scene', async (t) => {
  const { daemon } = await startGuarded(t, ['--guests', 'admin']);
  const guest = await logIn(daemon);
  await guest.call('createScene', { scene: 'own' });
  await guest.call('use', { scene: 'own' });
});

test('whether a scene is open outlasts a restart', async (t) => {
  const [data, flags] = [newFolder(), ['--tokens', writeTokens(), '--guests', 'viewer']];
  const { daemon, client: admin } = await startStored(t, data, flags);
  await admin.call('hello', { token: 'admin-token' });
  for (const [scene, guests] of [['open', true], ['shut', true], ['later', false], ['never', false]]) {
    await admin.call('createScene', { scene, guests });
  }
  await admin.call('setScene', { scene: 'shut', guests: false });
  await admin.call('setScene', { scene: 'later', guests: true });
  await daemon.stop();
  assert.deepEqual(await namesFor((await startStored(t, data, flags)).client), ['main', 'open', 'later']);
});
