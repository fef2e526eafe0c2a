// Greedy guests of each kind, beside an ordinary player and an admin who must go on being served.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import net from 'node:net';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { breaches, bearer, scrape } from './support/metrics.mjs';
import { addCarousel, times, untilStatus } from './support/scenes.mjs';
import { attach, script, scriptFolder } from './support/scripts.mjs';
import { assertInSync } from './support/view.mjs';

const [KIB, MIB] = [1 << 10, 1 << 20];
const SEVEN_FIELDS = ['position', 'rotation', 'euler', 'scale', 'matrix', 'world', 'worldBounds'];
const NOISE = 'x'.repeat(16 * KIB - 2);
const line = (message) => `${JSON.stringify(message)}\n`;
const metrics = (daemon) => scrape(daemon, bearer('admin-token'));
const crowd = (daemon, count) => Promise.all(times(count, () => logIn(daemon)));
const signals = (client, name) => client.events.filter((event) => event.name === name);

/** The ordinary player is a guest too, so that nothing but its modesty tells it from the others. */
async function start(t, flags = []) {
  const { daemon, admin } = await startGuarded(t, ['--clock', 'real', '--guests', 'player', ...flags]);
  const player = await logIn(daemon);
  const stage = await admin.add({ name: 'stage' });
  const pawn = await admin.add({ parent: stage, owner: player.id, ownerMoves: true });
  await admin.add({ parent: stage, behaviors: { spin: {} } });
  const world = { daemon, admin, player, stage, pawn };
  for (const client of [admin, player]) await client.subscribe({ under: stage, rate: 10 });
  return world;
}

/** Both run commands, see each other's edits, and hear each other's signals. */
async function assertServed({ admin, player, pawn }) {
  const mark = `mark ${Math.random()}`;
  await player.call('translate', { node: pawn, by: [1, 0, 0] });
  await player.call('input', { node: pawn, event: { type: 'wave' } });
  await player.call('emit', { name: mark });
  await admin.call('set', { node: pawn, name: mark });
  for (const client of [admin, player]) {
    await client.until(() => signals(client, mark).length === 1);
    await client.until(() => client.frames.some(({ changed }) => changed?.some(({ name }) => name === mark)));
  }
}

/** Sends `request` again as soon as it is answered, until the connection ends. */
function nag(client, request) {
  const again = () => client.request(request).then(again, () => {});
  again();
}

/** A bare connection, which reads nothing until it is told to. */
function dial(t, daemon) {
  const socket = net.connect(daemon.port, '127.0.0.1').on('error', () => {});
  t.after(() => socket.destroy());
  return socket;
}

