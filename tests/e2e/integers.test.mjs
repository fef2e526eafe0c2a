// Integers that a double cannot hold keep their digits, by every way in and out.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import test from 'node:test';

import { startScene } from './support/daemon.mjs';
import { run } from './support/programs.mjs';
import { propsOf, runLua, script, scriptFolder } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';
import { STREAMS, next, open } from './support/web_client.mjs';

const ID = '76561198012345679';
// Among them are strings and floats that must not put the digits out of step.
const VALUES =
  `{"a":[${ID},-9223372036854775808,"1\\"2\\\\",0.7071067811865476,9007199254740993,1000000000000000],` +
  `"b7":{"c":18446744073709551615,"d":1e+21,"e":12345678901234568.0,"f":${'9'.repeat(39)}}}`;

async function ask(daemon, ...words) {
  const { code, stdout, stderr } = await run('scenectl', ['--server', daemon.address, '--json', ...words]);
  assert.equal(code, 0, stderr);
  return stdout;
}

function assertIncludes(text, part) {
  assert.ok(text.includes(part), `${part} is not in ${text}`);
}

test('props keep them through edits, copies, files and the store', async (t) => {
  const [data, assets] = [newFolder(), newFolder()];
  const first = await startStored(t, data, ['--assets', assets]);
  await first.client.call('hello', { history: true });
  await first.client.request(`{"cmd":"add","name":"it","props":${VALUES}}`);
  await first.client.call('set', { node: '/it', props: { a: 1 } });
  await first.client.call('undo');
  await first.client.call('duplicate', { node: '/it', name: 'copy' });
  await ask(first.daemon, 'set', '/copy', 'props.b7.g=1', `props.word=${ID}`, `props.list=1,+${ID}`);
  await ask(first.daemon, 'save', path.join(assets, 'it.scene.json'), 'node=/it');
  await first.client.call('load', { file: 'it.scene.json', name: 'loaded' });
  await first.daemon.crash();
  const { daemon } = await startStored(t, data);
  for (const node of ['/it', '/loaded']) assertIncludes(await ask(daemon, 'get', node), VALUES);
  assertIncludes(await ask(daemon, 'get', '/copy'), `${VALUES.slice(0, -2)},"g":1},"list":[1,${ID}],"word":${ID}}`);
});

test('the extras of a glTF file keep them, in and out', async (t) => {
  const assets = newFolder();
  const gltf = `{"asset":{"version":"2.0"},"scenes":[{"nodes":[0]}],"nodes":[{"name":"n","extras":{"id":${ID}}}]}`;
  fs.writeFileSync(path.join(assets, 'in.gltf'), gltf);
  const { daemon } = await startScene(t, ['--assets', assets]);
  await ask(daemon, 'load', 'file=in.gltf');
  await ask(daemon, 'save', path.join(assets, 'out.glb'));
  assertIncludes(fs.readFileSync(path.join(assets, 'out.glb'), 'latin1'), `"id":${ID}`);
});

test('Lua has them as integers, from input, signals, parameters and props', async (t) => {
  const echo = script(`
    local function check(value) assert(math.type(value) == "integer" and value == ${ID}, value) end
    function M.onInput(node, event) check(event.id) check(node.parameters.id) node:setProp("input", event.id + 2) end
    function M.onSignal(node, name, data)
      if name ~= "ask" then return end
      check(data) check(node:getProp("id")) node:set({ props = { signal = data - 2 } })
    end`);
  const [data, flags] = [newFolder(), ['--scripts', scriptFolder({ echo })]];
  const first = await startStored(t, data, flags);
  await first.client.request(`{"cmd":"add","name":"it","props":{"id":${ID}},"behaviors":{"echo":{"id":${ID}}}}`);
  await first.daemon.stop();
  const { daemon, client } = await startStored(t, data, flags);
  await ask(daemon, 'input', 'node=/it', `event={"type":"x","id":${ID}}`);
  await ask(daemon, 'emit', 'name=ask', `data=${ID}`);
  await client.call('step');
  await propsOf(client, '/it');
  assertIncludes(await ask(daemon, 'get', '/it'), '"input":76561198012345681,"signal":76561198012345677');

  await runLua(t, `
    for _, each in ipairs({ math.maxinteger, math.mininteger, (1 << 53) + 1, 2^60, 12345678901234568.0 }) do
      local back = json.decode(json.encode({ each }))[1]
      assert(back == each and math.type(back) == math.type(each), each)
      local child = node:add({ props = { added = each }, children = {} })
      child:set({ patch = { { path = { "props", "deep", "set" }, value = each } } })
      for _, kept in ipairs({ child:getProp("added"), child:getProp("deep").set }) do
        assert(kept == each and math.type(kept) == math.type(each), each)
      end
    end
    assert(json.decode("18446744073709551615") == 2^64)`);
});

