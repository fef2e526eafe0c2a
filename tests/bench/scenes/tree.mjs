// The scene of the P workloads, as in support/tree.h.
const PARENT_IN_GROUP = [-1, 0, 1, 1, 0, 4, 4, 0, 7, 7];

const POSES = Array.from({ length: 256 }, (_, k) => {
  const half = (Math.PI * k) / 256;
  const axis = [1, 2, 3].map((part) => (part / Math.sqrt(14)) * Math.sin(half));
  return { position: [0.01 * k, 1, -0.02 * k], rotation: [...axis, Math.cos(half)] };
});

export const SOME_STRIDE = 1000;

/** -1 stands for the root. */
export const parentOf = (node) => (node % 10 ? node - (node % 10) + PARENT_IN_GROUP[node % 10] : -1);

export const poseOf = (node, tick) => POSES[(node + tick) & 255];

export const firstMoved = (tick) => 10 * ((37 * tick) % 100);

/** The nodes that a result lists. */
export function sampledNodes(count) {
  const stride = Math.floor(count / 10_000) + 1;
  return Array.from({ length: Math.ceil(count / stride) }, (_, i) => i * stride);
}
