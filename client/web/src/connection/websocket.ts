import { ScenedError } from '../support/error.js';
import { type Receiver, type Transport, tooLong } from './transport.js';

/** Takes over a socket that is still connecting: a browser's, or one that acts like it. */
export function overWebSocket(socket: WebSocket, receiver: Receiver): Transport {
  socket.binaryType = 'arraybuffer';
  socket.onopen = () => receiver.onOpen();
  socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
    const message = typeof data === 'string' ? data : new Uint8Array(data);
    receiver.onBytes(message.length);
    if (message.length > receiver.maxMessage) receiver.onEnd(tooLong(receiver.maxMessage));
    else receiver.onMessage(message);
  };
  socket.onerror = (event) => {
    // Browsers keep the cause from scripts.
    const { message = 'the server is out of reach, or refuses this origin' } = event as ErrorEvent;
    receiver.onEnd(new ScenedError('disconnected', `${socket.url}: ${message}`));
  };
  socket.onclose = ({ code, reason }) => {
    const why = reason ? `${code}, ${reason}` : code;
    receiver.onEnd(new ScenedError('disconnected', `${socket.url}: the connection ended (${why})`));
  };
  return { send: (text) => socket.send(text), close: () => socket.close() };
}
