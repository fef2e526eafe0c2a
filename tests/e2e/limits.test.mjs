// Each limit lets the last allowed size through, refuses the next, and names its flag.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { addChain, assertHarmless, idsOf, times, untilStatus } from './support/scenes.mjs';

const MIB = 1 << 20;

function assertLimited(daemon, client, flag, requests) {
  return assertHarmless(daemon, async () => {
    for (const request of requests) await client.refused(request, 'limit', new RegExp(flag));
  });
}

const lineOfSize = (size) => '{"cmd":"status"}'.padEnd(size);

for (const [flags, size] of [
  [[], 16 * MIB],
  [['--max-line', 100], 100],
]) {
  test(`a line over ${size} bytes is refused, and the connection closes`, async (t) => {
    const { daemon, client } = await startScene(t, flags);
    assert.ok((await client.request(lineOfSize(size))).ok);
    assert.ok((await client.request(`${lineOfSize(size)}\r`)).ok);
    await assertHarmless(daemon, async () => {
      client.write(`{"cmd":"status"}\n${lineOfSize(size + 1)}\n{"cmd":"add"}\n`);
      const [earlier, refusal, ...later] = await client.untilClosed();
      assert.ok(earlier.ok);
      assert.equal(refusal.error.code, 'limit');
      assert.match(refusal.error.message, /--max-line/);
      assert.deepEqual(later, []);
    });
  });
}

test('a line that never ends is refused without waiting for its end', async (t) => {
  const { client } = await startScene(t, ['--max-line', '1KiB']);
  client.write('x'.repeat(4 * MIB));
  assert.match((await client.untilClosed())[0].error.message, /--max-line/);
});

for (const [flags, depth] of [
  [[], 1024],
  [['--max-depth', 3], 3],
]) {
  test(`no node gets more than ${depth} ancestors`, async (t) => {
    const { daemon, client } = await startScene(t, flags);
    const [secondLast, last] = (await addChain(client, depth)).slice(-2);
    const pair = await client.add({ children: [{}] });
    await assertLimited(daemon, client, '--max-depth', [
      { cmd: 'add', parent: last },
      { cmd: 'add', parent: secondLast, children: [{}] },
      { cmd: 'reparent', node: pair, parent: secondLast },
      { cmd: 'duplicate', node: pair, parent: secondLast },
    ]);
    await client.call('reparent', { node: pair, parent: (await client.get(secondLast)).parent });
  });
}

test('--max-nodes counts the root and detached nodes', async (t) => {
  const { daemon, client } = await startScene(t, ['--max-nodes', 5]);
  const node = await client.add({ children: [{}, {}] });
  await client.call('detach', { node });
  await assertLimited(daemon, client, '--max-nodes', [
    { cmd: 'add', children: [{}] },
    { cmd: 'duplicate', node, parent: 1 },
    { cmd: 'batch', commands: [{ cmd: 'add' }, { cmd: 'add' }] },
  ]);
  await client.add();
  await client.refused({ cmd: 'add' }, 'limit');
  await client.call('remove', { node });
  await client.add({ children: [{}, {}] });
});

for (const [flags, size] of [
  [[], 1024],
  [['--max-name', 8], 8],
]) {
  test(`a name takes at most ${size} bytes`, async (t) => {
    const { daemon, client } = await startScene(t, flags);
    const longest = 'é'.repeat(size / 2);
    const node = await client.add({ name: longest, type: longest, groups: [longest] });
    const name = `${longest}x`;
    await assertLimited(daemon, client, '--max-name', [
      { cmd: 'add', name },
      { cmd: 'add', children: [{ type: name }] },
      { cmd: 'set', node, visible: false, name },
      { cmd: 'set', node, groups: ['a', name] },
      { cmd: 'duplicate', node, name },
      { cmd: 'hello', name },
    ]);
  });
}

