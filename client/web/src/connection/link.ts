import type { AnyReply, JsonObject } from '../commands/types.js';
import { ScenedError } from '../support/error.js';
import { isObject, malformed, parseObject } from '../support/json.js';
import type { Endpoint, Platform, Receiver, Transport } from './transport.js';

/** Silence is counted in checks, not by the clock, so a tab that slept is not taken for silence. */
const CHECKS_PER_TIMEOUT = 4;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** The `id` of a quiet request that nobody waits for. Its refusal is passed over. */
const UNAWAITED = 'unawaited';

export interface Limits {
  timeout: number;
  maxMessage: number;
  maxQueue: number;
  bigints: boolean;
}

/** Callbacks, where a promise would come too late for the messages that follow the reply. */
export interface Outcome {
  resolve(reply: AnyReply): void;
  reject(error: ScenedError): void;
}

export interface LinkOwner {
  onOpen(): void;
  onBytes(count: number): void;
  /** `event` is null for a binary frame. What this throws ends the link. */
  onEvent(message: string | Uint8Array, event: JsonObject | null): void;
  onEnd(error: ScenedError | null): void;
}

interface Request {
  size: number;
  outcome: Outcome;
  next: Request | null;
}

/** One connection, from its start to its end. Replies come in the order of their requests. */
export class Link implements Receiver {
  readonly maxMessage: number;
  readonly #limits: Limits;
  readonly #owner: LinkOwner;
  readonly #transport: Transport;
  readonly #watchdog: ReturnType<typeof setInterval>;
  #phase: 'opening' | 'open' | 'finishing' | 'ended' = 'opening';
  #silentChecks = 0;

  // The requests that have no reply yet.
  #first: Request | null = null;
  #last: Request | null = null;
  #queuedSize = 0;

  constructor(platform: Platform, endpoint: Endpoint, limits: Limits, owner: LinkOwner) {
    this.maxMessage = limits.maxMessage;
    this.#limits = limits;
    this.#owner = owner;
    this.#transport = platform.open(endpoint, this);
    const period = Math.min((limits.timeout * 1000) / CHECKS_PER_TIMEOUT, LONGEST_TIMER_MS);
    this.#watchdog = setInterval(() => this.#checkSilence(endpoint.url), period);
  }

  request(text: string, outcome: Outcome): void {
    const { maxQueue } = this.#limits;
    if (this.#queuedSize + text.length > maxQueue) {
      const message = `the requests that wait for replies would pass maxQueue, ${maxQueue}`;
      return outcome.reject(new ScenedError('limit', message));
    }
    const request = { size: text.length, outcome, next: null };
    if (this.#last) {
      this.#last.next = request;
    } else {
      this.#first = request;
      this.#silentChecks = 0;
    }
    this.#last = request;
    this.#queuedSize += request.size;
    this.#transport.send(text);
  }

  /** For a small request that is sent many times a second, and whose reply would double the cost. */
  post(request: object): void {
    this.#transport.send(JSON.stringify({ ...request, quiet: true, id: UNAWAITED }));
  }

  /** Ends the link once every request has its reply. */
  finish(): void {
    if (!this.#first) this.onEnd(null);
    else this.#phase = 'finishing';
  }

  onOpen(): void {
    if (this.#phase !== 'opening') return;
    this.#phase = 'open';
    this.#owner.onOpen();
  }

  onBytes(count: number): void {
    this.#silentChecks = 0;
    this.#owner.onBytes(count);
  }

  onMessage(message: string | Uint8Array): void {
    if (this.#phase === 'ended') return;
    try {
      const object = typeof message === 'string' ? parseObject(message, this.#limits.bigints) : null;
      if (object && !('event' in object)) this.#onReply(object);
      else this.#owner.onEvent(message, object);
    } catch (error) {
      if (!(error instanceof ScenedError)) throw error;
      this.onEnd(error);
    }
  }

  onEnd(error: ScenedError | null): void {
    if (this.#phase === 'ended') return;
    this.#phase = 'ended';
    clearInterval(this.#watchdog);
    this.#transport.close(error === null);
    if (this.#first) {
      const message = `no reply came, so the command may or may not have run: ${error?.message}`;
      const unknown = new ScenedError('unknown_outcome', message, { cause: error });
      for (let oldest = this.#take(); oldest; oldest = this.#take()) oldest.reject(unknown);
    }
    this.#owner.onEnd(error);
  }

  #onReply(reply: JsonObject): void {
    if (typeof reply.ok !== 'boolean') malformed('a message has neither "ok" nor "event"');
    if (reply.id === UNAWAITED) return;
    const refusal = reply.ok ? null : readRefusal(reply);
    const outcome = this.#take();
    // A server that is full says so unasked.
    if (!outcome) throw refusal ?? new ScenedError('bad_message', 'a reply came to no request');
    if (refusal) outcome.reject(refusal);
    else outcome.resolve(reply as AnyReply);
    if (this.#phase === 'finishing') this.finish();
  }

  #take(): Outcome | undefined {
    const oldest = this.#first;
    if (!oldest) return undefined;
    this.#first = oldest.next;
    if (!this.#first) this.#last = null;
    this.#queuedSize -= oldest.size;
    return oldest.outcome;
  }

  #checkSilence(url: URL): void {
    const { timeout } = this.#limits;
    if (++this.#silentChecks <= CHECKS_PER_TIMEOUT || timeout === Infinity) return;
    if (this.#first || this.#phase === 'opening') {
      this.onEnd(new ScenedError('timeout', `${url.host}: the server was silent for ${timeout} s`));
    } else {
      // An idle scene sends nothing, and neither does a peer that has vanished.
      this.request('{"cmd":"status"}', { resolve() {}, reject() {} });
    }
  }
}

function readRefusal({ error }: JsonObject): ScenedError {
  const { code, message, index } = isObject(error) ? error : ({} as JsonObject);
  if (typeof code !== 'string' || typeof message !== 'string') {
    malformed('a refusal has no code or no message');
  }
  return new ScenedError(code, message, { index: typeof index === 'number' ? index : undefined });
}
