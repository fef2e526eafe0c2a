// --data: restarts, old formats, refusals and backups.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { startScene } from './support/daemon.mjs';
import { repository, run } from './support/programs.mjs';
import { folderFrom, newFolder, portrait, startStored } from './support/storage.mjs';

const fixtures = path.join(repository, 'tests/fixtures');
const sqlite = (file, text) => execFileSync('sqlite3', [file, text], { encoding: 'utf8' }).trim();

async function runCommands(client, fixture) {
  const text = fs.readFileSync(path.join(fixtures, fixture, 'commands.jsonl'), 'utf8');
  for (const line of text.trim().split('\n')) assert.ok((await client.request(line)).ok, line);
}

for (const ending of ['stop', 'crash']) {
  test(`a restart after a ${ending} brings everything back`, async (t) => {
    const data = path.join(newFolder(), 'made on the way', "l'été?%20");
    const first = await startStored(t, data);
    const { epoch, client: firstId } = await first.client.call('hello');
    await runCommands(first.client, 'storage-v1');
    const before = await portrait(first.client);
    await first.daemon[ending]();

    const { client } = await startStored(t, data);
    assert.deepEqual(await portrait(client), before);
    const hello = await client.call('hello');
    assert.equal(hello.epoch, epoch);
    assert.ok(hello.client > firstId);
    assert.ok((await client.add({})) > 9);
  });
}

for (const fixture of fs.readdirSync(fixtures).filter((name) => name.startsWith('storage-'))) {
  test(`${fixture} opens, runs and takes edits`, async (t) => {
    const data = folderFrom(path.join(fixtures, fixture, 'scened.db'));
    const expected = JSON.parse(fs.readFileSync(path.join(fixtures, fixture, 'expected.json')));
    const { daemon, client } = await startStored(t, data);
    const { nodes, ...rest } = await portrait(client);
    // Later versions may add fields.
    const known = (node, i) =>
      Object.fromEntries(Object.keys(expected.nodes[i]).map((key) => [key, node[key]]));
    assert.deepEqual({ ...rest, nodes: nodes.map(known) }, expected);

    await client.call('use', { scene: 'annex' });
    assert.deepEqual((await client.get('/porch')).position, [0, 0, 5]);
    await client.call('use', { scene: 'main' });
    await client.call('resume');
    await client.call('step');
    await client.add({ name: 'new' });
    assert.deepEqual((await client.get('/rover')).position, [4, 0, 0]);
    const edited = await portrait(client);
    await daemon.stop();
    assert.deepEqual(await portrait((await startStored(t, data)).client), edited);
  });
}

test('what undo and redo do is stored, with the revisions', async (t) => {
  const data = newFolder();
  let { daemon, client } = await startStored(t, data);
  await runCommands(client, 'storage-v1');
  for (const steps of [['undo', 'undo'], ['undo'], ['undo', 'undo', 'redo']]) {
    await client.call('hello', { history: true });
    await client.call('translate', { node: 8, by: [1, 0, 0] });
    await client.call('remove', { node: 2 });
    for (const step of steps) await client.call(step);
    const before = await portrait(client);
    await daemon.crash();
    ({ daemon, client } = await startStored(t, data));
    assert.deepEqual(await portrait(client), before);
  }
});

test('what behaviors move is saved without any edit', async (t) => {
  const data = newFolder();
  const { daemon, client } = await startStored(t, data);
  await client.add({ name: 'rover', behaviors: { move: { velocity: [60, 0, 0] } } });
  await client.call('step', { ticks: 5 });
  const storedTick = () => sqlite(path.join(data, 'scened.db'), 'SELECT tick FROM scenes');
  while (storedTick() !== '5') await client.call('status');
  const before = await portrait(client);
  await daemon.crash();
  assert.deepEqual(await portrait((await startStored(t, data)).client), before);
});

test('a file on the command line is loaded only into a new folder', async (t) => {
  const [data, file] = [newFolder(), path.join(newFolder(), 'level.gltf')];
  const gltf = { asset: { version: '2.0' }, scenes: [{ nodes: [0] }], nodes: [{ name: 'floor' }] };
  fs.writeFileSync(file, '{');
  assert.equal((await run('scened', ['--listen', '127.0.0.1:0', '--data', data, file])).code, 1);
  fs.writeFileSync(file, JSON.stringify(gltf));
  for (const expected of [3, 5]) {
    const { daemon, client } = await startStored(t, data, [file]);
    assert.equal((await client.call('status')).nodes, expected);
    await client.call('load', { file: 'level.gltf' });
    await daemon.crash();
  }
});

