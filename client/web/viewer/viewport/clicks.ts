// What a click in the picture selects: first a whole loaded model, and then its parts.
import type { ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { Selection } from '../selection.js';

/** The node that `load` made for this one's file. One that was added by hand is part of none. */
function modelOf(node: ReplicaNode): ReplicaNode | undefined {
  let above = node.props.gltfNode === undefined ? null : node.parent;
  while (above && !holdsFile(above)) above = above.parent;
  return above ?? undefined;
}

/** Only a plain click `mayEnter` a model. Once a part is selected, any click reaches the others. */
export function clickTarget(
  hit: ReplicaNode,
  selection: Selection,
  mayEnter: boolean,
): ReplicaNode {
  const model = modelOf(hit);
  if (!model) return hit;
  const { nodes } = selection;
  const isEntered = nodes.some((node) => modelOf(node) === model);
  return isEntered || (mayEnter && nodes.length === 1 && nodes[0] === model) ? hit : model;
}
