// Scenes on threads of their own: none waits for another, and connections move between them.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';

import { logIn, untilDismissed, writeTokens } from './support/access.mjs';
import { Daemon, startDaemon } from './support/daemon.mjs';
import { binFolder, run } from './support/programs.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { script, scriptFolder } from './support/scripts.mjs';
import { folderFrom, newFolder, startStored } from './support/storage.mjs';
import { startSecure } from './support/tls.mjs';

const line = (request) => `${JSON.stringify(request)}\n`;
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

// ---- Busy scenes

const SCRIPTS = scriptFolder({
  stuck: script('function M.onPhysicsProcess(node) print("stuck in " .. node.parameters.scene) while true do end end'),
});

const stuckFor = (seconds) => ['--scripts', SCRIPTS, '--max-script-time', seconds, '--tokens', writeTokens()];

/** Keeps a scene's thread in one tick until its script runs out of time. `isOver` says if it has. */
async function occupy(daemon, admin, scene) {
  if (scene !== 'main') await admin.call('createScene', { scene });
  const driver = await logIn(daemon, 'admin-token', { scene });
  await driver.add({ behaviors: { stuck: { scene } } });
  const busy = { isOver: false };
  busy.ended = driver.request({ cmd: 'step' }, () => (busy.isOver = true)).catch(() => {});
  await daemon.printed(new RegExp(`stuck in ${scene}`), 'stderr');
  return busy;
}

test('a busy scene holds up no other scene, and nothing that belongs to the whole server', async (t) => {
  const daemon = await startDaemon(t, ['--threads', 2, ...stuckFor(3), '--data', newFolder()]);
  const admin = await logIn(daemon, 'admin-token');
  await admin.call('createScene', { scene: 'quiet' });
  await admin.call('use', { scene: 'quiet' });
  const trapped = await logIn(daemon, 'player-token');
  // That is more busy scenes than threads, so a spare one has to step in.
  const busy = [];
  for (const scene of ['main', 'second', 'third']) busy.push(await occupy(daemon, admin, scene));

  const late = await logIn(daemon, 'admin-token', { scene: 'quiet' });
  await late.add({ name: 'stored' });
  await late.call('step');
  await admin.call('createScene', { scene: 'new' });
  await admin.call('dropScene', { scene: 'new' });
  await admin.call('createToken', { role: 'viewer' });
  const { details } = await admin.call('scenes', { detail: true });
  assert.deepEqual(details.map((it) => [it.scene, it.clients]), [['main', 2], ['quiet', 2], ['second', 1], ['third', 1]]);
  assert.equal((await admin.call('kick', { client: trapped.id })).connections, 1);
  assert.equal((await daemon.fetch('/healthz')).status, 200);
  const metrics = await daemon.fetch('/metrics', { headers: { authorization: 'Bearer admin-token' } });
  assert.match(String(metrics.body), /^scened_scene_nodes{scene="quiet"} 2$/m);
  assert.deepEqual(busy.map((it) => it.isOver), [false, false, false]);
  assert.equal((await untilDismissed(trapped)).reason, 'kicked');
});

test('/healthz fails once a scene hangs', async (t) => {
  const { daemon } = await startStored(t, newFolder(), ['--threads', 2, ...stuckFor(1000), '--max-batch-time', 1]);
  await occupy(daemon, null, 'main');
  let health = await daemon.fetch('/healthz');
  assert.equal(health.status, 200);
  // Nothing announces a hang, so this asks as a supervisor would.
  while (health.status === 200) health = await new Promise((wake) => setTimeout(wake, 250)).then(() => daemon.fetch('/healthz'));
  assert.deepEqual([health.status, String(health.body)], [503, 'a scene hangs\n']);
  await daemon.crash();
});

// ---- Between threads

/** Sends a client towards a scene that cannot take it in yet, and waits until it has left its own. */
async function sendOff(admin, client, scene) {
  const count = async () => (await admin.call('status')).clients;
  const before = await count();
  const replies = Promise.allSettled([client.request({ cmd: 'use', scene }), client.request({ cmd: 'get', node: 1 })]);
  while ((await count()) === before);
  return { replies };
}

