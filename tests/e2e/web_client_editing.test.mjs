// The TypeScript client's history, events and roster, against a real daemon.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon } from './support/daemon.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { startRelay } from './support/relay.mjs';
import { times } from './support/scenes.mjs';
import { connect, failure, next, open } from './support/web_client.mjs';

const reconnect = { minDelay: 0.005, maxDelay: 60 };
const listed = ({ others, locks }) => ({
  others: [...others.values()].sort((a, b) => a.client - b.client),
  locks: [...locks].sort(([a], [b]) => a - b),
});

test('with history, edits give revisions and a gesture is one step', async (t) => {
  const client = await open(t, (await startDaemon(t)).address, { history: true });
  const { node, revision } = await client.add();
  const step = { gesture: 'drag', label: 'Move' };
  assert.deepEqual(await client.translate({ node, by: [1, 0], ifRevision: revision, ...step }), {
    ok: true,
    revision: revision + 1,
  });
  await client.batch({ commands: [{ cmd: 'translate', node, by: [1, 0] }], ...step });
  await assert.rejects(client.remove({ node, ifRevision: revision }), failure('conflict'));
  assert.equal((await client.undo()).label, 'Move');
  assert.deepEqual((await client.get({ node })).position, [0, 0, 0]);
  const { undo, redo } = await client.history();
  assert.deepEqual([undo, redo.length], [[{ label: 'add', cmd: 'add', node }], 1]);
  await client.redo();
  assert.deepEqual((await client.get({ node })).position, [2, 0, 0]);
});

test('the roster is full once subscribe resolves, and empty after unsubscribe', async (t) => {
  const { address } = await startDaemon(t);
  const other = await open(t, address, { name: 'other' });
  await other.add({ children: [{}] });
  await other.lock({ node: 2 });
  const client = await open(t, address, { roster: true });
  const { roster, replica } = client;
  await assert.rejects(client.subscribe({ rate: -1 }), failure('invalid_argument'));
  await client.status();
  assert.deepEqual(listed(roster), { others: [], locks: [] });

  await client.subscribe({ events: ['input'] });
  assert.deepEqual(listed(roster), {
    others: [{ client: 1, name: 'other', state: null }],
    locks: [[2, 1]],
  });
  assert.deepEqual(roster.lockOver(replica.get(3)), { node: 2, client: 1 });
  assert.equal(roster.lockOver(replica.get(1)), null);
  const heard = next(client, 'event');
  await other.input({ event: { type: 'jump' } });
  assert.deepEqual(await heard, { event: 'input', client: 1, node: 1, data: { type: 'jump' } });

  await client.unsubscribe();
  assert.deepEqual(listed(roster), { others: [], locks: [] });
});

test('a new connection has the old name, presence and history option, but no locks', async (t) => {
  const daemon = await startDaemon(t);
  const relay = await startRelay(t, daemon.port);
  const witness = await open(t, daemon.address, { roster: true });
  await witness.subscribe();
  const client = await open(t, relay.address, { reconnect, history: true, name: 'first' });
  await client.hello({ name: 'second' });
  await client.setPresence({ state: { selection: [1] } });
  await assert.rejects(client.setPresence({ state: 7 }), failure('invalid_argument'));
  await client.lock({ node: 1 });

  const { others } = witness.roster;
  const renewed = next(witness.roster, 'change', () => !others.has(2) && others.get(3)?.state);
  relay.cut();
  await renewed;
  assert.deepEqual(listed(witness.roster), {
    others: [{ client: 3, name: 'second', state: { selection: [1] } }],
    locks: [],
  });
  await client.add();
  assert.equal((await client.undo()).label, 'add');
});

for (const seed of seeds(1)) {
  test(`the roster follows comings, goings, locks and cuts, seed ${seed}`, async (t) => {
    const random = new Random(seed);
    const daemon = await startDaemon(t);
    const relay = await startRelay(t, daemon.port);
    const atOnce = { minDelay: 0.005, maxDelay: 0.005 };
    const client = await open(t, relay.address, { reconnect: atOnce, roster: true });
    await client.subscribe();
    const crowd = await Promise.all(times(4, () => connect(daemon.address)));
    t.after(() => Promise.all(crowd.map((each) => each.close())));
    await crowd[0].add({ children: times(30, () => ({})) });
    const node = () => 3 + random.below(30);
    const acts = [
      (who) => crowd[who].setPresence({ state: { at: random.below(100) } }),
      (who) => crowd[who].hello({ name: `n${random.below(100)}` }),
      (who) => crowd[who].lock({ node: node() }),
      (who) => crowd[who].lock({ node: node() }),
      (who) => crowd[who].unlock({ node: node() }),
      (who) => random.below(4) === 0 && crowd[who].remove({ node: node() }),
      async (who) => {
        await crowd[who].close();
        crowd[who] = await connect(daemon.address);
      },
    ];
    for (let round = 0; round < rounds(20); round++) {
      const isCut = random.below(3) === 0;
      const back = isCut && next(client, 'state', ({ state }) => state === 'open');
      if (isCut) relay.cut();
      for (let i = 0; i < 10; i++) {
        await Promise.allSettled([random.pick(acts)(random.below(crowd.length))]);
      }
      await back;
      await client.status();
      const { clients } = await client.clients();
      assert.deepEqual(
        listed(client.roster).others,
        clients.filter((each) => each.client !== client.server.client),
      );
      const { locks } = await client.locks();
      assert.deepEqual(client.roster.locks, new Map(locks.map((l) => [l.node, l.client])));
    }
  });
}

test('a guest comes back to its scene under its id, and a kicked one stays away', async (t) => {
  const daemon = await startDaemon(t, ['--guests', 'admin']);
  const relay = await startRelay(t, daemon.port);
  const client = await open(t, relay.address, { reconnect, roster: true });
  const { client: id } = client.server;
  await client.createScene({ scene: 'cave' });
  await client.subscribe();
  await client.setPresence({ state: { selection: [1] } });
  await client.use({ scene: 'cave' });
  assert.deepEqual([client.replica.size, client.server.scene], [0, 'cave']);
  assert.equal(client.server.sceneSerial, 1);

  const back = next(client, 'state', ({ state }) => state === 'open');
  relay.cut();
  await back;
  assert.deepEqual([client.server.client, (await client.status()).scene], [id, 'cave']);
  assert.deepEqual((await client.clients()).clients, [{ client: id, name: '', state: null }]);

  const admin = await open(t, daemon.address);
  await client.subscribe();
  const dropped = next(client, 'event');
  await admin.dropScene({ scene: 'cave' });
  assert.deepEqual(await dropped, { event: 'sceneDropped', scene: 'cave' });
  assert.deepEqual([client.replica.size, client.server.scene], [0, null]);

  const ended = next(client, 'state');
  await admin.kick({ client: id, message: 'time is up' });
  const { state, error } = await ended;
  assert.deepEqual([state, error.code, error.message], ['closed', 'forbidden', 'time is up']);
});

test('a role that may not see the roster still gets the scene', async (t) => {
  const { address } = await startDaemon(t, ['--guests', 'viewer']);
  const client = await open(t, address, { roster: true, history: true });
  await client.subscribe();
  assert.deepEqual([client.replica.size, client.roster.others.size], [1, 0]);
});
