import { once } from 'node:events';
import { createServer } from 'node:net';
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

/** Godot cannot read its standard input, so it is told what to do over loopback. */
async function Godot(lab) {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const connected = once(listener.unref(), 'connection');
  const settings = ['DATA', 'CONFIG', 'CACHE'].map((kind) => `XDG_${kind}_HOME=${lab.folder}`);
  const flags = ['--path', folder('peers/godot'), '--fixed-fps', 60, '--script', 'main.gd'];
  const port = `S1_PORT=${listener.address().port}`;
  const child = lab.spawn('env', ...settings, 'LANG=en_US', port, 'godot3-server', ...flags);
  while ((await child.readLine()) !== 'ready');
  const [socket] = await connected;
  socket.on('error', () => {}).setNoDelay(); // readLine() reports a Godot that has gone.
  function ask(ticks) {
    socket.write(Uint8Array.of(ticks));
    return child.readLine();
  }
  return {
    pid: child.pid,
    run: timed(child.pid, ask),
    result: async () => [JSON.parse(await ask(0))],
  };
}

export default {
  ticks: 60,
  tolerance: 0.001,
  sides: { scened, Godot },
  figures: [{ what: '10,000 scripts call rotateY, per node', peer: 'Godot', faster: 1.27 }],
};
