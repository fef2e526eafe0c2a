// tree, find and drawOrder.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { addCarousel, addNamed, idsOf } from './support/scenes.mjs';

/** Ids are out of tree order here, so that a walk by id cannot pass. */
async function startForest(t) {
  const { client } = await startScene(t);
  const ids = await addNamed(client, {
    e: { type: 'mesh', groups: ['g'] },
    a: { index: 0, type: 'mesh' },
    f: { parent: 'e', name: 'twin', type: 'light', groups: ['g'] },
    d: { parent: 'a', name: 'twin', type: 'mesh' },
    b: { parent: 'a', index: 0 },
    c: { parent: 'b', type: 'mesh', groups: ['h', 'g'] },
  });
  return { client, ...ids };
}

test('tree lists what get gives, depth first', async (t) => {
  const { client, a, b, c, d, e, f } = await startForest(t);
  const reply = await client.call('tree');
  assert.deepEqual(idsOf(reply.nodes), [1, a, b, c, d, e, f]);
  assert.ok(!reply.more);
  for (const node of reply.nodes)
    assert.deepEqual({ ok: true, ...node }, await client.get(node.node));
});

test('tree takes a top, a depth and fields', async (t) => {
  const { client, a, b, c, d, e } = await startForest(t);
  assert.deepEqual(idsOf(await client.tree({ node: '/a' })), [a, b, c, d]);
  assert.deepEqual(idsOf(await client.tree({ node: a, depth: 0 })), [a]);
  assert.deepEqual(idsOf(await client.tree({ depth: 1 })), [1, a, e]);
  assert.deepEqual(await client.tree({ node: b, fields: ['name', 'parent'] }), [
    { node: b, parent: a, name: 'b' },
    { node: c, parent: b, name: 'c' },
  ]);
});

test('pages of any size add up to the whole tree', async (t) => {
  const { client, a } = await startForest(t);
  for (const scope of [{}, { depth: 1 }, { depth: 2 }, { node: a }]) {
    const whole = await client.tree(scope);
    for (let limit = 1; limit <= whole.length + 1; limit++) {
      const nodes = [];
      for (let more = true; more;) {
        const page = await client.call('tree', { ...scope, limit, after: nodes.at(-1)?.node });
        assert.equal(page.nodes.length, Math.min(limit, whole.length - nodes.length));
        nodes.push(...page.nodes);
        more = Boolean(page.more);
        assert.equal(more, nodes.length < whole.length);
      }
      assert.deepEqual(nodes, whole);
    }
  }
});

test('a long tree shows one moment, whatever others do meanwhile', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await addCarousel(client, 5000);
  const other = await daemon.connect();
  let nodes;
  const reading = client.tree({ node }).then((result) => (nodes = result));
  while (!nodes) await other.call('translate', { node, by: [0, 0, 1] });
  await reading;
  assert.equal(new Set(nodes.map((each) => each.world[14])).size, 1);
});

test('find gives the descendants that match every field, depth first', async (t) => {
  const { client, a, b, c, d, e, f } = await startForest(t);
  for (const [query, expected] of [
    [{}, [a, b, c, d, e, f]],
    [{ name: 'twin' }, [d, f]],
    [{ name: 'Twin' }, []],
    [{ type: 'mesh' }, [a, c, d, e]],
    [{ type: 'node' }, [b]],
    [{ group: 'g' }, [c, e, f]],
    [{ group: 'g', type: 'mesh' }, [c, e]],
    [{ under: '/a', type: 'mesh' }, [c, d]],
    [{ under: c }, []],
  ]) {
    assert.deepEqual((await client.call('find', query)).nodes, expected, JSON.stringify(query));
    const first = await client.call('find', { ...query, first: true });
    assert.deepEqual(first.nodes, expected.slice(0, 1), JSON.stringify(query));
  }
});

test('find with detached matches only the tops of detached subtrees', async (t) => {
  const { client, b, e } = await startForest(t);
  for (const node of [b, e]) await client.call('detach', { node });
  assert.deepEqual((await client.call('find', { detached: true, type: 'mesh' })).nodes, [e]);
});

test('drawOrder sorts visible nodes by layer, then depth, then tree order', async (t) => {
  const { client, a, b, c, d, e, f } = await startForest(t);
  const drawOrder = async () => (await client.call('drawOrder')).nodes;
  assert.deepEqual(await drawOrder(), [1, a, e, b, d, f, c]);
  await client.call('set', { node: a, layer: 2 });
  await client.call('set', { node: c, layer: 1 });
  assert.deepEqual(await drawOrder(), [1, e, f, c, a, b, d]);
  await client.call('set', { node: b, visible: false });
  assert.deepEqual(await drawOrder(), [1, e, f, a, d]);
  await client.call('set', { node: 1, visible: false });
  assert.deepEqual(await drawOrder(), []);
});