/** Waits on a bare connection for a reply of success, and spends no time on parsing it. */
async function skim(socket, request) {
  let head = '';
  socket.write(line(request));
  for await (const bytes of socket.iterator({ destroyOnReturn: false })) {
    head ||= bytes.toString('utf8', 0, 200);
    if (bytes.includes('\n')) break;
  }
  assert.match(head, /^{"ok":true/);
}

test('signals: a flood slows its senders, and cuts nobody off', async (t) => {
  const world = await start(t);
  const { daemon, admin, player } = world;
  const loud = await crowd(daemon, 25);
  await loud[0].refused({ cmd: 'emit', name: 'noise', data: `${NOISE}x` }, 'limit', /16384/);
  await player.refused({ cmd: 'input', node: world.pawn, event: { type: NOISE } }, 'limit', /16384/);
  const [witness, each] = [await logIn(daemon, 'admin-token'), 80];
  for (const client of [admin, player]) client.stopReading();
  let accepted = 0;
  const emit = (guest, id) => guest.call('emit', { name: 'noise', data: `${id}`.padEnd(NOISE.length) }, () => accepted++);
  const flood = Promise.all(loud.flatMap((guest) => times(each, (id) => emit(guest, id))));
  await untilStatus(witness, () => accepted >= 25 * 60);
  const { tick } = await witness.call('status');
  await untilStatus(witness, (status) => status.tick > tick + 60);
  assert.ok(accepted < 25 * each, 'the senders did not wait for their receivers');

  for (const client of [admin, player]) client.readOn();
  await flood;
  await assertServed(world);
  for (const client of [admin, player]) {
    for (const { id } of loud) {
      const heard = signals(client, 'noise').filter(({ from }) => from === id);
      assert.deepEqual(heard.map(({ data }) => Number(data)), times(each, (i) => i));
    }
  }
});

test('signals: receivers keep their rate, and still get each after the edits before it', async (t) => {
  const relay = script('function M.onSignal(node, name) if name == "a" then scene.emit("b") end end');
  const world = await start(t, ['--scripts', scriptFolder({ relay })]);
  const { daemon, admin, player, pawn } = world;
  await attach(admin, 'relay');
  const rare = await logIn(daemon);
  await rare.subscribe({ rate: 0.01 });
  for (const guest of await crowd(daemon, 20)) nag(guest, { cmd: 'emit', name: 'a' });
  await player.until(() => signals(player, 'b').length > 0);
  for (const client of [admin, player]) client.frames.length = 0;
  await player.until(() => player.frames.length > 10);
  for (const { frames } of [admin, player]) {
    for (let i = 1; i < frames.length; i++) assert.ok(frames[i].tick - frames[i - 1].tick >= 5);
  }
  await rare.until(() => signals(rare, 'a').length > 0);
  assert.equal(rare.frames.length, 1);

  const seen = [];
  const lastPlace = () => admin.frames.flatMap(({ world = [] }) => world).findLast(([id]) => id === pawn)[10];
  admin.events = { push: ({ name, data }) => name === 'moved' && seen.push(lastPlace() >= data) };
  for (let x = 1; x <= 20; x++) {
    await player.call('setTransform', { node: pawn, position: [x, 0, 0] });
    await player.call('emit', { name: 'moved', data: x });
  }
  await admin.until(() => seen.length === 20);
  assert.deepEqual(seen, times(20, () => true));
  admin.events = [];
  await assertServed(world);
});

test('signals: what a script passes on, and input events, are paid for by the player too', async (t) => {
  const relay = script('function M.onInput(node, event) scene.emit("noise", event.text) end');
  const world = await start(t, ['--scripts', scriptFolder({ relay })]);
  const { daemon, admin, player, stage } = world;
  await admin.subscribe({ under: stage, events: ['input'] });
  const [loud, witness, each] = [await crowd(daemon, 25), await logIn(daemon, 'admin-token'), 50];
  for (const guest of loud) guest.node = await attach(admin, 'relay', { owner: guest.id });
  for (const client of [admin, player]) client.stopReading();
  let accepted = 0;
  const event = { type: 'say', text: NOISE.slice(40) };
  const flood = Promise.all(loud.flatMap((guest) => times(each, () => guest.call('input', { node: guest.node, event }, () => accepted++))));
  await untilStatus(witness, () => accepted >= 25 * 30);
  const { tick } = await witness.call('status');
  await untilStatus(witness, (status) => status.tick > tick + 60);
  assert.ok(accepted < 25 * each);
  for (const client of [admin, player]) client.readOn();
  await flood;
  await player.until(() => player.events.length === 25 * each);
  await admin.until(() => admin.events.length === 2 * 25 * each);
  await assertServed(world);
});

test('signals: a guest that never reads holds up no sender for long, and is told what it missed', async (t) => {
  const world = await start(t);
  const { daemon, player } = world;
  const deaf = await logIn(daemon);
  await deaf.subscribe({ under: world.pawn });
  deaf.stopReading();
  const count = 130;
  await Promise.all(times(count, () => player.call('emit', { name: 'noise', data: NOISE })));
  await assertServed(world);
  assert.equal(signals(player, 'noise').length, count);
  deaf.readOn();
  const missed = () => deaf.events.reduce((sum, event) => sum + (event.count ?? 0), 0);
  await deaf.until(() => signals(deaf, 'noise').length + missed() === count);
  assert.ok(missed() > 0);
});

test('signals: a guest that unsubscribes from a backlog keeps only its share of it', async (t) => {
  const world = await start(t, ['--max-buffered', '1MiB', '--max-command-rate', 0]);
  const deaf = await logIn(world.daemon);
  await deaf.subscribe({ under: world.pawn });
  deaf.stopReading();
  const [loud, each] = [await crowd(world.daemon, 10), 40];
  await Promise.all(loud.flatMap((guest) => times(each, () => guest.call('emit', { name: 'noise', data: NOISE }))));
  const left = deaf.call('unsubscribe');
  await untilStatus(world.admin, ({ subscribers }) => subscribers.length === 2, { detail: true });
  deaf.readOn();
  await left;
  const { count } = deaf.events.find(({ event }) => event === 'missed');
  assert.equal(signals(deaf, 'noise').length + count, loud.length * each);
});

test('input: guests who fill the queue leave room for others until the next step', async (t) => {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'player', '--max-command-rate', 0]);
  const guests = await crowd(daemon, 21);
  for (const guest of guests) guest.node = await admin.add({ owner: guest.id });
  const player = guests.pop();
  const input = ({ node }, size) => ({ cmd: 'input', node, event: { type: 'x'.repeat(size) } });
  for (const guest of guests) {
    for (const size of [16000, 1000, 10]) while ((await guest.request(input(guest, size))).ok);
    await guest.refused(input(guest, 10), 'limit', /"step"/);
  }
  for (const [client, size] of [[player, 1000], [admin, 60000]]) assert.ok((await client.request(input(player, size))).ok);
  await admin.call('step');
  assert.ok((await guests[0].request(input(guests[0], 16000))).ok);
});

