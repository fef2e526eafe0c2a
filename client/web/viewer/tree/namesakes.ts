import type { ReplicaNode } from '../../src/index.js';
import { nameOf } from '../ui/format.js';

/** Among more of one name than this, a place helps nobody, and finding it would take long. */
const MAX_COMPARED = 1000;

/** Tells apart those of some nodes that have the same name. */
export class Namesakes {
  readonly #byName = new Map<string, ReplicaNode[]>();

  constructor(nodes: readonly ReplicaNode[]) {
    for (const node of nodes) {
      const group = this.#byName.get(node.name);
      if (group) group.push(node);
      else this.#byName.set(node.name, [node]);
    }
  }

  /** Whether another has its name. */
  has(node: ReplicaNode): boolean {
    return (this.#byName.get(node.name)?.length ?? 0) > 1;
  }

  /** Its parent, after an ancestor that sets it apart from its namesakes: "robot 2/…/arm". */
  placeOf(node: ReplicaNode): string {
    const { parent } = node;
    if (!parent) return '';
    const group = this.#byName.get(node.name) ?? [];
    let rivals = group.length > MAX_COMPARED ? [] : group.map((it) => it.parent);
    let telling = parent;
    for (let above: ReplicaNode | null = parent; above && rivals.length; above = above.parent) {
      const { name } = above;
      const others = rivals.filter((it) => it !== above);
      const alike = others.filter((it) => it?.name === name);
      if (alike.length < others.length) telling = above;
      rivals = alike.map((it) => it?.parent ?? null);
    }
    if (telling === parent) return nameOf(parent);
    return `${nameOf(telling)}/${telling === parent.parent ? '' : '…/'}${nameOf(parent)}`;
  }
}
