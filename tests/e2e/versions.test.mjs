// Versions of a scene: saving, listing, restoring and copying them, and their limits.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { startScene } from './support/daemon.mjs';
import { Editor } from './support/editor.mjs';
import { Gltf } from './support/gltf_file.mjs';
import { connectEditor, snapshot } from './support/history.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { times } from './support/scenes.mjs';
import { attach, propsOf, script, scriptFolder } from './support/scripts.mjs';
import { folderFrom, newFolder, portrait, sqlite, startStored } from './support/storage.mjs';
import { assertInSync } from './support/view.mjs';

const save = async (client, name = 'saved') => (await client.call('saveVersion', { name })).version;
const restore = async (client, version) => (await client.call('restoreVersion', { version })).saved;
const list = async (client) => (await client.call('versions')).versions;
const reasons = async (client) => (await list(client)).map(({ reason }) => reason);
const addMany = (client, count) => client.add({ children: times(count - 1, () => ({})) });

// ---- Saving and restoring

test('versions are listed newest first, with who saved them and when', async (t) => {
  const { daemon } = await startScene(t);
  const client = await logIn(daemon, undefined, { name: 'Ann' });
  const before = Date.now() / 1000;
  await save(client, 'empty');
  await client.add({});
  assert.equal(await restore(client, 1), 2);
  const versions = await list(client);
  const by = { client: client.id, clientName: 'Ann' };
  assert.deepEqual(versions.map(({ time, ...rest }) => (assert.ok(time >= before - 1 && time <= Date.now() / 1000 + 1), rest)), [
    { version: 2, name: null, reason: 'restore', nodes: 2, ...by },
    { version: 1, name: 'empty', reason: 'saved', nodes: 1, ...by },
  ]);
  await client.call('deleteVersion', { version: 2 });
  assert.equal(await save(client), 3);

  for (const cmd of ['restoreVersion', 'deleteVersion']) await client.refused({ cmd, version: 2 }, 'not_found', /no version 2/);
  await client.refused({ cmd: 'createScene', scene: 'x', from: 'main', version: 0 }, 'not_found');
  await client.refused({ cmd: 'createScene', scene: 'x', version: 1 }, 'invalid_argument', /"from"/);
  await client.refused({ cmd: 'saveVersion', name: '' }, 'invalid_argument');
  await client.refused({ cmd: 'saveVersion', name: 'x'.repeat(1025) }, 'limit', /--max-name/);
});

for (const seed of seeds(2)) {
  test(`a restore, its undo, its redo and a copy are each exact (seed ${seed})`, async (t) => {
    const { daemon, client: other } = await startScene(t, ['--max-nodes', '150']);
    const random = new Random(seed);
    const client = await connectEditor(daemon);
    const editor = new Editor(other, random, { size: 60, isWild: true });
    await other.add(editor.subtreeFields(20));
    const watchers = [await daemon.subscribe({ fields: ['behaviors', 'revision'] }), await daemon.subscribe({ encoding: 'packed' })];
    const saved = [];
    const revisions = new Map(); // By node: the highest so far, and what the node was like then.

    async function checkRevisions() {
      for (const { node, revision, name, props, position, parent } of (await portrait(client)).nodes) {
        const [highest, content] = revisions.get(node) ?? [0];
        const now = JSON.stringify([name, props, position, parent]);
        assert.ok(now === content ? revision >= highest : revision > highest, `the revision of node ${node}`);
        revisions.set(node, [revision, now]);
      }
    }

    for (let round = 0; round < rounds(25); round++) {
      editor.adopt((await snapshot(client)).nodes);
      for (let left = random.below(25); left > 0; left--) await editor.edit();
      const present = await snapshot(client);
      saved.push({ version: await save(client), scene: present });
      const { version, scene } = random.pick(saved);
      await checkRevisions();
      const replaced = await restore(client, version);
      assert.deepEqual(await snapshot(client), scene);
      await checkRevisions();
      for (const watcher of watchers) await assertInSync(watcher);
      await client.call('undo');
      assert.deepEqual(await snapshot(client), present);
      await client.call('redo');
      assert.deepEqual(await snapshot(client), scene);

      await other.call('createScene', { scene: 'copy', from: 'main', version: replaced, temporary: true });
      assert.deepEqual(await snapshot(await logIn(daemon, undefined, { scene: 'copy' })), present);
      await other.call('dropScene', { scene: 'copy' });
    }
  });
}

