import type { ClientId, EventName, Lock, NodeId, Peer, ServerEvent } from '../commands/types.js';
import type { ReplicaNode } from '../replica/types.js';
import { Emitter, type Listenable } from '../support/emitter.js';

/** The events that keep a roster true. */
export const ROSTER_EVENTS: readonly EventName[] = ['joined', 'disconnected', 'presence', 'lock'];

export interface RosterEvents {
  /** Which of the two maps is no longer as it was. */
  change: 'others' | 'locks';
}

/** Who else is in the scene, and what is locked. While reconnecting, it stays as it was. */
export class Roster implements Listenable<RosterEvents> {
  readonly #others = new Map<ClientId, Peer>();
  readonly #locks = new Map<NodeId, ClientId>();
  readonly #events = new Emitter<RosterEvents>();

  /** Every client but this one, in the order they came. */
  get others(): ReadonlyMap<ClientId, Readonly<Peer>> {
    return this.#others;
  }

  /** The holder of each locked node, who may be this client. */
  get locks(): ReadonlyMap<NodeId, ClientId> {
    return this.#locks;
  }

  /** The lock on a node or on one of its ancestors, if there is one. */
  lockOver(node: ReplicaNode): Lock | null {
    for (let at: ReplicaNode | null = node; at && this.#locks.size > 0; at = at.parent) {
      const client = this.#locks.get(at.id);
      if (client !== undefined) return { node: at.id, client };
    }
    return null;
  }

  on<Name extends keyof RosterEvents>(
    name: Name,
    listener: (value: RosterEvents[Name]) => void,
  ): () => void {
    return this.#events.on(name, listener);
  }

  /** @internal */
  setOthers(others: readonly Peer[]): void {
    this.#others.clear();
    for (const peer of others) this.#others.set(peer.client, peer);
    this.#events.emit('change', 'others');
  }

  /** @internal */
  setLocks(locks: readonly Lock[]): void {
    this.#locks.clear();
    for (const { node, client } of locks) this.#locks.set(node, client);
    this.#events.emit('change', 'locks');
  }

  /** @internal */
  clear(): void {
    if (this.#others.size > 0) this.setOthers([]);
    if (this.#locks.size > 0) this.setLocks([]);
  }

  /** @internal */
  apply(pushed: ServerEvent): void {
    switch (pushed.event) {
      case 'lock':
        if (pushed.locked) this.#locks.set(pushed.node, pushed.client);
        else this.#locks.delete(pushed.node);
        return this.#events.emit('change', 'locks');
      case 'disconnected':
        this.#others.delete(pushed.client);
        return this.#events.emit('change', 'others');
      case 'joined':
      case 'presence':
        return this.#note(pushed);
    }
  }

  #note({ client, name, state }: Peer): void {
    this.#others.set(client, { client, name, state });
    this.#events.emit('change', 'others');
  }
}
