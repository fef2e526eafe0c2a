// One draw call for many copies of one geometry and material.
import {
  type BufferGeometry,
  type Color,
  DynamicDrawUsage,
  InstancedBufferAttribute,
  InstancedMesh,
  type Material,
  Matrix4,
  type Object3D,
  type Raycaster,
  Sphere,
  type Vector2,
  Vector3,
} from 'three';

import type { ReplicaNode } from '../replica/types.js';
import { LEAST_PICKED_ALPHA } from './picture.js';
import { setMatrix, worldOf } from './visual.js';

/** A larger batch is never culled: finding its bounds would cost more than drawing it. */
const MAX_CULLED = 64;
export const EVERYWHERE = new Sphere(new Vector3(), Infinity);

/** What all the members of a batch share. */
export interface Style {
  /** A batch asks again when it grows, and may be given something coarser. */
  geometry(capacity: number): BufferGeometry;
  material: Material;
  /** Called when its batch goes. */
  dispose?(): void;
}

export interface Member {
  readonly node: ReplicaNode;
  /** From the geometry to the node's space. */
  readonly offset: Matrix4 | undefined;
  readonly color: Color;
  /** Its place in its batch, which the batch maintains. */
  slot: number;
}

export interface PickHit {
  node: ReplicaNode;
  distance: number;
  point: Vector3;
}

export class Batch<Item extends Member = Member> {
  readonly members: Item[] = [];
  readonly #parent: Object3D;
  readonly #style: Style;
  /**
   * Members are placed relative to this. It lies at the first of them, so that 32-bit matrices stay
   * exact far from the origin, and it carries any mirror, so that three.js turns the faces round.
   */
  readonly #frame = new Matrix4();
  readonly #toFrame = new Matrix4();
  #mesh: InstancedMesh;

  constructor(parent: Object3D, style: Style, isMirrored = false) {
    this.#parent = parent;
    this.#style = style;
    if (isMirrored) this.#frame.makeScale(-1, 1, 1);
    this.#mesh = this.#makeMesh(1);
  }

  get geometry(): BufferGeometry {
    return this.#mesh.geometry;
  }

  set renderOrder(order: number) {
    this.#mesh.renderOrder = order;
  }

  add(member: Item): void {
    if (this.members.length === this.#mesh.instanceMatrix.count) this.#grow();
    member.slot = this.members.push(member) - 1;
    this.#mesh.count = this.members.length;
    this.#write(member);
  }

  /** The last member takes its place. */
  remove(member: Item): void {
    const last = this.members.pop();
    this.#mesh.count = this.members.length;
    if (!last || last === member) return;
    this.members[(last.slot = member.slot)] = last;
    this.#write(last);
  }

  clear(): void {
    this.members.length = this.#mesh.count = 0;
  }

  place(member: Item): void {
    const mesh = this.#mesh;
    const world = worldOf(member.node, member.offset);
    if (mesh.count === 1) {
      setMatrix(mesh, this.#frame.copyPosition(world));
      this.#toFrame.copy(this.#frame).invert();
    }
    mesh.setMatrixAt(member.slot, world.premultiply(this.#toFrame));
    mesh.instanceMatrix.needsUpdate = true;
    mesh.boundingSphere = mesh.count > MAX_CULLED ? EVERYWHERE : null;
  }

  raycast(raycaster: Raycaster): (PickHit & { member: Item; uv: Vector2 | undefined })[] {
    if (this.#style.material.opacity < LEAST_PICKED_ALPHA) return [];
    return raycaster.intersectObject(this.#mesh).map(({ instanceId = 0, distance, point, uv }) => {
      const member = this.members[instanceId];
      return { node: member.node, distance, point, member, uv };
    });
  }

  dispose(): void {
    this.#mesh.removeFromParent().dispose();
    this.#style.dispose?.();
  }

  #write(member: Item): void {
    this.place(member);
    const colors = this.#mesh.setColorAt(member.slot, member.color).instanceColor;
    if (colors) colors.needsUpdate = true;
  }

  #makeMesh(capacity: number): InstancedMesh {
    const mesh = new InstancedMesh(this.#style.geometry(capacity), this.#style.material, capacity);
    mesh.instanceMatrix.setUsage(DynamicDrawUsage);
    mesh.instanceColor = new InstancedBufferAttribute(new Float32Array(capacity * 3), 3);
    mesh.count = this.members.length;
    setMatrix(mesh, this.#frame);
    this.#parent.add(mesh);
    return mesh;
  }

  #grow(): void {
    const old = this.#mesh;
    this.#mesh = this.#makeMesh(this.members.length * 2);
    this.#mesh.renderOrder = old.renderOrder;
    this.#mesh.instanceMatrix.set(old.instanceMatrix.array);
    this.#mesh.instanceColor?.set(old.instanceColor?.array ?? []);
    old.removeFromParent().dispose();
  }
}
