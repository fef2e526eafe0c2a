// Joints through edits, undo, copies, files and restarts.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { logIn, startGuarded } from './support/access.mjs';
import { BALL, CUBE, physicsOf, startJoints, withJoints } from './support/bodies.mjs';
import { assertClose, QUARTER } from './support/math.mjs';
import { attach, propsOf, script, startScripted } from './support/scripts.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const POST = { kind: 'static', shape: { box: [0.1, 0.1, 0.1] } };
const near = (actual, expected, tolerance = 1e-6) => assertClose([actual], [expected], tolerance);
const jointsOf = (client) => withJoints(physicsOf(client));
const partnerOf = async (client, node) => (await client.get(node)).behaviors.joint.to;

async function startEditing(t) {
  const physics = await startJoints(t);
  await physics.client.call('hello', { history: true });
  return physics;
}

/** A post and a door under one node. The door is held open at 0.5 rad, and opens to 1. */
async function openGate({ client, add, door, step, tune }, toWorld = false) {
  const gate = await client.add({ name: 'gate' });
  const post = await add(POST, [0, 0, 0], { parent: gate, name: 'post' });
  const settings = { to: toWorld ? null : post, limits: [0, 1], motor: { speed: 1 } };
  const leaf = await door(settings, [0, 0, 0], { parent: gate, name: 'leaf' });
  await step(30);
  await tune(leaf, { motor: {} });
  await step(60);
  return { gate, post, leaf };
}

/** It must be open at 0.5 rad, and shut along x from its post. */
async function assertGate({ client, step, joint, tune, pointOf }, gate, toWorld = false) {
  const [post, leaf] = (await client.get(gate)).children;
  assert.equal(await partnerOf(client, leaf), toWorld ? null : post);
  near((await joint(leaf)).angle, 0.5, 1e-5);
  await step(2);
  await tune(leaf, { motor: { speed: -1 } });
  await step(60);
  near((await joint(leaf)).angle, 0, 5e-4);
  assertClose(await pointOf(leaf, [0.5, 0, 0]), await pointOf(post, [1, 1.02, 0]), 1e-3);
}

test('parameters that make no sense are refused', async (t) => {
  const { client, add } = await startJoints(t);
  const node = await add({ shape: BALL }, [0, 0, 0], { name: 'ball' });
  const plain = await client.add({});
  const refuse = (joint, code, pattern, target = node) =>
    client.refused({ cmd: 'set', node: target, behaviors: { joint } }, code, pattern);
  for (const [joint, pattern] of [
    [{}, /needs a "kind"/],
    [{ kind: 'rope' }, /"kind" must be/],
    [{ kind: 'hinge', axis: [0, 0, 0] }, /"axis"/],
    [{ kind: 'hinge', limits: [1, 0] }, /"limits"/],
    [{ kind: 'hinge', limits: [1] }, /"limits"/],
    [{ kind: 'hinge', motor: { force: -1 } }, /"force"/],
    [{ kind: 'hinge', motor: 3 }, /"motor"/],
    [{ kind: 'hinge', swing: 1 }, /only a ball/],
    [{ kind: 'hinge', ancor: [0, 0, 0] }, /anchor/],
    [{ kind: 'ball', motor: { speed: 1 } }, /only a hinge or a slider/],
    [{ kind: 'fixed', limits: [0, 1] }, /no "limits"/],
    [{ kind: 'fixed', to: true }, /"to" must be/],
    [{ kind: 'fixed', to: 'ball' }, /must start with/],
    [{ kind: 'fixed', to: '$ball' }, /batch/],
    ...[node, '/ball', '.', '../ball'].map((to) => [{ kind: 'fixed', to }, /itself/]),
  ])
    await refuse(joint, 'invalid_argument', pattern);
  for (const to of [0, 99, '/nothing', '../..']) await refuse({ kind: 'fixed', to }, 'not_found', /"to"/);
  await refuse({ kind: 'fixed', to: plain }, 'not_found', /has no body/);
  await refuse({ kind: 'fixed' }, 'invalid_argument', /needs a "body"/, plain);
  await refuse({ kind: 'fixed' }, 'invalid_argument', /root/, 1);
  assert.deepEqual(Object.keys((await client.get(node)).behaviors), ['body']);
});

