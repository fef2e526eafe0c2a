// A .glb of the P workloads' 100,000 nodes, all named and half with a mesh, is loaded while the
// clock runs. Each round has a new daemon, so its worst tick is one of that round.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuSecondsOf, startDaemon } from '../harness/daemon.mjs';
import { subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';
import { rowFromMatrix } from '../harness/results.mjs';
import { Gltf } from '../../e2e/support/gltf_file.mjs';
import { parentOf, poseOf, sampledNodes } from '../scenes/tree.mjs';

const NODES = 100_000;
const MESHES = 100;
const FILE = 'level.glb';

function writeLevel(lab) {
  const file = new Gltf();
  for (let i = 0; i < MESHES; i++) file.triangle(i + 1);
  for (let i = 0; i < NODES; i++) {
    const { position, rotation } = poseOf(i, 0);
    const mesh = i % 2 ? (i >> 1) % MESHES : undefined;
    file.add('nodes', { name: `n${i}`, translation: position, rotation, mesh });
    if (parentOf(i) >= 0) (file.json.nodes[parentOf(i)].children ??= []).push(i);
  }
  writeFileSync(join(lab.folder, FILE), file.glb());
  return join(lab.folder, FILE);
}

/** `prepare` comes before the load, and `follow` after it. */
const scened =
  ({ prepare, follow } = {}) =>
  (lab) => {
    writeLevel(lab);
    let daemon;
    return {
      async run() {
        await daemon?.stop();
        daemon = await startDaemon(lab, '--assets', lab.folder);
        const { pid, client } = daemon;
        const helper = await prepare?.(lab, daemon);
        await lab.watch(pid);
        const [start, startCpu] = [performance.now(), cpuSecondsOf(pid)];
        await client.call('load', { file: FILE });
        // The frame after the reply works out the world matrices.
        const { tick } = await client.call('status');
        while ((await client.call('status')).tick < tick + 1) await sleep(1);
        const spent = {
          wall: (performance.now() - start) / 1000,
          cpu: cpuSecondsOf(pid) - startCpu,
        };
        await follow?.(client);
        await sleep(500);
        const { lateness } = (await client.call('status', { detail: true })).timing;
        await helper?.stop();
        return { ...spent, late: lateness.max };
      },
      result: () =>
        Promise.all(
          sampledNodes(NODES).map(async (i) => {
            const { nodes } = await daemon.client.call('find', { name: `n${i}`, first: true });
            return rowFromMatrix(i, (await daemon.client.get(nodes[0])).world);
          }),
        ),
    };
  };

async function addViewer(lab, { port }) {
  const drain = await startDrain(lab, port);
  await drain.ask('join', 1, base64(`${subscribeLine({ encoding: 'binary' })}\n`));
  return drain;
}

async function exportBoth(client) {
  for (const format of ['scene', 'gltf']) await client.call('export', { format });
}

const twoPeriods = { key: 'late', atMost: 2 / 60 };

export default {
  rounds: 5,
  warmUps: 1,
  agree: [['scened', 'three.js']],
  sides: {
    scened: scened(),
    watched: scened({ prepare: addViewer }),
    exported: scened({ follow: exportBoth }),
    'three.js': (lab) => lab.peer('three_load', writeLevel(lab), NODES),
  },
  figures: [
    { what: 'Load a .glb of 100,000 nodes', key: 'wall', peer: 'three.js', faster: 1 },
    { what: 'The same, in CPU time', peer: 'three.js' },
    { what: 'Tick lateness, worst', ...twoPeriods },
    { what: 'The same, with a subscriber', side: 'watched', ...twoPeriods },
    { what: 'The same, with both exports after', side: 'exported', ...twoPeriods },
  ],
};
