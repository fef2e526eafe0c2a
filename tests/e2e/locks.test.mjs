// Locks and revisions.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { connectEditor, snapshot } from './support/history.mjs';
import { pack } from './support/math.mjs';
import { times } from './support/scenes.mjs';
import { attach, script, startScripted } from './support/scripts.mjs';

const [ROOM, TABLE, CUP, YARD] = [2, 3, 4, 5];

async function furnish(t) {
  const daemon = await startDaemon(t);
  const [holder, other] = [await connectEditor(daemon), await connectEditor(daemon)];
  const plain = await daemon.connect();
  await plain.add({ name: 'room', children: [{ name: 'table', children: [{ name: 'cup' }] }] });
  await plain.add({ name: 'yard' });
  return { daemon, holder, other, plain };
}

/** Every kind of edit that writes `node` itself. */
const editsOf = (node) => [
  { cmd: 'set', node, name: 'x' },
  { cmd: 'set', node, props: { a: 1 }, behaviors: { spin: {} } },
  { cmd: 'set', node, bounds: null },
  { cmd: 'setTransform', node, position: [1, 0], scale: 2, teleport: true },
  { cmd: 'translate', node, by: [1, 0] },
  { cmd: 'rotate', node, axis: 'y', angle: 1 },
  { cmd: 'lookAt', node, target: [5, 6, 7] },
  { cmd: 'reparent', node, index: 0 },
  { cmd: 'reparent', node, parent: YARD, keep: 'world' },
  { cmd: 'detach', node },
];

const poses = (nodes) => ({
  cmd: 'setPoses',
  nodes,
  positions: pack(Float64Array, times(nodes.length, () => [1, 2, 3])),
});

test("a lock refuses every edit of another in its subtree, and none of its holder's", async (t) => {
  const { holder, plain } = await furnish(t);
  await holder.call('lock', { node: TABLE });
  const { document } = await plain.call('export', { node: YARD });
  const edits = [
    ...[TABLE, CUP].flatMap(editsOf),
    poses([YARD, CUP]),
    { cmd: 'add', parent: CUP },
    { cmd: 'load', document, parent: TABLE },
    { cmd: 'duplicate', node: CUP },
    { cmd: 'reparent', node: YARD, parent: CUP },
    { cmd: 'remove', node: CUP },
    { cmd: 'remove', node: ROOM },
    { cmd: 'detach', node: ROOM },
  ];
  const before = await snapshot(plain);
  for (const edit of edits) {
    const cause = new RegExp(`locked by client ${holder.id}$`);
    await plain.refused(edit, 'conflict', cause);
    if (edit.cmd !== 'load') {
      const commands = [{ cmd: 'set', node: YARD, name: 'z' }, edit];
      assert.equal((await plain.refused({ cmd: 'batch', commands }, 'conflict', cause)).index, 1);
    }
    assert.deepEqual(await snapshot(plain), before);
  }
  for (const edit of edits.filter(({ cmd, node }) => !(cmd === 'remove' && node === ROOM))) {
    assert.ok((await holder.request(edit)).ok, JSON.stringify(edit));
    await holder.call('undo');
  }
  assert.deepEqual(await snapshot(plain), before);
});

test('others can still move its ancestors, copy it and work beside it', async (t) => {
  const { holder, other } = await furnish(t);
  await holder.call('lock', { node: TABLE });
  await other.call('translate', { node: ROOM, by: [1, 0] });
  await other.call('duplicate', { node: TABLE });
  await other.call('add', { parent: ROOM, index: 0 });
  await other.call('setCamera', { node: CUP });
  await other.call('lock', { node: YARD });
  // But they cannot shut the holder out by putting it inside a lock of their own.
  await other.refused({ cmd: 'reparent', node: ROOM, parent: YARD }, 'conflict');
  await holder.call('set', { node: CUP, name: 'mine' });
});

test('locks of two clients never overlap, however large the subtree', async (t) => {
  const { holder, other } = await furnish(t);
  await other.add({ parent: ROOM, index: 0, children: times(50, () => ({})) });
  for (const node of [TABLE, TABLE, CUP]) await holder.call('lock', { node });
  for (const node of [1, ROOM, TABLE, CUP]) await other.refused({ cmd: 'lock', node }, 'conflict');
  await other.refused({ cmd: 'lock', node: 999 }, 'not_found');
  assert.deepEqual((await other.call('locks')).locks, [
    { node: TABLE, client: holder.id },
    { node: CUP, client: holder.id },
  ]);
});

