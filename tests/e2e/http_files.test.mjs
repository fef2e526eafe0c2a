// The files in --assets, as HTTP serves them.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startDaemon } from './support/daemon.mjs';
import { serveFolder } from './support/folder.mjs';
import { binFolder, repository } from './support/programs.mjs';
import { assertHas, times } from './support/scenes.mjs';
import { connectRaw } from './support/web.mjs';

const MIB = 1 << 20;
const get = (name) => `GET /assets/${name} HTTP/1.1\r\nHost: localhost\r\n\r\n`;

/** Asks for a large file, and stops reading once it has begun to arrive. */
async function beginDownload(daemon, name) {
  const socket = await connectRaw(daemon.port);
  socket.on('error', () => {}).write(get(name));
  await once(socket, 'readable');
  return socket;
}

/** Waits until the daemon has read all that it will, and gives the bytes that it has ever read. */
async function bytesReadBy(daemon) {
  const count = () => +/rchar: (\d+)/.exec(fs.readFileSync(`/proc/${daemon.child.pid}/io`))[1];
  for (let before = -Infinity; count() - before > 100000;) {
    before = count();
    for (let i = 0; i < 20; i++) await daemon.fetch('/assets/none');
  }
  return count();
}

test('files of any size arrive exactly, one after another on a connection', async (t) => {
  const sizes = [0, 1, 4097, 131071, 131072, 131073, 5 * MIB + 1];
  const files = Object.fromEntries(sizes.map((size) => [size, randomBytes(size)]));
  const { daemon } = await serveFolder(t, files);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  for (const size of sizes) {
    const head = await daemon.fetch(`/assets/${size}`, { agent, method: 'HEAD' });
    const { headers, body, wasReused } = await daemon.fetch(`/assets/${size}`, { agent });
    assert.ok(wasReused && body.equals(files[size]), `${size} bytes`);
    assertHas(head.headers, { 'content-length': String(size), etag: headers.etag });
  }
});

test('pipelined downloads come in order, even after a half-close', async (t) => {
  const files = { a: 'a'.repeat(300000), b: 'b' };
  const { daemon } = await serveFolder(t, files);
  const socket = await connectRaw(daemon.port);
  socket.end(['a', 'b', 'a'].map(get).join(''));
  const bodies = (await socket.all()).split(/HTTP\/1.1 200 .*?\r\n\r\n/s);
  assert.deepEqual(bodies, ['', files.a, files.b, files.a]);
});

test('many downloads at once each get their own bytes', async (t) => {
  const files = times(40, () => randomBytes(400000));
  const { daemon } = await serveFolder(t, files);
  const responses = await Promise.all(files.map((_, i) => daemon.fetch(`/assets/${i}`)));
  responses.forEach(({ body }, i) => assert.ok(body.equals(files[i])));
});

test('names are percent-decoded once, and the extension gives the type', async (t) => {
  const types = {
    'modèles/Épée 1.GLB': 'model/gltf-binary',
    'a+b#?.gltf': 'model/gltf+json',
    '100%20.png': 'image/png',
    'photo.JPG': 'image/jpeg',
    'two..dots.bin': 'application/octet-stream',
    'v1.png/plain': 'application/octet-stream',
  };
  const names = Object.keys(types);
  const { daemon } = await serveFolder(t, Object.fromEntries(names.map((name) => [name, name])));
  for (const name of names) {
    const url = `/assets/${name.split('/').map(encodeURIComponent).join('/')}?v=2`;
    const { text, headers } = await daemon.fetch(url);
    assert.deepEqual([text, headers['content-type']], [name, types[name]]);
  }
});

