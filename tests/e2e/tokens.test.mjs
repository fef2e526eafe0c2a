// Tokens from the file and from commands, guests, and the ways in which a connection is ended.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, startGuarded, untilDismissed, writeTokens } from './support/access.mjs';
import { startDaemon } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const isRefused = async (daemon, token) =>
  (await daemon.connect()).refused({ cmd: 'hello', token }, 'unauthorized');

test('a tokens file may have comments, blank lines, CRLF, tabs and a byte-order mark', async (t) => {
  const file = writeTokens(
    '\uFEFF# Staff\r\n\r\n  a#1\tadmin  # the boss\r\n\t\r\nclé player main , salle à manger\rb viewer',
  );
  const daemon = await startDaemon(t, ['--tokens', file]);
  const admin = await logIn(daemon, 'a#1');
  for (const scene of ['salle à manger', 'other']) await admin.call('createScene', { scene });
  const player = await logIn(daemon, 'clé');
  assert.equal(player.me.role, 'player');
  assert.deepEqual((await player.call('scenes')).scenes, ['main', 'salle à manger']);
  assert.equal((await logIn(daemon, 'b')).me.role, 'viewer');
  for (const token of ['a', 'a#1 ', '#', '', 'B']) await isRefused(daemon, token);
});

test('a malformed file stops the start, names its line, and shows no token', async () => {
  const cases = [
    ['ok admin\n\ns3cret\n', /line 3: .*role/],
    ['admin s3cret\n', /line 1: .*role/],
    ['s3cret admin\r\ns3cret viewer\r\n', /line 2: line 1 has the same token/],
    ['s3cret player a,,b\n', /line 1: .*empty name/],
    ['s3cret player [a,b]\n', /line 1: .*brackets/],
    [`${'s3cret'.repeat(200)} admin\n`, /line 1: .*1024 bytes/],
    [Buffer.from('s3cret\xe9 admin\n', 'latin1'), /line 1: .*UTF-8/],
    ['s3cret\u00a0admin\n', /line 1: .*no-break space/],
    ['\x1b[32ms3cret\x1b[0m admin\n', /line 1: .*colour codes/],
    [Buffer.from('s3cret admin\n', 'utf16le'), /UTF-16/],
  ];
  const files = [...cases.map(([text, cause]) => [writeTokens(text), cause]), [path.join(newFolder(), 'none'), /No such file/]];
  for (const [file, cause] of files) {
    const { code, stdout, stderr } = await run('scened', ['--listen', '127.0.0.1:0', '--tokens', file]);
    assert.ok(code > 0 && stdout === '');
    assert.match(stderr, /^scened: --tokens .*\n$/);
    assert.match(stderr, cause);
    assert.doesNotMatch(stderr, /s3cret/);
  }
});

test('SIGHUP reloads the file, and a bad one leaves the old tokens in force', async (t) => {
  const file = writeTokens('stays editor\ngoes editor\nchanges editor\n');
  const daemon = await startDaemon(t, ['--tokens', file, '--log-level', 'debug']);
  const [stays, goes, changes] = await Promise.all(['stays', 'goes', 'changes'].map((token) => logIn(daemon, token)));
  const reload = (text, logged) => {
    fs.writeFileSync(file, text);
    daemon.child.kill('SIGHUP');
    return daemon.printed(logged, 'stderr');
  };
  await reload('newcomer admin\noops\n', /line 2.*stay in force/);
  await isRefused(daemon, 'newcomer');
  await goes.call('status');

  await reload('newcomer admin\nchanges viewer\nstays editor\nfourth viewer', /read 4 tokens/);
  assert.equal((await untilDismissed(goes)).reason, 'revoked');
  assert.equal((await untilDismissed(changes)).reason, 'changed');
  await isRefused(daemon, 'goes');
  await stays.add({});
  const { client, role } = (await logIn(daemon, 'changes')).me;
  assert.deepEqual([client, role], [changes.id, 'viewer']);
  await logIn(daemon, 'newcomer');
  assert.doesNotMatch((await daemon.stop()).stderr, /newcomer|goes|fourth/);
});

test('a client id belongs to its token, whose connections count as one client', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  await admin.subscribe({ events: ['joined', 'disconnected'] });
  const [one, two] = [await logIn(daemon, 'player-token'), await logIn(daemon, 'player-token')];
  assert.equal(one.id, two.id);
  assert.notEqual(one.id, admin.id);
  one.halfClose();
  await one.untilClosed();
  assert.deepEqual((await admin.call('clients')).clients.map(({ client }) => client), [admin.id, two.id]);
  two.halfClose();
  await two.untilClosed();
  assert.deepEqual((await admin.takeEvents()).map(({ event }) => event), ['joined', 'disconnected']);
});

