// glTF exports, as the Khronos validator and three.js see them.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { AnimationMixer, Box3, Color, Triangle, Vector3 } from 'three';

import {
  assertSameWorlds,
  assertValid,
  dataUri,
  Gltf,
  loadInThree,
  PNG,
  startWithFiles,
} from './support/gltf.mjs';
import { assertClose, IDENTITY, SHEARED } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';
import { addNamed, assertHas, times } from './support/scenes.mjs';

async function exportValid(client, node) {
  const { document, warnings = [] } = await client.call('export', { node, format: 'gltf' });
  await assertValid(document);
  const { scene, animations } = await loadInThree(document);
  return { document, warnings, scene, animations, find: (name) => scene.getObjectByName(name) };
}

function rowsOf(attribute) {
  return times(attribute.count, (i) =>
    times(attribute.itemSize, (k) => attribute.getComponent(i, k)),
  );
}

/** Three meshes, of which "used" has all that a mesh can refer to. */
function kit(uri = 'skin%20tone.png') {
  const file = new Gltf({
    extensionsUsed: ['KHR_texture_transform', 'KHR_materials_clearcoat'],
    nodes: [
      { name: 'spare', mesh: 0 },
      { name: 'used', mesh: 1, weights: [0.25] },
      { name: 'again', mesh: 1 },
    ],
    materials: [
      { name: 'spare' },
      {
        name: 'paint',
        pbrMetallicRoughness: {
          baseColorFactor: [1, 0.5, 0, 1],
          baseColorTexture: { index: 1, extensions: { KHR_texture_transform: { rotation: 1 } } },
        },
        extensions: {
          KHR_materials_clearcoat: { clearcoatFactor: 1, clearcoatTexture: { index: 1 } },
        },
        extras: { index: 77 },
      },
    ],
    textures: [{ source: 0 }, { source: 1, sampler: 1 }],
    images: [{ uri: 'spare.png' }, { uri }],
    samplers: [{}, { wrapS: 33071 }],
  });
  file.triangle(9, { material: 0 });
  const rows = [
    [0, 0, 0],
    [1, 0, 0],
    [0, 2, 0],
  ];
  const attributes = {
    POSITION: file.accessor(rows, { gap: 4 }),
    TEXCOORD_0: file.accessor(
      [
        [0, 0],
        [255, 0],
        [0, 255],
      ],
      { Type: Uint8Array, normalized: true, gap: 4 },
    ),
  };
  const bulge = file.points(
    [
      [0, 0, 0],
      [0, 0, 3],
      [0, 0, 0],
    ],
    { bufferView: undefined, byteOffset: undefined, sparse: file.sparse({ 1: [0, 0, 3] }) },
  );
  const indices = file.accessor([2, 1, 0], { Type: Uint8Array });
  file.add('meshes', {
    primitives: [{ attributes, indices, material: 1, targets: [{ POSITION: bulge }] }],
  });
  return file;
}

function figure() {
  const file = new Gltf({
    nodes: [
      { name: 'rig', children: [1, 2] },
      { name: 'body', mesh: 0, skin: 0 },
      { name: 'hip', children: [3] },
      { name: 'knee' },
    ],
  });
  const JOINTS_0 = file.accessor(
    times(3, () => [1, 0, 0, 0]),
    { Type: Uint8Array },
  );
  file.triangle(1, {
    attributes: { JOINTS_0, WEIGHTS_0: file.accessor(times(3, () => [1, 0, 0, 0])) },
  });
  file.add('skins', { joints: [2, 3], inverseBindMatrices: file.accessor([IDENTITY, IDENTITY]) });
  return file;
}