test('input: a burst is spread over ticks, and each reply names its tick', async (t) => {
  const clerk = script(`function M.onInput(node) scene.emit("at", scene.getTick()) end`);
  const world = await start(t, ['--scripts', scriptFolder({ clerk })]);
  const { admin, player, pawn } = world;
  await admin.call('set', { node: pawn, behaviors: { clerk: {} } });
  const replies = await Promise.all(times(200, () => player.call('input', { node: pawn, event: { type: 'a' } })));
  await player.until(() => signals(player, 'at').length === 200);
  const ticks = replies.map(({ tick }) => tick);
  assert.ok(ticks.every((tick, i) => ticks[i + 32] !== tick), 'a tick took more than 32');
  const offsets = signals(player, 'at').map(({ data }, i) => data - ticks[i]);
  assert.equal(new Set(offsets).size, 1);
});

test('connections: guests leave the last tenth, and silent ones give way', async (t) => {
  const world = await start(t, ['--max-clients', 30, '--hello-timeout', 600]);
  const { daemon } = world;
  const guests = await crowd(daemon, 25);
  for (const request of [{ cmd: 'hello' }, { cmd: 'status' }, { cmd: 'hello', token: guests[0].me.token }]) {
    const late = await daemon.connect();
    await late.refused(request, 'limit', /--max-clients/);
    await late.untilClosed();
  }
  // One token gets one of the places that are left, and no more.
  await logIn(daemon, 'player-token');
  await (await daemon.connect()).refused({ cmd: 'hello', token: 'player-token' }, 'limit');

  await Promise.all(times(10, () => daemon.connect()));
  const operator = await logIn(daemon, 'admin-token');
  await operator.call('kick', { client: guests[0].id });
  const browser = await daemon.connectWebSocket();
  await browser.call('hello', { token: 'editor-token' });
  await assertServed(world);
});

test('memory: unread replies leave room for others', async (t) => {
  const world = await start(t, ['--max-buffered', '64MiB', '--max-command-rate', 0]);
  const { daemon, admin, player } = world;
  await admin.add({ children: times(4, () => ({ props: { text: 'x'.repeat(MIB - 100) } })) });
  const hoarders = await crowd(daemon, 60);
  const before = (await metrics(daemon)).requests_total;
  for (const guest of hoarders) {
    guest.stopReading();
    guest.write(line({ cmd: 'tree' }));
  }
  while ((await metrics(daemon)).requests_total < before + hoarders.length);
  await daemon.printed(/share of --max-buffered/, 'stderr');
  assert.ok((await metrics(daemon)).buffered_bytes < 32 * MIB);
  for (const client of [admin, await logIn(daemon, 'player-token')]) assert.equal((await client.tree()).length, 9);
  await assertServed(world);

  // Even another guest gets its large reply, once the hoarders have sat on theirs for a while.
  for (const guest of hoarders) guest.write(line({ cmd: 'tree' }));
  while (!(await player.request({ cmd: 'tree' })).ok) await once(player, 'frame');
  await assertServed(world);
});

