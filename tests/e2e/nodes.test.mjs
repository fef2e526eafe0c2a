// The fields of a node, and the ways to name one.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { IDENTITY, assertClose } from './support/math.mjs';
import { addNamed, assertHas } from './support/scenes.mjs';

const DEFAULTS = {
  name: '',
  type: 'node',
  visible: true,
  isVisible: true,
  layer: null,
  effectiveLayer: 0,
  processMode: 'inherit',
  isProcessed: true,
  groups: [],
  props: {},
  behaviors: {},
  bounds: null,
  worldBounds: null,
  children: [],
  position: [0, 0, 0],
  rotation: [0, 0, 0, 1],
  euler: [0, 0, 0],
  scale: [1, 1, 1],
  matrix: IDENTITY,
  world: IDENTITY,
};

const FIELDS = {
  name: 'hero',
  type: 'any text',
  visible: false,
  layer: 255,
  processMode: 'always',
  groups: ['players'],
  props: { health: 0.1, items: ['rope', { uses: null }], isAlive: true },
  behaviors: { spin: { speed: 0.1 } },
  bounds: [-0.1, -2, -3, 1, 2, 3],
};

test('the root and a new node have the default of every field', async (t) => {
  const { client } = await startScene(t);
  assertHas(await client.get('/'), { ...DEFAULTS, node: 1, parent: null, path: '/' });
  const node = await client.add();
  assertHas(await client.get(node), { ...DEFAULTS, node, parent: 1, path: null });
});

test('add takes every field', async (t) => {
  const { client } = await startScene(t);
  assertHas(await client.get(await client.add(FIELDS)), FIELDS);
});

test('set changes the field that it is given and no other, on the root too', async (t) => {
  const { client } = await startScene(t);
  for (const node of [await client.add(), 1]) {
    const expected = Object.fromEntries(Object.keys(FIELDS).map((key) => [key, DEFAULTS[key]]));
    for (const [key, value] of Object.entries(FIELDS)) {
      await client.call('set', { node, [key]: value });
      assertHas(await client.get(node), Object.assign(expected, { [key]: value }));
    }
    await client.call('set', { node, name: '', layer: null, bounds: null, groups: [] });
    assertHas(await client.get(node), { name: '', layer: null, bounds: null, groups: [] });
  }
  assert.equal((await client.get(1)).path, '/');
});

test('names, types, groups and props are any text', async (t) => {
  const { client } = await startScene(t);
  const texts = [
    'é日本😀',
    '"\\',
    '\n\r\t\x01\x1b\x7f\u2028',
    '%s%n',
    ' ',
    '..',
    '$a',
    '7',
    '\\u0000',
  ];
  for (const text of texts) {
    const fields = { name: text, type: text, groups: [text], props: { [text]: text } };
    const node = await client.add(fields);
    assertHas(await client.get(`/${text}`), { ...fields, node, path: `/${text}` });
    const query = { name: text, type: text, group: text };
    assert.deepEqual((await client.call('find', query)).nodes, [node]);
  }
  const { node } = await client.request('{"cmd":"add","name":"\\ud83d\\ude00\\u00e9"}');
  assert.equal((await client.get(node)).name, '😀é');
});

test('a path follows renames and moves', async (t) => {
  const { client } = await startScene(t);
  const { a, b, c } = await addNamed(client, { a: {}, b: { parent: 'a' }, c: { parent: 'b' } });
  assertHas(await client.get('/a/b/c'), { node: c, path: '/a/b/c' });
  await client.call('set', { node: a, name: 'z' });
  assertHas(await client.get('/z/b/c'), { node: c, path: '/z/b/c' });
  await client.call('reparent', { node: b, parent: null });
  assertHas(await client.get('/b/c'), { node: c, path: '/b/c' });
  for (const node of ['/a/b/c', '/z/b', '/B']) {
    await client.refused({ cmd: 'get', node }, 'not_found', new RegExp(node));
  }
});

test('a path is ambiguous only if the whole of it matches several nodes', async (t) => {
  const { client } = await startScene(t);
  await client.add({ name: 'twin', children: [{ name: 'both' }] });
  const second = await client.add({ name: 'twin', children: [{ name: 'both' }, { name: 'one' }] });
  await client.refused({ cmd: 'get', node: '/twin' }, 'ambiguous', /\/twin/);
  await client.refused({ cmd: 'remove', node: '/twin/both' }, 'ambiguous', /\/twin\/both/);
  assert.equal((await client.get('/twin/one')).parent, second);
});