test('a stored behavior that the daemon lacks is kept, and named in a warning', async (t) => {
  const data = folderFrom(path.join(fixtures, 'storage-v1/scened.db'));
  sqlite(path.join(data, 'scened.db'), "UPDATE nodes SET behaviors = replace(behaviors, 'spin', 'fly')");
  for (let run = 0; run < 2; run++) {
    const { daemon, client } = await startStored(t, data);
    await daemon.printed(/warn.*behavior "fly"/, 'stderr');
    await client.call('set', { node: '/rover', props: { run } });
    assert.deepEqual((await client.get('/rover')).behaviors.fly, { speed: 0 });
    await daemon.stop();
  }
});

// ---- Refusals

const filesIn = (folder) =>
  fs.readdirSync(folder).map((name) => [name, fs.readFileSync(path.join(folder, name))]);

async function assertRefused(data, cause) {
  const { code, stdout, stderr } = await run('scened', ['--listen', '127.0.0.1:0', '--data', data]);
  assert.deepEqual({ code, stdout }, { code: 1, stdout: '' });
  assert.match(stderr, /^scened: cannot use --data ".*": .*\n$/);
  assert.match(stderr, cause);
}

test('a second daemon on the same folder is refused', async (t) => {
  const data = newFolder();
  const { client } = await startStored(t, data);
  await assertRefused(data, /another scened is using it/);
  await client.add({});
});

for (const [what, spoil, cause] of [
  ['cut short', (file) => fs.truncateSync(file, 10000), /scened.db is damaged/],
  ['emptied', (file) => fs.truncateSync(file, 0), /scened.db is damaged/],
  ['that is text', (file) => fs.writeFileSync(file, 'hello\n'.repeat(99)), /not a database/],
  ['from a newer version', (file) => sqlite(file, 'PRAGMA user_version = 999'), /newer scened/],
]) {
  test(`a database ${what} is refused and left untouched`, async (t) => {
    const data = newFolder();
    await (await startStored(t, data)).daemon.stop();
    spoil(path.join(data, 'scened.db'));
    const before = filesIn(data);
    await assertRefused(data, cause);
    assert.deepEqual(filesIn(data), before);
  });
}

test('--data must name a folder', async () => {
  const file = path.join(newFolder(), 'file');
  fs.writeFileSync(file, '');
  await assertRefused(file, /Not a directory/);
  await assertRefused('', /No such file/);
});

// ---- Backups

test('backups taken under load open whole, each with an epoch of its own', async (t) => {
  const data = newFolder();
  const { daemon, client } = await startStored(t, data, ['--clock', 'real']);
  const children = Array.from({ length: 3000 }, () => ({ props: { text: 'x'.repeat(300) } }));
  const ends = [await client.add({ children }), await client.add({})];
  const editor = await daemon.connect();
  let [sent, acknowledged, isDone] = [0, 0, false];
  async function edit() {
    while (!isDone) {
      const round = ++sent;
      const moves = ends.map((node) => ({ cmd: 'setTransform', node, position: [round, 0, 0] }));
      await editor.call('batch', { commands: [...moves, { cmd: 'add', parent: ends[1] }] });
      acknowledged = round;
    }
  }
  const load = Promise.all([edit(), edit(), edit()]);
  const backups = [];
  while (backups.length < 3) backups.push({ least: acknowledged, ...(await client.call('backup')) });
  isDone = true;
  await load;

  const epochs = new Set([(await client.call('hello')).epoch]);
  for (const { least, file, bytes } of backups) {
    assert.equal(fs.statSync(path.join(data, file)).size, bytes);
    assert.equal(sqlite(path.join(data, file), 'PRAGMA integrity_check'), 'ok');
    const copy = (await startStored(t, folderFrom(path.join(data, file)))).client;
    const [first, second] = await Promise.all(ends.map((node) => copy.get(node)));
    assert.ok(first.position[0] >= least);
    assert.deepEqual(second.position, first.position);
    assert.equal(second.children.length, first.position[0]);
    assert.equal(first.children.length, children.length);
    epochs.add((await copy.call('hello')).epoch);
  }
  assert.ok(backups[2].least > backups[0].least);
  assert.equal(epochs.size, 4);
});

test('a backup never replaces a file or leaves its folder', async (t) => {
  const data = newFolder();
  const { client } = await startStored(t, data);
  assert.equal((await client.call('backup', { name: 'v1.2' })).file, 'backups/v1.2.db');
  await client.refused({ cmd: 'backup', name: 'v1.2.db' }, 'conflict', /v1.2.db: it is there/);
  for (const name of ['', '../scened', '/tmp/x', '.draft', 'a b', 'x'.repeat(101)]) {
    await client.refused({ cmd: 'backup', name }, 'invalid_argument', /"name" must be/);
  }
  assert.deepEqual(fs.readdirSync(path.join(data, 'backups')), ['v1.2.db']);
  await (await startScene(t)).client.refused({ cmd: 'backup' }, 'conflict', /without --data/);
});
