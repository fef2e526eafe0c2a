// Edits of a transform that keep a node's shape.
//
// A parent that is scaled more along one axis than another *stretches* whatever turns under it. A
// node can cancel that with a sheared matrix of its own, as one does that was dragged there. But
// the server drops a shear when it is given a rotation or a scale, and a node that has none is
// stretched anew by each turn. So these edits work out the whole matrix, and send that.
import { Euler, Matrix4, Quaternion, Vector3 } from 'three';

import type { NodeInfo, Requests, TransformFields, Vec3 } from '../../src/index.js';

/** Axes are floats. Differences below this share of their length come from rounding. */
const TOLERANCE = 1e-5;

export const PLACEMENT_FIELDS = ['euler', 'scale', 'matrix', 'world'] as const;

export type Placement = Pick<NodeInfo, (typeof PLACEMENT_FIELDS)[number]>;

/** What to give `setTransform`. */
export type Placing = Omit<Requests['setTransform'], 'node'>;

export const matrixOf = (numbers: ArrayLike<number>) => new Matrix4().fromArray(numbers);

const axesOf = (matrix: Matrix4) =>
  [0, 1, 2].map((i) => new Vector3().setFromMatrixColumn(matrix, i));

const turnBy = (angles: ArrayLike<number>) =>
  new Matrix4().makeRotationFromEuler(new Euler(angles[0], angles[1], angles[2]));

function isSheared(matrix: Matrix4): boolean {
  const axes = axesOf(matrix).map((axis) => axis.normalize());
  return axes.some((axis, i) => Math.abs(axis.dot(axes[(i + 1) % 3])) > TOLERANCE);
}

function stretches(matrix: Matrix4): boolean {
  const lengths = axesOf(matrix).map((axis) => axis.length());
  return isSheared(matrix) || Math.min(...lengths) < Math.max(...lengths) * (1 - TOLERANCE);
}

/** The nearest axes that have length 1 and right angles. They mirror if the matrix does. */
function frameOf(matrix: Matrix4): Matrix4 {
  const [x, y, z] = axesOf(matrix);
  y.projectOnPlane(x.normalize()).normalize();
  return new Matrix4().makeBasis(x, y, z.projectOnPlane(x).projectOnPlane(y).normalize());
}

/** The parent's world matrix. Undefined if the node is flat, and so has no shape to keep. */
function parentOf({ matrix, world }: Placement): Matrix4 | undefined {
  const [own, whole] = [matrixOf(matrix), matrixOf(world)];
  return own.determinant() && whole.determinant() ? whole.multiply(own.invert()) : undefined;
}

export function isUnderStretch(placement: Placement): boolean {
  const parent = parentOf(placement);
  return parent !== undefined && stretches(parent);
}

/**
 * The angles by which a node is seen to be turned from its parent. Those that the server reads
 * from a sheared matrix can be anything: under a floor, 30° may read as 88°.
 */
export function seenAngles(placement: Placement): Vec3 {
  const parent = isSheared(matrixOf(placement.matrix)) && parentOf(placement);
  if (!parent) return placement.euler;
  const turn = frameOf(parent)
    .transpose()
    .multiply(frameOf(matrixOf(placement.world)));
  // The server puts a mirror in the scale of x.
  if (turn.determinant() < 0) turn.scale(new Vector3(-1, 1, 1));
  const { x, y, z } = new Euler().setFromRotationMatrix(turn);
  // Each turn has two sets of angles, and 0, 100°, 0 reads better than 180°, 80°, 180°.
  const opposite = (angle: number) => angle - Math.sign(angle) * Math.PI;
  const isOtherPlainer = Math.abs(x) + Math.abs(z) > Math.PI + TOLERANCE;
  const angles = isOtherPlainer ? [opposite(x), -opposite(y) || Math.PI, opposite(z)] : [x, y, z];
  const thousandthOfDegree = Math.PI / 180_000;
  return angles.map((it) => Math.round(it / thousandthOfDegree) * thousandthOfDegree) as Vec3;
}

/** Puts a node at `position` in the world, turned there by `turn`. */
export function turnedInWorld({ world }: Placement, turn: Matrix4, position: Vector3): Placing {
  const matrix = turn.clone().multiply(matrixOf(world)).setPosition(position);
  return { matrix: matrix.elements, space: 'world' };
}

/** Gives a node these `seenAngles`. */
export function withAngles(placement: Placement, euler: Vec3): Placing {
  const [own, world] = [matrixOf(placement.matrix), matrixOf(placement.world)];
  const parent = parentOf(placement);
  // One that its parent has skewed already was made with angles of its own, and keeps them.
  if (!parent || (!isSheared(own) && (!stretches(parent) || isSheared(world)))) return { euler };

  const frame = frameOf(parent);
  const before = isSheared(own)
    ? frame.clone().transpose().multiply(frameOf(world))
    : turnBy(placement.euler);
  if (before.determinant() < 0) before.scale(new Vector3(-1, 1, 1));
  const turn = frame.clone().multiply(turnBy(euler)).multiply(before.transpose());
  const matrix = parent.invert().multiply(turn.multiply(frame.transpose())).multiply(world);
  matrix.copyPosition(own);

  const plain = axesOf(turnBy(euler).scale(new Vector3(...placement.scale)));
  const isPlain = axesOf(matrix).every(
    (axis, i) => axis.distanceTo(plain[i]) <= TOLERANCE * axis.length(),
  );
  return isPlain ? { euler } : { matrix: matrix.elements };
}

export function withScale(placement: Placement, scale: Vec3): Placing {
  const own = matrixOf(placement.matrix);
  if (!isSheared(own) || placement.scale.includes(0)) return { scale };
  const factors = new Vector3(...scale).divide(new Vector3(...placement.scale));
  return { matrix: own.scale(factors).elements };
}

/** The matrix that the fields of `add` or of a scene file give. */
export function matrixFrom(fields: TransformFields): Matrix4 {
  const { matrix, position = [], rotation, euler = [], scale = 1 } = fields;
  if (matrix) return matrixOf(matrix);
  const turn = rotation
    ? new Quaternion().fromArray([...rotation]).normalize()
    : new Quaternion().setFromEuler(new Euler(...euler));
  const [x, y, z = 1] = typeof scale === 'number' ? [scale, scale, scale] : scale;
  return new Matrix4().compose(new Vector3(...position), turn, new Vector3(x, y, z));
}

/** The reverse, with a `matrix` only where nothing else will do. */
export function fieldsFrom(matrix: Matrix4): TransformFields {
  if (isSheared(matrix) || !matrix.determinant()) return { matrix: matrix.elements };
  const [position, rotation, scale] = [new Vector3(), new Quaternion(), new Vector3()];
  matrix.decompose(position, rotation, scale);
  return { position: position.toArray(), rotation: rotation.toArray(), scale: scale.toArray() };
}
