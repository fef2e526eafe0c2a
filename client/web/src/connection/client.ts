import { Commands } from '../commands/commands.js';
import { encodeRequest } from '../commands/encode.js';
import type { ServerEvent } from '../commands/events.js';
import type { AnyReply, ClientsReply, HelloReply, LocksReply } from '../commands/replies.js';
import type { Requests, SubscribeOptions } from '../commands/requests.js';
import type { JsonObject } from '../commands/values.js';
import { Replica } from '../replica/replica.js';
import { Emitter, type Listenable } from '../support/emitter.js';
import { ScenedError } from '../support/error.js';
import { inRange } from '../support/options.js';
import { assetUrl, parseAddress } from './address.js';
import { type Limits, Link } from './link.js';
import { Retry } from './retry.js';
import { ROSTER_EVENTS, Roster } from './roster.js';
import { Subscription } from './subscription.js';
import type { Platform } from './transport.js';
import type { ClientEvents, ClientOptions, ConnectionState, StateChange } from './types.js';

const PROTOCOL = 1;
const MEBI = 2 ** 20;

/** A connection to a server, with its commands and its replica. `connect` makes one. */
export class Client extends Commands implements Listenable<ClientEvents> {
  /** The scene as `subscribe` streams it. While reconnecting, it stays as it was. */
  readonly replica: Replica;
  /** Who else is there and what is locked, if `connect` was given the `roster` option. */
  readonly roster = new Roster();

  readonly #platform: Platform;
  readonly #url: URL;
  readonly #limits: Limits;
  readonly #wantsRoster: boolean;
  readonly #retry: Retry;
  readonly #subscription = new Subscription();
  readonly #events = new Emitter<ClientEvents>();

  // What a new connection must say again.
  #greeting: Requests['hello'];
  #guestToken: string | undefined;
  #presence: string | null = null;

