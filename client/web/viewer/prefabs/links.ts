// Reads how a node is linked to a prefab. Only an editor's page is told.
import type { NodeId, ReplicaNode } from '../../src/index.js';

/** The node that it follows, if it is the top of an instance or a part of one. */
export function sourceOf({ fields }: ReplicaNode): NodeId | undefined {
  return (fields.source ?? undefined) as NodeId | undefined;
}

export function isInstance({ fields }: ReplicaNode): boolean {
  return typeof fields.instanceOf === 'number';
}

/** The top of the instance that it came with. */
export function instanceAround(node: ReplicaNode): ReplicaNode | undefined {
  let at: ReplicaNode | null = node;
  while (at && sourceOf(at) && !isInstance(at)) at = at.parent;
  return at && isInstance(at) ? at : undefined;
}

/** Such as `visible` or `props.color`. */
export function overridesOf({ fields }: ReplicaNode): readonly string[] {
  return (fields.overrides ?? []) as string[];
}