for (const [flags, size] of [
  [[], MIB],
  [['--max-props', 64], 64],
]) {
  test(`a node's props take at most ${size} bytes, after merging`, async (t) => {
    const { daemon, client } = await startScene(t, flags);
    const longest = 'x'.repeat(size - '{"a":""}'.length);
    const node = await client.add({ props: { a: longest } });
    await assertLimited(daemon, client, '--max-props', [
      { cmd: 'add', props: { a: `${longest}x` } },
      { cmd: 'set', node, name: 'renamed', props: { b: 1 } },
    ]);
    await client.call('set', { node, props: { b: longest, a: null } });
  });
}

for (const [flags, count] of [
  [['--max-batch-time', 600], 100000],
  [['--max-batch', 3], 3],
]) {
  test(`a batch holds at most ${count} commands`, async (t) => {
    const { daemon, client } = await startScene(t, flags);
    const commands = times(count, () => ({ cmd: 'set', node: 1 }));
    assert.equal((await client.call('batch', { commands })).results.length, count);
    commands.push({ cmd: 'add' });
    await assertLimited(daemon, client, '--max-batch', [{ cmd: 'batch', commands }]);
  });
}

test('a batch that runs for too long is undone', async (t) => {
  const { daemon, client } = await startScene(t, ['--max-batch-time', 0.001]);
  const commands = times(50000, () => ({ cmd: 'add' }));
  await assertLimited(daemon, client, '--max-batch-time', [{ cmd: 'batch', commands }]);
});

test('a reply over --max-reply is refused, and undoes its batch', async (t) => {
  const { daemon, client } = await startScene(t, ['--max-reply', '4KiB']);
  const node = await client.add({ children: times(2000, () => ({})) });
  const requests = [
    { cmd: 'tree' },
    { cmd: 'get', node },
    { cmd: 'find' },
    { cmd: 'drawOrder' },
    { cmd: 'batch', commands: [{ cmd: 'add' }, { cmd: 'tree' }] },
    { cmd: 'batch', commands: times(1000, () => ({ cmd: 'add' })) },
  ];
  for (const request of requests) await client.refused(request, 'limit', /--max-reply/);
  assert.deepEqual(idsOf(await client.tree({ fields: [], limit: 2 })), [1, node]);
  assert.equal((await daemon.subscribe()).replica.nodes.size, 2002);
});

test('the default --max-reply is 64 MiB', async (t) => {
  const { client } = await startScene(t);
  const node = await client.add({ props: { text: 'x'.repeat(MIB - 100) } });
  const commands = times(65, () => ({ cmd: 'get', node }));
  await client.refused({ cmd: 'batch', commands }, 'limit', /--max-reply \(67108864/);
});

test('a client beyond --max-clients is told so, and let in once there is room', async (t) => {
  const { daemon, client } = await startScene(t, ['--max-clients', 2]);
  const second = await daemon.connect();
  await second.call('hello');
  const third = await daemon.connect();
  await third.refused({ cmd: 'add' }, 'limit', /--max-clients/);
  await third.untilClosed();
  second.destroy();
  await untilStatus(client, (status) => status.clients === 1);
  assert.equal((await (await daemon.connect()).call('status')).nodes, 1);
});

test('JSON that nests without end is refused', async (t) => {
  const { daemon, client } = await startScene(t);
  const nested = (open, close, depth) => open.repeat(depth) + close.repeat(depth);
  await assertLimited(daemon, client, 'nests|--max-depth', [
    `{"cmd":"add","props":{"a":${nested('[', ']', 100000)}}}`,
    `{"cmd":"add","children":[${nested('{"children":[', ']}', 100000)}]}`,
  ]);
  assert.ok(
    (await client.request(`{"cmd":"add","children":[${nested('{"children":[', ']}', 400)}]}`)).ok,
  );
});

test('input that waits for a tick is bounded', async (t) => {
  const { client } = await startScene(t);
  const input = (size) => ({ cmd: 'input', event: { type: 'x'.repeat(size) } });
  await client.refused(input(70000), 'limit', /event/);
  const replies = await Promise.all(times(200, () => client.request(input(60000))));
  assert.ok(replies[0].ok);
  assert.equal(replies.at(-1).error.code, 'limit');
  await client.call('step');
  assert.ok((await client.request(input(60000))).ok);
});
