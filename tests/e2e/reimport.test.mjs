// reimport: which objects it follows, and how it merges their fields.
import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { physicsOf } from './support/bodies.mjs';
import { Gltf } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { at, fileOf, groundAt, NOTHING, outline, snapshot, SOLID, startLevel } from './support/reimport.mjs';
import { assertHas, times } from './support/scenes.mjs';

test('fields and props merge one by one, as one step of undo that a dry run foresees', async (t) => {
  const { daemon, client, reimport, idOf } = await startLevel(t, [
    { name: 'crate', height: 1, extras: { hp: 1, loot: 1, team: 1, old: 1, same: 1 } },
    { name: 'floor', height: 0 },
    { name: 'rock', height: 2, ...at(5) },
  ]);
  const crate = await idOf('/level/crate');
  await client.call('set', { node: crate, name: 'box', groups: ['g'], props: { hp: 2, team: 2, same: 3, own: 1 } });
  await client.call('setTransform', { node: crate, position: [1, 0, 0], scale: 2 });
  await client.add({ parent: crate, name: 'lamp' });
  const watcher = await daemon.subscribe();
  const before = await snapshot(client);
  await watcher.sync();

  const next = [
    { name: 'arch', height: 3, children: [{ name: 'flag' }] },
    { name: 'crate', height: 1, ...at(7), rotation: [0, 1, 0, 0], extras: { hp: 3, loot: 3, team: 1, same: 3, new: 3 } },
    { name: 'floor', height: 0 },
  ];
  const expected = {
    ok: true,
    added: ['/level/arch', '/level/arch/flag'],
    removed: ['/level/rock'],
    changed: ['/level/box'],
    conflicts: [{ path: '/level/box', node: crate, reason: 'edited', fields: ['position', 'props.hp'] }],
  };
  assert.deepEqual(await reimport(next, { dryRun: true }), expected);
  assert.deepEqual(await snapshot(client), before);
  assert.deepEqual(await watcher.sync(), []);

  assert.deepEqual(await reimport(next, { label: 'From Blender' }), expected);
  assertHas(await client.get(crate), { name: 'box', groups: ['g'], position: [1, 0, 0], rotation: [0, 1, 0, 0], scale: [2, 2, 2] });
  assert.deepEqual((await client.get(crate)).props, {
    asset: 'level.glb', gltfNode: 2, mesh: 1, hp: 2, loot: 3, new: 3, own: 1, same: 3, team: 2,
  });
  assert.deepEqual((await client.tree({ node: '/level' })).map(({ name }) => name), ['level', 'arch', 'flag', 'box', 'lamp', 'floor']);
  const after = await snapshot(client);
  assert.deepEqual(await reimport(next), NOTHING);

  assertHas(await client.call('undo'), { label: 'From Blender' });
  assert.deepEqual(await snapshot(client), before);
  await client.call('redo');
  assert.deepEqual(await snapshot(client), after);
});

