// /healthz and /metrics. PROMTOOL names Prometheus's checker, if it is not on the PATH.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { scrape } from './support/metrics.mjs';
import { repository, run } from './support/programs.mjs';
import { assertHas } from './support/scenes.mjs';
import { newFolder, startOnFaultyDisk } from './support/storage.mjs';
import { startSecure } from './support/tls.mjs';

async function assertAccepted(server) {
  const { text, headers } = await server.fetch('/metrics');
  assert.equal(headers['content-type'], 'text/plain; version=0.0.4; charset=utf-8');
  const command = [process.env.PROMTOOL ?? 'promtool', 'check', 'metrics'];
  const { code, stdout, stderr } = await run('/usr/bin/env', command, { input: text });
  assert.deepEqual([code, stdout + stderr], [0, '']);
  return text;
}

test('promtool accepts every metric, and the manual lists just those', async (t) => {
  const { secure } = await startSecure(t, ['--data', newFolder()]);
  await (await secure.connect()).call('step');
  const text = await assertAccepted(secure);
  const manual = fs.readFileSync(path.join(repository, 'docs/server.md'), 'utf8');
  const names = (source, pattern) => [...source.matchAll(pattern)].map(([, name]) => name).sort();
  const rows = manual.match(/^\| `scened_[^|]*/gm).join('');
  assert.deepEqual(names(rows, /(scened_\w+)/g), names(text, /^# TYPE (\w+)/gm));
  for (const limit of names(text, /limit="(\w+)"/g)) assert.ok(manual.includes(`\`${limit}\``), limit);
  const days = ((await scrape(secure)).tls_certificate_expiry_timestamp_seconds - Date.now() / 1000) / 86400;
  assert.equal(Math.round(days), 2);
});

test("a scene's name stays one label, whatever it holds", async (t) => {
  const { daemon, client } = await startScene(t);
  const labels = {
    'a"} 7\nscened_forged 1': String.raw`a\"} 7\nscened_forged 1`,
    'ends in \\': 'ends in \\\\',
    '\\n': '\\\\n',
    '# é 😀 %s\t\r': '# é 😀 %s\t\r',
  };
  for (const scene of Object.keys(labels)) await client.call('createScene', { scene });
  await assertAccepted(daemon);
  const samples = await scrape(daemon);
  for (const label of Object.values(labels)) assert.equal(samples[`scene_nodes{scene="${label}"}`], 1);
  assert.equal(samples.forged, undefined);
});

test('the figures are those of what happened, and outlast a dropped scene', async (t) => {
  const { daemon, client } = await startScene(t);
  await client.call('createScene', { scene: 'match' });
  await client.call('use', { scene: 'match' });
  await client.add({ children: [{}, {}] });
  await client.call('step', { ticks: 5 });
  await client.refused({ cmd: 'get', node: 99 }, 'not_found');
  await client.refused('{', 'parse_error');
  const watcher = await daemon.subscribe();
  const before = await scrape(daemon);
  assertHas(before, {
    scenes: 2,
    nodes: 5,
    'scene_nodes{scene="match"}': 4,
    'scene_clients{scene="main"}': 1,
    clients: 2,
    subscribers: 1,
    lagging_subscribers: 0,
    requests_total: 7,
    sent_bytes_total: client.bytesReceived + watcher.bytesReceived,
    'errors_total{code="not_found"}': 1,
    'errors_total{code="parse_error"}': 1,
    'errors_total{code="cycle"}': 0,
    tick_duration_seconds_count: 5,
    'tick_duration_seconds_bucket{le="+Inf"}': 5,
    'tick_lateness_seconds_bucket{le="0.001"}': 5,
    connections_total: 3,
  });
  assert.ok(before['scene_busy_seconds_total{scene="match"}'] > 0);
  assert.ok(before.process_resident_memory_bytes > 1e6);

  const request = '{"cmd":"dropScene","scene":"match"}';
  await client.request(request);
  assertHas(await scrape(daemon), {
    'scene_nodes{scene="match"}': undefined,
    tick_duration_seconds_count: 5,
    received_bytes_total: before.received_bytes_total + request.length + 1,
  });
});

test('a stalled subscriber counts as lagging until it has caught up', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add();
  const stalled = await daemon.subscribe();
  stalled.stopReading();
  for (let i = 0; i < 100; i++) {
    await client.call('set', { node, props: { text: String(i).padEnd(200000) } });
    await client.call('step');
  }
  assert.equal((await scrape(daemon)).lagging_subscribers, 1);
  stalled.readOn();
  await stalled.sync();
  assert.equal((await scrape(daemon)).lagging_subscribers, 0);
});

test('ticks that a frozen daemon missed are counted as dropped', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real']);
  await client.call('status');
  daemon.child.kill('SIGSTOP');
  await new Promise((done) => setTimeout(done, 500)); // The stall itself.
  daemon.child.kill('SIGCONT');
  await daemon.printed(/dropped \d+ ticks/, 'stderr');
  const { droppedTicks } = await client.call('status');
  const samples = await scrape(daemon);
  assert.ok(droppedTicks > 0 && samples.dropped_ticks_total >= droppedTicks);
  assert.ok(samples.late_ticks_total > 0);
});

test('/healthz fails for as long as the disk does, and commits are timed', async (t) => {
  const { daemon, client, disk } = await startOnFaultyDisk(t, newFolder());
  const commits = (await scrape(daemon)).commit_duration_seconds_count;
  await client.add();
  assert.ok((await scrape(daemon)).commit_duration_seconds_count > commits);
  assertHas(await daemon.fetch('/healthz'), { status: 200, text: 'ok\n' });
  assertHas(await daemon.fetch('/metrics', { method: 'HEAD' }), { status: 200, text: '' });

  disk.set('full');
  await assert.rejects(client.add(), /closed/);
  assert.equal((await daemon.fetch('/healthz')).status, 503);
  assert.equal((await scrape(daemon)).storage_failing, 1);
  disk.clear('full');
  await daemon.printed(/works again, and everything/, 'stderr');
  assert.equal((await daemon.fetch('/healthz')).status, 200);
});
