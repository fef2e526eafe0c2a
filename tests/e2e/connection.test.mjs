// Lines, replies and the life of a connection.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon, startScene } from './support/daemon.mjs';
import { addCarousel, assertHas, times, untilStatus } from './support/scenes.mjs';

const BYTE_ORDER_MARK = '\uFEFF';
const line = (message) => `${JSON.stringify(message)}\n`;

/** Sends `text` on a new connection, half-closes it, and gives every reply. */
async function converse(daemon, text) {
  const client = await daemon.connect();
  client.write(text);
  client.halfClose();
  return client.untilClosed();
}

test('a first conversation', async (t) => {
  const { client } = await startScene(t);
  const planet = { id: 1, cmd: 'add', name: 'planet', behaviors: { spin: { speed: 0.5 } } };
  assert.deepEqual(await client.request(planet), { id: 1, ok: true, node: 2 });
  const moon = { id: 2, cmd: 'add', parent: '/planet', name: 'moon', position: [2, 0, 0] };
  assert.deepEqual(await client.request(moon), { id: 2, ok: true, node: 3 });
  const message = 'unknown field "postion"; did you mean "position"?';
  assert.deepEqual(await client.request({ id: 3, cmd: 'setTransform', node: 3, postion: [1, 0] }), {
    id: 3,
    ok: false,
    error: { code: 'invalid_argument', message },
  });
});

test('the server says nothing until the client has spoken', async (t) => {
  const daemon = await startDaemon(t);
  const client = await daemon.connect();
  client.halfClose();
  await client.untilClosed();
  assert.equal(client.bytesReceived, 0);
});

test('lines may be saved in any of the usual ways', async (t) => {
  const daemon = await startDaemon(t);
  const [a, b] = ['{"id":"é","cmd":"status"}', '{"id":2,"cmd":"status"}'];
  for (const text of [
    `${a}\n${b}\n`,
    `${a}\r\n${b}\r\n`,
    `${a}\n${b}`,
    `${a}\r\n${b}\r`,
    `\n\r\n${a}\n\n \t\r\n${b}\n\n`,
    `  ${a}\t\n${b} \n  `,
    `${BYTE_ORDER_MARK}${a}\n${b}\n`,
    `${BYTE_ORDER_MARK}\r\n${a}\r\n${b}`,
  ]) {
    const ids = (await converse(daemon, text)).map((reply) => reply.ok && reply.id);
    assert.deepEqual(ids, ['é', 2], JSON.stringify(text));
  }
});

test('a request may arrive one byte at a time', async (t) => {
  const { daemon, client } = await startScene(t);
  const other = await daemon.connect();
  for (const byte of Buffer.from(`${BYTE_ORDER_MARK}{"cmd":"add","name":"é😀"}\r\n`)) {
    client.write(Buffer.of(byte));
    await other.call('status'); // The daemon has now had a turn in which to read it.
  }
  assert.equal((await client.get((await client.reply()).node)).name, 'é😀');
});

test('an id is echoed as it came, on success and on failure', async (t) => {
  const { client } = await startScene(t);
  for (const id of [0, -7, 0.1, 1e21, 2 ** 53 - 1, '', '12', 'é "\\\n\u2028😀']) {
    assertHas(await client.request({ id, cmd: 'status' }), { id, ok: true });
    assertHas(await client.request({ id, cmd: 'get', node: 99 }), { id, ok: false });
    assertHas(await client.request({ cmd: 'nothing', id }), { id, ok: false });
  }
  assert.ok(!('id' in (await client.call('status'))));
  for (const id of [true, [1], {}]) {
    await client.refused({ id, cmd: 'status' }, 'invalid_argument', /"id"/);
  }
});

test('pipelined requests are answered in order, and each sees those before it', async (t) => {
  const daemon = await startDaemon(t);
  const requests = times(1000, (i) => [
    { id: `move${i}`, cmd: 'translate', node: 1, by: [1, 0, 0] },
    { id: `bad${i}`, cmd: 'get', node: 99 },
    { id: `step${i}`, cmd: 'step' },
    { id: `read${i}`, cmd: 'tree' },
  ]).flat();
  const replies = await converse(daemon, requests.map(line).join(''));
  assert.deepEqual(
    replies.map((reply) => reply.id),
    requests.map((request) => request.id),
  );
  for (let i = 0; i < 1000; i++) assert.equal(replies[4 * i + 3].nodes[0].position[0], i + 1);
});

test('quiet drops the reply to a success, but not to a failure', async (t) => {
  const daemon = await startDaemon(t);
  const requests = [
    { id: 1, cmd: 'add', name: 'a', quiet: true },
    { id: 2, cmd: 'remove', node: '/b', quiet: true },
    { id: 3, cmd: 'step', ticks: 3, quiet: true },
    { id: 4, cmd: 'tree', quiet: true },
    { id: 5, cmd: 'batch', commands: [{ cmd: 'add' }], quiet: true },
    { id: 6, cmd: 'status', quiet: false },
  ];
  const [failure, status, ...rest] = await converse(daemon, requests.map(line).join(''));
  assertHas(failure, { id: 2, ok: false });
  assertHas(status, { id: 6, tick: 3, nodes: 3 });
  assert.deepEqual(rest, []);
});

