// Who is there, and the events that tell of it.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { connectEditor } from './support/history.mjs';
import { times } from './support/scenes.mjs';

const ALL = ['joined', 'disconnected', 'presence', 'input'];

test('a subscriber hears of a whole visit, in order', async (t) => {
  const daemon = await startDaemon(t);
  const [watcher, deaf] = [await daemon.subscribe({ events: ALL }), await daemon.subscribe()];
  await watcher.takeEvents();
  const name = 'é "<b>\n';
  const guest = await connectEditor(daemon, name);
  const state = { selection: [1] };
  await guest.call('setPresence', { state });
  assert.deepEqual((await deaf.call('clients')).clients.at(-1), { client: guest.id, name, state });
  await guest.call('input', { event: { type: 'key', key: 'w' } });
  await guest.call('hello', { name: 'other' });
  await guest.call('setPresence', { state: null });
  guest.halfClose();
  await watcher.until(() => watcher.events.length === 6);
  const client = guest.id;
  assert.deepEqual(watcher.events, [
    { event: 'joined', client, name, state: null },
    { event: 'presence', client, name, state },
    { event: 'input', client, node: 1, data: { type: 'key', key: 'w' } },
    { event: 'presence', client, name: 'other', state },
    { event: 'presence', client, name: 'other', state: null },
    { event: 'disconnected', client, name: 'other', state: null },
  ]);
  assert.equal((await watcher.call('clients')).clients.length, 2);
  assert.deepEqual(await deaf.takeEvents(), []);
});

test('a client joins with any first command, and a page view is no client', async (t) => {
  const daemon = await startDaemon(t);
  const watcher = await daemon.subscribe({ events: ALL });
  await daemon.fetch('/');
  await (await daemon.connectWebSocket()).call('input', { event: { type: 'a' } });
  await watcher.call('setPresence', { state: {} });
  assert.deepEqual((await watcher.takeEvents()).map(({ event }) => event), ['joined', 'input']);
});

test('events follow the latest subscription that was accepted', async (t) => {
  const daemon = await startDaemon(t);
  const watcher = await daemon.subscribe({ events: ['input'] });
  const heard = async () => {
    await watcher.call('input', { event: { type: 'a' } });
    return (await watcher.takeEvents()).length;
  };
  await watcher.refused({ cmd: 'subscribe', events: ['joind'] }, 'invalid_argument', /"joined"/);
  await watcher.refused({ cmd: 'subscribe', rate: 0 }, 'invalid_argument');
  await watcher.refused({ cmd: 'input', event: {} }, 'invalid_argument');
  assert.equal(await heard(), 1);
  await watcher.subscribe();
  assert.equal(await heard(), 0);
  await watcher.subscribe({ events: ['input'] });
  await watcher.unsubscribe();
  assert.equal(await heard(), 0);
});

test('a bad state is refused, and the old one stays', async (t) => {
  const client = await connectEditor(await startDaemon(t));
  await client.call('setPresence', { state: { a: 1 } });
  await client.refused({ cmd: 'setPresence', state: { a: 'x'.repeat(65536) } }, 'limit', /65536/);
  await client.refused({ cmd: 'setPresence', state: 1 }, 'invalid_argument');
  await client.refused('{"cmd":"setPresence","state":{"a":1e999}}', 'invalid_argument');
  assert.deepEqual((await client.call('clients')).clients[0].state, { a: 1 });
});

test('in a crowd, each hears all of the others in order, without asking', async (t) => {
  const daemon = await startDaemon(t);
  const crowd = await Promise.all(times(40, (i) => (i % 2 ? daemon.connect() : daemon.connectWebSocket())));
  for (const editor of crowd) {
    editor.id = (await editor.call('hello')).client;
    await editor.subscribe({ events: ['presence'] });
  }
  const states = times(10, (n) => ({ n, padding: 'x'.repeat(n === 5 ? 2000 : 0) }));
  for (const state of states) await Promise.all(crowd.map((editor) => editor.call('setPresence', { state })));
  for (const editor of crowd) {
    await editor.until(() => editor.events.length >= 39 * states.length);
    for (const { id } of crowd) {
      const heard = editor.events.filter(({ client }) => client === id).map(({ state }) => state);
      assert.deepEqual(heard, id === editor.id ? [] : states);
    }
  }
});

test('a stalled subscriber gets the latest presence, not the backlog', async (t) => {
  const daemon = await startDaemon(t);
  const watcher = await daemon.subscribe({ events: ['presence'] });
  const guests = [await connectEditor(daemon), await connectEditor(daemon)];
  watcher.stopReading();
  const padding = 'x'.repeat(60000);
  for (let n = 1; n <= 300; n++) {
    await Promise.all(guests.map((guest) => guest.call('setPresence', { state: { n, padding } })));
  }
  watcher.readOn();
  await watcher.until(() => watcher.events.filter(({ state }) => state.n === 300).length === 2);
  assert.ok(watcher.events.length < 300, `${watcher.events.length} events came`);
});

test('a subscriber that leaves 16 MiB of input events unread is disconnected', async (t) => {
  const daemon = await startDaemon(t);
  const watcher = await daemon.subscribe({ events: ['input'] });
  const player = await daemon.connect();
  watcher.stopReading();
  const event = { type: 'x'.repeat(60000) };
  for (let round = 0; round < 5; round++) {
    await Promise.all(times(100, () => player.call('input', { event })));
    await player.call('step');
  }
  assert.equal((await player.call('status')).clients, 1);
  assert.match((await daemon.stop()).stderr, /16 MiB of events/);
});
