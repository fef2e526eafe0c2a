// The F workloads in a whole Colyseus server, with one room on its WebSocket transport.
import { matchMaker, Room, Server } from '@colyseus/core';
import { WebSocketTransport } from '@colyseus/ws-transport';
import { planMoves } from '../scenes/swarm.mjs';
import { applyMoves, defineWorld, populate } from './colyseus_state.mjs';
import { cpuSeconds, serve } from './side.mjs';

const World = defineWorld();

class Swarm extends Room {
  onCreate() {
    this.autoDispose = false;
    this.state = new World();
    this.nodes = populate(this.state);
    this.setTimestep(() => this.onTick?.(), 1000 / 60);
    this.patchRate = null; // Each tick sends its own patch, so that none is merged or repeated.
  }
}

// The subscribers only drain, so they would not answer a ping.
const transport = new WebSocketTransport({ pingInterval: 0 });
const server = new Server({ transport, greet: false, gracefullyShutdown: false });
server.define('swarm', Swarm);
await server.listen(0, '127.0.0.1');
const room = matchMaker.getLocalRoomById((await matchMaker.createRoom('swarm', {})).roomId);
room.broadcastPatch();

function run(first, count) {
  const moves = Array.from({ length: count }, (_, i) => planMoves(first + i));
  let done = 0;
  let start;
  return new Promise((resolve) => {
    room.onTick = () => {
      start ??= cpuSeconds();
      if (done === count) {
        room.onTick = null;
        resolve({ cpu: (cpuSeconds() - start) / count });
        return;
      }
      applyMoves(room.nodes, first + done, moves[done++]);
      room.broadcastPatch();
    };
  });
}

/** Reserves a seat, and gives the path that takes it. */
async function seat() {
  const { processId, roomId, sessionId } = await matchMaker.joinById(room.roomId, {});
  return `/${processId}/${roomId}?sessionId=${sessionId}`;
}

await serve({ port: transport.server.address().port }, { run, seat });
