// Who may read /assets/ and /metrics.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { bearer, scrape } from './support/metrics.mjs';
import { newFolder } from './support/storage.mjs';

const [ADMIN, VIEWER, LOCAL] = ['admin', 'viewer', 'local'].map((it) => `${it}-0123456789abcdef`);

async function start(t, flags = [], { hasTokens = true } = {}) {
  const [assets, tokens] = [newFolder(), path.join(newFolder(), 'tokens')];
  fs.writeFileSync(path.join(assets, 'a.txt'), 'secret');
  fs.writeFileSync(tokens, `${ADMIN} admin\n${VIEWER} viewer\n${LOCAL} admin main\n`);
  return startDaemon(t, ['--assets', assets, ...(hasTokens ? ['--tokens', tokens] : []), ...flags]);
}

/** The statuses of a file, a file that is not there, /metrics and /healthz. */
async function statuses(daemon, options) {
  const paths = ['/assets/a.txt', '/assets/none', '/metrics', '/healthz'];
  const responses = await Promise.all(paths.map((target) => daemon.fetch(target, options)));
  return responses.map(({ status }) => status).join(' ');
}

async function logIn(daemon, token) {
  const client = await daemon.connect();
  return Object.assign(client, { greeting: await client.call('hello', { token }) });
}

test('with --tokens, files need any token and metrics one for every scene', async (t) => {
  const daemon = await start(t, ['--guests', 'player', '--log-level', 'debug']);
  const guest = (await logIn(daemon)).greeting.token;
  for (const [options, expected] of [
    [{}, '401 401 401 200'],
    [{ method: 'HEAD' }, '401 401 401 200'],
    [bearer(`${ADMIN}x`), '401 401 401 200'],
    [{ headers: { Authorization: ADMIN } }, '401 401 401 200'],
    [bearer(ADMIN), '200 404 200 200'],
    [{ headers: { authorization: `bearer  ${VIEWER} ` } }, '200 404 200 200'],
    [bearer(LOCAL), '200 404 403 200'],
    [bearer(guest), '200 404 403 200'],
  ]) {
    assert.equal(await statuses(daemon, options), expected, JSON.stringify(options));
  }
  for (const target of ['/%61ssets/a.txt', '/%6detrics', `/metrics?token=${ADMIN}`]) {
    const { status, headers } = await daemon.fetch(target);
    assert.deepEqual([status, headers['www-authenticate']], [401, 'Bearer']);
  }
  assert.equal((await daemon.fetch('/')).status, 200);
  const { stderr } = await daemon.stop();
  for (const token of [ADMIN, VIEWER, LOCAL, guest]) assert.ok(!stderr.includes(token));
});

test('with --guests alone, files are open, and metrics only if guests are admins', async (t) => {
  const open = (role) => start(t, ['--guests', role], { hasTokens: false });
  assert.equal(await statuses(await open('editor')), '200 404 401 200');
  assert.equal(await statuses(await open('admin')), '200 404 200 200');
});

test('a created token works until it is revoked', async (t) => {
  const daemon = await start(t);
  const admin = await logIn(daemon, ADMIN);
  const { token, client } = await admin.call('createToken', { role: 'viewer' });
  assert.equal(await statuses(daemon, bearer(token)), '200 404 200 200');
  await admin.call('revokeToken', { client });
  assert.equal(await statuses(daemon, bearer(token)), '401 401 401 200');
});

test('metrics do not count nodes that an audience hides from the reader', async (t) => {
  const daemon = await start(t);
  await (await logIn(daemon, ADMIN)).add({ audience: [], children: [{}] });
  for (const [token, count] of Object.entries({ [ADMIN]: 3, [VIEWER]: 1 })) {
    const samples = await scrape(daemon, bearer(token));
    assert.deepEqual([samples.nodes, samples['scene_nodes{scene="main"}']], [count, count]);
  }
});

test('wrong tokens over HTTP and in hello count together, for their address alone', async (t) => {
  const daemon = await start(t, ['--max-failed-logins', 0.01]);
  const stranger = await daemon.connect();
  await stranger.refused({ cmd: 'hello', token: 'wrong' }, 'unauthorized');
  const { status, headers } = await daemon.fetch('/metrics', bearer(ADMIN));
  assert.equal(status, 429);
  assert.ok(headers['retry-after'] > 1);
  // Addresses share a few thousand counts by a salted hash, so one of two may be unlucky.
  const fetchFrom = (localAddress) => daemon.fetch('/metrics', { ...bearer(ADMIN), localAddress });
  const others = await Promise.all(['127.0.0.2', '127.0.0.3'].map(fetchFrom));
  assert.ok(others.some((response) => response.status === 200));
});

test('only a page from --allow-origin is told that it may send a token', async (t) => {
  const daemon = await start(t, ['--allow-origin', 'https://game.example']);
  const ask = (Origin) => daemon.fetch('/assets/a.txt', { method: 'OPTIONS', headers: { Origin } });
  const { status, headers, text } = await ask('https://game.example');
  assert.deepEqual([status, text], [204, '']);
  assert.equal(headers['access-control-allow-origin'], 'https://game.example');
  assert.match(headers['access-control-allow-headers'], /Authorization/);
  assert.equal((await ask('https://other.example')).status, 403);
});
