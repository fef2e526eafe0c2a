// A script's state grows at every tick, with --data and without, until it has 300,000 records.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { peakMemoryOf, startDaemon } from '../harness/daemon.mjs';

const RECORDS = 300_000;
const LEDGER = `
local Ledger = {}
function Ledger.onEnterScene(node) node:setProp("count", #(node.state.rows or {})) end
function Ledger.onPhysicsProcess(node)
  local rows = node.state.rows or {}
  if #rows == ${RECORDS} then return end
  for i = #rows + 1, #rows + 500 do rows[i] = { id = i, note = "a record of one sale, number " .. i } end
  rows[math.random(#rows)].id = 0
  node.state.rows = rows
  node:setProp("count", #rows)
end
return Ledger`;

const grows = (isStored) => (lab) => {
  const scripts = lab.temporaryPath();
  mkdirSync(scripts);
  writeFileSync(join(scripts, 'ledger.lua'), LEDGER);

  async function run() {
    const flags = ['--scripts', scripts, ...(isStored ? ['--data', lab.temporaryPath()] : [])];
    const { pid, client, stop } = await startDaemon(lab, ...flags);
    await lab.watch(pid);
    const node = await client.add({ behaviors: { ledger: {} } });
    for (let now; (now = await client.get(node)).props.count < RECORDS; await sleep(200)) {
      if (now.errors.ledger) throw new Error(now.errors.ledger.message);
    }
    const { p99, max } = (await client.call('status', { detail: true })).timing.lateness;
    const memory = peakMemoryOf(pid);
    await stop('SIGTERM');

    const startedAt = performance.now();
    const again = await startDaemon(lab, ...flags);
    const restart = (performance.now() - startedAt) / 1000;
    if (isStored && (await again.client.get(node)).props.count !== RECORDS) throw new Error('records are lost');
    await again.stop();
    return { p99, max, memory, restart };
  }
  return { run };
};

export default {
  rounds: 1,
  warmUps: 0,
  agree: [],
  sides: { scened: grows(true), memory: grows(false) },
  figures: [
    { what: 'Tick lateness, 99th percentile', key: 'p99', atMost: 1 / 60 },
    { what: 'Tick lateness, worst', key: 'max', peer: 'memory' },
    { what: 'Peak memory', key: 'memory', unit: 'bytes', peer: 'memory' },
    { what: 'Start with that state', key: 'restart' },
  ],
};
