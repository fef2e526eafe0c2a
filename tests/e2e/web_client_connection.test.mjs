// The TypeScript client when connections fail, servers restart, and peers talk nonsense.
import assert from 'node:assert/strict';
import path from 'node:path';
import readline from 'node:readline';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';

import { startDaemon, startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { recordRandomEdits } from './support/recording.mjs';
import { listen, startRelay } from './support/relay.mjs';
import { times, untilStatus } from './support/scenes.mjs';
import {
  STREAMS,
  TRANSPORTS,
  connect,
  failure,
  next,
  open,
  packageFolder,
} from './support/web_client.mjs';

const reconnect = { minDelay: 0.005, maxDelay: 60 };
const entering = (client, state) => next(client, 'state', (change) => change.state === state);
const refilled = ({ replica }) => next(replica, 'change', ({ reset }) => reset && replica.size);

/** A server that greets its clients, and leaves each later request to `answer(socket)`. */
function startPretender(t, answer, protocol = 1) {
  return listen(t, (socket) => {
    const lines = readline.createInterface({ input: socket }).on('error', () => {});
    lines.on('line', (line) => {
      if (JSON.parse(line).cmd !== 'hello') answer(socket);
      else socket.write(`${JSON.stringify({ ok: true, protocol, epoch: 'e', client: 1 })}\n`);
    });
  });
}

for (const [transport, addressOf] of Object.entries(TRANSPORTS)) {
  test(`close lets commands finish, and refuses later ones, over ${transport}`, async (t) => {
    const client = await open(t, addressOf(await startDaemon(t)), { reconnect });
    const states = [];
    client.on('state', (change) => states.push(change));
    const [added, closed] = [client.add(), client.close()];
    await assert.rejects(client.add(), failure('disconnected', /not sent/));
    assert.equal((await added).node, 2);
    await closed;
    assert.deepEqual(states, [{ state: 'closed', error: null }]);
  });

  test(`a lost connection comes back, and repeats no command, over ${transport}`, async (t) => {
    const { daemon, client: witness } = await startScene(t);
    const relay = await startRelay(t, daemon.port);
    const client = await open(t, addressOf(relay), { reconnect, name: 'game' });
    await client.subscribe({ encoding: 'binary', without: ['secret'], under: 1 });
    await assert.rejects(client.subscribe({ rate: -1 }), failure('invalid_argument'));

    relay.isMute = true;
    const inFlight = assert.rejects(client.add({ name: 'once' }), failure('unknown_outcome'));
    await untilStatus(witness, ({ nodes }) => nodes === 2);
    await witness.add({ groups: ['secret'] });
    const [lost, back, filled] = [
      entering(client, 'reconnecting'),
      entering(client, 'open'),
      refilled(client),
    ];
    relay.cut();
    relay.isMute = false;

    assert.equal((await lost).error.code, 'disconnected');
    assert.equal(client.replica.size, 1);
    await assert.rejects(client.add(), failure('disconnected', /reconnecting/));
    await Promise.all([inFlight, filled]);
    assert.deepEqual(await back, { state: 'open', restarted: false });
    assert.deepEqual(
      [...client.replica.walk()].map((node) => node.path),
      ['/', '/once'],
    );
    const { nodes, subscribers } = await client.status({ detail: true });
    assert.deepEqual([nodes, subscribers.at(-1).name], [3, 'game']);
  });

  test(`a silent server is noticed, and an idle one is kept, over ${transport}`, async (t) => {
    const relay = await startRelay(t, (await startDaemon(t)).port);
    // The client's own checks of the silence are run by hand.
    const timers = t.mock.method(globalThis, 'setInterval');
    const client = await open(t, addressOf(relay), { timeout: 400 });
    const [check, period] = timers.mock.calls[0].arguments;
    const wait = (seconds) => times((seconds * 1000) / period, () => check());
    for (let i = 0; i < 3; i++) {
      const before = client.bytesReceived;
      wait(500);
      while (client.bytesReceived === before) await nextTurn();
    }

    relay.isMute = true;
    const closed = entering(client, 'closed');
    wait(900);
    assert.equal(client.state, 'open');
    wait(100);
    failure('timeout', /silent for 400 s/)((await closed).error);
  });

  test(`limits at either end name themselves, over ${transport}`, async (t) => {
    const address = addressOf(await startDaemon(t, ['--max-clients', 3, '--max-line', '64KiB']));
    const client = await open(t, address);
    const small = await open(t, address, { maxMessage: 1000, maxQueue: 100 });
    const binary = await open(t, address, { maxMessage: 1000 });
    await assert.rejects(connect(address), failure('limit', /--max-clients/));

    const queued = await Promise.allSettled(times(10, () => small.add()));
    assert.deepEqual(queued.map(({ reason }) => reason?.code).slice(6, 8), [undefined, 'limit']);
    await small.add();

    await client.add({ props: { text: 'x'.repeat(2000) } });
    await assert.rejects(small.tree(), failure('unknown_outcome', /maxMessage/));
    await assert.rejects(binary.subscribe({ encoding: 'binary' }), failure('limit', /maxMessage/));

    const closed = entering(client, 'closed');
    await assert.rejects(client.add({ name: 'x'.repeat(70_000) }), failure('limit', /--max-line/));
    await closed;
  });

  test(`a first connection that fails is not tried again, over ${transport}`, async (t) => {
    const rude = await listen(t, (socket) => socket.destroy());
    await assert.rejects(
      connect(addressOf(rude), { reconnect }),
      failure('disconnected', /127\.0/),
    );
    const silent = await listen(t, () => {});
    await assert.rejects(connect(addressOf(silent), { timeout: 0.02 }), failure('timeout'));
  });

  test(`a listener that throws disturbs nothing, and close ends the process, over ${transport}`, async (t) => {
    const program = `
      import { connect } from ${JSON.stringify(path.join(packageFolder, 'dist/node.js'))};
      process.on('uncaughtException', (error) => console.log(error.message));
      const client = await connect(process.argv[1], { reconnect: true });
      client.replica.on('change', () => { throw new Error('mine'); });
      await client.subscribe();
      console.log((await client.add()).node);
      await client.close();`;
    const address = addressOf(await startDaemon(t));
    const { code, stdout, stderr } = await run(process.execPath, [
      '--input-type=module',
      '-e',
      program,
      address,
    ]);
    assert.deepEqual([code, stdout], [0, 'mine\n2\n'], stderr);
  });
}

test('after a restart, a subscription by path is renewed, and one by id is not', async (t) => {
  const [first, second] = [await startScene(t), await startScene(t)];
  for (const name of ['kept', 'lost']) await first.client.add({ name });
  for (const name of ['other', 'kept']) await second.client.add({ name });
  const relay = await startRelay(t, first.daemon.port);
  const clients = await Promise.all(times(4, () => open(t, relay.address, { reconnect })));
  await Promise.all(['/kept', 2, '/lost', 2].map((under, i) => clients[i].subscribe({ under })));
  const [byPath, byId, gone, renewing] = clients;

  const outcomes = Promise.all([
    next(byId, 'error'),
    next(gone, 'error'),
    entering(byPath, 'open'),
    refilled(byPath),
    new Promise((resolve) => {
      renewing.on(
        'state',
        ({ restarted }) => restarted && resolve(renewing.subscribe({ under: 3 })),
      );
    }),
  ]);
  relay.port = second.daemon.port;
  await first.daemon.stop();
  const [idError, pathError, { restarted }] = await outcomes;
  failure('not_found', /before a restart/)(idError);
  failure('not_found', /lost/)(pathError);
  assert.ok(restarted);
  assert.deepEqual(
    clients.map(({ replica }) => replica.size),
    [2, 0, 0, 2],
  );
  assert.equal(byPath.replica.get(3).name, 'kept');
});

test('an ended subscription stays ended', async (t) => {
  const relay = await startRelay(t, (await startDaemon(t)).port);
  const client = await open(t, relay.address, { reconnect });
  await client.subscribe();
  await client.unsubscribe();
  relay.cut();
  await entering(client, 'open');
  assert.deepEqual((await client.status({ detail: true })).subscribers, []);
});

test('waits double, even if each connection opens, until the attempts run out', async (t) => {
  const server = await startPretender(t, (socket) => socket.destroy());
  const client = await open(t, server.address, { reconnect: { ...reconnect, maxAttempts: 4 } });
  const waits = [];
  client.on('state', ({ state, attempt, retryIn }) => {
    if (state === 'open') client.status().catch(() => {});
    if (state === 'reconnecting') waits.push(retryIn / (0.005 * 2 ** (attempt - 1)));
  });
  server.cut();
  assert.equal((await entering(client, 'closed')).error.code, 'disconnected');
  assert.equal(waits.length, 4);
  assert.ok(
    waits.every((share) => share >= 0.5 && share <= 1),
    `${waits}`,
  );
});

test('close ends the wait for another attempt', async (t) => {
  const server = await startPretender(t, () => {});
  const client = await open(t, server.address, { reconnect: { minDelay: 3600 } });
  server.cut();
  await entering(client, 'reconnecting');
  await client.close();
  assert.equal(client.state, 'closed');
});

test('messages may arrive a byte at a time, among events that are not known', async (t) => {
  const recordings = await recordRandomEdits(t, 1, STREAMS, { size: 5, actionCount: 0 });
  for (const [frame] of recordings) {
    const server = await startPretender(t, async (socket) => {
      for (const byte of Buffer.concat([Buffer.from('{"ok":true}\n{"event":"né"}\n'), frame])) {
        socket.write(Buffer.of(byte));
        await nextTurn();
      }
    });
    const client = await open(t, server.address);
    const [event] = await Promise.all([next(client, 'event'), client.subscribe()]);
    assert.deepEqual([event, client.replica.size], [{ event: 'né' }, 6]);
  }
});

test('nonsense from a server ends the connection and every wait', async (t) => {
  const answers = [
    ['{"ok":tr\n', 'bad_message', /not JSON/],
    ['[]\n', 'bad_message', /not an object/],
    ['{}\n', 'bad_message', /neither/],
    ['{"ok":false}\n', 'bad_message', /no code/],
    ['{"ok":true}\n{"ok":true}\n', 'bad_message', /no request/],
    ['{"name":"\xc3"}\n', 'bad_message', /UTF-8/],
    ['{"ok":true}\n{"event":"frame"}\n', 'bad_message', /bad frame: seq/],
    ['{"ok":true}\n\xff\0\0\0\0', 'bad_message', /bad frame: it is cut short/],
    ['{"ok":true}\n\xff\xff\xff\xff\xff', 'limit', /maxMessage/],
    ['{"ok":true}\n\xff\x09\0\0\0\0', 'disconnected', /middle of a message/],
  ];
  for (const [answer, code, pattern] of answers) {
    const server = await startPretender(t, (socket) => socket.end(answer, 'latin1'));
    const client = await open(t, server.address);
    const closed = entering(client, 'closed');
    await assert.rejects(client.subscribe(), pattern);
    failure(code, pattern)((await closed).error);
  }
  const future = await startPretender(t, () => {}, 2);
  await assert.rejects(connect(future.address), failure('conflict', /protocol 2/));
});

test('addresses take every usual form, and lead to the assets', async (t) => {
  const { address } = await startDaemon(t);
  const forms = ['', 'tcp://', 'ws://', 'HTTP://'].map((scheme) => scheme + address);
  for (const form of [...forms, `ws://${address}/ws`, new URL(`http://${address}/#top`)]) {
    const client = await open(t, form);
    assert.equal(client.assetUrl('é #1/a?.png'), `http://${address}/assets/%C3%A9%20%231/a%3F.png`);
    assert.throws(() => client.assetUrl('../ws'), failure('forbidden'));
  }
  for (const form of ['', 'a b:1', '127.0.0.1:99999', `ftp://${address}`]) {
    await assert.rejects(connect(form), failure('invalid_argument', /URL/));
  }
  await assert.rejects(connect(`ws://${address}/nothing`), failure('disconnected', /404/));
  await assert.rejects(connect(address, { timeout: -1 }), failure('invalid_argument', /timeout/));
});
