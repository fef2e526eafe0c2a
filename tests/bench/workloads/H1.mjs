// One daemon with 4,000 scenes that nobody is in. Each has one static body. The sides with 400 show
// whether making a scene takes longer the more there are.
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuSecondsOf, peakMemoryOf, startDaemon } from '../harness/daemon.mjs';

const FLOOR = { behaviors: { body: { kind: 'static', shape: { box: [20, 1, 20] } } } };

/** Enough for the last scene to fall asleep, and for its last commit. */
const SETTLING_SECONDS = 1;
const RESTING_SECONDS = 2;

async function populate(client, count) {
  const start = performance.now();
  for (let i = 0; i < count; i++) {
    const scene = `room ${i}`;
    await client.call('createScene', { scene });
    await client.call('use', { scene });
    await client.call('add', FLOOR);
  }
  await client.call('use', { scene: 'room 0' });
  const seconds = (performance.now() - start) / 1000;
  const { errors } = await client.get(2);
  if (errors.body) throw new Error(`the body is inactive: ${errors.body.message}`);
  return seconds;
}

async function rest(pid) {
  await sleep(1000 * SETTLING_SECONDS);
  const [cpu, start] = [cpuSecondsOf(pid), performance.now()];
  await sleep(1000 * RESTING_SECONDS);
  return { cpu: (cpuSecondsOf(pid) - cpu) / ((performance.now() - start) / 1000), memory: peakMemoryOf(pid) };
}

const rooms = (count, isStored) => (lab) => ({
  async run() {
    const daemon = await startDaemon(lab, ...(isStored ? ['--data', lab.temporaryPath()] : []));
    await lab.watch(daemon.pid);
    const seconds = await populate(daemon.client, count);
    daemon.client.destroy();
    const atRest = count > 400 ? await rest(daemon.pid) : {};
    await daemon.stop();
    return { seconds, ...atRest };
  },
});

// Linear growth is 10 times as much, and quadratic growth 100 times.
const figuresOf = (side, peer, suffix) => [
  { what: `4,000 scenes${suffix}: CPU in each second`, side, atMost: 0.02 },
  { what: `4,000 scenes${suffix}: peak memory`, side, key: 'memory', unit: 'bytes', atMost: 200e6 },
  { what: `4,000 scenes${suffix}: making them`, side, key: 'seconds', peer, within: 12 },
];

export default {
  rounds: 3,
  warmUps: 0,
  agree: [],
  sides: {
    scened: rooms(4000, false),
    400: rooms(400, false),
    stored: rooms(4000, true),
    '400 stored': rooms(400, true),
  },
  figures: [...figuresOf('scened', '400', ''), ...figuresOf('stored', '400 stored', ', stored')],
};
