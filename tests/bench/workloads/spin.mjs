import { addTree, cpuSecondsOf, readTree, startDaemon } from '../harness/daemon.mjs';
import { three } from '../harness/tree.mjs';

const NODES = 100_000;

async function scened(lab) {
  const { pid, client } = await startDaemon(lab, '--clock', 'manual');
  await addTree(client, NODES, () => true);
  return {
    pid,
    async run(_, count) {
      const start = cpuSecondsOf(pid);
      for (let i = 0; i < count; i++) await client.call('step');
      return { cpu: (cpuSecondsOf(pid) - start) / count };
    },
    result: () => readTree(client, NODES),
  };
}

export default {
  ticks: 8,
  sides: { scened, 'three.js': three('spin') },
  figures: [{ what: '100,000 nodes spin, stepped by socket', peer: 'three.js', faster: 12 }],
};
