import { type Affine, clamp, setRotation } from '../math/affine.js';
import { malformed } from '../support/json.js';
import type { BitReader } from './bit_reader.js';
import type { ByteReader } from './byte_reader.js';
import { Trend, ZERO_DIGIT } from './trend.js';

/** The kinds of record in a packed section. */
export const PACKED = { predicted: 0, turned: 1, scaled: 2, whole: 3 };

const SAME = 0;
const POSITION = { delta8: 1, delta10: 2, delta16: 3, steps: 4, raw: 5 };
const ROTATION = { axes: 1, quaternion: 4 };
const SCALE = { one: 1, uniform: 2, each: 3 };

const DIGITS = 1625;

/** The components in a rotation's `u32`, counted from zero. */
function splitRotation(digits: number): number[] {
  const rest = Math.floor(digits / DIGITS);
  const last = Math.floor(rest / DIGITS);
  return [digits - rest * DIGITS - ZERO_DIGIT, rest - last * DIGITS - ZERO_DIGIT, last - ZERO_DIGIT];
}

function component(digit: number): number {
  return (digit - ZERO_DIGIT) * (1 / (ZERO_DIGIT * Math.SQRT2));
}

/** What a node's binary and packed transforms build on. */
export class QuantizedPose {
  #hasSteps = false;
  #stepsX = 0;
  #stepsY = 0;
  #stepsZ = 0;
  /** The latest that was not `SAME`. */
  #rotationForm = SAME;
  #digits = 0;
  #scaleX = 1;
  #scaleY = 1;
  #scaleZ = 1;
  /** Null stands for one at rest, since most nodes never move. */
  #positionTrend: Trend | null = null;
  #rotationTrend: Trend | null = null;

  /** Reads one transform into `pose`, which holds the result of the one before. */
  decode(input: ByteReader, precision: number, pose: Affine): void {
    const head = input.u8();
    const position = head & 7;
    const rotation = (head >> 3) & 7;
    const scale = head >> 6;
    const hasQuaternion = rotation >= ROTATION.quaternion;
    const hasBoth = hasQuaternion && scale !== SAME;
    const hasAxes = rotation === ROTATION.axes && scale === SAME;
    if (rotation !== SAME && !hasQuaternion && !hasAxes) malformed('a rotation has no known form');
    if (this.#rotationForm === SAME && (position === SAME || !(hasBoth || hasAxes))) {
      malformed("a node's first transform is not complete");
    }

    if (position !== SAME) this.#readPosition(input, position, precision, pose);
    if (rotation === SAME && scale === SAME) return;
    if (hasAxes) {
      this.#rotationForm = rotation;
      for (let i = 0; i < 11; i++) if (i % 4 !== 3) pose[i] = input.f32();
      return;
    }
    if (hasQuaternion) this.#digits = input.u32();
    if (scale !== SAME) this.#readScale(input, scale);
    if (this.#rotationForm === ROTATION.axes && !hasBoth) return;
    if (hasQuaternion) this.#rotationForm = rotation;
    this.#compose(pose);
  }

  /** The same for what follows the `kind` of a packed record. */
  decodePacked(input: BitReader, kind: number, precision: number, pose: Affine): void {
    if (kind === PACKED.whole) {
      const isMoving = input.bits(1);
      this.#positionTrend = isMoving ? Trend.stated(input) : null;
      this.#rotationTrend = isMoving ? Trend.stated(input) : null;
      return this.decode(input.align(), precision, pose);
    }
    if (!this.#hasSteps || this.#rotationForm < ROTATION.quaternion) {
      malformed('a transform is predicted from steps and a quaternion that were never sent');
    }
    const position = (this.#positionTrend ??= new Trend());
    const rotation = (this.#rotationTrend ??= new Trend());
    const parts = splitRotation(this.#digits);
    if (kind !== PACKED.predicted) {
      const leftOut = input.bits(2);
      rotation.changeLeftOut(parts, this.#rotationForm - ROTATION.quaternion, leftOut);
      this.#rotationForm = ROTATION.quaternion + leftOut;
    }
    position.readMisses(input);
    rotation.readMisses(input);
    this.#move(position.speed[0], position.speed[1], position.speed[2]);
    this.#place(precision, pose);
    this.#digits = 0;
    for (let i = 2; i >= 0; i--) {
      const part = parts[i] + rotation.speed[i];
      if (Math.abs(part) > ZERO_DIGIT) malformed('a rotation is out of range');
      this.#digits = this.#digits * DIGITS + part + ZERO_DIGIT;
    }
    if (kind === PACKED.scaled) {
      const form = input.bits(2);
      const bytes = input.align();
      if (form !== SAME) this.#readScale(bytes, form);
    }
    this.#compose(pose);
  }

  #readPosition(input: ByteReader, form: number, precision: number, pose: Affine): void {
    if (form > POSITION.raw) malformed('a position has no known form');
    if (form === POSITION.raw) {
      this.#hasSteps = false;
      for (let i = 12; i < 15; i++) pose[i] = input.f64();
      return;
    }
    if (form === POSITION.steps) {
      this.#hasSteps = true;
      this.#stepsX = this.#stepsY = this.#stepsZ = 0;
      this.#move(input.signed(), input.signed(), input.signed());
    } else if (!this.#hasSteps) {
      malformed('a position adds to steps that were never sent');
    } else if (form === POSITION.delta8) {
      this.#move(input.i8(), input.i8(), input.i8());
    } else if (form === POSITION.delta16) {
      this.#move(input.i16(), input.i16(), input.i16());
    } else {
      const bits = input.u32();
      this.#move((bits & 1023) - 512, ((bits >> 10) & 1023) - 512, ((bits >> 20) & 1023) - 512);
    }
    this.#place(precision, pose);
  }

  #place(precision: number, pose: Affine): void {
    // Rounding to a step can take the largest double just over the edge.
    pose[12] = clamp(this.#stepsX * precision);
    pose[13] = clamp(this.#stepsY * precision);
    pose[14] = clamp(this.#stepsZ * precision);
  }

  #move(x: number, y: number, z: number): void {
    this.#stepsX += x;
    this.#stepsY += y;
    this.#stepsZ += z;
  }

  #readScale(input: ByteReader, form: number): void {
    this.#scaleX = form === SCALE.one ? 1 : input.f32();
    this.#scaleY = form === SCALE.each ? input.f32() : this.#scaleX;
    this.#scaleZ = form === SCALE.each ? input.f32() : this.#scaleX;
  }

  #compose(pose: Affine): void {
    const digits = this.#digits;
    if (digits >= DIGITS ** 3) malformed('a rotation is out of range');
    const rest = Math.floor(digits / DIGITS);
    const a = component(digits - rest * DIGITS);
    const b = component(rest % DIGITS);
    const c = component(Math.floor(rest / DIGITS));
    const d = Math.sqrt(Math.max(0, 1 - a * a - b * b - c * c));
    const omitted = this.#rotationForm - ROTATION.quaternion;
    if (omitted === 0) setRotation(pose, d, a, b, c);
    else if (omitted === 1) setRotation(pose, a, d, b, c);
    else if (omitted === 2) setRotation(pose, a, b, d, c);
    else setRotation(pose, a, b, c, d);
    for (let row = 0; row < 3; row++) {
      pose[row] *= this.#scaleX;
      pose[row + 4] *= this.#scaleY;
      pose[row + 8] *= this.#scaleZ;
    }
  }
}
