import { Commands } from '../commands/commands.js';
import { encodeRequest } from '../commands/encode.js';
import type { AnyReply, HelloReply } from '../commands/replies.js';
import type { JsonObject } from '../commands/values.js';
import { Replica } from '../replica/replica.js';
import { Emitter, type Listenable } from '../support/emitter.js';
import { ScenedError } from '../support/error.js';
import { inRange } from '../support/options.js';
import { assetUrl, parseAddress } from './address.js';
import { type Limits, Link } from './link.js';
import { Retry } from './retry.js';
import { Subscription } from './subscription.js';
import type { Platform } from './transport.js';
import type { ClientEvents, ClientOptions, ConnectionState, StateChange } from './types.js';

const PROTOCOL = 1;
const MEBI = 2 ** 20;

/** A connection to a server, with its commands and its replica. `connect` makes one. */
export class Client extends Commands implements Listenable<ClientEvents> {
  /** The scene as `subscribe` streams it. While reconnecting, it stays as it was. */
  readonly replica: Replica;

  readonly #platform: Platform;
  readonly #url: URL;
  readonly #limits: Limits;
  readonly #greeting: string;
  readonly #retry: Retry;
  readonly #subscription = new Subscription();
  readonly #events = new Emitter<ClientEvents>();

  #state: ConnectionState = 'reconnecting';
  #link: Link | null = null;
  #retryTimer: ReturnType<typeof setTimeout> | undefined;
  #server: HelloReply | undefined;
  #bytesReceived = 0;
  #onUnlinked = () => {};
  #closing: Promise<void> | undefined;

  /** @internal */
  static connect(platform: Platform, address: string | URL, options: ClientOptions) {
    return new Promise<Client>((resolve, reject) => {
      const client = new Client(platform, address, options);
      const stop = client.on('state', (change) => {
        stop();
        // Only close() ends it without an error, and nobody has the client yet to call that.
        if (change.state === 'open') resolve(client);
        else reject(change.error as ScenedError);
      });
      client.#dial();
    });
  }

  private constructor(platform: Platform, address: string | URL, options: ClientOptions) {
    super();
    const { name, token, timeout = 30, maxMessage = 256 * MEBI, maxQueue = 256 * MEBI } = options;
    this.replica = new Replica(options);
    this.#platform = platform;
    this.#url = parseAddress(address, platform.scheme);
    this.#limits = {
      timeout: inRange('timeout', timeout, 0.01),
      maxMessage: inRange('maxMessage', maxMessage, 1),
      maxQueue: inRange('maxQueue', maxQueue, 1),
    };
    this.#greeting = encodeRequest('hello', { name, token }, platform.toBase64);
    this.#retry = new Retry(options.reconnect ?? false);
  }

  get state(): ConnectionState {
    return this.#state;
  }

  /** The server's reply to the latest connection's `hello`. */
  get server(): HelloReply {
    return this.#server as HelloReply;
  }

  /** Over all its connections. Text on a WebSocket is counted in characters. */
  get bytesReceived(): number {
    return this.#bytesReceived;
  }

  on<Name extends keyof ClientEvents>(
    name: Name,
    listener: (value: ClientEvents[Name]) => void,
  ): () => void {
    return this.#events.on(name, listener);
  }

  /** The URL of a file in the server's assets. One that leads outside them throws `forbidden`. */
  assetUrl(file: string): string {
    return assetUrl(this.#url, file);
  }

  call(command: string, fields?: object): Promise<AnyReply> {
    return new Promise((resolve, reject) => {
      if (this.#state !== 'open' || !this.#link) {
        const message = `${command} was not sent, because the client is ${this.#state}`;
        throw new ScenedError('disconnected', message);
      }
      const text = encodeRequest(command, fields, this.#platform.toBase64);
      const onReply = (reply: AnyReply) => {
        if (command === 'unsubscribe') this.#subscription.end();
        if (command !== 'subscribe') resolve(reply);
        else this.#subscription.begin(text, (error) => (error ? reject(error) : resolve(reply)));
      };
      this.#link.request(text, { resolve: onReply, reject });
    });
  }

  /** Closes for good. Commands that are under way get their replies first. */
  close(): Promise<void> {
    return (this.#closing ??= new Promise((resolve) => {
      const wasOpen = this.#state === 'open';
      this.#onUnlinked = resolve;
      clearTimeout(this.#retryTimer);
      if (this.#state !== 'closed') this.#enter({ state: 'closed', error: null });
      if (!this.#link) this.#onEnd(null);
      else if (wasOpen) this.#link.finish();
      else this.#link.onEnd(null);
    }));
  }

  #dial(): void {
    const link: Link = new Link(this.#platform, this.#url, this.#limits, {
      onOpen: () =>
        link.request(this.#greeting, {
          resolve: (reply) => this.#onHello(link, reply as unknown as HelloReply),
          reject: (error) => link.onEnd(error),
        }),
      onBytes: (count) => (this.#bytesReceived += count),
      onEvent: (message, event) => this.#onEvent(message, event),
      onEnd: (error) => this.#onEnd(error),
    });
    this.#link = link;
  }

  #onHello(link: Link, server: HelloReply): void {
    if (server.protocol !== PROTOCOL) {
      const message = `the server speaks protocol ${server.protocol}, and this client ${PROTOCOL}`;
      return link.onEnd(new ScenedError('conflict', message));
    }
    const restarted = this.#server !== undefined && this.#server.epoch !== server.epoch;
    this.#server = server;
    this.#retry.noteOpen();
    // First, so that a listener's own `subscribe` has the last word.
    const { request, namesNodeById } = this.#subscription;
    const isOutdated = restarted && namesNodeById;
    if (request && !isOutdated) {
      link.request(request, {
        resolve() {},
        reject: (error) => error.code !== 'unknown_outcome' && this.#loseSubscription(error),
      });
    }
    this.#enter({ state: 'open', restarted });
    if (isOutdated) {
      this.#loseSubscription(
        new ScenedError('not_found', 'its node ids are from before a restart'),
      );
    }
  }

  #loseSubscription(cause: ScenedError): void {
    const message = `the subscription could not be renewed: ${cause.message}`;
    const error = new ScenedError(cause.code, message, { cause });
    this.#subscription.end(error);
    this.replica.clear();
    this.#events.emit('error', error);
  }

  #onEvent(message: string | Uint8Array, event: JsonObject | null): void {
    if (event && event.event !== 'frame') {
      return this.#events.emit('event', event as ClientEvents['event']);
    }
    this.replica.apply(event ?? message);
    if (this.replica.isWhole) this.#subscription.release();
    this.#events.emit('frame', message);
  }

  #onEnd(error: ScenedError | null): void {
    this.#link = null;
    // A first connection that fails is more likely a wrong address than a passing fault.
    const retryIn = this.#server && this.#state !== 'closed' ? this.#retry.next() : null;
    if (error && retryIn !== null) {
      this.#retryTimer = setTimeout(() => this.#dial(), retryIn * 1000);
      return this.#enter({ state: 'reconnecting', error, attempt: this.#retry.attempt, retryIn });
    }
    this.#subscription.end(error ?? new ScenedError('disconnected', 'the client was closed'));
    if (this.#state !== 'closed') this.#enter({ state: 'closed', error });
    this.#onUnlinked();
  }

  #enter(change: StateChange): void {
    this.#state = change.state;
    this.#events.emit('state', change);
  }
}