test('a file is sent again only once it has changed', async (t) => {
  const { daemon, inFolder } = await serveFolder(t, { a: 'old', next: 'new' });
  const { etag } = (await daemon.fetch('/assets/a')).headers;
  const ask = (known) => daemon.fetch('/assets/a', { headers: { 'if-none-match': known } });
  assertHas(await ask(etag), { status: 304, text: '' });
  assertHas(await ask(`"other", W/${etag}`), { status: 304 });
  assertHas(await ask('"other"'), { status: 200, text: 'old' });
  fs.renameSync(inFolder('next'), inFolder('a'));
  assertHas(await ask(etag), { status: 200, text: 'new' });
});

test('no path leads outside the folder, or to what is hidden in it', async (t) => {
  const files = { '../secret': 'TOP', '.env': 'TOP', 'sub/.git/config': 'TOP', 'sub/a': 'fine' };
  const { daemon, inFolder } = await serveFolder(t, files);
  fs.symlinkSync('../secret', inFolder('link'));
  fs.symlinkSync('..', inFolder('up'));
  const outside = `../secret %2e%2e/secret ..%2Fsecret sub/../../secret link up/secret .env %2Eenv
    sub/../.env sub/.git/config .missing ${inFolder('../secret')}`;
  for (const name of outside.split(/\s+/)) {
    const { status, text } = await daemon.fetch(`/assets/${name}`);
    assert.ok(status === 403 && !text.includes('TOP'), `${name}: ${status} ${text}`);
  }
  for (const name of ['', 'sub', 'sub/', 'missing', '%252e%252e/secret', 'sub%5Ca']) {
    assertHas(await daemon.fetch(`/assets/${name}`), { status: 404 });
  }
  assertHas(await daemon.fetch('/assets/./sub/../sub/a'), { status: 200, text: 'fine' });
});

test('a refusal names the flag that is in the way', async (t) => {
  assert.match((await (await startDaemon(t)).fetch('/assets/a')).text, /--assets/);
  const { daemon } = await serveFolder(t, { a: '12345' }, ['--max-file', 4]);
  const { status, text } = await daemon.fetch('/assets/a');
  assert.equal(status, 403);
  assert.match(text, /--max-file/);
});

test('an asset is never served as something that could run', async (t) => {
  const { daemon } = await serveFolder(t, { 'a.html': '', 'a.JS': '', 'a.css': '', 'a.svg': '' });
  for (const name of ['a.html', 'a.JS', 'a.css', 'a.svg']) {
    const { headers } = await daemon.fetch(`/assets/${name}`);
    assert.match(headers['content-type'], name === 'a.svg' ? /^image\/svg/ : /^text\/plain/);
    assert.match(headers['content-security-policy'], /^sandbox; default-src 'none'/);
    assert.equal(headers['x-content-type-options'], 'nosniff');
  }
});

test('a file is read no faster than its client takes it', async (t) => {
  const { daemon, inFolder } = await serveFolder(t, { big: '' });
  fs.truncateSync(inFolder('big'), 400 * MIB);
  const before = await bytesReadBy(daemon);
  const socket = await beginDownload(daemon, 'big');
  const read = (await bytesReadBy(daemon)) - before;
  assert.ok(read > 100000 && read < 20 * MIB, `${read} bytes were read`);
  socket.destroy();
});

test('a file that shrinks on the way ends the connection', async (t) => {
  const { daemon, inFolder } = await serveFolder(t, { big: '' });
  fs.truncateSync(inFolder('big'), 400 * MIB);
  const socket = await beginDownload(daemon, 'big');
  fs.truncateSync(inFolder('big'), 0);
  assert.ok((await socket.all()).length < 400 * MIB);
  await daemon.printed(/"big".*shorter/, 'stderr');
});

