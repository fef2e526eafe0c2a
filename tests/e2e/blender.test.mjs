// A level goes from Blender through scened and back into Blender, or is exported again meanwhile.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync, renameSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

import { physicsOf } from './support/bodies.mjs';
import { assertValid, makeFolder, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { groundAt, snapshot, SOLID } from './support/reimport.mjs';
import { assertHas, times } from './support/scenes.mjs';
import { folderFrom, newFolder, startStored } from './support/storage.mjs';

const SCRIPT = fileURLToPath(new URL('support/blender_level.py', import.meta.url));

function blender(...args) {
  const flags = ['--background', '--factory-startup', '--python-exit-code', '1'];
  // Blender takes the first Python on the path for its own, and only the system's has its numpy.
  const env = { ...process.env, PATH: `/usr/bin:${process.env.PATH}` };
  return promisify(execFile)('blender', [...flags, '--python', SCRIPT, '--', ...args], { env });
}

/** What Blender makes of a file, with its numbers rounded. */
async function describe(file) {
  await blender('describe', file, `${file}.json`);
  return JSON.parse(readFileSync(`${file}.json`, 'utf8'), (_, value) =>
    typeof value === 'number' ? Math.round(value * 1000) / 1000 + 0 : value,
  );
}

test('a level keeps its rig, actions, lights and custom properties', async (t) => {
  const { daemon, client, folder } = await startWithFiles(t);
  const [before, after] = ['level.glb', 'back.glb'].map((name) => path.join(folder, name));
  await blender('make', before);
  const { node, warnings } = await client.call('load', { file: 'level.glb' });
  assert.equal(warnings, undefined);
  const saved = await run('scenectl', ['--server', daemon.address, 'save', after]);
  assertHas(saved, { code: 0, stderr: '' });
  await assertValid(readFileSync(after));

  const [direct, { objects, actions }] = await Promise.all([before, after].map(describe));
  // The only additions are the node that holds the file, and where each mesh came from.
  assert.equal(objects.level.type, 'EMPTY');
  delete objects.level;
  for (const name of ['Floor', 'Body']) delete objects[name].properties.scened;
  assert.deepEqual({ objects, actions }, direct);

  assertHas(objects.Rig, { bones: { Hip: null, Arm: 'Hip' }, properties: { hp: 100 } });
  assert.deepEqual(objects.Body.groups, ['Hip', 'Arm']);
  assert.deepEqual([...actions.Walk].sort(), [[5, 0, 0], [5, 0, 2], [6, 0, 0], [6, 0, 2]]);
  assert.deepEqual([...actions.Wave].sort(), [[2, -0.96, 1.28], [2, 0, 0], [3, -0.96, 1.28], [3, 0, 0]]);
  assert.deepEqual(objects.Spawn.properties, { asset: 'chair_01', mesh: 0, loot: { gold: 7, tags: [1, 2] } });
  assertHas(objects.Floor, {
    properties: { color: 'mossy', friction: 0.5 },
    data: { surface: 'grass' },
    materials: { 'Floor paint': { sound: 'soft' } },
  });
  for (const kind of ['POINT', 'SPOT', 'SUN']) {
    const { light, data, properties } = objects[kind];
    assert.deepEqual([light.slice(0, 2), light.slice(3)], [[`${kind} data`, kind], [1, 0.5, 0.25]]);
    assert.deepEqual([data, properties], [{ flicker: 0.25 }, { kind: 'torch', range: 12 }]);
  }

  // In between, it works as a level.
  const body = { kind: 'static', shape: { mesh: true } };
  await client.call('set', { node, behaviors: { body, animation: { clip: 'Walk', loop: false } } });
  assertClose((await physicsOf(client).cast([-5, 9, 1], [-5, -9, 1])).point, [-5, -1, 1]);
  await client.call('step', { ticks: 60 });
  assertClose((await client.get('/level/Rig/Hip')).world.slice(12, 15), [5, 0, 0]);
});

test("a reimport keeps the artist's work and two editors', through a restart and a backup", async (t) => {
  const { folder } = makeFolder(t);
  const [level, reworked] = ['level.glb', 'reworked.glb'].map((name) => path.join(folder, name));
  await blender('rework', level, reworked);
  const data = newFolder();
  const { daemon, client: ann } = await startStored(t, data, ['--assets', folder]);
  const bob = await daemon.connect();
  for (const client of [ann, bob]) await client.call('hello', { history: true });
  const { node } = await ann.call('load', { file: 'level.glb' });
  const { node: door } = await ann.get('/level/Door');
  await ann.call('set', { node, behaviors: SOLID });
  await ann.call('translate', { node: '/level/Crate', by: [0, 0.5, 0] });
  await ann.call('set', { node: '/level/Statue', props: { quest: 'find me' } });
  await bob.call('set', { node: door, props: { locked: true } });
  await bob.add({ parent: '/level/Pillar', name: 'Torch', position: [0, 5, 0] });
  await bob.call('set', { node: '/level/Rig', behaviors: { animation: { clip: 'Walk', time: 0.5, speed: 0 } } });

  renameSync(reworked, level);
  const { added, removed, changed, conflicts } = await bob.call('reimport', { node });
  assert.deepEqual(added.sort(), ['/level/Arch', '/level/Temple']);
  assert.deepEqual(removed, ['/level/Rubble']);
  assert.deepEqual(changed.sort(), ['', '/Crate', '/Gate', '/Ledge', '/Temple/Pillar', '/Wall'].map((rest) => `/level${rest}`));
  assert.deepEqual(conflicts.map(({ path, reason }) => [path, reason]), [['/level/Statue', 'removedInFile']]);
  const merged = await snapshot(ann);

  async function assertBothSides(client) {
    assert.deepEqual(await snapshot(client), merged);
    const heights = await Promise.all(times(8, (i) => groundAt(client, 10 + 10 * i)));
    assert.deepEqual(heights, [1.5, 2, 13, 24, undefined, 6, 37, 8]);
    assertHas(await client.get(door), { name: 'Gate' });
    assertHas((await client.get(door)).props, { locked: true, hp: 1 });
    assertHas((await client.get('/level/Crate')).props, { hp: 5 });
    assertHas((await client.get('/level/Statue')).props, { quest: 'find me' });
    assertClose(await physicsOf(client).at('/level/Temple/Pillar/Torch'), [40, 25, 0]);
    const { clips, clip, time } = await client.call('clips', { node: '/level/Rig' });
    assert.deepEqual([clips.length, clips[clip].name, time], [3, 'Walk', 0.5]);
    assertClose(await physicsOf(client).at('/level/Rig/Hip'), [3.5, 0, 0], 1e-3);
    const { document } = await client.call('export', { format: 'gltf' });
    await assertValid(document);
    assert.equal(document.meshes.length, 8);
  }
  await assertBothSides(ann);
  const { file } = await ann.call('backup');
  const restored = folderFrom(path.join(data, file));
  await daemon.crash();
  await assertBothSides((await startStored(t, data, ['--assets', folder])).client);
  await assertBothSides((await startStored(t, restored)).client);
});
