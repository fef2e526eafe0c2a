// The swarm as Colyseus state: a map of poses, each of seven fields.
import { Decoder, Encoder, schema, t } from '@colyseus/schema';
import { rowFromPose } from '../harness/results.mjs';
import { MOVERS, NODES, POSE_SIZE, poseAt } from '../scenes/swarm.mjs';

// Large enough that the encoder never has to grow it and start again.
Encoder.BUFFER_SIZE = 8 * 1024 * 1024;

// A peer that is started with "quantised" packs rotations into 16 bits a part. Eight bits there, or
// 16 for a position, would be coarser than scened's binary frames.
const turn = process.argv.includes('quantised') ? () => t.quantized({ min: -1, max: 1 }) : t.float32;
const position = { x: t.float32(), y: t.float32(), z: t.float32() };
const Pose = schema({ ...position, qx: turn(), qy: turn(), qz: turn(), qw: turn() }, 'Pose');

export const defineWorld = ({ hasViews = false } = {}) =>
  schema({ nodes: hasViews ? t.map(Pose).view() : t.map(Pose) }, 'World');

function setPose(node, poses, at) {
  node.x = poses[at];
  node.y = poses[at + 1];
  node.z = poses[at + 2];
  node.qx = poses[at + 3];
  node.qy = poses[at + 4];
  node.qz = poses[at + 5];
  node.qw = poses[at + 6];
}

/** Fills a state, and gives its nodes as a plain array so that writes need no look-up. */
export function populate(state) {
  return Array.from({ length: NODES }, (_, i) => {
    const node = new Pose();
    setPose(node, poseAt(i, 0), 0);
    state.nodes.set(String(i), node);
    return node;
  });
}

export function applyMoves(nodes, tick, moves) {
  for (let k = 0; k < MOVERS; k++) setPose(nodes[10 * k + (tick % 10)], moves, k * POSE_SIZE);
}

/** What a client has after these messages. */
export function decodeRows(World, messages) {
  const decoder = new Decoder(new World());
  for (const message of messages) decoder.decode(message);
  return [...decoder.state.nodes]
    .map(([key, n]) => rowFromPose(Number(key), [n.x, n.y, n.z], [n.qx, n.qy, n.qz, n.qw]))
    .sort((a, b) => a[0] - b[0]);
}
