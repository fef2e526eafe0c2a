// Undo and redo: steps, gestures, conflicts and bounds.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { connectEditor, labels, snapshot } from './support/history.mjs';
import { times } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const UNDO = { cmd: 'undo' };

async function twoEditors(t, flags) {
  const daemon = await startDaemon(t, flags);
  const [me, other] = [await connectEditor(daemon), await connectEditor(daemon)];
  return { daemon, me, other };
}

test('a connection keeps steps only with history, and only its own', async (t) => {
  const { daemon, me, other } = await twoEditors(t);
  const plain = await daemon.connect();
  await plain.add({});
  await plain.refused(UNDO, 'not_found', /"history":true/);
  await me.add({});
  await other.refused(UNDO, 'not_found', /nothing to undo$/);
  await me.refused({ cmd: 'redo' }, 'not_found', /nothing to redo/);
  await me.call('hello', { name: 'renamed' });
  assert.deepEqual(await labels(me), ['add']);
  await me.call('hello', { history: false });
  await me.refused(UNDO, 'not_found');
});

test('history lists the steps, and reads and refusals are none', async (t) => {
  const { me } = await twoEditors(t);
  const node = await me.add({ label: 'Add "crate"' });
  await me.call('translate', { node, by: [1, 0] });
  await me.call('batch', { commands: [{ cmd: 'get', node }] });
  await me.refused({ cmd: 'reparent', node, parent: node }, 'cycle');
  await me.call('pause');
  await me.call('batch', { commands: [{ cmd: 'remove', node, label: 'Tidy' }] });
  assert.equal((await me.call('undo')).label, 'Tidy');
  assert.deepEqual(await me.call('history'), {
    ok: true,
    undo: [
      { label: 'translate', cmd: 'translate', node },
      { label: 'Add "crate"', cmd: 'add', node },
    ],
    redo: [{ label: 'Tidy', cmd: 'batch', node }],
  });
  assert.equal((await me.call('history', { limit: 1 })).undo.length, 1);
  await me.call('set', { node, name: 'new' });
  assert.deepEqual(await labels(me, 'redo'), []);
  await me.refused({ cmd: 'set', node, label: 'x'.repeat(1025) }, 'limit', /"label"/);
  await me.refused({ cmd: 'batch', commands: [UNDO] }, 'invalid_argument');
});

test('a gesture is one step of any length, until something comes between', async (t) => {
  const { me } = await twoEditors(t, ['--max-history-size', '16KiB']);
  const node = await me.add({});
  const drag = () => me.call('translate', { node, by: [1, 0], gesture: 'drag' });
  await Promise.all(times(2000, drag));
  await me.call('set', { node, name: 'between' });
  await drag();
  await me.call('undo');
  await me.call('redo');
  await drag();
  assert.deepEqual(await labels(me), ['translate', 'translate', 'set', 'translate', 'add']);
  for (const x of [2001, 2000, 2000, 0]) {
    await me.call('undo');
    assert.equal((await me.get(node)).position[0], x);
  }
});

test('a write by another in the middle of a gesture is not undone with it', async (t) => {
  const { me, other } = await twoEditors(t);
  const node = await other.add({});
  await me.call('setTransform', { node, position: [1, 0], gesture: 'g' });
  await other.call('setTransform', { node, position: [2, 0] });
  await me.call('setTransform', { node, position: [3, 0], gesture: 'g' });
  await me.refused(UNDO, 'conflict', /dropped.*position of node 2/);
});

test('a conflict drops a whole batch, changes nothing, and uncovers the step before', async (t) => {
  const { me, other } = await twoEditors(t);
  const [a, b] = [await other.add({}), await other.add({})];
  await me.call('set', { node: a, name: 'first' });
  const commands = [
    { cmd: 'set', node: b, props: { hp: 1 } },
    { cmd: 'set', node: a, name: 'second' },
  ];
  await me.call('batch', { commands });
  await other.call('set', { node: b, props: { hp: 1 } });
  const before = await snapshot(me);
  await me.refused(UNDO, 'conflict', /the prop "hp" of node 3/);
  assert.deepEqual(await snapshot(me), before);
  await me.call('undo');
  assert.equal((await me.get(a)).name, '');
});

test("a client without history conflicts too, but its failed batch doesn't", async (t) => {
  const { daemon, me } = await twoEditors(t);
  const plain = await daemon.connect();
  const hide = { cmd: 'set', node: await plain.add({}), visible: false };
  await me.request(hide);
  await plain.refused({ cmd: 'batch', commands: [hide, { cmd: 'get', node: 9 }] }, 'not_found');
  await me.call('undo');
  await plain.request(hide);
  await me.refused({ cmd: 'redo' }, 'conflict', /visibility/);
});

