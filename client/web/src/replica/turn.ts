// The work of one `apply` or `advance`: what it changed, and what follows from that. The cost is
// that of the subtrees that changed, however deep they are and in whatever order they were named.
import { copy, multiply } from '../math/affine.js';
import { malformed } from '../support/json.js';
import type { Node } from './node.js';
import type { Changes } from './types.js';

const CHANGED = 1;
const MOVED = 2;
const STALE_WORLD = 4;
const STALE_INHERITANCE = 8;

let turnCount = 0;

export class Turn {
  readonly changes = {
    reset: false as boolean,
    added: [] as Node[],
    changed: [] as Node[],
    removed: [] as Node[],
    left: [] as Node[],
    moved: [] as Node[],
    teleported: [] as Node[],
  } satisfies Changes;

  /** Whether the draw order may be different now. */
  isRearranged = false;

  // Marks lapse with their turn, so nothing has to go back and clear them.
  readonly #number = ++turnCount;
  readonly #staleWorlds: Node[] = [];
  readonly #staleInheritance: Node[] = [];

  noteAdded(node: Node): void {
    this.#list(node, CHANGED, this.changes.added);
    this.noteInheritance(node);
  }

  noteChanged(node: Node): void {
    this.#list(node, CHANGED, this.changes.changed);
  }

  /** Its shown pose, or what that is relative to, has changed. */
  noteMoved(node: Node): void {
    if (node.isDeparting) copy(node.world, node.shown);
    else if (node.local) this.#list(node, STALE_WORLD, this.#staleWorlds);
    else this.#list(node, MOVED, this.changes.moved);
  }

  /** Its parent, its `visible` or its `layer` has changed. */
  noteInheritance(node: Node): void {
    this.isRearranged = true;
    this.#list(node, STALE_INHERITANCE, this.#staleInheritance);
  }

  noteShown(node: Node, isShown: boolean): void {
    if (node.isShown === isShown) return;
    node.isShown = isShown;
    if (node.isDeparting) return;
    this.isRearranged = true;
    this.noteChanged(node);
  }

  noteGone(node: Node, how: 'removed' | 'left'): void {
    this.isRearranged = true;
    this.changes[how].push(node);
    node.marks = 0;
  }

  hasStaleWorld(node: Node): boolean {
    return this.#has(node, STALE_WORLD);
  }

  /** Works out what nodes get from their ancestors. It is here that a cycle comes to light. */
  settle(): void {
    for (const node of this.#subtrees(this.#staleInheritance, STALE_INHERITANCE)) {
      this.#inherit(node);
    }
    for (const node of this.#subtrees(this.#staleWorlds, STALE_WORLD)) {
      if (node.detour) node.detour.showLocal(node);
      else if (node.parent) multiply(node.world, node.parent.world, node.shown);
      else copy(node.world, node.shown);
      this.changes.moved.push(node);
    }
  }

  /** Frames in world space carry the same answers, but one way of getting them serves both. */
  #inherit(node: Node): void {
    const { parent } = node;
    const isVisible = node.visible && (parent?.isVisible ?? true);
    const layer = node.layer ?? parent?.effectiveLayer ?? 0;
    if (isVisible !== node.isVisible || layer !== node.effectiveLayer) this.noteChanged(node);
    node.isVisible = isVisible;
    node.effectiveLayer = layer;
    node.depth = parent ? parent.depth + 1 : 0;
  }

  /** Lists the `stale` nodes and all their descendants, each once and after its parent. */
  #subtrees(stale: Node[], mark: number): Node[] {
    for (const { childSet } of stale) {
      if (childSet) for (const child of childSet) this.#list(child, mark, stale);
    }
    const sorted = [];
    const path = [];
    for (const node of stale) {
      for (let at: Node | null = node; at && this.#has(at, mark); at = at.parent) {
        if (path.length === stale.length) malformed(`node ${at.id} is its own ancestor`);
        path.push(at);
      }
      for (let at = path.pop(); at; at = path.pop()) {
        at.marks &= ~mark;
        sorted.push(at);
      }
    }
    return sorted;
  }

  #has(node: Node, mark: number): boolean {
    return node.markedIn === this.#number && (node.marks & mark) !== 0;
  }

  #list(node: Node, mark: number, list: Node[]): void {
    if (this.#has(node, mark)) return;
    node.marks = node.markedIn === this.#number ? node.marks | mark : mark;
    node.markedIn = this.#number;
    list.push(node);
  }
}
