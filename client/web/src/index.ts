// The package in browsers. Its types also describe node.ts, the package in Node.
import { Client } from './connection/client.js';
import { type Platform, isRaw } from './connection/transport.js';
import type { ClientOptions } from './connection/types.js';
import { overWebSocket } from './connection/websocket.js';
import { ScenedError, messageOf } from './support/error.js';

export * from './api.js';

/** As many arguments as any engine lets a call have. */
const CHUNK = 8192;

const browser: Platform = {
  scheme: 'ws',
  open({ url, ca }, receiver) {
    if (isRaw(url)) {
      const instead = `${url.protocol === 'tls:' ? 'wss' : 'ws'}://${url.host}`;
      throw new ScenedError('invalid_argument', `a browser has no TCP: use ${instead}`);
    }
    if (ca !== undefined) {
      throw new ScenedError('invalid_argument', 'a browser has its own certificates: leave out ca');
    }
    try {
      return overWebSocket(new WebSocket(url), receiver);
    } catch (cause) {
      throw new ScenedError('invalid_argument', `${url.href}: ${messageOf(cause)}`, { cause });
    }
  },
  toBase64(bytes) {
    let text = '';
    for (let at = 0; at < bytes.length; at += CHUNK) {
      text += Reflect.apply(String.fromCharCode, null, bytes.subarray(at, at + CHUNK));
    }
    return btoa(text);
  },
};

/**
 * Connects to a server and greets it. If that fails it rejects, with or without `reconnect`.
 *
 * `address` is a `ws:`, `wss:`, `http:` or `https:` URL for a WebSocket, in Node a `tcp:` or `tls:`
 * URL, or `HOST:PORT`, which means TCP in Node. It defaults to the page's own server in a browser,
 * and to `127.0.0.1:7470` in Node.
 */
export function connect(address?: string | URL, options: ClientOptions = {}): Promise<Client> {
  return Client.connect(browser, address ?? location.origin, options);
}
