// The log as JSON, the stop, and peers that are gone.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { breaches, scrape } from './support/metrics.mjs';
import { newFolder, startOnFaultyDisk, startStored } from './support/storage.mjs';

const STOPPING = { event: 'closing', reason: 'stopping' };

/** A client with far more replies waiting than the kernel will take. */
async function clog(daemon, client) {
  const node = await client.add({ props: { text: 'x'.repeat(500_000) } });
  const clogged = await daemon.connect();
  clogged.stopReading();
  clogged.write(`{"cmd":"get","node":${node}}\n`.repeat(100));
  while ((await scrape(daemon)).buffered_bytes < 1 << 20);
  return clogged;
}

test("with --log-format json each line is an object, whatever a client's text holds", async (t) => {
  const { daemon, client } = await startScene(t, ['--log-format', 'json', '--log-level', 'debug']);
  for (const cmd of ['a"},{"level":"error\\', 'two\nlines\u001b é', '"'.repeat(3000)])
    await client.refused({ cmd }, 'unknown_command');
  const { stderr } = await daemon.stop();
  const records = stderr.trimEnd().split('\n').map((line) => JSON.parse(line));
  for (const { time, level, message, ...rest } of records) {
    assert.equal(new Date(time).toISOString(), time);
    assert.match(level, /^(debug|info)$/);
    assert.deepEqual([typeof message, rest], ['string', {}]);
  }
  for (const text of ['a"},{"level":"error\\', 'two?lines? é', 'stopping on SIGTERM'])
    assert.ok(records.some(({ message }) => message.includes(text)), `${text} in ${stderr}`);
});

test('a stop tells every client, over TCP and WebSocket', async (t) => {
  const { daemon, client } = await startScene(t);
  const [watcher, page] = [await daemon.subscribe(), await daemon.connectWebSocket()];
  client.write('{"cmd":"step","ticks":1000000000}\n');
  while ((await page.call('status')).tick === 0);
  daemon.child.kill('SIGTERM');
  for (const each of [client, watcher, page]) {
    assert.deepEqual(await each.untilClosed(), []);
    assert.deepEqual(each.events, [STOPPING]);
  }
  assert.equal(page.closeCode, 1001);
  await daemon.closed;
});

test('a stop commits, and answers the edits that were waiting for the disk', async (t) => {
  const data = newFolder();
  const { daemon, client, disk } = await startOnFaultyDisk(t, data);
  const watcher = await daemon.connect();
  disk.set('stalled');
  client.write('{"cmd":"add"}\n');
  await daemon.printed(/has stalled/, 'stderr');
  client.write('{"cmd":"add"}\n'.repeat(9));
  while ((await watcher.call('status')).nodes < 11);
  daemon.child.kill('SIGTERM');
  await daemon.printed(/stopping on SIGTERM/, 'stderr');
  disk.clear('stalled');
  const replies = await client.untilClosed();
  assert.deepEqual(replies.map(({ ok }) => ok), Array(10).fill(true));
  assert.deepEqual(client.events, [STOPPING]);
  await daemon.closed;
  assert.equal((await (await startStored(t, data)).client.call('status')).nodes, 11);
});

test('a stop lets a client that is behind catch up, and outwaits none', async (t) => {
  const { daemon, client } = await startScene(t);
  await clog(daemon, client);
  const behind = await daemon.subscribe();
  behind.stopReading();
  for (let i = 0; i < 30; i++) {
    await client.add({ props: { text: 'x'.repeat(200_000) } });
    await client.call('step');
  }
  daemon.child.kill('SIGTERM');
  await client.untilClosed();
  behind.readOn();
  await behind.untilClosed();
  assert.deepEqual(behind.events, [STOPPING]);
  assert.deepEqual(await daemon.closed, { code: 0, signal: null });
});

test('a kicked WebSocket closes with 1008', async (t) => {
  const { daemon, client } = await startScene(t);
  const page = await daemon.connectWebSocket();
  await client.call('kick', { client: (await page.call('hello')).client });
  await page.untilClosed();
  assert.equal(page.closeCode, 1008);
});

test('--peer-timeout drops a peer that takes nothing, and keeps one that is only quiet', async (t) => {
  const { daemon, client } = await startScene(t, ['--peer-timeout', 2]);
  await clog(daemon, client);
  await daemon.printed(/warn dropped a connection: .*--peer-timeout/, 'stderr');
  assert.equal((await client.call('status')).clients, 1);
  const samples = await scrape(daemon);
  assert.deepEqual([breaches(samples, 'peer_time'), samples.buffered_bytes], [1, 0]);
});
