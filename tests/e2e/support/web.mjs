// The test client over a WebSocket, and plain HTTP.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import http from 'node:http';
import net from 'node:net';

import { WebSocket } from 'ws';

import { Client } from './client.mjs';

/** What Client needs of a socket, with a message in place of each line. */
class MessageSocket extends EventEmitter {
  constructor(websocket) {
    super();
    this.websocket = websocket;
    websocket.on('error', (error) => this.emit('error', error));
    websocket.on('close', () => this.emit('close'));
    websocket.on('message', (bytes, isBinary) => {
      if (isBinary) assert.deepEqual([bytes[0], bytes.readUInt32LE(1)], [0xff, bytes.length - 5]);
      else assert.ok(!bytes.includes(10), 'a text message holds a line end');
      this.emit('data', isBinary ? bytes : Buffer.concat([bytes, Buffer.of(10)]));
    });
  }

  write(lines) {
    for (const line of String(lines).split('\n')) if (line) this.websocket.send(line);
  }

  pause = () => this.websocket.pause();
  resume = () => this.websocket.resume();
  end = () => this.websocket.close(1000);
  destroy = () => this.websocket.terminate();
}

/** A Client that also has its `websocket`, and a `closeCode` once that has closed. */
export async function connectWebSocket(port, options, scheme = 'ws') {
  const websocket = new WebSocket(`${scheme}://127.0.0.1:${port}/ws`, options);
  const client = new Client(new MessageSocket(websocket));
  websocket.prependListener('close', (code) => (client.closeCode = code));
  await once(websocket, 'open');
  return Object.assign(client, { websocket });
}

/** One request, with `path` sent as it is. Gives {status, headers, body, text}. */
export async function fetchRaw(port, path, options = {}, { request: send } = http) {
  const request = send({ host: '127.0.0.1', port, path, agent: false, ...options }).end();
  const [response] = await once(request, 'response');
  const body = Buffer.concat(await response.toArray());
  const { statusCode: status, headers } = response;
  return { status, headers, body, text: body.toString(), wasReused: request.reusedSocket };
}

/** A bare connection. `all()` gives what the server sent by the time it closed, a byte a letter. */
export async function connectRaw(port) {
  const socket = net.connect({ port, host: '127.0.0.1', noDelay: true });
  await once(socket, 'connect');
  socket.all = async () => Buffer.concat(await socket.toArray()).toString('latin1');
  return socket;
}
