// The client ids in a scene file stand for the same people, or for nobody.
import assert from 'node:assert/strict';
import path from 'node:path';
import { test } from 'node:test';

import { Daemon, startScene } from './support/daemon.mjs';
import { makeFolder } from './support/gltf.mjs';
import { assertHas } from './support/scenes.mjs';

const ACCESS = { owner: 2, ownerMoves: true, audience: [1, 2, 3] };

async function saveHand(t) {
  const { client } = await startScene(t);
  assert.equal((await client.call('export')).document.epoch, undefined);
  await client.add({ name: 'hand', ...ACCESS });
  await client.add({ name: 'table' });
  return { client, document: (await client.call('export')).document };
}

async function assertHiddenFromGuests(t, document) {
  const { folder, write } = makeFolder(t);
  write('a.scene.json', document);
  const flags = ['--listen', '127.0.0.1:0', '--guests', 'player'];
  const daemon = await Daemon.start(t, 'scened', [path.join(folder, 'a.scene.json'), ...flags]);
  for (let i = 0; i < 3; i++) {
    const guest = await daemon.connect();
    await guest.call('hello');
    const names = (await guest.tree()).map(({ name }) => name);
    assert.ok(names.includes('table') && !names.includes('hand'), names.join());
  }
}

test('a file keeps its owners and audiences in the epoch that saved it', async (t) => {
  const { client, document } = await saveHand(t);
  assert.equal((await client.call('load', { document, name: 'copy' })).warnings, undefined);
  assertHas(await client.get('/copy/hand'), ACCESS);
});

test('in another epoch its nodes have no owner, and stay hidden', async (t) => {
  const { document } = await saveHand(t);
  await assertHiddenFromGuests(t, document);

  const { client } = await startScene(t);
  Object.assign(document.nodes[0], ACCESS);
  assert.match((await client.call('load', { document, name: 'copy' })).warnings.join(), /another "epoch"/);
  await client.call('createScene', { scene: 'b', document });
  const copies = [await client.get('/copy'), await client.get('/copy/hand')];
  await client.call('use', { scene: 'b' });
  for (const node of [...copies, await client.get('/'), await client.get('/hand')])
    assert.deepEqual([node.owner ?? null, node.ownerMoves, node.audience], [null, true, []]);
  assert.equal((await client.get('/table')).audience ?? null, null);
});

test('a file with no epoch opens whole, and no newcomer gets one of its client ids', async (t) => {
  const nodes = [{ depth: 0, name: 'table' }, { depth: 1, name: 'hand', ...ACCESS }];
  const document = { format: 'scened', version: 1, nodes };
  await assertHiddenFromGuests(t, document);

  const { client } = await startScene(t);
  assert.match((await client.call('load', { document })).warnings.join(), /no "epoch"/);
  assertHas(await client.get('/table/hand'), ACCESS);
});
