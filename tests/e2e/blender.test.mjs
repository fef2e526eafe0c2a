// A level goes from Blender through scened and back into Blender.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

import { physicsOf } from './support/bodies.mjs';
import { assertValid, startWithFiles } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { run } from './support/programs.mjs';
import { assertHas } from './support/scenes.mjs';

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