test('a scene that is dropped or closed while a connection is on its way gives sceneDropped', async (t) => {
  const daemon = await startDaemon(t, ['--threads', 2, ...stuckFor(1), '--guests', 'player']);
  const admin = await logIn(daemon, 'admin-token');
  for (const [scene, ending] of [['doomed', { cmd: 'dropScene' }], ['closed', { cmd: 'setScene', guests: false }]]) {
    const [guest, other] = [await logIn(daemon), await logIn(daemon, 'admin-token')];
    await admin.call('createScene', { scene, guests: true });
    const driver = await logIn(daemon, 'admin-token', { scene });
    await driver.add({ behaviors: { stuck: { scene } } });
    driver.write(line({ cmd: 'step' }));
    await daemon.printed(new RegExp(`stuck in ${scene}`), 'stderr');
    const ended = other.request({ ...ending, scene });
    const [use, get] = (await (await sendOff(admin, guest, scene)).replies).map((it) => it.value);
    assert.ok((await ended).ok && use.ok);
    assert.match(get.error.message, /scene was dropped/);
    assert.deepEqual(guest.events, [{ event: 'sceneDropped', scene }]);
    await guest.call('use', { scene: 'main' });
  }
});

test('a token that is revoked while its connection is on its way closes that connection', async (t) => {
  const daemon = await startDaemon(t, ['--threads', 2, ...stuckFor(1)]);
  const admin = await logIn(daemon, 'admin-token');
  const { token } = await admin.call('createToken', { role: 'editor' });
  const holder = await logIn(daemon, token);
  await occupy(daemon, admin, 'busy');
  const { replies } = await sendOff(admin, holder, 'busy');
  await admin.call('revokeToken', { token });
  assert.equal((await untilDismissed(holder)).reason, 'revoked');
  assert.deepEqual((await replies).map((it) => it.value?.ok), [true, undefined]);
});

test('a stop answers a connection that is on its way, and tells it why it ends', async (t) => {
  const daemon = await startDaemon(t, ['--threads', 2, ...stuckFor(1)]);
  const [admin, traveller] = [await logIn(daemon, 'admin-token'), await logIn(daemon, 'player-token')];
  await occupy(daemon, admin, 'busy');
  const { replies } = await sendOff(admin, traveller, 'busy');
  daemon.child.kill();
  assert.equal((await untilDismissed(traveller)).reason, 'stopping');
  assert.ok((await replies)[0].value.ok);
  await daemon.closed;
});

const TRANSPORTS = {
  TCP: async (t, flags) => (await startDaemon(t, flags)).connect(),
  WebSocket: async (t, flags) => (await startDaemon(t, flags)).connectWebSocket(),
  TLS: async (t, flags) => (await startSecure(t, flags)).secure.connect(),
  'WebSocket over TLS': async (t, flags) => (await startSecure(t, flags)).secure.connectWebSocket(),
};

for (const [name, connect] of Object.entries(TRANSPORTS)) {
  test(`${name}: pipelined commands follow their connection in order, with writes under way`, async (t) => {
    const client = await connect(t, ['--threads', 3]);
    const scenes = ['main', 'b', 'c'];
    for (const scene of scenes) {
      if (scene !== 'main') await client.call('createScene', { scene });
      await client.call('use', { scene });
      await client.add({ name: 'bulk', props: { text: scene[0].repeat(700_000) } });
    }
    // Each reply to `get` is more than a socket takes at once, so the next move finds it half sent.
    const hops = times(60, (i) => scenes[(i * i + (i >> 1)) % 3]);
    const replies = await Promise.all(hops.flatMap((scene, i) => [
      client.call(i % 2 ? 'use' : 'hello', { scene }),
      client.call('add', { name: `hop ${i}` }),
      client.call('get', { node: '/bulk' }),
    ]));
    hops.forEach((scene, i) => assert.ok(replies[3 * i + 2].props.text === scene[0].repeat(700_000), `hop ${i}`));
    for (const scene of scenes) {
      await client.call('use', { scene });
      const names = (await client.tree({ fields: ['name'] })).slice(2).map((it) => it.name);
      assert.deepEqual(names, hops.flatMap((each, i) => (each === scene ? [`hop ${i}`] : [])));
    }
  });
}

