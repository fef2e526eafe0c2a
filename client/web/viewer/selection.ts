import type { NodeId, Replica, ReplicaNode } from '../src/index.js';
import { Emitter } from '../src/support/emitter.js';

/** The selected nodes. They are held by id, so they outlast a reconnection and an undone delete. */
export class Selection extends Emitter<{ change: undefined }> {
  readonly #replica: Replica;
  #ids = new Set<NodeId>();
  #lastId: NodeId | undefined;

  constructor(replica: Replica) {
    super();
    this.#replica = replica;
  }

  /** The one that was selected last. */
  get node(): ReplicaNode | undefined {
    if (this.#lastId === undefined) return undefined;
    return this.#replica.get(this.#lastId) ?? this.nodes.at(-1);
  }

  get nodes(): ReplicaNode[] {
    return [...this.#ids].flatMap((id) => this.#replica.get(id) ?? []);
  }

  /** Those to move, copy or delete: not the root, and none that goes along with another. */
  get tops(): ReplicaNode[] {
    return this.nodes.filter((node) => {
      let above = node.parent;
      while (above?.parent && !this.has(above)) above = above.parent;
      return above !== null && above.parent === null;
    });
  }

  has(node: ReplicaNode): boolean {
    return this.#ids.has(node.id);
  }

  select(node: ReplicaNode | undefined): void {
    this.selectIds(node ? [node.id] : []);
  }

  toggle(node: ReplicaNode): void {
    const others = [...this.#ids].filter((id) => id !== node.id);
    this.selectIds(this.has(node) ? others : [...others, node.id]);
  }

  selectIds(ids: readonly NodeId[]): void {
    this.#ids = new Set(ids);
    this.#lastId = ids.at(-1);
    this.emit('change', undefined);
  }
}
