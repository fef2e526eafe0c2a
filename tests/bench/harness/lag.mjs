// A slow network on loopback: a proxy that holds bytes back, and keeps their order as TCP does.
import { once } from 'node:events';
import net from 'node:net';
import { randomNumbers } from '../scenes/random.mjs';

/**
 * All times are in milliseconds. The round trip varies by up to `jitter` either way. About once in
 * `stallEvery`, a direction of a connection carries nothing for `stall`.
 */
export async function startLag(port, { roundTrip, jitter, stall, stallEvery }) {
  const random = randomNumbers();
  const sockets = new Set();

  function carry(from, to) {
    const waiting = [];
    let nextStall = performance.now() + stallEvery * (0.5 + random());
    const deliver = () => {
      while (waiting.length && waiting[0].due <= performance.now()) to.write(waiting.shift().bytes);
      if (waiting.length) setTimeout(deliver, waiting[0].due - performance.now());
    };
    from.on('data', (bytes) => {
      const now = performance.now();
      let due = now + (roundTrip + jitter * (2 * random() - 1)) / 2;
      if (now >= nextStall) {
        due += stall;
        nextStall = now + stallEvery * (0.5 + random());
      }
      if (waiting.push({ due, bytes }) === 1) deliver();
    });
    from.on('close', () => to.destroy()).on('error', () => {});
    sockets.add(from);
  }

  const server = net.createServer({ noDelay: true }, (near) => {
    const far = net.connect({ host: '127.0.0.1', port, noDelay: true });
    carry(near, far);
    carry(far, near);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    address: `127.0.0.1:${server.address().port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
