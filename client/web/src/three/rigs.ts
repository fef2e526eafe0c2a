// Skeletons whose bones copy the world matrices of the server's joint nodes.
import { Bone, Skeleton } from 'three';

import type { ReplicaNode } from '../replica/types.js';
import { findJoints } from './joints.js';
import type { Skin } from './model.js';
import { type Blueprint, type Visual, worldOf } from './visual.js';

export interface Rig extends Visual {
  readonly node: ReplicaNode;
  readonly joints: readonly (ReplicaNode | undefined)[];
  /** What the joints had when they were found. */
  readonly contents: readonly (string | null | undefined)[];
  readonly skeleton: Skeleton;
}

export class Rigs {
  readonly #rigs = new Set<Rig>();

  build(blueprint: Blueprint, skin: Skin): Rig {
    const { node } = blueprint;
    const joints = findJoints(node, skin.joints);
    const missing = joints.filter((joint) => !joint).length;
    if (missing)
      blueprint.complain(`${missing} of its ${joints.length} joints are not in the scene`);

    const bones = joints.map(() => new Bone());
    const rig: Rig = {
      node,
      joints,
      contents: joints.map((joint) => joint?.content),
      skeleton: new Skeleton(bones, skin.inverses),
      place() {
        joints.forEach((joint, i) => {
          // The vertices of a missing joint stay as they were modeled.
          const world = joint ? worldOf(joint) : worldOf(node, skin.inverses[i].clone().invert());
          bones[i].matrixWorld.copy(world);
        });
      },
      dispose: () => {
        this.#rigs.delete(rig);
        rig.skeleton.dispose();
      },
    };
    rig.place();
    this.#rigs.add(rig);
    return rig;
  }

  /** Poses each skeleton that has a joint among `moved`, and says whether there was one. */
  follow(moved: ReadonlySet<ReplicaNode | undefined>): boolean {
    let hasPosed = false;
    for (const rig of this.#rigs) {
      if (!rig.joints.some((joint) => moved.has(joint))) continue;
      rig.place();
      hasPosed = true;
    }
    return hasPosed;
  }

  /** The meshes that lack a joint, have lost one, or have one that may now be another. */
  *incomplete(): Iterable<ReplicaNode> {
    for (const { node, joints, contents } of this.#rigs)
      if (joints.some((joint, i) => !joint?.parent || joint.content !== contents[i])) yield node;
  }
}