test('a first command that is not hello runs in the main scene, even if the input ends with it', async (t) => {
  const daemon = await startDaemon(t, ['--threads', 2]);
  for (const padding of [0, 400_000]) {
    const client = await daemon.connect();
    client.write(line({ cmd: 'add', props: { padding: 'x'.repeat(padding) } }) + line({ cmd: 'status' }));
    client.halfClose();
    const [added, status] = await client.untilClosed();
    assert.deepEqual([added.ok, status.scene, status.nodes], [true, 'main', added.node]);
  }
});

// ---- Limits

test('--threads 0 is refused', async () => {
  const { code, stderr } = await run('scened', ['--listen', '127.0.0.1:0', '--threads', '0']);
  assert.equal(code, 2);
  assert.match(stderr, /--threads must be from 1 to 1024, not 0/);
});

test('scenes share loops when descriptors are scarce, and give them back when they are empty', async (t) => {
  const command = [path.join(binFolder, 'scened'), '--listen', '127.0.0.1:0', '--clock', 'manual', '--threads', '2'];
  const daemon = await Daemon.start(t, '/bin/sh', ['-c', 'ulimit -n 200 && exec "$0" "$@"', ...command]);
  const admin = await daemon.connect();
  await admin.call('status');
  const descriptors = () => fs.readdirSync(`/proc/${daemon.child.pid}/fd`).length;
  const before = descriptors();
  const clients = [];
  for (const scene of times(60, (i) => `room ${i}`)) {
    await admin.call('createScene', { scene });
    clients.push(await logIn(daemon, undefined, { scene }));
    await clients.at(-1).add({ name: scene });
  }
  for (const [i, client] of clients.entries()) {
    assert.equal((await client.get(2)).name, `room ${i}`);
    client.destroy();
    await admin.call('dropScene', { scene: `room ${i}` });
  }
  while (descriptors() > before) await admin.call('status');
});

// ---- Everything at once

const LIVELY = scriptFolder({
  lively: script(`
    function M.onPhysicsProcess(node) node.state.ticks = (node.state.ticks or 0) + 1 node:rotateY(0.1) end
    function M.onClientJoined(node, client) scene.emit("welcome", { who = client }) end`),
});

const FURNITURE = {
  name: 'furniture',
  behaviors: { lively: {} },
  children: [
    { behaviors: { body: { kind: 'static', shape: { box: [9, 1, 9] } } } },
    ...times(3, (i) => ({ position: [i, 2, 0], behaviors: { body: { shape: { sphere: 0.4 }, restitution: 0.9 } } })),
  ],
};

/** The names of the marks in each scene, by its serial. */
async function readMarks(daemon) {
  const client = await logIn(daemon, 'admin-token');
  const marks = new Map();
  for (const scene of (await client.call('scenes')).scenes) {
    const { sceneSerial = 0 } = await client.call('use', { scene });
    const names = (await client.tree({ fields: ['name'] })).map((it) => it.name);
    marks.set(sceneSerial, new Set(names.filter((name) => name.startsWith('mark'))));
  }
  return marks;
}

