// 900 cubes on a floor, each of which is thrown up with some spin and drift every 90 ticks.
import { addNodes, idOf } from '../harness/daemon.mjs';
import { sizes } from '../harness/sizes.mjs';
import { randomNumbers } from '../scenes/random.mjs';

const [ROW, GAP, SIZE, TICKS_PER_THROW] = [30, 1.2, 0.5, 90];
const CUBES = ROW * ROW;

async function addCubes(client) {
  await addNodes(client, CUBES, (i) => ({
    position: [GAP * (i % ROW), SIZE / 2, GAP * Math.floor(i / ROW)],
    behaviors: { body: { shape: { box: [SIZE, SIZE, SIZE] } } },
  }));
  const floor = { kind: 'static', shape: { box: [400, 1, 400] } };
  await client.add({ position: [0, -0.5, 0], behaviors: { body: floor } });

  const random = randomNumbers();
  const within = (reach) => reach * (2 * random() - 1);
  return async (tick) => {
    for (let i = tick % TICKS_PER_THROW; i < CUBES; i += TICKS_PER_THROW) {
      const node = idOf(i);
      const [push, twist] = [[within(0.5), 4.5 + within(0.5), within(0.5)], [0.15, 0.15, 0.15].map(within)];
      await client.call('applyImpulse', { node, impulse: push });
      await client.call('applyAngularImpulse', { node, impulse: twist });
    }
  };
}

export default sizes(addCubes, 2 * TICKS_PER_THROW, { 60: 3, 20: 5 });
