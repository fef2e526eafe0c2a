// Adding, removing, moving and copying nodes.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { SHEARED, assertClose, originOf } from './support/math.mjs';
import { addChain, addNamed, assertHas, idsOf } from './support/scenes.mjs';

/** The names of the scene's nodes, depth first. */
async function outline(client) {
  return (await client.tree()).map((node) => node.name).join('');
}

const FAMILY = { a: {}, b: { parent: 'a' }, c: { parent: 'b' }, d: {} };

test('add puts a node last, or at its index', async (t) => {
  const { client } = await startScene(t);
  await addNamed(client, { a: {}, b: {}, c: { index: 0 }, d: { index: 2 }, e: { index: 99 } });
  assert.equal(await outline(client), 'cadbe');
});

test('add builds nested children with all their fields', async (t) => {
  const { client } = await startScene(t);
  const leaf = { name: 'c', position: [0, 0, 3], type: 'mesh' };
  const children = [{ name: 'b', position: [0, 2, 0], children: [leaf] }, { name: 'd' }];
  const node = await client.add({ name: 'a', position: [1, 0, 0], children });
  assert.equal((await client.get('/a')).node, node);
  assert.equal(await outline(client), 'abcd');
  const added = await client.get('/a/b/c');
  assertHas(added, leaf);
  assertClose(originOf(added.world), [1, 2, 3]);
});

test('remove destroys the subtree', async (t) => {
  const { client } = await startScene(t);
  const { a, b, c } = await addNamed(client, FAMILY);
  await client.call('remove', { node: b });
  for (const node of [b, c]) await client.refused({ cmd: 'get', node }, 'not_found');
  assert.deepEqual((await client.get(a)).children, []);
  assert.equal((await client.call('status')).nodes, 3);
});

test('a detached subtree is alive, but not processed or found', async (t) => {
  const { client } = await startScene(t);
  const { a, b, c, d } = await addNamed(client, FAMILY);
  await client.call('setTransform', { node: a, position: [100, 0, 0] });
  await client.call('set', { node: c, behaviors: { move: { velocity: [60, 0, 0] } } });
  await client.call('detach', { node: b });
  await client.call('translate', { node: b, by: [0, 1, 0] });
  await client.call('step');

  assertHas(await client.get(b), { parent: null, children: [c] });
  assertHas(await client.get(c), { parent: b, isProcessed: false, position: [0, 0, 0] });
  assertClose(originOf((await client.get(c)).world), [0, 1, 0]);
  assert.deepEqual(idsOf(await client.tree({ node: b })), [b, c]);
  assert.deepEqual((await client.call('find')).nodes, [a, d]);
  assert.deepEqual((await client.call('drawOrder')).nodes, [1, a, d]);
  assert.deepEqual((await client.call('find', { detached: true })).nodes, [b]);

  await client.call('reparent', { node: b, parent: d });
  await client.call('step');
  assertClose(originOf((await client.get('/d/b/c')).world), [1, 1, 0]);
  assert.deepEqual((await client.call('find', { detached: true })).nodes, []);
});

test('a detached subtree can be removed', async (t) => {
  const { client } = await startScene(t);
  const { a, c } = await addNamed(client, FAMILY);
  await client.call('detach', { node: a });
  await client.call('remove', { node: a });
  await client.refused({ cmd: 'get', node: c }, 'not_found');
  assert.deepEqual((await client.call('find', { detached: true })).nodes, []);
});

test('the index of reparent is the place afterwards', async (t) => {
  const { client } = await startScene(t);
  await addNamed(client, { a: {}, b: {}, c: {}, d: {} });
  for (const [node, index, expected] of [
    ['/a', 2, 'bcad'],
    ['/d', 0, 'dbca'],
    ['/c', 2, 'dbca'],
    ['/b', 1e9, 'dcab'],
    ['/d', undefined, 'cabd'],
  ]) {
    await client.call('reparent', { node, parent: '/', index });
    assert.equal(await outline(client), expected);
  }
});

test('reparent keeps the local transform, or the world one if asked', async (t) => {
  const { client } = await startScene(t);
  const { parent, node } = await addNamed(client, {
    parent: { position: [10, 0, 0], scale: 2 },
    node: { position: [1, 2, 3] },
  });
  await client.call('reparent', { node, parent });
  assertHas(await client.get(node), { parent, position: [1, 2, 3] });
  assertClose(originOf((await client.get(node)).world), [12, 4, 6]);
  await client.call('reparent', { node, parent: null, keep: 'world' });
  assertHas(await client.get(node), { parent: 1, position: [12, 4, 6], scale: [2, 2, 2] });
});

test('duplicate makes a deep copy that is placed last and lives its own life', async (t) => {
  const { client } = await startScene(t);
  const { a, d } = await addNamed(client, FAMILY);
  const fields = { type: 'mesh', visible: false, layer: 3, processMode: 'always', groups: ['g'] };
  const more = { props: { x: [1] }, behaviors: { spin: {} }, bounds: [0, 0, 0, 1, 1, 1] };
  await client.call('set', { node: '/a/b', ...fields, ...more });
  await client.call('setTransform', { node: '/a/b', euler: [0.1, 4, 0.3], scale: [1, -2, 0] });
  await client.call('setTransform', { node: '/a/b/c', matrix: SHEARED });

  const original = await client.tree({ node: a });
  const { node: copy } = await client.call('duplicate', { node: a });
  assert.deepEqual((await client.get(1)).children, [a, d, copy]);
  const copies = await client.tree({ node: copy });
  const withoutIds = ({ node, parent, children, revision, ...rest }) => rest;
  assert.deepEqual(copies.map(withoutIds), original.map(withoutIds));
  assert.equal(new Set(idsOf([...original, ...copies])).size, 6);

  await client.call('set', { node: copies[1].node, props: { x: 2 }, behaviors: { spin: null } });
  await client.call('remove', { node: copy });
  assert.deepEqual(await client.tree({ node: a }), original);
});

test('a copy can be renamed, and put under its own original', async (t) => {
  const { client } = await startScene(t);
  await addNamed(client, FAMILY);
  await client.call('duplicate', { node: '/a', parent: '/a/b/c', name: 'z' });
  assert.equal(await outline(client), 'abczbcd');
});

test('a chain as deep as the limit can be moved, copied and removed', async (t) => {
  const { client } = await startScene(t);
  const chain = await addChain(client, 1024, { name: 'n', position: [1, 0, 0] });
  await client.call('translate', { node: chain[0], by: [0, 5, 0] });
  assertClose(originOf((await client.get('/n'.repeat(1024))).world), [1024, 5, 0]);
  await client.call('duplicate', { node: chain[0] });
  await client.call('remove', { node: chain[0] });
  assert.equal((await client.tree({ fields: [] })).length, 1025);
});

test('the camera is null again once its node is gone', async (t) => {
  const { client } = await startScene(t);
  const { a, c, d } = await addNamed(client, FAMILY);
  const camera = async () => (await client.call('status')).camera;
  await client.call('setCamera', { node: d });
  assert.equal(await camera(), d);
  await client.call('setCamera', { node: null });
  assert.equal(await camera(), null);
  await client.call('setCamera', { node: '/a/b/c' });
  assert.equal(await camera(), c);
  await client.call('remove', { node: a });
  assert.equal(await camera(), null);
});
