// Clients that do not read, and clients that never stop, cost the others nothing.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { startScene } from './support/daemon.mjs';
import { addCarousel, assertHas, times, untilStatus } from './support/scenes.mjs';
import { assertInSync } from './support/view.mjs';

const MIB = 1 << 20;
const line = (message) => `${JSON.stringify(message)}\n`;

async function subscriberStatus(client, name) {
  const { subscribers } = await client.call('status', { detail: true });
  return subscribers.find((subscriber) => subscriber.name === name);
}

for (const encoding of ['json', 'binary', 'packed']) {
  test(`a stalled ${encoding} subscriber costs bounded memory, and is exact again`, async (t) => {
    const { daemon, client } = await startScene(t);
    await addCarousel(client, 100);
    const [board, doomed] = [await client.add(), await client.add()];
    const stalled = await daemon.subscribe({ encoding });
    await stalled.call('hello', { name: 'stalled' });
    stalled.stopReading();
    const ticks = 200;
    for (let i = 0; i < ticks; i++) {
      await client.call('set', { node: board, props: { text: String(i).padEnd(100000) } });
      await client.call('step');
    }
    await client.call('remove', { node: doomed });
    await client.call('setTransform', { node: board, position: [9, 9], teleport: true });
    await client.call('step');

    const { queuedBytes, lag } = await subscriberStatus(client, 'stalled');
    assert.ok(
      queuedBytes < 2 * MIB && lag > ticks / 2,
      `${queuedBytes} bytes, ${lag} ticks behind`,
    );
    stalled.readOn();
    await stalled.until(() => stalled.replica.last.tick === ticks + 1 && stalled.replica.isWhole);
    assert.ok(stalled.frames.length < ticks / 2, `it was sent ${stalled.frames.length} frames`);
    assert.ok(stalled.frames.some((frame) => frame.teleported?.includes(board)));
    await assertInSync(stalled);
    assertHas(await subscriberStatus(client, 'stalled'), { lag: 0 });
  });
}

test('on the real clock, a stalled subscriber holds up neither ticks nor readers', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real']);
  await addCarousel(client, 1000);
  const stalled = await daemon.subscribe();
  stalled.stopReading();
  const reader = await daemon.subscribe({ encoding: 'binary' });
  const isFarBehind = ({ subscribers }) => subscribers.some(({ lag }) => lag > 20);
  const { tick } = await untilStatus(client, isFarBehind, { detail: true });
  await reader.until(() => reader.replica.last.tick > tick + 5);
  await client.call('pause');
  stalled.readOn();
  for (const subscriber of [stalled, reader]) await assertInSync(subscriber);
});

test('a client that does not read its replies is not read from', async (t) => {
  const { daemon, client } = await startScene(t);
  const node = await client.add({ props: { text: 'x'.repeat(100000) } });
  const deaf = await daemon.connect();
  deaf.stopReading();
  const count = 400;
  const pair =
    line({ cmd: 'translate', node, by: [1, 0], quiet: true }) + line({ cmd: 'get', node });
  deaf.write(pair.repeat(count));
  deaf.halfClose();

  // Each of these takes a turn, in which the daemon would run at least one of the other's commands.
  for (let i = 0; i < 4 * count; i++) await client.call('status');
  const [done] = (await client.get(node)).position;
  assert.ok(done > 0 && done < count / 2, `${done} commands ran`);

  deaf.readOn();
  assert.deepEqual(
    (await deaf.untilClosed()).map((reply) => reply.position[0]),
    times(count, (i) => i + 1),
  );
});

test('a flood of commands starves neither other clients nor the tick', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real', '--tick-rate', 1000]);
  const node = await client.add();
  const count = 100000;
  const busy = await daemon.connect();
  busy.write(line({ cmd: 'translate', node, by: [1, 0], quiet: true }).repeat(count));
  const ticksMeanwhile = new Set();
  for (let done = 0; done < count;) {
    [done] = (await client.get(node)).position;
    if (done > 0) ticksMeanwhile.add((await client.call('status')).tick);
  }
  assert.ok(ticksMeanwhile.size > 3, `${ticksMeanwhile.size} ticks were seen during the flood`);
});

test('a long step lets other clients in between its ticks', async (t) => {
  const { daemon, client } = await startScene(t);
  (await daemon.connect()).write(line({ cmd: 'step', ticks: 1e9 }));
  const { tick } = await untilStatus(client, (status) => status.tick > 0);
  const node = await client.add({ behaviors: { move: { velocity: [60, 0, 0] } } });
  await untilStatus(client, (status) => status.tick > tick + 10000);
  while ((await client.get(node)).position[0] === 0);
  assert.ok((await client.call('status')).tick < 1e9);
});

test('a crowd joins a moving scene at once, and each gets all of it', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real']);
  await client.add({ children: times(1500, (i) => ({ position: [i, 0, 0] })) });
  await addCarousel(client, 5);
  const options = (i) => ({ encoding: i % 2 ? 'json' : 'binary', rate: 5 });
  const crowd = await Promise.all(times(40, (i) => daemon.subscribe(options(i))));
  for (const { replica } of crowd) assert.equal(replica.nodes.size, 1508);
  await client.call('pause');
  for (const subscriber of crowd.slice(-2)) await assertInSync(subscriber);
});

test('status with detail reports on ticks and on each subscriber', async (t) => {
  const { daemon, client } = await startScene(t, ['--clock', 'real']);
  await addCarousel(client, 10);
  const subscriber = await daemon.subscribe();
  const hello = await subscriber.call('hello', { name: 'screen' });
  await subscriber.until(() => subscriber.frames.length > 10);
  const received = subscriber.bytesReceived;
  const { timing, subscribers } = await client.call('status', { detail: true });
  assert.ok(timing.tickTime.mean > 0 && timing.tickTime.max >= timing.tickTime.p99);
  assert.equal(subscribers.length, 1);
  assertHas(subscribers[0], { client: hello.client, name: 'screen' });
  assert.ok(subscribers[0].bytesSent >= received && subscribers[0].bytesPerSecond > 0);
});
