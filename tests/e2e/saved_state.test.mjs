// A whole scene that is exported with its state carries on where it was.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { attach, propsOf, script, scriptFolder, startScripted } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const shop = script(`
  function M.onReady(node)
    node.state.shelf = node:add { name = "shelf" }
    node.state.sales = { total = 0, log = {} }
    scene.every(0.25, "sell")
  end
  function M.sell(node)
    local sales = node.state.sales
    sales.total = sales.total + 1
    sales.log[#sales.log + 1] = scene.getTick()
    node.state.shelf:setProp("sales", sales)
  end`);

async function startShop(t, flags) {
  const { daemon, client } = await startScripted(t, { shop }, flags);
  await attach(client, 'shop', { name: 'shop' });
  await client.add({ name: 'ball', behaviors: { body: { shape: { sphere: 0.5 }, velocity: [2, 5, 0] } } });
  await client.call('step', { ticks: 40 });
  return { daemon, client };
}

async function enter(daemon, scene, document) {
  const client = await daemon.connect();
  const { warnings } = await client.call('createScene', { scene, document });
  assert.equal(warnings, undefined);
  await client.call('use', { scene });
  return client;
}

const moment = async (client) => ({
  tick: (await client.call('status')).tick,
  nodes: (await client.call('tree', { fields: ['name', 'props', 'position', 'errors'] })).nodes,
});

test('a copy runs on exactly as its original does, through any number of copies', async (t) => {
  const { daemon, client: original } = await startShop(t);
  let copy = original;
  for (const scene of ['second', 'third']) {
    const { document, warnings } = await copy.call('export', { state: true });
    assert.equal(warnings, undefined);
    copy = await enter(daemon, scene, document);
    for (const client of [original, copy]) await client.call('step', { ticks: 50 });
    assert.deepEqual(await moment(copy), await moment(original));
  }
  assert.equal((await copy.get('/shop/shelf')).props.sales.total, 9);
});

test('without its state a scene starts afresh, and the export says so', async (t) => {
  const { daemon, client } = await startShop(t);
  const { document, warnings } = await client.call('export');
  assert.match(warnings.join(), /state of its scripts was left out/);
  assert.doesNotMatch(JSON.stringify(document), /"(tick|heap|state)"/);
  assert.equal((await (await enter(daemon, 'fresh', document)).call('status')).tick, 0);
});

test('a subtree has no state, going out or coming in', async (t) => {
  const { client } = await startShop(t);
  await client.refused({ cmd: 'export', node: '/shop', state: true }, 'invalid_argument', /whole scene/);
  await client.refused({ cmd: 'export', format: 'gltf', state: true }, 'invalid_argument', /whole scene/);
  const { document } = await client.call('export', { state: true });
  const { warnings } = await client.call('load', { document, name: 'copy' });
  assert.match(warnings.join(), /state of its behaviors was left out/);
  assert.equal((await client.get('/copy/shop')).children.length, 2);
});

test('a heap that was changed is refused, and harms nothing even without its hash', async (t) => {
  const { client } = await startShop(t);
  const { document } = await client.call('export', { state: true });
  const heap = Buffer.from(document.heap, 'base64');
  const open = (bytes, more) => ({
    cmd: 'createScene',
    scene: 'x',
    document: { ...document, heap: bytes?.toString('base64'), ...more },
  });
  const refused = (request) => client.refused(request, 'invalid_argument', /"heap" is damaged/);
  await refused(open(undefined));
  await refused(open(heap.subarray(0, -1), { heapHash: undefined }));
  for (let at = 0; at < heap.length; at++) {
    for (const bits of [0xff, 1 << at % 8]) {
      const changed = Buffer.from(heap);
      changed[at] ^= bits;
      await refused(open(changed));
      const { error } = await client.request(open(changed, { heapHash: undefined }));
      if (error) {
        assert.match(`${error.code} ${error.message}`, /^invalid_argument .*"heap" is damaged/);
        continue;
      }
      await client.call('use', { scene: 'x' });
      await client.call('step', { ticks: 20 });
      await client.call('export', { state: true });
      await client.call('use', { scene: 'main' });
      await client.call('dropScene', { scene: 'x' });
    }
  }
  await client.call('step', { ticks: 5 });
  assert.equal((await client.get('/shop/shelf')).props.sales.total, 3);
});

test('a copy is stored whole, can be taken while its script is missing, and leaves its original be', async (t) => {
  const till = script(`
    local Till = {}
    Till.__index = Till
    function Till:describe() return { #self.note, #self.rows, self.at.x } end
    function M.onReady(node)
      node.state = setmetatable({ note = ("n"):rep(300), rows = {}, at = vec3() }, Till)
    end
    function M.onInput(node)
      local state = node.state
      for _ = 1, 40 do table.insert(state.rows, state.note) end
      state.at.x = state.at.x + 1
      node:setProp("found", state:describe())
    end`);
  const [data, flags] = [newFolder(), ['--scripts', scriptFolder({ till })]];
  async function ring(client, scene) {
    await client.call('use', { scene });
    await client.call('input', { event: { type: 'ring' } });
    await client.call('step');
    return (await propsOf(client, '/till')).found;
  }
  let { daemon, client } = await startStored(t, data, flags);
  await attach(client, 'till', { name: 'till' });
  await ring(client, 'main');
  await client.call('backup'); // It saves all that is waiting.
  const { document } = await client.call('export', { state: true });
  await client.call('createScene', { scene: 'idle', document });
  await daemon.crash();

  ({ daemon, client } = await startStored(t, data, flags));
  await client.call('createScene', { scene: 'used', document });
  for (const scene of ['main', 'idle', 'used']) assert.deepEqual(await ring(client, scene), [300, 80, 2], scene);
  await daemon.stop();

  ({ daemon, client } = await startStored(t, data, ['--scripts', scriptFolder({})]));
  await client.call('use', { scene: 'used' });
  const dormant = await client.call('export', { state: true });
  await daemon.stop();

  ({ client } = await startStored(t, data, flags));
  await client.call('createScene', { scene: 'late', document: dormant.document });
  for (const scene of ['main', 'idle', 'used', 'late']) assert.deepEqual(await ring(client, scene), [300, 120, 3], scene);
});
