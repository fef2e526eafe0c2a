// scene.spawn, of files and of prefabs.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';

import { serveFolder } from './support/folder.mjs';
import { slabs, solidHeight } from './support/kept.mjs';
import { attach, propsOf, runLua, script, scriptFolder, write } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const sceneFile = (...nodes) => JSON.stringify({ format: 'scened', version: 1, nodes });
const model = (name) => JSON.stringify({ asset: { version: '2.0' }, scenes: [{ nodes: [0] }], nodes: [{ name }] });

const rocket = sceneFile(
  { depth: 0, position: [1, 2, 3], scale: [2, 2, 2], props: { fuel: 9, shooter: 0 }, behaviors: { fuse: {} } },
  { depth: 1, name: 'flame' },
);
const fuse = script('function M.onReady(node) node:setProp("litBy", node:getProp("shooter")) end');

const withAssets = (t, files, body, flags = []) => runLua(t, body, { fuse }, ['--assets', scriptFolder(files), ...flags]);

test("a file's top takes the fields of add before it is ready", async (t) => {
  const { client } = await withAssets(
    t,
    { 'rocket.scene.json': rocket, 'tree.gltf': model('trunk') },
    `local plain = scene.spawn("rocket.scene.json", {parent = node})
    local fields = {parent = node, index = 0, name = "mine", position = vec3(7, 0, 0), props = {shooter = 5}, children = {{name = "trail"}}}
    local mine = scene.spawn("rocket.scene.json", fields)
    assert(node:getChildren()[1] == mine and plain:getName() == "rocket" and #mine:getChildren() == 2)
    near(mine:getPosition(), vec3(7, 0, 0)) near(mine:getScale(), vec3(2, 2, 2)) near(plain:getPosition(), vec3(1, 2, 3))
    assert(scene.spawn("tree.gltf"):getChild("trunk"))
    assert(scene.spawn(plain, {name = "linked"}):get().instanceOf == plain.id)`,
  );
  assert.deepEqual(await propsOf(client, '/probe/mine'), { fuel: 9, shooter: 5, litBy: 5 });
  assert.deepEqual(await propsOf(client, '/probe/rocket'), { fuel: 9, shooter: 0, litBy: 0 });
});

test('the joints of each spawn lead to its own bodies', async (t) => {
  const body = { shape: { sphere: 1 } };
  const chain = sceneFile(
    { depth: 0 },
    { depth: 1, node: 50, name: 'a', behaviors: { body } },
    { depth: 1, name: 'b', position: [3, 0, 0], behaviors: { body, joint: { kind: 'ball', to: 50 } } },
  );
  await withAssets(
    t,
    { 'chain.scene.json': chain },
    `for _ = 1, 3 do
      local top = scene.spawn("chain.scene.json")
      assert(top:getChild("b"):getParameters("joint").to == top:getChild("a").id)
    end`,
  );
});

test('a spawn that is refused says why, and adds nothing', async (t) => {
  const files = {
    'rocket.scene.json': rocket,
    'odd.scene.json': sceneFile({ depth: 0 }, { depth: 1, behaviors: { unknown: {} } }),
    'crowd.scene.json': sceneFile({ depth: 0 }, ...Array(30).fill({ depth: 1 })),
    'huge.scene.json': rocket.padEnd(2 ** 24 + 1),
    'broken.scene.json': '{',
  };
  const outside = scriptFolder({ 'secret.scene.json': rocket });
  const assets = scriptFolder(files);
  fs.symlinkSync(`${outside}/secret.scene.json`, `${assets}/link.scene.json`);
  const { client } = await runLua(
    t,
    `for _, path in ipairs{"../secret.scene.json", "${outside}/secret.scene.json", "link.scene.json"} do fails("outside", scene.spawn, path) end
    fails("none.scene.json", scene.spawn, "none.scene.json")
    fails("broken.scene.json", scene.spawn, "broken.scene.json")
    fails("unknown", scene.spawn, "odd.scene.json")
    fails("--max-nodes", scene.spawn, "crowd.scene.json")
    fails("larger than 16777216", scene.spawn, "huge.scene.json")
    fails("colour", scene.spawn, "rocket.scene.json", {colour = 1})
    fails("unknown", scene.spawn, "rocket.scene.json", {behaviors = {unknown = {}}})
    fails("instanceOf", scene.spawn, "rocket.scene.json", {instanceOf = node})
    fails("file name or node", scene.spawn, 7)
    fails("undone", scene.batch, function() scene.spawn("rocket.scene.json") error("undone") end)`,
    { fuse },
    ['--assets', assets, '--max-nodes', 20],
  );
  assert.equal((await client.tree()).length, 2);
});

test('a spawn gives its files as they are now, however many others there were', async (t) => {
  const spawner = script(`function M.onReady(node)
    for i = 1, node.parameters.others or 0 do scene.spawn(("./"):rep(i) .. "post.scene.json"):remove() end
    node:setProp("made", scene.spawn("post.scene.json"))
  end`);
  const post = (name) => sceneFile({ depth: 0, name, props: { asset: 'sign.gltf' } });
  const files = { 'post.scene.json': post('first'), 'sign.gltf': model('old') };
  const { client, inFolder } = await serveFolder(t, files, ['--scripts', scriptFolder({ spawner }), '--max-script-time', 5]);
  const spawn = async (parameters) => client.get((await propsOf(client, await attach(client, 'spawner', {}, parameters))).made);
  const first = await spawn({ others: 300 });
  write(inFolder(''), 'sign.gltf', model('new'));
  assert.notEqual((await spawn()).content, first.content);
  write(inFolder(''), 'post.scene.json', post('second'));
  assert.deepEqual([first.name, (await spawn()).name], ['first', 'second']);
});

test('a model that is spawned again after its last node went is stored again', async (t) => {
  const spawner = script('function M.onReady(node) scene.spawn("floor.glb", {parent = node}) end');
  const [data, assets] = [newFolder(), scriptFolder({ 'floor.glb': slabs({ slab: 3 }).glb() })];
  const flags = ['--assets', assets, '--scripts', scriptFolder({ spawner }), '--version-interval', 0];
  const { daemon, client } = await startStored(t, data, flags);
  await client.call('remove', { node: await attach(client, 'spawner') });
  await client.add({});
  await attach(client, 'spawner', { name: 'second' });
  await daemon.crash();
  fs.rmSync(`${assets}/floor.glb`);
  const again = (await startStored(t, data, flags)).client;
  assert.equal(await solidHeight(again, '/second/floor/slab'), 3);
});
