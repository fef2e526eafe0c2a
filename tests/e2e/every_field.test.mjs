// Takes each field that `set` writes through every part of the server that knows fields.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { attach, propsOf, script, scriptFolder } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

/** For each, a value that is not its default. */
const SAMPLES = {
  name: 'é',
  type: 'mesh',
  visible: false,
  layer: 7,
  processMode: 'always',
  groups: ['red', 'blue'],
  props: { gold: [1, 2] },
  behaviors: { move: { velocity: [0, 0, 0] } },
  bounds: [0, 0, 0, 1, 2, 0.1],
  owner: 1,
  ownerMoves: true,
  audience: [1, 5],
};

const copier = script(`
  function M.onReady(node)
    local field = node.parameters.field
    node:set { [field] = scene.get(node.parameters.from):get({ field })[field] }
  end`);

// A `content` goes only with a file, so kept_files.test.mjs takes it through the same.
test('every field has a sample', async (t) => {
  const { client } = await startScene(t);
  const { schema } = await client.call('help', { schema: true });
  assert.deepEqual(Object.keys(schema.$defs.NodeFields.properties).sort(), [...Object.keys(SAMPLES), 'content'].sort());
});

for (const [field, sample] of Object.entries(SAMPLES)) {
  test(`"${field}" goes through frames, rollback, undo, copies, files, Lua and the store`, async (t) => {
    const data = newFolder();
    const flags = ['--scripts', scriptFolder({ copier })];
    const { daemon, client } = await startStored(t, data, flags);
    const valueOf = async (node, by = client) => (await by.get(node))[field];
    const changes = async () => (await client.sync()).flatMap(({ changed = [] }) => changed.map((each) => each[field]));
    await client.call('hello', { history: true });
    const node = await client.add({});
    const byDefault = await valueOf(node);
    await client.subscribe({ fields: [field] });
    await client.sync();

    const write = { cmd: 'set', node, [field]: sample };
    await client.refused({ cmd: 'batch', commands: [write, { cmd: 'remove', node: 999 }] }, 'not_found');
    assert.deepEqual([await valueOf(node), await changes()], [byDefault, []]);
    for (const [cmd, fields, value] of [['set', { node, [field]: sample }, sample], ['undo', {}, byDefault], ['redo', {}, sample]]) {
      await client.call(cmd, fields);
      assert.deepEqual([await valueOf(node), await changes()], [value, [value]]);
    }

    await client.call('remove', { node });
    await client.call('undo');
    const { document } = await client.call('export', { node });
    const scripted = await attach(client, 'copier', {}, { field, from: node });
    await propsOf(client, scripted);
    await client.call('set', { node: scripted, behaviors: { copier: null } });
    const all = [node, scripted, (await client.call('duplicate', { node })).node, (await client.call('load', { document })).node];
    await daemon.crash();
    const restarted = (await startStored(t, data, flags)).client;
    for (const each of all) assert.deepEqual(await valueOf(each, restarted), sample);
  });
}
