// Starts a real daemon for one test, and fails that test unless the daemon ends cleanly.
import assert from 'node:assert/strict';

import { Client } from './client.mjs';
import { Program } from './programs.mjs';
import { Conversation } from './schema.mjs';
import { connectWebSocket, fetchRaw } from './web.mjs';

/** A later `--threads` takes its place. */
export const THREADS = ['--threads', process.env.SCENED_THREADS ?? 4];

/** A program that serves the protocol: scened, or one that embeds it. */
export class Daemon extends Program {
  #clients = [];

  static async start(t, name, args, { stopSignal, ...spawnOptions } = {}) {
    const daemon = new Daemon(name, args, spawnOptions);
    t.after(() => daemon.stop(stopSignal));
    const [, address, port] = await daemon.printed(/listening on (\S+:(\d+))\n/);
    return Object.assign(daemon, { address, port: Number(port) });
  }

  async connect() {
    return this.#adopt(await Client.connect(this.port));
  }

  /** The same kind of client, over /ws. `options` are those of the ws package. */
  async connectWebSocket(options) {
    return this.#adopt(await connectWebSocket(this.port, options));
  }

  /** One HTTP request. `options` are those of node:http. */
  fetch(path, options) {
    return fetchRaw(this.port, path, options);
  }

  /** Has all that a client receives checked against the schema. */
  check(client) {
    client.explainClose = () => this.stderr.slice(-8000);
    client.conversation = new Conversation();
    return client;
  }

  #adopt(client) {
    this.#clients.push(this.check(client));
    return client;
  }

  /** A new client whose `replica` already holds its first frame. */
  async subscribe(options) {
    const client = await this.connect();
    await client.subscribe(options);
    await client.untilWhole();
    return client;
  }

  /** Stops it while its clients are still connected. Safe to call twice. */
  async stop(signal = 'SIGTERM') {
    this.child.kill(signal);
    await this.closed;
    for (const client of this.#clients) client.destroy();
    const result = await this.ended();
    assert.equal(result.signal ?? result.code, 0, `unclean exit\n${this.stderr}`);
    for (const client of this.#clients) if (client.breach) throw client.breach;
    return result;
  }
}

/** Starts scened on a free port. Its clock is manual unless `flags` has `--clock`. */
export function startDaemon(t, flags = []) {
  const clock = flags.includes('--clock') ? [] : ['--clock', 'manual'];
  return Daemon.start(t, 'scened', ['--listen', '127.0.0.1:0', ...THREADS, ...clock, ...flags]);
}

/** Starts scened and connects one client. */
export async function startScene(t, flags) {
  const daemon = await startDaemon(t, flags);
  return { daemon, client: await daemon.connect() };
}
