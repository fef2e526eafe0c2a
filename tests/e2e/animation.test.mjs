// The behavior `animation`.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { MeshoptEncoder } from 'meshoptimizer';
import { AnimationMixer } from 'three';

import {
  assertSameWorlds,
  Gltf,
  loadInThree,
  randomNodes,
  startWithFiles,
} from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { Random, seeds } from './support/random.mjs';
import { times } from './support/scenes.mjs';

const play = (client, node, animation) => client.call('set', { node, behaviors: { animation } });

async function positionAfter(client, ticks, node = '/toy/hand') {
  await client.call('step', { ticks });
  return (await client.get(node)).position;
}

/** In "slide", the hand's x is the time, for 2 seconds. In "jump", the foot's y steps at 0.5. */
function toy() {
  const file = new Gltf({ nodes: [{ name: 'hand', translation: [7, 0, 0] }, { name: 'foot' }] });
  file.clip('slide', [
    {
      node: 0,
      path: 'translation',
      times: [0, 2],
      values: [
        [0, 0, 0],
        [2, 0, 0],
      ],
    },
  ]);
  file.clip('jump', [
    {
      node: 1,
      path: 'translation',
      interpolation: 'STEP',
      times: [0, 0.5, 1],
      values: [
        [0, 0, 0],
        [0, 1, 0],
        [0, 2, 0],
      ],
    },
  ]);
  return file;
}

function randomValues(random, file, path, count) {
  const make = () => (path === 'rotation' ? random.quaternion() : random.vector(1.5));
  const rows = times(count, make);
  const form = random.pick(['plain', 'sparse', 'only sparse', 'integers']);
  if (form === 'integers' && path === 'rotation') {
    const [Type, most] = random.pick([
      [Int16Array, 32767],
      [Uint16Array, 65535],
    ]);
    const stored = (part) => Math.round((Type === Int16Array ? part : Math.abs(part)) * most);
    return file.accessor(
      rows.map((row) => row.map(stored)),
      { Type, normalized: true },
    );
  }
  if (form === 'sparse')
    return file.accessor(rows, { sparse: file.sparse({ [count - 1]: make() }) });
  if (form !== 'only sparse') return file.accessor(rows);
  return file.accessor(rows, {
    bufferView: undefined,
    byteOffset: undefined,
    sparse: file.sparse({ ...rows }),
  });
}

async function assertPlaysAsThree(client, top, bytes) {
  const expected = await loadInThree(bytes);
  const mixer = new AnimationMixer(expected.scene);
  mixer.clipAction(expected.animations[0]).play();
  await play(client, top, {});
  for (const ticks of [1, 10, 23, 31, 47, 200]) {
    await client.call('step', { ticks });
    mixer.update(ticks / 60);
    await assertSameWorlds(client, top, expected, 1e-3);
  }
}

for (const seed of seeds(3)) {
  test(`a clip plays as in three.js, seed ${seed}`, async (t) => {
    const { client, load } = await startWithFiles(t);
    const random = new Random(seed);
    const file = new Gltf({ nodes: randomNodes(random, 20) });
    const tracks = times(20, (node) =>
      random.some(['translation', 'rotation', 'scale'], 0.8).map((path) => {
        const interpolation = random.pick([undefined, 'STEP', 'LINEAR', 'CUBICSPLINE']);
        const keys = times(2 + random.below(4), (i) => i * 0.4 + random.between(0, 0.3));
        const count = keys.length * (interpolation === 'CUBICSPLINE' ? 3 : 1);
        return {
          node,
          path,
          interpolation,
          times: keys,
          values: randomValues(random, file, path, count),
        };
      }),
    );
    file.clip('all', tracks.flat());
    await assertPlaysAsThree(client, await load('all.glb', file), file.glb());
  });
}

test('keys may be strided, or normalised bytes, or only one', async (t) => {
  const { client, load } = await startWithFiles(t, ['--tick-rate', '4']);
  const file = new Gltf({ nodes: times(3, (i) => ({ name: `n${i}` })) });
  const bytes = (Type, row) => file.accessor([row], { Type, normalized: true, gap: 4 });
  file.clip('', [
    {
      node: 0,
      path: 'translation',
      times: [0, 1],
      values: file.accessor(
        [
          [0, 0, 0],
          [4, 8, 12],
        ],
        { gap: 8 },
      ),
    },
    { node: 1, path: 'rotation', times: [9], values: bytes(Int8Array, [-128, 0, 0, 127]) },
    { node: 2, path: 'rotation', times: [0], values: bytes(Uint8Array, [0, 255, 0, 255]) },
  ]);
  await play(client, await load('k.glb', file), {});
  assert.deepEqual(await positionAfter(client, 1, '/k/n0'), [1, 2, 3]);
  assertClose((await client.get('/k/n1')).rotation, [-Math.SQRT1_2, 0, 0, Math.SQRT1_2]);
  assertClose((await client.get('/k/n2')).rotation, [0, Math.SQRT1_2, 0, Math.SQRT1_2]);
});

