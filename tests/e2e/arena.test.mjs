// examples/arena: its rules over the protocol, and the whole game in two browsers.
/* global document, window */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { addArena, ARENA, ARENA_SCRIPTS, join } from './support/arena.mjs';
import { physicsOf, startPhysics } from './support/bodies.mjs';
import { openPage, Picture } from './support/browser.mjs';
import { Daemon } from './support/daemon.mjs';
import { makeFolder } from './support/gltf.mjs';
import { assertClose } from './support/math.mjs';
import { binFolder, repository } from './support/programs.mjs';
import { untilStatus } from './support/scenes.mjs';
import { newFolder, startStored } from './support/storage.mjs';

const EMPTY = { size: 28, crates: 0, pickups: 0 };
const find = async (client, group) => (await client.call('find', { group })).nodes;
const put = (client, node, position) =>
  client.call('setTransform', { node, position, teleport: true });

/** A browser, and what its player sees and does. */
async function openPlayer(t, url, name) {
  const viewport = { width: 480, height: 320 };
  const page = await openPage(t, `${url}?${new URLSearchParams({ name })}`, {
    viewport,
  });
  await page.locator('#scores [aria-current]').waitFor();
  return {
    page,
    id: await page.evaluate(() => window.arena.client.server.client),
    /** Waits until the server has every key so far. */
    flush: () => page.evaluate(() => window.arena.client.status()),
    seesScores: (rows) =>
      page.waitForFunction((wanted) => {
        const texts = (row) => [...row.children].map((cell) => cell.textContent).join(' ');
        return [...document.querySelectorAll('#scores li')].map(texts).join() === wanted;
      }, rows.join()),
    seesAt: (node, position) =>
      page.waitForFunction(
        ([id, place]) => {
          const { world } = window.arena.client.replica.get(id);
          return place.every((value, axis) => Math.abs(world[12 + axis] - value) < 0.02);
        },
        [node, position],
      ),
  };
}

test('two browsers play: each sees the other move, score once and leave', async (t) => {
  const { folder, write } = makeFolder(t);
  const token = 'the-referee-s-own-long-token';
  const tokens = path.join(folder, write('tokens', `${token} admin\n`));
  const flags = ['--port', 0, '--', '--clock', 'manual', '--tokens', tokens];
  const env = { ...process.env, SCENED_BIN: binFolder };
  const game = await Daemon.start(t, path.join(ARENA, 'run'), flags, { env });
  const [url] = await game.printed(/http:\S+(?=\n)/);
  const { client, step, at } = physicsOf(await game.connect());
  await client.call('hello', { token });

  const ada = await openPlayer(t, url, 'Ada');
  const bo = await openPlayer(t, url, '<b>Bø</b>');
  await ada.page.evaluate(() => window.arena.client.sync());
  await ada.seesScores(['Ada 0', '<b>Bø</b> 0']);
  for (const player of [ada, bo]) player.node = (await client.get(`/arena/players/${player.id}`)).node;

  // A clear lane for each, with one pickup in Bø's.
  const [pickup, ...others] = await find(client, 'pickups');
  await client.call('set', { node: '/arena', behaviors: { arena: EMPTY } });
  for (const node of [...others, ...(await find(client, 'crates'))])
    await client.call('remove', { node });
  await put(client, ada.node, [0, 0, 8]);
  await put(client, bo.node, [0, 0, 10]);
  await put(client, pickup, [-1.5, 0.8, 10]);
  await step(10);

  await ada.page.keyboard.down('KeyD');
  await bo.page.keyboard.down('ArrowLeft');
  await Promise.all([ada.flush(), bo.flush()]);
  await step(30);
  await ada.page.keyboard.up('KeyD');
  await bo.page.keyboard.up('ArrowLeft');
  await Promise.all([ada.flush(), bo.flush()]);
  await step(10);
  await bo.seesAt(ada.node, [3, 0, 8]);
  await ada.seesAt(bo.node, [-3, 0, 10]);
  for (const player of [ada, bo]) await player.seesScores(['<b>Bø</b> 1', 'Ada 0']);
  const picture = await Picture.of(ada.page);
  assert.ok(picture.count('red') > 50 && picture.count('green') > 50, 'both are drawn');

  await ada.page.keyboard.press('Space');
  await ada.flush();
  await step(20);
  const airborne = await at(ada.node);
  assert.ok(airborne[1] > 1);
  await bo.seesAt(ada.node, airborne);

  const { clients } = await client.call('status');
  await bo.page.close();
  await untilStatus(client, (status) => status.clients < clients);
  await step(2);
  await ada.seesScores(['Ada 0']);
  assert.equal(await ada.page.evaluate((id) => window.arena.client.replica.get(id), bo.node), undefined);
  assert.doesNotMatch(game.stderr, /warn|error/i);
});

