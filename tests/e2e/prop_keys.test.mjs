// With `propKeys`, an edit of props costs only the keys that it changes.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { startScene } from './support/daemon.mjs';
import { connectEditor } from './support/history.mjs';
import { times } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';
import { open } from './support/web_client.mjs';

const LARGE = Object.fromEntries(times(900, (i) => [`key${i}`, 'x'.repeat(985)]));

const changesOf = async (subscriber) => (await assertInSync(subscriber)).flatMap(({ changed = [] }) => changed);

for (const encoding of ['json', 'binary', 'packed']) {
  test(`one key of 900 kB of props takes a small ${encoding} frame`, async (t) => {
    const { daemon, client } = await startScene(t);
    const node = await client.add({ props: LARGE });
    const [keyed, plain] = [await daemon.subscribe({ encoding, propKeys: true }), await daemon.subscribe({ encoding })];
    await Promise.all([keyed.sync(), plain.sync()]);
    const before = keyed.bytesReceived;
    await client.call('set', { node, props: { hp: 3, key7: null } });
    await client.call('step');
    assert.deepEqual((await keyed.sync())[0].changed, [{ node, propKeys: { hp: 3, key7: null } }]);
    assert.ok(keyed.bytesReceived - before < 200, `${keyed.bytesReceived - before} bytes came`);
    assert.equal(Object.keys((await changesOf(plain))[0].props).length, 900);
  });
}

test('the keys of a frame are those of all edits since the last, undone ones too', async (t) => {
  const { daemon, client } = await startScene(t);
  const editor = await connectEditor(daemon);
  const node = await client.add({ props: { kept: 0, a: 1, b: { deep: 1 } } });
  const subscriber = await daemon.subscribe({ propKeys: true, rate: 0.001 });
  await subscriber.sync();
  for (const props of [{ a: 2 }, { b: { other: null }, a: null }, { 'é"': [] }]) {
    await editor.call('set', { node, props });
    await client.call('step');
  }
  const commands = [{ cmd: 'set', node, props: { refused: 1 } }, { cmd: 'remove', node: 1 }];
  assert.equal((await editor.request({ cmd: 'batch', commands })).ok, false);
  assert.deepEqual(await changesOf(subscriber), [{ node, propKeys: { a: null, b: { other: null }, 'é"': [] } }]);
  await editor.call('undo');
  assert.deepEqual(await changesOf(subscriber), [{ node, propKeys: { 'é"': null } }]);
});

test('props that were edited outside the scene come whole', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ props: { a: 1, b: 1 } });
  const subscriber = await daemon.subscribe({ propKeys: true, rate: 0.001 });
  await subscriber.sync();
  for (const [cmd, fields] of [['set', { props: { a: 2 } }], ['detach'], ['set', { props: { b: null } }], ['reparent', { parent: 1 }]]) {
    await client.call(cmd, { node, ...fields });
    await client.call('step');
  }
  assert.deepEqual((await changesOf(subscriber))[0].props, { a: 2 });
});

test('a subscriber that misses more than 1 MiB of keys gets the props whole', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({});
  const subscriber = await daemon.subscribe({ propKeys: true, rate: 0.001 });
  await subscriber.sync();
  const keyOf = (i) => `${i}`.padEnd(50_000, '.');
  for (let i = 1; i <= 30; i++) {
    await client.call('set', { node, props: { [keyOf(i - 1)]: null, [keyOf(i)]: i } });
    await client.call('step');
  }
  assert.deepEqual(await changesOf(subscriber), [{ node, props: { [keyOf(30)]: 30 } }]);
  await client.call('set', { node, props: { a: 1 } });
  assert.deepEqual(await changesOf(subscriber), [{ node, propKeys: { a: 1 } }]);
});

test('a key that a node had only while it was hidden is never named', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const node = await admin.add({});
  const player = await logIn(daemon, 'player-token');
  await player.subscribe({ propKeys: true, rate: 0.001 });
  await player.sync();
  for (const fields of [{ audience: [], props: { secret: 1 } }, { audience: null, props: { secret: null } }]) {
    await admin.call('set', { node, ...fields });
    await admin.call('step');
  }
  assert.doesNotMatch(JSON.stringify(await player.sync()), /secret/);
});

test('the TypeScript client asks for keys, and makes new props of them', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ props: { b: 1, gone: 2 } });
  const follower = await open(t, daemon.address);
  await follower.subscribe();
  const old = follower.replica.get(node).props;
  const frames = [];
  follower.on('frame', (frame) => frames.push(frame));
  await client.request(`{"cmd":"set","node":${node},"props":{"__proto__":{"a":1},"gone":null}}`);
  await follower.call('sync');
  assert.match(frames[0], /"propKeys"/);
  assert.equal(JSON.stringify(follower.replica.get(node).props), '{"__proto__":{"a":1},"b":1}');
  assert.deepEqual(old, { b: 1, gone: 2 });
});
