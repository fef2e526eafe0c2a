// glTF files and images in the viewer. The tests write their own.
import assert from 'node:assert/strict';
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { test } from 'node:test';

import { writeTokens } from './support/access.mjs';
import { box, sprite, Viewer } from './support/browser.mjs';

const [RED, GREEN, BLUE] = [
  [1, 0, 0, 1],
  [0, 1, 0, 1],
  [0, 0, 1, 1],
];
const [LEFT, MIDDLE, RIGHT] = [
  [-2, 0],
  [0, 0],
  [2, 0],
];
const ROW = [LEFT, MIDDLE, RIGHT];
const COMPONENTS = { SCALAR: 1, VEC2: 2, VEC3: 3, VEC4: 4, MAT4: 16 };
const TRIANGLE_STRIP = 5;

/** Builds a .gltf file whose meshes are squares. */
class Model {
  json = { asset: { version: '2.0' }, buffers: [], bufferViews: [], accessors: [], materials: [] };

  accessor(type, values, Numbers = Float32Array) {
    const { buffers, bufferViews, accessors } = this.json;
    const bytes = Buffer.from(new Numbers(values).buffer);
    const uri = `data:application/octet-stream;base64,${bytes.toString('base64')}`;
    const buffer = buffers.push({ uri, byteLength: bytes.length }) - 1;
    const width = COMPONENTS[type];
    const columns = Array.from({ length: width }, (_, i) =>
      values.filter((_, at) => at % width === i),
    );
    accessors.push({
      bufferView: bufferViews.push({ buffer, byteLength: bytes.length }) - 1,
      componentType: Numbers === Float32Array ? 5126 : 5121,
      type,
      count: values.length / width,
      min: columns.map((column) => Math.min(...column)),
      max: columns.map((column) => Math.max(...column)),
    });
    return accessors.length - 1;
  }

  /** A primitive: a unit square around `x`, with its lower corners first. */
  square(baseColorFactor, { x = 0, attributes, surface, ...material } = {}) {
    const corners = [-0.5, 0.5].flatMap((y) => [x - 0.5, y, 0, x + 0.5, y, 0]);
    const pbrMetallicRoughness = { baseColorFactor, metallicFactor: 0, ...surface };
    return {
      mode: TRIANGLE_STRIP,
      attributes: { POSITION: this.accessor('VEC3', corners), ...attributes },
      material: this.json.materials.push({ pbrMetallicRoughness, ...material }) - 1,
    };
  }

  /** `meshes` are lists of primitives. */
  text(meshes, nodes, rest) {
    const children = nodes.flatMap((node) => node.children ?? []);
    const scenes = [{ nodes: [...nodes.keys()].filter((index) => !children.includes(index)) }];
    return JSON.stringify({
      ...this.json,
      meshes: meshes.map((primitives) => ({ primitives })),
      nodes,
      scenes,
      scene: 0,
      ...rest,
    });
  }
}

function oneSquare(color) {
  const model = new Model();
  return model.text([[model.square(color)]], [{ name: 'square', mesh: 0 }]);
}

/** Red above, and blue below. */
const FLAG = `<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"><path fill="red" d="M0 0h8v4H0z"/><path fill="blue" d="M0 4h8v4H0z"/></svg>`;

async function start(t, files = {}, flags = []) {
  const folder = await mkdtemp(path.join(tmpdir(), 'scened-viewer-'));
  t.after(() => rm(folder, { recursive: true }));
  const save = async (name, content) => {
    await mkdir(path.dirname(path.join(folder, name)), { recursive: true });
    await writeFile(path.join(folder, name), content);
  };
  for (const [name, content] of Object.entries(files)) await save(name, content);
  const viewer = await Viewer.startFlat(t, [], { flags: ['--assets', folder, ...flags] });
  const load = async (file, name) => (await viewer.client.call('load', { file, name })).node;
  return { viewer, client: viewer.client, folder, save, load };
}

test('a loaded file shows its meshes with their materials, and follows edits', async (t) => {
  const model = new Model();
  const glass = model.square([0, 0, 1, 0.5], { alphaMode: 'BLEND' });
  const text = model.text(
    [[model.square(RED, { x: -2 }), model.square(GREEN)], [glass]],
    [
      { name: 'pair', mesh: 0 },
      { name: 'glass', mesh: 1, translation: [2, 0, 1] },
    ],
  );
  const { viewer, client, load } = await start(t, { 'level.gltf': text });
  const level = await load('level.gltf', 'level');
  await viewer.assertHues(ROW, 'red green blue');
  await viewer.shows('.row .name', ['Scene', 'camera', 'level', 'pair', 'glass']);

  await client.call('translate', { node: '/level/pair', by: [4, 0, 0] });
  await viewer.assertHues(ROW, 'dark dark magenta');
  await viewer.click(...RIGHT);
  await viewer.shows('.inspector h2', ['level']);
  await viewer.click(...RIGHT);
  await viewer.shows('.inspector h2', ['glass']);
  await viewer.page.keyboard.press('Escape');
  await client.call('setTransform', { node: level, scale: [-1, 1, 1] });
  await viewer.assertHues(ROW, 'magenta dark dark');
  await client.call('remove', { node: level });
  await viewer.assertHues(ROW, 'dark dark dark');
});

