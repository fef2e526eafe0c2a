// Connections that break TLS, never finish it or use up the descriptors leave the others served.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import path from 'node:path';
import { Duplex } from 'node:stream';
import { test } from 'node:test';
import tls from 'node:tls';

import { Client } from './support/client.mjs';
import { Daemon, startDaemon } from './support/daemon.mjs';
import { breaches, scrape } from './support/metrics.mjs';
import { binFolder, Program } from './support/programs.mjs';
import { connectTls, makeCertificate, secureAccess, startSecure } from './support/tls.mjs';
import { connectRaw } from './support/web.mjs';

/** The first bytes that a real client sends. */
function clientHello() {
  return new Promise((write) => tls.connect({ socket: new Duplex({ read() {}, write }) }));
}

/** A bare connection that has sent `bytes`. Its `ended` settles when the server has closed it. */
async function leaveOpen(t, port, bytes) {
  const socket = await connectRaw(port);
  t.after(() => socket.destroy());
  socket.on('error', () => {}).resume();
  socket.write(bytes);
  return Object.assign(socket, { ended: new Promise((done) => socket.on('close', done)) });
}

/** A TLS socket whose outgoing bytes go through `pass(bytes, raw)`. */
async function connectThrough(t, port, ca, pass) {
  const raw = await connectRaw(port);
  t.after(() => raw.destroy());
  const write = (bytes, _, done) => (pass(bytes, raw), done());
  const socket = new Duplex({ read() {}, write });
  raw.on('data', (bytes) => socket.push(bytes));
  raw.on('error', () => {}).on('close', () => socket.push(null));
  return connectTls(port, { socket, ca });
}

function startWithFewDescriptors(t, flags = []) {
  const command = [path.join(binFolder, 'scened'), '--listen', '127.0.0.1:0', ...flags];
  return Daemon.start(t, '/bin/sh', ['-c', 'ulimit -n 100 && exec "$0" "$@"', ...command]);
}

test('plain text on a TLS port is told so in its own protocol, and never runs', async (t) => {
  const { daemon, secure } = await startSecure(t);
  const plain = await daemon.connect();
  await plain.refused({ cmd: 'add' }, 'parse_error', /only TLS/);
  await plain.untilClosed();
  const { status, text } = await daemon.fetch('/healthz');
  assert.deepEqual([status, text], [400, 'this port speaks only TLS: use https:// or wss://\n']);
  await daemon.printed(/warn TLS with 127.0.0.1 failed: it sent plain text/, 'stderr');
  const { nodes, tls_failures_total: failures } = await scrape(secure);
  assert.deepEqual([nodes, failures], [1, 2]);
});

test('TLS on a plain port fails at once, and the log says why', async (t) => {
  const daemon = await startDaemon(t);
  await assert.rejects(connectTls(daemon.port), /wrong version number|packet length too long/);
  await daemon.printed(/does not speak TLS: it has no --tls-cert/, 'stderr');
});

test('TLS 1.1, and ciphers without forward secrecy, are refused with an alert', async (t) => {
  const { secure } = await startSecure(t, [], makeCertificate({ kind: 'rsa:2048' }));
  const old = { minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'ALL:@SECLEVEL=0' };
  await assert.rejects(secure.connect(old), /alert protocol version/);
  const weak = { maxVersion: 'TLSv1.2', ciphers: 'AES128-GCM-SHA256' };
  await assert.rejects(secure.connect(weak), /alert handshake failure/);
});

test('half-finished handshakes hold no place among the clients', async (t) => {
  const { daemon, secure } = await startSecure(t, ['--max-clients', 1, '--hello-timeout', 600]);
  const hello = await clientHello();
  for (let size = 0; size <= hello.length; size += Math.ceil(hello.length / 50)) {
    await leaveOpen(t, daemon.port, hello.subarray(0, size));
    await leaveOpen(t, daemon.port, hello);
    (await leaveOpen(t, daemon.port, hello)).resetAndDestroy();
  }
  assert.equal((await (await secure.connect()).call('status')).clients, 1);
});

