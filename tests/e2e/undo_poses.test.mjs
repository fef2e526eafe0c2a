// Undoing a change of behaviors puts back the poses that they have disturbed.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { CUBE } from './support/bodies.mjs';
import { startDaemon } from './support/daemon.mjs';
import { Gltf, startWithFiles } from './support/gltf.mjs';
import { connectEditor, snapshot } from './support/history.mjs';
import { times } from './support/scenes.mjs';
import { startScripted } from './support/scripts.mjs';

const body = (kind) => ({ body: { kind, shape: CUBE } });

const SHAKE = `
local function shake(node)
  node:translate({1, 0, 0})
  node:rotateY(0.1)
  for _, child in ipairs(node:getChildren()) do shake(child) end
end
return {onPhysicsProcess = shake}`;

/** A rig of three nodes, two editors, and a way for the first to give the rig the script. */
async function startRig(t, flags) {
  const { daemon } = await startScripted(t, { shake: SHAKE }, flags);
  const [me, other] = [await connectEditor(daemon), await connectEditor(daemon, 'Ben')];
  const rig = await other.add({ euler: [1, 2, 3], children: [{ position: [0, 1, 0], children: [{}] }] });
  const shake = async (fields) => {
    await me.call('set', { node: rig, behaviors: { shake: {} }, ...fields });
    await me.call('step', { ticks: 3 });
  };
  return { me, other, rig, arm: rig + 1, hand: rig + 2, shake };
}

test('a crate that a body has dropped goes back, and redo takes it to where it had got', async (t) => {
  const me = await connectEditor(await startDaemon(t));
  const node = await me.add({ position: [1, 9, 0], euler: [0.1, 0.2, 0.3] });
  for (const before of [undefined, 'static']) {
    if (before) await me.call('set', { node, behaviors: body(before) });
    const layout = await snapshot(me);
    await me.call('set', { node, behaviors: body('dynamic') });
    await me.call('step', { ticks: 30 });
    const fallen = await snapshot(me);
    const height = (await me.get(node)).position[1];
    assert.ok(height < 8);
    await me.call('undo');
    await me.call('step', { ticks: 5 });
    assert.deepEqual(await snapshot(me), layout);
    await me.call('redo');
    assert.deepEqual(await snapshot(me), fallen);
    await me.call('step', { ticks: 5 });
    assert.ok((await me.get(node)).position[1] < height);
    await me.call('undo');
    assert.deepEqual(await snapshot(me), layout);
  }
});

test('a rig is straight again after a clip, another clip, and a scrub', async (t) => {
  const file = new Gltf({ nodes: [{ name: 'hand', translation: [7, 0, 0] }, { name: 'foot' }] });
  const values = times(2, (i) => [2 * i, 1, 0]);
  for (const [node, name] of ['wave', 'kick'].entries()) {
    file.clip(name, [{ node, path: 'translation', times: [0, 2], values }]);
  }
  const { client: me, load } = await startWithFiles(t);
  await me.call('hello', { history: true });
  const node = await load('rig.glb', file);
  const scenes = [];
  for (const animation of [{ clip: 'wave' }, { clip: 'kick' }, { clip: 'wave', time: 1.5, speed: 0 }]) {
    scenes.push(await snapshot(me));
    await me.call('set', { node, behaviors: { animation } });
    await me.call('step', { ticks: 10 });
    assert.notDeepEqual((await snapshot(me)).nodes.slice(2), scenes.at(-1).nodes.slice(2));
  }
  while (scenes.length) {
    await me.call('undo');
    assert.deepEqual(await snapshot(me), scenes.pop());
  }
});

test('a body or a spin answers only for its own node', async (t) => {
  const me = await connectEditor(await startDaemon(t));
  const node = await me.add({ children: [{ behaviors: { move: { velocity: [1, 0, 0] } } }] });
  await me.call('set', { node, behaviors: { spin: {}, ...body('kinematic') } });
  await me.call('step', { ticks: 9 });
  const { position } = await me.get(node + 1);
  await me.call('undo');
  assert.deepEqual((await me.get(node)).rotation, [0, 0, 0, 1]);
  assert.deepEqual((await me.get(node + 1)).position, position);
});

test("a script's whole subtree goes back, also after a gesture that moved it too", async (t) => {
  const { me, arm, shake } = await startRig(t);
  const layout = await snapshot(me);
  for (let i = 0; i < 3; i++) {
    await shake({ gesture: 'g' });
    await me.call('translate', { node: arm, by: [0, 0, 1], gesture: 'g' });
  }
  await me.call('undo');
  assert.deepEqual(await snapshot(me), layout);
});

