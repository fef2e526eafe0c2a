// What `load` makes of good glTF files, and `scened FILE`.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon } from './support/daemon.mjs';
import {
  assertSameWorlds,
  dataUri,
  Gltf,
  loadInThree,
  makeFolder,
  randomNodes,
  startWithFiles,
} from './support/gltf.mjs';
import { assertClose, compose } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { Random, seeds } from './support/random.mjs';
import { assertHas, times, untilStatus } from './support/scenes.mjs';

const namesUnder = async (client, node) =>
  (await client.tree({ node })).slice(1).map((each) => each.name);
const crowd = (count) => new Gltf({ nodes: times(count, (i) => ({ name: `n${i}` })) });

/** Its bounds are known only to a reader of its buffer. */
function unmeasured() {
  const file = new Gltf({ nodes: [{ name: 'café', mesh: 0 }] });
  const POSITION = file.accessor([
    [1, 2, 3],
    [-4, 5, 0],
  ]);
  file.add('meshes', { primitives: [{ attributes: { POSITION } }] });
  return file;
}

for (const seed of seeds(3)) {
  test(`world matrices agree with three.js, seed ${seed}`, async (t) => {
    const { client, load } = await startWithFiles(t);
    const random = new Random(seed);
    const nodes = randomNodes(random, 60).map(({ translation, rotation, scale, ...rest }) =>
      random.chance(0.3)
        ? { ...rest, matrix: compose({ position: translation, rotation, scale }) }
        : { ...rest, translation, rotation, scale },
    );
    const file = new Gltf({ nodes });
    const top = await load('tree.glb', file);
    await assertSameWorlds(client, top, await loadInThree(file.glb()));
    const loaded = await client.tree({ node: top });
    assert.equal(loaded.length, 61);
    const indexOf = new Map(loaded.map(({ node, props }) => [node, props.gltfNode]));
    for (const { name, props, children } of loaded.slice(1)) {
      assert.equal(name, `n${props.gltfNode}`);
      assert.deepEqual(
        children.map((child) => indexOf.get(child)),
        nodes[props.gltfNode].children ?? [],
      );
    }
  });
}

test('the new node is named after the file, and goes where it is told', async (t) => {
  const { daemon, client, load } = await startWithFiles(t);
  const watcher = await daemon.subscribe();
  await watcher.sync();
  const file = new Gltf({ nodes: [{ name: 'a', translation: [1, 0, 0] }] });
  file.json.scenes = [{ nodes: [0], extras: { gravity: 2 } }];
  assertHas(await client.get(await load('maps/./old.town.gltf', file)), {
    path: '/old.town',
    props: { asset: 'maps/old.town.gltf', gravity: 2 },
  });
  const parent = await client.add({ name: 'p', position: [0, 5, 0], visible: false, layer: 3 });
  await load('x.glb', file, { parent, name: 'mine' });
  const inner = await client.get('/p/mine/a');
  assertHas(inner, { isVisible: false, effectiveLayer: 3 });
  assertClose(inner.world.slice(12, 15), [1, 5, 0]);
  assert.equal((await watcher.sync()).flatMap((frame) => frame.added).length, 5);
  await client.call('detach', { node: parent });
  await load('x.glb', file, { parent });
  assert.equal((await client.call('status')).nodes, 3);
});

test('a mesh node refers to its file, and has the bounds of all its primitives', async (t) => {
  const { client, load } = await startWithFiles(t);
  const file = new Gltf({
    nodes: [
      { name: 'both', mesh: 0, skin: 0, extras: { hp: 3, mesh: 'mine' } },
      { name: 'packed', mesh: 1 },
    ],
    skins: [{ joints: [1] }],
  });
  const primitive = (rows, options) => ({ attributes: { POSITION: file.points(rows, options) } });
  file.add('meshes', {
    primitives: [
      primitive([
        [0, 0, 0],
        [1, 1, 1],
      ]),
      primitive([[-2, 3, 0.5]]),
    ],
  });
  file.add('meshes', {
    primitives: [
      primitive(
        [
          [-128, 0, 0],
          [127, 127, 0],
        ],
        { Type: Int8Array, normalized: true },
      ),
    ],
  });
  await load('m.glb', file);
  assertHas(await client.get('/m/both'), {
    type: 'mesh',
    props: { asset: 'm.glb', gltfNode: 0, hp: 3, mesh: 0, skin: 0, nodeExtras: { mesh: 'mine' } },
    bounds: [-2, 0, 0, 1, 3, 1],
  });
  assert.deepEqual((await client.get('/m/packed')).bounds, [-1, 0, 0, 1, 1, 0]);
});

