import { bare, scened, three } from '../harness/tree.mjs';

const what = '100,000 nodes, all move';

export default {
  ticks: (side) => (side === 'three.js' ? 4 : 40),
  lastTicks: 1,
  sides: {
    scened: scened('all'),
    setters: scened('all', { calls: 'setters' }),
    bare: bare('all'),
    'three.js': three('all'),
  },
  figures: [
    { what, peer: 'three.js', faster: 20 },
    { what, peer: 'bare', within: 2 },
    { what: 'The same, with two setters a node', side: 'setters', peer: 'three.js' },
  ],
};