test('a restore writes only what differs', async (t) => {
  const { daemon, client } = await startScene(t);
  const parent = await client.add({ children: times(1000, (i) => ({ name: `n${i}`, euler: [0, i, 0], props: { i }, behaviors: { spin: {} } })) });
  const version = await save(client);
  await client.call('reparent', { node: 3, index: 999 });
  await client.call('set', { node: 500, props: { i: null, j: 1 } });
  await client.call('remove', { node: 700 });
  const added = await client.add({ parent });
  await client.call('pause');
  const watcher = await daemon.subscribe({ fields: ['revision', 'behaviors'] });
  await watcher.takeFrames();
  await restore(client, version);
  await client.call('step');
  const [frame] = await watcher.takeFrames();
  const ids = (nodes) => nodes.map(({ node }) => node).sort();
  assert.deepEqual([ids(frame.added), ids(frame.changed), frame.removed], [[700], [3, 500], [added]]);
  assert.equal((await client.call('status')).paused, true);
  assert.equal(await client.add({}), added + 1);
});

test('a restore that would turn a tree upside down keeps within the limits on its way', async (t) => {
  const { client } = await startScene(t, ['--max-depth', '3', '--max-nodes', '6']);
  await client.add({ children: [{ children: [{}] }, {}, {}] });
  const [version, before] = [await save(client), await snapshot(client)];
  for (const [node, parent] of [[4, 1], [3, 4], [5, 1], [6, 1], [2, 3]]) await client.call('reparent', { node, parent });
  for (const node of [5, 6]) await client.call('remove', { node });
  await client.add({ children: [{}] });
  await restore(client, version);
  assert.deepEqual(await snapshot(client), before);
});

test("under another's lock, a restore changes nothing, unless it leaves that subtree alone", async (t) => {
  const { daemon, client } = await startScene(t);
  const [free, locked] = [await client.add({}), await client.add({ children: [{}] })];
  const version = await save(client);
  const holder = await daemon.connect();
  await holder.call('lock', { node: locked });
  await client.call('set', { node: free, name: 'renamed' });
  await restore(client, version);

  await client.call('remove', { node: free });
  await holder.call('set', { node: locked + 1, name: 'mine' });
  const before = [await portrait(client), await list(client)];
  await client.refused({ cmd: 'restoreVersion', version }, 'conflict', /locked/);
  assert.deepEqual([await portrait(client), await list(client)], before);
});

test('an undo does not bring back a node that a restore has brought back already', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ children: [{}] });
  const version = await save(client);
  const editor = await connectEditor(daemon);
  await editor.call('remove', { node });
  await restore(client, version);
  await editor.refused({ cmd: 'undo' }, 'conflict');
  assert.equal((await client.call('status')).nodes, 3);
});

test('instances come back with their links and overrides, in a restore and in a copy', async (t) => {
  const { daemon } = await startScene(t);
  const client = await connectEditor(daemon);
  const lamp = await client.add({ children: [{ name: 'bulb', props: { color: 'red' } }, { name: 'shade' }] });
  const [plain, blue] = [await client.add({ instanceOf: lamp }), await client.add({ instanceOf: lamp })];
  await client.call('set', { node: `#${blue}/bulb`, props: { color: 'blue' } });
  const [version, before] = [await save(client), await snapshot(client)];
  await client.call('revert', { node: `#${blue}/bulb` });
  await client.call('remove', { node: `#${lamp}/shade` });
  await client.call('remove', { node: plain });
  await client.call('remove', { node: lamp });
  const after = await snapshot(client);
  await restore(client, version);
  assert.deepEqual(await snapshot(client), before);
  await client.call('undo');
  assert.deepEqual(await snapshot(client), after);
  await client.call('redo');

  await client.call('createScene', { scene: 'copy', from: 'main', version });
  for (const each of [client, await logIn(daemon, undefined, { scene: 'copy' })]) {
    assert.deepEqual(await snapshot(each), before);
    await each.call('set', { node: `#${lamp}/bulb`, props: { color: 'green' } });
    const colorIn = async (top) => (await each.get(`#${top}/bulb`)).props.color;
    assert.deepEqual([await colorIn(plain), await colorIn(blue)], ['green', 'blue']);
  }
});

// ---- Behaviors

const SCRIPTS = scriptFolder({
  member: script(`
    local newest
    function M.onReady(node)
      newest = newest or { count = 0, at = vec3(0, 0, 0) }
      node.state.team = newest
      node:setProp("readies", (node:getProp("readies") or 0) + 1)
      scene.every(1 / 60, "beat")
    end
    function M.beat(node)
      local team = node.state.team
      team.count, team.at = team.count + 1, team.at + vec3(1, 0, 0)
      node:setProp("seen", { team.count, team.at.x })
    end`),
});

