// Files that break glTF's rules, but that three.js opens. They load, with warnings.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon } from './support/daemon.mjs';
import { assertSameWorlds, Gltf, loadInThree, makeFolder, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { times } from './support/scenes.mjs';

/** Accessors: 0 positions, 1 times, 2 values. */
function sample() {
  const file = new Gltf({
    scenes: [{ nodes: [0] }],
    nodes: [
      { name: 'a', children: [1, 2], translation: [1, 0, 0] },
      { name: 'b', children: [3], translation: [0, 2, 0] },
      { name: 'c', mesh: 0, translation: [0, 0, 3] },
      { name: 'd', camera: 0, translation: [4, 0, 0] },
    ],
    cameras: [{ type: 'perspective', perspective: { yfov: 1, znear: 1 } }],
  });
  file.triangle();
  file.clip('go', [{ node: 1, path: 'scale', times: [0, 1], values: [[1, 1, 1], [3, 3, 3]] }]);
  return file;
}

function withValue(place, value) {
  const json = sample().document();
  const keys = place.split('.');
  keys.slice(0, -1).reduce((inner, key) => inner[key], json)[keys.at(-1)] = value;
  return json;
}

/** Loads a file, which must give the four nodes of the sample and then play, collide and export. */
async function assertForgiven({ client, write }, name, contents, pattern) {
  const { node, warnings = [] } = await client.call('load', { file: write(name, contents) });
  assert.match(warnings.join('\n'), pattern);
  assert.equal((await client.tree({ node })).length, 5, String(pattern));
  const body = { kind: 'static', shape: { mesh: true } };
  await client.call('set', { node, behaviors: { animation: {}, body } });
  assert.ok(!(await client.call('getBody', { node })).problem);
  assert.equal((await client.call('export', { node, format: 'gltf' })).document.meshes.length, 1);
  return node;
}

test('a sound file has no warnings', async (t) => {
  const { client, write } = await startWithFiles(t);
  for (const name of ['a.glb', 'a.gltf'])
    assert.equal((await client.call('load', { file: write(name, sample()) })).warnings, undefined);
});

test('a fault that three.js forgives gives the nodes that it has there', async (t) => {
  const files = await startWithFiles(t);
  t.mock.method(console, 'warn', () => {});
  for (const [place, value, pattern] of [
    ['asset.version', '2', /version/],
    ['asset.version', 2, /version/],
    ['asset.minVersion', '2.1', /version/],
    ['extensionsRequired', ['ACME_portals'], /ACME_portals/],
    ['scenes.0.nodes', [0, 0], /lists nodes\[0\] twice/],
    ['scenes.0.nodes', [0, 1, 2, 3], /nodes\[3\], which stays under its parent nodes\[1\]/],
    ['nodes.4', { children: [0] }, /nodes\[0\].*without its parent nodes\[4\]/],
    ['nodes.0.children', [1, 2, 1], /nodes\[1\].*more than once/],
    ['nodes.0.children', [3, 1, 2], /nodes\[3\].*more than once/],
    ['nodes.0.children', ['1', 2], /index as a string/],
    ['nodes.4', { children: [4] }, /cycle.*not in the scene/],
    ['nodes.4', { children: [9] }, /nodes\[9\].*not in the scene/],
    ['nodes.1.rotation', [0, 0, 0, 0], /"rotation" is zero/],
    ['nodes.1.translation', [1, 2, 3, 1], /"translation" should be/],
    ['nodes.1.translation', [null, 2, 3], /"translation" should be/],
    ['nodes.1.matrix', [2, 0, 0, 0, 0, 2, 0, 0, 0, 0, 2, 0, 1, 2, 3, 0], /not affine/],
    ['cameras.0.perspective.znear', 0, /"znear" must be above 0/],
    ['cameras.0.perspective.zfar', 0, /"zfar" must be above 0/],
    ['skins', [{ joints: [1], skeleton: 9 }], /skins\[0\].*"skeleton"/],
    ['meshes.1', { primitives: [{ attributes: { POSITION: 9 } }] }, /meshes\[1\].*not used/],
    ['accessors.3', { bufferView: 0, componentType: 5126, type: 'VEC3', count: 99 }, /accessors\[3\]/],
    ['accessors.3', null, /accessors\[3\] must be an object/],
    ['bufferViews.3', { buffer: 7, byteLength: 1 }, /bufferViews\[3\]/],
    ['bufferViews.2.byteLength', 999, /a view ends past/],
    ['buffers.0.byteLength', 999, /"byteLength" is 999/],
    ['buffers.0.byteLength', 4, /a view ends past/],
    ['buffers.0.byteLength', undefined, /a view ends past/],
    ['buffers.1', { uri: 'absent.bin', byteLength: 4 }, /absent\.bin.*not used/],
    ['images', [{ uri: 'absent.png' }], /images\[0\].*absent\.png/],
    ['textures', [{ source: 3, sampler: 3 }], /textures\[0\].*samplers\[3\]/],
    ['animations.0.channels.0.target.path', 'color', /no path "color"/],
    ['animations.0.channels.0.target.path', 'rotation', /4 numbers/],
    ['animations.0.samplers.0.interpolation', 'SMOOTH', /"SMOOTH", so it is linear/],
    ['accessors.2.count', 1, /2 times need 2 values/],
  ]) {
    const json = withValue(place, value);
    const node = await assertForgiven(files, 'odd.gltf', json, pattern);
    await assertSameWorlds(files.client, node, await loadInThree(json));
    await files.client.call('step');
    await files.client.call('remove', { node });
  }
});

test('so do faults that leave three.js without a scene or a camera', async (t) => {
  const files = await startWithFiles(t);
  await assertForgiven(files, 'a.gltf', withValue('scene', 4), /scenes\[4\].*ignored/);
  await assertForgiven(files, 'b.gltf', withValue('cameras.0.type', 'fisheye'), /cameras\[0\].*left out/);
  assert.equal((await files.client.get('/b/a/b/d')).type, 'node');
});

test('keys that are out of order or not finite do not stop the other clips', async (t) => {
  const files = await startWithFiles(t);
  for (const [keys, pattern] of [[[1, 0], /backwards/], [[0, NaN], /not finite/]]) {
    const file = sample();
    file.clip('bad', [{ node: 0, path: 'scale', times: keys, values: 2 }]);
    const node = await assertForgiven(files, 'odd.glb', file, pattern);
    await files.client.call('step', { ticks: 30 });
    assertClose((await files.client.get('/odd/a/b')).scale, [2, 2, 2]);
    await files.client.call('set', { node, behaviors: { animation: { clip: 'bad' } } });
    await files.client.call('step', { ticks: 70 });
    await files.client.call('remove', { node });
  }
});

test('the text and the container are read as browsers read them', async (t) => {
  const files = await startWithFiles(t);
  const text = JSON.stringify(sample().document()).replace('"nodes":[{', '\n$&');
  const named = (name) => text.replace('"name":"a"', `"name":${name}`);
  const changed = (offset, change) => {
    const bytes = sample().glb();
    bytes.writeUInt32LE(bytes.readUInt32LE(offset) + change, offset);
    return bytes;
  };
  const padded = sample();
  padded.view(Buffer.alloc(4));
  for (const [file, contents, pattern, name = 'a'] of [
    ['odd.gltf', Buffer.from(named('"café"'), 'latin1'), /line 2: a byte is not UTF-8/, 'caf\ufffd'],
    ['odd.gltf', named('"\\\\u0000\\u0000\\ud800\\ud83d\\ude00"'), /line 2.*escape/, '\\u0000\ufffd\ufffd😀'],
    ['odd.gltf', named('"first","extras":{"k":1,"k":2},"name":"last"'), /repeats the key "name"/, 'last'],
    ['odd.glb', changed(4, 1), /version 3/],
    ['odd.glb', changed(8, -12), /length/],
    ['odd.glb', padded.glb().subarray(0, -3), /length/],
  ]) {
    const node = await assertForgiven(files, file, contents, pattern);
    assert.equal((await files.client.tree({ node }))[1].name, name);
    await files.client.call('remove', { node });
  }
});

test('a list that is cut short says so', async (t) => {
  const { client, write } = await startWithFiles(t, ['--max-props=1000']);
  const file = sample();
  const names = times(40, (i) => `${'a long name '.repeat(3)}${i}`);
  file.json.animations = names.map((name) => ({ ...file.json.animations[0], name }));
  const { node, warnings } = await client.call('load', { file: write('a.glb', file) });
  const { clips, clipsLeftOut } = (await client.get(node)).props;
  assert.deepEqual([clips, clipsLeftOut], [names.slice(0, 11), 29]);
  assert.match(warnings.join(), /only 11 of its 40 clips/);
  const play = (clip) => ({ cmd: 'set', node, behaviors: { animation: { clip } } });
  assert.ok((await client.request(play(names[39]))).ok);
  await client.refused(play('absent'), 'not_found', /it has 40: .* 6" and 33 more$/);

  file.json.accessors.push(...times(200, () => null));
  const many = (await client.call('load', { file: write('a.glb', file) })).warnings;
  assert.deepEqual([many.length, many.at(-1)], [100, 'there are more warnings than these']);
});

test('warnings come with a new scene, and are logged for a file on the command line', async (t) => {
  const { folder, write } = makeFolder(t);
  const file = write('odd.gltf', withValue('scenes.0.nodes', [0, 0]));
  const daemon = await Daemon.start(t, 'scened', [path.join(folder, file), '--listen', '127.0.0.1:0']);
  const { warnings } = await (await daemon.connect()).call('createScene', { scene: 'b', file });
  assert.match(warnings.join(), /twice/);
  await daemon.printed(/"odd.gltf": scenes\[0\]: it lists nodes\[0\] twice/, 'stderr');
});
