import { type Client, connect, type JsonObject } from '../../src/index.js';
import { DEFAULT_NAME } from '../people/people.js';
import type { KeptLock } from '../session/locks.js';
import { recall } from '../session/memory.js';

/**
 * A second connection that stays in the level while the page's own is in a copy. It holds the
 * user's locks, shows the others there how to join, and can be asked for the level's versions.
 */
export class Seat {
  readonly client: Client;
  #locks: readonly KeptLock[] = [];
  #taken: readonly KeptLock[] = [];

  static async open(level: string, token: string | undefined): Promise<Seat> {
    const name = recall('name') ?? DEFAULT_NAME;
    // With a history it resumes, which ends a dead connection of its own that still has the locks.
    const options = { name, token, scene: level, history: true, reconnect: true };
    return new Seat(await connect(undefined, options));
  }

  private constructor(client: Client) {
    this.client = client;
    client.on('state', (change) => {
      if (change.state === 'open') void this.hold(change.restarted ? [] : this.#locks);
    });
  }

  /** One that it cannot get is tried again when the user comes back. */
  async hold(locks: readonly KeptLock[]): Promise<void> {
    this.#locks = locks;
    const results = await Promise.allSettled(locks.map(([node]) => this.client.lock({ node })));
    this.#taken = locks.filter((_, i) => results[i].status === 'fulfilled');
  }

  async show(state: JsonObject): Promise<void> {
    // The others can still find the copy in the list of scenes.
    await this.client.setPresence({ state }).catch(() => {});
  }

  /** Lets go of the locks, so that they can be taken at once. Gives those that had ended already. */
  async leave(): Promise<KeptLock[]> {
    const { client } = this;
    try {
      const { locks } = await client.locks();
      const own = new Set(
        locks.flatMap((it) => (it.client === client.server.client ? it.node : [])),
      );
      const held = this.#taken.filter(([node]) => own.has(node));
      await Promise.all(held.map(([node]) => client.unlock({ node })));
      return this.#taken.filter((lock) => !held.includes(lock));
    } catch {
      // With no connection it holds none, and taking them again shows which are lost.
      return [];
    } finally {
      void client.close();
    }
  }
}
