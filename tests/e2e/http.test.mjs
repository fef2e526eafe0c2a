// HTTP on the daemon's port: telling it from commands, and who may ask.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { test } from 'node:test';

import { startDaemon, startScene } from './support/daemon.mjs';
import { assertHas, times } from './support/scenes.mjs';
import { connectRaw } from './support/web.mjs';

const ADD = '{"cmd":"add"}\n';
const get = (path, headers = '') => `GET ${path} HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`;
const statuses = (text) => [...text.matchAll(/^HTTP\/1.1 (\d+) /gm)].map(([, code]) => +code);

async function converse(daemon, text) {
  const socket = await connectRaw(daemon.port);
  socket.end(text);
  return socket.all();
}

test('what began as HTTP never runs as commands', async (t) => {
  const { daemon, client } = await startScene(t);
  const post = (start, host = 'localhost') =>
    `${start}\r\nHost: ${host}\r\nContent-Length: ${ADD.length + 1}\r\n\r\n\n${ADD}`;
  for (const [text, expected] of [
    [post('POST / HTTP/1.1'), [405]],
    [post('POST /ws HTTP/1.0'), [405]],
    [post('POST / HTTP/1.1', 'evil.example'), [403]],
    [post('\r\n\r\nPUT /x HTTP/1.1'), [405]],
    [post('GET /x HTTP/1.1'), [404]],
    [post('post / http/1.1'), [400]],
    [post('BREW /pot HTTP/1.1'), [400]],
    [post('POST /a b HTTP/1.1'), [400]],
    [post(`POST /${'a'.repeat(100000)} HTTP/1.1`), [414]],
    [post(`POST / HTTP/1.1\r\nCookie: ${'a'.repeat(100000)}`), [431]],
    [`GET / HTTP/1.1\n${ADD}`, [400]],
    [`PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n${ADD}`, [400]],
    [get('/x') + ADD, [404, 400]],
    [get('/ws', 'Connection: Upgrade\r\nUpgrade: other\r\n') + ADD, [426, 400]],
    [get('/x', 'Transfer-Encoding: chunked\r\n') + get('/y'), [404]],
  ]) {
    assert.deepEqual(statuses(await converse(daemon, text + ADD)), expected, text.slice(0, 60));
  }
  assertHas(await client.call('status'), { nodes: 1, clients: 1 });
});

