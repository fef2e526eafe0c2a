// E1 and E2 in Colyseus's encoder, called as its own rooms call it.
import { Encoder } from '@colyseus/schema';
import { MOVERS, planMoves } from '../scenes/swarm.mjs';
import { applyMoves, decodeRows, defineWorld, populate } from './colyseus_state.mjs';
import { cpuSeconds, serve } from './side.mjs';

const World = defineWorld();
const encoder = new Encoder(new World());
const nodes = populate(encoder.state);
const messages = [Buffer.from(encoder.encodeAll())];
encoder.discardChanges();
const moves = planMoves(0);

function run(first, count) {
  let cpu = 0;
  let withWrites = 0;
  let bytes = 0;
  for (let tick = first; tick < first + count; tick++) {
    planMoves(tick, moves);

    const start = cpuSeconds();
    applyMoves(nodes, tick, moves);
    const written = cpuSeconds();
    const patch = encoder.encode();
    encoder.discardChanges();
    const end = cpuSeconds();
    cpu += end - written;
    withWrites += end - start;

    bytes += patch.length;
    messages.push(Buffer.from(patch));
  }
  return { cpu: cpu / count, withWrites: withWrites / count, bytesPerNode: bytes / count / MOVERS };
}

await serve({}, { run, result: () => decodeRows(World, messages) });