for (const seed of seeds(3)) {
  test(`world matrices survive shear, mirrors and zero scales, seed ${seed}`, async (t) => {
    const { client } = await startWithFiles(t);
    const random = new Random(seed);
    const column = () => [...random.vector(1.5), 0];
    const transforms = [
      () => ({
        position: random.vector(5),
        rotation: random.quaternion(),
        scale: random.vector(2),
      }),
      () => ({ euler: random.vector(7), scale: [1, 0, -1] }),
      () => ({ matrix: [...column(), ...column(), ...column(), ...random.vector(5), 1] }),
      (same = column()) => ({
        matrix: [...same, ...random.pick([same, column()]), ...same, 1, 2, 3, 1],
      }),
    ];
    const ids = [1];
    for (let i = 0; i < 50; i++) {
      ids.push(
        await client.add({ name: `n${i}`, parent: random.pick(ids), ...random.pick(transforms)() }),
      );
    }
    await assertSameWorlds(client, 1, await exportValid(client));
    await client.call('setTransform', { node: 1, matrix: SHEARED });
    await assertSameWorlds(client, 1, await exportValid(client));
    const { parent } = await client.get(ids.at(-1));
    await assertSameWorlds(client, parent, await exportValid(client, parent));
  });
}

test('only a sheared node becomes two', async (t) => {
  const { client } = await startWithFiles(t);
  assert.deepEqual((await exportValid(client)).document.scenes, [{}]);
  await client.add({ name: 'a', matrix: SHEARED, children: [{ name: 'b', scale: [0.1, -2, 3] }] });
  const { nodes } = (await exportValid(client)).document;
  assert.deepEqual(
    nodes.map(({ name, children }) => [name, children]),
    [
      ['a.shear', [1]],
      ['a', [2]],
      ['b', undefined],
    ],
  );
  assert.deepEqual(nodes[2], { name: 'b', scale: [0.1, -2, 3] });
});

test('it carries the meshes, materials and pictures in use, each once', async (t) => {
  const { client, write, load } = await startWithFiles(t);
  write('kit/skin tone.png', PNG);
  await load('kit/a.gltf', kit());
  await load('b.glb', figure());
  await client.call('remove', { node: '/a/spare' });
  const { document, warnings, find } = await exportValid(client);
  assert.deepEqual(warnings, []);
  assert.equal(document.meshes.length, 2);
  const [paint] = kit().json.materials.slice(1);
  assert.deepEqual(document.materials, [
    JSON.parse(JSON.stringify(paint).replaceAll('"index":1', '"index":0')),
  ]);
  assert.deepEqual(document.samplers, [{ wrapS: 33071 }]);
  const { byteOffset, byteLength } = document.bufferViews[document.images[0].bufferView];
  const binary = Buffer.from(document.buffers[0].uri.split(',')[1], 'base64');
  assert.deepEqual(binary.subarray(byteOffset, byteOffset + byteLength), PNG);

  const { geometry, morphTargetInfluences } = find('used');
  assert.deepEqual(rowsOf(geometry.attributes.position), [
    [0, 0, 0],
    [1, 0, 0],
    [0, 2, 0],
  ]);
  assert.deepEqual(rowsOf(geometry.attributes.uv), [
    [0, 0],
    [1, 0],
    [0, 1],
  ]);
  assert.deepEqual(rowsOf(geometry.index).flat(), [2, 1, 0]);
  assert.deepEqual(rowsOf(geometry.morphAttributes.position[0])[1], [0, 0, 3]);
  assert.deepEqual(morphTargetInfluences, [0.25]);
});

test('a picture that cannot be read is a warning, and a file is an error', async (t) => {
  const { client, write, load } = await startWithFiles(t);
  write('spare.png', 'not a picture');
  write('../outside.png', PNG);
  await load('a.gltf', kit('../outside.png'));
  await client.add({ type: 'mesh', props: { image: '../outside.png' } });
  const { document, warnings } = await exportValid(client);
  assert.equal(document.images, undefined);
  assert.equal(warnings.length, 2);
  for (const warning of warnings) assert.match(warning, /outside the --assets folder/);
  const request = { cmd: 'export', format: 'gltf' };
  await client.call('set', { node: '/a/used', props: { mesh: 2 } });
  await client.refused(request, 'not_found', /node "used": "a.gltf".*2 meshes/);
  await client.call('set', { node: '/a/used', props: { mesh: 0, asset: 'gone.glb' } });
  await client.refused(request, 'not_found', /node "used".*"gone.glb"/);
});

