// TLS for lines, HTTP and WebSocket, against OpenSSL's own client, Node and Chromium.
import assert from 'node:assert/strict';
import { createHash, randomBytes, X509Certificate } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { chromium } from 'playwright-core';

import { Program, run } from './support/programs.mjs';
import { addCarousel } from './support/scenes.mjs';
import { newFolder } from './support/storage.mjs';
import { connectTls, makeCertificate, openssl, startSecure } from './support/tls.mjs';
import { assertInSync } from './support/view.mjs';

const MIB = 1 << 20;
const line = (message) => `${JSON.stringify(message)}\n`;

for (const [version, kind] of [
  ['-tls1_3', 'ec'],
  ['-tls1_2', 'rsa:2048'],
]) {
  test(`openssl s_client ${version} verifies an ${kind} chain, and runs commands`, async (t) => {
    const root = makeCertificate({ name: 'root' });
    const middle = makeCertificate({ name: 'middle', issuer: root });
    const leaf = makeCertificate({ kind, issuer: middle });
    fs.appendFileSync(leaf.cert, middle.ca);
    const { daemon } = await startSecure(t, [], leaf);
    const client = new Program('/usr/bin/env', [
      ...['openssl', 's_client', '-quiet', version, '-connect', daemon.address],
      ...['-CAfile', root.cert, '-verify_return_error', '-verify_hostname', 'localhost'],
    ]);
    client.child.stdin.write(line({ cmd: 'add', name: 'é' }) + line({ cmd: 'get', node: '/é' }));
    await client.printed(/"ok":true.*\n.*"name":"é"/);
    await daemon.stop();
    const { code, stdout, stderr } = await client.ended();
    assert.equal(code, 0, stderr); // It is 1 if the server closes without TLS's own farewell.
    assert.match(stdout, /"reason":"stopping"/);
  });
}

test('Chromium opens the viewer over https, and follows the scene over wss', async (t) => {
  const { daemon, secure, certificate } = await startSecure(t);
  const { publicKey } = new X509Certificate(certificate.ca);
  const pin = createHash('sha256').update(publicKey.export({ type: 'spki', format: 'der' }));
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium',
    args: [
      '--enable-unsafe-swiftshader',
      `--ignore-certificate-errors-spki-list=${pin.digest('base64')}`,
    ],
  });
  t.after(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const opened = page.waitForEvent('websocket');
  const response = await page.goto(`https://${daemon.address}/`);
  assert.equal((await response.securityDetails()).protocol, 'TLS 1.3');
  assert.equal((await opened).url(), `wss://${daemon.address}/ws`);
  const client = await secure.connect();
  await client.add({ name: 'sealed' });
  await client.call('step');
  await page.getByRole('treeitem', { name: 'sealed' }).waitFor();
});

test('HTTPS serves a large file whole, and its own origin is the https one', async (t) => {
  const assets = newFolder();
  const bytes = randomBytes(5 * MIB + 1);
  fs.writeFileSync(path.join(assets, 'large.bin'), bytes);
  const { daemon, secure } = await startSecure(t, ['--assets', assets]);
  assert.ok((await secure.fetch('/assets/large.bin')).body.equals(bytes));
  await secure.connectWebSocket({ origin: `https://${daemon.address}` });
  await assert.rejects(secure.connectWebSocket({ origin: `http://${daemon.address}` }), /403/);
});

for (const connect of ['connect', 'connectWebSocket']) {
  test(`${connect}: large and pipelined requests and replies arrive intact`, async (t) => {
    const client = await (await startSecure(t)).secure[connect]();
    const texts = [1, 16383, 16384, 16385, 65536, 700_000].map((size) =>
      randomBytes(size).toString('base64').slice(0, size),
    );
    const nodes = await Promise.all(texts.map((text) => client.add({ props: { text } })));
    const asked = Array.from({ length: 120 }, (_, i) => i % texts.length);
    const replies = await Promise.all(asked.map((index) => client.get(nodes[index])));
    assert.ok(replies.every(({ props }, i) => props.text === texts[asked[i]]));
  });

  test(`${connect}: a stalled subscriber costs bounded memory, and is exact again`, async (t) => {
    const { secure } = await startSecure(t);
    const [client, stalled] = [await secure.connect(), await secure[connect]()];
    await addCarousel(client, 100);
    const board = await client.add();
    await stalled.subscribe({ encoding: 'binary' });
    await stalled.untilWhole();
    stalled.stopReading();
    const ticks = 200;
    for (let i = 0; i < ticks; i++) {
      await client.call('set', { node: board, props: { text: String(i).padEnd(100000) } });
      await client.call('step');
    }
    const [{ queuedBytes, lag }] = (await client.call('status', { detail: true })).subscribers;
    assert.ok(queuedBytes < MIB && lag > ticks / 2, `${queuedBytes} bytes, ${lag} ticks behind`);
    stalled.readOn();
    await stalled.until(() => stalled.replica.last.tick === ticks && stalled.replica.isWhole);
    await assertInSync(stalled);
  });
}

