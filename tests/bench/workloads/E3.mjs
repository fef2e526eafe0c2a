import { idOf } from '../harness/daemon.mjs';
import { BINARY_TOLERANCE, startEncoder } from '../harness/encode.mjs';
import { distance, NEAR, positionsAfter } from '../scenes/swarm.mjs';

const centres = Array.from({ length: NEAR.subscribers }, (_, k) => k);
const subscriptions = centres.map((k) => ({
  encoding: 'binary',
  near: { node: idOf(k), radius: NEAR.radius },
}));

/** The nodes that a subscriber must have. Between the two radii, the sides are free to differ. */
function nearRows(rows, centre, positions) {
  const reach = ([node]) => distance(positions, centre, node) / NEAR.radius;
  const stray = rows.find((row) => reach(row) > 1.1001);
  if (stray) throw new Error(`subscriber ${centre} has node ${stray[0]}, which is too far away`);
  return rows.filter((row) => reach(row) < 0.9999);
}

const nearSide = (start) => async (lab) => {
  const side = await start(lab);
  let lastTick;
  return {
    pid: side.pid,
    run(first, count) {
      lastTick = first + count - 1;
      return side.run(first, count);
    },
    async result() {
      const [copies, positions] = [await side.result(), positionsAfter(lastTick)];
      return centres.filter(NEAR.isChecked).flatMap((k, i) => nearRows(copies[i], k, positions));
    },
  };
};

export default {
  ticks: 30,
  tolerance: BINARY_TOLERANCE,
  sides: {
    scened: nearSide((lab) => startEncoder(lab, subscriptions, NEAR.isChecked)),
    Colyseus: nearSide((lab) => lab.peer('colyseus_views')),
  },
  figures: [
    { what: 'A tick, 200 subscribers with near', peer: 'Colyseus', faster: 5 },
    { what: 'Bytes a subscriber a tick', key: 'bytes', unit: 'bytes', peer: 'Colyseus' },
  ],
};
