// The limits in docs/limits.md that no other file reaches, on a daemon with capped memory and time.
// Each lets its last size through and refuses the next. A slow or greedy path kills the daemon.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, writeTokens } from './support/access.mjs';
import { BALL, level, physicsOf } from './support/bodies.mjs';
import { Daemon } from './support/daemon.mjs';
import { Gltf } from './support/gltf_file.mjs';
import { binFolder, run } from './support/programs.mjs';
import { assertHarmless, times } from './support/scenes.mjs';
import { attach, script, scriptFolder } from './support/scripts.mjs';
import { makeCertificate } from './support/tls.mjs';

const [KIB, MIB] = [1 << 10, 1 << 20];
const [CAP_MIB, CAP_SECONDS] = [1536, 60];
const PRLIMIT = '/usr/bin/prlimit';
const scened = path.join(binFolder, 'scened');

// AddressSanitizer reserves terabytes of addresses, so it has to watch the memory itself.
const isSanitized = fs.readFileSync(scened).includes('__asan_init');
const env = {
  ...process.env,
  ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:hard_rss_limit_mb=${CAP_MIB}:quarantine_size_mb=16`,
};
const capped = (flags) => [
  ...[`--cpu=${CAP_SECONDS}`, ...(isSanitized ? [] : [`--as=${CAP_MIB * MIB}`]), scened],
  ...['--listen', '127.0.0.1:0', '--clock', 'manual', ...flags],
];

async function start(t, flags = []) {
  const daemon = await Daemon.start(t, PRLIMIT, capped(flags), { env });
  return { daemon, client: await daemon.connect() };
}

const text = (size) => 'x'.repeat(size);
const nested = (depth) => times(depth - 1, String).reduce((inner) => ({ a: inner }), { type: '' });
const family = (depth) => times(depth, String).reduce((inner) => ({ children: [inner] }), {});
const add = (fields) => ({ cmd: 'add', ...fields });

test('commands', async (t) => {
  const { daemon, client } = await start(t);
  const ray = { cmd: 'raycast', from: [0, 0, 0], to: [1, 0, 0] };
  const requiring = (count) =>
    new Gltf({ extensionsRequired: times(count, () => 'KHR_mesh_quantization') }).json;
  for (const [most, request, pattern = new RegExp(most)] of [
    [499, (n) => add(family(n)), /1000 levels/],
    [256, (n) => add({ props: nested(n) })],
    [256, (n) => ({ cmd: 'input', event: { ...nested(n), type: '' } })],
    [256, (n) => ({ cmd: 'emit', name: 'a', data: nested(n) })],
    [1024, (n) => add({ groups: times(n, String) })],
    [65536, (n) => add({ audience: times(n, (i) => n - i) })],
    [1024, (n) => add({ gesture: text(n) })],
    [64 * KIB, (n) => ({ cmd: 'input', event: { type: text(n - '{"type":""}'.length) } })],
    [256, (n) => ({ ...ray, exclude: times(n, () => 1) })],
    [64, (n) => ({ cmd: 'load', document: requiring(n) })],
  ]) {
    assert.equal((await client.request(request(most))).error, undefined, `${request}`);
    await assertHarmless(daemon, async () => {
      for (const size of [most + 1, 3 * most]) await client.refused(request(size), 'limit', pattern);
    });
    const { children } = await client.get(1);
    for (const node of children) await client.call('remove', { node });
  }
  await client.refused({ cmd: 'step', ticks: 1e9 + 1 }, 'invalid_argument', /1000000000/);
  const clip = add({ behaviors: { animation: { clip: text(1025) } } });
  await client.refused(clip, 'invalid_argument', /1024/);
});

test('commands for and from players', async (t) => {
  const { daemon } = await start(t, ['--tokens', writeTokens(), '--max-command-rate', 0]);
  const [admin, player] = [await logIn(daemon, 'admin-token'), await logIn(daemon, 'player-token')];
  await admin.add({ children: times(20000, () => ({})) });
  const commands = times(30000, () => ({ cmd: 'find', name: 'a' }));
  await player.refused({ cmd: 'batch', commands }, 'limit', /this role \(0\.1 s\)/);
  for (const [most, request] of [
    [64, (n) => ({ cmd: 'createToken', role: 'player', scenes: times(n, String) })],
    [1024, (n) => ({ cmd: 'kick', client: player.id, message: text(n) })],
  ]) {
    await admin.refused(request(most + 1), 'limit', new RegExp(most));
    assert.ok((await admin.request(request(most))).ok);
  }
});

test('a client that fills its share of the input leaves room for others and for scripts', async (t) => {
  const echo = script('function M.onSignal(node, name) if name == "a" then scene.emit("b") end end');
  const { daemon, client } = await start(t, ['--scripts', scriptFolder({ echo })]);
  const node = await attach(client, 'echo');
  const other = await daemon.connect();
  await other.call('emit', { name: 'a' });
  for (const size of [60000, 1000, 1]) {
    const input = { cmd: 'input', event: { type: text(size) } };
    const replies = await Promise.all(times(150, () => client.request(input)));
    assert.match(replies.at(-1).error.message, /from this client .* limit/);
  }
  await other.call('input', { event: { type: text(60000) } });
  await client.call('step', { ticks: 2 });
  assert.deepEqual((await client.get(node)).errors, {});
});

test('files and flags that are read at the start', async (t) => {
  const { cert, key } = makeCertificate();
  const pem = (size) => writeTokens(fs.readFileSync(cert, 'utf8').padEnd(size, '\n'));
  const tokens = (contents) => ['--tokens', writeTokens(contents)];
  const scripts = (n) => scriptFolder(Object.fromEntries(times(n, (i) => [`s${i}`, ''])));
  for (const [most, flags, pattern = new RegExp(most)] of [
    [1024, (n) => tokens(`${text(n)} admin`)],
    [16 * MIB, (n) => tokens('#'.repeat(n)), /16 MiB/],
    [MIB, (n) => ['--tls-cert', pem(n), '--tls-key', key], /1 MiB/],
    [256, (n) => times(n, (i) => `--allow-host=h${i}`), /--allow-host/],
    [4096, (n) => ['--scripts', scripts(n)]],
  ]) {
    await (await start(t, flags(most))).daemon.stop();
    const { code, stderr } = await run(PRLIMIT, capped(flags(most + 1)), { env });
    assert.ok(code > 0);
    assert.match(stderr, pattern);
  }
});

test('scripts', async (t) => {
  const ready = (body) => script(`function M.onReady(node) ${body} end`);
  const rows = [
    [16, (n) => ready(`local function f(n) if n > 0 then scene.batch(function() f(n - 1) end) end end f(${n})`)],
    [256, (n) => ready(`local t = {} for _ = 2, ${n} do t = {t} end json.encode(t)`)],
    [16, (n) => ready(`json.encode(("x"):rep(${n} << 20))`), /--max-line/],
    [4 * MIB, (n) => ready('').padEnd(n), /4 MiB/],
  ];
  const files = rows.flatMap(([most, body], i) => [[`fits${i}`, body(most)], [`over${i}`, body(most + 1)]]);
  const flood = ready('for i = 1, 2000 do print(i) end');
  const folder = scriptFolder({ flood, ...Object.fromEntries(files) });
  const { daemon, client } = await start(t, ['--scripts', folder, '--max-script-time', 30]);
  async function faultOf(name) {
    const { node, error } = await client.request(add({ behaviors: { [name]: {} } }));
    return (error ?? (await client.get(node)).errors[name])?.message ?? 'none';
  }
  for (const [i, [most, , pattern = new RegExp(most)]] of rows.entries()) {
    assert.equal(await faultOf(`fits${i}`), 'none');
    assert.match(await faultOf(`over${i}`), pattern);
  }
  await attach(client, 'flood');
  await daemon.printed(/1000 lines in a second/, 'stderr');
});

test('100,000 bodies, in the order that is worst for an index', async (t) => {
  const { client } = await start(t);
  const { add: addBody, body, cast, step } = physicsOf(client);
  const behaviors = { body: { kind: 'static', shape: BALL } };
  const row = await client.add();
  for (let first = 0; first < 99999; first += 11111) {
    const children = times(11111, (i) => ({ position: [2 * (first + i), 0, 0], behaviors }));
    await client.add({ parent: row, children });
  }
  const [last, extra] = [await addBody({ shape: BALL }, [0, 9, 0]), await addBody({ shape: BALL })];
  assert.equal((await body(last)).problem, null);
  assert.match((await body(extra)).problem, /at most 100000 bodies/);
  await step(4);
  await client.call('translate', { node: row, by: [0, -50, 0] });
  assert.deepEqual((await cast([199996, 0, 0], [199996, -99, 0])).point, [199996, -49.5, 0]);
});

test('files in --assets', async (t) => {
  const huge = level([[0, 0], [1, 0]]);
  huge.json.accessors[1] = { componentType: 5125, type: 'SCALAR', count: 3 * 2000001 };
  const many = level([[0, 0], [1, 0]]);
  many.json.accessors[1] = {
    bufferView: many.view(Buffer.alloc(3 * 100000, Buffer.of(0, 1, 2))),
    ...{ componentType: 5121, type: 'SCALAR', count: 3 * 100000 },
  };
  many.json.meshes = times(81, () => many.json.meshes[0]);
  const deep = (name, depth) => [`${name}/${'a/'.repeat(depth - 1)}a.png`, ''];
  const files = Object.fromEntries([['huge.glb', huge.glb()], ['many.glb', many.glb()], deep('fits', 32), deep('over', 33)]);
  const { client } = await start(t, ['--assets', scriptFolder(files)]);
  for (const [file, pattern] of [['huge.glb', /2000000 triangles/], ['many.glb', /8000000 triangles/]]) {
    const { node } = await client.call('load', { file });
    await client.call('set', { node, behaviors: { body: { kind: 'static', shape: { mesh: true } } } });
    assert.match((await client.call('getBody', { node })).problem, pattern);
  }
  assert.equal((await client.call('assets', { under: 'fits' })).files.length, 1);
  await client.refused({ cmd: 'assets' }, 'limit', /32 folders deep/);
});

/** Opens sockets one after another. Each has sent `bytes`, and with `awaitsAnswer` heard back. */
async function crowd(t, daemon, count, bytes, awaitsAnswer) {
  const sockets = [];
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  while (sockets.length < count) {
    const socket = net.connect(daemon.port, '127.0.0.1').on('error', () => {}).resume();
    socket.ended = new Promise((resolve) => socket.on('close', resolve));
    sockets.push(socket);
    socket.write(bytes);
    await once(socket, awaitsAnswer ? 'data' : 'connect');
  }
  return sockets;
}

test('HTTP connections and TLS handshakes give way, oldest first', async (t) => {
  const request = 'GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n';
  for (const [flags, most, bytes, pattern] of [
    [[], 1024, request, /idlest HTTP connection: 1024/],
    [[...makeCertificate().flags, '--hello-timeout', 600], 4096, '', /too many are under way/],
  ]) {
    const daemon = await Daemon.start(t, PRLIMIT, capped(flags), { env });
    const sockets = await crowd(t, daemon, most + 1, bytes, bytes !== '');
    await daemon.printed(pattern, 'stderr');
    await sockets[0].ended;
    assert.ok(!sockets.at(-1).closed);
    await daemon.stop();
  }
});

test('indexes for near', async (t) => {
  const { daemon, client } = await start(t);
  const near = (i) => ({ near: { position: [0, 0, 0], radius: 1, group: `g${i}` } });
  for (let i = 0; i < 4096; i++) await (await daemon.connect()).subscribe(near(i));
  await client.refused({ cmd: 'subscribe', ...near(4096) }, 'limit', /4096 indexes/);
  await client.subscribe(near(0));
});