test('memory: guests who ask ahead and never read leave room for one that waits for its reply', async (t) => {
  const { daemon, admin, player } = await start(t, ['--max-buffered', '128MiB', '--max-command-rate', 0]);
  await admin.add({ props: { text: 'x'.repeat(MIB - 100) } });
  const hoarders = await crowd(daemon, 60);
  const before = (await metrics(daemon)).requests_total;
  for (const guest of hoarders) {
    guest.stopReading();
    guest.write(line({ cmd: 'tree' }).repeat(20));
  }
  // The last request of each has none behind it, and must still count as asking ahead.
  for (let last = before, now; (now = (await metrics(daemon)).requests_total) < before + 400 || now > last; last = now);
  assert.equal((await player.tree()).length, 5);
  assert.equal(breaches(await metrics(daemon), 'stalled_buffers'), 0);
});

test('memory: guests who each leave one reply unread leave room for one that has read its own', async (t) => {
  const { daemon, admin, player } = await start(t, ['--max-buffered', '256MiB', '--max-command-rate', 0]);
  await admin.add({ children: times(4, () => ({ props: { text: 'x'.repeat(MIB - 100) } })) });
  await player.tree();
  for (let i = 0; i < 20; i++) {
    const hoarder = dial(t, daemon);
    hoarder.write(line({ cmd: 'tree' }));
    await once(hoarder, 'readable');
  }
  assert.equal((await player.tree()).length, 9);
});

test('time: a crowd that leaves large replies unread does not slow a player who asks for them', async (t) => {
  const { daemon, admin } = await start(t);
  await admin.add({ children: times(10000, () => ({})) });
  const [guest, member, yardstick] = times(3, () => dial(t, daemon));
  await skim(guest, { cmd: 'hello' });
  await skim(member, { cmd: 'hello', token: 'player-token' });
  await skim(yardstick, { cmd: 'hello', token: 'admin-token' });
  for (let i = 0; i < 200; i++) dial(t, daemon).write(line({ cmd: 'tree' }).repeat(5000));
  // A quick server runs out of the crowd's memory before its time.
  await daemon.printed(/is slowed: it is over its share|share of --max-buffered .* is used up/, 'stderr');
  // An admin's time is not limited, so its trees measure the wait on a machine of any speed.
  let left = 2;
  const served = Promise.all([guest, member].map(async (player) => {
    try {
      for (let i = 0; i < 3; i++) await skim(player, { cmd: 'tree' });
    } finally {
      left--;
    }
  }));
  for (let trees = 0; left > 0; trees++) {
    assert.ok(trees < 60, 'the players got less than a twentieth of what an admin did');
    await skim(yardstick, { cmd: 'tree' });
  }
  await served;
});

test('turns: clients who wait for each reply do not queue behind guests who ask ahead', async (t) => {
  const { daemon, admin, player } = await start(t, ['--max-command-rate', 0]);
  const member = await logIn(daemon, 'player-token');
  await admin.add({ children: times(10000, () => ({})) });
  const greedy = await crowd(daemon, 100);
  const slow = { cmd: 'batch', commands: times(5, () => ({ cmd: 'drawOrder' })), quiet: true };
  for (const guest of greedy) guest.write((line({ cmd: 'emit', name: 'turn' }) + line(slow)).repeat(2));
  await Promise.all([player, member].map((client) => client.call('emit', { name: 'turn' })));
  const senders = () => signals(admin, 'turn').map(({ from }) => from);
  for (const { id } of [player, member]) {
    await admin.until(() => senders().includes(id));
    assert.ok(senders().indexOf(id) < greedy.length / 2, `it came after ${senders().indexOf(id)} others`);
  }
});

test('memory: unread frames are bounded over all guests', async (t) => {
  const world = await start(t, ['--max-buffered', '8MiB', '--max-command-rate', 0]);
  const { daemon, admin } = world;
  await admin.add({ children: times(20000, (i) => ({ name: `${i}`.padEnd(200) })) });
  const deaf = await crowd(daemon, 60);
  for (const guest of deaf) {
    guest.stopReading();
    guest.write(line({ cmd: 'subscribe' }));
  }
  const isStuck = ({ subscribers }) => subscribers.filter(({ lag, queuedBytes }) => lag > 60 && queuedBytes > 0).length === deaf.length;
  const { subscribers } = await untilStatus(admin, isStuck, { detail: true });
  assert.ok(subscribers.reduce((sum, { queuedBytes }) => sum + queuedBytes, 0) < 6 * MIB);
  await assertServed(world);
  const late = await logIn(daemon);
  await late.subscribe();
  await late.untilWhole();
  assert.equal(late.replica.nodes.size, 20005);
});

