// A data folder gives exactly what was acknowledged, or is refused and can be rescued.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { logIn } from './support/access.mjs';
import { Program, run } from './support/programs.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { attach, script, scriptFolder } from './support/scripts.mjs';
import { copyOf, fixtureFile, newFolder, portrait, sqlite, startOnFaultyDisk, startStored } from './support/storage.mjs';

const scripts = scriptFolder({
  teller: script(`
    function M.onReady(node) for i = 1, 50 do node.state["coin" .. i] = { i, i / 4 } end end
    function M.onEnterScene(node) node:setProp("state", json.encode(node.state)) end`),
});
const FLAGS = ['--scripts', scripts, '--guests', 'admin'];

/** Everything that a client can see, but for revisions, which the teller raises at each start. */
async function view(daemon, token) {
  const client = await logIn(daemon, token);
  const seen = { id: client.id };
  for (const scene of ['main', 'annex']) {
    await client.call('use', { scene });
    const { nodes, ...status } = await portrait(client);
    seen[scene] = { ...status, nodes: nodes.map((node) => (node.name === 'teller' ? node.props : node)) };
  }
  return seen;
}

/** A folder with rows of every kind, and what it must give. */
async function furnish(t, end) {
  const data = newFolder();
  const first = await startStored(t, data, FLAGS);
  const { token } = await first.client.call('createToken', { role: 'admin' });
  await first.client.call('createScene', { scene: 'annex' });
  await attach(first.client, 'teller', { name: 'teller' });
  await first.client.add({ props: { long: 'word '.repeat(2000) } });
  const nodes = [];
  const addUpTo = async (count, client) => {
    for (let i = nodes.length; i < count; i++) {
      nodes.push(await client.add({ name: `node ${i}`, parent: nodes[i >> 2], position: [i, 1, 2], props: { i } }));
      if (i % 3 === 0) await client.call('set', { node: nodes[i >> 1], props: { gold: i } });
    }
  };
  await addUpTo(20, first.client);
  await first.daemon.stop();
  // The rest must fill under 256 pages, or the log would be moved into the database and begin again.
  const { daemon, client } = await startStored(t, data, FLAGS);
  await addUpTo(40, client);
  await client.call('remove', { node: nodes[8] });
  const expected = await view(daemon, token);
  await daemon[end]();
  return { data, token, expected };
}

/** Gives `seen` if the folder opens, and `refusal` if not. */
async function open(data, token) {
  let daemon;
  try {
    ({ daemon } = await startStored({ after() {} }, data, FLAGS));
  } catch (error) {
    const [refusal] = error.message.match(/scened: cannot use --data .*/) ?? assert.fail(error);
    return { refusal };
  }
  try {
    return { seen: await view(daemon, token) };
  } finally {
    await daemon.crash();
  }
}

async function rescue(data) {
  const into = path.join(newFolder(), 'rescued');
  const { code, stdout, stderr } = await run('scened', ['--data', data, '--rescue', into]);
  assert.equal(code, 0, stderr);
  return { into, report: stdout };
}

function change(file, edit) {
  const bytes = fs.readFileSync(file);
  edit(bytes);
  fs.writeFileSync(file, bytes);
}

const contentsOf = (data) => fs.readdirSync(data).map((name) => [name, fs.readFileSync(path.join(data, name))]);

for (const end of ['stop', 'crash']) {
  for (const seed of seeds(1)) {
    test(`a flipped bit after a ${end} never gives another scene (seed ${seed})`, async (t) => {
      const { data, token, expected } = await furnish(t, end);
      const random = new Random(seed);
      const weights = { 'scened.db': 8, 'scened.receipt': 1, ...(end === 'crash' && { 'scened.db-wal': 10, 'scened.db-shm': 1 }) };
      assert.deepEqual(fs.readdirSync(data).sort(), Object.keys(weights).sort());
      let refusals = 0;
      for (let round = 0; round < rounds(100); round++) {
        const [copy, name] = [copyOf(data), random.weighted(weights)];
        let at;
        change(path.join(copy, name), (bytes) => {
          // Most of the zeros are free space.
          do at = random.below(random.chance(0.05) ? Math.min(100, bytes.length) : bytes.length);
          while (bytes[at] === 0 && random.chance(0.95));
          bytes[at] ^= 1 << random.below(8);
        });
        const [where, before] = [`round ${round}: byte ${at} of ${name}`, contentsOf(copy)];
        const { seen, refusal } = await open(copy, token);
        if (seen) {
          assert.deepEqual(seen, expected, where);
        } else {
          assert.match(refusal, /damaged/, where);
          const { into, report } = await rescue(copy);
          assert.deepEqual(contentsOf(copy), before, where);
          if (/nothing is lost/.test(report)) assert.deepEqual((await open(into, token)).seen, expected, where);
          else await (await startStored(t, into, FLAGS)).daemon.stop();
          refusals++;
        }
        fs.rmSync(copy, { recursive: true });
      }
      assert.ok(refusals > rounds(100) / 3, `${refusals} refusals`);
    });
  }
}