test('each copy of a figure is skinned to its own joints', async (t) => {
  const { client, load } = await startWithFiles(t);
  await load('one.glb', figure());
  await client.call('load', { file: 'one.glb', name: 'two' });
  await client.call('duplicate', { node: '/one/rig', name: 'copy' });
  const rigs = ['/one/rig', '/one/copy', '/two/rig'];
  for (const [i, rig] of rigs.entries()) {
    await client.call('setTransform', { node: `${rig}/hip/knee`, position: [0, 10 * i, 0] });
    await client.call('set', { node: `${rig}/body`, name: `body${i}` });
  }
  const { find } = await exportValid(client);
  for (const i of rigs.keys()) {
    assertClose(find(`body${i}`).getVertexPosition(0, new Vector3()).toArray(), [1, 10 * i, 0]);
  }
  const alone = await exportValid(client, '/two/rig/body2');
  assert.equal(alone.document.skins, undefined);
  assert.match(alone.warnings[0], /"body2".*joints/);
});

test('shapes become triangles that face outwards and fill their bounds', async (t) => {
  const { client } = await startWithFiles(t);
  const solid = [1, 2, 3, 3, 3, 7];
  const cases = [
    ...[undefined, 'sphere', 'cylinder', 'cone'].map((shape) => [shape, solid]),
    ...['plane', 'ring'].flatMap((shape) => [
      [shape, [0, 0, 0, 2, 1, 0], [0, 0, 1]],
      [shape, [0, 1, 0, 2, 1, 4], [0, 1, 0]],
      [shape, [5, 0, 0, 5, 1, 2], [1, 0, 0]],
    ]),
  ];
  for (const [i, [shape, bounds]] of cases.entries())
    await client.add({ name: `n${i}`, type: 'mesh', bounds, props: { shape } });
  const { find } = await exportValid(client);
  for (const [i, [shape, bounds, facing]] of cases.entries()) {
    const { index, attributes } = find(`n${i}`).geometry;
    const box = new Box3().setFromBufferAttribute(attributes.position);
    assertClose([...box.min, ...box.max], bounds);
    for (let first = 0; first < index.count; first += 3) {
      const corners = [...index.array.slice(first, first + 3)];
      const face = new Triangle().setFromAttributeAndIndices(attributes.position, ...corners);
      if (face.getArea() < 1e-6) continue;
      const outwards = facing
        ? new Vector3(...facing)
        : face.getMidpoint(new Vector3()).sub(box.getCenter(new Vector3()));
      const normal = face.getNormal(new Vector3());
      assert.ok(normal.dot(outwards) > 0, shape);
      assert.ok(
        normal.dot(new Vector3().fromBufferAttribute(attributes.normal, corners[0])) > 0.7,
        shape,
      );
    }
  }
});

test('shapes have materials, and equal ones share all that they can', async (t) => {
  const { client } = await startWithFiles(t);
  const looks = [
    { color: '#ff8000' },
    { color: 0xff8000 },
    { color: '#08f', opacity: 0.5, unlit: true },
    { image: dataUri(PNG, 'image/png') },
    { shape: 'teapot' },
  ];
  for (const [i, props] of looks.entries())
    await client.add({ name: `n${i}`, type: 'mesh', props });
  const { document, warnings, find } = await exportValid(client);
  assert.deepEqual(
    [document.meshes.length, document.accessors.length, document.images.length],
    [3, 4, 1],
  );
  assert.equal(find('n1').material.color.getHexString(), 'ff8000');
  assert.equal(find('n2').material.color.getHexString(), '0088ff');
  assertHas(find('n2').material, { opacity: 0.5, transparent: true, isMeshBasicMaterial: true });
  assert.match(warnings.join(), /"n4".*shape/);
});

