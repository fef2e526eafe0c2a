// How scenectl and the TypeScript client log in, choose a scene, and check whom they talk to.
import assert from 'node:assert/strict';
import crypto from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startGuarded, writeTokens } from './support/access.mjs';
import { startDaemon } from './support/daemon.mjs';
import { serveFolder } from './support/folder.mjs';
import { Program, run } from './support/programs.mjs';
import { newFolder } from './support/storage.mjs';
import { makeCertificate } from './support/tls.mjs';
import { connect, failure, next, open } from './support/web_client.mjs';

const scenectl = (server, words, env) =>
  run('scenectl', ['--server', server, ...words], { env: { ...process.env, ...env } });

async function assertEnds(running, code, pattern) {
  const result = await running;
  assert.equal(result.code, code, result.stderr);
  assert.match(code ? result.stderr : result.stdout, pattern);
}

test('scenectl takes a token from a flag, the environment or a file', async (t) => {
  const { address } = (await startGuarded(t)).daemon;
  const hello = (flags, env) => scenectl(address, [...flags, 'hello'], env);
  const env = { SCENED_TOKEN: 'viewer-token' };
  await assertEnds(hello([], env), 0, /role: viewer/);
  await assertEnds(hello(['--token', 'player-token'], env), 0, /role: player/);
  for (const text of ['editor-token', '\ufeff# mine\r\n\r\n editor-token editor\r\nb admin\r\n']) {
    await assertEnds(hello(['--token-file', writeTokens(text)], env), 0, /role: editor/);
  }

  await assertEnds(hello([], { SCENED_TOKEN: '' }), 1, /unauthorized.*SCENED_TOKEN/);
  await assertEnds(hello(['--token', 'secret']), 1, /^(?!.*secret).*unauthorized.*unknown/);
  await assertEnds(scenectl(address, ['add'], env), 1, /forbidden/);
  const faults = [
    [writeTokens('# none\n'), /holds no token/],
    [writeTokens(Buffer.from('editor-token', 'utf16le')), /UTF-16/],
    [writeTokens('x'.repeat(70_000)), /64 KiB/],
    [newFolder(), /directory/],
    [path.join(newFolder(), 'missing'), /No such file/],
  ];
  for (const [file, pattern] of faults) await assertEnds(hello(['--token-file', file]), 2, pattern);
});

test('scenectl works in the scene that it is given, until that is dropped', async (t) => {
  const { address } = await startDaemon(t);
  const scene = 'match "é"';
  await assertEnds(scenectl(address, ['createScene', scene]), 0, /ok/);
  await assertEnds(scenectl(address, ['--scene', scene, 'add', 'audience=7']), 0, /node: 2/);
  await assertEnds(scenectl(address, ['get', '2'], { SCENED_SCENE: scene }), 0, /audience: \[7\]/);
  await assertEnds(scenectl(address, ['get', '2']), 1, /not_found/);
  await assertEnds(scenectl(address, ['--scene', 'moon', 'tree']), 1, /not_found.*"moon"/);
  await assertEnds(scenectl(address, ['use', scene]), 2, /--scene/);
  await assertEnds(scenectl(address, ['--reconnect', 'tree']), 2, /only for watch/);

  const waiting = [['watch'], ['--hold', 'lock', '2']].map(
    (words) => new Program('scenectl', ['--server', address, '--scene', scene, ...words]),
  );
  await Promise.all(waiting.map((program) => program.printed(/\n/)));
  await assertEnds(scenectl(address, ['dropScene', scene]), 0, /ok/);
  for (const program of waiting) await assertEnds(program.ended(), 1, /was dropped/);
});

test('both clients take only a certificate that is trusted and names the host', async (t) => {
  const authority = makeCertificate({ name: 'authority' });
  const serve = async (hosts) => {
    const { flags } = makeCertificate({ name: 'localhost', hosts, issuer: authority });
    return (await startDaemon(t, flags)).port;
  };
  const [byName, byAddress] = [await serve('DNS:localhost'), await serve('IP:127.0.0.1')];
  const elsewhere = await serve('DNS:scene.example');
  const stranger = makeCertificate({ name: 'stranger' });
  const cases = [
    [`localhost:${byName}`, authority],
    [`127.0.0.1:${byAddress}`, authority],
    [`127.0.0.1:${byName}`, authority, /IP address mismatch|does not match/],
    [`localhost:${elsewhere}`, authority, /hostname mismatch|does not match/],
    [`localhost:${byName}`, stranger, /unable to (get local|verify)/],
    [`localhost:${byName}`, undefined, /unable to (get local|verify)/],
  ];
  for (const [address, trusted, problem] of cases) {
    const flags = trusted ? ['--ca-file', trusted.cert] : [];
    const asked = scenectl(`tls://${address}`, [...flags, 'status']);
    await assertEnds(asked, problem ? 3 : 0, problem ?? /tick: 0/);
    for (const scheme of ['tls', 'wss']) {
      const opening = open(t, `${scheme}://${address}`, { ca: trusted?.ca });
      if (problem) await assert.rejects(opening, failure('disconnected', problem));
      else assert.equal((await opening).assetUrl('a'), `https://${address}/assets/a`);
    }
  }
});