test('a turn is even between keys that nearly agree, whatever their signs', async (t) => {
  const { client, load } = await startWithFiles(t, ['--tick-rate', '4']);
  const aboutY = (angle, sign = 1) => [0, sign * Math.sin(angle / 2), 0, sign * Math.cos(angle / 2)];
  const cases = [2e-4, 1.5e-3, 0.05].flatMap((angle) => [[angle, 1], [angle, -1]]);
  const file = new Gltf({ nodes: times(cases.length, (i) => ({ name: `n${i}` })) });
  file.clip('', cases.map(([angle, sign], node) => (
    { node, path: 'rotation', times: [0, 1], values: file.accessor([aboutY(0), aboutY(angle, sign)]) }
  )));
  await play(client, await load('slow.glb', file), {});
  await client.call('step', { ticks: 2 });
  for (const [node, [angle]] of cases.entries())
    assertClose((await client.get(`/slow/n${node}`)).rotation, aboutY(angle / 2), 1e-6);
});

test('compressed keys play, and those that cannot be unpacked do not stop the load', async (t) => {
  const { client, load } = await startWithFiles(t);
  await MeshoptEncoder.ready;
  const packed = (spoil) => {
    const file = new Gltf({ nodes: [{ name: 'a' }], extensionsUsed: ['EXT_meshopt_compression'] });
    const rows = MeshoptEncoder.encodeFilterQuat(
      Float32Array.of(0, 0, 0, 1, 0, 0.6, 0, 0.8),
      2,
      8,
      16,
    );
    const bytes = Buffer.from(MeshoptEncoder.encodeGltfBuffer(rows, 2, 8, 'ATTRIBUTES'));
    bytes[0] += spoil;
    const bufferView = file.view(bytes);
    const EXT_meshopt_compression = {
      ...file.json.bufferViews[0],
      count: 2,
      byteStride: 8,
      mode: 'ATTRIBUTES',
      filter: 'QUATERNION',
    };
    file.json.bufferViews[0] = {
      buffer: 1,
      byteLength: 16,
      extensions: { EXT_meshopt_compression },
    };
    const values = file.add('accessors', {
      bufferView,
      componentType: 5122,
      normalized: true,
      type: 'VEC4',
      count: 2,
    });
    file.clip('turn', [{ node: 0, path: 'rotation', times: [0, 1.3], values }]);
    const fallback = {
      byteLength: 16,
      extensions: { EXT_meshopt_compression: { fallback: true } },
    };
    file.json.buffers = [{ byteLength: file.binary.length }, fallback];
    return file.glb();
  };
  await assertPlaysAsThree(client, await load('good.glb', packed(0)), packed(0));
  const node = await load('newer.glb', packed(9));
  await client.refused(
    { cmd: 'set', node, behaviors: { animation: {} } },
    'invalid_argument',
    /animations\[0\].*compression/,
  );
});

test('speed, looping and pausing', async (t) => {
  const { daemon, client, load } = await startWithFiles(t);
  const top = await load('toy.glb', toy());
  assert.deepEqual((await client.get(top)).props.clips, ['slide', 'jump']);
  await client.call('step', { ticks: 7 });
  await play(client, top, {});
  assertClose(await positionAfter(client, 150), [0.5, 0, 0]);
  await client.call('pause');
  assertClose(await positionAfter(client, 10), [0.5, 0, 0]);
  await client.call('resume');
  await play(client, top, { speed: -2 });
  assertClose(await positionAfter(client, 30), [1.5, 0, 0]);
  await play(client, top, { loop: false });
  assertClose(await positionAfter(client, 15), [1.75, 0, 0]);
  assertClose(await positionAfter(client, 300), [2, 0, 0]);
  const watcher = await daemon.subscribe();
  await watcher.sync();
  await client.call('step', { ticks: 3 });
  assert.deepEqual(await watcher.sync(), []);
  await play(client, top, { speed: 1e308 });
  assert.ok((await positionAfter(client, 200))[0] <= 2);
});

