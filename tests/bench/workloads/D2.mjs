import { durable, redisProps, setProps } from '../harness/commands.mjs';

export default {
  ticks: 150,
  sides: { scened: durable(setProps), Redis: durable(redisProps), memory: setProps },
  figures: [
    { what: 'A durable pipelined set of one prop', key: 'wall', peer: 'Redis', within: 1.29 },
    { what: 'The same, CPU time', peer: 'Redis' },
    { what: 'The same, beside no --data', key: 'wall', peer: 'memory' },
  ],
};
