// The B workloads: the bytes that subscribers get for motion that is hard to predict.
import { Client } from '../../e2e/support/client.mjs';
import { startDaemon } from './daemon.mjs';

/**
 * A side with a daemon of its own and one subscriber. `populate(client, lab)` builds the scene,
 * and may give a function to call before each tick. A moved node is one that a frame has a pose for.
 */
const side = (populate, options) => async (lab) => {
  const { pid, port, client } = await startDaemon(lab, '--clock', 'manual', '--assets', lab.folder);
  const beforeTick = await populate(client, lab);
  const reader = await Client.connect(port);
  await reader.subscribe(options);
  await reader.sync();
  return {
    pid,
    async run(first, count) {
      const start = reader.bytesReceived;
      for (let tick = first; tick < first + count; tick++) {
        await beforeTick?.(tick);
        await client.call('step');
      }
      const moves = (await reader.sync()).flatMap((frame) => frame.world ?? []);
      return { bytesPerNode: (reader.bytesReceived - start) / moves.length };
    },
    result: () => [...reader.replica.nodes].map(([id, { transform }]) => [id, ...transform]),
  };
};

/** `targets` has the most bytes for a moved node at each rate. */
export function sizes(populate, ticks, targets) {
  const [sides, figures] = [{}, []];
  for (const [rate, atMost] of Object.entries(targets)) {
    const [packed, binary] = [`packed${rate}`, `binary${rate}`];
    sides[packed] = side(populate, { encoding: 'packed', rate: Number(rate) });
    sides[binary] = side(populate, { encoding: 'binary', rate: Number(rate) });
    const what = `Bytes a moved node, packed, at rate ${rate}`;
    figures.push({ what, side: packed, peer: binary, key: 'bytesPerNode', unit: 'bytes', atMost });
  }
  // The two encodings round alike, so they must agree to the last bit.
  return { ticks, rounds: 3, warmUps: 1, tolerance: 0, sides, figures };
}