test('scripts go back to their state and timers, with the tables that they share, also across a crash', async (t) => {
  const data = newFolder();
  const { daemon, client: firstClient } = await startStored(t, data, ['--scripts', SCRIPTS]);
  let client = firstClient;
  await client.call('hello', { history: true });
  const [first, second] = [await attach(client, 'member'), await attach(client, 'member')];
  const countAfterTick = async () => {
    await client.call('step');
    const [{ seen: [count, x], readies }, { seen: [next] }] = [await propsOf(client, first), await propsOf(client, second)];
    assert.deepEqual([x, next, readies], [count, count + 1, 1]);
    return next;
  };
  assert.equal(await countAfterTick(), 2);
  const version = await save(client);
  await client.call('step', { ticks: 10 });
  await restore(client, version);
  assert.equal(await countAfterTick(), 4);
  await client.call('undo');
  assert.equal(await countAfterTick(), 24);

  await client.call('remove', { node: second });
  await restore(client, version);
  await daemon.crash();
  ({ client } = await startStored(t, data, ['--scripts', SCRIPTS]));
  assert.equal(await countAfterTick(), 4);
  for (let count = 6; count < 120; count += 2) {
    const latest = await save(client);
    await client.call('step');
    await restore(client, latest);
    assert.equal(await countAfterTick(), count);
  }
});

test('a body goes back to its place and its speed', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ behaviors: { body: { shape: { sphere: 1 } } } });
  await client.call('step', { ticks: 10 });
  const version = await save(client);
  const fall = async () => (await client.call('step', { ticks: 10 }), (await client.get(node)).position);
  const first = await fall();
  await restore(client, version);
  assert.deepEqual(await fall(), first);
});

// ---- Automatic versions

test('a person who edits gets a version first, and another before each large removal', async (t) => {
  const { daemon, client } = await startScene(t);
  const [large, small] = [await addMany(client, 1000), await addMany(client, 99)];
  const editor = await connectEditor(daemon);
  await editor.call('batch', { commands: [{ cmd: 'get', node: 1 }] });
  await editor.refused({ cmd: 'remove', node: 1 }, 'invalid_argument');
  assert.deepEqual(await reasons(client), []);

  const start = await snapshot(client);
  assert.equal(await editor.add({}), small + 99);
  await editor.call('remove', { node: small });
  assert.deepEqual(await reasons(client), ['editing']);
  const before = await snapshot(client);
  const { results } = await editor.call('batch', { commands: times(100, (i) => ({ cmd: 'remove', node: large + 1 + i })) });
  assert.equal(results.length, 100);
  assert.deepEqual(await reasons(client), ['removal', 'editing']);
  assert.equal((await editor.call('history')).undo.length, 3);
  for (const [version, scene] of [[2, before], [1, start]]) {
    await restore(client, version);
    assert.deepEqual(await snapshot(client), scene);
  }
});

test('a program gets one only for removing much of the scene, and not for each time', async (t) => {
  const { client } = await startScene(t);
  const level = await addMany(client, 2000);
  await client.call('remove', { node: await addMany(client, 200) });
  assert.deepEqual(await reasons(client), []);
  await client.call('remove', { node: level });
  await client.call('remove', { node: await addMany(client, 2000) });
  assert.deepEqual((await list(client)).map(({ reason, nodes }) => [reason, nodes]), [['removal', 2001]]);
});

test('there are none in a temporary scene, or with an interval of 0', async (t) => {
  for (const [flags, temporary] of [[[], true], [['--version-interval', '0'], false]]) {
    const { daemon, client } = await startScene(t, flags);
    await client.call('createScene', { scene: 'b', temporary });
    const editor = await logIn(daemon, undefined, { scene: 'b', history: true });
    await editor.call('remove', { node: await addMany(editor, 200) });
    assert.deepEqual(await list(editor), []);
  }
});

// ---- Limits

const fill = (client, letter) => client.call('set', { node: 1, props: { text: letter.repeat(30_000) } });

test('automatic versions give way to the size, and named ones never do', async (t) => {
  const { client } = await startScene(t, ['--max-versions-size', '100KiB']);
  const numbers = async () => (await list(client)).map(({ version }) => version);
  await fill(client, 'a');
  await save(client);
  for (const letter of 'bcde') await fill(client, letter).then(() => restore(client, 1));
  assert.deepEqual(await numbers(), [5, 4, 1]);
  for (let i = 0; i < 5; i++) await save(client, 'the same again');
  await fill(client, 'f');
  await save(client);
  await fill(client, 'g');
  await client.refused({ cmd: 'saveVersion', name: 'too much' }, 'limit', /--max-versions-size/);
  assert.deepEqual(await numbers(), [11, 10, 9, 8, 7, 6, 5, 1]);
  await client.call('deleteVersion', { version: 11 });
  await save(client);
});

