import { redis, setPoses } from '../harness/commands.mjs';

export default {
  ticks: (side) => (side === 'Redis' ? 50 : 200),
  sides: { scened: setPoses, Redis: redis },
  figures: [{ what: 'A node in setPoses, 1,000 a command', peer: 'Redis', faster: 5 }],
};
