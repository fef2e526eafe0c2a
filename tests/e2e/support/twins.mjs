// Plays the same steps to the C and the TypeScript replica, and reports on both in one form.
import assert from 'node:assert/strict';

import { run } from './programs.mjs';
import { ScenedError, viewMatrix } from './web_client.mjs';

const MODES = ['inherit', 'pausable', 'whenPaused', 'always', 'disabled'];
export const ORDERED_LISTS = ['added', 'removed', 'left', 'teleported'];
export const UNORDERED_LISTS = ['changed', 'moved'];

// A step is a frame's bytes, a number of seconds to advance, or DUMP.
export const DUMP = 'dump';

export async function playInC(steps, delay) {
  const records = steps.flatMap((step) => {
    let [kind, bytes] = ['f', step];
    if (step === DUMP) [kind, bytes] = ['d', Buffer.alloc(0)];
    if (typeof step === 'number') [kind, bytes] = ['a', Buffer.from(Float64Array.of(step).buffer)];
    return [Buffer.from(kind), Buffer.from(Uint32Array.of(bytes.length).buffer), bytes];
  });
  const { code, stdout, stderr } = await run('replica_replay', [delay], {
    input: Buffer.concat(records),
  });
  assert.equal(code, 0, stderr);
  return stdout.trimEnd().split('\n');
}

export const ids = (nodes) => nodes.map((node) => node.id);

function describeNode(node) {
  const { id, order, childCount, depth, name, type, visible, isVisible, effectiveLayer } = node;
  return {
    ...{ id, order, childCount, depth, name, type, visible, isVisible, effectiveLayer },
    isShown: node.isShown,
    parent: node.parent?.id ?? 0,
    layer: node.layer ?? -1,
    processMode: MODES.indexOf(node.processMode),
    props: node.props,
    groups: node.groups,
    behaviors: node.fields.behaviors ?? null,
    world: node.world,
    ...(node.bounds && { worldBounds: node.worldBounds }),
  };
}

function attempt(action) {
  try {
    return { value: action() };
  } catch (error) {
    if (!(error instanceof ScenedError)) throw error;
    return { error };
  }
}

/** Takes one step, and reports it as tests/unit/client/replay.c does. */
export function playInTypeScript(replica, step) {
  if (step === DUMP) {
    const view = replica.camera && attempt(() => viewMatrix(replica.camera)).value;
    const nodes = [...replica.walk()].map(describeNode);
    const departing = replica.departing().map(describeNode);
    return { nodes, departing, drawOrder: ids(replica.drawOrder()), ...(view && { view }) };
  }
  const { value, error } = attempt(() =>
    typeof step === 'number' ? replica.advance(step) : replica.apply(step),
  );
  const { seq, tick, time, shownTime, paused, isWhole, size } = replica;
  const report = { seq, tick, time, shownTime, paused, isWhole, size };
  for (const key of [...ORDERED_LISTS, ...UNORDERED_LISTS]) report[key] = ids(value?.[key] ?? []);
  return {
    ...report,
    error: error?.code.replace('bad_message', 'parse_error') ?? null,
    camera: replica.camera?.id ?? 0,
    reset: value?.reset ?? error.code !== 'invalid_argument',
  };
}
