// How packed frames predict a node's next pose. docs/formats.md describes it.
import { malformed } from '../support/json.js';
import type { BitReader } from './bit_reader.js';
import { toSigned } from './byte_reader.js';

const SPEED_LIMIT = 2 ** 20;
const MAX_LEVEL = 255;
const STATED_ORDER = 3;

/** The digit that stands for 0 in a rotation. A component of 1 would be √2 times as far from it. */
export const ZERO_DIGIT = 812;

/** How the three numbers of a position or a rotation have been changing. */
export class Trend {
  /** Their last change, which is the guess for the next. */
  readonly speed = [0, 0, 0];
  /** How far off recent guesses were. */
  #level = 0;

  static stated(input: BitReader): Trend {
    const trend = new Trend();
    for (let i = 0; i < 3; i++) trend.speed[i] = checkSpeed(input.signedCode(STATED_ORDER));
    trend.#level = input.code(STATED_ORDER);
    if (trend.#level > MAX_LEVEL) malformed('a level is out of range');
    return trend;
  }

  /** Corrects the speeds by three misses. */
  readMisses(input: BitReader): void {
    const order = Math.max(0, Math.floor((this.#level - 3) / 6));
    this.#level >>= 1;
    for (let i = 0; i < 3; i++) {
      const miss = input.code(order);
      this.speed[i] = checkSpeed(this.speed[i] + toSigned(miss));
      this.#level += 32 - Math.clz32(miss);
    }
  }

  /** Restates a rotation's `parts` and its speeds with another component left out. */
  changeLeftOut(parts: number[], from: number, to: number): void {
    const now = complete(parts, from);
    const earlier = parts.map((part, i) => part - this.speed[i]);
    const before = complete(earlier, from);
    const sign = now[to] < 0 ? -1 : 1;
    for (let i = 0; i < 3; i++) {
      const kept = i < to ? i : i + 1;
      // Without `| 0`, a negative zero would turn the arrays into ones of floats.
      parts[i] = (sign * now[kept]) | 0;
      this.speed[i] = (sign * (now[kept] - before[kept])) | 0;
    }
  }
}

function checkSpeed(speed: number): number {
  if (speed < -SPEED_LIMIT || speed >= SPEED_LIMIT) malformed('a speed is out of range');
  return speed;
}

function complete(parts: number[], leftOut: number): number[] {
  const rest = parts.reduce((sum, part) => sum - part * part, 2 * ZERO_DIGIT * ZERO_DIGIT);
  const whole = [...parts];
  whole.splice(leftOut, 0, Math.floor(Math.sqrt(Math.max(0, rest))));
  return whole;
}
