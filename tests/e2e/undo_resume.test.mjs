// Undo that outlasts a connection or a visit to another scene. The simulation covers the hour.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded, untilDismissed } from './support/access.mjs';
import { startDaemon } from './support/daemon.mjs';
import { connectEditor, labels } from './support/history.mjs';
import { startRelay } from './support/relay.mjs';
import { next, open } from './support/web_client.mjs';

async function leave(client) {
  client.halfClose();
  await client.untilClosed();
}

const resume = (daemon, { me }, fields) => connectEditor(daemon, undefined, { resume: me.session, ...fields });

for (const threads of [1, 4]) {
  const flags = ['--threads', threads];

  test(`a later connection takes over undo and redo (${threads} threads)`, async (t) => {
    const daemon = await startDaemon(t, flags);
    const first = await connectEditor(daemon);
    assert.equal(first.me.resumed, undefined);
    const node = await first.add({ name: 'crate', label: 'Add' });
    await first.call('remove', { node, gesture: 'g' });
    await first.add({ label: 'Undone' });
    await first.call('undo');
    await leave(first);

    const second = await resume(daemon, first, { history: undefined });
    assert.deepEqual([second.me.resumed, second.me.session], [true, first.me.session]);
    assert.deepEqual(await labels(second, 'redo'), ['Undone']);
    await second.call('undo');
    assert.equal((await second.get(node)).name, 'crate');
    await second.call('undo');
    assert.deepEqual((await second.get(1)).children, []);
  });

  test(`a resume ends the old connection, wherever it is (${threads} threads)`, async (t) => {
    const daemon = await startDaemon(t, flags);
    const old = await connectEditor(daemon);
    const node = await old.add({ label: 'In the level', gesture: 'g' });
    await old.call('createScene', { scene: 'play' });
    await old.call('use', { scene: 'play' });
    assert.deepEqual(await labels(old), []);
    await old.add({ label: 'In the copy' });
    await old.call('lock', { node });

    const fresh = await resume(daemon, old, { scene: 'play' });
    await fresh.call('lock', { node });
    assert.deepEqual(await labels(fresh), ['In the copy']);
    assert.equal((await untilDismissed(old)).reason, 'resumed');

    const third = await resume(daemon, old);
    assert.equal((await untilDismissed(fresh)).reason, 'resumed');
    await third.add({ label: 'No part of that gesture', gesture: 'g' });
    assert.deepEqual(await labels(third), ['No part of that gesture', 'In the level']);
  });
}

test('of many that resume at once, one is left, and it has the steps', async (t) => {
  const daemon = await startDaemon(t);
  const first = await connectEditor(daemon);
  await first.call('createScene', { scene: 'room' });
  await first.add({ label: 'Kept' });
  const rivals = await Promise.all(Array.from({ length: 20 }, () => daemon.connect()));
  const hello = (client, i) =>
    client.call('hello', { resume: first.me.session, scene: i % 2 ? 'room' : 'main' });
  await Promise.all(rivals.map(hello));
  const visits = await Promise.allSettled(rivals.map((client) => client.call('use', { scene: 'main' })));
  const left = rivals.filter((_, i) => visits[i].status === 'fulfilled');
  assert.equal(left.length, 1);
  assert.deepEqual(await labels(left[0]), ['Kept']);
});

test('what others write while a history waits is a conflict', async (t) => {
  const daemon = await startDaemon(t);
  const [me, other] = [await connectEditor(daemon), await daemon.connect()];
  await me.call('set', { node: 1, name: 'mine' });
  await leave(me);
  await other.call('set', { node: 1, name: 'theirs' });
  await (await resume(daemon, me)).refused({ cmd: 'undo' }, 'conflict', /the name of node 1/);
});

test("a secret that is wrong or another client's gives nothing, and harms nobody", async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const owner = await logIn(daemon, 'editor-token', { history: true });
  await owner.add({ label: 'Mine' });
  const { session } = owner.me;
  for (const [token, secret] of [
    ['admin-token', session],
    ['editor-token', session.slice(1)],
    ['editor-token', '0'.repeat(session.length)],
    ['editor-token', ''],
  ]) {
    const client = await logIn(daemon, token, { resume: secret });
    assert.equal(client.me.resumed, false);
    assert.ok(![session, secret, undefined].includes(client.me.session));
    assert.deepEqual(await labels(client), []);
  }
  const player = await logIn(daemon, 'player-token', { resume: session });
  assert.deepEqual([player.me.resumed, player.me.session], [false, undefined]);
  await admin.refused({ cmd: 'hello', resume: 7 }, 'invalid_argument', /"resume"/);
  assert.deepEqual(await labels(owner), ['Mine']);

  await owner.call('hello', { token: 'admin-token' });
  assert.deepEqual(await labels(owner), []);
  assert.deepEqual(await labels(await logIn(daemon, 'editor-token', { resume: session })), ['Mine']);
});

test('a history ends with "history":false, and with its scene', async (t) => {
  const daemon = await startDaemon(t);
  const me = await connectEditor(daemon);
  await me.call('createScene', { scene: 'room' });
  await me.add({});
  await me.call('use', { scene: 'room' });
  await me.add({});
  await me.call('use', { scene: 'main' });
  await me.call('dropScene', { scene: 'room' });
  await me.call('createScene', { scene: 'room' });
  await me.call('use', { scene: 'room' });
  assert.deepEqual(await labels(me), []);
  await me.call('hello', { history: false });
  assert.equal((await resume(daemon, me)).me.resumed, false);
});

test('a scene keeps 64 waiting histories, and lets the empty ones go first', async (t) => {
  const daemon = await startDaemon(t);
  const visit = async (edits) => {
    const client = await connectEditor(daemon);
    if (edits) await client.add({});
    await leave(client);
    return client;
  };
  const [oldest, second] = [await visit(true), await visit(true)];
  for (let i = 0; i < 70; i++) await visit(false);
  for (let i = 0; i < 63; i++) await visit(true);
  assert.equal((await resume(daemon, oldest)).me.resumed, false);
  assert.deepEqual(await labels(await resume(daemon, second)), ['add']);
});

test('the TypeScript client resumes by itself, and hands its secret on', async (t) => {
  const daemon = await startDaemon(t);
  const relay = await startRelay(t, daemon.port);
  const reconnect = { minDelay: 0.01 };
  const reopened = (client) => next(client, 'state', ({ state }) => state === 'open');
  const page = await open(t, relay.address, { history: true, reconnect });
  await page.add({ label: 'Add' });
  relay.cut();
  await reopened(page);
  assert.equal(page.server.resumed, true);
  assert.deepEqual(await labels(page), ['Add']);

  const lost = reopened(page);
  const twin = await open(t, daemon.address, { resume: page.server.session, reconnect });
  await lost;
  assert.notEqual(page.server.session, twin.server.session);
  assert.deepEqual(await labels(page), []);
  assert.equal((await twin.undo()).label, 'Add');
});

test('a player that logs in as an editor can resume a session that holds a lock', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  await admin.subscribe({ events: ['lock'] });
  const editor = await logIn(daemon, 'editor-token', { history: true });
  await editor.call('lock', { node: await editor.add({}) });
  const player = await logIn(daemon, 'player-token');
  const hello = { token: 'editor-token', history: true, resume: editor.me.session };
  assert.equal((await player.call('hello', hello)).resumed, true);
  await admin.until(() => admin.events.length === 2);
  assert.deepEqual(admin.events.map(({ locked }) => locked), [true, false]);
});
