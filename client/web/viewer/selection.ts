import type { NodeId, Replica, ReplicaNode } from '../src/index.js';
import { Emitter } from '../src/support/emitter.js';

/** The selected node. It is held by id, so it outlasts a reconnection. */
export class Selection extends Emitter<{ change: ReplicaNode | undefined }> {
  readonly #replica: Replica;
  #id: NodeId | undefined;

  constructor(replica: Replica) {
    super();
    this.#replica = replica;
  }

  get node(): ReplicaNode | undefined {
    return this.#id === undefined ? undefined : this.#replica.get(this.#id);
  }

  select(node: ReplicaNode | undefined): void {
    this.#id = node?.id;
    this.emit('change', node);
  }
}
