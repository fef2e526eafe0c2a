import type { NodeId, Replica, ReplicaNode } from '../../src/index.js';
import { parseSearch } from './search.js';

/** Nodes nearer the root than this start open. */
const OPEN_DEPTH = 3;

/** The rows of the tree: the nodes that are not folded away, or those that match a search. */
export class Outline {
  rows: ReplicaNode[] = [];
  readonly #replica: Replica;
  readonly #isOpen = new Map<NodeId, boolean>();
  #matches: ReturnType<typeof parseSearch>;

  constructor(replica: Replica) {
    this.#replica = replica;
  }

  get isSearching(): boolean {
    return this.#matches !== undefined;
  }

  search(text: string): void {
    this.#matches = parseSearch(text);
  }

  /** Undefined for a row that has nothing to open. */
  isOpen(node: ReplicaNode): boolean | undefined {
    if (this.isSearching || !node.childCount) return undefined;
    return this.#isOpen.get(node.id) ?? node.depth < OPEN_DEPTH;
  }

  setOpen(node: ReplicaNode, isOpen: boolean): void {
    this.#isOpen.set(node.id, isOpen);
  }

  openAncestors(node: ReplicaNode): void {
    for (let above = node.parent; above; above = above.parent) this.setOpen(above, true);
  }

  forgetFolds(): void {
    this.#isOpen.clear();
  }

  rebuild(): void {
    const rows: ReplicaNode[] = (this.rows = []);
    const waiting = this.#replica.root ? [this.#replica.root] : [];
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      if (this.#matches?.(node) ?? true) rows.push(node);
      if (!this.isSearching && !this.isOpen(node)) continue;
      const { children } = node;
      for (let i = children.length - 1; i >= 0; i--) waiting.push(children[i]);
    }
  }
}
