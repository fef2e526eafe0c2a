// The P workloads and `spin` in three.js. Arguments: NODES all|some|spin|matrices
import { Object3D, Quaternion, Vector3 } from 'three';
import { rowFromMatrix } from '../harness/results.mjs';
import { firstMoved, parentOf, poseOf, sampledNodes, SOME_STRIDE } from '../scenes/tree.mjs';
import { cpuSeconds, serve } from './side.mjs';

const count = Number(process.argv[2]);
const nodes = new Array(count).fill(null);

// Without automatic updates, three.js composes only the matrices of the nodes that were written.
function createNode() {
  const node = new Object3D();
  node.matrixAutoUpdate = false;
  return node;
}

function setPose(i, tick) {
  const { position, rotation } = poseOf(i, tick);
  nodes[i].position.fromArray(position);
  nodes[i].quaternion.fromArray(rotation);
  nodes[i].updateMatrix();
}

const scratch = { position: new Vector3(), rotation: new Quaternion() };

/** The quickest way, but a node's position and quaternion then no longer say where it is. */
function setMatrix(i, tick) {
  const { position, rotation } = poseOf(i, tick);
  scratch.position.fromArray(position);
  scratch.rotation.fromArray(rotation);
  nodes[i].matrix.compose(scratch.position, scratch.rotation, nodes[i].scale);
  nodes[i].matrixWorldNeedsUpdate = true;
}

const motions = {
  all(tick) {
    for (let i = 0; i < count; i++) setPose(i, tick);
  },
  matrices(tick) {
    for (let i = 0; i < count; i++) setMatrix(i, tick);
  },
  some(tick) {
    for (let i = firstMoved(tick); i < count; i += SOME_STRIDE) setPose(i, tick);
  },
  spin() {
    for (let i = 0; i < count; i++) nodes[i].rotateY(1 / 60).updateMatrix();
  },
};
const move = motions[process.argv[3]];

const before = process.memoryUsage.rss();
const root = createNode();
for (let i = 0; i < count; i++) {
  nodes[i] = createNode();
  (nodes[parentOf(i)] ?? root).add(nodes[i]);
}
motions.all(0);
root.updateMatrixWorld();
globalThis.gc();

await serve(
  { bytesPerNode: (process.memoryUsage.rss() - before) / count },
  {
    run(first, ticks) {
      const start = cpuSeconds();
      for (let tick = first; tick < first + ticks; tick++) {
        move(tick);
        root.updateMatrixWorld();
      }
      return { cpu: (cpuSeconds() - start) / ticks };
    },
    result: () => sampledNodes(count).map((i) => rowFromMatrix(i, nodes[i].matrixWorld.elements)),
  },
);