test('a batch, an add or a file may list the partner later, but must list it', async (t) => {
  const { client, step, at } = await startEditing(t);
  const hung = (to) => ({ position: [0, -1, 0], behaviors: { joint: { kind: 'ball', to }, body: { shape: BALL } } });
  const post = (name) => ({ name, behaviors: { body: POST } });
  const { results } = await client.call('batch', {
    commands: [
      { cmd: 'add', ...hung('$post') },
      { cmd: 'add', ...hung('/post'), position: [0, -3, 0] },
      { cmd: 'add', as: 'post', ...post('post') },
    ],
  });
  const [first, second, target] = results.map(({ node }) => node);
  const pair = await client.add({ position: [5, 0, 0], children: [hung('../top'), post('top')] });
  const file = (to) => ({
    format: 'scened',
    version: 1,
    nodes: [{ depth: 0, position: [9, 0, 0] }, { depth: 1, ...hung(to) }, { depth: 1, node: 70, ...post('top') }],
  });
  const tops = [pair];
  for (const to of ['../top', 70]) tops.push((await client.call('load', { document: file(to) })).node);
  await client.call('set', { node: target, name: 'renamed' });
  await step(30);
  assert.deepEqual([await partnerOf(client, first), await partnerOf(client, second)], [target, target]);
  for (const top of tops) {
    assert.equal(await partnerOf(client, top + 1), top + 2);
    near((await at(top + 1))[1], -1, 1e-3);
  }
  const before = [await client.tree(), await client.call('history')];
  await client.refused({ cmd: 'batch', commands: [{ cmd: 'add', ...hung('$never') }] }, 'not_found', /never/);
  await client.refused({ cmd: 'add', ...hung('/never') }, 'not_found', /never/);
  for (const to of ['../never', 71]) await client.refused({ cmd: 'load', document: file(to) }, 'not_found', /"to"/);
  assert.deepEqual([await client.tree(), await client.call('history')], before);
});

