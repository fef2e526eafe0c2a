// What a subscriber should have, worked out from `tree` and its options alone.
import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';

import { originOf, twelveOf } from './math.mjs';

const BINARY_ANGLE = (0.25 * Math.PI) / 180;
const ROUNDING = 1e-9;
const SMALLEST_FLOAT = 1e-37;

/** Reads the whole scene once, to compare with any number of replicas. */
export async function readScene(client) {
  const nodes = new Map((await client.tree()).map((node) => [node.node, node]));
  return { nodes, camera: (await client.call('status')).camera };
}

/** Syncs a subscriber, checks its copy against the server, and gives the frames that came. */
export async function assertInSync(subscriber, hints) {
  const frames = await subscriber.sync();
  assertMatches(subscriber.replica, await readScene(subscriber), hints);
  return frames;
}

/**
 * Checks that a replica is its filtered view of `scene`. Its options must name nodes by id.
 *   lastCenter  where `near.node` last was, if it is gone. Without it, any distance passes.
 *   isFresh     nothing was sent before, so nothing may stay beyond the radius.
 */
export function assertMatches(replica, scene, hints = {}) {
  try {
    const view = viewOf(replica, scene.nodes, hints);
    for (const id of view) assert.ok(replica.nodes.has(id), `node ${id} is missing`);
    for (const id of replica.nodes.keys()) assert.ok(view.has(id), `node ${id} should have gone`);
    for (const id of view) checkNode(replica, scene.nodes.get(id), view);
    assert.equal(replica.camera, view.has(scene.camera) ? scene.camera : null, 'the wrong camera');
  } catch (error) {
    const story = `subscribed with ${JSON.stringify(replica.options)}, at seq ${replica.last.seq}`;
    throw new Error(`${error.message}\n${story}`, { cause: error });
  }
}

function viewOf(replica, nodes, { lastCenter, isFresh = false }) {
  const { under = 1, without = [], visibleOnly = false, near } = replica.options;
  const focus = nodes.get(near?.node);
  const center = near?.position ?? (focus ? originOf(focus.world) : lastCenter);

  const isTooFar = (node) => {
    if (!near || !(near.group ? node.groups.includes(near.group) : node.parent === under)) {
      return false;
    }
    const wasSent = node.node === 1 ? replica.nodes.size > 1 : replica.nodes.has(node.node);
    if (!center) return !wasSent;
    const distance = Math.hypot(...originOf(node.world).map((x, i) => x - (center[i] ?? 0)));
    const mayStay = !isFresh && wasSent;
    return distance > near.radius * (mayStay ? 1.1 + ROUNDING : 1);
  };
  const isLeftOut = (node) =>
    (visibleOnly && !node.visible) ||
    node.groups.some((group) => without.includes(group)) ||
    isTooFar(node);

  const ancestors = new Set();
  for (let at = nodes.get(under); at; at = nodes.get(at.parent)) ancestors.add(at.node);
  const [view, subtree] = [new Set(), new Set()];
  for (const node of nodes.values()) {
    if (node.node === under || subtree.has(node.parent)) subtree.add(node.node);
    const isWanted = subtree.has(node.node) || ancestors.has(node.node);
    if (isWanted && (node.node === 1 || view.has(node.parent)) && !isLeftOut(node)) {
      view.add(node.node);
    }
  }
  return view.add(1);
}

function checkNode(replica, node, view) {
  const copy = replica.nodes.get(node.node);
  const expectSame = (what, got, wanted) => {
    if (got === wanted || isDeepStrictEqual(got, wanted)) return;
    const [shown, right] = [got, wanted].map((value) => JSON.stringify(value)?.slice(0, 500));
    assert.fail(`node ${node.node} has ${what} ${shown}, not ${right}`);
  };
  for (const key of ['parent', ...Object.keys(replica.defaults)]) {
    expectSame(key, copy[key], node[key]);
  }
  if (replica.options.fields?.includes('behaviors')) {
    expectSame('behaviors', copy.behaviors ?? {}, node.behaviors);
  }
  const children = node.children.filter((child) => view.has(child));
  expectSame('children', replica.childrenOf(node.node), children);

  const wanted = twelveOf(replica.space === 'local' ? node.matrix : node.world);
  if (!isWithinTolerance(replica, copy.transform, wanted)) {
    assert.fail(`node ${node.node} is at [${copy.transform}], not [${wanted}]`);
  }
}

function isWithinTolerance({ isBinary, options }, got, wanted) {
  const part = (numbers, i) => numbers.slice(3 * i, 3 * i + 3);
  const errors = got.map((value, i) => value - wanted[i]);
  const isAxisClose = (i) =>
    Math.hypot(...part(errors, i)) <=
    Math.hypot(...part(wanted, i)) * (isBinary ? BINARY_ANGLE : 1e-5) + SMALLEST_FLOAT;
  const reach = isBinary ? (options.precision ?? 0.001) / 2 : 1e-4;
  const isCoordinateClose = (i) =>
    Math.abs(errors[i]) <= reach + Math.abs(wanted[i]) * 4 * Number.EPSILON;
  return [0, 1, 2].every(isAxisClose) && [9, 10, 11].every(isCoordinateClose);
}