test('two who took turns undo in turn, and redo in turn', async (t) => {
  const { me, other } = await twoEditors(t);
  const turns = [
    [me, { cmd: 'add', children: [{}] }],
    [other, { cmd: 'setTransform', node: 2, position: [1, 0] }],
    [me, { cmd: 'setTransform', node: 2, position: [2, 0] }],
    [other, { cmd: 'add', parent: 3 }],
    [me, { cmd: 'set', node: 4, props: { hp: 1 } }],
    [other, { cmd: 'reparent', node: 4, parent: null }],
    [me, { cmd: 'setCamera', node: 4 }],
    [other, { cmd: 'setCamera', node: 3 }],
    [me, { cmd: 'remove', node: 4 }],
    [other, { cmd: 'remove', node: 2 }],
  ];
  const scenes = [await snapshot(me)];
  for (const [who, { cmd, ...fields }] of turns) {
    await who.call(cmd, fields);
    scenes.push(await snapshot(me));
  }
  for (let round = 0; round < 2; round++) {
    for (let i = turns.length; i-- > 0; ) {
      await turns[i][0].call('undo');
      assert.deepEqual(await snapshot(me), scenes[i]);
    }
    for (const [i, [who]] of turns.entries()) {
      await who.call('redo');
      assert.deepEqual(await snapshot(me), scenes[i + 1]);
    }
  }
});

test('a refusal names the person and the node, even once they have gone', async (t) => {
  const daemon = await startDaemon(t);
  const [me, ben, cy] = await Promise.all(['Ada', 'Ben', 'Cy'].map((name) => connectEditor(daemon, name)));
  const refused = async (cmd, cause) => {
    const { message } = await me.refused({ cmd }, 'conflict');
    assert.equal(message, `cannot ${cmd}, so the step was dropped: ${cause}`);
  };
  const BEN = `client ${ben.id} ("Ben")`;
  const node = await me.add({ name: 'crate' });
  for (const who of [ben, me]) await who.call('set', { node, layer: 1 });
  for (const who of [me, ben]) await who.call('undo');
  await refused('redo', `${BEN} has since taken back a change of the layer of node 2 ("crate")`);

  for (const who of [me, ben, cy]) await who.call('set', { node, layer: 2 });
  await cy.call('undo');
  await refused('undo', `${BEN} has since written the layer of node 2 ("crate")`);
  await refused('undo', `node 2 ("crate") would go, and ${BEN} has since worked on it or under it`);

  await me.call('set', { node, visible: false });
  await ben.call('remove', { node });
  ben.halfClose();
  await ben.untilClosed();
  await refused('undo', `${BEN} has since removed node 2 ("crate")`);
});

test("another's child is safe after a removal and its undo, though its history has ended", async (t) => {
  const { me, other } = await twoEditors(t);
  const node = await me.add({});
  await other.add({ parent: node });
  await me.call('remove', { node });
  await other.call('hello', { history: false });
  await me.call('undo');
  await me.refused(UNDO, 'conflict', /would go/);
});

test('cancel takes back an open gesture, and gives back what could be redone', async (t) => {
  const { me, other } = await twoEditors(t);
  const node = await other.add({});
  await other.call('translate', { node, by: [1, 0] });
  await me.call('set', { node, name: 'a', label: 'Name' });
  await me.call('undo');
  const before = await snapshot(me);
  const cancel = async (gesture) => (await me.call('cancel', { gesture })).cancelled;
  await me.call('translate', { node, by: [1, 0], gesture: 'drag' });
  await me.add({ parent: node, gesture: 'drag' });
  assert.deepEqual(await labels(me, 'redo'), []);
  assert.deepEqual([await cancel('slide'), await cancel('drag'), await cancel('drag')], [false, true, false]);
  assert.deepEqual(await snapshot(me), before);
  assert.deepEqual([await labels(me), await labels(me, 'redo')], [[], ['Name']]);
  await other.call('undo');
  await me.call('redo');

  await me.add({ gesture: 'drag' });
  await me.call('undo');
  await me.call('redo');
  assert.equal(await cancel('drag'), false);
});

