// find by pattern, props, behavior and region, and paths that start from a node.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { startScene } from './support/daemon.mjs';
import { Random, seeds } from './support/random.mjs';
import { addNamed, times } from './support/scenes.mjs';
import { runLua } from './support/scripts.mjs';

const find = async (client, query) => (await client.call('find', query)).nodes;

async function namesFound(client, query) {
  const { details } = await client.call('find', { ...query, fields: ['name'] });
  return details.map(({ name }) => name);
}

test('match takes the whole name, with * and ?, in any case', async (t) => {
  const { client } = await startScene(t);
  const names = ['Lamp', 'lamp.001', 'Clamp', 'ÉCLAIR', 'ΟΔΟΣ', '😀x', 'a*b', '[a]', ''];
  for (const name of names) await client.add({ name });
  const expected = {
    LAMP: ['Lamp'],
    'lamp*': ['Lamp', 'lamp.001'],
    '*lamp': ['Lamp', 'Clamp'],
    '?lamp': ['Clamp'],
    'lamp.00?': ['lamp.001'],
    'é*': ['ÉCLAIR'],
    οδος: ['ΟΔΟΣ'],
    '??': ['😀x'],
    'a?b': ['a*b'],
    '[a]': ['[a]'],
    '**': names,
    '': [''],
    lam: [],
  };
  for (const [match, found] of Object.entries(expected))
    assert.deepEqual(await namesFound(client, { match }), found, match);
  await client.refused({ cmd: 'find', match: 'é'.repeat(256) }, 'limit', /256 characters/);
});

for (const seed of seeds(1))
  test(`match agrees with a regular expression, seed ${seed}`, async (t) => {
    const { client } = await startScene(t);
    const random = new Random(seed);
    const word = (length) => times(length, () => random.pick(['a', 'B', 'é'])).join('');
    const names = [...times(60, (i) => word(i % 6)), ...times(20, (i) => word(60 + 10 * i))];
    for (const name of names) await client.add({ name });
    for (const name of names) {
      const letters = [...name.toUpperCase()].map((each) => random.pick([each, each, '?']));
      for (let stars = 0; stars < 2; stars++)
        letters.splice(random.pick([0, 1, 63, 64, 128]), random.pick([0, 1, 3]), '*');
      const match = letters.join('');
      const regular = new RegExp(`^${match.replaceAll('?', '.').replaceAll('*', '.*')}$`, 'iu');
      const expected = names.filter((each) => regular.test(each));
      assert.deepEqual(await namesFound(client, { match }), expected, match);
    }
  });

test('a pattern that backtracking would never finish is answered', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ name: 'a'.repeat(1024) });
  assert.deepEqual(await find(client, { match: `${'*a'.repeat(127)}b` }), []);
  assert.deepEqual(await find(client, { match: `${'*a'.repeat(127)}*` }), [node]);
});

test('props, behavior and within narrow a search', async (t) => {
  const { client } = await startScene(t);
  const { room, near, far, plain } = await addNamed(client, {
    room: { position: [100, 0, 0], scale: 2 },
    near: { parent: 'room', position: [1, 0, 0], props: { hp: 3, loot: { b: [1, { y: 1, x: 2 }], a: 1 } } },
    far: { parent: 'room', position: [0, 5, 0], props: { hp: '3' }, behaviors: { spin: {} } },
    plain: {},
  });
  const cases = [
    [{ props: { hp: 3 } }, [near]],
    [{ props: { hp: '3' } }, [far]],
    [{ props: { hp: null } }, [room, plain]],
    [{ props: { loot: { a: 1, b: [1, { x: 2, y: 1 }] }, hp: 3 } }, [near]],
    [{ props: { loot: { a: 1, b: [1, { x: 1, y: 2 }] } } }, []],
    [{ props: { loot: { a: 1 } } }, []],
    [{ props: {} }, [room, near, far, plain]],
    [{ behavior: 'spin' }, [far]],
    [{ behavior: 'unheard of' }, []],
    [{ within: { position: [100, 0], radius: 2 } }, [room, near]],
    [{ within: { position: [100, 0], radius: 2 }, under: room }, [near]],
    [{ within: { box: [0, 0, 0, 100, 10, 0] } }, [room, far, plain]],
    [{ within: { box: [0, 0, 0, 100, 10, 0] }, behavior: 'spin', match: 'F*' }, [far]],
  ];
  for (const [query, nodes] of cases)
    assert.deepEqual(await find(client, query), nodes, JSON.stringify(query));

  const fields = ['name', 'props', 'world'];
  const { nodes, details } = await client.call('find', { fields });
  assert.deepEqual(nodes, [room, near, far, plain]);
  assert.deepEqual(details, (await client.tree({ fields })).slice(1));
  assert.deepEqual(await client.call('find', { fields: [], first: true }), {
    ok: true,
    nodes: [room],
    details: [{ node: room }],
  });
});

test('a search that makes no sense is refused', async (t) => {
  const { client } = await startScene(t);
  const refused = (query, pattern, code = 'invalid_argument') =>
    client.refused({ cmd: 'find', ...query }, code, pattern);
  const box = [0, 0, 0, 1, 1, 1];
  for (const within of [{}, { radius: 1 }, { position: [0, 0] }, { box, radius: 1 }])
    await refused({ within }, /"within": give either/);
  await refused({ within: { position: [0, 0], radius: -1 } }, /negative/);
  await refused({ within: { box: [1, 0, 0, 0, 0, 0] } }, /minimum/);
  await refused({ within: { bx: box } }, /"box"/);
  await refused({ fields: ['nam'] }, /"name"/);
  await refused({ props: Object.fromEntries(times(257, (i) => [`k${i}`, 1])) }, /256 keys/, 'limit');
});