async function startRules(t, parameters) {
  const scene = await startPhysics(t, ARENA_SCRIPTS);
  await addArena(scene.client, parameters);
  const enter = async (position) => {
    const client = await scene.daemon.connect();
    const node = await join(client, 'bot');
    await put(scene.client, node, position);
    return { node, send: (event) => client.call('input', { node, event }) };
  };
  return { ...scene, enter };
}

test('of two players who reach a pickup together one scores, and another comes', async (t) => {
  const { client, enter, step } = await startRules(t, { ...EMPTY, pickups: 1 });
  const players = [await enter([-0.5, 0, 10]), await enter([0.5, 0, 10])];
  const [pickup] = await find(client, 'pickups');
  await put(client, pickup, [0, 0.8, 10]);
  await step(10);
  const scores = await Promise.all(players.map(async ({ node }) => (await client.get(node)).props.score));
  assert.deepEqual(scores, [1, 0]);
  await step(120);
  assert.equal((await find(client, 'pickups')).length, 1);
});

test('a player pushes crates, cannot go faster by asking, and comes back from a fall', async (t) => {
  const { daemon, client, enter, step, at, body } = await startRules(t, { ...EMPTY, crates: 1 });
  const { node, send } = await enter([0, 0, 10]);
  const [crate] = await find(client, 'crates');
  await put(client, crate, [2, 0.5, 10]);
  for (const x of ['fast', null, [1], 1e308]) await send({ type: 'move', x, z: 0 });
  await send({ type: 'move', x: 1000, z: 0 });
  await step(5);
  assertClose((await body(node)).velocity, [6, 0, 0], 1e-3);
  await step(40);
  assert.ok((await at(crate))[0] > 4);
  await put(client, node, [99, 0, 0]);
  await step(100);
  assert.ok((await at(node)).every((value) => Math.abs(value) < 14));
  assert.doesNotMatch(daemon.stderr, /warn|error/i);
});

test('with --data, the arena comes back once, without its players', async (t) => {
  const data = newFolder();
  const first = await startStored(t, data, ARENA_SCRIPTS);
  await addArena(first.client, { ...EMPTY, crates: 3, pickups: 1 });
  await join(await first.daemon.connect(), 'bot');
  const crates = await find(first.client, 'crates');
  await first.client.call('remove', { node: (await find(first.client, 'pickups'))[0] });
  await first.daemon.crash();
  const { client } = await startStored(t, data, ARENA_SCRIPTS);
  await client.call('step', { ticks: 130 });
  assert.deepEqual(await find(client, 'crates'), crates);
  assert.deepEqual((await client.get('/arena/players')).children, []);
  assert.equal((await find(client, 'pickups')).length, 1);
});

test("the tutorial's code is the example's", () => {
  const tutorial = readFileSync(path.join(repository, 'docs/guides/game.md'), 'utf8');
  const excerpts = [...tutorial.matchAll(/^```\w+ (\S+)\n(.*?)^```/gms)];
  assert.ok(excerpts.length > 5);
  for (const [, file, code] of excerpts)
    assert.ok(readFileSync(path.join(ARENA, file), 'utf8').includes(code), `${file} lacks:\n${code}`);
});
