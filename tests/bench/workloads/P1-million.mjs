import { harderScene } from '../harness/tree.mjs';

export default harderScene('all', { nodes: 1_000_000 }, 'A moved node, of 1 million');
