// The protocol over /ws, with the ws package as the client.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { addCarousel, assertHas, times, untilStatus } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';
import { connectRaw } from './support/web.mjs';

const MIB = 1 << 20;
const line = (message) => `${JSON.stringify(message)}\n`;

async function startWeb(t, flags) {
  const daemon = await startDaemon(t, flags);
  return { daemon, web: await daemon.connectWebSocket(), tcp: await daemon.connect() };
}

// The key and its answer are the example in RFC 6455.
const HANDSHAKE =
  'GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n' +
  'Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n';
const ACCEPTED = /^HTTP\/1.1 101 .*Accept: s3pPLMBiTxaQ9kYGzzhZRbK\+xOo=\r\n\r\n/s;

/** A short frame from a client, with a mask of zeros. */
function frame(firstByte, text = '') {
  const payload = Buffer.from(text, 'latin1');
  return Buffer.concat([Buffer.of(firstByte, 0x80 | payload.length, 0, 0, 0, 0), payload]);
}
const closeFrame = (code) =>
  code ? `\x88\x02${String.fromCharCode(code >> 8, code & 255)}` : '\x88\x00';

/** Sends the handshake and frames in one go, half-closes, and gives what follows the response. */
async function converse(daemon, ...frames) {
  const socket = await connectRaw(daemon.port);
  socket.end(Buffer.concat([Buffer.from(HANDSHAKE), ...frames]));
  const received = await socket.all();
  assert.match(received, ACCEPTED);
  return received.replace(ACCEPTED, '');
}

test('a WebSocket and a TCP client share one scene', async (t) => {
  const { web, tcp } = await startWeb(t);
  const node = await web.add({ name: 'é😀' });
  assert.deepEqual(await web.get(node), await tcp.get(node));
  await web.refused({ cmd: 'ad' }, 'unknown_command');
  assertHas(await web.call('status'), { clients: 2 });
  web.halfClose();
  await web.untilClosed();
  assert.equal(web.closeCode, 1000);
  assertHas(await tcp.call('status'), { clients: 1 });
});

test('each message is one request, whatever it holds', async (t) => {
  const { web } = await startWeb(t);
  web.websocket.send(JSON.stringify({ cmd: 'add', position: [1, 2] }, null, 2));
  web.websocket.send(Buffer.from('{"cmd":"add"}\r\n'), { binary: true });
  assert.deepEqual([(await web.reply()).node, (await web.reply()).node], [2, 3]);
  for (const bad of ['{"cmd":"add"}\n{"cmd":"add"}', '', 'GET / HTTP/1.1', Buffer.of(0xff, 0)]) {
    web.websocket.send(bad);
    assert.equal((await web.reply()).error.code, 'parse_error', String(bad));
  }
  assertHas(await web.call('status'), { nodes: 3 });
});

test('a message may come in fragments, with pings among them', async (t) => {
  const { web, tcp } = await startWeb(t);
  for (const byte of Buffer.from('{"cmd":"add","name":"é😀"}')) {
    web.websocket.send(Buffer.of(byte), { binary: false, fin: false });
    web.websocket.ping('{anyone?');
    assert.equal(String(await once(web.websocket, 'pong')), '{anyone?');
  }
  web.websocket.send('');
  assert.equal((await tcp.get((await web.reply()).node)).name, 'é😀');
});

test('replies arrive whole on both sides of each length that a header can take', async (t) => {
  const { web } = await startWeb(t);
  const bare = JSON.stringify(await web.request({ id: '', cmd: 'resume' })).length;
  for (const size of [125, 126, 127, 4096, 4097, 65535, 65536, 5 * MIB]) {
    const id = 'x'.repeat(size - bare);
    assert.equal((await web.request({ id, cmd: 'resume' })).id, id);
  }
});

test('pipelined requests are all run and answered before a close is', async (t) => {
  const { web } = await startWeb(t);
  const requests = times(3000, (id) => ({ id, cmd: id % 3 ? 'add' : 'step', quiet: id % 2 > 0 }));
  web.write(requests.map(line).join(''));
  web.halfClose();
  assert.deepEqual(
    (await web.untilClosed()).map((reply) => reply.id),
    times(1500, (i) => 2 * i),
  );
  assert.equal(web.closeCode, 1000);
});

for (const encoding of ['json', 'binary']) {
  test(`${encoding} frames are the same over both transports`, async (t) => {
    const { web, tcp } = await startWeb(t);
    await addCarousel(tcp, 5000);
    for (const client of [web, tcp]) {
      await client.subscribe({ encoding });
      await client.untilWhole();
    }
    for (let i = 0; i < 5; i++) await tcp.call('step');
    for (const client of [web, tcp]) await assertInSync(client);
    assert.deepEqual(web.replica.nodes, tcp.replica.nodes);
  });

  test(`a stalled ${encoding} subscriber is sent the present, not the backlog`, async (t) => {
    const { web, tcp } = await startWeb(t);
    const node = await tcp.add();
    await web.subscribe({ encoding });
    web.stopReading();
    const ticks = 200;
    for (let i = 0; i < ticks; i++) {
      await tcp.call('set', { node, props: { text: String(i).padEnd(100000) } });
      await tcp.call('step');
    }
    const [{ queuedBytes }] = (await tcp.call('status', { detail: true })).subscribers;
    assert.ok(queuedBytes < MIB, `${queuedBytes} bytes wait`);
    web.readOn();
    await web.until(() => web.replica.last?.tick === ticks);
    assert.ok(web.frames.length < ticks / 2, `it was sent ${web.frames.length} frames`);
    await assertInSync(web);
  });
}