test('path is null under an empty name, a name with a slash, or a detached node', async (t) => {
  const { client } = await startScene(t);
  const { top, leaf } = await addNamed(client, { top: {}, leaf: { parent: 'top' } });
  for (const name of ['', 'a/b']) {
    await client.call('set', { node: top, name });
    for (const node of [top, leaf]) assert.equal((await client.get(node)).path, null);
  }
  await client.refused({ cmd: 'get', node: '/a/b' }, 'not_found');
  await client.call('set', { node: top, name: 'top' });
  await client.call('detach', { node: top });
  for (const node of [top, leaf]) assert.equal((await client.get(node)).path, null);
});

test('an id is never given to another node', async (t) => {
  const { client } = await startScene(t);
  const ids = new Set();
  for (let i = 0; i < 50; i++) {
    const node = await client.add();
    assert.ok(Number.isInteger(node) && node > 1 && node < 1e15 && !ids.has(node));
    ids.add(node);
    await client.call('remove', { node });
    await client.call('step');
  }
  await client.add();
  for (const node of ids) await client.refused({ cmd: 'get', node }, 'not_found');
});

test('visibility and layers are inherited, and follow a move', async (t) => {
  const { client } = await startScene(t);
  const { top, middle, leaf } = await addNamed(client, {
    top: { visible: false, layer: 5 },
    middle: { parent: 'top' },
    leaf: { parent: 'middle' },
  });
  const own = { visible: true, layer: null };
  assertHas(await client.get(leaf), { ...own, isVisible: false, effectiveLayer: 5 });
  await client.call('set', { node: middle, layer: 0 });
  assertHas(await client.get(leaf), { ...own, isVisible: false, effectiveLayer: 0 });
  await client.call('set', { node: middle, layer: null });
  await client.call('set', { node: top, visible: true });
  assertHas(await client.get(leaf), { ...own, isVisible: true, effectiveLayer: 5 });
  await client.call('set', { node: 1, layer: 9, visible: false });
  await client.call('reparent', { node: middle, parent: 1 });
  assertHas(await client.get(leaf), { ...own, isVisible: false, effectiveLayer: 9 });
});

test('groups are a set, which set replaces', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ groups: ['b', 'a', 'b'] });
  assert.deepEqual((await client.get(node)).groups.sort(), ['a', 'b']);
  await client.call('set', { node, groups: ['c'] });
  assert.deepEqual((await client.get(node)).groups, ['c']);
  assert.deepEqual((await client.call('find', { group: 'a' })).nodes, []);
});

test('props merge by top-level key, and null deletes one', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ props: { a: 1, A: 2, deep: { x: 1 }, gone: 1, never: null } });
  await client.call('set', { node, props: { a: 3, deep: { y: null }, gone: null, absent: null } });
  await client.call('set', { node, props: {} });
  assert.deepEqual((await client.get(node)).props, { a: 3, A: 2, deep: { y: null } });
});

test('numbers in props come back exactly', async (t) => {
  const { client } = await startScene(t);
  const numbers = [0.1, 0.1 + 0.2, 1 / 3, 2 ** 53 - 1, 1e15 + 1, -1e-300, 5e-324, Number.MAX_VALUE];
  const node = await client.add({ props: { numbers } });
  await client.call('set', { node, props: { other: 1 } });
  assert.deepEqual((await client.get(node)).props.numbers, numbers);
});

test('behaviors merge by name', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ behaviors: { spin: { axis: 'x', speed: 2 } } });
  const move = { velocity: [1, 0, 0] };
  await client.call('set', { node, behaviors: { move } });
  await client.call('set', { node, behaviors: { spin: { speed: 3 } } });
  assert.deepEqual((await client.get(node)).behaviors, { spin: { speed: 3 }, move });
  await client.call('set', { node, behaviors: { spin: null } });
  assert.deepEqual((await client.get(node)).behaviors, { move });
});

test('worldBounds is the box around the eight corners', async (t) => {
  const { client } = await startScene(t);
  const { box } = await addNamed(client, {
    top: { position: [10, 0, 0], euler: [0, 0, Math.PI / 4] },
    box: { parent: 'top', scale: [1, 1, -2], bounds: [0, 0, 1, 1, 1, 2] },
  });
  const half = Math.SQRT1_2;
  assertClose((await client.get(box)).worldBounds, [10 - half, 0, -4, 10 + half, 2 * half, -2]);
});
