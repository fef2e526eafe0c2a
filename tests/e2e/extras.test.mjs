// Custom properties in glTF files are never lost, and never taken for scened's own props.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { addQuads, physicsOf, strip } from './support/bodies.mjs';
import { assertValid, Gltf, startWithFiles } from './support/gltf.mjs';

const NAMES = `asset mesh skin gltfNode clips kind color intensity range fov near far height camera
  light shape image scened extras nodeExtras lightExtras hp`.split(/\s+/);

function level(extras) {
  const file = new Gltf({
    extras,
    extensionsUsed: ['KHR_lights_punctual'],
    extensions: { KHR_lights_punctual: { lights: [{ type: 'point', extras }] } },
    cameras: [{ type: 'perspective', perspective: { yfov: 1, znear: 1 }, extras }],
    scenes: [{ nodes: [0, 1, 2, 3, 4], extras }],
  });
  const mesh = addQuads(file, strip([[0, 0], [1, 0]]));
  file.json.meshes[mesh].extras = extras;
  const lit = { extensions: { KHR_lights_punctual: { light: 0 } } };
  for (const node of [{}, { mesh }, { camera: 0 }, lit, { mesh, camera: 0, ...lit }])
    file.add('nodes', { ...node, extras });
  return file;
}

const VALUES = ['chair_01', 0, null, { kind: 'spot', near: 3, type: 4 }];

for (const value of VALUES) {
  test(`extras with our names and the value ${JSON.stringify(value)}`, async (t) => {
    const { client, load } = await startWithFiles(t);
    const extras = Object.fromEntries(NAMES.map((name) => [name, value]));
    const plain = await client.tree({ node: await load('a.glb', level()) });
    await client.call('remove', { node: '/a' });
    const node = await load('a.glb', level(extras));
    const nodes = await client.tree({ node });
    for (const [i, { type, props }] of nodes.entries()) {
      assert.equal(type, plain[i].type);
      for (const [key, own] of Object.entries(plain[i].props)) assert.deepEqual(props[key], own);
      for (const name of NAMES)
        assert.deepEqual(name in props.nodeExtras ? props.nodeExtras[name] : props[name], value, name);
    }
    const [top, empty, mesh, camera, light] = nodes.map(({ props }) => props);
    assert.deepEqual([empty.asset, mesh.color, mesh.skin, camera.far, light.range], Array(5).fill(undefined));
    for (const kept of [top.fileExtras, mesh.meshExtras, camera.cameraExtras, light.lightExtras])
      assert.deepEqual(kept, extras);

    await client.call('set', { node, behaviors: { body: { kind: 'static', shape: { mesh: true } } } });
    assert.equal((await physicsOf(client).cast([0.5, 1, 0.1], [0.5, -1, 0.1])).node, node);

    const { document } = await client.call('export', { node, format: 'gltf' });
    await assertValid(document);
    const { lights } = document.extensions.KHR_lights_punctual;
    for (const item of [...document.nodes.slice(1), ...document.meshes, ...document.cameras, ...lights]) {
      const { scened, ...others } = item.extras;
      assert.deepEqual(scened?.props?.nodeExtras ? { ...others, ...scened.props.nodeExtras } : item.extras, extras);
    }
    const again = await client.tree({ node: await load('back.gltf', document) });
    const custom = ({ props }) => ({ ...props, asset: undefined, gltfNode: undefined });
    assert.deepEqual(again.slice(1).map(custom), nodes.map(custom));
  });
}

test('an export has the extras that the file had, and our own props come back as ours', async (t) => {
  const { client, load } = await startWithFiles(t);
  const extras = { asset: 'chair_01', mesh: 0, kind: 'lamp', range: 5, color: 'red' };
  const node = await load('a.glb', level(extras));
  const [, , mesh] = await client.tree({ node });
  await client.call('set', { node: mesh.node, props: { color: 'blue' } });
  const { document } = await client.call('export', { node, format: 'gltf' });
  for (const each of document.nodes) assert.deepEqual({ ...each.extras, scened: 0 }, { ...extras, scened: 0 });
  const { props } = (await client.tree({ node: await load('back.gltf', document) }))[3];
  assert.deepEqual([props.color, props.nodeExtras.color], ['blue', 'red']);
});