test('a client that does not read its replies is not read from', async (t) => {
  const { web, tcp } = await startWeb(t);
  const node = await tcp.add({ props: { text: 'x'.repeat(100000) } });
  const count = 400;
  web.stopReading();
  const move = line({ cmd: 'translate', node, by: [1, 0], quiet: true });
  web.write((move + line({ cmd: 'get', node })).repeat(count));
  for (let i = 0; i < 4 * count; i++) await tcp.call('status');
  const [done] = (await tcp.get(node)).position;
  assert.ok(done > 0 && done < count / 2, `${done} commands ran`);
  web.readOn();
  for (let i = 1; i <= count; i++) assert.equal((await web.reply()).position[0], i);
});

test('--max-line holds for a message, finished or not', async (t) => {
  const daemon = await startDaemon(t, ['--max-line', 1000]);
  for (const fin of [true, false]) {
    const web = await daemon.connectWebSocket();
    assertHas(await web.request('{"cmd":"status"}'.padEnd(1000)), { ok: true, nodes: 1 });
    web.websocket.send('{"cmd":"add"}'.padEnd(1001), { fin });
    const [{ error }] = await web.untilClosed();
    assert.deepEqual([error.code, web.closeCode], ['limit', 1009]);
    assert.match(error.message, /--max-line \(1000 /);
  }
});

test('--max-buffered counts unfinished messages', async (t) => {
  const { web } = await startWeb(t, ['--max-buffered', '1MiB']);
  web.websocket.send(' '.repeat(2 * MIB), { fin: false });
  assert.match((await web.untilClosed())[0].error.message, /--max-buffered/);
});

test('a full server says so in a message, and still serves HTTP', async (t) => {
  const { daemon, web, tcp } = await startWeb(t, ['--max-clients', 2]);
  await tcp.call('hello');
  const extra = await daemon.connectWebSocket();
  const [{ error }] = await extra.untilClosed();
  assert.deepEqual([error.code, extra.closeCode], ['limit', 1013]);
  assert.match(error.message, /--max-clients/);
  assert.equal((await daemon.fetch('/ws')).status, 426);

  web.destroy();
  await untilStatus(tcp, (status) => status.clients === 1);
  assertHas(await (await daemon.connectWebSocket()).call('status'), { clients: 2 });
});

test('frames may come in the same packet as the handshake', async (t) => {
  const daemon = await startDaemon(t);
  const reply = '{"ok":true,"node":2}';
  assert.equal(
    await converse(daemon, frame(0x81, '{"cmd":"add"}')),
    `\x81${String.fromCharCode(reply.length)}${reply}${closeFrame(1000)}`,
  );
});

test('after a fault in the framing, what came before it runs and nothing else', async (t) => {
  const { daemon, tcp } = await startWeb(t);
  const add = '{"cmd":"add","quiet":true}';
  const faults = [
    ['no mask', 1002, Buffer.from(`\x81\x1a${add}`, 'latin1')],
    ['a line', null, Buffer.from(`${add}\n`)],
    ['a reserved bit', 1002, frame(0xc1, add)],
    ['an unknown opcode', 1002, frame(0x83, add)],
    ['a stray continuation', 1002, frame(0x80, add)],
    ['a message within a message', 1002, frame(0x01, add), frame(0x81, add)],
    ['text that is not UTF-8', 1007, frame(0x01, add), frame(0x80, '\xff')],
    ['a close within a message', 1001, frame(0x01, add), frame(0x88, '\x03\xe9')],
  ];
  let nodes = 1;
  for (const [name, code, ...frames] of faults) {
    const answer = await converse(daemon, frame(0x81, add), ...frames, frame(0x81, add));
    assert.equal(answer, closeFrame(code), name);
    assert.equal((await tcp.call('status')).nodes, ++nodes, name);
  }
  assert.equal(await converse(daemon, frame(0x01, add)), closeFrame(1000));
  assertHas(await tcp.call('status'), { nodes, clients: 2 });
});

test('a handshake that is not one is refused with the reason', async (t) => {
  const daemon = await startDaemon(t);
  for (const [from, to, expected] of [
    ['GET', 'POST', /^HTTP\/1.1 405 .*Allow: GET\r\n/s],
    ['HTTP/1.1', 'HTTP/1.0', /^HTTP\/1.1 426 /],
    [', Upgrade', '', /^HTTP\/1.1 426 /],
    ['Upgrade: WebSocket', 'Upgrade: h2c', /^HTTP\/1.1 426 /],
    ['Version: 13', 'Version: 8', /^HTTP\/1.1 426 .*Sec-WebSocket-Version: 13\r\n/s],
    ['ZQ==', '', /^HTTP\/1.1 400 .*Sec-WebSocket-Key/s],
    ['-Key', '-Quay', /^HTTP\/1.1 400 .*Sec-WebSocket-Key/s],
    ['Host:', 'Content-Length: 5\r\nHost:', /^HTTP\/1.1 400 .*body/s],
  ]) {
    const socket = await connectRaw(daemon.port);
    socket.end(HANDSHAKE.replace(from, to));
    assert.match(await socket.all(), expected);
  }
});