test('TLS at only one end, or a CA file that is none, is named', async (t) => {
  const { cert, key, ca, flags } = makeCertificate();
  const [plain, secure] = [await startDaemon(t), await startDaemon(t, flags)];
  await assertEnds(scenectl(`tls://${plain.address}`, ['status']), 3, /does not speak TLS/);
  await assertEnds(scenectl(secure.address, ['status']), 1, /TLS/);
  await assertEnds(scenectl(plain.address, ['--ca-file', cert, 'status']), 2, /tls:\/\//);
  await assertEnds(scenectl(plain.address, ['status'], { SCENED_CA_FILE: cert }), 0, /tick/);
  await assertEnds(scenectl(`wss://${secure.address}`, ['status']), 2, /tls:\/\/HOST/);
  const trusting = (file) => scenectl(`tls://${secure.address}`, ['--ca-file', file, 'status']);
  await assertEnds(trusting(key), 2, /cannot read PEM.*no certificate/);
  await assertEnds(trusting(`${cert}.missing`), 2, /No such file/);
  await assertEnds(trusting(writeTokens(`\ufeff${ca.replaceAll('\n', '\r\n')}`)), 0, /tick/);

  await assert.rejects(connect(secure.address), failure('parse_error', /TLS/));
  await assert.rejects(connect(`tls://${plain.address}`), failure('disconnected', /version/));
  await assert.rejects(connect(plain.address, { ca }), failure('invalid_argument', /tls/));
  const byName = connect(`tls://${secure.address}`, { ca: cert });
  await assert.rejects(byName, failure('invalid_argument', /PEM/));
});

test('megabytes pass both ways between scenectl and a daemon with TLS', async (t) => {
  const [{ cert, flags }, assets] = [makeCertificate(), newFolder()];
  const daemon = await startDaemon(t, [...flags, '--assets', assets, '--allow-upload']);
  const ask = (...words) => scenectl(`tls://${daemon.address}`, words, { SCENED_CA_FILE: cert });
  const [file, bytes] = [path.join(newFolder(), 'a.bin'), crypto.randomBytes(1 << 20)];
  fs.writeFileSync(file, bytes);
  await assertEnds(ask('upload', file), 0, /a.bin/);
  assert.ok(fs.readFileSync(path.join(assets, 'a.bin')).equals(bytes));

  const props = { text: bytes.toString('base64', 0, 600_000) };
  const children = Array(10).fill({ props });
  await assertEnds(ask('run', writeTokens(JSON.stringify({ cmd: 'add', children }))), 0, /ok/);
  const { nodes } = JSON.parse((await ask('--json', 'tree', 'fields=props')).stdout);
  assert.equal(nodes.filter((node) => node.props.text === props.text).length, 10);
});

test("assetHeaders open the assets, with a guest's token too", async (t) => {
  const flags = ['--tokens', writeTokens('clé viewer\n'), '--guests', 'viewer'];
  const { address } = (await serveFolder(t, { 'a.bin': 'bytes' }, flags)).daemon;
  for (const token of ['clé', undefined]) {
    const client = await open(t, address, { token });
    const url = client.assetUrl('a.bin');
    assert.equal(await (await fetch(url, { headers: client.assetHeaders })).text(), 'bytes');
    assert.equal((await fetch(url)).status, 401);
    const again = await open(t, address, { token: client.token });
    assert.equal(again.server.client, client.server.client);
  }
});

test('an editor who becomes a viewer keeps the scene, and loses the roster', async (t) => {
  const file = writeTokens('a admin\nb editor\n');
  const daemon = await startDaemon(t, ['--tokens', file]);
  await open(t, daemon.address, { token: 'a' });
  const reconnect = { minDelay: 0.005 };
  const client = await open(t, daemon.address, { token: 'b', roster: true, reconnect });
  await client.subscribe();
  assert.equal(client.roster.others.size, 1);
  const [lost, refilled] = [next(client, 'state'), next(client, 'frame')];
  fs.writeFileSync(file, 'a admin\nb viewer\n');
  daemon.child.kill('SIGHUP');
  assert.equal((await lost).error.reason, 'changed');
  await refilled;
  assert.deepEqual([client.server.role, client.roster.others.size], ['viewer', 0]);
});

test('a signal from either client reaches both', async (t) => {
  const { address } = await startDaemon(t);
  const client = await open(t, address);
  await client.subscribe();
  const watch = new Program('scenectl', ['--server', address, 'watch']);
  t.after(() => watch.child.kill());
  await watch.printed(/reset/);

  const heard = next(client, 'event');
  await assertEnds(scenectl(address, ['emit', 'goal', 'data.team=red']), 0, /ok/);
  assert.deepEqual(await heard, { event: 'signal', name: 'goal', data: { team: 'red' }, from: 3 });
  await client.emit({ name: 'cheer\x1b', data: [1] });
  await watch.printed(/cheer.*\n/);
  assert.deepEqual(watch.stdout.match(/^client.*/gm), [
    'client 3  signal  goal  {"team":"red"}',
    'client 1  signal  cheer\\u001b  [1]',
  ]);
});
