import { harderScene } from '../harness/tree.mjs';

export default harderScene('some', { reparents: 100_000 }, 'A moved node, after 100,000 reparents');