test('indexes: made-up groups and radii use up nothing that others need', async (t) => {
  const world = await start(t);
  const { daemon, admin } = world;
  const units = await admin.add({ children: times(40, (i) => ({ groups: ['unit'], position: [i, 0, 0] })) });
  const around = (group, radius) => ({ under: units, near: { position: [0, 0, 0], radius, group } });
  for (let first = 0; first < 4200; first += 100) {
    const options = (i) => (i < 20 ? around('unit', 2 ** -i) : around(`g${i}`, 1));
    await Promise.all(times(100, async (i) => (await daemon.connect()).subscribe({ ...options(first + i), rate: 0.01, without: ['unit'] })));
  }
  const late = [await logIn(daemon, 'admin-token'), await logIn(daemon)];
  for (const client of late.reverse()) await client.subscribe(around('unit', 20.5));
  await admin.call('translate', { node: units, by: [-10, 0, 0] });
  for (const client of late) {
    await client.sync();
    assert.equal(client.replica.nodes.size, 2 + 31);
  }
  await assertServed(world);
});

const near = (radius) => ({ position: [0, 0, 0], radius, group: 'unit' });

for (const [kind, requests] of Object.entries({
  'seven fields': (i) => line({ cmd: 'subscribe', fields: SEVEN_FIELDS, rate: 60 - i }),
  'many radii': (i) => line({ cmd: 'subscribe', fields: SEVEN_FIELDS, near: near(2 ** (14 + i)) }),
  'first frames': () => (line({ cmd: 'subscribe' }) + line({ cmd: 'sync' })).repeat(1000),
  'large replies': () => line({ cmd: 'tree', fields: ['world'] }).repeat(1000),
  'long batches': () => line({ cmd: 'batch', commands: times(20, () => ({ cmd: 'drawOrder' })) }).repeat(1000),
})) {
  test(`time: guests who want ${kind} are slowed, and the others are served`, async (t) => {
    const world = await start(t);
    const { daemon, admin } = world;
    await addCarousel(admin, 5000, { groups: ['unit'] });
    // They throw away what they get, so that it is the daemon that sets their pace.
    const greedy = times(12, () => dial(t, daemon).resume());
    greedy.forEach((socket, i) => socket.write(requests(i)));
    await daemon.printed(/(is slowed: it is over its share[^]*){6}/, 'stderr');
    for (let i = 0; i < 5; i++) await assertServed(world);
    assert.ok(breaches(await metrics(daemon), 'command_rate') > 0);
    assert.ok(!greedy.some((socket) => socket.closed));
  });
}

test('time: a subscriber that was slowed ends with an exact copy', async (t) => {
  const { daemon, admin } = await start(t);
  const carousel = await addCarousel(admin, 3000, { groups: ['unit'] });
  const { children } = await admin.get(carousel);
  const guests = await crowd(daemon, 2);
  await guests[0].subscribe({ fields: SEVEN_FIELDS });
  await guests[1].subscribe({ fields: [...SEVEN_FIELDS, 'revision', 'isProcessed'], near: near(900), encoding: 'binary' });
  // On a fast build their frames alone are within their share, so they spend the rest.
  let isEditing = true;
  const commands = times(500, () => ({ cmd: 'find', name: 'none' }));
  const spending = guests.map(async (guest) => {
    while (isEditing) await guest.request({ cmd: 'batch', commands });
  });
  for (const { id } of guests) await daemon.printed(new RegExp(`client ${id} is slowed`), 'stderr');
  for (let i = 0; i < 60; i++) {
    const [a, b, c, d] = children.slice(4 * i);
    await admin.call('set', { node: i % 2 ? a : 1, props: { i }, ...(i % 2 && { groups: [] }) });
    await admin.call('reparent', { node: b, parent: a });
    await admin.call('remove', { node: c });
    await admin.call('setTransform', { node: d, position: [5000 * (i % 2), i, 0] });
    await admin.add({ parent: carousel, groups: ['unit'], position: [40 * i, 0, 0] });
    const { tick } = await admin.call('status');
    await untilStatus(admin, (status) => status.tick > tick);
  }
  await admin.call('pause');
  isEditing = false;
  await Promise.all(spending);
  for (const guest of guests) await assertInSync(guest);
});
