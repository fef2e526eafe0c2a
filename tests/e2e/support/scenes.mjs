// Building scenes, and checking that nothing happened to one.
import assert from 'node:assert/strict';

const PATIENCE_MS = 30_000;

export const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
export const idsOf = (entries = []) => entries.map((entry) => entry.node ?? entry[0] ?? entry);
export const sorted = (numbers = []) => [...numbers].sort((a, b) => a - b);

/** Checks the keys of `expected`, and no others. */
export function assertHas(actual, expected) {
  const picked = Object.keys(expected).map((key) => [key, actual[key]]);
  assert.deepEqual(Object.fromEntries(picked), expected);
}

/** Adds `{name: fields}` in order. A field `parent` is an earlier name. Gives `{name: id}`. */
export async function addNamed(client, nodes) {
  const ids = {};
  for (const [name, { parent, ...fields }] of Object.entries(nodes)) {
    ids[name] = await client.add({ name, parent: ids[parent], ...fields });
  }
  return ids;
}

/** Adds `length` nodes, each under the one before, and gives their ids. */
export async function addChain(client, length, fields = {}, parent = 1) {
  const commands = times(length, (i) => ({
    cmd: 'add',
    parent: i ? `$n${i - 1}` : parent,
    as: `n${i}`,
    ...fields,
  }));
  return idsOf((await client.call('batch', { commands })).results);
}

/** Adds a spinning node with `count` children, all of which therefore move in every tick. */
export function addCarousel(client, count, fields = {}) {
  const children = times(count, (i) => ({ position: [1 + i / 7, i / 3, 0], ...fields }));
  return client.add({ name: 'carousel', behaviors: { spin: { axis: [1, 2, 3] } }, children });
}

/** Everything that a command could change, detached subtrees included. */
export async function snapshot(client) {
  const { tick, paused, camera, nodes } = await client.call('status');
  const tops = [1, ...(await client.call('find', { detached: true })).nodes];
  const trees = await Promise.all(tops.map((node) => client.tree({ node })));
  return { tick, paused, camera, nodes, trees };
}

/** Runs `action`, and checks that neither the scene nor a subscriber shows any sign of it. */
export async function assertHarmless(daemon, action) {
  const witness = await daemon.subscribe();
  await witness.sync();
  const before = await snapshot(witness);
  await action();
  assert.deepEqual(await snapshot(witness), before);
  assert.deepEqual(await witness.sync(), []);
}

/** Asks `status` until `condition` holds for it, and gives that status. */
export async function untilStatus(client, condition, fields) {
  const deadline = performance.now() + PATIENCE_MS;
  for (;;) {
    const status = await client.call('status', fields);
    if (condition(status)) return status;
    assert.ok(performance.now() < deadline, `${condition} never held: ${JSON.stringify(status)}`);
  }
}
