import { Box3, type BufferGeometry, Matrix4, type Object3D } from 'three';

import type { ReplicaNode } from '../replica/types.js';
import type { Model } from './model.js';
import type { Picture } from './picture.js';
import type { PropReader } from './props.js';

/** The box around some visuals, in the space that `fromWorld` leads to. */
export class Extent {
  readonly box = new Box3();
  readonly #part = new Box3();
  readonly #matrix = new Matrix4();

  constructor(readonly fromWorld = new Matrix4()) {}

  addBox(local: Box3 | null, world: Matrix4): void {
    if (!local) return;
    const matrix = this.#matrix.multiplyMatrices(this.fromWorld, world);
    this.box.union(this.#part.copy(local).applyMatrix4(matrix));
  }

  addGeometry(geometry: BufferGeometry, world: Matrix4): void {
    if (!geometry.boundingBox) geometry.computeBoundingBox();
    this.addBox(geometry.boundingBox, world);
  }
}

/** Something that is drawn for a node. A node has none or several. */
export interface Visual {
  /** Follows the node to where it is now. */
  place(): void;
  /** Adds the room that it takes, if it takes any. */
  measure?(extent: Extent): void;
  dispose(): void;
}

/** Stands for a file that is on its way. The node is built again when it arrives. */
export const LOADING = Symbol('loading');

/** What the builder of one node's visuals has to work with. */
export interface Blueprint {
  readonly node: ReplicaNode;
  readonly props: PropReader;
  complain(message: string): void;
  /** These two give undefined for a file that failed, and have then complained. */
  model(file: string): Model | typeof LOADING | undefined;
  picture(file: string): Picture | typeof LOADING | undefined;
}

/** The color of whatever stands in for something that cannot be shown. */
export const PLACEHOLDER_COLOR = 0xe24fd1;

const shared = new Matrix4();

/** `node.world * offset`, in a matrix that the next call overwrites. */
export function worldOf(node: ReplicaNode, offset?: Matrix4): Matrix4 {
  shared.fromArray(node.world);
  return offset ? shared.multiply(offset) : shared;
}

/** Sets the whole matrix, since a position, a rotation and a scale cannot hold shear. */
export function setMatrix(object: Object3D, matrix: Matrix4): void {
  object.matrixAutoUpdate = false;
  object.matrix.copy(matrix);
  object.updateMatrixWorld(true);
}