test('a color is exported as three.js reads it', async (t) => {
  const { client } = await startWithFiles(t);
  const others = [' Tomato ', '#F80', 'rgb(1, 128,255)', 'rgba(10%,20%,30%,1)', 'hsl(200.5, 40%, 70%)'];
  const colors = [...Object.keys(Color.NAMES), ...others];
  const children = colors.map((color, i) => ({ name: `n${i}`, type: 'mesh', props: { color } }));
  await client.add({ children: [...children, { name: 'lamp', type: 'light', props: { color: 'teal' } }] });
  const { warnings, find } = await exportValid(client);
  assert.deepEqual(warnings, []);
  for (const [i, color] of colors.entries())
    assertClose([...find(`n${i}`).material.color], [...new Color(color.trim())], 1e-6, color);
  assert.equal(find('lamp').color.getHexString(), '008080');
});

function dancer() {
  const file = figure();
  const [primitive] = file.json.meshes[0].primitives;
  primitive.targets = [{ POSITION: file.points(times(3, () => [0, 1, 0])) }];
  file.clip('kick', [
    { node: 3, path: 'translation', times: [0, 2], values: [[0, 0, 0], [4, 0, 0]] },
    { node: 2, path: 'scale', times: [0, 0.5], values: [[1, 1, 1], [2, 2, 2]], interpolation: 'STEP' },
  ]);
  file.clip('swell', [{ node: 1, path: 'weights', times: [0, 2], values: [0, 1] }]);
  file.json.animations[0].extras = { event: 'hit' };
  return file;
}

test('clips come along, and move the nodes that they moved', async (t) => {
  const { client, load } = await startWithFiles(t);
  await client.add({ name: 'first', matrix: SHEARED });
  await load('a.glb', dancer());
  for (const top of [undefined, '/a', '/a/rig']) {
    const { document, warnings, scene, animations, find } = await exportValid(client, top);
    assert.deepEqual(warnings, []);
    assert.deepEqual(animations.map(({ name }) => name), ['kick', 'swell']);
    assert.deepEqual(document.animations[0].extras, { event: 'hit' });
    const mixer = new AnimationMixer(scene);
    for (const clip of animations) mixer.clipAction(clip).play();
    mixer.update(1);
    assertClose([find('knee').position.x, find('hip').scale.x, ...find('body').morphTargetInfluences], [2, 2, 0.5]);
  }
  await load('b.glb', dancer());
  await client.call('remove', { node: '/a/rig/hip/knee' });
  const { document, warnings } = await exportValid(client);
  assert.deepEqual(document.animations.map(({ channels }) => channels.length), [1, 1, 2, 1]);
  assert.match(warnings.join(), /"a.glb": 1 of the 2 channels.*"kick".*not in the export/);
});

test("a crowd's clips give way before the export is too long", async (t) => {
  const { client, load } = await startWithFiles(t, ['--max-reply=32KiB']);
  const node = await load('a.glb', dancer());
  for (let i = 0; i < 40; i++) await client.call('duplicate', { node });
  const { animations, warnings } = await exportValid(client);
  assert.ok(animations.length > 20);
  assert.match(warnings.join(), /later copies were left out/);
});

test('material variants come along, and files share those of one name', async (t) => {
  const { client, load } = await startWithFiles(t);
  for (const names of [['red', 'blue'], ['green', 'red']]) {
    const file = new Gltf({
      extensionsUsed: ['KHR_materials_variants'],
      extensions: { KHR_materials_variants: { variants: names.map((name) => ({ name })) } },
      materials: ['unused', ...names].map((name) => ({ name })),
      nodes: [{ mesh: 0 }],
    });
    const mappings = [1, 0].map((i) => ({ material: i + 1, variants: [i] }));
    file.triangle(1, { extensions: { KHR_materials_variants: { mappings } } });
    await load(`${names[0]}.glb`, file);
  }
  const { document, warnings } = await exportValid(client);
  const { variants } = document.extensions.KHR_materials_variants;
  assert.deepEqual([warnings, variants.map(({ name }) => name)], [[], ['green', 'red', 'blue']]);
  const mappings = document.meshes.flatMap((mesh) => mesh.primitives[0].extensions.KHR_materials_variants.mappings);
  assert.equal(mappings.length, 4);
  for (const { material, variants: [index] } of mappings)
    assert.equal(document.materials[material].name, variants[index].name);
});