  #state: ConnectionState = 'reconnecting';
  #link: Link | null = null;
  #retryTimer: ReturnType<typeof setTimeout> | undefined;
  #server: HelloReply | undefined;
  /** Why the server sent this client away, so that trying again would be wrong. */
  #dismissal: ScenedError | undefined;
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
    const { name, token, scene, history, roster = false } = options;
    const { timeout = 30, maxMessage = 256 * MEBI, maxQueue = 256 * MEBI } = options;
    this.replica = new Replica(options);
    this.#platform = platform;
    this.#url = parseAddress(address, platform.scheme);
    this.#limits = {
      timeout: inRange('timeout', timeout, 0.01),
      maxMessage: inRange('maxMessage', maxMessage, 1),
      maxQueue: inRange('maxQueue', maxQueue, 1),
    };
    this.#wantsRoster = roster;
    this.#greeting = { name, token, scene, history };
    this.#retry = new Retry(options.reconnect ?? false);
  }

  get state(): ConnectionState {
    return this.#state;
  }

  /** The server's reply to the latest `hello`, with the `scene` that the client is in now. */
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
      if (command === 'subscribe') return resolve(this.#subscribe(this.#link, fields));
      const text = encodeRequest(command, fields, this.#platform.toBase64);
      const onReply = (reply: AnyReply) => {
        this.#remember(command, text, reply);
        resolve(reply);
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

  /** Notes what an accepted request has changed about the connection. */
  #remember(command: string, text: string, reply: AnyReply): void {
    if (command === 'setPresence') {
      this.#presence = text;
    } else if (command === 'hello') {
      const { client, scene } = this.server;
      this.#greeting = { ...this.#greeting, ...(JSON.parse(text) as object) };
      this.#noteServer(reply as unknown as HelloReply);
      if (this.server.client !== client || this.server.scene !== scene)
        this.#moveTo(this.server.scene);
    } else if (command === 'use') {
      this.#moveTo((JSON.parse(text) as Requests['use']).scene);
    } else if (command === 'unsubscribe') {
      this.#subscription.end();
      this.roster.clear();
    }
  }

  get #keepsRoster(): boolean {
    return this.#wantsRoster && ['editor', 'admin'].includes(this.server.role);
  }

  #noteServer(server: HelloReply): void {
    this.#server = server;
    this.#guestToken = server.token ?? this.#guestToken;
  }

  /** The server forgets all that a client had in the scene that it leaves, and so does this. */
  #moveTo(scene: string | null): void {
    this.#server = { ...this.server, scene };
    this.#greeting.scene = scene ?? this.#greeting.scene;
    this.#presence = null;
    this.#subscription.end(new ScenedError('conflict', 'the client has left that scene'));
    this.replica.clear();
    this.roster.clear();
  }

  async #subscribe(link: Link, fields: SubscribeOptions = {}): Promise<AnyReply> {
    const { events = [] } = fields;
    if (this.#keepsRoster) fields = { ...fields, events: ROSTER_EVENTS.concat(events) };
    const text = encodeRequest('subscribe', fields, this.#platform.toBase64);
    const whole = new Promise<AnyReply>((resolve, reject) => {
      const onReply = (reply: AnyReply) =>
        this.#subscription.begin(text, (error) => (error ? reject(error) : resolve(reply)));
      link.request(text, { resolve: onReply, reject });
    });
    return (await Promise.all([whole, this.#fillRoster(link)]))[0];
  }

  /** Each list is taken in its place among the events, so those that follow keep it true. */
  async #fillRoster(link: Link): Promise<void> {
    if (!this.#keepsRoster) return;
    const ask = <Reply>(cmd: keyof Requests, take: (reply: Reply) => void) =>
      new Promise<void>((resolve, reject) => {
        const onReply = (reply: AnyReply) => {
          if (this.#subscription.request) take(reply as Reply);
          resolve();
        };
        link.request(JSON.stringify({ cmd }), { resolve: onReply, reject });
      });
    await Promise.all([
      ask<ClientsReply>('clients', ({ clients }) =>
        this.roster.setOthers(clients.filter(({ client }) => client !== this.server.client)),
      ),
      ask<LocksReply>('locks', ({ locks }) => this.roster.setLocks(locks)),
    ]);
  }

  #dial(): void {
    const { token = this.#guestToken, ...rest } = this.#greeting;
    const greeting = encodeRequest('hello', { ...rest, token }, this.#platform.toBase64);
    const link: Link = new Link(this.#platform, this.#url, this.#limits, {
      onOpen: () =>
        link.request(greeting, {
          resolve: (reply) => this.#onHello(link, reply as unknown as HelloReply),
          reject: (error) => this.#onHelloRefused(link, error),
        }),
      onBytes: (count) => (this.#bytesReceived += count),
      onEvent: (message, event) => this.#onEvent(message, event),
      onEnd: (error) => this.#onEnd(error),
    });
    this.#link = link;
  }

  #onHelloRefused(link: Link, error: ScenedError): void {
    // A server that has forgotten a guest takes it as a new one.
    if (error.code === 'unauthorized' && this.#guestToken) this.#guestToken = undefined;
    else if (['unauthorized', 'forbidden', 'not_found'].includes(error.code))
      this.#dismissal = error;
    link.onEnd(error);
  }

  #onHello(link: Link, server: HelloReply): void {
    if (server.protocol !== PROTOCOL) {
      const message = `the server speaks protocol ${server.protocol}, and this client ${PROTOCOL}`;
      return link.onEnd(new ScenedError('conflict', message));
    }
    const restarted = this.#server !== undefined && this.#server.epoch !== server.epoch;
    this.#noteServer(server);
    this.#retry.noteOpen();
    // First, so that a listener's own `subscribe` has the last word.
    const { request, namesNodeById } = this.#subscription;
    const isOutdated = restarted && namesNodeById;
    if (this.#presence) link.request(this.#presence, { resolve() {}, reject() {} });
    if (request && !isOutdated) {
      link.request(request, {
        resolve() {},
        reject: (error) => error.code !== 'unknown_outcome' && this.#loseSubscription(error),
      });
      this.#fillRoster(link).catch((error: ScenedError) => {
        if (error.code !== 'unknown_outcome') this.#events.emit('error', error);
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
    this.roster.clear();
    this.#events.emit('error', error);
  }

  #onEvent(message: string | Uint8Array, event: JsonObject | null): void {
    if (event && event.event !== 'frame') {
      const pushed = event as unknown as ServerEvent;
      if (this.#keepsRoster) this.roster.apply(pushed);
      if (pushed.event === 'sceneDropped') this.#moveTo(null);
      if (pushed.event === 'closing' && pushed.reason === 'kicked') {
        this.#dismissal = new ScenedError('forbidden', pushed.message ?? 'the client was kicked');
      }
      return this.#events.emit('event', pushed);
    }
    this.replica.apply(event ?? message);
    if (this.replica.isWhole) this.#subscription.release();
    this.#events.emit('frame', message);
  }

  #onEnd(error: ScenedError | null): void {
    this.#link = null;
    error = this.#dismissal ?? error;
    // A first connection that fails is more likely a wrong address than a passing fault.
    const mayRetry = this.#server && this.#state !== 'closed' && !this.#dismissal;
    const retryIn = mayRetry ? this.#retry.next() : null;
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
