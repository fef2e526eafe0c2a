// The poses between two poses.
import {
  type Affine,
  clamp,
  copy,
  determinant,
  identity,
  multiply,
  setRotation,
} from './affine.js';
import { Vector } from './vector.js';

const LEAST_SINE = 0.01;
const STANDARD = [new Vector().set(1, 0, 0), new Vector().set(0, 1, 0), new Vector().set(0, 0, 1)];
const axes = [new Vector(), new Vector(), new Vector()];
const isKnown = [false, false, false];
const normal = new Vector();
const turn = identity();

/** Gives directions to the axes that have none, so that the three are right-handed. */
function completeAxes(): void {
  if (!isKnown.includes(true)) {
    axes[0].set(1, 0, 0);
    isKnown[0] = true;
  }
  for (let i = 0; i < 3; i++) {
    const next = (i + 1) % 3;
    const last = (i + 2) % 3;
    if (!isKnown[i] || isKnown[next] || isKnown[last]) continue;
    const isClear = Math.abs(axes[i].dot(STANDARD[last])) < 0.9;
    isKnown[next] = axes[next].setCross(STANDARD[isClear ? last : i], axes[i]).normalize();
  }
  for (let i = 0; i < 3; i++) {
    if (!isKnown[i]) axes[i].setCross(axes[(i + 1) % 3], axes[(i + 2) % 3]);
  }
}

/** Makes `axes` the rotation of a pose. A mirror is put on x, and shear on y and z. */
function squareUp(pose: Readonly<Affine>): void {
  const x = axes[0].read(pose, 0);
  const y = axes[1].read(pose, 4);
  const z = axes[2].read(pose, 8);
  isKnown[0] = x.normalize();
  isKnown[1] = y.reject(x).normalize();
  isKnown[2] = z.reject(x).reject(y).normalize();
  if (normal.setCross(y, z).dot(x) < 0) x.scale(-1);
  if (!(isKnown[0] && isKnown[1] && isKnown[2])) completeAxes();
}

function handedness(pose: Readonly<Affine>): number {
  return Math.sign(determinant(pose)) || 0;
}

/** Axes that are sheared almost into a line or a plane leave their rotation to rounding errors. */
function isSquashed(pose: Readonly<Affine>): boolean {
  for (let i = 0; i < 3; i++) isKnown[i] = axes[i].read(pose, 4 * i).normalize();
  for (let i = 0; i < 3; i++) {
    const next = (i + 1) % 3;
    const last = (i + 2) % 3;
    normal.setCross(axes[i], axes[next]);
    const sine = isKnown[last] ? Math.abs(normal.dot(axes[last])) : Math.sqrt(normal.dot(normal));
    if (isKnown[i] && isKnown[next] && sine < LEAST_SINE) return true;
  }
  return false;
}

/** A pose as a rotation times a stretch, which holds any scale, shear and mirror. */
class Split {
  x = 0;
  y = 0;
  z = 0;
  w = 1;
  /** Its origin is the pose's own. */
  readonly stretch = identity();

  setUnturned(pose: Readonly<Affine>): void {
    this.#setRotation(0, 0, 0, 1);
    copy(this.stretch, pose);
  }

  set(pose: Readonly<Affine>): void {
    squareUp(pose);
    const x = axes[0];
    const y = axes[1];
    const z = axes[2];
    // Each row is the quaternion times one of its components. The largest loses the least.
    if (x.x + y.y + z.z > 0) {
      this.#setRotation(y.z - z.y, z.x - x.z, x.y - y.x, 1 + x.x + y.y + z.z);
    } else if (x.x > y.y && x.x > z.z) {
      this.#setRotation(1 + x.x - y.y - z.z, y.x + x.y, z.x + x.z, y.z - z.y);
    } else if (y.y > z.z) {
      this.#setRotation(y.x + x.y, 1 - x.x + y.y - z.z, z.y + y.z, z.x - x.z);
    } else {
      this.#setRotation(z.x + x.z, z.y + y.z, 1 - x.x - y.y + z.z, x.y - y.x);
    }
    setRotation(turn, -this.x, -this.y, -this.z, this.w);
    multiply(this.stretch, turn, pose);
    for (let i = 12; i < 15; i++) this.stretch[i] = pose[i];
  }

  #setRotation(x: number, y: number, z: number, w: number): void {
    const factor = 1 / Math.sqrt(x * x + y * y + z * z + w * w);
    this.x = x * factor;
    this.y = y * factor;
    this.z = z * factor;
    this.w = w * factor;
  }
}

/** Mixes rotations along an arc and stretches along a line, so a turning node does not shrink. */
export class Blend {
  readonly #from = new Split();
  readonly #to = new Split();
  /** Between the two quaternions, or 0 where a straight line is as good as the arc. */
  #angle = 0;
  /** -1 if the short way round leads to the negation of the second quaternion. */
  #sign = 1;

  setEnds(from: Readonly<Affine>, to: Readonly<Affine>): void {
    const a = this.#from;
    const b = this.#to;
    if (handedness(from) === handedness(to) && !isSquashed(from) && !isSquashed(to)) {
      a.set(from);
      b.set(to);
    } else {
      // A node that flips, or grows from nothing, has no turn to follow.
      a.setUnturned(from);
      b.setUnturned(to);
    }
    const cosine = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    this.#sign = cosine < 0 ? -1 : 1;
    this.#angle = Math.abs(cosine) < 1 - 1e-9 ? Math.acos(Math.abs(cosine)) : 0;
  }

  /** `fraction` runs from 0 to 1. */
  write(out: Affine, fraction: number): void {
    const a = this.#from;
    const b = this.#to;
    const rest = 1 - fraction;
    const angle = this.#angle;
    const ofA = angle ? Math.sin(rest * angle) : rest;
    const ofB = (angle ? Math.sin(fraction * angle) : fraction) * this.#sign;
    const x = a.x * ofA + b.x * ofB;
    const y = a.y * ofA + b.y * ofB;
    const z = a.z * ofA + b.z * ofB;
    const w = a.w * ofA + b.w * ofB;
    const factor = 1 / Math.sqrt(x * x + y * y + z * z + w * w);
    setRotation(turn, x * factor, y * factor, z * factor, w * factor);

    for (let i = 0; i < 11; i++) out[i] = a.stretch[i] * rest + b.stretch[i] * fraction;
    multiply(out, turn, out);
    for (let i = 12; i < 15; i++) out[i] = clamp(a.stretch[i] * rest + b.stretch[i] * fraction);
  }
}