test('hello with another token makes another client, and a refused one changes nothing', async (t) => {
  const { admin: client } = await startGuarded(t);
  await client.call('lock', { node: 1 });
  await client.refused({ cmd: 'hello', token: 'wrong' }, 'unauthorized');
  await client.refused({ cmd: 'hello', token: 'viewer-token', scene: 'none' }, 'not_found');
  assert.equal((await client.call('hello', { name: 'still' })).role, 'admin');
  assert.equal((await client.call('locks')).locks.length, 1);
  assert.equal((await client.call('hello', { token: 'editor-token' })).role, 'editor');
  assert.deepEqual((await client.call('locks')).locks, []);
});

test('a created token has its role and scenes, and reveals no other scene', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  for (const scene of ['a', 'b']) await admin.call('createScene', { scene });
  const { token, client } = await admin.call('createToken', { role: 'player', scenes: ['later', 'a'] });
  const player = await logIn(daemon, token);
  assert.deepEqual([player.id, player.me.role, player.me.scene], [client, 'player', null]);
  for (const cmd of ['status', 'tree', 'subscribe']) await player.refused({ cmd }, 'forbidden', /"use"/);
  assert.deepEqual((await player.call('scenes')).scenes, ['a']);
  for (const scene of ['b', 'none', 'main']) await player.refused({ cmd: 'use', scene }, 'forbidden');
  await player.refused({ cmd: 'use', scene: 'later' }, 'not_found');
  await player.call('use', { scene: 'a' });
  assert.equal((await player.call('status')).scene, 'a');
  assert.equal((await logIn(daemon, token, { scene: 'a' })).me.scene, 'a');
  for (const fields of [{ role: 'none' }, { role: 'admin', expiresIn: 0 }, {}]) {
    await admin.refused({ cmd: 'createToken', ...fields }, 'invalid_argument');
  }
});

test('an admin of some scenes cannot reach beyond them', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const wide = await admin.call('createToken', { role: 'viewer' });
  const local = await logIn(daemon, (await admin.call('createToken', { role: 'admin', scenes: ['a'] })).token);
  await local.call('createScene', { scene: 'a' });
  await local.call('createToken', { role: 'admin', scenes: ['a'] });
  for (const request of [
    { cmd: 'createScene', scene: 'b' },
    { cmd: 'dropScene', scene: 'main' },
    { cmd: 'createToken', role: 'viewer' },
    { cmd: 'createToken', role: 'viewer', scenes: ['a', 'main'] },
    { cmd: 'revokeToken', client: wide.client },
    { cmd: 'backup' },
  ]) {
    await local.refused(request, 'forbidden');
  }
  await local.refused({ cmd: 'kick', client: admin.id }, 'not_found');
});

test('a token that is revoked or expires ends its connections', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const create = (fields) => admin.call('createToken', { role: 'editor', ...fields });
  const [byToken, byId, brief] = [await create(), await create(), await create({ expiresIn: 1.5 })];
  const clients = await Promise.all([byToken, byToken, byId, brief].map(({ token }) => logIn(daemon, token)));
  await clients[0].call('lock', { node: 1 });
  await admin.call('revokeToken', { token: byToken.token });
  await admin.call('revokeToken', { client: byId.client });
  const reasons = (await Promise.all(clients.map(untilDismissed))).map(({ reason }) => reason);
  assert.deepEqual(reasons, ['revoked', 'revoked', 'revoked', 'expired']);
  for (const { token } of [byToken, byId, brief]) await isRefused(daemon, token);
  await admin.add({});
  await admin.refused({ cmd: 'revokeToken', token: byToken.token }, 'not_found');
  await admin.refused({ cmd: 'revokeToken', token: 'viewer-token' }, 'conflict', /SIGHUP/);
});

test('kick says why, stops the commands that wait, and leaves the token valid', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const player = await logIn(daemon, 'player-token');
  assert.equal((await admin.call('kick', { client: player.id, message: 'Be "nice"' })).connections, 1);
  assert.deepEqual(await untilDismissed(player), { event: 'closing', reason: 'kicked', message: 'Be "nice"' });
  await admin.refused({ cmd: 'kick', client: player.id }, 'not_found');
  await logIn(daemon, 'player-token');
  admin.write(`{"cmd":"kick","client":${admin.id}}\n{"cmd":"add"}\n`);
  await admin.untilClosed();
  assert.equal((await (await logIn(daemon, 'viewer-token')).call('status')).nodes, 1);
});