/** Each has the old objects, the new, and for each old path the new one of that node, or null. */
const MATCHES = {
  'renamed in place': [[{ name: 'a', height: 1, ...at(1) }, { name: 'b', height: 1, ...at(2) }], [{ name: 'y', height: 1, ...at(2) }, { name: 'x', height: 1, ...at(1) }], { a: 'x', b: 'y' }],
  'moved to another parent': [[{ name: 'a', children: [{ name: 'b' }] }], [{ name: 'b', ...at(1), children: [{ name: 'a' }] }], { a: 'b/a', 'a/b': 'b' }],
  'renamed and moved, with a mesh of its own': [[{ name: 'a', height: 1, meshName: 'statue' }, { name: 'p' }], [{ name: 'p', children: [{ name: 'x', height: 1, meshName: 'statue', ...at(4) }] }], { a: 'p/x' }],
  'a group renamed and moved': [[{ name: 'g', children: [{ name: 'a' }, { name: 'b' }] }], [{ name: 'h', ...at(3), children: [{ name: 'b' }, { name: 'a' }] }], { g: 'h', 'g/a': 'h/a' }],
  'a group that is dissolved': [[{ name: 'g', children: [{ name: 'a' }] }], [{ name: 'a' }], { g: null, 'g/a': 'a' }],
  'rigs with bones of one name, renamed and reordered': [
    [{ name: 'a', children: [{ name: 'hip', ...at(1) }] }, { name: 'b', children: [{ name: 'hip', ...at(2) }] }],
    [{ name: 'b', children: [{ name: 'hip', ...at(1) }] }, { name: 'x', children: [{ name: 'hip', ...at(1) }] }],
    { 'a/hip': 'x/hip', 'b/hip': 'b/hip' },
  ],
  'not one of two equal objects under a new name': [[{ name: 'a', height: 1 }, { name: 'b', height: 1 }], [{ name: 'x', height: 1 }], { a: null, b: null }],
  'not a like object in another place': [[{ name: 'a', height: 1, ...at(1) }], [{ name: 'x', height: 1, ...at(2) }], { a: null }],
  'not one bare empty for another': [[{ name: 'a' }], [{ name: 'x' }], { a: null }],
  'not the bones of one rig for those of another': [
    ['a', 'b'].map((name, x) => ({ name, ...at(x), children: [{ name: 'hip', ...at(1) }] })),
    ['c', 'b'].map((name, x) => ({ name, ...at(x || 9), children: [{ name: 'hip', ...at(1) }] })),
    { a: null, 'a/hip': null, 'b/hip': 'b/hip' },
  ],
};

test('it follows an object where that is sure, and nowhere else', async (t) => {
  const { client, save, idOf } = await startLevel(t, []);
  for (const [title, [last, next, fates]] of Object.entries(MATCHES)) {
    const { node } = await client.call('load', { file: save(last), name: 'case' });
    const ids = await Promise.all(Object.keys(fates).map((old) => idOf(`/case/${old}`)));
    save(next);
    assert.deepEqual((await client.call('reimport', { node })).conflicts, [], title);
    const paths = await Promise.all(ids.map((id) => client.request({ cmd: 'get', node: id })));
    assert.deepEqual(paths.map(({ path }) => path?.slice('/case/'.length) ?? null), Object.values(fates), title);
    await client.call('remove', { node });
  }
});

test('objects with one name, or none, are told apart by what they are', async (t) => {
  const posts = (name, places) => places.map((x) => ({ name, height: 1, ...at(x) }));
  const { client, top, reimport } = await startLevel(t, [...posts('post', [1, 2, 3]), ...posts(undefined, [4, 5])]);
  const [a, b, c, d, e] = (await client.get(top)).children;
  const reply = await reimport([...posts(undefined, [5, 4]), ...posts('post', [3, 9, 1])]);
  assert.deepEqual(reply, { ...NOTHING, changed: ['/level/post'] });
  assert.deepEqual((await client.get(top)).children, [e, d, c, b, a]);

  await client.call('set', { node: a, props: { own: 1 } });
  assertHas(await reimport([...posts(undefined, [5]), ...posts('post', [3, 20, 21])]), {
    added: ['/level/post', '/level/post'],
    removed: [`#${d}`, '/level/post'],
    conflicts: [{ path: '/level/post', node: a, reason: 'ambiguous' }],
  });
});

