import { bare, scened, three } from '../harness/tree.mjs';

const what = '100,000 nodes, 1% move';

export default {
  ticks: (side) => (side === 'three.js' ? 10 : 1000),
  lastTicks: 100,
  sides: {
    scened: scened('some'),
    setters: scened('some', { calls: 'setters' }),
    bare: bare('some'),
    'three.js': three('some'),
  },
  figures: [
    { what, peer: 'three.js' },
    { what, peer: 'bare', within: 2.5 },
    { what: 'The same, with two setters a node', side: 'setters', peer: 'bare' },
  ],
};
