// --data on a disk that is slow, failing or full.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { newFolder, portrait, startOnFaultyDisk, startStored } from './support/storage.mjs';

const lines = (...requests) => requests.map((request) => `${JSON.stringify(request)}\n`).join('');

async function untilNodes(client, count) {
  while ((await client.call('status')).nodes < count);
}

for (const [fault, cause] of [
  ['full', /disk is full/],
  ['broken', /I\/O error/],
  ['unsynced', /I\/O error/],
]) {
  test(`a disk that is ${fault} acknowledges nothing, and the daemon recovers with it`, async (t) => {
    const data = newFolder();
    const { daemon, client, disk } = await startOnFaultyDisk(t, data);
    await client.add({ name: 'before' });
    const [editor, page] = [await daemon.connect(), await daemon.connectWebSocket()];
    disk.set('stalled');
    editor.write(lines({ cmd: 'add', quiet: true }, { cmd: 'status' }));
    await daemon.printed(/has stalled/, 'stderr');
    page.write(lines({ cmd: 'add', name: 'unknown' }));
    await untilNodes(client, 4);
    disk.set(fault);
    disk.clear('stalled');
    assert.deepEqual(await page.untilClosed(), []);
    // Its write was done before the disk stalled, so only a failed sync can spoil it.
    if (fault === 'unsynced') assert.deepEqual(await editor.untilClosed(), []);
    else assert.equal((await editor.reply()).ok, true);

    const frozen = await portrait(client);
    for (const request of [
      { cmd: 'add' },
      { cmd: 'pause' },
      { cmd: 'batch', commands: [{ cmd: 'remove', node: '/before' }] },
      { cmd: 'backup' },
    ]) {
      await client.refused(request, 'io_error', cause);
    }
    await client.call('batch', { commands: [{ cmd: 'get', node: '/before' }] });
    assert.deepEqual(await portrait(client), frozen);
    assert.equal((await client.call('status')).storage, 'failing');

    disk.clear(fault);
    await daemon.printed(/the disk works again/, 'stderr');
    assert.equal((await client.call('status')).storage, 'ok');
    await client.add({ name: 'after' });
    const before = await portrait(client);
    await daemon.crash();
    assert.deepEqual(await portrait((await startStored(t, data)).client), before);
  });
}

test('every command that changes what is stored is refused while the disk fails', async (t) => {
  const { daemon, client, disk } = await startOnFaultyDisk(t, newFolder());
  const node = await client.add({});
  disk.set('broken');
  const editor = await daemon.connect();
  await assert.rejects(editor.add({}), /connection closed/);
  for (const [cmd, fields] of Object.entries({
    remove: { node },
    detach: { node },
    reparent: { node, parent: 1 },
    duplicate: { node },
    set: { node, name: 'x' },
    setCamera: { node },
    setTransform: { node, scale: 2 },
    translate: { node, by: [1, 0, 0] },
    rotate: { node, axis: 'x', angle: 1 },
    lookAt: { node, target: [1, 0, 0] },
    setPoses: { nodes: [node], positions: Buffer.alloc(24).toString('base64') },
    load: { file: 'level.glb' },
    resume: {},
    undo: {},
    redo: {},
  })) {
    await client.refused({ cmd, ...fields }, 'io_error');
  }
  const { code, stderr } = await daemon.crash('SIGTERM');
  assert.equal(code, 1);
  assert.match(stderr, /scened: the scene cannot be saved/);
});

test('edits that run into a real limit on file size are kept up to the last reply', async (t) => {
  const data = newFolder();
  const { daemon, client } = await startStored(t, data);
  execFileSync('prlimit', [`--pid=${daemon.child.pid}`, '--fsize=300000:']);
  const added = [];
  await assert.rejects(async () => {
    for (;;) added.push(await client.add({ props: { text: 'x'.repeat(5000) } }));
  }, /connection closed/);
  await daemon.crash();
  assert.ok(added.length > 0);
  assert.deepEqual((await (await startStored(t, data)).client.get(1)).children, added);
});

test('a backup that does not fit leaves no file, and edits go on', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  await first.client.add({ props: { text: 'x'.repeat(900_000) } });
  await first.daemon.stop();
  const { daemon, client } = await startStored(t, data);
  const limit = (size) => execFileSync('prlimit', [`--pid=${daemon.child.pid}`, `--fsize=${size}:`]);
  limit(500_000);
  await client.refused({ cmd: 'backup' }, 'io_error', /cannot write backups/);
  assert.deepEqual(fs.readdirSync(path.join(data, 'backups')), []);
  await client.add({});
  limit('unlimited');
});

test('a stalled disk holds replies in order, but no tick, frame or reader', async (t) => {
  const { daemon, client, disk } = await startOnFaultyDisk(t, newFolder(), ['--clock', 'real']);
  const editor = await daemon.subscribe();
  disk.set('stalled');
  const answered = [];
  const replies = [
    editor.call('add', { behaviors: { spin: {} } }, () => answered.push('add')),
    editor.call('get', { node: 2 }, () => answered.push('get')),
  ];
  await daemon.printed(/has stalled/, 'stderr');
  await editor.until(() => editor.frames.length > 10);
  assert.equal((await client.get(2)).node, 2);
  assert.deepEqual(answered, []);

  // The client fails if a frame comes before the reply to subscribe.
  const late = await daemon.connect();
  replies.push(late.add({}), late.subscribe());
  const leaving = await daemon.connect();
  leaving.write(lines({ cmd: 'add' }));
  leaving.halfClose();
  await untilNodes(client, 4);
  editor.frames.length = 0;
  await editor.until(() => editor.frames.length > 3);
  assert.equal(late.bytesReceived + leaving.bytesReceived, 0);

  disk.clear('stalled');
  await Promise.all(replies);
  assert.deepEqual(answered, ['add', 'get']);
  await late.untilWhole();
  assert.equal((await leaving.untilClosed()).length, 1);
});

test('a client whose replies are held is read from only so far', async (t) => {
  const { daemon, client, disk } = await startOnFaultyDisk(t, newFolder());
  const editor = await daemon.connect();
  disk.set('stalled');
  const id = 'x'.repeat(10_000);
  const replies = Array.from({ length: 500 }, () => editor.call('add', { id }));
  await untilNodes(client, 100);
  for (let i = 0; i < 200; i++) assert.ok((await client.call('status')).nodes < 120);
  disk.clear('stalled');
  assert.equal((await Promise.all(replies)).at(-1).node, 501);
});

test('a revision that a crash has lost is never given to another edit', async (t) => {
  const data = newFolder();
  const seen = [];
  let node;
  for (let crash = 0; crash < 2; crash++) {
    const { daemon, client, disk } = await startOnFaultyDisk(t, data);
    node ??= await client.add({});
    const stored = (await client.get(node)).revision;
    disk.set('full');
    const editor = await daemon.connect();
    editor.write(lines({ cmd: 'set', node, name: 'lost' }));
    await editor.untilClosed();
    seen.push((await client.get(node)).revision);
    assert.ok(seen.at(-1) > stored);
    await daemon.crash();
  }
  await (await startStored(t, data)).daemon.stop();
  const { client } = await startStored(t, data);
  const commands = [{ cmd: 'set', node, name: 'rolled back' }, { cmd: 'remove', node: 999 }];
  await client.refused({ cmd: 'batch', commands }, 'not_found');
  await client.call('set', { node, name: 'kept', ifRevision: 1 });
  assert.ok(seen[0] < seen[1] && seen[1] < (await client.get(node)).revision);
  await client.refused({ cmd: 'set', node, name: 'stale', ifRevision: seen[0] }, 'conflict');
});
