// The C and TypeScript replicas get the same bytes, and must do the same with them.
import assert from 'node:assert/strict';
import { test } from 'node:test';

import { REACH } from './support/editor.mjs';
import { Random, rounds, seeds } from './support/random.mjs';
import { recordRandomEdits } from './support/recording.mjs';
import { sorted } from './support/scenes.mjs';
import {
  DUMP,
  ORDERED_LISTS,
  UNORDERED_LISTS,
  ids,
  playInC,
  playInTypeScript,
} from './support/twins.mjs';
import { Replica, STREAMS } from './support/web_client.mjs';

const MATRICES = ['world', 'worldBounds', 'view'];

const FILTERS = [
  { fields: ['behaviors'], propKeys: true },
  { visibleOnly: true, rate: 20, propKeys: true },
  { without: ['red'], near: { position: [0, 0, 0], radius: 2 * REACH, group: 'green' } },
];

/** Equal in everything but the order of some lists. Numbers may differ by `slack(key, index)`. */
function assertAlike(got, wanted, place, slack) {
  assert.deepEqual(Object.keys(got).sort(), Object.keys(wanted).sort(), place);
  for (const [key, value] of Object.entries(got)) {
    const [other, at] = [wanted[key], `${place}: ${key}`];
    if (MATRICES.includes(key)) {
      const isClose = (x, i) => x === other[i] || Math.abs(x - other[i]) <= slack(key, i);
      assert.ok(value.every(isClose), `${at} is\n${value} and in C\n${other}`);
    } else if (value !== other) {
      const arrange = UNORDERED_LISTS.includes(key) ? sorted : (same) => same;
      const [mine, theirs] = [value, other].map((each) => JSON.stringify(arrange(each)));
      assert.ok(mine === theirs, `${at} is ${mine}, and in C ${theirs}`);
    }
  }
}

/**
 * Without a delay, every number is equal. With one, the two languages' sines differ in their last
 * bit, and a node inherits that error at the size of its largest ancestor.
 */
function assertSameCopy(mine, theirs, place, delay) {
  const [{ nodes, ...got }, { nodes: wantedNodes, ...wanted }] = [mine, theirs].map(
    ({ nodes, departing, ...rest }) => ({
      ...rest,
      nodes: [...nodes, ...departing.sort((a, b) => a.id - b.id)],
    }),
  );
  if (delay) got.view = wanted.view = [];
  assertAlike(got, wanted, place, () => 0);
  assert.deepEqual(ids(nodes), ids(wantedNodes), place);
  const sizes = new Map([[0, { axes: 0, origin: 0 }]]);
  for (const [i, node] of nodes.entries()) {
    const [above, lengths] = [sizes.get(node.parent), node.world.map(Math.abs)];
    const axes = Math.max(above.axes, ...lengths.slice(0, 12));
    const origin = Math.max(above.origin, axes, ...lengths.slice(12, 15));
    sizes.set(node.id, { axes, origin });
    const slack = (key, at) => (delay ? 1e-12 * (key === 'world' && at < 12 ? axes : origin) : 0);
    assertAlike(node, wantedNodes[i], `${place}, node ${node.id}`, slack);
  }
}

/** Gives the reports of the frames and advances. */
async function compare(steps, delay, story) {
  const lines = await playInC(steps, delay);
  assert.equal(lines.length, steps.length);
  const replica = new Replica({ delay });
  return steps.flatMap((step, i) => {
    const [report, wanted] = [playInTypeScript(replica, step), JSON.parse(lines[i])];
    const place = `${story}, delay ${delay}, step ${i}`;
    if (step === DUMP) assertSameCopy(report, wanted, place, delay);
    else assertAlike(report, wanted, place);
    return step === DUMP ? [] : { ...report, isAdvance: typeof step === 'number' };
  });
}

