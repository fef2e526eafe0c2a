// onPlayerSignal, with which scripts decide which of the players' signals others get.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { attach, propsOf, script, scriptFolder } from './support/scripts.mjs';

const censor = script(`
  function M.onPlayerSignal(node, name, data, from)
    node:setProp("last", {name = name, data = data, from = from})
    if name == "rude" then scene.emit("polite") return false end
    if name == "sum" then return data.a + data.b < 10 end
  end
  function M.onInput() error("broken") end`);
const ear = script(`
  function M.onPlayerSignal() return true end
  function M.onSignal(node, name) node:setProp("heard", (node:getProp("heard") or "") .. name .. " ") end`);

async function start(t) {
  const { daemon, admin } = await startGuarded(t, ['--guests', 'player', '--scripts', scriptFolder({ censor, ear })]);
  const nodes = [await attach(admin, 'censor'), await attach(admin, 'ear')];
  const [player, other] = [await logIn(daemon), await logIn(daemon)];
  await other.subscribe();
  const heard = async () => (await other.takeEvents()).map(({ name }) => name);
  return { admin, player, other, nodes, heard };
}

test('a signal for which a script returns false reaches nobody', async (t) => {
  const { admin, player, other, nodes, heard } = await start(t);
  await player.call('emit', { name: 'hi', data: [1] });
  assert.deepEqual((await propsOf(admin, nodes[0])).last, { name: 'hi', data: [1], from: player.id });
  await player.call('emit', { name: 'rude' });
  await player.call('emit', { name: 'sum', data: { a: 9, b: 9 }, to: other.id });
  await player.call('emit', { name: 'sum', data: { a: 1, b: 1 }, to: other.id });
  await admin.call('emit', { name: 'rude' });
  assert.deepEqual(await heard(), ['hi', 'polite', 'sum', 'rude']);
  await admin.call('step');
  assert.equal((await propsOf(admin, nodes[1])).heard, 'hi polite rude ');
});

test('a player cannot get past a script by breaking it', async (t) => {
  const { admin, player, nodes, heard } = await start(t);
  await player.call('emit', { name: 'sum', data: 'neither a nor b' });
  await player.call('emit', { name: 'hi' });
  assert.deepEqual(await heard(), ['hi']);
  await admin.call('input', { node: nodes[0], event: { type: 'a' } });
  await admin.call('step');
  await player.call('emit', { name: 'rude' });
  assert.deepEqual(await heard(), []);
  await admin.call('remove', { node: nodes[0] });
  await player.call('emit', { name: 'rude' });
  assert.deepEqual(await heard(), ['rude']);
});

test('on the manual clock, the signal of a player waits for the step that a rate allows', async (t) => {
  const { admin, player, other, heard } = await start(t);
  await other.subscribe({ rate: 6 });
  await other.untilWhole();
  await player.call('emit', { name: 'hi' }); // The script's prop is an edit before it.
  assert.deepEqual([await heard(), other.frames.length], [[], 1]);
  await admin.call('step', { ticks: 20 });
  assert.deepEqual([await heard(), other.frames.length], [['hi'], 2]);
});