for (const seed of seeds(3))
  test(`an untouched level becomes what a new load is, and an edited one can be undone, seed ${seed}`, async (t) => {
    const random = new Random(seed);
    const invent = () => ({
      name: random.pick([undefined, 'twin', `n${random.below(30)}`, `n${random.below(30)}`]),
      height: random.pick([undefined, 1, 2]),
      ...random.pick([{}, at(random.below(3)), { matrix: [1, 0, 0, 0, random.below(2), 1, 0, 0, 0, 0, 2, 0, 0, 0, 0, 1] }]),
      extras: random.pick([undefined, { hp: random.below(2) }]),
    });
    let flat = times(16, invent);
    const nextEdition = () => {
      flat = [...random.some(flat, 0.85), ...times(3, invent)].map((each) =>
        random.chance(0.15) ? { ...invent(), name: each.name } : each);
      flat.splice(random.below(flat.length), 0, flat.pop());
      const [tops, all] = [[], flat.map((each) => ({ ...each }))];
      for (const [i, each] of all.entries())
        (i && random.chance(0.5) ? (all[random.below(i)].children ??= []) : tops).push(each);
      return tops;
    };
    const { client, top, reimport } = await startLevel(t, nextEdition());
    const { node: edited } = await client.call('duplicate', { node: top, name: 'edited' });
    for (let round = 0; round < rounds(25); round++) {
      assert.deepEqual((await reimport(nextEdition())).conflicts, []);
      const { node: fresh } = await client.call('load', { file: 'level.glb', name: 'fresh' });
      assert.deepEqual(await outline(client, top), await outline(client, fresh));
      await client.call('remove', { node: fresh });

      const ids = (await client.call('find', { under: edited })).nodes;
      const [marked, ...others] = times(4, () => random.pick(ids));
      for (const node of others)
        await client.request({ node, ...random.pick([
          { cmd: 'reparent', parent: random.pick(ids) },
          { cmd: 'reparent', index: 0 },
          { cmd: 'translate', by: [1, 0] },
          { cmd: 'add', node: undefined, parent: node },
          { cmd: random.pick(['remove', 'duplicate']) },
        ]) });
      const { ok: isMarked } = await client.request({ cmd: 'set', node: marked, props: { hp: 9 } });
      const before = await snapshot(client);
      const foreseen = await client.call('reimport', { node: edited, dryRun: true });
      assert.deepEqual(await client.call('reimport', { node: edited }), foreseen);
      const after = await snapshot(client);
      if (isMarked) assert.equal((await client.get(marked)).props.hp, 9);
      await client.call('undo');
      assert.deepEqual(await snapshot(client), before);
      await client.call('redo');
      assert.deepEqual(await snapshot(client), after);
    }
  });

test('what the file drops stays if it was worked on, and collides as it did', async (t) => {
  const first = [
    { name: 'floor', height: 0 },
    { name: 'table', ...at(10), children: [{ name: 'top', height: 1 }] },
    { name: 'props', children: [{ name: 'crate', height: 2, ...at(20) }, { name: 'barrel', height: 3, ...at(30) }] },
  ];
  const { client, top, reimport, idOf } = await startLevel(t, first);
  await client.call('set', { node: top, behaviors: SOLID });
  await client.add({ parent: '/level/table', name: 'vase' });
  await client.call('set', { node: '/level/props/crate', props: { loot: 1 } });
  const ground = () => Promise.all([0, 10, 20, 30].map((x) => groundAt(client, x)));
  assert.deepEqual(await ground(), [0, 1, 2, 3]);

  const stays = async (path) => ({ path, node: await idOf(path), reason: 'removedInFile' });
  assert.deepEqual(await reimport([{ name: 'floor', height: -5 }]), {
    ...NOTHING,
    removed: ['/level/props/barrel'],
    changed: ['/level/floor'],
    conflicts: await Promise.all(['/level/table', '/level/props', '/level/props/crate'].map(stays)),
  });
  assert.deepEqual(await ground(), [-5, 1, 2, undefined]);
  assert.deepEqual(await reimport([{ name: 'floor', height: -6 }]), { ...NOTHING, changed: ['/level/floor'] });
  assert.deepEqual(await ground(), [-6, 1, 2, undefined]);

  assert.deepEqual((await reimport(first)).added, ['/level/props/barrel']);
  assert.deepEqual(await ground(), [0, 1, 2, 3]);
  await client.call('undo');
  assert.deepEqual(await ground(), [-6, 1, 2, undefined]);
});

