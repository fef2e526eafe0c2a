// scenectl among other editors: undo, locks, presence and events.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { Program, run } from './support/programs.mjs';

async function start(t) {
  const { daemon, client } = await startScene(t);
  const at = (words) => ['--server', daemon.address, ...words];
  const launch = (...words) => {
    const program = new Program('scenectl', at(words));
    t.after(() => program.child.kill());
    return program;
  };
  const play = (...commands) =>
    run('scenectl', at(['run', '-']), { input: commands.map((c) => JSON.stringify(c)).join('\n') });
  return { daemon, client, launch, play, scenectl: (...words) => run('scenectl', at(words)) };
}

test('a script can undo without asking for a history, but a lone command cannot', async (t) => {
  const { play, scenectl } = await start(t);
  const result = await play(
    { cmd: 'add', label: 'Add crate' },
    { cmd: 'undo', expect: { label: 'Add crate' } },
    { cmd: 'status', expect: { nodes: 1 } },
    { cmd: 'redo' },
    { cmd: 'history', expect: { undo: [{ node: 2 }], redo: [] } },
  );
  assert.equal(result.code, 0, result.stderr);
  const lone = await scenectl('undo');
  assert.equal(lone.code, 2);
  assert.match(lone.stderr, /undo belongs in a run script/);
});

test('a script can expect the events that came with a command', async (t) => {
  const { play } = await start(t);
  const result = await play(
    { cmd: 'subscribe', events: ['lock'], expect: { events: [] } },
    { cmd: 'lock', node: 1, expect: { events: [{ event: 'lock', node: 1, locked: true }] } },
    { cmd: 'unlock', node: 1, expect: { events: [{ locked: true }] } },
  );
  assert.equal(result.code, 1);
  assert.match(result.stderr, /stdin:3: events\[0\].locked: expected true, but got false/);
});

test('--hold keeps a lock under a name, until the program ends', async (t) => {
  const { client, launch, scenectl } = await start(t);
  await client.add({ name: 'level' });
  await client.subscribe({ events: ['lock'] });
  const holder = launch('--name', 'import', '--hold', 'lock', '/level');
  await holder.printed(/ok/);
  await client.refused({ cmd: 'remove', node: 2 }, 'conflict');
  assert.match((await scenectl('clients')).stdout, /"client":2,"name":"import"/);
  holder.child.kill('SIGINT');
  await client.until(() => client.events.some(({ locked }) => !locked));
  assert.match((await scenectl('lock', '/level')).stderr, /--hold keeps it/);
});

test('watch tells what others do, and their text stays text', async (t) => {
  const { daemon, launch } = await start(t);
  const watcher = launch('watch', 'events=joined,disconnected,presence,lock,input');
  await watcher.printed(/reset/);
  const other = await daemon.connect();
  const { client: id } = await other.call('hello', { name: 'é\x1b' });
  await other.call('setPresence', { state: { selection: [1] } });
  await other.call('lock', { node: 1 });
  await other.call('input', { event: { type: 'jump' } });
  other.destroy();
  await watcher.printed(/left\n/);
  assert.deepEqual(watcher.stdout.match(/^client .*/gm), [
    `client ${id} é\\u001b  joined`,
    `client ${id} é\\u001b  shows {"selection":[1]}`,
    `client ${id}  locked #1`,
    `client ${id}  sent input to #1 {"type":"jump"}`,
    `client ${id}  unlocked #1`,
    `client ${id} é\\u001b  left`,
  ]);
});