test('a mistyped first command gets parse_error, and the next one runs', async (t) => {
  const daemon = await startDaemon(t);
  for (const typed of ['help', 'get /planet', 'GET /planet', '"cmd":"status"', '{ HTTP/1.1']) {
    const client = await daemon.connect();
    await client.refused(typed, 'parse_error');
    await client.refused('GET / HTTP/1.1', 'parse_error');
    await client.call('status');
  }
  assert.match(await converse(daemon, 'status'), /^{"ok":false.*parse_error/);
});

test('a request may arrive one byte at a time', async (t) => {
  const { daemon, client } = await startScene(t);
  const socket = await connectRaw(daemon.port);
  for (const letter of get('/a%20b?c', 'Empty:\r\nOrigin:  http://localhost \r\n')) {
    socket.write(letter);
    await client.call('status'); // The daemon has now had a turn in which to read it.
  }
  assert.match(await socket.end().all(), /^HTTP\/1.1 404 .*nothing at \/a b\n$/s);
});

test('a connection serves one request after another, and is no client', async (t) => {
  const { daemon, client } = await startScene(t);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  assertHas(await daemon.fetch('/a', { agent }), { status: 404, wasReused: false });
  assertHas(await daemon.fetch('/b', { agent, method: 'HEAD' }), { text: '', wasReused: true });
  assertHas(await daemon.fetch('/ws', { agent }), { status: 426, wasReused: true });
  assertHas(await client.call('status'), { clients: 1 });
});

test('pipelined requests are answered in order, up to the one that asks to close', async (t) => {
  const daemon = await startDaemon(t);
  const socket = await connectRaw(daemon.port);
  const names = times(3000, (i) => `/${i}`);
  const pipeline = names.map((name) => get(name)).join('');
  socket.write(pipeline + get('/last', 'Connection: close\r\n') + get('/never'));
  assert.deepEqual((await socket.all()).match(/(?<=nothing at ).*/g), [...names, '/last']);
});

test('a bad request is refused with its cause', async (t) => {
  const daemon = await startDaemon(t);
  for (const [text, cause] of [
    ['GET / HTTP/1.1\r\n\r\n', /Host is missing/],
    [get('/', 'host: evil.example\r\n'), /Host is repeated/],
    [get('/', 'Origin: http://localhost\r\nOrigin: null\r\n'), /Origin is repeated/],
    [get('/100%'), /%25/],
    [get('/%zz'), /%25/],
    [get('/a%00'), /%00/],
    [get('/', 'Content-Length: many\r\n'), /content-length/],
    [get('*').replace('GET', 'OPTIONS'), /slash/],
  ]) {
    const response = await converse(daemon, text);
    assert.deepEqual(statuses(response), [400], text);
    assert.match(response, cause);
  }
});

test('a path in a refusal stays one line of text', async (t) => {
  const daemon = await startDaemon(t);
  const { headers, text } = await daemon.fetch('/%0D%0ASet-Cookie:a%3Cscript%3E');
  assert.equal(text, 'there is nothing at /??Set-Cookie:a<script>\n');
  assertHas(headers, {
    'content-type': 'text/plain; charset=utf-8',
    'x-content-type-options': 'nosniff',
  });
});

test('a server on loopback answers only to names of loopback and to --allow-host', async (t) => {
  const daemon = await startDaemon(t, ['--allow-host', 'Scene.test', '--allow-host', 'b.test:80']);
  const good = 'localhost LOCALHOST:1 127.0.0.1 127.9.9.9:80 [::1] [::1]:7 scene.test:9 b.test:80';
  for (const host of good.split(' ')) {
    assertHas(await daemon.fetch('/x', { headers: { host } }), { status: 404 });
    await daemon.connectWebSocket({ headers: { host } });
  }
  const bad = `evil.test localhost.evil.test 127.0.0.1.evil.test localhost:80@evil.test 10.0.0.1
    [::2] [::1]evil.test 0.0.0.0 ascene.test scene.tes b.test b.test:81 ${'1'.repeat(200)}`;
  for (const host of bad.split(/\s+/)) {
    const { status, text } = await daemon.fetch('/', { headers: { host } });
    assert.equal(status, 403, host);
    assert.match(text, /--allow-host/);
    await assert.rejects(daemon.connectWebSocket({ headers: { host } }), /403/);
  }
});

test('only pages of the server and of --allow-origin may connect', async (t) => {
  const flags = ['--allow-origin', 'https://Game.test/', '--allow-origin', 'http://localhost:5173'];
  const daemon = await startDaemon(t, flags);
  const cors = async (origin) =>
    (await daemon.fetch('/x', { headers: { origin } })).headers['access-control-allow-origin'];
  for (const origin of [`http://${daemon.address}`, `http://localhost:${daemon.port}`]) {
    await (await daemon.connectWebSocket({ origin })).call('status');
    assert.equal(await cors(origin), undefined);
  }
  for (const origin of ['https://game.test', 'http://localhost:5173']) {
    await (await daemon.connectWebSocket({ origin })).call('status');
    assert.equal(await cors(origin), origin);
  }
  const bad = `null http://evil.test http://evil.test:${daemon.port} http://127.0.0.1 http://game.test
    http://127.0.0.1:1 https://game.test.evil.test https://game.test:444 https://${daemon.address}
    http://${daemon.address}.evil.test`;
  for (const origin of bad.split(/\s+/)) {
    await assert.rejects(daemon.connectWebSocket({ origin }), /403/, origin);
    assert.equal(await cors(origin), undefined);
  }
  await daemon.printed(/"http:\/\/evil.test".*--allow-origin/, 'stderr');
});

test('a silent connection to a full server is told that it is full', async (t) => {
  const { daemon, client } = await startScene(t, ['--max-clients', 1]);
  await client.call('hello');
  const [{ error }] = await (await daemon.connect()).untilClosed();
  assert.match(error.message, /--max-clients/);
});

test('the daemon stops cleanly with requests at every stage', async (t) => {
  const daemon = await startDaemon(t);
  for (const text of ['GE', 'GET / HTTP/1.1\r\nHo', get('/x').repeat(5000)]) {
    (await connectRaw(daemon.port)).on('error', () => {}).unref().write(text);
  }
  const idle = await connectRaw(daemon.port);
  idle.write(get('/x'));
  await once(idle.resume(), 'data');
  await (await daemon.connectWebSocket()).subscribe();
  assertHas(await daemon.stop(), { code: 0 });
});

test('the viewer and all that its page names come from the daemon itself', async (t) => {
  const daemon = await startDaemon(t);
  const page = await daemon.fetch('/?from=here');
  assert.equal(page.headers['content-type'], 'text/html; charset=utf-8');
  assert.match(page.headers['content-security-policy'], /^default-src 'none'; script-src 'self'/);

  const types = { svg: /^image\/svg/, css: /^text\/css/, js: /^text\/javascript/ };
  const names = [...page.text.matchAll(/(?:src|href)="(.*?)"/g)].map((match) => match[1]);
  assert.ok(names.includes('viewer.js'));
  for (const name of names) {
    const { status, headers, body } = await daemon.fetch(`/${name}`);
    assert.equal(status, 200, name);
    assert.match(headers['content-type'], types[name.split('.').pop()]);
    // The build takes the tag from the file, so this shows that no byte was lost on the way in.
    assert.equal(headers.etag, `"${createHash('sha1').update(body).digest('hex')}"`);
    const again = await daemon.fetch(`/${name}`, { headers: { 'if-none-match': headers.etag } });
    assert.deepEqual([again.status, again.text], [304, '']);
  }
});