test('files that are missing, cut short or from another time are refused', async (t) => {
  const { data, token, expected } = await furnish(t, 'crash');
  const other = (await furnish(t, 'stop')).data;
  const older = copyOf(data);
  const between = await startStored(t, older, FLAGS);
  const backup = path.join(older, (await between.client.call('backup')).file);
  await between.daemon.stop();
  const newer = copyOf(older);
  const last = await startStored(t, newer, FLAGS);
  await last.client.add({});
  await last.daemon.crash();

  const remove = (...names) => (at) => names.forEach((name) => fs.rmSync(at(name)));
  const replace = (file) => (at) => fs.copyFileSync(file, at('scened.db'));
  for (const [folder, spoil, cause] of [
    [data, remove('scened.db-wal'), /commits were acknowledged, and only \d+ are left/],
    [data, (at) => fs.truncateSync(at('scened.db-wal'), fs.statSync(at('scened.db-wal')).size - 1), /are left/],
    [data, remove('scened.db-wal', 'scened.receipt'), /scened.receipt is missing/],
    [older, remove('scened.db'), /the scened.db that goes with it is missing/],
    [older, replace(path.join(other, 'scened.db')), /replaced/],
    [newer, replace(backup), /scened.db is a backup, and scened.db-wal belongs to/],
    [newer, replace(fixtureFile('storage-v1/scened.db')), /scened.db is a backup/],
    [newer, replace(path.join(older, 'scened.db')), /replaced/],
    [older, (at) => sqlite(at('scened.db'), 'DELETE FROM nodes WHERE id = 43'), /rows are missing/],
    [older, (at) => sqlite(at('scened.db'), "UPDATE nodes SET name = 'x' WHERE id = 5"), /node 5 of scene 1/],
  ]) {
    const copy = copyOf(folder);
    spoil((name) => path.join(copy, name));
    assert.match((await open(copy, token)).refusal ?? 'it opened', cause);
  }

  // Neither of these can lose anything by mistake.
  for (const spoil of [remove('scened.receipt'), replace(backup)]) {
    const copy = copyOf(older);
    spoil((name) => path.join(copy, name));
    assert.deepEqual((await open(copy, token)).seen, expected);
  }
});

test('a rescue goes past a damaged frame of the log, and past a lost first page', async (t) => {
  const { data, token, expected } = await furnish(t, 'crash');
  change(path.join(data, 'scened.db-wal'), (bytes) => (bytes[32 + 20 * 4120 + 3000] ^= 1));
  assert.match((await open(data, token)).refusal, /scened.db-wal is damaged: frame 21 of .*--rescue/);
  change(path.join(data, 'scened.db'), (bytes) => bytes.fill(0, 0, 4096));
  const { into, report } = await rescue(data);
  assert.match(report, /nothing is lost/);
  assert.deepEqual((await open(into, token)).seen, expected);

  for (const [target, cause] of [[into, /not a new folder/], [data, /not a new folder/]]) {
    const { code, stderr } = await run('scened', ['--data', data, '--rescue', target]);
    assert.equal(code, 1);
    assert.match(stderr, cause);
  }
  assert.equal((await run('scened', ['--rescue', newFolder()])).code, 2);
});

