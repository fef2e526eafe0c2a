// A sample of each released version of the stored format must open, with all that it holds.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import test from 'node:test';

import { logIn } from './support/access.mjs';
import { physicsOf } from './support/bodies.mjs';
import { assertClose } from './support/math.mjs';
import { propsOf } from './support/scripts.mjs';
import { fixtureFile, fixtureFlags, folderFrom, newFolder, portrait, sqlite, startStored } from './support/storage.mjs';

async function open(t, fixture) {
  const data = folderFrom(fixtureFile(fixture, 'scened.db'));
  const { daemon, client } = await startStored(t, data, fixtureFlags(fixture));
  await client.call('hello', { token: 'sample-admin' });
  return { data, daemon, client, expected: JSON.parse(fs.readFileSync(fixtureFile(fixture, 'expected.json'))) };
}

for (const fixture of fs.readdirSync(fixtureFile()).filter((name) => name.startsWith('storage-'))) {
  test(`${fixture} has its nodes, runs and takes edits`, async (t) => {
    const { data, daemon, client, expected } = await open(t, fixture);
    const { nodes, ...status } = await portrait(client);
    // Later versions may add fields.
    const known = (node, i) => Object.fromEntries(Object.keys(expected.nodes[i]).map((key) => [key, node[key]]));
    assert.deepEqual([status, nodes.map(known)], [expected.status, expected.nodes]);

    await client.call('use', { scene: 'annex' });
    assert.deepEqual((await client.get('/porch')).position, [0, 0, 5]);
    await client.call('use', { scene: 'main' });
    await client.call('resume');
    await client.call('step');
    await client.add({ name: 'new' });
    assert.deepEqual((await client.get('/rover')).position, [4, 0, 0]);
    const edited = await portrait(client);
    await daemon.stop();
    const again = await startStored(t, data, fixtureFlags(fixture));
    assert.deepEqual(await portrait(await logIn(again.daemon, 'sample-admin')), edited);
  });

  test(`${fixture} has the state of its bodies and scripts`, async (t) => {
    const { client } = await open(t, fixture);
    const { body, step } = physicsOf(client);
    await client.call('use', { scene: 'life' });
    assert.equal((await body('/asleep')).sleeping, true);
    assertClose((await body('/falling')).angularVelocity, [0, 2, 0], 1e-9);
    await step(30);
    for (const node of ['/falling', '/jumper']) assertClose((await body(node)).velocity, [0, -13, 0], 1e-6);
    assertClose((await client.get('/lift/cabin')).position, [0.5, 0.5, 0.5], 1e-6);
    await client.call('input', { node: '/keeper', event: { type: 'check' } });
    await step();
    assert.deepEqual(await propsOf(client, '/keeper'), { rings: 10 });
  });

  test(`${fixture} has its tokens`, async (t) => {
    const { daemon, expected } = await open(t, fixture);
    for (const { token, ...wanted } of expected.tokens.valid) {
      const holder = await logIn(daemon, token);
      const { scenes } = await holder.call('scenes');
      assert.deepEqual({ client: holder.id, role: holder.me.role, scenes }, wanted);
    }
    for (const token of expected.tokens.revoked) {
      await (await daemon.connect()).refused({ cmd: 'hello', token }, 'unauthorized');
    }
  });

  test(`${fixture} ends up with the tables of a new folder`, async (t) => {
    const [old, fresh] = [(await open(t, fixture)).data, newFolder()];
    await startStored(t, fresh);
    const query = 'SELECT sql FROM sqlite_schema ORDER BY name; PRAGMA user_version';
    assert.equal(...[old, fresh].map((data) => sqlite(path.join(data, 'scened.db'), query)));
  });
}