test('a removed node finds its place among siblings that have changed', async (t) => {
  const { me, other } = await twoEditors(t);
  const ids = await Promise.all(times(7, () => other.add({})));
  const children = async () => (await me.get(1)).children.map((id) => ids.indexOf(id));
  await me.call('remove', { node: ids[3] });
  await other.call('remove', { node: ids[2] });
  await me.call('undo');
  assert.deepEqual(await children(), [0, 1, 3, 4, 5, 6]);
  await me.call('redo');
  await other.call('remove', { node: ids[1] });
  await other.call('remove', { node: ids[4] });
  await me.call('undo');
  assert.deepEqual(await children(), [0, 3, 5, 6]);
});

test('undoing a move conflicts if it would make a cycle', async (t) => {
  const { me, other } = await twoEditors(t);
  const parent = await other.add({ children: [{}] });
  await me.call('reparent', { node: parent + 1, parent: null });
  await other.call('reparent', { node: parent, parent: parent + 1 });
  await me.refused(UNDO, 'conflict', new RegExp(`dropped.*moved under it by client ${other.id}$`));
});

test("undoing an add never takes another's nodes with it", async (t) => {
  const { me, other } = await twoEditors(t);
  const theirs = await other.add({});

  // Their child goes under one of mine while that is somewhere else.
  const top = await me.add({ children: [{}] });
  await me.call('reparent', { node: top + 1, parent: null });
  await other.add({ parent: top + 1 });
  await me.call('undo');
  await me.refused(UNDO, 'conflict', /would go/);

  // I group their node, and the step that would take it out again is lost.
  const group = await me.add({});
  const commands = [
    { cmd: 'reparent', node: theirs, parent: group },
    { cmd: 'set', node: 1, name: 'x' },
  ];
  await me.call('batch', { commands });
  await other.call('set', { node: 1, name: 'y' });
  await me.refused(UNDO, 'conflict', /name/);
  await me.refused(UNDO, 'conflict', /would go/);
});

test('behaviors cause no conflict, and undo leaves what they did to other fields', async (t) => {
  const { me, other } = await twoEditors(t);
  const node = await other.add({ behaviors: { spin: {}, move: { velocity: [6, 0, 0] } } });
  await me.call('setTransform', { node, position: [0, 5, 0] });
  await me.call('step', { ticks: 10 });
  const { rotation } = await me.get(node);
  await me.call('undo');
  const after = await me.get(node);
  assert.deepEqual([after.position, after.rotation], [[0, 0, 0], rotation]);
});

test('a load is one step, and comes back with its ids', async (t) => {
  const { daemon, me, other } = await twoEditors(t);
  const watcher = await daemon.subscribe();
  const node = await other.add({ name: 'a', children: times(3000, () => ({ props: { k: 1 } })) });
  const { document } = await me.call('export', { node });
  const before = await snapshot(me);
  assert.equal((await me.call('load', { document, label: 'Paste' })).revision, 1);
  const after = await snapshot(me);
  await assertInSync(watcher);
  assert.equal((await me.call('undo')).label, 'Paste');
  assert.deepEqual(await snapshot(me), before);
  await me.call('redo');
  assert.deepEqual(await snapshot(me), after);
  await assertInSync(watcher);
});

test('the oldest steps go past --max-history', async (t) => {
  const { me } = await twoEditors(t, ['--max-history', '3']);
  for (const label of 'abcde') await me.add({ label });
  assert.deepEqual(await labels(me), ['e', 'd', 'c']);
});

test('past --max-history-size the largest history gives way, or the edit is refused', async (t) => {
  const { daemon, me, other } = await twoEditors(t, ['--max-history-size', '64KiB']);
  await other.add({ label: 'small' });
  const text = 'x'.repeat(20000);
  for (const label of 'abcdef') await me.call('set', { node: 1, props: { text }, label });
  assert.deepEqual(await labels(me), ['f', 'e', 'd']);
  assert.deepEqual(await labels(other), ['small']);

  const plain = await daemon.connect();
  const node = await plain.add({ children: times(1000, () => ({})) });
  await me.refused({ cmd: 'remove', node }, 'limit', /--max-history-size/);
  assert.equal((await me.get(node)).children.length, 1000);
  assert.deepEqual(await labels(me), ['f', 'e', 'd']);
});

test('an undo that meets a limit can be tried again', async (t) => {
  const { me, other } = await twoEditors(t, ['--max-nodes', '2']);
  const node = await other.add({});
  await me.call('remove', { node });
  const filler = await other.add({});
  await me.refused(UNDO, 'limit', /for now.*--max-nodes/);
  await other.call('remove', { node: filler });
  await me.call('undo');
  assert.deepEqual((await me.get(1)).children, [node]);
});
