import net from 'node:net';
import tls from 'node:tls';

import { ScenedError } from '../support/error.js';
import { Splitter } from './splitter.js';
import type { Endpoint, Receiver, Transport } from './transport.js';

export function overTcp({ url, ca }: Endpoint, receiver: Receiver): Transport {
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const port = Number(url.port);
  const isSecure = url.protocol === 'tls:';
  const servername = net.isIP(host) ? undefined : host;
  const socket = isSecure ? tls.connect({ host, port, servername, ca }) : net.connect(port, host);
  socket.setNoDelay();
  const splitter = new Splitter(receiver.maxMessage);
  const end = (why: string, cause?: unknown) =>
    receiver.onEnd(new ScenedError('disconnected', `${url.host}: ${why}`, { cause }));

  socket.on(isSecure ? 'secureConnect' : 'connect', () => receiver.onOpen());
  socket.on('data', (bytes: Buffer) => {
    receiver.onBytes(bytes.length);
    try {
      for (const message of splitter.take(bytes)) receiver.onMessage(message);
    } catch (error) {
      if (!(error instanceof ScenedError)) throw error;
      receiver.onEnd(error);
    }
  });
  // Where a name has several addresses and all fail, the error has a code and no message.
  socket.on('error', (error: NodeJS.ErrnoException) =>
    end(error.message || `${error.code}`, error),
  );
  socket.on('close', () =>
    end(`the connection ended${splitter.isMidMessage ? ' in the middle of a message' : ''}`),
  );

  // Requests made in one go leave in one write.
  let unsent = '';
  const flush = () => {
    socket.write(unsent);
    unsent = '';
  };
  return {
    send(text) {
      if (unsent === '') queueMicrotask(flush);
      unsent += `${text}\n`;
    },
    close: () => socket.destroy(),
  };
}
