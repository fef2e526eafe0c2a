// A node outside a client's audience does not exist for it.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { Editor, GROUPS, REACH } from './support/editor.mjs';
import { pack } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { idsOf, times } from './support/scenes.mjs';
import { assertMatches, readScene } from './support/view.mjs';

const NEVER = 987654321;
const ENCODINGS = ['json', 'binary', 'packed'];

/** The scene as a client should see it, worked out from an admin's. */
function seenBy(id, { nodes, camera }) {
  const admits = ({ audience }) => audience?.includes(id) ?? true;
  const seen = new Map();
  for (const node of nodes.values()) {
    const isSeen = node.node === 1 || (seen.has(node.parent) && admits(node) && admits(nodes.get(1)));
    if (isSeen) seen.set(node.node, { ...node });
  }
  for (const node of seen.values()) {
    node.children = node.children.filter((child) => seen.has(child));
    for (const withheld of ['errors', 'instanceOf', 'source', 'overrides']) delete node[withheld];
  }
  return { nodes: seen, camera: seen.has(camera) ? camera : null };
}

/** Every request that can name a node. */
const probesOf = (node) => [
  { cmd: 'get', node },
  { cmd: 'get', node: `#${node}` },
  { cmd: 'tree', node },
  { cmd: 'tree', after: node },
  { cmd: 'find', under: node },
  { cmd: 'subscribe', under: node },
  { cmd: 'subscribe', near: { node, radius: 1 } },
  { cmd: 'input', node, event: { type: 'a' } },
  { cmd: 'translate', node, by: [1, 0], ifRevision: 0 },
  { cmd: 'setPoses', nodes: [node], positions: pack(Float64Array, [[0, 0, 0]]) },
  { cmd: 'batch', commands: [{ cmd: 'get', node }] },
  ...['set', 'remove', 'export', 'lock'].map((cmd) => ({ cmd, node })),
];

async function checkReplies(client, admin, whole, seen, random) {
  const isSeen = (id) => seen.nodes.has(id);
  assert.deepEqual(await readScene(client), seen);
  assert.equal((await client.call('status')).nodes, seen.nodes.size);
  for (const request of [{ cmd: 'drawOrder' }, { cmd: 'find' }, { cmd: 'find', group: 'red' }]) {
    assert.deepEqual((await client.request(request)).nodes, (await admin.request(request)).nodes.filter(isSeen));
  }
  const [first] = [...seen.nodes.values()].filter((node) => node.node !== 1 && node.name === 'arm');
  assert.deepEqual((await client.call('find', { name: 'arm', first: true })).nodes, first ? [first.node] : []);
  const tops = await Promise.all((await admin.call('find', { detached: true })).nodes.map((node) => admin.get(node)));
  assert.deepEqual(
    (await client.call('find', { detached: true })).nodes,
    idsOf(tops.filter(({ audience }) => audience?.includes(client.id) ?? true)),
  );

  const hidden = [...whole.nodes.values()].filter(({ node }) => !isSeen(node));
  for (const { path } of random.some([...whole.nodes.values()], 0.3).filter(({ path }) => path)) {
    const matches = [...seen.nodes.values()].filter((node) => node.path === path);
    const { node, error } = await client.request({ cmd: 'get', node: path });
    assert.equal(node ?? error.code, matches.length > 1 ? 'ambiguous' : (matches[0]?.node ?? 'not_found'));
    for (const id of error?.message.match(/(?<=such as |and )\d+/g) ?? []) assert.ok(isSeen(+id));
  }
  if (hidden.length === 0) return 0;
  const { node } = random.pick(hidden);
  for (const [i, probe] of probesOf(node).entries()) {
    const [real, unreal] = [await client.request(probe), await client.request(probesOf(NEVER)[i])];
    assert.equal(JSON.stringify(real), JSON.stringify(unreal).replace(NEVER, node));
  }
  return 1;
}