for (const [cmd, fields, problem] of [
  ['remove', {}, /partner is gone/],
  ['detach', {}, /partner's body is inactive/],
  ['set', { behaviors: { body: null } }, /partner has no body/],
]) {
  test(`a joint whose partner goes by ${cmd} says so, and works again after an undo`, async (t) => {
    const physics = await startEditing(t);
    const { client, step, at, joint, tune } = physics;
    const { gate, post, leaf } = await openGate(physics);
    await client.call(cmd, { node: post, ...fields });
    assert.equal((await joint(leaf)).active, false);
    await tune(leaf, { motor: { force: 1000 } });
    await client.call('undo');
    await step(30);
    assert.match((await client.get(leaf)).errors.joint.message, problem);
    assert.ok((await at(leaf))[1] < 0);
    await client.call('undo');
    await step(30);
    assert.deepEqual((await client.get(leaf)).errors, {});
    await assertGate(physics, gate);
  });
}

for (const toWorld of [false, true]) {
  const whose = toWorld ? 'a gate on the world' : 'a gate on a post';
  const elsewhere = { position: [7, 1, 3], euler: [0, 2, 0] };

  test(`${whose} keeps its zero through undo, redo, a pause and a rollback`, async (t) => {
    const physics = await startEditing(t);
    const { client, step, tune, joint } = physics;
    const { gate, leaf } = await openGate(physics, toWorld);
    for (const edit of [
      () => client.call('remove', { node: gate }),
      () => client.call('set', { node: leaf, behaviors: { joint: null } }),
      () => tune(leaf, { anchor: [0.5, 0, 0] }),
      () => tune(leaf, { kind: 'fixed', limits: null, motor: null }),
      () => client.call('setTransform', { node: gate, ...elsewhere }),
    ]) {
      await client.call('pause');
      await edit();
      for (const cmd of ['undo', 'redo', 'undo']) {
        await step();
        await client.call(cmd);
      }
      await client.call('resume');
      await step(5);
    }
    const commands = [
      { cmd: 'set', node: leaf, behaviors: { joint: { kind: 'slider' }, body: { shape: CUBE } } },
      { cmd: 'translate', node: leaf, by: [1, 2, 3] },
      { cmd: 'getBody', node: leaf },
      { cmd: 'remove', node: 999 },
    ];
    await client.refused({ cmd: 'batch', commands }, 'not_found');
    await step(5);
    assert.equal((await joint(leaf)).active, true);
    await assertGate(physics, gate, toWorld);
  });

  for (const [how, copy] of Object.entries({
    duplicate: (client, node) => client.call('duplicate', { node }),
    instance: (client, instanceOf) => client.call('add', { instanceOf }),
    file: async (client, node) => client.call('load', { document: (await client.call('export', { node })).document }),
  })) {
    test(`a copy of ${whose} by ${how} has its own hinge, at the same angle`, async (t) => {
      const physics = await startJoints(t);
      const { client, step } = physics;
      const { gate } = await openGate(physics, toWorld);
      const { node } = await copy(client, gate);
      await client.call('setTransform', { node, ...elsewhere, scale: [2, 2, 2] });
      const { node: second } = await copy(client, node);
      await client.call('setTransform', { node: second, position: [-9, 0, 0] });
      await step(5);
      for (const each of [second, node, gate]) await assertGate(physics, each, toWorld);
    });
  }

  test(`${whose} is the same in a copy of its scene, and in a file of it`, async (t) => {
    const physics = await startJoints(t);
    const { client, daemon } = physics;
    const { gate } = await openGate(physics, toWorld);
    for (const [scene, source] of Object.entries({
      copied: { from: 'main' },
      plain: { document: (await client.call('export')).document },
      stateful: { document: (await client.call('export', { state: true })).document },
    })) {
      await client.call('createScene', { scene, ...source });
      const visitor = await daemon.connect();
      await visitor.call('use', { scene });
      await assertGate(jointsOf(visitor), gate, toWorld);
    }
  });

  test(`${whose} comes back from a version`, async (t) => {
    const physics = await startJoints(t);
    const { client, step, tune } = physics;
    const { gate, post, leaf } = await openGate(physics, toWorld);
    const { version } = await client.call('saveVersion', { name: 'ajar' });
    await tune(leaf, { motor: { speed: 1 } });
    await client.call('translate', { node: gate, by: [4, 0, 0] });
    await step(20);
    await client.call('remove', { node: post });
    await step(20);
    await client.call('restoreVersion', { version });
    await assertGate(physics, gate, toWorld);
  });

  test(`${whose} sleeps on through restarts`, async (t) => {
    const data = newFolder();
    let { daemon, client } = await startStored(t, data);
    const { gate, leaf } = await openGate(jointsOf(client), toWorld);
    for (let i = 0; i < 2; i++) {
      await daemon.stop();
      ({ daemon, client } = await startStored(t, data));
      await jointsOf(client).step();
      assert.equal((await jointsOf(client).body(leaf)).sleeping, true);
    }
    await assertGate(jointsOf(client), gate, toWorld);
  });
}

test('a wheel keeps its count of turns through a restart', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  const { joined, step } = jointsOf(first.client);
  const wheel = await joined({ shape: BALL }, { kind: 'hinge', motor: { speed: 20 } });
  await step(60);
  await first.daemon.stop();
  const { client } = await startStored(t, data);
  const { joint, pointOf } = jointsOf(client);
  await client.call('step', { ticks: 6 });
  const { angle } = await joint(wheel);
  assertClose(await pointOf(wheel, [1, 0, 0]), [Math.cos(angle), 0, -Math.sin(angle)], 1e-5);
  near(angle, 22, 1e-4);
});

