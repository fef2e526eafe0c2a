// Runs the sides of a workload in turns, and checks that they agree.
//
// A workload is the default export of a file in workloads/:
//   sides      by name, a function that takes a Lab and starts that side
//   figures    what to print; see figures.mjs
//   ticks      in one round: a number, or a function of the side's name
//   lastTicks  for sides that run different ticks, how many they all run before the check
//   rounds, warmUps, tolerance
//   agree      lists of the sides whose results must match; all of them by default
//
// A side has `run(firstTick, count)`, which gives an object of measurements, `result()`, and the
// `pid` of the process that is measured. One that starts a process in each round calls lab.watch().
import { checkSame } from './results.mjs';

const DEFAULTS = { rounds: 9, warmUps: 2, lastTicks: 0, tolerance: 0.0001 };

function median(values) {
  const sorted = [...values].sort((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function medians(samples) {
  const keys = Object.keys(samples[0]);
  return Object.fromEntries(keys.map((key) => [key, median(samples.map((sample) => sample[key]))]));
}

async function runRounds(entries, rounds) {
  const samples = new Map(entries.map((entry) => [entry.name, []]));
  for (let round = 0; round < rounds; round++) {
    // Each takes its turn at going first, and at following another.
    for (const entry of round % 2 ? [...entries].reverse() : entries) {
      samples.get(entry.name).push(await entry.side.run(entry.nextTick, entry.ticks));
      entry.nextTick += entry.ticks;
    }
  }
  return samples;
}

async function checkResults(entries, { agree, lastTicks, tolerance }) {
  const lastStart = Math.max(...entries.map((entry) => entry.nextTick));
  for (const names of agree) {
    const results = [];
    for (const { name, side } of entries.filter((entry) => names.includes(entry.name))) {
      if (lastTicks) await side.run(lastStart, lastTicks);
      results.push({ name, rows: await side.result() });
    }
    for (const other of results.slice(1)) checkSame(results[0], other, tolerance);
  }
}

/** Gives each side's medians by its name. */
export async function measure(lab, definition, { only, rounds, profile }) {
  const all = Object.keys(definition.sides);
  const workload = { ...DEFAULTS, agree: [all], ...definition };
  let names = all.filter((name) => only?.includes(name) ?? true);
  if (names.length === 0) throw new Error(`its sides are ${all.join(', ')}`);
  if (profile) names = names.slice(0, 1);

  const entries = [];
  for (const name of names) {
    const ticks = typeof workload.ticks === 'function' ? workload.ticks(name) : workload.ticks;
    entries.push({ name, ticks, nextTick: 1, side: await workload.sides[name](lab) });
  }
  await runRounds(entries, workload.warmUps);
  if (entries[0].side.pid) await lab.watch(entries[0].side.pid);
  const samples = await runRounds(entries, rounds ?? workload.rounds);
  await (profile ? lab.printProfile() : checkResults(entries, workload));
  return Object.fromEntries(names.map((name) => [name, medians(samples.get(name))]));
}
