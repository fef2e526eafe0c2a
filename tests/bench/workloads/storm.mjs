// 200 clients join a scene of 100,000 nodes at once, while ten others never read. 100 nodes move at
// each tick, so that there is always something for the ten to fall behind on.
import { setTimeout as sleep } from 'node:timers/promises';
import { addTree, peakMemoryOf, readTree, startDaemon } from '../harness/daemon.mjs';
import { replay, subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';
import { checkSame } from '../harness/results.mjs';

const NODES = 100_000;
const ENCODINGS = ['json', 'binary'];

/** The daemon's figures cover some 17 seconds, so a longer storm takes several readings. */
async function worstLateness(client, storm) {
  const readings = [];
  for (let isOver = false; !isOver; ) {
    isOver = await Promise.race([storm.then(() => true), sleep(10_000, false, { ref: false })]);
    readings.push((await client.call('status', { detail: true })).timing.lateness);
  }
  const worst = (key) => Math.max(...readings.map((reading) => reading[key]));
  return { p99: worst('p99'), max: worst('max') };
}

async function checkFirstReader(lab, client, drain) {
  await client.call('pause');
  await drain.ask('settle', 300);
  const copy = await replay(lab, drain.file, 1);
  if (copy.length !== NODES) throw new Error(`a reader has ${copy.length} nodes`);
  const rows = await readTree(client, NODES);
  const sample = rows.map(([node]) => copy[node]);
  checkSame({ name: 'the daemon', rows }, { name: 'a reader', rows: sample }, 0.005);
}

/** The daemon is new and has not idled, so few quiet ticks thin out its figures. */
const storm = (encoding) => (lab) => {
  const greeting = base64(`${subscribeLine({ encoding })}\n`);
  for (const target of ['bench_drain', 'bench_replay']) lab.binary(target);

  async function run() {
    const daemon = await startDaemon(lab);
    const { pid, port, client } = daemon;
    const [readers, idlers] = [await startDrain(lab, port), await startDrain(lab, port)];
    await addTree(client, NODES, (i) => i % 10_000 === 0);

    await lab.watch(pid);
    await idlers.ask('stall', 10, greeting);
    const start = performance.now();
    const joined = readers.ask('join', 200, greeting).then(() => performance.now() - start);
    const lateness = await worstLateness(client, joined);
    await sleep(2000); // The ten get time to fall behind before memory is read.
    const memory = peakMemoryOf(pid);
    await checkFirstReader(lab, client, readers);

    for (const child of [readers, idlers, daemon]) await child.stop();
    return { ...lateness, memory, untilWhole: (await joined) / 1000 };
  }
  return { run };
};

export default {
  rounds: 1,
  warmUps: 0,
  agree: [],
  sides: Object.fromEntries(ENCODINGS.map((encoding) => [encoding, storm(encoding)])),
  figures: ENCODINGS.flatMap((side) => [
    { what: `Tick lateness, 99th percentile, ${side}`, side, key: 'p99', atMost: 1 / 60 },
    { what: `Tick lateness, worst, ${side}`, side, key: 'max' },
    { what: `Peak memory, ${side}`, side, key: 'memory', unit: 'bytes', atMost: 2 ** 30 },
    { what: `Until all 200 are whole, ${side}`, side, key: 'untilWhole', atMost: 60 },
  ]),
};