test('files are found and read as people save them, where they need a token', async (t) => {
  const files = { 'décor #1/100% flag.svg': FLAG };
  const flags = ['--tokens', writeTokens(), '--guests', 'admin'];
  const { viewer, client, save, load } = await start(t, files, flags);
  assert.equal((await viewer.daemon.fetch('/assets/any.png')).status, 401);
  await client.add(box('paint', 'lime', MIDDLE));
  await viewer.settled();
  const [x, y] = await viewer.pointAt(...MIDDLE);
  await save(
    'décor #1/vert é.png',
    await viewer.page.screenshot({ clip: { x, y, width: 4, height: 4 } }),
  );
  await client.call('remove', { node: '/paint' });

  const model = new Model();
  const attributes = { TEXCOORD_0: model.accessor('VEC2', [0, 1, 1, 1, 0, 0, 1, 0]) };
  const square = model.square([1, 1, 1, 1], {
    attributes,
    surface: { baseColorTexture: { index: 0 } },
  });
  const [buffer] = model.json.buffers;
  await save('vertices.bin', Buffer.from(buffer.uri.split(',')[1], 'base64'));
  buffer.uri = '../vertices.bin';
  const text = model.text([[square]], [{ mesh: 0 }], {
    textures: [{ source: 0 }],
    images: [{ uri: 'vert%20%C3%A9.png' }],
    extensionsUsed: ['VENDOR_sparkle'],
  });
  await save('décor #1/Château.GLTF', `\uFEFF${text}\r\n`);
  await load('décor #1/Château.GLTF');
  await client.add(
    sprite('flag', undefined, RIGHT, { props: { image: 'décor #1/100% flag.svg' } }),
  );
  await viewer.assertHues([MIDDLE, [2, 0.3], [2, -0.3]], 'green red blue');
  await viewer.shows('.problems b', []);
});

test('a skin follows its own joints, and so does what is attached to them', async (t) => {
  const model = new Model();
  const attributes = {
    JOINTS_0: model.accessor(
      'VEC4',
      [0, 0, 1, 1].flatMap((joint) => [joint, 0, 0, 0]),
      Uint8Array,
    ),
    WEIGHTS_0: model.accessor(
      'VEC4',
      [0, 1, 2, 3].flatMap(() => [1, 0, 0, 0]),
    ),
  };
  const below = (y) => [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, -y, 0, 1];
  const inverseBindMatrices = model.accessor('MAT4', [...below(0), ...below(0.5)]);
  const stretch = {
    channels: [{ sampler: 0, target: { node: 2, path: 'translation' } }],
    samplers: [
      {
        input: model.accessor('SCALAR', [0, 2]),
        output: model.accessor('VEC3', [0, 0.5, 0, 0, 4.5, 0]),
      },
    ],
  };
  const text = model.text(
    [[model.square(RED, { attributes })]],
    [
      { name: 'body', mesh: 0, skin: 0 },
      { name: 'hip', children: [2] },
      { name: 'hand', translation: [0, 0.5, 0] },
    ],
    { skins: [{ joints: [1, 2], inverseBindMatrices }], animations: [stretch] },
  );
  // The joints trade numbers, and the body is gone.
  const again = model.text([], [{ name: 'hand', translation: [0, 0.5, 0] }, { name: 'lamp' }, { name: 'hip', children: [0] }]);
  const { viewer, client, load } = await start(t, { 'rig.gltf': text, 'again.gltf': again });
  const node = await load('rig.gltf', 'first');
  await client.call('duplicate', { node, name: 'copy' });
  await client.call('translate', { node: '/copy', by: [2, 0, 0] });
  await client.call('translate', { node: await load('rig.gltf'), by: [-2, 0, 0] });
  await client.add(box('sword', 'blue', [0, 1], { parent: '/first/hip/hand' }));
  const above = [
    [-2, 2.3],
    [0, 2.3],
    [2, 2.3],
    [0, 3.5],
  ];
  await viewer.assertHues([...ROW, ...above], 'red red red dark dark dark dark');

  await client.call('set', { node, behaviors: { animation: {} } });
  await client.call('step', { ticks: 60 });
  await viewer.assertHues(above, 'dark red dark blue');
  await client.call('translate', { node: '/copy/hip/hand', by: [0, 2, 0] });
  await viewer.assertHues(above, 'dark red red blue');
  await viewer.click(2, 2.3);
  await viewer.shows('.inspector .path', ['/copy']);
  await viewer.click(2, 2.3);
  await viewer.shows('.inspector .path', ['/copy/body']);

  await client.call('remove', { node: '/copy/hip/hand' });
  await viewer.assertHues(above, 'dark red dark blue');
  await viewer.shows('.problems button', ['body 1 of its 2 joints are not in the scene']);

  await client.call('set', { node: '/rig/body', props: { own: true } });
  await client.call('reimport', { node: '/rig', file: 'again.gltf' });
  await client.call('translate', { node: '/rig/hip/hand', by: [0, 2, 0] });
  await viewer.assertHues(above, 'red red dark blue');
});