for (const seed of seeds(2)) {
  test(`nothing outside a client's audience reaches it (seed ${seed})`, async (t) => {
    const { daemon, admin } = await startGuarded(t, ['--guests', 'player', '--max-command-rate', '0']);
    const random = new Random(seed);
    const editor = new Editor(admin, random, { size: 40 });
    await editor.send({ cmd: 'add', parent: 1, ...editor.subtreeFields(25) });
    const clients = [await logIn(daemon, 'viewer-token'), ...(await Promise.all(times(4, () => logIn(daemon))))];
    // The first three have equal options, so they share the public part of their frames.
    const options = [{}, {}, {}, { encoding: 'binary', space: 'local', without: [GROUPS[0]] }, { encoding: 'binary', under: 2, rate: 20 }];
    for (const [i, client] of clients.entries()) {
      await client.subscribe(options[i]);
      await client.sync();
    }
    let probed = 0;

    for (let round = 0; round < rounds(50); round++) {
      for (let i = random.below(6); i > 0; i--) await editor.edit();
      const hiding = (await admin.tree({ fields: ['audience'] })).filter(({ audience }) => audience);
      const isLifted = round % 10 > 6;
      for (const { node } of isLifted ? hiding : random.some(hiding, 0.2)) {
        await admin.call('set', { node, audience: null });
      }
      for (const node of times(isLifted ? 0 : random.below(3), () => editor.pick())) {
        const audience = random.some(clients, node === 1 ? 0.8 : 0.4).map(({ id }) => id);
        await admin.call('set', { node, audience, owner: random.pick(clients).id, ownerMoves: true });
      }
      await admin.call('step');

      const whole = await readScene(admin);
      for (const client of clients) {
        const seen = seenBy(client.id, whole);
        for (const frame of await client.sync()) {
          const { added, changed, left, world, local, teleported } = frame;
          for (const id of [added, changed, left, world, local, teleported].flatMap((list) => idsOf(list))) {
            assert.ok(seen.nodes.has(id), `node ${id} is in ${JSON.stringify(frame)}`);
          }
        }
        assertMatches(client.replica, seen);
        if (random.chance(0.3)) probed += await checkReplies(client, admin, whole, seen, random);
      }
    }
    assert.ok(probed > 5, `only ${probed} hidden nodes were probed`);
  });
}

/** Players with equal options, who have had a tick in which to begin sharing their frames. */
async function startPlayers(t, count, options) {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'player', '--max-command-rate', '0']);
  const players = await Promise.all(times(count, () => logIn(daemon)));
  for (const player of players) await player.subscribe(options);
  const step = async () => {
    await admin.call('step');
    return Promise.all(players.map((player) => player.sync()));
  };
  await step();
  return { daemon, admin, players, step };
}

/** Messages with one `seq` and the same content were encoded once. */
function assertShared(messages) {
  for (const message of messages) assert.deepEqual({ ...message, more: true }, { ...messages[0], more: true });
}

for (const encoding of ENCODINGS) {
  test(`players share the public part of a ${encoding} frame`, async (t) => {
    const { admin, players, step } = await startPlayers(t, 3, { encoding });
    const table = await admin.add({});
    const hands = [];
    for (const { id } of players.slice(0, 2)) hands.push(await admin.add({ parent: table, audience: [id] }));
    const dealt = await step();
    await admin.call('translate', { node: table, by: [1, 0] });
    const moved = await step();
    for (const frames of [dealt, moved]) {
      assertShared(frames.map(([first]) => first));
      assert.deepEqual(
        frames.map((parts) => parts.map(({ world, more = false }) => [idsOf(world), more])),
        [...hands.map((hand) => [[[table], true], [[hand], false]]), [[[table], false]]],
      );
    }
    await admin.call('set', { node: hands[1], props: { card: 'ace' } });
    assert.deepEqual((await step()).map((parts) => parts.length), [0, 1, 0]);
  });

  test(`a node that is hidden or revealed stays with who sees it, in ${encoding} frames`, async (t) => {
    const { admin, players, step } = await startPlayers(t, 3, { encoding });
    const [card, ball] = [await admin.add({ children: [{}] }), await admin.add({})];
    await step();
    for (const audience of [[players[0].id], null]) {
      await admin.call('set', { node: card, audience });
      const [own, other] = await step();
      assert.deepEqual(own, []);
      assert.deepEqual(idsOf(other[0][audience ? 'removed' : 'added']), [card, card + 1]);
      await step();
      await admin.call('translate', { node: ball, by: [1, 0] });
      assertShared((await step()).map(([first]) => first));
    }
  });
}