/** Puts uneven pictures between the frames, roughly in time with them, and now and then a stall. */
function withPictures(frames, random, dumpChance) {
  const clock = new Replica();
  const dump = () => (random.chance(dumpChance) ? [DUMP] : []);
  const steps = frames.flatMap((frame) => {
    const before = clock.time;
    clock.apply(frame);
    const gap = random.chance(0.02) ? 1 : Math.max(0, clock.time - before);
    const pictures = Array.from({ length: random.below(4) }, () => gap * random.between(0, 1.33));
    return [...pictures.flatMap((seconds) => [seconds, ...dump()]), frame, ...dump()];
  });
  return [...steps, 0.03, DUMP, 20, DUMP];
}

for (const seed of seeds(2)) {
  test(`both replicas agree on random edits, with and without a delay, seed ${seed}`, async (t) => {
    const subscriptions = STREAMS.flatMap((s) => FILTERS.map((filter) => ({ ...s, ...filter })));
    const scene = { size: 40, actionCount: rounds(500) };
    const recordings = await recordRandomEdits(t, seed, subscriptions, scene);
    const random = new Random(seed);
    const reports = [];
    for (const [i, frames] of recordings.entries()) {
      for (const delay of [0, random.pick([0.04, 0.1, 0.5])]) {
        const steps = withPictures(frames, random, delay ? 0.15 : 0.05);
        reports.push(...(await compare(steps, delay, JSON.stringify(subscriptions[i]))));
      }
    }
    assert.ok(reports.every((report) => report.error === null));
    for (const key of [...ORDERED_LISTS, ...UNORDERED_LISTS]) {
      assert.ok(
        reports.some((report) => report[key].length),
        `nothing was ${key}`,
      );
    }
    assert.ok(reports.some((report) => report.isAdvance && report.moved.length));
    t.diagnostic(`${reports.length} frames and pictures compared`);
  });
}

for (const seed of seeds(1)) {
  test(`both replicas agree on split frames that race with edits, seed ${seed}`, async (t) => {
    const scene = { size: 1500, actionCount: 80, padding: { props: { text: 'x'.repeat(1200) } } };
    const recordings = await recordRandomEdits(t, seed, STREAMS, scene);
    const random = new Random(seed);
    let spansTicks = false;
    for (const [i, frames] of recordings.entries()) {
      const steps = withPictures(frames, random, 0.01);
      const reports = await compare(steps, 0.1, JSON.stringify(STREAMS[i]));
      const parts = reports.filter((report) => !report.isAdvance);
      assert.ok(parts.every((part) => part.error === null));
      assert.ok(parts.some((part) => !part.isWhole));
      spansTicks ||= parts.some((part, at) => !part.isWhole && parts[at + 1].tick > part.tick);
    }
    assert.ok(spansTicks, 'no frame was in flight across a tick');
  });
}

function spoil(frame, random) {
  const at = random.below(frame.length);
  if (random.chance(0.25)) {
    const cut = Buffer.from(frame.subarray(0, Math.min(at, frame.length - 2)));
    if (cut[0] === 0xff && at >= 5 && random.chance(0.8)) cut.writeUInt32LE(cut.length - 5, 1);
    return cut;
  }
  const spoiled = Buffer.from(frame);
  const isDigit = frame[at] >= 0x30 && frame[at] <= 0x39;
  spoiled[at] = isDigit ? 0x31 + random.below(9) : frame[at] ^ (1 << random.below(8));
  return spoiled;
}

for (const seed of seeds(1)) {
  test(`both replicas refuse the same cut and corrupt frames, seed ${seed}`, async (t) => {
    const subscriptions = STREAMS.map((stream) => ({ ...stream, visibleOnly: true }));
    const recordings = await recordRandomEdits(t, seed, subscriptions, {
      size: 8,
      actionCount: 60,
    });
    const random = new Random(seed);
    for (const [i, frames] of recordings.entries()) {
      const steps = Array.from({ length: rounds(400) }, () => {
        const at = random.below(Math.min(8, frames.length - 1));
        return [...frames.slice(0, at), spoil(frames[at], random), DUMP, frames[at + 1]];
      }).flat();
      const reports = await compare(steps, 0, JSON.stringify(subscriptions[i]));
      const refused = reports.filter((report) => report.error === 'parse_error');
      assert.ok(refused.length > rounds(400) / 4);
      assert.ok(refused.every((report) => report.size === 0));
    }
  });
}