test('nodes that were deleted, moved or copied here stay so', async (t) => {
  const level = (y, inside = []) => [
    { name: 'gone', ...at(0, y), children: inside },
    { name: 'shelf' },
    ...['moved', 'out', 'copied'].map((name, i) => ({ name, height: i + 10 * y, ...at(10 * i) })),
    { name: 'quiet' },
  ];
  const { client, reimport, idOf } = await startLevel(t, level(0));
  for (const node of ['/level/gone', '/level/quiet']) await client.call('remove', { node });
  await client.call('reparent', { node: '/level/moved', parent: '/level/shelf' });
  await client.call('reparent', { node: '/level/out', parent: null });
  const original = await idOf('/level/copied');
  const { node: copy } = await client.call('duplicate', { node: original });
  await client.call('reparent', { node: copy, index: 0 });
  await client.call('translate', { node: copy, by: [10, 0] });
  for (const node of ['/level', '/out']) await client.call('set', { node, behaviors: SOLID });

  assert.deepEqual(await reimport(level(1, [{ name: 'inner' }])), {
    ...NOTHING,
    changed: ['/level/shelf/moved', '/out', '/level/copied'],
    conflicts: ['/level/gone', '/level/gone/inner'].map((path) => ({ path, reason: 'removedHere' })),
  });
  assert.deepEqual(await Promise.all([0, 10, 20, 30].map((x) => groundAt(client, x))), [10, 11, 12, 2]);
  assert.equal((await client.get('/level')).children[0], copy);
});

test("a node that left one of two loads of a file is taken for neither's", async (t) => {
  const { client, reimport } = await startLevel(t, [{ name: 'a' }]);
  await client.call('duplicate', { node: '/level', name: 'other' });
  await client.call('reparent', { node: '/other/a', parent: null });
  await client.call('remove', { node: '/level/a' });
  await reimport([{ name: 'a', ...at(1) }]);
  assert.deepEqual((await client.get('/a')).position, [0, 0, 0]);
});

test('a move in the file gives way to one made here, and keeps an edited place', async (t) => {
  const { client, reimport, idOf } = await startLevel(t, ['p', 'q', 'both', 'placed', 'loop', 'in'].map((name) => ({ name })));
  const [both, placed, loop] = await Promise.all(['both', 'placed', 'loop'].map((name) => idOf(`/level/${name}`)));
  await client.call('reparent', { node: both, parent: '/level/q' });
  await client.call('reparent', { node: '/level/in', parent: loop });
  await client.call('setTransform', { node: placed, position: [1, 2, 3] });
  const { conflicts } = await reimport([
    { name: 'p', ...at(50), children: ['both', 'placed'].map((name) => ({ name, ...at(-50) })) },
    { name: 'q' },
    { name: 'in', children: [{ name: 'loop' }] },
  ]);
  assert.deepEqual(conflicts.map(({ path, fields }) => [path, fields]), [
    ['/level/q/both', ['parent', 'position']],
    ['/level/p/placed', ['position']],
    ['/level/loop', ['parent']],
  ]);
  assertClose(await physicsOf(client).at(placed), [1, 2, 3]);
  assertClose(await physicsOf(client).at(both), [0, 0, 0]);
});

test('a mesh that was chosen here stays, and its node goes on following the file', async (t) => {
  const level = (y, more = []) => [...more, { name: 'a', height: 1 + y, ...at(0, y) }, { name: 'b', height: 5, ...at(10) }, { name: 'c', height: 7, ...at(20, y) }];
  const { client, save, reimport } = await startLevel(t, level(0));
  save([{ height: 40 }], 'other.glb');
  await client.call('set', { node: '/level/a', props: { mesh: 1 } });
  await client.call('set', { node: '/level/c', props: { asset: 'other.glb', mesh: 0 } });
  await client.call('set', { node: '/level', behaviors: SOLID });
  for (const y of [1, 2]) {
    const { conflicts } = await reimport(level(y, times(y, (i) => ({ name: `new${i}`, height: 20 + i, ...at(90) }))));
    assertHas(conflicts[0], { path: '/level/a', fields: ['bounds', 'props.mesh'] });
    assert.deepEqual([await groundAt(client, 0), await groundAt(client, 20)], [5 + y, 40 + y]);
  }
});