test('downloads that are dropped leave no file open, and do not spoil a stop', async (t) => {
  const { daemon, client, inFolder } = await serveFolder(t, { big: '' });
  fs.truncateSync(inFolder('big'), 400 * MIB);
  await daemon.fetch('/assets/none');
  await client.call('status'); // Its scene now opens a loop, which has descriptors of its own.
  const openFiles = () => fs.readdirSync(`/proc/${daemon.child.pid}/fd`).length;
  const before = openFiles();
  for (let i = 0; i < 30; i++) {
    const socket = i % 2 ? await beginDownload(daemon, 'big') : await connectRaw(daemon.port);
    socket.write(get('big'), () => socket.resetAndDestroy());
  }
  while (openFiles() > before) await client.call('status');

  for (let i = 0; i < 4; i++) (await beginDownload(daemon, 'big')).resume();
  assertHas(await daemon.stop(), { code: 0 });
});

test('only a page of --allow-origin may read an asset and its tag from elsewhere', async (t) => {
  const origin = 'http://localhost:5173';
  const { daemon } = await serveFolder(t, { a: 'model' }, ['--allow-origin', origin]);
  assertHas(await daemon.fetch('/assets/a', { headers: { origin } }), { text: 'model' });
  assertHas((await daemon.fetch('/assets/a', { method: 'HEAD', headers: { origin } })).headers, {
    'access-control-allow-origin': origin,
    'access-control-expose-headers': 'ETag',
  });
  for (const headers of [{ origin: 'http://localhost:5174' }, { host: 'other.test' }]) {
    assertHas(await daemon.fetch('/assets/a', { headers }), { status: 403 });
  }
});

test('scripts/run serves the file that it is given, and ends with the URL', async (t) => {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-'));
  t.after(() => fs.rmSync(cwd, { recursive: true }));
  const level = { asset: { version: '2.0' }, scenes: [{ nodes: [0] }], nodes: [{ name: 'gate' }] };
  fs.writeFileSync(path.join(cwd, 'My château.GLTF'), JSON.stringify(level));
  const script = path.join(repository, 'scripts/run');
  const options = { cwd, env: { ...process.env, SCENED_BIN: binFolder } };
  const args = ['My château.GLTF', '--listen', '127.0.0.1:0'];
  const daemon = await Daemon.start(t, script, args, options);

  const [, url] = await daemon.printed(/Ctrl-C.*\s(http:\S+)\n$/s);
  assert.equal(url, `http://${daemon.address}/`);
  const client = await daemon.connect();
  assert.equal((await client.call('find', { name: 'gate' })).nodes.length, 1);
  assertHas(await client.call('status'), { nodes: 3 });
  assert.deepEqual(JSON.parse((await daemon.fetch('/assets/My%20ch%C3%A2teau.GLTF')).text), level);
});

function emptyFolder(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'scened-'));
  t.after(() => fs.rmSync(folder, { recursive: true }));
  return folder;
}

test('a link gives a player no script or scene file', async (t) => {
  const folder = emptyFolder(t);
  const scene = '{"format":"scened"}';
  const links = [
    ['current', 'game-v2.lua', 'return {}', 403],
    ['again.png', 'current', undefined, 403],
    ['level.glb', 'a.scene.json', scene, 403],
    ['latest', 'saved.json', scene, 403],
    ['atlas', 'atlas.json', '{}', 200],
  ];
  for (const [link, target, text] of links) {
    if (text) fs.writeFileSync(path.join(folder, target), text);
    fs.symlinkSync(target, path.join(folder, link));
  }
  for (const role of ['player', 'editor']) {
    const daemon = await startDaemon(t, ['--assets', folder, '--guests', role]);
    for (const [link, , , status] of links)
      assert.equal((await daemon.fetch(`/assets/${link}`)).status, role === 'player' ? status : 200, link);
  }
});

test('no file of a data folder inside the assets is served', async (t) => {
  const folder = emptyFolder(t);
  const daemon = await startDaemon(t, ['--assets', folder, '--data', path.join(folder, 'data')]);
  await (await daemon.connect()).call('backup');
  const names = fs.readdirSync(path.join(folder, 'data'), { recursive: true });
  assert.ok(names.includes('scened.receipt'));
  for (const name of names) assert.equal((await daemon.fetch(`/assets/data/${name}`)).status, 403, name);
  await daemon.stop();
});
