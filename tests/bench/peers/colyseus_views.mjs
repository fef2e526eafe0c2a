// E3 with a StateView for each subscriber. Colyseus leaves it to the game to find who is near, so
// that search is not timed: it pays only for adding to the views, removing and encoding.
import { Encoder, StateView } from '@colyseus/schema';
import { distance, NEAR, NODES, planMoves, positionsAfter } from '../scenes/swarm.mjs';
import { applyMoves, decodeRows, defineWorld, populate } from './colyseus_state.mjs';
import { cpuSeconds, serve } from './side.mjs';

const World = defineWorld({ hasViews: true });
const encoder = new Encoder(new World());
const nodes = populate(encoder.state);
const moves = planMoves(0);
const positions = positionsAfter(0);
const subscribers = Array.from({ length: NEAR.subscribers }, () => ({
  view: new StateView(),
  has: new Uint8Array(NODES),
  patch: null,
  messages: [],
}));

/** Like scened, it lets a node stay until 1.1 times the radius. */
function findCrossings(tick) {
  positionsAfter(tick, positions);
  const crossings = [];
  subscribers.forEach(({ view, has }, centre) => {
    const hasMoved = tick === 0 || centre % 10 === tick % 10;
    for (let i = hasMoved ? 0 : tick % 10; i < NODES; i += hasMoved ? 1 : 10) {
      const isNear = distance(positions, centre, i) <= NEAR.radius * (has[i] ? 1.1 : 1);
      if (isNear !== Boolean(has[i])) crossings.push({ view, node: nodes[i], isNear });
      has[i] = Number(isNear);
    }
  });
  return crossings;
}

function publish(crossings) {
  for (const { view, node, isNear } of crossings) {
    if (isNear) view.add(node);
    else view.remove(node);
  }
  const iterator = { offset: 0 };
  encoder.encode(iterator);
  const sharedOffset = iterator.offset;
  for (const subscriber of subscribers) {
    subscriber.patch = encoder.encodeView(subscriber.view, sharedOffset, iterator);
  }
  encoder.discardChanges();
}

/** Gives the mean size of the patches. */
function keepPatches() {
  let bytes = 0;
  subscribers.forEach(({ patch, messages }, k) => {
    bytes += patch.length;
    if (NEAR.isChecked(k)) messages.push(Buffer.from(patch));
  });
  return bytes / subscribers.length;
}

function run(first, count) {
  let cpu = 0;
  let bytes = 0;
  // Searching between the ticks would push the encoder's data out of the cache.
  const crossings = Array.from({ length: count }, (_, i) => findCrossings(first + i));
  for (let tick = first; tick < first + count; tick++) {
    applyMoves(nodes, tick, planMoves(tick, moves));

    const start = cpuSeconds();
    publish(crossings[tick - first]);
    cpu += cpuSeconds() - start;

    bytes += keepPatches();
  }
  return { cpu: cpu / count, bytes: bytes / count };
}

const result = () =>
  subscribers.filter((_, k) => NEAR.isChecked(k)).map(({ messages }) => decodeRows(World, messages));

publish(findCrossings(0));
keepPatches();
await serve({}, { run, result });
