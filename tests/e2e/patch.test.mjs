// Changes deep inside props and parameters: the field `patch`, and the dotted words of scenectl.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { times } from './support/scenes.mjs';

const LOOT = { gold: 1, items: ['axe', { gem: 2 }], note: null };

async function start(t) {
  const { daemon, client } = await startScene(t);
  const behaviors = { spin: { axis: 'x', speed: 1 } };
  const node = await client.add({ name: 'a', props: { hp: 3, loot: LOOT }, behaviors });
  const set = (...words) => run('scenectl', ['--server', daemon.address, 'set', '/a', ...words]);
  return { client, node, set };
}

for (const [words, props, behaviors] of [
  [['props.loot.gold=7'], { loot: { ...LOOT, gold: 7 } }],
  [['props.loot.gold=null'], { loot: { items: LOOT.items, note: null } }],
  [['props.loot.items.0=bow', 'props.loot.items.1.cut=true'], { loot: { ...LOOT, items: ['bow', { gem: 2, cut: true }] } }],
  [['props.loot.items.1={"a":1}'], { loot: { ...LOOT, items: ['axe', { a: 1 }] } }],
  [['props.loot.note.by=me', 'props.hp=4', 'props.new.a.b=1'], { hp: 4, loot: { ...LOOT, note: { by: 'me' } }, new: { a: { b: 1 } } }],
  [['props.loot={"a":1}', 'props.loot.b=2'], { loot: { a: 1, b: 2 } }],
  [['props.none.a=null', 'behaviors.move.velocity=null'], {}],
  [['behaviors.spin.speed=2'], {}, { spin: { axis: 'x', speed: 2 } }],
  [['behaviors.move.velocity=1,0,0'], {}, { move: { velocity: [1, 0, 0] } }],
]) {
  test(`scenectl set ${words.join(' ')} changes only what it names`, async (t) => {
    const { client, node, set } = await start(t);
    const before = await client.get(node);
    const { code, stderr } = await set(...words);
    assert.equal(code, 0, stderr);
    const after = await client.get(node);
    assert.deepEqual(after.props, { ...before.props, ...props });
    assert.deepEqual(after.behaviors, { ...before.behaviors, ...behaviors });
  });
}

test('a word that cannot be followed changes nothing, nor do the words beside it', async (t) => {
  const { client, node, set } = await start(t);
  const before = await client.get(node);
  for (const [word, pattern] of [
    ['props.hp.max=9', /a number where an object with the key "max"/],
    ['props.loot.items.2=x', /list of 2 items/],
    ['props.loot.items.gem=x', /not an index/],
    ['behaviors.spin.speed=fast', /speed/],
    ['props.loot.gold=8', /already has a value/],
    ['props.loot=1', /already has a value/],
  ]) {
    const { code, stderr } = await set('name=b', 'props.loot.gold=7', word);
    assert.notEqual(code, 0, word);
    assert.match(stderr, pattern);
  }
  assert.deepEqual(await client.get(node), before);
});

test('writers of different keys at once lose nothing', async (t) => {
  const { client, node, set } = await start(t);
  await Promise.all(times(12, (i) => set(`props.loot.k${i}=${i}`)));
  assert.deepEqual((await client.get(node)).props.loot, { ...LOOT, ...Object.fromEntries(times(12, (i) => [`k${i}`, i])) });
});

test('a patch is checked, and is one step of undo', async (t) => {
  const { client, node } = await start(t);
  await client.call('hello', { history: true });
  const entry = { path: ['props', 'loot', 'a.b'], value: 1 };
  for (const bad of [7, { path: [], value: 1 }, { path: ['props'], value: 1 }, { path: ['name', 'a'], value: 1 }, { path: entry.path }])
    await client.refused({ cmd: 'set', node, patch: [entry, bad] }, 'invalid_argument', /patch\[1\]/);
  await client.refused({ cmd: 'set', node, patch: times(257, () => entry) }, 'limit', /256/);
  await client.refused({ cmd: 'set', node, patch: [{ path: ['props', ...times(256, String)], value: 1 }] }, 'limit', /256/);
  await client.call('set', { node, patch: [entry] });
  assert.deepEqual((await client.get(node)).props.loot, { ...LOOT, 'a.b': 1 });
  await client.call('undo');
  assert.deepEqual((await client.get(node)).props.loot, LOOT);
});