test('whatever is left out is in the warnings', async (t) => {
  const { client, write, load } = await startWithFiles(t);
  const file = dancer();
  const { json } = file;
  const owners = {
    root: json,
    scene: (json.scenes = [{ nodes: [0] }])[0],
    node: json.nodes[2],
    mesh: json.meshes[0],
    primitive: json.meshes[0].primitives[0],
    accessor: json.accessors[0],
    skin: json.skins[0],
    clip: json.animations[0],
    target: json.animations[0].channels[0].target,
  };
  for (const [name, owner] of Object.entries(owners)) owner.extensions = { [`ACME_${name}`]: {} };
  await load('a.glb', file);
  await client.add({ name: 'gone', props: { asset: write('gone.gltf', '') } });
  await client.add({ name: 'n', groups: ['g'], layer: 2, processMode: 'always', behaviors: { spin: {} } });
  await client.add({ type: 'sprite', bounds: [0, 0, 0, 1, 1, 1], owner: 7, audience: [7] });
  await client.add({ type: 'light', props: { color: 'nocolor' } });
  await client.call('set', { node: '/a/rig/body', props: { color: 'red' } });
  await client.call('setCamera', { node: '/n' });
  await client.call('detach', { node: await client.add({}) });
  const { warnings } = await exportValid(client);
  const expected = [
    ...Object.keys(owners).map((name) => `extension ACME_${name} `),
    ...['"n": behaviors', 'groups', 'layer', 'processMode', 'owner', 'audience', 'bounds', 'sprite'],
    ...['tints', 'its "color"', '"gone": its clips', 'detached', 'camera is active'],
  ];
  for (const text of expected) assert.ok(warnings.some((line) => line.includes(text)), text);
  assert.equal(warnings.length, expected.length);
});

test('a mesh that cannot be unpacked, or a broken texture, is left out alone', async (t) => {
  const { client, write } = await startWithFiles(t);
  const file = new Gltf({
    nodes: [0, 1].map((mesh) => ({ name: `n${mesh}`, mesh })),
    materials: [{ normalTexture: { index: 0 }, emissiveTexture: { index: 1 } }],
    textures: [{ source: 5 }, { source: 0, sampler: 5 }],
    images: [{ uri: dataUri(PNG, 'image/png') }],
  });
  const TEXCOORD_0 = file.accessor(times(3, () => [0, 0]));
  const NORMAL = file.accessor(times(3, () => [0, 1, 0]));
  const packing = { ...file.json.bufferViews[1], count: 3, byteStride: 12, mode: 'ATTRIBUTES' };
  file.json.bufferViews[1] = { buffer: 1, byteLength: 36, extensions: { KHR_meshopt_compression: packing } };
  file.triangle(1, { material: 0, attributes: { TEXCOORD_0, NORMAL } });
  file.triangle(2, { material: 0, attributes: { TEXCOORD_0 } });
  const fallback = { byteLength: 36, extensions: { KHR_meshopt_compression: { fallback: true } } };
  file.json.buffers = [{ byteLength: file.binary.length }, fallback];
  const loaded = await client.call('load', { file: write('a.glb', file) });
  assert.match(loaded.warnings.at(-1), /meshes\[0\].*compression.*cannot be decoded/);
  const { document, warnings, find } = await exportValid(client);
  assert.deepEqual([find('n0').isMesh, find('n1').isMesh], [undefined, true]);
  assert.deepEqual(document.materials, [{ emissiveTexture: { index: 0 } }]);
  assert.match(warnings.join(), /meshes\[0\] was left out.*a texture was.*a sampler was/);
});