for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
  test(`${maxVersion}: a client that half-closes still gets every reply`, async (t) => {
    const client = await (await startSecure(t)).secure.connect({ maxVersion });
    client.write(line({ cmd: 'add' }).repeat(5000) + '{"cmd":"status"}');
    client.halfClose();
    const replies = await client.untilClosed();
    assert.deepEqual([replies.length, replies.at(-1).nodes], [5001, 5001]);
  });
}

test('a full server and a line that is too long say so inside TLS', async (t) => {
  const { secure } = await startSecure(t, ['--max-clients', 1, '--max-line', 1000]);
  const first = await secure.connect();
  await first.call('status');
  await (await secure.connect()).refused({ cmd: 'status' }, 'limit', /--max-clients/);
  assert.equal((await secure.fetch('/healthz')).status, 200);
  await first.refused('x'.repeat(MIB), 'limit', /--max-line/);
  await first.untilClosed();
});

test('SIGHUP takes a new certificate, keeps connections, and survives a bad one', async (t) => {
  const { daemon, secure, certificate } = await startSecure(t);
  const early = await secure.connect();
  const renewed = makeCertificate({ name: 'renewed', kind: 'rsa:2048' });
  fs.copyFileSync(renewed.cert, certificate.cert);
  daemon.child.kill('SIGHUP');
  await daemon.printed(/error --tls-key .* is not the key .* stay in force/, 'stderr');
  await (await secure.connect()).call('status');

  fs.copyFileSync(renewed.key, certificate.key);
  daemon.child.kill('SIGHUP');
  await daemon.printed(/stay in force[^]*expires in 2\.0 days/, 'stderr');
  await (await secure.connect({ ca: renewed.ca })).call('status');
  await assert.rejects(secure.connect(), /self.signed/);
  await early.call('status');
});

test('a bad tokens file does not hold back a new certificate', async (t) => {
  const tokens = path.join(newFolder(), 'tokens');
  fs.writeFileSync(tokens, 'a-token-that-is-long-enough admin\n');
  const { daemon, secure, certificate } = await startSecure(t, ['--tokens', tokens]);
  const renewed = makeCertificate({ name: 'renewed' });
  for (const file of ['cert', 'key']) fs.copyFileSync(renewed[file], certificate[file]);
  fs.writeFileSync(tokens, 'a-token-that-is-long-enough king\n');
  daemon.child.kill('SIGHUP');
  await daemon.printed(/stay in force/, 'stderr');
  assert.equal((await secure.fetch('/healthz', { ca: renewed.ca })).status, 200);
});

test('PEM files work as editors and other tools leave them', async (t) => {
  const { cert, key, ca } = makeCertificate();
  for (const change of [
    (text) => `\uFEFF${text}`,
    (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    (text) => `Bag Attributes: é\n\n${text}\n\n`,
    (text) => text.trimEnd(),
    () => fs.readFileSync(key, 'utf8') + ca,
  ]) {
    const flags = Object.entries({ cert, key }).flatMap(([name, original]) => {
      const file = path.join(newFolder(), `clé ${name}.PEM`);
      fs.writeFileSync(file, change(fs.readFileSync(original, 'utf8')));
      return [`--tls-${name}`, file];
    });
    const { daemon } = await startSecure(t, [], { flags, ca });
    (await connectTls(daemon.port, { ca })).destroy();
  }
});

test('a certificate or key that cannot be used stops the start, and names the cause', async () => {
  const { cert, key } = makeCertificate();
  const folder = newFolder();
  const [locked, der, empty] = ['locked', 'der', 'empty'].map((name) => path.join(folder, name));
  openssl('pkey', '-in', key, '-aes128', '-passout', 'pass:secret', '-out', locked);
  openssl('x509', '-in', cert, '-outform', 'der', '-out', der);
  fs.writeFileSync(empty, '');
  for (const [certFile, keyFile, status, cause] of [
    [cert, null, 2, /--tls-cert and --tls-key need each other/],
    [null, key, 2, /--tls-cert and --tls-key need each other/],
    [`${cert}x`, key, 1, /cannot open --tls-cert .*No such file/],
    [cert, folder, 1, /--tls-key .* is not a regular file/],
    [key, cert, 1, /--tls-cert .* no usable certificate in PEM form/],
    [der, key, 1, /--tls-cert .* no usable certificate in PEM form/],
    [cert, empty, 1, /--tls-key .* no private key in PEM form/],
    [cert, locked, 1, /--tls-key .* has a passphrase/],
    [cert, makeCertificate().key, 1, /--tls-key .* is not the key of/],
  ]) {
    const { code, stdout, stderr } = await run('scened', [
      ...['--listen', '127.0.0.1:0'],
      ...(certFile ? ['--tls-cert', certFile] : []),
      ...(keyFile ? ['--tls-key', keyFile] : []),
    ]);
    assert.match(stderr, cause);
    assert.deepEqual([code, stdout, stderr.split('\n').length], [status, '', 2]);
  }
});