test('a guest has its role at once, and a token to come back with', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'player']);
  const silent = await daemon.connect();
  await silent.refused({ cmd: 'add' }, 'forbidden');
  const [guest, other] = [await logIn(daemon), await logIn(daemon)];
  assert.equal(guest.me.role, 'player');
  assert.equal((await logIn(daemon, guest.me.token)).id, guest.id);
  await isRefused(daemon, guest.me.token.replace(`-${guest.id}-`, `-${admin.id}-`));
  await isRefused(daemon, guest.me.token.replace(`-${guest.id}-`, `-0${guest.id}-`));
  await isRefused(daemon, guest.me.token.slice(0, -1));
  await admin.call('revokeToken', { client: guest.id });
  assert.equal((await untilDismissed(guest)).reason, 'revoked');
  await isRefused(daemon, guest.me.token);
  assert.equal((await logIn(daemon, other.me.token)).id, other.id);
});

test('with --data, ids, tokens, guests and revocations outlast a crash', async (t) => {
  const data = newFolder();
  const file = writeTokens('boss admin\nfriend viewer\n');
  const flags = ['--tokens', file, '--guests', 'viewer'];
  let { daemon } = await startStored(t, data, flags);
  const admin = await logIn(daemon, 'boss');
  const [friend, guest, banned] = [await logIn(daemon, 'friend'), await logIn(daemon), await logIn(daemon)];
  const kept = await admin.call('createToken', { role: 'player', scenes: ['é"'], expiresIn: 3600 });
  const revoked = await admin.call('createToken', { role: 'admin' });
  await admin.call('createScene', { scene: 'é"' });
  for (const client of [revoked.client, banned.id]) await admin.call('revokeToken', { client });
  await daemon.crash();
  for (const name of fs.readdirSync(data)) {
    assert.ok(!fs.readFileSync(path.join(data, name)).includes(kept.token));
  }

  fs.writeFileSync(file, 'first viewer\nfriend viewer\nboss admin\n');
  ({ daemon } = await startStored(t, data, flags));
  const ids = { boss: admin.id, friend: friend.id, [guest.me.token]: guest.id, [kept.token]: kept.client };
  for (const [token, id] of Object.entries(ids)) assert.equal((await logIn(daemon, token)).id, id);
  assert.deepEqual((await (await logIn(daemon, kept.token)).call('scenes')).scenes, ['é"']);
  for (const token of [revoked.token, banned.me.token]) await isRefused(daemon, token);
  assert.ok((await logIn(daemon, 'first')).id > revoked.client);
});

test('without tokens or guests, the daemon refuses an address beyond loopback', async (t) => {
  for (const address of ['0.0.0.0:0', '[::]:0']) {
    const { code, stderr } = await run('scened', ['--listen', address]);
    assert.equal(code, 2);
    assert.match(stderr, /^scened: .*not loopback.*--tokens.*--guests.*--no-auth.*\n$/);
  }
  assert.match((await run('scened', ['--no-auth', '--guests', 'viewer'])).stderr, /cannot come with/);
  const client = await logIn(await startDaemon(t, ['--no-auth']), 'ignored');
  assert.equal(client.me.role, 'admin');
  await client.refused({ cmd: 'createToken', role: 'viewer' }, 'conflict');
});

test("the server's own files stay out of reach when they lie among the assets", async (t) => {
  const file = writeTokens('boss admin\n');
  const folder = path.dirname(file);
  fs.copyFileSync(file, `${file}.bak`);
  fs.symlinkSync(file, path.join(folder, 'link.png'));
  fs.writeFileSync(path.join(folder, 'tokens.png'), 'an image');
  const { daemon } = await startStored(t, folder, ['--assets', folder, '--tokens', file]);
  const admin = await logIn(daemon, 'boss');
  await admin.call('backup', { name: 'b' });
  const fetch = (name) => daemon.fetch(`/assets/${name}`, { headers: { Authorization: 'Bearer boss' } });
  for (const name of ['tokens.txt', 'tokens.txt.bak', 'link.png', 'scened.db', 'scened.db-wal', 'backups/b.db']) {
    assert.equal((await fetch(name)).status, 403, name);
    await admin.refused({ cmd: 'load', file: name }, 'forbidden', /own files/);
  }
  assert.equal((await fetch('tokens.png')).status, 200);
  assert.deepEqual((await admin.call('assets')).files.map((it) => it.file), ['tokens.png']);
});

test('so does the TLS key', async (t) => {
  const folder = newFolder();
  const [key, cert] = ['key.pem', 'cert.pem'].map((name) => path.join(folder, name));
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost'.split(' ');
  await run('/usr/bin/openssl', [...request, '-keyout', key, '-out', cert]);
  const daemon = await startDaemon(t, ['--assets', folder, '--tls-cert', cert, '--tls-key', key]);
  const server = ['--server', `tls://localhost:${daemon.port}`, '--ca-file', cert];
  const { stdout, stderr } = await run('scenectl', [...server, 'load', 'file=key.pem']);
  assert.match(stdout + stderr, /own files/);
});