test('hidden nodes that fill several messages are still one frame, and may hold the camera', async (t) => {
  const { admin, players, step } = await startPlayers(t, 3, { encoding: 'packed' });
  const table = await admin.add({});
  const hand = await admin.add({ audience: players.slice(1).map(({ id }) => id), children: times(5, () => ({})) });
  await step();
  for (const camera of [hand, table, hand, null]) {
    const props = { bulk: `${camera}`.padEnd(140_000) };
    const commands = times(7, (i) => ({ cmd: 'set', node: table + i, props }));
    await admin.call('batch', { commands });
    await admin.call('setCamera', { node: camera });
    const frames = await step();
    assertShared(frames.map(([first]) => first));
    assert.deepEqual(frames.map((parts) => parts.filter(({ more }) => !more).length), [1, 1, 1]);
    assert.ok(frames[1].length > 2, 'the hidden nodes fitted one message');
    const whole = await readScene(admin);
    for (const player of players) assertMatches(player.replica, seenBy(player.id, whole));
    await step();
  }
});

test('a packed frame does not tell how a node moved while it was hidden', async (t) => {
  const { admin, players, step } = await startPlayers(t, 2, { encoding: 'packed' });
  const [insider, outsider] = players;
  // Each is a first child, so that their orders take equal room.
  const hide = async () => (await admin.add({ children: [{ audience: [insider.id], children: [{}] }] })) + 1;
  const [still, runner, carried] = [await hide(), await hide(), (await hide()) + 1];
  for (const x of [-9, -6, -3, 0]) {
    for (const node of [runner, carried]) await admin.call('setTransform', { node, position: [x, x, x] });
    await step();
  }
  const bytesToShow = async (command) => {
    const before = outsider.bytesReceived;
    await admin.call(command.cmd, command);
    await step();
    return outsider.bytesReceived - before;
  };
  const reveal = (node) => bytesToShow({ cmd: 'set', node, audience: null });
  const carryOut = (node) => bytesToShow({ cmd: 'reparent', node, parent: still + 1 });
  const resting = await reveal(still);
  assert.equal(await reveal(runner), resting);
  const moving = await carryOut(carried);
  await admin.call('remove', { node: carried });
  const other = (await hide()) + 1;
  await step();
  assert.equal(moving, await carryOut(other));
});

// Unlike the first test of this file, this one leaves many ticks and edits between two looks, and has frames
// that take several messages.
for (const seed of seeds(6)) {
  test(`players who share frames stay exact and whole (seed ${seed})`, async (t) => {
    const random = new Random(seed);
    const { admin, players } = await startPlayers(t, 5);
    const editor = new Editor(admin, random, { size: 60 });
    await editor.send({ cmd: 'add', parent: 1, ...editor.subtreeFields(40) });
    const maybe = (value) => (random.chance(0.25) ? value : undefined);
    const center = random.pick([{ node: editor.pickInScene() }, { position: [0, 0, 0] }]);
    const options = {
      encoding: random.pick(ENCODINGS),
      space: random.pick(['world', 'local']),
      rate: random.pick([undefined, 30]),
      propKeys: random.chance(0.7),
      without: maybe([GROUPS[0]]),
      visibleOnly: maybe(true),
      under: maybe(2),
      near: maybe({ ...center, radius: 2 * REACH }),
    };
    for (const player of players) await player.subscribe(options);

    // One batch writes the same number to a public node and to a hidden one.
    const counters = new Map();
    for (const player of players) {
      player.on('frame', ({ more }) => {
        const counts = [...player.replica.nodes.values()].filter(({ node }) => counters.has(node));
        assert.ok(more || new Set(counts.map(({ props }) => props.count)).size < 2, 'half a batch is shown');
      });
    }
    let count = 0;
    for (const audience of [null, ...players.map(({ id }) => [id])]) {
      await editor.send({ cmd: 'add', parent: 1, audience, props: { count } });
      counters.set((await admin.get(1)).children.at(-1));
    }
    const actions = {
      edit: () => editor.edit(),
      step: () => admin.call('step', { ticks: 2 }),
      hide: () => {
        const node = editor.pick();
        const audience = random.some(players, node === 1 ? 0.9 : 0.5).map(({ id }) => id);
        return admin.call('set', { node, audience });
      },
      reveal: async () => {
        const hiding = (await admin.tree({ fields: ['audience'] })).filter(({ audience }) => audience);
        for (const { node } of random.some(hiding, 0.3)) await admin.call('set', { node, audience: null });
      },
      count: async () => {
        const bulk = random.chance(0.3) ? `${count}`.padEnd(150_000) : null;
        const props = { count: ++count, bulk };
        const there = (await Promise.all([...counters.keys()].map((node) => admin.request({ cmd: 'get', node }))));
        const commands = there.filter(({ ok }) => ok).map(({ node }) => ({ cmd: 'set', node, props }));
        await admin.call('batch', { commands });
      },
      stall: () => random.pick(players).stopReading(),
    };
    const weights = { edit: 12, step: 10, hide: 2, reveal: 1, count: 2, stall: 0.5 };
    for (let round = 0; round < rounds(25); round++) {
      for (let i = 0; i < 20; i++) await actions[random.weighted(weights)]();
      await actions.step();
      const whole = await readScene(admin);
      for (const player of players) {
        player.readOn();
        await player.sync();
        assertMatches(player.replica, seenBy(player.id, whole));
      }
    }
  });
}

