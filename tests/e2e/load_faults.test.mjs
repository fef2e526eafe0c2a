// A bad file is refused with its name and the place, and adds nothing.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { dataUri, Gltf, PNG, startWithFiles } from './support/gltf.mjs';
import { IDENTITY, SHEARED } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { assertHarmless, times } from './support/scenes.mjs';

/** Accessors: 0 positions, 1 values, 2 times. */
function sample() {
  const file = new Gltf({
    nodes: [
      { name: 'a', children: [1], skin: 0, mesh: 0 },
      { name: 'b', children: [2] },
      { camera: 0, extras: { k: 1 } },
    ],
    cameras: [{ type: 'perspective', perspective: { yfov: 1, znear: 1 } }],
    skins: [{ joints: [1, 2] }],
    materials: [{ pbrMetallicRoughness: { baseColorTexture: { index: 0 } } }],
    textures: [{ source: 0 }],
    images: [{ uri: dataUri(PNG, 'image/png') }],
  });
  file.triangle(1, { material: 0 });
  const values = file.accessor(
    [
      [0, 0, 0],
      [1, 1, 1],
    ],
    { gap: 4, sparse: file.sparse({ 1: [2, 2, 2] }) },
  );
  file.clip('go', [{ node: 1, path: 'translation', times: [0, 1], values }]);
  return file;
}

function setAt(json, place, value) {
  const keys = place.split('.');
  keys.slice(0, -1).reduce((inner, key) => inner[key], json)[keys.at(-1)] = value;
  return json;
}

const loading = (file) => ({ cmd: 'load', file });

test('an inconsistent file', async (t) => {
  const { daemon, client, write, load } = await startWithFiles(t);
  await load('good.gltf', sample());
  await assertHarmless(daemon, async () => {
    for (const [place, value, pattern] of [
      ['asset.version', '1.0', /glTF 1\.0/],
      ['scenes.0.nodes', [7], /scenes\[0\].*nodes\[7\]/],
      ['nodes', {}, /"nodes" must be a list/],
      ['nodes.2', 5, /nodes\[2\] must be an object/],
      ['nodes.1.children', [3], /nodes\[1\].*nodes\[3\]/],
      ['nodes.1.children', [-1], /nodes\[1\].*-1/],
      ['nodes.2.children', [0], /nodes\[0\] is in a cycle/],
      ['nodes.0.mesh', 1, /nodes\[0\].*meshes\[1\]/],
      ['nodes.2.camera', 0.5, /nodes\[2\].*0\.5/],
      ['nodes.2.name', 4, /nodes\[2\].*"name"/],
      ['nodes.2.translation', [1, 2], /nodes\[2\].*"translation"/],
      ['nodes.2.scale', [1e39, 1, 1], /nodes\[2\].*finite/],
      ['nodes.2.extensions', { KHR_lights_punctual: { light: 0 } }, /nodes\[2\].*lights\[0\]/],
      ['skins.0.joints', [9], /skins\[0\].*nodes\[9\]/],
      [
        'meshes.0.primitives.0.attributes.NORMAL',
        9,
        /meshes\[0\]: primitives\[0\].*accessors\[9\]/,
      ],
      ['meshes.0.primitives.0.material', 9, /meshes\[0\].*materials\[9\]/],
      ['accessors.0.count', 4, /accessors\[0\].*byte 48, past the 36/],
      ['accessors.0.count', 2 ** 62, /accessors\[0\].*"count"/],
      ['accessors.1.byteOffset', 8, /accessors\[1\].*past/],
      ['accessors.0.componentType', 5124, /accessors\[0\].*5124/],
      ['accessors.1.sparse.count', 2, /accessors\[1\]: "sparse".*past/],
      ['bufferViews.0.byteOffset', 999, /bufferViews\[0\].*past/],
      ['bufferViews.0.byteStride', 4, /accessors\[0\].*stride/],
      ['buffers.0.uri', undefined, /buffers\[0\].*no "uri"/],
      ['buffers.0.uri', 'data:;base64,@@@@', /buffers\[0\].*base64/],
      ['animations.0.channels.0.sampler', 1, /animations\[0\]: channels\[0\]/],
      ['animations.0.channels.0.target.node', 3, /channels\[0\].*nodes\[3\]/],
    ]) {
      const file = write('bad.gltf', setAt(sample().document(), place, value));
      const { message } = await client.refused(loading(file), 'invalid_argument', pattern);
      assert.match(message, /^"bad.gltf": /);
    }
    write('lonely.gltf', sample().document('absent.bin'));
    await client.refused(
      loading('lonely.gltf'),
      'not_found',
      /"lonely.gltf": buffers\[0\].*"absent.bin"/,
    );
  });
});

