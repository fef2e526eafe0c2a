// The arena on the real clock, with storage and TLS, as clients come and go. See tests/README.md.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { setTimeout as pause } from 'node:timers/promises';

import { writeTokens } from '../e2e/support/access.mjs';
import { addArena, ARENA_SCRIPTS } from '../e2e/support/arena.mjs';
import { Daemon } from '../e2e/support/daemon.mjs';
import { Gltf, randomNodes } from '../e2e/support/gltf_file.mjs';
import { Random } from '../e2e/support/random.mjs';
import { newFolder } from '../e2e/support/storage.mjs';
import { makeCertificate, secureAccess } from '../e2e/support/tls.mjs';
import * as visitors from './visitors.mjs';
import { summarise, watchVitals } from './vitals.mjs';

const MINUTES = Number(process.env.SCENED_MINUTES ?? 20);
const SAMPLE_MS = 5000;
const AT_ONCE = { player: 20, editor: 2, match: 1, operator: 1, stranger: 1 };
// A shorter run is over before memory has settled, so it looks only for faults.
const MINUTES_TO_JUDGE = 10;

/** A scene with so much motion that the store's table of patches fills, and is folded, every minute. */
async function addMill(admin) {
  await admin.call('createScene', { scene: 'mill' });
  await admin.call('use', { scene: 'mill' });
  await admin.add({ children: Array(2000).fill({ behaviors: { spin: {} } }) });
  await admin.call('use', { scene: 'main' });
}

async function open(t) {
  const [data, assets, random] = [newFolder(), newFolder(), new Random(1)];
  const ornament = new Gltf({ nodes: randomNodes(random, 30) });
  ornament.json.nodes[0].mesh = ornament.triangle();
  fs.writeFileSync(path.join(assets, 'ornament.glb'), ornament.glb());

  const certificate = makeCertificate();
  const flags = [
    ...['--listen', '127.0.0.1:0', '--log-level', 'warn', '--tokens', writeTokens()],
    ...['--hello-timeout', '60'], // On a busy machine this process, which decodes every frame, falls behind.
    ...['--data', data, '--assets', assets, '--allow-upload', ...ARENA_SCRIPTS, ...certificate.flags],
  ];
  const daemon = await Daemon.start(t, 'scened', flags, { lifetimeMs: (MINUTES + 2) * 60_000 });
  // Visitors close their own connections, so the test need not keep thousands of them.
  const secure = secureAccess({ after: () => {} }, daemon, certificate.ca);
  const admin = await secure.connect();
  t.after(() => admin.destroy());
  await admin.call('hello', { token: 'admin-token', name: 'viewer' });
  await addMill(admin);
  await addArena(admin, { size: 40, crates: 200, pickups: 20 });
  return { daemon, secure, admin, data, assets, random };
}

test(`${MINUTES} minutes of the arena`, async (t) => {
  const place = await open(t);
  const readVitals = watchVitals(place);
  const [samples, visits] = [[], {}];
  let isOver = false;

  async function keepComing(kind) {
    for (visits[kind] = 0; !isOver; visits[kind]++) await visitors[kind](place);
  }
  async function keepWatch() {
    for (const end = Date.now() + MINUTES * 60_000; !isOver; isOver ||= Date.now() > end) {
      await pause(SAMPLE_MS);
      samples.push(await readVitals());
    }
  }
  const crowd = Object.entries(AT_ONCE).flatMap(([kind, count]) => Array(count).fill(kind));
  try {
    await Promise.all([keepWatch(), ...crowd.map(keepComing)]);
  } catch (cause) {
    throw new Error(`${cause.message}\nThe daemon's log ends:\n${place.daemon.stderr.slice(-4000)}`, { cause });
  } finally {
    isOver = true;
  }

  const failed = (await place.admin.tree({ fields: ['errors'] })).find(({ errors }) => Object.keys(errors ?? {}).length);
  assert.equal(failed, undefined);
  assert.deepEqual((await place.admin.call('scenes')).scenes, ['main', 'mill']);

  const rows = summarise(samples);
  t.diagnostic(`Visits: ${JSON.stringify(visits)}. Medians of each quarter:`);
  for (const { heading, medians } of rows) {
    t.diagnostic(heading.padEnd(30) + medians.map((value) => value.toFixed(2).padStart(9)).join(''));
  }
  const grown = rows.filter(({ isFlat }) => !isFlat).map(({ heading }) => heading);
  if (MINUTES >= MINUTES_TO_JUDGE) assert.deepEqual(grown, [], 'these did not stay flat');
});
