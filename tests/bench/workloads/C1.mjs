import { redis, setTransform } from '../harness/commands.mjs';

export default {
  ticks: 50,
  sides: { scened: setTransform, Redis: redis },
  // 0.8 times as many commands a second is 1.25 times the cost of each.
  figures: [{ what: 'A pipelined setTransform', peer: 'Redis', within: 1.25 }],
};
