import { oneSubscriber } from '../harness/encode.mjs';

export default {
  ticks: 30,
  rounds: 13,
  tolerance: 0.0002,
  sides: { scened: oneSubscriber({}), Colyseus: (lab) => lab.peer('colyseus_encode') },
  figures: [
    { what: 'Encode 1,000 of 10,000 nodes, JSON', peer: 'Colyseus', faster: 3 },
    { what: 'The same, with the writes', key: 'withWrites', peer: 'Colyseus' },
    { what: 'Bytes a moved node', key: 'bytesPerNode', unit: 'bytes', peer: 'Colyseus' },
  ],
};
