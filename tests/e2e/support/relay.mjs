// Stand-ins for a network or a server that misbehaves. Each listens on a free port of loopback.
import { once } from 'node:events';
import net from 'node:net';

/** Serves each connection with `onSocket` until the test ends. */
export async function listen(t, onSocket) {
  const sockets = new Set();
  const server = net.createServer({ noDelay: true }, (socket) => {
    sockets.add(socket);
    socket.on('error', () => {}); // A close follows.
    onSocket(socket);
  });
  const cut = () => sockets.forEach((socket) => socket.destroy());
  t.after(() => {
    cut();
    server.close();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { address: `127.0.0.1:${server.address().port}`, cut };
}

/**
 * Carries connections to `port`, which may be changed. While `isMute`, the answers are lost. Once
 * it has carried `cutAfter` more bytes of answers, it cuts the connection right there. While
 * `isDown`, it takes no new connection.
 */
export async function startRelay(t, port) {
  const relay = { port, isMute: false, isDown: false, cutAfter: Infinity, cuts: 0 };
  const listener = await listen(t, (near) => {
    if (relay.isDown) return void near.destroy();
    const far = net.connect({ port: relay.port, host: '127.0.0.1', noDelay: true });
    near.on('data', (bytes) => far.write(bytes)).on('close', () => far.destroy());
    far.on('close', () => near.end());
    far.on('data', (bytes) => {
      if (relay.isMute) return;
      near.write(bytes.subarray(0, Math.min(bytes.length, relay.cutAfter)));
      if ((relay.cutAfter -= bytes.length) >= 0) return;
      relay.cutAfter = Infinity;
      relay.cuts++;
      far.destroy();
    });
    far.on('error', () => {});
  });
  return Object.assign(relay, listener);
}
