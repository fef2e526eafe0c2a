import { malformed } from '../support/json.js';

/** Reads the numbers of a binary frame, and never past its end. */
export class ByteReader {
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get remaining(): number {
    return this.#bytes.length - this.#at;
  }

  take(size: number): Uint8Array {
    return this.#bytes.subarray(this.#skip(size), this.#at);
  }

  u8(): number {
    return this.#bytes[this.#skip(1)];
  }

  i8(): number {
    return this.#view.getInt8(this.#skip(1));
  }

  i16(): number {
    return this.#view.getInt16(this.#skip(2), true);
  }

  u32(): number {
    return this.#view.getUint32(this.#skip(4), true);
  }

  f32(): number {
    return finite(this.#view.getFloat32(this.#skip(4), true));
  }

  f64(): number {
    return finite(this.#view.getFloat64(this.#skip(8), true));
  }

  varint(): number {
    let byte = this.u8();
    let value = byte & 0x7f;
    for (let weight = 0x80; byte >= 0x80; weight *= 0x80) {
      byte = this.u8();
      value += (byte & 0x7f) * weight;
      if (value >= 2 ** 53 || weight > 2 ** 63) malformed('a number is too long');
    }
    return value;
  }

  signed(): number {
    return toSigned(this.varint());
  }

  /** Gives the place of the bytes that it passes. */
  #skip(size: number): number {
    const at = this.#at;
    if (size > this.#bytes.length - at) malformed('it is cut short');
    this.#at = at + size;
    return at;
  }
}

export function toSigned(value: number): number {
  return value % 2 ? -(value + 1) / 2 : value / 2;
}

function finite(value: number): number {
  return Number.isFinite(value) ? value : malformed('a number is not finite');
}