test('cameras, lights, visibility and extras become fields and props', async (t) => {
  const { client, load } = await startWithFiles(t);
  const lit = (light) => ({ extensions: { KHR_lights_punctual: { light } } });
  const lights = [
    {
      type: 'spot',
      color: [1, 0.5, 0],
      intensity: 40,
      range: 9,
      spot: { innerConeAngle: 0.25, outerConeAngle: 0.5 },
    },
    { type: 'directional' },
  ];
  const file = new Gltf({
    extensions: { KHR_lights_punctual: { lights } },
    cameras: [
      { type: 'perspective', perspective: { yfov: 0.7, znear: 0.5, aspectRatio: 1.5 } },
      { type: 'orthographic', orthographic: { xmag: 8, ymag: 4, znear: 0, zfar: 50 } },
    ],
    nodes: [
      { camera: 0 },
      { camera: 1 },
      lit(0),
      { camera: 0, ...lit(1) },
      { extras: [1, 'two'], extensions: { KHR_node_visibility: { visible: false } } },
    ],
  });
  const nodes = (await client.tree({ node: await load('a.gltf', file) })).slice(1);
  const lens = { fov: 0.7, near: 0.5, aspect: 1.5 };
  assert.deepEqual(
    nodes.map(({ type, props }) => [type, props]),
    [
      ['camera', { gltfNode: 0, ...lens }],
      [
        'camera',
        { gltfNode: 1, projection: 'orthographic', height: 8, aspect: 2, near: 0, far: 50 },
      ],
      [
        'light',
        {
          gltfNode: 2,
          kind: 'spot',
          color: [1, 0.5, 0],
          intensity: 40,
          range: 9,
          ...lights[0].spot,
        },
      ],
      [
        'camera',
        { gltfNode: 3, ...lens, light: { kind: 'directional', color: [1, 1, 1], intensity: 1 } },
      ],
      ['node', { gltfNode: 4, extras: [1, 'two'] }],
    ],
  );
  assert.equal(nodes[4].visible, false);
});

test('a file may have no scene, an empty one, or several', async (t) => {
  const { client, load } = await startWithFiles(t);
  const nodes = [{ name: 'a', children: [1] }, { name: 'b' }, { name: 'c' }];
  const names = async (json, fields) =>
    namesUnder(client, await load('s.gltf', new Gltf(json), fields));
  const scenes = [{ nodes: [0] }, { nodes: [2, 0] }, {}];
  assert.deepEqual(await names({ scenes: undefined }), []);
  assert.deepEqual(await names({ nodes, scenes: undefined }), ['a', 'b', 'c']);
  assert.deepEqual(await names({ nodes, scenes }), ['a', 'b']);
  assert.deepEqual(await names({ nodes, scenes, scene: 2 }), []);
  assert.deepEqual(await names({ nodes, scenes, scene: 2 }, { gltfScene: 1 }), ['c', 'a', 'b']);
  await client.refused({ cmd: 'load', file: 's.gltf', gltfScene: 3 }, 'not_found', /no scene 3/);
});

test('an extension that only concerns rendering does not stop a load', async (t) => {
  const { client, load } = await startWithFiles(t);
  const file = new Gltf({
    extensionsRequired: ['KHR_draco_mesh_compression', 'KHR_texture_basisu', 'ACME_glitter'],
    nodes: [{ name: 'a', mesh: 0 }],
    meshes: [{ primitives: [{ attributes: { POSITION: 0 }, material: 0 }] }],
    accessors: [{ componentType: 5126, type: 'VEC3', count: 9, min: [0, 0, 0], max: [1, 2, 3] }],
    materials: [{ extensions: { ACME_glitter: {} } }],
    images: [{ uri: 'absent.png' }],
  });
  await load('d.gltf', file);
  assert.deepEqual((await client.get('/d/a')).bounds, [0, 0, 0, 1, 2, 3]);
});

test('files load as people save and name them', async (t) => {
  const { client, write, load } = await startWithFiles(t);
  const file = unmeasured();
  write('été/my dätä.bin', file.binary);
  write('été/100%.bin', file.binary);
  const pretty = JSON.stringify(file.document(), null, '\t');
  const unpadded = dataUri(Buffer.concat([file.binary, Buffer.of(0)])).replaceAll('=', '');
  for (const [name, contents] of [
    ['LOUD.GLB', file],
    ['bom.gltf', `\ufeff${pretty.replaceAll('\n', '\r\n')}\r\n\r\n`],
    ['trailing.glb', Buffer.concat([file.glb(), Buffer.of(0, 0, 0)])],
    ['été/escaped.gltf', file.document(encodeURI('my dätä.bin'))],
    ['été/raw 50%.gltf', file.document('100%.bin')],
    ['other/up.gltf', file.document('..\\été\\my dätä.bin')],
    ['percent.gltf', file.document(`data:,${file.binary.toString('hex').replace(/../g, '%$&')}`)],
    ['unpadded.gltf', file.document(unpadded)],
  ]) {
    const [, node] = await client.tree({ node: await load(name, contents) });
    assertHas(node, { name: 'café', bounds: [-4, 2, 0, 1, 5, 3] });
    assert.equal(node.props.asset, name);
  }
});

