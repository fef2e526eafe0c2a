// Finds the nodes that `load` made for a skin's joints. One file may be in the scene many times.
import type { JsonObject } from '../commands/types.js';
import type { ReplicaNode } from '../replica/types.js';

/** Whether `load` returned this node. */
export function holdsFile({ props, type }: ReplicaNode): boolean {
  return typeof props.asset === 'string' && props.gltfNode === undefined && type !== 'mesh';
}

/** Which node of `content` this is. After a `reimport`, a subtree may have nodes of several. */
function numberIn({ props, content: own }: ReplicaNode, content: string | null): unknown {
  if (!own || !content || own === content) return props.gltfNode;
  return (props.gltfNodeIn as JsonObject | undefined)?.[content];
}

/** The node for each of `joints`, which are indices of glTF nodes. */
export function findJoints(mesh: ReplicaNode, joints: number[]): (ReplicaNode | undefined)[] {
  const found = searchJoints(mesh, joints, mesh.content);
  // A mesh from another file, such as an outfit, may still have been made for this rig.
  return found.some(Boolean) || !mesh.content ? found : searchJoints(mesh, joints, null);
}

/**
 * The search widens from the mesh one ancestor at a time, so a duplicated rig finds its own joints
 * and a crowd costs no more each.
 */
function searchJoints(mesh: ReplicaNode, joints: number[], content: string | null) {
  const isOwnFile = (node: ReplicaNode) => holdsFile(node) && node.props.asset === mesh.props.asset;
  let top = mesh;
  while (top.parent && !isOwnFile(top)) top = top.parent;
  // A mesh that was moved out of its file's subtree has to look inside that from above.
  const mayEnter = (node: ReplicaNode) => !holdsFile(node) || (!isOwnFile(top) && isOwnFile(node));

  const wanted = new Set<unknown>(joints);
  const found = new Map<unknown, ReplicaNode>();
  let searched: ReplicaNode | null = null;
  for (let from: ReplicaNode | null = mesh; from && searched !== top; from = from.parent) {
    const queue = [from];
    for (const node of queue) {
      const number = numberIn(node, content);
      if (wanted.delete(number)) found.set(number, node);
      if (!wanted.size) return joints.map((joint) => found.get(joint));
      for (const child of node.children)
        if (child !== searched && mayEnter(child)) queue.push(child);
    }
    searched = from;
  }
  return joints.map((joint) => found.get(joint));
}