test('a file that is cut anywhere, or is something else', async (t) => {
  const { daemon, client, write } = await startWithFiles(t);
  const text = JSON.stringify(sample().document());
  await assertHarmless(daemon, async () => {
    for (const [name, bytes] of [
      ['cut.glb', sample().glb()],
      ['cut.gltf', Buffer.from(text)],
    ]) {
      for (let size = 0; size < bytes.length; size += size < 24 ? 1 : 37) {
        await client.refused(
          loading(write(name, bytes.subarray(0, size))),
          'invalid_argument',
          /^"cut\.gl.*(byte|empty)/,
        );
      }
    }
    for (const [name, contents, pattern] of [
      ['wide.gltf', Buffer.from(`\ufeff${text}`, 'utf16le'), /UTF-16/],
      ['pointer.glb', 'version https://git-lfs.github.com/spec/v1\n', /Git LFS/],
      ['list.json', [], /neither glTF/],
      ['model.fbx', text, /not a \.gltf/],
    ]) {
      await client.refused(loading(write(name, contents)), 'invalid_argument', pattern);
    }
    await client.refused(loading('absent.glb'), 'not_found', /absent\.glb/);
    await client.refused({ cmd: 'load' }, 'invalid_argument', /"file" or "document"/);
    await client.refused({ ...loading('a.glb'), document: {} }, 'invalid_argument', /not both/);
    await client.refused({ ...loading('a.glb'), parent: 99 }, 'not_found', /"parent"/);
    await client.refused(
      { cmd: 'batch', commands: [loading('a.glb')] },
      'invalid_argument',
      /batch/,
    );
  });
});

test('a fault in the JSON names its line', async (t) => {
  const { client, write } = await startWithFiles(t);
  const lines = (fault) => ['{', '"asset": {"version": "2.0"},', `"é": ${fault},`, '"nodes": []', '}'];
  for (const name of ['bad.gltf', 'bad.scene.json']) {
    for (const end of ['\n', '\r\n', '\r']) {
      for (const [fault, column] of [['oops', 6], ['[1 2]', 9], ['007', 6], ['"a\tb"', 8]]) {
        const pattern = new RegExp(`^"${name}": line 3, column ${column}: `);
        const file = write(name, lines(fault).join(end));
        await client.refused(loading(file), 'invalid_argument', pattern);
      }
    }
  }
  const latin = write('latin.scene.json', Buffer.from(lines(1).join('\n'), 'latin1'));
  await client.refused(loading(latin), 'invalid_argument', /line 3, column 2: not valid UTF-8/);
});

test('nothing leads outside --assets', async (t) => {
  const { daemon, client, folder, write } = await startWithFiles(t);
  const above = path.dirname(folder);
  write('../outside.glb', sample());
  write('../outside.bin', sample().binary);
  symlinkSync(above, path.join(folder, 'link'));
  const ways = (name) => [`../${name}`, `a/../../${name}`, path.join(above, name), `link/${name}`];
  await assertHarmless(daemon, async () => {
    for (const file of ways('outside.glb')) await client.refused(loading(file), 'forbidden');
    for (const uri of [
      ...ways('outside.bin'),
      '%2e%2e%2foutside.bin',
      '..\\outside.bin',
      `file://${above}/outside.bin`,
    ]) {
      const document = sample().document(uri);
      await client.refused(loading(write('in.gltf', document)), 'forbidden', /buffers\[0\]/);
      await client.refused({ cmd: 'load', document }, 'forbidden', /buffers\[0\]/);
    }
  });
  const node = await client.add({ props: { asset: '../outside.glb' } });
  await client.refused({ cmd: 'set', node, behaviors: { animation: {} } }, 'forbidden');
  await client.call('set', { node, type: 'mesh' });
  await client.refused({ cmd: 'export', format: 'gltf' }, 'forbidden');
  await (await startScene(t)).client.refused(loading('a.glb'), 'forbidden', /without --assets/);
});

