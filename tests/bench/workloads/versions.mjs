// The P workloads' 100,000 nodes, all named, are stored and on the real clock. The scene is copied,
// saved as a version and restored. Then each of 100 small edits is followed by a version.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { addNodes, idOf, readTree, startDaemon } from '../harness/daemon.mjs';
import { checkSame } from '../harness/results.mjs';
import { parentOf, poseOf } from '../scenes/tree.mjs';

const NODES = 100_000;
const EDITS = 100;

async function secondsFor(client, cmd, fields) {
  const start = performance.now();
  await client.call(cmd, fields);
  return (performance.now() - start) / 1000;
}

async function run(lab) {
  const data = lab.temporaryPath();
  /** Each part has a daemon of its own, whose end moves the log into the file. */
  async function part(work) {
    const { client, stop } = await startDaemon(lab, '--data', data);
    const result = await work(client);
    await stop('SIGTERM');
    return { ...result, bytes: statSync(join(data, 'scened.db')).size };
  }

  const plain = await part((client) =>
    addNodes(client, NODES, (i) => ({ parent: idOf(parentOf(i)), name: `node ${i}`, ...poseOf(i, 0) })),
  );
  const first = await part(async (client) => {
    const copy = await secondsFor(client, 'createScene', { scene: 'play', from: 'main', temporary: true });
    const save = await secondsFor(client, 'saveVersion', { name: 'first' });
    await client.call('translate', { node: idOf(NODES / 2), by: [1, 0, 0] });
    const restore = await secondsFor(client, 'restoreVersion', { version: 1 });
    const { droppedTicks, timing } = await client.call('status', { detail: true });
    const restored = { name: 'restored', rows: await readTree(client, NODES) };
    await client.call('use', { scene: 'play' });
    checkSame(restored, { name: 'copy', rows: await readTree(client, NODES) }, 0);
    return { copy, save, restore, droppedTicks, late: timing.lateness.max };
  });
  const last = await part(async (client) => {
    for (let i = 0; i < EDITS; i++) {
      await client.call('translate', { node: idOf((i * NODES) / EDITS), by: [1, 0, 0] });
      await client.call('saveVersion', { name: `edit ${i}` });
    }
  });
  return { ...first, firstSize: first.bytes - plain.bytes, growth: 100 * (last.bytes / first.bytes - 1) };
}

export default {
  rounds: 3,
  warmUps: 0,
  sides: { scened: (lab) => ({ run: () => run(lab) }) },
  agree: [],
  figures: [
    { what: 'Copy 100,000 nodes', key: 'copy' },
    { what: 'Save a first version of them', key: 'save' },
    { what: 'Restore it after one edit', key: 'restore' },
    { what: 'Ticks dropped in all three', key: 'droppedTicks', unit: 'count', atMost: 0 },
    { what: 'Tick lateness, worst', key: 'late' },
    { what: 'The file with that version', key: 'bytes', unit: 'bytes' },
    { what: 'Of that, the version', key: 'firstSize', unit: 'bytes' },
    { what: 'What 100 more add, one edit each', key: 'growth', unit: 'percent', atMost: 10 },
  ],
};
