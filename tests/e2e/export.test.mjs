// Scene documents, and `scenectl save`.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { assertValid, loadInThree, startWithFiles } from './support/gltf.mjs';
import { SHEARED } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { addChain, assertHarmless, times } from './support/scenes.mjs';

const EVERYTHING = {
  name: 'top "é" \n/ 🌍',
  type: 'thing',
  layer: 0,
  processMode: 'always',
  groups: ['b', 'a'],
  props: { nested: { list: [1e-300, null, 'x'] }, 'odd "key"': 0.1 },
  bounds: [-0.1, -2, -3, 1, 2, 3],
  position: [6378137.123456789, 0.1, -3],
  children: [
    { name: 'twin', euler: [4, 0.1, -7], scale: [0.1, -2, 0], visible: false },
    { name: 'twin', matrix: SHEARED, children: [{ rotation: [0, 0.7071068, 0, 0.7071068] }] },
    { behaviors: { spin: { axis: 'x' }, move: { velocity: [1, 0] } }, layer: 255 },
    {},
  ],
};

/** All that `get` shows of a subtree, with ids made relative to its top. */
async function contents(client, top) {
  const nodes = await client.tree({ node: top });
  const places = new Map(nodes.map(({ node }, place) => [node, place]));
  return nodes.map((each) => ({
    ...each,
    node: null,
    parent: places.get(each.parent),
    children: each.children.map((child) => places.get(child)),
    behaviors: Object.entries(each.behaviors),
  }));
}

const scene = (nodes) => ({ format: 'scened', version: 1, nodes });
const exported = async (client, node) => (await client.call('export', { node })).document;

test('a document lists what is not at its default', async (t) => {
  const { client } = await startScene(t);
  await client.add({ name: 'a', euler: [0, 1, 0], children: [{ scale: 0.1, layer: 2 }] });
  assert.deepEqual(
    await exported(client),
    scene([
      { depth: 0 },
      { depth: 1, name: 'a', euler: [0, 1, 0] },
      { depth: 2, layer: 2, scale: [0.1, 0.1, 0.1] },
    ]),
  );
});

test('every field survives a round trip, as a document and as a file', async (t) => {
  const { client } = await startScene(t);
  const top = await client.add(EVERYTHING);
  await client.call('step', { ticks: 5 });
  const document = await exported(client, top);
  const other = await startWithFiles(t);
  for (const copy of [
    (await other.client.call('load', { document })).node,
    await other.load('a.scene.json', document),
  ]) {
    assert.deepEqual(await contents(other.client, copy), await contents(client, top));
    assert.deepEqual(await exported(other.client, copy), document);
    await other.client.call('detach', { node: copy });
    assert.deepEqual(await exported(other.client, copy), document);
  }
  const { node } = await other.client.call('load', { document });
  for (const each of [client, other.client]) await each.call('step', { ticks: 9 });
  assert.deepEqual(await contents(other.client, node), await contents(client, top));
});

test('so do the deepest tree and a long document', async (t) => {
  const { client } = await startScene(t);
  const [deep] = await addChain(client, 1024);
  const wide = await client.add({
    children: times(9000, (i) => ({ name: `node ${i}`, position: [i, 0.5] })),
  });
  for (const top of [deep, wide]) {
    const document = await exported(client, top);
    const reply = await client.call('load', { id: 'mine', document });
    assert.equal(reply.id, 'mine');
    assert.deepEqual(await exported(client, reply.node), document);
  }
});

