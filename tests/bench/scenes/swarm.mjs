// The scene of the E and F workloads, as in support/swarm.h.
import { randomNumbers } from './random.mjs';

export const NODES = 10_000;
export const MOVERS = NODES / 10;
export const POSE_SIZE = 7;

/** E3: subscriber k follows node k, and the results of a few are checked. */
export const NEAR = { subscribers: 200, radius: 180, isChecked: (k) => k % 21 === 0 };

const random = randomNumbers();
const nodes = Array.from({ length: NODES }, () => {
  const base = [random(), random(), random()].map((part) => 1000 * part - 500);
  const [height, turn] = [2 * random() - 1, 2 * Math.PI * random()];
  const radius = Math.sqrt(1 - height * height);
  return { base, axis: [radius * Math.cos(turn), radius * Math.sin(turn), height] };
});

/** Writes a position and a quaternion into `out`, which spares the timed code our garbage. */
export function poseAt(node, tick, out = new Float64Array(POSE_SIZE), offset = 0) {
  const { base, axis } = nodes[node];
  const half = (0.02 * tick + node) / 2;
  for (let k = 0; k < 3; k++) {
    out[offset + k] = base[k] + 0.05 * tick * axis[k];
    out[offset + 3 + k] = axis[k] * Math.sin(half);
  }
  out[offset + 6] = Math.cos(half);
  return out;
}

/** The poses of the nodes that move at `tick`, one after another. */
export function planMoves(tick, out = new Float64Array(MOVERS * POSE_SIZE)) {
  for (let k = 0; k < MOVERS; k++) poseAt(10 * k + (tick % 10), tick, out, k * POSE_SIZE);
  return out;
}

/** Where every node is once `tick` is over, three numbers each. */
export function positionsAfter(tick, out = new Float64Array(3 * NODES)) {
  nodes.forEach(({ base, axis }, node) => {
    const movedAt = Math.max(0, tick - ((tick + 10 - (node % 10)) % 10));
    for (let k = 0; k < 3; k++) out[3 * node + k] = base[k] + 0.05 * movedAt * axis[k];
  });
  return out;
}

export function distance(positions, a, b) {
  const x = positions[3 * a] - positions[3 * b];
  const y = positions[3 * a + 1] - positions[3 * b + 1];
  const z = positions[3 * a + 2] - positions[3 * b + 2];
  return Math.sqrt(x * x + y * y + z * z);
}
