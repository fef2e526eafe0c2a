// What a click in the picture selects: first a whole loaded model or instance, and then its parts.
import type { ReplicaNode } from '../../src/index.js';
import { holdsFile } from '../../src/three/joints.js';
import type { Selection } from '../selection.js';

const isInstance = ({ fields }: ReplicaNode) => Boolean(fields.instanceOf);

/** The top of the instance or the file that a node came with. One added by hand is part of none. */
function modelOf(node: ReplicaNode): ReplicaNode | undefined {
  const isInInstance = node.fields.source && !isInstance(node);
  if (!isInInstance && (isInstance(node) || node.props.gltfNode === undefined)) return undefined;
  const isTop = isInInstance ? isInstance : holdsFile;
  let above = node.parent;
  while (above && !isTop(above)) above = above.parent;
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
