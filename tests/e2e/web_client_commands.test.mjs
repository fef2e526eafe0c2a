// The TypeScript client's commands, against a real daemon.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startDaemon, startScene } from './support/daemon.mjs';
import { Editor } from './support/editor.mjs';
import { assertClose } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { idsOf, times } from './support/scenes.mjs';
import { STREAMS, TRANSPORTS, failure, open } from './support/web_client.mjs';

test('each command has a method that sends it', async (t) => {
  const client = await open(t, (await startDaemon(t)).address);
  const { commands } = await client.help();
  const spy = t.mock.method(client, 'call', async () => {});
  for (const { name } of commands) await client[name]();
  assert.deepEqual(spy.mock.calls.map((call) => call.arguments[0]), commands.map(({ name }) => name));
});

for (const [transport, addressOf] of Object.entries(TRANSPORTS)) {
  const start = async (t, flags) => open(t, addressOf(await startDaemon(t, flags)));

  test(`commands run in order, and refusals carry their code, over ${transport}`, async (t) => {
    const client = await start(t);
    const name = 'é"\n😀';
    const results = await Promise.allSettled([
      client.add({ name, position: Float32Array.of(1, 2, 3) }),
      client.remove({ node: '/nothing' }),
      client.call('translate', { node: 2, by: [1, 0, 0], quiet: true }),
      client.call('explode'),
      client.add({ name: '\ud800' }),
      client.batch({
        commands: [
          { cmd: 'remove', node: 2 },
          { cmd: 'remove', node: 2 },
        ],
      }),
      client.get({ node: 2, fields: ['name', 'position'] }),
    ]);
    assert.deepEqual(
      results.map(({ value, reason }) => value ?? reason.code),
      [
        { ok: true, node: 2 },
        'not_found',
        { ok: true },
        'unknown_command',
        'parse_error',
        'not_found',
        { ok: true, node: 2, name, position: [2, 2, 3] },
      ],
    );
    assert.equal(results[5].reason.index, 1);
  });

  test(`20,000 commands and a 3 MB reply pass over ${transport}`, async (t) => {
    const client = await start(t);
    const replies = await Promise.all(
      times(20_000, (i) => client.add({ name: `é${i}`.repeat(20) })),
    );
    assert.deepEqual(
      idsOf(replies),
      times(20_000, (i) => i + 2),
    );
    const { nodes } = await client.tree({ fields: ['name'] });
    assert.ok(nodes.slice(1).every(({ name }, i) => name === `é${i}`.repeat(20)));
    assert.ok(client.bytesReceived > 2_500_000);
  });

  test(`a subtree that is exported loads again, over ${transport}`, async (t) => {
    const client = await start(t);
    await client.add({ name: 'tank', children: [{ name: 'gun', props: { ammo: 3 } }] });
    const { document } = await client.export({ node: '/tank' });
    const { node } = await client.load({ document, name: 'copy' });
    const { nodes } = await client.find({ under: node, name: 'gun' });
    assert.deepEqual((await client.get({ node: nodes[0] })).props, { ammo: 3 });
  });

  test(`subscribe resolves with all of a scene that comes in parts, over ${transport}`, async (t) => {
    const client = await start(t);
    await client.add({ children: times(3000, () => ({ props: { text: 'x'.repeat(500) } })) });
    let frames = [];
    client.on('frame', (frame) => frames.push(frame));
    for (const stream of STREAMS) {
      frames = [];
      await client.subscribe(stream);
      assert.deepEqual([client.replica.size, client.replica.space], [3002, stream.space]);
      assert.ok(frames.length > 1);
      assert.equal(frames[0] instanceof Uint8Array, stream.encoding !== 'json');
    }
    await Promise.all([client.subscribe(), client.subscribe(STREAMS[3]), client.unsubscribe()]);
  });

  for (const seed of seeds(1)) {
    test(`the replica follows random edits over ${transport}, seed ${seed}`, async (t) => {
      const { daemon, client: editing } = await startScene(t);
      const editor = new Editor(editing, new Random(seed), { size: 60 });
      const clients = await Promise.all(STREAMS.map(() => open(t, addressOf(daemon))));
      await Promise.all(clients.map((client, i) => client.subscribe(STREAMS[i])));
      for (let round = 0; round < rounds(20); round++) {
        for (let i = 0; i < 15; i++) await editor.edit();
        const [tree, order] = [await editing.tree(), await editing.call('drawOrder')];
        const { camera } = await editing.call('status');
        for (const [i, client] of clients.entries()) {
          await client.sync();
          const { replica } = client;
          assert.deepEqual(
            replica.drawOrder().map(({ id }) => id),
            order.nodes,
          );
          assert.equal(replica.camera?.id ?? null, camera);
          assertSameTree([...replica.walk()], tree, STREAMS[i]);
        }
      }
    });
  }
}