test('what someone has edited since stays, field by field', async (t) => {
  const { me, other, rig, arm, hand, shake } = await startRig(t);
  await shake();
  await other.call('setTransform', { node: arm, position: [7, 7, 7] });
  await other.call('reparent', { node: hand, parent: null });
  await other.call('hello', { history: false });
  const moved = await me.get(hand);
  await me.call('undo');
  assert.deepEqual((await me.get(rig)).position, [0, 0, 0]);
  const { position, rotation } = await me.get(arm);
  assert.deepEqual({ position, rotation }, { position: [7, 7, 7], rotation: [0, 0, 0, 1] });
  assert.deepEqual(await me.get(hand), moved);
});

test('an edit that was undone since does not stay, and an undo of an earlier one does', async (t) => {
  const { me, other, arm, hand, shake } = await startRig(t);
  await other.call('setTransform', { node: hand, position: [5, 5, 5] });
  await shake();
  await other.call('setTransform', { node: arm, position: [7, 7, 7] });
  await other.call('undo');
  await other.call('undo');
  await me.call('undo');
  assert.deepEqual((await me.get(arm)).position, [0, 1, 0]);
  assert.deepEqual((await me.get(hand)).position, [0, 0, 0]);
  await other.call('redo');
});

test("it waits for another's lock on a node that it would move", async (t) => {
  const { me, other, hand, shake } = await startRig(t);
  const layout = await snapshot(me);
  await shake();
  await other.call('lock', { node: hand });
  await me.refused({ cmd: 'undo' }, 'conflict', /for now.*locked by client \d+ \("Ben"\)/);
  await other.call('unlock', { node: hand });
  await me.call('undo');
  assert.deepEqual(await snapshot(me), layout);
});

test('poses count towards --max-history-size, once for a gesture', async (t) => {
  const { me, other, rig, shake } = await startRig(t, ['--max-history-size', '256KiB']);
  await other.call('hello', { history: false });
  await other.add({ parent: rig, children: times(300, () => ({})) });
  const layout = await snapshot(me);
  for (let i = 0; i < 20; i++) await shake({ gesture: 'slider' });
  await me.call('undo');
  assert.deepEqual(await snapshot(me), layout);
  await other.add({ parent: rig, children: times(3000, () => ({})) });
  await me.refused({ cmd: 'set', node: rig, behaviors: { shake: {} } }, 'limit', /--max-history-size/);
});

test('an instance that came after the step goes back too, and redo takes it to where it had got', async (t) => {
  const { me, other, rig, shake } = await startRig(t);
  await shake();
  const late = await other.add({ instanceOf: rig });
  await me.call('step', { ticks: 3 });
  const shaken = await snapshot(me);
  await me.call('undo');
  assert.deepEqual((await me.get(late + 1)).position, [0, 1, 0]);
  assert.deepEqual((await me.get(late + 2)).rotation, [0, 0, 0, 1]);
  await me.call('redo');
  assert.deepEqual((await snapshot(me)).nodes, shaken.nodes);
});

test('reverting a behavior puts back what it moved, in nested instances too', async (t) => {
  const { me, rig } = await startRig(t);
  const twin = await me.add({ instanceOf: rig });
  const nested = await me.add({ instanceOf: twin });
  await me.call('set', { node: twin, behaviors: { shake: {} } });
  await me.call('step', { ticks: 3 });
  const shaken = await snapshot(me);
  await me.call('revert', { node: twin });
  for (const top of [twin, nested]) assert.deepEqual((await me.get(top + 1)).position, [0, 1, 0]);
  await me.call('undo');
  assert.deepEqual(await snapshot(me), shaken);
});

test('reverting a field by name takes back what a behavior wrote there', async (t) => {
  const { me, rig } = await startRig(t);
  const twin = await me.add({ instanceOf: rig, behaviors: { shake: {} } });
  await me.call('step', { ticks: 3 });
  await me.call('revert', { node: twin, subtree: true, fields: ['position'] });
  const { position, rotation, overrides } = await me.get(twin + 1);
  assert.deepEqual({ position, overrides }, { position: [0, 1, 0], overrides: [] });
  assert.notDeepEqual(rotation, [0, 0, 0, 1]);
});

test('a door that goes back has the speed that it had there', async (t) => {
  const me = await connectEditor(await startDaemon(t));
  const joint = { kind: 'hinge', anchor: [-1, 0, 0] };
  const node = await me.add({ behaviors: { ...body('dynamic'), joint } });
  const spin = async () => (await me.call('getBody', { node })).angularVelocity;
  await me.call('set', { node, behaviors: { joint: { ...joint, motor: { speed: 1, force: 5000 } } } });
  await me.call('step', { ticks: 30 });
  const driven = await spin();
  assert.ok(Math.abs(driven[1]) > 0.9);
  await me.call('undo');
  await me.call('step', { ticks: 30 });
  assert.ok(Math.abs((await me.call('getBody', { node })).joint.angle) < 1e-3);
  await me.call('redo');
  assert.deepEqual(await spin(), driven);
});