test('a crash that keeps only some of a swing does not move the zero', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data);
  const { door, step, tune } = jointsOf(first.client);
  const leaf = await door({ motor: { speed: 1 } });
  await step(30);
  await tune(leaf, { motor: {} });
  await first.daemon.crash();
  const { client } = await startStored(t, data);
  await client.call('step');
  near((await jointsOf(client).joint(leaf)).angle, 0.5, 1e-4);
});

test('a copy of one body alone joins the same partner, where it is first put', async (t) => {
  const physics = await startJoints(t);
  const { client, step, joint, at } = physics;
  const { post, leaf } = await openGate(physics);
  const { document } = await client.call('export', { node: leaf });
  const copies = [await client.call('duplicate', { node: leaf }), await client.call('load', { document })];
  for (const [i, { node }] of copies.entries()) await client.call('translate', { node, by: [0, 3 + 3 * i, 0] });
  await step(30);
  for (const [i, { node }] of copies.entries()) {
    assert.equal(await partnerOf(client, node), post);
    near((await joint(node)).angle, 0.5, 1e-5);
    near((await at(node))[1], 4.02 + 3 * i, 1e-3);
  }
});

test('a file never joins a stranger that has the id of a partner which it lacks', async (t) => {
  const physics = await startJoints(t);
  const { client, joint } = physics;
  const { gate, post, leaf } = await openGate(physics);
  await client.call('set', { node: post, name: '' });
  const unnamed = await client.call('export', { node: leaf });
  assert.match(unnamed.warnings[0], /inactive/);
  assert.equal((await joint((await client.call('load', { document: unnamed.document })).node)).active, false);
  await client.call('remove', { node: post });
  const { node } = await client.call('load', { document: (await client.call('export', { node: gate })).document });
  assert.match((await joint(node + 1)).problem, /gone/);
});

test('an instance follows a joint that its source gains or changes, among its own nodes', async (t) => {
  const { client, add, step, at, tune } = await startEditing(t);
  const source = await client.add({ name: 'source' });
  const first = await add(POST, [0, 0, 0], { parent: source });
  const outer = await client.add({ position: [0, 0, 5] });
  const inner = (await client.call('add', { instanceOf: source, parent: outer })).node;
  const nested = (await client.call('add', { instanceOf: outer, position: [0, 0, 9] })).node + 1;
  const assertJoins = async (index) => {
    for (const top of [source, inner, nested]) {
      const { children } = await client.get(top);
      assert.equal(await partnerOf(client, children[1]), children[index]);
    }
  };
  const behaviors = { body: { shape: BALL }, joint: { kind: 'slider', axis: 'x', to: '$second' } };
  const { results } = await client.call('batch', {
    commands: [
      { cmd: 'add', parent: source, position: [0, -2, 0], behaviors },
      { cmd: 'add', parent: source, as: 'second', behaviors: { body: POST } },
    ],
  });
  await assertJoins(2);
  await tune(results[0].node, { to: first });
  await assertJoins(0);
  await client.call('undo');
  await assertJoins(2);
  await tune(results[0].node, { motor: { speed: 1 } });
  await client.call('unlink', { node: inner });
  await assertJoins(2);
  await step(60);
  assertClose(await at((await client.get(nested)).children[1]), [1, -2, 9], 1e-3);
});

