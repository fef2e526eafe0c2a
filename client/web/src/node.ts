// The package in Node, which adds TCP.
import type { Socket } from 'node:net';

import { WebSocket as NodeWebSocket } from 'ws';

import { Client } from './connection/client.js';
import { overTcp } from './connection/tcp.js';
import { type Platform, isRaw, tooLong } from './connection/transport.js';
import { overWebSocket } from './connection/websocket.js';
import type * as browser from './index.js';

export * from './api.js';

const node: Platform = {
  scheme: 'tcp',
  open(endpoint, receiver) {
    const { url, ca } = endpoint;
    if (isRaw(url)) return overTcp(endpoint, receiver);
    const maxPayload = Math.min(receiver.maxMessage, 2 ** 31 - 1);
    const socket = new NodeWebSocket(url, { ca, maxPayload, perMessageDeflate: false });
    socket.once('error', (error: NodeJS.ErrnoException) => {
      if (error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') receiver.onEnd(tooLong(maxPayload));
    });
    let wire: Socket | undefined;
    socket.once('upgrade', (response) => (wire = response.socket));
    const { send } = overWebSocket(socket as unknown as WebSocket, receiver);
    return {
      send(text) {
        // Requests made in one go leave in one write.
        if (wire?.writableCorked === 0) {
          wire.cork();
          queueMicrotask(() => wire?.uncork());
        }
        send(text);
      },
      // Waiting for a silent peer's farewell would keep the process alive.
      close: (isOrderly) => (isOrderly ? socket.close() : socket.terminate()),
    };
  },
  toBase64: (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString('base64'),
};

export const connect: typeof browser.connect = (address = '127.0.0.1', options = {}) =>
  Client.connect(node, address, options);
