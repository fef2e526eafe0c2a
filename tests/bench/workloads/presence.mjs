// 500 editors each set their presence ten times a second, and each listens to all the others.
import { cpuSecondsOf, startDaemon } from '../harness/daemon.mjs';
import { subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';

const EDITORS = 500;
const state = { selection: [1234, 5678], camera: [12.345, 6.789, -23.456] };
const LEAST_EVENT_SIZE = JSON.stringify({ event: 'presence', client: 1, name: '', state }).length;

async function scened(lab) {
  const { pid, port } = await startDaemon(lab);
  const drain = await startDrain(lab, port);
  await drain.ask('join', EDITORS, base64(`${subscribeLine({ events: ['presence'] })}\n`));

  async function run(first, changes) {
    const before = await drain.ask('settle', 100);
    const [cpu, start] = [cpuSecondsOf(pid), performance.now()];
    await drain.ask('chat', changes, base64(`${JSON.stringify({ cmd: 'setPresence', state })}\n`));
    const seconds = (performance.now() - start) / 1000;
    const after = await drain.ask('settle', 100);
    const bytes = after.least - before.least;
    if (bytes < changes * (EDITORS - 1) * LEAST_EVENT_SIZE) throw new Error('an editor missed events');
    return { cpu: (cpuSecondsOf(pid) - cpu) / seconds, bytes: bytes / seconds };
  }
  return { pid, run };
}

export default {
  ticks: 10,
  rounds: 5,
  warmUps: 1,
  agree: [],
  sides: { scened },
  figures: [
    { what: '500 editors: CPU in each second', atMost: 0.5 },
    { what: 'Bytes an editor a second', key: 'bytes', unit: 'bytes' },
  ],
};