for (const seed of seeds(1)) {
  test(`clients hop among scenes that come and go, and nothing is lost (seed ${seed})`, async (t) => {
    const data = newFolder();
    const flags = ['--threads', 4, '--clock', 'real', '--scripts', LIVELY, '--tokens', writeTokens()];
    const { daemon } = await startStored(t, data, flags);
    const names = ['main', 'a', 'b', 'c', 'd', 'e'];
    const { document } = await (async (maker) => maker.call('export', { node: await maker.add(FURNITURE) }))(await logIn(daemon, 'admin-token'));
    const acknowledged = [];
    const backups = [];

    /** Other clients get in the way, and these are the only ways in which they can. */
    async function attempt(client, cmd, fields) {
      const reply = await client.request({ cmd, ...fields });
      assert.ok(reply.ok || ['not_found', 'conflict'].includes(reply.error.code), JSON.stringify(reply));
      return reply;
    }

    async function wander(number) {
      const random = new Random(100 * seed + number);
      const client = await (number % 2 ? daemon.connect() : daemon.connectWebSocket());
      await client.call('hello', { token: 'admin-token' });
      const actions = {
        async hop() {
          const name = `mark ${number} ${random.below(1e9)}`;
          const [use, add] = await Promise.all([
            attempt(client, 'use', { scene: random.pick(names) }),
            attempt(client, 'add', { name }),
          ]);
          if (use.ok && add.ok) acknowledged.push({ serial: use.sceneSerial ?? 0, name });
          if (use.ok && random.chance(0.5)) {
            await client.request({ cmd: 'subscribe', encoding: random.pick(['json', 'binary']) }, (reply) => {
              if (reply.ok) client.replica = { receive: (frame) => frame };
            });
          }
        },
        create: () => attempt(client, 'createScene', { scene: random.pick(names), ...(random.chance(0.7) && { document }) }),
        drop: () => attempt(client, 'dropScene', { scene: random.pick(names.slice(1, -1)) }),
        open: () => attempt(client, 'setScene', { scene: random.pick(names), guests: true }),
        list: () => attempt(client, 'scenes', { detail: true }),
        copy: () => attempt(client, 'export', { state: true }),
        clone: () => attempt(client, 'createScene', { scene: random.pick(names), from: random.pick(names) }),
        async play() {
          const scene = `play ${number}`;
          const version = random.chance(0.5) ? 1 + random.below(3) : undefined;
          await attempt(client, 'createScene', { scene, from: random.pick(names), version, temporary: true });
          if ((await attempt(client, 'use', { scene })).ok) {
            const { versions } = await client.call('saveVersion', { name: 'start' }).then(() => client.call('versions'));
            await client.call('add', {});
            await client.call('restoreVersion', { version: versions[0].version });
            await client.call('dropScene', { scene });
          }
        },
        save: () => attempt(client, 'saveVersion', { name: `by ${number}` }),
        forget: () => attempt(client, 'deleteVersion', { version: 1 + random.below(3) }),
        async giveUp() {
          const quitter = await logIn(daemon, 'admin-token');
          quitter.write(line(random.pick([{ cmd: 'saveVersion', name: 'x' }, { cmd: 'createScene', scene: 'a', from: 'main' }])));
          quitter.destroy();
        },
        scrape: () => daemon.fetch('/metrics', { headers: { authorization: `Bearer ${random.pick(['admin', 'viewer'])}-token` } }),
        hide: () => attempt(client, 'add', { audience: [1] }),
        async visit() {
          const { token } = await client.call('createToken', { role: 'player' });
          const player = await logIn(daemon, token);
          player.write(line({ cmd: 'use', scene: random.pick(names) }) + line({ cmd: 'emit', name: 'hello' }));
          await client.call('revokeToken', { token });
          assert.equal((await untilDismissed(player)).reason, 'revoked');
        },
        async backUp() {
          const before = acknowledged.length;
          const { file } = await attempt(client, 'backup');
          if (file) backups.push({ file, before });
        },
      };
      const weights = { hop: 12, create: 4, drop: 1.5, open: 1, list: 1, copy: 1, scrape: 1, hide: 1, visit: 1, backUp: 0.3 };
      Object.assign(weights, { clone: 2, play: 1, save: 2, forget: 0.5, giveUp: 0.5 });
      for (let left = rounds(80); left > 0; left--) await actions[left === 20 ? 'backUp' : random.weighted(weights)]();
    }

    await Promise.all(times(6, wander));
    const living = await readMarks(daemon);
    assert.doesNotMatch(daemon.stderr, /error|Sanitizer/);
    await daemon.crash();

    const assertHas = (marks, count) => {
      for (const { serial, name } of acknowledged.slice(0, count)) assert.ok(marks.get(serial)?.has(name) ?? !living.has(serial), name);
    };
    assertHas(living, Infinity);
    assert.ok(acknowledged.some(({ serial }) => serial > 0 && living.has(serial)) && backups.length > 0);
    assert.deepEqual(await readMarks((await startStored(t, data, flags)).daemon), living);
    const { file, before } = backups.at(-1);
    assertHas(await readMarks((await startStored(t, folderFrom(path.join(data, file)), flags)).daemon), before);
  });
}
