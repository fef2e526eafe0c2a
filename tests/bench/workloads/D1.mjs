import { durable, redis, setTransform } from '../harness/commands.mjs';

export default {
  // A round is long enough to include the folding of patches.
  ticks: 150,
  sides: { scened: durable(setTransform), Redis: durable(redis) },
  figures: [
    { what: 'A durable pipelined setTransform', key: 'wall', peer: 'Redis', within: 1 },
    { what: 'The same, CPU time', peer: 'Redis' },
  ],
};
