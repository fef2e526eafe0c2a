// Sorts meshes into batches, so that a copy of something costs no Object3D and no draw call.
import { type Color, Group, type Matrix4, type Raycaster } from 'three';

import type { ReplicaNode } from '../replica/types.js';
import { Batch, type PickHit, type Member, type Style } from './batch.js';
import { type Extent, type Visual, worldOf } from './visual.js';

/** Instances with equal keys share a style, which is made when the first of them needs it. */
export interface Look {
  key: string;
  makeStyle(): Style;
}

export class Instances {
  readonly group = new Group();
  readonly #batches = new Map<string, Batch>();

  add(node: ReplicaNode, look: Look, color: Color, offset?: Matrix4): Visual {
    return new Instance(this, node, look, color, offset);
  }

  raycast(raycaster: Raycaster): PickHit[] {
    return [...this.#batches.values()].flatMap((batch) => batch.raycast(raycaster));
  }

  /** Puts a member in the batch that suits it, and gives that batch with its key. */
  join(member: Member, look: Look, isMirrored: boolean): [string, Batch] {
    const layer = member.node.effectiveLayer;
    const key = `${look.key} ${layer} ${isMirrored}`;
    let batch = this.#batches.get(key);
    if (!batch) {
      batch = new Batch(this.group, look.makeStyle(), isMirrored);
      batch.renderOrder = layer;
      this.#batches.set(key, batch);
    }
    batch.add(member);
    return [key, batch];
  }

  leave(member: Member, key: string, batch: Batch): void {
    batch.remove(member);
    if (batch.members.length) return;
    this.#batches.delete(key);
    batch.dispose();
  }
}

class Instance implements Member, Visual {
  slot = 0;
  readonly #owner: Instances;
  readonly #look: Look;
  #isMirrored: boolean;
  #key: string;
  #batch: Batch;

  constructor(
    owner: Instances,
    readonly node: ReplicaNode,
    look: Look,
    readonly color: Color,
    readonly offset: Matrix4 | undefined,
  ) {
    this.#owner = owner;
    this.#look = look;
    this.#isMirrored = worldOf(node, offset).determinant() < 0;
    [this.#key, this.#batch] = owner.join(this, look, this.#isMirrored);
  }

  place(): void {
    const isMirrored = worldOf(this.node, this.offset).determinant() < 0;
    if (isMirrored === this.#isMirrored) return this.#batch.place(this);
    this.dispose();
    this.#isMirrored = isMirrored;
    [this.#key, this.#batch] = this.#owner.join(this, this.#look, isMirrored);
  }

  measure(extent: Extent): void {
    extent.addGeometry(this.#batch.geometry, worldOf(this.node, this.offset));
  }

  dispose(): void {
    this.#owner.leave(this, this.#key, this.#batch);
  }
}
