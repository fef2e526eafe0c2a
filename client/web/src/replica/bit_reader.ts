import { malformed } from '../support/json.js';
import { type ByteReader, toSigned } from './byte_reader.js';

/** After a code's one, so that its value is below 2^53. */
const MAX_CODE_BITS = 52;
/** With the rest of a byte, so many still fit the 31 bits that shifts can use. */
const MAX_SHIFTED_BITS = 23;

/**
 * Reads the bits of a packed section, lowest first. It takes a byte only once it needs a bit of
 * it, so whole bytes can follow at any point.
 */
export class BitReader {
  readonly #bytes: ByteReader;
  /** What is left of the last byte, and how many bits that is. */
  #waiting = 0;
  #count = 0;

  constructor(bytes: ByteReader) {
    this.#bytes = bytes;
  }

  /** Whether only the zeros that fill the last byte are left. */
  get isAtEnd(): boolean {
    return this.#waiting === 0 && this.#bytes.remaining === 0;
  }

  bits(count: number): number {
    if (count > MAX_SHIFTED_BITS) {
      const low = this.bits(MAX_SHIFTED_BITS);
      return low + this.bits(count - MAX_SHIFTED_BITS) * 2 ** MAX_SHIFTED_BITS;
    }
    for (; this.#count < count; this.#count += 8) this.#waiting |= this.#bytes.u8() << this.#count;
    const bits = this.#waiting & ((1 << count) - 1);
    this.#waiting >>= count;
    this.#count -= count;
    return bits;
  }

  /** Reads an Exp-Golomb code. */
  code(order: number): number {
    let size = order;
    while (this.#waiting === 0) {
      size += this.#count;
      this.#waiting = this.#bytes.u8();
      this.#count = 8;
    }
    const zeros = 31 - Math.clz32(this.#waiting & -this.#waiting);
    this.#waiting >>= zeros + 1;
    this.#count -= zeros + 1;
    size += zeros;
    if (size <= MAX_SHIFTED_BITS) return (1 << size) - (1 << order) + this.bits(size);
    if (size > MAX_CODE_BITS) malformed('a number is too long');
    return 2 ** size - 2 ** order + this.bits(size);
  }

  signedCode(order: number): number {
    return toSigned(this.code(order));
  }

  /** Passes over the rest of the last byte, and gives the reader of those that follow. */
  align(): ByteReader {
    this.#waiting = this.#count = 0;
    return this.#bytes;
  }
}
