import { BINARY_TOLERANCE, oneSubscriber } from '../harness/encode.mjs';

const what = 'Encode 1,000 of 10,000 nodes, binary';
const size = { key: 'bytesPerNode', unit: 'bytes', peer: 'Colyseus' };

export default {
  ticks: 60,
  rounds: 15,
  tolerance: BINARY_TOLERANCE,
  sides: {
    scened: oneSubscriber({ encoding: 'binary' }),
    rate20: oneSubscriber({ encoding: 'binary', rate: 20 }),
    packed: oneSubscriber({ encoding: 'packed' }),
    Colyseus: (lab) => lab.peer('colyseus_encode'),
    'Colyseus-16': (lab) => lab.peer('colyseus_encode', 'quantised'),
  },
  figures: [
    { what, peer: 'Colyseus', faster: 7 },
    { what, peer: 'Colyseus-16' },
    { what: 'The same, packed', side: 'packed', peer: 'Colyseus' },
    { what: 'The same, with the writes', key: 'withWrites', peer: 'Colyseus' },
    { what: 'Bytes a moved node', ...size, atMost: 12 },
    { what: 'Bytes a moved node', ...size, peer: 'Colyseus-16' },
    { what: 'Bytes a moved node, at rate 20', ...size, side: 'rate20' },
  ],
};
