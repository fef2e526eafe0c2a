// What must stay flat during the soak, and the judging of it.
import fs from 'node:fs';
import path from 'node:path';

import { bearer, scrape } from '../e2e/support/metrics.mjs';

const MIB = 2 ** 20;

// From the second quarter of a run to the last, the median of each may grow by this factor. The
// first quarter fills the caches and pools. CPU time needs room for the machine's other work.
const VITALS = {
  memory: { heading: 'Memory, MiB', growth: 1.05 },
  descriptors: { heading: 'Descriptors', growth: 1.1 },
  stored: { heading: 'Stored, MiB', growth: 1.25 },
  loop: { heading: "The loop's CPU for a tick, ms", growth: 1.25 },
  tick: { heading: 'A physics tick, ms', growth: 1.5 },
};

/** Gives a function that reads the vitals, the times being means since its last call. */
export function watchVitals({ daemon, secure, admin, data }) {
  const proc = `/proc/${daemon.child.pid}`;
  let before = { cpu: 0, tick: 0, sum: 0, count: 0 };
  return async () => {
    const metrics = await scrape(secure, bearer('viewer-token'));
    const now = {
      cpu: parseInt(fs.readFileSync(`${proc}/schedstat`, 'utf8')) / 1e6,
      tick: (await admin.call('status')).tick,
      sum: 1000 * metrics.tick_duration_seconds_sum,
      count: metrics.tick_duration_seconds_count,
    };
    const since = (key) => now[key] - before[key];
    const vitals = {
      memory: metrics.process_resident_memory_bytes / MIB,
      descriptors: fs.readdirSync(`${proc}/fd`).length,
      stored: ['scened.db', 'scened.db-wal'].reduce((sum, name) => sum + fs.statSync(path.join(data, name)).size, 0) / MIB,
      loop: since('cpu') / since('tick'),
      tick: since('sum') / since('count'),
    };
    before = now;
    return vitals;
  };
}

const median = (values) => [...values].sort((a, b) => a - b)[values.length >> 1];

/** One row for each vital: its median in each quarter of the samples, and whether it `isFlat`. */
export function summarise(samples) {
  const quarters = [0, 1, 2, 3].map((i) => samples.slice((i * samples.length) / 4, ((i + 1) * samples.length) / 4));
  return Object.entries(VITALS).map(([key, { heading, growth }]) => {
    const medians = quarters.map((quarter) => median(quarter.map((sample) => sample[key])));
    return { heading, medians, isFlat: medians[3] <= growth * medians[1] };
  });
}
