// Scene documents, and `scenectl save`.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startScene } from './support/daemon.mjs';
import { assertValid, loadInThree, startWithFiles } from './support/gltf.mjs';
import { assertClose, SHEARED } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { addChain, assertHarmless, assertHas, times } from './support/scenes.mjs';
import { newFolder } from './support/storage.mjs';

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
const whole = (nodes, detached) => ({ ...scene(nodes), whole: true, ...(detached && { detached }) });
const exported = async (client, node) => (await client.call('export', { node })).document;

/** A whole scene with the ids that its nodes get if they have none. */
function numbered(document) {
  let next = 1;
  const number = (list) => list.map((each) => ({ ...each, node: next++ }));
  const nodes = number(document.nodes);
  const rest = document.detached && { detached: number(document.detached) };
  return { ...document, nodes, ...rest, nextNode: next };
}

test('a document lists what is not at its default', async (t) => {
  const { client } = await startScene(t);
  await client.add({ name: 'a', euler: [0, 1, 0], children: [{ scale: 0.1, layer: 2 }] });
  assert.deepEqual(
    await exported(client),
    numbered(
      whole([
        { depth: 0 },
        { depth: 1, name: 'a', euler: [0, 1, 0] },
        { depth: 2, layer: 2, scale: [0.1, 0.1, 0.1] },
      ]),
    ),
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
      [{ ...scene([]), version: 3, more: 1 }, /version 3/],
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

async function openFile(t, file, flags = []) {
  const args = [file, '--listen', '127.0.0.1:0', '--clock', 'manual', ...flags];
  const daemon = await Daemon.start(t, 'scened', args);
  return { daemon, client: await daemon.connect() };
}

test('a whole scene that was saved opens as that scene', async (t) => {
  const { daemon, client, folder } = await startWithFiles(t);
  const { groups, props } = EVERYTHING;
  await client.call('set', { node: 1, name: 'moon', groups, props });
  await client.call('set', { node: 1, behaviors: { physics: { gravity: [0, -1.6, 0] } } });
  await client.call('setTransform', { node: 1, position: [1, 0, 0] });
  for (const name of ['crate', 'barrel'])
    await client.call('detach', { node: await client.add({ ...EVERYTHING, name }) });
  await client.add({ name: 'rock', behaviors: { body: { shape: { sphere: 1 } } } });
  await client.add({ name: 'rig', children: [{ name: 'eye', type: 'camera' }] });
  await client.call('setCamera', { node: '/rig/eye' });
  await client.call('pause');
  const document = await exported(client);

  const assertSame = async (other) => {
    assert.deepEqual(await exported(other), document);
    const { camera, paused } = await other.call('status');
    assert.deepEqual([(await other.get(camera)).path, paused], ['/rig/eye', true]);
    const { nodes } = await other.call('find', { detached: true, name: 'barrel' });
    assert.equal((await other.tree({ node: nodes[0] })).length, 6);
  };
  const file = path.join(folder, 'moon.scene.json');
  const flags = ['--data', newFolder()];
  await run('scenectl', ['--server', daemon.address, 'save', file]);
  const text = readFileSync(file, 'utf8');
  for (let round = 0; round < 2; round++) {
    // The second start is from the store.
    const opened = await openFile(t, file, flags);
    await assertSame(opened.client);
    await run('scenectl', ['--server', opened.daemon.address, 'save', file]);
    assert.equal(readFileSync(file, 'utf8'), text);
    await opened.daemon.stop();
  }
  for (const [scene, from] of Object.entries({ a: { file }, b: { document } })) {
    assert.equal((await client.call('createScene', { scene, ...from })).node, 1);
    await client.call('use', { scene });
    await assertSame(client);
  }
  await client.call('resume');
  await client.call('step', { ticks: 60 });
  assertClose((await client.call('getBody', { node: '/rock' })).velocity, [0, -1.6, 0], 1e-3);

  const { warnings } = await client.call('load', { document, name: 'inner' });
  assert.match(warnings.join(), /detached nodes were left out/);
  assertHas(await client.get('/inner/rig/eye'), { type: 'camera' });
});

test('so do an empty scene, the deepest one, and one whose camera is detached', async (t) => {
  const { client } = await startScene(t, ['--max-depth', '3']);
  const chain = (count) => times(count, (depth) => ({ depth }));
  const documents = [
    whole([{ depth: 0, camera: true }]),
    whole(chain(4), [...chain(4), { depth: 0 }, { depth: 1, camera: true }]),
  ];
  for (const [i, document] of documents.entries()) {
    await client.call('createScene', { scene: `s${i}`, document });
    await client.call('use', { scene: `s${i}` });
    assert.deepEqual(await exported(client), numbered(document));
  }
  const flying = { behaviors: { fly: {} } };
  for (const [document, code, pattern] of [
    [whole(chain(5)), 'limit', /--max-depth/],
    [whole(chain(5), chain(1)), 'limit', /--max-depth/],
    [whole(chain(1), chain(5)), 'limit', /--max-depth/],
    [whole([{ depth: 0, ...flying }, { depth: 1 }], chain(2)), 'not_found', /nodes\[0\].*"fly"/],
    [whole([...chain(2), { depth: 1, ...flying }]), 'not_found', /nodes\[2\].*"fly"/],
    [whole(chain(2), [...chain(2), { depth: 0, ...flying }]), 'not_found', /detached\[2\].*"fly"/],
    [whole([{ depth: 0, node: 2 }]), 'invalid_argument', /nodes\[0\].*1 for the root/],
    ...[0, 1, 1e15].map((node) => [whole(chain(1), [{ depth: 0, node }]), 'invalid_argument', /"node"/]),
    [whole(chain(1), times(2, () => ({ depth: 0, node: 7 }))), 'invalid_argument', /detached\[1\].*id 7/],
    [{ ...whole(chain(2)), nextNode: 1e15 }, 'limit', /ids/],
    [whole(chain(1), [{ depth: 1 }]), 'invalid_argument', /detached\[0\].*"depth"/],
    [whole(chain(2).map((node) => ({ ...node, camera: true }))), 'invalid_argument', /only one/],
  ]) {
    await client.refused({ cmd: 'createScene', scene: 'bad', document }, code, pattern);
  }
});

test('a whole scene opens with its ids, and gives none of them out again', async (t) => {
  const { client, write, folder } = await startWithFiles(t);
  const door = await client.add({ name: 'door' });
  const key = await client.add({ name: 'key', index: 0, props: { opens: door } });
  const gone = await client.add({});
  await client.call('remove', { node: gone });
  const document = await exported(client);
  await client.call('createScene', { scene: 'copy', document });
  await client.call('use', { scene: 'copy' });
  assert.equal((await client.get((await client.get(key)).props.opens)).name, 'door');
  assert.equal(await client.add({}), gone + 1);

  // Ids far beyond those that a new store has in reserve, and a node that was added by hand.
  document.nodes.push({ depth: 1, node: 9e9, name: 'far', camera: true }, { depth: 1, name: 'new' });
  write('far.scene.json', document);
  const flags = ['--data', newFolder()];
  write('bad.scene.json', whole([{ depth: 0 }, { depth: 1, behaviors: { fly: {} } }]));
  const failed = await run('scened', [path.join(folder, 'bad.scene.json'), '--listen', '127.0.0.1:0', ...flags]);
  assert.match(failed.stderr, /"fly"/);
  for (let round = 0; round < 2; round++) {
    const opened = await openFile(t, path.join(folder, 'far.scene.json'), flags);
    assert.deepEqual((await opened.client.get(1)).children.slice(0, 4), [key, door, 9e9, 9e9 + 1]);
    assert.equal((await opened.client.call('status')).camera, 9e9);
    assert.ok((await opened.client.add({})) > 9e9 + 1 + round);
    await opened.daemon.stop();
  }
});

test('scripts of a scene that is opened start once the root and the templates are there', async (t) => {
  const { folder, write } = await startWithFiles(t);
  write(
    'scripts/look.lua',
    `return { onReady = function(node)
       node:setProp("saw", { scene.root:getProp("level"), #scene.find{ detached = true } })
     end }`,
  );
  const looking = { behaviors: { look: {} } };
  const nodes = [{ depth: 0, props: { level: 3 }, ...looking }, { depth: 1, ...looking }];
  write('a.scene.json', whole(nodes, [{ depth: 0 }]));
  const flags = ['--scripts', path.join(folder, 'scripts')];
  const { client } = await openFile(t, path.join(folder, 'a.scene.json'), flags);
  assert.deepEqual((await client.tree()).map(({ props }) => props.saw), [[3, 1], [3, 1]]);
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

test('`nodes` exports several subtrees where they are, and of their ancestors only the frames', async (t) => {
  const { client } = await startScene(t);
  const mesh = (name, fields) => ({ name, type: 'mesh', position: [1, 2, 3], ...fields });
  const children = [mesh('cup', { children: [mesh('spoon')] }), mesh('plate')];
  await client.add(mesh('table', { scale: 2, props: { hp: 1 }, behaviors: { spin: {} }, children }));
  await client.add(mesh('lamp'));
  await client.add(mesh('rug'));
  const nodes = ['/lamp', '/table/cup/spoon', '/table/cup'];

  const { document } = await client.call('export', { nodes });
  assert.deepEqual(document.nodes, [
    { depth: 0 },
    { depth: 1, name: 'table', position: [1, 2, 3], scale: [2, 2, 2] },
    { depth: 2, ...mesh('cup') },
    { depth: 3, ...mesh('spoon') },
    { depth: 1, ...mesh('lamp') },
  ]);
  const gltf = await client.call('export', { nodes, format: 'gltf' });
  assert.equal(gltf.warnings, undefined);
  await assertValid(gltf.document);
  const { scene } = await loadInThree(gltf.document);
  assert.deepEqual(scene.children.map(({ name }) => name), ['table', 'lamp']);
  assertClose(scene.getObjectByName('spoon').matrixWorld.elements, (await client.get(nodes[1])).world);

  const { node: rug } = await client.get('/rug');
  await client.call('detach', { node: rug });
  await client.refused({ cmd: 'export', nodes: [rug] }, 'not_found', /not in the scene/);
  await client.refused({ cmd: 'export', nodes: ['/none'] }, 'not_found', /"nodes"/);
  for (const fields of [{ nodes: [] }, { nodes: [{}] }, { nodes, node: 1 }, { nodes, state: true }]) {
    await client.refused({ cmd: 'export', ...fields }, 'invalid_argument', /"nodes"/);
  }
});

test('`nodes` keeps a link only between a whole instance and its whole source', async (t) => {
  const { client } = await startScene(t);
  await client.add({ name: 'lamp', props: { hp: 1 }, children: [{ name: 'bulb' }, { name: 'post' }] });
  await client.add({ name: 'copy', instanceOf: '/lamp' });
  const linkedAmong = async (...nodes) => {
    const { document } = await client.call('export', { nodes });
    const { node } = await client.call('load', { document });
    return (await client.tree({ node, fields: ['name', 'source'] })).flatMap((it) => (it.source ? it.name : []));
  };
  assert.deepEqual(await linkedAmong('/lamp', '/copy'), ['copy', 'bulb', 'post']);
  assert.deepEqual(await linkedAmong('/lamp/bulb', '/copy'), []);
  assert.deepEqual(await linkedAmong('/lamp', '/copy/bulb'), []);
});
