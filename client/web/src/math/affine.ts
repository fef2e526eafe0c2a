// Affine transforms, each a column-major matrix of 16 numbers whose last row is 0, 0, 0, 1.
import type { Box } from '../commands/types.js';
import { Vector } from './vector.js';

export type Affine = number[];

const x = new Vector();
const y = new Vector();
const z = new Vector();
const product = new Vector();

export function identity(): Affine {
  // Born with a fraction, the array holds unboxed doubles from the start, like all the others.
  const matrix = [0.5, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1];
  matrix[0] = 1;
  return matrix;
}

export function copy(out: Affine, from: Readonly<Affine>): Affine {
  for (let i = 0; i < 15; i++) out[i] = from[i];
  return out;
}

/** Brings an overflow, or the NaN that one left behind, back to a finite number. */
export function clamp(value: number): number {
  if (!(value < Number.MAX_VALUE)) return Number.MAX_VALUE;
  return value > -Number.MAX_VALUE ? value : -Number.MAX_VALUE;
}

/** Writes `a * b`, clamped. `out` may be `b`, but not `a`. */
export function multiply(out: Affine, a: Readonly<Affine>, b: Readonly<Affine>): void {
  for (let at = 0; at < 16; at += 4) {
    const bx = b[at];
    const by = b[at + 1];
    const bz = b[at + 2];
    const bw = b[at + 3];
    out[at] = clamp(a[0] * bx + a[4] * by + a[8] * bz + a[12] * bw);
    out[at + 1] = clamp(a[1] * bx + a[5] * by + a[9] * bz + a[13] * bw);
    out[at + 2] = clamp(a[2] * bx + a[6] * by + a[10] * bz + a[14] * bw);
  }
}

/** Writes the axes of a unit quaternion, and leaves the origin. */
export function setRotation(out: Affine, x: number, y: number, z: number, w: number): void {
  out[0] = 1 - 2 * (y * y + z * z);
  out[1] = 2 * (x * y + w * z);
  out[2] = 2 * (x * z - w * y);
  out[4] = 2 * (x * y - w * z);
  out[5] = 1 - 2 * (x * x + z * z);
  out[6] = 2 * (y * z + w * x);
  out[8] = 2 * (x * z + w * y);
  out[9] = 2 * (y * z - w * x);
  out[10] = 1 - 2 * (x * x + y * y);
}

export function determinant(matrix: Readonly<Affine>): number {
  return x.read(matrix, 0).dot(product.setCross(y.read(matrix, 4), z.read(matrix, 8)));
}

/** Null if there is no finite inverse. */
export function inverse(matrix: Readonly<Affine>): Affine | null {
  const factor = 1 / determinant(matrix);
  const axes = [x.read(matrix, 0), y.read(matrix, 4), z.read(matrix, 8)];
  const origin = new Vector().read(matrix, 12);
  const result = identity();
  for (let row = 0; row < 3; row++) {
    product.setCross(axes[(row + 1) % 3], axes[(row + 2) % 3]).scale(factor);
    result[row] = product.x;
    result[row + 4] = product.y;
    result[row + 8] = product.z;
    result[row + 12] = -product.dot(origin);
  }
  return result.every(Number.isFinite) ? result : null;
}

/** The axis-aligned box around the eight transformed corners of `box`. */
export function transformBox(matrix: Readonly<Affine>, box: Readonly<Box>): Box {
  const around: Box = [Infinity, Infinity, Infinity, -Infinity, -Infinity, -Infinity];
  for (let corner = 0; corner < 8; corner++) {
    x.set(box[corner & 1 ? 3 : 0], box[corner & 2 ? 4 : 1], box[corner & 4 ? 5 : 2]);
    for (let row = 0; row < 3; row++) {
      const value = clamp(
        y.set(matrix[row], matrix[row + 4], matrix[row + 8]).dot(x) + matrix[row + 12],
      );
      around[row] = Math.min(around[row], value);
      around[row + 3] = Math.max(around[row + 3], value);
    }
  }
  return around;
}
