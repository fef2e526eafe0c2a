import { statSync } from 'node:fs';
import { join } from 'node:path';
import { addNodes, idOf, readTree, startDaemon } from '../harness/daemon.mjs';
import { checkSame } from '../harness/results.mjs';
import { parentOf, poseOf } from '../scenes/tree.mjs';

const restarts = (count) => async (lab) => {
  const data = lab.temporaryPath();
  const start = () => startDaemon(lab, '--clock', 'manual', '--data', data);
  const first = await start();
  await addNodes(first.client, count, (i) => ({
    parent: idOf(parentOf(i)),
    name: `node ${i}`,
    ...poseOf(i, 0),
  }));
  const before = { name: 'before', rows: await readTree(first.client, count) };
  await first.stop('SIGTERM');

  async function run() {
    const startedAt = performance.now();
    const { client, stop } = await start();
    const { nodes } = await client.call('status');
    const seconds = (performance.now() - startedAt) / 1000;
    if (nodes !== count + 1) throw new Error(`${nodes} nodes came back`);
    checkSame(before, { name: 'after', rows: await readTree(client, count) }, 0);
    await stop('SIGTERM');
    return { seconds, bytes: statSync(join(data, 'scened.db')).size };
  }
  return { run };
};

// As in scaling.mjs, linear growth is 10 times as much and quadratic growth 100 times.
export default {
  ticks: 1,
  rounds: 5,
  warmUps: 1,
  sides: { scened: restarts(1_000_000), '100,000': restarts(100_000) },
  agree: [],
  figures: [
    { what: 'Start with 1 million stored nodes', key: 'seconds', peer: '100,000', within: 15 },
    { what: 'Their file', key: 'bytes', unit: 'bytes', peer: '100,000', within: 11 },
  ],
};
