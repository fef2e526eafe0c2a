import type { ToBase64 } from '../commands/encode.js';
import { ScenedError } from '../support/error.js';

/** Carries whole messages to and from a server. */
export interface Transport {
  send: (text: string) => void;
  /** `isOrderly` is false where the other end may not answer any more. */
  close: (isOrderly: boolean) => void;
}

/** What a transport reports to. It may go on reporting after it is closed. */
export interface Receiver {
  readonly maxMessage: number;
  onOpen(): void;
  /** For whatever arrives, whether or not it completes a message. */
  onBytes(count: number): void;
  /** JSON is a string, and a binary frame is bytes. */
  onMessage(message: string | Uint8Array): void;
  onEnd(error: ScenedError): void;
}

export interface Endpoint {
  /** Its scheme is `tcp:`, `tls:`, `ws:` or `wss:`. */
  url: URL;
  /** The certificates to trust, in place of the usual ones. */
  ca: string | undefined;
}

/** Whether it carries lines on a socket, and not messages on a WebSocket. */
export function isRaw({ protocol }: URL): boolean {
  return protocol === 'tcp:' || protocol === 'tls:';
}

/** What differs between browsers and Node. */
export interface Platform {
  /** For an address without one. */
  scheme: 'tcp' | 'ws';
  open(endpoint: Endpoint, receiver: Receiver): Transport;
  toBase64: ToBase64;
}

export function tooLong(maxMessage: number): ScenedError {
  return new ScenedError('limit', `a message is longer than maxMessage, ${maxMessage} bytes`);
}