test('a mesh that is left out takes back what it required', async (t) => {
  const { client, load } = await startWithFiles(t);
  const unlit = { extensions: { KHR_materials_unlit: {} } };
  const used = { extensionsUsed: ['KHR_materials_unlit'], materials: [unlit] };
  const sound = new Gltf(used);
  sound.add('nodes', { mesh: sound.triangle(1, { material: 0 }) });
  const broken = new Gltf({ ...used, extensionsRequired: used.extensionsUsed });
  const extensions = { KHR_draco_mesh_compression: { bufferView: 99 } };
  broken.add('nodes', { mesh: broken.triangle(1, { material: 0, extensions }) });
  await load('a.glb', sound);
  await load('b.glb', broken);
  const { document, warnings } = await client.call('export', { format: 'gltf' });
  assert.match(warnings.join(), /"b.glb": meshes\[0\] was left out/);
  assert.deepEqual(document.extensionsUsed, ['KHR_materials_unlit']);
  assert.equal(document.extensionsRequired, undefined);
});

test('a camera is infinite in the export only if it is in the scene', async (t) => {
  const { client, load } = await startWithFiles(t);
  const cameras = [{ name: 'lens', type: 'perspective', perspective: { yfov: 1, znear: 1 } }];
  await load('a.glb', new Gltf({ cameras, nodes: [{ camera: 0 }] }));
  await client.add({ type: 'camera' });
  const [loaded, added] = (await exportValid(client)).document.cameras;
  assert.deepEqual([loaded, added.perspective.zfar], [cameras[0], 2000]);
});

test('cameras and lights are valid whatever their props say', async (t) => {
  const { client } = await startWithFiles(t);
  await addNamed(client, {
    eye: { type: 'camera', props: { fov: Math.PI / 3, near: 1, far: 90 } },
    map: { type: 'camera', props: { projection: 'orthographic', height: 10, aspect: 2, near: -5 } },
    spot: {
      type: 'light',
      props: { kind: 'spot', color: '#ff0000', intensity: 7, range: 3, outerConeAngle: 0.5 },
    },
  });
  for (const value of [-1, 0, 2, 1e300, 'x', [9, 9, 9]]) {
    const keys = 'fov near far height aspect color intensity range innerConeAngle outerConeAngle';
    const props = Object.fromEntries(keys.split(' ').map((key) => [key, value]));
    await client.add({ type: 'camera', props });
    await client.add({ type: 'camera', props: { ...props, projection: 'orthographic' } });
    await client.add({ type: 'light', props: { ...props, kind: 'spot' } });
  }
  const { find } = await exportValid(client);
  assertClose([find('eye').fov, find('eye').near, find('eye').far], [60, 1, 90]);
  assertHas(find('map'), { right: 10, top: 5, near: 0 });
  assertHas(find('spot'), { isSpotLight: true, intensity: 7, distance: 3, angle: 0.5 });
  assert.equal(find('spot').color.getHexString(), 'ff0000');
});

test('it loads back with its types and props, as a document and as a file', async (t) => {
  const { client, load } = await startWithFiles(t);
  const model = new Gltf();
  model.triangle(1);
  model.triangle(2);
  await client.call('remove', { node: await load('m.glb', model) });
  const children = [
    { type: 'mesh', props: { asset: 'm.glb', mesh: 1, hp: 3 } },
    { type: 'mesh', props: { shape: 'sphere', color: '#123456' } },
    { type: 'sprite', visible: false, props: { image: 'a.png' } },
    { type: 'light', props: { kind: 'ambient', intensity: 2 } },
    { type: 'camera', props: { fov: 1, near: 2, far: 3 } },
  ];
  for (const child of children) await client.add(child);
  const { document } = await exportValid(client);
  const nodes = await client.tree({ node: (await client.call('load', { document })).node });
  children.forEach((child, gltfNode) =>
    assertHas(nodes[gltfNode + 1], { ...child, props: { ...child.props, gltfNode } }),
  );
  const [, mesh] = await client.tree({ node: await load('back.gltf', document) });
  assertHas(mesh, {
    props: { asset: 'back.gltf', mesh: 0, gltfNode: 0, hp: 3 },
    bounds: [0, 0, 0, 2, 2, 2],
  });
  await exportValid(client);
});
