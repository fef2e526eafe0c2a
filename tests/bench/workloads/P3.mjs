import { bare, scened, three } from '../harness/tree.mjs';

/** Each program weighs its scene as it builds it. */
const weighed = (side) => async (lab) => {
  const child = await side('all', { nodes: 1_000_000 })(lab);
  return { pid: child.pid, run: () => child.ready, result: () => child.result() };
};

const memory = { what: 'Memory a node, of 1 million', key: 'bytesPerNode', unit: 'bytes' };

export default {
  rounds: 1,
  warmUps: 0,
  sides: { scened: weighed(scened), bare: weighed(bare), 'three.js': weighed(three) },
  figures: [
    { ...memory, peer: 'three.js', atMost: 256 },
    { ...memory, peer: 'bare' },
  ],
};
