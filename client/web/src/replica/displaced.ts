// Nodes that are shown where a prediction has them, and not where frames put them. Each turn first
// puts them back, so that the rest of the replica never sees the difference.
import type { NodeId } from '../commands/types.js';
import { type Affine, copy, identity, inverse, multiply } from '../math/affine.js';
import type { Node } from './node.js';

/** A node's origin in the world, and its angle about Y unless it keeps the axes that it has. */
export interface Place {
  readonly position: readonly number[];
  readonly facing?: number;
}

export class Displacements {
  readonly places = new Map<NodeId, Place>();
  /** The world transforms that frames gave the nodes which are now shown elsewhere. */
  #sent = new Map<Node, Affine>();

  putBack(): void {
    for (const [node, world] of this.#sent) copy(node.world, world);
  }

  /** Moves the subtrees to their places, and adds them to `moved`. */
  apply(nodes: ReadonlyMap<NodeId, Node>, moved: Node[]): void {
    const before = this.#sent;
    if (!this.places.size && !before.size) return;
    this.#sent = new Map();
    const tops = [...this.places.keys()].flatMap((id) => nodes.get(id) ?? []);
    // A walker that rides in another's subtree has its own place.
    for (const top of tops.sort((a, b) => b.depth - a.depth)) {
      const shift = shiftOf(this.places.get(top.id) as Place, top.world);
      const waiting = [top];
      for (let node = waiting.pop(); node; node = waiting.pop()) {
        if (this.#sent.has(node)) continue;
        this.#sent.set(node, copy(before.get(node) ?? identity(), node.world));
        multiply(node.world, shift, node.world);
        for (const child of node.childSet ?? []) waiting.push(child);
      }
    }
    const unlisted = new Set([...this.#sent.keys(), ...before.keys()]);
    for (const node of moved) unlisted.delete(node);
    for (const node of unlisted) if (nodes.get(node.id) === node) moved.push(node);
  }
}

/** Takes what frames have put at or below `sent` to where it is shown. */
function shiftOf({ position, facing }: Place, sent: Readonly<Affine>): Affine {
  const wanted = [...sent];
  if (facing !== undefined) {
    const [x, y, z] = [0, 4, 8].map((at) => Math.hypot(sent[at], sent[at + 1], sent[at + 2]));
    const [sin, cos] = [Math.sin(facing), Math.cos(facing)];
    wanted.splice(0, 11, x * cos, 0, -x * sin, 0, 0, y, 0, 0, z * sin, 0, z * cos);
  }
  wanted.splice(12, 3, ...position);
  const shift = inverse(sent);
  if (shift) multiply(shift, wanted, shift);
  return shift ?? identity();
}
