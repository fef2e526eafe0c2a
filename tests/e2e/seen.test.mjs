// `seen`, `asSeenBy` and the round trip.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { assertClose } from './support/math.mjs';
import { attach, propsOf, script, startScripted } from './support/scripts.mjs';
import { next, open } from './support/web_client.mjs';

/** Its node's x is the tick, so a ray along x tells which tick it met. */
const judge = script(`
  local function tickSeenBy(node, client)
    local hit = scene.raycast{from = {-1, 0, 0}, to = {1e6, 0, 0}, asSeenBy = client}
    assert(math.abs(node:get({"position"}, {asSeenBy = client}).position[1] - hit.point.x - 0.5) < 1e-6)
    return hit.point.x + 0.5
  end
  function M.onPhysicsProcess(node)
    node:setPosition(scene.getTick() + 1, 0, 0)
    if node.state.client then node:setProp("later", tickSeenBy(node, node.state.client)) end
  end
  function M.onInput(node, event, client)
    node.state.client = client
    node:setProp(event.type, {tick = tickSeenBy(node, client), now = scene.getTick(), clients = scene.getClients()})
  end`);

async function startJudge(t, flags) {
  const { daemon, client } = await startScripted(t, { judge }, flags);
  const node = await attach(client, 'judge');
  await client.call('set', { node, behaviors: { body: { kind: 'kinematic', shape: { box: [1, 1, 1] } } } });
  const send = (type, seen) => client.call('input', { node, event: { type }, seen });
  return { daemon, client, node, send, verdicts: () => propsOf(client, node) };
}

test('each input is judged at its own tick, within the window', async (t) => {
  const { client, send, verdicts } = await startJudge(t);
  await client.call('step', { ticks: 100 });
  const claims = { none: undefined, old: -1e300, future: 1e300, honest: 90.25 };
  for (const [type, seen] of Object.entries(claims)) await send(type, seen);
  await client.call('step');
  const judged = await verdicts();
  assertClose([...Object.keys(claims).map((it) => judged[it].tick), judged.later], [100, 85, 100, 90.25, 90.25]);
  await client.call('step', { ticks: 20 });
  assertClose([(await verdicts()).later], [105]);
});

test('--rewind holds the window too', async (t) => {
  const { client, send, verdicts } = await startJudge(t, ['--rewind', 0.1]);
  await client.call('step', { ticks: 100 });
  await send('old', 0);
  await client.call('step');
  assertClose([(await verdicts()).old.tick], [94]);
});

test('the TypeScript client says what its replica shows', async (t) => {
  const { daemon, client, node, verdicts } = await startJudge(t);
  const player = await open(t, daemon.address, { delay: 0.1 });
  await player.subscribe();
  for (let i = 0; i < 30; i++) {
    await client.call('step');
    await player.sync();
    player.replica.advance(1 / 60.5);
  }
  const shown = player.replica.get(node).world[12];
  assert.ok(shown < 25 && !Number.isInteger(shown), `${shown}`);
  await player.input({ node, event: { type: 'shot' } });
  await client.call('step');
  assertClose([(await verdicts()).shot.tick], [shown]);
});

test('a late answer to a ping gains half a second at most', async (t) => {
  const { daemon, client, node } = await startJudge(t, ['--clock', 'real', '--rewind', 5]);
  const watcher = await open(t, daemon.address);
  await watcher.subscribe();
  const until = (tick) => next(watcher, 'frame', () => watcher.replica.tick >= tick);
  const pingsOf = ({ events }) => events.filter(({ event }) => event === 'ping');
  const [liar, released] = [await daemon.subscribe({ ping: true }), await daemon.subscribe()];
  const { client: id } = await liar.call('hello');
  await until(watcher.replica.tick + 70);
  await liar.call('sync');
  const [{ echo }, ...more] = pingsOf(liar);
  assert.deepEqual([more, pingsOf(released)], [[], []]);
  const roundTrips = (clients) => new Map(clients.map((it) => [it.client, it.roundTrip]));
  await liar.call('pong', { echo: echo + 1 });
  assert.equal(roundTrips((await client.call('clients')).clients).get(id), undefined);

  await liar.call('pong', { echo });
  await until((await liar.call('input', { node, event: { type: 'shot' }, seen: 0 })).tick);
  const { tick, now, clients } = (await propsOf(client, node)).shot;
  assertClose([now - tick], [45]);
  assert.ok(roundTrips(clients).get(id) > 0.5);
  assert.ok(roundTrips(clients).get(watcher.server.client) > 0);
});