test('a looping clip that is told not to loop ends its round', async (t) => {
  const { client, load } = await startWithFiles(t);
  await play(client, await load('toy.glb', toy()), {});
  await client.call('step', { ticks: 150 });
  await play(client, '/toy', { loop: false });
  assertClose(await positionAfter(client, 30), [1, 0, 0]);
});

test('another clip starts from 0, and puts back what the last one moved', async (t) => {
  const { client, load } = await startWithFiles(t);
  await play(client, await load('toy.glb', toy()), { clip: 'slide' });
  await client.call('step', { ticks: 20 });
  await play(client, '/toy', { clip: 1 });
  assert.deepEqual(await positionAfter(client, 29, '/toy/foot'), [0, 0, 0]);
  assert.deepEqual(await positionAfter(client, 1, '/toy/foot'), [0, 1, 0]);
  assert.deepEqual((await client.get('/toy/hand')).position, [7, 0, 0]);
  await play(client, '/toy', null);
  assert.deepEqual(await positionAfter(client, 40, '/toy/foot'), [0, 1, 0]);
});

test('a sword follows the hand that holds it, and keeps its own pose', async (t) => {
  const { client, load } = await startWithFiles(t);
  const sword = await load(
    'sword.glb',
    new Gltf({ nodes: [{ name: 'blade', translation: [0, 3, 0] }] }),
  );
  const top = await load('toy.glb', toy());
  await client.call('reparent', { node: '/sword/blade', parent: '/toy/hand' });
  await client.call('reparent', { node: sword, parent: '/toy/hand' });
  await load('toy.glb', toy(), { parent: '/toy/foot', name: 'pet' });
  await play(client, top, {});
  await client.call('step', { ticks: 60 });
  assertClose((await client.get('/toy/hand/blade')).world.slice(12, 15), [1, 3, 0]);
  assert.deepEqual((await client.get('/toy/foot/pet/hand')).position, [7, 0, 0]);
  await client.call('remove', { node: '/toy/hand' });
  await client.call('step');
});

test('a duplicate plays on its own, and so does a saved scene in another server', async (t) => {
  const { client, load } = await startWithFiles(t);
  await play(client, await load('toy.glb', toy()), {});
  await client.call('step', { ticks: 30 });
  await client.call('duplicate', { node: '/toy', name: 'twin' });
  assertClose(await positionAfter(client, 30), [1, 0, 0]);
  assertClose((await client.get('/twin/hand')).position, [0.5, 0, 0]);
  const { document } = await client.call('export', { node: '/toy' });

  const manual = await startWithFiles(t);
  manual.write('toy.glb', toy());
  await manual.client.call('load', { document });
  assertClose(await positionAfter(manual.client, 15), [0.25, 0, 0]);

  const real = await startWithFiles(t, ['--clock', 'real']);
  await real.client.call('load', {
    document: { ...document, nodes: [{ ...document.nodes[0], name: 'lost' }] },
  });
  await real.daemon.printed(/node 2 cannot play its animation.*toy\.glb/, 'stderr');
  real.write('toy.glb', toy());
  await real.client.call('load', { document });
  while ((await real.client.get('/toy/hand')).position[0] === 1);
});

test('bad parameters, an unknown clip and a wrong node are refused', async (t) => {
  const { client, load } = await startWithFiles(t);
  await load('toy.glb', toy());
  for (const [node, animation, code, pattern] of [
    ['/toy', { clip: 'run' }, 'not_found', /"toy.glb" has no clip "run".*"slide", "jump"/],
    ['/toy', { clip: 2 }, 'not_found', /no clip 2/],
    ['/toy', { clip: -1 }, 'invalid_argument', /"clip"/],
    ['/toy', { speed: '2' }, 'invalid_argument', /"speed"/],
    ['/toy', { loop: 1 }, 'invalid_argument', /"loop"/],
    ['/toy', { lop: true }, 'invalid_argument', /"lop"/],
    ['/toy', { time: '1' }, 'invalid_argument', /"time"/],
    [await client.add({ parent: '/toy' }), {}, 'invalid_argument', /"load"/],
  ]) {
    await client.refused({ cmd: 'set', node, behaviors: { animation } }, code, pattern);
  }
  assert.deepEqual((await client.get('/toy')).behaviors, {});
});