test('a rescue takes what the log has when the database is gone', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  await first.client.add({ name: 'gate' });
  const expected = await portrait(first.client);
  await first.daemon.crash();
  const withoutDatabase = () => {
    const copy = copyOf(data);
    fs.rmSync(path.join(copy, 'scened.db'));
    return copy;
  };
  const damaged = withoutDatabase();
  const before = contentsOf(damaged);
  const whole = await startStored(t, (await rescue(damaged)).into);
  assert.deepEqual((await portrait(whole.client)).nodes, expected.nodes);
  assert.deepEqual(contentsOf(damaged), before);

  // A short log then holds pages from far into a long database.
  const second = await startStored(t, data);
  await second.client.add({ children: Array.from({ length: 300 }, () => ({ props: { text: 'x'.repeat(2000) } })) });
  await second.daemon.stop();
  const third = await startStored(t, data);
  const last = await third.client.add({ name: 'last' });
  await third.daemon.crash();
  const { into, report } = await rescue(withoutDatabase());
  assert.match(report, /may not be whole/);
  assert.equal((await (await startStored(t, into)).client.get(last)).name, 'last');
});

test('a rescue names what is lost, and detaches the nodes that were under it', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  const vault = await first.client.add({ name: 'the vault', audience: [], children: [{ name: 'gold' }] });
  const gold = (await first.client.get('/the vault/gold')).node;
  await first.client.add({ name: 'gate' });
  const { epoch } = await first.client.call('hello');
  await first.daemon.stop();
  change(path.join(data, 'scened.db'), (bytes) => (bytes[bytes.indexOf('the vault')] ^= 1));
  const { into, report } = await rescue(data);
  assert.match(report, new RegExp(`node ${vault} of scene 1 is damaged[^]*node ${gold} .* is detached[^]*may not be whole`));
  const { client } = await startStored(t, into);
  assert.deepEqual((await portrait(client)).nodes.map(({ name }) => name).slice(1), ['gate', 'gold']);
  assert.deepEqual((await client.call('find', { detached: true })).nodes, [gold]);
  assert.notEqual((await client.call('hello')).epoch, epoch);
});

test('damage while the daemon runs gets into no backup, and is found in the log', async (t) => {
  const data = newFolder();
  const { daemon, client } = await startStored(t, data);
  await client.add({ name: 'door' });
  sqlite(path.join(data, 'scened.db'), "UPDATE nodes SET name = 'doom' WHERE id = 2");
  await client.refused({ cmd: 'backup' }, 'io_error', /scened.db is damaged: node 2 of scene 1/);
  await daemon.crash();
  assert.match((await open(data)).refusal, /node 2 of scene 1/);
});

for (const [what, text] of [
  ['an idle sqlite3 shell', ''],
  ['a sqlite3 shell in the middle of a read', 'BEGIN;'],
]) {
  test(`${what} does not block a restart`, async (t) => {
    const data = newFolder();
    let { daemon, client } = await startStored(t, data);
    const shell = new Program('/usr/bin/env', ['sqlite3', path.join(data, 'scened.db')]);
    t.after(() => shell.child.kill());
    shell.child.stdin.write(`${text} SELECT name FROM scenes;\n`);
    await shell.printed(/main/);
    for (const end of ['stop', 'crash', 'stop']) {
      await client.add({});
      const before = await portrait(client);
      await daemon[end]();
      ({ daemon, client } = await startStored(t, data));
      assert.deepEqual(await portrait(client), before);
    }
  });
}

test('a rescue does not vouch for the database of another server', async (t) => {
  const [data, other] = [newFolder(), (await furnish(t, 'stop')).data];
  await (await startStored(t, data)).daemon.stop();
  fs.copyFileSync(path.join(other, 'scened.db'), path.join(data, 'scened.db'));
  assert.match((await rescue(data)).report, /may not be whole/);
});

test('damage to the last commit is found after a power cut', async (t) => {
  const data = newFolder();
  const { daemon, client, disk } = await startOnFaultyDisk(t, data);
  await client.add({ name: 'last' });
  await daemon.crash();
  disk.cutPower();
  for (const spoil of [
    (log) => change(log, (bytes) => (bytes[bytes.length - 1] ^= 1)),
    (log) => fs.truncateSync(log, fs.statSync(log).size - 4096),
  ]) {
    const copy = copyOf(data);
    spoil(path.join(copy, 'scened.db-wal'));
    assert.match((await open(copy)).refusal, /commits were acknowledged, and only \d+ are left/);
  }
  assert.equal((await (await startStored(t, data)).client.get('/last')).name, 'last');
});