test('an edit turns a door as its hinge allows, and otherwise moves it or is pulled back', async (t) => {
  const { client, add, door, step, joint, pointOf } = await startJoints(t);
  const post = await add(POST, [0, 0, 9]);
  const [free, posted] = [await door({}), await door({ to: post }, [0, 0, 9])];
  await step();
  await client.call('pause');
  await client.call('setTransform', { node: free, euler: [0, QUARTER, 0] });
  await step();
  await client.call('setTransform', { node: free, position: [0, 1.02, -0.5] });
  await client.call('resume');
  await step();
  near((await joint(free)).angle, QUARTER);
  for (const node of [free, posted]) await client.call('translate', { node, by: [0, 50, 0], space: 'world' });
  await step(10);
  near((await joint(free)).angle, QUARTER);
  assertClose(await pointOf(free, [-0.5, 0, 0]), [0, 51.02, 0], 1e-3);
  assertClose(await pointOf(posted, [-0.5, 0, 0]), [0, 1.02, 9], 1e-3);
});

test('a body that is not processed holds its joint still', async (t) => {
  const { client, add, joined, step, at } = await startJoints(t);
  const held = await add({ shape: BALL }, [0, 0, 0], { processMode: 'disabled' });
  const hung = await joined({ shape: BALL }, { kind: 'fixed', to: held }, [2, 0, 0]);
  await step(90);
  assertClose(await at(hung), [2, 0, 0], 1e-3);
  await client.call('set', { node: held, processMode: 'inherit' });
  await step(60);
  assert.ok((await at(hung))[1] < -4);
});

test('viewers and players never learn the partner of a joint', async (t) => {
  const { daemon, admin } = await startGuarded(t);
  const { add, joined, step } = jointsOf(admin);
  const player = await logIn(daemon, 'player-token');
  await player.subscribe({ fields: ['behaviors'] });
  await add(POST, [0, 0, 0], { name: 'secret', audience: [] });
  const node = await joined({ shape: BALL }, { to: '/secret', kind: 'ball' }, [0, -2, 0]);
  await step();
  const added = (await player.sync()).flatMap((frame) => frame.added ?? []);
  for (const seen of [
    added.find((each) => each.node === node),
    await player.get(node),
    (await player.tree()).at(-1),
    (await player.call('find', { behavior: 'joint', fields: ['behaviors'] })).details[0],
  ])
    assert.deepEqual(seen.behaviors.joint, { kind: 'ball' });
  await player.refused({ cmd: 'getBody', node }, 'forbidden');
});

test('a script makes a joint and reads it', async (t) => {
  const winch = script(`
    function M.onReady(node)
      local post = node:add{ behaviors = { body = { kind = "static", shape = { sphere = 0.1 } } } }
      node.state.lift = node:add{ behaviors = {
        body = { shape = { sphere = 1 } },
        joint = { kind = "slider", to = post, motor = { speed = 2 } } } }
    end
    function M.onPhysicsProcess(node) node:set{ props = node.state.lift:getJoint() } end`);
  const { client } = await startScripted(t, { winch });
  const node = await attach(client, 'winch');
  await client.call('step', { ticks: 31 });
  const { active, travel } = await propsOf(client, node);
  assert.equal(active, true);
  near(travel, 1, 1e-4);
});

test("a game's own joint.lua keeps its name", async (t) => {
  const joint = script('function M.onReady(node) node:set{ props = { to = node.parameters.to } } end');
  const { client } = await startScripted(t, { joint });
  const node = await attach(client, 'joint', {}, { to: 'anywhere' });
  assert.deepEqual(await propsOf(client, node), { to: 'anywhere' });
});

test('a file keeps a partner that has no body, so the joint resumes when that is back', async (t) => {
  const physics = await startJoints(t);
  const { client, step } = physics;
  const { gate, post, leaf } = await openGate(physics);
  await client.call('set', { node: post, behaviors: { body: null } });
  const load = async (node) => (await client.call('load', { document: (await client.call('export', { node })).document })).node;
  const [alone, whole] = [await load(leaf), await load(gate)];
  assert.deepEqual([await partnerOf(client, alone), await partnerOf(client, whole + 2)], [post, whole + 1]);
  await client.call('set', { node: whole + 1, behaviors: { body: POST } });
  await step(1);
  assert.deepEqual((await client.get(whole + 2)).errors, {});
});
