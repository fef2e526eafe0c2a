import type { NodeId, Replica, ReplicaNode } from '../../src/index.js';
import { Namesakes } from './namesakes.js';
import { parseSearch, type Search } from './search.js';

/** Nodes nearer the root than this start open. */
const OPEN_DEPTH = 3;

/** The rows of the tree: the nodes that are not folded away, or a search's matches, best first. */
export class Outline {
  rows: ReplicaNode[] = [];
  readonly #replica: Replica;
  readonly #isOpen = new Map<NodeId, boolean>();
  #search: Search | undefined;
  /** By parent, or under null for all the matches. Each is made when a row of it is first shown. */
  readonly #namesakes = new Map<ReplicaNode | null, Namesakes>();

  constructor(replica: Replica) {
    this.#replica = replica;
  }

  get isSearching(): boolean {
    return this.#search !== undefined;
  }

  search(text: string): void {
    this.#search = parseSearch(text);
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

  /** What to show beside a row's name: where a match is, and what tells it from others so named. */
  hintFor(node: ReplicaNode): string {
    const key = this.isSearching ? null : node.parent;
    const namesakes =
      this.#namesakes.get(key) ??
      new Namesakes(this.isSearching ? this.rows : (key?.children ?? []));
    this.#namesakes.set(key, namesakes);
    const id = namesakes.has(node) ? `#${node.id}` : '';
    return this.isSearching ? `${namesakes.placeOf(node)} ${id}`.trim() : id;
  }

  rebuild(): void {
    this.#namesakes.clear();
    const rows: ReplicaNode[] = (this.rows = []);
    const waiting = this.#replica.root ? [this.#replica.root] : [];
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      if (this.#search?.matches(node) ?? true) rows.push(node);
      if (!this.isSearching && !this.isOpen(node)) continue;
      const { children } = node;
      for (let i = children.length - 1; i >= 0; i--) waiting.push(children[i]);
    }
    const search = this.#search;
    if (!search) return;
    const ranked = rows.map((node) => ({ node, rank: search.rankOf(node) }));
    this.rows = ranked.sort((a, b) => a.rank - b.rank).map(({ node }) => node);
  }
}
