// Records the frames that a daemon sends, as the bytes that were on the wire.
import net from 'node:net';

import { Client } from './client.mjs';
import { startScene } from './daemon.mjs';
import { Editor } from './editor.mjs';
import { Random } from './random.mjs';

export class Recorder {
  #received = [];

  constructor(t, daemon) {
    const socket = net.connect({ port: daemon.port, host: '127.0.0.1', noDelay: true });
    socket.on('data', (bytes) => this.#received.push(bytes));
    this.client = new Client(socket);
    t.after(() => this.client.destroy());
  }

  /** Syncs, and gives every frame so far. */
  async frames() {
    this.client.readOn();
    await this.client.sync();
    const frames = [];
    for (let rest = Buffer.concat(this.#received); rest.length;) {
      const size = rest[0] === 0xff ? 5 + rest.readUInt32LE(1) : rest.indexOf('\n') + 1;
      const message = rest.subarray(0, size);
      if (message[0] === 0xff || JSON.parse(message).event === 'frame') frames.push(message);
      rest = rest.subarray(size);
    }
    return frames;
  }
}

/**
 * Makes seeded random edits to a new daemon, and gives the frames of each of `subscriptions`. The
 * subscribers stall and start afresh now and then. `padding` is fields for the first nodes.
 */
export async function recordRandomEdits(t, seed, subscriptions, { size, actionCount, padding }) {
  const { daemon, client } = await startScene(t);
  const random = new Random(seed);
  const editor = new Editor(client, random, { size: 1.3 * size, isWild: true });
  await editor.send({ cmd: 'add', parent: 1, ...editor.subtreeFields(size, padding) });

  const recorders = subscriptions.map(() => new Recorder(t, daemon));
  const subscribe = async (i) => {
    recorders[i].client.readOn();
    await recorders[i].client.subscribe(subscriptions[i]);
    if (random.chance(0.5)) recorders[i].client.stopReading();
  };
  for (const i of recorders.keys()) await subscribe(i);
  const actions = {
    edit: () => editor.edit(),
    step: () => client.call('step', { ticks: 1 + random.below(3) }),
    publish: () => client.call('sync'),
    pause: () => client.call('pause', { paused: random.chance(0.3) }),
    readOn: () => random.pick(recorders).client.readOn(),
    resubscribe: () => subscribe(random.below(recorders.length)),
  };
  const weights = { edit: 60, step: 20, publish: 4, pause: 1, readOn: 8, resubscribe: 1 };
  for (let i = 0; i < actionCount; i++) await actions[random.weighted(weights)]();
  return Promise.all(recorders.map((recorder) => recorder.frames()));
}
