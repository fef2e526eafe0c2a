// One daemon with 500 scenes of 200 nodes. In `busy`, a tenth of the nodes move and each scene has
// two subscribers. In `idle`, nothing moves and nobody watches.
import { setTimeout as sleep } from 'node:timers/promises';
import { addNodes, cpuSecondsOf, peakMemoryOf, startDaemon } from '../harness/daemon.mjs';
import { replay, subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';

const NODES = 200;
const SCENES = Array.from({ length: 500 }, (_, i) => `match ${i}`);
const MOTION = { spin: {}, move: { velocity: [1, 0, 2] } };

/** A scene's `status` covers its last 1,024 ticks, so this leaves the set-up out of them. */
const BUSY_SECONDS = 18;

async function populate(client, isMoving) {
  for (const scene of SCENES) {
    await client.call('createScene', { scene });
    await client.call('use', { scene });
    await addNodes(client, NODES, (i) => ({
      position: [i, 0, 0],
      ...(isMoving && i % 10 === 0 && { behaviors: MOTION }),
    }));
  }
  await client.call('use', { scene: 'main' });
}

/** The share of one core that the daemon takes. */
async function loadOver(pid, seconds) {
  const [cpu, start] = [cpuSecondsOf(pid), performance.now()];
  await sleep(1000 * seconds);
  return (cpuSecondsOf(pid) - cpu) / ((performance.now() - start) / 1000);
}

async function readScenes(client) {
  const statuses = [];
  for (const scene of SCENES) {
    await client.call('use', { scene });
    statuses.push(await client.call('status', { detail: true }));
    await client.call('pause');
  }
  if (statuses.some((status) => status.subscribers.length !== 2 || status.droppedTicks > 0)) {
    throw new Error('a scene lost a subscriber or dropped a tick');
  }
  return statuses.map((status) => status.timing.lateness);
}

const busy = (lab) => ({
  async run() {
    for (const target of ['bench_drain', 'bench_replay']) lab.binary(target);
    const daemon = await startDaemon(lab);
    const drain = await startDrain(lab, daemon.port);
    await populate(daemon.client, true);
    const subscribe = subscribeLine({ encoding: 'binary', rate: 20 });
    for (const scene of SCENES) {
      await drain.ask('join', 2, base64(`${JSON.stringify({ cmd: 'use', scene })}\n${subscribe}\n`));
    }
    await lab.watch(daemon.pid);
    const load = await loadOver(daemon.pid, BUSY_SECONDS);
    const lateness = await readScenes(daemon.client);
    const { least, most } = await drain.ask('settle', 300);
    const copy = await replay(lab, drain.file, 1);
    if (copy.length !== NODES || least < 0.8 * most) throw new Error('a subscriber missed frames');
    const memory = peakMemoryOf(daemon.pid);
    for (const child of [drain, daemon]) await child.stop();
    const worst = (key) => Math.max(...lateness.map((each) => each[key]));
    return { cpu: load, memory, p99: worst('p99'), max: worst('max') };
  },
});

const idle = (lab) => ({
  async run() {
    const daemon = await startDaemon(lab);
    await populate(daemon.client, false);
    const result = { cpu: await loadOver(daemon.pid, 3), memory: peakMemoryOf(daemon.pid) };
    await daemon.stop();
    return result;
  },
});

export default {
  rounds: 1,
  warmUps: 0,
  agree: [],
  sides: { busy, idle },
  figures: [
    { what: '500 scenes: CPU in each second', side: 'busy' },
    { what: '500 scenes: peak memory', side: 'busy', key: 'memory', unit: 'bytes' },
    { what: 'Tick lateness, 99th percentile, worst scene', side: 'busy', key: 'p99', atMost: 1 / 60 },
    { what: 'Tick lateness, worst', side: 'busy', key: 'max' },
    { what: '500 idle scenes: CPU in each second', side: 'idle' },
    { what: '500 idle scenes: peak memory', side: 'idle', key: 'memory', unit: 'bytes' },
  ],
};
