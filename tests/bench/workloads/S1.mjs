import { fileURLToPath } from 'node:url';
import { addNodes, cpuSecondsOf, idOf, startDaemon } from '../harness/daemon.mjs';

const NODES = 10_000;

const folder = (name) => fileURLToPath(new URL(`../${name}`, import.meta.url));

/** Both sides are charged their whole process: the scripts, and the rest of each tick and frame. */
const timed = (pid, step) => async (_, count) => {
  const start = cpuSecondsOf(pid);
  await step(count);
  return { cpu: (cpuSecondsOf(pid) - start) / count / NODES };
};

async function scened(lab) {
  const { pid, client } = await startDaemon(lab, '--clock', 'manual', '--scripts', folder('scenes'));
  await addNodes(client, NODES, () => ({ behaviors: { turn: {} } }));
  return {
    pid,
    run: timed(pid, (ticks) => client.call('step', { ticks })),
    async result() {
      const { world } = await client.get(idOf(NODES - 1));
      return [[world[0], world[2]]];
    },
  };
}

async function Godot(lab) {
  const flags = ['--path', folder('peers/godot'), '--fixed-fps', 60, '--script', 'main.gd'];
  const child = lab.spawn('env', `HOME=${lab.folder}`, 'godot3-server', ...flags);
  while ((await child.readLine()) !== '{}');
  return {
    pid: child.pid,
    run: timed(child.pid, (ticks) => child.run(0, ticks)),
    result: async () => [await child.result()],
  };
}

export default {
  ticks: 60,
  tolerance: 0.001,
  sides: { scened, Godot },
  figures: [{ what: '10,000 scripts call rotateY, per node', peer: 'Godot', faster: 2 }],
};
