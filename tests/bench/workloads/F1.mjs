import { fanout } from '../harness/fanout.mjs';

export default fanout(100, { faster: 3, packedFaster: 4 });
