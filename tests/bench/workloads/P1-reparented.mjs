import { harderScene } from '../harness/tree.mjs';

export default harderScene('all', { reparents: 100_000 }, 'A moved node, after 100,000 reparents');