test('it can go to another file, and follows the scene that was loaded', async (t) => {
  const withScenes = (names, x) => {
    const file = fileOf(names.map((name) => ({ name, ...at(x) })));
    file.json.scenes = names.map((name, node) => ({ name, nodes: [node] }));
    return file;
  };
  const { client, reimport, save } = await startLevel(t, withScenes(['day', 'night'], 0));
  const { node } = await client.call('load', { file: 'level.glb', name: 'dark', gltfScene: 1 });
  assert.deepEqual(await reimport(withScenes(['night', 'dusk', 'day'], 1), { file: 'v2.glb' }), { ...NOTHING, changed: ['/level/day'] });
  assert.deepEqual((await client.get('/level')).props, { asset: 'v2.glb', gltfScene: 2 });

  await client.call('set', { node, props: { gltfScene: null } });
  await client.refused({ cmd: 'reimport', node, file: 'v2.glb' }, 'conflict', /"gltfScene"/);
  await client.call('undo');
  save(withScenes(['dusk', 'day', 'night'], 2));
  assert.deepEqual((await client.call('reimport', { node })).changed, ['/dark/night']);
});

test('a broken file, a lock or a limit changes nothing', async (t) => {
  const first = [{ name: 'a', height: 1 }, { name: 'b', children: times(5, (i) => ({ name: `b${i}` })) }];
  const { daemon, client, folder, top, save, reimport } = await startLevel(t, first, ['--max-nodes', 12, '--max-depth', 4]);
  await client.call('set', { node: top, behaviors: SOLID });
  const before = await snapshot(client);
  const refused = async (next, code, pattern, fields) => {
    if (next) save(next, fields?.file);
    await client.refused({ cmd: 'reimport', node: top, ...fields }, code, pattern);
    assert.deepEqual(await snapshot(client), before);
    assert.equal(await groundAt(client, 0), 1);
  };
  const good = [{ name: 'a', height: 2 }];
  await refused(fileOf(good).glb().subarray(0, 60), 'invalid_argument', /"level.glb"/);
  await refused(Buffer.alloc(0), 'invalid_argument', /"level.glb"/);
  await refused(fileOf(good).document('lost.bin'), 'not_found', /lost.bin/, { file: 'parts.gltf' });
  const spoilt = fileOf(good);
  spoilt.json.meshes[0].primitives[0].extensions = { KHR_draco_mesh_compression: { bufferView: 0, attributes: { POSITION: 0 } } };
  delete spoilt.json.accessors[0].bufferView;
  await refused(spoilt, 'invalid_argument', /cannot be decoded/);
  await refused({ format: 'scened' }, 'invalid_argument', /not glTF/, { file: 'a.scene.json' });
  await refused(null, 'forbidden', /./, { file: '../level.glb' });
  rmSync(path.join(folder, 'level.glb'));
  await refused(null, 'not_found', /level.glb/);
  await refused(null, 'invalid_argument', /"load"/, { node: '/level/a' });

  const many = (count) => [...good, ...times(count, (i) => ({ name: `n${i}`, ...at(i + 1) }))];
  await refused(many(10), 'limit', /--max-nodes/);
  await refused(many(10), 'limit', /--max-nodes/, { dryRun: true });
  await refused([times(3, (i) => i).reduce((inner, i) => ({ name: `d${i}`, children: [inner] }), good[0])], 'limit', /--max-depth/);
  const other = await daemon.connect();
  await other.call('lock', { node: '/level/b/b3' });
  await refused(good, 'conflict', /locked/);
  assert.equal((await reimport(good, { dryRun: true })).removed.length, 6);
  await other.call('unlock', { node: '/level/b/b3' });
  assert.equal((await reimport(many(9))).added.length, 9);
});

test('a reimport that removes much has an automatic version before it', async (t) => {
  const { client, reimport } = await startLevel(t, times(200, (i) => ({ name: `n${i}` })));
  const before = await snapshot(client);
  assert.equal((await reimport([{ name: 'n0' }])).removed.length, 199);
  const [{ version }] = (await client.call('versions')).versions;
  await client.call('restoreVersion', { version });
  assert.deepEqual(await snapshot(client), before);
  assert.equal((await client.call('reimport', { node: '/level' })).removed.length, 199);
});

test('a file may be as deep as --max-depth allows', async (t) => {
  const chain = (count) => new Gltf({ nodes: times(count, (i) => ({ children: i ? [i - 1] : undefined })) });
  const { client, reimport } = await startLevel(t, chain(1), ['--max-depth', 60000]);
  assert.equal((await reimport(chain(50000))).added.length, 50000 - 1);
  assert.equal((await client.call('status')).nodes, 50002);
});
