import { bare, scened, three } from '../harness/tree.mjs';

const what = '100,000 nodes, all move';

export default {
  ticks: (side) => (side.startsWith('three.js') ? 4 : 40),
  lastTicks: 1,
  sides: {
    scened: scened('all'),
    setters: scened('all', { calls: 'setters' }),
    bare: bare('all'),
    'three.js': three('all'),
    'three.js-matrix': three('matrices'),
  },
  figures: [
    { what, peer: 'three.js', faster: 20 },
    { what, peer: 'bare', within: 1.4 },
    { what, peer: 'three.js-matrix' },
    { what: 'The same, with two setters a node', side: 'setters', peer: 'bare', within: 2.2 },
  ],
};
