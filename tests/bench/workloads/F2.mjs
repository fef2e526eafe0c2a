import { fanout } from '../harness/fanout.mjs';

export default fanout(500, { faster: 1.8, withinBare: 1.25, packedFaster: 2.5 });