test('after a half-close, long replies and steps are still answered in full', async (t) => {
  const { daemon, client } = await startScene(t);
  await addCarousel(client, 2000);
  const requests = [{ cmd: 'step', ticks: 200 }, ...times(4, () => ({ cmd: 'tree' }))];
  const [step, ...trees] = await converse(daemon, requests.map(line).join(''));
  assert.equal(step.tick, 200);
  assert.deepEqual(
    trees.map((tree) => tree.nodes.length),
    [2002, 2002, 2002, 2002],
  );
});

test('a subscriber that half-closes at once still gets its whole first frame', async (t) => {
  const { client } = await startScene(t);
  await addCarousel(client, 10000);
  const subscribed = client.subscribe();
  client.halfClose();
  await subscribed;
  await client.untilClosed();
  assert.ok(client.replica.isWhole);
  assert.equal(client.replica.nodes.size, 10002);
});

test('a last line that is cut short is refused, not run', async (t) => {
  const { daemon, client } = await startScene(t);
  const [reply] = await converse(daemon, '{"cmd":"add","name":"cu');
  assert.equal(reply.error.code, 'parse_error');
  assert.equal((await client.call('status')).nodes, 1);
});

test('clients may vanish at any moment', async (t) => {
  const { daemon, client } = await startScene(t);
  await addCarousel(client, 5000);
  const moments = [
    (victim) => victim.write('{"cmd":"add","na'),
    (victim) => victim.write(line({ cmd: 'tree' }).repeat(5)),
    (victim) => victim.write(line({ cmd: 'step', ticks: 1e9 })),
    (victim) => victim.subscribe(),
    (victim) => victim.subscribe({ encoding: 'binary', near: { position: [0, 0], radius: 9 } }),
  ];
  for (const begin of moments) {
    const victim = await daemon.connect();
    await begin(victim);
    victim.stopReading();
    await client.call('step');
    victim.reset();
    await untilStatus(client, (status) => status.clients === 1);
  }
  assert.equal((await client.call('status')).nodes, 5002);
});

test('a reset that comes along with a request is not taken for a half-close', async (t) => {
  const { daemon, client } = await startScene(t);
  const victim = await daemon.connect();
  await victim.call('hello');
  daemon.child.kill('SIGSTOP');
  victim.write(line({ cmd: 'step', ticks: 1e9 }));
  victim.reset();
  await victim.untilClosed();
  daemon.child.kill('SIGCONT');
  await untilStatus(client, (status) => status.clients === 1);
});

test('hello describes the server, and gives each connection an id of its own', async (t) => {
  const { daemon, client } = await startScene(t);
  const hello = await client.call('hello', { name: 'first' });
  assert.equal(hello.protocol, 1);
  assert.match(hello.version, /^\d+\.\d+\.\d+/);
  assert.match(hello.epoch, /./);
  assert.ok(Number.isInteger(hello.client));
  assert.deepEqual(await client.call('hello'), hello);

  const others = [];
  for (let i = 0; i < 3; i++) others.push(...(await converse(daemon, line({ cmd: 'hello' }))));
  assert.equal(new Set([hello, ...others].map((each) => each.client)).size, 4);
  assert.equal(others[0].epoch, hello.epoch);

  const restarted = await startScene(t);
  assert.notEqual((await restarted.client.call('hello')).epoch, hello.epoch);
});

test('help lists every command with its fields', async (t) => {
  const { client } = await startScene(t);
  const { commands } = await client.call('help');
  const names = `hello help status add remove detach reparent duplicate setTransform translate rotate
    lookAt set get tree find drawOrder setCamera pause resume step batch subscribe unsubscribe sync
    input setPoses`;
  for (const name of names.split(/\s+/)) {
    const described = commands.find((command) => command.name === name);
    assert.ok(described?.summary && Array.isArray(described.fields), name);
    assert.deepEqual((await client.call('help', { command: name })).commands, [described]);
  }
  const { fields } = commands.find((command) => command.name === 'translate');
  assert.deepEqual(
    fields.map((field) => field.name),
    ['node', 'by', 'space', 'ifRevision', 'gesture', 'label'],
  );
  await client.refused({ cmd: 'help', command: 'ad' }, 'unknown_command', /"add"/);
});

test('status counts nodes and clients', async (t) => {
  const { daemon, client } = await startScene(t);
  const fresh = { tick: 0, time: 0, paused: false, tickRate: 60, camera: null };
  assertHas(await client.call('status'), { ...fresh, nodes: 1, clients: 1 });
  const other = await daemon.connect();
  await other.add({ children: [{}, {}] });
  assertHas(await client.call('status'), { nodes: 4, clients: 2 });
});