test('a restore is refused if the present could not be kept', async (t) => {
  const { client } = await startScene(t, ['--max-content', '50KiB']);
  await fill(client, 'a');
  const version = await save(client);
  await fill(client, 'b');
  await client.refused({ cmd: 'restoreVersion', version }, 'limit', /--max-content/);
  await client.refused({ cmd: 'saveVersion', name: 'b' }, 'limit', /--max-content/);
  assert.equal((await client.get(1)).props.text[0], 'b');
});

test('only editors see a copy of the past', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const version = await save(admin);
  const editor = await logIn(daemon, 'editor-token');
  await editor.call('createScene', { scene: 'past', from: 'main', version, temporary: true });
  await editor.call('createScene', { scene: 'again', from: 'past', temporary: true });
  assert.equal((await editor.call('scenes', { detail: true })).details[2].version, version);
  const player = await logIn(daemon, 'player-token');
  assert.deepEqual((await player.call('scenes')).scenes, ['main']);
  await player.refused({ cmd: 'use', scene: 'past' }, 'not_found');
});

// ---- With --data

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`versions last, and their numbers and the revisions go on rising, after ${signal}`, async (t) => {
    const data = newFolder();
    const first = await startStored(t, data);
    const node = await addMany(first.client, 200);
    const [version, scene] = [await save(first.client), await snapshot(first.client)];
    await first.client.call('deleteVersion', { version: await save(first.client) });
    for (let i = 0; i < 5; i++) await first.client.call('set', { node: node + 1, name: `${i}` });
    const { revision } = await first.client.get(node + 1);
    await first.client.call('remove', { node: node + 1 });
    const listed = await list(first.client);
    await first.daemon.crash(signal);

    const { client } = await startStored(t, data);
    assert.deepEqual(await list(client), listed);
    assert.equal(await restore(client, version), 3);
    assert.deepEqual(await snapshot(client), scene);
    assert.ok((await client.get(node + 1)).revision > revision);
  });
}

test('a large removal reaches the disk only with the version before it', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  await first.client.call('remove', { node: await addMany(first.client, 20_000) });
  await first.daemon.crash();
  const { client } = await startStored(t, data);
  assert.deepEqual((await list(client)).map(({ nodes }) => nodes), [20_001]);
});

test('past a limit that has been lowered, a restore changes nothing', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  const node = await addMany(first.client, 20);
  const version = await save(first.client);
  await first.client.call('remove', { node });
  await first.daemon.stop();
  const { client } = await startStored(t, data, ['--max-nodes', '10']);
  await client.refused({ cmd: 'restoreVersion', version }, 'limit', /version 1.*--max-nodes/);
  assert.deepEqual([(await client.call('status')).nodes, await reasons(client)], [1, ['saved']]);
});

test('a version keeps its files, in a backup too, and a dropped scene frees all of that', async (t) => {
  const [data, assets] = [newFolder(), newFolder()];
  const model = new Gltf();
  model.triangle(1);
  model.add('nodes', { mesh: 0 });
  fs.writeFileSync(path.join(assets, 'a.glb'), model.glb());
  const first = await startStored(t, data, ['--assets', assets]);
  await first.client.call('createScene', { scene: 'level' });
  await first.client.call('use', { scene: 'level' });
  const { node } = await first.client.call('load', { file: 'a.glb' });
  const [version, scene] = [await save(first.client), await snapshot(first.client)];
  await first.client.call('remove', { node });
  const backup = folderFrom(path.join(data, (await first.client.call('backup')).file));
  await first.client.call('dropScene', { scene: 'level' });
  await first.daemon.stop();
  const count = (table) => sqlite(path.join(data, 'scened.db'), `SELECT count(*) FROM ${table}`);
  assert.deepEqual(['versions', 'version_counts', 'blobs'].map(count), ['0', '0', '0']);

  const { client } = await startStored(t, backup);
  await client.call('use', { scene: 'level' });
  await restore(client, version);
  assert.deepEqual(await snapshot(client), scene);
  const { document } = await client.call('export', { format: 'gltf' });
  assert.equal(document.meshes.length, 1);
});
