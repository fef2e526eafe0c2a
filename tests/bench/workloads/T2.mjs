// 50 small scenes, each with a subscriber, run while another takes each heavy command in turn.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from '../../e2e/support/client.mjs';
import { addNodes, startDaemon } from '../harness/daemon.mjs';
import { subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';

const SCENES = Array.from({ length: 50 }, (_, i) => `match ${i}`);
const MOTION = { spin: {}, move: { velocity: [1, 0, 2] } };
const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));

/** A subtree of `thousands` thousand nodes. */
async function addForest(client, thousands) {
  const top = await client.add();
  const tree = await client.add({ parent: top, children: times(999, (i) => ({ position: [i, 0, 0] })) });
  for (let i = 1; i < thousands; i++) await client.call('duplicate', { node: tree });
  return top;
}

const HEAVY = {
  async 'duplicate and remove a million nodes'(client) {
    const top = await addForest(client, 1000);
    const { node } = await client.call('duplicate', { node: top });
    for (const each of [node, top]) await client.call('remove', { node: each });
  },
  async 'a 16 MiB request'(client) {
    const children = times(16, () => ({ props: { list: times(500_000, (i) => i % 10) } }));
    await client.call('remove', { node: await client.add({ children }) });
  },
  async 'a full batch'(client) {
    const parent = await client.add();
    await client.call('batch', { commands: times(100_000, () => ({ cmd: 'add', parent })) });
    await client.call('remove', { node: parent });
  },
  async 'undo of a large load'(client) {
    await client.call('hello', { history: true });
    await client.call('load', { file: 'large.scene.json' });
    await client.call('undo');
    await client.call('hello', { history: false });
  },
  async 'a script that loops on 20 nodes'(client) {
    const node = await client.add({ children: times(20, () => ({ behaviors: { loop: {} } })) });
    while (!(await client.tree({ node, fields: ['errors'] })).at(-1).errors.loop) await sleep(50);
    await client.call('remove', { node });
  },
  async 'a heap of 5,000 bodies'(client) {
    const crate = (i) => ({
      position: [1.01 * (i % 10), 0.5 + 1.01 * Math.floor(i / 100), 1.01 * (Math.floor(i / 10) % 10)],
      behaviors: { body: { shape: { box: [1, 1, 1] } } },
    });
    const floor = { position: [0, -0.5, 0], behaviors: { body: { kind: 'static', shape: { box: [200, 1, 200] } } } };
    const node = await client.add({ children: [floor, ...times(5000, crate)] });
    await sleep(3000);
    await client.call('remove', { node });
  },
};

function writeFiles(folder) {
  const nodes = [{ depth: 0 }, ...times(500_000, (i) => ({ depth: 1, name: `n${i}` }))];
  writeFileSync(join(folder, 'large.scene.json'), JSON.stringify({ format: 'scened', version: 1, nodes }));
  writeFileSync(join(folder, 'loop.lua'), 'return { onPhysicsProcess = function() while true do end end }');
}

async function openMatch(daemon, drain, scene) {
  const client = await Client.connect(daemon.port);
  await client.call('createScene', { scene });
  await client.call('use', { scene });
  await addNodes(client, 200, (i) => ({ position: [i, 0, 0], ...(i % 10 === 0 && { behaviors: MOTION }) }));
  const subscribe = subscribeLine({ encoding: 'binary', rate: 20 });
  await drain.ask('join', 1, base64(`${JSON.stringify({ cmd: 'hello', scene })}\n${subscribe}\n`));
  return client;
}

const side = (...flags) => (lab) => ({
  async run() {
    lab.binary('bench_drain');
    writeFiles(lab.folder);
    const daemon = await startDaemon(lab, '--assets', lab.folder, '--scripts', lab.folder, '--log-level', 'off', ...flags);
    const drain = await startDrain(lab, daemon.port);
    const matches = [];
    for (const scene of SCENES) matches.push(await openMatch(daemon, drain, scene));
    const read = () => Promise.all(matches.map((client) => client.call('status', { detail: true })));
    await lab.watch(daemon.pid);
    const before = await read();
    let [after, worst] = [before, 0];
    for (const command of Object.values(HEAVY)) {
      await command(daemon.client);
      after = await read();
      worst = Math.max(worst, ...after.map(({ timing }) => timing.lateness.max));
    }
    for (const child of [drain, daemon]) await child.stop();
    const gained = (key) => after.reduce((sum, status, i) => sum + status[key] - before[i][key], 0);
    return { dropped: gained('droppedTicks'), late: (100 * gained('lateTicks')) / gained('tick'), worst };
  },
});

export default {
  rounds: 1,
  warmUps: 0,
  agree: [],
  sides: { scened: side(), 'one-thread': side('--threads', 1) },
  figures: [
    { what: 'Ticks that 50 small scenes drop beside a heavy one', key: 'dropped', unit: 'count', peer: 'one-thread', atMost: 0 },
    { what: 'Their ticks that are a whole tick late', key: 'late', unit: 'percent', peer: 'one-thread', atMost: 1 },
    { what: 'Tick lateness, worst', key: 'worst', peer: 'one-thread' },
  ],
};