test('searches and paths show nothing outside an audience', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const viewer = await logIn(daemon, 'viewer-token');
  const same = { name: 'key', props: { a: 1 }, behaviors: { spin: {} } };
  const open = await admin.add(same);
  const shown = await admin.add({ ...same, parent: open });
  const hidden = await admin.add({ ...same, parent: open, audience: [] });
  await admin.add({ ...same, parent: hidden });
  const within = { position: [0, 0], radius: 1 };
  for (const query of [{ match: 'k*' }, { props: { a: 1 } }, { behavior: 'spin' }, { within }])
    assert.deepEqual((await viewer.call('find', { ...query, fields: ['children'] })).details, [
      { node: open, children: [shown] },
      { node: shown, children: [] },
    ]);
  await viewer.refused({ cmd: 'find', fields: ['errors'] }, 'forbidden');
  await admin.refused({ cmd: 'get', node: `#${open}/key` }, 'ambiguous');
  assert.equal((await viewer.get(`#${open}/key`)).node, shown);
  const ask = () => viewer.request({ cmd: 'get', node: `#${hidden}/key` });
  const whileHidden = await ask();
  await admin.call('remove', { node: hidden });
  assert.deepEqual(whileHidden, await ask());
});

test('a long search lets others edit, and meets each node that stays exactly once', async (t) => {
  const { daemon, client } = await startScene(t);
  const other = await daemon.connect();
  const name = 'n'.repeat(1000);
  const first = await client.add({ children: times(2000, () => ({ name })) });
  let last;
  for (let i = 0; i < 15; i++) last = (await client.call('duplicate', { node: first })).node;
  const all = await find(client, { name });

  const started = client.call('status');
  let isDone = false;
  const search = find(client, { match: '*n' }).finally(() => (isDone = true));
  await started;
  await other.call('reparent', { node: first, parent: last });
  await other.call('remove', { node: all.at(-1) });
  assert.ok(!isDone);
  assert.deepEqual(await search, all.slice(0, -1));
});

test('a path can start from an id, or from a name in a batch', async (t) => {
  const { client } = await startScene(t);
  const { robot, hand, hash, dollar } = await addNamed(client, {
    robot: {},
    arm: { parent: 'robot' },
    hand: { parent: 'arm' },
    hash: { name: '#2' },
    dollar: { parent: 'hash', name: '$copy' },
  });
  const idOf = async (path) => (await client.get(path)).node;
  assert.equal(await idOf(`#${robot}/arm/hand`), hand);
  assert.equal(await idOf(`#${robot}`), robot);
  assert.equal(await idOf('#1/robot'), robot);
  assert.equal(await idOf('/#2'), hash);
  assert.equal(await idOf(`#${hash}/$copy`), dollar);
  for (const node of ['#', '#/arm', '#2x', '#-2', '# 2', 'arm'])
    await client.refused({ cmd: 'get', node }, 'invalid_argument', /path/);
  for (const node of ['#0', '#999/arm', `#${'9'.repeat(40)}`, `#${robot}/leg`, `#${robot}/`])
    await client.refused({ cmd: 'get', node }, 'not_found');

  const { results } = await client.call('batch', {
    commands: [
      { cmd: 'duplicate', node: robot, name: 'twin', as: 'copy' },
      { cmd: 'get', node: '$copy/arm/hand', fields: ['path'] },
      { cmd: 'add', name: 'odd', as: 'copy/arm' },
      { cmd: 'get', node: '$copy/arm', fields: ['path'] },
      { cmd: 'get', node: '/#2/$copy', fields: ['path'] },
    ],
  });
  assert.deepEqual(results.map(({ path }) => path).filter(Boolean), ['/twin/arm/hand', '/odd', '/#2/$copy']);
  await client.refused({ cmd: 'batch', commands: [{ cmd: 'get', node: '$a/b' }] }, 'not_found', /"\$a" was not/);

  await client.call('detach', { node: robot });
  assert.equal(await idOf(`#${robot}/arm/hand`), hand);
});

test('scripts search and follow paths in the same way', async (t) => {
  await runLua(
    t,
    `local arm = node:add{name = "Arm", position = {5, 0, 0}, props = {hp = 3, bag = {a = 1, b = 2}}}
     local hand = arm:add{name = "hand", position = {5, 0, 0}}
     assert(scene.get("#" .. node.id .. "/Arm/hand") == hand and scene.get("#999/Arm") == nil)
     assert(scene.findFirst{match = "a?M", props = {bag = {b = 2, a = 1}, mp = json.null}} == arm)
     assert(scene.findFirst{behavior = "probe"} == node and #node:find{props = {hp = 4}} == 0)
     assert(node:findFirst{within = {position = vec3(10, 0, 0), radius = 1}} == hand)
     assert(#node:find{within = {box = {0, 0, 0, 9, 0, 0}}} == 1)
     fails("either a position and a radius", scene.find, {within = {radius = 1}})
     fails("must be an object", scene.find, {props = 3})
     fails("UTF-8", scene.find, {match = "\\xff"})`,
  );
});
