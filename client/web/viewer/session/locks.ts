// The locks that the user has taken and means to keep. The server ends them with their connection,
// so the page takes them again, and tells of each that is lost.
import { type Client, type NodeId, type ReplicaNode, ScenedError } from '../../src/index.js';
import { messageOf } from '../../src/support/error.js';
import type { People } from '../people/people.js';
import { formatCount, quoteName } from '../ui/format.js';
import type { Notices } from '../ui/notices.js';

const MAX_NAMED = 3;

/** With its node's name as messages quote it, since that node may be gone by the time it is told. */
export type KeptLock = [node: NodeId, name: string];

export class Locks {
  readonly #client: Client;
  readonly #people: People;
  readonly #notices: Notices;
  #kept = new Map<NodeId, string>();

  constructor(client: Client, people: People, notices: Notices) {
    this.#client = client;
    this.#people = people;
    this.#notices = notices;
    client.on('event', (pushed) => {
      if (pushed.event !== 'lock' || pushed.locked || pushed.client !== client.server.client)
        return;
      this.#kept.delete(pushed.node);
      const node = client.replica.get(pushed.node);
      if (pushed.by === undefined || !node) return;
      const who = this.#nameOf(pushed.by, 'Another connection with your token', pushed.byName);
      notices.insist('locks', `${who} broke your lock on ${quoteName(node)}.`);
    });
  }

  get kept(): KeptLock[] {
    return [...this.#kept].map(([id, name]) => {
      const node = this.#client.replica.get(id);
      return [id, node ? quoteName(node) : name];
    });
  }

  /** Call it after asking to lock these nodes. A drag's locks end with it, and are not kept. */
  keep(nodes: readonly ReplicaNode[]): void {
    const { roster, server } = this.#client;
    for (const node of nodes) {
      if (roster.locks.get(node.id) === server.client) this.#kept.set(node.id, quoteName(node));
    }
  }

  /** Makes these the kept locks, and takes each. `lost` are gone already, for that cause. */
  async retake(
    wanted: readonly KeptLock[],
    lost: readonly KeptLock[] = [],
    cause = '',
  ): Promise<void> {
    this.#kept = new Map(wanted);
    const results = await Promise.allSettled(wanted.map(([node]) => this.#client.lock({ node })));
    // The next connection tries again.
    if (this.#client.state !== 'open') return;
    const losses = results.flatMap((result, i) => {
      if (result.status === 'fulfilled') return [];
      this.#kept.delete(wanted[i][0]);
      return `${wanted[i][1]} (${this.#explain(result.reason)})`;
    });
    this.#tell([...lost.map(([, name]) => `${name} (${cause})`), ...losses]);
  }

  #tell(losses: readonly string[]): void {
    if (!losses.length) return;
    const rest = losses.length - MAX_NAMED;
    const list = losses.slice(0, MAX_NAMED).join(', ');
    const words = `You lost your ${losses.length > 1 ? 'locks' : 'lock'} on ${list}`;
    this.#notices.insist('locks', words + (rest > 0 ? ` and ${formatCount(rest)} more.` : '.'));
  }

  #nameOf(client: number, ifMe: string, knownAs?: string): string {
    const { name, isMe } = this.#people.get(client, knownAs);
    return isMe ? ifMe : name;
  }

  #explain(error: unknown): string {
    if (error instanceof ScenedError && error.code === 'not_found') return 'deleted meanwhile';
    const holder = /locked by client (\d+)/.exec(messageOf(error))?.[1];
    if (!holder) return messageOf(error);
    return `now locked by ${this.#nameOf(Number(holder), 'another connection with your token')}`;
  }
}
