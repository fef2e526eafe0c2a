// 500 players watch 10,000 moving nodes at rate 20, on the real clock. On one side each of them
// also has a moving node that only it may see. On the other, no node has an audience.
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { addNodes, cpuSecondsOf, startDaemon } from '../harness/daemon.mjs';
import { subscribeLine } from '../harness/encode.mjs';
import { base64, startDrain } from '../harness/fanout.mjs';

const [PLAYERS, NODES, TICK_RATE] = [500, 10000, 60];
const TOKEN = 'the-admin-of-a-benchmark';

const mover = (i) => ({
  position: [i % 100, 0, Math.floor(i / 100)],
  behaviors: { spin: {}, move: { velocity: [1, 0, 2] } },
});

const game = (encoding, hasSecrets) => async (lab) => {
  const tokens = lab.temporaryPath();
  writeFileSync(tokens, `${TOKEN} admin\n`, { mode: 0o600 });
  const { pid, port, client } = await startDaemon(lab, '--tokens', tokens, '--guests', 'player');
  const admin = (await client.call('hello', { token: TOKEN })).client;
  await client.call('pause');
  await addNodes(client, NODES, mover);
  const drain = await startDrain(lab, port);
  await drain.ask('join', PLAYERS, base64(`{"cmd":"hello"}\n${subscribeLine({ encoding, rate: 20 })}\n`));
  const players = (await client.call('clients')).clients.filter((each) => each.client !== admin);
  if (hasSecrets) await addNodes(client, PLAYERS, (i) => ({ ...mover(i), audience: [players[i].client] }));

  // The scene is paused between rounds, so that the sides take turns.
  async function run(first, ticks) {
    const before = await drain.ask('settle', 100);
    const [cpu, start] = [cpuSecondsOf(pid), performance.now()];
    await client.call('resume');
    await sleep((1000 * ticks) / TICK_RATE);
    await client.call('pause');
    const seconds = (performance.now() - start) / 1000;
    const load = (cpuSecondsOf(pid) - cpu) / seconds;
    const after = await drain.ask('settle', 100);
    return { cpu: load, bytes: (after.least - before.least) / seconds };
  }
  return { pid, run };
};

const figuresFor = (encoding, side, peer) => [
  { what: `CPU in each second, ${encoding}`, side, peer, within: 1.5 },
  // A server that skipped frames would look cheap.
  { what: `Bytes a player a second, ${encoding}`, side, peer, key: 'bytes', unit: 'bytes' },
];

export default {
  ticks: 60,
  rounds: 5,
  warmUps: 1,
  agree: [],
  sides: {
    scened: game('binary', true),
    open: game('binary', false),
    packed: game('packed', true),
    'packed/open': game('packed', false),
  },
  figures: [...figuresFor('binary', 'scened', 'open'), ...figuresFor('packed', 'packed', 'packed/open')],
};
