// Starts and stops that must work, in unusual surroundings.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { logIn } from './support/access.mjs';
import { Daemon } from './support/daemon.mjs';
import { binFolder, repository, run } from './support/programs.mjs';
import { logged } from './support/scripts.mjs';
import { newFolder, sqlite, startStored } from './support/storage.mjs';

function writeTokens(file, prefix, count) {
  fs.writeFileSync(file, Array.from({ length: count }, (_, i) => `${prefix}-${i} viewer\n`).join(''));
}

test('a file of 200,000 tokens can be replaced again and again', async (t) => {
  const [data, file] = [newFolder(), path.join(newFolder(), 'tokens')];
  writeTokens(file, 'a', 200_000);
  const first = await startStored(t, data, ['--tokens', file]);
  assert.equal((await logIn(first.daemon, 'a-199999')).id, 200_000);
  writeTokens(file, 'b', 200_000);
  await logged(first.daemon, /read 200000 tokens/, () => first.daemon.child.kill('SIGHUP'));
  const { id } = await logIn(first.daemon, 'b-7');
  await first.daemon.stop();

  writeTokens(file, 'c', 90_000);
  const { daemon, client } = await startStored(t, data, ['--tokens', file]);
  await client.refused({ cmd: 'hello', token: 'b-7' }, 'unauthorized');
  assert.equal(sqlite(path.join(data, 'scened.db'), 'SELECT count(*) FROM tokens'), '340000');
  writeTokens(file, 'b', 10);
  await logged(daemon, /read 10 tokens/, () => daemon.child.kill('SIGHUP'));
  assert.equal((await logIn(daemon, 'b-7')).id, id, 'a token that comes back has its id');
});

test("a file's tokens are stored in the order of their index, which keeps later starts quick", async (t) => {
  const [data, file] = [newFolder(), path.join(newFolder(), 'tokens')];
  writeTokens(file, 'a', 1000);
  await (await startStored(t, data, ['--tokens', file])).daemon.stop();
  const rises = 'SELECT sum(rises) FROM (SELECT hash > lag(hash) OVER (ORDER BY rowid) AS rises FROM tokens)';
  assert.equal(sqlite(path.join(data, 'scened.db'), rises), '999');
});

test('a file with too many tokens is refused for that reason', async () => {
  const file = path.join(newFolder(), 'tokens');
  writeTokens(file, 'a', 250_001);
  const { stderr } = await run('scened', ['--listen', '127.0.0.1:0', '--tokens', file]);
  assert.match(stderr, /at most 250000 tokens/);
});

for (const closed of ['<&-', '<&- 2>&-']) {
  test(`a daemon that starts with ${closed} stops cleanly`, async (t) => {
    const data = newFolder();
    const args = ['-c', `exec "$0" --listen 127.0.0.1:0 --data "$1" ${closed}`, path.join(binFolder, 'scened'), data];
    const daemon = await Daemon.start(t, '/bin/sh', args);
    const node = await (await daemon.connect()).add({ name: 'kept' });
    await daemon.stop();
    assert.equal((await (await startStored(t, data)).client.get(node)).name, 'kept');
  });
}

async function startScript(t, ...flags) {
  const env = { ...process.env, SCENED_BIN: binFolder };
  const daemon = await Daemon.start(t, path.join(repository, 'scripts/run'), ['--listen', '127.0.0.1:0', ...flags], { env });
  await daemon.printed(/Ctrl-C/);
  return daemon;
}

test('scripts/run --data stores one solar system, however often it runs', async (t) => {
  const data = newFolder();
  for (const flags of [['--data', data], [`--data=${data}`]]) {
    const daemon = await startScript(t, ...flags);
    assert.equal((await (await daemon.connect()).call('find', { name: 'system' })).nodes.length, 1);
    await daemon.stop();
  }
});

test('scripts/run works with tokens and with guests', async (t) => {
  const file = path.join(newFolder(), 'tokens.json');
  writeTokens(file, 'a', 1);
  for (const [token, ...flags] of [['a-0', '--tokens', file], [undefined, '--guests', 'viewer']]) {
    const daemon = await startScript(t, ...flags);
    assert.match(daemon.stdout, /The scene is empty/);
    assert.equal((await logIn(daemon, token)).me.role, 'viewer');
  }
});