test('a lock ends by unlock, by removal and by disconnection, each with its event', async (t) => {
  const { holder, other } = await furnish(t);
  await other.subscribe({ events: ['lock'] });
  for (const node of [TABLE, CUP, YARD]) await holder.call('lock', { node });
  const commands = [{ cmd: 'remove', node: YARD }, { cmd: 'get' }];
  await holder.refused({ cmd: 'batch', commands }, 'invalid_argument');
  await other.call('unlock', { node: TABLE });
  await other.call('unlock', { node: TABLE });
  await holder.call('remove', { node: TABLE });
  await holder.call('undo');
  holder.destroy();
  await other.until(() => other.events.length === 6);
  const event = (locked) => (node) => ({ event: 'lock', client: holder.id, node, locked });
  const expected = [true, false].flatMap((locked) => [TABLE, CUP, YARD].map(event(locked)));
  Object.assign(expected[3], { by: other.id, byName: '' });
  assert.deepEqual(other.events, expected);
  await other.call('remove', { node: YARD });
});

test('the holder of a broken lock is told once, and by whom, even if it has not asked', async (t) => {
  const { holder, other } = await furnish(t);
  await other.call('hello', { name: 'Ben' });
  const broken = { event: 'lock', client: holder.id, node: CUP, locked: false, by: other.id, byName: 'Ben' };
  for (const isSubscribed of [false, true]) {
    await holder.call('lock', { node: CUP });
    if (isSubscribed) await holder.subscribe({ events: ['lock'] });
    await other.call('unlock', { node: CUP });
    assert.deepEqual(await holder.takeEvents(), [broken]);
  }
});

test('an undo waits for a lock, and keeps its step', async (t) => {
  const { holder, other } = await furnish(t);
  await other.call('remove', { node: CUP });
  await holder.call('lock', { node: TABLE });
  await other.refused({ cmd: 'undo' }, 'conflict', /for now.*locked/);
  await holder.call('unlock', { node: TABLE });
  await other.call('undo');
  assert.equal((await other.get(CUP)).parent, TABLE);
});

test('a connection holds 10,000 locks', async (t) => {
  const { holder, plain } = await furnish(t);
  const top = await plain.add({ children: times(10000, () => ({})) });
  await Promise.all(times(10000, (i) => holder.call('lock', { node: top + 1 + i })));
  await holder.refused({ cmd: 'lock', node: YARD }, 'limit', /10000 locks/);
});

test('each command raises the revision of its node, and ifRevision guards it', async (t) => {
  const { holder: me, plain } = await furnish(t);
  let { revision } = await me.get(CUP);
  assert.equal(revision, 1);
  for (const edit of editsOf(CUP)) {
    await me.refused({ ...edit, ifRevision: revision + 1 }, 'conflict', /at revision/);
    assert.equal((await me.request({ ...edit, ifRevision: revision })).revision, ++revision);
  }
  await me.refused({ cmd: 'remove', node: CUP, ifRevision: 1 }, 'conflict');
  assert.deepEqual(await plain.request({ cmd: 'set', node: CUP, name: 'n' }), { ok: true });
  await plain.request(poses([CUP]));
  assert.equal((await me.get(CUP)).revision, (revision += 2));

  await me.call('remove', { node: CUP, ifRevision: revision });
  await me.call('undo');
  assert.ok((await me.get(CUP)).revision > revision);
  assert.equal((await me.get(TABLE)).revision, 1);
  assert.equal((await me.call('add', { position: [1, 2], name: 'new' })).revision, 1);
});

test('a failed batch and a behavior raise no revision', async (t) => {
  const { holder: me } = await furnish(t);
  const spin = { cmd: 'set', node: CUP, behaviors: { spin: {} }, ifRevision: 1 };
  await me.refused({ cmd: 'batch', commands: [spin, spin] }, 'conflict');
  const { results } = await me.call('batch', { commands: [spin, { ...spin, ifRevision: 2 }] });
  assert.deepEqual(results.map((result) => result.revision), [2, 3]);
  await me.call('step', { ticks: 5 });
  assert.equal((await me.get(CUP)).revision, 3);
});

test('frames carry revisions only to those who ask', async (t) => {
  const { daemon, plain } = await furnish(t);
  const [asking, usual] = [await daemon.subscribe({ fields: ['revision'] }), await daemon.subscribe()];
  await Promise.all([asking.takeFrames(), usual.takeFrames()]);
  await plain.call('translate', { node: CUP, by: [1, 0] });
  assert.deepEqual((await asking.sync())[0].changed, [{ node: CUP, revision: 2 }]);
  assert.equal((await usual.sync())[0].changed, undefined);
});

test('the lock on a node that a script removes ends in that tick', async (t) => {
  const mayfly = script('function M.onPhysicsProcess(node) node:remove() end');
  const { client } = await startScripted(t, { mayfly });
  const node = await attach(client, 'mayfly');
  await client.call('lock', { node });
  await client.subscribe({ events: ['lock'] });
  await client.call('step');
  const heard = await client.takeEvents();
  assert.deepEqual(heard.map((each) => [each.node, each.locked]), [[node, false]]);
});