test('others see all of a large load or none of it, and later commands wait for it', async (t) => {
  const { daemon, client, write } = await startWithFiles(t, ['--clock', 'real']);
  const other = await daemon.subscribe();
  const replies = Promise.all([
    client.call('load', { file: write('big.glb', crowd(20_000)) }),
    client.get('/big/n19999'),
  ]);
  await untilStatus(other, ({ nodes }) => {
    assert.ok(nodes === 1 || nodes === 20_002, `${nodes} nodes`);
    return nodes > 1;
  });
  assert.equal((await replies)[1].props.gltfNode, 19_999);
  const frames = await other.sync();
  assert.equal(frames.flatMap((frame) => frame.added ?? []).length, 20_002);
});

test('loads and exports from many clients, amid edits, each come out whole', async (t) => {
  const { daemon, client, write } = await startWithFiles(t);
  const file = write('many.glb', crowd(3000));
  const clients = await Promise.all(times(8, () => daemon.connect()));
  let isOver = false;
  const work = Promise.all(
    clients.map(async (each) => {
      const { node } = await each.call('load', { file });
      return (await each.call('export', { node })).document;
    }),
  ).finally(() => (isOver = true));
  while (!isOver) {
    await client.call('remove', { node: await client.add({ children: [{ name: 'x' }] }) });
    await client.call('step');
  }
  const documents = await work;
  for (const document of documents) assert.deepEqual(document, documents[0]);
  assert.equal((await client.call('status')).nodes, 1 + 8 * 3001);
});

test('the server stops cleanly in the middle of loads, some of them abandoned', async (t) => {
  const { daemon, client, write } = await startWithFiles(t);
  const line = `${JSON.stringify({ cmd: 'load', file: write('big.glb', crowd(20_000)) })}\n`;
  const clients = await Promise.all(times(6, () => daemon.connect()));
  for (const each of clients) each.write(line + line);
  await untilStatus(client, ({ nodes }) => nodes > 1);
  for (const each of clients.slice(0, 3)) each.reset();
  assert.equal(((await client.call('status')).nodes - 1) % 20_001, 0);
  await daemon.stop();
});

test('a file on the command line is loaded, and its folder becomes --assets', async (t) => {
  const { folder, write } = makeFolder(t);
  const file = unmeasured();
  write('in/data.bin', file.binary);
  write('in/level.gltf', file.document('data.bin'));
  for (const [args, cwd, asset] of [
    [['in/level.gltf'], folder, 'level.gltf'],
    [['level.gltf'], path.join(folder, 'in'), 'level.gltf'],
    [['--assets', '.', path.join(folder, 'in/level.gltf')], folder, 'in/level.gltf'],
  ]) {
    const daemon = await Daemon.start(t, 'scened', [...args, '--listen', '127.0.0.1:0'], { cwd });
    await daemon.printed(new RegExp(`\n.*http://127.0.0.1:${daemon.port}/\n`));
    const client = await daemon.connect();
    assert.equal((await client.get('/level/café')).props.asset, asset);
    await client.call('load', { file: asset });
  }
});

test('a bad file on the command line gives one line, and no server', async (t) => {
  const { folder, write } = makeFolder(t);
  write('in/bad.gltf', new Gltf({ nodes: [{ mesh: 0 }] }));
  write('good.glb', crowd(1));
  for (const [args, status, pattern] of [
    [['absent.glb'], 1, /"absent.glb": No such file/],
    [['in/bad.gltf'], 1, /"bad.gltf": nodes\[0\]/],
    [['--assets', 'in', 'good.glb'], 1, /outside the --assets/],
    [['good.glb', 'good.glb'], 2, /one file/],
  ]) {
    const result = await run('scened', ['--listen', '127.0.0.1:0', ...args], { cwd: folder });
    assertHas(result, { code: status, stdout: '' });
    assert.match(result.stderr, /^scened: [^\n]+\n$/);
    assert.match(result.stderr, pattern);
  }
});
