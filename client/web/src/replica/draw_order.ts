import type { ReplicaNode } from './types.js';

/** A breadth-first walk gives depth and then tree order, and a stable sort by layer keeps both. */
export function listInDrawOrder(root: ReplicaNode | null): ReplicaNode[] {
  const nodes = root ? [root] : [];
  for (const node of nodes) {
    if (node.childCount === 0) continue;
    for (const child of node.children) nodes.push(child);
  }
  return nodes.filter((node) => node.isShown).sort((a, b) => a.effectiveLayer - b.effectiveLayer);
}