test('morph weights and GPU instances of a node are drawn', async (t) => {
  const model = new Model();
  const targets = [
    {
      POSITION: model.accessor(
        'VEC3',
        [0, 1, 2, 3].flatMap(() => [0, 4, 0]),
      ),
    },
  ];
  const attributes = { TRANSLATION: model.accessor('VEC3', [-2, 0, 0, 2, 0, 0]) };
  const text = model.text(
    [[{ ...model.square(RED), targets }], [model.square(BLUE)]],
    [
      { mesh: 0, weights: [0.5] },
      { mesh: 1, extensions: { EXT_mesh_gpu_instancing: { attributes } } },
    ],
    { extensionsUsed: ['EXT_mesh_gpu_instancing'] },
  );
  const { viewer, load } = await start(t, { 'a.gltf': text });
  await load('a.gltf');
  await viewer.assertHues([...ROW, [0, 2]], 'blue dark blue red');
});

test("a lamp as strong as Blender's does not burn the picture out", async (t) => {
  const model = new Model();
  const lamp = { translation: [0, 0, 5], extensions: { KHR_lights_punctual: { light: 0 } } };
  const text = model.text([[model.square([0.6, 0.1, 0.1, 1])]], [{ mesh: 0 }, lamp], {
    extensionsUsed: ['KHR_lights_punctual'],
    extensions: { KHR_lights_punctual: { lights: [{ type: 'point', intensity: 54_351 }] } },
  });
  const { viewer, load } = await start(t, { 'lit.gltf': text });
  await load('lit.gltf');
  await viewer.assertHues([MIDDLE], 'red');
});

test('each node shows its own generation of a file, also to a page that opens when that is gone', async (t) => {
  const { viewer, client, folder, save, load } = await start(t, { 'a.gltf': oneSquare(RED), 'a.svg': FLAG });
  await client.call('translate', { node: await load('a.gltf'), by: [-2, 0, 0] });
  const flag = await client.add(sprite('flag', undefined, RIGHT, { props: { image: 'a.svg' } }));
  const places = [LEFT, MIDDLE, [2, 0.3]];
  await viewer.assertHues(places, 'red dark red');
  await save('a.gltf', oneSquare(BLUE));
  await save('a.svg', FLAG.replace('red', 'lime'));
  await load('a.gltf');
  await viewer.assertHues(places, 'red blue red');
  await client.call('set', { node: flag, content: null });
  await viewer.assertHues(places, 'red blue green');

  for (const name of ['a.gltf', 'a.svg']) await rm(path.join(folder, name));
  await viewer.page.route('**/content/**', (route) => route.continue()); // That turns its cache off.
  await viewer.page.reload();
  await viewer.assertHues(places, 'red blue green');
  await viewer.shows('.problems b', []);
});

test('what cannot be loaded is named, and a placeholder stands in', async (t) => {
  const files = { 'a.gltf': oneSquare(GREEN), 'cut.gltf': oneSquare(RED).slice(0, 99) };
  const { viewer, client } = await start(t, files);
  const props = {
    good: { asset: 'a.gltf', mesh: 0 },
    gone: { asset: 'gone.glb' },
    cut: { asset: 'cut.gltf' },
    past: { asset: 'a.gltf', mesh: 5 },
    outside: { asset: '../a.gltf' },
  };
  for (const name of Object.keys(props)) {
    const position = name === 'good' ? LEFT : RIGHT;
    await client.add({ name, type: 'mesh', position, props: props[name] });
  }
  const picture = await viewer.picture();
  assert.equal(picture.hues(LEFT), 'green');
  assert.ok(picture.count('magenta') > 50);
  for (const pattern of [
    /^gone cannot load "gone.glb": /,
    /^cut cannot load "cut.gltf": .*JSON/,
    /^past cannot show mesh 5 of "a.gltf": the file has 1$/,
    /^outside cannot load .*leads outside the assets/,
  ]) {
    await viewer.button(pattern).waitFor();
  }
  await viewer.shows('.problems summary', ['4 problems']);
});