test('a bad document is refused with its place, and adds nothing', async (t) => {
  const { daemon, client } = await startScene(t);
  const under = (...nodes) => scene([{ depth: 0 }, ...nodes]);
  const many = times(12_000, () => ({ depth: 1, behaviors: { spin: {} } }));
  await assertHarmless(daemon, async () => {
    for (const [document, pattern, code = 'invalid_argument'] of [
      [{ ...scene([]), version: 2, more: 1 }, /version 2/],
      [{ ...under(), format: 'other' }, /"format"/],
      [scene([]), /"nodes"/],
      [scene([{ depth: 1 }]), /nodes\[0\].*"depth"/],
      [under({ depth: 0 }), /nodes\[1\].*"depth"/],
      [under({ depth: 2 }), /nodes\[1\].*"depth"/],
      [under(3), /nodes\[1\].*object/],
      [under({ depth: 1, postion: [0, 0] }), /nodes\[1\].*did you mean "position"/],
      [under({ depth: 1, rotation: [0, 0, 0, 0] }), /nodes\[1\].*zero/],
      [under({ depth: 1, behaviors: { spin: { speed: 'x' } } }), /nodes\[1\].*"speed"/],
      [under(...many, { depth: 2, behaviors: { fly: {} } }), /nodes\[12001\].*"fly"/, 'not_found'],
    ]) {
      await client.refused({ cmd: 'load', document }, code, pattern);
    }
    await client.refused({ cmd: 'export', node: 99_999 }, 'not_found');
    await client.refused({ cmd: 'export', format: 'fbx' }, 'invalid_argument', /"gltf"/);
  });
});

test('an export keeps to --max-reply', async (t) => {
  const { client } = await startScene(t, ['--max-reply', '4KiB']);
  await client.add({ children: times(50, () => ({ name: 'x'.repeat(100) })) });
  for (const format of ['scene', 'gltf'])
    await client.refused({ cmd: 'export', format }, 'limit', /--max-reply/);
});

test('scenectl save writes each format, and a scene has a line for each node', async (t) => {
  const { daemon, client, folder } = await startWithFiles(t);
  const save = (...words) =>
    run('scenectl', ['--server', daemon.address, 'save', ...words], { cwd: folder });
  const saved = async (name, ...words) => {
    assert.deepEqual(await save(name, ...words), { code: 0, signal: null, stdout: '', stderr: '' });
    return readFileSync(path.join(folder, name));
  };
  await client.add({ name: 'a', children: [{ name: 'b', type: 'mesh', position: [0.1, 2] }] });
  const before = String(await saved('a.scene.json', 'node=/a'));
  assert.equal(
    before,
    `{
  "format": "scened",
  "version": 1,
  "nodes": [
    {"depth":0,"name":"a"},
      {"depth":1,"name":"b","type":"mesh","position":[0.1,2,0]}
  ]
}
`,
  );
  await client.add({ parent: '/a', index: 0, name: 'new' });
  const after = String(await saved('a.scene.json', 'node=/a')).split('\n');
  assert.deepEqual(
    after.filter((line) => !line.includes('"new"')),
    before.split('\n'),
  );

  for (const file of [JSON.parse(await saved('all.gltf')), await saved('all.GLB')]) {
    await assertValid(file);
    assert.ok((await loadInThree(file)).scene.getObjectByName('b').isMesh);
  }
  await saved('all.scene.json');
  for (const file of ['all.GLB', 'all.scene.json']) {
    await client.call('load', { file });
    assert.deepEqual((await client.get('/all/a/b')).position, [0.1, 2, 0]);
    await client.call('remove', { node: '/all' });
  }

  const files = readdirSync(folder);
  for (const [words, code, pattern] of [
    [[], 2, /FILE/],
    [['a.txt'], 2, /\.scene\.json/],
    [['absent/a.glb'], 2, /cannot write/],
    [['a.glb', 'format=scene'], 2, /format/],
    [['a.scene.json', 'node=/absent'], 1, /not_found/],
  ]) {
    const result = await save(...words);
    assert.equal(result.code, code);
    assert.match(result.stderr, pattern);
  }
  assert.deepEqual(readdirSync(folder), files);
  assert.equal(readFileSync(path.join(folder, 'a.scene.json'), 'utf8'), after.join('\n'));
});
