// What createToken, revokeToken and kick refuse, and what a store gives back of their work.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded, untilDismissed, writeTokens } from './support/access.mjs';
import { newFolder, startStored } from './support/storage.mjs';

test('revokeToken takes a token or a client, and not both', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const { token, client } = await admin.call('createToken', { role: 'viewer' });
  await admin.refused({ cmd: 'revokeToken' }, 'invalid_argument', /either/);
  await admin.refused({ cmd: 'revokeToken', token, client }, 'invalid_argument', /either/);
  assert.equal((await logIn(daemon, token)).id, client);
});

test('a client that is being sent away cannot be kicked again', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const viewer = await logIn(daemon, 'viewer-token');
  await admin.call('kick', { client: viewer.id, message: 'first' });
  await admin.refused({ cmd: 'kick', client: viewer.id, message: 'second' }, 'not_found');
  assert.equal((await untilDismissed(viewer)).message, 'first');
});

test('created tokens keep their roles and scenes after a clean stop', async (t) => {
  const [data, flags] = [newFolder(), ['--tokens', writeTokens(), '--guests', 'viewer']];
  let { daemon } = await startStored(t, data, flags);
  const admin = await logIn(daemon, 'admin-token');
  for (const scene of ['a', 'b']) await admin.call('createScene', { scene });
  const everywhere = await admin.call('createToken', { role: 'editor' });
  const confined = await admin.call('createToken', { role: 'player', scenes: ['main', 'b'] });
  const guest = await logIn(daemon);
  await admin.call('revokeToken', { client: guest.id });
  await daemon.stop();

  ({ daemon } = await startStored(t, data, flags));
  const rightsOf = async ({ token }) => {
    const client = await logIn(daemon, token);
    return [client.me.role, ...(await client.call('scenes')).scenes];
  };
  assert.deepEqual(await rightsOf(everywhere), ['editor', 'main', 'a', 'b']);
  assert.deepEqual(await rightsOf(confined), ['player', 'main', 'b']);
  await (await daemon.connect()).refused({ cmd: 'hello', token: guest.me.token }, 'unauthorized');
});