function assertSameTree(nodes, tree, { encoding, space }) {
  assert.deepEqual(
    nodes.map(({ id }) => id),
    idsOf(tree),
  );
  const same =
    'path name type visible isVisible layer effectiveLayer processMode groups props bounds';
  for (const [i, node] of nodes.entries()) {
    for (const key of same.split(' ')) assert.deepEqual(node[key], tree[i][key], key);
    const [got, wanted] = [node[space], tree[i][space === 'local' ? 'matrix' : 'world']];
    const size = Math.max(1, ...wanted.slice(0, 12).map(Math.abs));
    assertClose(got, wanted, size * (encoding === 'json' ? 1e-4 : 0.01));
    if (encoding === 'json') assertClose(node.world, tree[i].world, 0.01);
  }
}

test('setPoses takes typed arrays, views of them and lists, alone or in a batch', async (t) => {
  const client = await open(t, (await startDaemon(t)).address);
  await client.add({ children: [{}] });
  const poses = async () =>
    (await client.tree({ node: 2 })).nodes.flatMap((n) => [...n.position, ...n.rotation]);

  const positions = Float64Array.of(9, 0.1, 2, 3, 4, 5, 6, 9).subarray(1, 7);
  const sent = client.setPoses({
    nodes: Uint32Array.of(2, 3),
    positions,
    rotations: [0, 1, 0, 0, 1, 0, 0, 0],
  });
  positions.fill(0);
  await sent;
  assert.deepEqual(await poses(), [0.1, 2, 3, 0, 1, 0, 0, 4, 5, 6, 1, 0, 0, 0]);

  const commands = [{ cmd: 'setPoses', nodes: [3], positions: Float32Array.of(7, 8, 9) }];
  await client.batch({ commands });
  assert.deepEqual((await poses()).slice(7, 10), [7, 8, 9]);
  assert.deepEqual(commands[0].nodes, [3]);
  const short = client.setPoses({ nodes: [2, 3], positions: [1, 2, 3] });
  await assert.rejects(short, failure('invalid_argument', /positions/));
});

test('what JSON would spoil is refused before it is sent', async (t) => {
  const client = await open(t, (await startDaemon(t)).address);
  await client.add({ props: { hp: 3 } });
  const loop = {};
  loop.self = loop;
  const attempts = [
    [client.set({ node: 2, props: { hp: NaN } }), /"hp" .* not finite/],
    [client.add({ parent: NaN }), /"parent"/],
    [client.add({ position: Float64Array.of(0, Infinity) }), /"position"/],
    [client.set({ node: 2, props: loop }), /circular/],
    [client.remove(2), /must be an object/],
  ];
  await Promise.all(
    attempts.map(([call, why]) => assert.rejects(call, failure('invalid_argument', why))),
  );
  assert.deepEqual(
    (await client.tree()).nodes.map(({ props }) => props),
    [{}, { hp: 3 }],
  );
});