test('a subscription stops following a node that has been hidden from it', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const viewer = await logIn(daemon, 'viewer-token');
  const [spy, here, there] = [await admin.add({}), await admin.add({}), await admin.add({ position: [100, 0] })];
  await viewer.subscribe({ near: { node: spy, radius: 5 } });
  await admin.call('set', { node: spy, audience: [] });
  await admin.call('translate', { node: spy, by: [100, 0] });
  assert.deepEqual((await viewer.sync()).at(-1).removed, [spy]);
  assert.deepEqual([...viewer.replica.nodes.keys()], [1, here]);
  await admin.call('translate', { node: spy, by: [1, 0] });
  assert.deepEqual(await viewer.sync(), []);
  await admin.call('set', { node: spy, audience: [viewer.id] });
  await viewer.sync();
  assert.deepEqual([...viewer.replica.nodes.keys()], [1, spy, there]);
});

test('editors see all, and presence is for them alone', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const node = await admin.add({ audience: [9, 5, 9] });
  assert.deepEqual((await (await logIn(daemon, 'editor-token')).get(node)).audience, [5, 9]);
  await admin.subscribe();
  await admin.call('setPresence', { state: { selection: [node] } });
  const player = await logIn(daemon, 'player-token');
  for (const request of [{ cmd: 'clients' }, { cmd: 'locks' }, { cmd: 'subscribe', events: ['presence'] }]) {
    await player.refused(request, 'forbidden');
  }
  assert.deepEqual((await player.call('status', { detail: true })).subscribers, []);
  for (const fields of [{ audience: [0] }, { audience: ['1'] }, { audience: 1 }, { owner: 1e15 }, { owner: 1.5 }]) {
    await admin.refused({ cmd: 'set', node, ...fields }, 'invalid_argument');
  }
});

test('a ray passes through a hidden body', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const viewer = await logIn(daemon, 'viewer-token');
  const behaviors = { body: { kind: 'static', shape: { sphere: 1 } } };
  const parent = await admin.add({ audience: [], children: [{ position: [5, 0], behaviors }] });
  const behind = await admin.add({ position: [9, 0], behaviors });
  const ray = { from: [0, 0, 0], to: [20, 0, 0] };
  assert.equal((await admin.call('raycast', ray)).hit.node, parent + 1);
  assert.equal((await viewer.call('raycast', ray)).hit.node, behind);
  const [real, unreal] = await Promise.all(
    [parent + 1, NEVER].map((node) => viewer.request({ cmd: 'raycast', ...ray, exclude: [node] })),
  );
  assert.equal(JSON.stringify(real), JSON.stringify(unreal).replace(NEVER, parent + 1));
});