test('each limit is named, and a refused load gives its room back', async (t) => {
  const flags = [
    '--max-file=64KiB',
    '--max-nodes=3000',
    '--max-depth=8',
    '--max-name=16',
    '--max-props=200',
  ];
  const { daemon, client, write, load } = await startWithFiles(t, flags);
  const flat = (count) => new Gltf({ nodes: times(count, () => ({})) });
  const chain = (count) =>
    new Gltf({ nodes: times(count, (i) => ({ children: i ? [i - 1] : undefined })) });
  const endless = sample();
  endless.json.accessors[2] = { componentType: 5126, type: 'SCALAR', count: 2 ** 40 };
  const parent = await load('chain.glb', chain(7));
  await assertHarmless(daemon, async () => {
    for (const [contents, pattern, fields] of [
      [' '.repeat(70_000), /--max-file/],
      [flat(3001), /--max-nodes/],
      [flat(2991), /--max-nodes/],
      [chain(8), /--max-depth/],
      [chain(7), /--max-depth/, { parent }],
      [new Gltf({ nodes: [{ name: 'x'.repeat(17) }] }), /nodes\[0\].*--max-name/],
      [new Gltf({ nodes: [{ extras: { a: 'x'.repeat(200) } }] }), /nodes\[0\].*--max-props/],
      [endless, /accessors\[2\].*1 GiB/],
    ]) {
      await client.refused({ ...loading(write('big.glb', contents)), ...fields }, 'limit', pattern);
    }
  });
  await load('fits.glb', flat(2990));
});

test('a file of tiny values is refused before they take memory', async (t) => {
  const { client, write } = await startWithFiles(t, ['--max-file=4MiB']);
  await client.refused(
    loading(write('dust.gltf', `[${'0,'.repeat(1_500_000)}0]`)),
    'limit',
    /values.*--max-file/,
  );
});

/** The sample, with all else that colliders and exports read. */
function richSample() {
  const file = sample();
  const { json } = file;
  const [primitive] = json.meshes[0].primitives;
  const rows = (row, options) => file.accessor(times(3, () => row), options);
  Object.assign(primitive, {
    indices: file.accessor([0, 1, 2], { Type: Uint16Array }),
    targets: [{ POSITION: rows([0, 1, 0]) }],
    extensions: { KHR_materials_variants: { mappings: [{ material: 0, variants: [0] }] } },
  });
  primitive.attributes.JOINTS_0 = rows([0, 1, 0, 0], { Type: Uint8Array });
  primitive.attributes.WEIGHTS_0 = rows([0.5, 0.5, 0, 0]);
  json.skins[0].inverseBindMatrices = rows(IDENTITY);
  json.extensions = {
    KHR_materials_variants: { variants: [{ name: 'red' }] },
    KHR_lights_punctual: { lights: [{ type: 'spot', color: [1, 1, 1], spot: {} }] },
  };
  const attributes = { TRANSLATION: rows([1, 2, 3]), ROTATION: rows([0, 0, 0, 1]) };
  file.add('nodes', {
    mesh: 0,
    weights: [0.5],
    matrix: SHEARED,
    extras: { asset: 1, scened: { type: 'mesh', props: { color: 1 }, mesh: { shape: 'box' } } },
    extensions: { EXT_mesh_gpu_instancing: { attributes }, KHR_lights_punctual: { light: 0 } },
  });
  return file;
}

function placesIn(value, prefix = '') {
  if (typeof value !== 'object') return [];
  return Object.entries(value).flatMap(([key, inner]) => [
    prefix + key,
    ...placesIn(inner, `${prefix}${key}.`),
  ]);
}

for (const seed of seeds(1)) {
  test(`with any one value changed, a file is loaded whole or not at all, seed ${seed}`, async (t) => {
    const { client, write } = await startWithFiles(t);
    const random = new Random(seed);
    const values = [
      undefined,
      null,
      true,
      -1,
      0,
      1,
      2,
      0.5,
      2 ** 32,
      1e300,
      '',
      'VEC4',
      [],
      [0],
      [[]],
      {},
      { a: 0 },
    ];
    for (const place of placesIn(richSample().document())) {
      for (let round = 0; round < rounds(2); round++) {
        write('odd.gltf', setAt(richSample().document(), place, random.pick(values)));
        const { ok, node, error } = await client.request(loading('odd.gltf'));
        if (ok) {
          await client.request({ cmd: 'set', node, behaviors: { animation: {} } });
          const body = { kind: 'static', shape: { mesh: true } };
          await client.call('set', { node, behaviors: { body } });
          await client.call('step');
          await client.request({ cmd: 'export', format: 'gltf' });
          await client.call('remove', { node });
        } else {
          assert.match(error.message, /^"odd.gltf": /);
        }
        assert.equal((await client.call('status')).nodes, 1);
      }
    }
  });
}
