import { harderScene } from '../harness/tree.mjs';

export default harderScene('some', { nodes: 1_000_000 }, 'A moved node, of 1 million');