test('a handshake that outlasts --hello-timeout is closed and counted', async (t) => {
  const { daemon, secure } = await startSecure(t, ['--hello-timeout', 1.5]);
  const client = await secure.connect();
  const hello = await clientHello();
  const starts = ['', hello.subarray(0, 3), hello.subarray(0, -1), hello];
  await Promise.all(starts.map(async (bytes) => (await leaveOpen(t, daemon.port, bytes)).ended));
  assert.equal(breaches(await scrape(secure), 'handshake_time'), starts.length);
  await client.call('status');
});

test('a handshake and a request may come a byte at a time, or in one packet', async (t) => {
  const { daemon, certificate } = await startSecure(t);
  let sent = Promise.resolve();
  const trickle = (bytes, raw) => {
    for (const byte of bytes)
      sent = sent.then(() => new Promise((done) => raw.write(Buffer.of(byte), () => setImmediate(done))));
  };
  const held = [];
  const join = (bytes, raw) => {
    held.push(bytes);
    if (held.length === 1) raw.write(bytes);
    if (held.length === 3) raw.write(Buffer.concat(held.slice(1)));
  };
  for (const pass of [trickle, join])
    await new Client(await connectThrough(t, daemon.port, certificate.ca, pass)).call('status');
});

test('a damaged record ends its connection, and does not run', async (t) => {
  const { daemon, secure, certificate } = await startSecure(t);
  let shouldDamage = false;
  const pass = (bytes, raw) =>
    raw.write(bytes.map((byte, at) => (shouldDamage && at === 10 ? byte ^ 1 : byte)));
  const client = new Client(await connectThrough(t, daemon.port, certificate.ca, pass));
  await client.call('status');
  shouldDamage = true;
  await assert.rejects(client.add(), /closed/);
  await daemon.printed(/TLS with .* failed: .*(bad record mac|cipher operation)/, 'stderr');
  assert.equal((await scrape(secure)).nodes, 1);
});

test('a client may update its keys, but not without end', async (t) => {
  const { daemon, secure } = await startSecure(t);
  const client = new Program('/usr/bin/env', ['openssl', 's_client', '-connect', daemon.address]);
  const updateKeys = async () => {
    client.stderr = '';
    client.child.stdin.write('K\n');
    await client.printed(/KEYUPDATE/, 'stderr').catch(() => {}); // Or it has been cut off.
  };
  await updateKeys();
  client.child.stdin.write('{"cmd":"status"}\n');
  await client.printed(/"ok":true/);
  while (!client.hasEnded) await updateKeys();
  await daemon.printed(/too many key updates/, 'stderr');
  await (await secure.connect()).call('status');
});

test('when descriptors run out, unfinished handshakes give way to real clients', async (t) => {
  const { flags, ca } = makeCertificate();
  const daemon = await startWithFewDescriptors(t, [...flags, '--hello-timeout', 600]);
  const secure = secureAccess(t, daemon, ca);
  const early = await secure.connect();
  for (let round = 0; round < 10; round++) {
    for (let i = 0; i < 40; i++) await leaveOpen(t, daemon.port, '');
    await (await secure.connect()).call('status');
  }
  await early.call('status');
  const samples = await scrape(secure);
  assert.ok(breaches(samples, 'handshakes') >= 300);
  assert.equal(breaches(samples, 'descriptors'), 0);
});

test('when clients hold all descriptors, more are told why until some leave', async (t) => {
  const daemon = await startWithFewDescriptors(t);
  const [served, refusals] = [[], []];
  while (refusals.length < 30) {
    const client = await daemon.connect();
    const { ok, error } = await client.request({ cmd: 'status' });
    if (ok) served.push(client);
    else refusals.push(error.message);
  }
  for (const message of refusals) assert.match(message, /ran out of file descriptors .* 100/);
  await Promise.all(served.map((client) => client.call('status')));
  const [last, ...others] = served;
  for (const client of others) client.destroy();
  while ((await last.call('status')).clients > 1);
  assert.equal(breaches(await scrape(daemon), 'descriptors'), 30);
});

test('a stop in the middle of many handshakes is clean', async (t) => {
  const { daemon } = await startSecure(t, [], makeCertificate({ kind: 'rsa:2048' }));
  const hello = await clientHello();
  const sockets = [];
  while (sockets.length < 200) sockets.push(await leaveOpen(t, daemon.port, ''));
  for (const socket of sockets) socket.write(hello);
  await once(sockets[0], 'data');
  await daemon.stop();
});
