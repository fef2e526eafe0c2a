import type { ReplicaNode } from './types.js';

/** A breadth-first walk gives depth and then tree order, and a stable sort by layer keeps both. */
export function listInDrawOrder(root: ReplicaNode | null): ReplicaNode[] {
  const nodes = root?.visible ? [root] : [];
  for (const node of nodes) {
    if (node.childCount === 0) continue;
    for (const child of node.children) if (child.visible) nodes.push(child);
  }
  return nodes.sort((a, b) => a.effectiveLayer - b.effectiveLayer);
}
