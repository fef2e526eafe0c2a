// A client written from the protocol alone. Anything that breaks the protocol fails it for good.
import assert from 'node:assert/strict';
import { EventEmitter, once } from 'node:events';
import net from 'node:net';

import { Replica } from './replica.mjs';

const BINARY_MARK = 0xff;
const BINARY_HEADER = 5;
const utf8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true });

export class Client extends EventEmitter {
  replica = null; // The copy that the current subscription has built.
  frames = []; // Its frames that are not yet taken, in their JSON form whatever the encoding.
  events = []; // The other events that are not yet taken.
  breach = null; // The first way in which the server broke the protocol.
  isClosed = false;
  bytesReceived = 0;
  explainClose = () => '';
  conversation = null; // Checks each message against the schema. The benchmarks go without.

  #socket;
  #unread = [];
  #unreadSize = 0;
  #waiters = [];
  #spareReplies = [];

  static async connect(port) {
    const socket = net.connect({ port, host: '127.0.0.1', noDelay: true, allowHalfOpen: true });
    const client = new Client(socket);
    await once(socket, 'connect');
    return client;
  }

  constructor(socket) {
    super();
    this.#socket = socket;
    socket.on('data', (bytes) => {
      try {
        this.#receive(bytes);
      } catch (error) {
        this.breach ??= error;
        this.destroy();
      }
      this.emit('progress');
    });
    socket.on('error', () => {}); // A close follows.
    socket.on('end', () => this.destroy());
    socket.on('close', () => {
      this.isClosed = true;
      for (const waiter of this.#waiters.splice(0)) waiter.reject(this.#closeError());
      this.emit('progress');
    });
  }

  // ---- Sending

  /** Sends text or bytes as they are. Take the answers with reply(). */
  write(bytes) {
    this.conversation?.sent(bytes);
    this.#socket.write(bytes);
  }

  /** The next reply, good or bad. */
  reply(onArrival) {
    if (this.#spareReplies.length) return Promise.resolve(this.#spareReplies.shift());
    if (this.isClosed) return Promise.reject(this.#closeError());
    return new Promise((resolve, reject) => this.#waiters.push({ resolve, reject, onArrival }));
  }

  /** Sends one request, an object or a line without its end, and gives the reply. */
  request(message, onArrival) {
    const isRaw = typeof message === 'string' || Buffer.isBuffer(message);
    this.write(
      Buffer.concat([Buffer.from(isRaw ? message : JSON.stringify(message)), Buffer.of(10)]),
    );
    return this.reply(onArrival);
  }

  /** Runs a command that must succeed. */
  async call(cmd, fields, onArrival) {
    const reply = await this.request({ cmd, ...fields }, onArrival);
    if (!reply.ok) {
      assert.fail(
        `${cmd} ${JSON.stringify(fields)?.slice(0, 500)}: ${JSON.stringify(reply.error)}`,
      );
    }
    return reply;
  }

  /** Sends a request that must fail with `code` and a message that matches. Gives the error. */
  async refused(message, code, pattern = /./) {
    const reply = await this.request(message);
    const sent = Buffer.isBuffer(message) ? message.toString('latin1') : JSON.stringify(message);
    const story = `${sent.slice(0, 300)} gave ${JSON.stringify(reply).slice(0, 700)}`;
    assert.equal(reply.error?.code, code, `${story}, not ${code}`);
    assert.match(reply.error.message, pattern, `${story}, which lacks ${pattern}`);
    return reply.error;
  }

  async add(fields) {
    return (await this.call('add', fields)).node;
  }

  get(node) {
    return this.call('get', { node });
  }

  async tree(fields) {
    return (await this.call('tree', fields)).nodes;
  }

  // ---- Streams

  subscribe(options = {}) {
    // The first frame may be in the same packet as the reply, so this cannot wait for the promise.
    return this.call('subscribe', options, (reply) => {
      if (!reply.ok) return;
      this.replica = new Replica(options);
      this.frames = [];
    });
  }

  unsubscribe() {
    return this.call('unsubscribe', {}, () => (this.replica = null));
  }

  /** Syncs, and gives the frames that have come since they were last taken. */
  async sync() {
    let wasWhole;
    await this.call('sync', {}, () => (wasWhole = this.replica?.isWhole ?? true));
    assert.ok(wasWhole, 'the reply to sync came before the last part of its frame');
    return this.frames.splice(0);
  }

  /** Gives the frames that the server has sent so far, without asking for another. */
  async takeFrames() {
    await this.call('status');
    return this.frames.splice(0);
  }

  /** The same for the other events. */
  async takeEvents() {
    await this.call('status');
    return this.events.splice(0);
  }

  /** Waits until `condition()` holds. It is tried again whenever bytes arrive. */
  async until(condition) {
    while (!condition()) {
      if (this.isClosed) throw this.#closeError();
      await once(this, 'progress');
    }
  }

  untilWhole() {
    return this.until(() => this.replica.isWhole);
  }

  // ---- The connection

  stopReading() {
    this.#socket.pause();
  }

  readOn() {
    this.#socket.resume();
  }

  halfClose() {
    this.#socket.end();
  }

  /** Waits for the server to close, and gives the replies that nobody has taken. */
  async untilClosed() {
    await this.until(() => this.isClosed);
    if (this.breach) throw this.breach;
    return this.#spareReplies.splice(0);
  }

  destroy() {
    this.#socket.destroy();
  }

  /** Drops the connection with a TCP reset, as a crashed program does. */
  reset() {
    this.#socket.resetAndDestroy();
  }

  // ---- Receiving

  #closeError() {
    return this.breach ?? new Error(`the connection closed\n${this.explainClose()}`);
  }

  #receive(bytes) {
    this.bytesReceived += bytes.length;
    this.#unread.push(bytes);
    this.#unreadSize += bytes.length;
    if (this.#unread[0][0] !== BINARY_MARK && !bytes.includes(10)) return;

    let rest = Buffer.concat(this.#unread, this.#unreadSize);
    for (let size = messageSize(rest); size; size = messageSize(rest)) {
      const message = rest.subarray(0, size);
      rest = rest.subarray(size);
      if (message[0] === BINARY_MARK) this.#onFrame(message.subarray(BINARY_HEADER));
      else this.#onLine(JSON.parse(utf8.decode(message)));
    }
    this.#unread = rest.length ? [rest] : [];
    this.#unreadSize = rest.length;
  }

  #onLine(message) {
    this.conversation?.received(message);
    if (message.event === 'frame') return this.#onFrame(message);
    if ('event' in message) return this.events.push(message);
    assert.equal(typeof message.ok, 'boolean', 'a message has neither "event" nor "ok"');
    const waiter = this.#waiters.shift();
    if (!waiter) return this.#spareReplies.push(message);
    waiter.onArrival?.(message);
    waiter.resolve(message);
  }

  #onFrame(message) {
    assert.ok(this.replica, 'a frame came without a subscription');
    const frame = this.replica.receive(message);
    this.frames.push(frame);
    this.emit('frame', frame);
  }
}

/** The size of the first message in `bytes`, or 0 if it is not all there. */
function messageSize(bytes) {
  if (bytes[0] !== BINARY_MARK) return bytes.indexOf(10) + 1;
  if (bytes.length < BINARY_HEADER) return 0;
  const size = BINARY_HEADER + bytes.readUInt32LE(1);
  return size <= bytes.length ? size : 0;
}