test('a reply repeats one as its id', async (t) => {
  const { daemon } = await startScene(t);
  const socket = net.connect(daemon.port, '127.0.0.1').end(`{"id":${ID},"cmd":"status"}\n`);
  assertIncludes((await socket.toArray()).join(''), `{"id":${ID},`);
});

test('scenectl run tells two of them apart', async (t) => {
  const { daemon } = await startScene(t);
  for (const [expected, code] of [[ID, 0], ['76561198012345680', 1]]) {
    const input = `{"cmd":"set","node":1,"props":{"id":${ID}}}\n{"cmd":"get","node":1,"expect":{"props":{"id":${expected}}}}\n`;
    assert.equal((await run('scenectl', ['--server', daemon.address, 'run', '-'], { input })).code, code);
  }
});

test('the JavaScript client sends bigints, and gives them if asked', async (t) => {
  const { daemon } = await startScene(t);
  const props = { id: BigInt(ID), list: [-(2n ** 63n), 2 ** 53 - 1, 0.1234567890123456, `"${ID}"`] };
  const plain = await open(t, daemon.address);
  const { node } = await plain.add({ props, position: [12345678901234568, 0, 0] });
  assert.equal((await plain.get({ node })).props.id, Number(ID));
  for (const stream of STREAMS.slice(1, 3)) {
    const exact = await open(t, daemon.address, { bigints: true });
    const got = await exact.get({ node });
    assert.deepEqual([got.props, got.position[0]], [props, 12345678901234568]);
    await plain.setTransform({ node, position: [0, 0, 0] });
    await exact.subscribe(stream);
    await exact.sync();
    assert.deepEqual(exact.replica.get(node).props, props);
    const heard = next(exact, 'event', ({ event }) => event === 'signal');
    await plain.emit({ name: 'paid', data: props });
    assert.deepEqual((await heard).data, props);
    await plain.setTransform({ node, position: [12345678901234568, 0, 0] });
  }
});

test('without bigints, an integer that is read and written back keeps its digits', async (t) => {
  const { daemon } = await startScene(t);
  const [plain, exact] = [await open(t, daemon.address), await open(t, daemon.address, { bigints: true })];
  for (const [i, stream] of [null, ...STREAMS.slice(1, 3)].entries()) {
    const id = 76561198099999001n + 1000n * BigInt(i);
    const player = { id, friends: [-id], gold: 1 };
    const { node } = await exact.add({ props: { player } });
    if (stream) await plain.subscribe(stream).then(() => plain.sync());
    const seen = (stream ? plain.replica.get(node) : await plain.get({ node })).props.player;
    assert.equal(typeof seen.id, 'number');
    await plain.set({ node, props: { player: { ...seen, gold: 2 } } });
    assert.deepEqual((await exact.get({ node })).props.player, { ...player, gold: 2 });
  }

  const { node } = await exact.add({ props: { twins: [2n ** 60n + 1n, 2n ** 60n + 2n] } });
  const { props } = await plain.get({ node });
  await assert.rejects(plain.set({ node, props }), { code: 'invalid_argument', message: /bigints/ });
});
