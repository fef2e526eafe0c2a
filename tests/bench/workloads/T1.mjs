// Two scenes whose ticks each take longer than they stand for, so each would fill a core. The
// measure is the wall clock for each tick that the two get through together.
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Client } from '../../e2e/support/client.mjs';
import { startDaemon } from '../harness/daemon.mjs';

const SCRIPTS = fileURLToPath(new URL('../scenes', import.meta.url));
const SECONDS = 2;

/** At this rate, 10,000 scripts are more than any core can keep up with. */
const TICK_RATE = 2000;

async function openMatch(port, scene) {
  const client = await Client.connect(port);
  await client.call('createScene', { scene });
  await client.call('use', { scene });
  await client.call('pause');
  await client.add({ children: Array.from({ length: 10_000 }, () => ({ behaviors: { turn: {} } })) });
  return client;
}

const side = (...flags) => async (lab) => {
  const daemon = await startDaemon(lab, '--scripts', SCRIPTS, '--tick-rate', TICK_RATE, ...flags);
  const matches = [await openMatch(daemon.port, 'one'), await openMatch(daemon.port, 'two')];
  const all = (cmd) => Promise.all(matches.map((client) => client.call(cmd)));
  const ticks = async () => (await all('status')).reduce((sum, { tick }) => sum + tick, 0);
  return {
    pid: daemon.pid,
    async run() {
      await all('resume');
      const [first, start] = [await ticks(), performance.now()];
      await sleep(1000 * SECONDS);
      const [count, seconds] = [(await ticks()) - first, (performance.now() - start) / 1000];
      await all('pause');
      if (count > 0.95 * 2 * TICK_RATE * seconds) throw new Error('the scenes did not fill their cores');
      return { wall: seconds / count };
    },
  };
};

export default {
  rounds: 5,
  warmUps: 1,
  agree: [],
  sides: { scened: side(), 'one-thread': side('--threads', 1) },
  figures: [{ what: 'A tick of two scenes that each fill a core', key: 'wall', peer: 'one-thread', faster: 1.7 }],
};
